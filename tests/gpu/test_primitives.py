"""The primitives for threads, memory and numbers."""

import math

import pytest
import torch
from primitive_checks import BITS, TYPES, assert_agree, random_bits, swizzle

# ---- Threads and their own accesses ----


def test_threads(run):
    out = torch.zeros(12, 384, 8, dtype=torch.int32)
    run("threads", out, grid=(2, 3, 2), threads=384, shared_bytes=16 + 4 * 384)
    t = torch.arange(384)
    columns = [(t >= 128) * t[128:].sum(), 383 - t, t ^ 5, t // 32 * 32 + 7 * t % 32, t % 32 == 0, t // 32]
    assert_agree(out[..., :6], torch.stack(columns, 1).expand(12, -1, -1))
    assert_agree(out[:, 0, 6], torch.arange(12))
    assert not out[..., 7].any()


def test_warps_take_turns(run):
    out = torch.zeros(2, 32, dtype=torch.int32)
    run("turns", out, threads=64, shared_bytes=128)
    lanes = torch.arange(32)
    assert_agree(out, torch.stack([lanes * 10**5 + 12121, lanes * 10**6 + 121212]))


@pytest.mark.parametrize("way", ["loads", "volatile_loads", "copies_and_wait", "copies_and_barrier"])
def test_accesses_of_every_size(run, way):
    copies = way.startswith("copies")
    code = ["loads", "volatile_loads", "copies_and_wait", "copies_and_barrier"].index(way)
    for size in (4, 8, 16) if copies else (1, 2, 4, 8, 16):
        data, out = random_bits(32, size), torch.ones(32, size, dtype=torch.uint8)
        run("memory", data, out, size, code, threads=32, shared_bytes=520)
        data[::3] = 0 if copies else 0xAB
        data[31] = 1
        assert_agree(out, data)


@pytest.mark.parametrize("name", ["u16", "i32", "u32", "i64", "u64"])
def test_integer_atomics(run, name):
    dtype = TYPES[name]
    cells, values = random_bits(8, 32, dtype=dtype), random_bits(32, dtype=dtype)
    start, old = cells.clone(), torch.ones_like(cells)
    guesses = start[7] + torch.arange(32, dtype=dtype) % 2
    run("atomics", cells, values, guesses, old, definitions=f"using T = tw::{name};", threads=32)

    top_bit = torch.iinfo(dtype).min if name[0] == "u" else 0
    is_less = (start ^ top_bit) < (values ^ top_bit)
    rows = [start[0] & values, start[1] | values, start[2] ^ values, start[3] + values]
    rows += [values.where(is_less[4], start[4]), start[5].where(is_less[5], values), values]
    rows += [values.where(guesses == start[7], start[7])]
    kinds = [7] if name == "u16" else list(range(8 if name[0] == "u" else 7))
    assert_agree(cells[kinds, 1:], torch.stack(rows)[kinds, 1:])
    assert_agree(old[kinds, 1:], start[kinds, 1:])
    assert_agree(cells[:, 0], start[:, 0])
    assert not old[kinds, 0].any()


@pytest.mark.parametrize("name", ["f16", "bf16", "f32", "f64"])
def test_float_atomics(run, name):
    cells, values = torch.randn(8, 32).to(TYPES[name]), torch.randn(32).to(TYPES[name])
    cells[3, 1] = values[1] = torch.finfo(cells.dtype).tiny / 4
    start, old = cells[3].clone(), torch.ones_like(cells)
    run("atomics", cells, values, values, old, definitions=f"using T = tw::{name};", threads=32)
    sums = start + values
    if name == "f32":
        sums[1] = 0  # Only this one flushes subnormals.
    assert_agree(cells[3, 1:], sums[1:])
    assert_agree(old[3, 1:], start[1:])


@pytest.mark.parametrize("name", ["i8", "u16", "u32", "u64"])
def test_atomic_loads_and_stores(run, name):
    cells = random_bits(32, dtype=TYPES[name])
    copies, seen = torch.ones(2, 2, 32, dtype=cells.dtype).unbind()
    run("flags", cells, copies, seen, definitions=f"using T = tw::{name};", threads=32)
    live = torch.arange(32) % 3 != 0
    assert_agree(copies, cells.where(live, 1).expand(2, -1))
    assert_agree(seen, cells.where(live, 7).expand(2, -1))


# ---- TMA ----


def box_bytes(element_bytes, extents, strides, box, at, rounding=1):
    """The offset in the tensor of each byte of a box, and whether it lies inside the extents."""
    column = torch.arange(box[0] * element_bytes) + at[0] * element_bytes
    offsets = column
    inside = (column >= 0) & (column < math.ceil(extents[0] * element_bytes / rounding) * rounding)
    for extent, stride, size, start in zip(extents[1:], strides, box[1:], at[1:], strict=True):
        index = torch.arange(size)[:, None] + start
        offsets = (index * stride + offsets).flatten()
        inside = ((index >= 0) & (index < extent) & inside).flatten()
    return offsets, inside


def check_box(run, element_bytes, extents, strides, box, load_at, store_at, width=0, offset=1024):
    size = element_bytes * math.prod(box)
    source, target, image = random_bits(1 << 16), random_bits(1 << 16), random_bits(size)
    expected = target.clone()
    coordinates = torch.tensor([*load_at, *store_at], dtype=torch.int32)
    maps = [(argument, element_bytes, extents, strides, box, width) for argument in (0, 1)]
    arguments = (source, target, image, coordinates, len(box), offset, size)
    run("boxes", *arguments, maps=maps, threads=32, shared_bytes=8192)

    offsets, inside = box_bytes(element_bytes, extents, strides, box, load_at)
    tile = source[offsets * inside] * inside
    assert_agree(image, swizzle(tile, width, offset))
    offsets, inside = box_bytes(element_bytes, extents, strides, box, store_at, rounding=16)
    expected[offsets[inside]] = tile[inside]
    assert_agree(target, expected)


@pytest.mark.parametrize("width", [0, 32, 64, 128])
@pytest.mark.parametrize("element_bytes", [1, 2, 4, 8])
def test_box_swizzles(run, element_bytes, width):
    box, step = ((width or 48) // element_bytes, 24), 16 // element_bytes
    for offset in (1024, 1024 + 384):  # The pattern follows the address, not the start of the tile.
        check_box(run, element_bytes, (20 * step, 40), (336,), box, (step, 3), (2 * step, 5), width, offset)


@pytest.mark.parametrize("rank", [2, 3, 4, 5])
def test_box_ranks(run, rank):
    extents, strides, box = (
        (40, 5, 4, 3, 3)[:rank],
        (96, 480, 2048, 8192)[: rank - 1],
        (16, 4, 3, 2, 2)[:rank],
    )
    check_box(run, 2, extents, strides, box, (8, 1, 1, 1, 0)[:rank], (16, 0, 1, 0, 1)[:rank], 32)
    check_box(run, 2, extents, strides, box, (32, 2, -1, 2, 2)[:rank], (8, 2, 2, 2, 2)[:rank], 32)


@pytest.mark.parametrize(
    ("load_at", "store_at"),
    [((-8, -3), (0, 0)), ((64, 20), (0, 0)), ((0, 0), (64, 20)), ((800, 0), (0, 0)), ((0, 0), (0, 900))],
)
def test_loads_fill_with_zeros_and_stores_are_clipped(run, load_at, store_at):
    check_box(run, 2, (96, 24), (256,), (64, 16), load_at, store_at, 128)


@pytest.mark.parametrize("columns", [65, 68, 71])
def test_only_stores_overrun_a_row(run, columns):
    check_box(run, 2, (columns, 24), (256,), (64, 8), (32, 0), (0, 0), 128)
    check_box(run, 2, (columns, 24), (256,), (64, 8), (0, 0), (32, 0), 128)


def test_overlapping_strides_make_an_offset_a_coordinate(run):
    check_box(run, 2, (64, 20, 1 << 30), (256, 16), (64, 8, 1), (0, 16, 37), (0, 2, 501), 128)


def test_a_wrapping_stride_makes_a_row_count_a_coordinate(run):
    many, huge, pitch = 1 << 30, (1 << 31) - (1 << 16), 256

    def at(rows, first_byte):
        return (0, many - rows, (first_byte + rows * pitch) // 16, many)

    extents, strides = (64, many, huge, huge), (pitch, 16, (1 << 34) - pitch)
    check_box(run, 2, extents, strides, (64, 8, 1, 1), at(5, 4096), at(7, 48), 128)


def test_multicast_and_remote_arrivals(run):
    data, out = random_bits(12, 32, dtype=torch.int32), torch.zeros(4, 3, 64, dtype=torch.int32)
    maps = [(0, 4, (32, 12), (128,), (32, 1), 0)]
    run("multicast", data, out, grid=(4,), maps=maps, threads=64, cluster=2, shared_bytes=272)
    assert_agree(out, data.view(2, 2, 3, 32).transpose(1, 2).reshape(2, 3, 64).repeat_interleave(2, 0))


# ---- Numbers ----


def evaluate(run, expressions, x, y, source, result, ulps=0):
    """Each expression's values, for x and y of the type named `source`."""
    out = torch.zeros(len(expressions), len(x), dtype=TYPES[result])
    listed = ", ".join(f"Out({expression})" for expression in expressions)
    definitions = f"using In = tw::{source};\nusing Out = tw::{result};\n#define EXPRESSIONS {listed}"
    grid = (math.ceil(len(x) / 128),)
    run("numbers", x, y, out, len(x), grid=grid, definitions=definitions, ulps=ulps, threads=128)
    return out


def check_expressions(run, expected, x, y, source, result, ulps=0):
    out = evaluate(run, list(expected), x, y, source, result, ulps)
    for values, (expression, wanted) in zip(out, expected.items(), strict=True):
        try:
            assert_agree(values, wanted, ulps)
        except AssertionError as error:
            error.add_note(f"in {expression}")
            raise


def every_value(name):
    size = TYPES[name].itemsize
    return torch.arange(256**size).to(BITS[size]).view(TYPES[name])


def awkward_floats(dtype):
    """Pairs of numbers: all of the special ones, then many ordinary ones."""
    special = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 2.0**31, -(2.0**31), 2.0**32, 2.0**63, 1e20, -1e20]
    special = torch.tensor([*special, math.inf, -math.inf, math.nan], dtype=dtype)
    ordinary = torch.randn(2000, 2, dtype=dtype) * 10 ** torch.empty(2000, 2, dtype=dtype).uniform_(-3, 1)
    return torch.cat([torch.cartesian_prod(special, special), ordinary]).T.contiguous()


def toward_zero(x, dtype):
    nearest = x.to(dtype)
    bits = nearest.view(BITS[dtype.itemsize])
    return (bits - (nearest.double().abs() > x.abs()).to(bits.dtype)).view(dtype)


@pytest.mark.parametrize("name", ["f16", "bf16", "f8e4m3", "f8e5m2"])
def test_widening(run, name):
    x = every_value(name)
    expected = {"widen(x)": x.float()}
    if name == "f8e4m3":
        expected["widen(e4m3_to_f16_by_hand(x))"] = x.float()
    check_expressions(run, expected, x, x, name, "f32")


@pytest.mark.parametrize("name", ["f16", "bf16", "f8e4m3", "f8e5m2"])
def test_narrowing(run, name):
    dtype, is_fp8 = TYPES[name], name.startswith("f8")
    exact = every_value(name).float()
    exact = exact[:: 1 if is_fp8 else 37], exact[1 :: 1 if is_fp8 else 37]
    ties = exact[0][: len(exact[1])] / 2 + exact[1] / 2
    x = torch.cat(
        [exact[0], ties, ties * (1 + 2**-23), ties * (1 - 2**-23), awkward_floats(torch.float32)[0]]
    )
    largest = torch.finfo(dtype).max if is_fp8 else math.inf
    expected = {f"narrow<{name}>(x)": x.clamp(-largest, largest).to(dtype)}
    if is_fp8:
        expected[f"f32_to_fp8_by_hand<{name}>(x)"] = expected[f"narrow<{name}>(x)"]
    else:
        expected[f"narrow_toward_zero<{name}>(x)"] = toward_zero(x, dtype)
        expected[f"{name}{{u16(pair_of<{name}>(x, y))}}"] = x.to(dtype)
        expected[f"{name}{{u16(pair_of<{name}>(x, y) >> 16)}}"] = (-x).to(dtype)
    check_expressions(run, expected, x, -x, "f32", name)


@pytest.mark.parametrize("name", ["f16", "bf16"])
def test_arithmetic_on_pairs(run, name):
    x, y = torch.cat(
        [awkward_floats(torch.float32).to(TYPES[name]), random_bits(2, 2000, dtype=TYPES[name])], 1
    )
    expected = {"second_of<'+'>(x, y)": x + y, "second_of<'-'>(x, y)": x - y, "second_of<'*'>(x, y)": x * y}
    check_expressions(run, expected, x, y, name, name)


def test_f64_toward_zero(run):
    x = torch.cat(
        [awkward_floats(torch.float64)[0], torch.tensor([1e300, -1e-300, 1e-45], dtype=torch.float64)]
    )
    check_expressions(run, {"f64_toward_zero(x)": toward_zero(x, torch.float32)}, x, x, "f64", "f32")


@pytest.mark.parametrize("name", ["f32", "f64"])
def test_floats_to_integers(run, name):
    x = awkward_floats(TYPES[name])[0]

    def convert(value, bits, is_signed):
        low = -(1 << bits - 1) if is_signed else 0
        if math.isnan(value):
            return 0 if name == "f32" and bits <= 32 else low or 1 << bits - 1
        return int(min(max(value, low), low + (1 << bits) - 1))

    expected = {
        f"to_integer<{kind}{bits}>(x)": to_i64([convert(value, bits, kind == "i") for value in x.tolist()])
        for kind in "iu"
        for bits in (16, 32, 64)
    }
    check_expressions(run, expected, x, x, name, "i64")


def to_i64(numbers):
    return torch.tensor([(number + (1 << 63)) % (1 << 64) - (1 << 63) for number in numbers])


def test_integer_arithmetic(run):
    x, y = (
        random_bits(500, dtype=torch.int64),
        random_bits(500, dtype=torch.int64) >> torch.arange(500) % 60 | 1,
    )
    pairs = [(a % (1 << 64), b % (1 << 64)) for a, b in zip(x.tolist(), y.tolist(), strict=True)]
    expected = {
        "any_quotient(x, y)": x.div(y, rounding_mode="trunc"),
        "any_remainder(x, y)": x.fmod(y),
        "any_quotient(i32(x), i32(y))": x.int().div(y.int(), rounding_mode="trunc"),
        "any_quotient(x, i64(-1))": -x,
        "any_quotient(u64(x), u64(y))": to_i64([a // b for a, b in pairs]),
        "multiply_high(u64(x), u64(y))": to_i64([a * b >> 64 for a, b in pairs]),
        "multiply_high(u32(x), u32(y))": to_i64([a % (1 << 32) * (b % (1 << 32)) >> 32 for a, b in pairs]),
    }
    check_expressions(run, expected, x, y, "i64", "i64")


@pytest.mark.parametrize("name", ["f32", "f64"])
def test_exact_math(run, name):
    x, y = awkward_floats(TYPES[name])
    zeros = (x == 0) & (y == 0)
    lesser_zero, greater_zero = -(-x - y), x + y
    expected = {
        "tw::abs(x)": x.abs(),
        "tw::floor(x)": x.floor(),
        "tw::ceil(x)": x.ceil(),
        "divide_precise(x, y)": x / y,
        "modulo(x, y)": x.fmod(y),
        "tw::min(x, y)": lesser_zero.where(zeros, x.fmin(y)),
        "tw::max(x, y)": greater_zero.where(zeros, x.fmax(y)),
        "minimum(x, y)": lesser_zero.where(zeros, x.minimum(y)),
        "maximum(x, y)": greater_zero.where(zeros, x.maximum(y)),
        "tw::fma(x, In(2), y)": 2 * x + y,
        "sqrt_precise(x)": torch.tensor(
            [math.sqrt(v) if v >= 0 else math.nan for v in x.tolist()], dtype=x.dtype
        ),
    }
    check_expressions(run, expected, x, y, name, name)


@pytest.mark.parametrize("name", ["f32", "f64"])
def test_approximate_math(run, name):
    x, y = awkward_floats(TYPES[name])
    wide = x.double()
    names = ["exp2", "log", "log2", "sin", "cos", "erf", "sqrt", "rsqrt"]
    expected = {f"tw::{function}(x)": getattr(wide, function)() for function in names}
    expected["divide(x, y)"] = wide / y
    # For f32 the product with log2(e) is rounded first.
    expected["tw::exp(x)"] = wide.exp() if name == "f64" else (x * math.log2(math.e)).double().exp2()
    check_expressions(run, expected, x, y, name, name, ulps=4)


def test_fast_math_flushes_subnormals(run):
    x, y = torch.tensor([1e-40]), torch.tensor([-130.0])
    expected = {
        "tw::sqrt(x)": x * 0,
        "tw::rsqrt(x)": x / 0,
        "tw::exp2(y)": x * 0,
        "sqrt_precise(x)": x.sqrt(),
    }
    check_expressions(run, expected, x, y, "f32", "f32")
