"""Makes a failing kernel small, and writes it as a test."""

import dataclasses
import pprint
import re
import textwrap
import time
from collections.abc import Sequence
from typing import Protocol

from tilewright._fuzz import executors
from tilewright._fuzz.case import Case
from tilewright._fuzz.choices import Choices, Path
from tilewright._fuzz.executors import Failure, Outcome
from tilewright._fuzz.generate import generate


class Runner(Protocol):
    def run(self, case: Case, names: Sequence[str], /) -> Outcome: ...


def _symptom(failure: Failure) -> tuple[str, str, list[str]]:
    """What must stay the same, lest shrinking wander off to another fault."""
    words = [] if failure.kind == "wrong" else re.findall("[a-z_]{3,}", failure.message)[:5]
    return failure.executor, failure.kind, words


def shrink(
    seed: int, crowded: bool, failure: Failure, worker: Runner, seconds: float
) -> tuple[Case, Failure]:
    """Makes choices plain, whole statements before their details, for as long as the kernel still fails."""
    deadline = time.monotonic() + seconds
    names = [failure.executor] * (failure.executor != executors.REFERENCE)
    plain: frozenset[Path] = frozenset()
    case = generate(choices := Choices(seed), crowded).case
    tried: set[Path] = set()
    needed: set[str] = set()
    while time.monotonic() < deadline:
        paths = {path[:length] for path in choices.fancy for length in range(1, len(path) + 1)} - tried
        if not paths:
            break
        tried.add(path := min(paths, key=lambda each: (len(each), each)))
        smaller = generate(fewer := Choices(seed, plain | {path}), crowded).case
        if smaller != case:
            if repr(smaller) in needed:
                continue
            alike = [x for x in worker.run(smaller, names).failures if _symptom(x) == _symptom(failure)]
            if not alike:
                needed.add(repr(smaller))
                continue
            failure = alike[0]
        plain, case, choices = plain | {path}, smaller, fewer
    return case, failure


def as_test(case: Case, failure: Failure) -> str:
    blank = Case("", (0, 0, 0), [], {"": 0}, {})
    fields = "".join(
        f"    {field.name}={pprint.pformat(getattr(case, field.name), compact=True, sort_dicts=False)},\n"
        for field in dataclasses.fields(case)[1:]
        if getattr(case, field.name) != getattr(blank, field.name)
    )
    types = [
        x for x in ("Case", "Claim", "Matrix", "Pointer", "Storage", "Twin") if f"{x}(" in f"Case({fields}"
    ]
    symptom = textwrap.shorten(f"{failure.executor}, {failure.kind}: {failure.message}", 300)
    return (
        f"{textwrap.fill(symptom, 100, initial_indent='# ', subsequent_indent='# ')}\n"
        "# ruff: noqa: E501\n"
        f"from tilewright._fuzz.case import {', '.join(types)}\n"
        "from tilewright._fuzz.executors import run\n\n"
        f'CASE = Case(\n    """\\\n{case.source}""",\n{fields})\n\n\n'
        f"def test_it():\n    assert not run(CASE, [{failure.executor!r}]).failures\n"
    )
