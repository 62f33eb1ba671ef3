"""Names and reads a file that the user gave."""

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
