"""Shorter sequences for common arithmetic. Each must give the bits of the plain one."""

import pytest
import torch
import triton
import triton.language as tl
from products import assert_exact, poisoned, product


@triton.jit
def silu_kernel(x, y, one, LITERAL: tl.constexpr):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    values = tl.load(x + at)
    tl.store(y + at, values / ((1.0 if LITERAL else one) + tl.exp(-values)))


def test_a_sigmoid_needs_no_scaling_for_subnormals(device):
    odd = torch.tensor([0.0, -0.0, 1e-40, -1e-40, 3e38, -3e38, torch.inf, -torch.inf])
    x = torch.cat([torch.linspace(-110, 110, 8184), odd]).to(device)
    short, plain = torch.empty(2, 8192, device=device)
    code = silu_kernel[(8,)](x, short, 1.0, True).asm["cuda"]
    assert "= exp_to_add(" in code
    assert "= divide_by_large(" in code
    assert "= divide(" in silu_kernel[(8,)](x, plain, 1.0, False).asm["cuda"]
    assert torch.equal(short.nan_to_num(7).view(torch.int32), plain.nan_to_num(7).view(torch.int32))


@triton.jit
def waves_kernel(x, y, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.sin(tl.load(x + at)))
    tl.store(y + 2048 + at, tl.cos(tl.load(x + at)))


def test_a_sine_has_the_same_bits_beside_a_large_angle(device):
    x = 100 * torch.randn(2048, device=device)
    x[5], x[700] = 1e9, torch.nan
    several, single = torch.empty(2, 4096, device=device)
    assert "sin_each<8, true>" in waves_kernel[(2,)](x, several, 1024).asm["cuda"]
    waves_kernel[(16,)](x, single, 128, tw_merge=False)
    assert_exact(several.nan_to_num(7), single.nan_to_num(7))
    torch.testing.assert_close(several, torch.cat([x.sin(), x.cos()]), equal_nan=True)


@triton.jit
def narrow_kernel(x, y):
    at = tl.arange(0, 1024)
    tl.store(y + at, tl.load(x + at).to(y.dtype.element_ty))


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_fp8_is_made_four_at_a_time(device, dtype):
    x = 30 * torch.randn(1024, device=device)
    y = torch.empty(1024, device=device, dtype=dtype)
    assert "narrow_quad(&" in narrow_kernel[(1,)](x, y).asm["cuda"]
    assert torch.equal(y.view(torch.uint8), x.to(dtype).view(torch.uint8))


@triton.jit
def cube_kernel(x, y):
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tile = tl.load(x + at)
    square = tl.dot(tile, tile, input_precision="tf32x3")
    tl.store(y + at, tl.dot(tile, square, input_precision="tf32x3"))


def test_an_f32_is_staged_once_and_split_afterwards(device):
    x, y = torch.randn(16, 16, device=device), poisoned(device, 16, 16)
    kernel = cube_kernel[(1,)](x, y, num_warps=1)
    assert kernel.asm["tir"].count("to_shared") == 2
    torch.testing.assert_close(y, product(x, product(x, x)).float(), rtol=1e-5, atol=1e-4)
