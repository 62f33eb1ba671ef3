"""Runs cases in another process, so that a crash or a hang is a result like any other."""

import gc
import multiprocessing
import signal
from collections.abc import Sequence
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from triton import knobs

from tilewright._fuzz import executors
from tilewright._fuzz.case import Case
from tilewright._fuzz.executors import Failure, Outcome

# For each executor. The first also ends a wait for the GPU, which spins. The second is for all else.
_CPU_SECONDS = 30
_SECONDS = 1200


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    knobs.compilation.disable_line_info = True
    gc.freeze()

    def announce(executor: str, outcome: Outcome) -> None:
        signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
        signal.alarm(_SECONDS)
        pipe.send((executor, outcome))

    while True:
        case, names = pipe.recv()
        outcome = executors.run(case, names, announce)
        signal.alarm(0)
        pipe.send((None, outcome))


class Worker:
    def __init__(self) -> None:
        self._running: tuple[BaseProcess, Connection] | None = None

    def _start(self, names: Sequence[str]) -> tuple[BaseProcess, Connection]:
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([__name__] + ["torch"] * any(x in executors.ON_GPU for x in names))
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs,), daemon=True)
        process.start()
        theirs.close()
        return process, ours

    def run(self, case: Case, names: Sequence[str]) -> Outcome:
        process, pipe = self._running = self._running or self._start(names)
        executor: str | None = executors.REFERENCE
        outcome = Outcome()
        try:
            pipe.send((case, names))
            while executor is not None:
                executor, outcome = pipe.recv()
        except (EOFError, ConnectionError):
            process.join()
            status = process.exitcode or 0
            kind = "hang" if -status in (signal.SIGPROF, signal.SIGALRM) else "crash"
            cause = signal.Signals(-status).name if status < 0 else f"exit status {status}"
            outcome.failures.append(Failure(str(executor), kind, f"the process ended with {cause}"))
            self.close()
        # A fault on the GPU spoils the process's context for good.
        if any(
            failure.executor in executors.ON_GPU and failure.kind != "wrong" for failure in outcome.failures
        ):
            self.close()
        return outcome

    def kill(self) -> None:
        """From another thread. `run` then reports a crash."""
        if running := self._running:
            running[0].kill()

    def close(self) -> None:
        if self._running is not None:
            process, pipe = self._running
            process.kill()
            process.join()
            pipe.close()
        self._running = None
