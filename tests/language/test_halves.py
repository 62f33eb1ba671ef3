"""Instructions on pairs of 16-bit numbers, which must round as the plain ones do."""

import pytest
import torch
import triton
import triton.language as tl

HALVES = [torch.float16, torch.bfloat16]


@triton.jit
def convert_kernel(x, y):
    at = tl.arange(0, 256)
    tl.store(y + at, tl.load(x + at))


@pytest.mark.parametrize("to", HALVES, ids=str)
@pytest.mark.parametrize("byte", [torch.int8, torch.uint8], ids=str)
def test_every_byte_becomes_its_own_number(device, byte, to):
    x, y = torch.arange(256, device=device).to(byte), torch.empty(256, dtype=to, device=device)
    convert_kernel[(1,)](x, y, num_warps=1)
    assert torch.equal(y.view(torch.int16), x.to(to).view(torch.int16))


@triton.jit
def sums_kernel(x, rows, columns, scalars):
    tile = tl.load(x + tl.arange(0, 16)[:, None] * 64 + tl.arange(0, 64)[None, :])
    tl.store(rows + tl.arange(0, 16), tl.sum(tile, 1))
    tl.store(columns + tl.arange(0, 64), tl.sum(tile, 0))
    a, b = tl.load(scalars), tl.load(scalars + 1)
    tl.store(scalars + 2, a + b)
    tl.store(scalars + 3, a - b)
    tl.store(scalars + 4, a * b)


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_sums_along_and_across_pairs_and_arithmetic_on_one(device, dtype):
    x = torch.randint(-2, 3, (16, 64), device=device).to(dtype)
    rows, columns = x.new_empty(16), x.new_empty(64)
    for a, b in (1.337, -0.0421), (-0.0, 0.0), (-0.0, -0.0), (3.0, 3.0), (1e-7, 0.5):
        scalars = x.new_tensor([a, b, 0, 0, 0])
        sums_kernel[(1,)](x, rows, columns, scalars, num_warps=1)
        wanted = torch.stack([scalars[0] + scalars[1], scalars[0] - scalars[1], scalars[0] * scalars[1]])
        assert torch.equal(scalars[2:].view(torch.int16), wanted.view(torch.int16))
    assert torch.equal(rows, x.sum(1))
    assert torch.equal(columns, x.sum(0))
