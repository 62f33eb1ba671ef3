"""The benchmarks' own kernels, references and scripts, at small sizes."""

import json
import subprocess
import sys
from pathlib import Path

from tilewright._cli.main import main

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def run_script(name, *arguments):
    done = subprocess.run([sys.executable, BENCHMARKS / name, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_every_style_matches_its_reference(capsys):
    assert main(["bench", "--backends", "cpu", "--check-only", "--only", "styles", "--json"]) == 0
    results = json.loads(capsys.readouterr().out)
    assert (len(results["cases"]), results["excluded"]) == (6, 0)


def test_the_ablation_tells_refused_and_idle_options_from_real_ones():
    sets = ["tw_specialize=1", "tw_multicast=0", "num_warps=8"]
    table = run_script(
        "ablation.py", "--backend", "sim", "--small", "--only", "swiglu", "--configs", "0", *sets
    )
    assert [line.split() for line in table.splitlines()] == [
        ["default", "specialize=1", "multicast=0", "num_warps=8"],
        ["swiglu", "ok", "-", "=", "ok"],
    ]
