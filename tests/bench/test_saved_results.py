"""Saved results: their formats, their statistics and their comparison."""

import contextlib
import json
import random
from pathlib import Path

import pytest

from tilewright._bench import intervals, results, timing
from tilewright._bench.results import Fault, Point, Result, Row
from tilewright._cli.main import main

FORMATS = Path(__file__).parents[1] / "formats"


def point(ms, noise=0.001):
    generator = random.Random(0)
    return Point(ms=ms, turns=[[ms * (1 + generator.uniform(-noise, noise))] * 3 for _ in range(12)])


@pytest.fixture
def compare(tmp_path, capsys):
    def run(old, new, *options):
        for name, result in (("old", old), ("new", new)):
            results.save(tmp_path / name, result)
        status = main(
            ["bench", "--compare", str(tmp_path / "old"), str(tmp_path / "new"), "--json", *options]
        )
        return status, json.loads(capsys.readouterr().out)

    return run


def result_of(card="A", size=1, pending=(), **points):
    return Result(card, {"case": Row("g", {"triton": point(1), **points}, [size])}, list(pending))


@pytest.mark.parametrize(
    ("after", "verdict", "status"),
    [
        (point(1.02), "same", 0),
        (point(0.9), "faster", 0),
        (point(1.1), "slower", 1),
        (point(1.05, noise=0.5), "within noise", 0),
        (Point(Fault("wrong", "")), "excluded", 1),
        (Point(), "not timed", 0),
    ],
)
def test_a_change_counts_beyond_the_threshold_and_the_noise(compare, after, verdict, status):
    code, comparison = compare(result_of(native=point(1)), result_of(native=after))
    assert (code, comparison["changes"][1]["verdict"]) == (status, verdict)


def test_a_comparison_fails_only_for_a_backend_and_heeds_the_threshold(compare):
    assert compare(result_of(vendor=point(1)), result_of(vendor=point(2)))[0] == 0
    status, comparison = compare(
        result_of(native=point(1)), result_of(native=point(1.25)), "--threshold", "30"
    )
    assert (status, comparison["changes"][1]["speed"]) == (0, 0.8)


def test_unlike_runs_do_not_pass_for_a_comparison(compare):
    status, comparison = compare(result_of(), result_of(card="B", size=2))
    assert (status, comparison["changes"][0]["verdict"]) == (1, "another size")
    assert comparison["warnings"] == ["The card differs: A, then B", "No point is timed in both files"]
    old = result_of()
    old.cases["late"] = old.cases["case"]
    status, comparison = compare(old, result_of(pending=["late"]))
    assert (status, comparison["changes"][1]["verdict"]) == (1, "unfinished")


def test_an_interval_covers_the_truth_though_a_turns_calls_move_together():
    generator, covered = random.Random(0), 0
    for _ in range(100):
        drifts = [generator.gauss(10, 1) for _ in range(12)]
        low, high = intervals.of_median([[generator.gauss(d, 0.1) for _ in range(6)] for d in drifts])
        covered += low <= 10 <= high
    assert 85 <= covered < 100
    assert intervals.of_median([[1.0]] * 3) is None


def test_a_drift_that_both_columns_felt_cancels_in_their_ratio():
    slow = [[float(ms)] for ms in range(1, 13)]
    fast = [[ms / 2] for (ms,) in slow]
    assert intervals.of_ratio(slow, fast, paired=True) == (2, 2)
    assert intervals.of_ratio(slow, fast, paired=False)[0] < 1.5


def test_contestants_take_turns_at_going_first():
    calls = []
    contestants = [(contextlib.nullcontext, lambda name=name: calls.append(name)) for name in "abc"]
    timing.race(contestants, rounds=3, repeats=2, device="cpu")
    assert "".join(calls) == "aabbcc" + "bbccaa" + "ccaabb"


def test_format_1_opens_whole(capsys):
    result = results.load(FORMATS / "bench.1.json")
    assert result.cases["matmul"].speed("native", "vendor") == 1.25
    assert result.cases["matmul"].points["native"].config == {"BM": 128, "num_warps": 8}
    assert result.cases["matmul"].points["native"].resources["spill_bytes"] == 32
    assert result.cases["copy"].figures("triton")["gbps"] == 2000
    assert [(name, column) for name, column, each in result.points() if each.excluded] == [("copy", "native")]
    assert main(["bench", "--show", str(FORMATS / "bench.1.json")]) == 1
    assert "no launch evidence" in capsys.readouterr().out


def test_format_2_opens_whole():
    stored = json.loads((FORMATS / "bench.2.json").read_text())
    result = results.load(FORMATS / "bench.2.json")
    assert result.as_json() == stored
    figures = {"interval": (0.8, 0.8), "tflops": 1250, "gbps": 125, "roofline": 0.5}
    assert result.cases["matmul"].figures("native") == figures


def test_a_report_shows_ratios_and_what_is_amiss(tmp_path, capsys):
    result = results.load(FORMATS / "bench.2.json")
    del result.cases["copy"]
    result.cases["matmul"].floor_ms = 1.1
    results.save(tmp_path / "r", result)
    assert main(["bench", "--show", str(tmp_path / "r"), "--brief"]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "matmul 1000 TFLOP/s 0.50 1.25 2.50" in lines
    assert "native / stock, worst: 2.50 (matmul)" in lines
    assert [line.split(" is ")[0] for line in lines if "above the roofline" in line] == ["matmul, native"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 2', '"format": 3', "has format 3"),
        ('"kind": "bench"', '"kind": "study"', "of kind 'study'"),
        ('"ms": 0.8', '"ms": "0.8"', "/cases/matmul/points/native/ms should be of type float"),
        ('"ms": 0.8', '"ms": 0', "not a positive number"),
        ('"ms": 0.8', '"ms": NaN', "out of range"),
        ('"ms": null', '"ms": 1', "an excluded point has a time"),
        ('"group"', '"team"', "/cases/matmul/group is missing"),
        ('"cases"', "cases", "not valid JSON"),
    ],
)
def test_a_damaged_result_is_named(tmp_path, capsys, old, new, message):
    (tmp_path / "r").write_text((FORMATS / "bench.2.json").read_text().replace(old, new, 1))
    assert main(["bench", "--show", str(tmp_path / "r")]) == 2
    assert message in capsys.readouterr().err
