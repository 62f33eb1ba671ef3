"""Runs cases in another process, so that a crash or a hang is a result like any other."""

import gc
import signal
from collections.abc import Sequence
from multiprocessing.connection import Connection

from triton import knobs

from tilewright import _workers
from tilewright._fuzz import executors
from tilewright._fuzz.case import Case
from tilewright._fuzz.executors import Failure, Outcome

# For each executor. The first also ends a wait for the GPU, which spins. The second is for all else.
_CPU_SECONDS = 30
_SECONDS = 1200


def _serve(pipe: Connection) -> None:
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


class Worker(_workers.Worker):
    def __init__(self) -> None:
        super().__init__(_serve, [__name__])

    def run(self, case: Case, names: Sequence[str]) -> Outcome:
        self.preload = [__name__] + ["torch"] * any(x in executors.ON_GPU for x in names)
        executor: str | None = executors.REFERENCE
        outcome = Outcome()
        try:
            self.send((case, names))
            while executor is not None:
                executor, outcome = self.receive()
        except _workers.WorkerLostError as lost:
            status = lost.status or 0
            kind = "hang" if -status in (signal.SIGPROF, signal.SIGALRM) else "crash"
            cause = signal.Signals(-status).name if status < 0 else f"exit status {status}"
            outcome.failures.append(Failure(str(executor), kind, f"the process ended with {cause}"))
        # A fault on the GPU spoils the process's context for good.
        if any(
            failure.executor in executors.ON_GPU and failure.kind != "wrong" for failure in outcome.failures
        ):
            self.close()
        return outcome
