"""Ties each function that the driver loads to its bytes and its context."""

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


class Function(int):
    """A CUfunction. It carries what we know of it, because the driver gives the same number out again."""

    binary: Binary
    load_again: Callable[[int], Any]
    """Takes the device's number."""
    context: int
    elsewhere: dict[int, "Function"]
    """By context."""

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


def identified(handle: int, entry: str, cubin: bytes, ordinal: int) -> Function:
    try:
        model = _C.read_cubin(cubin, entry)["execution_model"]
    except UserError:
        model = None
    function = Function(handle)
    function.binary = Binary(entry, f"cuda:{ordinal}", hashlib.sha256(cubin).hexdigest(), model)
    return function


def load(load_binary: Callable[..., Any], entry: str, cubin: bytes, shared_bytes: int, ordinal: int) -> Any:
    """Gives what `load_binary`, which is Triton's, does."""
    module, handle, *rest = load_binary(entry, cubin, shared_bytes, ordinal)
    context, ordinal = _C.current_context(ordinal)
    function = identified(handle, entry, cubin, ordinal)
    function.load_again = functools.partial(load, load_binary, entry, cubin, shared_bytes)
    function.context, function.elsewhere = context, {}
    return module, function, *rest


def in_this_context(function: object, ordinal: int) -> tuple[int, int]:
    """The same code as a function of the current context, and that context's device.

    A handle is good only in the context that it was loaded in, whereas Triton keeps one for each device.
    """
    if not isinstance(function, int):
        raise UserError("the kernel's binary is no cubin, so a GPU cannot run it")
    context, ordinal = _C.current_context(ordinal)
    if not isinstance(function, Function) or function.context == context:
        return function, ordinal
    if context not in function.elsewhere:
        function.elsewhere.setdefault(context, function.load_again(ordinal)[1])
    return function.elsewhere[context], ordinal


def on_gpu(function: int) -> Binary:
    return function.binary if isinstance(function, Function) else Binary()


def on_host(entry: str, code: bytes, simulated: bool) -> Binary:
    return Binary(entry, "cpu", hashlib.sha256(code).hexdigest(), "simt" if simulated else "cpu")
