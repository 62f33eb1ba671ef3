"""`tilewright bench`, as a user meets it."""

import csv
import json
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch

from tilewright._bench.suites import hand_written, sweep
from tilewright._cli.main import main

EXAMPLE = re.search(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/bench.md").read_text(), re.S)[
    1
]


@pytest.fixture
def bench(tmp_path, monkeypatch, capsys):
    """Gives the status, the output and the errors. `source` goes into mine.py."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*arguments, source=EXAMPLE):
        Path("mine.py").write_bytes(source.encode())
        status = main(["bench", "--backends", "cpu", *arguments])
        return status, *capsys.readouterr()

    return run


def test_the_manuals_example_gives_every_file(bench):
    files = ["-o", "r.json", "--csv", "r.csv", "--html", "r.html", "--svg", "r.svg"]
    status, out, errors = bench("mine.py", "--json", *files, source="print('noise')\n" + EXAMPLE)
    result = json.loads(out)
    assert (status, result["format"], result["excluded"], result["pending"]) == (0, 2, 0, [])
    assert result == json.loads(Path("r.json").read_text())
    assert "[1/1] add" in errors
    assert result["manifest"]["torch"]
    case = result["cases"]["add"]
    point = case["points"]["cpu"]
    assert (case["size"], case["bytes"], len(point["turns"])) == ([5000], 60000, 12)
    assert point["interval"][0] <= point["ms"] * 1.00001 and point["ms"] <= point["interval"][1] * 1.00001
    assert point["gbps"] == pytest.approx(0.06 / point["ms"])

    with open("r.csv", newline="") as file:
        vendor, cpu = csv.DictReader(file)
    assert (float(cpu["ms"]), cpu["status"], vendor["status"]) == (point["ms"], "ran as cpu", "right")
    assert Path("r.html").read_text().count("<svg") == 1
    assert "add" in [element.text for element in ElementTree.parse("r.svg").iter()]
    assert json.loads(bench("--show", "r.json", "--json")[1]) == result


def test_a_broken_or_wrong_case_is_counted_and_costs_no_other(bench):
    name = "=1+1 <script>[red]"
    source = f"""{EXAMPLE}
from dataclasses import replace
CASES = {{
    "broken": Case("memory", lambda device: 1 / 0),
    "nothing": Case("memory", lambda device: None),
    {name!r}: Case("memory", lambda device: replace(add(9, device), expected=lambda: [torch.ones(9)])),
    **CASES,
}}"""
    status, out, _ = bench("mine.py", "--rounds", "1", "--csv", "r.csv", "--html", "r.html", source=source)
    assert status == 1
    assert "Points excluded: 4 of 6 (2 broken, 2 wrong)" in out
    line = source.splitlines().index('    "broken": Case("memory", lambda device: 1 / 0),') + 1
    assert f"mine.py:{line}: ZeroDivisionError" in out
    assert "not a tilewright.bench.Workload" in out
    assert "geometric mean" not in out
    assert f"{name}, cpu is excluded" in out
    assert "<script" not in Path("r.html").read_text()
    assert f"'{name},cpu,,," in Path("r.csv").read_text()


def test_an_interrupted_run_keeps_its_finished_cases(bench):
    source = (
        EXAMPLE + "import signal\nCASES['late'] = Case('g', lambda _: signal.raise_signal(signal.SIGTERM))"
    )
    status, out, _ = bench("mine.py", "--rounds", "1", "-o", "r.json", source=source)
    result = json.loads(Path("r.json").read_text())
    assert (status, list(result["cases"]), result["pending"]) == (1, ["add"], ["late"])
    assert "ended before these cases: late" in out


def test_a_file_may_come_from_windows(bench):
    assert bench("mine.py", "--check-only", source="\ufeff" + EXAMPLE.replace("\n", "\r\n"))[0] == 0


@pytest.mark.parametrize(
    ("arguments", "source", "message"),
    [
        (["mine.py"], "x = 1\ndef f(:", "mine.py:2: "),
        (["mine.py"], "x = 1\nimport not_there", "mine.py:2: ModuleNotFoundError"),
        (["mine.py"], "raise SystemExit(0)", "mine.py:1: SystemExit"),
        (["mine.py"], "", "must define CASES"),
        (["mine.py"], "CASES = {'a': print}", "CASES['a'] must be Case("),
        (["mine.py"], "CASES = {'a': ('g', print, 5)}", "must be tuples"),
        (["yardstick", "mine.py"], "CASES = {'swiglu': ('g', print)}", "already a case named 'swiglu'"),
        (["absent.py"], "", "cannot read absent.py"),
        (["swep"], "", "The suites are yardstick, sweep, drafts"),
        (["--only", "("], "", "not a regular expression"),
        (["--only", "nothing"], "", "no case or group matches"),
        (["--backends", "cuda"], "", "no backend 'cuda'"),
        (["--backends", "cpu,native"], "", "native"),
        (["--rivals", "cublas"], "", "no rival 'cublas'"),
        (["--rounds", "0"], "", "at least 1"),
        (["--html", "absent/r.html"], "", "not a writable folder"),
        (["mine.py", "-o", "./mine.py"], "", "would be overwritten"),
    ],
)
def test_bad_input_is_named(bench, arguments, source, message):
    status, out, errors = bench(*arguments, source=source)
    assert (status, out) == (2, "")
    assert message in errors


def test_the_suites_agree_with_their_references_and_vendors(bench):
    cases = "matmul_ragged|gelu|attention_1k|backward|transpose|conv2d|qkv_m48_fp16|attention_512_causal_fp16"
    status, out, _ = bench("yardstick", "sweep", "--only", cases, "--check-only")
    assert status == 0, out
    assert "Points excluded: 0 of 16" in out


def test_the_sweep_spans_decoding_to_training():
    shapes = {case.size[:3] for case in sweep.CASES.values() if case.group == "products_fp16"}
    assert (len(shapes), min(shapes)[0], max(shapes)[0]) == (40, 1, 16384)


@pytest.mark.parametrize(
    ("name", "definitions"), [("gemm", ""), ("attention", "#define HEAD_DIM 128\n#define CAUSAL 1\n")]
)
def test_the_hand_written_kernels_assemble_at_full_speed(name, definitions):
    assembly = hand_written.assemble(name, definitions)
    assert (assembly.spill_bytes, assembly.remarks) == (0, [])


@pytest.mark.gpu
def test_every_column_and_figure_on_a_gpu(capsys):
    assert main(["bench", "--small", "--only", "matmul_ragged|attention_d64", "--rounds", "4", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["card"] == torch.cuda.get_device_name()
    for case in result["cases"].values():
        assert list(case["points"]) == ["vendor", "cuda", "optimized", "triton", "native"]
        assert all(0 < point["roofline"] < 1 for point in case["points"].values())
        assert case["points"]["vendor"]["peak_bytes"] > case["points"]["native"]["peak_bytes"] == 0
        assert [launch["ran"] for launch in case["points"]["native"]["launches"]] == ["native"]
