"""PTX's integer instructions against their definitions. On a GPU, it holds the interpreter to the card."""

import random

import pytest
import torch
import triton
import triton.language as tl

import tilewright

COUNT = tl.constexpr(256)


def field(word, bits, index=0, signed=False):
    part = word >> bits * index & (1 << bits) - 1
    return part - (signed and part >> bits - 1 << bits)


def s32(word):
    return field(word, 32, signed=True)


def parts(word, bits, signed=False):
    return [field(word, bits, index, signed) for index in range(32 // bits)]


def packed(numbers, bits):
    return sum(field(number, bits) << bits * index for index, number in enumerate(numbers))


def clamp(number, low, high):
    return max(low, min(number, high))


def inner(left, right):
    return sum(x * y for x, y in zip(left, right, strict=True))


def pairs(a, b, bits, signed=False):
    return zip(parts(a, bits, signed), parts(b, bits, signed), strict=True)


def product24(a, b, signed):
    return field(a, 24, 0, signed) * field(b, 24, 0, signed)


def permuted(a, b, c, rows):
    """Each row names the bytes of the result, highest first."""
    return packed([field(b << 32 | a, 8, int(digit)) for digit in reversed(rows.split()[c % 4])], 8)


def set_bit_from(word, base, count):
    places = range(base, 32) if count > 0 else range(base, -1, -1)
    return ([place for place in places if word >> place & 1][abs(count) - 1 :] or [-1])[0]


def inserted(a, b, start, length):
    ones = (1 << length) - 1 << start
    return b & ~ones | a << start & ones


def small(code):
    """Gives the code `m` and `n`, which are below 64."""
    return f"{{ .reg .b32 m, n; and.b32 m, $2, 63; and.b32 n, $3, 63; {code} }}"


def with_low_half(code):
    """The code may put a low half in `t`."""
    return f"{{ .reg .b32 t; {code} }}"


EVERYWHERE = {
    "dp4a.s32.s32 $0, $1, $2, $3;": lambda a, b, c: inner(parts(a, 8, True), parts(b, 8, True)) + c,
    "dp4a.u32.s32 $0, $1, $2, $3;": lambda a, b, c: inner(parts(a, 8), parts(b, 8, True)) + c,
    "dp2a.lo.s32.u32 $0, $1, $2, $3;": lambda a, b, c: inner(parts(a, 16, True), parts(b, 8)[:2]) + c,
    "dp2a.hi.u32.s32 $0, $1, $2, $3;": lambda a, b, c: inner(parts(a, 16), parts(b, 8, True)[2:]) + c,
    "mul.hi.u32 $0, $1, $2;": lambda a, b, c: a * b >> 32,
    "mad.hi.s32 $0, $1, $2, $3;": lambda a, b, c: (s32(a) * s32(b) >> 32) + c,
    "popc.b32 $0, $1;": lambda a, b, c: a.bit_count(),
    "clz.b32 $0, $1;": lambda a, b, c: 32 - a.bit_length(),
    "brev.b32 $0, $1;": lambda a, b, c: int(f"{a:032b}"[::-1], 2),
    small("bfe.u32 $0, $1, m, n;"): lambda a, b, c: field(a >> b % 64, c % 64),
    small("bfe.s32 $0, $1, m, n;"): lambda a, b, c: c % 64 and field(s32(a) >> b % 64, c % 64, signed=True),
    small("bfi.b32 $0, $1, $2, m, n;"): lambda a, b, c: inserted(a, b, b % 64, c % 64),
    "lop3.b32 $0, $1, $2, $3, (0xf0 & 0xcc) | 0xaa;": lambda a, b, c: a & b | c,
    "add.s32 $0, $1, -(1 << 4) + 3 * ~1 ^ 64 >> 1;": lambda a, b, c: a + (-22 ^ 32),
    "add.s16x2 $0, $1, $2;": lambda a, b, c: packed(map(sum, pairs(a, b, 16)), 16),
    "min.u16x2 $0, $1, $2;": lambda a, b, c: packed(map(min, pairs(a, b, 16)), 16),
}

NOT_ON_TILEIR = {
    "sad.s32 $0, $1, $2, $3;": lambda a, b, c: abs(s32(a) - s32(b)) + c,
    "sad.u32 $0, $1, $2, $3;": lambda a, b, c: abs(a - b) + c,
    "mul24.lo.s32 $0, $1, $2;": lambda a, b, c: product24(a, b, True),
    "mad24.hi.u32 $0, $1, $2, $3;": lambda a, b, c: (product24(a, b, False) >> 16) + c,
    "mad.hi.sat.s32 $0, $1, $2, $3;": lambda a, b, c: clamp(
        (s32(a) * s32(b) >> 32) + s32(c), -(2**31), 2**31 - 1
    ),
    "max.relu.s16x2 $0, $1, $2;": lambda a, b, c: packed(
        [max(0, *pair) for pair in pairs(a, b, 16, True)], 16
    ),
    "cnot.b32 $0, $1;": lambda a, b, c: a == 0,
    "bfind.s32 $0, $1;": lambda a, b, c: max(s32(a), ~s32(a)).bit_length() - 1,
    "bfind.shiftamt.u32 $0, $1;": lambda a, b, c: 32 - a.bit_length() if a else -1,
    "fns.b32 $0, $1, 3, 2;": lambda a, b, c: set_bit_from(a, 3, 2),
    "fns.b32 $0, $1, 20, -3;": lambda a, b, c: set_bit_from(a, 20, -3),
    small("bmsk.clamp.b32 $0, m, n;"): lambda a, b, c: (1 << c % 64) - 1 << b % 64,
    small("bmsk.wrap.b32 $0, m, n;"): lambda a, b, c: (1 << c % 32) - 1 << b % 32,
    small("szext.clamp.s32 $0, $1, m;"): lambda a, b, c: b % 64 and field(a, min(b % 64, 32), signed=True),
    small("szext.wrap.u32 $0, $1, m;"): lambda a, b, c: field(a, b % 32),
    "slct.b32.s32 $0, $1, 7, $3;": lambda a, b, c: a if s32(c) >= 0 else 7,
    "set.lt.u32.s32 $0, $1, $2;": lambda a, b, c: -(s32(a) < s32(b)),
    "set.hi.f32.u32 $0, $1, $2;": lambda a, b, c: 0x3F800000 * (a > b),
    "cvt.pack.sat.s16.s32 $0, $1, $2;": lambda a, b, c: packed(
        [clamp(s32(x), -32768, 32767) for x in (b, a)], 16
    ),
    "cvt.pack.sat.u8.s32.b32 $0, $1, $2, $3;": lambda a, b, c: (
        c << 16 | packed([clamp(s32(x), 0, 255) for x in (b, a)], 8)
    ),
    "cvt.pack.sat.s4.s32.b32 $0, $1, $2, $3;": lambda a, b, c: (
        c << 8 | packed([clamp(s32(x), -8, 7) for x in (b, a)], 4)
    ),
    "prmt.b32.f4e $0, $1, $2, $3;": lambda a, b, c: permuted(a, b, c, "3210 4321 5432 6543"),
    "prmt.b32.b4e $0, $1, $2, $3;": lambda a, b, c: permuted(a, b, c, "5670 6701 7012 0123"),
    "prmt.b32.rc8 $0, $1, $2, $3;": lambda a, b, c: permuted(a, b, c, "0000 1111 2222 3333"),
    "prmt.b32.ecl $0, $1, $2, $3;": lambda a, b, c: permuted(a, b, c, "3210 3211 3222 3333"),
    "prmt.b32.ecr $0, $1, $2, $3;": lambda a, b, c: permuted(a, b, c, "0000 1110 2210 3210"),
    "prmt.b32.rc16 $0, $1, $2, $3;": lambda a, b, c: permuted(a, b, c, "1010 3232 1010 3232"),
    with_low_half("add.cc.u32 t, $1, $2; addc.u32 $0, $3, 0;"): lambda a, b, c: c + (a + b >> 32),
    with_low_half("sub.cc.u32 t, $1, $2; subc.u32 $0, $3, 0;"): lambda a, b, c: c - (a < b),
    with_low_half("mad.lo.cc.u32 t, $1, $2, $3; madc.hi.u32 $0, $1, $2, 0;"): lambda a, b, c: a * b + c >> 32,
    "vsub4.s32.s32.s32.sat $0, $1, $2, $3;": lambda a, b, c: packed(
        [clamp(x - y, -128, 127) for x, y in pairs(a, b, 8, True)], 8
    ),
    "vadd4.u32.u32.u32 $0, $1, $2, $3;": lambda a, b, c: packed(map(sum, pairs(a, b, 8)), 8),
    "vabsdiff4.u32.u32.u32.add $0, $1, $2, $3;": lambda a, b, c: (
        c + sum(abs(x - y) for x, y in pairs(a, b, 8))
    ),
    "vavrg2.u32.u32.u32 $0, $1, $2, $3;": lambda a, b, c: packed(
        [x + y + 1 >> 1 for x, y in pairs(a, b, 16)], 16
    ),
    "vmax2.s32.s32.s32 $0, $1, $2, $3;": lambda a, b, c: packed(map(max, pairs(a, b, 16, True)), 16),
    "vset4.s32.s32.lt $0, $1, $2, $3;": lambda a, b, c: packed([x < y for x, y in pairs(a, b, 8, True)], 8),
}


@triton.jit
def instructions_kernel(out, words, codes: tl.constexpr):
    r = tl.arange(0, COUNT)
    operands = [tl.load(words + r), tl.load(words + COUNT + r), tl.load(words + 2 * COUNT + r)]
    for i in tl.static_range(len(codes)):
        result = tl.inline_asm_elementwise(codes[i], "=&r,r,r,r", operands, tl.int32, True, 1)
        tl.store(out + i * COUNT + r, result)


def some_word(generator):
    edge = generator.choice([0, 1, -1, 2**31, 2**31 - 1, 0x80807F7F])
    return (
        generator.choice(
            [edge, s32(generator.getrandbits(32)) >> generator.randrange(32), generator.getrandbits(32)]
        )
        % 2**32
    )


def test_integer_instructions(backend, device):
    definitions = EVERYWHERE if backend == "tileir" else EVERYWHERE | NOT_ON_TILEIR
    generator = random.Random(0)
    words = [[some_word(generator) for _ in range(COUNT.value)] for _ in range(3)]
    out = torch.zeros(len(definitions), COUNT.value, dtype=torch.int32, device=device)
    operands = torch.tensor(words).to(device, torch.int32)
    instructions_kernel[(1,)](out, operands, tuple(map(tl.constexpr, definitions)))
    wrong = {
        code: f"{a:#x}, {b:#x}, {c:#x} gave {got % 2**32:#x}"
        for (code, definition), row in zip(definitions.items(), out.tolist(), strict=True)
        for a, b, c, got in zip(*words, row, strict=True)
        if got != s32(definition(a, b, c))
    }
    assert wrong == {}


@pytest.mark.parametrize("backend", ["tileir"], indirect=True)
def test_tileir_refuses_the_others_by_name(device):
    out = torch.zeros(3, COUNT.value, dtype=torch.int32, device=device)
    for code in NOT_ON_TILEIR:
        with pytest.raises(tilewright.UnsupportedError, match="it has the instruction '"):
            instructions_kernel[(1,)](out, out, (tl.constexpr(code),))
