"""A script as a user would write it: it names the GPU, tunes, checks itself and works in place."""

import sys

import torch
import triton
import triton.language as tl


@triton.autotune([triton.Config({"TILE": tile}) for tile in (64, 32)], key=["n"])
@triton.jit
def product(a, b, c, n, TILE: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, n, TILE):
        inner = start + tl.arange(0, TILE)
        total += tl.dot(tl.load(a + rows[:, None] * n + inner), tl.load(b + inner[:, None] * n + columns))
    tl.store(c + rows[:, None] * n + columns, total)


@triton.jit
def softmax_in_place(x, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * n + at, at < n, -float("inf"))
    row = tl.exp(row - tl.max(row))
    tl.store(x + tl.program_id(0) * n + at, row / tl.sum(row), at < n)


size = int(sys.argv[1]) if sys.argv[1:] else 2048
for n in (64, size):
    a, b = torch.randn(2, n, n, device="cuda", dtype=torch.float16)
    c = torch.empty(n, n).cuda()
    assert c.is_cuda
    product[lambda meta, n=n: (n // meta["TILE"], n // meta["TILE"])](a, b, c, n)
    expected = (a.float() @ b.float()).softmax(1)
    softmax_in_place[(n,)](c, n, BLOCK=triton.next_power_of_2(n))
    torch.cuda.synchronize()
    torch.testing.assert_close(c, expected, atol=1e-2, rtol=0)
