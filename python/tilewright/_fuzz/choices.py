"""Random choices that can be made plain one at a time, without disturbing the others."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Protocol, TypeVar

Path = tuple[str, ...]


class Named(Protocol):
    @property
    def origin(self) -> Path: ...


T = TypeVar("T")
N = TypeVar("N", bound=Named)


class Choices:
    """Each choice has a path, and is a hash of that and the seed.

    Under a path in `plain`, every choice takes its first or lowest value. So a set of paths is a smaller
    kernel, as legal as any other, and shrinking is a search for a large set that still fails.
    """

    def __init__(self, seed: int, plain: frozenset[Path] = frozenset()) -> None:
        self._seed = seed
        self._plain = plain
        self._is_plain = False
        self.path: Path = ()
        self.fancy: list[Path] = []
        """The choices, here or in any part, that did not take their first value."""

    def __truediv__(self, part: object) -> "Choices":
        child = Choices(self._seed, self._plain)
        child.path = (*self.path, str(part))
        child._is_plain = self._is_plain or child.path in self._plain
        child.fancy = self.fancy
        return child

    def _hash(self, *parts: object) -> float:
        digest = hashlib.blake2b(repr((self._seed, self.path, parts)).encode(), digest_size=6).digest()
        return int.from_bytes(digest) / 2**48

    def _fraction(self, name: str) -> float:
        return 0.0 if self._is_plain or (*self.path, name) in self._plain else self._hash(name)

    def _noted(self, name: str, index: int) -> int:
        if index > 0:
            self.fancy.append((*self.path, name))
        return index

    def chance(self, name: str, probability: float) -> bool:
        return bool(self._noted(name, self._fraction(name) > max(1 - probability, 0)))

    def between(self, name: str, low: int, high: int) -> int:
        return low + self._noted(name, int(self._fraction(name) * (high - low + 1)))

    def pick(self, name: str, options: Sequence[T]) -> T:
        return options[self.between(name, 0, len(options) - 1)]

    def weighted(self, name: str, weights: Mapping[T, float]) -> T:
        options = [option for option, weight in weights.items() if weight > 0]
        left = self._fraction(name) * sum(weights.values())
        index = 0
        while index < len(options) - 1 and (left := left - weights[options[index]]) >= 0:
            index += 1
        return options[self._noted(name, index)]

    def among(self, name: str, candidates: Sequence[N]) -> N:
        """The winner stays the same when other candidates come or go."""
        return max(candidates, key=lambda candidate: self._hash(name, candidate.origin))
