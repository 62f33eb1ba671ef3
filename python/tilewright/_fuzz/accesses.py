"""Writes loads, stores and atomics. Storages grow to fit them, and no two programs race."""

import contextlib
import dataclasses
from collections.abc import Iterator

from tilewright._fuzz import partial
from tilewright._fuzz.case import ELEMENTS
from tilewright._fuzz.choices import Choices
from tilewright._fuzz.draft import Axes, Axis, Buffer, Draft, Int, Memory, Tile, along, shape_of
from tilewright._versions import has_block_pointers

SLAB_MOST = 4
"""No value in a slab is greater in magnitude."""
_HUGE = 2**31 - 20


@dataclasses.dataclass
class Side:
    """One axis of an access. The range of `index` leaves out the lanes that `masks` turn off."""

    axis: Axis
    index: Int
    masks: list[str]
    is_plain: bool = False
    stride: Int = dataclasses.field(default_factory=lambda: Int.of(1))


def loaded(draft: Draft, c: Choices, at: Int, low: int, high: int, shuffled: bool = False) -> Int:
    """An integer from a table. `at` is never negative."""
    dtype = c.pick("table type", ["int32", "int32", "int64"])
    table = draft.buffer(c, "table", Memory(dtype, low, high, shuffled))
    table.reach(at)
    text = f"tl.load({table.name} + {at})"
    return Int(text + (".to(tl.int32)" if dtype == "int64" else ""), low, high)


def condition(draft: Draft, c: Choices, axes: Axes) -> str:
    """A mask that broadcasts to `axes`, or a scalar test if there are none."""
    indices = [a.index.spelled(along(a.index, (a,), axes)) for a in axes] or [
        p.index for p in draft.scope.parts
    ]
    a, b = c.pick("left", indices), c.pick("right", indices[::-1])
    data = [tile for tile in draft.scope.tiles if len(tile.axes) < 3 and not draft.rowwise]
    tests = {"limit": 3, "diagonal": 3, "remainder": 1, "both": 1, "overflow": 0.5}
    kind = c.weighted("test", tests | {"data": 1.5 * bool(data and not axes)})
    relation = c.pick("relation", ["<", ">=", "<=", ">", "!="] + ["=="] * (not axes))
    if kind == "both":
        return f"({condition(draft, c / 0, axes)} {c.pick('join', '&|')} {condition(draft, c / 1, axes)})"
    if kind == "data":
        draft.features.add("branch on data")
        tile = c.among("tile", data)
        total = f"{tile}.to(tl.float32).to(tl.int32)"
        return f"({f'tl.sum({total})' if tile.axes else total} % 3 {relation} 1)"
    if kind == "remainder":
        a -= draft.number(c, "shift", 32) if c.chance("negative", 0.4) else 0
        return f"({a} % {c.pick('modulus', [2, 3, 16])} {relation} 1)"
    if kind == "overflow":
        draft.features.add("int32 overflow")
        return f"({a} + {draft.argument(c, 'huge', _HUGE - c.between('gap', 0, 60))} {relation} 0)"
    if kind == "diagonal" and a != b:
        shift = c.pick("shift", [0, 0, 1, -1, 32, -63, 64]) if axes else 0
        return f"({a + draft.number(c, 'shift', shift)} {relation} {b})"
    limit = c.between("limit", a.low, a.high)
    if axes and c.chance("at an edge", 0.5):
        limit += -limit % 32 - c.between("edge", 0, 1)
    return f"({a} {relation} {draft.number(c, 'limit', limit)})"


