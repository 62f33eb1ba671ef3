"""Our entry point in `triton.backends`, which every `import triton` loads.

Triton wants a compiler and a driver from it, and gets two that never match. The real ones replace the
"nvidia" entry instead, since Triton allows one backend for a target. An error here would break Triton for
everyone, so the variables are checked later, at the first launch.
"""

import importlib

from tilewright import _settings
from tilewright._errors import UserError
from tilewright._imports import after_import

_requested = _settings.requested_backend()


def _install() -> None:
    from tilewright._plugin.install import install_from_environment

    install_from_environment(_requested)


def refuse_a_late_variable() -> None:
    """Triton comes by here whenever it looks for a driver or a compiler. By then it is too late to switch."""
    if (
        _requested is not None
        or (late := _settings.requested_backend()) is None
        or late[1] == _settings.STOCK
    ):
        return
    from tilewright._plugin.selection import selection

    if not selection.open_blocks:
        raise UserError(
            f"{late[0]} was set after `import triton`, which is when it is read. Set it before any import, "
            "or use `with tilewright.backend(...):`. If it is meant for a child process, pass it in `env=`"
        )


if _requested or _settings.log_file():
    after_import("triton", _install)
if _settings.kernel_times_folder():
    after_import("triton", lambda: importlib.import_module("tilewright._compare.profiling").install())
