"""TILEWRIGHT_VERIFY=1: compares each variant's first launch with a reference's, on copies."""

import sys
import warnings

import torch

from tilewright import _settings
from tilewright._errors import UserError
from tilewright._trials import reproducer
from tilewright._trials.candidates import Candidate, Candidates, Recipe
from tilewright._trials.compare import Difference
from tilewright._trials.conceal import conceal
from tilewright._trials.launch import Launch, NotTriedError
from tilewright._trials.shrink import shrink
from tilewright._trials.trial import Trial, is_capturing, trial_of

_TITLES = {_settings.STOCK: "stock Triton", "cpu": "the cpu backend", "sim": "the sim backend"}


def reference_for(backend: str, launch: Launch) -> str:
    """Stock Triton needs a GPU. Without one, the executor and the simulated CUDA check each other."""
    if launch.stream is not None:
        return _settings.STOCK
    return "sim" if backend == "cpu" else "cpu"


def compare(candidates: Candidates, reference: str, trial: Trial) -> tuple[Candidate, Difference | None]:
    """Gives the reference too. Raises NotTriedError."""
    other = candidates.get([Recipe(reference)])[Recipe(reference)]
    if isinstance(other, str):
        raise NotTriedError(f"{_TITLES[reference]} cannot compile it: {other}")
    try:
        trial.expect(other)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        raise NotTriedError(f"{_TITLES[reference]} cannot run it: {candidates.failure(error)}") from None
    if difference := trial.check(candidates.first).difference:
        trial.check_steady(other)
    return other, difference


def verify(candidates: Candidates, launch: Launch, denied: str) -> None:
    """Says in one line what it found, or warns of a difference. `denied` names the launch's variant."""
    variant = f" (variant without:{denied})" if denied else ""
    subject = f"{candidates.name} on {candidates.first.recipe}"
    reference = reference_for(candidates.first.recipe.backend, launch)
    try:
        if is_capturing(launch):
            raise NotTriedError("a CUDA graph is being captured. Its next launch outside one will be checked")
        with trial_of(launch, candidates.ir, "verify") as trial:
            other, difference = compare(candidates, reference, trial)
        del trial  # Frees the copies.
    except NotTriedError as reason:
        print(f"TILEWRIGHT_VERIFY skipped {subject}{variant}: {reason}", file=sys.stderr)
        return
    if difference is None:
        print(f"TILEWRIGHT_VERIFY: {subject} agrees with {_TITLES[reference]}{variant}", file=sys.stderr)
        return
    atomics = (
        " Its atomics may run in any order, which could explain it." if "atomic_" in candidates.ir else ""
    )
    warnings.warn(
        f"TILEWRIGHT_VERIFY found a difference between {subject} and {_TITLES[reference]}{variant}: "
        f"{difference}.{atomics} {_leave_reproducer(candidates, other, launch)}",
        stacklevel=2,
    )


def _leave_reproducer(candidates: Candidates, reference: Candidate, launch: Launch) -> str:
    try:
        with trial_of(launch, candidates.ir, "verify", copy_inputs=True) as trial:
            for region in trial.regions:
                # Integers may be indices, and a stray access would end the program's use of its GPU.
                conceal(region, only_floats=launch.stream is not None)
            trial.expect(reference)
            if trial.check(candidates.first).difference is None:
                raise NotTriedError(
                    "the difference needs bytes outside its arguments, which no file may hold"
                )
            shrink(trial, candidates, reference)
            return f"To see it again, run: tilewright replay {reproducer.write(trial, candidates, reference)}"
    except (NotTriedError, UserError, OSError) as error:
        return f"No reproducer could be written: {error}"
