"""Keeps torch.compile in step with the selected backend."""

import contextlib
import functools
import importlib
import os
import re
import sys
from collections.abc import Iterator
from typing import Any

from tilewright import _settings
from tilewright._build_id import build_id
from tilewright._errors import UnsupportedError
from tilewright._plugin.selection import selection

_TAG_VARIABLE = "TORCH_COMPILE_CACHE_KEY_TAG"
_THREADS_VARIABLE = "TORCHINDUCTOR_COMPILE_THREADS"

_benched: list[contextlib.ExitStack] = []
"""While Inductor's workers are off, what turns them on again."""
_cached_by_torch: dict[str, Any] = {}


def _retag(tag: str, backend: str | None) -> str:
    """Inductor's graph cache does not see which compiler made a kernel, but it does see this tag."""
    theirs = re.sub(r"\+tilewright-[^+]*", "", tag)
    if backend is None:
        return theirs
    # Unchecked, since a bad value is reported at the first launch.
    fallback = os.environ.get("TILEWRIGHT_FALLBACK", "")
    return f"{theirs}+tilewright-{backend}-{build_id()}-{fallback}"


def tag_process(backend: str | None) -> None:
    """For a backend chosen by the environment, whether torch is imported before or after."""
    old = os.environ.get(_TAG_VARIABLE, "")
    if (new := _retag(old, backend)) != old:
        os.environ[_TAG_VARIABLE] = new
    if (config := _loaded("torch.compiler.config")) is not None:
        config.cache_key_tag = _retag(config.cache_key_tag, backend)
    if _settings.log_file():
        watch_static_launcher()


def watch_static_launcher() -> None:
    """Lets the log see Inductor's own launches of stock kernels, which never pass Triton's driver."""
    if not _replace_static_launcher():
        sys.meta_path = [_WatchOnceTorchIsThere(), *sys.meta_path]


class _WatchOnceTorchIsThere:
    """An import hook that finds nothing."""

    def find_spec(self, *_: object) -> None:
        if _replace_static_launcher():
            # A new list, because the import system is walking the old one.
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self]


def _replace_static_launcher() -> bool:
    """False if torch's extension is not loaded yet."""
    extension: Any = getattr(_loaded("torch"), "_C", None)
    theirs: Any = getattr(extension, "_StaticCudaLauncher", None)
    if theirs is None or hasattr(theirs, "_tw_watched"):
        return extension is not None

    def through(hook: str, original: Any) -> Any:
        """The module cannot be imported this early."""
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
    return True


class _Forwarding(type):
    _tw_watched: Any

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls._tw_watched, name)


def follow_blocks() -> None:
    """Called whenever a `with` block begins or ends."""
    config: Any = importlib.import_module("torch.compiler.config")
    blocks = selection.open_blocks
    tag = _tag_in_block(config.cache_key_tag, blocks[-1].name if blocks else None)
    config.cache_key_tag = _TagByContext(tag) if blocks else tag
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


def _tag_in_block(tag: str, name: str | None) -> str:
    return _retag(str(tag), name or (selection.requested[1] if selection.requested else None))


class _TagByContext(str):
    """Others may see it than the block that set it. Inductor pickles it into a key where it compiles."""

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (_tag_in_block(self, selection.applying_name()),)

    def __deepcopy__(self, _memo: object) -> "_TagByContext":
        return self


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


def refuse_cpp_wrapper(source: Any, kernel: str) -> None:
    """That wrapper launches a cubin itself, with stock Triton's parameters and block size."""
    config = _loaded("torch._inductor.config")
    # Inductor calls `triton.compile`, so its kernels have nothing in the JIT's cache.
    launched_by_jit = bool(getattr(getattr(source, "fn", None), "device_caches", None))
    if config is not None and config.cpp_wrapper and not launched_by_jit:
        raise UnsupportedError(
            f"{kernel}: Inductor's cpp_wrapper and AOTInductor cannot launch Tilewright's kernels. "
            'Turn cpp_wrapper off, or compile this model inside `with tilewright.backend("triton"):`'
        )


def _loaded(module: str) -> Any:
    return sys.modules.get(module)
