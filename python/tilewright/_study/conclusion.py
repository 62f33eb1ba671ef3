"""Says in a few sentences what a study found."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tilewright._study import findings, plan, rules
from tilewright._study.findings import Row

_STOCK = "triton"
_MOST_NAMES = 4


def of(found: Mapping[str, Any]) -> list[str]:
    rows = found["points"]
    steps = {row["step"] for row in rows}
    real = [row for row in rows if row["step"] == (plan.KERNELS if plan.KERNELS in steps else "operators")]
    sentences = [*_speeds(real), *_spills(real), *_knees(found["knees"]), *_fallbacks(found["fallbacks"])]
    return [*sentences, *_calibration(rows), *_hints(rows), _standing(found)]


def _title(backend: str) -> str:
    return "stock Triton" if backend == _STOCK else backend


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")


def _by_backend(rows: Sequence[Row]) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row["backend"], []).append(row)
    return groups


def _speeds(rows: Sequence[Row]) -> Iterator[str]:
    timed = _by_backend([row for row in rows if row["microseconds"]])
    stock = {row["case"]: row["microseconds"][1] for row in timed.pop(_STOCK, [])}
    cases = len({row["case"] for row in rows})
    for backend, own in timed.items():
        speeds = {
            row["case"]: stock[row["case"]] / row["microseconds"][1] for row in own if row["case"] in stock
        }
        if len(speeds) == 1:
            [(case, speed)] = speeds.items()
            yield f"{backend} runs {case} at {speed:.2f} times stock Triton's speed."
        elif speeds:
            worst, best = min(speeds, key=speeds.__getitem__), max(speeds, key=speeds.__getitem__)
            yield (
                f"{backend} runs at {statistics.geometric_mean(speeds.values()):.2f} times stock Triton's "
                f"speed, as a geometric mean over {len(speeds)} of {cases} kernels: "
                f"from {speeds[worst]:.2f} ({worst}) to {speeds[best]:.2f} ({best})."
            )


def _spills(rows: Sequence[Row]) -> Iterator[str]:
    compiled = [row for row in rows if row["static"]]
    spilled = _by_backend([row for row in compiled if rules.spill_bytes(row["static"])])
    clauses = [f"on {_title(name)}, {_some([row['case'] for row in own])}" for name, own in spilled.items()]
    if compiled:
        yield f"Kernels that spill: {'; '.join(clauses)}." if clauses else "No compiled kernel spills."


def _knees(knees: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    clauses = [
        f"at {knee['first_spilled']} on {_title(backend)}"
        + (f" ({knee['slowdown']:,.1f} times the time)" if knee["slowdown"] else "")
        for backend, knee in knees.items()
        if knee["first_spilled"]
    ]
    if knees:
        yield (
            f"Live values start to spill {', '.join(clauses)}."
            if clauses
            else "No rung of the ladder spills."
        )


def _fallbacks(groups: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    clauses = [
        f"{each['fallbacks']:,} of {each['launches']:,} {each['category']} launches on {each['backend']}"
        for each in groups
        if each["fallbacks"]
    ]
    if groups:
        yield (
            f"Left to stock Triton: {', '.join(clauses)}."
            if clauses
            else "Nothing falls back to stock Triton."
        )


def _calibration(rows: Sequence[Row]) -> Iterator[str]:
    if built := [row for row in rows if row["step"] == "calibration" and row["static"]]:
        right = sum("calibration" not in row["suspect"] for row in built)
        yield f"Spills and local arrays were told apart rightly in {right} of {len(built)} kernels."


def _hints(rows: Sequence[Row]) -> Iterator[str]:
    if hinted := [row for row in rows if row["step"] == "occupancy" and row["effect"]]:
        heeding = _by_backend([row for row in hinted if row["effect"].startswith(("applied", "another"))])
        yield f"The occupancy hint changes the binary on {', '.join(map(_title, heeding)) or 'no backend'}."


def _standing(found: Mapping[str, Any]) -> str:
    counts, total = found["counts"], len(found["points"])
    measured, static = counts.get(findings.MEASURED, 0), counts.get(findings.STATIC, 0)
    parts = [f"{measured} checked and timed"] * bool(measured) + [f"{static} only compiled"] * bool(static)
    parts += [
        f"{counts[status]} {status}"
        for status in (findings.EXCLUDED, findings.UNFINISHED)
        if status in counts
    ]
    return f"Points: {', '.join(parts)}." if total else "The study has no points."
