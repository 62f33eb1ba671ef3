"""Reads source files, and writes results so that none is lost or left half written."""

import codecs
import io
import os
import tokenize
from collections.abc import Mapping
from pathlib import Path

from tilewright._errors import UserError
from tilewright._files import display
from tilewright._limits import LARGEST_SOURCE, read_within


def read_source(path: Path) -> str:
    """Gives the text with plain newlines. A Python file may declare its encoding."""
    data = read_within(path, LARGEST_SOURCE)
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        if path.suffix == ".py" and encoding != "utf-16":
            encoding = tokenize.detect_encoding(io.BytesIO(data.replace(b"\r", b"\n")).readline)[0]
        text = data.decode(encoding)
    except (SyntaxError, UnicodeError, LookupError) as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise UserError(f"{display(path)}:{line}: this is not UTF-8 text") from None
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise UserError(f"{display(path)}:{line}: this is not UTF-8 text")
    return text


def write_all(texts: Mapping[Path, str], force: bool) -> None:
    """Writes every file or none. One that already holds its text is left alone."""
    staged: dict[Path, Path] = {}
    path = Path()
    try:
        changed = {
            p: t.encode() for p, t in texts.items() if not (p.is_file() and p.read_bytes() == t.encode())
        }
        for path in changed:
            if path.is_dir():
                raise UserError(f"{display(path)} is a folder")
            if os.path.lexists(path) and not force:
                raise UserError(f"{display(path)} exists. Pass --force to overwrite it")
        for path, data in changed.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            staged[path] = path.with_name(f".{path.name}.{os.getpid()}.tmp")
            staged[path].write_bytes(data)
        for path, temporary in staged.items():
            temporary.replace(path)
    except OSError as error:
        raise UserError(f"cannot write to {display(path)}: {error.strerror}") from None
    finally:
        for temporary in staged.values():
            if os.path.lexists(temporary):
                temporary.unlink()
