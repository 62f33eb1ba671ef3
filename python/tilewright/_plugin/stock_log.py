"""Logs the launches of stock Triton's kernels, by Triton's launcher and by Inductor's static one."""

import functools
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from triton.backends.nvidia.driver import CudaLauncher

from tilewright import _C
from tilewright._plugin import log, modules
from tilewright._plugin.stages import BINARY_STAGE


class _Lines:
    def __init__(self, origin: Callable[[], log.Origin]) -> None:
        self._origin = origin
        self._heads: dict[tuple[int, str], str] = {}

    def write(self, function: int, grid: Sequence[int], stream: int) -> None:
        key = (function, _C.log_marks.get())
        if key not in self._heads:
            self._heads[key] = log.head(self._origin(), modules.on_gpu(function))
        _C.log_launch(self._heads[key], grid[0], grid[1], grid[2], stream)


class StockLauncher(CudaLauncher):
    def __init__(self, source: Any, metadata: Any) -> None:
        super().__init__(source, metadata)
        self._lines = _Lines(
            functools.partial(log.origin_of, source, metadata, metadata, (BINARY_STAGE, "cubin"))
        )

    def __call__(self, *arguments: Any) -> None:
        if _C.is_logging():
            self._lines.write(arguments[4], arguments[:3], arguments[3])
        CudaLauncher.__call__(self, *arguments)


def load_static(load: Callable[..., Any], file: str, entry: str, shared: int, ordinal: int) -> Any:
    cubin = Path(file).read_bytes()
    *module, handle, registers, spills = load(file, entry, shared, ordinal)
    function = modules.identified(handle, entry, cubin, ordinal)
    vars(function)["lines"] = _Lines(functools.partial(_origin_of_file, Path(file), entry))
    return *module, function, registers, spills


def launch_static(launch: Callable[..., Any], function: int, *arguments: Any) -> Any:
    """`arguments` are the grid's sizes, warps, shared memory, types, values, the stream, and perhaps more."""
    if _C.is_logging():
        _lines_of(function).write(function, arguments[:3], arguments[7])
    return launch(function, *arguments)


def bind_static(bind: Callable[..., Any], function: int, *details: Any) -> Any:
    """Later releases of torch bind a function once, and then call it with the grid, stream and values."""
    bound = bind(function, *details)

    def launch(*arguments: Any) -> Any:
        _lines_of(function).write(function, arguments[:3], arguments[3])
        return bound(*arguments)

    return launch if _C.is_logging() else bound


_UNKNOWN = _Lines(functools.partial(log.Origin, "(unknown)", {}, None, None))


def _lines_of(function: int) -> _Lines:
    """A kernel that was loaded before we looked leaves lines that are no evidence."""
    return getattr(function, "lines", _UNKNOWN)


def _origin_of_file(cubin: Path, entry: str) -> log.Origin:
    try:
        metadata = json.loads(cubin.with_suffix(".json").read_bytes())
    except (OSError, ValueError):  # Inductor can restore a cubin alone.
        metadata = {}
    return log.Origin(entry, metadata, str(cubin), str(cubin.with_suffix(".ttir")))
