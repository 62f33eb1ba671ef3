"""Writes products as servers do: tables say where each group's matrices lie, and how large they are."""

import contextlib
from collections.abc import Iterator
from typing import Any

from tilewright._fuzz.case import ELEMENTS, Argument, Case, Pointer, Storage
from tilewright._fuzz.choices import Choices
from tilewright._fuzz.draft import Draft

_SLACK = 24
"""The most rows by which a table shifts a group, and the most elements by which one skews an address."""
_EXPERTS = 5


class Routed:
    """Each group has rows of its own in `a` and in `out`, and any of the experts' matrices in `b`."""

    def __init__(self, c: Choices, dtype: str, for_pairs: bool) -> None:
        """With `for_pairs`, tiles are tall and all take the same steps, so that two blocks may share them."""
        self.c, self.draft, self.for_pairs = c, Draft(c, dtype, True), for_pairs
        self.storages: list[Storage] = []
        self.arguments: dict[str, Argument] = {}
        self.lines: list[str] = []
        self.indent = 1
        self.bm, self.bn, self.bk = (
            c.pick("rows", [128, 128, 256] if for_pairs else [64, 64, 128]),
            c.pick("columns", [32, 64, 128]),
            c.pick("depth", [32, 64]),
        )
        self.groups, self.row_tiles = c.between("groups", 1, 3), c.between("row tiles", 1, 3)
        self.walk = c.weighted("walk", {"grid": 3, "loop": 3, "counter": 1})
        if for_pairs:
            self.row_tiles, self.walk = c.pick("pairs", [2, 2, 2, 4, 3]), c.pick("order", ["grid", "rows"])
        self.rows = c.weighted("which rows", {"loaded": 5, "gathered": 2, "fixed": 2})
        can_share = ELEMENTS[dtype].bytes > 1
        self.placing = c.weighted(
            "placing",
            {"apart": 4, "slices": 2 * can_share, "feedback": 4 * can_share * (self.walk == "loop")},
        )
        if self.placing == "feedback" and self.rows == "gathered":
            self.rows = "loaded"
        self.column_tiles = 1 if self.placing == "feedback" else c.between("column tiles", 1, 2)
        self.n = self.bn * self.column_tiles - c.pick("short row", [0, 16, 8, 3])
        self.k = self.bk * c.between("steps", 1, 3) - c.pick("short depth", [0, 16, 5])
        self.room = (self.row_tiles + 1) * self.bm + 2 * _SLACK
        self.pitch = 256
        """A power of two, so that an offset can wrap around to where it was."""
        self.skewed: set[str] = set()
        self.draft.features |= {
            "routed",
            f"{self.rows} rows",
            f"routed, {self.placing}",
            f"routed by {self.walk}",
        }
        self.draft.elements = (1 if for_pairs else 4) * self.bm * self.bn  # Pairs sum in tensor memory.

    def _has(self, feature: str, probability: float) -> bool:
        if has := self.c.chance(feature, probability):
            self.draft.features.add(feature)
        return has

    def _write(self, *lines: str) -> None:
        self.lines += ["    " * self.indent + line for line in lines]

    @contextlib.contextmanager
    def _under(self, head: str) -> Iterator[None]:
        self._write(head)
        self.indent += 1
        yield
        self.indent -= 1

    def _place(self, name: str, storage: Storage, offset: int = 0) -> None:
        self.storages.append(storage)
        self.arguments[name] = Pointer(len(self.storages) - 1, offset)

    def _loaded(self, name: str, low: int, high: int, at: str = "g") -> str:
        """A scalar or a tile from a table of its own."""
        dtype = self.c.pick(f"type of {name}", ["int32", "int32", "int64"])
        if self.for_pairs and name in ("expert", "page"):
            dtype = "int64"  # Its offsets then need no test.
        self._place(f"{name}_table", Storage(dtype, self.groups * self.room, low, high))
        return f"tl.load({name}_table + {at})"

    def _skew(self, name: str) -> str:
        """Elements. Half of such tables are aligned throughout."""
        return self._loaded(name, 16 if self.c.chance(f"aligned {name}", 0.5) else 0, 16)

    def _base(self, name: str, dtype: str) -> None:
        kind = (self.c / name).weighted("base", {"argument": 5, "skewed": 1, "pointer": 1.5, "promised": 1.5})
        if self.for_pairs and (name != "a" or kind != "skewed"):
            return
        if kind == "argument" or self.placing == "slices":
            return
        if name == "out" and self.rows == "gathered":
            return  # The groups' rows are interleaved, so a shift would make them overlap.
        if kind != "promised":
            self.skewed.add(name)
        self.draft.features.add("loaded offset" if kind == "skewed" else "loaded pointer")
        if kind == "skewed":
            self._write(f"{name}_base += {self._skew(f'{name}_skew')}")
            return
        step = (
            f"16 * {self._loaded(f'{name}_step', 0, 1)}" if kind == "promised" else self._skew(f"{name}_skew")
        )
        address = f"{name}.to(tl.int64) + {step} * {ELEMENTS[dtype].bytes}"
        self._write(f"{name}_base = ({address}).to(tl.pointer_type(tl.{dtype}))")
        if kind == "promised":
            self._write(f"{name}_base = tl.multiple_of({name}_base, 16)")

    def _matrices(self) -> str:
        """Gives the type of `out`. Each pointer lies within its storage, so that offsets may be negative."""
        dtype, size = self.draft.dtype, self.groups * self.room * self.pitch
        margin = 0 if self.rows != "loaded" else _SLACK * self.pitch
        self._place("b", Storage(dtype, _EXPERTS * self.pitch**2), 2 * self.pitch**2)
        if self.placing == "apart":
            stored = self.c.pick("stored", ["float16", "bfloat16", "float32"])
            self._place("a", Storage(dtype, size + _SLACK), margin)
            self._place("out", Storage(stored, size + _SLACK), margin)
            return stored
        self._place("a", Storage(dtype, 2 * size), margin)
        # A tile of results is either the next tile of `a`, or just past the last row that is read.
        distance = self.bm * self.pitch if self.placing == "feedback" else size
        self.arguments["out"] = Pointer(len(self.storages) - 1, margin + distance)
        return dtype

    def _group(self, stored: str) -> None:
        self._write("a_base, b_base, out_base = a, b, out")
        for name, dtype in (("a", self.draft.dtype), ("b", self.draft.dtype), ("out", stored)):
            self._base(name, dtype)
        most = self.row_tiles * self.bm
        if self.rows == "fixed":
            self.arguments["M"] = most - self.c.pick("short column", [0, 16, 3])
            self._write("m = M", f"start = g * {self.room}")
        else:
            shift = self._loaded("shift", -_SLACK, 0) if self.rows == "loaded" else "0"
            length = self._loaded("length", -most // 4, most)
            self._write(f"m = {length}", f"start = g * {self.room} + {shift}")
        self._write(f"expert = {self._loaded('expert', -2, 2)}")
        for name, bound in (("n", self.n), ("k", self.k)):
            self.arguments[name.upper()] = bound
            cut = (
                f" - {self.c.pick(f'unit of {name}', [16, 1])} * {self._loaded(f'{name}_cut', 0, 1)}"
                if self._has(f"loaded {name}", 0.25)
                else ""
            )
            self._write(f"{name} = {name.upper()}{cut}")

    def _indices(self) -> str:
        """Gives the mask on the rows of `a`."""
        self._write(
            f"r = i * {self.bm} + tl.arange(0, {self.bm})", f"c = j * {self.bn} + tl.arange(0, {self.bn})"
        )
        if self.rows == "gathered":
            self._place("order", Storage("int32", self.groups * self.room, shuffled=True))
            self._write("rows = tl.load(order + start + r)", "read = rows")
            return "(r < m)[:, None]"
        self._write("rows = start + r")
        far = (
            f" + {self._loaded('far', 0, 1)}.to(tl.int32) * {2**32 // self.pitch}"
            if self._has("offsets that wrap around", 0.2)
            else ""
        )
        narrow = "({}).to(tl.int32)" if far else "{}"
        if not self.for_pairs and self._has("rows wrapped by a loaded length", 0.15):
            self._write(f"read = {narrow.format('start + r % m')}{far}")
            return "True"
        self._write(f"read = {narrow.format('rows')}{far}")
        if self._has("loaded lower bound", 0.2):
            return f"((r < m) & (r - {self._loaded('lead', -8, self.bm)} >= 0))[:, None]"
        return "(r < m)[:, None]"

    def _descriptor(self, name: str, origin: str, rows: str, block_rows: int) -> bool:
        """Perhaps makes one of the matrix, whose pitch is loaded."""
        if name in self.skewed or (self.for_pairs and name == "b"):
            return False
        if not self._has(f"a descriptor of {name} with a loaded pitch", 0.3):
            return False
        pitch = f"{self.pitch} - 16 * {self._loaded(f'{name}_shortfall', 0, 2)}"
        extents = f"[({rows} + 0 * g).to(tl.int32), (k + 0 * g).to(tl.int32)]"
        shapes = f"{extents}, [{pitch}, 1], [{block_rows}, {self.bk}]"
        self._write(f"{name}_tiles = tl.make_tensor_descriptor({name}_base + {origin}, {shapes})")
        return True

    def _product(self) -> None:
        live, is_wide = self._indices(), self._has("pitch as an argument", 0.6)
        if is_wide:
            self.arguments["pitch"] = self.pitch
        pitch = "pitch" if is_wide else str(self.pitch)
        sums = "int32" if self.draft.dtype == "int8" else "float32"
        self._write(f"acc = tl.zeros(({self.bm}, {self.bn}), tl.{sums})")
        has_a = self.rows != "gathered" and self._descriptor("a", f"start * {self.pitch}", "m", self.bm)
        has_b = self._descriptor("b", f"expert * {self.pitch**2}", "n", self.bn)
        with self._under(f"for step in range(tl.cdiv(k, {self.bk})):"):
            self._write(f"d = step * {self.bk} + tl.arange(0, {self.bk})")
            mask = f"(d < k)[None, :] & {live}"
            self._write(
                f"x = a_tiles.load([(i * {self.bm}).to(tl.int32), (step * {self.bk}).to(tl.int32)])"
                if has_a
                else f"x = tl.load(a_base + read[:, None] * {pitch} + d[None, :], {mask}, 0.0)"
            )
            page = self._loaded("page", 0, 2, "g * 4 + step") if self._has("pages", 0.2) else "step"
            self._write(f"along = {page} * {self.bk} + tl.arange(0, {self.bk})")
            columns, kept = (
                ("(c % n)", "") if self._has("wrapped columns", 0.3) else ("c", " & (c < n)[None, :]")
            )
            down, across = ("1", pitch) if self.c.chance("transposed", 0.5) else (pitch, "1")
            offsets = f"expert * {self.pitch**2} + along[:, None] * {down} + {columns}[None, :] * {across}"
            self._write(
                f"y = b_tiles.load([j * {self.bn}, ({page} * {self.bk}).to(tl.int32)]).T"
                if has_b
                else f"y = tl.load(b_base + {offsets}, (d < k)[:, None]{kept}, 0.0)",
                "acc += tl.dot(x, y)",
            )
        self._write("result = acc.to(tl.float32)")
        if self._has("weighted rows", 0.4):
            self._write(f"result *= {self._loaded('weight', -2, 2, f'g * {self.room} + r')}[:, None]")
        if self.placing == "feedback":
            self._write("result = tl.clamp(result, -2.0, 2.0)")
        pointers = f"out_base + rows[:, None] * {self.pitch} + c[None, :]"
        self._write(f"tl.store({pointers}, result, (r < m)[:, None] & (c < n)[None, :])")

    def _tile(self, stored: str) -> None:
        self._group(stored)
        with contextlib.nullcontext() if self.for_pairs else self._under(f"if i * {self.bm} < m:"):
            self._product()

    def finish(self, options: dict[str, Any]) -> Case:
        stored = self._matrices()
        grid = (self.row_tiles, self.column_tiles, self.groups)
        if self.walk == "grid":
            self._write("i, j, g = tl.program_id(0), tl.program_id(1), tl.program_id(2)")
            self._tile(stored)
        elif self.walk == "rows":
            grid = (self.row_tiles * self.column_tiles, self.groups, 1)
            self.arguments["across"] = self.column_tiles
            self._write("i, j, g = tl.program_id(0) // across, tl.program_id(0) % across, tl.program_id(1)")
            self._tile(stored)
        elif self.walk == "loop":
            grid = (self.groups, self.column_tiles, 1)
            self._write("g, j = tl.program_id(0), tl.program_id(1)")
            self._group(stored)
            with self._under(f"for i in range(tl.cdiv(m, {self.bm})):"):
                self._product()
        else:
            grid = (self.c.between("blocks", 1, 3), 1, 1)
            self._place("counter", Storage("int32", 1, 0, 0))
            draw = f"tile = tl.atomic_add(counter, 1, sem={self.c.pick('order', ['relaxed', 'acq_rel'])!r})"
            self._write(draw)
            with self._under(f"while tile < {self.groups * self.row_tiles * self.column_tiles}:"):
                self._write(f"g, rest = tile % {self.groups}, tile // {self.groups}")
                self._write(f"i, j = rest % {self.row_tiles}, rest // {self.row_tiles}")
                self._tile(stored)
                self._write(draw)
        source = "\n".join([f"def kernel({', '.join(self.arguments)}):", *self.lines, ""])
        return Case(source, grid, self.storages, self.arguments, options, portable=self.placing != "feedback")
