"""Runs many seeds side by side, and counts what they reached."""

import concurrent.futures
import contextlib
import dataclasses
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tilewright._fuzz.choices import Choices
from tilewright._fuzz.executors import ON_GPU, Failure, Outcome
from tilewright._fuzz.generate import generate
from tilewright._fuzz.worker import Worker
from tilewright._workers import WorkerPool


@dataclasses.dataclass
class Campaign:
    executors: Sequence[str]
    sim_every: int = 1
    """The simulator runs the seeds that are multiples of this."""
    heaviest: float = math.inf
    report: Callable[[int, Failure], None] = lambda *_: None

    kernels: int = 0
    too_heavy: int = 0
    ran: Counter[str] = dataclasses.field(default_factory=Counter)
    reached: Counter[str] = dataclasses.field(default_factory=Counter)
    features: Counter[str] = dataclasses.field(default_factory=Counter)
    refused: Counter[str] = dataclasses.field(default_factory=Counter)
    failures: list[tuple[int, Failure]] = dataclasses.field(default_factory=list)
    """With their seeds. Those of "stock" are not Tilewright's."""
    unfinished: dict[int, float] = dataclasses.field(default_factory=dict)
    """The seeds that were running at the end, and for how many seconds."""

    def __post_init__(self) -> None:
        self.crowded = any(name in ON_GPU for name in self.executors)
        self._lock = threading.Lock()
        self._is_over = False

    def run(self, seeds: range, jobs: int = 1, seconds: float | None = None) -> None:
        """Ends early after `seconds` or on Ctrl-C, and keeps what it has found."""
        waiting = iter(seeds)
        with WorkerPool([Worker() for _ in range(jobs)]) as pool:
            running = [pool.submit(self._work, waiting) for _ in range(jobs)]
            with contextlib.suppress(KeyboardInterrupt):
                concurrent.futures.wait(running, seconds, concurrent.futures.FIRST_EXCEPTION)
            with self._lock:
                self._is_over = True
                self.unfinished = {
                    seed: round(time.monotonic() - t, 1) for seed, t in self.unfinished.items()
                }
        for job in running:
            if not job.cancelled():
                job.result()

    def _work(self, worker: Worker, seeds: Iterator[int]) -> None:
        for seed in seeds:
            case, features, weight = generate(Choices(seed), self.crowded)
            with self._lock:
                if self._is_over:
                    return
                if weight > self.heaviest:
                    self.too_heavy += 1
                    continue
                self.unfinished[seed] = time.monotonic()
            outcome = worker.run(
                case, [x for x in self.executors if x != "sim" or seed % self.sim_every == 0]
            )
            with self._lock:
                if self._is_over:
                    return
                self._count(seed, features, outcome)

    def _count(self, seed: int, features: set[str], outcome: Outcome) -> None:
        del self.unfinished[seed]
        self.kernels += 1
        self.ran.update(outcome.ran)
        self.reached.update(outcome.reached)
        self.features.update(features)
        self.refused.update(f"{executor}: {reason}" for executor, reason in outcome.refused.items())
        for failure in outcome.failures:
            self.failures.append((seed, failure))
            self.report(seed, failure)

    def summary(self) -> dict[str, Any]:
        counts = {
            name: dict(getattr(self, name).most_common())
            for name in ("ran", "reached", "features", "refused")
        }
        failures = [{"seed": seed, **dataclasses.asdict(failure)} for seed, failure in self.failures]
        skipped = {"too_heavy": self.too_heavy, "unfinished": self.unfinished}
        return {"kernels": self.kernels, **skipped, **counts, "failures": failures}
