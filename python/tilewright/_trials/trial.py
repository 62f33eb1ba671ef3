"""Runs candidates on copies of one launch's arguments, to compare and to time them."""

import contextlib
import dataclasses
import statistics
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from triton import knobs

from tilewright import _C
from tilewright._clock import Clock
from tilewright._plugin import log
from tilewright._trials import compare
from tilewright._trials.candidates import Candidate
from tilewright._trials.copies import Copies, Region, bytes_like
from tilewright._trials.launch import Launch, NotTriedError

_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 30
_MICROSECONDS_EACH = 20_000

one_at_a_time = threading.RLock()
"""Two threads' trials would spoil each other's times."""


def untraced(function: Any) -> Any:
    """After a graph break, Dynamo would compile a trial's own use of torch."""
    return torch.compiler.disable(function) if "torch._dynamo" in sys.modules else function


def is_capturing(launch: Launch) -> bool:
    return launch.stream is not None and _C.is_capturing(launch.stream)


@contextlib.contextmanager
def trial_of(launch: Launch, ir: str, purpose: str, copy_inputs: bool = False) -> Iterator["Trial"]:
    """Raises NotTriedError if the launch cannot be repeated on copies. The log marks what the block runs."""
    if reason := _C.why_not_repeatable(ir, "<tile IR>"):
        raise NotTriedError(reason)
    if knobs.compilation.override:  # One backend's stages would be fed to another.
        raise NotTriedError("TRITON_KERNEL_OVERRIDE is set")
    try:
        with _on(launch.stream) as device, log.marked(trial=purpose):
            yield Trial(Copies(launch, ir, device, copy_inputs), device, compare.Tolerance.of(ir))
    except torch.OutOfMemoryError:
        raise NotTriedError("its arguments are too large to copy: the GPU ran out of memory") from None


@contextlib.contextmanager
def _on(stream: int | None) -> Iterator[torch.device]:
    """On the launch's own stream, the copies see what the kernel would have."""
    if stream is None:
        yield torch.device("cpu")
        return
    known = (torch.cuda.current_stream(), torch.cuda.default_stream())
    found = next((each for each in known if each.cuda_stream == stream), None)
    with torch.cuda.stream(found or torch.cuda.ExternalStream(stream)):
        yield torch.device("cuda", torch.cuda.current_device())


@dataclasses.dataclass(frozen=True)
class Verdict:
    difference: compare.Difference | None
    same_bits: bool


class Trial:
    def __init__(self, copies: Copies, device: torch.device, tolerance: compare.Tolerance) -> None:
        self.regions = copies.regions
        self.launch = copies.launch
        self._device = device
        self._tolerance = tolerance
        self._expected: list[torch.Tensor] = []

    def expect(self, reference: Candidate) -> None:
        """Takes what this candidate leaves in memory as the right result."""
        self._expected = []
        self._run(reference)
        self._expected = [_result_of(region) for region in self.regions]

    def check(self, candidate: Candidate) -> Verdict:
        self._run(candidate)
        return self.verdict()

    def verdict(self) -> Verdict:
        """On what the last launch left in memory."""
        pairs = zip(self.regions, self._expected, strict=True)
        unlike = [(region, want) for region, want in pairs if not compare.same_bytes(region.work, want)]
        found = (compare.difference(region, want, self._tolerance) for region, want in unlike)
        return Verdict(next(filter(None, found), None), same_bits=not unlike)

    def check_steady(self, reference: Candidate) -> None:
        """A difference says nothing against a candidate if the reference differs from itself."""
        if difference := self.check(reference).difference:
            raise NotTriedError(f"its results change from run to run on {reference.recipe}: {difference}")

    def microseconds(self, candidates: Sequence[Candidate]) -> list[float]:
        """The median of each. They take turns, from the same data and a cold cache."""
        pairs = zip(self.regions, self._expected, strict=True)
        written = [region for region, result in pairs if result is not region.before]
        clock = Clock(self._device)

        def restore() -> None:
            for region in written:
                region.restore()

        def start(candidate: Candidate) -> Callable[[], float]:
            return _time(clock, candidate, self.launch, restore)

        for region in self.regions:
            region.restore()
        slowest = max(read() for read in [start(candidate) for candidate in candidates])
        rounds = min(max(int(_MICROSECONDS_EACH / max(slowest, 1)), _FEWEST_ROUNDS), _MOST_ROUNDS)
        clocks: list[list[Callable[[], float]]] = [[] for _ in candidates]
        for turn in range(rounds):
            for i in range(len(candidates)):
                who = (i + turn) % len(candidates)
                clocks[who].append(start(candidates[who]))
        return [statistics.median(read() for read in each) for each in clocks]

    def _run(self, candidate: Candidate) -> None:
        for region in self.regions:
            region.restore()
        candidate.run(self.launch)


def _result_of(region: Region) -> torch.Tensor:
    if compare.same_bytes(region.work, region.before):
        return region.before
    return bytes_like(region.begin, len(region.work), region.work.device).copy_(region.work)


def _time(
    clock: Clock, candidate: Candidate, launch: Launch, restore: Callable[[], None]
) -> Callable[[], float]:
    """Gives what reads the microseconds."""
    milliseconds = clock.measure(lambda: candidate.run(launch), restore)
    return lambda: 1e3 * milliseconds()
