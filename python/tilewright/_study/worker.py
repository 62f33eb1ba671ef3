"""The process that takes points through one stage. A crash or a hang here costs one point."""

import contextlib
import dataclasses
import itertools
import json
import os
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

import tilewright
from tilewright import _settings
from tilewright._errors import UnsupportedError, UserError
from tilewright._provenance.categories import category_of
from tilewright._study import metrics, plan, subjects
from tilewright._study.evidence import checked, facts_of_what_ran, static_facts
from tilewright._study.journal import (
    COMPILED,
    ERROR,
    LISTED,
    PROFILED,
    PROVENANCE,
    TIMED,
    ExclusionError,
    Journal,
    Record,
)
from tilewright._study.plan import Point
from tilewright._study.repeated import Repeated
from tilewright._study.script import Script
from tilewright._study.subject import Call, Measurable, Subject
from tilewright._trials.launch import NotTriedError

_ROUNDS, _BURST = 8, 4


@dataclasses.dataclass
class Worker:
    stage: str
    journal: Journal
    marker: Path
    """Names the point under way, for the runner to blame."""
    checkout: str | None
    seed: int
    device: str
    stopped_at: Repeated | None = None
    """The launch at which a user's script is waiting."""

    @contextlib.contextmanager
    def _attempt(self, point: Point) -> Iterator[None]:
        self.marker.write_text(point.key)
        try:
            yield
        except ExclusionError as exclusion:
            self.journal.exclude(point.key, self.stage, exclusion.cause, str(exclusion))
        except NotTriedError as reason:
            self.journal.add(point.key, self.stage, not_launched=str(reason))
        except Exception as error:
            kind = "" if isinstance(error, tilewright.Error) else f"{type(error).__name__}: "
            self.journal.exclude(point.key, self.stage, ERROR, kind + str(error).strip()[-500:])
            if self.device == "cuda":
                torch.cuda.synchronize()  # After a fault on the card this raises, and a new worker goes on.

    def _subject(self, point: Point) -> Subject | Repeated:
        return self.stopped_at or subjects.make(point.case, self.device, self.checkout)

    def _options(self, point: Point) -> dict[str, Any]:
        chosen = self.stopped_at.call.keywords if self.stopped_at else {}
        return {name: chosen.get(name, value) for name, value in plan.NUMERICS.items()} | {
            **point.case.options
        }

    def in_script(self, script: Script, points: Sequence[Point], work: Callable[[list[Point]], None]) -> None:
        left = {name: list(group) for name, group in itertools.groupby(points, lambda point: point.case.name)}

        def visit(name: str, call: Call) -> None:
            self.stopped_at = Repeated(call, script.backend)
            try:
                work(left.pop(name))
            except Exception as error:  # A fault on the card, which the script must not take for its own.
                print(error, flush=True)
                os._exit(1)
            finally:
                self.stopped_at = None

        problem = script.visit([group[0].case.shape for group in left.values()], visit)
        for point in itertools.chain(*left.values()):
            self.journal.exclude(point.key, self.stage, ERROR, str(problem))

    def compile(self, points: Sequence[Point]) -> None:
        for point in points:
            with self._attempt(point):
                self.journal.add(point.key, COMPILED, **self._compiled(point, self._subject(point)))

    def _compiled(self, point: Point, subject: Subject | Repeated) -> Record:
        try:
            with tilewright.backend(point.backend):
                kernel = subject.call.compile(**self._options(point))
        except UnsupportedError as refusal:  # TILEWRIGHT_FALLBACK=1 would hand it to stock Triton.
            return {"cause": ERROR, "reason": str(refusal).strip()[-500:], "falls_back": True}
        if (compiler := getattr(kernel.metadata, "tw_backend", _settings.STOCK)) != point.backend:
            why = getattr(kernel.metadata, "tw_stock_reason", None)
            reason = f"{compiler} compiled it, not {point.backend}" + f": {why}" * bool(why)
            return {"cause": PROVENANCE, "reason": reason, "falls_back": bool(why)}
        if not kernel.kernel.startswith(b"\x7fELF"):
            raise UserError("it is only recorded in the store. Run: tilewright assemble")
        facts = static_facts(kernel.kernel, kernel.name)
        if (facts["execution_model"] == "tile") != (point.backend == "tileir"):
            raise ExclusionError(PROVENANCE, f"its cubin holds {facts['execution_model']} code")
        category = category_of(kernel.asm["ttir"]) if "ttir" in kernel.asm else "unknown"
        return {"static": facts, "category": category, **subject.description()}

    def _first_launch(self, point: Point, subject: Measurable) -> dict[str, Any]:
        with checked(subject, point.backend) as evidence:
            subject.launch(**self._options(point))
        facts = facts_of_what_ran(evidence)
        del evidence["artifact"], evidence["sha256"]
        return {"static": facts, **evidence, **subject.description()}

    def time(self, points: Sequence[Point]) -> None:
        for step, group in itertools.groupby(points, lambda point: point.case.step):
            self._time_together(list(group), random.Random(f"{self.seed} {step}"))

    def _time_together(self, points: list[Point], chance: random.Random) -> None:
        """Each round takes them in a new order, so that heat and clocks favour none."""
        entrants: list[tuple[Point, Subject | Repeated, dict[str, Any], list[float]]] = []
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

    def _burst(self, point: Point, subject: Measurable, sha256: str) -> list[float]:
        with checked(subject, point.backend, sha256):
            return subject.microseconds(_BURST, self.device, **self._options(point))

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
                        subject.launch(**self._options(point))
                    torch.cuda.synchronize()
                    seconds = time.perf_counter() - start
                self.journal.add(point.key, PROFILED, seconds=seconds, **facts)


def main(order: dict[str, Any]) -> None:
    stage = order["stage"]
    device = "meta" if stage == COMPILED else "cuda"
    journal, marker = Journal(Path(order["journal"])), Path(order["marker"])
    worker = Worker(stage, journal, marker, order["checkout"], order["seed"], device)
    script = order["script"] and Script(order["script"][0], order["script"][1:], marker.touch)
    if stage == LISTED:
        kernels, problems = script.kernels()
        journal.add(plan.KERNELS, LISTED, kernels=kernels, problems=problems)
        return
    known = {point.key: point for point in plan.points(kernels=order["kernels"])}
    work = {COMPILED: worker.compile, TIMED: worker.time, PROFILED: worker.profile}[stage]
    points = [known[key] for key in order["points"]]
    work([point for point in points if point.case.step != plan.KERNELS])
    if in_script := [point for point in points if point.case.step == plan.KERNELS]:
        worker.in_script(script, in_script, work)


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()))
