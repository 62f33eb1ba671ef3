"""One launch as a trial sees it, and the reason why there may be no trial."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any


class NotTriedError(Exception):
    """Its text says why, as the end of a sentence."""


@dataclasses.dataclass(frozen=True)
class Argument:
    """One that is neither a tuple nor a constexpr."""

    name: str
    kind: str
    """Triton's name for its type, such as "i32", "*fp16" or "tensordesc<fp16[64,64]>"."""
    value: Any

    @property
    def is_descriptor(self) -> bool:
        return self.kind.startswith("tensordesc")

    @property
    def pointer(self) -> Any:
        """The tensor behind a pointer or a descriptor. None for a number."""
        if self.is_descriptor:
            return self.value.base
        return self.value if self.kind.startswith("*") else None

    @property
    def parameters(self) -> int:
        """How many of the compiled kernel's it takes, as in src/bindings/signature.cpp."""
        return 2 + 2 * len(self.value.shape) if self.is_descriptor else 1

    @property
    def element(self) -> str:
        return self.kind.removeprefix("tensordesc<").partition("[")[0].lstrip("*k")


@dataclasses.dataclass(frozen=True)
class Launch:
    names: Sequence[str]
    signature: Sequence[Any]
    grid: tuple[int, int, int]
    stream: int | None
    """None on the host."""
    values: Sequence[Any]

    @classmethod
    def of(
        cls,
        source: Any,
        signature: Sequence[Any],
        grid: tuple[int, int, int],
        stream: int | None,
        function: Any,
        values: Sequence[Any],
    ) -> "Launch":
        """From what a launcher is given."""
        names = [name if isinstance(name, str) else f"argument {name}" for name in source.signature]
        return cls(names, signature, grid, stream if isinstance(function, int) else None, values)

    def arguments(self) -> list[Argument]:
        """In the order of the kernel's parameters."""
        found: list[Argument] = []
        self.with_values(found.append)
        return found

    def with_values(self, change: Callable[[Argument], Any]) -> "Launch":
        return dataclasses.replace(
            self, values=tuple(_changed(self.names, self.signature, self.values, change))
        )


# Not nested: a function that calls itself is a cycle, which would keep `change` and its copies alive.
def _changed(
    names: Sequence[str], kinds: Sequence[Any], values: Sequence[Any], change: Callable[[Argument], Any]
) -> Iterator[Any]:
    for name, kind, value in zip(names, kinds, values, strict=True):
        if isinstance(kind, tuple):
            yield tuple(_changed([f"{name}[{i}]" for i in range(len(kind))], kind, value, change))
        else:
            yield value if kind == "constexpr" else change(Argument(name, kind, value))
