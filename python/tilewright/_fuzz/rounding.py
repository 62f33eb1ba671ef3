"""Writes a kernel whose values round. Each row of its outputs depends on that row of its inputs alone."""

import contextlib
from collections.abc import Iterator

from tilewright._fuzz.batches import Batch, Span
from tilewright._fuzz.choices import Choices
from tilewright._fuzz.draft import Draft
from tilewright._fuzz.reals import LOWEST, Block, Real

_CROWDING = 8192
"""With this many elements for a warp, rows go in chunks unasked. Only then may a later variant do without."""


def write(c: Choices, crowded: bool) -> Batch:
    kind = c.weighted("kernel", {"whole rows": 5, "rows in a loop": 1.5, "product": 2, "attention": 2})
    has_dots = kind in ("product", "attention")
    types = (
        ["float16", "float16", "bfloat16", "float32"]
        if has_dots
        else ["float32"] * 4 + ["float16", "bfloat16"]
    )
    draft = Draft(c, c.pick("type", types), has_dots)
    draft.rowwise = kind == "whole rows"
    draft.features |= {"rounding", f"rounding in {kind}"}
    tile_rows = c.pick("rows", [64, 64, 128, 128, 16] if has_dots else [1, 1, 1, 2, 4])
    tiles = c.between("tiles", 2, 3 if has_dots or tile_rows > 1 else 5)
    if crowded and has_dots and c.chance("crowd", 0.3):
        tiles = 300
    batch = Batch(draft, tile_rows * tiles - c.pick("short", [0, 1, 16, 3]) % tile_rows, tile_rows)
    flat = tile_rows == 1 and not c.chance("matrix", 0.2)
    with contextlib.ExitStack() as stack:
        tile = "tl.program_id(0)"
        if c.chance("walked", 0.15):
            batch.blocks, header = 2, f"tl.range({tile}, tl.cdiv(M, {tile_rows}), tl.num_programs(0)"
            stages = ", num_stages=2" * c.chance("stages", 0.5)
            stack.enter_context(draft.block(f"for tile in {header}{stages})", trips=tiles))
            tile = "tile"
        draft.write(f"rows = {tile}" + f" * {tile_rows} + tl.arange(0, {tile_rows})" * (not flat))
        if kind == "whole rows":
            _whole_rows(batch, c / "rows", flat)
        elif kind == "product":
            _product(batch, c / "product")
        else:
            _running_softmax(batch, c / "loop", flat)
    return batch


