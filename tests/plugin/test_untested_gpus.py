"""The self-test, its verdict, and what stock Triton takes until it has passed."""

import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import pytest
from plugin_kernels import new_product, product_operands, run_script
from stand_in_gpu import PRETEND, needs_no_gpu, stand_in_variables

import tilewright
from tilewright._cli.main import main
from tilewright._plugin import untested_gpus
from tilewright._self_test import cards, run, verdict, worker
from tilewright._self_test.verdict import Result, Subject, Verdict

SAMPLE = Path(__file__).parents[1] / "formats/self-test.1.json"

LAUNCHES = """
    import os
    torch.cuda.get_device_capability = lambda device=0: divmod(int(os.environ["STAND_IN_SM"]), 10)
    for side in (64, 128):
        new_product()[(1,)](*product_operands("cpu", 136), 136, 128, side)
    new_add_one()[(2,)](x, x, 100, 64)
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_HOME", str(tmp_path))
    monkeypatch.setattr(cards, "identify", lambda sm: (f"Card {sm}", "580.1"))


def store(sm, *results):
    subject = Subject.here(sm)
    subject.file.parent.mkdir(parents=True, exist_ok=True)
    Verdict(subject, results).save()
    return subject.file


@pytest.fixture
def launch(tmp_path, home):
    """Two products and an addition. Gives their lines of the log, and the warnings."""
    library = Path(stand_in_variables()["LD_LIBRARY_PATH"], "libnvidia-ml.so.1")
    source = Path(__file__).with_name("stand_in_nvml.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)

    def launch(sm):
        log = tmp_path / "log.jsonl"
        log.write_text("")
        variables = dict(
            TILEWRIGHT="1", TILEWRIGHT_LOG=str(log), STAND_IN_SM=str(sm), STAND_IN_DRIVER="580.1"
        )
        process = run_script(tmp_path, PRETEND + LAUNCHES, **stand_in_variables(), **variables)
        assert process.returncode == 0, process.stderr
        warnings = [line for line in process.stderr.splitlines() if "Warning: Tilewright" in line]
        return [json.loads(line) for line in log.read_text().splitlines()], warnings

    return launch


def backends(lines):
    return [line["backend"] for line in lines]


@needs_no_gpu
def test_large_dots_go_to_stock_until_the_self_test_has_passed(launch):
    lines, (warning,) = launch(100)
    assert backends(lines) == ["triton", "triton", "native"]
    assert "`tilewright doctor --self-test`" in warning and "has not run" in lines[1]["fallback"]

    store(100, Result("matmul", speed=1.1))
    lines, warnings = launch(100)
    assert (backends(lines), warnings) == (["native"] * 3, [])
    assert "tcgen05.mma" in Path(lines[0]["artifact"]).with_name("product.ptx").read_text()


@needs_no_gpu
def test_a_variable_does_without_the_self_test(home, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_TARGET", "sm_103")
    monkeypatch.setattr(untested_gpus, "has_gpu", lambda: True)
    monkeypatch.setattr(untested_gpus, "_why_not_passed", verdict.why_not_passed)

    def compiler():
        kernel = new_product().warmup(*product_operands("cpu", 136), 136, 128, 64, grid=(1,))
        return kernel.metadata.tw_backend

    with tilewright.backend("native"):
        assert compiler() == "triton"
        monkeypatch.setenv("TILEWRIGHT_UNTESTED_GPU", "1")
        assert compiler() == "native"


@needs_no_gpu
def test_an_unknown_gpu_goes_to_stock_with_one_warning(launch):
    lines, (warning,) = launch(101)
    assert backends(lines) == ["triton"] * 3 and "does not know sm_101" in warning


def test_only_a_right_and_fast_verdict_of_this_very_card_passes(home, monkeypatch):
    assert "has not run" in verdict.why_not_passed(100)
    store(100, Result("a", speed=1.2), Result("b", "an output holds NaN"))
    assert verdict.why_not_passed(100) == "it failed"
    store(100)
    assert verdict.why_not_passed(100) == "it failed"
    store(100, Result("a", speed=1.2), Result("b", speed=0.3))
    assert verdict.why_not_passed(100) == "it measured 0.60 of stock's speed"
    file = store(100, Result("a", speed=1.2), Result("b", speed=0.9))
    assert verdict.why_not_passed(100) is None
    Subject.here(103).file.write_bytes(file.read_bytes())
    assert "about another card" in verdict.why_not_passed(103)
    monkeypatch.setattr(cards, "identify", lambda sm: ("Card 100", "590.2"))
    assert "has not run" in verdict.why_not_passed(100)


@pytest.mark.parametrize(
    ("text", "damaged", "reason"),
    [
        ('"results"', '"resu', "not valid JSON"),
        ('"failed"', '"passed"', "not a whole verdict"),
        ('"driver"', '"pilot"', "not a whole verdict"),
        ('"format": 1', '"format": 2', "upgrade it"),
    ],
)
def test_a_damaged_verdict_does_not_pass(home, text, damaged, reason):
    file = store(100, Result("a", "wrong"))
    file.write_text(file.read_text().replace(text, damaged))
    assert reason in verdict.why_not_passed(100)


def test_the_first_format_opens_whole():
    loaded = verdict.load(SAMPLE)
    assert {"format": 1, "kind": verdict.KIND, **loaded.as_json()} == json.loads(SAMPLE.read_text())


# The worker, with a compiler whose batched product skips the first step of each sum.
FAULTY_WORKER = """
import sys
from tilewright._plugin import building
from tilewright._self_test import worker

