"""Divisions, shifts and asm that would be undefined for some operands."""

import pytest
import torch
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

import tilewright


@triton.jit
def guarded_kernel(x, out, n, d, T):
    i = tl.arange(0, 128)
    for t in range(T):
        if d != 0:
            tl.store(out + t * 128 + i, tl.load(x + t * 128 + i) + n // d + n % d)
        else:
            tl.store(out + t * 128 + i, 777)


@pytest.mark.parametrize(("d", "wanted"), [(0, 777), (5, 7), (-1, -17 + 2)])
def test_a_division_under_its_test(device, d, wanted):
    x = torch.full((3, 128), 2, dtype=torch.int32, device=device)
    out = torch.zeros_like(x)
    guarded_kernel[(1,)](x, out, 17, d, 3)
    assert (out == wanted).all()


@pytest.mark.parametrize("sm", [90, 100, 120])
def test_nvrtc_keeps_the_branch_for_a_zero_divisor(sm):
    source = ASTSource(guarded_kernel, dict(x="*i32", out="*i32", n="i32", d="i32", T="i32"))
    with tilewright.backend("native"):
        assert ", 777" in triton.compile(source, target=GPUTarget("cuda", sm, 32)).asm["ptx"]


@triton.jit
def quotient_or_zero(a, d):
    if d == 0:
        return 0
    return a // d


@triton.jit
def idle_lanes_kernel(x, out, n, zero, trips):
    i = tl.arange(0, 8)
    a = tl.load(x + i)
    tl.store(out + i, 60 // tl.load(x + i, i < n, 0), i < n)
    tl.store(out + 8 + i, tl.map_elementwise(quotient_or_zero, a, tl.full((8,), zero, tl.int32)))
    for _ in range(trips):
        tl.store(out + 16, n // zero)


def test_lanes_and_loops_that_do_not_run_may_divide_by_zero(device):
    x = torch.arange(1, 9, dtype=torch.int32, device=device)
    out = torch.full((17,), -1, dtype=torch.int32, device=device)
    idle_lanes_kernel[(1,)](x, out, 3, 0, 0)
    assert out.tolist() == [60, 30, 20] + [-1] * 5 + [0] * 8 + [-1]


@triton.jit
def divide_kernel(x):
    tl.store(x, tl.load(x) // tl.load(x + 1))


@pytest.mark.parametrize(
    ("a", "b", "why"), [(1, 0, "a divisor of zero"), (-(2**31), -1, "the least integer")]
)
def test_the_simulator_reports_an_undefined_division(a, b, why):
    fault = pytest.raises(tilewright.KernelFaultError, match=rf"test_partial_ops.py:\d+: division .*{why}")
    with tilewright.backend("sim"), fault:
        divide_kernel[(1,)](torch.tensor([a, b], dtype=torch.int32))


@triton.jit
def asm_load_kernel(address, out, T):
    for t in range(T):
        if address != 0:
            code: tl.constexpr = "ld.global.b32 $0, [$1];"
            tl.store(
                out + t, tl.inline_asm_elementwise(code, "=r,l", [address.to(tl.int64)], tl.int32, True, 1)
            )


def test_pure_asm_that_loads_stays_under_its_test():
    with tilewright.backend("native"):
        asm = asm_load_kernel.warmup(0, torch.int32, 2, grid=(1,)).asm
    assert asm["tir"].index(" if ") < asm["tir"].index("inline_asm")
    assert 'TW_ASM(volatile, "ld.global.b32' in asm["cuda"], "or NVRTC hoists it"


@pytest.mark.gpu
def test_pure_asm_does_not_load_from_null_on_a_card():
    out = torch.full((2,), 7, dtype=torch.int32, device="cuda")
    with tilewright.backend("native"):
        asm_load_kernel[(1,)](0, out, 2)
    assert out.tolist() == [7, 7]


@triton.jit
def shifts_kernel(x, distances, out):
    i = tl.arange(0, 4)
    a, distance = tl.load(x + i), tl.load(distances + i)
    unsigned: tl.constexpr = tl.core.get_int_dtype(a.dtype.primitive_bitwidth, False)
    tl.store(out + i, a << distance)
    tl.store(out + 4 + i, a >> distance)
    tl.store(out + 8 + i, (a.to(unsigned) >> distance.to(unsigned)).to(a.dtype))


@pytest.mark.parametrize("dtype", [torch.int8, torch.int32, torch.int64], ids=str)
def test_shifts_by_the_width_or_more_clamp(device, dtype):
    bits = 8 * dtype.itemsize
    x = torch.full((4,), -3, dtype=dtype, device=device)
    out = torch.ones(3, 4, dtype=dtype, device=device)
    shifts_kernel[(1,)](x, torch.tensor([bits - 1, bits, 65, -1], dtype=dtype, device=device), out)
    assert out.tolist() == [[-(2 ** (bits - 1)), 0, 0, 0], [-1] * 4, [1, 0, 0, 0]]
