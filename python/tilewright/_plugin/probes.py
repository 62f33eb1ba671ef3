"""Tests that a name in another library is still what we take it for. Each gives a complaint, or None."""

import importlib
import inspect
import types
from collections.abc import Callable
from typing import Any

from tilewright import _versions

Probe = Callable[[str], str | None]
"""Takes "module:attribute.attribute". It may also complain by raising ImportError or AttributeError."""


def find(name: str) -> Any:
    module, _, path = name.partition(":")
    found: Any = importlib.import_module(module)
    for part in filter(None, path.split(".")):
        found = getattr(found, part)
    return found


def _function(name: str) -> Any:
    found = find(name)
    return inspect.unwrap(getattr(found, "fget", found))


def exists(name: str) -> None:
    find(name)


def is_a(kind: type) -> Probe:
    return lambda name: None if isinstance(find(name), kind) else f"it is no {kind.__name__}"


def is_cached(name: str) -> str | None:
    return None if hasattr(find(name), "cache_clear") else "it is not under functools.cache"


def takes(*parameters: str) -> Probe:
    """Its first parameters are these. Any others are passed on as they come."""

    def probe(name: str) -> str | None:
        found = tuple(inspect.signature(_function(name)).parameters)
        return None if found[: len(parameters)] == parameters else f"its parameters are ({', '.join(found)})"

    return probe


def used_by(caller: str) -> Probe:
    """Replacing a name does nothing once the library has stopped going through it."""

    def mentions(code: types.CodeType, word: str) -> bool:
        inner = (constant for constant in code.co_consts if isinstance(constant, types.CodeType))
        return word in code.co_names or any(mentions(each, word) for each in inner)

    def probe(name: str) -> str | None:
        word = name.replace(":", ".").rpartition(".")[2]
        is_used = mentions(_function(caller).__code__, word)
        return None if is_used else f"{caller.partition(':')[2]} does not use it"

    return probe


def was_tested(_name: str) -> str | None:
    """For what depends on more of Triton's code than a probe can see."""
    return None if _versions.triton_is_known() else "this Triton is later than any that was tested"


def is_built(_name: str) -> str | None:
    from tilewright import _C

    return None if hasattr(_C, "quick_methods") else "this wheel keeps to Python's stable ABI"


def is_tritons(name: str) -> str | None:
    """For what we write anew in C++, rather than wrap."""
    found = find(name)
    while hasattr(found, "tw_wraps"):
        found = found.tw_wraps
    if inspect.isfunction(found) and found.__globals__["__name__"].startswith("triton.runtime."):
        return None
    return "another library has replaced it"


def if_present(*probes: Probe) -> Probe:
    """For a name that only some releases have."""

    def probe(name: str) -> str | None:
        try:
            find(name)
        except AttributeError:
            return None
        return next(filter(None, (each(name) for each in probes)), None)

    return probe
