"""The package's own imports, and its way of following those of other libraries."""

import ast
import graphlib
import importlib
import sys
from pathlib import Path

import pytest

import tilewright
from tilewright._imports import after_import

PACKAGE = Path(tilewright.__file__).parent
MODULES = {
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): file
    for file in PACKAGE.rglob("*.py")
}


def imports_of(file):
    """Those inside functions and under TYPE_CHECKING too."""
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{file}:{node.lineno}: a relative import would escape this test"
            for name in (f"{node.module}.{alias.name}" for alias in node.names):
                yield name if name in (*MODULES, "tilewright._C") else node.module


def test_no_module_imports_itself_through_others():
    graph = {name: set(imports_of(file)) & MODULES.keys() for name, file in MODULES.items()}
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("tilewright._plugin.launcher") < order.index("tilewright._trials.checked_launcher")


@pytest.mark.parametrize("when", ["before", "during", "after"])
def test_an_action_sees_the_whole_module_as_soon_as_it_is_there(when, tmp_path, monkeypatch):
    name, seen = f"library_{when}", []
    (tmp_path / f"{name}.py").write_text("import sys\nsys.midway()\nlast = 7\n")

    def watch(now):
        if now == when:
            after_import(name, lambda: seen.append(sys.modules[name].last))

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "midway", lambda: watch("during"), raising=False)
    watch("before")
    importlib.import_module(name)
    watch("after")
    assert seen == [7]
