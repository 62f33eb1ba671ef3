"""The benchmarks' own kernels, references and scripts, at small sizes."""

import json
import subprocess
import sys
from pathlib import Path

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def run_script(name, *arguments):
    done = subprocess.run([sys.executable, BENCHMARKS / name, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_every_style_matches_its_reference(tmp_path):
    file = tmp_path / "results.json"
    assert "6 passed" in run_script(
        "run.py", "--backends", "cpu", "--small", "--only", "styles", "--json", file
    )
    results = json.loads(file.read_text())
    assert (results["format"], results["failed"]) == (1, [])


def test_the_ablation_tells_refused_and_idle_options_from_real_ones():
    sets = ["tw_specialize=1", "tw_multicast=0", "num_warps=8"]
    table = run_script(
        "ablation.py", "--backend", "sim", "--small", "--only", "swiglu", "--configs", "0", *sets
    )
    assert [line.split() for line in table.splitlines()] == [
        ["default", "specialize=1", "multicast=0", "num_warps=8"],
        ["swiglu", "ok", "-", "=", "ok"],
    ]
