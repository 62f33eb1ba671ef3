"""Further first drafts: batches, fused epilogues, several grid axes, loaded indices and scalar loops."""

import math

import torch
import triton
import triton.language as tl
from torch.nn import functional

from tilewright._bench.suites import attention, blocks
from tilewright._bench.suites.first_drafts import against_library
from tilewright._bench.suites.rowwise import memory_bound
from tilewright._bench.workload import Workload, randn


@triton.jit
def batched_kernel(a, b, c, M, N, K, BLOCK: tl.constexpr):
    batch, i, j = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    a += batch * M * K + i * BLOCK * K
    b += batch * K * N + j * BLOCK
    c += batch * M * N + i * BLOCK * N + j * BLOCK
    down, across = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :]
    rows_left, cols_left = M - i * BLOCK, N - j * BLOCK
    acc = tl.zeros((BLOCK, BLOCK), tl.float32)
    for k in range(0, K, BLOCK):
        lhs = tl.load(a + down * K + across, (down < rows_left) & (across < K - k), 0.0)
        rhs = tl.load(b + down * N + across, (down < K - k) & (across < cols_left), 0.0)
        acc += tl.dot(lhs, rhs)
        a += BLOCK
        b += BLOCK * N
    tl.store(c + down * N + across, acc, (down < rows_left) & (across < cols_left))


@triton.jit
def linear_relu_kernel(x, w, bias, y, M, N, K, BLOCK: tl.constexpr, BK: tl.constexpr):
    columns = tl.cdiv(N, BLOCK)
    top, left = tl.program_id(0) // columns * BLOCK, tl.program_id(0) % columns * BLOCK
    xs = blocks.make_block_ptr(x, (M, K), (K, 1), (top, 0), (BLOCK, BK), (1, 0))
    ws = blocks.make_block_ptr(w, (K, N), (1, K), (0, left), (BK, BLOCK), (0, 1))
    acc = tl.zeros((BLOCK, BLOCK), tl.float32)
    for _ in range(0, K, BK):
        acc += tl.dot(
            blocks.load(xs, boundary_check=(0, 1), padding_option="zero"),
            blocks.load(ws, boundary_check=(0, 1), padding_option="zero"),
        )
        xs, ws = blocks.advance(xs, (0, BK)), blocks.advance(ws, (BK, 0))
    cols = left + tl.arange(0, BLOCK)
    acc = tl.maximum(acc + tl.load(bias + cols, cols < N)[None, :], 0)
    ys = blocks.make_block_ptr(y, (M, N), (N, 1), (top, left), (BLOCK, BLOCK), (1, 0))
    blocks.store(ys, acc.to(y.dtype.element_ty), boundary_check=(0, 1))


