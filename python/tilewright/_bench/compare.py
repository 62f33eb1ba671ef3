"""Compares two results, point by point."""

import collections
import dataclasses
from typing import Any

from tilewright._bench import intervals
from tilewright._bench.report import title_of
from tilewright._bench.results import RIVALS, Result, Row
from tilewright._provenance.shareable import stored_manifest
from tilewright._reports import Bars, Column, Report, Section, Series, Table

KIND, FORMAT = "bench comparison", 1
_SETUP = ("driver", "triton", "torch", "nvrtc", "tileiras")


@dataclasses.dataclass
class Change:
    case: str
    column: str
    verdict: str
    old_ms: float | None
    new_ms: float | None
    speed: float | None = None
    """Above 1, the new one is faster."""
    interval: intervals.Interval | None = None

    @property
    def is_regression(self) -> bool:
        """A rival is shown as a witness of the card's state, and fails nothing."""
        return self.verdict in ("slower", "excluded", "unfinished") and self.column not in RIVALS


def _change(name: str, column: str, old: Row | None, new: Row | None, threshold: float) -> Change:
    before, after = (row.points.get(column) if row else None for row in (old, new))
    change = Change(name, column, "", before.ms if before else None, after.ms if after else None)
    if after and after.excluded:
        change.verdict = "excluded"
    elif not (old and new and before and after):
        change.verdict = "only old" if before else "only new"
    elif old.flops != new.flops or (None not in (old.size, new.size) and old.size != new.size):
        change.verdict = "another size"
    elif not (before.ms and after.ms):
        change.verdict = "excluded before" if before.excluded else "not timed"
    else:
        change.speed = before.ms / after.ms
        change.interval = intervals.of_ratio(before.turns, after.turns, paired=False)
        low, high = change.interval or (change.speed, change.speed)
        if abs(change.speed - 1) <= threshold:
            change.verdict = "same"
        else:
            change.verdict = "slower" if high < 1 else "faster" if low > 1 else "within noise"
    return change


class Comparison:
    """`threshold` is the least relative change in speed that counts."""

    def __init__(self, old: Result, new: Result, threshold: float) -> None:
        places = dict.fromkeys((name, column) for each in (new, old) for name, column, _ in each.points())
        self.changes = [
            _change(name, column, old.cases.get(name), new.cases.get(name), threshold)
            for name, column in places
        ]
        for change in self.changes:
            if change.case in new.pending:
                change.verdict = "unfinished"
        setups = [
            {"card": each.card} | {key: each.manifest.get(key) for key in _SETUP} for each in (old, new)
        ]
        self.warnings = [f"Old: {note}" for note in old.notes] + [f"New: {note}" for note in new.notes]
        self.warnings += [
            f"The {key} differs: {was}, then {now}"
            for (key, was), now in zip(setups[0].items(), setups[1].values(), strict=True)
            if was and now and was != now
        ]
        self._compared = [change for change in self.changes if change.speed]
        if not self._compared:
            self.warnings.append("No point is timed in both files")
        self.failed = not self._compared or any(change.is_regression for change in self.changes)
        self._manifest = {"old": stored_manifest(old.manifest), "new": stored_manifest(new.manifest)}

    def as_json(self) -> dict[str, Any]:
        changes = [dataclasses.asdict(change) for change in self.changes]
        return {
            "format": FORMAT,
            "kind": KIND,
            "failed": self.failed,
            "warnings": self.warnings,
            "changes": changes,
        }

    def table(self) -> Table:
        ratios = (Column(title, ".3f") for title in ("speed", "speed low", "speed high"))
        lines = [
            [c.case, c.column, c.old_ms, c.new_ms, c.speed, *(c.interval or (None, None)), c.verdict]
            for c in self.changes
        ]
        flagged = [i for i, change in enumerate(self.changes) if change.is_regression]
        return Table(["case", "column", "old ms", "new ms", *ratios, "verdict"], lines, flagged)

    def chart(self) -> Bars:
        found = {(change.case, change.column): change for change in self._compared}
        cases, series = list(dict.fromkeys(case for case, _ in found)), []
        for column in dict.fromkeys(column for _, column in found):
            changes = [found.get((case, column)) for case in cases]
            speeds = [change.speed if change else None for change in changes]
            series.append(Series(title_of(column), speeds, [c.interval if c else None for c in changes]))
        return Bars("New against old", cases, series, "speed as a ratio to the old", reference=1, spec=".2f")

    def report(self) -> Report:
        verdicts = collections.Counter(change.verdict for change in self.changes)
        sections = [Section("Points", [self.table(), self.chart()])]
        worse = [f"{change.case} on {change.column}" for change in self.changes if change.is_regression]
        verdict = (
            f"Worse than before: {', '.join(worse)}." if worse else "No backend's point is worse than before."
        )
        conclusion = [verdict if worse or self._compared else "There is nothing to compare."]
        return Report("Two benchmark results", sections, verdicts, self.warnings, self._manifest, conclusion)
