"""Takes the points that the journal lacks through each stage, in worker processes."""

import contextlib
import dataclasses
import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from tilewright import _ncu
from tilewright._files import display
from tilewright._study import metrics
from tilewright._study.folder import NCU_LOGS
from tilewright._study.journal import COMPILED, ERROR, LISTED, PLANNED, PROFILED, TIMED, Journal, Record
from tilewright._study.plan import KERNELS, PROBE, Point
from tilewright._workers import Command

WORKER = (sys.executable, "-P", "-m", "tilewright._study.worker")
NO_CARD = {"CUDA_VISIBLE_DEVICES": ""}
_OF_WORKERS = {"TILEWRIGHT_QUICK_LAUNCH": "0"}
"""So that each of a script's launches goes through Triton's own method."""
_PATIENCE_SECONDS = 300
_PROFILE_BATCH = 48
"""ncu prints only as it exits, so an interruption loses a batch. Each costs a start of torch."""


class _Child(Command):
    def __init__(
        self, points: Sequence[Point], folder: Path, command: Sequence[str], environment: Mapping[str, str]
    ) -> None:
        super().__init__(command, environment, folder / "output")
        self.points, self.folder, self._hung = points, folder, False

    def is_working(self) -> bool:
        if not self.is_running():
            return False
        self._hung = time.time() - (self.folder / "marker").stat().st_mtime > _PATIENCE_SECONDS
        return not self._hung

    def last_words(self) -> str:
        return f"it did not finish in {_PATIENCE_SECONDS} s" if self._hung else super().last_words()


