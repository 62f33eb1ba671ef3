"""Loops, branches, early returns and calls."""

import torch
import triton
import triton.language as tl


@triton.jit(noinline=True)
def classify(n):
    if n % 2 == 0:
        if n % 3 == 0:
            return 6, n
        n += 100
    elif n % 5 == 0:
        return 5, -n
    else:
        n *= 2
    if n > 110:
        return 1, n
    return 0, n


@triton.jit
def return_kernel(out):
    n = tl.program_id(0)
    if n == 7:
        return
    kind, value = classify(n)
    tl.store(out + 2 * n, kind)
    if kind == 1 and n > 15:
        return
    tl.store(out + 2 * n + 1, value)


def test_early_returns(device):
    out = torch.full((22, 2), -1, dtype=torch.int32, device=device)
    return_kernel[(22,)](out)
    wanted = [list(classify.fn(n)) for n in range(22)]
    wanted[7] = [-1, -1]
    wanted[16][1] = wanted[20][1] = -1
    assert out.tolist() == wanted


@triton.jit
def loop_kernel(out, far):
    n = tl.program_id(0) + tl.num_programs(0) * tl.program_id(1)
    r = tl.arange(0, 64)
    a, b = r, r * 0 + 1
    for i in range(n, 0, -2):
        for _ in range(i % 3):
            a, b = b, a + b
    halvings = 0
    while tl.max(a) > 4:
        a //= 2
        halvings += 1
    last = far * 0
    for j in range(far, far + n):
        last = j
    tl.store(out + n * 64 + r, a + 10 * halvings + last)


def test_loops_carry_tiles(device):
    far = 2**40
    out = torch.zeros(9, 64, dtype=torch.int64, device=device)
    loop_kernel[(3, 3)](out, far)
    for n, row in enumerate(out.cpu()):
        a, b = torch.arange(64), torch.ones(64, dtype=torch.int64)
        for _ in range(sum(i % 3 for i in range(n, 0, -2))):
            a, b = b, a + b
        halvings = 0
        while a.max() > 4:
            a, halvings = a // 2, halvings + 1
        assert row.equal(a + 10 * halvings + (far + n - 1 if n else 0)), n
