"""Loops without dots that load for later iterations, and loads that leave their branches and their places."""

import re

import pytest
import torch
import triton
import triton.language as tl
from products import POISON, assert_exact, ints, poisoned, remarks

import tilewright


def loads_ahead(kernel):
    return [text for text in remarks(kernel, "loop") if text.startswith("loads for")]


@triton.jit(do_not_specialize=["first", "last"])
def recurrence_kernel(x, y, end, first, last):
    columns = tl.arange(0, 64)
    state, at = tl.zeros((64,), tl.float32), columns
    for t in range(first, last):
        before = tl.load(x + at - 64) if t > first else tl.full((64,), 5.0, tl.float32)
        state = tl.load(x + at) * before - state
        tl.store(y + at, state)
        at += 64
    tl.store(end + columns, at)


def recurrence(x):
    states, state, before = torch.empty_like(x), 0, 5
    for t, row in enumerate(x):
        states[t] = state = row * before - state
        before = row
    return states


def test_a_recurrence_of_any_length_reads_only_its_own_steps(device):
    # The last one ends at the greatest int32, past which a batch's index would wrap.
    for first, steps in (0, 0), (3, -2), (0, 1), (-4, 8), (0, 9), (7, 37), (2**31 - 12, 11):
        x = ints(device, max(steps, 0), 64, dtype=torch.float32)
        y, end = poisoned(device, 40, 64), torch.zeros(64, dtype=torch.int32, device=device)
        kernel = recurrence_kernel[(1,)](x, y, end, first, first + steps)
        assert_exact(y[: len(x)], recurrence(x))
        assert (y[len(x) :] == POISON).all()
        assert_exact(end, torch.arange(64, device=device) + 64 * len(x))
    assert re.fullmatch(
        r"loads for \d+ iterations at once, while it computes those before", *loads_ahead(kernel)
    )
    assert "barrier" not in kernel.asm["tir"].split(" for ")[1].rsplit("yield", 2)[0]


def test_a_step_reads_what_the_step_before_stored(device):
    memory = ints(device, 5, 64, dtype=torch.float32).clamp(-1, 1)
    wanted, state = memory.clone(), 0
    for t in range(4):
        wanted[t + 1] = state = wanted[t] * (wanted[t - 1] if t else 5) - state
    recurrence_kernel[(1,)](memory, memory[1:], torch.zeros(64, dtype=torch.int32, device=device), 0, 4)
    assert_exact(memory, wanted)


@triton.jit
def gathered_sum_kernel(x, picks, weight, y, STEPS: tl.constexpr, CHECKS: tl.constexpr):
    columns = tl.arange(0, 512)
    total = tl.zeros((512,), tl.float32)
    for step in range(STEPS):
        pick = tl.load(picks + step)
        if CHECKS:
            tl.device_assert(pick < 7, "no such row")
        total += tl.load(x + pick * 512 + columns) * tl.load(weight + columns)
    tl.store(y + columns, total)


@pytest.mark.parametrize("steps", [3, 11, 45])
def test_loads_that_need_other_loads_go_in_batches_too(device, steps):
    x, weight = ints(device, 7, 512), ints(device, 512)
    picks, y = torch.randint(7, (steps,), dtype=torch.int32, device=device), poisoned(device, 512)
    kernel = gathered_sum_kernel[(1,)](x, picks, weight, y, steps, False)
    assert_exact(y, (x[picks] * weight).float().sum(0))
    assert re.match(r"loads for \d+ iterations at once", *loads_ahead(kernel))
    assert ("while it computes" in loads_ahead(kernel)[0]) == (steps == 45)


def test_no_load_passes_an_assert(device):
    x, picks = ints(device, 7, 512), torch.zeros(8, dtype=torch.int32, device=device)
    with pytest.raises(tilewright.UserError, match="no load may pass the assert"):
        gathered_sum_kernel.warmup(x, picks, x, x, 8, True, grid=(1,), debug=True, tw_load_ahead=True)


@triton.jit
def norm_kernel(x, weight, y, OVERWRITES: tl.constexpr):
    columns = tl.arange(0, 2048)
    row = tl.load(x + columns).to(tl.float32)
    total = tl.sum(row)
    if OVERWRITES:
        tl.store(y + columns, row)
    tl.store(y + columns, row * tl.load(weight + columns) - total)


@pytest.mark.parametrize("overwrites", [False, True])
def test_a_load_goes_before_a_sum_and_under_a_guard_before_a_store(device, launches, overwrites):
    x, y = ints(device, 2048), ints(device, 2048)
    wanted = x.float() * (x if overwrites else y) - x.float().sum()
    ir = norm_kernel[(1,)](x, y, y, overwrites).asm["tir"]
    assert_exact(y, wanted)
    assert ir.rindex(" load ") < ir.index(" reduce ")
    assert launches()[0]["variant"] == ("without:unordered" if overwrites else "default")
    assert "ends_group" in ir


@triton.jit
def negate_kernel(x):
    columns = tl.arange(0, 512)
    tl.store(x + 1 + columns, -tl.load(x + 1 + columns))


def test_many_loads_end_in_a_branch_that_any_data_passes(device):
    x = torch.zeros(513, dtype=torch.int16, device=device)
    x[1:33] = 0x7FA5  # What the branch is taken for.
    wanted = -x
    kernel = negate_kernel[(1,)](x, num_warps=1)
    assert_exact(x, wanted)
    assert "wait_for_loads<16>" in kernel.asm["cuda"]
