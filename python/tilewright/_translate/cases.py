"""Chooses launches for a kernel of which only the source is known.

Both versions get the same arguments, so these need not mean anything: any launch that compiles, stays in
bounds and writes finite numbers will do. Constants are drawn at random and repaired until the kernel lowers.
Each array then gets sizes to suit the tiles that are read from it.
"""

import dataclasses
import math
import random
from collections.abc import Collection, Mapping

from tilewright._translate.julia import ArgumentTypes, JuliaFile, Lowered
from tilewright._translate.signatures import Argument, describe, number
from tilewright._translate.translation import Kernel, Parameter

_LARGEST_ARRAY = 1 << 20
_REPAIR_STEPS = 400


@dataclasses.dataclass(frozen=True)
class Style:
    floats: str = "float32"
    sizes: str = "ragged"
    """Or "even", which the tiles divide, or "roomy", for accesses that check no bounds."""
    positive: bool = False
    integers: str = "small"
    """Or "large", or "rising" like a table of offsets."""


@dataclasses.dataclass(frozen=True)
class Case:
    kernel: Kernel
    arguments: Mapping[str, Argument]
    grid: tuple[int, ...]
    style: Style
    seed: int

    def __str__(self) -> str:
        return describe(self.arguments, self.grid)

    def types(self) -> ArgumentTypes:
        return [self.arguments[p.name].for_julia(p.role == "constant") for p in self.kernel.parameters]


class Chooser:
    """`guide` holds a Julia version of the kernel, under the name `name`."""

    def __init__(self, kernel: Kernel, guide: JuliaFile, name: str, seed: int, reverses: bool = True) -> None:
        self.random = random.Random(seed)
        self._kernel = kernel
        self._guide = guide
        self._name = name
        self._reverses = reverses
        self._lowered: dict[ArgumentTypes, Lowered] = {}
        given = kernel.signature.arguments
        self._fixed = {name: each.value for name, each in given.items() if each.value is not None}

    def numbers(self, wide: bool = False, favoured: Collection[int] = ()) -> dict[str, float]:
        """A value for each number, and a rank for each array. Tile extents differ as far as they can."""
        extents = self.random.sample([2, 4, 8, 16, 32, 64] if wide else [4, 8, 16, 32], 4)
        chosen: dict[str, float] = {}
        for parameter in self._kernel.parameters:
            if parameter.in_shape and parameter.category == "int":
                extents = extents[1:] + extents[:1]
                chosen[parameter.name] = extents[0]
            else:
                chosen[parameter.name] = self._number(parameter)
            if favoured and parameter.in_shape and self.random.random() < 0.5:
                chosen[parameter.name] = self.random.choice(sorted(favoured))
        return chosen | self._fixed

    def flipped(self, numbers: Mapping[str, float], chance: float) -> dict[str, float]:
        """The same numbers, but with other branches taken."""
        chosen = dict(numbers)
        for parameter in self._kernel.parameters:
            others = [each for each in self._choices(parameter) if each != numbers[parameter.name]]
            if others and self.random.random() < chance:
                chosen[parameter.name] = self.random.choice(others)
        return chosen | self._fixed

    def square(self, numbers: Mapping[str, float]) -> dict[str, float]:
        """Equal extents, which suit more kernels and show fewer faults."""
        return {**numbers, **dict.fromkeys(self._extent_names(), 16), **self._fixed}

    def _extent_names(self) -> list[str]:
        return [p.name for p in self._kernel.parameters if p.in_shape and p.category == "int"]

    def mirrored(self, numbers: Mapping[str, float], style: Style) -> dict[str, float]:
        """Exchanges large extents with small ones, so that an axis taken for another falls short once."""
        names = self._extent_names()
        extents = sorted({numbers[name] for name in names})
        chosen = {
            **numbers,
            **{name: extents[-1 - extents.index(numbers[name])] for name in names},
            **self._fixed,
        }
        return dict(numbers) if self.lowered(chosen, style).errors else chosen

    def _choices(self, parameter: Parameter) -> list[float]:
        if parameter.role in ("array", "list"):
            return sorted(parameter.ranks)
        if parameter.category == "bool":
            return [False, True]
        if not _is_flag(parameter):
            return []
        values = sorted({*parameter.compared_with, max(parameter.compared_with) + 1})
        return values if parameter.category == "float" else [*map(int, values)]

    def _number(self, parameter: Parameter) -> float:
        if choices := self._choices(parameter):
            return self.random.choice(choices)
        if parameter.role in ("array", "list"):
            return 1
        if parameter.category == "int" or parameter.likely_dtype.startswith("int"):
            return self.random.choice([1, 2, 2, 3, 4, 5, 16, 21, 32, 37])
        return self.random.choice([0.25, 0.375, 0.625, 0.75])

    def lowered(self, numbers: Mapping[str, float], style: Style) -> Lowered:
        types = tuple(self._case(numbers, style, {}).types())
        if types not in self._lowered:
            self._lowered[types] = self._guide.lower(self._name, types, with_ir=False)
        return self._lowered[types]

    def repaired(self, numbers: Mapping[str, float], style: Style) -> dict[str, float] | None:
        """Changes a constant at a time, and keeps each change after which no less of the kernel lowers."""
        best, reached = dict(numbers), self.lowered(numbers, style)
        free = [p for p in self._kernel.parameters if p.in_shape and p.name not in self._fixed]
        for step in range(_REPAIR_STEPS if free else 0):
            if not reached.errors or reached.errors[0].rule not in (
                "shape",
                "product",
                "accumulator",
                "axis",
            ):
                break
            trial = self.flipped(best, 0.2) if step % 8 == 7 else dict(best)
            for parameter in self.random.sample(free, min(len(free), self.random.choice([1, 1, 2]))):
                if parameter.category == "int":
                    trial[parameter.name] = 2 ** self.random.randrange(8)
            outcome = self.lowered(trial, style)
            if not outcome.errors or outcome.progress >= reached.progress:
                best, reached = trial, outcome
        return None if reached.errors else best

    def case(self, numbers: Mapping[str, float], style: Style) -> Case:
        return self._case(numbers, style, self.lowered(numbers, style).tiles)

    def _case(self, numbers: Mapping[str, float], style: Style, tiles: Mapping[int, list[int]]) -> Case:
        arguments = {}
        for index, parameter in enumerate(self._kernel.parameters):
            given = self._kernel.signature.arguments.get(parameter.name)
            if parameter.role not in ("array", "list"):
                arguments[parameter.name] = number(numbers[parameter.name])
                continue
            rank = len(given.shape) if given else int(numbers[parameter.name])
            spans = tiles.get(index, [])[:: -1 if self._reverses else 1]
            shape = _sizes(spans if len(spans) == rank else [16 if rank < 3 else 4] * rank, style)
            if given:
                shape = [size or chosen for size, chosen in zip(given.shape, shape, strict=True)]
            length = (given.length if given else 2) if parameter.role == "list" else 0
            dtype = given.dtype if given else _dtype(parameter, style)
            arguments[parameter.name] = Argument(parameter.role, dtype, tuple(shape), length=length)
        grid = self._kernel.signature.grid or ((5,), (3, 3), (3, 3, 3))[self._kernel.grid_rank - 1]
        return Case(self._kernel, arguments, grid, style, self.random.getrandbits(32))


