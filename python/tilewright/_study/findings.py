"""Joins each point's records, and draws the study's conclusions from the points that stand."""

import collections
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from tilewright import _ncu
from tilewright._provenance.shareable import stored_manifest
from tilewright._study import metrics, plan, rules
from tilewright._study.journal import COMPILED, DISAGREEMENT, ERROR, PLANNED, PROFILED, TIMED, Journal, Record
from tilewright._study.plan import KERNELS, PROBE, Point

FORMAT = 1
MEASURED, STATIC, EXCLUDED, UNFINISHED = "measured", "static", "excluded", "unfinished"

Row = dict[str, Any]


def kernels_of(journal: Journal) -> list[Record]:
    """Those of the script that was studied."""
    return list(journal.manifest().get("script", {}).get("kernels", ()))


def points_of(journal: Journal) -> list[Point]:
    """Every point of each step that the journal has begun on a backend."""
    begun = {key for stage in (PLANNED, COMPILED, TIMED, PROFILED) for key in journal.records(stage)}
    points = plan.points(kernels=kernels_of(journal))
    pairs = {(point.case.step, point.backend) for point in points if point.key in begun}
    return [point for point in points if (point.case.step, point.backend) in pairs]


def target_of(manifest: Mapping[str, Any]) -> str:
    """A manifest that names none is of a study that took its card's, or else TILEWRIGHT_TARGET."""
    cards = [f"sm_{card['capability'].replace('.', '')}" for card in manifest.get("cards", ())]
    named = manifest.get("variables", {}).get("TILEWRIGHT_TARGET")
    return str(next(filter(None, [manifest.get("target"), *cards, named]), "sm_90"))


def of(journal: Journal, points: Sequence[Point], not_done: Sequence[str]) -> dict[str, Any]:
    compiled, timed, profiled = map(journal.records, (COMPILED, TIMED, PROFILED))
    probes = {p.backend: profiled[p.key] for p in points if p.case.step == PROBE and p.key in profiled}
    for backend, probe in probes.items():
        if "reason" in probe:
            not_done = [*not_done, f"ncu could not profile {backend}: {probe['reason']}"]
    rows = [
        _row(
            p,
            compiled.get(p.key),
            timed.get(p.key),
            profiled.get(p.key),
            metrics.usable(probes.get(p.backend)),
        )
        for p in points
        if p.case.step != PROBE
    ]
    for point, row in zip((p for p in points if p.case.step != PROBE), rows, strict=True):
        row["effect"] = _effect(row, rows)
        if category := compiled.get(point.key, {}).get("category"):
            row["category"] = category
    backends = list(dict.fromkeys(row["backend"] for row in rows))
    verdicts = [rules.verdicts(row) for row in rows if row["static"]]
    return {
        "manifest": stored_manifest(journal.manifest()),
        "target": target_of(journal.manifest()),
        "not_done": list(dict.fromkeys(not_done)),
        "counts": dict(collections.Counter(row["status"] for row in rows)),
        "exclusions": dict(collections.Counter(row["cause"] for row in rows if row["cause"])),
        "availability": {backend: metrics.availability(probe) for backend, probe in probes.items()},
        "knees": {backend: knee for backend in backends if (knee := _knee(rows, backend))},
        "profiler_overhead": {backend: cost for backend in backends if (cost := _overhead(rows, backend))},
        "fallbacks": _fallbacks(points, compiled),
        "rules": rules.RULES,
        "rules_tested": {rule: sum(rule in each for each in verdicts) for rule in rules.RULES},
        "points": rows,
    }


def _row(
    point: Point,
    compiled: Record | None,
    timed: Record | None,
    profiled: Record | None,
    usable: Sequence[str],
) -> Row:
    """An excluded point keeps none of its figures."""
    not_launched = (timed or {}).get("not_launched")
    timed = None if not_launched else timed
    case, record = point.case, timed or compiled or {}
    row: Row = {
        "step": case.step,
        "case": case.name,
        "backend": point.backend,
        "options": dict(case.options),
        "status": MEASURED if timed else STATIC if compiled else UNFINISHED,
        "cause": None,
        "reason": not_launched,
    }
    empty: Row = {
        "static": None,
        "microseconds": None,
        "metrics": {},
        "profiled_seconds": None,
        "suspect": [],
    }
    if exclusion := _exclusion(record, profiled or {}):
        return row | empty | {"status": EXCLUDED, "cause": exclusion[0], "reason": exclusion[1]}
    row |= empty | {name: value for name, value in record.items() if name not in ("point", "stage")}
    if timed and profiled:
        values = profiled.get("metrics", {})
        row["metrics"] = {name: values[name] for name in usable if values.get(name) is not None}
        row["profiled_seconds"] = profiled.get("seconds")
        row["reason"] = profiled.get("reason")
    if record:
        row["suspect"] = [rule for rule, is_broken in rules.verdicts(row).items() if is_broken]
    return row