def _side(draft: Draft, c: Choices, axis: Axis, writes: bool, spare: float = 0.01) -> Side:
    index, bound = axis.index, axis.bound
    bounded = bound is not None and not draft.rarely(c, "unmasked", 0.1)
    masks = []
    if bound is not None and bounded:
        masks.append(c.weighted("mask", {f"({index} < {bound})": 6, f"({bound} > {index})": 1}))
        if c.chance("relative mask", 0.2):
            masks = [f"({axis.lanes} < {bound - axis.start})"]
        index = Int(index.text, index.low, max(min(index.high, bound.high - 1), index.low))
    others = {"shifted": 0.08, "gathered": 0.08, "reversed": 0.02, "wrapping sum": 0.02}
    if not writes:
        others |= {"repeated": 0.04, "rotated": 0.03 if bound else 0}
    if bound is not None:
        others["wrapped"] = (0.05 if writes or axis.loop else 0.2) / draft.wildness * (bounded or not writes)
        others["spare indices"] = spare / draft.wildness * (bounded or not writes)
    kind = draft.mostly(c, "index", "plain", others)
    if kind == "shifted":
        index += draft.number(c, "shift", c.pick("by", [16, -16, 8, 1, -3, 64]))
        masks += [f"({index} >= 0)"] * c.chance("lower mask", 0.6)
    elif kind == "gathered":
        index = loaded(draft, c, axis.index - min(axis.index.low, 0), 0, axis.index.high, shuffled=True)
    elif kind == "reversed":
        index = draft.number(c, "end", index.high) - index
    elif kind == "wrapping sum":
        index = index + draft.argument(c, "huge", _HUGE) + draft.argument(c / 1, "huge", -_HUGE)
    elif kind == "repeated":
        by = c.pick("by", [2, 8, 32])
        index -= draft.number(c, "shift", 32) if c.chance("negative", 0.3) else 0
        index = Int(f"({index} // {by})", index.low // by, -(-index.high // by))
    elif kind == "spare indices" and bound is not None:
        # Raising this access leaves the load without a use.
        at = axis.lanes + draft.scope.parts[-1 if writes else 0].index * axis.size
        spares = loaded(draft, c, at, 0, bound.high - 1)
        index = Int(f"tl.where({axis.index} < {bound}, {axis.index}, {spares})", 0, bound.high - 1)
    elif kind in ("wrapped", "rotated") and bound is not None:
        start = axis.index + (draft.number(c, "shift", c.pick("by", [16, -16])) if kind == "rotated" else 0)
        forms = [f"({start} % {bound})", f"tl.minimum({start}, {bound} - 1)"]
        forms += [forms[0], f"tl.where({start} < {bound}, {start}, 0)"]
        index = Int(c.pick("form", forms), min(start.low, 0), bound.high - 1)
        masks *= writes or c.chance("masked too", 0.2)
    if draft.rarely(c, "int64 index", 0.1):
        index = index.spelled(f"{index}.to(tl.int64)")
    return Side(axis, index, masks, is_plain=index.text == axis.index.text)


def _lay_out(draft: Draft, c: Choices, sides: list[Side], writes: bool) -> int:
    """Gives the sides strides under which no two elements meet, unless it only reads. Returns their reach."""
    pitch = 1
    for number, side in enumerate(sides if c.chance("column major", 0.1 if writes else 0.3) else sides[::-1]):
        others = {"odd stride": 0.06 if number else 0.02, "negative stride": 0.02}
        if not writes:
            others |= {"zero stride": 0.015, "overlapping rows": 0.02 * number}
        kind = draft.mostly(c / number, "stride", "aligned", others)
        if kind == "odd stride":
            pitch += c.pick("padding", [1, 2, 4, 8, 3]) if number else 1
        elif number:
            pitch += -pitch % 16 + 16 * c.between("padding", 0, 1)
        stride = {"negative stride": -pitch, "zero stride": 0, "overlapping rows": 16}.get(kind, pitch)
        side.stride = draft.number(c / number, "stride", stride)
        pitch *= side.index.high - side.index.low + 1
    return pitch if draft.rowwise and c.chance("packed", 0.5) else pitch + -pitch % 16


def _offsets(sides: list[Side], axes: Axes) -> list[Int]:
    return [side.index.spelled(along(side.index, (side.axis,), axes)) * side.stride for side in sides]


def _pointers(c: Choices, buffer: Buffer, terms: list[Int]) -> str:
    total = sum(terms, Int.of(0))
    buffer.reach(total)
    if c.chance("one offset", 0.3):
        return f"{buffer.name} + {total}"
    return " + ".join([buffer.name, *(term.text for term in terms if term.text != "0")])


def _mask(draft: Draft, c: Choices, sides: list[Side], axes: Axes, more: list[str]) -> str:
    masks = [along(mask, (side.axis,), axes) for side in sides for mask in side.masks] + more
    if draft.rarely(c, "irregular mask", 0.06):
        masks.append(condition(draft, c / "irregular", axes))
    return " & ".join(masks)


def _skew(draft: Draft, c: Choices) -> int:
    return c.pick("skew", [1, 2, 4, 3]) if draft.misaligned or draft.rarely(c, "misaligned base", 0.05) else 0


def _input(draft: Draft, c: Choices, dtype: str) -> Buffer:
    earlier = [buffer for buffer in draft.inputs if buffer.memory.dtype == dtype]
    kind = draft.mostly(c, "input", "new", {"same argument": 0.15, "aliased inputs": 0.1} if earlier else {})
    if kind == "same argument":
        return c.among("which", earlier)
    memory = Memory(dtype) if kind == "new" else c.among("which", earlier).memory
    draft.inputs.append(draft.buffer(c, "a", memory, _skew(draft, c)))
    return draft.inputs[-1]


def load(draft: Draft, c: Choices, axes: Axes, dtype: str) -> Tile:
    if axes and draft.slab and draft.slab[0].memory.dtype == dtype and c.chance("slab", 0.4):
        with _in_order(draft):
            return draft.tile(c, f"tl.load({_in_slab(draft, c, axes)})", axes, dtype, SLAB_MOST)
    buffer = _input(draft, c, dtype)
    sides = [_side(draft, c / n, axis, writes=False) for n, axis in enumerate(axes)]
    reach = _lay_out(draft, c / "layout", sides, writes=False)
    base, is_fixed = Int.of(0), True
    free = [part for part in draft.scope.parts if all(axis.part is not part for axis in axes)]
    if free and c.chance("batched", 0.35 if axes else 0.9):
        part = c.pick("batch", free[::-1])
        base, is_fixed = part.index, not part.is_trip
        if draft.rarely(c, "loaded offset", 0.2):
            base = loaded(draft, c / "offset", base, 0, 2)
        base *= draft.number(c, "stride", min(reach, 4096) + _skew(draft, c / "batch"))
    if draft.scope.nonzero and c.chance("partial offset", 0.4):
        offset = partial.number(draft, c / "partial", c.pick("by", draft.scope.nonzero[::-1]))
        base, is_fixed = base + offset * 16, False
    pointers = _pointers(c, buffer, [base, *_offsets(sides, axes)])
    if (text := _windowed(draft, c, buffer, base, sides)) is not None:
        return draft.tile(c, text, axes, dtype, 2)
    if draft.rarely(c, "pointer from an integer", 0.02):
        cast = f"{buffer.name}.to(tl.int64).to(tl.pointer_type(tl.{dtype}))"
        pointers = pointers.replace(buffer.name, cast, 1)
    elif is_fixed and c.chance("carried pointers", 0.4):
        pointers = _carried(draft, c, buffer, base, sides, axes) or pointers
    arguments = [pointers]
    if mask := _mask(draft, c, sides, axes, []):
        fill = c.pick("fill", [1, -2]) if draft.rarely(c, "fill", 0.08) else 0
        arguments += [mask, f"{fill}.0" if "float" in dtype else str(fill)]
    if draft.rarely(c, "cache hint", 0.05):
        hints = ["cache_modifier='.cg'", "eviction_policy='evict_last'", "volatile=True"]
        arguments.append(c.pick("hint", hints))
    return draft.tile(c, f"tl.load({', '.join(arguments)})", axes, dtype, 2)


def _carried(
    draft: Draft, c: Choices, buffer: Buffer, base: Int, sides: list[Side], axes: Axes
) -> str | None:
    """Pointers that are made before a loop, and advanced at the end of each iteration."""
    moving = max(sides, key=lambda side: side.axis.depth, default=None)
    if moving is None or (loop := moving.axis.loop) is None or not moving.is_plain:
        return None
    if sum(side.axis.depth == moving.axis.depth for side in sides) > 1:
        return None
    draft.features.add("carried pointers")
    first = dataclasses.replace(moving, index=moving.index.spelled((loop.first + moving.axis.lanes).text))
    terms = _offsets([first if side is moving else side for side in sides], axes)
    name = draft.name("p")
    loop.before.append(f"{name} = {_pointers(c, buffer, [base, *terms])}")
    step = loop.step * moving.stride
    for part in [step - 16, Int.of(16)] if c.chance("two steps", 0.1) else [step]:
        loop.after.append(f"{name} += {part}")
    return name


def _window(buffer: Buffer, base: Int, sides: list[Side]) -> tuple[str, str, str] | None:
    """The first arguments of a block pointer or descriptor, its block's shape, and its starts."""
    if not sides or not all(side.is_plain and side.masks for side in sides):
        return None
    shape, strides, starts, block = (
        f"[{', '.join(map(str, column))}]"
        for column in zip(*((s.axis.bound, s.stride, s.axis.start, s.axis.size) for s in sides), strict=True)
    )
    return f"{buffer.name} + {base}, {shape}, {strides}", block, starts


def _windowed(draft: Draft, c: Choices, buffer: Buffer, base: Int, sides: list[Side]) -> str | None:
    if (window := _window(buffer, base, sides)) is None:
        return None
    matrix, block, starts = window
    checked = tuple(range(len(sides)))
    fits_tma = len(sides) == 2 and sides[1].stride.text == "1" and sides[0].stride.low > 0
    fits_tma &= base.text == "0" and buffer.offset == 0 and sides[0].stride.low % 16 == 0
    fits_tma &= all(16 <= side.axis.size <= 256 for side in sides)
    chances = {"block pointer": 0.2 * has_block_pointers(), "descriptor": 0.2 * fits_tma}
    kind = draft.mostly(c, "window", "none", chances)
    if kind == "block pointer":
        pointer = f"tl.make_block_ptr({matrix}, {starts}, {block}, {checked[::-1]})"
        return f"tl.load({pointer}, boundary_check={checked}, padding_option='zero')"
    return f"tl.make_tensor_descriptor({matrix}, {block}).load({starts})" if kind == "descriptor" else None


@contextlib.contextmanager
def _in_order(draft: Draft) -> Iterator[None]:
    """Around accesses that overlap others of the same program."""
    draft.portable &= draft.barriers
    for moment in ("before", "after"):
        if draft.barriers:
            draft.write("tl.debug_barrier()")
        if moment == "before":
            yield


def make_slab(draft: Draft, c: Choices) -> None:
    """Memory of which each program has a stretch to itself, to read and write through aliased arguments."""
    memory = Memory(draft.dtype)
    draft.slab = [draft.buffer(c / n, "slab", memory) for n in range(2)]
    draft.arguments["stretch"] = 16


def _in_slab(draft: Draft, c: Choices, axes: Axes) -> str:
    offsets, pitch = Int.of(c.pick("start", [0, 0, 64, 1])), 1
    for axis in axes if c.chance("transposed", 0.3) else axes[::-1]:
        index = axis.index if axis.loop and axis.index.low >= 0 and pitch > 1 else axis.lanes
        offsets += index.spelled(along(index, (axis,), axes)) * pitch
        pitch *= axis.size
    stretch = draft.arguments["stretch"]
    assert isinstance(stretch, int)
    draft.arguments["stretch"] = stretch = max(stretch, offsets.high + 16 - offsets.high % 16)
    program = Int.of(0)
    for part in draft.scope.parts:
        if not part.is_trip:
            program = program * (part.index.high + 1) + part.index
    buffer = c.pick("alias", draft.slab)
    buffer.reach(Int("", 0, draft.programs * stretch - 1))
    return f"{buffer.name} + {program} * stretch + {offsets}"


def store_in_slab(draft: Draft, c: Choices, tile: Tile) -> None:
    with _in_order(draft):
        draft.write(f"tl.store({_in_slab(draft, c, tile.axes)}, {tile})")


def _owned(
    draft: Draft, c: Choices, axes: Axes, always: bool, spare: float = 0
) -> tuple[list[Side], Int, list[str]]:
    """Addresses that no other program has: the sides, a scalar offset, and scalar masks.

    Unless `always`, iterations may overwrite each other, and only the first of some programs may write.
    """
    sides = [_side(draft, c / n, axis, writes=True, spare=spare) for n, axis in enumerate(axes)]
    pitch = _lay_out(draft, c / "layout", sides, writes=True)
    base, masks = Int.of(0), []
    for number, part in enumerate(draft.scope.parts):
        if part.index.high == 0 or any(axis.part is part for axis in axes):
            continue
        if pitch * part.index.high > 2**21 or (not always and draft.rarely(c / number, "one writer", 0.2)):
            masks += [f"({part.index} == 0)"] * (always or not part.is_trip)
        else:
            base += part.index * draft.number(c / number, "stride", pitch)
            pitch *= part.index.high + 1
    return sides, base, masks


def _output(draft: Draft, c: Choices, dtype: str) -> Buffer:
    return draft.buffer(c, "out", Memory(dtype), _skew(draft, c))


def store(draft: Draft, c: Choices, tile: Tile, spare: float) -> None:
    """`spare` is the chance that lanes past a bound take their indices from a table."""
    axes, buffer = tile.axes, _output(draft, c, tile.dtype)
    in_place = ELEMENTS[tile.dtype].exact >= tile.most + 2 and draft.rarely(c, "in place", 0.15)
    sides, base, masks = _owned(draft, c, axes, always=in_place, spare=spare)
    terms = [base, *_offsets(sides, axes)]
    pointers = _pointers(c, buffer, terms)
    mask = _mask(draft, c, sides, axes, masks)
    mask = mask and f", {mask}"
    if in_place:
        alias = draft.buffer(c / "alias", "alias", buffer.memory, buffer.offset)
        old = f"tl.load({_pointers(c, c.pick('through', [alias, buffer]), terms)}{mask})"
        draft.write(f"tl.store({pointers}, {tile} + {old}{mask})")
    elif (
        not masks
        and has_block_pointers()
        and (window := _window(buffer, base, sides))
        and draft.rarely(c, "block pointer", 0.15)
    ):
        matrix, block, starts = window
        checked = tuple(range(len(axes)))
        pointer = f"tl.make_block_ptr({matrix}, {starts}, {block}, {checked[::-1]})"
        draft.write(f"tl.store({pointer}, {tile}, boundary_check={checked})")
    else:
        draft.write(f"tl.store({pointers}, {tile}{mask})")


def atomic_room(draft: Draft, dtype: str, axes: Axes) -> int:
    """How large each term may be, if every lane of every program adds to one address."""
    return (ELEMENTS[dtype].exact - 2) // (
        draft.programs * draft.scope.repeats * max(shape_of(axes), default=1)
    )


