"""The launcher of a kernel that is tried out. It is C++ (src/bindings/router.h) once a class has a route."""

import os
import warnings
from collections.abc import Sequence
from typing import Any

import torch
from triton.runtime.errors import OutOfResources

from tilewright import _C, _settings
from tilewright._errors import KernelFaultError, UserError
from tilewright._plugin import log, tile_options
from tilewright._tileir import assembler
from tilewright._trials.candidates import Candidate, Candidates, Recipe
from tilewright._trials.choices import Choice, ChoiceFile
from tilewright._trials.launch import Launch, NotTriedError
from tilewright._trials.measure import measure
from tilewright._trials.trial import is_capturing, one_at_a_time, untraced

_MOST_TRIALS = 64
"""For one kernel in one process, since an argument such as a seed may fall into ever new classes."""


class Router(_C.Router):
    def __init__(self, source: Any, metadata: Any, signature: Sequence[Any], own: _C.Launcher) -> None:
        self._tunes_plans = _settings.tune_plans() and metadata.tw_backend == "native"
        sizes = [i for i, kind in enumerate(signature) if isinstance(kind, tuple) or kind[0] in "iut"]
        super().__init__(sizes)
        self._requested = _settings.AUTO if metadata.tw_auto else metadata.tw_backend
        self._source = source
        self._metadata = metadata
        self._signature = signature
        self._own = own
        self._candidates: Candidates | None = None
        self._choices: dict[bytes, tuple[Candidate, Choice]] = {}
        self._trials = 0

    def launch_slowly(
        self,
        shape: bytes,
        grid: tuple[int, int, int],
        stream: int | None,
        function: Any,
        values: Sequence[Any],
    ) -> Any:
        """For a new class, for the log, and after a route has raised. Gives the kernel that ran."""
        if self._candidates is None:
            self._candidates = Candidates(self._source, self._metadata, self._own, function)
        candidates = self._candidates
        launch = Launch.of(self._source, self._signature, grid, stream, function, values)
        if min(grid) <= 0 or (
            stream is None and isinstance(function, int)
        ):  # Nothing runs, but errors are raised.
            return self._run(candidates.first, None, launch)
        if shape in self._choices:
            candidate, choice = self._choices[shape]
        else:
            candidate, choice = untraced(self._decide)(candidates, shape, launch)
        try:
            return self._run(candidate, choice, launch)
        except (UserError, OutOfResources) as error:
            # This launch needs a variant that the trial did not, and the winner cannot make it.
            if candidate is candidates.first or isinstance(error, KernelFaultError):
                raise
            reason = f"{candidate.recipe} won, but refused a later launch: {candidates.failure(error)}"
        warnings.warn(
            f"Tilewright runs {candidates.name} on {candidates.first.recipe}: {reason}", stacklevel=2
        )
        return self._run(*self._route(shape, *_skipped(candidates, reason)), launch)

    def _run(self, candidate: Candidate, choice: Choice | None, launch: Launch) -> Any:
        if choice is None:
            candidate.run(launch)
        else:
            with log.marked(choice=choice.as_json(), requested=self._requested):
                candidate.run(launch)
        return candidate.kernel

    def _decide(self, candidates: Candidates, shape: bytes, launch: Launch) -> tuple[Candidate, Choice]:
        if is_capturing(launch):  # No route is kept, so that a later launch gets the trial.
            stored = _loaded(candidates, self._file(candidates, shape).read())
            return stored or _skipped(candidates, "a CUDA graph is being captured")
        with one_at_a_time:
            if shape in self._choices:
                return self._choices[shape]
            if _settings.verify():  # Even if it loses, and never runs.
                self._own.check(launch.grid, launch.stream, candidates.first.function, tuple(launch.values))
            try:
                return self._route(shape, *self._choose(candidates, shape, launch))
            except NotTriedError as reason:
                return self._route(shape, *_skipped(candidates, str(reason)))

    def _route(self, shape: bytes, winner: Candidate, choice: Choice) -> tuple[Candidate, Choice]:
        self._choices[shape] = (winner, choice)
        packed = winner.kernel and winner.kernel.packed_metadata
        self.routes[shape] = (winner.kernel, winner.launcher, winner.function, packed)
        return winner, choice

    def _choose(self, candidates: Candidates, shape: bytes, launch: Launch) -> tuple[Candidate, Choice]:
        backends = rival_backends(launch) if self._metadata.tw_auto else []
        if not (backends or self._tunes_plans):
            raise NotTriedError("there is no GPU")
        file = self._file(candidates, shape)
        if stored := _loaded(candidates, file.read()):
            return stored
        if self._trials == _MOST_TRIALS:
            raise NotTriedError(f"it was already tried for {_MOST_TRIALS} shape classes")
        rivals = [*map(Recipe, backends), *(candidates.other_plans() if self._tunes_plans else ())]
        if not rivals:
            raise NotTriedError("it has only one plan")
        choice = measure(candidates, rivals, launch, "auto" if self._metadata.tw_auto else "plans")
        self._trials += 1
        # Ranks that start together measure together. They should still agree where they can.
        if (theirs := file.read(quietly=True)) and str(theirs.winner) in choice.microseconds:
            choice = theirs
        elif candidates.is_complete:
            file.write(choice)
        chosen = _loaded(candidates, choice)
        assert chosen is not None
        return chosen

    def _file(self, candidates: Candidates, shape: bytes) -> ChoiceFile:
        on_gpu = isinstance(candidates.first.function, int)
        subject = {
            "compiled": self._metadata.hash,
            "device": torch.cuda.get_device_name() if on_gpu else "cpu",
            "shape_class": list(shape),
            "tileir": tile_options.cache_key() if self._metadata.tw_auto else None,
            "plans": self._tunes_plans,
        }
        return ChoiceFile(candidates.name, subject)


def rival_backends(launch: Launch) -> list[str]:
    if launch.stream is None:
        return []
    has_tileir = assembler.find() is not None or bool(os.environ.get("TILEWRIGHT_TILE_STORE"))
    return [_settings.STOCK, "tileir"] if has_tileir else [_settings.STOCK]


def _loaded(candidates: Candidates, choice: Choice | None) -> tuple[Candidate, Choice] | None:
    if choice is None:
        return None
    winner = candidates.get([choice.winner])[choice.winner]
    return None if isinstance(winner, str) else (winner, choice)


def _skipped(candidates: Candidates, reason: str) -> tuple[Candidate, Choice]:
    return candidates.first, Choice(candidates.first.recipe, "skipped", reason)
