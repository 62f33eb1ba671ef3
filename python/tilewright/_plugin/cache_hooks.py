"""Puts our checks between `triton.compile` and its cache, its dumps and its overrides.

Triton's own hook for this, the cache manager, is the user's to set, and is not told what is being compiled.
So we wrap the functions by which `triton.compile` gets its key and its managers. For a kernel that is not
ours they only call the originals.
"""

import contextvars
import functools
import types
from collections.abc import Callable
from typing import Any

from triton import knobs

from tilewright import _settings
from tilewright._plugin.checked_cache import CheckedCache
from tilewright._plugin.options import Options
from tilewright._plugin.patches import CHECKED_CACHE
from tilewright._plugin.stage_files import StageFiles

# Triton asks for the key first, and for the managers and the stages straight after.
_compiling: contextvars.ContextVar[StageFiles | None] = contextvars.ContextVar("compiling", default=None)


@functools.cache
def install() -> None:
    if not CHECKED_CACHE.is_on:
        return
    CHECKED_CACHE.wrap("get_cache_key", _cache_key)
    _wrap_manager("get_cache_manager", lambda _, key: CheckedCache(key))
    _wrap_manager("get_dump_manager", lambda files, _: files)
    _wrap_manager("get_override_manager", lambda files, _: files)


def files_of(options: Options) -> StageFiles:
    """A program that runs the stages without `triton.compile` has no source, and so no overrides."""
    files = _compiling.get()
    if files is not None and files.options is options:
        return files
    if knobs.compilation.dump_ir or knobs.compilation.override or options.ir_override:
        CHECKED_CACHE.require()
    return StageFiles(types.SimpleNamespace(name="kernel", hash=lambda: "00"), options)


def _cache_key(original: Any, source: Any, backend: Any, options: Any, env_vars: dict[str, Any]) -> str:
    is_ours = isinstance(options, Options)
    _compiling.set(None)
    if not (is_ours or _settings.log_file()):
        return str(original(source, backend, options, env_vars=env_vars))

    files = StageFiles(source, options)
    if is_ours or files.overridden:
        # Triton copies these into the kernel's metadata.
        env_vars.update(tw_overridden=files.overridden, tw_source_key=files.source_key)
    key = str(original(source, backend, options, env_vars=env_vars)) + files.digest
    if is_ours:
        _compiling.set(files)
    return key


def _wrap_manager(name: str, ours: Callable[[StageFiles, str], object]) -> None:
    def get_manager(original: Callable[[str], object], key: str) -> object:
        files = _compiling.get()
        return original(key) if files is None else ours(files, key)

    CHECKED_CACHE.wrap(name, get_manager)
