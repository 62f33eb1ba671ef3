"""How programs that were written for NVIDIA's Triton-to-TileIR bridge tell that they have it."""

import importlib.machinery
import importlib.util
import sys

import triton.backends
from triton.backends.compiler import GPUTarget

from tilewright._plugin.selection import selection

NAME = "tileir"
_MODULE = f"triton.backends.{NAME}"


class _TargetName(str):
    """Equal to "tileir" for the bridge's programs, and to "cuda" for the rest, Triton and torch included."""

    def __eq__(self, other: object) -> bool:
        return other in (NAME, "cuda") if type(other) is str else isinstance(other, _TargetName)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    def __str__(self) -> str:
        return NAME

    def __repr__(self) -> str:
        return repr(NAME)

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, ("cuda",)


_TARGET_NAME = _TargetName("cuda")


def as_seen_by_programs(target: GPUTarget) -> GPUTarget:
    """The name changes only under the bridge's own variable."""
    if selection.requested != ("ENABLE_TILE", NAME) or selection.block is not None:
        return target
    return GPUTarget(_TARGET_NAME, target.arch, target.warp_size)


def offer_module() -> None:
    """Makes `import triton.backends.tileir` succeed. It is empty, unless the real one is installed."""
    if _MODULE in sys.modules or importlib.util.find_spec(_MODULE) is not None:
        return
    module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(_MODULE, None))
    module.__doc__ = "Tilewright's tileir backend stands in for NVIDIA's Triton-to-TileIR bridge."
    sys.modules[_MODULE] = module
    setattr(triton.backends, NAME, module)
