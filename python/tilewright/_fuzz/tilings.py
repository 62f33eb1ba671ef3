"""Draws re-tilings, whatever their price. See src/grid/tiling.h for the steps."""

import dataclasses
import math
import re

from tilewright._fuzz.case import Case, Twin
from tilewright._fuzz.choices import Choices

_MOST_MERGED = 4
"""Of programs with dots. More would seldom fit in shared memory."""


def retile(case: Case, c: Choices, has_dots: bool) -> Case:
    """A kernel that rounds also gets a twin with other tiles, and its other twins may have their own."""
    twins = [
        dataclasses.replace(twin, tiling=_draw(c / number, has_dots))
        if (c / number).chance("own", 0.5)
        else twin
        for number, twin in enumerate(case.twins)
    ]
    if case.matrices:
        other = _draw(c / "other", has_dots) if c.chance("both", 0.4) else ()
        twins.append(Twin("with other tiles", case.grid, {}, tiling=other))
    return dataclasses.replace(case, tiling=_draw(c, has_dots), twins=twins)


def growth(case: Case) -> float:
    """About how many times as many elements a thread then has, under the largest of the case's tilings."""
    tilings = [case.tiling, *(twin.tiling for twin in case.twins)]
    return max(_growth(tiling or (), case.options["num_warps"]) for tiling in tilings)


def _growth(tiling: tuple[str, ...], warps: int) -> float:
    powers = {"merge": 1, "deepen": 1, "jam": 1, "split": -1, "cut": -1}
    steps = [(kind, int(factor)) for kind, factor, *_ in (re.findall(r"[a-z]+|\d+", step) for step in tiling)]
    fewer_warps = max(1, warps // dict(steps).get("warps", warps))
    return fewer_warps * max(
        1.0, math.sqrt(math.prod(factor ** powers.get(kind, 0) for kind, factor in steps))
    )


def _draw(c: Choices, has_dots: bool) -> tuple[str, ...]:
    steps = []
    if c.chance("split", 0.85):
        axis = c.pick("split along", [0, 0, 0, 1] if has_dots else [0, 1])
        steps.append(f"split{c.pick('parts', [2, 2, 2, 2, 4])}@{axis}")
    merged = 1
    for coordinate, often in enumerate((0.55, 0.45, 0.15, 0.4)):
        factor = c.pick(f"factor {coordinate}", [2, 2, 2, 4] if has_dots else [2, 2, 4, 8])
        if c.chance(f"merge {coordinate}", often) and merged * factor <= _MOST_MERGED * (
            1 if has_dots else 4
        ):
            steps.append(f"merge{factor}@{coordinate}")
            merged *= factor
    if c.chance("jam", 0.95):
        steps.append(c.pick("depth", ["deepen2", "deepen2", "deepen2", "deepen4", "cut2"]))
        steps.append(f"jam{c.pick('iterations', [2, 2, 4])}")
    if c.chance("stages", 0.3):
        steps.append("stages4")
    if c.chance("transpose", 0.97):
        steps.append("transpose2")
    if c.chance("warps", 0.3):
        steps.append(f"warps{c.pick('how many', [8, 4] if has_dots else [8, 4, 2, 1])}")
    return tuple(steps)
