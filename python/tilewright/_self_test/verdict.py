"""What a self-test found, and its file. It holds for one card, one driver and one build of Tilewright."""

import dataclasses
import hashlib
import importlib.metadata
import json
import statistics
from pathlib import Path
from typing import Literal

from triton import knobs

from tilewright._build_id import build_id
from tilewright._errors import UserError
from tilewright._files import display
from tilewright._nvrtc import nvrtc
from tilewright._reports import stored
from tilewright._self_test import cards

KIND, FORMAT = "doctor --self-test", 1
LEAST_SPEED = 0.95
"""Of stock's, as a geometric mean."""


@dataclasses.dataclass(frozen=True)
class Subject:
    target: str
    card: str
    driver: str
    release: str
    build: str
    nvrtc: str

    @classmethod
    def here(cls, sm: int) -> "Subject":
        compiler = "{}.{}".format(*nvrtc().version)
        return cls(
            f"sm_{sm}", *cards.identify(sm), importlib.metadata.version("tilewright"), build_id(), compiler
        )

    @property
    def file(self) -> Path:
        """Beside Triton's cache and not in it, because Inductor moves that."""
        key = hashlib.sha256(json.dumps(vars(self)).encode()).hexdigest()[:16]
        return Path(knobs.cache.get_triton_dir("tilewright"), f"self-test-{self.target}-{key}.json")


@dataclasses.dataclass(frozen=True)
class Result:
    kernel: str
    fault: str | None = None
    speed: float | None = None
    """Stock's time over ours. Only a kernel without a fault has one."""


@dataclasses.dataclass(frozen=True)
class Verdict:
    subject: Subject
    results: tuple[Result, ...]

    @property
    def speed(self) -> float | None:
        speeds = [result.speed for result in self.results if result.speed and not result.fault]
        return statistics.geometric_mean(speeds) if speeds and len(speeds) == len(self.results) else None

    @property
    def outcome(self) -> Literal["passed", "slower", "failed"]:
        if self.speed is None:
            return "failed"
        return "passed" if self.speed >= LEAST_SPEED else "slower"

    def as_json(self) -> dict[str, object]:
        results = [vars(result) for result in self.results]
        return {
            "subject": vars(self.subject),
            "outcome": self.outcome,
            "speed": self.speed,
            "results": results,
        }

    def save(self) -> None:
        stored.save_json(self.subject.file, KIND, FORMAT, self.as_json())


def load(path: Path) -> Verdict:
    contents = stored.load_json(path, KIND, FORMAT)
    try:
        verdict = Verdict(Subject(**contents["subject"]), tuple(Result(**x) for x in contents["results"]))
        if verdict.outcome == contents["outcome"]:
            return verdict
    except (KeyError, TypeError, ValueError):
        pass
    raise UserError(f"{display(path)} is not a whole verdict")


def why_not_passed(sm: int) -> str | None:
    try:
        subject = Subject.here(sm)
        if not subject.file.exists():
            return "it has not run with this card, driver and release"
        verdict = load(subject.file)
    except (UserError, OSError) as error:
        return str(error)
    if verdict.subject != subject:
        return f"{display(subject.file)} is about another card, driver or release"
    if verdict.outcome == "slower":
        return f"it measured {verdict.speed:.2f} of stock's speed"
    return "it failed" if verdict.outcome == "failed" else None
