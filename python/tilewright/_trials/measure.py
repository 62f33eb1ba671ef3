"""Finds the fastest candidate whose result is right."""

import warnings
from collections.abc import Sequence

import torch

from tilewright import _settings
from tilewright._trials.candidates import Candidate, Candidates, Recipe
from tilewright._trials.choices import Choice
from tilewright._trials.launch import Launch
from tilewright._trials.trial import Trial, trial_of

_MARGIN = 0.98
"""A rival must beat the first candidate by this much, so that noise does not decide."""


def measure(candidates: Candidates, rivals: Sequence[Recipe], launch: Launch, purpose: str) -> Choice:
    """Raises NotTriedError."""
    with trial_of(launch, candidates.ir, purpose) as trial:
        # The first that runs is the reference: stock Triton if it can, since it is what the user had.
        recipes = sorted([candidates.first.recipe, *rivals], key=lambda each: each.backend != _settings.STOCK)
        right, dropped, other_bits = _check(trial, candidates, recipes)
        times = dict(zip((each.recipe for each in right), trial.microseconds(right), strict=True))
    winner = min(times, key=lambda each: times[each] * (_MARGIN if each == candidates.first.recipe else 1))
    microseconds = {str(recipe): round(time, 2) for recipe, time in times.items()}
    return Choice(winner, "measured", None, microseconds, dropped, other_bits)


def _check(
    trial: Trial, candidates: Candidates, recipes: Sequence[Recipe]
) -> tuple[list[Candidate], dict[str, str], list[str]]:
    """Gives those that are right, why the others are not, and which of the right ones round otherwise."""
    right: list[Candidate] = []
    dropped: dict[str, str] = {}
    other_bits: list[str] = []
    for recipe, candidate in candidates.get(recipes).items():
        if isinstance(candidate, str):
            dropped[str(recipe)] = candidate
            continue
        try:
            if not right:
                trial.expect(candidate)
                right.append(candidate)
                continue
            verdict = trial.check(candidate)
        except Exception as error:  # A variant may be refused, and stock Triton may lack an allocator.
            if isinstance(error, torch.OutOfMemoryError) or (candidate is candidates.first and not right):
                raise
            dropped[str(recipe)] = candidates.failure(error)
            continue
        if verdict.difference is None:
            right.append(candidate)
            other_bits += [] if verdict.same_bits else [str(recipe)]
            continue
        trial.check_steady(right[0])
        dropped[str(recipe)] = f"its result is not that of {right[0].recipe}: {verdict.difference}"
        warnings.warn(
            f"Tilewright will not run {candidates.name} on {recipe}, because {dropped[str(recipe)]}",
            stacklevel=2,
        )
    return right, dropped, other_bits
