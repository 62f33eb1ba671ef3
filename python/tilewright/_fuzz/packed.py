"""Writes quantized factors: fields of packed words, less a zero point, times the scale of their group."""

from tilewright._fuzz.case import ELEMENTS
from tilewright._fuzz.choices import Choices
from tilewright._fuzz.draft import Axes, Draft, Int, Memory, Tile, along, shape_of


def factor(draft: Draft, c: Choices, axes: Axes) -> Tile:
    draft.features.add("packed factor")
    width = c.weighted("width", {4: 6, 8: 1.5, 2: 1, 1: 0.3})
    levels = _fields(draft, c / "weights", axes, width)
    text, most = levels.name, levels.most
    zero = c.pick("zero", ["constant", "none", "packed"])
    if zero == "constant":
        text += ".to(tl.int32)" if width == 8 else ""  # Triton refuses 128 beside an int8.
        text, most = f"({text} - {1 << width - 1})", most + (1 << width - 1)
    elif zero == "packed":
        zeros = _fields(draft, c / "zeros", axes[1:], width)
        text, most = f"({text}.to(tl.int32) - {zeros}[None, :])", most + zeros.most
    through = c.pick("through", [draft.dtype, "float32"] if most <= 256 else ["float32"])
    text = f"{text}.to(tl.{through})"
    if not c.chance("unscaled", 0.2):
        text, most = f"{text} * {_scales(draft, c / 'scales', axes)}.to(tl.{through})", 2 * most
    product = draft.tile(c, text, axes, through, most)
    if most > ELEMENTS[draft.dtype].exact:
        return product
    return draft.tile(c, f"{product}.to(tl.{draft.dtype})", axes, draft.dtype, most)


def _load(draft: Draft, c: Choices, memory: Memory, indices: list[Int]) -> str:
    """Each of `indices` is a vector. The storage grows to hold all that they reach."""
    offsets, pitch = Int.of(0), 1
    order = list(enumerate(indices))
    for number, index in order if c.chance("column major", 0.5) else order[::-1]:
        lined_up = f"{index}[{', '.join(':' if n == number else 'None' for n in range(len(indices)))}]"
        offsets += index.spelled(lined_up) * draft.number(c / number, "stride", pitch)
        pitch *= index.high + 1
        pitch += -pitch % 16 + draft.rarely(c / number, "odd stride", 0.06)
    buffer = draft.buffer(c, "packed", memory)
    buffer.reach(offsets)
    return f"tl.load({buffer.name} + {offsets})"


def _divided(index: Int, by: int) -> Int:
    return index if by == 1 else Int(f"({index} // {by})", index.low // by, index.high // by)


def _fields(draft: Draft, c: Choices, axes: Axes, width: int) -> Tile:
    bits = c.pick("word", [8, 32, 32, 16])
    count, packed = bits // width, c.pick("along", list(axes))
    memory = Memory(f"int{bits}", -(1 << bits - 1), (1 << bits - 1) - 1)
    indices = [_divided(axis.index, count if axis is packed else 1) for axis in axes]
    interleaves = packed is axes[-1] and 1 < count < packed.size and c.chance("interleaved", 0.6)
    if interleaves:
        words_in_tile = packed.size // count
        lanes = Int(f"tl.arange(0, {words_in_tile})", 0, words_in_tile - 1)
        indices[-1] = _divided(packed.start, count) + lanes
    words = draft.tile(c, _load(draft, c, memory, indices), axes, memory.dtype, 0)
    for _ in range((count.bit_length() - 1) * interleaves):
        draft.write(f"{words} = tl.interleave({words}, {words})")

    place = f"({c.pick('place', [packed.lanes, packed.index])} % {count})"
    if count == 8 and c.chance("shuffled", 0.3):
        place = f"({place} // 2 + {place} % 2 * 4)"
    shifts = along(f"({place} * {width})", (packed,), axes)
    source = c.pick("sign", [words.name, f"{words}.to(tl.uint{bits})"])
    text = f"({source} >> {shifts} & {(1 << width) - 1}).to(tl.int32)"
    if c.chance("signed", 0.25):
        top = f"({words}.to(tl.int32) << 32 - {width} - {shifts})"
        text = words.name if count == 1 else f"({top} >> {32 - width})"
    return draft.tile(c, text, axes, "int32", (1 << width) - 1)


def _scales(draft: Draft, c: Choices, axes: Axes) -> str:
    depth, group = shape_of(axes)[0], c.pick("group", [128, 32, 16, 64])
    groups = _divided(axes[0].index, group)
    if group >= depth and c.chance("one row", 0.5):
        groups = _divided(axes[0].start, group) + Int("tl.arange(0, 1)", 0, 0)
    return _load(draft, c, Memory(draft.dtype), [groups, axes[1].index])
