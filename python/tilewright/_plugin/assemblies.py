"""Keeps what NVRTC makes of each CUDA source in Triton's cache.

Configs often give one source, since the planner decides such things as num_stages anew. Triton's own key
differs for each of them, and they may be compiled by different processes.
"""

import dataclasses
import hashlib
import json
import zlib
from pathlib import Path
from typing import Any

from triton import knobs

from tilewright._build_id import build_id, toolchain_id
from tilewright._cache.seal import ASSEMBLY_SUFFIX
from tilewright._cache.turns import turn_at
from tilewright._nvrtc import nvrtc
from tilewright._plugin.checked_cache import CheckedCache


@dataclasses.dataclass(frozen=True)
class Assembly:
    ptx: str
    cubin: bytes
    registers: int
    stack_bytes: int
    spill_bytes: int
    remarks: list[str]

    def packed(self) -> bytes:
        """Only the build that wrote it reads it."""
        report = {name: value for name, value in vars(self).items() if name not in ("ptx", "cubin")}
        return zlib.compress(b"\0".join((json.dumps(report).encode(), self.ptx.encode(), self.cubin)), 1)

    @classmethod
    def unpacked(cls, data: bytes) -> "Assembly":
        report, ptx, cubin = zlib.decompress(data).split(b"\0", 2)
        return cls(ptx.decode(), cubin, **json.loads(report))


def assemble(cuda: str, entry: str, **flags: Any) -> Assembly:
    """`flags` are those of `Nvrtc.assemble`."""
    if knobs.compilation.always_compile:
        return _by_nvrtc(cuda, entry, flags)
    inputs = json.dumps([build_id(), toolchain_id("native"), entry, flags]) + cuda
    cache = CheckedCache(hashlib.sha256(inputs.encode()).hexdigest())
    name = entry[:150]  # As Triton cuts a kernel's.
    group, file = f"{name}.json", name + ASSEMBLY_SUFFIX
    with turn_at(cache.folder):
        if not (found := cache.get_group(group)):
            assembly = _by_nvrtc(cuda, entry, flags)
            cache.put_group(group, {file: cache.put(assembly.packed(), file)})
            return assembly
    return Assembly.unpacked(Path(found[file]).read_bytes())


def _by_nvrtc(cuda: str, entry: str, flags: dict[str, Any]) -> Assembly:
    made = nvrtc().assemble(cuda, f"{entry}.cu", **flags)
    return Assembly(made.ptx, made.cubin, made.registers, made.stack_bytes, made.spill_bytes, made.remarks)
