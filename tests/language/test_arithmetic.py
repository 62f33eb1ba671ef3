"""Elementwise ops and conversions. Each kernel writes one row of its output for each op."""

import pytest
import torch
import triton
import triton.language as tl
from torch.testing import assert_close
from triton.language.extra import libdevice

N = tl.constexpr(256)
INF, NAN = float("inf"), float("nan")


@triton.jit
def store_rows(out, rows):
    for i in tl.static_range(len(rows)):
        tl.store(out + i * N + tl.arange(0, N), rows[i])


@triton.jit
def load_row(pointer):
    return tl.load(pointer + tl.arange(0, N))


def check(kernel, device, inputs, wanted, dtype=None, rtol=0.0, atol=0.0):
    """`wanted` maps a name to each row, in the kernel's order."""
    dtype = dtype or inputs[0].dtype
    out = torch.zeros(len(wanted), N.value, dtype=dtype, device=device)
    kernel[(1,)](out, *(tensor.to(device) for tensor in inputs))
    rows = {name: row.to(dtype) for name, row in wanted.items()}
    assert_close(dict(zip(wanted, out.cpu(), strict=True)), rows, rtol=rtol, atol=atol, equal_nan=True)


def reals(*special, dtype=torch.float32, seed=0):
    numbers = torch.randn(N.value, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))
    numbers[: len(special)] = torch.tensor(special, dtype=torch.float64)
    return numbers.to(dtype)


def integers(dtype, seed):
    limits = torch.iinfo(dtype)
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(limits.min, limits.max, (N.value,), generator=generator).to(dtype)


@triton.jit
def integer_kernel(out, pa, pb):
    a, b = load_row(pa), load_row(pb)
    shift = b & 7
    store_rows(out, (a + b, a - b, a * b, a // b, a % b, a & b, a | b, a ^ b, a << shift, a >> shift))
    store_rows(out + 10 * N, (tl.minimum(a, b), tl.maximum(a, b), tl.abs(a), a < b, a >= b, a != b))


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.int32, torch.int64], ids=str)
def test_integers_wrap_around(device, dtype):
    a, b = integers(dtype, 0), integers(dtype, 1) >> 3 | 2
    shift = b & 7
    wanted = {
        "+": a + b,
        "-": a - b,
        "*": a * b,
        "//": a.div(b, rounding_mode="trunc"),
        "%": a.fmod(b),
        "&": a & b,
        "|": a | b,
        "^": a ^ b,
        "<<": a << shift,
        ">>": a >> shift,
        "min": a.minimum(b),
        "max": a.maximum(b),
        "abs": a.abs(),
        "<": a < b,
        ">=": a >= b,
        "!=": a != b,
    }
    check(integer_kernel, device, (a, b), wanted)


@triton.jit
def unsigned_kernel(out, pa, pb):
    a, b = load_row(pa).to(tl.uint32), load_row(pb).to(tl.uint32)
    store_rows(out, (a // b, a % b, a >> (b & 31), tl.umulhi(a, b), tl.maximum(a, b), a <= b))


def test_unsigned_integers(device):
    signed = integers(torch.int32, 0), integers(torch.int32, 1) >> 9 | 1
    a, b = (x.long() & 0xFFFFFFFF for x in signed)
    wanted = {
        "//": a // b,
        "%": a % b,
        ">>": a >> (b & 31),
        "umulhi": a * b >> 32 & 0xFFFFFFFF,
        "max": a.maximum(b),
        "<=": a <= b,
    }
    check(unsigned_kernel, device, signed, wanted, torch.int64)


@triton.jit
def float_kernel(out, pa, pb):
    a, b = load_row(pa), load_row(pb)
    keep: tl.constexpr = tl.PropagateNan.ALL
    store_rows(out, (a + b, a - b, a * b, tl.abs(a), tl.where(a > b, a, -b), a == b, a != b, a <= b))
    store_rows(out + 8 * N, (tl.minimum(a, b), tl.maximum(a, b, keep), tl.clamp(a, -0.5, 1.0, keep)))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64], ids=str)
def test_floats_round_once(device, dtype):
    a, b = reals(NAN, 1, INF, 2, dtype=dtype), reals(1, NAN, INF, 2, dtype=dtype, seed=1)
    wanted = {
        "+": a + b,
        "-": a - b,
        "*": a * b,
        "abs": a.abs(),
        "where": torch.where(a > b, a, -b),
        "==": a == b,
        "!=": a != b,
        "<=": a <= b,
        "min ignores NaN": a.fmin(b),
        "max keeps NaN": a.maximum(b),
        "clamp": a.clamp(-0.5, 1.0),
    }
    check(float_kernel, device, (a, b), wanted)


