"""The timing loop."""

import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch

Contestant = tuple[Callable[[], AbstractContextManager[Any]], Callable[[], object]]
"""What makes the context of each turn, such as a backend's block, and the call to time in it."""
Turns = list[list[float]]
"""Milliseconds of each call in each turn."""
_Reading = Callable[[], float]

ROUNDS, REPEATS = 12, 6


class _DeviceClock:
    def __init__(self) -> None:
        self._larger_than_l2 = torch.empty(256 << 20, dtype=torch.int8, device="cuda")

    def measure(self, call: Callable[[], object]) -> _Reading:
        start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        # If the GPU passed `start` before the launch was queued, the time includes the host's. So the call is
        # made again, behind more work.
        for flushes in (1, 16):
            for _ in range(flushes):
                self._larger_than_l2.zero_()
            start.record()
            call()
            stop.record()
            if not start.query():
                break

        def reading() -> float:
            stop.synchronize()
            return float(start.elapsed_time(stop))

        return reading


def _measure_on_host(call: Callable[[], object]) -> _Reading:
    start = time.perf_counter()
    call()
    milliseconds = (time.perf_counter() - start) * 1e3
    return lambda: milliseconds


def race(
    contestants: Sequence[Contestant], rounds: int = ROUNDS, repeats: int = REPEATS, device: str = "cuda"
) -> list[Turns]:
    """They take turns, because a GPU's clock falls as it warms. On a GPU, each call finds L2 cold.

    Nothing is warmed up here: call each contestant once before.
    """
    measure = _DeviceClock().measure if device == "cuda" else _measure_on_host
    readings: list[list[list[_Reading]]] = [[] for _ in contestants]
    for turn in range(rounds):
        for offset in range(len(contestants)):
            who = (turn + offset) % len(contestants)
            context, call = contestants[who]
            with context():
                readings[who].append([measure(call) for _ in range(repeats)])
    return [[[read() for read in turn] for turn in turns] for turns in readings]


def median(turns: Turns) -> float:
    return statistics.median(sample for turn in turns for sample in turn)
