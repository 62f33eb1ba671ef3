"""Tilewright: a tile compiler that plugs into Triton.

Set `TILEWRIGHT=1`, or launch kernels inside `with tilewright.backend("native"):`.
"""

# Every `import triton` imports this package, so it must stay light.
from contextlib import AbstractContextManager as _ContextManager

from tilewright import _settings
from tilewright._errors import Error, InternalError, KernelFaultError, UnsupportedError, UserError

__version__ = "0.2.0"

__all__ = ["Error", "InternalError", "KernelFaultError", "UnsupportedError", "UserError", "backend"]

_settings.anchor_paths()


def backend(name: str) -> _ContextManager[None]:
    """Compiles and runs the Triton kernels launched inside the `with` block on the backend `name`.

    `name` is "native", "tileir", "sim", "cpu", "triton" (stock Triton) or "auto" (the fastest, by trial).
    Blocks may nest, and each thread or task may have its own. One that has none follows those of others, so
    that the choice reaches autograd's threads.
    """
    from tilewright._plugin.blocks import switch_to

    return switch_to(_settings.check_backend(name, "tilewright.backend"))
