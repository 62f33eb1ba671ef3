"""Prints a report, without its plots and manifest."""

import io
import sys
from typing import TYPE_CHECKING

from tilewright._explain.wording import printable
from tilewright._reports.model import Report, Table

if TYPE_CHECKING:
    from rich.console import Console


def _print_table(console: "Console", table: Table) -> None:
    import rich.table
    from rich.text import Text

    drawn = rich.table.Table(box=None, pad_edge=False)
    for head, numeric in zip(table.heads, table.numeric(), strict=True):
        drawn.add_column(Text(printable(head.title)), justify="right" if numeric else "left", overflow="fold")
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
        for part in parts:
            if isinstance(part, str):
                say(part)
            else:
                _print_table(console, part)
    if report.warnings or report.headline:
        say("")
    for warning in report.warnings:
        say(warning, "yellow")
    for name, value in report.headline.items():
        say(f"{name}: {value}", "bold")
