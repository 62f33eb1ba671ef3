"""Describes the machine and the software behind a measurement, as data that JSON can hold.

What is absent is None. Nothing here opens a GPU or imports torch, so it can run beside a timed program.
"""

import csv
import datetime
import importlib.metadata
import os
import platform
import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tilewright
from tilewright import _ncu
from tilewright._build_id import build_id
from tilewright._errors import UserError
from tilewright._provenance import shareable

FORMAT = 1

_CARD_FIELDS = {
    "name": "name",
    "compute_cap": "capability",
    "memory.total": "memory",
    "clocks.max.sm": "max_clock",
    "power.limit": "power_limit",
    "driver_version": "driver",
}


def manifest(
    environment: Mapping[str, str] | None = None, checkouts: Mapping[str, Path | str] | None = None
) -> dict[str, Any]:
    """`environment` is the measured program's. `checkouts` names folders besides the current one."""
    environment = os.environ if environment is None else environment
    cards = _cards()
    return {
        "format": FORMAT,
        "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "cards": cards,
        "driver": cards[0]["driver"] if cards else None,
        "toolkit": _version_of("nvcc", r"V(\d[\d.]*)"),
        "nvrtc": _package("nvidia-cuda-nvrtc") or _package("nvidia-cuda-nvrtc-cu12"),
        "tileiras": _tileiras(),
        "ncu": _ncu_version(),
        "triton": _package("triton") or _package("pytorch-triton"),
        "torch": _package("torch"),
        "tilewright": tilewright.__version__,
        "build": build_id(),
        "python": platform.python_version(),
        "system": platform.platform(),
        "variables": shareable.variables(environment),
        "commit": commit_of("."),
        "checkouts": {name: commit_of(folder) for name, folder in (checkouts or {}).items()},
    }


def commit_of(folder: Path | str) -> str | None:
    """The hash, followed by "-dirty" if a tracked file differs from it."""
    git = ("git", "--no-optional-locks", "-C", str(folder))
    if not (commit := _output_of(*git, "rev-parse", "--verify", "HEAD")):
        return None
    is_clean = _output_of(*git, "status", "--porcelain", "--untracked-files=no") == ""
    return commit if is_clean else f"{commit}-dirty"


def _output_of(*command: str) -> str | None:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=30, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.strip()


def _cards() -> list[dict[str, str]]:
    table = _output_of("nvidia-smi", f"--query-gpu={','.join(_CARD_FIELDS)}", "--format=csv,noheader") or ""
    rows = csv.reader(table.splitlines(), skipinitialspace=True)
    return [
        dict(zip(_CARD_FIELDS.values(), row, strict=True)) for row in rows if len(row) == len(_CARD_FIELDS)
    ]


def _version_of(tool: str, pattern: str) -> str | None:
    toolkit = Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda", "bin")
    path = shutil.which(tool) or shutil.which(tool, path=toolkit)
    found = re.search(pattern, _output_of(path, "--version") or "") if path else None
    return found[1] if found else None


def _package(name: str) -> str | None:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return None


def _ncu_version() -> str | None:
    try:
        found = _ncu.find()
    except UserError:
        return None
    return ".".join(map(str, found.version)) if found else None


def _tileiras() -> str | None:
    from tilewright._tileir import assembler

    try:
        found = assembler.find()
    except UserError:
        return None
    return ".".join(map(str, found.version)) if found else None
