"""What became of each case, and the file that keeps it."""

import collections
import dataclasses
import json
import os
import re
from pathlib import Path
from typing import Any

from tilewright._errors import UserError
from tilewright._files import read_bytes

FORMAT = 1
FAILURES = ("wrong", "refused", "crashed", "timed_out")
OUTCOMES = ("passed", *FAILURES, "not_applicable", "skipped")


@dataclasses.dataclass(frozen=True)
class Result:
    outcome: str
    message: str = ""
    seconds: float = 0.0


@dataclasses.dataclass
class Results:
    backend: str
    cases: dict[str, Result] = dataclasses.field(default_factory=dict)
    chosen: int = 0
    """How many cases the run set out to run."""
    earlier: "Results | None" = None
    """The run whose failures these cases are."""

    def counts(self) -> dict[str, int]:
        found = collections.Counter(result.outcome for result in self.cases.values())
        return {outcome: found[outcome] for outcome in OUTCOMES}

    def failures(self) -> list[str]:
        return [case for case, result in self.cases.items() if result.outcome in FAILURES]

    def causes(self, outcome: str) -> list[list[str]]:
        """The cases with that outcome, grouped by cause, commonest first."""
        groups = collections.defaultdict(list)
        for case, result in self.cases.items():
            if result.outcome == outcome:
                # One wrong number reads like any other, so there the test says more than the message.
                by_test = outcome in ("wrong", "timed_out", "not_applicable")
                groups[function_of(case) if by_test else _gist(result.message)].append(case)
        return sorted(groups.values(), key=len, reverse=True)

    def comparison(self) -> dict[str, Any] | None:
        """For stock Triton's run of another backend's failures. One that it did not reach still counts."""
        if self.earlier is None or self.backend != "triton":
            return None
        excused = {case for case, result in self.cases.items() if result.outcome != "passed"}
        passed = self.earlier.counts()["passed"]
        behind = len(set(self.earlier.failures()) - excused)
        return {
            "backend": self.earlier.backend,
            "passed": passed,
            "behind_stock": behind,
            "stock_fails_too": len(excused),
            "share_of_stock": passed / (passed + behind) if passed else 0.0,
        }

    def save(self, file: Path) -> None:
        """Replaces the file in one step, so that it is whole however the run ends."""
        data = {
            "format": FORMAT,
            "backend": self.backend,
            "chosen": self.chosen,
            "counts": self.counts(),
            "comparison": self.comparison(),
            "cases": {case: vars(result) for case, result in self.cases.items()},
        }
        draft = Path(f"{file}.{os.getpid()}.tmp")
        try:
            if file.exists() and not file.is_file():
                raise UserError(f"cannot write to {file}: it is not a regular file")
            draft.write_text(json.dumps(data) + "\n")
            draft.replace(file)
        except OSError as error:
            raise UserError(f"cannot write to {file}: {error.strerror}") from None

    @classmethod
    def load(cls, file: Path) -> "Results":
        try:
            data = json.loads(read_bytes(file))
            if data["format"] != FORMAT:
                raise UserError(f"{file} has format {data['format']!r}, and this release reads {FORMAT}")
            cases = {case: Result(**fields) for case, fields in data["cases"].items()}
            results = cls(data["backend"], cases, data["chosen"])
        except json.JSONDecodeError as error:
            raise UserError(f"{file}:{error.lineno}: this is not JSON: {error.msg}") from None
        except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
            raise UserError(f"{file} is not a result of `tilewright conformance`") from None
        for case, result in cases.items():
            if result.outcome not in OUTCOMES:
                raise UserError(f"{file}: {case} has the unknown outcome {result.outcome!r}")
        return results


def function_of(case: str) -> str:
    return case.partition("[")[0]


def _gist(message: str) -> str:
    """Leaves out places and numbers."""
    return re.sub(r"\S+:\d+(:\d+)?:?|0x[0-9a-f]+|\d+", "#", message)[:120]
