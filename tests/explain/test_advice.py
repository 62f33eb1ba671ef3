"""The verdict and the advice of `tilewright explain`. No test pins a price."""

import json
import sys
from pathlib import Path

import pytest
import torch

from tilewright._cli.main import main
from tilewright._kernel_names import readable_name

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
HEADER = f"""
import sys, torch, triton, triton.language as tl
sys.path.append({str(BENCHMARKS)!r})
sys.modules.pop("remedies", None)
from remedies import REMEDIES
DEVICE = triton.runtime.driver.active.get_active_torch_device().type
"""

ROWS = """
@triton.jit
def rows(x, lengths, out, N, BOUNDED: tl.constexpr, RECURS: tl.constexpr):
    length, total = tl.load(lengths + tl.program_id(0)), tl.zeros((256,), tl.float32)
    for first in range(0, length if BOUNDED else N, 256):
        at = first + tl.arange(0, 256)
        part = tl.exp(tl.load(x + tl.program_id(0) * N + at, at < length, 0.0))
        total = tl.sin(total + part) if RECURS else total + part
    tl.store(out + tl.program_id(0), tl.sum(total))

def launch(count, N, length, bounded, recurs=False):
    lengths = torch.full((count,), length, dtype=torch.int32, device=DEVICE)
    x, out = torch.empty(count, N, device=DEVICE), torch.empty(count, device=DEVICE)
    rows[(count,)](x, lengths, out, N, bounded, recurs)
"""


@pytest.fixture
def explain(tmp_path, monkeypatch, capfd):
    """Gives what the command prints for a script, or with --json its kernels."""
    monkeypatch.setenv("COLUMNS", "400")

    def run(text, *flags):
        (script := tmp_path / "script.py").write_text(HEADER + text)
        status = main(["explain", str(script), "--no-launch", *flags])
        out, err = capfd.readouterr()
        assert status == 0, err
        return json.loads(out)["kernels"] if "--json" in flags else out

    yield run
    sys.modules.pop("remedies", None)


def code_at(kernel, located):
    lines = [
        line for source in kernel["sources"] if source["file"] == located["file"] for line in source["lines"]
    ]
    return next(line["text"] for line in lines if line["line"] == located["line"])


@pytest.mark.parametrize(
    ("case", "kind", "code", "words"),
    [
        ("causal_loop", "loop_bounds", "for start", "End the loop"),
        ("window_loop", "loop_bounds", "for start", "Start the loop"),
        ("odd_depth", "alignment", "left = ", "Pad `K` from 4001 to a multiple of"),
        ("odd_address", "alignment", "tl.load", "Start `"),
        ("widened_dot", "operand_type", "tl.dot", "16-bit operands"),
        ("ieee_dot", "precision", "tl.dot", "tf32"),
        ("float64", "float64", ".to(TYPE)", "float32"),
        ("strided_load", "stride", "tl.load", "32 bytes apart"),
        ("few_rows", "programs", "for first", "8 programs for 132 SMs"),
        ("unknown_quotient", "hint", "K // PARTS", "tl.multiple_of"),
        ("queued_atomics", "contention", "atomic_add", "same addresses"),
    ],
)
def test_the_first_advice_is_the_known_remedy(explain, case, kind, code, words):
    [kernel] = explain(f"REMEDIES[{case!r}].make(DEVICE, 0)()", "--json")
    first = kernel["verdict"]["advice"][0]
    assert (first["kind"], code in code_at(kernel, first), words in first["text"]) == (kind, True, True), (
        first
    )
    assert first["gain"] > 1
    assert 0 < kernel["verdict"]["roofline_microseconds"] < kernel["verdict"]["microseconds"]


@pytest.mark.parametrize("case", ["causal_loop", "strided_load"])
def test_a_remedied_kernel_gets_no_advice(explain, case):
    [kernel] = explain(f"REMEDIES[{case!r}].make(DEVICE, 1)()", "--json")
    assert kernel["verdict"]["advice"] == []


def kinds(kernel):
    return [advice["kind"] for advice in kernel["verdict"]["advice"]]


def test_loaded_lengths_are_read_from_their_tensor(explain):
    kernels = explain(ROWS + "for bounded in 0, 1: launch(2048, 16384, 512, bounded)", "--json")
    masked, bounded = sorted(kernels, key=lambda kernel: kernel["constants"]["BOUNDED"])
    assert (kinds(masked)[:1], kinds(bounded)) == (["loop_bounds"], [])
    assert not bounded["verdict"]["is_guess"]


def test_a_recurrence_is_not_shared_among_programs(explain):
    kernels = explain(ROWS + "for recurs in 0, 1: launch(4, 1 << 20, 1 << 20, True, recurs)", "--json")
    assert {k["constants"]["RECURS"]: "programs" in kinds(k) for k in kernels} == {"0": True, "1": False}


def test_the_costliest_kernel_leads_and_opens_with_its_verdict(explain):
    out = explain(
        ROWS + "launch(2, 512, 512, True)\nREMEDIES['strided_load'].make(DEVICE, 0)()\nassert False"
    )
    head, first, second = (line.split()[0] for line in out.splitlines()[:3])
    assert (head, first, second) == ("Kernel", "softplus", "rows")
    assert out.index("of the roofline") < out.index("is strided") < out.index("What each line became")


TUNED = """
@triton.autotune([triton.Config(dict(STRIDE=stride)) for stride in (16, 1, 8)], key=[])
@triton.jit
def copy(x, y, STRIDE: tl.constexpr):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(y + at, tl.load(x + at * STRIDE))

copy[(4096,)](torch.empty(1 << 26, device=DEVICE), torch.empty(1 << 22, device=DEVICE))
"""


@pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU times the configs itself")
def test_losing_configs_are_left_out_and_the_prediction_picks_the_winner(explain):
    assert [(k["constants"]["STRIDE"], k["launches"]) for k in explain(TUNED, "--json")] == [("1", 1)]
    assert len(explain(TUNED, "--json", "--all")) == 3


@pytest.mark.parametrize(
    ("name", "title"),
    [
        ("triton_per_fused_add_native_layer_norm_view_3", "add + layer_norm (reduction 3)"),
        ("triton_poi_fused__softmax__to_copy_12", "softmax + to_copy (pointwise 12)"),
        ("triton_poi_fused_0", "fused (pointwise 0)"),
        ("triton_kernel_of_mine", "triton_kernel_of_mine"),
    ],
)
def test_inductors_kernels_get_readable_names(name, title):
    assert readable_name(name) == title


@pytest.mark.gpu
def test_measuring_puts_real_times_beside_the_prediction(tmp_path, capfd):
    (tmp_path / "script.py").write_text(HEADER + TUNED)
    assert main(["explain", str(tmp_path / "script.py"), "--measure", "--json"]) == 0
    [kernel] = json.loads(capfd.readouterr().out)["kernels"]
    measured = kernel["verdict"]["measured"]
    assert measured["microseconds"] > 0 and measured["stock_microseconds"] > 0
