"""The command, with workers that replay the journal of an H200, and with ncu's stand-in."""

import csv
import json
import signal
import sys
from pathlib import Path

import pytest

from tilewright import _reports
from tilewright._cli import study_command
from tilewright._cli.main import main
from tilewright._study import metrics, runner

HERE = Path(__file__).parent
SAMPLE = HERE.parent / "formats/study-journal.1.jsonl"
SPILL, ARRAY = "calibration/spill/native", "calibration/array/native"


class Study:
    def __init__(self, folder, monkeypatch, capsys):
        self.folder, self.monkeypatch, self.capsys = folder, monkeypatch, capsys

    def run(self, *words, status=0, fates=None):
        self.monkeypatch.setenv("STAND_IN_FATES", json.dumps(fates or {}))
        (self.folder / "calls").write_text("")
        words = ["--steps", "calibration", "--backends", "native,tileir", "--jobs", "1", "--json", *words]
        assert main(["study", str(self.folder / "out"), *words]) == status
        printed = self.capsys.readouterr()
        self.errors = printed.err
        self.calls = [json.loads(line) for line in (self.folder / "calls").read_text().splitlines()]
        if printed.out:
            self.found = json.loads(printed.out)
            self.rows = {f"{r['step']}/{r['case']}/{r['backend']}": r for r in self.found["points"]}

    def asked(self, stage):
        return [key for called, key, _ in self.calls if called == stage]


@pytest.fixture
def study(tmp_path, monkeypatch, capsys):
    ncu = tmp_path / "ncu"
    ncu.write_text(f"#!{sys.executable} -S\n" + (HERE.parent / "ncu/stand_in_ncu.py").read_text())
    ncu.chmod(0o755)
    for name, value in {
        "TILEWRIGHT_NCU": ncu,
        "TILEWRIGHT_TILE_STORE": tmp_path,
        "STAND_IN_REPORT": tmp_path / "report",
        "STAND_IN_CALLS": tmp_path / "calls",
        "STAND_IN_JOURNAL": SAMPLE,
    }.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(runner, "WORKER", (sys.executable, str(HERE / "stand_in_worker.py")))
    monkeypatch.setattr(study_command, "_card", lambda: "sm_90")
    handler = signal.getsignal(signal.SIGTERM)
    yield Study(tmp_path, monkeypatch, capsys)
    assert signal.getsignal(signal.SIGTERM) == handler


def test_the_matrix_comes_first_and_limits_what_is_asked(study):
    study.run()
    assert study.found["counts"] == {"measured": 6} and study.found["not_done"] == []
    matrix = study.found["availability"]["native"]
    assert matrix[metrics.SPILLS] == matrix[metrics.LOCAL_SPILLS] == "numeric"
    assert matrix[f"{metrics.SPILLS}_mem_local"] == "n/a"
    assert matrix[metrics.SHARED_SPILLS] == matrix["launch__execution_model"] == "error"
    assert study.asked("profiled")[:2] == ["availability/spill/native", "availability/spill/tileir"]
    assert {matrix[name] for name in study.calls[-1][2].split(",")} == {"numeric"}
    assert all(matrix[name] == "numeric" for name in study.rows[SPILL]["metrics"])
    assert study.rows[SPILL]["metrics"][metrics.SPILLS] > 0 == study.rows[ARRAY]["metrics"][metrics.SPILLS]
    assert study.found["profiler_overhead"]["native"]["wall_ratio"] > 1

    out = study.folder / "out"
    assert json.loads((out / "study.json").read_text()) == study.found
    assert len(list(csv.DictReader((out / "study.csv").open()))) == 6
    assert "Metric availability" in (out / "study.html").read_text()


def test_the_files_of_format_1_open_and_agree(study):
    (study.folder / "out").mkdir()
    (study.folder / "out/study.jsonl").write_bytes(SAMPLE.read_bytes())
    study.run("--show", "--backends", "tileir")
    stored = _reports.load_json(SAMPLE.with_name("study.1.json"), "study", 1)
    assert stored.keys() <= study.found.keys() and study.calls == []
    assert (stored["manifest"], stored["points"]) == (study.found["manifest"], study.found["points"])
    assert study.rows["calibration/spill/tileir"]["static"]["execution_model"] == "tile"


def test_an_interrupted_study_keeps_its_points_and_resumes(study):
    study.run(fates={f"timed {SPILL}": "interrupt"}, status=130)
    finished = study.asked("timed")[:-1]
    with open(study.folder / "out/study.jsonl", "a") as journal:
        journal.write(f'\n{{"point": "{SPILL}", "stage": "timed", "microsec')
    study.run()
    assert len(finished) == 3 and not study.asked("compiled")
    assert len({*finished, *study.asked("timed")}) == len(finished + study.asked("timed")) == 6
    assert study.found["counts"] == {"measured": 6}
    study.run()
    assert study.calls == []

    study.monkeypatch.setenv("TRITON_DISABLE_LINE_INFO", "1")
    study.run(status=2)
    assert "TRITON_DISABLE_LINE_INFO was None, and is 1" in study.errors
    study.run("--restart")
    assert len(study.asked("timed")) == 6


