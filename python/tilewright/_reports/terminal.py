"""Prints a report, without its plots and manifest."""

import io
import sys
from itertools import zip_longest
from typing import TYPE_CHECKING

from tilewright._explain.wording import printable
from tilewright._reports.model import Report, Table

if TYPE_CHECKING:
    from rich.console import Console


def _print_table(console: "Console", table: Table) -> None:
    import rich.table
    from rich.text import Text

    drawn = rich.table.Table(box=None, pad_edge=False)
    above = [line for title, width in table.groups() for line in [f"{title}\n", *["\n"] * (width - 1)]]
    for head, numeric, group in zip_longest(table.heads, table.numeric(), above):
        title = Text(printable((group or "") + head.title))
        drawn.add_column(title, justify="right" if numeric else "left", overflow="fold")
    for i, row in enumerate(table.texts()):
        drawn.add_row(*map(Text, row), style="red" if i in table.flagged else None)
    console.print(drawn)


def show(report: Report) -> None:
    from rich.console import Console
    from rich.text import Text

    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a character of the user's.
        sys.stdout.reconfigure(errors="backslashreplace")
    console = Console(highlight=False)
    if not console.is_terminal:  # In a file, a row is a line.
        console.width = 1000

    def say(text: str, style: str = "") -> None:
        console.print(Text(printable(text), style), soft_wrap=True)

    say(report.title, "bold")
    for section in report.sections:
        parts = [part for part in section.parts if isinstance(part, str | Table)]
        if parts:
            say(f"\n{section.title}", "bold underline")
        for before, part in zip([None, *parts], parts, strict=False):
            if isinstance(before, Table) and isinstance(part, Table):
                say("")
            if isinstance(part, str):
                say(part)
            else:
                _print_table(console, part.filled())
    if report.warnings or report.headline or report.conclusion:
        say("")
    for warning in report.warnings:
        say(warning, "yellow")
    for sentence in report.conclusion:
        say(sentence)
    for name, value in report.headline.items():
        say(f"{name}: {value}", "bold")
