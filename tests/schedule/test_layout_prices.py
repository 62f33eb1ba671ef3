"""Layouts that are chosen by what they cost, and the warps among which tiles are laid out."""

import re

import pytest
import torch
import triton
import triton.language as tl
from products import assert_exact, ints, poisoned, remarks


def widths(kernel, instruction):
    """The elements that each of the kernel's accesses of that kind moves at once."""
    body = kernel.asm["cuda"].split("TW_KERNEL(")[-1]
    return [int(width) for width in re.findall(rf"{instruction}<(\d+)", body)]


@triton.jit
def scatter_kernel(rows, dropped, x, out):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    row, flag = tl.load(rows + at // 256), tl.load(dropped + at // 256) != 0
    tl.atomic_add(out + at % 256 + 256 * row, tl.where(flag, 0.0, tl.load(x + at)), sem="relaxed")


def test_a_rows_flag_and_index_cost_its_data_no_vector(device):
    rows = torch.tensor([2, 0, 2, 1, 1, 2, 0, 0], device=device)
    dropped = torch.tensor([0, 0, 1, 0, 0, 0, 1, 0], dtype=torch.int8, device=device)
    x, out = ints(device, 8, 256), torch.zeros(3, 256, dtype=torch.float16, device=device)
    kernel = scatter_kernel[(2,)](rows, dropped, x, out)
    assert_exact(out, torch.zeros_like(out).index_add(0, rows, x * (dropped == 0)[:, None]))
    assert widths(kernel, "load_global") == [1, 1, 8]
    assert widths(kernel, "atomic_add_vector") == [8]
    assert "convert_layout" not in kernel.asm["tir"]


@triton.jit
def biased_kernel(x, bias, y):
    at = tl.arange(0, 1024)
    tl.store(y + at, tl.load(x + at) + tl.load(bias + 12 * at))


def test_neighbouring_lanes_take_neighbours_in_a_strided_load(device):
    x, bias, y = ints(device, 1024), ints(device, 1024, 12, dtype=torch.float32), poisoned(device, 1024)
    kernel = biased_kernel[(1,)](x, bias, y)
    assert_exact(y, x + bias[:, 0])
    assert re.search(r"\[i\] = \(thread \+ \(i << 7\)\);", kernel.asm["cuda"])


@triton.jit
def delta_rule_kernel(k, v, y, steps):
    keys, values = tl.arange(0, 128), tl.arange(0, 16)
    state = tl.zeros((128, 16), tl.float32)
    for t in range(steps):
        key = tl.load(k + t * 128 + keys).to(tl.float32)
        change = tl.load(v + t * 16 + values) - tl.sum(state * key[:, None], 0)
        state += key[:, None] * change[None, :]
        tl.store(y + t * 16 + values, change)


def test_a_state_is_laid_out_so_that_its_keys_come_in_vectors(device):
    k, v, y = ints(device, 3, 128), ints(device, 3, 16), poisoned(device, 3, 16)
    kernel = delta_rule_kernel[(1,)](k, v, y, 3, num_warps=1)
    state = torch.zeros(128, 16, device=device)
    for t in range(3):
        change = v[t] - (state * k[t][:, None]).sum(0)
        state += k[t][:, None] * change
        assert_exact(y[t], change)
    assert max(widths(kernel, "load_global")) >= 4


@triton.jit(do_not_specialize=["row_stride", "column_stride"])
def row_sums_kernel(x, y, row_stride, column_stride):
    rows, columns = tl.arange(0, 64), tl.arange(0, 64)
    tl.store(y + rows, tl.sum(tl.load(x + rows[:, None] * row_stride + columns[None, :] * column_stride), 1))


def test_the_launch_picks_the_dense_axis_and_changes_no_bit(device):
    x = torch.randn(64, 64, device=device)
    sums = [poisoned(device, 64) for _ in range(2)]
    for matrix, y in zip((x, x.T.contiguous().T), sums, strict=True):
        kernel = row_sums_kernel[(1,)](matrix, y, *matrix.stride())
    torch.testing.assert_close(sums[0], x.sum(1))
    assert_exact(sums[1], sums[0])
    (guard,) = (g for g in kernel.metadata.tw_plan["guards"] if "smaller stride" in g["claim"])
    other = row_sums_kernel.warmup(x, y, 1, 64, grid=(1,), tw_denied=guard["assumption"])
    assert "nearest = 0" in other.asm["tir"]


@triton.jit
def crowded_kernel(a, b, y):
    at = tl.arange(0, 64)[:, None] * 128 + tl.arange(0, 128)[None, :]
    product = tl.load(a + at) * tl.load(b + at)
    tl.store(y + at, product - tl.sum(product, 1)[:, None])


@pytest.mark.parametrize(
    ("options", "warps"), [({}, 16), (dict(tw_more_warps=False), 4), (dict(maxnreg=200), 4)]
)
def test_tiles_that_crowd_registers_get_more_warps(device, options, warps):
    a, b = (ints(device, 64, 128, dtype=torch.float32) for _ in range(2))
    y = poisoned(device, 64, 128)
    kernel = crowded_kernel[(1,)](a, b, y, **options)
    assert_exact(y, a * b - (a * b).sum(1, keepdim=True))
    assert kernel.metadata.num_warps == warps
    assert any("takes 16 warps" in text for text in remarks(kernel, "tile")) == (warps == 16)
