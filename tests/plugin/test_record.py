"""Tries to fool `tilewright record`."""

import csv
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from stand_in_gpu import PRETEND, needs_no_gpu, stand_in_variables

from tilewright import _ncu, _reports
from tilewright._cli.main import main
from tilewright._provenance import log, manifest, record, report
from tilewright._provenance.summary import DAMAGED, MISSING, Summary, counted
from tilewright._provenance.witness import Witness

HERE = Path(__file__).parent
SAMPLE = HERE.parent / "formats/launch-log.1.jsonl"
NATIVE, CAPTURED, FALLEN = SAMPLE.read_text().splitlines(keepends=True)

# Stands in for a program whose launches the sample's lines describe.
PROGRAM = f"""
    import json, os, sys
    from tilewright import _C
    LOG = os.environ["TILEWRIGHT_LOG"]
    def launch(line={NATIVE!r}, **changes):
        fields = json.loads(line) | {{"run": os.environ["TILEWRIGHT_RUN"]}} | changes
        del fields["pid"], fields["capture"], fields["grid"]
        _C.log_launch(json.dumps(fields)[:-1], 2, 1, 1, 0)
"""


@pytest.fixture
def recorded(tmp_path, monkeypatch, capfd):
    """Records a script, and gives the exit status and the result."""

    def run(script, *options, **variables):
        file = tmp_path / "script.py"
        file.write_text(textwrap.dedent(script))
        path = os.pathsep.join([str(HERE), os.environ.get("PYTHONPATH", "")])
        for name, value in (stand_in_variables() | {"PYTHONPATH": path} | variables).items():
            monkeypatch.setenv(name, str(value))
        status = main(["record", "--json", *options, "--", sys.executable, str(file)])
        printed = capfd.readouterr()
        sys.stderr.write(printed.err)
        return status, json.loads(printed.out)

    monkeypatch.chdir(tmp_path)
    return run


def test_a_clean_run_passes_and_keeps_its_evidence(recorded, tmp_path):
    subprocess.run(["git", "init", "-q"], check=True)
    subprocess.run(
        ["git", "-c", "user.name=a", "-c", "user.email=a", "commit", "-q", "--allow-empty", "-m", "a"],
        check=True,
    )
    script = PROGRAM + "    print('its own output'); launch(); launch(trial='auto', backend='triton')"
    status, result = recorded(script, "--require", "native", TRITON_CACHE_MANAGER="a:b", CUDA_TOKEN="x")
    assert (status, result["launches"], result["coverage"], result["trials"]) == (0, 1, 1.0, 1)
    folder = Path(result["folder"])
    assert _reports.load_json(folder / "record.json", "record", record.FORMAT) == result
    about = json.loads((folder / "manifest.json").read_text())
    assert about["commit"] == about["checkouts"][str(tmp_path / "script.py")] == manifest.commit_of(".")
    assert about["triton"] and about["torch"] and about["commit"]
    variables = about["variables"]
    assert "TRITON_CACHE_MANAGER" not in variables
    assert variables["CUDA_TOKEN"] == "(withheld)"
    for cache in ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "CUDA_CACHE_PATH"):
        assert Path(variables[cache]).is_relative_to(folder)


@pytest.mark.parametrize(
    ("trick", "problem"),
    [
        ("pass", "nothing was launched"),
        ("launch(trial='auto')", "nothing was launched"),
        ("launch(); sys.exit(3)", "the program exited with status 3"),
        ("launch(); os.kill(os.getpid(), 9)", "the program was killed"),
        ("launch(); launch(); os.truncate(LOG, os.path.getsize(LOG) - 9)", DAMAGED),
        (f"launch({FALLEN!r}); os.truncate(LOG, 0); launch()", MISSING),
        (f"launch(); del os.environ['TILEWRIGHT_LOG']; launch({FALLEN!r})", MISSING),
        ("launch(); os.remove(LOG)", MISSING),
        ("launch(); open(LOG, 'a').write(open(LOG).read())", "1 line of the log came from no launch"),
        ("launch(run='earlier')", "from another run"),
        ("launch(overridden=['cuda'])", "a stage was overridden"),
        ("launch(device='cpu')", "not of the kind that the backend makes"),
        ("launch(artifact=sys.argv[0])", "the artifact is not what was loaded"),
    ],
)
def test_a_program_cannot_pass_without_evidence(recorded, trick, problem):
    status, result = recorded(f"{PROGRAM}    {trick}", "--require", "native")
    assert status == 1
    assert [problem in each for each in result["problems"]] == [True]


