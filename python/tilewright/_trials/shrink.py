"""Makes a launch that shows a difference smaller, in ways that cannot make it leave its tensors."""

import dataclasses
import functools
import time
from collections.abc import Callable

import torch

from tilewright._trials.candidates import Candidate, Candidates
from tilewright._trials.compare import segments
from tilewright._trials.trial import Trial

_SECONDS = 10


def shrink(trial: Trial, candidates: Candidates, reference: Candidate) -> None:
    """Drops the last programs, and then zeroes the floats that are not needed. Integers may be indices."""
    deadline = time.monotonic() + _SECONDS

    def differs() -> bool:
        if time.monotonic() > deadline:
            return False
        trial.expect(reference)
        return trial.check(candidates.first).difference is not None

    # A program that reads the grid's size would do something else in a smaller one.
    if "= num_programs" not in candidates.ir:
        for axis, size in enumerate(trial.launch.grid):
            _least(1, size, functools.partial(_try_grid, trial, axis, differs))
    for region in trial.regions:
        for segment in segments(region):
            if segment.dtype.is_floating_point:
                _zero_the_ends(
                    region.before[segment.begin : segment.end].view(-1, segment.dtype.itemsize), differs
                )


def _least(low: int, high: int, attempt: Callable[[int], bool]) -> int:
    """By bisection. `high` is known to work, and an attempt that fails undoes itself."""
    middle = low  # Often the least is enough.
    while low < high:
        low, high = (low, middle) if attempt(middle) else (middle + 1, high)
        middle = (low + high) // 2
    return high


def _try_grid(trial: Trial, axis: int, differs: Callable[[], bool], size: int) -> bool:
    larger = trial.launch
    x, y, z = (size if i == axis else each for i, each in enumerate(larger.grid))
    trial.launch = dataclasses.replace(larger, grid=(x, y, z))
    if not (kept := differs()):
        trial.launch = larger
    return kept


def _zero_the_ends(elements: torch.Tensor, differs: Callable[[], bool]) -> None:
    def try_zeros(part: torch.Tensor) -> bool:
        saved = part.clone()
        part.zero_()
        if not (kept := differs()):
            part.copy_(saved)
        return kept

    end = _least(0, len(elements), lambda count: try_zeros(elements[count:]))
    _least(1, end, lambda count: try_zeros(elements[: end - count]))