@triton.jit
def math_kernel(out, pa, pb):
    a, b = load_row(pa), load_row(pb)
    store_rows(out, (tl.exp(a), tl.exp2(a), tl.log(b), tl.log2(b), tl.sin(a), tl.cos(a), tl.erf(a)))
    store_rows(out + 7 * N, (tl.sqrt(b), tl.rsqrt(b), tl.floor(a), tl.ceil(a), a / b, a % b, tl.fma(a, b, a)))


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-6), (torch.float64, 1e-14)], ids=str)
def test_math_functions(device, dtype, tolerance):
    a, b = reals(dtype=dtype), reals(dtype=dtype, seed=1).abs() + 0.1
    wanted = {
        "exp": a.exp(),
        "exp2": a.exp2(),
        "log": b.log(),
        "log2": b.log2(),
        "sin": a.sin(),
        "cos": a.cos(),
        "erf": a.erf(),
        "sqrt": b.sqrt(),
        "rsqrt": b.rsqrt(),
        "floor": a.floor(),
        "ceil": a.ceil(),
        "/": a / b,
        "%": a.fmod(b),
        "fma": a * b + a,
    }
    check(math_kernel, device, (a, b), wanted, rtol=tolerance, atol=tolerance)


@triton.jit
def cast_kernel(out, pa):
    a = load_row(pa)
    narrow = (a.to(tl.float16), a.to(tl.bfloat16), a.to(tl.float8e4nv), a.to(tl.float8e5))
    for i in tl.static_range(4):
        store_rows(out + i * N, (narrow[i].to(tl.float32),))
    chopped = a.to(tl.bfloat16, fp_downcast_rounding="rtz")
    store_rows(out + 4 * N, (chopped, narrow[0].to(tl.bfloat16), a.to(tl.int32), a.to(tl.int64).to(tl.int8)))
    store_rows(out + 8 * N, (a.to(tl.int32, bitcast=True), a.to(tl.uint32, bitcast=True), a.to(tl.int1)))


def test_conversions(device):
    ties = (1 + 2**-11, 1 + 3 * 2**-11, 1 + 2**-8, 1 + 2**-4, 2**-25, 3 * 2**-10)
    a = reals(*ties, 0, 1e6, -500) * torch.where(torch.arange(N.value) > 8, 20, 1)
    bits = a.view(torch.int32)
    wanted = {
        "f16": a.half(),
        "bf16": a.bfloat16(),
        "e4m3 saturates": a.clamp(-448, 448).to(torch.float8_e4m3fn),
        "e5m2 saturates": a.clamp(-57344, 57344).to(torch.float8_e5m2),
        "bf16 toward zero": (bits & -0x10000).view(torch.float32),
        "f16 to bf16": a.half().bfloat16(),
        "i32": a.int(),
        "i8": a.long().to(torch.int8),
        "from i32": bits,
        "from u32": bits.long() & 0xFFFFFFFF,
        "i1": a != 0,
    }
    check(cast_kernel, device, (a,), wanted)


@triton.jit
def from_integers_kernel(out, pa):
    r = tl.arange(0, 512)
    a = tl.load(pa + r)
    tl.store(out + r, a.to(tl.bfloat16))
    tl.store(out + 512 + r, a.to(tl.float16))


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64], ids=str)
def test_integers_round_once(device, dtype):
    """Ties of every size, and their neighbours, which f32 would make ties too."""
    powers = [1 << shift for shift in range(1, min(8 * dtype.itemsize - 9, 45))]
    cases = [
        (sign * (257 * unit + off), sign * (258 if off > 0 else 256) * unit)
        for unit in powers
        for off in (-1, 0, 1)
        for sign in (1, -1)
    ]
    a, wanted = (
        torch.tensor([*column, *[0] * (512 - len(cases))], dtype=dtype) for column in zip(*cases, strict=True)
    )
    out = torch.zeros(2, 512, device=device)
    from_integers_kernel[(1,)](out, a.to(device))
    assert out.tolist() == [wanted.float().tolist(), a.half().tolist()]


@triton.jit
def chop_kernel(out, pa):
    store_rows(out, (load_row(pa).to(tl.float8e5, fp_downcast_rounding="rtz").to(tl.float32),))


def test_rounding_toward_zero_to_fp8(device):
    a = reals(1.74, -1.99, 7e4)
    chopped = (a.view(torch.int32) & -(1 << 21)).view(torch.float32).clamp(max=57344)
    check(chop_kernel, device, (a,), {"e5m2": chopped})


