"""What a report is made of."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tilewright._explain.wording import printable

Cell = str | int | float | bool | None


@dataclass(frozen=True)
class Column:
    title: str
    spec: str = ""
    """How people see its numbers, such as ".2f" or ".0%". CSV gets them in full."""
    group: str = ""
    """A title that it shares with its neighbours, above its own."""

    def text(self, cell: Cell) -> str:
        if cell is None or (isinstance(cell, float) and math.isnan(cell)):
            return ""
        if isinstance(cell, bool):
            return "yes" if cell else "no"
        if isinstance(cell, str):
            return printable(cell)
        return format(cell, self.spec or (".4g" if isinstance(cell, float) else ""))


@dataclass
class Table:
    columns: Sequence[Column | str]
    rows: Sequence[Sequence[Cell]]
    flagged: Sequence[int] = ()
    """The rows to be marked as failed or suspect. A cell should say so too, since CSV has no marks."""

    @property
    def heads(self) -> list[Column]:
        return [Column(column) if isinstance(column, str) else column for column in self.columns]

    def filled(self) -> "Table":
        """Without the columns in which no row has anything."""
        texts = self.texts()
        kept = [i for i in range(len(self.columns)) if not texts or any(row[i] for row in texts)]
        rows = [[row[i] for i in kept] for row in self.rows]
        return Table([self.columns[i] for i in kept], rows, self.flagged)

    def groups(self) -> list[tuple[str, int]]:
        """Each group's title and number of columns. Empty if no column is in one."""
        titles = [head.group for head in self.heads]
        return [(title, len(list(run))) for title, run in itertools.groupby(titles)] if any(titles) else []

    def texts(self) -> list[list[str]]:
        heads = self.heads
        return [[head.text(cell) for head, cell in zip(heads, row, strict=True)] for row in self.rows]

    def numeric(self) -> list[bool]:
        """Which columns hold numbers, and so are aligned to the right."""
        return [
            any(isinstance(row[i], int | float) and not isinstance(row[i], bool) for row in self.rows)
            for i in range(len(self.columns))
        ]


@dataclass
class Series:
    """One value for each category or x of its plot. None leaves a gap."""

    name: str
    values: Sequence[float | None]
    intervals: Sequence[Sequence[float] | None] = ()
    """Low and high ends of each value's whisker."""
    colour: int | None = None
    """A place in the palette, so that it looks the same in every plot. By default, its place in the plot."""


@dataclass
class Bars:
    """Horizontal bars, in a group for each category."""

    title: str
    categories: Sequence[str]
    series: Sequence[Series]
    value_label: str = ""
    reference: float | None = None
    """Where to draw a rule, such as at a ratio of 1."""
    spec: str = ".3g"
    """The format of the number beside each bar."""


@dataclass
class Lines:
    title: str
    x: Sequence[float]
    series: Sequence[Series]
    x_label: str = ""
    value_label: str = ""
    reference: float | None = None
    log_x: bool = False
    log_y: bool = False


@dataclass
class Section:
    title: str
    parts: Sequence[str | Table | Bars | Lines]
    """In order. A string is a paragraph."""


@dataclass
class Report:
    title: str
    sections: Sequence[Section]
    headline: Mapping[str, object] = field(default_factory=dict)
    """A few figures, shown large at the top."""
    warnings: Sequence[str] = ()
    """What could not be done, and what was excluded."""
    manifest: Mapping[str, object] = field(default_factory=dict)
    """Where the figures come from. Only the page shows it."""
    conclusion: Sequence[str] = ()
    """What it all comes to, in a few sentences. A page opens with it, and printed output ends with it."""
