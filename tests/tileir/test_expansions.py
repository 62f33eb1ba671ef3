"""What Tile IR lacks and we build from other ops, against the cpu backend's own versions."""

import math

import pytest
import torch
import triton
import triton.language as tl
from tile_kernels import bytecode_of
from triton.language.extra import libdevice

import tilewright
from tilewright._tileir import assembler

pytestmark = pytest.mark.usefixtures("unassembled")

N = tl.constexpr(512)


def on_both(kernel, device, out, *arguments):
    """What `kernel` leaves in `out` on tileir and on cpu."""
    results = []
    for backend, place in (("tileir", device), ("cpu", "cpu")):
        moved = [x.to(place, copy=True) if torch.is_tensor(x) else x for x in (out, *arguments)]
        with tilewright.backend(backend):
            kernel[(1,)](*moved)
        results.append(moved[0].cpu())
    return results


@triton.jit
def functions_kernel(out, pa, pb, unary: tl.constexpr, binary: tl.constexpr):
    r = tl.arange(0, N)
    a, b = tl.load(pa + r), tl.load(pb + r)
    for i in tl.static_range(len(unary)):
        tl.store(out + i * N + r, getattr(libdevice, unary[i])(a))
    for i in tl.static_range(len(binary)):
        tl.store(out + (len(unary) + i) * N + r, getattr(libdevice, binary[i])(a, b))


def check_functions(device, a, unary, binary, **tolerances):
    unary, binary = unary.split(), binary.split()
    out = torch.zeros(len(unary + binary), N.value, dtype=a.dtype)
    names = [tuple(map(tl.constexpr, group)) for group in (unary, binary)]
    results = on_both(functions_kernel, device, out, a, a[torch.randperm(N.value)], *names)
    got, wanted = (dict(zip(unary + binary, result, strict=True)) for result in results)
    torch.testing.assert_close(got, wanted, equal_nan=True, **tolerances)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_functions_of_floats(device, dtype):
    torch.manual_seed(0)
    edges = torch.tensor([0, 0.5, 1, 1.5, 2.5, 8, 1e-20, 1e20, math.inf, math.nan], dtype=dtype)
    spread = torch.randn(N.value - 20, dtype=dtype) * 10 ** (4 * torch.rand(N.value - 20) - 3)
    unary = """erf erfc erfinv log1p expm1 log10 exp10 atan asin acos asinh acosh atanh sinpi cospi cbrt rcbrt
        tan sinh cosh tanh trunc round rint isnan isinf signbit rcp_rn sqrt_rz"""
    limits = torch.finfo(dtype)
    binary = "hypot copysign fdim fmod pow atan2 add_rz mul_ru div_rd"
    check_functions(
        device, torch.cat([edges, -edges, spread]), unary, binary, rtol=8 * limits.eps, atol=limits.tiny
    )


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_functions_of_integers(device, dtype):
    torch.manual_seed(0)
    limits = torch.iinfo(dtype)
    a = (
        torch.randint(limits.min, limits.max, (N.value,), dtype=dtype)
        >> torch.arange(N.value, dtype=dtype) % limits.bits
    )
    check_functions(device, a, "popc clz ffs brev abs", "mulhi")


PTX = (
    "shl.b32 $0, $1, $2;",
    "{ .reg .b32 n; and.b32 n, $2, 63; shr.s32 $0, $1, n; }",
    "shf.r.clamp.b32 $0, $1, $2, 40;",
    "lop3.b32 $0, $1, $2, 0x0f0f0f0f, 0xe2;",
    "prmt.b32 $0, $1, 0x80c01234, $2;",
    "mad.lo.s32 $0, $1, $2, 3;",
    "{ .reg .b16 a, b; mov.b32 {a, b}, $1; max.s16 a, a, b; mov.b32 $0, {b, a}; }",
    "{ .reg .pred p; setp.lt.u32 p, $1, $2; mov.b32 $0, 5; @!p xor.b32 $0, $1, $2; }",
    "{ .reg .f32 a, b; cvt.rn.f32.s32 a, $1; cvt.rn.f32.u32 b, $2; cvt.rn.bf16x2.f32 $0, a, b; }",
)


