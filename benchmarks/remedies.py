"""Slow kernels with a known remedy. Each case launches its kernel as first written, or as remedied."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import triton
import triton.language as tl

Launch = Callable[[], object]


@triton.jit
def product(
    a, b, c, M, N, K, PRECISION: tl.constexpr, WIDEN: tl.constexpr, PARTS: tl.constexpr, HINT: tl.constexpr
):
    rows = tl.program_id(0) * 128 + tl.arange(0, 128)[:, None]
    columns = tl.program_id(1) * 128 + tl.arange(0, 128)[None, :]
    total, first, last = tl.zeros((128, 128), tl.float32), 0, K
    if PARTS > 1:
        share = K // PARTS
        if HINT:
            share = tl.multiple_of(share, 16)
        first = tl.program_id(2) * share
        last = first + share
    for start in range(first, last, 32):
        k = start + tl.arange(0, 32)
        left = tl.load(a + rows * K + k[None, :], (rows < M) & (k[None, :] < K), 0.0)
        right = tl.load(b + columns * K + k[:, None], (columns < N) & (k[:, None] < K), 0.0)
        if WIDEN:
            left, right = left.to(tl.float32), right.to(tl.float32)
        total = tl.dot(left, right, total, input_precision=PRECISION)
    if PARTS > 1:
        tl.atomic_add(c + rows * N + columns, total, (rows < M) & (columns < N), sem="relaxed")
    else:
        tl.store(c + rows * N + columns, total, (rows < M) & (columns < N))


@triton.jit
def attention(q, k, v, out, S, WINDOW: tl.constexpr, BOUNDED: tl.constexpr):
    head, features = tl.program_id(1) * S * 128, tl.arange(0, 128)[None, :]
    rows = tl.program_id(0) * 128 + tl.arange(0, 128)[:, None]
    queries = tl.load(q + head + rows * 128 + features)
    total, mass = tl.zeros((128, 128), tl.float32), tl.zeros((128,), tl.float32)
    peak, first, last = tl.full((128,), -1e6, tl.float32), 0, S
    if BOUNDED or WINDOW:
        last = (tl.program_id(0) + 1) * 128
    if BOUNDED and WINDOW:
        first = tl.maximum(tl.program_id(0) * 128 - WINDOW, 0)
    for start in range(first, last, 64):
        keys = start + tl.arange(0, 64)
        at = head + keys[:, None] * 128 + features
        seen = keys[None, :] <= rows
        if WINDOW:
            seen &= keys[None, :] > rows - WINDOW
        scores = tl.where(seen, tl.dot(queries, tl.load(k + at).T) * 0.1275, float("-inf"))
        top = tl.maximum(peak, tl.max(scores, 1))
        weights, kept = tl.exp2(scores - top[:, None]), tl.exp2(peak - top)
        total = tl.dot(weights.to(tl.bfloat16), tl.load(v + at), total * kept[:, None])
        mass, peak = mass * kept + tl.sum(weights, 1), top
    tl.store(out + head + rows * 128 + features, total / mass[:, None])


@triton.jit
def softplus(x, y, stride, TYPE: tl.constexpr):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    value = tl.load(x + at * stride).to(TYPE)
    tl.store(y + at, tl.log(1 + tl.exp(value)))


@triton.jit
def row_sums(x, sums, N, PARTS: tl.constexpr):
    start = x + tl.program_id(0) * N + tl.program_id(1) * (N // PARTS)
    total = tl.zeros((1024,), tl.float32)
    for first in range(0, N // PARTS, 1024):
        total += tl.load(start + first + tl.arange(0, 1024))
    if PARTS > 1:
        tl.atomic_add(sums + tl.program_id(0), tl.sum(total), sem="relaxed")
    else:
        tl.store(sums + tl.program_id(0), tl.sum(total))


@triton.jit
def column_sums(x, sums, ROWS: tl.constexpr):
    columns = tl.program_id(1) * 128 + tl.arange(0, 128)
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    tile = tl.load(x + rows[:, None] * 4096 + columns[None, :]).to(tl.float32)
    tl.atomic_add(sums + columns, tl.sum(tile, 0), sem="relaxed")


@triton.jit
def rotary(x, y, frequencies, TYPE: tl.constexpr):
    features = tl.arange(0, 64)[None, :]
    tokens = tl.program_id(0) * 16 + tl.arange(0, 16)[:, None]
    angle = tokens.to(TYPE) * tl.load(frequencies + features).to(TYPE)
    cos, sin, at = tl.cos(angle), tl.sin(angle), tokens * 128 + features
    low, high = tl.load(x + at), tl.load(x + at + 64)
    tl.store(y + at, low * cos - high * sin)
    tl.store(y + at + 64, high * cos + low * sin)


@triton.jit
def interleave(x, y, step):
    at = tl.program_id(0) * 2048 + tl.arange(0, 2048)
    tl.store(y + at * step, tl.maximum(tl.load(x + at), 0.0))


@triton.jit
def scores(q, k, out, S, PRECISION: tl.constexpr):
    head, features = tl.program_id(2), tl.arange(0, 128)
    rows = head * S + tl.program_id(0) * 64 + tl.arange(0, 64)[:, None]
    keys = tl.program_id(1) * 64 + tl.arange(0, 64)[None, :]
    queries = tl.load(q + rows * 128 + features[None, :])
    others = tl.load(k + (head * S + keys) * 128 + features[:, None])
    tl.store(out + rows * S + keys, tl.dot(queries, others, input_precision=PRECISION))


def _data(device: str, *shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    """Without a GPU no kernel runs, and memory that is never touched costs nothing."""
    return (torch.empty if device == "cpu" else torch.randn)(shape, device=device, dtype=dtype)


def _product(
    device: str,
    size: tuple[int, int, int] = (4096, 4096, 4096),
    dtype: torch.dtype = torch.bfloat16,
    precision: str = "tf32",
    widen: bool = False,
    parts: int = 1,
    offset: int = 0,
    hint: bool = True,
) -> Launch:
    M, N, K = size
    a, b = (_data(device, rows * K + offset, dtype=dtype)[offset:] for rows in (M, N))
    c = _data(device, M, N, dtype=torch.float32)
    grid = (triton.cdiv(M, 128), triton.cdiv(N, 128), parts)
    return lambda: product[grid](a, b, c, M, N, K, precision, widen, parts, hint, num_warps=8)


def _attention(device: str, window: int, bounded: bool) -> Launch:
    q, k, v, out = (_data(device, 64, 4096, 128) for _ in range(4))
    return lambda: attention[32, 64](q, k, v, out, 4096, window, bounded, num_warps=8)


def _softplus(device: str, stride: int, dtype: tl.dtype) -> Launch:
    x, y = (
        _data(device, 1 << 24, stride, dtype=torch.float32)[:, 0],
        _data(device, 1 << 24, dtype=torch.float32),
    )
    return lambda: softplus[(1 << 14,)](x, y, stride, dtype)


def _row_sums(device: str, parts: int) -> Launch:
    x, sums = _data(device, 8, 1 << 23, dtype=torch.float32), _data(device, 8, dtype=torch.float32)
    return lambda: row_sums[8, parts](x, sums, 1 << 23, parts)


def _column_sums(device: str, rows: int) -> Launch:
    x, sums = _data(device, 16384, 4096), _data(device, 4096, dtype=torch.float32)
    return lambda: column_sums[16384 // rows, 32](x, sums, rows)


def _rotary(device: str, dtype: tl.dtype) -> Launch:
    x, y = (_data(device, 1 << 18, 128) for _ in range(2))
    frequencies = 1e-4 ** torch.linspace(0.25, 1, 64, device=device)
    return lambda: rotary[(1 << 14,)](x, y, frequencies, dtype)


def _interleave(device: str, step: int) -> Launch:
    x, y = _data(device, 1 << 25), _data(device, 1 << 25, step)[:, 0]
    return lambda: interleave[(1 << 14,)](x, y, step)


def _scores(device: str, precision: str) -> Launch:
    q, k = (_data(device, 16, 2048, 128, dtype=torch.float32) for _ in range(2))
    out = _data(device, 16, 2048, 2048)
    return lambda: scores[32, 32, 16](q, k, out, 2048, precision)


class Remedy(NamedTuple):
    kind: str
    """Of the advice that should come first."""
    make: Callable[[str, int], Launch]
    """Takes the device, and 0 for the kernel as first written. Otherwise the advice's factor, or else 1."""


