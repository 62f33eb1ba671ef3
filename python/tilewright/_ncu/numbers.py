"""Reads ncu's numbers, whose separators follow the locale and whose units may be scaled."""

import re
from decimal import Decimal

_GROUPING = " \u00a0\u202f'\u2019"


def _pattern(point: str, groups: str) -> re.Pattern[str]:
    # Indian locales group by two, but for the last three digits.
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{groups}][0-9]{{2,3}})*[{groups}][0-9]{{3}}"
    return re.compile(rf"(-?(?:{whole}))(?:[{point}]([0-9]+))?([eE][-+]?[0-9]{{1,2}})?")


_PATTERNS = {".": _pattern(".", "," + _GROUPING), ",": _pattern(",", "." + _GROUPING)}
DECIMAL_MARKS = tuple(_PATTERNS)

_SCALED = {
    **{
        prefix + unit: (unit, 1000**power)
        for power, prefix in enumerate("KMGT", 1)
        for unit in ("byte", "hz")
    },
    **{
        prefix + name: ("ns", 1000**power)
        for power, prefix in enumerate(("n", "u", "m", ""))
        for name in ("s", "second")
    },
}


def marks_that_fit(cell: str) -> list[str]:
    """The decimal marks with which `cell` is a number."""
    return [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(cell)]


def number(cell: str, mark: str, scale: int = 1) -> int | float | None:
    found = _PATTERNS[mark].fullmatch(cell)
    if found is None:
        return None
    whole, fraction, exponent = found.groups("")
    value = Decimal(f"{re.sub('[^-0-9]', '', whole)}.{fraction}{exponent}") * scale
    return int(value) if value == int(value) else float(value)


def base_unit(unit: str) -> tuple[str, int]:
    """The unit that `--print-units base` would have given, and how many of it make `unit`."""
    first, slash, rest = unit.partition("/")
    base, scale = _SCALED.get(first, (first, 1))
    return base + slash + rest, scale