def _exclusion(record: Record, profiled: Record) -> tuple[str, str] | None:
    """If ncu merely failed on a point, its time still stands."""
    if "cause" in record:
        return record["cause"], record["reason"]
    if profiled.get("cause", ERROR) != ERROR:
        return profiled["cause"], f"under ncu: {profiled['reason']}"
    if not (record and "metrics" in profiled):
        return None
    if profiled["static"]["sha256"] != record["static"]["sha256"]:
        return DISAGREEMENT, "the binary that was profiled is not the one that was timed"
    ours, theirs = record["static"]["execution_model"], profiled["metrics"].get(_ncu.EXECUTION_MODEL)
    if isinstance(theirs, str) and theirs.lower() != ours:
        return DISAGREEMENT, f"the loaded bytes are {ours} code, but ncu saw {theirs}"
    return None


def _fallbacks(points: Sequence[Point], compiled: Mapping[str, Record]) -> list[dict[str, Any]]:
    """By category and backend, over real kernels that were compiled or refused. Each launch counts."""
    real = [(p, compiled.get(p.key, {})) for p in points if p.case.step in (KERNELS, "operators")]
    categories = {p.case.name: record["category"] for p, record in real if "category" in record}
    groups: dict[tuple[str, str], collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for point, record in real:
        case, falls_back = point.case, record.get("falls_back", False)
        if point.backend != "triton" and (falls_back or "category" in record):
            category = categories.get(case.name, "unknown") if case.step == KERNELS else case.name
            launches = case.shape.get("launches", 1)
            groups[category, point.backend].update(launches=launches, fallbacks=launches * falls_back)
    return [
        {"category": category, "backend": backend, **n, "fallback_rate": n["fallbacks"] / n["launches"]}
        for (category, backend), n in groups.items()
    ]


def resident_blocks(row: Mapping[str, Any]) -> int | None:
    limits = [row["metrics"].get(name) for name in metrics.LIMITS]
    return None if None in limits else int(min(limits))


def _effect(row: Row, rows: Sequence[Row]) -> str | None:
    """What became of a case's options, against the same kernel without them."""

    def is_control(other: Row) -> bool:
        is_alike = all(other.get(name) == row.get(name) for name in ("step", "backend", "subject"))
        return is_alike and all(
            value in (None, False) or (name, value) == ("num_ctas", 1)
            for name, value in other["options"].items()
        )

    control = next(filter(is_control, rows), None)
    if not (row["options"] and row["static"] and control and control["static"]) or control is row:
        return None
    changed = row["static"]["sha256"] != control["static"]["sha256"]
    if hint := row["options"].get("tw_occupancy"):
        blocks = resident_blocks(row)
        is_met = None if blocks is None else blocks >= hint
    elif blocks := row["options"].get("num_ctas"):
        cluster = row["metrics"].get(metrics.CLUSTER)
        is_met = None if cluster is None else cluster == blocks
    else:
        is_met = None
    if is_met is None:
        return "another binary" if changed else "same binary"
    if changed:
        return "applied" if is_met else "another binary, not met"
    return "same binary, met anyway" if is_met else "ignored"


def _knee(rows: Sequence[Row], backend: str) -> dict[str, Any] | None:
    """The first rung that spills, and the last before it. Excluded rungs may lie between them."""
    rungs = [row for row in rows if (row["step"], row["backend"]) == ("ladder", backend) and row["static"]]
    if not rungs:
        return None
    first = next((i for i, row in enumerate(rungs) if rules.spill_bytes(row["static"])), len(rungs))
    clean, spilled = rungs[first - 1] if first else None, rungs[first] if first < len(rungs) else None
    slowdown = None
    if clean and spilled and clean["microseconds"] and spilled["microseconds"]:
        slowdown = spilled["microseconds"][1] / clean["microseconds"][1]
    return {
        "last_clean": int(clean["case"]) if clean else None,
        "first_spilled": int(spilled["case"]) if spilled else None,
        "slowdown": slowdown,
    }


def _overhead(rows: Sequence[Row], backend: str) -> dict[str, Any] | None:
    """Medians over the points, each against its timed launch."""
    both = [row for row in rows if row["backend"] == backend and metrics.DURATION in row["metrics"]]
    if not both:
        return None
    return {
        "points": len(both),
        "duration_ratio": statistics.median(
            r["metrics"][metrics.DURATION] / 1e3 / r["microseconds"][1] for r in both
        ),
        "wall_seconds": statistics.median(r["profiled_seconds"] for r in both),
        "wall_ratio": statistics.median(r["profiled_seconds"] * 1e6 / r["microseconds"][1] for r in both),
    }
