"""Reads the output of `ncu --csv --page raw`: a header, a row of units, and a row for each launch.

ncu's own messages and the program's output may stand before, between and after the rows.
"""

import csv
import dataclasses
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from tilewright._files import display, read_bytes
from tilewright._ncu import numbers
from tilewright._ncu.failures import NcuError, failure

Value = int | float | str | None
"""A number in its base unit, a word, or None where ncu has no value."""

EXECUTION_MODEL = "launch__execution_model"

_NO_VALUE = ("", "n/a", "no data", "nan", "-nan", "inf", "-inf", "(!) n/a", "(!) nan")
_MESSAGE = re.compile(r"==(PROF|WARNING|ERROR)== ?(.*)")
_HEADER = re.compile(r'"?ID"?,"?Process ID"?,.*')
_ROW = re.compile(r'"?([0-9]*)"?,"?[0-9]*"?,')
_PROGRAM_FAILED = re.compile(r"The application returned an error code \((-?[0-9]+)\)")
_NEEDED = ("Kernel Name", "Block Size", "Grid Size")


@dataclasses.dataclass(frozen=True)
class Launch:
    id: int
    process: int
    kernel: str
    grid: tuple[int, ...]
    """The blocks that ran. A persistent or a Tile kernel may have been asked for another grid."""
    block: tuple[int, ...]
    metrics: Mapping[str, Value]
    """A metric that ncu did not print is absent."""

    @property
    def execution_model(self) -> str | None:
        """`simt` or `tile`. None before ncu 2025.4, which does not say."""
        model = self.metrics.get(EXECUTION_MODEL)
        return model.lower() if isinstance(model, str) else None


@dataclasses.dataclass(frozen=True)
class Report:
    launches: list[Launch]
    units: Mapping[str, str]
    warnings: list[str]
    errors: list[str]
    """ncu's own. If there are any, launches may be missing."""
    status: int = 0
    """The exit status of the program."""


@dataclasses.dataclass(frozen=True)
class _Row:
    where: str
    cells: dict[str, str]
    units: Mapping[str, str]


def read(path: Path | str) -> Report:
    return parse(read_bytes(path).decode("utf-8-sig", errors="replace"), display(path))


def parse(text: str, name: str = "ncu") -> Report:
    """Raises NcuError if the text cannot be read, or if ncu failed and measured nothing."""
    lines = re.split(r"\r*\n|\r", text)
    messages = [
        (found[1], found[2].strip())
        for line in lines
        if not _ROW.match(line) and (found := _MESSAGE.search(line))
    ]
    rows = list(_rows(lines, name))
    exits = [found for _, message in messages if (found := _PROGRAM_FAILED.match(message))]
    errors = [message for kind, message in messages if kind == "ERROR" and not _PROGRAM_FAILED.match(message)]
    if errors and not rows:
        raise failure(errors, name)
    if not rows and not messages:
        raise NcuError(f"{name} is not the output of `ncu --csv --page raw`: it has no row for a launch")
    if not rows and any(re.match(r"\s*Metric Name\s+Metric Unit|\s+launch__\w+\s", line) for line in lines):
        raise NcuError(f"{name} holds tables for people to read. Run ncu with --csv --page raw")
    if not rows and any("kernel name" in line.lower() for line in lines):
        raise NcuError(f"{name} has a table that is not as ncu wrote it. Was it saved from a spreadsheet?")
    if not errors:
        _check_none_is_lost(rows)
    mark = _decimal_mark(rows)
    return Report(
        launches=[_launch(row, mark) for row in rows],
        units={metric: numbers.base_unit(unit)[0] for row in rows for metric, unit in row.units.items()},
        warnings=[message for kind, message in messages if kind == "WARNING"],
        errors=errors,
        status=int(exits[-1][1]) if exits else 0,
    )


def _is_metric(column: str) -> bool:
    """The columns that describe a launch have names such as `Kernel Name`."""
    return "_" in column and " " not in column and "_Range:" not in column


