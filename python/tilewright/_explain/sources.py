"""Finds the source text around the places that the compiler spoke of."""

import ast
import tokenize
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

_LONGEST_WHOLE_FILE = 400


def excerpts(places: Iterable[tuple[str, int]], given_file: str, given_text: str) -> list[dict[str, Any]]:
    """For each file, the functions that hold one of `places`. A line that cannot be read has no text."""
    lines_by_file: dict[str, set[int]] = {}
    for file, line in places:
        if line > 0:
            lines_by_file.setdefault(file, set()).add(line)

    found = []
    for file, wanted in lines_by_file.items():
        is_given_ir = file == given_file
        text = given_text if is_given_ir else _read_python(file)
        # Not splitlines, which also breaks at characters that no compiler counts as the end of a line.
        lines = text.removesuffix("\n").split("\n") if text else []
        if not is_given_ir:
            wanted |= _enclosing_functions(text or "", wanted)
        elif len(lines) <= _LONGEST_WHOLE_FILE:
            wanted |= set(range(1, len(lines) + 1))
        numbered = [{"line": n, "text": lines[n - 1] if n <= len(lines) else None} for n in sorted(wanted)]
        found.append({"file": file, "lines": numbered})
    return found


def _read_python(file: str) -> str | None:
    """IR can name any path, and the page may be passed on, so only Python files are quoted."""
    try:
        if Path(file).suffix.lower() != ".py" or not Path(file).is_file():
            return None
        with tokenize.open(file) as source:
            return source.read()
    except (OSError, SyntaxError, ValueError):
        return None


def _enclosing_functions(text: str, lines: set[int]) -> set[int]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return set()
    functions = [
        range(node.lineno, (node.end_lineno or node.lineno) + 1)
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
    ]
    innermost = (min((span for span in functions if line in span), key=len, default=()) for line in lines)
    return {line for span in innermost for line in span}
