"""Keeps torch.compile in step with `with` blocks."""

import contextlib
import importlib
import os
import sys
from collections.abc import Iterator
from typing import Any

from tilewright._plugin.selection import selection

_THREADS_VARIABLE = "TORCHINDUCTOR_COMPILE_THREADS"

_benched: list[contextlib.ExitStack] = []
"""While Inductor's workers are off, what turns them on again."""
_cached_by_torch: dict[str, Any] = {}


def follow_blocks() -> None:
    """Called whenever a `with` block begins or ends."""
    blocks = selection.open_blocks
    _forget_backend(keep_forgetting=selection.blocks_disagree())
    # Compile workers know only the environment, so they may have to sit a block out.
    if all(selection.is_default(block.name) for block in blocks):
        while _benched:
            _benched.pop().close()
    elif not _benched:
        _benched.append(contextlib.ExitStack())
        _benched[0].enter_context(_without_workers())
    elif (inductor := _loaded("torch._inductor.config")) is not None:
        inductor.compile_threads = 1  # Newer releases of torch keep their settings for each context.


@contextlib.contextmanager
def _without_workers() -> Iterator[None]:
    if (config := _loaded("torch._inductor.config")) is not None:
        outer, config.compile_threads = config.compile_threads, 1
        try:
            yield
        finally:
            config.compile_threads = outer
        return

    # Importing Inductor takes seconds. If the block does import it, it reads this variable.
    outer_variable = os.environ.get(_THREADS_VARIABLE)
    os.environ[_THREADS_VARIABLE] = "1"
    try:
        yield
    finally:
        if outer_variable is None:
            del os.environ[_THREADS_VARIABLE]
        else:
            os.environ[_THREADS_VARIABLE] = outer_variable
        if (config := _loaded("torch._inductor.config")) is not None:
            config.compile_threads = config.decide_compile_threads()


def _forget_backend(keep_forgetting: bool) -> None:
    """Inductor writes the backend's hash into each kernel's source, by which it also caches them."""
    utilities: Any = importlib.import_module("torch.utils._triton")
    utilities.has_triton.cache_clear()
    for name in ("triton_backend", "triton_hash_with_backend"):
        cached = _cached_by_torch.setdefault(name, getattr(utilities, name))
        cached.cache_clear()
        setattr(utilities, name, cached.__wrapped__ if keep_forgetting else cached)


def _loaded(module: str) -> Any:
    return sys.modules.get(module)
