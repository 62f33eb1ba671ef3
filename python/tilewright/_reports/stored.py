"""Writes files whole or not at all, and keeps results as versioned JSON."""

import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tilewright._errors import UserError
from tilewright._files import display, read_bytes


def _is_stream(path: Path) -> bool:
    """Such as /dev/stdout or a pipe, which must be written to, never replaced."""
    return path.exists() and not path.is_file() and not path.is_dir()


def check_writable(path: Path | str) -> None:
    """For the start of a long run, so that a bad name costs no measurements."""
    target = Path(path)
    folder = target.resolve().parent
    if target.is_dir():
        raise UserError(f"cannot write to {display(path)}: it is a folder")
    if not _is_stream(target) and not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise UserError(f"cannot write to {display(path)}: {display(folder)} is not a writable folder")


def save_text(path: Path | str, text: str) -> None:
    """An interrupted write leaves what was there before."""
    data = text.encode()
    try:
        if _is_stream(Path(path)):
            Path(path).write_bytes(data)
            return
        target = Path(path).resolve()
        draft = target.parent / f".tilewright-{os.getpid()}.tmp"
        try:
            draft.write_bytes(data)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"cannot write to {display(path)}: {error.strerror}") from None


def plain(value: Any) -> Any:
    """`value` as JSON can hold it: NaN and infinities become null, and other objects their text."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)


def save_json(path: Path | str, kind: str, version: int, contents: Mapping[str, Any]) -> None:
    """`kind` names the command whose result this is."""
    save_text(path, json.dumps(plain({"format": version, "kind": kind, **contents}), indent=1) + "\n")


def load_json(path: Path | str, kind: str, newest: int) -> dict[str, Any]:
    """Refuses another kind of result, and a format later than `newest`. Old files may name no kind."""
    name = display(path)
    try:
        contents = json.loads(read_bytes(path))
    except json.JSONDecodeError as error:
        raise UserError(f"{name}:{error.lineno}: not valid JSON: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{name} is not valid JSON: {error}") from None
    version = contents.get("format") if isinstance(contents, dict) else None
    if type(version) is not int or version < 1:
        raise UserError(f"{name} is not a result of `tilewright {kind}`: it has no format version")
    if contents.get("kind", kind) != kind:
        raise UserError(f"{name} is a result of kind {contents['kind']!r}, not of `tilewright {kind}`")
    if version > newest:
        raise UserError(f"{name} has format {version}, and this Tilewright reads up to {newest}: upgrade it")
    return dict(contents)
