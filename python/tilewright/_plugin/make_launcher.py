"""Makes the object that Triton calls at each launch."""

import warnings
from collections.abc import Callable
from typing import Any

from triton.runtime import driver

from tilewright import _C, _settings
from tilewright._errors import UserError
from tilewright._plugin import inductor_options, quick_launch, tileir
from tilewright._plugin.launcher import ON_HOST, Launcher, signature_of
from tilewright._plugin.selection import has_gpu, selection
from tilewright._plugin.stock_log import StockLauncher

_warned: set[str] = set()


def make_launcher(source: Any, metadata: Any) -> Callable[..., None]:
    _settings.anchor_paths()
    backend = getattr(metadata, "tw_backend", _settings.STOCK)
    on_host = backend in _settings.HOST_BACKENDS or (backend == "tileir" and selection.on_host())
    ordinal = ON_HOST if on_host else _current_gpu(backend)
    if backend == "tileir" and not on_host:
        tileir.check_driver()
    if backend != _settings.STOCK:
        inductor_options.check_unless_wrapped(source, metadata)
        quick_launch.install()
        launcher = _launcher_type()(source, metadata, ordinal)
        is_tried = metadata.tw_auto or (_settings.tune_plans() and backend == "native")
        if not is_tried or metadata.tw_trial or metadata.tw_denied:
            return launcher
        from tilewright._trials.router import Router

        return Router(source, metadata, signature_of(source), launcher)
    # Here rather than where it is compiled, which a warm cache skips.
    subject = getattr(metadata, "tw_untested", metadata.name)  # An untested GPU gets one for all its kernels.
    if getattr(metadata, "tw_fell_back", False) and subject not in _warned:
        _warned.add(subject)
        warnings.warn(
            f"Tilewright left {metadata.name} to stock Triton: {metadata.tw_stock_reason}", stacklevel=2
        )
    return StockLauncher(source, metadata)


def _launcher_type() -> type[Launcher]:
    if not _settings.verify():
        return Launcher
    from tilewright._trials.checked_launcher import CheckedLauncher

    return CheckedLauncher


def _current_gpu(backend: str) -> int:
    if not has_gpu():
        _C.driver_version()  # A missing driver is the likelier cause, and has its own message.
        raise UserError(
            f"the {backend} backend needs a GPU, and torch sees none. "
            "Run `tilewright doctor`, or set TILEWRIGHT=cpu or TILEWRIGHT=sim"
        )
    ordinal = driver.active.get_current_device()
    if not isinstance(ordinal, int):
        raise UserError(
            f"a kernel for the {backend} backend cannot be launched while cpu or sim is selected. "
            f'Launch it inside `with tilewright.backend("{backend}"):`'
        )
    return ordinal
