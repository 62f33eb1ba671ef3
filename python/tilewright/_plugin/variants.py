"""Plans and compiles a kernel's later variants. They go through Triton, so its cache and hooks see them."""

import collections
import dataclasses
import inspect
import threading
import weakref
from collections.abc import Callable
from typing import Any

import triton
from triton import knobs
from triton.backends.compiler import Language
from triton.compiler import ASTSource

from tilewright import _C
from tilewright._errors import UserError
from tilewright._plugin import background
from tilewright._plugin.options import Options

Plan = dict[str, Any]

_postponing: "weakref.WeakSet[Variants]" = weakref.WeakSet()


class _NotCachedError(Exception):
    pass


class _VariantSource(ASTSource):
    """Starts from the first variant's prepared IR: a kernel from Inductor's workers has lost its Python."""

    def __init__(self, original: Any, metadata: Any, only_cached: bool = False) -> None:
        self.fn: Any = getattr(original, "fn", None)
        self.name = original.name
        self.signature = original.signature
        self.constants = getattr(original, "constants", {})
        self.attrs = getattr(original, "attrs", {})
        self.language = Language.TRITON
        self.ext = "tir"
        self.first_variant = metadata
        self._only_cached = only_cached

    def hash(self) -> str:
        return str(self.first_variant.hash)

    def make_ir(self, *_: object) -> str:
        if self._only_cached:
            raise _NotCachedError
        return str(self.first_variant.tw_prepared)


class Variants:
    """Those of one kernel, by what they deny. Only `load` needs the launching thread."""

    def __init__(self, original: Any, metadata: Any) -> None:
        """The arguments are those of the first variant."""
        self._original, self._metadata = original, metadata
        self._plans: dict[str, Plan] = {"": metadata.tw_plan} if hasattr(metadata, "tw_plan") else {}
        self._compiled: dict[str, Any] = {}
        """None for one that Triton's cache lacked."""
        self._loaded: dict[str, Any] = {}
        self._locks: dict[str, threading.Lock] = collections.defaultdict(threading.Lock)
        self._postponed: _C.PostponedLaunch | None = None
        self._is_queued = False
        self._has_failed = False

    def load(self, denied: str) -> Any:
        if denied in self._loaded:
            return self._loaded[denied]
        if self._call_jit_hook(knobs.runtime.jit_cache_hook, denied):
            need = f"{self._metadata.name} needs a variant without {denied}"
            raise UserError(f"{need}, but jit_cache_hook forbade compiling")
        kernel = self._compile(denied)
        self._call_jit_hook(knobs.runtime.jit_post_compile_hook, denied)
        kernel._init_handles()
        return self._loaded.setdefault(denied, kernel)

    def precompile(self, denied: str) -> None:
        if knobs.runtime.jit_cache_hook is None:  # It may forbid compiling.
            self._compile(denied)

    def is_compiled(self, denied: str) -> bool:
        """Here, or in Triton's cache."""
        if denied not in self._compiled:
            try:
                self._compiled[denied] = self._through_triton(denied, only_cached=True)
            except _NotCachedError:
                self._compiled.setdefault(denied, None)
        return self._compiled[denied] is not None

    def plan(self, denied: str, waits: bool = True) -> Plan | None:
        """None if that would take the compiler, unless it `waits`."""
        if denied and self.is_compiled(denied):
            plan: Plan = self._compiled[denied].metadata.tw_plan
            return plan
        if waits and denied not in self._plans:
            options = self._options(denied).native()
            self._plans[denied] = _C.compile_native(self._metadata.tw_prepared, "<tile IR>", options).plan
        return self._plans.get(denied)

    def compile_later(self, denied: str) -> None:
        if knobs.runtime.jit_cache_hook is None:
            self._in_background(lambda: self._compile(denied))

    def postpone(self, launch: _C.PostponedLaunch, has_returned: bool) -> bool:
        """Whether a stand-in may serve it. After a failure none may, so that the launch meets the error."""
        if self._has_failed or knobs.runtime.jit_cache_hook is not None:
            return False
        self._postponed = launch
        _postponing.add(self)
        if has_returned and not self._is_queued:
            self._is_queued = True
            self._in_background(lambda: self._compile_for(launch))
        return True

    def catch_up(self) -> None:
        if (launch := self._postponed) is not None:
            self._postponed = None
            self._compile_for(launch)

    def _compile_for(self, launch: _C.PostponedLaunch) -> None:
        try:
            while (denied := launch.select(self.plan)) and not self.is_compiled(denied):  # type: ignore[arg-type]
                self._compile(denied)
        finally:
            self._is_queued = False

    def _in_background(self, work: Callable[[], object]) -> None:
        def job() -> None:
            try:
                work()
            except (Exception, KeyboardInterrupt):
                self._has_failed = True

        background.submit(job)

    def _compile(self, denied: str) -> Any:
        with self._locks[denied]:
            if self._compiled.get(denied) is None:
                self._compiled[denied] = self._through_triton(denied)
        return self._compiled[denied]

    def _options(self, denied: str) -> Options:
        return dataclasses.replace(Options.of(self._metadata), tw_denied=denied)

    def _through_triton(self, denied: str, only_cached: bool = False) -> Any:
        source = _VariantSource(self._original, self._metadata, only_cached)
        return triton.compile(source, target=self._metadata.target, options=self._options(denied).__dict__)

    def _call_jit_hook(self, hook: Any, denied: str) -> bool:
        source = _VariantSource(self._original, self._metadata)
        # These hooks describe a Python function, so only the listener hears of kernels without one.
        if hook is None or getattr(source.fn, "fn", None) is None:
            return False
        device = triton.runtime.driver.active.get_current_device()
        call = source.fn._call_hook
        takes_target = "target" in inspect.signature(call).parameters  # From Triton 3.7 on.
        place = (self._metadata.target, device) if takes_target else (device,)
        key, options = f"{source.hash()}-{denied}", self._options(denied)
        return bool(
            call(hook, key, source.signature, *place, source.constants, options, [source.attrs], False)
        )


def catch_up() -> None:
    """Compiles the own variant of each kernel's latest launch that had a stand-in. Call it before timing."""
    for variants in list(_postponing):
        _postponing.discard(variants)
        variants.catch_up()
