"""Runs a user's script, and stops at each Triton launch, while its arguments are what the kernel will see."""

import contextlib
import hashlib
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy
import torch
from torch.overrides import TorchFunctionMode
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITCallable, JITFunction

import tilewright
from tilewright import _settings
from tilewright._bench.workload import Case
from tilewright._errors import UnsupportedError
from tilewright._explain.script import run_script
from tilewright._plugin.selection import has_gpu
from tilewright._study.subject import Call

Listed = dict[str, Any]
"""A kernel under one set of constants, options and types: its name, key, settings, launches and bytes."""


class _FinishedError(BaseException):
    """Passes through the script's own handlers."""


class _CudaAsCpu(TorchFunctionMode):
    """Lets a script that names the GPU run without one."""

    def __torch_function__(
        self, function: Any, _types: Any, arguments: Any = (), keywords: dict[str, Any] | None = None
    ) -> Any:
        def moved(value: Any) -> Any:
            is_card = isinstance(value, str | torch.device) and str(value).partition(":")[0] == "cuda"
            return "cpu" if is_card else value

        if function is torch.Tensor.cuda:
            return arguments[0]
        if function == torch.Tensor.is_cuda.__get__:
            return True
        return function(*map(moved, arguments), **{name: moved(v) for name, v in (keywords or {}).items()})


def _described(value: Any, is_constant: bool) -> str:
    if isinstance(value, tuple | list):
        return f"({', '.join(_described(each, is_constant) for each in value)})"
    if isinstance(value, JITCallable):
        return str(value.__name__)
    if is_constant or value is None:
        return str(getattr(value, "value", value))
    if hasattr(value, "block_shape"):
        return f"{value.base.dtype}{list(value.block_shape)}"
    return str(getattr(value, "dtype", type(value).__name__))


def _bytes(value: Any) -> int:
    if isinstance(value, tuple | list):
        return sum(map(_bytes, value))
    tensor = value if isinstance(value, torch.Tensor) else getattr(value, "base", None)
    return tensor.nbytes if isinstance(tensor, torch.Tensor) else 0


def _listed(call: Call) -> Listed:
    values = call.values()
    constants = {parameter.name for parameter in call.kernel.params if parameter.is_constexpr}
    settings = {name: _described(values[name], True) for name in values if name in constants}
    settings |= {name: _described(value, True) for name, value in call.keywords.items() if name not in values}
    types = [_described(value, False) for name, value in values.items() if name not in constants]
    dtypes = dict.fromkeys(kind.removeprefix("torch.") for kind in types if kind.startswith("torch."))
    return {
        "name": call.kernel.__name__,
        "key": hashlib.sha256(f"{call.kernel.cache_key}{settings}{types}".encode()).hexdigest()[:16],
        "settings": ", ".join([*dtypes, *(f"{name}={value}" for name, value in settings.items())]),
        "launches": 0,
        "bytes": _bytes(list(values.values())),
    }


class Script:
    """It runs on stock Triton or, without a GPU, on `cpu`. An autotuner gives its first config."""

    def __init__(self, path: str, arguments: Sequence[str], on_progress: Callable[[], object]) -> None:
        self._path, self._arguments, self._on_progress = Path(path), arguments, on_progress
        self._notes: list[str] = []
        self.backend = _settings.STOCK if has_gpu() else "cpu"

    def kernels(self) -> tuple[list[Listed], list[str]]:
        """Each with the bytes of its largest launch. Also gives what went wrong."""
        found: dict[str, Listed] = {}

        def count(call: Call) -> None:
            launch = _listed(call)
            if launch["key"] not in found:
                alike = sum(each["name"].partition(" ")[0] == launch["name"] for each in found.values())
                found[launch["key"]] = launch | {"name": launch["name"] + f" #{alike + 1}" * bool(alike)}
            kernel = found[launch["key"]]
            kernel["launches"] += 1
            kernel["bytes"] = max(kernel["bytes"], launch["bytes"])

        problem = self._run(count)
        return list(found.values()), [*dict.fromkeys(self._notes), *filter(None, [problem])]

    def visit(self, kernels: Sequence[Mapping[str, Any]], action: Callable[[str, Call], None]) -> str | None:
        """Calls `action` at the largest launch of each, and then stops. Says why if one was not reached."""
        left = {(kernel["key"], kernel["bytes"]): kernel["name"] for kernel in kernels}

        def look(call: Call) -> None:
            launch = _listed(call)
            if name := left.pop((launch["key"], launch["bytes"]), None):
                action(name, call)
            if not left:
                raise _FinishedError

        with contextlib.suppress(_FinishedError):
            return self._run(look) or "the script did not make this launch again. Its sizes must not vary"
        return None

    def _run(self, before_launch: Callable[[Call], None]) -> str | None:
        for seed in (random.seed, numpy.random.seed, torch.manual_seed):
            seed(0)
        with (
            tilewright.backend(self.backend),
            mock.patch.object(JITFunction, "run", self._watched(before_launch)),
            mock.patch.object(Autotuner, "_bench", lambda *_, **__: [0.0] * 3),
            contextlib.nullcontext() if has_gpu() else _without_a_card(),
        ):
            return run_script(self._path, self._arguments, on_cpu=not has_gpu(), then=_launch_cases)

    def _watched(self, before_launch: Callable[[Call], None]) -> Callable[..., Any]:
        run = JITFunction.run

        def watched(kernel: Any, *arguments: Any, grid: Any, warmup: bool, **keywords: Any) -> Any:
            with torch._C.DisableTorchFunction():
                call = Call(kernel, grid, arguments, keywords)
                is_captured = has_gpu() and torch.cuda.is_current_stream_capturing()
                if not (warmup or is_captured) and min(call.programs()) > 0:
                    self._on_progress()
                    before_launch(call)
                try:
                    return run(kernel, *arguments, grid=grid, warmup=warmup, **keywords)
                except UnsupportedError as error:
                    if has_gpu() or warmup:
                        raise
                    self._notes.append(f"The script went on without {kernel.__name__}'s results: {error}")
                    return None

        return watched


@contextlib.contextmanager
def _without_a_card() -> Iterator[None]:
    with mock.patch("torch.cuda.synchronize", lambda *_, **__: None), _CudaAsCpu():
        yield


def _launch_cases(names: Mapping[str, Any]) -> None:
    """Those of a workload file of `tilewright bench`."""
    cases = names.get("CASES")
    for case in cases.values() if isinstance(cases, Mapping) else ():
        if isinstance(case, Case):
            work = case.workload(small=not has_gpu(), device="cuda" if has_gpu() else "cpu")
            work.spoil_outputs()
            work.launch(**work.configs[0])
