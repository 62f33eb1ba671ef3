"""`tilewright run` and `explain` take scripts that were written for a GPU."""

import pytest
import torch

from tilewright._cli.main import main

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="the CPU stands in only without a GPU")

SCRIPT = """
import sys, torch, triton, triton.language as tl

@triton.jit
def double(x, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(x + at, 2 * tl.load(x + at, at < n), at < n)

assert not torch.cuda.is_available() and torch.cuda.get_device_capability() == (9, 0)
layer = torch.nn.Linear(2, 2).to("cuda:0")
start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
ones = torch.ones(5)
for x in torch.ones(5, device="cuda"), ones.clone().cuda(), ones.to(torch.device("cuda"), torch.half):
    assert x.is_cuda
    start.record()
    double[(1,)](x, 5, 8)
    stop.record()
    torch.cuda.synchronize()
    print(x.sum().item(), start.elapsed_time(stop) > 0, *sys.argv[1:])
"""


def write(folder, text):
    (folder / "script.py").write_text(text)
    return str(folder / "script.py")


def test_the_cpu_stands_in_and_says_so_once(tmp_path, capfd):
    assert main(["run", write(tmp_path, SCRIPT), "--flag"]) == 0
    out, err = capfd.readouterr()
    assert out == "10.0 True --flag\n" * 3
    assert err.count("the CPU stands in") == 1
    assert not torch.ones(1).is_cuda


def test_explain_takes_the_same_script(tmp_path, capfd):
    assert main(["explain", write(tmp_path, SCRIPT)]) == 0
    assert "double" in capfd.readouterr().out


def test_a_script_ends_as_it_would_under_python(tmp_path, capfd):
    assert main(["run", write(tmp_path, "x = 1\nraise ValueError('no')")]) == 1
    err = capfd.readouterr().err
    assert 'script.py", line 2' in err and "stands in" not in err
    with pytest.raises(SystemExit, match="3"):
        main(["run", write(tmp_path, "raise SystemExit(3)")])
    assert main(["run", str(tmp_path / "missing.py")]) == 2


def test_streams_can_be_reached_by_the_type_of_a_device(tmp_path, capfd):
    text = """
import torch
module = getattr(torch, torch.ones(1, device="cuda").device.type)
module.set_stream(module.Stream())
print(hasattr(module, "no_such_name"))
"""
    assert main(["run", write(tmp_path, text)]) == 0
    assert capfd.readouterr().out == "False\n"
    assert not hasattr(torch.cpu, "set_stream")


def test_a_norm_of_halves_sums_its_gradients_as_a_gpu_does(tmp_path, capfd):
    text = """
import torch
x = torch.randn(8192, 4, device="cuda").half()
bias = torch.zeros(4, dtype=torch.half, requires_grad=True)
torch.nn.functional.layer_norm(x, (4,), torch.ones_like(bias), bias).backward(torch.ones_like(x))
print(bias.grad.tolist())
"""
    assert main(["run", write(tmp_path, text)]) == 0
    assert capfd.readouterr().out == f"{[8192.0] * 4}\n"


def test_an_autotuner_takes_its_first_config_that_works(tmp_path, capfd):
    text = """
import torch, triton, triton.language as tl

@triton.autotune([triton.Config(dict(STEP=step)) for step in (1, 10, 100)], ["n"])
@triton.jit
def note(x, n, STEP: tl.constexpr):
    tl.static_assert(STEP > 1)
    tl.store(x, tl.maximum(tl.load(x), STEP))

for n in 2, 3:
    x = torch.zeros(1, device="cuda")
    note[(1,)](x, n)
    print(x.item())
"""
    assert main(["run", write(tmp_path, text)]) == 0
    out, err = capfd.readouterr()
    assert out == "10.0\n" * 2
    assert err.count("first config that works") == 1


def test_proton_ends_a_script_that_has_no_gpu(tmp_path, capfd):
    script = write(tmp_path, f"{SCRIPT}\nimport triton.profiler\ntriton.profiler.start()\nprint('later')")
    assert main(["run", script]) == 1
    assert "Proton, which profiles a GPU" in capfd.readouterr().err
    assert main(["explain", script]) == 0
    out, err = capfd.readouterr()
    assert "double" in out and "later" not in out and "only the launches before its start" in err
