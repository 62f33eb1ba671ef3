"""Finds Tilewright's entries in a folder of Triton's cache, judges them and removes them.

Triton keeps each entry in a folder named after its key. Whatever is not a file of one of our compiled kernels
is left alone: stock Triton's kernels, autotuning results, stored choices, and the user's own files.
"""

import base64
import contextlib
import dataclasses
import json
import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tilewright._build_id import build_id
from tilewright._cache import seal

GOOD, OUTDATED, DAMAGED, UNFINISHED, BEING_WRITTEN = (
    "good",
    "outdated",
    "damaged",
    "unfinished",
    "being written",
)
_FOLDER = re.compile(r"[A-Z2-7]{51}[AQ]")
_PARTIAL_FILE = re.compile(r"tmp\.pid_\d+_[0-9a-f-]{36}")
_OUR_SUFFIXES = (seal.SUFFIX, seal.ASSEMBLY_SUFFIX, ".tw.cubin", ".tir", ".tileIR")
_TRITON_SUFFIXES = (".source", ".ttir", ".glir", ".ttgir", ".llir", ".ptx", ".cubin", ".json")
_SUFFIXES = (*_OUR_SUFFIXES, ".cuda", ".copy.cubin", *_TRITON_SUFFIXES)
_LONGEST_COMPILE_SECONDS = 3600
"""A writer may be on another machine, so only age tells that it has died."""


@dataclasses.dataclass(frozen=True)
class Entry:
    folder: Path
    kernel: str
    backend: str | None
    variant: str | None
    state: str
    problem: str | None
    bytes: int
    written: float
    """In seconds since 1970."""
    files: tuple[Path, ...]
    """In the order in which to remove them. Without the first, Triton no longer looks at the others."""

    def remove(self) -> None:
        for path in self.files:
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # It holds something else too.
            self.folder.rmdir()


def entries(cache: Path) -> Iterator[Entry]:
    for folder in sorted(cache.iterdir()):
        if _FOLDER.fullmatch(folder.name) and folder.is_dir() and not folder.is_symlink():
            with contextlib.suppress(FileNotFoundError):  # Another process changed it meanwhile.
                if entry := _entry(folder):
                    yield entry


def _entry(folder: Path) -> Entry | None:
    names = sorted(path.name for path in folder.iterdir())
    stems = (name.removesuffix(suffix) for suffix in _OUR_SUFFIXES for name in names if name.endswith(suffix))
    if (stem := next(stems, None)) is None:
        return None
    index = folder / f"__grp__{stem}.json"
    own = {stem + suffix for suffix in _SUFFIXES} | {f"{stem.removeprefix('@')}.tileIR", "failed.cu"}
    files = [index] if index.name in names else []
    files += [folder / name for name in names if name in own or _PARTIAL_FILE.fullmatch(name)]
    statuses = [part.lstat() for path in files for part in (path, *_inside(path))]
    written = max(status.st_mtime for status in statuses)

    state, problem = _judge(index, stem) if index in files else (UNFINISHED, "it was never finished")
    if state == UNFINISHED and time.time() - written < _LONGEST_COMPILE_SECONDS:
        state, problem = BEING_WRITTEN, None
    metadata = _json_object(folder / f"{stem}.json")
    backend, denied = metadata.get("tw_backend"), metadata.get("tw_denied")
    variant = (f"without:{denied}" if denied else "default") if metadata else None
    if stem + seal.ASSEMBLY_SUFFIX in names:
        backend, variant = "native", "assembly"
    return Entry(
        folder=folder,
        kernel=stem.removeprefix("@"),
        backend=backend if isinstance(backend, str) else None,
        variant=variant,
        state=state,
        problem=problem,
        bytes=sum(status.st_size for status in statuses),
        written=written,
        files=tuple(files),
    )


def _judge(index: Path, stem: str) -> tuple[str, str | None]:
    folder, seal_name = index.parent, stem + seal.SUFFIX
    listed = _json_object(index).get("child_paths")
    if not (isinstance(listed, dict | list) and all(isinstance(name, str) for name in listed)):
        return DAMAGED, f"{index.name} is not a list of files"
    if seal_name not in listed and not (folder / seal_name).exists():
        return OUTDATED, "an earlier release of Tilewright wrote it"
    try:
        found = seal.Seal.read(folder / seal_name)
        key = base64.b32decode(folder.name + "====").hex()
        found.check(key, {name: folder / Path(name).name for name in listed if name != seal_name})
    except seal.OtherFormatError as error:
        return OUTDATED, str(error)
    except seal.DamageError as damage:
        return DAMAGED, str(damage)
    return (GOOD, None) if found.build == build_id() else (OUTDATED, "another build of Tilewright wrote it")


def _inside(path: Path) -> list[Path]:
    return list(path.iterdir()) if path.is_dir() and not path.is_symlink() else []


def _json_object(path: Path) -> dict[str, Any]:
    try:
        fields = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}
