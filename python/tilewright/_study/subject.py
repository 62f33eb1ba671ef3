"""One Triton launch with its right answer, taken out of the Python that surrounds it."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar
from unittest import mock

from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

import tilewright
from tilewright._bench import timing
from tilewright._bench.workload import Workload
from tilewright._errors import UserError
from tilewright._study.journal import WRONG, ExclusionError

Result = TypeVar("Result")


@dataclasses.dataclass
class Call:
    kernel: Any
    grid: Any
    arguments: Sequence[Any]
    keywords: dict[str, Any]

    def launch(self, **options: Any) -> Any:
        return self.kernel[self.grid](*self.arguments, **self.keywords | options)

    def compile(self, **options: Any) -> Any:
        return self.kernel.run(*self.arguments, grid=self.grid, warmup=True, **self.keywords | options)

    def values(self) -> dict[str, Any]:
        """Of the kernel's parameters, in their order."""
        named = {name: value for name, value in self.keywords.items() if name in self.kernel.arg_names}
        bound = self.kernel.signature.bind(*self.arguments, **named)
        bound.apply_defaults()
        return dict(bound.arguments)

    def programs(self) -> tuple[int, int, int]:
        sizes = [*map(int, self.grid(self.values()) if callable(self.grid) else self.grid), 1, 1]
        return sizes[0], sizes[1], sizes[2]


def capture(operator: Callable[[], Result]) -> tuple[Call, Result]:
    """Calls `operator`, but holds back its launch. An autotuner gives its first config.

    So every backend gets the same config and the same tensors, and no wrapper's time is counted.
    """
    calls = []

    def hold_back(kernel: Any, *arguments: Any, grid: Any, warmup: bool, **keywords: Any) -> None:
        calls.append(Call(kernel, grid, arguments, keywords))

    with (
        tilewright.backend("triton"),
        mock.patch.object(JITFunction, "run", hold_back),
        mock.patch.object(Autotuner, "_bench", lambda *_, **__: [0.0] * 3),
    ):
        result = operator()
    if len(calls) != 1:
        raise UserError(f"the operator makes {len(calls)} Triton launches, and a point is one launch")
    return calls[0], result


class Measurable(Protocol):
    """What a worker launches, on whichever backend is selected."""

    def description(self) -> dict[str, Any]: ...

    def reset(self) -> None:
        """Afterwards, the outputs are right only if a launch writes them."""

    def launch(self, **options: Any) -> None: ...

    def microseconds(self, launches: int, device: str, **options: Any) -> list[float]: ...

    def error(self) -> float | None:
        """The last launch's relative error, if that is measured. Raises ExclusionError if it is wrong."""


@dataclasses.dataclass
class Subject:
    name: str
    call: Call
    work: Workload
    """Holds the outputs, and checks them."""

    @classmethod
    def of(cls, name: str, call: Call, *facts: Any, **named_facts: Any) -> "Subject":
        """The facts are a Workload's, from its outputs on."""
        return cls(name, call, Workload(call.launch, [{}], *facts, **named_facts))

    def description(self) -> dict[str, Any]:
        return {"subject": self.name, "flops": self.work.flops, "bytes": self.work.bytes}

    def reset(self) -> None:
        self.work.spoil_outputs()

    def launch(self, **options: Any) -> None:
        self.call.launch(**options)

    def microseconds(self, launches: int, device: str, **options: Any) -> list[float]:
        [[turn]] = timing.race(
            [(contextlib.nullcontext, lambda: self.launch(**options))], 1, launches, device
        )
        return [1e3 * milliseconds for milliseconds in turn]

    def error(self) -> float:
        error = self.work.error_of(self.work.outputs)
        if not error < self.work.tolerance:
            raise ExclusionError(WRONG, f"a relative error of {error:.3g}, against {self.work.tolerance:g}")
        return error
