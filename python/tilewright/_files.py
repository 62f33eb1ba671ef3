"""Names and reads a file that the user gave, and writes one safely."""

import os
from pathlib import Path

from tilewright._errors import UserError


def display(path: Path | str) -> str:
    """A name that can be printed, even if the file's own is not UTF-8."""
    return str(path).encode(errors="replace").decode()


def read_bytes(path: Path | str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise UserError(f"cannot read {display(path)}: {error.strerror}") from None


def write_whole(path: Path, data: bytes) -> None:
    """Whole or not at all, even if the process is killed or others write the same file. Raises OSError."""
    partial = path.with_name(f".{os.urandom(16).hex()}")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