def test_a_crash_or_a_hang_costs_one_point_which_is_tried_again(study):
    study.monkeypatch.setattr(runner, "_PATIENCE_SECONDS", 8)
    fates = {
        f"timed {ARRAY}": "crash",
        f"timed {SPILL}": "hang",
        "profiled calibration/both/native": "unseen",
    }
    study.run(fates=fates, status=1)
    assert (study.found["counts"], study.found["exclusions"]) == (
        {"measured": 4, "excluded": 2},
        {"error": 2},
    )
    assert study.rows[ARRAY]["reason"] == "the worker crashed (Killed): its last words"
    assert "did not finish" in study.rows[SPILL]["reason"]
    unseen = study.rows["calibration/both/native"]
    assert unseen["metrics"] == {} and unseen["microseconds"] and "0 rows" in unseen["reason"]
    study.run()
    assert study.asked("timed") == [ARRAY, SPILL] and len(study.asked("profiled")) == 3


def test_a_backend_that_ncu_cannot_profile_is_only_timed(study):
    study.run(fates={"profiled availability/spill/tileir": "crash"})
    assert set(study.found["availability"]["tileir"].values()) == {"error"}
    assert "could not profile tileir" in study.found["not_done"][0]
    assert study.rows[SPILL]["metrics"] and not study.rows["calibration/spill/tileir"]["metrics"]
    assert "calibration/spill/tileir" not in study.asked("profiled")


@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [
        ("STAND_IN_TEXT", "==ERROR== ERR_NVGPUCTRPERM", "NVreg_RestrictProfilingToAdminUsers=0"),
        ("TILEWRIGHT_NCU", "0", "comes with the CUDA toolkit"),
    ],
)
def test_without_the_profiler_it_times_and_says_so(study, variable, value, words):
    study.monkeypatch.setenv(variable, value)
    study.run()
    [note] = study.found["not_done"]
    assert words in note and study.found["availability"] == {}
    assert study.rows[SPILL]["microseconds"] and not study.rows[SPILL]["metrics"]


def test_without_a_gpu_real_workers_do_the_static_part(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(study_command, "_card", lambda: None)
    monkeypatch.setenv("TILEWRIGHT_TILEIRAS", "0")
    words = ["--steps", "calibration", "--backends", "native,tileir", "--jobs", "1"]
    assert main(["study", str(tmp_path), *words]) == 0
    printed = capsys.readouterr().out
    assert "there is no GPU" in printed and "tileir is left out" in printed
    rows = list(csv.DictReader((tmp_path / "study.csv").open()))
    assert [row["cubin says"] for row in rows] == ["neither", "array", "spill", "both"]
    assert [row["n_spills"] != "0" for row in rows] == [False, True, True, True]
    assert {(row["status"], row["µs"], row["suspect"]) for row in rows} == {("static", "", "")}


@pytest.mark.parametrize(
    ("journal", "words", "cause"),
    [
        (None, ["--show"], "cannot read"),
        (None, ["--tritonbench", "."], "not a checkout of TritonBench"),
        (None, ["--jobs", "0"], "at least 1"),
        ("my notes", ["--restart"], "study.jsonl:1: this is not the journal"),
        ('{"format": 2}', [], "upgrade it"),
        ('{"format": 1, "kind": "study journal", "manifest": {}}\n'
         f'{{"point": "{SPILL}", "stage": "timed"}}', ["--show"], "damaged record"),
    ],
)  # fmt: skip
def test_bad_input_is_named_and_nothing_is_lost(study, journal, words, cause):
    file = study.folder / "out/study.jsonl"
    if journal:
        file.parent.mkdir()
        file.write_text(journal)
    study.run(*words, status=2)
    assert cause in study.errors
    assert not journal or file.read_text() == journal


def test_a_narrower_view_leaves_the_stored_reports_whole(study):
    study.monkeypatch.setenv("TILEWRIGHT_NCU", "0")
    study.run()
    reports = {path: path.read_bytes() for path in (study.folder / "out").glob("study.*")}
    for words in (["--show"], ["--show", "--html", str(study.folder / "view.html")], []):
        study.run(*words, "--backends", "tileir")
        assert len(study.rows) == 2 and "Nothing was profiled" in study.found["not_done"][0]
        assert {path: path.read_bytes() for path in reports} == reports
    study.run("--show", "--steps", "ladder", status=1)
    assert {path: path.read_bytes() for path in reports} == reports
    assert "native" not in (study.folder / "view.html").read_text().partition("Manifest")[0]


def test_a_rule_without_its_figures_is_shown_as_not_run(study):
    study.run("--static")
    assert (study.found["rules_tested"]["spills"], study.found["rules_tested"]["calibration"]) == (0, 6)
    assert main(["study", str(study.folder / "out"), "--show"]) == 0
    lines = {line.split()[0]: line.strip() for line in study.capsys.readouterr().out.splitlines() if line}
    assert lines["spills"].endswith("not run") and lines["calibration"].endswith("0 of 6")


def test_several_studies_matrices_stand_side_by_side(study):
    newer = SAMPLE.read_text().replace("2025.3.1", "2025.10.0")
    newer = newer.replace('"metrics": {', '"metrics": {"derived__shared_spilling_requests": 0, ')
    for name, text in {"new": newer, "old": SAMPLE.read_text()}.items():
        (study.folder / name).mkdir()
        (study.folder / name / "study.jsonl").write_text(text)
    assert main(["study", "--show", str(study.folder / "new"), str(study.folder / "old")]) == 0
    printed = study.capsys.readouterr().out
    assert 0 < printed.index("ncu 2025.3.1, driver 580.178.04") < printed.index("ncu 2025.10.0, driver")
    [row] = [line.split() for line in printed.splitlines() if "differs" in line]
    assert row == [metrics.SHARED_SPILLS, "error", "error", "numeric", "numeric", "differs"]
    assert len(list((study.folder / "old").iterdir())) == 1
