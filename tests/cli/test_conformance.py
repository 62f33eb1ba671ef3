"""`tilewright conformance`, on a made-up checkout with one test for each outcome."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tilewright._cli.main import main
from tilewright._conformance.results import Result, Results

CONFTEST = """
def pytest_addoption(parser):
    parser.addoption("--device")
"""

TESTS = """
import os, time, pytest, torch, triton, triton.language as tl

@triton.jit
def seven(x):
    tl.store(x, 7)

def launch(**options):
    x = torch.zeros(1)
    return x, seven[(1,)](x, **options)

def test_passed():
    assert launch()[0] == 7

@pytest.mark.parametrize("expected", [7, 8])
def test_reads_text_before_numbers(expected):
    x, compiled = launch()
    text = compiled.asm["ttgir"]
    assert "tt.store" in text
    assert x == expected

def test_refused():
    launch(warp_size=64)

def test_dies():
    os.abort()

def test_hangs():
    time.sleep(1000)

def test_needs_a_gpu():
    torch.zeros(1, device="cuda")

def test_skips():
    pytest.skip("not today")
"""


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "python/test/unit/language"
    folder.mkdir(parents=True)
    (tmp_path / "python/test/conftest.py").write_text(CONFTEST)
    (folder / "test_core.py").write_text(TESTS)
    (folder / "test_tuple.py").write_text("import a_module_that_is_missing\n")
    return tmp_path


def test_each_outcome_is_told_apart_and_costs_only_its_case(checkout):
    file = checkout / "result.json"
    command = ["conformance", checkout, "--backend=cpu", "--jobs=2", "--timeout=10", f"--json={file}"]
    process = subprocess.run([sys.executable, "-m", "tilewright", *command], capture_output=True, text=True)
    assert process.returncode == 1, process.stderr
    assert "1 passed, 1 wrong, 1 refused, 2 crashed, 1 timed out, 2 not applicable" in process.stdout
    cases = {case.partition("::")[2]: result for case, result in Results.load(file).cases.items()}
    assert {case: result.outcome for case, result in cases.items()} == {
        "test_passed": "passed",
        "test_reads_text_before_numbers[7]": "not_applicable",
        "test_reads_text_before_numbers[8]": "wrong",
        "test_refused": "refused",
        "test_dies": "crashed",
        "test_hangs": "timed_out",
        "test_needs_a_gpu": "not_applicable",
        "test_skips": "skipped",
        "(import)": "crashed",
    }
    assert "warp_size" in cases["test_refused"].message
    assert "Aborted" in cases["test_dies"].message


def test_only_a_failure_that_stock_shares_is_excused():
    outcomes = dict(a="passed", b="passed", shared="wrong", ours="refused", unreached="wrong", c="skipped")
    ours = Results("native", {case: Result(outcome) for case, outcome in outcomes.items()})
    stock = Results("triton", {"shared": Result("wrong"), "ours": Result("passed")}, earlier=ours)
    assert stock.comparison()["share_of_stock"] == 2 / 4


def test_a_result_of_format_1_opens_whole(tmp_path):
    sample = Path(__file__).parents[1] / "formats" / "conformance.1.json"
    results = Results.load(sample)
    assert results.failures() == ["test_core.py::test_sum[32]"]
    results.save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(sample.read_text())


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("{\n,", "old.json:2: this is not JSON"),
        ("[]", "not a result"),
        (json.dumps({"format": 9}), "format 9"),
    ],
)
def test_a_bad_earlier_result_is_named(checkout, capsys, text, complaint):
    (checkout / "old.json").write_text(text)
    assert main(["conformance", str(checkout), "--backend=cpu", f"--only-failed-in={checkout}/old.json"]) == 2
    assert complaint in capsys.readouterr().err


def test_a_folder_that_is_no_checkout_is_named(tmp_path, capsys):
    assert main(["conformance", str(tmp_path), "--backend=cpu"]) == 2
    assert "not a checkout of Triton" in capsys.readouterr().err
