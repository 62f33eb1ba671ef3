"""The workloads that come with Tilewright, and how cases are chosen by name."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

SUITES = ("yardstick", "sweep", "drafts", "serving")
"""The modules here that define CASES."""


def select(cases: Mapping[str, Sequence[Any]], pattern: str) -> list[str]:
    """The names of the cases whose own name matches, or whose group, their first item, matches whole."""
    return [
        name for name, case in cases.items() if re.search(pattern, name) or re.fullmatch(pattern, case[0])
    ]
