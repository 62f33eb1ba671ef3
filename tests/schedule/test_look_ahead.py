"""Programs that ask L2 for the rows of later ones."""

import re

import pytest
import torch
import triton
import triton.language as tl
from products import POISON, assert_exact, ints, poisoned, remarks

import tilewright
from tilewright import _C

SETS_LOWEST_BIT = "[](const void* at, bool live) { if (live) *(u8*)at |= 1; }("


def distances(kernel):
    found = (re.search(r"the program (\d+) places later", text) for text in remarks(kernel, "grid"))
    return [int(match[1]) for match in found if match]


@triton.jit
def centre_kernel(x, weight, y, N, skipped, BLOCK: tl.constexpr):
    row = tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)
    if row == skipped:
        return
    cols = tl.arange(0, BLOCK)
    values = tl.load(x + row * 128 + cols, cols < N, 0.0)
    tl.store(y + row * 128 + cols, values * tl.load(weight + cols, cols < N) - tl.sum(values), cols < N)


def centre(x, y, N, grid, skipped, **options):
    weight = torch.full((N,), 2.0, device=x.device)
    return centre_kernel[grid](x, weight, y, N, skipped, 8192, **options)


@pytest.mark.parametrize("look_ahead", [None, False])
def test_it_has_a_switch_and_changes_no_result(device, look_ahead):
    x, y = ints(device, 133, 128, dtype=torch.float32), poisoned(device, 133, 128)
    kernel = centre(x, y, 70, (7, 19), 120, tw_look_ahead=look_ahead)
    assert distances(kernel) == ([112] if look_ahead is None else [])
    wanted = torch.full_like(y, POISON)
    wanted[:, :70] = 2 * x[:, :70] - x[:, :70].sum(1, keepdim=True)
    wanted[120] = POISON
    assert_exact(y, wanted)


@pytest.mark.parametrize("backend", ["sim"], indirect=True)
@pytest.mark.parametrize("grid", [(133, 1), (7, 19), (1, 133)])
def test_it_asks_for_just_the_lines_that_later_programs_load(device, monkeypatch, grid):
    build = _C.build_for_simulator
    monkeypatch.setattr(_C, "build_for_simulator", lambda cuda, *rest: build(marking_prefetches(cuda), *rest))
    x = torch.zeros(160, 128)
    # No other test compiles the kernel for these warps, so none meets the marking build.
    centre(x, torch.empty_like(x), 70, grid, 120, num_warps=8, tw_chunk=False)
    wanted = torch.zeros(160, 128, dtype=torch.int32)
    wanted[112:133, 0:70:32] = 1
    wanted[120] = 0
    assert_exact(x.view(torch.int32), wanted)


def marking_prefetches(cuda):
    primitives, start, kernel = cuda.rpartition("TW_KERNEL(")
    return primitives + start + kernel.replace("prefetch_line(", SETS_LOWEST_BIT)


@triton.jit
def other_kernel(x, picks, y, STYLE: tl.constexpr):
    row, cols = tl.program_id(0), tl.arange(0, 1024)
    if STYLE == "gathers":
        values = tl.load(x + tl.load(picks + row) * 1024 + cols)
    elif STYLE == "strides":
        values = tl.load(x + row + cols * 4)
    else:
        values = tl.load(x + row * 1024 + cols, volatile=STYLE == "volatile")
    if STYLE == "loops":
        for step in range(tl.load(picks)):
            values += tl.load(x + step * 1024 + cols)
    if STYLE != "copies":
        values -= tl.max(values)
    if STYLE == "sums":
        tl.store(y + row, tl.sum(values))
    else:
        tl.store(y + row * 1024 + cols, values)


def compile_other(device, style, **options):
    x, picks = torch.empty(4, 1024, device=device), torch.zeros(4, dtype=torch.int32, device=device)
    return other_kernel.warmup(x, picks, torch.empty_like(x), style, grid=(4,), **options)


@pytest.mark.parametrize("style", ["copies", "sums", "loops"])
def test_where_it_would_not_gain_it_must_be_forced(device, style):
    assert not distances(compile_other(device, style))
    assert distances(compile_other(device, style, tw_look_ahead=True))


@pytest.mark.parametrize("style", ["gathers", "strides", "volatile"])
def test_rows_that_cannot_be_foretold_are_left_alone(device, style):
    assert not distances(compile_other(device, style))
    with pytest.raises(tilewright.UserError, match="follow from program ids alone"):
        compile_other(device, style, tw_look_ahead=True)