def _span(batch: Batch, c: Choices, size: int, blocks: int) -> Span:
    shorts = [0, 16, 16, 3] if batch.draft.has_dots else [0, 16, 8, 4, 1, size // 2 - 5, size // 4 + 8]
    return batch.span(c, size * blocks - c.pick("short", shorts) % size)


def _whole_rows(batch: Batch, c: Choices, flat: bool) -> None:
    size = c.pick("columns", [256, 256, 128, 1024, 1024])
    if c.chance("wide", 0.45):
        batch.options["num_warps"] = warps = c.weighted("warps", {1: 6, 2: 1, 4: 0.5})
        size = max(warps * _CROWDING // batch.tile_rows, _CROWDING // 2)
    else:
        batch.leaves_first_variant = c.chance("later variants", 0.2 if flat else 0.7)
    if c.chance("unmasked", 0.15):
        span = Span(size, batch.argument("N", size), batch.argument("pitch", size + c.pick("gap", [5, 16])))
        block = Block(batch, span, size, flat=flat)
        block.mask = f"(rows < M){block.down}"
    else:
        block = Block(batch, _span(batch, c, size, 1), size, flat=flat)
    if c.chance("rotated", 0.5 * (block.span.count % 16 == 0)):
        batch.leaves_first_variant = True
        block.tiles.append(x := block.rotated(c / "rotated"))
        block.store_by_row(block.reduced(c / "rotated", x))
    x = block.tile(c / "x", 2)
    if c.chance("softmax", 0.4):
        top = block.named(c, f"tl.max({x}, -1)", x)
        x = block.named(c, f"tl.exp({x} - {top}{block.down})", exact=False)
        x = block.named(c, f"{x} * {size / 4} / tl.sum({x}, -1){block.down}", x)
    _epilogue(block, c, x)


def _epilogue(block: Block, c: Choices, x: Real) -> None:
    block.tiles.append(x)
    if c.chance("more", 0.7):
        x = block.computed(c / "more", c.pick("kind", ["fusable", "fusable", "approximate"]), x, 1)
    if block.statistics and c.chance("statistic", 0.3):
        block.store_by_row(c.among("statistic", block.statistics))
    block.observe(c / "observe", x, is_last=True)


@contextlib.contextmanager
def _blocks(batch: Batch, c: Choices, span: Span, size: int, flat: bool = False) -> Iterator[Block]:
    k, stages = (
        batch.draft.name("k"),
        f", num_stages={c.between('stages', 2, 3)}" * c.chance("own stages", 0.4),
    )
    with batch.draft.block(f"for {k} in tl.range(0, tl.cdiv({span.bound}, {size}){stages})", trips=1):
        yield Block(batch, span, size, k, flat)


def _first_factor(block: Block, c: Choices, fractions: bool) -> Real:
    matrix = block.batch.matrix("input", block.draft.dtype, block.span, fractions)
    return block.named(c, f"tl.load({block.pointers(matrix)}, {block.mask}, 0.0)")


def _second_factor(c: Choices, down: Block, across: Block, fractions: bool) -> str:
    if transposed := c.chance("transposed", 0.4):
        down, across = across, down
    batch, pitch = down.batch, across.span.count + -across.span.count % 16
    matrix = batch.shared(batch.draft.dtype, down.span.count * pitch, fractions)
    at = f"{matrix} + {down.columns}[:, None] * {batch.argument('stride', pitch)} + {across.columns}[None, :]"
    return (
        f"tl.load({at}, ({down.columns} < {down.span.bound})[:, None] & {across.inside}, 0.0)"
        + ".T" * transposed
    )


def _zeros(block: Block, c: Choices) -> Real:
    return block.named(c, f"tl.zeros({block.shape}, tl.float32)")


def _product(batch: Batch, c: Choices) -> None:
    """With whole factors the sums are exact, and all the rounding is the epilogue's."""
    size, step = c.pick("columns", [32, 64, 16, 128]), c.pick("step", [32, 64])
    fractions = c.chance("fractions", 0.5)
    batch.column_tiles = c.between("tiles", 1, 2)
    block = Block(batch, _span(batch, c / "N", size, batch.column_tiles), size, "tl.program_id(1)")
    acc, depth = _zeros(block, c), _span(batch, c / "K", step, c.between("trips", 1, 4))
    with _blocks(batch, c, depth, step) as inner:
        a, b = _first_factor(inner, c, fractions), _second_factor(c, inner, block, fractions)
        batch.draft.write(
            f"{acc} += tl.dot({a}, {b})" if c.chance("added", 0.3) else f"{acc} = tl.dot({a}, {b}, {acc})"
        )
    scale = block.scalar(c / "scale", 1.1 / depth.count**0.5)
    _epilogue(block, c, block.named(c, f"{acc} * {scale}", exact=not fractions))


def _running_softmax(batch: Batch, c: Choices, flat: bool) -> None:
    """A loop that rescales what it carries. With dots it is attention. Without, a second loop normalizes."""
    draft, fractions = batch.draft, c.chance("fractions", 0.5)
    size = c.pick("step", [32, 64] if draft.has_dots else [64, 256, 1024])
    span = _span(batch, c / "N", size, c.between("trips", 2, 4))
    width = c.pick("width", [32, 64, 16]) if draft.has_dots else size
    head = Block(batch, batch.span(c / "D", width), width, flat=flat)
    query = _first_factor(head, c, fractions) if draft.has_dots else None
    acc = _zeros(head, c)
    draft.write(f"total = tl.zeros({head.shape[:-1]}, tl.float32)")
    draft.write(f"top = total + {LOWEST}")
    with _blocks(batch, c, span, size, flat) as block:
        if query:
            scores = f"tl.dot({query}, {_second_factor(c / 'keys', head, block, fractions)})"
            x = block.named(
                c, f"{scores} * {block.scalar(c / 'scale', 1.1 / width**0.5)}", exact=not fractions
            )
        else:
            x = block.load(c)
        block.tiles.append(x)
        if c.chance("computed", 0.4 if query else 0.9):
            x = block.computed(c / "x", "fusable", x, 0)
        kept = f"{block.inside} & {block.test(c)}" if c.chance("two masks", 0.3) else block.inside
        draft.write(f"scores = tl.where({kept}, {x}, {LOWEST})")
        draft.write("higher = tl.maximum(top, tl.max(scores, -1))")
        draft.write(f"weights, fade = tl.exp(scores - higher{block.down}), tl.exp(top - higher)")
        draft.write("top, total = higher, total * fade + tl.sum(weights, -1)")
        if query:
            values = _second_factor(c / "values", block, head, True)
            draft.write(f"{acc} = tl.dot(weights.to(tl.{draft.dtype}), {values}, {acc} * fade[:, None])")
        else:
            draft.write(
                f"{acc} = {acc} * {block.scalar(c / 'decay', 0.7)} + {x} * {c.among('by', block.tiles)}"
            )
        if c.chance("observed", 0.25 if query else 0.5):
            block.observe(c / "inside", x, is_last=False)
    head.store_by_row(Real(c.path, "top", x.exact))
    if query:
        _epilogue(head, c, head.named(c, f"{acc} / total[:, None]", exact=False))
        return
    head.store(Real(c.path, acc.text, all(tile.exact for tile in (x, *block.tiles))))
    with _blocks(batch, c / "again", span, size, flat) as again:
        x = again.load(c, block.inputs[0])
        mean = f"(total * {1 / span.count} + 0.3){again.down}"
        _epilogue(again, c, again.named(c, f"({x} - top{again.down}) / {mean}", exact=False))
