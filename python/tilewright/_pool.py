"""Threads that compile for the thread that made them."""

import contextlib
import contextvars
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from typing import Any, ParamSpec, TypeVar

from tilewright import _C

P = ParamSpec("P")
T = TypeVar("T")


class Pool(ThreadPoolExecutor):
    """Its tasks are in the `with tilewright.backend(...)` block that it was made in."""

    def __init__(self, threads: int) -> None:
        super().__init__(threads, "tilewright-compile")
        self._futures: list[Future[Any]] = []
        self._stopped = threading.Event()
        self._context = contextvars.copy_context()
        self._context.run(_C.stop_event.set, self._stopped)

    def submit(self, task: Callable[P, T], /, *arguments: P.args, **keywords: P.kwargs) -> Future[T]:
        def run() -> T:
            try:
                _C.check_for_interrupt()
                return task(*arguments, **keywords)
            except KeyboardInterrupt:  # Triton forgets a compilation only if it ends in an Exception.
                raise CancelledError from None

        self._futures.append(future := super().submit(self._context.copy().run, run))
        return future

    @contextlib.contextmanager
    def finishing(self) -> Iterator[None]:
        """Waits for the tasks at its end. Only the main thread gets Ctrl-C, so this passes it on to them."""
        try:
            yield
            wait(self._futures)
        except BaseException:
            self._stopped.set()
            raise


@contextlib.contextmanager
def pool_of(threads: int) -> Iterator[Pool]:
    with Pool(threads) as pool, pool.finishing():
        yield pool
