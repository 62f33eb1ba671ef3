"""A folder of bytecode and its cubins, which one machine records and another assembles.

    store.json    {"format": 1, "id": ...}
    KEY.json      {"format": 1, "kernel": ..., "sm": 90, "options": [...]}
    KEY.tileIR
    KEY.cubin     once it is assembled
    KEY.HASH.sum  empty, and named after the cubin's contents. Early stores have none

KEY is a hash of the bytecode, the GPU and the assembler's options, and of nothing else.
"""

import dataclasses
import hashlib
import json
import re
import uuid
import warnings
from pathlib import Path
from typing import Any

from tilewright import _C
from tilewright._errors import UserError
from tilewright._files import read_bytes, write_whole
from tilewright._tileir.assembler import Assembler, find

FORMAT = 1
_MANIFEST = "store.json"
# A record may come from another machine, so it cannot choose any option that it likes.
_OPTION = re.compile(r"--lineinfo|--opt-level=[0-3]|--host-(arch|os)=\w+")


@dataclasses.dataclass(frozen=True)
class Job:
    kernel: str
    sm: int
    options: tuple[str, ...]
    bytecode: bytes = dataclasses.field(repr=False)

    @property
    def key(self) -> str:
        return hashlib.sha256(f"{self.sm} {' '.join(self.options)}\n".encode() + self.bytecode).hexdigest()[
            :32
        ]


class Store:
    def __init__(self, folder: str, create: bool = False) -> None:
        self.folder = Path(folder).absolute()
        manifest = self.folder / _MANIFEST
        if create and not manifest.exists():
            self._write(manifest, json.dumps({"format": FORMAT, "id": uuid.uuid4().hex}).encode())
        if not manifest.is_file():
            raise UserError(f"{folder} is not a store of Tile IR kernels: it has no {_MANIFEST}")
        self.id = str(self._read_json(manifest).get("id"))
        """Tells this store from an earlier one in the same place."""

    def path(self, key: str, suffix: str) -> Path:
        return self.folder / f"{key}.{suffix}"

    def cubin(self, job: Job) -> bytes | None:
        """Nothing if it has yet to be assembled, or is damaged and can be assembled again here."""
        path = self.path(job.key, "cubin")
        if not path.exists():
            return None
        data = read_bytes(path)
        if self._is_whole(job, data):
            return data
        if find() is None:
            raise UserError(
                f"{path} is damaged. Where tileiras is installed, run: tilewright assemble {self.folder}"
            )
        warnings.warn(f"{path} is damaged, and is assembled again", stacklevel=1)
        return None

    def record(self, job: Job) -> None:
        """Also repairs a record that is damaged."""
        fields = {"format": FORMAT, "kernel": job.kernel, "sm": job.sm, "options": job.options}
        for suffix, data in (("tileIR", job.bytecode), ("json", json.dumps(fields).encode())):
            path = self.path(job.key, suffix)
            if not path.exists() or read_bytes(path) != data:
                self._write(path, data)

    def assemble(self, job: Job, assembler: Assembler) -> bytes:
        cubin = assembler.assemble(self.path(job.key, "tileIR"), job.sm, job.options)
        self._write(self._checksum(job, cubin), b"")
        self._write(self.path(job.key, "cubin"), cubin)
        return cubin

    def jobs(self) -> list[Job]:
        return [self._job(path) for path in sorted(self.folder.glob("?" * 32 + ".json"))]

    def _checksum(self, job: Job, cubin: bytes) -> Path:
        """In the name, so that two processes which assemble one kernel cannot spoil each other's."""
        return self.path(job.key, f"{hashlib.sha256(cubin).hexdigest()[:32]}.sum")

    def _is_whole(self, job: Job, cubin: bytes) -> bool:
        if self._checksum(job, cubin).exists():
            return True
        if any(self.folder.glob(f"{job.key}.*.sum")):
            return False
        try:
            return [kernel["name"] for kernel in _C.read_cubin(cubin, "")["kernels"]] == [job.kernel]
        except UserError:
            return False

    def _job(self, path: Path) -> Job:
        match self._read_json(path):
            case {"kernel": str(kernel), "sm": int(sm), "options": list(options)} if all(
                isinstance(option, str) and _OPTION.fullmatch(option) for option in options
            ):
                job = Job(kernel, sm, tuple(options), read_bytes(path.with_suffix(".tileIR")))
                if job.key == path.stem:
                    return job
        raise UserError(f"{path} or its bytecode is damaged. Delete both, and record again")

    def _read_json(self, path: Path) -> dict[str, Any]:
        try:
            fields = json.loads(read_bytes(path))
        except ValueError as error:
            raise UserError(f"{path} is not JSON: {error}") from None
        if not isinstance(fields, dict) or fields.get("format") != FORMAT:
            raise UserError(f"{path} does not have format {FORMAT}, which this release of Tilewright reads")
        return fields

    @staticmethod
    def _write(path: Path, data: bytes) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, data)
        except OSError as error:
            raise UserError(f"cannot write to {path}: {error.strerror}") from None
