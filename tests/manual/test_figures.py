"""The manual's figures are those of the raw results."""

import importlib
import json
import shutil

import pytest
from pages import PAGES, ROOT

import tilewright


@pytest.fixture
def figures(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("figures")


@pytest.fixture
def copy(tmp_path):
    for folder in ("docs", "benchmarks/results"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "README.md", tmp_path)
    return tmp_path


def test_the_pages_and_plots_agree_with_the_results(figures):
    assert figures.update(ROOT, [], None, "", only_check=True) == [], "Run python benchmarks/figures.py"
    used = {found[2] for page in PAGES for found in figures.BLOCK.finditer(page.read_text(encoding="utf-8"))}
    assert used == set(figures.figure_tables.BLOCKS)


def test_a_new_run_rewrites_them_with_its_losses_and_failures(figures, copy):
    run = json.loads(figures.stored(copy, "yardstick").read_text()) | {
        "failed": ["softmax"],
        "log": "/home/me",
    }
    times = run["cases"]["matmul_4k"]["ms"]
    times["native"] = 8 * times["triton"]
    (copy / "run.json").write_text(json.dumps(run))
    changed = figures.update(copy, [f"yardstick={copy / 'run.json'}"], "abc1234", "", only_check=False)
    assert {file.name for file in changed} == {"README.md", "performance.md", "yardstick.svg"}
    assert "| 0.12 |" in (copy / "README.md").read_text()
    assert "`abc1234`. **Failed, and left out:** `softmax`." in (copy / "docs/performance.md").read_text()
    assert "/home/me" not in figures.stored(copy, "yardstick").read_text()
    assert figures.update(copy, [], None, "", only_check=True) == []


def test_another_kind_of_file_is_refused_and_changes_nothing(figures, copy):
    before = figures.stored(copy, "training").read_text()
    with pytest.raises(tilewright.UserError, match="is not a run of training"):
        figures.update(copy, [f"training={figures.stored(copy, 'cliffs')}"], "abc1234", "", only_check=False)
    assert figures.stored(copy, "training").read_text() == before
