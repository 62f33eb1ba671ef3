"""TILEWRIGHT_LOG: one line of JSON for each launch."""

import json
from collections.abc import Sequence
from typing import Any

from triton.runtime.cache import get_cache_manager

from tilewright import _settings
from tilewright._errors import UserError
from tilewright._plugin import tileir
from tilewright._plugin.stages import BINARY_STAGE

FORMAT = 1


def record(source: Any, metadata: Any, grid: Sequence[int], failed: Sequence[tuple[str, str]]) -> None:
    """`metadata` is that of the variant that runs, and `failed` the guards that led to it."""
    file = _settings.log_file()
    if file is None:
        return
    backend = getattr(metadata, "tw_backend", _settings.STOCK)
    denied = getattr(metadata, "tw_denied", "")
    line = {
        "format": FORMAT,
        "kernel": source.name.removeprefix("@"),
        "requested": getattr(metadata, "tw_requested", _settings.STOCK),
        "backend": backend,
        "execution_model": _execution_model(backend, metadata),
        "variant": f"without:{denied}" if denied else "default",
        "failed_guards": [{"assumption": assumption, "claim": claim} for assumption, claim in failed],
        "stock_reason": getattr(metadata, "tw_stock_reason", None),
        "grid": list(grid),
        "artifact": _artifact(source, metadata),
    }
    try:
        # One unbuffered append, so that lines from several processes do not interleave.
        with open(file, "ab", buffering=0) as log:
            log.write(json.dumps(line).encode() + b"\n")
    except OSError as error:
        raise UserError(f"TILEWRIGHT_LOG: cannot write to {file}: {error.strerror}") from None


def _execution_model(backend: str, metadata: Any) -> str:
    if backend == "tileir":
        return tileir.execution_model(metadata)
    return "cpu" if backend == "cpu" else "simt"


def _artifact(source: Any, metadata: Any) -> str | None:
    cache = get_cache_manager(metadata.hash)
    stem = source.name[:150]  # As Triton cuts it.
    path: str | None = cache.get_file(f"{stem}.{BINARY_STAGE}") or cache.get_file(f"{stem}.cubin")
    return path
