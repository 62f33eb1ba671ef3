"""Watches launches, and works out for each one the native variant that its arguments select."""

import contextlib
import dataclasses
import math
import os
import sys
import traceback
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any
from unittest import mock

from triton.runtime import driver
from triton.runtime.errors import OutOfResources

from tilewright import _C, _settings
from tilewright._cpu_benchmarks import shortened_benchmarks
from tilewright._errors import InternalError, UserError
from tilewright._explain import verdicts
from tilewright._explain.variant import Data, Variant
from tilewright._imports import after_import
from tilewright._plugin.launcher import parameters_of, signature_of
from tilewright._plugin.options import Options
from tilewright._plugin.selection import selection
from tilewright._trials.candidates import Candidates
from tilewright._trials.launch import Launch

# Triton's calling convention for launchers.
_GRID, _STREAM, _FUNCTION, _ARGUMENTS = slice(0, 3), 3, 4, slice(9, None)
_EXPLAINED = ("native", "sim", "cpu")
_PRICED_SMS = 132
_MOST_SHAPES = 32
"""A variant's launches with further shapes count as the last of these did."""
# Where Triton's autotuner and Inductor's time a config.
_TUNERS = {("triton.runtime.autotuner", "_bench"), ("torch._inductor.runtime.triton_heuristics", "bench")}


@dataclasses.dataclass(frozen=True)
class Request:
    overrides: Data
    """They replace a kernel's options."""
    only: str | None = None
    """The name of the one kernel to explain."""
    launches: bool = True
    measures: bool = False
    with_losers: bool = False
    """Whether to explain the configs that an autotuner only tries."""


class Watcher:
    def __init__(self, request: Request) -> None:
        self.variants: list[Variant] = []
        """Those that a launch selected, in order of first use."""
        self.names: list[str] = []
        """Every kernel that was loaded, whatever `only` says."""
        self._request = request
        self._is_measuring = False
        self._tried: list[float] = []
        """The predicted microseconds of the launches of the config that an autotuner is trying."""

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        active = driver.active
        make_launcher = active.launcher_cls

        def make_watched_launcher(source: Any, metadata: Any) -> Callable[..., None]:
            launcher: Callable[..., None] = make_launcher(source, metadata)
            if self._is_measuring:
                return launcher
            kernel = _Kernel(source, metadata, self._request.overrides)
            self.names.append(metadata.name)
            return lambda *slots: self._launch(kernel, launcher, slots)

        with contextlib.ExitStack() as stack:
            stack.enter_context(mock.patch.object(active, "launcher_cls", make_watched_launcher))
            if selection.on_host():
                stack.enter_context(mock.patch.object(active, "get_benchmarker", lambda: self._predict))
                stack.enter_context(_inductor_writing_triton())
                stack.enter_context(shortened_benchmarks(launches_once=True))
                # A script that sizes its grid by the SMs must get those of the card that is predicted.
                sms = os.environ.get("TILEWRIGHT_SIM_SMS") or str(_PRICED_SMS)
                stack.enter_context(mock.patch.dict(os.environ, TILEWRIGHT_SIM_SMS=sms))
            yield

    def _predict(self, call: Callable[[], object], *, quantiles: Sequence[float], **_: object) -> list[float]:
        """Stands for an autotuner's clock where there is no GPU, since the CPU's times say nothing."""
        self._tried = []
        call()
        return [sum(self._tried) / 1e3] * len(quantiles)

    def _launch(self, kernel: "_Kernel", launcher: Callable[..., None], slots: Sequence[Any]) -> None:
        grid, arguments, request = [int(size) for size in slots[_GRID]], slots[_ARGUMENTS], self._request
        is_tried = _is_tuning()
        if min(grid) > 0 and request.only in (None, kernel.name):
            if request.with_losers or not is_tried:
                self._count(kernel, launcher, grid, slots)
            if is_tried and selection.on_host():
                self._tried.append(kernel.predict(slots[_FUNCTION], grid, arguments))
        if request.launches and not (is_tried and selection.on_host()):
            launcher(*slots)

    def _count(
        self, kernel: "_Kernel", launcher: Callable[..., None], grid: list[int], slots: Sequence[Any]
    ) -> None:
        variant = kernel.select(slots[_FUNCTION], grid, slots[_ARGUMENTS])
        if variant.launches == 0:
            variant.grid = grid
            self.variants.append(variant)
        variant.launches += 1
        if variant.program is None:
            return
        verdict = kernel.judge(variant, slots[_FUNCTION], grid, slots[_ARGUMENTS])
        variant.microseconds += verdict["microseconds"]
        if self._request.measures and verdict is variant.verdict and verdict["measured"] is None:
            self._is_measuring = True
            try:
                verdict["measured"] = kernel.measure(launcher, slots)
            finally:
                self._is_measuring = False


@contextlib.contextmanager
def _inductor_writing_triton() -> Iterator[None]:
    """For CPU tensors it would write C++. Its settings take seconds to import, so this waits for that."""
    name, is_open = "torch._inductor.config", True
    with contextlib.ExitStack() as stack:
        after_import(
            name, lambda: is_open and stack.enter_context(sys.modules[name].patch(cpu_backend="triton"))
        )
        try:
            yield
        finally:
            is_open = False


def _is_tuning() -> bool:
    return any(
        (frame.f_globals.get("__name__"), frame.f_code.co_name) in _TUNERS
        for frame, _ in traceback.walk_stack(sys._getframe())
    )


