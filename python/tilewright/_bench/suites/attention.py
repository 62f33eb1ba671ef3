"""Flash attention, forward and backward, in Triton."""

import dataclasses
from collections.abc import Callable, Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from tilewright._bench.suites import hand_written
from tilewright._bench.workload import Config, Workload, randn, size_of

LOG2_E = 1.4426950408889634


@triton.jit
def attend(
    acc,
    total,
    peak,
    q,
    rows,
    k,
    v,
    start,
    stop,
    scale,
    D: tl.constexpr,
    BN: tl.constexpr,
    DIAGONAL: tl.constexpr,
):
    dims = tl.arange(0, D)
    for n0 in range(start, stop, BN):
        cols = n0 + tl.arange(0, BN)
        scores = tl.dot(q, tl.load(k + cols[None, :] * D + dims[:, None]))
        if DIAGONAL:
            scores = tl.where(rows[:, None] >= cols[None, :], scores, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1) * scale)
        weights = tl.exp2(scores * scale - new_peak[:, None])
        decay = tl.exp2(peak - new_peak)
        total = total * decay + tl.sum(weights, 1)
        values = tl.load(v + cols[:, None] * D + dims[None, :])
        acc = tl.dot(weights.to(values.dtype), values, acc * decay[:, None])
        peak = new_peak
    return acc, total, peak


@triton.jit
def forward_kernel(
    q, k, v, out, lse, S, scale, D: tl.constexpr, CAUSAL: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr
):
    head = tl.program_id(1).to(tl.int64)
    top = tl.program_id(0) * BM
    rows = top + tl.arange(0, BM)
    mine = head * S * D + rows[:, None] * D + tl.arange(0, D)[None, :]
    k += head * S * D
    v += head * S * D
    query = tl.load(q + mine)
    acc = tl.zeros((BM, D), tl.float32)
    total = tl.zeros((BM,), tl.float32)
    peak = tl.full((BM,), float("-inf"), tl.float32)
    acc, total, peak = attend(
        acc, total, peak, query, rows, k, v, 0, top if CAUSAL else S, scale, D, BN, False
    )
    if CAUSAL:
        acc, total, peak = attend(acc, total, peak, query, rows, k, v, top, top + BM, scale, D, BN, True)
    tl.store(out + mine, acc / total[:, None])
    tl.store(lse + head * S + rows, peak + tl.log2(total))


@triton.jit
def expert_forward_kernel(
    q,
    k,
    v,
    out,
    all_rows,
    S,
    scale,
    D: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    SPECIALIZE: tl.constexpr,
):
    """The non-causal forward pass rewritten by hand with descriptors, as tuning guides advise."""
    q = tl.make_tensor_descriptor(q, [all_rows, D], [D, 1], [BM, D])
    k = tl.make_tensor_descriptor(k, [all_rows, D], [D, 1], [BN, D])
    v = tl.make_tensor_descriptor(v, [all_rows, D], [D, 1], [BN, D])
    out = tl.make_tensor_descriptor(out, [all_rows, D], [D, 1], [BM, D])
    first = tl.program_id(1) * S
    top = first + tl.program_id(0) * BM
    query = q.load([top, 0])
    acc = tl.zeros((BM, D), tl.float32)
    total = tl.zeros((BM,), tl.float32)
    peak = tl.full((BM,), float("-inf"), tl.float32)
    for n0 in tl.range(0, S, BN, warp_specialize=SPECIALIZE):
        scores = tl.dot(query, k.load([first + n0, 0]).T)
        new_peak = tl.maximum(peak, tl.max(scores, 1) * scale)
        weights = tl.exp2(scores * scale - new_peak[:, None])
        decay = tl.exp2(peak - new_peak)
        total = total * decay + tl.sum(weights, 1)
        acc = acc * decay[:, None]
        acc = tl.dot(weights.to(v.dtype), v.load([first + n0, 0]), acc)
        peak = new_peak
    out.store([top, 0], (acc / total[:, None]).to(out.dtype))


