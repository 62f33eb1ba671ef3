"""Which products are rounded before they are added, what is flushed, and casts that leave the range."""

import pytest
import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

# 1 + 2^-11 + 2^-24, the square of this, loses its last term in f32.
ROOT, ROUNDED_SQUARE, LOST = 1 + 2**-12, 1 + 2**-11, 2**-24


@triton.jit
def residues_kernel(x, out):
    i = tl.arange(0, 4)
    a, b, c, d = tl.load(x + i), tl.load(x + 4 + i), tl.load(x + 8 + i), tl.load(x + 12 + i)
    square = tl.load(x + 16 + i)
    tl.store(out + i, a * a - square)
    tl.store(out + 4 + i, square - b * b)
    tl.store(out + 8 + i, c * c + -square)
    shared = d * d
    tl.store(out + 12 + i, shared - square)
    tl.store(out + 16 + i, shared)


@pytest.mark.parametrize("fuse", [True, False])
def test_a_product_is_fused_only_with_its_one_reader(device, fuse):
    x = torch.tensor([ROOT] * 4 + [ROUNDED_SQUARE]).repeat_interleave(4).to(device)
    out = torch.ones(5, 4, device=device)
    residues_kernel[(1,)](x, out, enable_fp_fusion=fuse)
    lost = LOST if fuse else 0
    assert out[:, 0].tolist() == [lost, -lost, lost, 0, ROUNDED_SQUARE]


@triton.jit
def cast_kernel(x, out):
    i = tl.arange(0, 8)
    tl.store(out + i, tl.load(x + i).to(out.dtype.element_ty))


@pytest.mark.parametrize("source", [torch.float32, torch.bfloat16, torch.float64], ids=str)
@pytest.mark.parametrize(
    ("target", "wanted"),
    [
        (torch.int16, [32767, -32768, 32767, 32767, -32768, 300, -300, -2]),
        (torch.uint16, [49152, 0, 65535, 65535, 0, 300, 0, 0]),
        (torch.int8, [-1, 0, -1, -1, 0, 44, -44, -2]),
        (torch.uint8, [0, 0, 255, 255, 0, 44, 0, 0]),
    ],
    ids=["int16", "uint16", "int8", "uint8"],
)
def test_casts_saturate_at_16_bits_as_stocks_do(device, source, target, wanted):
    inf = float("inf")
    x = torch.tensor([49152, -49152, 2**20, inf, -inf, 300, -300, -2.5], dtype=source, device=device)
    out = torch.zeros(8, dtype=target, device=device)
    cast_kernel[(1,)](x, out)
    assert out.tolist() == wanted


@triton.jit
def subnormals_kernel(x, out):
    tiny, exponent = tl.load(x), tl.load(x + 1)
    tl.store(out, tl.sqrt(tiny))
    tl.store(out + 1, tl.exp2(exponent))
    tl.store(out + 2, tl.ceil(tiny))
    tl.store(out + 3, libdevice.rsqrt(tiny))
    tl.store(out + 4, libdevice.fast_log2f(tiny))


@pytest.mark.parametrize("backend", ["sim", pytest.param("native", marks=pytest.mark.gpu)], indirect=True)
@pytest.mark.parametrize(
    ("flush", "wanted"),
    [(True, [0, 0, 0, float("inf"), -float("inf")]), (False, [2**-70, 2**-140, 1, 2**70, -140])],
)
def test_enable_reflect_ftz_decides_what_is_flushed(device, flush, wanted):
    x, out = torch.tensor([2**-140, -140], device=device), torch.zeros(5, device=device)
    subnormals_kernel[(1,)](x, out, enable_reflect_ftz=flush)
    assert out.tolist() == pytest.approx(wanted, rel=1e-6, abs=0)