@triton.jit
def gated_kernel(x, w, y, M, N, K, BLOCK: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[:, None]
    cols = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[None, :]
    gate, up = tl.zeros((BLOCK, BLOCK), tl.float32), tl.zeros((BLOCK, BLOCK), tl.float32)
    for step in range(K // BK):
        ks = step * BK + tl.arange(0, BK)
        xs = tl.load(x + rows * K + ks[None, :], rows < M)
        gate += tl.dot(xs, tl.load(w + ks[:, None] * 2 * N + cols, cols < N))
        up += tl.dot(xs, tl.load(w + N + ks[:, None] * 2 * N + cols, cols < N))
    tl.store(y + rows * N + cols, gate * tl.sigmoid(gate) * up, (rows < M) & (cols < N))


@triton.jit
def gathered_kernel(x, chosen, w, y, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    cols = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    tokens = tl.load(chosen + rows, rows < M, 0)[:, None]
    acc = tl.zeros((BM, BN), tl.float32)
    for k0 in range(0, K, BK):
        ks = k0 + tl.arange(0, BK)
        xs = tl.load(x + tokens * K + ks[None, :], ks[None, :] < K, 0.0)
        acc += tl.dot(xs, tl.load(w + ks[:, None] * N + cols, (ks[:, None] < K) & (cols < N), 0.0))
    tl.store(y + rows[:, None] * N + cols, acc, (rows[:, None] < M) & (cols < N))


@triton.jit
def int8_weights_kernel(x, w, scales, y, M, N, K, BLOCK: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    acc = tl.zeros((BLOCK, BLOCK), tl.float32)
    for k0 in range(0, K, BK):
        ks = k0 + tl.arange(0, BK)
        xs = tl.load(x + rows * K + ks[None, :], (rows < M) & (ks[None, :] < K), 0.0)
        ws = tl.load(w + cols * K + ks[:, None], (ks[:, None] < K) & (cols < N), 0)
        acc += tl.dot(xs, ws.to(xs.dtype))
    tl.store(y + rows * N + cols, acc * tl.load(scales + cols, cols < N), (rows < M) & (cols < N))


@triton.jit
def grouped_decode_kernel(q, k, v, out, S, GROUP: tl.constexpr, ROWS: tl.constexpr, KEYS: tl.constexpr):
    head, d = tl.program_id(0), tl.arange(0, 128)[None, :]
    mine = (head * ROWS + tl.arange(0, ROWS)[:, None]) * 128 + d
    query, acc = tl.load(q + mine), tl.zeros((ROWS, 128), tl.float32)
    peak, total = tl.full((ROWS,), -1e30, tl.float32), tl.zeros((ROWS,), tl.float32)
    for n0 in range(0, S, KEYS):
        at = (head // GROUP * S + n0 + tl.arange(0, KEYS)[:, None]) * 128 + d
        s = tl.dot(query, tl.load(k + at).T) * (128**-0.5 * 1.44269504)
        top = tl.maximum(peak, tl.max(s, 1))
        p, keep = tl.exp2(s - top[:, None]), tl.exp2(peak - top)
        acc = tl.dot(p.to(query.dtype), tl.load(v + at), acc * keep[:, None])
        total, peak = total * keep + tl.sum(p, 1), top
    tl.store(out + mine, acc / total[:, None])


@triton.jit
def lookup_kernel(table, ids, out, D: tl.constexpr):
    token, d = tl.program_id(0), tl.arange(0, D)
    tl.store(out + token * D + d, tl.load(table + tl.load(ids + token) * D + d))


@triton.jit
def rotary_kernel(x, angles, y, H, HALF: tl.constexpr):
    token, head, d = tl.program_id(0), tl.program_id(1), tl.arange(0, HALF)
    at = (token * H + head) * 2 * HALF + d
    cos, sin = tl.load(angles + token * 2 * HALF + d), tl.load(angles + token * 2 * HALF + HALF + d)
    first, second = tl.load(x + at).to(tl.float32), tl.load(x + at + HALF).to(tl.float32)
    tl.store(y + at, first * cos - second * sin)
    tl.store(y + at + HALF, second * cos + first * sin)


@triton.jit
def scalar_axpy_kernel(x, y, out, alpha, n):
    i = tl.program_id(0)
    if i < n:
        tl.store(out + i, alpha * tl.load(x + i) + tl.load(y + i))


@triton.jit
def bag_kernel(x, starts, out, D: tl.constexpr):
    bag, d = tl.program_id(0), tl.arange(0, D)
    total = tl.zeros((D,), tl.float32)
    for row in range(tl.load(starts + bag), tl.load(starts + bag + 1)):
        total += tl.load(x + row * D + d)
    tl.store(out + bag * D + d, total)


@triton.jit
def matvec_kernel(a, x, y, N, BLOCK: tl.constexpr):
    row, total = tl.program_id(0), 0.0
    for n0 in range(0, N, BLOCK):
        n = n0 + tl.arange(0, BLOCK)
        total += tl.sum(tl.load(a + row * N + n, n < N, 0.0).to(tl.float32) * tl.load(x + n, n < N, 0.0))
    tl.store(y + row, total)


def _square_grid(M: int, N: int, block: int) -> tuple[int, int]:
    return triton.cdiv(M, block), triton.cdiv(N, block)


def batched(B: int, M: int, N: int, K: int, device: str) -> Workload:
    a, b, c = randn(device, B, M, K), randn(device, B, K, N), randn(device, B, M, N)
    return against_library(
        lambda **t: batched_kernel[B, *_square_grid(M, N, t["BLOCK"])](a, b, c, M, N, K, **t),
        dict(BLOCK=32),
        c,
        lambda: a.float() @ b.float(),
        lambda: a @ b,
        2 * B * M * N * K,
    )


def linear_relu(M: int, N: int, K: int, device: str) -> Workload:
    x, w, bias, y = randn(device, M, K), randn(device, N, K), randn(device, N), randn(device, M, N)
    return against_library(
        lambda **t: linear_relu_kernel[(math.prod(_square_grid(M, N, t["BLOCK"])),)](
            x, w, bias, y, M, N, K, **t
        ),
        dict(BLOCK=64, BK=16),
        y,
        lambda: (x.float() @ w.float().T + bias).relu(),
        lambda: x @ w.T,
        2 * M * N * K,
    )


def gated(M: int, N: int, K: int, device: str) -> Workload:
    x, w, y = randn(device, M, K), randn(device, K, 2 * N) * K**-0.5, randn(device, M, N)

    def expected() -> torch.Tensor:
        gate, up = (x.float() @ w.float()).chunk(2, 1)
        return functional.silu(gate) * up

    return against_library(
        lambda **t: gated_kernel[_square_grid(N, M, t["BLOCK"])](x, w, y, M, N, K, **t),
        dict(BLOCK=32, BK=32),
        y,
        expected,
        lambda: x @ w,
        4 * M * N * K,
    )


def gathered(M: int, N: int, K: int, device: str) -> Workload:
    x, w, y = randn(device, M, K), randn(device, K, N), randn(device, M, N)
    chosen = torch.randint(M, (M,), device=device, dtype=torch.int32)
    return against_library(
        lambda **t: gathered_kernel[triton.cdiv(M, t["BM"]), triton.cdiv(N, t["BN"])](
            x, chosen, w, y, M, N, K, **t
        ),
        dict(BM=16, BN=64, BK=32),
        y,
        lambda: x[chosen].float() @ w.float(),
        lambda: x @ w,
        2 * M * N * K,
    )


def int8_weights(M: int, N: int, K: int, device: str) -> Workload:
    x, scales, y = randn(device, M, K), randn(device, N), randn(device, M, N)
    w = torch.randint(-127, 128, (N, K), device=device, dtype=torch.int8)
    wide = w.to(x.dtype)
    return against_library(
        lambda **t: int8_weights_kernel[_square_grid(M, N, t["BLOCK"])](x, w, scales, y, M, N, K, **t),
        dict(BLOCK=64, BK=32),
        y,
        lambda: x.float() @ w.float().T * scales,
        lambda: x @ wide.T,
        2 * M * N * K,
    )


def grouped_decode(heads: int, group: int, S: int, device: str) -> Workload:
    """Each query head has 16 rows, as in speculative decoding."""
    q, out = (randn(device, 1, heads // group, 16 * group, 128) for _ in range(2))
    k, v = (randn(device, 1, heads // group, S, 128) for _ in range(2))
    return against_library(
        lambda **t: grouped_decode_kernel[(heads,)](q, k, v, out, S, group, 16, **t),
        dict(KEYS=64),
        out,
        lambda: attention.exact(q, k, v, False),
        lambda: attention.cudnn(q, k, v, False),
        4 * heads * 16 * S * 128,
    )


def lookup(tokens: int, D: int, device: str) -> Workload:
    table, out = randn(device, tokens, D), randn(device, tokens, D)
    ids = torch.randperm(tokens, device=device)
    return memory_bound(
        lambda **o: lookup_kernel[(tokens,)](table, ids, out, D, **o),
        [{}],
        out,
        lambda: table[ids],
        table,
        ids,
    )


def rotary(tokens: int, H: int, device: str) -> Workload:
    x, y, angles = randn(device, tokens, H, 128), randn(device, tokens, H, 128), randn(device, tokens, 1, 128)

    def expected() -> torch.Tensor:
        (first, second), (cos, sin) = x.float().chunk(2, 2), angles.float().chunk(2, 2)
        return torch.cat([first * cos - second * sin, second * cos + first * sin], 2)

    return memory_bound(
        lambda **o: rotary_kernel[tokens, H](x, angles, y, H, 64, **o), [{}], y, expected, x, angles
    )


def scalar_axpy(n: int, device: str) -> Workload:
    x, y, out = (randn(device, n, dtype=torch.float32) for _ in range(3))
    return memory_bound(
        lambda **o: scalar_axpy_kernel[(n,)](x, y, out, 0.5, n, **o), [{}], out, lambda: 0.5 * x + y, x, y
    )


def bags(count: int, D: int, device: str) -> Workload:
    lengths = torch.randint(1, 17, (count,), device=device)
    starts = functional.pad(lengths.cumsum(0), (1, 0)).int()
    x, out = randn(device, int(starts[-1]), D), randn(device, count, D)
    return memory_bound(
        lambda **o: bag_kernel[(count,)](x, starts, out, D, **o),
        [{}],
        out,
        lambda: torch.segment_reduce(x.float(), "sum", lengths=lengths),
        x,
    )


def matvec(M: int, N: int, device: str) -> Workload:
    a, x, y = randn(device, M, N), randn(device, N), torch.empty(M, device=device)
    return memory_bound(
        lambda **o: matvec_kernel[(M,)](a, x, y, N, **o),
        [dict(BLOCK=64)],
        y,
        lambda: a.float() @ x.float(),
        a,
    )
