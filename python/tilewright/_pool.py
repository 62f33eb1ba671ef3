"""Threads that compile for the thread that made them."""

import contextlib
import contextvars
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ParamSpec, TypeVar

from tilewright import _C

P = ParamSpec("P")
T = TypeVar("T")


class Pool(ThreadPoolExecutor):
    """Its tasks are in the `with tilewright.backend(...)` block that it was made in."""

    def __init__(self, threads: int) -> None:
        super().__init__(threads, "tilewright-compile")
        self._stopped = threading.Event()
        self._context = contextvars.copy_context()
        self._context.run(_C.stop_event.set, self._stopped)

    def submit(self, task: Callable[P, T], /, *arguments: P.args, **keywords: P.kwargs) -> Future[T]:
        def run() -> T:
            _C.check_for_interrupt()
            return task(*arguments, **keywords)

        return super().submit(self._context.copy().run, run)

    @contextlib.contextmanager
    def stopping_on_error(self) -> Iterator[None]:
        """Only the main thread gets Ctrl-C. This passes it on to the tasks, for which it must wait."""
        try:
            yield
        except BaseException:
            self._stopped.set()
            raise


@contextlib.contextmanager
def pool_of(threads: int) -> Iterator[Pool]:
    with Pool(threads) as pool, pool.stopping_on_error():
        yield pool
        pool.shutdown()