build = building.build
def faulty(cuda, program, *rest):
    if program.plan["entry"].startswith("batched"):
        cuda = cuda.replace("TW_EACH(k, ", "TW_EACH(k, 1 + 0 * ")
    return build(cuda, program, *rest)
building.build = faulty
worker.KERNELS = ("matmul_2k", "batched_matmul")
worker.main(**dict(zip(("ours", "stock", "device"), sys.argv[1:])))
"""


@pytest.mark.parametrize("where", [("sim", "cpu", "cpu"), pytest.param((), marks=pytest.mark.gpu)], ids=str)
def test_a_seeded_fault_fails_the_self_test(home, monkeypatch, tmp_path, where):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "faulty"))
    monkeypatch.setattr(run, "_COMMAND", (sys.executable, "-c", FAULTY_WORKER, *where))
    monkeypatch.setattr(worker, "KERNELS", ("matmul_2k", "batched_matmul"))
    right, wrong = run.self_test(100).results
    assert right.fault is None and right.speed > 0 and "relative error" in wrong.fault
    assert verdict.why_not_passed(100) == "it failed"


@pytest.mark.parametrize(
    ("ending", "fault"),
    [("import os; os.abort()", "status -6"), ("import time; time.sleep(99)", "after 1 seconds")],
)
def test_a_crash_or_a_hang_fails_the_self_test(home, monkeypatch, ending, fault):
    first = Result(worker.KERNELS[0], speed=2.0)
    script = f"print({json.dumps(dataclasses.asdict(first))!r}, flush=True); {ending}"
    monkeypatch.setattr(run, "_COMMAND", (sys.executable, "-I", "-S", "-c", script))
    monkeypatch.setattr(run, "_SECONDS", 1)
    found = run.self_test(100)
    assert found.outcome == "failed" and all(fault in result.fault for result in found.results[1:])


def test_a_home_that_cannot_be_written_is_an_error_before_the_test(home, tmp_path):
    (tmp_path / ".triton").write_text("")
    with pytest.raises(tilewright.UserError, match="Set TRITON_HOME"):
        run.self_test(100)


def test_the_command_reports_each_kernel(home, monkeypatch, capsys):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert main(["doctor", "--self-test"]) == 2 and "needs a GPU" in capsys.readouterr().err
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.get_device_capability", lambda: (10, 0))
    monkeypatch.setattr(run, "_results", lambda: (Result("a", speed=1.25), Result("b", "it hung")))
    assert main(["doctor", "--self-test"]) == 1
    printed = capsys.readouterr().out
    assert "1.25 of stock" in printed and "FAILED: it hung" in printed and "Stock Triton keeps" in printed
    monkeypatch.setattr(run, "_results", lambda: (Result("a", speed=1.25),))
    assert main(["doctor", "--self-test", "--json"]) == 0
    assert verdict.load(Path(json.loads(capsys.readouterr().out)["file"])).outcome == "passed"


@pytest.mark.gpu
def test_the_card_passes(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_HOME", str(tmp_path))
    assert main(["doctor", "--self-test"]) == 0
    assert verdict.why_not_passed(90) is None
