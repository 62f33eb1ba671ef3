"""Times a call on the GPU or on the host, for benchmarks and for trials."""

import time
from collections.abc import Callable

import torch

Reading = Callable[[], float]
"""Gives milliseconds. It waits for the GPU, so call it late, and the host stays ahead."""

_LARGER_THAN_L2 = 256 << 20
_FLUSHES = (1, 16)


class Clock:
    def __init__(self, device: torch.device | str) -> None:
        on_gpu = torch.device(device).type == "cuda"
        self._flush = torch.empty(_LARGER_THAN_L2, dtype=torch.int8, device=device) if on_gpu else None

    def measure(self, call: Callable[[], object], prepare: Callable[[], object] = lambda: None) -> Reading:
        """On a GPU the call finds L2 cold, and may be made twice. `prepare` comes before each, untimed."""
        if self._flush is None:
            prepare()
            began = time.perf_counter()
            call()
            milliseconds = (time.perf_counter() - began) * 1e3
            return lambda: milliseconds

        start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        # If the GPU passed `start` before the launch was queued, the time includes the host's. So the call is
        # made again, behind more work.
        for flushes in _FLUSHES:
            prepare()
            for _ in range(flushes):
                self._flush.zero_()
            start.record()
            call()
            stop.record()
            if not start.query():
                break

        def reading() -> float:
            stop.synchronize()
            return float(start.elapsed_time(stop))

        return reading