class _Kernel:
    """The native variants of one kernel that Triton compiled, for whichever backend."""

    def __init__(self, source: Any, metadata: Any, overrides: Data) -> None:
        self.name: str = metadata.name
        self._source = source
        self._metadata = metadata
        self._overrides = overrides
        self._variants: dict[frozenset[str], tuple[Variant, _C.GuardCheck | None]] = {}
        self._verdicts: dict[int, dict[Hashable, Data]] = {}
        """By the variant's id, and then by shape."""

    def predict(self, function: Any, grid: list[int], arguments: Sequence[Any]) -> float:
        """Microseconds. Infinite for a config that native refuses, which an autotuner would skip."""
        try:
            return float(self._verdict(function, grid, arguments, advises=False)["microseconds"])
        except (UserError, OutOfResources):
            return math.inf

    def judge(self, variant: Variant, function: Any, grid: list[int], arguments: Sequence[Any]) -> Data:
        """The verdict on this launch, which becomes the variant's if it is the longest so far."""
        known, shape = self._verdicts.setdefault(id(variant), {}), verdicts.shape_of(grid, arguments)
        if shape not in known and len(known) == _MOST_SHAPES:
            return next(reversed(known.values()))
        if shape not in known:
            verdict = known[shape] = self._verdict(function, grid, arguments, advises=not variant.verdict)
            if variant.verdict and verdict["microseconds"] > variant.verdict["microseconds"]:
                variant.verdict = known[shape] = self._verdict(function, grid, arguments, advises=True)
            variant.verdict = variant.verdict or verdict
            variant.verdict["shapes"] = len(known)
        return known[shape]

    def measure(self, launcher: Callable[..., None], slots: Sequence[Any]) -> Data:
        x, y, z = slots[_GRID]
        launch = self._launch_of((x, y, z), slots[_STREAM], slots[_FUNCTION], slots[_ARGUMENTS])
        return verdicts.measure(Candidates(self._source, self._metadata, launcher, slots[_FUNCTION]), launch)

    def _launch_of(
        self, grid: tuple[int, int, int], stream: Any, function: Any, values: Sequence[Any]
    ) -> Launch:
        return Launch.of(self._source, signature_of(self._source), grid, stream, function, values)

    def _verdict(self, function: Any, grid: list[int], arguments: Sequence[Any], advises: bool) -> Data:
        integers = verdicts.integers_of(self._launch_of((1, 1, 1), None, function, arguments))
        options, signature = self._options(frozenset()).native(), parameters_of(self._source, self._metadata)
        verdict = _C.judge_launch(
            self._prepared(function), options, signature, grid, tuple(arguments), integers, advises
        )
        return verdict | {"grid": grid, "shapes": 1, "measured": None}

    def _prepared(self, function: Any) -> str:
        if self._metadata.tw_backend not in _EXPLAINED:
            raise UserError(f"it ran on the {self._metadata.tw_backend} backend")
        return str(
            function.binary.decode() if self._metadata.tw_backend == "cpu" else self._metadata.tw_prepared
        )

    def select(self, function: Any, grid: list[int], arguments: Sequence[Any]) -> Variant:
        """The launcher's own search: deny what failed, until a variant's guards all hold."""
        denied: frozenset[str] = frozenset()
        failed: list[Data] = []
        while True:
            if denied not in self._variants:
                self._variants[denied] = self._compile(function, denied)
            variant, check = self._variants[denied]
            failing = check.failed(grid, tuple(arguments)) if check else []
            if not failing:
                variant.failed_guards += [guard for guard in failed if guard not in variant.failed_guards]
                return variant
            failed += failing
            assumptions = {guard["assumption"] for guard in failing}
            if assumptions <= denied:
                raise InternalError(f"{variant.name} still assumes {min(assumptions)}, which was denied")
            denied |= assumptions

    def _compile(self, function: Any, denied: frozenset[str]) -> tuple[Variant, _C.GuardCheck | None]:
        backend = getattr(self._metadata, "tw_backend", _settings.STOCK)
        if backend in _EXPLAINED:
            variant = self._compile_prepared(self._prepared(function), denied)
        else:
            reason = getattr(self._metadata, "tw_stock_reason", None) or "the script chose that"
            variant = Variant(self._metadata.name, {"tw_backend": backend})
            variant.refusal = f"it ran on the {backend} backend, because {reason}"
        variant.constants = _constants(self._source)
        if variant.program is None:
            return variant, None
        return variant, _C.GuardCheck(variant.program.plan, parameters_of(self._source, self._metadata))

    def _options(self, denied: frozenset[str]) -> Options:
        fields = {field.name: getattr(self._metadata, field.name) for field in dataclasses.fields(Options)}
        warps = getattr(self._metadata, "tw_requested_warps", fields["num_warps"])
        fields |= {"tw_backend": "native", "num_warps": warps, **self._overrides}
        fields["tw_denied"] = ",".join([fields["tw_denied"], *denied])
        return Options(**fields)

    def _compile_prepared(self, prepared: str, denied: frozenset[str]) -> Variant:
        options = self._options(denied)
        variant = Variant.of(self._metadata.name, options)
        try:
            variant.compile(prepared, options)
        except (UserError, OutOfResources) as refusal:  # An autotuner would go on to its next config.
            variant.refusal = str(refusal)
        return variant


def _constants(source: Any) -> dict[str, str]:
    """The constexpr arguments, and the integers that Triton specialized because they were 1."""
    return {
        source.fn.arg_names[path[0]] + "".join(f"[{i}]" for i in path[1:]): str(
            getattr(value, "value", value)
        )
        for path, value in getattr(source, "constants", {}).items()
    }
