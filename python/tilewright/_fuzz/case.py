"""A kernel with its launch: what the generator makes, the executors run, and a shrunk test holds."""

import dataclasses
import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]


@dataclasses.dataclass(frozen=True)
class Element:
    in_signature: str
    bytes: int
    exact: int
    """Arithmetic on whole numbers up to this is exact, in any order and on tensor cores too."""
    held: int
    """Whole numbers up to this convert to it alike everywhere, and stay whole."""


_MOST = 2**21
ELEMENTS = {
    "float32": Element("fp32", 4, _MOST, _MOST),
    "float16": Element("fp16", 2, 2048, 2**15),
    "bfloat16": Element("bf16", 2, 256, _MOST),
    "float64": Element("fp64", 8, _MOST, _MOST),
    "float8e4nv": Element("fp8e4nv", 1, 0, 16),
    "float8e5": Element("fp8e5", 1, 0, 8),
    "int8": Element("i8", 1, 127, 127),
    "int16": Element("i16", 2, 2**15 - 1, 2**15 - 1),
    "int32": Element("i32", 4, _MOST, _MOST),
    "int64": Element("i64", 8, _MOST, _MOST),
}

_ALIGNMENT = 256
_PERIOD = 65521


@dataclasses.dataclass(frozen=True)
class Storage:
    """Starts out holding random numbers from `low` to `high`, or each of them once if `shuffled`."""

    dtype: str
    size: int
    low: int = -2
    high: int = 2
    shuffled: bool = False
    fractions: bool = False


@dataclasses.dataclass(frozen=True)
class Pointer:
    storage: int
    offset: int = 0


Argument = int | float | Pointer
ROWS = "M"
"""The argument that counts the rows of each matrix."""


@dataclasses.dataclass(frozen=True)
class Matrix:
    kind: str
    """An "input", or an output: "exact" if all executors of one IR round it alike, "rounded" if they come
    close, and "marks" or "checksum" if they need not."""
    columns: int
    pitch: str
    """The argument that holds it."""


@dataclasses.dataclass(frozen=True)
class Claim:
    """Two outputs whose rows have the same "bits", "maximum" or "checksum", or that both have "marks"."""

    fold: str
    one: str
    other: str


@dataclasses.dataclass(frozen=True)
class Twin:
    """Another launch, on the rows from `first_row` on, that must give them the same bits."""

    change: str
    grid: tuple[int, int, int]
    arguments: dict[str, Argument]
    """Those that differ."""
    first_row: int = 0
    denies: int = 0
    tiling: tuple[str, ...] | None = None
    """If it has one of its own."""


