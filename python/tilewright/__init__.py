"""Tilewright: a tile compiler that plugs into Triton.

Set `TILEWRIGHT=1`, or launch kernels inside `with tilewright.backend("native"):`.
"""

# Every `import triton` imports this package, so it must stay light.
from contextlib import AbstractContextManager as _ContextManager

from tilewright import _settings
from tilewright._errors import Error, InternalError, KernelFaultError, UnsupportedError, UserError

__version__ = "0.1.0"

__all__ = ["Error", "InternalError", "KernelFaultError", "UnsupportedError", "UserError", "backend"]


def backend(name: str) -> _ContextManager[None]:
    """Compiles and runs the Triton kernels launched inside the `with` block on the backend `name`.

    `name` is "native", "tileir", "sim", "cpu", "triton" (stock Triton) or "auto" (the fastest, by trial).
    The choice holds for the whole process, so that it reaches autograd's threads. Blocks may nest.
    """
    from tilewright._plugin.install import switch_to

    return switch_to(_settings.check_backend(name, "tilewright.backend"))
