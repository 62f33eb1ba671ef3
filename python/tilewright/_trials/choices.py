"""What was chosen for one kernel and shape class, and its file in Triton's cache.

Each choice has a file of its own, which Triton's cache manager writes whole or not at all. So processes need
no lock, which could deadlock with their collectives, and a cluster that shares kernels shares choices too.
"""

import dataclasses
import hashlib
import json
import warnings
from pathlib import Path
from typing import Any

from tilewright import _settings
from tilewright._plugin.checked_cache import CheckedCache
from tilewright._techniques import TECHNIQUES
from tilewright._trials.candidates import Recipe

FORMAT = 1


@dataclasses.dataclass(frozen=True)
class Choice:
    winner: Recipe
    source: str
    """Whether it was measured, stored or skipped."""
    reason: str | None = None
    """Why it was skipped."""
    microseconds: dict[str, float] = dataclasses.field(default_factory=dict)
    dropped: dict[str, str] = dataclasses.field(default_factory=dict)
    """Why a candidate was not timed."""
    other_bits: list[str] = dataclasses.field(default_factory=list)
    """The candidates that were right, but rounded otherwise than the reference."""

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"winner": str(self.winner)}


def parse(text: str | bytes) -> Choice:
    """Raises ValueError unless it is a whole file of this format."""
    match json.loads(text):
        case {
            "format": 1,
            "backend": str(backend),
            "plan": dict(plan),
            "microseconds": dict(microseconds),
            "dropped": dict(dropped),
            "other_bits": list(other_bits),
        } if (
            backend in _settings.BACKENDS
            and backend != _settings.AUTO
            and all(name in TECHNIQUES and isinstance(value, bool) for name, value in plan.items())
        ):
            return Choice(
                Recipe(backend, tuple(plan.items())), "stored", None, microseconds, dropped, other_bits
            )
    raise ValueError(f"it is no choice of format {FORMAT}")


class ChoiceFile:
    def __init__(self, kernel: str, subject: dict[str, Any]) -> None:
        """`subject` is everything that the choice depends on."""
        self._name = f"{kernel[:150]}.choice.json"
        self._subject = {"kernel": kernel, **subject}
        self._key = hashlib.sha256(json.dumps([FORMAT, self._subject]).encode()).hexdigest()

    def read(self, quietly: bool = False) -> Choice | None:
        path = None
        try:
            path = CheckedCache(self._key).get_file(self._name)
            return parse(Path(path).read_bytes()) if path else None
        except (OSError, ValueError, RecursionError) as error:
            if path and not quietly:
                warnings.warn(f"Tilewright cannot read {path}, and measures again: {error}", stacklevel=2)
            return None

    def write(self, choice: Choice) -> None:
        fields = {
            "format": FORMAT,
            **self._subject,
            "backend": choice.winner.backend,
            "plan": dict(choice.winner.plan),
            "microseconds": choice.microseconds,
            "dropped": choice.dropped,
            "other_bits": choice.other_bits,
        }
        CheckedCache(self._key).put(json.dumps(fields, indent=1), self._name, binary=False)
