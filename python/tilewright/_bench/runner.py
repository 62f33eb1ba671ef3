"""Takes each case through its checks and its race."""

import concurrent.futures
import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch

import tilewright
from tilewright import _reports, _settings
from tilewright._bench import roofline, timing
from tilewright._bench.entrant import Entrant, describe
from tilewright._bench.precompile import Precompiler
from tilewright._bench.results import CUDA, OPTIMIZED, RIVALS, STOCK, VENDOR, Fault, Point, Result, Row
from tilewright._bench.workload import Case, Config, Workload, allow_scratch
from tilewright._provenance.manifest import manifest


@dataclass(frozen=True)
class Plan:
    backends: Sequence[str]
    rivals: Sequence[str] = RIVALS
    small: bool = False
    rounds: int = timing.ROUNDS
    """0 only checks."""

    @property
    def device(self) -> str:
        return "cpu" if set(self.backends) <= set(_settings.HOST_BACKENDS) else "cuda"

    def columns(self, workload: Workload) -> dict[str, tuple[Workload, Sequence[Config]]]:
        columns: dict[str, tuple[Workload, Sequence[Config]]] = {}
        if VENDOR in self.rivals and workload.vendor is not None:
            columns[VENDOR] = workload, [{}]
        for column, rival in ((CUDA, workload.cuda), (OPTIMIZED, workload.optimized)):
            if column in self.rivals and rival is not None and self.device == "cuda":
                columns[column] = rival, rival.configs
        return columns | dict.fromkeys(self.backends, (workload, workload.configs))


Entry = tuple[str, Workload, Config]
"""A launch, with the backend that it is for."""


def workloads(
    cases: Mapping[str, Case],
    plan: Plan,
    precompiler: Precompiler | None,
    entries: Callable[[Workload], Iterable[Entry]],
) -> Iterator[tuple[str, Callable[[], Workload]]]:
    """Gives each case's name and what makes its workload, once workers have compiled its `entries`."""

    def make(case: Case) -> Workload:
        with tilewright.backend(STOCK if plan.device == "cuda" else "cpu"):
            return case.workload(plan.small, plan.device)

    def calls(case: Case) -> Iterator[tuple[str, Callable[[], object]]]:
        for backend, workload, config in entries(make(case)):
            yield backend, functools.partial(workload.launch, **config)

    allow_scratch(plan.device)
    compiles = {}
    for name, case in cases.items():
        with contextlib.suppress(Exception):  # It happens again for the caller, who reports it.
            compiles[name] = precompiler.queue_calls(functools.partial(calls, case)) if precompiler else []
    for name, case in cases.items():
        concurrent.futures.wait(
            compiles.get(name, ()), timeout=30
        )  # After that, a launch compiles for itself.
        yield name, functools.partial(make, case)


class Run:
    """Iterating measures one case after another into `result`, and gives each one's name when it is done."""

    def __init__(self, cases: Mapping[str, Case], plan: Plan, precompiler: Precompiler | None) -> None:
        self._cases, self._plan, self._precompiler = cases, plan, precompiler
        card = torch.cuda.get_device_name() if plan.device == "cuda" else "cpu"
        self.result = Result(card, pending=list(cases), manifest=manifest())

    def __iter__(self) -> Iterator[str]:
        for name, make in workloads(self._cases, self._plan, self._precompiler, self._entries):
            self.result.cases[name] = self._row(self._cases[name], make)
            self.result.pending.remove(name)
            yield name

    def _entries(self, workload: Workload) -> Iterator[Entry]:
        for column, (entered, configs) in self._plan.columns(workload).items():
            if column not in (VENDOR, CUDA, _settings.AUTO):
                for config in configs:
                    yield STOCK if column == OPTIMIZED else column, entered, config

    def _row(self, case: Case, make: Callable[[], Workload]) -> Row:
        row = Row(case.group, {}, _reports.plain(case.arguments(self._plan.small)))
        try:
            workload = make()
            row.flops, row.bytes, row.ceiling = workload.flops, workload.bytes, bool(workload.ceiling)
            row.precision = roofline.name_of(workload.precision)
            if self._plan.rounds and self._plan.device == "cuda":
                row.floor_ms = roofline.floor_ms(workload, self.result.ceilings)
            row.points = measure(workload, self._plan)
        except Exception as error:  # One broken case must not cost the figures of the rest.
            row.points = {backend: Point(Fault("broken", describe(error))) for backend in self._plan.backends}
        return row


def measure(workload: Workload, plan: Plan) -> dict[str, Point]:
    """Each column's best config, in one race. They are checked before it and after it."""
    entrants = {
        column: [Entrant(column, entered, config) for config in configs]
        for column, (entered, configs) in plan.columns(workload).items()
    }
    for candidates in entrants.values():
        for entrant in candidates:
            entrant.qualify()
    best = {column: fastest(candidates, plan) for column, candidates in entrants.items()}
    times = race(list(best.values()), plan.rounds, timing.REPEATS, plan) if plan.rounds else {}
    for entrant in times:
        entrant.check()
    return {
        column: _point(entrant, entrants[column], times.get(entrant, [])) for column, entrant in best.items()
    }


def race(entrants: Sequence[Entrant], rounds: int, repeats: int, plan: Plan) -> dict[Entrant, timing.Turns]:
    sound = [entrant for entrant in entrants if not entrant.fault]
    times = timing.race([(entrant.turn, entrant.call) for entrant in sound], rounds, repeats, plan.device)
    return {entrant: turns for entrant, turns in zip(sound, times, strict=True) if not entrant.fault}


def fastest(candidates: Sequence[Entrant], plan: Plan) -> Entrant:
    """One with a fault only if all have one."""
    times = race(candidates, 3, 4, plan) if plan.rounds and len(candidates) > 1 else {}
    if times:
        return min(times, key=lambda entrant: timing.median(times[entrant]))
    return min(candidates, key=lambda entrant: entrant.fault is not None)


def _point(best: Entrant, candidates: Sequence[Entrant], turns: timing.Turns) -> Point:
    faults = [entrant.fault for entrant in candidates if entrant.fault]
    grave = [fault for fault in faults if fault.kind != "refused"]
    # A rival keeps its best right config. A backend of ours is excluded by any config that goes wrong.
    if best.fault or (grave and best.column not in (*RIVALS, STOCK)):
        cause = (grave or faults)[0]
        return Point(cause, left_out=[fault for fault in faults if fault is not cause])
    fields = ("kernel", "ran", "variant", "sha256")
    return Point(
        ms=timing.median(turns) if turns else None,
        turns=[[float(f"{sample:.6g}") for sample in turn] for turn in turns],
        config=dict(best.config),
        error=best.error,
        peak_bytes=best.peak_bytes,
        launches=[{name: getattr(launch, name) for name in fields} for launch in best.launches or ()],
        left_out=faults,
        resources=best.resources(),
    )