@triton.jit
def row_dot_kernel(out, d_out, delta, D: tl.constexpr, ROWS: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    at = rows[:, None] * D + tl.arange(0, D)[None, :]
    tl.store(delta + rows, tl.sum(tl.load(out + at).to(tl.float32) * tl.load(d_out + at), 1))


@triton.jit
def backward_kernel(
    q, k, v, d_out, lse, delta, dq, dk, dv, S, scale, D: tl.constexpr, OWN: tl.constexpr, STEP: tl.constexpr
):
    """Each program owns OWN keys (for dk and dv) and then OWN queries (for dq)."""
    head = tl.program_id(1).to(tl.int64) * S
    own = head + tl.program_id(0) * OWN + tl.arange(0, OWN)
    dims = tl.arange(0, D)[None, :]
    mine = own[:, None] * D + dims
    log2_scale = scale * 1.4426950408889634

    key, value = tl.load(k + mine), tl.load(v + mine)
    d_key, d_value = tl.zeros((OWN, D), tl.float32), tl.zeros((OWN, D), tl.float32)
    for m0 in range(0, S, STEP):
        rows = head + m0 + tl.arange(0, STEP)
        queries, grads = tl.load(q + rows[:, None] * D + dims), tl.load(d_out + rows[:, None] * D + dims)
        p = tl.exp2(tl.dot(key, tl.trans(queries)) * log2_scale - tl.load(lse + rows)[None, :])
        d_value += tl.dot(p.to(grads.dtype), grads)
        ds = p * (tl.dot(value, tl.trans(grads)) - tl.load(delta + rows)[None, :])
        d_key += tl.dot(ds.to(queries.dtype), queries)
    tl.store(dk + mine, d_key * scale)
    tl.store(dv + mine, d_value)

    query, grad = tl.load(q + mine), tl.load(d_out + mine)
    own_lse, own_delta = tl.load(lse + own)[:, None], tl.load(delta + own)[:, None]
    d_query = tl.zeros((OWN, D), tl.float32)
    for n0 in range(0, S, STEP):
        at = (head + n0 + tl.arange(0, STEP))[:, None] * D + dims
        keys, values = tl.load(k + at), tl.load(v + at)
        p_row = tl.exp2(tl.dot(query, tl.trans(keys)) * log2_scale - own_lse)
        ds_row = p_row * (tl.dot(grad, tl.trans(values)) - own_delta)
        d_query += tl.dot(ds_row.to(keys.dtype), keys)
    tl.store(dq + mine, d_query * scale)


def cudnn(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Tensor:
    """On the CPU, torch's own flash attention stands in."""
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION if q.is_cuda else SDPBackend.FLASH_ATTENTION):
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal)