@dataclasses.dataclass
class Runner:
    journal: Journal
    environment: Mapping[str, str]
    checkout: str | None
    seed: int
    say: Callable[[str], None]
    script: Sequence[str] = ()
    """A user's, and its arguments."""

    def list_kernels(self) -> tuple[list[Record], list[str]]:
        """Runs the script. Gives its kernels, and what went wrong."""
        self.say(f"running {display(self.script[0])}")
        with tempfile.TemporaryDirectory(prefix="tilewright-") as folder:
            draft = Journal(Path(folder, "draft"))
            with self._start(LISTED, [], draft, {"TRITON_CACHE_DIR": folder}) as child:
                _wait_for([child])
                listed = draft.records(LISTED).get(KERNELS)
                return (listed["kernels"], listed["problems"]) if listed else ([], [child.last_words()])

    def _lacking(self, stage: str, points: Sequence[Point]) -> list[Point]:
        records = self.journal.records(stage)
        finished = {key for key, record in records.items() if record.get("cause") != ERROR}
        return [point for point in points if point.key not in finished]

    def compile(self, points: Sequence[Point], jobs: int) -> None:
        """The study's own with the card hidden, so that it is the same with one and without.

        A script's go to one worker, since each would run the script and take its memory.
        """
        planned = self.journal.records(PLANNED)
        for point in (point for point in points if point.key not in planned):
            self.journal.add(point.key, PLANNED)
        todo = self._lacking(COMPILED, points)
        self._drive(COMPILED, [point for point in todo if point.case.step != KERNELS], jobs, NO_CARD)
        self._drive(COMPILED, [point for point in todo if point.case.step == KERNELS])

    def time(self, points: Sequence[Point]) -> None:
        fallbacks = {
            key for key, record in self.journal.records(COMPILED).items() if record.get("falls_back")
        }
        wanted = [point for point in points if point.case.step != PROBE and point.key not in fallbacks]
        self._drive(TIMED, self._lacking(TIMED, wanted))

    def _drive(self, stage: str, todo: list[Point], jobs: int = 1, variables: Mapping[str, str] = {}) -> None:
        while todo:
            self.say(f"{len(todo)} points to be {stage}")
            since = self.journal.size()
            with contextlib.ExitStack() as stack:
                children = [
                    stack.enter_context(self._start(stage, todo[i::jobs], self.journal, variables))
                    for i in range(min(jobs, len(todo)))
                ]
                _wait_for(children)
                for child in children:
                    done = self.journal.records(stage, since)
                    for key in _to_blame(child, set(done)):
                        self.journal.exclude(key, stage, ERROR, child.last_words())
            done = self.journal.records(stage, since)
            todo = [point for point in todo if point.key not in done]

    @contextlib.contextmanager
    def _start(
        self,
        stage: str,
        points: Sequence[Point],
        journal: Journal,
        variables: Mapping[str, str] = {},
        wrap: Callable[[list[str]], list[str]] = list,
    ) -> Iterator[_Child]:
        with tempfile.TemporaryDirectory(prefix="tilewright-") as name:
            folder = Path(name)
            order = {
                "stage": stage,
                "points": [point.key for point in points],
                "journal": str(journal.path.absolute()),
                "marker": str(folder / "marker"),
                "checkout": self.checkout,
                "seed": self.seed,
                "script": self.script,
                "kernels": list(
                    {p.case.name: p.case.shape for p in points if p.case.step == KERNELS}.values()
                ),
            }
            (folder / "order").write_text(json.dumps(order))
            (folder / "marker").touch()
            environment = {**self.environment, **_OF_WORKERS, **variables}
            child = _Child(points, folder, wrap([*WORKER, str(folder / "order")]), environment)
            try:
                yield child
            finally:
                child.kill()

    def probe(self, points: Sequence[Point], ncu: _ncu.Ncu) -> None:
        wanted = [name for name in metrics.ALL if name != _ncu.EXECUTION_MODEL or ncu.knows_execution_model]
        self._profile(self._lacking(PROFILED, [p for p in points if p.case.step == PROBE]), ncu, wanted)

    def profile(self, points: Sequence[Point], ncu: _ncu.Ncu) -> None:
        """Only points that were timed and right, and only with the metrics that their backend's probe had."""
        profiled, timed = self.journal.records(PROFILED), self.journal.records(TIMED)
        found = {p.backend: metrics.usable(profiled.get(p.key)) for p in points if p.case.step == PROBE}
        wanted = [name for name in metrics.ALL if any(name in names for names in found.values())]
        todo = [
            point
            for point in self._lacking(PROFILED, points)
            if found.get(point.backend) and "microseconds" in timed.get(point.key, {})
        ]
        for start in range(0, len(todo), _PROFILE_BATCH):
            self._profile(todo[start : start + _PROFILE_BATCH], ncu, wanted)

    def _profile(self, todo: list[Point], ncu: _ncu.Ncu, wanted: list[str]) -> None:
        while todo:
            self.say(f"{len(todo)} points to be {PROFILED}")
            since = self.journal.size()
            try:
                self._profile_once(todo, ncu, wanted)
            except _ncu.UnknownMetricError as error:
                if not (unknown := [name for name in wanted if name.startswith(error.metric)]):
                    raise
                wanted = [name for name in wanted if name not in unknown]
            done = self.journal.records(PROFILED, since)
            todo = [point for point in todo if point.key not in done]

    def _profile_once(self, points: list[Point], ncu: _ncu.Ncu, wanted: list[str]) -> None:
        names, sections = metrics.request(wanted)
        with tempfile.TemporaryDirectory(prefix="tilewright-") as folder:
            draft = Journal(Path(folder, "draft"))
            printed = self.journal.path.with_name(NCU_LOGS) / f"{time.time_ns()}.csv"
            printed.parent.mkdir(exist_ok=True)

            def under_ncu(program: list[str]) -> list[str]:
                return ncu.command(
                    program, printed, metrics=names, sections=sections, options=metrics.OPTIONS
                )

            with self._start(PROFILED, points, draft, wrap=under_ncu) as child:
                _wait_for([child])
                records = draft.records(PROFILED)
                blamed, trouble = _to_blame(child, set(records)), child.last_words()
            launches: list[_ncu.Launch] = []
            try:
                report = _ncu.parse(printed.read_text(errors="replace") if printed.exists() else "", str(ncu))
                launches, trouble = report.launches, " ".join(report.errors) or trouble
            except (_ncu.NotPermittedError, _ncu.UnknownMetricError):
                raise
            except _ncu.NcuError as error:
                trouble = f"{error} ({trouble})"

        for key in blamed:
            self.journal.exclude(key, PROFILED, ERROR, trouble)
        for key, record in records.items():
            rows = [launch for launch in launches if metrics.label(key) in launch.kernel]
            if "not_launched" in record:
                self.journal.exclude(key, PROFILED, ERROR, record["not_launched"])
            elif "cause" in record:
                self.journal.add(**record)
            elif len(rows) == 1:
                values = {name: rows[0].metrics[name] for name in wanted if name in rows[0].metrics}
                self.journal.add(**record, metrics=values)
            else:
                self.journal.exclude(key, PROFILED, ERROR, f"ncu gave {len(rows)} rows for it: {trouble}")


def _wait_for(children: Sequence[_Child]) -> None:
    for child in children:
        while child.is_working():
            time.sleep(0.05)
        child.kill()


def _to_blame(child: _Child, done: set[str]) -> list[str]:
    """The point that a worker died on, or all of them if it got nowhere. So the next has less to do."""
    left = [point.key for point in child.points if point.key not in done]
    last = (child.folder / "marker").read_text()
    return [last] if last in left else left if len(left) == len(child.points) else []
