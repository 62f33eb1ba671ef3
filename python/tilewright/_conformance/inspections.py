"""Lets a test run past the statements in which it reads a compiled kernel's text.

That text is stock Triton's own, so such a statement may fail on any other compiler. The rest of the test
still counts, whether it checks its numbers before or after.
"""

import ast
import contextlib
import importlib.machinery
import importlib.util
import types
from collections.abc import Iterator, Sequence
from pathlib import Path

_GUARD = "_tilewright_inspection"

unmet: list[str] = []
"""The inspections that failed in the running test."""


@contextlib.contextmanager
def _inspection(statement: str) -> Iterator[None]:
    try:
        yield
    except (AssertionError, LookupError, AttributeError, NameError):
        unmet.append(statement)


class _GuardInspections(ast.NodeTransformer):
    def __init__(self) -> None:
        self._texts: set[str] = set()
        """The variables of the current function that were computed from a kernel's text."""

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.FunctionDef):
            outer, self._texts = self._texts, set(self._texts)
            self.generic_visit(node)
            self._texts = outer
            return node
        if not isinstance(node, ast.Assert | ast.Assign | ast.Expr):
            return node if isinstance(node, ast.expr) else self.generic_visit(node)
        # An assertion's message may quote the text without testing it.
        if not self._reads_text(node.test if isinstance(node, ast.Assert) else node.value):
            return node
        if isinstance(node, ast.Assign):
            self._texts |= {target.id for target in node.targets if isinstance(target, ast.Name)}
        guard = ast.Call(ast.Name(_GUARD, ast.Load()), [ast.Constant(ast.unparse(node))], [])
        return ast.fix_missing_locations(ast.copy_location(ast.With([ast.withitem(guard)], [node]), node))

    def _reads_text(self, value: ast.expr) -> bool:
        return any(
            (isinstance(node, ast.Attribute) and node.attr == "asm")
            or (isinstance(node, ast.Name) and node.id in self._texts)
            for node in ast.walk(value)
        )


class _Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: types.ModuleType) -> None:
        tree = _GuardInspections().visit(ast.parse(Path(self.path).read_bytes(), self.path))
        assert isinstance(tree, ast.Module)
        vars(module)[_GUARD] = _inspection
        exec(compile(tree, self.path, "exec"), vars(module))


class Finder:
    """An import hook for the test files."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._files = {file.stem: str(file) for file in files}

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        if (file := self._files.get(name)) is None:
            return None
        return importlib.util.spec_from_file_location(name, file, loader=_Loader(name, file))
