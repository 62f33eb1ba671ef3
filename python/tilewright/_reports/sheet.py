"""Writes a table as CSV that is safe to open in a spreadsheet."""

import csv
import io
import math
import re
import unicodedata
from pathlib import Path

from tilewright._explain.wording import printable
from tilewright._reports.model import Cell, Table
from tilewright._reports.stored import save_text

# A cell starts after a semicolon, tab or line break too, for a spreadsheet that splits at those.
_CELL_START = re.compile(r'(?:^|[;\t\n])(?=[\s"]*(.))')


def _without_formulas(text: str) -> str:
    def guard(start: re.Match[str]) -> str:
        return start[0] + ("'" if unicodedata.normalize("NFKC", start[1])[0] in "=+-@" else "")

    return _CELL_START.sub(guard, text)


def _field(cell: Cell) -> str | int | float:
    if cell is None or (isinstance(cell, float) and not math.isfinite(cell)):
        return ""
    if isinstance(cell, bool):
        return "true" if cell else "false"
    return _without_formulas(printable(cell)) if isinstance(cell, str) else cell


def save_csv(path: Path | str, table: Table, version: int = 1) -> None:
    """A last column, `format`, holds `version`. Text that a spreadsheet would compute gets a ' in front."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow([*(_field(head.title) for head in table.heads), "format"])
    writer.writerows([*map(_field, row), version] for row in table.rows)
    save_text(path, text.getvalue())
