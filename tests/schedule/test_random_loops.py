"""Loops of dots with features drawn at random, against the CPU executor. LOOP_SEEDS sets how many."""

import dataclasses
import os
import random

import pytest
import torch
import triton
import triton.language as tl
from products import ints, poisoned

import tilewright


@triton.jit
def step(acc, side, k, a, b, v, rows, cols, notes, sizes, BK: tl.constexpr, F: tl.constexpr):
    M, N, K = sizes
    ks = k + tl.arange(0, BK)
    other = 1 if F.fill else 0
    x = tl.load(a + rows[:, None] * K + ks[None, :], (rows[:, None] < M) & (ks[None, :] < K), other)
    if F.transposed:
        y = tl.load(b + cols[:, None] * K + ks[None, :], (cols[:, None] < N) & (ks[None, :] < K), 0).T
    else:
        y = tl.load(b + ks[:, None] * N + cols[None, :], (ks[:, None] < K) & (cols[None, :] < N), 0)
    if F.scaled_a:
        x = x * tl.load(v + ks, ks < K, 0)[None, :]
    if F.scaled_b:
        y = -y
    if F.summed:
        side += tl.sum(x.to(tl.float32), 1)
    if F.chained:
        scores = tl.dot(x, y)
        if F.masked:
            scores = tl.where(rows[:, None] + k >= cols[None, :], scores, 1.0)
        side = tl.maximum(side, tl.max(scores, 1))
        square = tl.load(v + (cols % 64)[:, None] * 256 + tl.arange(0, cols.shape[0])[None, :] + k)
        acc = tl.dot(tl.clamp(scores, -2.0, 2.0).to(x.dtype), square, -acc if F.rescaled else acc)
    elif F.rescaled:
        acc += tl.dot(x, y) * tl.load(v + rows % 64 + k).to(tl.float32)[:, None]
    else:
        acc = tl.dot(x, y, acc)
    if F.store:
        tl.store(notes + (k // BK) * 512 + rows % 512, side, (rows < M) & (tl.program_id(1) == 0))
    return acc, side


@triton.jit
def loops_kernel(
    a, b, v, table, c, notes, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, F: tl.constexpr
):
    i = tl.program_id(0)
    if F.returns and i == 1:
        return
    own, cols = i * BM + tl.arange(0, BM), tl.program_id(1) * BN + tl.arange(0, BN)
    rows = tl.load(table + own, own < M, M) if F.gather else own
    end = K
    if F.triangle:
        end = tl.minimum(K, i * 2 * BK)
    if F.loaded_end:
        end = tl.minimum(end, tl.load(table + i) * 8)
    acc, side = tl.zeros((BM, BN), tl.float32), tl.zeros((BM,), tl.float32)
    arguments = (a, b, v, rows, cols, notes, (M, N, K))
    for _ in range(M // M + 1 if F.nested else 1):
        if F.uses_while:
            k = 0
            while k < end:
                acc, side = step(acc, side, k, *arguments, BK, F)
                k += BK
        else:
            for k in range(0, end, BK):
                if not F.branch or k != BK:
                    acc, side = step(acc, side, k, *arguments, BK, F)
    if F.again:
        for k in range(end // 2 // BK * BK, K, BK):
            acc, side = step(acc, side, k, *arguments, BK, F)
    tl.store(
        c + own[:, None] * N + cols[None, :], acc + side[:, None], (own[:, None] < M) & (cols[None, :] < N)
    )


@dataclasses.dataclass(frozen=True)
class Features:
    fill: bool
    transposed: bool
    scaled_a: bool
    scaled_b: bool
    summed: bool
    chained: bool
    masked: bool
    rescaled: bool
    store: bool
    returns: bool
    gather: bool
    triangle: bool
    loaded_end: bool
    nested: bool
    uses_while: bool
    branch: bool
    again: bool


@pytest.mark.parametrize("seed", range(int(os.environ.get("LOOP_SEEDS", "12"))))
def test_against_the_executor(device, seed):
    draw = random.Random(seed)
    features = Features(*(draw.random() < 0.3 for _ in dataclasses.fields(Features)))
    BM, BN, BK = draw.choice([16, 64, 128, 128]), draw.choice([32, 64, 128]), draw.choice([32, 64])
    M, N = (draw.choice([2 * extent, 3 * extent - 8]) for extent in (BM, BN))
    K = draw.choice([5 * BK, 4 * BK - 8, 3 * BK - 3])
    dtype = draw.choice([torch.float16, torch.bfloat16, torch.float16, torch.float32])
    options = dict(num_warps=draw.choice([2, 4, 8]), num_stages=draw.choice([1, 2, 3, 4]))
    options |= {
        f"tw_{name}": False for name in ("tma", "specialize", "rotate", "wgmma") if draw.random() < 0.15
    }
    print(features, (BM, BN, BK), (M, N, K), dtype, options)

    inputs = [ints("cpu", size, dtype=dtype) for size in (M * K, K * N, 17 * 1024)] + [
        torch.randperm(M).int()
    ]

    def run(where):
        outputs = poisoned(where, M, N), poisoned(where, 8, 512)
        grid = (triton.cdiv(M, BM), triton.cdiv(N, BN))
        loops_kernel[grid](*(x.to(where) for x in inputs), *outputs, M, N, K, BM, BN, BK, features, **options)
        return [output.cpu() for output in outputs]

    with tilewright.backend("cpu"):
        wanted = run("cpu")
    torch.testing.assert_close(run(device), wanted, rtol=0, atol=0)