@triton.jit
def libdevice_kernel(out, pa):
    a = load_row(pa)
    small = libdevice.tanh(a)
    store_rows(out, (small, libdevice.erfinv(small / 2), libdevice.pow(tl.abs(a), small), libdevice.rint(a)))
    store_rows(out + 4 * N, (libdevice.atan2(a, small - 2), libdevice.cyl_bessel_i1(a), libdevice.erfcx(a)))
    store_rows(out + 7 * N, (libdevice.signbit(a), libdevice.popc(tl.arange(0, N))))


def test_libdevice(backend, device):
    if backend == "tileir":
        pytest.skip("tileir has no Bessel functions")
    a = reals()
    small = a.tanh()
    wanted = {
        "tanh": small,
        "erfinv": (small / 2).erfinv(),
        "pow": a.abs() ** small,
        "rint": a.round(),
        "atan2": a.atan2(small - 2),
        "i1": torch.special.i1(a),
        "erfcx": torch.special.erfcx(a),
        "signbit": a.signbit(),
        "popc": torch.tensor([i.bit_count() for i in range(N.value)]),
    }
    check(libdevice_kernel, device, (a,), wanted, rtol=1e-5, atol=1e-6)


@triton.jit
def asm_kernel(out, pa):
    a = load_row(pa)
    rotated = tl.inline_asm_elementwise("shf.l.wrap.b32 $0, $1, $1, 8;", "=r,r", [a], tl.int32, True, 1)
    low, high = tl.inline_asm_elementwise(
        "mov.b32 {$0, $1}, $2;", "=h,=h,r", [a], (tl.int16, tl.int16), True, 1
    )
    nibbles = tl.inline_asm_elementwise(
        "and.b32 $0, $1, 0x0f0f0f0f;", "=r,r", [a.to(tl.int8)], tl.int8, True, 4
    )
    store_rows(out, (rotated, low, high, nibbles))


def test_inline_ptx(device):
    a = integers(torch.int32, 0)
    wanted = {"rotate": a << 8 | a >> 24 & 0xFF, "low": a.short(), "high": a >> 16, "packed": a & 15}
    check(asm_kernel, device, (a,), wanted)


@triton.jit
def narrow_kernel(x, y):
    tl.store(y + tl.arange(0, 4), tl.load(x + tl.arange(0, 4)).to(tl.bfloat16))


def test_a_huge_integer_is_rounded_once(device):
    tie = 257 * 2**50
    x = torch.tensor([tie + 1, tie, -tie - 1, 257], device=device)
    y = torch.zeros(4, dtype=torch.bfloat16, device=device)
    narrow_kernel[(1,)](x, y)
    assert y.tolist() == [258 * 2**50, 256 * 2**50, -258 * 2**50, 256]


@triton.jit
def tied_kernel(x):
    at = x + tl.arange(0, 4)
    code: tl.constexpr = "add.s32 $0, $1, $2; add.s32 $0, $0, $1;"
    tl.store(at, tl.inline_asm_elementwise(code, "=r,0,r", [tl.load(at), tl.load(at + 4)], tl.int32, True, 1))


def test_an_input_tied_to_an_output_is_one_register(device):
    x = torch.arange(8, dtype=torch.int32, device=device)
    tied_kernel[(1,)](x)
    assert x[:4].tolist() == [8, 12, 16, 20]


@triton.jit
def steps_to_one(n, limit):
    if n <= 0:
        return -1, n
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    total = 0
    for i in range(limit):
        total += i
    return steps, total


@triton.jit
def add_and_double(a0, a1, b0, b1):
    return a0 + 2 * b0, a1 + 2 * b1


@triton.jit
def map_kernel(out, pa):
    a = load_row(pa)
    steps, total = tl.map_elementwise(steps_to_one, a, a % 5)
    store_rows(out, (steps, total, tl.map_elementwise(add_and_double, a, steps, pack=2)[0]))


def test_map_elementwise_with_divergent_control_flow(device):
    def collatz(n):
        return 0 if n == 1 else 1 + collatz(n // 2 if n % 2 == 0 else 3 * n + 1)

    a = torch.arange(N.value, dtype=torch.int32) - 3
    steps = torch.tensor([collatz(n) if n > 0 else -1 for n in a.tolist()])
    total = torch.where(a > 0, a % 5 * (a % 5 - 1) // 2, a)
    check(map_kernel, device, (a,), {"while": steps, "for": total, "packed": a + 2 * steps})
