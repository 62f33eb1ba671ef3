"""95% confidence intervals, by the bootstrap.

The calls of one turn share the card's clock and temperature, so whole turns are resampled, not calls.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

Interval = tuple[float, float]
_Turns = Sequence[Sequence[float]]

FEWEST_TURNS = 4
"""With fewer there is no interval."""
_DRAWS = 2000


def _medians(turns: _Turns, seed: int) -> Any:
    drawn = np.random.default_rng(seed).integers(len(turns), size=(_DRAWS, len(turns)))
    return np.median(np.asarray(turns)[drawn].reshape(_DRAWS, -1), axis=1)


def _middle(draws: Any) -> Interval:
    low, high = np.quantile(draws, [0.025, 0.975])
    return float(low), float(high)


def of_median(turns: _Turns) -> Interval | None:
    return _middle(_medians(turns, 0)) if len(turns) >= FEWEST_TURNS else None


def of_ratio(above: _Turns, below: _Turns, paired: bool) -> Interval | None:
    """Of the ratio of medians. The turns of one race pair up by round, which cancels a common drift."""
    if min(len(above), len(below)) < FEWEST_TURNS:
        return None
    return _middle(_medians(above, 0) / _medians(below, 0 if paired else 1))
