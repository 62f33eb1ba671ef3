"""Loops in which one dot feeds another: rotation, late waits, ping-pong and shared rings."""

import pytest
import torch
import triton
import triton.language as tl
from products import assert_exact, by_tma, ints, poisoned, product, remarks


@triton.jit
def attend(state, query, rows, k, v, start, stop, D: tl.constexpr, BN: tl.constexpr, MASKED: tl.constexpr):
    acc, total, peak = state
    dims = tl.arange(0, D)[None, :]
    for n in range(start, stop, BN):
        cols = n + tl.arange(0, BN)
        scores = tl.dot(query, tl.load(k + cols[:, None] * D + dims).T) * 0.125
        if MASKED:
            scores = tl.where(rows[:, None] >= cols[None, :], scores, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp(scores - new_peak[:, None]), tl.exp(peak - new_peak)
        total = total * decay + tl.sum(weights, 1)
        acc = tl.dot(weights.to(tl.float16), tl.load(v + cols[:, None] * D + dims), acc * decay[:, None])
        peak = new_peak
    return acc, total, peak


@triton.jit
def causal_kernel(q, k, v, out, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    """The first program's first loop has no trips."""
    top = tl.program_id(0) * BM
    rows = top + tl.arange(0, BM)
    mine = rows[:, None] * D + tl.arange(0, D)[None, :]
    query = tl.load(q + mine)
    state = tl.zeros((BM, D), tl.float32), tl.zeros((BM,), tl.float32), tl.full((BM,), -1e30, tl.float32)
    state = attend(state, query, rows, k, v, 0, top, D, BN, False)
    acc, total, _ = attend(state, query, rows, k, v, top, top + BM, D, BN, True)
    tl.store(out + mine, acc / total[:, None])


def check_causal(device, BM=128, BN=64, S=640, **options):
    torch.manual_seed(0)
    q, k, v = (torch.randn(S, 64, device=device).half() for _ in range(3))
    out = poisoned(device, S, 64)
    kernel = causal_kernel[(S // BM,)](q, k, v, out, 64, BM, BN, **options)
    wide = (x.float()[None] for x in (q, k, v))
    wanted = torch.nn.functional.scaled_dot_product_attention(*wide, is_causal=True)[0]
    torch.testing.assert_close(out, wanted, atol=2e-3, rtol=0)
    return kernel, out


def test_the_default_schedule(device):
    kernel, _ = check_causal(device)
    assert by_tma(kernel) == [True] * 6
    assert "convert_layout" not in kernel.asm["tir"]
    assert "its last dot runs during the next iteration's arithmetic" in remarks(kernel, "loop")
    assert "runs its longest programs first" in remarks(kernel, "grid")
    # One for the queries, and one each for the keys and the values of both loops.
    assert kernel.metadata.tw_schedule.count("ring:") == 3


@pytest.mark.parametrize(
    "options",
    [
        dict(tw_rotate=False, tw_ping_pong=True),
        dict(tw_rotate=True, tw_ping_pong=True, tw_resident=False),
        dict(tw_overlap=False, tw_persistent=False),
        dict(tw_tma=False),
        dict(tw_specialize=False, num_warps=8),
    ],
    ids=str,
)
def test_no_schedule_changes_a_bit(device, options):
    assert torch.equal(check_causal(device, **options)[1], check_causal(device)[1])


@pytest.mark.parametrize(("BM", "warps"), [(64, 4), (16, 4), (32, 1)])
def test_without_wgmma(device, BM, warps):
    kernel, _ = check_causal(device, BM, 16, 192, num_warps=warps, tw_wgmma=False)
    assert remarks(kernel, "dot").count("mma.sync") == 4


def test_queries_stay_in_registers_only_where_ptxas_cannot_overwrite_them(device):
    """Queries and weights are both 128x64 here, which is when it does."""
    kept = "keeps its first factor in registers throughout the loop"
    assert kept in remarks(check_causal(device)[0], "dot")
    assert kept not in remarks(check_causal(device, tw_rotate=False)[0], "dot")


@triton.jit
def rescaling_kernel(q, k, out, S):
    r = tl.arange(0, 64)
    at = r[:, None] * 64 + r[None, :]
    query, acc = tl.load(q + at), tl.zeros((64, 64), tl.float32)
    for n in range(0, S, 64):
        keys = tl.load(k + n * 64 + at)
        above, near = n + r[None, :] >= r[:, None], n + r[None, :] < 100
        scores = tl.dot(query * 2, keys.T) * (tl.where(above, 0.0, 1.0) + tl.where(near, 0.0, -1.0))
        acc = tl.dot(scores.to(tl.float16), keys, acc)
    tl.store(out + at, acc)


def test_a_factor_that_a_loop_recomputes_unchanged_is_staged_once(device):
    """In registers, ptxas could overwrite it. The loop also adds two masks to each other."""
    q, k, out = ints(device, 64, 64), ints(device, 192, 64), poisoned(device, 64, 64)
    kernel = rescaling_kernel[(1,)](q, k, out, 192)
    rows, cols = torch.arange(64, device=device)[:, None], torch.arange(192, device=device)
    assert_exact(out, product(product(2 * q, k.T) * ((cols < rows).int() - (cols >= 100).int()), k))
    ir = kernel.asm["tir"]
    assert ir.count("to_shared") == 1 and ir.index("to_shared") < ir.rindex(" for ")


@triton.jit
def banded_kernel(q, k, out, first, width, HOW: tl.constexpr):
    r = tl.arange(0, 64)
    query = tl.load(q + r[:, None] * 64 + r[None, :])
    total = tl.zeros((64,), tl.float32)
    for n in range(0, 384, 64):
        scores = tl.dot(query, tl.load(k + (n + r)[:, None] * 64 + r[None, :]).T)
        distance = (first + n + r)[None, :] - r[:, None]
        if HOW == "where":
            scores = tl.where((distance >= 0) & (distance < width), scores, -7.0)
        elif HOW == "inverted":
            scores = tl.where((distance.to(tl.int64) < 0) | (width <= distance), -7.0, scores)
        else:
            scores = scores * 2 + tl.where((distance > -1) & (distance <= width - 1), 0.0, -7.0)
        total += tl.sum(scores, 1)
    tl.store(out + r, total)


@pytest.mark.parametrize("how", ["where", "inverted", "added"])
def test_only_tiles_wholly_inside_a_mask_skip_it(device, how):
    q, k, out = ints(device, 64, 64), ints(device, 384, 64), poisoned(device, 64)
    scores = product(q, k.T)
    # The edges of tiles, one either side of them, and indices that wrap around within a tile.
    for first, width in [(-65, 191), (-66, 191), (-65, 190), (-2, 130), (2**31 - 150, 2**31 - 1)]:
        distance = (first + torch.arange(384)[None, :] - torch.arange(64)[:, None]).int().to(device)
        shown = 2 * scores if how == "added" else scores
        hidden = shown - 7 if how == "added" else -7
        kernel = banded_kernel[(1,)](q, k, out, first, width, how)
        assert_exact(out, torch.where((distance >= 0) & (distance < width), shown, hidden).sum(1))
    assert "skips the mask on tiles that lie inside it" in remarks(kernel, "loop")


def test_one_group_of_consumers(device):
    kernel, _ = check_causal(device, 64, 64, 320, tw_specialize=True)
    assert "consumers: 4 warps" in kernel.metadata.tw_schedule


@triton.jit
def gradient_kernel(k, v, q, d_out, shift, dk, dv, S, D: tl.constexpr, OWN: tl.constexpr, STEP: tl.constexpr):
    dims = tl.arange(0, D)[None, :]
    mine = (tl.program_id(0) * OWN + tl.arange(0, OWN))[:, None] * D + dims
    key, value = tl.load(k + mine), tl.load(v + mine)
    d_key, d_value = tl.zeros((OWN, D), tl.float32), tl.zeros((OWN, D), tl.float32)
    for m in range(0, S, STEP):
        rows = m + tl.arange(0, STEP)
        queries, grads = tl.load(q + rows[:, None] * D + dims), tl.load(d_out + rows[:, None] * D + dims)
        p = tl.sigmoid(tl.dot(key, queries.T) - tl.load(shift + rows, rows < S - 16, 1.0)[None, :])
        d_value += tl.dot(p.to(tl.float16), grads)
        d_key += tl.dot((p * tl.dot(value, grads.T)).to(tl.float16), queries)
    tl.store(dk + mine, d_key)
    tl.store(dv + mine, d_value)


@pytest.mark.parametrize("options", [{}, dict(tw_specialize=False, num_warps=8)], ids=str)
def test_four_dots_that_share_tiles(device, options):
    k, v, q, d_out = (torch.randn(384, 64, device=device).half() / 4 for _ in range(4))
    shift = torch.randn(384, device=device)
    dk, dv = poisoned(device, 384, 64), poisoned(device, 384, 64)
    kernel = gradient_kernel[(3,)](k, v, q, d_out, shift, dk, dv, 384, 64, 128, 32, **options)
    shift[-16:] = 1
    p = (k.float() @ q.float().T - shift).sigmoid()
    torch.testing.assert_close(dv, p @ d_out.float(), atol=5e-3, rtol=0)
    torch.testing.assert_close(dk, p * (v.float() @ d_out.float().T) @ q.float(), atol=5e-3, rtol=0)
    assert any(text.startswith("32xf32 prefetched") for text in remarks(kernel, "load"))