REMEDIES = {
    "causal_loop": Remedy("loop_bounds", lambda device, fixed: _attention(device, 0, bool(fixed))),
    "window_loop": Remedy("loop_bounds", lambda device, fixed: _attention(device, 512, bool(fixed))),
    "odd_depth": Remedy(
        "alignment", lambda device, fixed: _product(device, (4096, 4096, 4016 if fixed else 4001))
    ),
    "odd_address": Remedy("alignment", lambda device, fixed: _product(device, offset=0 if fixed else 1)),
    "ieee_dot": Remedy(
        "precision",
        lambda device, fixed: _product(device, dtype=torch.float32, precision="tf32" if fixed else "ieee"),
    ),
    "widened_dot": Remedy("operand_type", lambda device, fixed: _product(device, widen=not fixed)),
    "float64": Remedy(
        "float64", lambda device, fixed: _softplus(device, 1, tl.float32 if fixed else tl.float64)
    ),
    "strided_load": Remedy("stride", lambda device, fixed: _softplus(device, 1 if fixed else 8, tl.float32)),
    "few_rows": Remedy("programs", lambda device, parts: _row_sums(device, parts or 1)),
    "deep_product": Remedy(
        "programs", lambda device, parts: _product(device, (256, 256, 1 << 18), parts=parts or 1)
    ),
    "unknown_quotient": Remedy(
        "hint", lambda device, fixed: _product(device, (256, 256, 1 << 18), parts=32, hint=bool(fixed))
    ),
    "queued_atomics": Remedy("contention", lambda device, factor: _column_sums(device, 4 * (factor or 1))),
    "float64_angles": Remedy(
        "float64", lambda device, fixed: _rotary(device, tl.float32 if fixed else tl.float64)
    ),
    "strided_store": Remedy("stride", lambda device, fixed: _interleave(device, 1 if fixed else 4)),
    "ieee_scores": Remedy("precision", lambda device, fixed: _scores(device, "tf32" if fixed else "ieee")),
}
