"""Counts a log's launches by what the evidence says that they ran as. One without evidence is excluded."""

import dataclasses
import hashlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from tilewright import _C
from tilewright._errors import UserError
from tilewright._provenance import log
from tilewright._provenance.log import Launch
from tilewright._provenance.witness import Witness

DAMAGED = "its line is damaged or cut short"
MISSING = "its line is missing from the log"

_BATCH = 10_000
_LARGEST_ARTIFACT = 1 << 26


@dataclasses.dataclass
class Tally:
    """Some launches. Fallbacks are counted among those with evidence."""

    ran: Counter[str] = dataclasses.field(default_factory=Counter)
    excluded: Counter[str] = dataclasses.field(default_factory=Counter)
    fallbacks: Counter[str] = dataclasses.field(default_factory=Counter)
    captures: int = 0

    @property
    def launches(self) -> int:
        return self.ran.total() + self.excluded.total()

    def add(self, launch: Launch, doubt: str | None, count: int) -> None:
        self.captures += count * launch.capture
        if doubt is not None:
            self.excluded[doubt] += count
            return
        self.ran[str(launch.ran)] += count
        if launch.fell_back:
            self.fallbacks[str(launch.fallback or launch.stock_reason)] += count

    def figures(self) -> dict[str, Any]:
        covered, fallbacks = self.ran.total(), self.fallbacks.total()
        return {
            "launches": self.launches,
            "covered": covered,
            "coverage": covered / self.launches if self.launches else None,
            "fallbacks": fallbacks,
            "fallback_rate": fallbacks / covered if covered else None,
            "captures": self.captures,
            "ran": dict(self.ran.most_common()),
            "excluded": dict(self.excluded.most_common()),
            "fallback_reasons": dict(self.fallbacks.most_common()),
        }


def counted(
    file: Path | str, on_damage: Callable[[int], object] = lambda _: None
) -> Iterator[tuple[Launch | None, int]]:
    """Launches, each with how many lines are like it. Memory does not grow with the log."""
    lines = (line and line[0] for line in log.read(file, on_damage))
    while batch := Counter(itertools.islice(lines, _BATCH)):
        yield from batch.items()


class Summary:
    """`run` is what each line's `run` must be, and `expected` how many lines were written, if known."""

    def __init__(
        self,
        file: Path | str,
        run: str | None = None,
        expected: int | None = None,
        witness: Witness | None = None,
    ) -> None:
        self.total = Tally()
        self.kernels: dict[tuple[str, str], Tally] = defaultdict(Tally)
        self.categories: dict[str, Tally] = defaultdict(Tally)
        self.binaries: Counter[tuple[str, str | None, str | None, str | None]] = Counter()
        """By kernel, what it ran as, hash and artifact."""
        self.trials = 0
        self.unchecked = 0
        """Launches whose artifact is gone, so that only the loader vouches for the bytes."""
        self.first_damaged_line: int | None = None
        self._run, self._witness = run, witness
        self._artifacts: dict[str | None, tuple[str, str | None] | None] = {}

        for launch, count in counted(file, self._note_damage):
            self._add(launch, count)
        lines = self.total.launches + self.trials
        self.surplus = 0 if expected is None else max(lines - expected, 0)
        """Lines that no launch wrote."""
        if expected is not None and expected > lines:
            self.total.excluded[MISSING] += expected - lines

    def _note_damage(self, line: int) -> None:
        self.first_damaged_line = self.first_damaged_line or line

    def _add(self, launch: Launch | None, count: int) -> None:
        if launch is None:
            self.total.excluded[DAMAGED] += count
        elif launch.trial is not None:
            self.trials += count
        else:
            doubt = self._doubt(launch)
            kernel = self.kernels[launch.kernel, launch.category]
            for tally in (self.total, kernel, self.categories[launch.category]):
                tally.add(launch, doubt, count)
            if doubt is None:
                self.binaries[launch.kernel, launch.ran, launch.sha256, launch.artifact] += count
                self.unchecked += count * (self._artifacts[launch.artifact] is None)

    def _doubt(self, launch: Launch) -> str | None:
        if self._run is not None and launch.run != self._run:
            return "its line is from another run"
        if launch.doubt is not None:
            return launch.doubt
        if launch.artifact not in self._artifacts:
            self._artifacts[launch.artifact] = _identify(launch.artifact)
        if (now := self._artifacts[launch.artifact]) is not None:
            if now[0] != launch.sha256:
                return "the artifact is not what was loaded"
            if launch.device != "cpu" and now[1] != launch.execution_model:
                return "the artifact has another execution model"
        return self._witness.objection(launch) if self._witness else None

    def problems(self, required: Iterable[str]) -> list[str]:
        """Why the run fails. Without a requirement, launches may lack evidence."""
        wanted = log.requirement(required)
        found = [] if self.total.launches else ["nothing was launched"]
        if self.surplus:
            found.append(f"{amount(self.surplus, 'line')} of the log came from no launch")
        if not wanted:
            return found
        for (kernel, _), tally in self.kernels.items():
            found += [
                f"{kernel}: {amount(count)} ran as {ran}, not {' or '.join(sorted(wanted))}"
                for ran, count in tally.ran.items()
                if ran not in wanted
            ]
        return found + [
            f"{amount(count)} without evidence: {why}" for why, count in self.total.excluded.items()
        ]

    def figures(self) -> dict[str, Any]:
        fields = ("kernel", "ran", "sha256", "artifact", "launches")
        return {
            **self.total.figures(),
            "trials": self.trials,
            "kernels": [
                {"kernel": kernel, "category": category, **tally.figures()}
                for (kernel, category), tally in self.kernels.items()
            ],
            "categories": [{"category": name, **tally.figures()} for name, tally in self.categories.items()],
            "binaries": [
                dict(zip(fields, (*key, count), strict=True)) for key, count in self.binaries.items()
            ],
        }


def amount(count: int, noun: str = "launch") -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("ch") else "s")


def _identify(artifact: str | None) -> tuple[str, str | None] | None:
    """The file's hash and, if it is a cubin, its execution model."""
    try:
        if artifact is None or not Path(artifact).is_file():
            return None
        with open(artifact, "rb") as file:
            data = file.read(_LARGEST_ARTIFACT)
    except (OSError, ValueError):
        return None
    try:
        model = _C.read_cubin(data, "artifact")["execution_model"]
    except UserError:
        model = None
    return hashlib.sha256(data).hexdigest(), model
