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


_static_kernels: dict[int, _Lines] = {}


def load_static(load: Callable[..., Any], file: str, entry: str, shared: int, ordinal: int) -> Any:
    cubin = Path(file).read_bytes()
    loaded = load(file, entry, shared, ordinal)
    function = loaded[-3]  # Registers and spills follow it.
    modules.note(function, entry, cubin, ordinal)
    _static_kernels[function] = _Lines(functools.partial(_origin_of_file, Path(file), entry))
    return loaded


def launch_static(launch: Callable[..., Any], function: int, *arguments: Any) -> Any:
    """`arguments` start with the grid and end with the stream."""
    if _C.is_logging():
        if function not in _static_kernels:
            _static_kernels[function] = _Lines(functools.partial(log.Origin, "(unknown)", {}, None, None))
        _static_kernels[function].write(function, arguments[:3], arguments[-1])
    return launch(function, *arguments)


def _origin_of_file(cubin: Path, entry: str) -> log.Origin:
    try:
        metadata = json.loads(cubin.with_suffix(".json").read_bytes())
    except (OSError, ValueError):  # Inductor can restore a cubin alone.
        metadata = {}
    return log.Origin(entry, metadata, str(cubin), str(cubin.with_suffix(".ttir")))
