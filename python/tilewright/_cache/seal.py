"""The last file of a cache entry, which says what the others must hold.

    NAME.seal    {"format": 1, "key": ..., "build": ..., "sha256": {"NAME.json": ..., "NAME.tw.cubin": ...}}

Triton trusts whatever it finds in its cache. With the seal, a file that was cut short, changed, lost or taken
from another kernel is noticed before anything is loaded.
"""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from tilewright._build_id import build_id

FORMAT = 1
SUFFIX = ".seal"
ASSEMBLY_SUFFIX = ".assembly"
"""Of the one file in an entry that holds no kernel, but NVRTC's products for a source."""


class DamageError(Exception):
    """Says what is wrong with an entry."""


class OtherFormatError(DamageError):
    """The entry may be whole, but another release wrote it."""


@dataclasses.dataclass(frozen=True)
class Seal:
    key: str
    """Triton's hash of everything that went into the compilation."""
    build: str
    sha256: dict[str, str]
    """By the name of each file."""

    @classmethod
    def of(cls, key: str, files: Mapping[str, str | Path]) -> "Seal":
        return cls(key, build_id(), {name: _digest(Path(path).read_bytes()) for name, path in files.items()})

    @classmethod
    def read(cls, path: Path) -> "Seal":
        try:
            fields = json.loads(_read(path))
        except (ValueError, RecursionError):
            fields = None
        match fields:
            case {"format": int(version)} if version != FORMAT:
                raise OtherFormatError(f"{path.name} has format {version}, and this release reads {FORMAT}")
            case {"format": int(), "key": str(key), "build": str(build), "sha256": dict(sha256)}:
                return cls(key, build, sha256)
        raise DamageError(f"{path.name} is not a list of checksums")

    def text(self) -> str:
        return json.dumps({"format": FORMAT, **dataclasses.asdict(self)}, indent=1) + "\n"

    def check(self, key: str, files: Mapping[str, str | Path]) -> None:
        """Raises DamageError unless `files` are just those that were sealed for `key`."""
        if key != self.key:
            raise DamageError("it holds the files of another entry")
        if missing := sorted(self.sha256.keys() - files.keys()):
            raise DamageError(f"{missing[0]} is missing")
        for name, path in files.items():
            if _digest(_read(Path(path))) != self.sha256.get(name):
                raise DamageError(f"{name} does not match its checksum")


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise DamageError(f"{path.name} cannot be read: {error.strerror}") from None


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
