"""Writes expressions. Every value is a whole number, and small enough for its type that no sum rounds."""

import dataclasses
import math

from tilewright._fuzz import accesses, packed, partial
from tilewright._fuzz.case import ELEMENTS
from tilewright._fuzz.choices import Choices
from tilewright._fuzz.draft import Axes, Axis, Draft, Int, Loop, Tile, along, shape_of

MOST = ELEMENTS["float32"].exact
MOST_IN_FP8_SUMS = 2**13
"""Hopper sums fp8 products in fewer bits."""
LARGEST_TILE = 2**14
_EXACT_IN_TF32 = 2048


def value(draft: Draft, c: Choices, axes: Axes, budget: int) -> Tile:
    """`budget` limits the depth of the expression."""
    known = [tile for tile in draft.scope.tiles if shape_of(tile.axes) == shape_of(axes)]
    if not draft.rarely(c, "other indices", 0.3):
        known = [tile for tile in known if tile.axes == axes]
    weights = {"load": 3.0, "known": 3.0 * bool(known), "index": 0.3}
    if budget > 0:
        weights |= {"binary": 3, "unary": 0.7, "where": 1.5, "branch": 0.3, "partial": 0.5, "shift": 0.2}
        weights |= {"reduce": (3 if len(axes) < 2 else 0.3) * bool(_inner_axes(draft, axes, 1))}
        weights |= {"dot": 1.0 * bool(dot_axes(draft, axes)), "transpose": 0.5 * (len(axes) > 1)}
        weights |= {"move": (0.3 if draft.has_dots else 1.5) * bool(axes)}
        if draft.rowwise:
            weights |= {"transpose": 0, "move": 0, "branch": 0.3 * (draft.scope.axes[1] not in axes)}
    kind = c.weighted("value", weights)
    if kind == "known":
        return dataclasses.replace(c.among("which", known), axes=axes)
    if kind not in ("load", "index"):
        draft.features.add(kind)
    tile = _WRITERS[kind](draft, c / kind, axes, budget - 1)
    draft.scope.tiles.append(tile)
    return tile


def converted(draft: Draft, c: Choices, tile: Tile, dtype: str, most: int = MOST) -> Tile:
    """Folds or clamps the values if they could exceed `most`, or what `dtype` holds."""
    most = min(most, ELEMENTS[dtype].held)
    if tile.most > most:
        most = min(most, c.pick("range", [4, 16, 128]))
        wide = _cast(draft, c, tile, "float32")
        if c.chance("clamp", 0.5):
            tile = draft.tile(c, f"tl.clamp({wide}, -{most}.0, {most}.0)", tile.axes, "float32", most)
        else:
            tile = draft.tile(c, f"{wide}.to(tl.int32) % {most + 1}", tile.axes, "int32", most)
    return _cast(draft, c, tile, dtype)


def _cast(draft: Draft, c: Choices, tile: Tile, dtype: str) -> Tile:
    if tile.dtype == dtype:
        return tile
    through = ".to(tl.float32)" * ("float8" in tile.dtype + dtype and "float32" not in (tile.dtype, dtype))
    rounds = tile.most > ELEMENTS[dtype].exact > 0 and "float" in dtype
    most = 1 << (tile.most - 1).bit_length() if rounds else tile.most
    return draft.tile(c, f"{tile}{through}.to(tl.{dtype})", tile.axes, dtype, most)


def _computing_type(c: Choices, tile: Tile, most: int) -> str:
    if most <= ELEMENTS[tile.dtype].exact and not c.chance("widen", 0.3):
        return tile.dtype
    return c.weighted("wide", {"float32": 8, "int32": 2, "int64": 0.3, "float64": 0.2})


def narrower(draft: Draft, c: Choices, axes: Axes, budget: int) -> Tile:
    """A value over some of `axes`."""
    kept = tuple(axis for n, axis in enumerate(axes) if not c.chance(f"without {n}", 0.4))
    return value(draft, c, kept, budget)


def _load(draft: Draft, c: Choices, axes: Axes, _budget: int) -> Tile:
    other = c.chance("other type", 0.3)
    return accesses.load(draft, c, axes, c.pick("type", list(ELEMENTS)) if other else draft.dtype)


def _index(draft: Draft, c: Choices, axes: Axes, _budget: int) -> Tile:
    terms = [along(axis.index, (axis,), axes) + f" * {n + 1}" for n, axis in enumerate(axes)]
    return draft.tile(c, f"({' + '.join([*terms, 'tl.program_id(0)'])}) % 5 - 2", axes, "int32", 6)


