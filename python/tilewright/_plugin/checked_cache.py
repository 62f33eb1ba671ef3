"""One entry of Triton's cache, behind whichever cache manager the user chose.

It seals what it stores and offers only what is whole. If the cache cannot be written, compiling goes on.
"""

import atexit
import functools
import os
import shutil
import uuid
import warnings
from pathlib import Path
from typing import Any

from triton import knobs
from triton.runtime.cache import CacheManager, get_cache_manager

from tilewright._cache import seal
from tilewright._errors import UserError
from tilewright._files import write_whole


class CheckedCache(CacheManager):
    def __init__(self, key: str) -> None:
        self._key = key
        self._is_writable = True
        self._manager: Any = None
        try:
            self._manager = get_cache_manager(key)
        except OSError as error:
            self._stop_writing(error)

    @property
    def folder(self) -> str | None:
        """None if the manager keeps its files elsewhere."""
        return getattr(self._manager, "cache_dir", None)

    def get_file(self, filename: str) -> str | None:
        found: str | None = self._manager and self._manager.get_file(filename)
        spare = _spare_folder(os.getpid()) / self._key / filename
        return found or (str(spare) if spare.exists() else None)

    def put(self, data: object, filename: str, binary: bool = True) -> str:
        if self._is_writable:
            try:
                return str(self._manager.put(data, filename, binary=binary))
            except OSError as error:
                self._stop_writing(error)
        return self._put_aside(data if isinstance(data, bytes) else str(data).encode(), filename)

    def get_group(self, filename: str) -> dict[str, str] | None:
        try:
            return self._whole_group(filename)
        except seal.DamageError as damage:
            where = self.folder or f"the entry {self._key}"
            warnings.warn(
                f"Tilewright compiles {Path(filename).stem} again, because its copy in Triton's cache "
                f"({where}) is damaged: {damage}",
                stacklevel=1,
            )
            return None

    def put_group(self, filename: str, group: dict[str, str]) -> None:
        if not self._is_writable:
            return
        try:
            name = _seal_name(filename)
            sealed = self._manager.put(seal.Seal.of(self._key, group).text(), name, binary=False)
            self._manager.put_group(filename, {**group, name: sealed})
        except OSError as error:
            self._stop_writing(error)

    def _whole_group(self, filename: str) -> dict[str, str] | None:
        try:
            group = (self._manager and self._manager.get_group(filename)) or {}
            files = {name: os.fspath(path) for name, path in group.items()}
        except (OSError, ValueError, TypeError, AttributeError) as error:  # Triton trusts its list's shape.
            raise seal.DamageError(f"its list of files cannot be read: {error}") from None
        if not files:
            return None
        # Without the seal, which Triton would take for a stage.
        if (path := files.pop(_seal_name(filename), None)) is None:
            raise seal.DamageError(f"{_seal_name(filename)} is missing")
        seal.Seal.read(Path(path)).check(self._key, files)
        return files

    def _stop_writing(self, error: OSError) -> None:
        self._is_writable = False
        # Triton writes each file in a folder of its own, and leaves that behind if it fails.
        if folder := self.folder:
            for partial in Path(folder).glob(f"tmp.pid_{os.getpid()}_*"):
                shutil.rmtree(partial, ignore_errors=True)
        warnings.warn(
            f"Tilewright cannot write to Triton's cache in {knobs.cache.dir}: {error.strerror or error}. "
            "New kernels last only as long as this process. Set TRITON_CACHE_DIR, or make room with "
            "`tilewright cache prune`",
            stacklevel=1,
        )

    def _put_aside(self, data: bytes, filename: str) -> str:
        """Triton reads each stage back from a file."""
        folder = _spare_folder(os.getpid()) / self._key
        try:
            folder.parent.mkdir(mode=0o700, exist_ok=True)
            folder.mkdir(exist_ok=True)
            write_whole(folder / filename, data)
        except OSError as error:
            raise UserError(
                f"cannot write to Triton's cache in {knobs.cache.dir}, nor to {folder.parent}: "
                f"{error.strerror}. Set TRITON_CACHE_DIR to a folder with free space"
            ) from None
        return str(folder / filename)


def _seal_name(metadata_file: str) -> str:
    return metadata_file.removesuffix(".json") + seal.SUFFIX


@functools.cache
def _spare_folder(process: int) -> Path:
    """Only a name, until something has to go there. A forked child has its own."""
    folder = Path(os.environ.get("TMPDIR") or "/tmp", f"tilewright-{uuid.uuid4().hex}")

    @atexit.register
    def remove() -> None:
        if os.getpid() == process:
            shutil.rmtree(folder, ignore_errors=True)

    return folder
