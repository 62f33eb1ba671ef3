"""Gives each backend its own in-memory caches.

Triton keys a function's compiled kernels, and an autotuner's winners, by the arguments alone. Neither has a
hook, so we patch these two attributes, once a `with` block is used.
"""

import sys
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from tilewright import _settings
from tilewright._plugin.selection import selection


def names_in_blocks(name: str) -> dict[str, str]:
    """Where an object keeps each backend's value of the attribute."""
    return {backend: sys.intern(f"_tw_{backend}_{name}") for backend in _settings.BACKENDS}


class _PerBackend:
    """An attribute with its own value in each backend's blocks. Outside them it is where it always was."""

    def __init__(self, name: str, make_empty: Callable[[Any], object]) -> None:
        self._keys = {None: name} | names_in_blocks(name)
        self._make_empty = make_empty

    def __get__(self, owner: object, _type: type | None = None) -> object:
        if owner is None:
            return self
        key = self._keys[selection.block]
        try:
            return owner.__dict__[key]
        except KeyError:
            return owner.__dict__.setdefault(key, self._make_empty(owner))

    def __set__(self, owner: object, value: object) -> None:
        owner.__dict__[self._keys[selection.block]] = value


def keep_caches_apart() -> None:
    JITFunction.device_caches = _PerBackend("device_caches", lambda kernel: defaultdict(kernel.create_binder))
    Autotuner.cache = _PerBackend("cache", lambda _: {})
