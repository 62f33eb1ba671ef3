"""The rules that mark a point as suspect. It stays in the tables, with its marks."""

from collections.abc import Mapping
from typing import Any

from tilewright._study import metrics

RULES = {
    "registers": "ncu's count of registers is not the cubin's",
    "spills": "the cubin has spill instructions and ncu counted none, or the reverse",
    "arrays": "the cubin has a local array and ncu counted no local access but spills, or the reverse",
    "unlisted": "the cubin's list of spills is cut short, so some accesses cannot be classified",
    "sums": "ncu's local spills exceed its local accesses or all its spills, or do not give its percentage",
    "duration": "the launch took over 1.5 times as long under ncu as when it was timed, or under two thirds",
    "noise": "the timed launches' quartiles lie more than 10% of their median apart",
    "calibration": "the classifier did not find what the kernel was built to have",
}

_CLASSES = {(False, False): "neither", (True, False): "spill", (False, True): "array", (True, True): "both"}


def spill_bytes(static: Mapping[str, Any]) -> int:
    return int(static["local_spills"]["store_bytes"] + static["shared_spills"]["store_bytes"])


def _has_array(static: Mapping[str, Any]) -> bool:
    return any(static["local_arrays"].values())


def static_class(static: Mapping[str, Any]) -> str:
    return _CLASSES[spill_bytes(static) > 0, _has_array(static)]


def _local_accesses(counted: Mapping[str, Any]) -> float | None:
    loads, stores = counted.get(metrics.LOCAL_LOADS), counted.get(metrics.LOCAL_STORES)
    return None if loads is None or stores is None else loads + stores


def array_accesses(counted: Mapping[str, Any]) -> float | None:
    """The local accesses that ran and were no spills."""
    accesses, spills = _local_accesses(counted), counted.get(metrics.LOCAL_SPILLS)
    return None if accesses is None or spills is None else accesses - spills


def counted_class(counted: Mapping[str, Any]) -> str | None:
    others, spills = array_accesses(counted), counted.get(metrics.SPILLS)
    return None if others is None or spills is None else _CLASSES[spills > 0, others > 0]


def verdicts(point: Mapping[str, Any]) -> dict[str, bool]:
    """Whether the point breaks each of RULES. One whose figures are missing does not run, and is left out."""
    static, counted, found = point["static"], point["metrics"], {}
    spills, local = counted.get(metrics.SPILLS), counted.get(metrics.LOCAL_SPILLS)
    others = array_accesses(counted)
    if metrics.REGISTERS in counted:
        found["registers"] = counted[metrics.REGISTERS] != static["registers"]
    if spills is not None:
        found["spills"] = (spills > 0) != (spill_bytes(static) > 0)
    if others is not None:
        found["arrays"] = (others > 0) != _has_array(static)
    if "local_unknown" in static:
        found["unlisted"] = any(static["local_unknown"].values())
    if local is not None and others is not None:
        share = 100 * local / (local + others) if local + others else 0
        is_percentage = abs(counted.get(f"{metrics.LOCAL_SPILLS}_pct", share) - share) <= 1
        found["sums"] = others < 0 or not is_percentage or (spills is not None and local > spills)
    if point["microseconds"]:
        low, median, high = point["microseconds"]
        if metrics.DURATION in counted:
            found["duration"] = not 2 / 3 <= counted[metrics.DURATION] / 1e3 / median <= 1.5
        found["noise"] = high - low > 0.1 * median
    if point["step"] == "calibration":
        found["calibration"] = bool({static_class(static), counted_class(counted)} - {point["case"], None})
    return found