def _binary(draft: Draft, c: Choices, axes: Axes, budget: int) -> Tile:
    a, b = value(draft, c / "a", axes, budget), narrower(draft, c / "b", axes, budget)
    return combined(draft, c, a, b)


def combined(draft: Draft, c: Choices, a: Tile, b: Tile) -> Tile:
    form = c.pick(
        "op", ["{} + {}", "{} * {}", "{} - {}", "{} * {}", "tl.maximum({}, {})", "tl.minimum({}, {})"]
    )
    join = math.prod if "*" in form else sum
    dtype = _computing_type(c, a, join((a.most, b.most)))
    b = converted(draft, c / "fit b", b, dtype, 1024 if "*" in form else MOST // 2)
    a = converted(draft, c / "fit a", a, dtype, MOST // max(b.most, 2) if "*" in form else MOST // 2)
    operands = [a.name, along(b, b.axes, a.axes)][:: -1 if c.chance("swap", 0.3) else 1]
    text = form.format(*operands) + (f".to(tl.{dtype})" if form.startswith("tl") else "")
    return draft.tile(c, text, a.axes, dtype, join((a.most, b.most)))


def _unary(draft: Draft, c: Choices, axes: Axes, budget: int) -> Tile:
    x = value(draft, c / "x", axes, budget)
    if c.chance("convert", 0.4):
        return converted(draft, c, x, c.pick("type", list(ELEMENTS)))
    x = converted(draft, c, x, _computing_type(c, x, x.most + 8), MOST - 8)
    forms = ["-{}", "tl.abs({})", "{} + 1"] + ["({} >> 1)", "({} & 7) - 3", "{} // 3"] * ("int" in x.dtype)
    return draft.tile(c, c.pick("op", forms).format(x), axes, x.dtype, x.most + 8)


def _alike(draft: Draft, c: Choices, a: Tile, b: Tile) -> tuple[Tile, Tile]:
    dtype = _computing_type(c, a, max(a.most, b.most))
    return converted(draft, c / "fit a", a, dtype), converted(draft, c / "fit b", b, dtype)


def _where(draft: Draft, c: Choices, axes: Axes, budget: int) -> Tile:
    return masked(draft, c, value(draft, c / "a", axes, budget), budget)


def masked(draft: Draft, c: Choices, a: Tile, budget: int) -> Tile:
    axes, test = a.axes, accesses.condition(draft, c / "test", a.axes)
    if c.chance("two tiles", 0.3):
        a, b = _alike(draft, c, a, narrower(draft, c / "b", axes, budget))
        other, most = along(b, b.axes, axes), max(a.most, b.most)
        test = f"{a} > {other}" if c.chance("by value", 0.3) else test
    else:
        a = converted(draft, c, a, _computing_type(c, a, a.most + 3), MOST - 3)
        other, most = str(c.pick("fill", [0, -3])), a.most + 3
        if a.dtype == "float32" and c.chance("added", 0.25):
            return draft.tile(c, f"{a} + tl.where({test}, 0.0, -3.0)", axes, a.dtype, most)
    sides = f"{other}, {a}" if c.chance("swap", 0.3) else f"{a}, {other}"
    return draft.tile(c, f"tl.where({test}, {sides}).to(tl.{a.dtype})", axes, a.dtype, most)


def _branch(draft: Draft, c: Choices, axes: Axes, budget: int) -> Tile:
    first = value(draft, c / "else", axes, budget)
    result = draft.tile(c, first.name, axes, first.dtype, first.most)
    with draft.block(f"if {accesses.condition(draft, c / 'test', ())}"):
        second = converted(draft, c, value(draft, c / "then", axes, budget), first.dtype)
        draft.write(f"{result} = {second}")
    result.most = max(first.most, second.most)
    return result


def _partial(draft: Draft, c: Choices, axes: Axes, budget: int) -> Tile:
    return with_partial_op(draft, c, value(draft, c / "x", axes, budget))


def with_partial_op(draft: Draft, c: Choices, x: Tile) -> Tile:
    x = converted(draft, c, x, "int32", MOST - 2)
    if c.chance("whole tile", 0.3) and not draft.rowwise:
        result = draft.tile(c, x.name, x.axes, x.dtype, x.most)
        with partial.unless_zero(draft, c / "guard"):
            draft.write(f"{result} = {x} {c.pick('op', ['//', '%'])} {draft.scope.nonzero[-1]}")
        return result
    term = draft.variable("q", Int.of(0))
    with partial.unless_zero(draft, c / "guard"):
        draft.write(f"{term} = {partial.number(draft, c, c.pick('by', draft.scope.nonzero[::-1]))}")
    return draft.tile(c, f"{x} + {term}", x.axes, x.dtype, x.most + 2)


def _shift(draft: Draft, c: Choices, axes: Axes, budget: int) -> Tile:
    """By as much as the width or more, which stock Triton leaves undefined."""
    draft.portable = False
    x = converted(draft, c, value(draft, c / "x", axes, budget), c.pick("type", ["int32", "int64"]), MOST - 4)
    by = draft.argument(c, "by", c.pick("by", [64, 65, 33, 32, 256, -1]))
    text = c.pick("op", ["{0} >> {1}", "({0} << {1}) % 4 + {0}"]).format(x, f"{by}.to(tl.{x.dtype})")
    return draft.tile(c, text, axes, x.dtype, x.most + 4)


def _inner_axes(draft: Draft, axes: Axes, least: int) -> list[Axis]:
    room = LARGEST_TILE // math.prod(shape_of(axes)) if len(axes) < 3 else 0
    candidates = draft.scope.axes[1:2] if draft.rowwise else draft.scope.axes
    return [axis for axis in candidates if axis not in axes and least <= axis.size <= room]


def _reduce(draft: Draft, c: Choices, axes: Axes, budget: int) -> Tile:
    inner = c.among("over", _inner_axes(draft, axes, 1))
    at = len(axes) - c.between("at", 0, 0 if draft.rowwise else len(axes))
    return reduced(draft, c, value(draft, c / "x", (*axes[:at], inner, *axes[at:]), budget), at)


def reduced(draft: Draft, c: Choices, x: Tile, at: int) -> Tile:
    kind = c.weighted("kind", {"sum": 5, "max": 3, "min": 1, "argmax": 0.5})
    terms = x.axes[at].size if kind == "sum" else 1
    x = converted(draft, c, x, _computing_type(c, x, x.most * terms), MOST // terms)
    dtype, most = ("int32", x.axes[at].size) if kind == "argmax" else (x.dtype, x.most * terms)
    return draft.tile(c, f"tl.{kind}({x}, {at}).to(tl.{dtype})", x.axes[:at] + x.axes[at + 1 :], dtype, most)


def _transpose(draft: Draft, c: Choices, axes: Axes, budget: int) -> Tile:
    x = value(draft, c / "x", (*axes[1:], axes[0]), budget)
    order = (len(axes) - 1, *range(len(axes) - 1))
    return draft.tile(c, f"tl.permute({x}, {order})", axes, x.dtype, x.most)


def _move(draft: Draft, c: Choices, axes: Axes, budget: int) -> Tile:
    """Ops that bring elements together other than by a reduction."""
    x = value(draft, c / "x", axes, budget)
    at, shape = c.between("at", 0, len(axes) - 1), shape_of(axes)
    size, count = shape[at], math.prod(shape)
    kind = c.pick("kind", ["scan", "scan", "reshape", "swap", "gather"] if count >= 4 else ["scan"])
    if kind == "scan":
        x = converted(draft, c, x, c.pick("type", ["float32", "int32"]), MOST // size)
        return draft.tile(
            c, f"tl.cumsum({x}, {at}, {c.chance('reverse', 0.3)})", axes, x.dtype, x.most * size
        )
    if kind == "reshape":
        rows = 1 << c.between("rows", 1, count.bit_length() - 2)
        text = f"{x}.reshape({rows}, {count // rows}).T.reshape({shape})"
    elif kind == "swap":
        text = f"tl.join(*{x}.reshape({count // 2}, 2).split()).T.reshape({shape})"
    else:
        indices = along(f"({axes[at].lanes} * 3 % {size})", (axes[at],), axes)
        text = f"tl.gather({x}, tl.broadcast_to({indices}, {shape}), {at})"
    return draft.tile(c, text, axes, x.dtype, x.most)


def dot_axes(draft: Draft, axes: Axes) -> list[Axis]:
    """Those that a dot with a result over `axes` could sum along."""
    if not draft.has_dots or len(axes) != 2 or min(shape_of(axes)) < 16:
        return []
    least = 32 if ELEMENTS[draft.dtype].bytes == 1 else 16
    most = min(LARGEST_TILE // max(shape_of(axes)), 128)
    return [axis for axis in draft.scope.axes if axis not in axes and least <= axis.size <= most]


def sum_type(draft: Draft) -> str:
    return "int32" if "int" in draft.dtype else "float32"


def _previous(draft: Draft, c: Choices, axes: Axes, loop: Loop) -> Tile:
    """What the iteration before has loaded, as in a loop that is pipelined by hand."""
    draft.features.add("carried factor")
    with draft.ahead_of(loop):
        ones = f"tl.full({shape_of(axes)}, 1, tl.float32).to(tl.{draft.dtype})"
        carried = draft.tile(c, ones, axes, draft.dtype, accesses.SLAB_MOST)
    loop.after.append(f"{carried} = {accesses.load(draft, c, axes, draft.dtype)}")
    return carried


def _factor(draft: Draft, c: Choices, axes: Axes, budget: int, most: int) -> Tile:
    known = [tile for tile in draft.scope.tiles if shape_of(tile.axes) == shape_of(axes)]
    loop = draft.scope.axes[-1].loop if draft.scope.axes[-1].depth == draft.scope.depth else None
    kinds = {"loaded": 6, "transposed": 1.5, "computed": 2.0 * (budget >= 0), "known": 0.7 * bool(known)}
    kinds["previous"] = 0.3 * draft.wildness * (loop is not None)
    kinds["packed"] = 2.5 * (draft.dtype in ("float16", "bfloat16"))
    kind = c.weighted("factor", kinds)
    if kind == "packed":
        return converted(draft, c, packed.factor(draft, c / "packed", axes), draft.dtype, most)
    if kind == "known":
        return converted(draft, c, dataclasses.replace(c.among("which", known), axes=axes), draft.dtype, most)
    if kind == "previous" and loop is not None:
        return _previous(draft, c, axes, loop)
    if kind == "computed":
        return converted(draft, c, value(draft, c / "x", axes, budget + 1), draft.dtype, most)
    x = accesses.load(draft, c, axes if kind == "loaded" else axes[::-1], draft.dtype)
    draft.scope.tiles.append(x)
    return x if kind == "loaded" else draft.tile(c, f"{x}.T", axes, x.dtype, x.most)


def product(
    draft: Draft, c: Choices, axes: Axes, inner: Axis, budget: int, room: int, a: Tile | None = None
) -> tuple[str, int]:
    """The start of a call of `tl.dot`, and a limit on its result: at most `room`, or 16 for each term."""
    draft.features.add("dot")
    most = min(max(math.isqrt(room // inner.size), accesses.SLAB_MOST), _EXACT_IN_TF32)
    most = 1 << most.bit_length() - 1
    if a is None:
        a = _factor(draft, c / "a", (axes[0], inner), budget, most)
    else:
        a = converted(draft, c / "a", a, draft.dtype, most)
    b = _factor(draft, c / "b", (inner, axes[1]), budget, most)
    small = axes[0].size * axes[1].size * inner.size <= 2**15
    precision = c.pick("precision", ["tf32", "tf32", "tf32x3", "ieee" if small else "tf32"])
    keywords = f", input_precision='{precision}'" * (draft.dtype == "float32")
    keywords += ", out_dtype=tl.int32" * (draft.dtype == "int8")
    return f"tl.dot({a}, {b}{keywords}", a.most * b.most * inner.size


def sum_limit(draft: Draft) -> int:
    return MOST_IN_FP8_SUMS if "float8" in draft.dtype else MOST


def dot(draft: Draft, c: Choices, axes: Axes, budget: int, inner: Axis | None = None) -> Tile:
    inner = inner or c.among("over", dot_axes(draft, axes))
    call, most = product(draft, c, axes, inner, budget, min(sum_limit(draft), 2**16))
    if draft.dtype == "float16" and most <= ELEMENTS["float16"].exact and c.chance("half sums", 0.2):
        return draft.tile(c, f"{call}, out_dtype=tl.float16)", axes, "float16", most)
    return draft.tile(c, f"{call})", axes, sum_type(draft), most)


_WRITERS = {
    "load": _load,
    "index": _index,
    "binary": _binary,
    "unary": _unary,
    "where": _where,
    "branch": _branch,
    "partial": _partial,
    "shift": _shift,
    "reduce": _reduce,
    "dot": dot,
    "transpose": _transpose,
    "move": _move,
}
