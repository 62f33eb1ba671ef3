"""Writes a whole kernel: its grid, loops, branches and statements, and the options of its launch."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from tilewright import _C, _settings
from tilewright._fuzz import accesses, partial, rounding, tilings, values
from tilewright._fuzz.case import ELEMENTS, Case
from tilewright._fuzz.choices import Choices
from tilewright._fuzz.draft import Axes, Axis, Draft, Int, Lines, Loop, Part, Sum, Tile, along, shape_of
from tilewright._fuzz.routed import Routed
from tilewright._techniques import RETILINGS, TECHNIQUES

_FACTOR_TYPES = {"float16": 10, "bfloat16": 3, "float32": 2, "int8": 1, "float8e4nv": 1, "float8e5": 0.3}
_DEEPEST = 4
_MOST_REPEATS = 24


_PAIRED = {"tw_pair": True} | dict.fromkeys(
    ("tw_issue_all", "tw_correction", "tw_epilogue", "tw_multicast"), False
)


class Generated(NamedTuple):
    case: Case
    features: set[str]
    weight: int
    """About how many elements each thread computes, to which compile times are proportional or worse."""


def generate(c: Choices, crowded: bool = False) -> Generated:
    """If `crowded`, some grids have more programs than a GPU holds at once."""
    is_retiled = c.chance("re-tiled", 0.7)
    if c.chance("rounds", 0.2):
        batch = rounding.write(c / "rounding", crowded)
        draft = batch.draft
        case = batch.finish(c / "twins", _options(draft, c / "options", crowded))
    elif (for_pairs := _has_tensor_memory() and c.chance("for pairs", 0.12)) or c.chance("routed", 0.12):
        routed = Routed(c / "routed", c.weighted("type", _FACTOR_TYPES), for_pairs)
        options = _options(routed.draft, c / "options", crowded)
        draft, case = routed.draft, routed.finish(options | _PAIRED if for_pairs else options)
        is_retiled &= not for_pairs
    else:
        draft, case = _exact(c, crowded, is_tame=is_retiled and c.chance("tame", 0.65))
    if is_retiled:
        case = tilings.retile(case, c / "tiling", draft.has_dots)
    warps = max(case.options["num_warps"], 16 * bool(case.matrices and draft.rowwise))  # Chunks have more.
    return Generated(case, draft.features, int(draft.elements * tilings.growth(case)) // (32 * warps))


def _exact(c: Choices, crowded: bool, is_tame: bool) -> tuple[Draft, Case]:
    """Few kernels could be re-tiled in every way, unless some are tame."""
    has_dots = not c.chance("no dots", 0.15)
    dtype = (
        c.weighted("type", _FACTOR_TYPES) if has_dots else c.pick("type", ["float32"] * 4 + list(ELEMENTS))
    )
    draft = Draft(c, dtype, has_dots)
    if is_tame:
        draft.wildness = 0.05
    with _programs(draft, c / "grid", crowded) as grid:
        if draft.rarely(c, "aliased stores and loads", 0.15):
            accesses.make_slab(draft, c / "slab")
        _statements(draft, c / "before", 2, 0.18)
        if has_dots and not c.chance("no loop", 0.03):
            _accumulate(draft, c / "main", (draft.scope.axes[0], draft.scope.axes[1]))
        else:
            _store(draft, c / "main")
        _statements(draft, c / "after", 2, 0.2 if has_dots else 0.6)
    denies = c.between("denies", 1, 255) if c.chance("denied assumptions", 0.1) else 0
    return draft, dataclasses.replace(
        draft.finish(grid, _options(draft, c / "options", crowded)), denies=denies
    )


def _has_tensor_memory() -> bool:
    return _C.target_of(_settings.target()).has_tensor_memory


def _options(draft: Draft, c: Choices, crowded: bool) -> dict[str, Any]:
    warps = {4: 8, 8: 3, 2: 0.7, 1: 0.2} if draft.has_dots else {4: 4, 1: 2, 2: 2, 8: 2, 16: 0.5}
    options: dict[str, Any] = {"num_warps": c.weighted("warps", warps)}
    options["num_stages"] = c.pick("stages", [3, 2, 1, 4])
    if draft.has_dots and c.chance("roles", 0.9):
        options["tw_specialize"] = True
    often = {"chunk": 9 if draft.rowwise else 0.3, "persistent": 0.6, "copiers": 0.4, "look_ahead": 0.3}
    often |= {"load_ahead": 1.5, "more_warps": 0.15}
    often |= dict.fromkeys(RETILINGS, 0.05)
    if _has_tensor_memory() and draft.has_dots:
        often |= {"issuer": 0.5, "issue_all": 0.7, "correction": 1.0}
    for name in TECHNIQUES:
        forced = often.get(name, 0.12 * draft.has_dots)
        if (choice := c.weighted(name, {None: 1, True: forced, False: 0.04})) is not None:
            options[f"tw_{name}"] = choice
    if c.chance("frugal", 0.05):
        options["frugal"] = True
    if c.chance("older GPU", 0.04) and not crowded and "float8e4" not in draft.dtype:
        options["sm"] = 89
    return options


def _extent(draft: Draft, c: Choices, size: int, count: int) -> int:
    shorts = [0, 16, 16, 8, 3] if draft.wildness > 0.25 else [0, 16]
    short = c.pick("short", [*shorts, 1, size // 2 + 5, size - 7] if draft.rowwise else shorts)
    return max(size * count - short % size, 1)


def _bound(draft: Draft, c: Choices, size: int, count: int) -> Int:
    extent = _extent(draft, c, size, count)
    if not draft.rarely(c, "loaded bound", 0.08):
        return draft.number(c, "N", extent)
    part = next(part for part in draft.scope.parts[::-1] if not part.is_trip)
    return draft.variable("n", accesses.loaded(draft, c, part.index, max(extent - size - 3, 1), extent))


def _axis(draft: Draft, c: Choices, stem: str, start: Int, size: int, **fields: Any) -> Axis:
    index = draft.variable(stem, start + Int(f"tl.arange(0, {size})", 0, size - 1))
    draft.scope.axes.append(Axis(c.path, index, start, size, depth=draft.scope.depth, **fields))
    return draft.scope.axes[-1]


@contextlib.contextmanager
def _programs(draft: Draft, c: Choices, crowded: bool) -> Iterator[tuple[int, int, int]]:
    """Within it, a program has a tile of rows and columns in one of a batch of matrices."""
    if draft.has_dots:
        sizes = [c.weighted("rows", {64: 10, 128: 5, 16: 0.7, 32: 0.7, 256: 0.2})]
        sizes.append(c.weighted("columns", {16: 3, 32: 5, 64: 5, 128: 1.5 * (sizes[0] < 256)}))
    elif draft.rowwise:
        sizes = [c.pick("rows", [1, 1, 2, 4]), c.pick("columns", [128, 256, 512, 1024, 2048])]
    else:
        sizes = [c.pick("rows", [1, 1, 2, 4, 16, 32, 64])]
        sizes.append(min(c.pick("columns", [32, 2, 8, 64, 128, 256, 1024, 2048]), 4096 // sizes[0]))
    ni, nj = c.pick("row tiles", [1, 2, 3, 3, 4]), c.pick("column tiles", [1, 2, 2, 3])
    if sizes[0] * sizes[1] <= 2048 and c.chance("tall", 0.06):
        ni = 18
    nz = 2 if ni * nj <= 4 and c.chance("batch", 0.5) else 1
    if crowded and c.chance("crowd", 0.3):
        nz = 600 // (ni * nj)
    kind = c.weighted("order", {"axes": 6, "rows first": 2, "columns first": 1, "grouped": 1, "walked": 1})
    grid = {"axes": (ni, nj, nz), "walked": (c.between("blocks", 1, 3), 1, nz)}.get(kind, (ni * nj, 1, nz))
    with contextlib.ExitStack() as stack:
        p, i, j = "tl.program_id(0)", "tl.program_id(0)", "tl.program_id(1)"
        if kind == "walked":
            draft.features.add("loop over tiles")
            tiles = draft.number(c, "tiles", ni * nj)
            stack.enter_context(draft.block(f"for tile in range({p}, {tiles}, tl.num_programs(0))", trips=1))
            p = "tile"
        if kind == "axes":
            i = f"tl.num_programs(0) - 1 - {i}" if c.chance("backwards", 0.1) else i
        elif kind == "columns first":
            rows = draft.number(c, "rows", ni)
            i, j = f"{p} % {rows}", f"{p} // {rows}"
        elif kind == "grouped":
            rows, columns = draft.number(c, "rows", ni), draft.number(c, "columns", nj)
            first = f"{p} // (2 * {columns}) * 2"
            group = f"tl.minimum({rows} - {first}, 2)"
            i, j = f"{first} + {p} % (2 * {columns}) % {group}", f"{p} % (2 * {columns}) // {group}"
        else:
            columns = draft.number(c, "columns", nj)
            i, j = f"{p} // {columns}", f"{p} % {columns}"
        for stem, text, count in (("i", i, ni), ("j", j, nj), ("z", "tl.program_id(2)", nz)):
            draft.scope.parts.append(Part(draft.variable(stem, Int(text, 0, count - 1))))
        for stem, part, size in zip(("rows", "cols"), draft.scope.parts, sizes, strict=False):
            bound = _bound(draft, c / stem, size, part.index.high + 1)
            _axis(draft, c / stem, stem[0], part.index * size, size, bound=bound, part=part)
        if not draft.rowwise:
            size = c.pick("depth", [32, 64, 16] if draft.has_dots else [4, 2, 16, 64, 512])
            limit = _bound(draft, c / "depth", size, 1) if c.chance("ragged depth", 0.3) else None
            _axis(draft, c / "depth", "d", Int.of(0), size, bound=limit)
        yield grid


@contextlib.contextmanager
def _loop(draft: Draft, c: Choices, size: int) -> Iterator[Axis]:
    """A loop along a new axis."""
    count = c.pick("trips", [2, 1, 3, 4, 5, 7] if draft.scope.repeats == 1 else [2, 1, 3])
    bound = _bound(draft, c, size, count)
    low, high = Int.of(0), bound
    part = c.pick("follows", draft.scope.parts)
    ends = {"triangular loop": 0.2, "late start": 0.1, "loaded trips": 0.1, "empty loop": 0.02, "band": 0.03}
    kind = draft.mostly(c, "ends", "whole", ends)
    if kind == "triangular loop":
        high = Int(f"tl.minimum({bound}, {(part.index + c.between('more', 0, 1)) * size})", 0, bound.high)
    elif kind == "loaded trips":
        high = draft.variable("end", accesses.loaded(draft, c / "end", part.index, 0, count) * size)
    elif kind == "empty loop":
        high = draft.argument(c, "end", c.pick("end", [0, -size]))
    elif kind in ("late start", "band"):
        low = Int(f"({part.index} % {count + 1})", 0, min(count, part.index.high)) * size
        high = low + 2 * size if kind == "band" else high
        count = 2 if kind == "band" else count

    forms = {"counted": 0.3 / draft.wildness, "while": 0.1, "backward loop": 0.1 * (kind == "whole")}
    form = draft.mostly(c, "form", "stepped", forms)
    k, last = draft.name("k"), max(high.high - 1, low.high) // size * size
    start, first, step = Int(k, 0, last), low, Int.of(size)
    hints = f", num_stages={c.between('stages', 1, 4)}" * c.chance(
        "own stages", 0.1 if draft.has_dots else 0.4
    )
    hints += ", flatten=True" * draft.rarely(c, "flatten", 0.03)
    if draft.rarely(c, "step from an argument", 0.05) and form == "stepped":
        step = draft.argument(c, "step", size)
    if form == "while":
        draft.write(f"{k} = {low}")
        header = f"while {k} < {high}"
    elif form == "counted":
        header = f"for {k} in tl.range({low} // {size}, ({high} + {size - 1}) // {size}{hints})"
        start = Int(k, 0, last // size) * size
    elif form == "backward loop":
        first, step = Int(f"(({high} - 1) // {size} * {size})", 0, last), Int.of(-size)
        header = f"for {k} in tl.range({first}, -1, {step}{hints})"
    else:
        header = f"for {k} in tl.range({low}, {high}, {step}{hints})"
    before, outside = draft.hole(), draft.scope
    draft.features.add("loop nest" if draft.scope.in_loop else "loop")
    with draft.block(header, trips=count):
        loop = Loop(step, first, before, Lines(draft.lines.indent), outside)
        trip = Part(Int(k if form == "counted" else f"({k} // {size})", 0, last // size), is_trip=True)
        draft.scope.parts.append(trip)
        if kind in ("loaded trips", "empty loop"):
            draft.scope.nonzero.append(high)
        axis = _axis(draft, c, "ks", start, size, bound=bound, part=trip, loop=loop)
        if draft.rarely(c, "true hint", 0.1):
            draft.write(f"{axis.index} = tl.max_contiguous(tl.multiple_of({axis.index}, {size}), {size})")
        elif draft.rarely(c, "carried indices", 0.15):
            before.append(f"{(carried := draft.name('next'))} = {first + axis.lanes}")
            draft.write(f"{axis.index} = {carried}")
            loop.after.append(f"{carried} += {step}")
        yield axis
        draft.lines.items.append(loop.after)
        if form == "while":
            draft.write(f"{k} += {size}")


@contextlib.contextmanager
def _branch(draft: Draft, c: Choices) -> Iterator[None]:
    d = partial.divisor(draft, c / "divisor") if c.chance("on a divisor", 0.3) else None
    with draft.block(f"if {d} != 0" if d else f"if {accesses.condition(draft, c / 'test', ())}"):
        draft.scope.nonzero += [d] if d else []
        yield


def _some_axes(draft: Draft, c: Choices) -> Axes:
    if draft.rowwise:
        rows, columns = draft.scope.axes[:2]
        return c.pick("axes", [(columns,), (columns,), (rows, columns), (rows,)])
    rank = c.weighted("rank", {2: 6, 1: 3, 0: 0.7, 3: 0.5})
    if rank == 2 and not c.chance("any axes", 0.5):
        return draft.scope.axes[0], draft.scope.axes[1]
    axes: list[Axis] = []
    for number in range(rank):
        room = values.LARGEST_TILE // 2 // math.prod(axis.size for axis in axes)
        if fitting := [axis for axis in draft.scope.axes if axis not in axes and axis.size <= room]:
            axes.append(c.among(f"axis {number}", fitting))
    return tuple(axes)


def _statements(draft: Draft, c: Choices, most: int, probability: float) -> None:
    for number in range(most):
        if (c / number).chance("present", probability * min(2 * draft.wildness, 1.2)):
            _statement(draft, c / number)


def _statement(draft: Draft, c: Choices) -> None:
    scope = draft.scope
    nests = scope.depth < _DEEPEST and scope.repeats * 3 <= _MOST_REPEATS
    weights = {"store": 3.0, "update": 5.0 * bool(scope.sums), "value": 1.5, "atomic": 1, "barrier": 0.2}
    weights |= {"slab": 6.0 * bool(draft.slab), "early return": 2.0 * (not scope.in_loop), "lock": 0.1}
    weights |= {"if": 1.5 * nests, "accumulate": 1.5 * nests * (not draft.rowwise), "loop": 0.7 * nests}
    kind = c.weighted("statement", weights)
    c /= kind
    if kind in ("early return", "barrier", "if"):
        draft.features.add(kind)
    if kind == "store":
        _store(draft, c)
    elif kind == "update":
        _update(draft, c, c.among("which", scope.sums))
    elif kind == "value":
        values.value(draft, c, _some_axes(draft, c), 2)
    elif kind in ("atomic", "lock"):
        _add_atomically(draft, c, locks=kind == "lock")
    elif kind == "barrier":
        draft.write("tl.debug_barrier()")
    elif kind == "slab":
        _store_in_slab(draft, c)
    elif kind == "early return":
        part = c.pick("part", scope.parts).index
        index = accesses.loaded(draft, c, part, 0, 3) if c.chance("loaded", 0.3) else part
        with draft.block(f"if {index} == {c.between('equals', 1, 2)}"):
            _statements(draft, c, 1, 0.2)
            draft.write("return")
    elif kind == "if":
        with _branch(draft, c):
            _statement(draft, c / "then")
        if c.chance("else", 0.3):
            with draft.block("else"):
                _statement(draft, c / "else")
    elif kind == "accumulate":
        _accumulate(draft, c, _some_axes(draft, c))
    else:
        with _loop(draft, c, _loop_size(draft, c)):
            _statement(draft, c / "body")


def _store(draft: Draft, c: Choices, tile: Tile | None = None, spare: float = 0.05) -> None:
    tile = tile or values.value(draft, c / "x", _some_axes(draft, c), 3)
    dtype = c.weighted("type", {"float32": 5, "float16": 3, "bfloat16": 1, "same": 1, "any": 0.5})
    dtype = {"same": tile.dtype, "any": c.pick("any type", list(ELEMENTS))}.get(dtype, dtype)
    accesses.store(draft, c / "to", values.converted(draft, c, tile, dtype), spare)


def _store_in_slab(draft: Draft, c: Choices) -> None:
    tile = values.value(draft, c / "x", _some_axes(draft, c) or (draft.scope.axes[0],), 1)
    accesses.store_in_slab(draft, c, values.converted(draft, c, tile, draft.dtype, accesses.SLAB_MOST))


def _add_atomically(draft: Draft, c: Choices, locks: bool, tile: Tile | None = None) -> None:
    tile = tile or values.value(draft, c / "x", _some_axes(draft, c), 1)
    dtype = c.weighted("type", {"float32": 4, "int32": 4, "int64": 0.5, "float16": 1})
    room = accesses.atomic_room(draft, dtype, tile.axes)
    tile = values.converted(draft, c, tile, dtype, max(room, 1))
    if locks and room >= tile.most and draft.programs < 32:
        accesses.add_under_lock(draft, c, tile)
    elif old := accesses.atomic(draft, c / "to", tile, adds=room >= tile.most):
        _store(draft, c / "old", old)


def _loop_size(draft: Draft, c: Choices) -> int:
    if not draft.has_dots:
        return c.pick("step", [1, 4] if draft.rowwise else [16, 1, 4, 64, 256])
    return max(c.weighted("step", {32: 5, 64: 4, 16: 2, 128: 0.4}), 32 // ELEMENTS[draft.dtype].bytes)


def _carry(draft: Draft, c: Choices, axes: Axes) -> Sum:
    dtype = values.sum_type(draft)
    text, used = f"tl.full({shape_of(axes)}, 0, tl.{dtype})", 0
    if c.chance("first value", min(0.15, draft.wildness)):
        first = values.converted(draft, c, values.value(draft, c / "first", axes, 1), dtype, 512)
        text, used = first.name, first.most
    draft.write(f"{(name := draft.name('acc'))} = {text}")
    total = Sum(Tile(c.path, name, axes, dtype, values.sum_limit(draft)), used, draft.scope.repeats)
    draft.scope.sums.append(total)
    draft.scope.tiles.append(total.tile)
    return total


def _accumulate(draft: Draft, c: Choices, axes: Axes) -> None:
    """Variables, one or two loops that update them, and what becomes of them."""
    sums = [_carry(draft, c / 0, axes)]
    if c.chance("second", min(0.3, 2 * draft.wildness)):
        sums.append(_carry(draft, c / 1, axes[:1] if c.chance("rows", 0.6) else _some_axes(draft, c / 1)))
    size = _loop_size(draft, c)
    for number in range(1 + c.chance("again", 0.15)):
        with contextlib.ExitStack() as stack:
            if draft.scope.repeats == 1 and draft.rarely(c / f"loop {number}", "outer loop", 0.15):
                stack.enter_context(_loop(draft, c / f"outer {number}", size))
            inner = stack.enter_context(_loop(draft, c / f"loop {number}", size))
            body = c / f"body {number}"
            _statements(draft, body / "before", 1, 0.2)
            for total in sums:
                with contextlib.ExitStack() as branch:
                    own = body / sums.index(total)
                    if draft.rarely(own, "branch in loop", 0.08):
                        branch.enter_context(_branch(draft, own))
                    _update(draft, own, total, inner)
            _statements(draft, body / "after", 2, 0.15)
            if values.dot_axes(draft, axes) and draft.rarely(body, "product stored in the loop", 0.15):
                _store(
                    draft, body / "product", values.dot(draft, body / "product" / "x", axes, -1), spare=0.5
                )
            if draft.slab and body.chance("feeds back", 0.6):
                _store_in_slab(draft, body / "feedback")
    for number, total in enumerate(sums):
        draft.scope.sums.remove(total)
        total.tile.most = total.used
        _finish(draft, c / f"finish {number}", dataclasses.replace(total.tile))


def _finish(draft: Draft, c: Choices, tile: Tile) -> None:
    if draft.rarely(c, "partial op", 0.1):
        tile = values.with_partial_op(draft, c / "partial", tile)
    if c.chance("epilogue", 0.3):
        tile = values.combined(draft, c, tile, values.narrower(draft, c / "with", tile.axes, 1))
    kind = draft.mostly(c, "finish", "store", {"atomic": 0.08, "reduce": 0.08 * bool(tile.axes)})
    if kind == "atomic":
        _add_atomically(draft, c / "atomic", locks=False, tile=tile)
        return
    if kind == "reduce":
        tile = values.reduced(draft, c / "reduce", tile, c.between("axis", 0, len(tile.axes) - 1))
    _store(draft, c / "store", tile)


def _update(draft: Draft, c: Choices, total: Sum, inner: Axis | None = None) -> None:
    """Uses at most half of what is left of the variable's limit, however often it runs."""
    acc, axes = total.tile, total.tile.axes
    repeats = draft.scope.repeats // total.repeats
    room = (acc.most - total.used) // 2 // repeats
    inners = [axis for axis in values.dot_axes(draft, axes) if axis.size * accesses.SLAB_MOST**2 <= room]
    dots = (
        {
            "dot": 12.0,
            "chained dots": min(5.0, 30 * draft.wildness),
            "scaled dot": min(2.0, 10 * draft.wildness),
        }
        if inners
        else {}
    )
    kind = c.weighted("update", dots | {"add": 1, "other": 0.5})
    if c.chance("rescale", 0.4 if kind == "chained dots" else min(0.08, draft.wildness / 2)):
        sign = values.narrower(draft, c / "sign", axes[:1], 1)
        sign = values.converted(draft, c / "sign", sign, "float32")
        draft.write(f"{acc} *= tl.where({along(sign, sign.axes, axes)} > 0, -1, 1).to(tl.{acc.dtype})")
    if kind in dots:
        inner = inner if inner in inners else c.among("over", inners)
        assert inner is not None
        total.used += repeats * _add_product(draft, c, acc, inner, kind, room)
    elif room >= 4:
        x = values.converted(draft, c, values.value(draft, c / "x", axes, 2), acc.dtype, room // 2)
        forms = ["{} + {}"] if kind == "add" else ["tl.maximum({}, {})", "{1} - {0}", "{1}"]
        draft.write(f"{acc} = {c.pick('op', forms).format(acc, x)}")
        total.used += repeats * x.most


def _add_product(draft: Draft, c: Choices, acc: Tile, inner: Axis, kind: str, room: int) -> int:
    """Gives a limit on what it adds."""
    axes, a = acc.axes, None
    if kind == "chained dots" and (depths := values.dot_axes(draft, (axes[0], inner))):
        draft.features.add(kind)
        local = [axis for axis in depths if axis.part is None]
        depth = local[0] if local and not c.chance("any depth", 0.2) else c.among("depth", depths)
        a = _scores(draft, c / "scores", (axes[0], inner), depth)
    scaled = kind == "scaled dot" and room >= inner.size * 64
    call, most = values.product(draft, c, axes, inner, 0, room // (4 if scaled else 1), a)
    if scaled:
        scale = values.converted(draft, c, values.narrower(draft, c / "scale", axes, 0), acc.dtype, 4)
        draft.write(f"{acc} += {call}) * {along(scale, scale.axes, axes)}")
        return most * scale.most
    draft.write(f"{acc} += {call})" if c.chance("added", 0.3) else f"{acc} = {call}, acc={acc})")
    return most


def _scores(draft: Draft, c: Choices, axes: Axes, depth: Axis) -> Tile:
    """A product that becomes a factor, as in attention."""
    first = None
    if (loop := axes[1].loop) and depth.depth < axes[1].depth > axes[0].depth and not c.chance("late", 0.3):
        with draft.ahead_of(loop):
            first = accesses.load(draft, c / "early", (axes[0], depth), draft.dtype)
    call, most = values.product(draft, c, axes, depth, -1, values.MOST_IN_FP8_SUMS, first)
    scores = draft.tile(c, f"{call})", axes, values.sum_type(draft), most)
    if c.chance("masked", 0.6):
        scores = values.masked(draft, c / "mask", scores, 0)
    if c.chance("centred", 0.4):
        top = values.reduced(draft, c / "top", scores, 1)
        draft.scope.tiles.append(top)
        scores = values.combined(draft, c / "centre", scores, top)
    draft.scope.tiles.append(scores)
    return scores
