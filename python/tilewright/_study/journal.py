"""The study's record: a line of JSON with the manifest, and then one for each stage that a point finishes.

A line is appended whole, so several workers share the file, and a kill loses only the points under way.
"""

import contextlib
import dataclasses
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tilewright._errors import UserError
from tilewright._files import display, read_bytes

FORMAT = 1

PLANNED, COMPILED, TIMED, PROFILED = "planned", "compiled", "timed", "profiled"
LISTED = "listed"
"""A script's kernels, which go into the manifest."""
WRONG, PROVENANCE, DISAGREEMENT, ERROR = "wrong output", "provenance", "witnesses disagree", "error"
"""The causes of exclusion. Only an error is tried again, or a result that is sometimes wrong would get in."""

Record = dict[str, Any]


class ExclusionError(Exception):
    def __init__(self, cause: str, reason: str) -> None:
        super().__init__(reason)
        self.cause = cause


@dataclasses.dataclass(frozen=True)
class Journal:
    path: Path

    def start(self, manifest: Mapping[str, Any]) -> None:
        self._write({"format": FORMAT, "kind": "study journal", "manifest": manifest}, "wb")

    def add(self, point: str, stage: str, **facts: Any) -> None:
        self._write({"point": point, "stage": stage, **facts}, "ab")

    def exclude(self, point: str, stage: str, cause: str, reason: str) -> None:
        self.add(point, stage, cause=cause, reason=reason)

    def _write(self, line: Mapping[str, Any], mode: str) -> None:
        # The break comes first, so that a line after one that was cut short is still whole.
        text = "\n" * (mode == "ab") + json.dumps(line)
        try:
            with open(self.path, mode, buffering=0) as file:
                file.write(text.encode())
        except OSError as error:
            raise UserError(f"cannot write to {display(self.path)}: {error.strerror}") from None

    def manifest(self) -> dict[str, Any]:
        match next(self._lines(), None):
            case {"format": int(version)} if version > FORMAT:
                raise UserError(
                    f"{display(self.path)} has format {version}, and this Tilewright reads up to {FORMAT}: "
                    "upgrade it"
                )
            case {"kind": "study journal", "manifest": dict(manifest)}:
                return manifest
        raise UserError(f"{display(self.path)}:1: this is not the journal of a study")

    @contextlib.contextmanager
    def naming_damage(self) -> Iterator[None]:
        """For a block that draws on the records."""
        try:
            yield
        except (KeyError, TypeError, ValueError, AttributeError, ZeroDivisionError) as error:
            raise UserError(f"{display(self.path)} has a damaged record ({error!r}). Use --restart") from None

    def size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def records(self, stage: str, since: int = 0) -> dict[str, Record]:
        """The last record of each point. `since` is an earlier `size()`."""
        lines = self._lines(since) if self.size() else ()
        return {line["point"]: line for line in lines if line.get("stage") == stage and "point" in line}

    def _lines(self, since: int = 0) -> Iterator[Record]:
        for text in read_bytes(self.path)[since:].splitlines():
            try:
                line = json.loads(text)
            except (ValueError, RecursionError):  # Cut short. Its point is measured again.
                continue
            if isinstance(line, dict):
                yield line
