"""Lays the findings out as tables and plots."""

import collections
import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tilewright._reports import Bars, Cell, Column, Lines, Report, Section, Series, Table
from tilewright._study import conclusion, findings, metrics, plan, rules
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
    plan.KERNELS: (
        "Your kernels",
        "Each at its largest launch. An autotuner gave its first config.",
        ("µs", *_SPILLS, "array bytes", "threads", "blocks an SM"),
    ),
    "ladder": (
        "Register pressure",
        "A case is the live values of each of 128 threads. FLOPs and bytes are the same on every rung.",
        ("µs", *_SPILLS, "global loads run", "threads", "TFLOP/s", "GB/s"),
    ),
    "calibration": (
        "Calibration of the spill classifier",
        "Each kernel is built to have what its name says. Tile IR cannot declare a local array. "
        "n_spills is Triton's figure: the words of local memory.",
        (
            "cubin says",
            "ncu says",
            "n_spills",
            "spill bytes",
            "array bytes",
            "spills run",
            "array accesses run",
        ),
    ),
    "occupancy": (
        "The occupancy hint",
        "Each effect is against the same kernel with no hint.",
        ("effect", "µs", "blocks an SM", "threads", *_SPILLS),
    ),
    "clusters": (
        "Blocks for each program",
        "The plain product, with no occupancy hint.",
        ("effect", "µs", "cluster", "threads", *_SPILLS),
    ),
    "numerics": (
        "Approximation and flushing",
        "tw_approx and tw_ftz on the attention operator. Every other step holds them at True and False.",
        ("effect", "µs", "error", *_SPILLS),
    ),
    "operators": (
        "Operators",
        "Every backend gets the same launch: the first config, with no tuning.",
        ("µs", *_SPILLS, "error", "threads", "model"),
    ),
}
_MOST_COLUMNS = 12
"""Of figures in one table. More go into another."""


def _remark(row: Row) -> str:
    if row["status"] == findings.EXCLUDED:
        return f"excluded: {row['cause']}"
    if row["status"] == findings.UNFINISHED:
        return "unfinished"
    return ", ".join(
        [*(f"suspect: {rule}" for rule in row["suspect"]), *[_omission(row)] * bool(row["reason"])]
    )


def _omission(row: Row) -> str:
    return "not launched" if row["status"] == findings.STATIC else "not profiled"


def _figures(row: Row, titles: Sequence[str]) -> list[Cell]:
    return [_FIGURES[title][1](row) if row["static"] else None for title in titles]


