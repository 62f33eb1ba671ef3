"""A kernel while it is being written: its lines, its arguments, and what is known of each value."""

import contextlib
import dataclasses
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from tilewright._fuzz.case import ELEMENTS, Argument, Case, Pointer, Storage
from tilewright._fuzz.choices import Choices, Path


@dataclasses.dataclass(frozen=True)
class Int:
    """An integer expression, and the range of its values in this launch."""

    text: str
    low: int
    high: int

    @staticmethod
    def of(value: "Int | int") -> "Int":
        return value if isinstance(value, Int) else Int(str(value), value, value)

    def __str__(self) -> str:
        return self.text

    def __add__(self, other: "Int | int") -> "Int":
        other = Int.of(other)
        if "0" in (self.text, other.text):
            return self if other.text == "0" else other
        return Int(f"({self} + {other})", self.low + other.low, self.high + other.high)

    def __sub__(self, other: "Int | int") -> "Int":
        other = Int.of(other)
        text = self.text if other.text == "0" else f"({self} - {other})"
        return Int(text, self.low - other.high, self.high - other.low)

    def __mul__(self, other: "Int | int") -> "Int":
        other = Int.of(other)
        if self.text == "0" or other.text == "1":
            return self
        ends = [a * b for a in (self.low, self.high) for b in (other.low, other.high)]
        return Int(f"({self} * {other})", min(ends), max(ends))

    def spelled(self, text: str) -> "Int":
        return Int(text, self.low, self.high)


@dataclasses.dataclass(frozen=True)
class Part:
    """One of the numbers that together tell programs apart, or a loop's iterations."""

    index: Int
    is_trip: bool = False


@dataclasses.dataclass
class Lines:
    """Lines of source, and places where more can be added later."""

    indent: str
    items: "list[str | Lines]" = dataclasses.field(default_factory=list)

    def append(self, line: str) -> None:
        self.items.append(self.indent + line)

    def __iter__(self) -> Iterator[str]:
        for item in self.items:
            yield from [item] if isinstance(item, str) else item


@dataclasses.dataclass
class Loop:
    step: Int
    """What its axis's start grows by."""
    first: Int
    before: "Lines"
    after: "Lines"
    outside: "Scope"


@dataclasses.dataclass(frozen=True, eq=False)
class Axis:
    """A vector of `size` consecutive indices, of which those below `bound` count."""

    origin: Path
    index: Int
    start: Int
    size: int
    bound: Int | None
    depth: int
    part: Part | None = None
    """Its indices differ wherever this does."""
    loop: Loop | None = None

    @property
    def lanes(self) -> Int:
        return Int(f"tl.arange(0, {self.size})", 0, self.size - 1)


Axes = tuple[Axis, ...]


@dataclasses.dataclass
class Tile:
    """A variable that holds whole numbers, none greater than `most` in magnitude."""

    origin: Path
    name: str
    axes: Axes
    dtype: str
    most: int

    def __str__(self) -> str:
        return self.name


@dataclasses.dataclass
class Sum:
    """A variable that loops carry. `tile.most` is its limit, of which updates so far may have `used` this."""

    tile: Tile
    used: int
    repeats: int

    @property
    def origin(self) -> Path:
        return self.tile.origin


@dataclasses.dataclass
class Memory:
    """A storage, which grows to just hold what is accessed. Addresses count from its origin."""

    dtype: str
    low: int = -2
    high: int = 2
    shuffled: bool = False
    first: int = 0
    last: int = 0


@dataclasses.dataclass
class Buffer:
    """A pointer argument."""

    origin: Path
    name: str
    memory: Memory
    offset: int

    def reach(self, offsets: Int) -> None:
        self.memory.first = min(self.memory.first, self.offset + offsets.low)
        self.memory.last = max(self.memory.last, self.offset + offsets.high)


@dataclasses.dataclass
class Scope:
    axes: list[Axis]
    parts: list[Part]
    tiles: list[Tile]
    sums: list[Sum]
    repeats: int = 1
    """How often a program may get here."""
    depth: int = 0
    in_loop: bool = False
    nonzero: list[Int] = dataclasses.field(default_factory=list)
    """Scalars that are positive wherever a program gets here, and may be 0 where it does not."""


def shape_of(axes: Axes) -> tuple[int, ...]:
    return tuple(axis.size for axis in axes)


def along(text: object, axes: Axes, among: Axes) -> str:
    """Lines up a value over `axes` with a tile over `among`."""
    if len(axes) in (0, len(among)):
        return str(text)
    return f"{text}[{', '.join(':' if axis in axes else 'None' for axis in among)}]"


