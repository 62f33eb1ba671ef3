"""One thread that compiles variants while their kernels run. It never calls the GPU's driver.

A fork waits for the job in hand, whose locks the child would inherit. So does the program's end, which drops
the other jobs.
"""

import collections
import contextvars
import functools
import os
import threading
from collections.abc import Callable

_jobs: collections.deque[Callable[[], None]] = collections.deque()
_queue_lock = threading.Lock()
_job_lock = threading.Lock()
_is_working = False


def submit(job: Callable[[], None]) -> None:
    """`job` must raise nothing."""
    global _is_working
    with _queue_lock:
        _jobs.append(functools.partial(contextvars.copy_context().run, job))
        if not _is_working and threading.main_thread().is_alive():
            threading.Thread(target=_work, name="tilewright-variants", daemon=False).start()
            _is_working = True


def _work() -> None:
    global _is_working
    while True:
        with _queue_lock:
            if not _jobs or not threading.main_thread().is_alive():
                _is_working = False
                return
            job = _jobs.popleft()
            _job_lock.acquire()
        try:
            job()
        finally:
            _job_lock.release()


def _hold() -> None:
    _queue_lock.acquire()
    _job_lock.acquire()


def _release() -> None:
    _job_lock.release()
    _queue_lock.release()


def _start_afresh() -> None:
    global _is_working
    _jobs.clear()
    _is_working = False
    _release()


os.register_at_fork(before=_hold, after_in_parent=_release, after_in_child=_start_afresh)
