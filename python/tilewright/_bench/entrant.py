"""Holds one config of one column to account: for its output, and for what each of its launches ran as."""

import contextlib
import functools
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import triton

import tilewright
from tilewright import _C
from tilewright._bench.results import CUDA, OPTIMIZED, STOCK, VENDOR, Fault
from tilewright._bench.workload import Config, Workload
from tilewright._files import read_bytes
from tilewright._provenance import log
from tilewright._settings import AUTO

# What the launches of a column must have run as. Any other backend requires its own name.
_REQUIRED = {VENDOR: (), CUDA: (), OPTIMIZED: (STOCK,), AUTO: ("native", "tile", STOCK)}
_LIBRARIES = tuple(
    str(Path(module.__file__ or "").parent) for module in (tilewright, torch, triton, contextlib)
)


def is_refusal(error: Exception) -> bool:
    """Whether the config just does not suit this compiler or card."""
    return isinstance(error, triton.OutOfResources) or "cannot be met" in str(error)


def describe(error: BaseException) -> str:
    """The exception, and the last line of the user's that led to it."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(_LIBRARIES)]
    place = f"{frames[-1].filename}:{frames[-1].lineno}: " if frames else ""
    return f"{place}{type(error).__name__}: {' '.join(str(error).split())[:400]}"


class Entrant:
    """Once it has a fault, it launches nothing more."""

    def __init__(self, column: str, workload: Workload, config: Config) -> None:
        self.column, self.workload, self.config = column, workload, config
        self.fault: Fault | None = None
        self.error: float | None = None
        self.peak_bytes: int | None = None
        self.launches: list[log.Launch] | None = None
        """Those of one checked call. Every later call must make the same."""
        self._backend = STOCK if column in (VENDOR, CUDA, OPTIMIZED) else column
        self._required = _REQUIRED.get(column, (column,))
        self._call = workload.vendor if column == VENDOR else functools.partial(workload.launch, **config)
        self._calls = 0

    def qualify(self) -> None:
        """Checks two calls: the first may compile and tune, and may leave state behind."""
        self.check()
        self.launches = None
        self.check()

    def check(self) -> None:
        if self.fault:
            return
        with self._catching():
            with tilewright.backend(STOCK if self.workload.outputs[0].is_cuda else self._backend):
                self.workload.spoil_outputs()  # The reference never runs on the backend that it judges.
            with self.turn(), self._watching_memory():
                returned = self.call()
            if not self.fault and not (self.column == VENDOR and self.workload.ceiling):
                self._judge(self._results(returned))

    def call(self) -> Any:
        if self.fault is None and self._call is not None:
            self._calls += 1
            try:
                return self._call()
            except Exception as error:
                self._fail_by(error)
        return None

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Calls are made in this block, which examines their launches when it ends."""
        self._calls = 0
        with tilewright.backend(self._backend), log.observe() as lines:
            yield
        if not self.fault and self._required:
            self._examine(lines)

    def resources(self) -> dict[str, Any] | None:
        """A thread's registers at entry, and its bytes of local memory, in the last kernel of a call."""
        last = self.launches[-1] if self.launches else None
        if last is None or last.artifact is None or not str(last.device).startswith("cuda"):
            return None
        try:
            kernel = _C.read_cubin(read_bytes(last.artifact), last.kernel)["kernels"][0]
        except tilewright.UserError:  # The cache was cleared, or NVIDIA's format has changed.
            return None
        denied = last.variant.partition("without:")[2]
        return {"registers": kernel["registers"], "spill_bytes": kernel["frame_bytes"], "denied": denied}

    def _examine(self, lines: list[log.Launch | None]) -> None:
        own = [line for line in lines if line and line.trial is None]
        if fallen := next((line for line in own if line.fallback), None):
            self._fail("fallback", f"{fallen.kernel} fell back to stock Triton: {fallen.fallback}")
        elif objection := log.objection(lines, *self._required):
            self._fail("unproven", objection)
        elif stray := next((line for line in own if self._backend not in (line.backend, AUTO)), None):
            self._fail("unproven", f"{stray.kernel} was compiled by {stray.backend}, not {self._backend}")
        elif self.launches is None:
            self.launches = own
        elif [line.sha256 for line in own] != [line.sha256 for line in self.launches] * self._calls:
            self._fail("unproven", "later calls did not launch what the checked call did")

    def _results(self, returned: Any) -> Any:
        if self.column != VENDOR or returned is None:
            return self.workload.outputs
        return [returned] if isinstance(returned, torch.Tensor) else returned

    def _judge(self, results: Any) -> None:
        error = self.workload.error_of(results)
        if error < self.workload.tolerance:
            self.error = max(error, self.error or 0.0)
        elif error != error:
            self._fail("wrong", "an output holds NaN, or was not written")
        else:
            self._fail(
                "wrong", f"relative error {error:.3g}, with a tolerance of {self.workload.tolerance:g}"
            )

    @contextlib.contextmanager
    def _watching_memory(self) -> Iterator[None]:
        if not self.workload.outputs[0].is_cuda:
            yield
            return
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        yield
        self.peak_bytes = torch.cuda.max_memory_allocated() - before

    @contextlib.contextmanager
    def _catching(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._fail_by(error)

    def _fail_by(self, error: Exception) -> None:
        self._fail("refused" if is_refusal(error) else "broken", describe(error))

    def _fail(self, kind: str, reason: str) -> None:
        self.fault = self.fault or Fault(kind, reason, dict(self.config))
