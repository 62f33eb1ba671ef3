"""Loops in several stages give the bits of the loop as written, for any number of iterations."""

import pytest
import torch
import triton
import triton.language as tl
from products import poisoned, remarks


@triton.jit(do_not_specialize=["steps"])
def chain_kernel(x, weights, out, steps, LATE_SCALE: tl.constexpr):
    rows, columns = tl.program_id(0) * 64 + tl.arange(0, 64), tl.arange(0, 32)
    square = columns[:, None] * 32 + columns[None, :]
    first = tl.load(x + rows[:, None] * 32 + columns[None, :])
    acc = tl.zeros((64, 32), tl.float32)
    count = 0
    for step in range(steps):
        at = weights + step * 3 * 1024 + square
        hidden = tl.dot(first, tl.load(at))
        hidden = tl.dot(tl.sin(hidden).to(tl.float16), tl.load(at + 1024))
        if LATE_SCALE:
            hidden *= 1.0 + step + count
        acc = tl.dot(tl.exp2(-tl.abs(hidden)).to(tl.float16), tl.load(at + 2048), acc)
        count += 2
    tl.store(out + rows[:, None] * 32 + columns[None, :], acc + count)


@pytest.mark.parametrize("late_scale", [False, True])
def test_a_chain_of_three_dots_runs_in_three_stages(device, late_scale):
    x = torch.randn(192, 32, device=device).half()
    weights = torch.randn(7, 3, 32, 32, device=device).half() / 4
    for steps in (0, 1, 2, 3, 7):
        staged, plain = poisoned(device, 192, 32), poisoned(device, 192, 32)
        kernel = chain_kernel[(3,)](x, weights, staged, steps, late_scale, tw_specialize=True)
        assert "its dots work on 3 iterations at once" in remarks(kernel, "loop")
        chain_kernel[(3,)](x, weights, plain, steps, late_scale, tw_specialize=True, tw_rotate=False)
        assert torch.equal(staged, plain)

    wanted = torch.full_like(staged, 14)
    for step, (a, b, c) in enumerate(weights.float()):
        hidden = (x.float() @ a).sin().half().float() @ b * (1 + 3 * step if late_scale else 1)
        wanted += torch.exp2(-hidden.abs()).half().float() @ c
    torch.testing.assert_close(staged, wanted, rtol=0, atol=0.05)
