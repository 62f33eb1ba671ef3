"""`tilewright compare`. Without a GPU, a program that writes its own times stands for the profiler."""

import json
import sys

import pytest

from tilewright._cli.main import main
from tilewright._compare.profiling import totals

PRETEND = """
import json, os, sys
ours = os.environ["TILEWRIGHT"] == "native"
kernels = {
    "norm_tw" if ours else "norm": [20, 1000] if ours else [10, 2000],
    "triton_poi_fused_add_relu_0": [5, 1000],
    "nvjet_gemm": [3, 1000],
}
for rank in "01":
    with open(os.path.join(os.environ["TILEWRIGHT_KERNEL_TIMES"], rank), "w") as file:
        json.dump({"kernels": kernels, "triton": ["norm_tw"] * ours}, file)
print("its own output")
"""

REAL = """
import torch, triton, triton.language as tl

@triton.autotune([triton.Config(dict(BLOCK=block)) for block in (256, 512)], key=[])
@triton.jit
def double(x, y, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, 2 * tl.load(x + at))

x = torch.ones(1 << 20, device="cuda")
for _ in range(3):
    double[lambda config: (len(x) // config["BLOCK"],)](x, torch.empty_like(x))
"""


@pytest.fixture
def compare(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr("tilewright._plugin.selection.has_gpu", lambda: True)

    def run(script, *flags):
        (tmp_path / "program.py").write_text(script)
        status = main(["compare", *flags, "--", sys.executable, str(tmp_path / "program.py")])
        return status, *capfd.readouterr()

    return run


def test_each_kernel_gets_its_time_and_share_and_the_run_its_gain(compare):
    status, out, err = compare(PRETEND)
    rows = {line.split()[0]: line.split()[-5:] for line in out.splitlines() if line}
    assert status == 0 and "its own output" in err
    assert rows["norm"] == ["20", "4.000", "50.0%", "1.000", "4.00"]
    assert rows["Total"] == ["36", "8.000", "100.0%", "5.000", "1.60"]
    assert "add + relu (pointwise 0)" in out and "nvjet_gemm" not in out
    assert "scaled to stock's: norm" in out and "75% of the GPU's time" in out


@pytest.mark.parametrize(
    ("script", "message"),
    [("raise SystemExit(3)", "exited with 3 on stock Triton"), ("", "ran nothing on a GPU")],
)
def test_a_program_that_gives_no_times_is_an_error(compare, script, message):
    status, out, err = compare(script)
    assert (status, out) == (2, "") and message in err


def test_launches_of_an_autotuner_do_not_count():
    launches = [("k", (start, start + 2000)) for start in (0, 10_000, 20_000, 30_000)]
    assert totals(launches, [(9_000, 25_000)]) == {"k": [2, 4.0]}


@pytest.mark.gpu
def test_a_real_program_is_profiled_without_its_tuning(compare):
    status, out, err = compare(REAL, "--json")
    assert status == 0, err
    [kernel] = [kernel for kernel in json.loads(out)["kernels"] if kernel["is_triton"]]
    assert (kernel["name"], kernel["stock_launches"], kernel["launches"]) == ("double", 3, 3)
