"""Hands cases to worker processes. A case that hangs, or kills its worker, costs only that case."""

import collections
import contextlib
import multiprocessing
import multiprocessing.connection
import os
import signal
import time
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import Any

from tilewright._conformance.results import Result
from tilewright._errors import UserError

_START_SECONDS = 600


def _serve(*arguments: Any) -> None:
    """Imports late, so that the parent never loads torch."""
    from tilewright._conformance.worker import serve

    serve(*arguments)


class _Worker:
    def __init__(self, backend: str, checkout: Path, files: Sequence[Path], log: Path) -> None:
        # Forking from a process that has imported torch, but has not used the GPU, makes restarts cheap.
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["tilewright._conformance.worker"])
        self.pipe, theirs = context.Pipe()
        self.log = log
        self.case: str | None = None
        """None while it starts."""
        self._process = context.Process(target=_serve, args=(theirs, backend, checkout, files, log))
        self._process.start()
        theirs.close()
        self.deadline = time.monotonic() + _START_SECONDS

    def run(self, case: str, timeout: float) -> None:
        self.case, self.deadline = case, time.monotonic() + timeout
        with contextlib.suppress(OSError):  # If it has died, the next receive says so.
            self.pipe.send(case)

    def receive(self) -> Any:
        """None if it has died."""
        try:
            return self.pipe.recv()
        except (EOFError, OSError):
            return None

    def last_words(self) -> str:
        self._process.join(5)
        status = self._process.exitcode or 0
        lines = self.log.read_text(errors="replace").strip().splitlines() if self.log.exists() else []
        ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return f"{lines[-1][:300]} ({ending})" if lines else str(ending)

    def stop(self) -> None:
        if self._process.is_alive() and self._process.pid is not None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
        self.pipe.close()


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
    waiting: collections.deque[str] | None = None
    workers: list[_Worker] = []
    try:
        workers.extend(_Worker(backend, checkout, files, scratch / f"{i}.log") for i in range(jobs))
        while workers:
            ready = multiprocessing.connection.wait([worker.pipe for worker in workers], timeout=0.5)
            for worker in list(workers):
                if worker.pipe in ready:
                    answer = worker.receive()
                elif time.monotonic() > worker.deadline:
                    answer = Result("timed_out", f"it ran for over {timeout:g} s", timeout), False
                else:
                    continue
                if worker.case is not None:
                    result, usable = answer or (Result("crashed", worker.last_words()), False)
                    yield worker.case, result
                elif isinstance(answer, list):
                    waiting, usable = collections.deque(choose(answer)) if waiting is None else waiting, True
                else:
                    raise UserError(f"the tests could not be started: {worker.last_words()}")
                if waiting and usable:
                    worker.run(waiting.popleft(), timeout)
                    continue
                worker.stop()
                workers.remove(worker)
                if waiting:
                    workers.append(_Worker(backend, checkout, files, worker.log))
            if waiting is not None and not waiting and all(worker.case is None for worker in workers):
                break
    finally:
        for worker in workers:
            worker.stop()
