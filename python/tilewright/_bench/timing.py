"""The timing loop."""

import statistics
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from tilewright._clock import Clock, Reading
from tilewright._plugin.variants import catch_up

Contestant = tuple[Callable[[], AbstractContextManager[Any]], Callable[[], object]]
"""What makes the context of each turn, such as a backend's block, and the call to time in it."""
Turns = list[list[float]]
"""Milliseconds of each call in each turn."""

ROUNDS, REPEATS = 12, 6


def race(
    contestants: Sequence[Contestant], rounds: int = ROUNDS, repeats: int = REPEATS, device: str = "cuda"
) -> list[Turns]:
    """They take turns, because a GPU's clock falls as it warms. On a GPU, each call finds L2 cold.

    Nothing is warmed up here: call each contestant once before.
    """
    catch_up()
    measure = Clock(device).measure
    readings: list[list[list[Reading]]] = [[] for _ in contestants]
    for turn in range(rounds):
        for offset in range(len(contestants)):
            who = (turn + offset) % len(contestants)
            context, call = contestants[who]
            with context():
                readings[who].append([measure(call) for _ in range(repeats)])
    return [[[read() for read in turn] for turn in turns] for turns in readings]


def median(turns: Turns) -> float:
    return statistics.median(sample for turn in turns for sample in turn)
