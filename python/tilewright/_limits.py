"""Reads a file only as far as its limit, so that a wrong one is refused before it fills the memory."""

import contextlib
import sys
from pathlib import Path

from tilewright._errors import UnsupportedError, UserError
from tilewright._files import display

# As in src/support/limits.h.
LARGEST_SOURCE = 64 << 20
LARGEST_CUBIN = 1 << 30
_CHUNK = 1 << 20


def read_within(path: Path | str | None, most: int) -> bytes:
    """None is standard input. A pipe or a device has no size to ask for."""
    name = "<stdin>" if path is None else display(path)
    too_large = UnsupportedError(f"{name}:1: the file is too large: the limit is {most} bytes")
    data = bytearray()
    try:
        if path is not None and Path(path).stat().st_size > most:
            raise too_large
        with contextlib.nullcontext(sys.stdin.buffer) if path is None else open(path, "rb") as file:
            while chunk := file.read(_CHUNK):
                data += chunk
                if len(data) > most:
                    raise too_large
    except OSError as error:
        raise UserError(f"cannot read {name}: {error.strerror}") from None
    return bytes(data)
