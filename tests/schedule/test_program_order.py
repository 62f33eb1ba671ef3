"""Programs that differ in length run in another order, and each still runs once."""

import pytest
import torch
import triton
import triton.language as tl
from products import assert_exact, ints, remarks


@triton.jit
def growing_kernel(a, out, BLOCK: tl.constexpr):
    x = tl.program_id(0)
    at = tl.arange(0, 64)[:, None] * BLOCK + tl.arange(0, BLOCK)[None, :]
    acc = tl.zeros((64, 64), tl.float32)
    for _ in tl.range(x // 8 + 1, warp_specialize=True):
        acc = tl.dot(tl.load(a + at), tl.trans(tl.load(a + 64 * BLOCK + at)), acc)
    row = tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)
    tl.atomic_add(out + row * tl.num_programs(0) + x, tl.sum(acc), sem="relaxed")


@pytest.mark.parametrize("grid", [(1, 1, 1), (3, 5, 2), (20, 13, 3), (2, 400, 1)], ids=str)
def test_each_program_runs_once(device, grid):
    a, out = ints(device, 2, 64, 16), torch.zeros(grid[::-1], device=device)
    kernel = growing_kernel[grid](a, out, 16, tw_persistent=True)
    assert "runs its longest programs first" in remarks(kernel, "grid")
    steps = torch.arange(grid[0], device=device) // 8 + 1
    assert_exact(out, ((a[0].float() @ a[1].float().T).sum() * steps).expand_as(out))
