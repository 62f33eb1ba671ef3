"""The metrics that the study asks ncu for, and which of them each backend turned out to have."""

import hashlib
from collections.abc import Collection, Mapping

from tilewright import _ncu
from tilewright._study.journal import Record

REGISTERS = "launch__registers_per_thread"
LOCAL_SPILLS = "derived__local_spilling_requests"
SHARED_SPILLS = "derived__shared_spilling_requests"
SPILLS = "sass__inst_executed_register_spilling"
LOCAL_LOADS, LOCAL_STORES = "sass__inst_executed_local_loads", "sass__inst_executed_local_stores"
GLOBAL_LOADS = "sass__inst_executed_global_loads"
DURATION = "gpu__time_duration.sum"
THREADS, CLUSTER = "launch__block_size", "launch__cluster_size"
LIMITS = tuple(f"launch__occupancy_limit_{what}" for what in ("registers", "shared_mem", "warps", "blocks"))

_DERIVED = (
    *(name + suffix for name in (LOCAL_SPILLS, SHARED_SPILLS) for suffix in ("", "_pct")),
    f"{SPILLS}_mem_local",
    f"{SPILLS}_mem_shared",
)
"""They come only with their section: asking for one by name fails the whole run."""
_ACCESSES = (LOCAL_LOADS, LOCAL_STORES, GLOBAL_LOADS)
"""ncu accepts these by name, and then leaves them out. They too come with sections."""
_SECTIONS = {
    "MemoryWorkloadAnalysis": _DERIVED + _ACCESSES,
    "MemoryWorkloadAnalysis_Tables": _ACCESSES,
    "SourceCounters": _ACCESSES,
}
ALL = (_ncu.EXECUTION_MODEL, REGISTERS, *_DERIVED, SPILLS, *_ACCESSES, DURATION, THREADS, CLUSTER, *LIMITS)

NUMERIC, TEXT, NO_VALUE, FAILED = "numeric", "text", "n/a", "error"
LEGEND = "n/a: ncu has no value. error: it did not print the metric, or could not profile the backend."

RANGE = "tilewright"
OPTIONS = ("--nvtx", "--nvtx-include", f"{RANGE}/", "--print-nvtx-rename", "kernel")


def label(key: str) -> str:
    """A name for a point that has none of the characters to which ncu's filters give a meaning."""
    return "point" + hashlib.sha256(key.encode()).hexdigest()[:12]


def request(wanted: Collection[str]) -> tuple[list[str], list[str]]:
    """The metrics and the sections that give `wanted`."""
    sections = [section for section, given in _SECTIONS.items() if set(wanted) & set(given)]
    return [name for name in wanted if name not in _DERIVED + _ACCESSES], sections


def availability(probe: Record | None) -> dict[str, str]:
    """A metric is an error if ncu did not print it, or could not profile the probe."""
    values: Mapping[str, _ncu.Value] = (probe or {}).get("metrics", {})

    def status(name: str) -> str:
        if name not in values:
            return FAILED
        return NO_VALUE if values[name] is None else TEXT if isinstance(values[name], str) else NUMERIC

    return {name: status(name) for name in ALL}


def usable(probe: Record | None) -> list[str]:
    found = availability(probe)
    return [name for name in ALL if found[name] == (TEXT if name == _ncu.EXECUTION_MODEL else NUMERIC)]