def _is_flag(parameter: Parameter) -> bool:
    """Whether it is a number that selects a branch, like `MODE == 2`."""
    return (
        bool(parameter.compared_with)
        and not parameter.in_shape
        and max(map(abs, parameter.compared_with)) < 1000
    )


def _dtype(parameter: Parameter, style: Style) -> str:
    likely = parameter.likely_dtype
    if parameter.category == "int":
        return likely if "int" in likely else "int32"
    if parameter.category == "float" and "float" not in likely:
        return style.floats
    return likely if likely not in ("", "tfloat32") else style.floats


def _sizes(tiles: list[int], style: Style) -> list[int]:
    """Equal tiles get equal sizes, so arrays that are read together end together. Larger ones get more."""
    sizes = []
    for tile in tiles:
        whole = tile * (min(max(tile.bit_length(), 3), 6) - 1)
        rest = tile // 2 + (tile > 2) if style.sizes == "ragged" else tile
        sizes.append(6 if tile == 1 else whole + rest)
    if style.sizes == "roomy":
        least = {1: 1 << 16, 2: 256, 3: 48}.get(len(tiles), 8)
        sizes = [tile * max(6, math.ceil(least / tile)) for tile in tiles]
    while math.prod(sizes) > _LARGEST_ARRAY:
        axis = max(range(len(sizes)), key=lambda each: sizes[each] / tiles[each])
        if sizes[axis] < 2 * tiles[axis]:
            break
        sizes[axis] -= tiles[axis] * max(1, sizes[axis] // tiles[axis] // 4)
    return sizes
