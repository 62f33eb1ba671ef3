"""The process that takes points through one stage. A crash or a hang here costs one point."""

import contextlib
import dataclasses
import functools
import itertools
import json
import random
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

import tilewright
from tilewright import _settings
from tilewright._bench import timing
from tilewright._errors import UserError
from tilewright._study import metrics, plan, subjects
from tilewright._study.evidence import ExclusionError, checked, facts_of_what_ran, static_facts
from tilewright._study.journal import COMPILED, ERROR, PROFILED, PROVENANCE, TIMED, Journal
from tilewright._study.plan import Point
from tilewright._study.subject import Subject

_ROUNDS, _BURST = 8, 4


def _options(point: Point) -> dict[str, Any]:
    return {**plan.NUMERICS, **point.case.options}


def _description(subject: Subject) -> dict[str, Any]:
    return {"subject": subject.name, "flops": subject.work.flops, "bytes": subject.work.bytes}


@dataclasses.dataclass
class Worker:
    stage: str
    journal: Journal
    marker: Path
    """Names the point under way, for the runner to blame."""
    checkout: str | None
    seed: int
    device: str

    @contextlib.contextmanager
    def _attempt(self, point: Point) -> Iterator[None]:
        self.marker.write_text(point.key)
        try:
            yield
        except ExclusionError as exclusion:
            self.journal.exclude(point.key, self.stage, exclusion.cause, str(exclusion))
        except Exception as error:
            kind = "" if isinstance(error, tilewright.Error) else f"{type(error).__name__}: "
            self.journal.exclude(point.key, self.stage, ERROR, kind + str(error).strip()[-500:])
            if self.device == "cuda":
                torch.cuda.synchronize()  # After a fault on the card this raises, and a new worker goes on.

    def _subject(self, point: Point) -> Subject:
        return subjects.make(point.case, self.device, self.checkout)

    def compile(self, points: Sequence[Point]) -> None:
        for point in points:
            with self._attempt(point):
                subject = self._subject(point)
                with tilewright.backend(point.backend):
                    kernel = subject.call.compile(**_options(point))
                if (compiler := getattr(kernel.metadata, "tw_backend", _settings.STOCK)) != point.backend:
                    raise ExclusionError(PROVENANCE, f"{compiler} compiled it, not {point.backend}")
                if not kernel.kernel.startswith(b"\x7fELF"):
                    raise UserError("it is only recorded in the store. Run: tilewright assemble")
                facts = static_facts(kernel.kernel, kernel.name)
                if (facts["execution_model"] == "tile") != (point.backend == "tileir"):
                    raise ExclusionError(PROVENANCE, f"its cubin holds {facts['execution_model']} code")
                self.journal.add(point.key, COMPILED, static=facts, **_description(subject))

    def _first_launch(self, point: Point, subject: Subject) -> dict[str, Any]:
        with checked(subject, point.backend) as evidence:
            subject.call.launch(**_options(point))
        facts = facts_of_what_ran(evidence)
        del evidence["artifact"], evidence["sha256"]
        return {"static": facts, **evidence, **_description(subject)}

    def time(self, points: Sequence[Point]) -> None:
        for step, group in itertools.groupby(points, lambda point: point.case.step):
            self._time_together(list(group), random.Random(f"{self.seed} {step}"))

    def _time_together(self, points: list[Point], chance: random.Random) -> None:
        """Each round takes them in a new order, so that heat and clocks favour none."""
        entrants: list[tuple[Point, Subject, dict[str, Any], list[float]]] = []
        for point in points:
            with self._attempt(point):
                subject = self._subject(point)
                entrants.append((point, subject, self._first_launch(point, subject), []))
        for _ in range(_ROUNDS):
            order, entrants = chance.sample(entrants, len(entrants)), []
            for point, subject, facts, times in order:
                with self._attempt(point):
                    times += self._burst(point, subject, facts["static"]["sha256"])
                    entrants.append((point, subject, facts, times))
        for point, _, facts, times in entrants:
            self.journal.add(point.key, TIMED, microseconds=statistics.quantiles(times), **facts)

    def _burst(self, point: Point, subject: Subject, sha256: str) -> list[float]:
        launch = functools.partial(subject.call.launch, **_options(point))
        with checked(subject, point.backend, sha256):
            [[turn]] = timing.race([(contextlib.nullcontext, launch)], 1, _BURST, self.device)
        return [1e3 * milliseconds for milliseconds in turn]

    def profile(self, points: Sequence[Point]) -> None:
        """Under ncu, which takes the one launch inside the ranges, and names it after the inner one."""
        for point in points:
            with self._attempt(point):
                subject = self._subject(point)
                facts = self._first_launch(point, subject)
                with checked(subject, point.backend, facts["static"]["sha256"]):
                    torch.cuda.empty_cache()  # ncu saves all memory before it replays a launch.
                    torch.cuda.synchronize()
                    start = time.perf_counter()
                    with (
                        torch.cuda.nvtx.range(metrics.RANGE),
                        torch.cuda.nvtx.range(metrics.label(point.key)),
                    ):
                        subject.call.launch(**_options(point))
                    torch.cuda.synchronize()
                    seconds = time.perf_counter() - start
                self.journal.add(point.key, PROFILED, seconds=seconds, **facts)


def main(order: dict[str, Any]) -> None:
    stage = order["stage"]
    device = "meta" if stage == COMPILED else "cuda"
    journal, marker = Journal(Path(order["journal"])), Path(order["marker"])
    worker = Worker(stage, journal, marker, order["checkout"], order["seed"], device)
    known = {point.key: point for point in plan.points()}
    work = {COMPILED: worker.compile, TIMED: worker.time, PROFILED: worker.profile}[stage]
    work([known[key] for key in order["points"]])


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()))
