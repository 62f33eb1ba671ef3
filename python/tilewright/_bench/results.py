"""What a run measured, and its file."""

import dataclasses
import functools
import math
import types
import typing
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tilewright import _reports
from tilewright._bench import intervals
from tilewright._errors import UserError
from tilewright._files import display
from tilewright._settings import STOCK as STOCK

KIND, FORMAT = "bench", 2
"""Format 1 has medians alone."""

VENDOR, CUDA, OPTIMIZED = RIVALS = ("vendor", "cuda", "optimized")
"""The columns that are no backends."""


@dataclass
class Fault:
    kind: str
    """wrong, fallback, unproven, broken or refused."""
    reason: str
    config: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.kind}: {self.reason}"


@dataclass
class Point:
    """One column of one case. If it is excluded it has no figures."""

    excluded: Fault | None = None
    ms: float | None = None
    turns: list[list[float]] = field(default_factory=list)
    config: dict[str, Any] = field(default_factory=dict)
    error: float | None = None
    peak_bytes: int | None = None
    launches: list[dict[str, Any]] = field(default_factory=list)
    """The evidence: what one call launched."""
    left_out: list[Fault] = field(default_factory=list)
    """The configs that did not compete."""
    resources: dict[str, Any] | None = None
    """Registers and spills, for Triton's kernels on a GPU."""

    def __post_init__(self) -> None:
        times = [sample for turn in self.turns for sample in turn] + ([] if self.ms is None else [self.ms])
        if not all(0 < time < math.inf for time in times):
            raise ValueError("a time is not a positive number")
        if len({len(turn) for turn in self.turns}) > 1 or not all(self.turns):
            raise ValueError("the turns are not of one length")
        if self.excluded and times:
            raise ValueError("an excluded point has a time")

    @functools.cached_property
    def interval(self) -> intervals.Interval | None:
        return intervals.of_median(self.turns)


@dataclass
class Row:
    group: str
    points: dict[str, Point]
    size: list[Any] | None = None
    flops: float = 0
    bytes: float = 0
    precision: str = "bfloat16"
    ceiling: bool = False
    floor_ms: float | None = None
    """The time at the roofline."""

    def ms(self, column: str) -> float | None:
        return self.points[column].ms if column in self.points else None

    def speed(self, column: str, against: str) -> float | None:
        ours, theirs = self.ms(column), self.ms(against)
        return theirs / ours if ours and theirs else None

    def speed_interval(self, column: str, against: str) -> intervals.Interval | None:
        if self.speed(column, against) is None:
            return None
        return intervals.of_ratio(self.points[against].turns, self.points[column].turns, paired=True)

    def figures(self, column: str) -> dict[str, Any]:
        """What follows from a point's times."""
        ms = self.ms(column)
        return {
            "interval": self.points[column].interval,
            "tflops": self.flops / ms / 1e9 if ms and self.flops else None,
            "gbps": self.bytes / ms / 1e6 if ms and self.bytes else None,
            "roofline": self.floor_ms / ms if ms and self.floor_ms else None,
        }


@dataclass
class Result:
    card: str
    cases: dict[str, Row] = field(default_factory=dict)
    pending: list[str] = field(default_factory=list)
    """The cases that an interrupted run did not reach."""
    notes: list[str] = field(default_factory=list)
    ceilings: dict[str, float] = field(default_factory=dict)
    """Bytes a second under "memory", and operations a second under each precision."""
    manifest: dict[str, Any] = field(default_factory=dict)

    def points(self) -> Iterator[tuple[str, str, Point]]:
        for name, row in self.cases.items():
            for column, point in row.points.items():
                yield name, column, point

    def columns(self) -> list[str]:
        found = list(dict.fromkeys(column for _, column, _ in self.points()))
        first = [column for column in (*RIVALS, STOCK) if column in found]
        return first + [column for column in found if column not in first]

    def excluded(self) -> int:
        return sum(point.excluded is not None for _, _, point in self.points())

    def as_json(self) -> dict[str, Any]:
        contents = dataclasses.asdict(self)
        for name, column, _ in self.points():
            contents["cases"][name]["points"][column] |= self.cases[name].figures(column)
        whole = {"format": FORMAT, "kind": KIND, "excluded": self.excluded(), **contents}
        return dict(_reports.plain(whole))


def save(path: Path | str, result: Result) -> None:
    _reports.save_json(path, KIND, FORMAT, result.as_json())


def load(path: Path | str) -> Result:
    contents = _reports.load_json(path, KIND, FORMAT)
    try:
        result: Result = _built(Result, _from_format_1(contents) if contents["format"] == 1 else contents, "")
    except ValueError as error:
        raise UserError(f"{display(path)} is not a result of `tilewright bench`: {error}") from None
    return result


def _built(kind: Any, value: Any, place: str) -> Any:
    """`value`, which is from JSON, as the annotation `kind` describes it."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:
        return None if value is None else _built(parts[0], value, place)
    if kind is Any:
        return value
    wanted = dict if dataclasses.is_dataclass(kind) else origin or kind
    if type(value) is not wanted and (wanted, type(value)) != (float, int):
        raise ValueError(f"{place or 'the file'} should be of type {wanted.__name__}")
    if wanted is float and not 0 <= value < 1e300:
        raise ValueError(f"{place} is out of range")
    if origin is list:
        return [_built(parts[0], item, place) for item in value]
    if origin is dict:
        return {key: _built(parts[1], item, f"{place}/{key}") for key, item in value.items()}
    if wanted is not dict:
        return value
    fields = {}
    for each in dataclasses.fields(kind):
        if each.name in value:
            fields[each.name] = _built(each.type, value[each.name], f"{place}/{each.name}")
        elif each.default is each.default_factory:  # It has neither.
            raise ValueError(f"{place}/{each.name} is missing")
    try:
        return kind(**fields)
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


def _from_format_1(contents: dict[str, Any]) -> dict[str, Any]:
    cases: dict[str, Any] = {}
    for name, case in _built(dict[str, dict[str, Any]], contents.get("cases"), "/cases").items():
        times = _built(dict[str, float], case.get("ms"), f"/cases/{name}/ms")
        points: dict[str, Any] = {column: {"ms": ms} for column, ms in times.items()}
        for key in ("config", "resources"):
            for column, value in _built(dict[str, Any], case.get(key, {}), f"/cases/{name}/{key}").items():
                points.setdefault(column, {})[key] = value
        cases[name] = {key: case[key] for key in ("group", "flops", "bytes") if key in case} | {
            "points": points
        }
    # It does not say which backend failed a case, so none of ours keeps a figure there.
    ours = [c for case in cases.values() for c in case["points"] if c not in (VENDOR, STOCK)] or [STOCK]
    failed = {"excluded": {"kind": "broken", "reason": "the case failed in that run"}}
    for name in _built(list[str], contents.get("failed", []), "/failed"):
        cases.setdefault(name, {"group": "failed", "points": {}})["points"] |= dict.fromkeys(ours, failed)
    return {
        "card": contents.get("card"),
        "cases": cases,
        "notes": ["This file is of format 1, which holds no samples and no launch evidence."],
        "manifest": {"triton": contents.get("triton")},
    }
