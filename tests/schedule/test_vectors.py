"""Wide accesses under masks that end anywhere, and layouts that need no conversion between them."""

import pytest
import torch
import triton
import triton.language as tl
from products import POISON, assert_exact, check_matmul, ints, poisoned, remarks


def body(kernel):
    return kernel.asm["cuda"].split("TW_KERNEL(")[-1]


@triton.jit
def add_kernel(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < n, 3) + tl.load(y + at, n - 2 > at, 5), at <= n)


@pytest.mark.parametrize("dtype", [torch.int8, torch.bfloat16, torch.float32])
def test_a_vector_within_which_the_mask_ends_goes_in_parts(device, dtype):
    for n in (7, 2049, 2061):
        x, y = ints(device, n, dtype=dtype), ints(device, n - 2, dtype=dtype)
        out = poisoned(device, n + 20)
        kernel = add_kernel[(2,)](x, y, out, n, 2048)
        pad = torch.nn.functional.pad
        assert_exact(out[: n + 1], pad(x, (0, 1), value=3) + pad(y, (0, 3), value=5))
        assert (out[n + 1 :] == POISON).all()
    assert "load_global<4>" in body(kernel)
    assert "convert_layout" not in kernel.asm["tir"]


@triton.jit
def triangle_kernel(x, y):
    rows, columns = tl.arange(0, 32)[:, None], tl.arange(0, 32)[None, :]
    tl.store(y + rows * 32 + columns, tl.load(x + rows * 32 + columns, ~(columns > rows), 7))


def test_a_negated_mask_ends_within_a_vector_too(device):
    x, y = ints(device, 32, 32), poisoned(device, 32, 32, dtype=torch.float16)
    kernel = triangle_kernel[(1,)](x, y)
    assert_exact(y, x.tril() + torch.full_like(x, 7).triu(1))
    assert "load_global<8>" in body(kernel)


@pytest.mark.parametrize("options", [dict(tw_specialize=False), dict(tw_tma=False)], ids=str)
def test_aligned_rows_of_any_length_are_copied_16_bytes_at_a_time(device, options):
    a, b = ints(device, 128, 208), ints(device, 203, 128)
    a[:, 203:] = float("nan")
    kernel = check_matmul(a[:, :203], b, (128, 128, 64), **options)
    assert all("16-byte cp.async" in text for text in remarks(kernel, "load"))
    assert "copy_prefix_async<16>" in body(kernel)


@triton.jit
def wrapping_kernel(x, y, n):
    at = tl.arange(0, 512)
    for i in tl.range(n, num_stages=2):
        tl.store(y + i * 512 + at, tl.load(x + i + at // 512, at.to(tl.int8) >= 0, 0.0))


def test_a_mask_on_indices_that_wrap_in_a_narrow_type(device):
    x, y = torch.arange(1.0, 4, device=device), poisoned(device, 3, 512)
    wrapping_kernel[(1,)](x, y, 3)
    assert_exact(y, x[:, None] * (torch.arange(512, device=device) % 256 < 128))


@triton.jit
def mixed_kernel(x, y, out, sums):
    at = tl.arange(0, 8)[:, None] * 256 + tl.arange(0, 256)[None, :]
    narrow, wide = tl.load(x + at).to(tl.float32), tl.load(y + at)
    tl.store(sums + tl.arange(0, 8), tl.sum(narrow, 1) + tl.sum(wide, 1))
    tl.store(out + at, narrow * wide)


def test_accesses_of_different_types_share_a_layout(device):
    x, y = ints(device, 8, 256), ints(device, 8, 256, dtype=torch.float32)
    out, sums = poisoned(device, 8, 256, dtype=torch.bfloat16), poisoned(device, 8)
    kernel = mixed_kernel[(1,)](x, y, out, sums)
    assert_exact(out, x * y)
    assert_exact(sums, (x + y).sum(1))
    assert "convert_layout" not in kernel.asm["tir"]


@triton.jit
def short_offsets_kernel(x, y, start, SHORT: tl.constexpr, WIDEN: tl.constexpr):
    for i in range(0, 128, 32):
        at = (start + (i + tl.arange(0, 32)).to(SHORT)).to(SHORT)
        tl.store(y + i + tl.arange(0, 32), tl.load(x + 32768 + (at.to(tl.int64) if WIDEN else at)))


@pytest.mark.parametrize("widen", [False, True])
@pytest.mark.parametrize("short, bits", [(tl.int16, 16), (tl.int8, 8)], ids=["int16", "int8"])
def test_offsets_of_few_bits_wrap_around(device, short, bits, widen):
    half = 1 << (bits - 1)
    x = torch.arange(-32768, 32768, dtype=torch.int32, device=device)
    y = torch.zeros(128, dtype=torch.int32, device=device)
    short_offsets_kernel[(1,)](x, y, half - 50, short, widen)
    assert y.tolist() == [(i - 50) % (2 * half) - half for i in range(128)]
