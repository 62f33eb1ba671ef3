"""Compiles a more general variant of a kernel, through Triton, so that its cache and hooks see it."""

import dataclasses
import inspect
from typing import Any

import triton
from triton import knobs
from triton.backends.compiler import Language
from triton.compiler import ASTSource

from tilewright._errors import UserError
from tilewright._plugin.options import Options


class _VariantSource(ASTSource):
    """Starts from the first variant's prepared IR: a kernel from Inductor's workers has lost its Python."""

    def __init__(self, original: Any, metadata: Any) -> None:
        self.fn: Any = getattr(original, "fn", None)
        self.name = original.name
        self.signature = original.signature
        self.constants = getattr(original, "constants", {})
        self.attrs = getattr(original, "attrs", {})
        self.language = Language.TRITON
        self.ext = "tir"
        self.first_variant = metadata

    def hash(self) -> str:
        return str(self.first_variant.hash)

    def make_ir(self, *_: object) -> str:
        return str(self.first_variant.tw_prepared)


def compile_variant(original: Any, metadata: Any, denied: str) -> Any:
    """Gives the loaded kernel. `original` and `metadata` are those of the most special variant."""
    source = _VariantSource(original, metadata)
    options = dataclasses.replace(Options.of(metadata), tw_denied=denied)
    if _call_jit_hook(knobs.runtime.jit_cache_hook, source, options, metadata.target):
        raise UserError(
            f"{metadata.name} needs a variant without {denied}, but jit_cache_hook forbade compiling"
        )
    kernel = triton.compile(source, target=metadata.target, options=options.__dict__)
    _call_jit_hook(knobs.runtime.jit_post_compile_hook, source, options, metadata.target)
    kernel._init_handles()
    return kernel


def precompile_variant(original: Any, metadata: Any, denied: str) -> None:
    """Only fills Triton's cache, and so may run in any thread."""
    if knobs.runtime.jit_cache_hook is None:  # It may forbid compiling.
        options = dataclasses.replace(Options.of(metadata), tw_denied=denied)
        triton.compile(_VariantSource(original, metadata), target=metadata.target, options=options.__dict__)


def _call_jit_hook(hook: Any, source: _VariantSource, options: Options, target: Any) -> bool:
    # These hooks describe a Python function, so only the compilation listener hears of kernels without one.
    if hook is None or getattr(source.fn, "fn", None) is None:
        return False
    key = f"{source.hash()}-{options.tw_denied}"
    device = triton.runtime.driver.active.get_current_device()
    call = source.fn._call_hook
    place = (
        (target, device) if "target" in inspect.signature(call).parameters else (device,)
    )  # From Triton 3.7 on.
    return bool(call(hook, key, source.signature, *place, source.constants, options, [source.attrs], False))