def atomic(draft: Draft, c: Choices, tile: Tile, adds: bool) -> Tile | None:
    """Gives the old values, if no order of programs or threads can change them."""
    draft.features.add("atomic")
    axes, buffer = tile.axes, _output(draft, c, tile.dtype)
    kinds = ["add", "add"] * adds + ["max", "min", "xor", "or"] * (tile.dtype in ("int32", "int64"))
    if not kinds:
        return None
    if owned := c.chance("owned", 0.3):
        sides, base, masks = _owned(draft, c, axes, always=True)
    else:
        sides = [_side(draft, c / n, axis, writes=n > 0) for n, axis in enumerate(axes)]
        _lay_out(draft, c / "layout", sides, writes=True)
        base, masks = Int.of(0), []
    pointers = _pointers(c, buffer, [base, *_offsets(sides, axes)])
    mask = _mask(draft, c, sides, axes, masks)
    order = c.pick("order", ["relaxed", "acq_rel"])
    text = f"tl.atomic_{c.pick('kind', kinds)}({pointers}, {tile}, {mask or None}, sem='{order}')"
    if not owned:
        draft.write(text)
        return None
    return draft.tile(
        c, f"tl.where({mask}, {text}, {tile})" if mask else text, axes, tile.dtype, tile.most + 2
    )


def add_under_lock(draft: Draft, c: Choices, tile: Tile) -> None:
    draft.features.add("lock")
    lock, buffer = draft.buffer(c, "lock", Memory("int32", 0, 0)), _output(draft, c, tile.dtype)
    sides = [Side(axis, axis.lanes, []) for axis in tile.axes]
    _lay_out(draft, c / "layout", sides, writes=True)
    pointers = _pointers(c, buffer, _offsets(sides, tile.axes))
    with draft.block(f"while tl.atomic_cas({lock.name}, 0, 1) == 1"):
        pass
    draft.write(f"tl.store({pointers}, {tile} + tl.load({pointers}, cache_modifier='.cg'))")
    draft.write("tl.debug_barrier()")
    draft.write(f"tl.atomic_xchg({lock.name}, 0)")
