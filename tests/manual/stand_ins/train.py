"""Stands for the user's own script in the manual's examples."""

import os

import torch
import triton
import triton.language as tl


@triton.jit
def matmul(x, y):
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)
    tile = tl.load(x + at)
    tl.store(y + at, tl.dot(tile, tile))


kernel, grid = matmul, (1,)
x, y = (torch.arange(256.0).reshape(16, 16) % 5).half(), torch.zeros(16, 16)

if __name__ == "__main__":
    if os.environ.get("TILEWRIGHT") == "native":  # It can compile without a GPU, but not launch.
        kernel.warmup(x, y, grid=grid)
    else:
        kernel[grid](x, y)
        assert torch.equal(y, x.float() @ x.float())
