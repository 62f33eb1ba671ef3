"""Prints, asserts and bad accesses. On a GPU a fault ends the context, so these stay off it."""

import inspect

import pytest
import torch
import triton
import triton.language as tl

import tilewright

off_gpu = pytest.mark.parametrize("backend", ["cpu", "sim"], indirect=True)


def place_of(kernel, text):
    lines, first = inspect.getsourcelines(kernel.fn)
    return f"test_debugging.py:{first + next(i for i, line in enumerate(lines) if text in line)}"


@triton.jit
def print_kernel():
    r = tl.arange(0, 2)
    print("start")
    tl.device_print("grid", r[:, None] * 0.5 - r[None, :])
    tl.device_print("both", r - 1, (r - 1).to(tl.uint8))
    tl.device_print("id", tl.program_id(0) + 255, hex=True)


@off_gpu
def test_prints_look_like_tritons(backend, capfd):
    print_kernel[(1,)]()
    lines = [line.removeprefix("pid (0, 0, 0) ") for line in capfd.readouterr().out.splitlines()]
    wanted = [
        "start",
        "idx (0, 0) grid: 0.000000",
        "idx (0, 1) grid: -1.000000",
        "idx (1, 0) grid: 0.500000",
        "idx (1, 1) grid: -0.500000",
        "idx (0) both: (operand 0) -1",
        "idx (1) both: (operand 0) 0",
        "idx (0) both: (operand 1) 255",
        "idx (1) both: (operand 1) 0",
        "idx () id: 0x000000ff",
    ]
    assert lines == wanted if backend == "cpu" else sorted(lines) == sorted(wanted)  # Threads have no order.


@triton.jit(debug=True)
def checked_kernel(x):
    offsets = tl.program_id(0) * 32 + tl.arange(0, 32)
    values = tl.load(x + offsets)
    tl.device_assert(values >= 0, "a value is negative")


@off_gpu
def test_a_failed_assert_names_its_line(backend):
    x = torch.ones(64)
    checked_kernel[(2,)](x)
    x[40] = -1
    with pytest.raises(
        tilewright.KernelFaultError, match=f"{place_of(checked_kernel, 'device_assert')}.*is negative"
    ):
        checked_kernel[(2,)](x)


@off_gpu
def test_a_bad_load_names_its_line(backend):
    with pytest.raises(tilewright.KernelFaultError, match=place_of(checked_kernel, "tl.load")):
        checked_kernel[(2,)](torch.ones(48))


@triton.jit
def shuffle_kernel(x):
    old = tl.load(x)
    new = tl.inline_asm_elementwise("shfl.sync.up.b32 $0, $1, 1, 0, -1;", "=r,r", [old], tl.int32, True, 1)
    tl.store(x, new)


@off_gpu
def test_unknown_ptx_is_refused_by_name(backend):
    with pytest.raises(
        tilewright.UnsupportedError, match=f"{place_of(shuffle_kernel, 'shfl')}.*'shfl.sync.up.b32'"
    ):
        shuffle_kernel[(1,)](torch.zeros(1, dtype=torch.int32))
