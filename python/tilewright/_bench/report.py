"""Lays a result out as tables and plots."""

import collections
import statistics
from collections.abc import Mapping
from typing import Any, Literal

from tilewright._bench.results import CUDA, OPTIMIZED, RIVALS, STOCK, VENDOR, Point, Result, Row
from tilewright._provenance.shareable import stored_manifest
from tilewright._reports import Bars, Cell, Column, Report, Section, Series, Table

_TITLES = {CUDA: "hand-written CUDA", OPTIMIZED: "stock, optimized", STOCK: "stock"}
_NARROW = (
    *map(Column, ("case", "column", "ms")),
    Column("+/-", ".1%"),
    *map(Column, ("TFLOP/s", "GB/s")),
    Column("roofline", ".0%"),
    Column("peak MiB", ".1f"),
    Column("status"),
)
_IMPOSSIBLE = 1.25
"""A share of the roofline that no kernel reaches. The ceilings are measured, so one may pass 1 a little."""


def title_of(column: str) -> str:
    return _TITLES.get(column, column)


def _settings(config: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in config.items())


def _has_rivals(result: Result) -> bool:
    """On a CPU the sizes are toys and the backends are checkers, so a ratio to a library means nothing."""
    return result.card != "cpu"


def _baseline(result: Result, rows: Mapping[str, Row]) -> str:
    """The vendor, or else stock, or else the first column that all of these cases have."""
    columns = result.columns()
    common = [column for column in columns if all(column in row.points for row in rows.values())]
    if _has_rivals(result) and any(VENDOR in row.points for row in rows.values()):
        return VENDOR
    return STOCK if STOCK in common else min(common or columns, key=lambda column: column == VENDOR)


def _others(result: Result, rows: Mapping[str, Row], baseline: str) -> list[str]:
    columns = [c for c in result.columns() if c != baseline and (c != VENDOR or _has_rivals(result))]
    return [c for c in columns if any(c in row.points for row in rows.values())]


def _mean(rows: Mapping[str, Row], column: str, against: str) -> float | None:
    """None unless every case has a figure: a mean of the survivors would flatter."""
    speeds = [row.speed(column, against) or 0.0 for row in rows.values()]
    return statistics.geometric_mean(speeds) if speeds and all(speeds) else None


def chart(result: Result, rows: Mapping[str, Row] | None = None, title: str = "") -> Bars:
    rows = result.cases if rows is None else rows
    baseline = _baseline(result, rows)
    if not _others(result, rows, baseline):
        times = Series(title_of(baseline), [row.ms(baseline) for row in rows.values()])
        return Bars(title or result.card, list(rows), [times], "ms")
    series = [
        Series(
            title_of(column),
            [row.speed(column, baseline) for row in rows.values()],
            [row.speed_interval(column, baseline) for row in rows.values()],
            _colour(result, column),
        )
        for column in _others(result, rows, baseline)
    ]
    label = f"speed as a ratio to {title_of(baseline)}"
    return Bars(title or result.card, list(rows), series, label, reference=1, spec=".2f")


def _colour(result: Result, column: str) -> int:
    order = dict.fromkeys([STOCK, "native", CUDA, OPTIMIZED, *result.columns()])
    return [name for name in order if name != VENDOR].index(column)


def _speeds(result: Result, rows: Mapping[str, Row], baseline: str) -> Table:
    columns = _others(result, rows, baseline)
    ours = [c for c in columns if c not in (*RIVALS, STOCK)] if STOCK in columns else []
    pairs = [(column, baseline) for column in columns] + [(column, STOCK) for column in ours]

    def cell(row: Row, column: str, against: str) -> Cell:
        return (
            "excluded" if column in row.points and row.points[column].excluded else row.speed(column, against)
        )

    def rate(row: Row) -> Cell:
        figures = row.figures(baseline) if row.ms(baseline) else {}
        if figures.get("tflops") or figures.get("gbps"):
            return f"{figures['tflops']:.4g} TFLOP/s" if row.flops else f"{figures['gbps']:.4g} GB/s"
        return f"{row.ms(baseline):.4g} ms" if figures else cell(row, baseline, baseline)

    titles = [*map(title_of, columns), *(f"{column} / stock" for column in ours)]
    lines = [[name, rate(row), *(cell(row, *pair) for pair in pairs)] for name, row in rows.items()]
    if len(rows) > 1 and pairs:
        lines.append(["geometric mean", None, *(_mean(rows, *pair) for pair in pairs)])
    return Table(
        ["case", title_of(baseline), *(Column(title, ".2f") for title in titles)],
        lines,
        [i for i, row in enumerate(rows.values()) if any(point.excluded for point in row.points.values())],
    )


