"""What is known of addresses: constant offsets, runs through branches, and which threads can meet."""

import pytest
import torch
import triton
import triton.language as tl
from products import POISON, assert_exact, ints, poisoned, remarks


def claims(kernel):
    return [guard["claim"].split(": ")[-1] for guard in kernel.metadata.tw_plan["guards"]]


@triton.jit(do_not_specialize=["start", "end"])
def window_kernel(x, y, start, end):
    columns = tl.arange(0, 1024)
    tl.store(y + columns, tl.load(x + (start + columns), start + columns < end, -1))


@pytest.mark.parametrize("backend", ["sim"], indirect=True)
def test_offsets_that_wrap_within_a_thread_select_a_variant(device):
    x, y = torch.arange(2000, dtype=torch.int32), torch.zeros(1024, dtype=torch.int32)
    kernel = window_kernel[(1,)](x, y, 5, 2000)
    assert_exact(y, x[5:1029])
    assert claims(kernel) == ["the offsets do not wrap around"]

    # Only the elements past the wrap are live, and they lie 2^31 elements below the pointer.
    class Beyond:
        dtype = torch.int32

        def data_ptr(self):
            return x.data_ptr() + 4 * 2**31

    window_kernel[(1,)](Beyond(), y, 2**31 - 300, 0)
    assert_exact(y, torch.cat([torch.full((300,), -1), x[:724]]))


@triton.jit
def concatenate_kernel(a, b, out, a_width, b_width):
    if tl.program_id(0) == 0:
        x, width, first = a, a_width, 0
    elif tl.program_id(0) == 1:
        x, width, first = b, b_width, a_width
    else:
        x, width, first = a, a_width, a_width + b_width
    at = tl.arange(0, 1024)
    live = at < 4 * width
    tl.store(out + at // width * 512 + first + at % width, tl.load(x + at, live), live)


def test_a_width_that_branches_choose_keeps_a_stores_runs(device):
    a, b, out = ints(device, 4, 160), ints(device, 4, 192), poisoned(device, 4, 512, dtype=torch.float16)
    kernel = concatenate_kernel[(3,)](a, b, out, 160, 192)
    assert_exact(out, torch.cat([a, b, a], 1))
    assert "store_global<8>" in kernel.asm["cuda"]


@triton.jit
def digits_kernel(y, first, base):
    at = tl.arange(0, 256)
    number = first.to(tl.int64) + at
    tl.store(y + at, number // base * 1000 + number % base)


def test_long_divisions_take_32_bits_only_if_their_operands_fit(device):
    y = torch.zeros(256, dtype=torch.int64, device=device)
    for first in 2**31 - 257, 2**31 - 255, -100:
        kernel = digits_kernel[(1,)](y, first, 37)
        number = first + torch.arange(256, device=device)
        assert_exact(y, number.div(37, rounding_mode="trunc") * 1000 + number.fmod(37))
    assert "the operands of % or // fit 32 bits" in claims(kernel)


@triton.jit
def offset_kernel(table, x, y):
    at = tl.arange(0, 1024)
    row, offset = tl.load(table), tl.load(table + 1)
    tl.store(y + offset + at, tl.load(x + row * 1024 + offset + at) + 1)


def test_a_loaded_offset_is_tested_for_alignment_and_a_row_is_not(device):
    x = ints(device, 3, 1024)
    for offset in 0, 8, 3, 4:
        y = poisoned(device, 1040, dtype=torch.float16)
        kernel = offset_kernel[(1,)](torch.tensor([1, offset], device=device), x, y)
        assert_exact(y[offset : offset + 1024], x.flatten()[1024 + offset : 2048 + offset] + 1)
        assert (y == POISON).sum() == 16
    assert len([text for text in remarks(kernel, "tile") if "loaded offsets are aligned" in text]) == 2
    assert "load_global<8>" in kernel.asm["cuda"]
    assert "store_global<8>" in kernel.asm["cuda"]
    assert kernel.asm["tir"].count('predicate = "eq"') == 1


@triton.jit
def update_kernel(x, PITCH: tl.constexpr, STEP: tl.constexpr, SHIFT: tl.constexpr, END: tl.constexpr):
    for start in range(0, END, STEP):
        columns = start + tl.arange(0, 256)[None, :]
        at = x + tl.arange(0, 2)[:, None] * PITCH + columns
        tl.store(at + SHIFT, tl.load(at, columns < END) + 1, columns < END)


@pytest.mark.parametrize(
    ("pitch", "step", "shift", "end", "meets"),
    [
        (700, 256, 0, 700, False),  # Only the masks keep the rows apart.
        (1024, 256, 0, 1024, False),
        (1024, 256, 64, 700, True),
        (1024, 192, 0, 700, True),
        (320, 256, 0, 700, True),  # The second row starts within the first.
    ],
)
def test_accesses_need_a_barrier_only_if_two_threads_can_meet(device, pitch, step, shift, end, meets):
    x = ints(device, 2200, dtype=torch.float32)
    wanted = x.clone()
    for start in range(0, end, step):
        columns = torch.arange(start, min(start + 256, end), device=device)
        at = torch.cat([columns, pitch + columns])
        wanted[at + shift] = wanted[at] + 1
    kernel = update_kernel[(1,)](x, pitch, step, shift, end)
    assert_exact(x, wanted)
    assert ("barrier" in kernel.asm["tir"]) == meets


@triton.jit
def count_kernel(bins, x, totals, n):
    at = tl.arange(0, 256)
    tl.atomic_add(totals + tl.load(bins + at, at < n), tl.load(x + at), at < n, sem="relaxed")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.int64], ids=str)
def test_lanes_add_up_what_they_aim_at_one_address(device, dtype):
    x, at = ints(device, 256, dtype=dtype), torch.arange(256, device=device)
    # One run, runs that come back, a mask that ends within a run, and addresses that all differ.
    for bins, n in (0 * at, 257), (at // 9 % 2, 257), (at // 40, 101), (at.flip(0), 255):
        totals = torch.zeros(256, dtype=dtype, device=device)
        kernel = count_kernel[(1,)](bins, x, totals, n)
        assert_exact(totals, torch.zeros_like(totals).index_add(0, bins[:n], x[:n]))
    assert "combine_lanes(" in kernel.asm["cuda"].split("TW_KERNEL(")[-1]
