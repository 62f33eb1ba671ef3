"""Remembers which bytes lie behind each of the driver's function handles, and in which context."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable
from typing import Any

from tilewright import _C
from tilewright._errors import UserError


@dataclasses.dataclass(frozen=True)
class Binary:
    """What some bytes were when they were loaded."""

    entry: str | None = None
    device: str | None = None
    sha256: str | None = None
    execution_model: str | None = None


@dataclasses.dataclass(frozen=True)
class _Module:
    handle: object
    load_again: Callable[[int], Any]
    """Takes the device's number."""
    functions: dict[int, int]
    """By context."""


_binaries: dict[int, Binary] = {}
_modules: dict[int, _Module] = {}


def load(load_binary: Callable[..., Any], entry: str, cubin: bytes, shared_bytes: int, ordinal: int) -> Any:
    """Gives what `load_binary`, which is Triton's, does."""
    loaded = load_binary(entry, cubin, shared_bytes, ordinal)
    context, ordinal = _C.current_context(ordinal)
    note(loaded[1], entry, cubin, ordinal)
    again = functools.partial(load, load_binary, entry, cubin, shared_bytes)
    _modules[loaded[1]] = _Module(loaded[0], again, {context: loaded[1]})
    return loaded


def forget(module: object) -> None:
    for function in [function for function, known in _modules.copy().items() if known.handle == module]:
        _modules.pop(function, None)
        _binaries.pop(function, None)


def in_this_context(function: object, ordinal: int) -> tuple[int, int]:
    """The same code as a function of the current context, and that context's device.

    A handle is good only in the context that it was loaded in, whereas Triton keeps one for each device.
    """
    if not isinstance(function, int):
        raise UserError("the kernel's binary is no cubin, so a GPU cannot run it")
    context, ordinal = _C.current_context(ordinal)
    if (module := _modules.get(function)) is None:  # Someone else has loaded it.
        return function, ordinal
    if context not in module.functions:
        module.functions.setdefault(context, module.load_again(ordinal)[1])
    return module.functions[context], ordinal


def note(function: int, entry: str, cubin: bytes, ordinal: int) -> None:
    try:
        model = _C.read_cubin(cubin, entry)["execution_model"]
    except UserError:
        model = None
    _binaries[function] = Binary(entry, f"cuda:{ordinal}", hashlib.sha256(cubin).hexdigest(), model)


def on_gpu(function: int) -> Binary:
    return _binaries.get(function, Binary())


def on_host(entry: str, code: bytes, simulated: bool) -> Binary:
    return Binary(entry, "cpu", hashlib.sha256(code).hexdigest(), "simt" if simulated else "cpu")