@triton.jit
def ptx_kernel(out, pa, pb, codes: tl.constexpr):
    r = tl.arange(0, N)
    operands = [tl.load(pa + r), tl.load(pb + r)]
    for i in tl.static_range(len(codes)):
        tl.store(out + i * N + r, tl.inline_asm_elementwise(codes[i], "=r,r,r", operands, tl.int32, True, 1))


def test_inline_ptx(device):
    torch.manual_seed(0)
    a, b = torch.randint(-(2**31), 2**31, (2, N.value), dtype=torch.int32)
    b[::2] %= 40
    out = torch.zeros(len(PTX), N.value, dtype=torch.int32)
    got, wanted = on_both(ptx_kernel, device, out, a, b, tuple(map(tl.constexpr, PTX)))
    torch.testing.assert_close(dict(zip(PTX, got, strict=True)), dict(zip(PTX, wanted, strict=True)))


@pytest.mark.parametrize(
    ("code", "why"),
    [("mov.u32 $0, %smid;", "special register"), ("ld.global.b32 $0, [$1];", "touches memory")],
)
def test_other_ptx_is_refused_with_its_line(device, code, why):
    x = torch.zeros(N.value, dtype=torch.int32, device=device)
    with pytest.raises(tilewright.UnsupportedError, match=rf"test_expansions.py:\d+: .*inline PTX.*{why}"):
        ptx_kernel[(1,)](x, x, x, (tl.constexpr(code),))


def test_an_unknown_function_is_refused_by_name(device):
    x = torch.zeros(N.value, device=device)
    with pytest.raises(tilewright.UnsupportedError, match="no version of '__nv_j0f'"):
        functions_kernel[(1,)](x, x, x, (tl.constexpr("j0"),), ())


@triton.jit
def nearest_to_ten(a, b):
    if tl.abs(a - 10) < tl.abs(b - 10):
        return a
    return b


@triton.jit
def combine_kernel(out, x):
    values = tl.load(x + tl.arange(0, 4))
    tl.store(out, tl.reduce(values, 0, nearest_to_ten))
    tl.store(out + 1 + tl.arange(0, 4), tl.associative_scan(values, 0, nearest_to_ten))


def test_a_combiner_never_sees_a_made_up_identity(device):
    out = torch.zeros(5, device=device)
    combine_kernel[(1,)](out, torch.tensor([50.0, 40, 60, 30], device=device))
    assert out.tolist() == [30, 50, 40, 40, 30]


@triton.jit
def swap_kernel(out, pa):
    r = tl.arange(0, 64)
    old = tl.atomic_cas(out + r, tl.load(pa + r), r.to(tl.int16))
    tl.store(out + 64 + r, old)


def test_neighbouring_halves_of_a_word_are_swapped_apart(device):
    out = torch.arange(128, dtype=torch.int16) % 3 - 1
    got, wanted = on_both(swap_kernel, device, out, torch.arange(64, dtype=torch.int16) % 2 - 1)
    assert torch.equal(got, wanted)


@triton.jit
def everything_kernel(x, halves, n):
    r = tl.arange(0, 32)
    values = tl.load(x + r, volatile=True)
    while tl.reduce(values, 0, nearest_to_ten) < n:
        values += tl.associative_scan(tl.erf(values), 0, nearest_to_ten) + tl.gather(values, 31 - r, 0)
    counts = tl.histogram(values.to(tl.int32), 32).to(tl.int16)
    tl.device_print("", tl.atomic_cas(halves + r, counts, counts + 1))
    tl.device_assert(values.to(tl.float8e5, fp_downcast_rounding="rtz").to(tl.float32) > 0)


def test_the_assembler_accepts_what_they_become(backend, tmp_path):
    compiled = everything_kernel.warmup(
        torch.float32, torch.int16, 5, grid=(1,), debug=True, sanitize_overflow=False
    )
    (tmp_path / "k.tileIR").write_bytes(bytecode_of(compiled))
    assert b"__CUDA_TILEIR_" in assembler.require().assemble(tmp_path / "k.tileIR", 90, ())


@triton.jit
def print_kernel(x):
    tl.device_print("50%", tl.load(x + tl.arange(0, 2)), tl.program_id(0) - 1)


def test_prints(device, capfd):
    print_kernel[(1,)](torch.tensor([0.5, 2], dtype=torch.float16, device=device))
    if device == "cuda":
        torch.cuda.synchronize()
    assert capfd.readouterr().out == "pid (0, 0, 0) 50%: [0.500000, 2.000000], -1\n"
