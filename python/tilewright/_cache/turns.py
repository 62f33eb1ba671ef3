"""Lets those who need one entry take turns, so that the first makes it and the others find it.

This only saves work: an entry may safely be written twice. The system frees the lock of a process that dies.
"""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator

from tilewright import _C

LONGEST_WAIT_SECONDS = 10.0
"""The holder may be suspended."""
_POLL_SECONDS = 0.01


@contextlib.contextmanager
def turn_at(folder: str | None) -> Iterator[None]:
    """Goes ahead at once if there is no folder, or its file system has no locks."""
    with contextlib.ExitStack() as stack:
        if folder is not None:
            with contextlib.suppress(OSError):
                handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
                stack.callback(_release, handle)
                _acquire(handle)
        yield


def _acquire(handle: int) -> None:
    deadline = time.monotonic() + LONGEST_WAIT_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(BlockingIOError):
            return fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(_POLL_SECONDS)
        _C.check_for_interrupt()
    return None


def _release(handle: int) -> None:
    with contextlib.suppress(OSError):
        fcntl.flock(handle, fcntl.LOCK_UN)  # Closing is not enough, if a child was forked meanwhile.
    os.close(handle)