class Draft:
    def __init__(self, choices: Choices, dtype: str, has_dots: bool) -> None:
        self.dtype = dtype
        """That of most inputs, and of dots' factors."""
        self.has_dots = has_dots
        self.rowwise = not has_dots and choices.chance("rowwise", 0.5)
        """Then elements meet only in reductions along the columns, as in a softmax."""
        self.misaligned = not has_dots and choices.chance("all misaligned", 0.3)
        self.wildness = choices.pick("wildness", [0.25, 0.25, 0.25, 0.5, 1, 2])
        """Scales the chance of all that makes an optimization harder. Wild kernels alone would reach few."""
        self.barriers = not choices.chance("no barriers", 0.5)
        self.portable = True
        self.elements = 0
        self.scope = Scope([], [], [], [])
        self.lines = Lines("    ")
        self.inputs: list[Buffer] = []
        self.slab: list[Buffer] = []
        self.features: set[str] = set()
        self.arguments: dict[str, int | Buffer] = {}
        self.unspecialized: list[str] = []
        self._names: Counter[str] = Counter()

    @property
    def programs(self) -> int:
        return math.prod(part.index.high + 1 for part in self.scope.parts if not part.is_trip)

    def rarely(self, choices: Choices, feature: str, probability: float) -> bool:
        if happens := choices.chance(feature, probability * self.wildness):
            self.features.add(feature)
        return happens

    def mostly(self, choices: Choices, name: str, usual: str, others: dict[str, float]) -> str:
        """`usual`, or one of the features in `others`, which gives their chances."""
        kind = choices.weighted(name, {usual: 1} | {k: p * self.wildness for k, p in others.items()})
        if kind != usual:
            self.features.add(kind)
        return kind

    def name(self, stem: str) -> str:
        self._names[stem] += 1
        return f"{stem}{self._names[stem]}"

    def write(self, line: str) -> None:
        self.lines.append(line)

    def hole(self, indent: str = "") -> Lines:
        self.lines.items.append(lines := Lines(self.lines.indent + indent))
        return lines

    @contextlib.contextmanager
    def ahead_of(self, loop: Loop) -> Iterator[None]:
        inside = self.lines, self.scope
        self.lines, self.scope = loop.before, loop.outside
        yield
        self.lines, self.scope = inside

    @contextlib.contextmanager
    def block(self, header: str, trips: int | None = None) -> Iterator[None]:
        self.write(f"{header}:")
        outer, lines = self.scope, self.lines
        self.scope = Scope(
            *([*outer.axes], [*outer.parts], [*outer.tiles], [*outer.sums]),
            outer.repeats * max(trips or 1, 1),
            outer.depth + 1,
            outer.in_loop or trips is not None,
            [*outer.nonzero],
        )
        self.lines = self.hole("    ")
        yield
        if not any(self.lines):
            self.write("pass")
        self.scope, self.lines = outer, lines

    def variable(self, stem: str, value: Int) -> Int:
        self.write(f"{(name := self.name(stem))} = {value}")
        return value.spelled(name)

    def tile(self, choices: Choices, text: str, axes: Axes, dtype: str, most: int) -> Tile:
        self.write(f"{(name := self.name('x'))} = {text}")
        self.elements += math.prod(shape_of(axes))
        return Tile(choices.path, name, axes, dtype, most)

    def number(self, choices: Choices, stem: str, value: int) -> Int:
        """An argument, or at times a literal."""
        if value == 1 or choices.chance(f"literal {stem}", 0.15):
            return Int.of(value)
        return self.argument(choices, stem, value)

    def argument(self, choices: Choices, stem: str, value: int) -> Int:
        self.arguments[name := self.name(stem)] = value
        if value == 1 or choices.chance(f"unspecialized {stem}", 0.05 * self.wildness):
            self.unspecialized.append(name)
        return Int(name, value, value)

    def buffer(self, choices: Choices, stem: str, memory: Memory, offset: int = 0) -> Buffer:
        buffer = Buffer(choices.path, self.name(stem), memory, offset)
        self.arguments[buffer.name] = buffer
        return buffer

    def finish(self, grid: tuple[int, int, int], options: dict[str, Any]) -> Case:
        body = "\n".join(self.lines)
        words = set(re.findall(r"\w+", body))
        numbers: dict[int, int] = {}
        storages: list[Storage] = []
        arguments: dict[str, Argument] = {}
        for name, value in self.arguments.items():
            if name not in words:
                continue
            if isinstance(value, int):
                arguments[name] = value
                continue
            memory = value.memory
            first = memory.first - memory.first % (16 // ELEMENTS[memory.dtype].bytes)
            if numbers.setdefault(id(memory), len(storages)) == len(storages):
                size = memory.last + 1 - first
                storages.append(Storage(memory.dtype, size, memory.low, memory.high, memory.shuffled))
            arguments[name] = Pointer(numbers[id(memory)], value.offset - first)
        unspecialized = tuple(name for name in self.unspecialized if name in words)
        source = f"def kernel({', '.join(arguments)}):\n{body}\n"
        return Case(source, grid, storages, arguments, options, unspecialized, self.portable)
