"""Kernels for the tests of this folder. Each is made afresh, so that no test finds another's in memory."""

import base64

import torch
import triton
import triton.language as tl

from tilewright import _C


def new_scale():
    @triton.jit
    def scale(x, y, n, BLOCK: tl.constexpr = 64):
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(y + i, tl.load(x + i, i < n) / 4, i < n)

    return scale


def check_scale(device, kernel=None, **options):
    x = torch.arange(100.0, device=device)
    y = torch.zeros_like(x)
    compiled = (kernel or new_scale())[(2,)](x, y, 100, **options)
    assert torch.equal(y, x / 4)
    return compiled


def new_product():
    @triton.jit
    def product(a, b, c, M, N, K, T: tl.constexpr):
        rows = tl.program_id(0) * T + tl.arange(0, T)
        cols = tl.program_id(1) * T + tl.arange(0, T)
        depth = tl.arange(0, T)
        a += rows[:, None] * K + depth[None, :]
        b += depth[:, None] * N + cols[None, :]
        total = tl.zeros((T, T), tl.float32)
        for k in range(0, K, T):
            left = tl.load(a, (rows[:, None] < M) & (depth[None, :] < K - k), 0.0)
            total += tl.dot(left, tl.load(b, (depth[:, None] < K - k) & (cols[None, :] < N), 0.0))
            a += T
            b += T * N
        tl.store(c + rows[:, None] * N + cols[None, :], total, (rows[:, None] < M) & (cols[None, :] < N))

    return product


def check_product(device, grid=(2, 2), **options):
    a, b = (torch.randint(-3, 4, shape, device=device).half() for shape in ((80, 144), (144, 96)))
    c = torch.zeros(80, 96, device=device)
    compiled = new_product()[grid](a, b, c, 80, 96, 144, 64, **options)
    assert torch.equal(c, a.float() @ b.float())
    return compiled


def bytecode_of(compiled):
    return base64.b64decode(compiled.metadata.tw_bytecode)


def listing(compiled):
    return _C.describe_bytecode(bytecode_of(compiled), "kernel")