@needs_no_gpu
def test_mixed_backends_fallbacks_children_and_swapped_binaries_all_show(recorded, tmp_path):
    script = """
    import os
    def launch(**options):
        return new_add_one()[(2,)](x, x, 100, 64, **options)
    if os.fork() == 0:
        launch(tw_backend="cpu")
        os._exit(0)
    os.wait()
    launch()
    stock = launch(tw_backend="triton")
    launch(ptx_version=84)
    triton.runtime.driver.active.get_current_stream = lambda device: 9
    launch()

    swapped = compile_add_one(num_warps=2)
    swapped.kernel = stock.kernel
    swapped[(2, 1, 1)](x, x, 100, 64)
    replaced = launch(num_warps=1)
    with open(replaced.metadata_group["add_one.tw.cubin"], "wb") as file:
        file.write(stock.kernel)
    """
    stale = tmp_path / "stale"
    variables = {"TILEWRIGHT": "native", "TILEWRIGHT_FALLBACK": 1, "TRITON_CACHE_DIR": stale}
    status, result = recorded(PRETEND + script, "--require", "native", **variables)
    assert (status, result["status"], result["captures"]) == (1, 0, 3)
    assert result["ran"] == {"native": 2, "triton": 2, "cpu": 1}
    assert result["excluded"] == {
        "the loaded bytes are not those that were compiled": 1,
        "the artifact is not what was loaded": 1,
    }
    assert (result["coverage"], result["fallback_rate"]) == (5 / 7, 1 / 5)
    assert "ptx_version" in next(iter(result["fallback_reasons"]))
    assert [(each["category"], each["launches"]) for each in result["categories"]] == [("elementwise", 7)]
    assert len({launch.pid for launch, _ in log.read(result["log"])}) == 2
    assert not stale.exists()


@needs_no_gpu
def test_a_cpu_run_and_a_stand_in_are_not_tile(recorded, tmp_path):
    script = """
    from tilewright._plugin.selection import has_gpu
    new_add_one()[(2,)](x, x, 100, 64)
    torch.cuda.is_available = lambda: False
    has_gpu.cache_clear()
    with tilewright.backend("tileir"):
        check_add_one(new_add_one(), BLOCK=64)
    """
    variables = {"ENABLE_TILE": 1, "TILEWRIGHT_TILE_RECORD": 1, "TILEWRIGHT_TILE_STORE": tmp_path / "store"}
    status, result = recorded(PRETEND + script, "--require", "tile", **variables)
    assert (status, result["status"], result["ran"]) == (1, 0, {"cpu": 1})
    assert result["excluded"] == {"the loaded bytes are not of the kind that the backend makes": 1}

    # Nor does it help to edit the lines: the artifacts are read again.
    lines = [json.loads(line) for line in Path(result["log"]).read_text().splitlines()]
    forged = (json.dumps(line | {"execution_model": "tile", "device": "cuda:0"}) + "\n" for line in lines)
    Path(result["log"]).write_text("".join(forged))
    assert Summary(result["log"]).figures()["excluded"] == {"the artifact has another execution model": 2}


def profiled(*models, pid=None):
    line = json.loads(NATIVE)
    launches = [
        _ncu.Launch(
            0, pid or line["pid"], line["entry"], (2, 1, 1), (128, 1, 1), {_ncu.EXECUTION_MODEL: model}
        )
        for model in models
    ]
    return _ncu.Report(launches, {}, [], [])