def exact(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Tensor:
    return torch.nn.functional.scaled_dot_product_attention(q.float(), k.float(), v.float(), is_causal=causal)


def exact_lse(q: Tensor, k: Tensor, causal: bool) -> Tensor:
    S, D = q.shape[-2:]
    hidden = torch.full((S, S), float("-inf") if causal else 0.0, device=q.device).triu(1)
    heads = zip(q.flatten(0, 1), k.flatten(0, 1), strict=True)
    sums = [(a.float() @ b.float().T * D**-0.5 + hidden).logsumexp(1) for a, b in heads]
    return torch.stack(sums).view(q.shape[:-1]) * LOG2_E


def _forward(q: Tensor, k: Tensor, v: Tensor, out: Tensor, causal: bool) -> Workload:
    B, H, S, D = q.shape
    lse = torch.empty(B, H, S, device=q.device)
    tiles = [dict(BM=128, BN=bn, num_warps=8, num_stages=s) for bn in (64, 128) for s in (2, 3)]
    tiles.append(dict(BM=64, BN=64, num_warps=4, num_stages=3))
    return Workload(
        lambda **tile: forward_kernel[(S // tile["BM"], B * H)](
            q, k, v, out, lse, S, D**-0.5 * LOG2_E, D, causal, **tile
        ),
        tiles,
        [out, lse],
        lambda: [exact(q, k, v, causal), exact_lse(q, k, causal)],
        vendor=lambda: cudnn(q, k, v, causal),
        flops=4 * B * H * S * S * D // (2 if causal else 1),
        bytes=size_of(q, k, v, out),
        precision=q.dtype,
    )


def _without_lse(
    launch: Callable[..., object],
    tiles: Sequence[Config],
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor,
    causal: bool,
) -> Workload:
    return dataclasses.replace(
        _forward(q, k, v, out, causal),
        launch=launch,
        configs=tiles,
        outputs=[out],
        expected=lambda: [exact(q, k, v, causal)],
    )


def _by_descriptors(q: Tensor, k: Tensor, v: Tensor, out: Tensor) -> Workload:
    B, H, S, D = q.shape
    tiles = [
        dict(BM=128, BN=bn, num_warps=4 if specialize else 8, num_stages=s, SPECIALIZE=specialize)
        for bn, s in ((128, 2), (64, 3))
        for specialize in (False, True)
    ]

    def launch(**tile: int) -> object:
        grid = (S // tile["BM"], B * H)
        return expert_forward_kernel[grid](q, k, v, out, B * H * S, S, D**-0.5 * LOG2_E, D, **tile)

    return _without_lse(launch, tiles, q, k, v, out, False)


def forward(B: int, H: int, S: int, D: int, causal: bool, device: str) -> Workload:
    q, k, v, out = (randn(device, B, H, S, D) for _ in range(4))
    workload = _forward(q, k, v, out, causal)
    if not causal:
        workload.optimized = _by_descriptors(q, k, v, out)
    if hand_written.suits(q):
        workload.cuda = _without_lse(hand_written.attention(q, k, v, out, causal), [{}], q, k, v, out, causal)
    return workload


def forward_in(B: int, H: int, S: int, D: int, causal: bool, dtype: torch.dtype, device: str) -> Workload:
    q, k, v, out = (randn(device, B, H, S, D, dtype=dtype) for _ in range(4))
    return _forward(q, k, v, out, causal)


def expert_forward(B: int, H: int, S: int, D: int, device: str) -> Workload:
    return _by_descriptors(*(randn(device, B, H, S, D) for _ in range(4)))


def backward(B: int, H: int, S: int, D: int, device: str) -> Workload:
    q, k, v, d_out, out, dq, dk, dv = (randn(device, B, H, S, D) for _ in range(8))
    lse, delta = (torch.empty(B, H, S, device=device) for _ in range(2))
    forward_kernel[(S // 64, B * H)](q, k, v, out, lse, S, D**-0.5 * LOG2_E, D, False, 64, 64)
    leaves = (q.detach().requires_grad_(), k.detach().requires_grad_(), v.detach().requires_grad_())
    vendor_out = cudnn(*leaves, False)

    def launch(**tile: int) -> object:
        row_dot_kernel[(B * H * S // 32,)](out, d_out, delta, D, 32)
        return backward_kernel[(S // tile["OWN"], B * H)](
            q, k, v, d_out, lse, delta, dq, dk, dv, S, D**-0.5, D, **tile
        )

    tiles = [
        dict(OWN=own, STEP=step, num_warps=own // 16, num_stages=3) for own in (64, 128) for step in (32, 64)
    ]
    return Workload(
        launch,
        tiles,
        [dq, dk, dv, delta],
        lambda: [
            *torch.autograd.grad(exact(*leaves, False), leaves, d_out.float()),
            (out.float() * d_out).sum(-1),
        ],
        vendor=lambda: torch.autograd.grad(vendor_out, leaves, d_out, retain_graph=True),
        flops=10 * B * H * S * S * D,
        bytes=size_of(q, k, v, d_out, out, dq, dk, dv),
    )