def _rows(lines: list[str], name: str) -> Iterator[_Row]:
    header: list[str] = []
    units: dict[str, str] = {}
    header_at = ""
    for count, line in enumerate(lines, 1):
        where = f"{name}, line {count}"
        if found := _HEADER.search(line):  # The program may not have ended its last line.
            header, units, header_at = _cells(found[0], where), {}, where
            if "Metric Name" in header:
                raise NcuError(f"{where}: this is ncu's details page. Run ncu with --csv --page raw")
            if missing := [column for column in _NEEDED if column not in header]:
                raise NcuError(f"{where}: the header has no column {missing[0]!r}")
        elif found := _ROW.match(line):
            cells = _cells(line, where, strict=False)
            if len(cells) != len(header):
                if line.startswith(f'"{found[1]}","') and (header or len(cells) > len(_NEEDED) * 3):
                    raise NcuError(
                        f"{where}: a row of {len(cells)} cells, but the header has {len(header)}. "
                        "The output was cut short, or the program wrote into it: use ncu's --log-file"
                    )
                continue  # The program's own output.
            row = dict(zip(header, _cells(line, where), strict=True))
            if found[1]:
                header_at = ""
                yield _Row(where, row, units)
            elif not units:
                units = {column: unit for column, unit in row.items() if _is_metric(column)}
    if header_at:
        raise NcuError(f"{header_at}: no launch follows this header. The output was cut short")


def _check_none_is_lost(rows: list[_Row]) -> None:
    """Each run of ncu numbers its launches from 0."""
    expected = 0
    for row in rows:
        if (number := int(row.cells["ID"])) not in (0, expected):
            raise NcuError(
                f"{row.where}: this is launch {number}, but no row for launch {expected} was found"
            )
        expected = number + 1


def _cells(line: str, where: str, strict: bool = True) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line.rstrip()], strict=strict))]
    except csv.Error as error:
        raise NcuError(f"{where}: a broken row ({error}). Was the output cut short?") from None


def _decimal_mark(rows: list[_Row]) -> str:
    """`1,024` is a thousand in one locale and one in another, so the other cells must settle it."""
    proofs: dict[str, str] = {}
    doubt = None
    seen = set()
    for row in rows:
        for column, cell in row.cells.items():
            if cell in seen or not _is_metric(column):
                continue
            seen.add(cell)
            marks = numbers.marks_that_fit(cell)
            if len(marks) == 1:
                proofs.setdefault(marks[0], f"{row.where}: {column} is {cell}")
            elif marks and doubt is None and len({numbers.number(cell, mark) for mark in marks}) > 1:
                doubt = f"{row.where}: {column} is {cell}"
    fix = "Run ncu with LC_ALL=C"
    if len(proofs) > 1:
        raise NcuError(f"{', but '.join(proofs.values())}: the separators of two locales. {fix}")
    if doubt and not proofs:
        raise NcuError(f"{doubt}, and no other number shows whether that has a decimal mark. {fix}")
    return next(iter(proofs), ".")


def _launch(row: _Row, mark: str) -> Launch:
    def shape(column: str) -> tuple[int, ...]:
        return tuple(map(int, re.findall("[0-9]+", row.cells[column])))

    def value(column: str, cell: str) -> Value:
        if cell.lower() in _NO_VALUE:
            return None
        unit = row.units.get(column, "")
        found = numbers.number(cell, mark, numbers.base_unit(unit)[1])
        if found is None and unit:
            raise NcuError(f"{row.where}: {column} is {cell!r}, which is not a number")
        return cell if found is None else found

    if not row.units and any(map(_is_metric, row.cells)):
        raise NcuError(f"{row.where}: no row of units stands above this launch, so its scale is unknown")
    if not row.cells["Process ID"]:
        raise NcuError(f"{row.where}: the launch has no Process ID")
    return Launch(
        id=int(row.cells["ID"]),
        process=int(row.cells["Process ID"]),
        kernel=row.cells["Kernel Name"],
        grid=shape("Grid Size"),
        block=shape("Block Size"),
        metrics={column: value(column, cell) for column, cell in row.cells.items() if _is_metric(column)},
    )
