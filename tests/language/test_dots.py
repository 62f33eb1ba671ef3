"""Matrix products of every type."""

import math

import pytest
import torch
import triton
import triton.language as tl
from torch.testing import assert_close


@triton.jit
def whole(pointer, SHAPE: tl.constexpr):
    """The pointers to a contiguous tensor of two or three axes."""
    matrix = tl.arange(0, SHAPE[-2])[:, None] * SHAPE[-1] + tl.arange(0, SHAPE[-1])[None, :]
    if len(SHAPE) == 3:
        matrix = tl.arange(0, SHAPE[0])[:, None, None] * (SHAPE[1] * SHAPE[2]) + matrix[None, :, :]
    return pointer + matrix


@triton.jit
def dot_kernel(a, b, c, A: tl.constexpr, B: tl.constexpr, C: tl.constexpr, PRECISION: tl.constexpr):
    x, y, z = tl.load(whole(a, A)), tl.load(whole(b, B)), tl.load(whole(c, C))
    tl.store(whole(c, C), tl.dot(x, y, z, input_precision=PRECISION, out_dtype=z.dtype))


def dot(device, a, b, c, precision="ieee"):
    out = c.to(device, copy=True)
    dot_kernel[(1,)](a.to(device), b.to(device), out, *(tuple(x.shape) for x in (a, b, c)), precision)
    return out.cpu()


def small(*shape):
    return torch.randint(-3, 4, shape, generator=torch.Generator().manual_seed(math.prod(shape))).double()


@pytest.mark.parametrize(
    ("left", "right", "result", "batch"),
    [
        (torch.float16, torch.float16, torch.float16, ()),
        (torch.bfloat16, torch.bfloat16, torch.float32, (2,)),
        (torch.float8_e4m3fn, torch.float8_e5m2, torch.float32, ()),
        (torch.int8, torch.int8, torch.int32, ()),
        (torch.float64, torch.float64, torch.float64, ()),
    ],
    ids=str,
)
def test_types(device, left, right, result, batch):
    a, b, c = small(*batch, 16, 64), small(*batch, 64, 32), small(*batch, 16, 32)
    assert_close(dot(device, a.to(left), b.to(right), c.to(result)), (a @ b + c).to(result), rtol=0, atol=0)


@pytest.mark.parametrize("precision", ["tf32", "tf32x3", "bf16x3", "bf16x6", "ieee"])
def test_only_tf32_drops_low_bits(backend, device, precision):
    if (backend, precision) == ("tileir", "tf32"):
        pytest.skip("Tile IR rounds them")
    a = 1 + torch.arange(64 * 16.0).view(64, 16) / 2**14
    wanted = (a.view(torch.int32) & ~0x1FFF).view(torch.float32) if precision == "tf32" else a
    assert_close(dot(device, a, torch.eye(16), torch.zeros(64, 16), precision), wanted, rtol=0, atol=0)


@pytest.mark.parametrize(("precision", "bits"), [("bf16x3", 15), ("tf32x3", 20.5), ("bf16x6", 22.5)])
def test_split_products_are_as_exact_as_they_ask(device, precision, bits):
    """Each sum has one product, so that only the split can lose anything."""
    generator = torch.Generator().manual_seed(0)
    a, b = torch.randn(64, 16, generator=generator), torch.randn(16, generator=generator).diag()
    a[0], b[1, 1] = a[0].clamp(-1, 1) * torch.finfo(torch.float32).max, b[1, 1] * 1e-20
    b /= 2 * b.abs().max()
    got = dot(device, a, b, torch.zeros(64, 16), precision)
    assert_close(got.double(), a.double() @ b.double(), rtol=2**-bits, atol=0)

    a[1, 2], a[2, 3], a[3, 4], b[4, 4] = math.inf, math.nan, -1.001e30, 0.999e30
    got = dot(device, a, b, torch.zeros(64, 16), precision)
    assert got[1, 2] == b[2, 2] * math.inf
    assert got[2].isnan().all()
    assert got[3, 4] == -math.inf


def test_bf16x6_keeps_every_bit_of_an_operand(device):
    a = torch.randn(64, 16, generator=torch.Generator().manual_seed(0))
    assert torch.equal(dot(device, a, torch.eye(16), torch.zeros(64, 16), "bf16x6"), a)


@triton.jit
def scaled_kernel(a, a_scales, b, b_scales, c):
    x, x_scales = tl.load(whole(a, (32, 32))), tl.load(whole(a_scales, (32, 2)))
    y, y_scales = tl.load(whole(b, (64, 16))), tl.load(whole(b_scales, (16, 2)))
    tl.store(whole(c, (32, 16)), tl.dot_scaled(x, x_scales, "e2m1", y, y_scales, "e4m3"))


def test_scaled_dot(device):
    codes = torch.randint(0, 16, (32, 64), generator=torch.Generator().manual_seed(0))
    magnitudes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], dtype=torch.float64)
    a, b = torch.cat([magnitudes, -magnitudes])[codes], small(64, 16)
    a_exponents, b_exponents = small(32, 2) // 2, small(16, 2) // 2
    a_exponents[5, 1] = 128  # With its bias, the code for NaN.

    c = torch.zeros(32, 16, device=device)
    operands = (
        (codes[:, 0::2] | codes[:, 1::2] << 4).to(torch.uint8),
        (a_exponents + 127).to(torch.uint8),
        b.to(torch.float8_e4m3fn),
        (b_exponents + 127).to(torch.uint8),
    )
    scaled_kernel[(1,)](*(operand.to(device) for operand in operands), c)

    wanted = (a * (2**a_exponents).repeat_interleave(32, 1)) @ (
        b * (2**b_exponents).repeat_interleave(32, 1).T
    )
    wanted[5] = float("nan")
    assert_close(c.cpu().double(), wanted, rtol=0, atol=0, equal_nan=True)
