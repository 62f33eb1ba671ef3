"""Takes each case through its checks and its race."""

import concurrent.futures
import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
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


class Run:
    """Iterating measures one case after another into `result`, and gives each one's name when it is done."""

    def __init__(self, cases: Mapping[str, Case], plan: Plan, precompiler: Precompiler | None) -> None:
        self._cases, self._plan, self._precompiler = cases, plan, precompiler
        card = torch.cuda.get_device_name() if plan.device == "cuda" else "cpu"
        self.result = Result(card, pending=list(cases), manifest=manifest())

    def __iter__(self) -> Iterator[str]:
        allow_scratch(self._plan.device)
        compiles = {name: self._precompile(case) for name, case in self._cases.items()}
        for name, case in self._cases.items():
            concurrent.futures.wait(compiles[name], timeout=30)  # After that, the launch compiles for itself.
            self.result.cases[name] = self._row(case)
            self.result.pending.remove(name)
            yield name

    def _make(self, case: Case) -> Workload:
        with tilewright.backend(STOCK if self._plan.device == "cuda" else "cpu"):
            return case.workload(self._plan.small, self._plan.device)

    def _precompile(self, case: Case) -> list[concurrent.futures.Future[None]]:
        def launches(workload: Workload) -> Iterator[tuple[str, Callable[[], object]]]:
            for column, (entered, configs) in self._plan.columns(workload).items():
                if column not in (VENDOR, CUDA, _settings.AUTO):
                    for config in configs:
                        yield (
                            STOCK if column == OPTIMIZED else column,
                            functools.partial(entered.launch, **config),
                        )

        if self._precompiler is not None:
            with contextlib.suppress(Exception):  # It happens again in `_row`, which reports it.
                return self._precompiler.queue_calls(lambda: launches(self._make(case)))
        return []

    def _row(self, case: Case) -> Row:
        row = Row(case.group, {}, _reports.plain(case.arguments(self._plan.small)))
        try:
            workload = self._make(case)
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
    best = {column: _fastest(candidates, plan) for column, candidates in entrants.items()}
    times = _race(list(best.values()), plan.rounds, timing.REPEATS, plan) if plan.rounds else {}
    for entrant in times:
        entrant.check()
    return {
        column: _point(entrant, entrants[column], times.get(entrant, [])) for column, entrant in best.items()
    }


def _race(entrants: Sequence[Entrant], rounds: int, repeats: int, plan: Plan) -> dict[Entrant, timing.Turns]:
    sound = [entrant for entrant in entrants if not entrant.fault]
    times = timing.race([(entrant.turn, entrant.call) for entrant in sound], rounds, repeats, plan.device)
    return {entrant: turns for entrant, turns in zip(sound, times, strict=True) if not entrant.fault}


def _fastest(candidates: Sequence[Entrant], plan: Plan) -> Entrant:
    """One with a fault only if all have one."""
    times = _race(candidates, 3, 4, plan) if plan.rounds and len(candidates) > 1 else {}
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
    )
