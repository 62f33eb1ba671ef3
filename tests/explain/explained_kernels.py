"""A script for `tilewright explain`: it launches the kernels that its arguments name."""

import sys

import torch
import triton
import triton.language as tl


def ones(*shape):
    return torch.ones(
        shape, dtype=torch.float16, device=triton.runtime.driver.active.get_active_torch_device()
    )


@triton.jit
def scale(x, y, n, stride, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + at * stride, at < n)
    tl.store(y + at, 2 * values, at < n)


@triton.jit
def product(a, b, c, K, a_pitch, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows, columns = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, BN)
    total = tl.zeros((BM, BN), tl.float32)
    for first in range(0, K, BK):
        depth = first + tl.arange(0, BK)
        left = tl.load(a + rows[:, None] * a_pitch + depth[None, :])
        right = tl.load(b + depth[:, None] * BN + columns[None, :])
        total = tl.dot(left, right, total)
    tl.store(c + rows[:, None] * BN + columns[None, :], total)


@triton.jit
def mix(q, k, v, out, S):
    rows, features = tl.program_id(0) * 128 + tl.arange(0, 128), tl.arange(0, 64)
    queries = tl.load(q + rows[:, None] * 64 + features[None, :])
    total = tl.zeros((128, 64), tl.float32)
    for first in range(0, S, 64):
        at = (first + tl.arange(0, 64))[:, None] * 64 + features[None, :]
        weights = tl.exp2(tl.dot(queries, tl.load(k + at).T))
        total = tl.dot(weights.to(tl.float16), tl.load(v + at), total)
    tl.store(out + rows[:, None] * 64 + features[None, :], total)


def run_scale(n=2048, stride=1, **options):
    y = ones(n)
    scale[(2,)](ones(n * stride), y, n, stride, 1024, **options)
    print("scaled to", y[0].item())


def run_product(pitch=256, **options):
    c = ones(256, 128)
    product[(2,)](ones(256, 256), ones(256, 128), c, 256, pitch, 128, 128, 64, num_warps=8, **options)
    print("summed to", c[0, 0].item())


def run_mix(**options):
    mix[(2,)](ones(256, 64) / 64, ones(256, 64), ones(256, 64), ones(256, 64), 256, num_warps=8, **options)


if __name__ == "__main__":
    for statement in sys.argv[1:]:
        exec(statement)
