import functools
import json
from pathlib import Path

import pytest
import torch
import trap_tools
import triton

from tilewright._fuzz.compilation import optimizations


@pytest.fixture(params=[64, 128])
def T(request):
    """The side of an output tile."""
    return request.param


@pytest.fixture(autouse=True)
def environment(device, launches, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(trap_tools, "DEVICE", device)


@pytest.fixture(autouse=True)
def roles(request, backend, monkeypatch):
    """The traps' tiles are small, so their prices would often steer the compiler around them."""
    if backend in ("sim", "native") and "roles" in request.function.aim.uses:
        run = triton.JITFunction.run
        monkeypatch.setattr(triton.JITFunction, "run", functools.partialmethod(run, tw_specialize=True))


def what_ran(launches):
    """The optimizations of the very variants that ran, and the reasons why they did without others."""
    used, reasons = set(), []
    for launch in launches:
        entry = Path(launch["artifact"]).with_name(launch["kernel"])
        about, ir = json.loads(entry.with_suffix(".json").read_text()), entry.with_suffix(".tir").read_text()
        used.update(optimizations(about["tw_plan"], ir, bool(launch["failed_guards"])))
        reasons += [remark["text"] for remark in about["tw_remarks"] if remark["declined"]]
    return used, "\n".join(reasons)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """A trap that the compiler walks around checks nothing, so each must say what it aims at."""
    result = yield
    aim, backend = item.function.aim, item.funcargs["backend"]
    if backend != "cpu":
        used, reasons = what_ran(item.funcargs["launches"]())
        missed = set(aim.on_tileir if backend == "tileir" else aim.uses) - used
        assert not missed, f"the kernel does without {missed}:\n{reasons}"
        assert backend == "tileir" or aim.declines in reasons, f"no reason has {aim.declines!r}:\n{reasons}"
    return result