@dataclasses.dataclass(frozen=True)
class Case:
    source: str
    """Defines `kernel`, with no decorator."""
    grid: tuple[int, int, int]
    storages: list[Storage]
    arguments: dict[str, Argument]
    options: dict[str, Any]
    unspecialized: tuple[str, ...] = ()
    """As Triton's `do_not_specialize`."""
    portable: bool = True
    """False if it leans on what Tilewright promises and stock Triton does not."""
    denies: int = 0
    """Bit n denies the nth of the first variant's assumptions, as if its guard had failed."""
    matrices: dict[str, Matrix] = dataclasses.field(default_factory=dict)
    """Only if values round: the pointer arguments that have a row for each member of the batch."""
    claims: list[Claim] = dataclasses.field(default_factory=list)
    twins: list[Twin] = dataclasses.field(default_factory=list)
    tiling: tuple[str, ...] | None = None
    """Steps such as "merge2@0", of which those that apply are taken. None leaves it to prices."""

    def launched_as(self, twin: Twin) -> "Case":
        arguments = self.arguments | twin.arguments
        tiling = self.tiling if twin.tiling is None else twin.tiling
        return dataclasses.replace(
            self, grid=twin.grid, arguments=arguments, denies=twin.denies, twins=[], tiling=tiling
        )

    def _pointer(self, name: str) -> Pointer:
        pointer = self.arguments[name]
        assert isinstance(pointer, Pointer)
        return pointer

    def dtype_of(self, name: str) -> str:
        return self.storages[self._pointer(name).storage].dtype

    def rows_of(self, memory: Bytes, name: str) -> Bytes:
        """A view of a matrix's bytes."""
        pointer, matrix, size = self._pointer(name), self.matrices[name], ELEMENTS[self.dtype_of(name)].bytes
        rows, pitch = self.arguments[ROWS], self.arguments[matrix.pitch]
        assert isinstance(rows, int) and isinstance(pitch, int)
        data = memory[self.spans()[pointer.storage]][pointer.offset * size :][: rows * pitch * size]
        return data.reshape(rows, -1)[:, : matrix.columns * size]

    def memory_for(self, twin: Twin, first: Bytes) -> Bytes:
        """`first`, with the inputs where the twin looks for them."""
        other, memory = self.launched_as(twin), aligned_copy(first)
        for name, matrix in self.matrices.items():
            if matrix.kind == "input":
                rows = other.rows_of(memory, name)
                rows[:] = self.rows_of(first, name)[twin.first_row :][: len(rows)]
        return memory

    def spans(self) -> list[slice]:
        """Where each storage lies in the memory. The gaps between them show overruns."""
        spans, start = [], _ALIGNMENT
        for storage in self.storages:
            spans.append(slice(start, start + storage.size * ELEMENTS[storage.dtype].bytes))
            start = (spans[-1].stop // _ALIGNMENT + 2) * _ALIGNMENT
        return spans

    def memory(self) -> Bytes:
        spans = self.spans()
        memory = aligned_copy(np.full(spans[-1].stop + _ALIGNMENT, 0x3C, np.uint8))
        for number, (storage, span) in enumerate(zip(self.storages, spans, strict=True)):
            if storage.shuffled:
                values = _encode(np.random.RandomState(number).permutation(storage.size), storage.dtype)
            else:
                noise = _noise(storage.dtype, storage.low, storage.high, storage.fractions)
                values = np.resize(np.roll(noise, 977 * number), storage.size)
            memory[span] = values.view(np.uint8)
        return memory

    def difference(self, wanted: Bytes, got: Bytes) -> str | None:
        """The sign of a zero is no difference, since the order of a sum may decide it."""
        if np.array_equal(wanted, got):
            return None
        outside = wanted != got
        for number, (storage, span) in enumerate(zip(self.storages, self.spans(), strict=True)):
            differs = outside[span].reshape(storage.size, -1).any(1)
            outside[span] = False
            a, b = (decode(memory[span], storage.dtype) for memory in (wanted, got))
            if (wrong := np.flatnonzero((a != b) & differs)).size:
                at = wrong[0]
                return (
                    f"{wrong.size} of {a.size} in storage {number} differ: at {at}, {b[at]} and not {a[at]}"
                )
        return f"it wrote byte {outside.argmax()}, outside every storage" if outside.any() else None


def aligned_copy(memory: Bytes) -> Bytes:
    room = np.empty(memory.size + _ALIGNMENT, np.uint8)
    copy = room[-room.ctypes.data % _ALIGNMENT :][: memory.size]
    copy[:] = memory
    return copy


@functools.lru_cache(256)
def _noise(dtype: str, low: int, high: int, fractions: bool) -> NDArray[Any]:
    # RandomState, because its stream is the same in every release of NumPy.
    random = np.random.RandomState(0)
    values = random.uniform(low, high, _PERIOD) if fractions else random.randint(low, high + 1, _PERIOD)
    return _encode(values, dtype)


def _encode(values: NDArray[Any], dtype: str) -> NDArray[Any]:
    """NumPy lacks three of the types. For small whole numbers, each is a few bits of a wider one."""
    if dtype == "bfloat16":
        return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    if dtype == "float8e5":
        return (values.astype(np.float16).view(np.uint16) >> 8).astype(np.uint8)
    if dtype == "float8e4nv":
        bits = (values / 256).astype(np.float16).view(np.uint16)
        return np.asarray(bits >> 8 & 0x80 | bits >> 7 & 0x7F, np.uint8)
    return values.astype(dtype)


def decode(data: Bytes, dtype: str) -> NDArray[Any]:
    if dtype == "bfloat16":
        return (data.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    if dtype.startswith("float8"):
        return np.where(data == 0x80, 0, data)
    return data.view(dtype)
