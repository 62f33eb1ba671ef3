"""Tries to get a point past the study that did not run as it claims, or gave a wrong answer."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from triton.backends.nvidia.driver import include_dirs

import tilewright
from tilewright._study import findings, plan, subjects
from tilewright._study.journal import TIMED, Journal
from tilewright._study.subject import capture
from tilewright._study.worker import Worker

without_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="it plays the part of the driver")

# The stand-in driver loads real cubins and runs nothing, so `right` decides what a launch leaves behind.
SCRIPT = """
import os, sys, torch
from pathlib import Path
from tilewright._study import plan, subjects
from tilewright._study.journal import TIMED, Journal
from tilewright._study.worker import Worker

torch.cuda.is_available = lambda: True
torch.cuda.current_device = lambda: 0
torch.cuda.get_device_capability = lambda device=None: (9, 0)
torch._C._cuda_getCurrentRawStream = lambda device: 7
folder = Path(sys.argv[1])
worker = Worker(TIMED, Journal(folder / "journal"), folder / "marker", None, 0, "cpu")
points = {point.key: point for point in plan.points()}

def measure(key, right=lambda launches: True, then=lambda: None, options={}, **variables):
    subject, launches = subjects.pressure(points[key].case.shape["live"], False, "cpu", programs=1), []
    launch = subject.call.launch
    def pretend(**given):
        launches.append(launch(**given | options))
        subject.work.outputs[0].copy_(subject.work.expected()[0] * (1 if right(len(launches)) else 1.001))
        then()
    subject.call.launch = pretend
    subjects.make = lambda *_: subject
    os.environ.update(variables)
    worker.time([points[key]])
    for name in variables:
        del os.environ[name]

def swap_artifacts():
    for path in (folder / "swapped").glob("*/*.cubin"):
        path.write_bytes(path.read_bytes() + b" ")

measure("ladder/32/native")
measure("ladder/64/native", right=lambda launches: False)
measure("calibration/neither/native", right=lambda launches: launches < 20)
measure("ladder/32/triton", options={"tw_backend": "native"})
measure("ladder/64/triton", then=swap_artifacts, TRITON_CACHE_DIR=str(folder / "swapped"))
measure("ladder/32/tileir", TILEWRIGHT_FALLBACK="1", TILEWRIGHT_TILEIRAS_TIMEOUT="0.001")
measure("ladder/64/tileir", TILEWRIGHT_TILE_RECORD="1", TILEWRIGHT_TILE_STORE=str(folder / "store"))
"""


def rows_of(journal):
    points = [point for point in plan.points() if point.key in journal.records(TIMED)]
    found = findings.of(journal, points, [])
    return found, {point.key: row for point, row in zip(points, found["points"], strict=True)}


@without_gpu
def test_only_a_right_answer_from_the_backend_asked_for_stands(tmp_path):
    source = Path(__file__).parent.parent / "plugin" / "stand_in_driver.c"
    flags = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", f"-I{include_dirs[0]}"]
    subprocess.run(["cc", *flags, source, "-o", tmp_path / "libcuda.so.1"], check=True)
    journal = Journal(tmp_path / "journal")
    journal.start({})
    paths = {"LD_LIBRARY_PATH": str(tmp_path), "TRITON_LIBCUDA_PATH": str(tmp_path)}
    command = [sys.executable, "-c", SCRIPT, tmp_path]
    subprocess.run(command, env=os.environ | paths, stdout=subprocess.DEVNULL, check=True)

    found, rows = rows_of(journal)
    honest = rows.pop("ladder/32/native")
    assert (honest["status"], honest["reason"]) == ("measured", None)
    assert honest["static"]["execution_model"] == "simt" and len(honest["microseconds"]) == 3
    for key, words in {
        "ladder/64/native": "relative error of 0.001",
        "calibration/neither/native": "relative error of 0.001",
        "ladder/32/triton": "ran as native, not triton",
        "ladder/64/triton": "not the binary that was loaded",
        "ladder/32/tileir": "ran as triton, not tile",
        "ladder/64/tileir": "not of the kind that the backend makes",
    }.items():
        assert words in rows[key]["reason"], key
        assert rows[key]["static"] is rows[key]["microseconds"] is None
    assert found["counts"] == {"measured": 1, "excluded": 6}
    assert found["exclusions"] == {"wrong output": 2, "provenance": 4}
    assert list(found["knees"]) == ["native"]
    json.dumps(found)


@without_gpu
def test_a_cpu_run_is_not_tile(tmp_path, monkeypatch, unassembled):
    subject = subjects.pressure(32, False, "cpu", programs=1)
    monkeypatch.setattr(subjects, "make", lambda *_: subject)
    journal = Journal(tmp_path / "journal")
    journal.start({})
    Worker(TIMED, journal, tmp_path / "marker", None, 0, "cpu").time(plan.points(["ladder"], ["tileir"])[:1])
    assert subject.work.error_of(subject.work.outputs) < 1e-5
    found, rows = rows_of(journal)
    assert "ran as cpu, not tile" in rows["ladder/32/tileir"]["reason"]
    assert found["exclusions"] == {"provenance": 1}


def test_the_ladder_does_the_same_work_on_every_rung():
    rungs = [subjects.pressure(live, False, "meta") for live in plan.RUNGS]
    assert len({(rung.work.flops, rung.work.bytes) for rung in rungs}) == 1
    for rung in rungs:
        x, _, trips, _, tiles, *_ = rung.call.arguments
        assert 2 * x.numel() * (trips + 2) * tiles == rung.work.flops


def test_an_operators_launch_is_held_back_with_its_first_config():
    import triton

    from tilewright._study.kernels import pressure

    tuned = triton.autotune([triton.Config({"BLOCK": size}) for size in (64, 128)], [])(pressure)
    x, y = torch.ones(128), torch.zeros(128)

    def operator():
        tuned[lambda meta: (128 // meta["BLOCK"],)](x, y, 0, 0.0, 1, False)
        return y

    call, result = capture(operator)
    assert call.keywords["BLOCK"] == 64 and not result.any()
    with tilewright.backend("cpu"):
        call.launch()
    assert torch.equal(result, 7 * x)
    with pytest.raises(tilewright.UserError, match="makes 2 Triton launches"):
        capture(lambda: (operator(), operator()))


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["triton", "native"], indirect=True)
def test_the_local_array_gives_the_right_answer(backend):
    subject = subjects.pressure(32, True, "cuda")
    assert subject.work.error({}, backend) < subject.work.tolerance
