"""Neighbours that only may share an operand: they agree on a loaded scalar, or while a mask is whole."""

import itertools

import pytest
import torch
import triton
import triton.language as tl
from retiled import Retiled

import tilewright


def whole(*shape):
    return torch.randint(-3, 4, shape, generator=torch.Generator().manual_seed(sum(shape))).half()


@triton.jit
def by_expert(x, w, y, experts, used, K, COUNTS: tl.constexpr = False):
    tile = tl.program_id(0)
    if tile >= tl.load(used):
        return
    if COUNTS:
        tl.atomic_add(used + 1, 1)
    expert = tl.load(experts + tile)
    rows, lanes = tile * 16 + tl.arange(0, 16)[:, None], tl.arange(0, 16)
    if expert < 0:
        tl.store(y + rows * 16 + lanes, -1.0)
        return
    acc = tl.zeros((16, 16), tl.float32)
    for k in range(0, K, 16):
        weights = tl.load(w + (expert * K + k + lanes[:, None]) * 16 + lanes)
        acc += tl.dot(tl.load(x + rows * K + k + lanes), weights)
    tl.atomic_add(y + rows * 16 + lanes, acc)


def route(experts, **options):
    """The grid has two programs more than there are experts to load."""
    experts = torch.tensor(experts, dtype=torch.int32)
    x, w, y = whole(16 * len(experts), 48), whole(4, 48, 16), torch.zeros(16 * len(experts), 16)
    used = torch.tensor([len(experts), 0], dtype=torch.int32)
    options.setdefault("COUNTS", False)
    launch = Retiled(by_expert, (len(experts) + 2,), x, w, y, experts, used, 48, **options).run()
    products = x.float().view(-1, 16, 48) @ w.float()[experts]
    assert torch.equal(y.view(-1, 16, 16), products.where(experts[:, None, None] >= 0, -1))
    return launch


@pytest.mark.parametrize("factor", [2, 4, 8])
@pytest.mark.parametrize(
    "experts", [[1] * 8, [0, 0, 0, 2, 2, -1, -1, 3, 3, 3, 3], [0, 1, 0, 1, 2, 0, 2], [2]]
)
def test_each_member_runs_once_whoever_has_its_expert(experts, factor):
    launch = route(experts, steps=f"merge{factor}@0")
    assert launch.is_retiled
    assert f": {16 * factor}x16xf32" in next(
        line for line in launch.program.ir.splitlines() if "= dot" in line
    )


def test_loaded_keys_merge_only_on_request_and_never_after_an_effect():
    assert "merges" not in route([1] * 8).said
    assert "merges" in route([1] * 8, tw_merge=True).said
    assert "share neither operand" in route([1] * 8, steps="merge2@0", COUNTS=True).said


@triton.jit
def paged_prefill(q, k, v, out, starts, pages, sequences, D: tl.constexpr):
    """A program has 16 queries of the sequence that it finds, and sees the keys up to its last query."""
    block = tl.program_id(0)
    low, high = 0, sequences
    while low < high:
        middle = (low + high) // 2
        if tl.load(starts + middle) // 16 + middle <= block:
            low = middle + 1
        else:
            high = middle
    start = tl.load(starts + low - 1)
    length, first = tl.load(starts + low) - start, (block - start // 16 - (low - 1)) * 16
    if first >= length:
        return
    rows, d, end = first + tl.arange(0, 16)[:, None], tl.arange(0, D)[None, :], tl.minimum(first + 16, length)
    query = tl.load(q + (start + rows) * D + d, rows < length, 0.0)
    acc, total = tl.zeros((16, D), tl.float32), tl.zeros((16,), tl.float32)
    for step in range(tl.cdiv(end, 32)):
        keys = step * 32 + tl.arange(0, 32)
        at = (tl.load(pages + low - 1) + keys[:, None]) * D + d
        scores = tl.dot(query, tl.trans(tl.load(k + at, keys[:, None] < end, 0.0)))
        weights = tl.where(keys[None, :] <= rows, tl.exp(scores * 0.02), 0.0)
        acc += tl.dot(weights.to(tl.float16), tl.load(v + at, keys[:, None] < end, 0.0))
        total += tl.sum(weights, 1)
    tl.store(out + (start + rows) * D + d, acc / total[:, None], rows < length)


def prefill_arguments(lengths, device="cpu", width=32):
    """Each sequence's last values are NaN, which must reach only the programs that load them."""
    starts = torch.tensor([0, *itertools.accumulate(lengths)], dtype=torch.int32)
    tokens = int(starts[-1])
    q, k, v = whole(tokens, width), whole(tokens + 1, width), whole(tokens + 2, width)
    v[starts[1:].long() - 1, 0] = torch.nan
    tensors = (q, k, v, torch.zeros(tokens, width), starts, starts.clone())
    return (tokens // 16 + len(lengths),), [*(each.to(device) for each in tensors), len(lengths), width]


@pytest.mark.parametrize("factor", [2, 8])
@pytest.mark.parametrize("lengths", [[200], [70, 0, 1, 1, 150, 16], [1] * 5])
def test_members_that_find_one_sequence_share_its_keys_while_their_masks_are_whole(lengths, factor):
    grid, arguments = prefill_arguments(lengths)
    launch = Retiled(paged_prefill, grid, *arguments, steps=f"merge{factor}@0").run()
    assert launch.is_retiled
    merged, arguments[3] = arguments[3], torch.zeros_like(arguments[3])
    with tilewright.backend("cpu"):
        paged_prefill[grid](*arguments)
    torch.testing.assert_close(merged, arguments[3], equal_nan=True, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    ("lengths", "merges"), [([16384] * 8, True), ([1] * 8192, False), ([64] * 2048, False)]
)
def test_a_launch_merges_only_if_its_sequences_are_long(lengths, merges):
    _, arguments = prefill_arguments([1], width=128)
    arguments[-2] = len(lengths)
    launch = Retiled(paged_prefill, (sum(lengths) // 16 + len(lengths),), *arguments).select()
    assert ("merges" in launch.said) == merges


@pytest.mark.parametrize("backend", ["sim", pytest.param("native", marks=pytest.mark.gpu)], indirect=True)
def test_a_merged_prefill_has_the_bits_of_one_that_is_not(device):
    results = []
    for denied in ("", "own-tiles:merge8@0:warps8"):
        grid, arguments = prefill_arguments([150, 3, 70], device, width=128)
        compiled = paged_prefill[grid](*arguments, tw_denied=denied)
        assert bool(compiled.metadata.tw_plan["grid"]) == bool(denied)
        results.append(arguments[3])
    torch.testing.assert_close(*results, equal_nan=True, rtol=0, atol=0)
