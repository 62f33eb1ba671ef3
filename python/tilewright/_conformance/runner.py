"""Hands cases to worker processes. A case that hangs, or kills its worker, costs only that case."""

import concurrent.futures
import functools
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import Any

from tilewright._conformance.results import Result
from tilewright._errors import UserError
from tilewright._workers import Worker, WorkerLostError, WorkerPool

_START_SECONDS = 600


def _serve(*arguments: Any) -> None:
    """Imports late, so that the parent never loads torch."""
    from tilewright._conformance.worker import serve

    serve(*arguments)


def _start(worker: Worker) -> list[str] | None:
    """Gives the names of all cases, unless it was running already."""
    try:
        return worker.receive(_START_SECONDS) if worker.start() else None
    except WorkerLostError as lost:
        raise UserError(f"the tests could not be started: {lost}") from None


def _run(worker: Worker, case: str, timeout: float) -> tuple[str, Result]:
    _start(worker)
    worker.send(case)
    try:
        result, is_usable = worker.receive(timeout)
    except WorkerLostError as lost:
        timed_out = Result("timed_out", f"it ran for over {timeout:g} s", timeout)
        return case, timed_out if lost.status is None else Result("crashed", str(lost))
    if not is_usable:
        worker.close()
    return case, result


def run_cases(
    backend: str,
    checkout: Path,
    files: Sequence[Path],
    choose: Callable[[list[str]], list[str]],
    *,
    jobs: int,
    timeout: float,
    scratch: Path,
) -> Generator[tuple[str, Result], None, None]:
    """`choose` is given the names of all cases, and gives those to run, in order."""
    serve = functools.partial(_serve, backend, checkout, files)
    # Forking from a process that has imported torch, but has not used the GPU, makes restarts cheap.
    workers = [Worker(serve, ["tilewright._conformance.worker"], scratch / f"{i}.log") for i in range(jobs)]
    with WorkerPool(workers) as pool:
        starting = [pool.submit(_start) for _ in workers]
        running = [pool.submit(_run, case, timeout) for case in choose(starting[0].result() or [])]
        for finished in concurrent.futures.as_completed(running):
            yield finished.result()
