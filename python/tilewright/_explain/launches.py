"""Watches launches, and works out for each one the native variant that its arguments select."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from triton.runtime import driver
from triton.runtime.errors import OutOfResources

from tilewright import _C, _settings
from tilewright._errors import InternalError, UserError
from tilewright._explain.variant import Data, Variant
from tilewright._plugin.launcher import parameters_of
from tilewright._plugin.options import Options

# Triton's calling convention for launchers.
_GRID, _FUNCTION, _ARGUMENTS = slice(0, 3), 4, slice(9, None)


class Watcher:
    def __init__(self, overrides: Data, only: str | None, launch: bool) -> None:
        """`overrides` replace a kernel's options. `only` names a kernel. Unless `launch`, none runs."""
        self.variants: list[Variant] = []
        """Those that a launch selected, in order of first use."""
        self.names: list[str] = []
        """Every kernel that was loaded, whatever `only` says."""
        self._overrides = overrides
        self._only = only
        self._launch = launch

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        active = driver.active
        make_launcher = active.launcher_cls

        def make_watched_launcher(source: Any, metadata: Any) -> Callable[..., None]:
            launcher, kernel = make_launcher(source, metadata), _Kernel(source, metadata, self._overrides)
            self.names.append(metadata.name)

            def launch(*slots: Any) -> None:
                if min(slots[_GRID]) > 0 and self._only in (None, metadata.name):
                    self._count(kernel, slots)
                if self._launch:
                    launcher(*slots)

            return launch

        active.launcher_cls = make_watched_launcher
        try:
            yield
        finally:
            active.launcher_cls = make_launcher

    def _count(self, kernel: "_Kernel", slots: Sequence[Any]) -> None:
        grid = [int(size) for size in slots[_GRID]]
        variant = kernel.select(slots[_FUNCTION], grid, slots[_ARGUMENTS])
        if variant.launches == 0:
            variant.grid = grid
            self.variants.append(variant)
        variant.launches += 1


class _Kernel:
    """The native variants of one kernel that Triton compiled, for whichever backend."""

    def __init__(self, source: Any, metadata: Any, overrides: Data) -> None:
        self._source = source
        self._metadata = metadata
        self._overrides = overrides
        self._variants: dict[frozenset[str], tuple[Variant, _C.GuardCheck | None]] = {}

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
        if backend == "cpu":
            variant = self._compile_prepared(function.binary.decode(), denied)
        elif backend in ("native", "sim"):
            variant = self._compile_prepared(self._metadata.tw_prepared, denied)
        else:
            reason = getattr(self._metadata, "tw_stock_reason", None) or "the script chose that"
            variant = Variant(self._metadata.name, {"tw_backend": backend})
            variant.refusal = f"it ran on the {backend} backend, because {reason}"
        variant.constants = _constants(self._source)
        if variant.program is None:
            return variant, None
        return variant, _C.GuardCheck(variant.program.plan, parameters_of(self._source, self._metadata))

    def _compile_prepared(self, prepared: str, denied: frozenset[str]) -> Variant:
        fields = {field.name: getattr(self._metadata, field.name) for field in dataclasses.fields(Options)}
        warps = getattr(self._metadata, "tw_requested_warps", fields["num_warps"])
        fields |= {"tw_backend": "native", "num_warps": warps, **self._overrides}
        fields["tw_denied"] = ",".join([fields["tw_denied"], *denied])
        options = Options(**fields)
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
