"""Races between programs, and accesses outside a view, on `cpu` and `sim`."""

import inspect

import pytest
import torch
import triton
import triton.language as tl

import tilewright

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(autouse=True)
def on_cpu():
    with tilewright.backend("cpu"):
        yield


def line_of(kernel, code):
    lines, first = inspect.getsourcelines(kernel.fn)
    [offset] = [i for i, line in enumerate(lines) if code in line]
    return f"test_races.py:{first + offset}"


@triton.jit
def accumulate(x, total):
    before = tl.load(total)
    tl.store(total, before + tl.sum(tl.load(x + tl.program_id(0) * 4 + tl.arange(0, 4))))


@pytest.mark.parametrize("backend", ["cpu", "sim"])
def test_a_lost_update_names_both_lines(backend):
    with pytest.raises(tilewright.KernelFaultError) as fault:
        accumulate[(8,)](torch.ones(32), torch.zeros(1), tw_backend=backend)
    load, store = line_of(accumulate, "before = "), line_of(accumulate, "tl.store")
    assert f"{load}: race between programs: program (1, 0, 0) loads offset 0 from 'total'" in str(fault.value)
    assert store in str(fault.value).partition("which program (0, 0, 0) stores")[2]


def test_the_check_can_be_switched_off(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CHECK_RACES", "0")
    accumulate[(8,)](torch.ones(32), total := torch.zeros(1))
    assert 4 <= total.item() <= 32
    monkeypatch.setenv("TILEWRIGHT_CHECK_RACES", "no")
    with pytest.raises(tilewright.UserError, match="must be 0 or 1"):
        accumulate[(8,)](torch.ones(32), total)


@triton.jit
def shift(source, target, KEEPS: tl.constexpr):
    at = tl.program_id(0) * 8 + tl.arange(0, 8)
    values = tl.load(source + at)
    tl.store(target + at, tl.where(tl.arange(0, 8) < KEEPS, values + 1, 0))


@pytest.mark.parametrize("direction", [1, -1])
def test_views_of_one_storage_race_in_either_direction(direction):
    x = torch.arange(33.0) * 3
    with pytest.raises(tilewright.KernelFaultError, match="race between programs"):
        shift[(4,)](*(x[1:], x[:-1])[::direction], 8)


@pytest.mark.parametrize("backend", ["cpu", "sim"])
def test_a_racing_load_that_is_dropped_is_no_fault(backend):
    x = torch.arange(33.0) * 3
    expected = torch.where(torch.arange(32) % 8 < 7, x[1:] + 1, 0)
    shift[(4,)](x[1:], x[:-1], 7, tw_backend=backend)
    assert torch.equal(x[:-1], expected)


@triton.jit
def mark(flag, count, values):
    tl.device_print("program", tl.program_id(0))
    tl.atomic_add(count, 1)
    if tl.load(flag) == 0:
        tl.store(flag, 1)
    tl.store(flag + 1, tl.load(values + tl.program_id(0)))


def test_equal_stores_are_no_fault_and_effects_happen_once(capfd):
    flag, count = torch.zeros(2, dtype=torch.int32), torch.zeros(1, dtype=torch.int32)
    mark[(3,)](flag, count, torch.full((3,), 7, dtype=torch.int32))
    assert (flag.tolist(), count.item()) == ([1, 7], 3)
    assert capfd.readouterr().out.count("program") == 3


def test_unequal_stores_only_warn():
    flag, count = torch.zeros(2, dtype=torch.int32), torch.zeros(1, dtype=torch.int32)
    with pytest.warns(RuntimeWarning, match="stores offset 1 from 'flag', .* with another value"):
        mark[(3,)](flag, count, torch.tensor([4, 5, 6], dtype=torch.int32))
    assert (flag.tolist(), count.item()) == ([1, 6], 3)


@triton.jit
def zero_then_add(total):
    if tl.program_id(0) == 0:
        tl.store(total, 0.0)
    tl.atomic_add(total, 1.0)


def test_a_store_races_with_atomics():
    with pytest.raises(tilewright.KernelFaultError, match=line_of(zero_then_add, "atomic_add")):
        zero_then_add[(4,)](torch.zeros(1))


@triton.jit
def add_under_lock(lock, total):
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(total, tl.load(total) + 1)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


def test_programs_that_take_a_lock_do_not_race():
    add_under_lock[(6,)](torch.zeros(1, dtype=torch.int32), total := torch.zeros(1))
    assert total.item() == 6


@triton.jit
def fill_rows(out, pitch, width):
    at = tl.arange(0, 16)
    tl.store(out + tl.program_id(0) * pitch + at, 1.0, at < width)


@pytest.mark.parametrize("backend", ["cpu", "sim"])
def test_an_access_outside_a_view_is_reported_on_request(backend, monkeypatch):
    whole = torch.zeros(4, 20)
    fill_rows[(3,)](whole[1:, 2:12], 20, 11, tw_backend=backend)
    assert whole.sum() == 33
    monkeypatch.setenv("TILEWRIGHT_CHECK_VIEWS", "1")
    fill_rows[(3,)](whole.zero_()[1:, 2:12].T, 20, 10, tw_backend=backend)
    assert whole.sum() == 30
    message = (
        r"store outside a view, at offset 10 from 'out', which has shape \(3, 10\) and strides \(20, 1\)"
    )
    with pytest.raises(tilewright.KernelFaultError, match=message):
        fill_rows[(3,)](whole.zero_()[1:, 2:12], 20, 11, tw_backend=backend)
    assert whole.sum() == 0
