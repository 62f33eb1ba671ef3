"""The rules and the conclusions, on a journal that a card gave and on changes to it."""

import copy
from pathlib import Path

import pytest

from tilewright._study import findings, metrics, plan
from tilewright._study.journal import PROFILED, TIMED, Journal

SAMPLE = Journal(Path(__file__).parent.parent / "formats/study-journal.1.jsonl")
COUNTS = {
    "launch__execution_model": "SIMT",
    metrics.REGISTERS: 255,
    metrics.SPILLS: 90,
    metrics.LOCAL_SPILLS: 90,
    f"{metrics.LOCAL_SPILLS}_pct": 100,
    metrics.LOCAL_LOADS: 50,
    metrics.LOCAL_STORES: 40,
    metrics.DURATION: 10_000,
    metrics.CLUSTER: 0,
    **dict.fromkeys(metrics.LIMITS, 2),
}


@pytest.fixture
def conclude(tmp_path):
    """Each point is the sample's kernel that spills, with the changes that its dict names."""

    def conclude(changes):
        journal = Journal(tmp_path / "journal")
        journal.start({})
        journal.add("availability/spill/native", PROFILED, metrics=COUNTS)
        for key, change in changes.items():
            timed = copy.deepcopy(SAMPLE.records(TIMED)["calibration/spill/native"])
            timed |= {"point": key, "microseconds": change.get("microseconds", [10, 10, 10])}
            timed["static"] |= change.get("static", {})
            journal.add(**timed)
            profiled = {"stage": PROFILED, "seconds": 1, "metrics": COUNTS | change.get("metrics", {})}
            journal.add(**timed | profiled | change.get("profiled", {}))
        points = [
            p for p in plan.points(backends=["native"]) if p.key in changes or p.case.step == plan.PROBE
        ]
        return findings.of(journal, points, [])

    return conclude


NONE = {"store_bytes": 0, "load_bytes": 0}
SOME = {"store_bytes": 4, "load_bytes": 4}


@pytest.mark.parametrize(
    ("change", "broken"),
    [
        ({}, []),
        ({"metrics": {metrics.REGISTERS: 254}}, ["registers"]),
        ({"static": {"local_spills": NONE}}, ["spills", "calibration"]),
        ({"static": {"local_arrays": SOME}}, ["arrays", "calibration"]),
        ({"static": {"local_unknown": SOME}}, ["unlisted"]),
        ({"metrics": {metrics.LOCAL_LOADS: 10}}, ["sums"]),
        ({"metrics": {f"{metrics.LOCAL_SPILLS}_pct": 50}}, ["sums"]),
        ({"metrics": {metrics.DURATION: 16_000}}, ["duration"]),
        ({"microseconds": [9, 10, 11]}, ["noise"]),
    ],
)
def test_each_rule_marks_its_own_disagreement(conclude, change, broken):
    [row] = conclude({"calibration/spill/native": change})["points"]
    assert (row["status"], row["suspect"]) == ("measured", broken)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"metrics": {"launch__execution_model": "Tile"}}, "witnesses disagree"),
        ({"profiled": {"static": {"sha256": "another"}}}, "witnesses disagree"),
        ({"profiled": {"cause": "wrong output", "reason": "NaN"}}, "wrong output"),
    ],
)
def test_the_profiled_run_can_exclude_a_timed_point(conclude, change, cause):
    found = conclude({"calibration/spill/native": change})
    assert found["exclusions"] == {cause: 1} and found["points"][0]["microseconds"] is None


def test_the_knee_is_the_first_rung_that_spills(conclude):
    clean = {"static": {"local_spills": NONE}}
    rungs = {32: clean, 64: clean, 160: {"microseconds": [30] * 3}, 192: clean, 240: {}}
    found = conclude({f"ladder/{live}/native": change for live, change in rungs.items()})
    assert found["knees"] == {"native": {"last_clean": 64, "first_spilled": 160, "slowdown": 3}}


@pytest.mark.parametrize(
    ("sha256", "effects"),
    [
        ({}, ["same binary, met anyway", "ignored"]),
        ({"sha256": "new"}, ["applied", "another binary, not met"]),
    ],
)
def test_a_hint_is_applied_only_if_the_binary_changed_and_the_blocks_fit(conclude, sha256, effects):
    hints = {None: {}, 2: {"static": sha256}, 4: {"static": sha256}}
    found = conclude({f"occupancy/pressure, hint {hint}/native": change for hint, change in hints.items()})
    assert [row["effect"] for row in found["points"]] == [None, *effects]