def _status(row: Row, column: str) -> str:
    point = row.points[column]
    if point.excluded:
        return f"excluded: {point.excluded.kind}"
    if column == VENDOR and row.ceiling:
        return "ceiling"
    ran = sorted({str(launch.get("ran")) for launch in point.launches})
    return f"ran as {' and '.join(ran)}" if ran else "unchecked" if point.error is None else "right"


def points_table(result: Result, rows: Mapping[str, Row] | None = None, whole: bool = False) -> Table:
    """A line for each point. `whole` is for CSV, which has nowhere else to say the rest."""
    lines: list[list[Cell]] = []
    flagged = []
    for name, row in (result.cases if rows is None else rows).items():
        for column in (column for column in result.columns() if column in row.points):
            point, figures = row.points[column], row.figures(column)
            flagged += [len(lines)] if point.excluded else []
            line = [
                name,
                column if whole else title_of(column),
                point.ms,
                *(figures["interval"] or (None, None)),
            ]
            line += [figures["tflops"], figures["gbps"], figures["roofline"]]
            line += [None if point.peak_bytes is None else point.peak_bytes / 2**20, point.error]
            line += [_status(row, column), _settings(point.config)]
            lines.append(line + _the_rest(result, row, column) if whole else line)
    columns: list[Column | str] = ["case", "column", "ms", "ms low", "ms high", "TFLOP/s", "GB/s"]
    columns += [
        Column("roofline", ".0%"),
        Column("peak MiB", ".1f"),
        Column("error", ".1e"),
        "status",
        "config",
    ]
    columns += ["group", "ratio to vendor", "ratio to stock", "reason", "card"] if whole else []
    return Table(columns, lines, flagged)


def _the_rest(result: Result, row: Row, column: str) -> list[Cell]:
    fault = row.points[column].excluded
    reason = fault.reason if fault else None
    to_vendor = row.speed(column, VENDOR) if _has_rivals(result) else None
    return [row.group, to_vendor, row.speed(column, STOCK), reason, result.card]


def _warnings_on(name: str, row: Row, column: str, point: Point) -> list[str]:
    who, lines = f"{name}, {title_of(column)}", []
    if fault := point.excluded:
        lines.append(
            f"{who} is excluded. {fault}" + (f" ({_settings(fault.config)})" if fault.config else "")
        )
    else:
        lines += [f"{who} leaves out {_settings(fault.config)}. {fault}" for fault in point.left_out]
    if point.ms and (row.floor_ms or 0) > _IMPOSSIBLE * point.ms:
        lines.append(f"{who} is above the roofline: check its flops, bytes, precision and stream")
    return lines


def _headline(result: Result) -> dict[str, object]:
    headline: dict[str, object] = {}
    for column in (column for column in result.columns() if column not in (*RIVALS, STOCK)):
        if not result.pending and (mean := _mean(result.cases, column, STOCK)):
            worst, name = min((row.speed(column, STOCK) or 0, name) for name, row in result.cases.items())
            headline[f"{column} / stock, geometric mean"] = f"{mean:.2f}"
            headline[f"{column} / stock, worst"] = f"{worst:.2f} ({name})"
    kinds = collections.Counter(point.excluded.kind for _, _, point in result.points() if point.excluded)
    because = f" ({', '.join(f'{count} {kind}' for kind, count in kinds.items())})" if kinds else ""
    headline["Points excluded"] = f"{result.excluded()} of {sum(1 for _ in result.points())}{because}"
    return headline


