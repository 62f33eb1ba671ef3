"""Draws plots as SVG, whose labels are real text."""

import io
import math
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tilewright._explain.wording import printable
from tilewright._reports.model import Bars, Lines, Series
from tilewright._reports.stored import save_text

# Told apart with each common kind of colour blindness too.
_COLOURS = ("#9aa4b0", "#0b62b8", "#e08a00", "#12926b", "#b0509a", "#56b4e9", "#c2410c", "#1c2128")
_MARKERS = "osD^v<>P"
_INK, _RULE = "#1c2128", "#e1e5ea"
_LONGEST_LABEL = 60
_GAP = 0.7
"""Between groups of bars."""
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": _RULE,
}


def _label(text: str, longest: int = _LONGEST_LABEL) -> str:
    # XML has no way to hold the last two.
    text = " ".join(re.sub("[\ufffe\uffff]", "\ufffd", printable(text)).split())
    return text if len(text) <= longest else text[: longest - 1] + "…"


def _numbers(values: Sequence[float | None]) -> list[float]:
    return [value if value is not None and math.isfinite(value) else math.nan for value in values]


def _whiskers(series: Series) -> list[list[float]] | None:
    """How far each reaches below and above its value."""
    if not series.intervals:
        return None
    ends = [_numbers(interval or (None, None)) for interval in series.intervals]
    pairs = list(zip(_numbers(series.values), ends, strict=True))
    return [[max(0.0, v - low) for v, (low, _) in pairs], [max(0.0, high - v) for v, (_, high) in pairs]]


def _colour(plot: Bars | Lines, index: int) -> str:
    chosen = plot.series[index].colour
    return _COLOURS[(index + (len(plot.series) == 1) if chosen is None else chosen) % len(_COLOURS)]


def _places(plot: Bars) -> tuple[list[list[float]], list[float], float]:
    """Those of each series' bars and of each category's label, and the whole height. A bar is 1 thick.

    A missing value takes no room.
    """
    bars: list[list[float]] = [[] for _ in plot.series]
    labels, edge = [], _GAP / 2
    columns = [_numbers(series.values) for series in plot.series]
    for row in range(len(plot.categories)):
        start = edge
        for places, values in zip(bars, columns, strict=True):
            places.append(edge + 0.5)
            edge += not math.isnan(values[row])
        edge = max(edge, start + 1)
        labels.append((start + edge) / 2)
        edge += _GAP
    return bars, labels, max(1, edge - _GAP / 2)


def _draw_bars(axes: Any, plot: Bars) -> list[Any]:
    bars, labels, height = _places(plot)
    handles = []
    for i, (series, places) in enumerate(zip(plot.series, bars, strict=True)):
        values, whiskers = _numbers(series.values), _whiskers(series)
        colour = _colour(plot, i)
        handles.append(axes.barh(places, values, 1, xerr=whiskers, color=colour, error_kw={"lw": 0.8}))
        for row, value in enumerate(values):
            if not math.isnan(value):
                axes.annotate(
                    format(value, plot.spec),
                    (value + (whiskers[1][row] if whiskers else 0), places[row]),
                    (3, 0),
                    textcoords="offset points",
                    va="center",
                    fontsize=7.5,
                    bbox={"facecolor": "white", "linewidth": 0, "pad": 0},
                )
    axes.set_yticks(labels, [_label(name) for name in plot.categories])
    axes.set_ylim(height, 0)
    axes.tick_params(axis="y", length=0)
    axes.margins(x=0.08)
    axes.set_xlabel(_label(plot.value_label, 100))
    axes.grid(axis="x")
    if plot.reference is not None:
        axes.axvline(plot.reference, color=_INK, lw=0.8, ls="--")
    return handles


def _draw_lines(axes: Any, plot: Lines) -> list[Any]:
    from matplotlib import ticker

    handles = [
        axes.errorbar(
            plot.x,
            _numbers(series.values),
            _whiskers(series),
            color=_colour(plot, i),
            marker=_MARKERS[i % len(_MARKERS)],
            markersize=4,
        )
        for i, series in enumerate(plot.series)
    ]
    values = [value for series in plot.series for value in _numbers(series.values)]
    if plot.log_x and any(x > 0 for x in plot.x):
        axes.set_xscale("log", base=2)
    if plot.log_y and any(value > 0 for value in values):
        if any(value <= 0 for value in values):  # A plain logarithm would hide them.
            axes.set_yscale("symlog", linthresh=min(value for value in values if value > 0))
        else:
            axes.set_yscale("log")
    for axis in (axes.xaxis, axes.yaxis):  # The default for logarithms is mathematical markup.
        axis.set_major_formatter(ticker.StrMethodFormatter("{x:,g}"))
        axis.set_minor_formatter(ticker.NullFormatter())
    axes.set_xlabel(_label(plot.x_label, 100))
    axes.set_ylabel(_label(plot.value_label))
    axes.grid()
    if plot.reference is not None:
        axes.axhline(plot.reference, color=_INK, lw=0.8, ls="--")
    return handles


def svg(plot: Bars | Lines, salt: str = "") -> str:
    """An <svg> element. Plots of one page need different salts, which keep their ids apart."""
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["default", {**_STYLE, "svg.hashsalt": f"plot{salt}"}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The reader's fonts draw the text.
        inches = 1.1 + 0.12 * _places(plot)[2] if isinstance(plot, Bars) else 3.8
        figure = Figure(figsize=(8.5, inches), layout="constrained")
        axes = figure.add_subplot()
        handles = _draw_bars(axes, plot) if isinstance(plot, Bars) else _draw_lines(axes, plot)
        figure.suptitle(_label(plot.title, 100), fontsize=10.5, fontweight="bold")
        if handles:
            names = [_label(series.name, 32) for series in plot.series]
            figure.legend(handles, names, loc="outside lower center", ncols=min(4, len(names)), frameon=False)
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    drawing = text.getvalue()
    return re.sub(r'<g id="[^"]*"', "<g", drawing[drawing.index("<svg") :])


def save_svg(path: Path | str, plot: Bars | Lines) -> None:
    save_text(path, svg(plot))
