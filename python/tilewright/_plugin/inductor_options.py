"""Carries our options through torch.compile, and fits kernels to Inductor's C++ launcher."""

import copy
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from triton import Config

from tilewright import _settings
from tilewright._errors import UnsupportedError
from tilewright._imports import after_import
from tilewright._plugin.option_names import BRIDGE_OPTIONS, USER_OPTIONS
from tilewright._plugin.patches import INDUCTOR_COMPILES, INDUCTOR_LAUNCHES
from tilewright._plugin.selection import selection

Original = Callable[..., Any]


def install() -> None:
    after_import("torch._inductor.runtime.triton_heuristics", _wrap_compiles)
    after_import("torch._inductor.codegen.wrapper", _wrap_launches)


def _wrap_compiles() -> None:
    if INDUCTOR_COMPILES.is_on:
        INDUCTOR_COMPILES.wrap("_create_compile_meta", _without_our_constants)
        INDUCTOR_COMPILES.wrap("_create_compile_options", _with_our_options)
        INDUCTOR_COMPILES.wrap("save_gpu_kernel", _save_if_launchable)


def _wrap_launches() -> None:
    if INDUCTOR_LAUNCHES.is_on:
        INDUCTOR_LAUNCHES.wrap("define_user_defined_triton_kernel", _define_kernel)


def _ours(given: Mapping[str, Any], kernel: Any) -> dict[str, Any]:
    """A name that is also one of the kernel's parameters is that parameter."""
    names = (*USER_OPTIONS, *BRIDGE_OPTIONS)
    return {name: given[name] for name in names if name in given and name not in kernel.arg_names}


def _define_kernel(
    original: Original,
    wrapper: Any,
    kernel: Any,
    configs: Sequence[Any],
    kwargs: dict[str, Any],
    *others: Any,
    **keywords: Any,
) -> Any:
    """Inductor drops the options of a launch, but writes a Config into the kernel's source."""
    options = _ours(kwargs, kernel)
    if options or any(_ours(config.kwargs, kernel) for config in configs):
        INDUCTOR_COMPILES.require()
    if options and "launch_kwargs" not in inspect.signature(original).parameters:  # Later releases keep them.
        configs = [copy.copy(config) for config in configs or [Config({})]]
        for config in configs:
            config.kwargs = config.kwargs | options
        # It tells definitions of one kernel apart by the values in `kwargs`, and not by their names.
        kwargs = kwargs | {"tw_options": repr(options)}
    return original(wrapper, kernel, configs, kwargs, *others, **keywords)


def _without_our_constants(original: Original, tuner: Any, config: Any) -> dict[str, Any]:
    """Inductor takes every entry of a Config for a constexpr."""
    meta: dict[str, Any] = original(tuner, config)
    for name in _ours(config.kwargs, tuner.fn):
        meta["constants"].pop(name, None)
    return meta


def _with_our_options(original: Original, tuner: Any, config: Any, meta: dict[str, Any]) -> dict[str, Any]:
    options: dict[str, Any] = original(tuner, config, meta) | _ours(config.kwargs, tuner.fn)
    # That is how cpp_wrapper and AOTInductor ask for a binary. Unlike their settings, it reaches workers.
    if tuner.inductor_meta.get("store_cubin") and selection.current() is not None:
        options["tw_stock_abi"] = True
    return options


def _save_if_launchable(original: Original, tuner: Any, stream: Any, launcher: Any) -> Any:
    _check_launchable(launcher.bin.metadata)
    return original(tuner, stream, launcher)


def check_unless_wrapped(source: Any, metadata: Any) -> None:
    """For a torch whose compilations we cannot reach. It is called when a kernel is loaded."""
    config = sys.modules.get("torch._inductor.config")
    # Inductor calls `triton.compile`, so its kernels have nothing in the JIT's cache.
    launched_by_jit = bool(getattr(getattr(source, "fn", None), "device_caches", None))
    if config is not None and config.cpp_wrapper and not launched_by_jit and not INDUCTOR_COMPILES.is_on:
        _check_launchable(metadata)


def _check_launchable(metadata: Any) -> None:
    if getattr(metadata, "tw_backend", _settings.STOCK) != _settings.STOCK and not metadata.tw_stock_abi:
        raise UnsupportedError(
            f"{metadata.name} was compiled for Tilewright's launcher, so cpp_wrapper and AOTInductor cannot "
            "launch it. Set TILEWRIGHT_OPTIONS=tw_stock_abi=True"
        )
