"""One Triton launch with its right answer, taken out of the Python that surrounds it."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeVar
from unittest import mock

from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

import tilewright
from tilewright._bench.workload import Workload
from tilewright._errors import UserError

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