def _conclusion(result: Result) -> list[str]:
    sentences = []
    for column in (column for column in result.columns() if column not in (*RIVALS, STOCK)):
        against = [STOCK, VENDOR] if _has_rivals(result) and not result.pending else []
        means = {other: _mean(result.cases, column, other) for other in against}
        if ratios := [f"{mean:.2f} times {title_of(other)}'s" for other, mean in means.items() if mean]:
            cases = (
                f"as a geometric mean over {len(result.cases)} cases"
                if len(result.cases) > 1
                else "in one case"
            )
            sentences.append(f"The speed of {column} is {' and '.join(ratios)}, {cases}.")
    total, excluded = sum(1 for _ in result.points()), result.excluded()
    sentences.append(
        f"{total - excluded} of {total} points count" + f": {excluded} excluded."
        if excluded
        else f"All {total} points count."
    )
    return sentences


def _pivoted(result: Result, rows: Mapping[str, Row]) -> list[Table]:
    """A line for each case, with each figure for each column. Then the configs that won."""
    points = points_table(result, rows)
    heads = {head.title: (i, head) for i, head in enumerate(points.heads)}
    lines = {(line[0], line[1]): line for line in points.rows}
    columns = list(dict.fromkeys(str(column) for _, column in lines))

    def table(*titles: str) -> Table:
        shown = [(column, *heads[title]) for title in titles for column in columns]
        return Table(
            ["case", *(Column(column, head.spec, head.title) for column, _, head in shown)],
            [
                [name, *(lines[name, c][i] if (name, c) in lines else None for c, i, _ in shown)]
                for name in rows
            ],
            [
                i
                for i, row in enumerate(rows.values())
                if any(point.excluded for point in row.points.values())
            ],
        ).filled()

    groups = [
        ("ms", "TFLOP/s", "GB/s"),
        ("ms low", "ms high", "roofline"),
        ("status", "error", "peak MiB"),
        ("config",),
    ]
    return [each for each in (table(*titles) for titles in groups) if len(each.columns) > 1]


def _narrow(points: Table) -> Table:
    """What fits a terminal of `points_table`."""
    lines = []
    for line in points.rows:
        cells: dict[str, Any] = {head.title: cell for head, cell in zip(points.heads, line, strict=True)}
        ms, low, high = cells["ms"], cells["ms low"], cells["ms high"]
        cells["+/-"] = max(high - ms, ms - low) / ms if ms and low else None
        lines.append([cells[column.title] for column in _NARROW])
    return Table(_NARROW, lines, points.flagged)


def report(result: Result, detail: Literal["page", "terminal", "brief"]) -> Report:
    groups: dict[str, dict[str, Row]] = {}
    for name, row in result.cases.items():
        groups.setdefault(row.group, {})[name] = row
    sections = []
    for group, rows in groups.items():
        parts: list[str | Table | Bars] = []
        if any(point.ms for row in rows.values() for point in row.points.values()):
            baseline = _baseline(result, rows)
            if _others(result, rows, baseline):
                parts += [f"Speed as a ratio to {title_of(baseline)}.", _speeds(result, rows, baseline)]
            if parts or detail == "page":
                parts.append(chart(result, rows, group))
        if detail == "page":
            parts += _pivoted(result, rows)
        elif detail == "terminal" or not parts:
            parts.append(_narrow(points_table(result, rows)))
        sections.append(Section(group, parts))
    warnings = list(result.notes)
    for name, column, point in result.points():
        warnings += _warnings_on(name, result.cases[name], column, point)
    if result.pending:
        warnings.append(f"The run ended before these cases: {', '.join(result.pending)}")
    ceilings = {
        kind: f"{rate / 1e9:.0f} GB/s" if kind == "memory" else f"{rate / 1e12:.0f} TFLOP/s"
        for kind, rate in result.ceilings.items()
    }
    manifest = {"ceilings": ceilings, **stored_manifest(result.manifest)}
    conclusion = _conclusion(result) if detail == "page" else []
    return Report(f"Benchmarks on {result.card}", sections, _headline(result), warnings, manifest, conclusion)
