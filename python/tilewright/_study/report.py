"""Lays the findings out as tables and plots."""

import collections
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tilewright._reports import Bars, Cell, Column, Lines, Report, Section, Series, Table
from tilewright._study import findings, metrics, plan, rules
from tilewright._study.findings import Row

Findings = Mapping[str, Any]
_Figure = Callable[[Row], Cell]


def _time(row: Row) -> float | None:
    return row["microseconds"][1] if row["microseconds"] else None


def _rate(what: str, scale: float) -> _Figure:
    return lambda row: (
        row[what] / row["microseconds"][1] / scale if row["microseconds"] and row[what] else None
    )


def _metric(name: str) -> _Figure:
    return lambda row: row["metrics"].get(name)


_FIGURES: dict[str, tuple[str, _Figure]] = {
    "kernel": ("", lambda row: row["subject"]),
    "model": ("", lambda row: row["static"]["execution_model"]),
    "registers": ("", lambda row: row["static"]["registers"]),
    "threads": ("", _metric(metrics.THREADS)),
    "spill bytes": (",", lambda row: rules.spill_bytes(row["static"])),
    "array bytes": (",", lambda row: row["static"]["local_arrays"]["store_bytes"]),
    "n_spills": (",", lambda row: row["static"]["frame_bytes"] // 4),
    "spills run": (",", _metric(metrics.SPILLS)),
    "array accesses run": (",", lambda row: rules.array_accesses(row["metrics"])),
    "global loads run": (",", _metric(metrics.GLOBAL_LOADS)),
    "cubin says": ("", lambda row: rules.static_class(row["static"])),
    "ncu says": ("", lambda row: rules.counted_class(row["metrics"])),
    "blocks an SM": ("", findings.resident_blocks),
    "cluster": ("", _metric(metrics.CLUSTER)),
    "effect": ("", lambda row: row["effect"]),
    "FLOPs": (".4g", lambda row: row["flops"] or None),
    "bytes": (".4g", lambda row: row["bytes"] or None),
    "µs": (",.1f", _time),
    "TFLOP/s": (".1f", _rate("flops", 1e6)),
    "GB/s": (".1f", _rate("bytes", 1e3)),
    "error": (".1e", lambda row: row.get("relative_error")),
}

_SPILLS = ("registers", "spill bytes", "spills run")
_SECTIONS = {
    "ladder": (
        "Register pressure",
        "A case is the live values of each of 128 threads. FLOPs and bytes are the same on every rung.",
        ("threads", *_SPILLS, "global loads run", "FLOPs", "bytes", "µs", "TFLOP/s", "GB/s"),
    ),
    "calibration": (
        "Calibration of the spill classifier",
        "Each kernel is built to have what its name says. Tile IR cannot declare a local array. "
        "n_spills is Triton's figure: the words of local memory.",
        (
            "cubin says",
            "ncu says",
            "spill bytes",
            "array bytes",
            "n_spills",
            "spills run",
            "array accesses run",
        ),
    ),
    "occupancy": (
        "The occupancy hint",
        "Each effect is against the same kernel with no hint.",
        ("effect", "blocks an SM", "threads", *_SPILLS, "µs"),
    ),
    "clusters": (
        "Blocks for each program",
        "The plain product, with no occupancy hint.",
        ("effect", "cluster", "threads", *_SPILLS, "µs"),
    ),
    "numerics": (
        "Approximation and flushing",
        "tw_approx and tw_ftz on the attention operator. Every other step holds them at True and False.",
        ("effect", "error", *_SPILLS, "µs"),
    ),
    "operators": (
        "Operators",
        "Every backend gets the same launch: the first config, with no tuning.",
        ("kernel", "model", "threads", *_SPILLS, "error", "µs"),
    ),
}


def _remark(row: Row) -> str:
    if row["status"] == findings.EXCLUDED:
        return f"excluded: {row['cause']}"
    if row["status"] == findings.UNFINISHED:
        return "unfinished"
    return "; ".join(
        [*(f"suspect: {rule}" for rule in row["suspect"]), *["not profiled"] * bool(row["reason"])]
    )


def _figures(row: Row, titles: Sequence[str]) -> list[Cell]:
    return [_FIGURES[title][1](row) if row["static"] else None for title in titles]


def _table(rows: Sequence[Row], titles: Sequence[str]) -> Table:
    titles = [title for title in titles if any(_figures(row, [title]) != [None] for row in rows)]
    return Table(
        ["case", "backend", *(Column(title, _FIGURES[title][0]) for title in titles), "remark"],
        [[row["case"], row["backend"], *_figures(row, titles), _remark(row)] for row in rows],
        [i for i, row in enumerate(rows) if _remark(row)],
    )


def sheet(found: Findings) -> Table:
    """A row for each point, with everything."""
    heads = ("step", "case", "backend", "status", "cause", "reason")
    return Table(
        [*heads, "suspect", "sha256", *_FIGURES, *metrics.ALL],
        [
            [
                *(row[head] for head in heads),
                " ".join(row["suspect"]),
                row["static"] and row["static"]["sha256"],
                *_figures(row, list(_FIGURES)),
                *map(row["metrics"].get, metrics.ALL),
            ]
            for row in found["points"]
        ],
    )


def _plots(step: str, rows: Sequence[Row]) -> Iterator[Bars | Lines]:
    cases = list(dict.fromkeys(row["case"] for row in rows))

    def series(figure: Callable[[Row], Any]) -> list[Series]:
        values = {(row["backend"], row["case"]): figure(row) for row in rows if row["static"]}
        backends = dict.fromkeys(row["backend"] for row in rows)
        return [Series(backend, [values.get((backend, case)) for case in cases]) for backend in backends]

    is_timed = any(map(_time, rows))
    if step == "ladder":
        live, label = list(map(int, cases)), "live values a thread"
        yield Lines("Spill stores in the code", live, series(_FIGURES["spill bytes"][1]), label, "bytes")
        if is_timed:
            yield Lines("Time for the same work", live, series(_time), label, "µs", log_y=True)
    elif is_timed and step != "calibration":
        yield Bars("Time of a launch", cases, series(_time), "µs", spec=",.0f")


def _sections(found: Findings) -> Iterator[Section]:
    if matrix := found["availability"]:
        cells = [[name, *(matrix[backend][name] for backend in matrix)] for name in metrics.ALL]
        legend = (
            "n/a: ncu has no value. error: it did not print the metric, or could not profile the backend."
        )
        yield Section("Metric availability", [legend, Table(["metric", *matrix], cells)])
    for step in plan.STEPS:
        title, preface, titles = _SECTIONS[step]
        if rows := [row for row in found["points"] if row["step"] == step]:
            knees = [_knees(found)] if step == "ladder" else []
            yield Section(title, [preface, *knees, *_plots(step, rows), _table(rows, titles)])
    if costs := found["profiler_overhead"]:
        heads = ["backend", "points", Column("ncu's duration / timed", ".2f")]
        heads += [Column("wall seconds a launch", ".2f"), Column("wall / timed", ",.0f")]
        table = Table(heads, [[backend, *cost.values()] for backend, cost in costs.items()])  # type: ignore[arg-type]
        yield Section("The profiler's overhead", ["Medians. No time above comes from a profiled run.", table])
    counts = [sum(rule in row["suspect"] for row in found["points"]) for rule in rules.RULES]
    cells = [[*rule, count] for rule, count in zip(rules.RULES.items(), counts, strict=True)]
    yield Section("Rules", [Table(["rule", "a point is suspect if", "points"], cells)])


def _knees(found: Findings) -> Table:
    heads: list[Column | str] = [
        "backend",
        "last without spills",
        "first with spills",
        Column("slowdown", ".2f"),
    ]
    return Table(heads, [[backend, *knee.values()] for backend, knee in found["knees"].items()])


def _problems(found: Findings) -> Iterator[str]:
    alike = collections.defaultdict(list)
    for row in filter(lambda row: row["reason"], found["points"]):
        fate = "Excluded" if row["cause"] else "Not profiled"
        alike[fate, row["reason"]].append("/".join((row["step"], row["case"], row["backend"])))
    for (fate, reason), (first, *others) in alike.items():
        yield f"{fate}: {first}{f' and {len(others)} more' * bool(others)}: {reason}"


def report(found: Findings) -> Report:
    statuses = (findings.MEASURED, findings.STATIC, findings.UNFINISHED)
    headline = {
        f"{status} points": found["counts"][status] for status in statuses if status in found["counts"]
    }
    headline |= {
        "excluded": found["counts"].get(findings.EXCLUDED, 0),
        **{f"excluded ({cause})": count for cause, count in found["exclusions"].items()},
        "suspect": sum(bool(row["suspect"]) for row in found["points"]),
    }
    warnings = [*found["not_done"], *_problems(found)]
    return Report("Tilewright study", list(_sections(found)), headline, warnings, found["manifest"])
