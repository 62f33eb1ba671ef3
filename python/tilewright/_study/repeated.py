"""A launch of a user's script, repeated on copies of its tensors. Another compiler gives the right result."""

import functools
from typing import Any

import torch

import tilewright
from tilewright import _C, _settings
from tilewright._errors import UnsupportedError
from tilewright._plugin.launcher import signature_of
from tilewright._study.journal import WRONG, ExclusionError
from tilewright._study.subject import Call
from tilewright._trials.candidates import Candidate, Recipe
from tilewright._trials.compare import Tolerance
from tilewright._trials.copies import Copies
from tilewright._trials.launch import Launch, NotTriedError
from tilewright._trials.trial import Trial


class Repeated:
    """A Measurable. All but `description` raise NotTriedError if the launch cannot be repeated."""

    def __init__(self, call: Call, reference: str) -> None:
        self.call, self._reference = call, reference

    def description(self) -> dict[str, Any]:
        return {"subject": self.call.kernel.__name__, "flops": 0, "bytes": 0}

    def _candidate(self, **options: Any) -> Candidate:
        kernel = self.call.compile(**options)
        kernel._init_handles()
        backend = getattr(kernel.metadata, "tw_backend", _settings.STOCK)
        return Candidate(Recipe(backend), kernel.run, kernel.function, kernel)

    @functools.cached_property
    def _trial(self) -> Trial:
        try:
            with tilewright.backend("cpu"):
                kernel = self.call.compile()
        except UnsupportedError as error:
            raise NotTriedError(f"what it writes is not known: {error}") from None
        ir = kernel.asm["tir"]
        if reason := _C.why_not_repeatable(ir, "<tile IR>"):
            raise NotTriedError(reason)
        on_host = self._reference in _settings.HOST_BACKENDS
        device = torch.device("cpu") if on_host else torch.device("cuda", torch.cuda.current_device())
        stream = None if on_host else torch.cuda.current_stream().cuda_stream
        values = self.call.values()
        launch = Launch(
            list(values), signature_of(kernel.src), self.call.programs(), stream, [*values.values()]
        )
        trial = Trial(Copies(launch, ir, device), device, Tolerance.of(ir))
        with tilewright.backend(self._reference):
            reference = self._candidate()
            trial.expect(reference)
            trial.check_steady(reference)
        return trial

    def reset(self) -> None:
        for region in self._trial.regions:
            region.restore()

    def launch(self, **options: Any) -> None:
        self._candidate(**options).run(self._trial.launch)

    def microseconds(self, launches: int, device: str, **options: Any) -> list[float]:
        """One figure, a trial's median. Each launch starts from the same data, as it may work in place."""
        return self._trial.microseconds([self._candidate(**options)])

    def error(self) -> None:
        if difference := self._trial.verdict().difference:
            raise ExclusionError(WRONG, f"its result is not that of {self._reference}: {difference}")
