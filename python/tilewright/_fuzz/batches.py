"""Places the matrices that hold a batch of rows, and plans other launches that must give the same bits."""

import dataclasses
from typing import Any

from tilewright._fuzz.case import ELEMENTS, ROWS, Argument, Case, Claim, Matrix, Pointer, Storage, Twin
from tilewright._fuzz.choices import Choices
from tilewright._fuzz.draft import Draft

FIRST_ROW = "first_row"
"""The argument that keeps a row's number the same in a launch that starts at a later row."""
_SLACK = 128
"""The most elements that a twin adds to an offset or to a pitch."""


@dataclasses.dataclass(frozen=True)
class Span:
    """The columns of some matrices. Their count and the pitch are named as arguments."""

    count: int
    bound: str
    pitch: str


class Batch:
    def __init__(self, draft: Draft, rows: int, tile_rows: int) -> None:
        self.draft, self.rows, self.tile_rows = draft, rows, tile_rows
        self.column_tiles = 1
        self.blocks: int | None = None
        """If set, this many programs walk over the tiles of rows."""
        self.options: dict[str, Any] = {}
        self.leaves_first_variant = True
        """Whether twins should. Chunks that are only forced would then be given up in all variants."""
        self.arguments: dict[str, Argument] = {ROWS: rows}
        self.storages: list[Storage] = []
        self.matrices: dict[str, Matrix] = {}
        self.claims: list[Claim] = []
        self.in_place: dict[str, str] = {}
        """For some outputs, an input that they may overwrite."""

    def argument(self, stem: str, value: Argument) -> str:
        self.arguments[name := self.draft.name(stem)] = value
        return name

    def span(self, c: Choices, count: int) -> Span:
        bound = self.argument("N", count)
        padded = c.chance("padded", 0.8 if self.tile_rows > 1 else 0.4)
        return Span(count, bound, self.argument("pitch", count + -count % 16 + 16) if padded else bound)

    def shared(self, dtype: str, size: int, fractions: bool = True) -> str:
        """An input that is the same for each row."""
        self.storages.append(Storage(dtype, size, -1, 1, fractions=fractions))
        return self.argument("w", Pointer(len(self.storages) - 1))

    def matrix(self, kind: str, dtype: str, span: Span, fractions: bool = True) -> str:
        # The second half is for a twin that keeps two matrices in one storage.
        self.storages.append(Storage(dtype, 2 * self._room(span.pitch), -1, 1, fractions=fractions))
        name = self.argument("a" if kind == "input" else "out", Pointer(len(self.storages) - 1))
        self.matrices[name] = Matrix(kind, span.count, span.pitch)
        return name

    def _room(self, pitch: str) -> int:
        elements = self.arguments[pitch]
        assert isinstance(elements, int)
        return (self.rows * (elements + _SLACK) // _SLACK + 2) * _SLACK

    def _grid(self, rows: int) -> tuple[int, int, int]:
        return self.blocks or -(-rows // self.tile_rows), self.column_tiles, 1

    def _storage(self, name: str) -> int:
        pointer = self.arguments[name]
        assert isinstance(pointer, Pointer)
        return pointer.storage

    def dtype_of(self, name: str) -> str:
        return self.storages[self._storage(name)].dtype

    def _part(self, c: Choices) -> Twin:
        first = c.between("first", 0, self.rows - 1)
        rows = 1 if c.chance("alone", 0.3) else c.between("rows", 1, self.rows - first)
        changes: dict[str, Argument] = {ROWS: rows}
        if FIRST_ROW in self.arguments:
            changes[FIRST_ROW] = first
        return Twin(f"in a batch of {rows} from row {first}", self._grid(rows), changes, first)

    def _moved(self, c: Choices) -> Twin:
        """Off 16 bytes, the kernel is not specialized on that argument in any launch."""
        odd = c.chance("odd", 0.3 if self.draft.has_dots else 0.6)
        changes: dict[str, Argument] = {}
        for name, matrix in self.matrices.items():
            storage, pitch = self._storage(name), self.arguments[matrix.pitch]
            unit = 1 if odd else 16 // ELEMENTS[self.dtype_of(name)].bytes
            changes[name] = Pointer(storage, unit * (c / name).between("skew", 0, 7))
            if matrix.pitch.startswith("pitch") and isinstance(pitch, int):
                changes[matrix.pitch] = pitch + (1 if odd else 16) * c.between("padding", 0, 3)
        return Twin("at other addresses", self._grid(self.rows), changes)

    def _aliased(self, c: Choices) -> Twin | None:
        if not self.in_place:
            return None
        output, source = c.pick("pair", list(self.in_place.items()))
        if c.chance("halves", 0.5):
            place = Pointer(self._storage(source), self._room(self.matrices[source].pitch))
            return Twin("in two halves of one storage", self._grid(self.rows), {output: place})
        return Twin("in place", self._grid(self.rows), {output: self.arguments[source]})

    def _denied(self, c: Choices) -> Twin:
        denies = c.between("which", 1, 255) if c.chance("some", 0.5) else -1
        return Twin("in a later variant", self._grid(self.rows), {}, denies=denies)

    def finish(self, c: Choices, options: dict[str, Any]) -> Case:
        twins = []
        kinds = {
            "another batch": (self._part, 0.6),
            "other addresses": (self._moved, 0.4),
            "aliased matrices": (self._aliased, 0.6 * self.leaves_first_variant),
            "denied assumptions": (self._denied, 0.5 * self.leaves_first_variant),
        }
        for feature, (plan, probability) in kinds.items():
            if c.chance(feature, probability) and (twin := plan(c / "plan" / feature)):
                self.draft.features.add(feature)
                twins.append(twin)
        body = "\n".join(self.draft.lines)
        return Case(
            f"def kernel({', '.join(self.arguments)}):\n{body}\n",
            self._grid(self.rows),
            self.storages,
            self.arguments,
            options | self.options,
            matrices=self.matrices,
            claims=self.claims,
            twins=twins,
        )
