"""Processes that do jobs which may crash or hang, so that such a job costs only itself."""

import atexit
import contextlib
import multiprocessing
import os
import queue
import signal
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, Generic, Protocol, Self, TypeVar

T = TypeVar("T")

# Starting a process reaps every other one that has ended, which must not race with another thread's wait.
_reaping = threading.Lock()


class WorkerLostError(Exception):
    """`status` is negative for a signal, and None if the worker's time ran out."""

    def __init__(self, status: int | None, log: Path | None = None) -> None:
        self.status = status
        if status is None:
            how = "did not finish"
        else:
            how = f"crashed ({signal.strsignal(-status)})" if status < 0 else f"exited with status {status}"
        lines = log.read_text(errors="replace").strip().splitlines() if log and log.exists() else []
        super().__init__(": ".join([f"the worker {how}", *lines[-1:]])[:500])


def _kill(leader: int) -> None:
    """With the compilers that it has started. It may be too young to have its group."""
    for kill in (os.killpg, os.kill):
        with contextlib.suppress(ProcessLookupError):
            kill(leader, signal.SIGKILL)


class Command:
    """A worker that needs a command line or an environment of its own. It answers through files."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str], log: Path) -> None:
        self._log = log
        with open(log, "wb") as output:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                process_group=0,
            )

    def is_running(self) -> bool:
        return self._process.poll() is None

    def kill(self) -> None:
        if self.is_running():
            _kill(self._process.pid)
            self._process.wait()

    def last_words(self) -> str:
        return str(WorkerLostError(self._process.returncode, self._log))


class Worker:
    """Runs `serve(pipe)` in a process, which is started on first need, and again after it is lost.

    The process is forked from a server that has imported `preload`. If that is None, from this process.
    """

    def __init__(
        self, serve: Callable[[Connection], object], preload: Sequence[str] | None, log: Path | None = None
    ) -> None:
        self._serve, self.preload, self._log = serve, preload, log
        self._running: tuple[BaseProcess, Connection] | None = None
        self._is_killed = False

    def start(self) -> bool:
        """False if it was running already."""
        if self._running is not None:
            return False
        context: Any = multiprocessing.get_context("fork" if self.preload is None else "forkserver")
        if self.preload is not None:
            context.set_forkserver_preload(list(self.preload))
        with _reaping:
            ours, theirs = context.Pipe()
            process = context.Process(target=_become_worker, args=(self._serve, theirs, ours, self._log))
            process.start()
            theirs.close()
        self._running = process, ours
        atexit.register(self.close)  # Before multiprocessing waits for it.
        if self._is_killed:
            self.kill()
        return True

    def send(self, message: object) -> None:
        self.start()
        assert self._running is not None
        with contextlib.suppress(OSError):  # If it has died, `receive` says so.
            self._running[1].send(message)

    def receive(self, seconds: float | None = None) -> Any:
        assert self._running is not None
        process, pipe = self._running
        try:
            if pipe.poll(seconds):
                return pipe.recv()
            status = None
        except (EOFError, OSError):
            with _reaping:
                process.join(5)
            status = process.exitcode or 0
        self.close()
        raise WorkerLostError(status, self._log)

    def kill(self) -> None:
        """For good, from any thread. Whoever waits for it gets WorkerLostError."""
        self._is_killed = True
        if (running := self._running) and running[0].pid:
            _kill(running[0].pid)

    def close(self) -> None:
        """The next message starts a new process."""
        running, self._running = self._running, None
        atexit.unregister(self.close)
        if running and running[0].pid:
            with _reaping:
                if running[0].is_alive():
                    _kill(running[0].pid)
                running[0].join()
            running[1].close()


def _become_worker(
    serve: Callable[[Connection], object], pipe: Connection, parents_end: Connection, log: Path | None
) -> None:
    os.setsid()  # So that Ctrl-C reaches only the parent, and one signal ends all that this starts.
    parents_end.close()
    if log is not None:
        output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND)
        os.dup2(output, 1)
        os.dup2(output, 2)
    with contextlib.suppress(EOFError, BrokenPipeError):  # The parent has gone.
        serve(pipe)


class _Stoppable(Protocol):
    def kill(self) -> None: ...
    def close(self) -> None: ...


W = TypeVar("W", bound=_Stoppable)


class WorkerPool(Generic[W]):
    """Lends each job a free worker. Leaving its block drops the jobs that wait, and kills those that run."""

    def __init__(self, workers: Sequence[W]) -> None:
        self._workers = workers
        self._threads = ThreadPoolExecutor(len(workers), "tilewright-worker")
        self._free: queue.SimpleQueue[W] = queue.SimpleQueue()
        for worker in workers:
            self._free.put(worker)

    def submit(self, job: Callable[..., T], *arguments: object) -> Future[T]:
        """Calls `job(worker, *arguments)` in a thread of this process."""

        def run() -> T:
            worker = self._free.get()
            try:
                return job(worker, *arguments)
            finally:
                self._free.put(worker)

        return self._threads.submit(run)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.kill()
        self._threads.shutdown()
        for worker in self._workers:
            worker.close()