@pytest.mark.parametrize(
    ("lines", "profile", "objection"),
    [
        ([NATIVE] * 2, profiled("SIMT", "SIMT"), None),
        ([NATIVE] * 2, profiled(None, None), None),
        ([NATIVE, CAPTURED], profiled("SIMT"), None),
        ([NATIVE, CAPTURED], profiled(*["SIMT"] * 5), None),
        ([NATIVE] * 2, profiled("SIMT", "Tile"), "ncu saw another execution model"),
        ([CAPTURED], profiled("Tile"), "ncu saw another execution model"),
        ([NATIVE] * 2, profiled("SIMT"), "ncu saw fewer launches of it than the log has"),
        ([NATIVE], profiled("SIMT", pid=1), "ncu saw fewer launches of it than the log has"),
        ([NATIVE], profiled(None, None), "ncu saw more launches of it than the log has"),
    ],
)
def test_witnesses_that_disagree_exclude_the_launches(lines, profile, objection, tmp_path):
    file = tmp_path / "log"
    file.write_text("".join(lines))
    figures = Summary(file, witness=Witness(profile, counted(file))).figures()
    assert figures["excluded"] == ({objection: len(lines)} if objection else {})


def test_the_program_runs_under_ncu(recorded, tmp_path):
    ncu = tmp_path / "ncu"
    ncu.write_text(f'#!/bin/sh\nexec {sys.executable} {HERE.parent / "ncu/stand_in_ncu.py"} "$@"\n')
    ncu.chmod(0o755)
    script = f"""{PROGRAM}
    launch(entry="k")
    with open(os.environ["STAND_IN_REPORT"], "w") as file:
        print('"ID","Process ID","Kernel Name","Block Size","Grid Size","launch__execution_model"', file=file)
        print('"","","","","",""', file=file)
        print(f'"0","{{os.getpid()}}","k","(1, 1, 1)","(2, 1, 1)","Tile"', file=file)
    """
    variables = {
        "TILEWRIGHT_NCU": ncu,
        "STAND_IN_VERSION": "2025.4.1",
        "STAND_IN_REPORT": tmp_path / "report",
    }
    status, result = recorded(script, "--ncu", "--require", "native", **variables)
    assert (status, result["excluded"]) == (1, {"ncu saw another execution model": 1})
    assert result["manifest"]["ncu"] == "2025.4.1"


def test_reports_keep_names_as_text_and_count_lost_lines(tmp_path, capsys):
    file, page, sheet = (tmp_path / name for name in ("log", "page.html", "sheet.csv"))
    file.write_text(NATIVE.replace('"add_one"', '"=1<script>"') * 2999 + FALLEN + NATIVE[:50])
    assert main(["record", "--log", str(file), "--html", str(page), "--csv", str(sheet)]) == 0
    printed = capsys.readouterr().out
    assert "Provenance coverage: 99.9%\nFallback rate: 0.1%" in printed
    assert "Line 3,001 is the first of the log that cannot be read" in printed
    assert "=1&lt;script&gt;" in page.read_text()
    rows = [(row["kernel"], row["launches"], row["covered"]) for row in csv.DictReader(sheet.open())]
    assert rows == [("'=1<script>", "2999", "2999"), ("add_one", "1", "1"), ("", "1", "0")]


def test_the_stored_result_and_manifest_open():
    result = _reports.load_json(HERE.parent / "formats/record.1.json", "record", record.FORMAT)
    assert report.report_of(result).headline["Fallback rate"] == "33.3%"
    assert result.keys() - {"format", "kind"} == record.of_log(str(SAMPLE), []).keys()
    assert result["manifest"].keys() == manifest.manifest().keys()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "give either a program"),
        (["--", "no-such-program"], "no such program"),
        (["--require", "fast", "--", "true"], "cannot be required to run as 'fast'"),
        (["--out", str(HERE), "--", "true"], "is not empty"),
        (["--html", "missing/page.html", "--", "true"], "not a writable folder"),
        (["--ncu", "--", "true"], "Nsight Compute (ncu) was not found"),
        (["--log", "missing"], "cannot read missing"),
        (["--log", __file__], "is not a launch log"),
        (["--log", "a", "--csv", "a"], "would be overwritten"),
    ],
)
def test_bad_input_exits_2_and_leaves_nothing(words, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TILEWRIGHT_NCU", "0")
    assert main(["record", *words]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
