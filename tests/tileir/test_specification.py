"""Where Tile IR's specification promises less than Triton gives.

Reading back cannot show what the assembler does with that freedom, so these matter most on a GPU.
"""

import re

import pytest
import torch
import triton
import triton.language as tl
from tile_kernels import listing

import tilewright

pytestmark = pytest.mark.usefixtures("unassembled")

N = tl.constexpr(128)


@triton.jit
def divide_kernel(out, a, b, n):
    at = tl.arange(0, N)
    x, y = tl.load(a + at, at < n, 0), tl.load(b + at, at < n, 0)
    tl.store(out + at, x // y, at < n)
    tl.store(out + N + at, x % y, at < n)


def test_lanes_that_are_masked_off_do_not_divide_by_zero(device):
    a, b = (torch.tensor(x, dtype=torch.int32, device=device) for x in ([7, -7, -(2**31)], [2, 2, -1]))
    out = torch.full((2, N.value), 9, dtype=torch.int32, device=device)
    text = listing(divide_kernel[(1,)](out, a, b, 3))
    assert out[:, :3].tolist() == [[3, -3, -(2**31)], [1, -1, 0]] and (out[:, 3:] == 9).all()
    divisors = re.findall(r"= (?:divi|remi) %\d+ (%\d+)", text)
    assert len(divisors) == 2 and all(f"{divisor} = select" in text for divisor in divisors)


@triton.jit
def convert_kernel(out, x):
    at = tl.arange(0, 8)
    tl.store(out + at, tl.load(x + at).to(out.dtype.element_ty))


def test_conversions_to_integers_saturate(device):
    """The specification leaves them undefined out of range."""
    x = torch.tensor([1e10, -1e10, float("inf"), -float("inf"), float("nan"), 1.9, -1.9, 0], device=device)
    out = torch.ones(8, dtype=torch.int32, device=device)
    convert_kernel[(1,)](out, x)
    assert out.tolist() == [2**31 - 1, -(2**31)] * 2 + [0, 1, -1, 0]


def test_a_grid_past_the_limit_is_refused(device):
    x = torch.ones(8, device=device)
    with pytest.raises(tilewright.UserError, match="more than Tile IR allows"):
        convert_kernel[(2**24,)](torch.ones(8, dtype=torch.int32, device=device), x)


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_conversions_to_fp8_saturate(device, dtype):
    x = torch.tensor([1e6, -1e6, float("inf"), -float("inf"), float("nan"), 1, -2, 0], device=device)
    out = torch.zeros(8, dtype=dtype, device=device)
    convert_kernel[(1,)](out, x)
    most = torch.finfo(dtype).max
    torch.testing.assert_close(out.float(), x.clamp(-most, most), rtol=0, atol=0, equal_nan=True)


@triton.jit
def then(scale, shift, later_scale, later_shift):
    return scale * later_scale, shift * later_scale + later_shift


@triton.jit
def scan_kernel(out, x):
    at = tl.arange(0, N)
    steps = tl.load(x + at)
    tl.store(out + at, tl.associative_scan((steps | 1, steps), 0, then)[1])


def test_a_scan_takes_two_tiles_and_the_earlier_element_first(device):
    """The specification says one tile, and the later element first."""
    x = torch.arange(N.value, dtype=torch.int32)
    out, wanted = torch.zeros_like(x, device=device), [x[0]]
    scan_kernel[(1,)](out, x.to(device))
    for step in x[1:]:
        wanted.append(wanted[-1] * (step | 1) + step)
    assert torch.equal(out.cpu(), torch.stack(wanted))


@triton.jit
def pick_kernel(out, x, row):
    at = tl.arange(0, 8)[:, None] * 16 + tl.arange(0, 16)
    picked = tl.gather(tl.load(x + at), tl.full((1, 16), 0, tl.int64) + tl.load(row), 0)
    tl.store(out + tl.arange(0, 16)[None, :], picked)


def test_a_slice_is_extracted_with_32_bit_indices(device):
    x, out = torch.arange(128.0, device=device), torch.zeros(16, device=device)
    text = listing(pick_kernel[(1,)](out, x, torch.tensor([5], device=device)))
    assert torch.equal(out, x[80:96])
    [indices] = re.findall(r"= extract %\d+ (%\d+) (%\d+)", text)
    assert not any(re.search(rf"^ *{index}\b.*: i64", text, re.MULTILINE) for index in indices)
