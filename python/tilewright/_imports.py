"""Runs code as soon as another library's module has been imported, without importing it."""

import contextlib
import importlib.util
import sys
import threading
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec

_waiting: dict[str, list[Callable[[], object]]] = {}


def after_import(module: str, action: Callable[[], object]) -> None:
    """Runs `action` now if the module is whole, and otherwise before its `import` statement ends."""
    spec = getattr(sys.modules.get(module), "__spec__", None)
    if module in sys.modules and not getattr(spec, "_initializing", False):
        action()
        return
    _waiting.setdefault(module, []).append(action)
    if spec is not None:
        spec.__class__ = _WatchedSpec
    elif _finder not in sys.meta_path:
        sys.meta_path = [_finder, *sys.meta_path]  # A new list, because an import may be walking the old one.


class _WatchedSpec(ModuleSpec):
    """Python has no hook for the end of an import that has begun, but it does clear this flag there."""

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name == "_initializing" and not value and self.name in sys.modules:
            for action in _waiting.pop(self.name, ()):
                action()


class _Finder(threading.local):
    """Lets the other finders do the work, and watches what they find."""

    is_asking = False

    def find_spec(self, module: str, *_: object) -> ModuleSpec | None:
        if module not in _waiting or self.is_asking:
            return None
        with self._asking():
            spec = importlib.util.find_spec(module)
        if spec is not None:
            spec.__class__ = _WatchedSpec
        return spec

    @contextlib.contextmanager
    def _asking(self) -> Iterator[None]:
        self.is_asking = True
        try:
            yield
        finally:
            self.is_asking = False


_finder = _Finder()
