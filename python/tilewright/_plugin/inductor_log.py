"""Lets the log see Inductor's own launches of stock kernels, which never pass Triton's driver."""

import functools
import importlib
import sys
from typing import Any

from tilewright._imports import after_import
from tilewright._plugin.patches import INDUCTOR_LOG


def watch_static_launcher() -> None:
    after_import("torch", _replace_static_launcher)


def _replace_static_launcher() -> None:
    extension: Any = sys.modules["torch"]._C
    theirs: Any = getattr(extension, "_StaticCudaLauncher", None)
    if theirs is None or hasattr(theirs, "_tw_watched") or not INDUCTOR_LOG.is_on:
        return

    def through(hook: str, original: Any) -> Any:
        """That module loads the extension, so it waits for a first call."""
        find = functools.cache(lambda: getattr(importlib.import_module("tilewright._plugin.stock_log"), hook))
        return lambda *arguments: find()(original, *arguments)

    class Watched(metaclass=_Forwarding):
        _tw_watched = theirs
        _load_kernel = through("load_static", theirs._load_kernel)
        _launch_kernel = through("launch_static", theirs._launch_kernel)

    if hasattr(extension, "_FastCudaLauncher"):
        extension._FastCudaLauncher = through("bind_static", extension._FastCudaLauncher)
    # Inductor may pickle a reference to it into a cache that is later read without us.
    Watched.__module__, Watched.__qualname__ = "torch._C", "_StaticCudaLauncher"
    extension._StaticCudaLauncher = Watched


class _Forwarding(type):
    _tw_watched: Any

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls._tw_watched, name)