def _tables(rows: Sequence[Row], titles: Sequence[str]) -> Iterator[Table]:
    """A row for each case, and under each figure a column for each backend. Remarks are in the first."""
    cases: dict[str, dict[str, Row]] = {}
    for row in rows:
        cases.setdefault(row["case"], {})[row["backend"]] = row
    backends = list(dict.fromkeys(row["backend"] for row in rows))
    titles = [title for title in titles if any(_figures(row, [title]) != [None] for row in rows)]
    remarks = [
        "; ".join(f"{backend}: {_remark(row)}" for backend, row in case.items() if _remark(row))
        for case in cases.values()
    ]
    count = math.ceil(len(titles) / (_MOST_COLUMNS // len(backends))) or 1
    for part in range(count):
        shown = list(
            itertools.product(
                titles[part * len(titles) // count : (part + 1) * len(titles) // count], backends
            )
        )
        yield Table(
            ["case", *(Column(backend, _FIGURES[title][0], title) for title, backend in shown), "remark"],
            [
                [
                    name,
                    *(
                        _figures(case[backend], [title])[0] if backend in case else None
                        for title, backend in shown
                    ),
                    None if part else remark,
                ]
                for (name, case), remark in zip(cases.items(), remarks, strict=True)
            ],
            [i for i, remark in enumerate(remarks) if remark and not part],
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
    elif is_timed and step == plan.KERNELS:  # Their times may lie orders of magnitude apart.
        stock = {row["case"]: _time(row) for row in rows if row["backend"] == "triton"}
        speeds = series(lambda row: (base := stock.get(row["case"])) and (own := _time(row)) and base / own)
        if any(stock.values()) and len(speeds) > 1:
            ours = [dataclasses.replace(each, colour=i) for i, each in enumerate(speeds) if i]
            yield Bars("Speed as a ratio to stock Triton's", cases, ours, reference=1, spec=".2f")
    elif is_timed and step != "calibration":
        yield Bars("Time of a launch", cases, series(_time), "µs", spec=",.0f")


def _subjects(found: Findings, step: str, rows: Sequence[Row]) -> Iterator[Table]:
    """What the cases of a step are, where their names do not say."""
    categories = {row["case"]: row["category"] for row in rows if row.get("category")}
    if step == plan.KERNELS:
        kernels = found["manifest"]["script"]["kernels"]
        cells = [
            [k["name"], categories.get(k["name"]), k["launches"], k["bytes"] / 2**20, k["settings"]]
            for k in kernels
        ]
        yield Table(["case", "category", Column("launches", ","), Column("MiB", ",.1f"), "settings"], cells)
    elif step == "ladder":
        work = {tuple(_figures(row, ["FLOPs", "bytes"])) for row in rows if row["static"]}
        yield Table([Column("FLOPs", ".4g"), Column("bytes", ".4g")], list(work))
    elif step == "operators":
        yield Table(["case", "kernel"], list({r["case"]: r["subject"] for r in rows if r["static"]}.items()))


def _fallbacks(groups: Sequence[Mapping[str, Any]]) -> Table:
    cells = {(each["category"], each["backend"]): each for each in groups}
    categories, backends = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
    figures = {"fallback_rate": Column("fallback rate", ".1%"), "launches": Column("launches", ",")}
    shown = list(itertools.product(figures, backends))
    return Table(
        ["category", *(Column(backend, figures[name].spec, figures[name].title) for name, backend in shown)],
        [
            [kind, *(cells.get((kind, backend), {}).get(name) for name, backend in shown)]
            for kind in categories
        ],
    )


def _rules(found: Findings) -> Table:
    cells: list[list[Cell]] = []
    for rule, meaning in rules.RULES.items():
        tested, broken = found["rules_tested"][rule], sum(rule in row["suspect"] for row in found["points"])
        cells.append([rule, meaning, f"{broken} of {tested}" if tested else "not run"])
    return Table(["rule", "a point is suspect if", "suspect points"], cells)


def _sections(found: Findings) -> Iterator[Section]:
    for step in plan.STEPS:
        title, preface, titles = _SECTIONS[step]
        if rows := [row for row in found["points"] if row["step"] == step]:
            knees = [_knees(found)] if step == "ladder" else []
            tables = [*_tables(rows, titles), *_subjects(found, step, rows)]
            yield Section(title, [preface, *knees, *tables, *_plots(step, rows)])
    if groups := found["fallbacks"]:
        legend = "The share of launches that a backend leaves to stock Triton under TILEWRIGHT_FALLBACK=1."
        yield Section("Fallbacks by category", [legend, _fallbacks(groups)])
    if matrix := found["availability"]:
        cells = [[name, *(matrix[backend][name] for backend in matrix)] for name in metrics.ALL]
        yield Section("Metric availability", [metrics.LEGEND, Table(["metric", *matrix], cells)])
    if costs := found["profiler_overhead"]:
        heads = ["backend", "points", Column("ncu's duration / timed", ".2f")]
        heads += [Column("wall seconds a launch", ".2f"), Column("wall / timed", ",.0f")]
        table = Table(heads, [[backend, *cost.values()] for backend, cost in costs.items()])  # type: ignore[arg-type]
        yield Section("The profiler's overhead", ["Medians. No time above comes from a profiled run.", table])
    yield Section("Rules", [_rules(found)])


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
        fate = "Excluded" if row["cause"] else _omission(row).capitalize()
        alike[fate, row["reason"]].append("/".join((row["step"], row["case"], row["backend"])))
    for (fate, reason), (first, *others) in alike.items():
        yield f"{fate}: {first}{f' and {len(others)} more' * bool(others)}: {reason}"


def report(found: Findings) -> Report:
    statuses = (findings.MEASURED, findings.STATIC, findings.UNFINISHED)
    headline = {"target": found["target"]} | {
        f"{status} points": found["counts"][status] for status in statuses if status in found["counts"]
    }
    headline |= {
        "excluded": found["counts"].get(findings.EXCLUDED, 0),
        **{f"excluded ({cause})": count for cause, count in found["exclusions"].items()},
        "suspect": sum(bool(row["suspect"]) for row in found["points"]),
    }
    warnings = [*found["not_done"], *_problems(found)]
    manifest = dict(found["manifest"])
    script = manifest.pop("script", None)
    title = f"Study of {script['file'] if script else 'spills, hints and operators'} for {found['target']}"
    return Report(title, list(_sections(found)), headline, warnings, manifest, conclusion.of(found))
