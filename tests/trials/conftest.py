"""With a GPU the candidates are the real ones. Without one, `cpu` stands for native and `sim` for stock."""

import sys
from pathlib import Path

import pytest
import torch

import tilewright

sys.path.insert(0, str(Path(__file__).parents[1] / "plugin"))  # For plugin_kernels.


@pytest.fixture
def device():
    return "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture
def first(device):
    """The backend that compiles a kernel first."""
    return "native" if device == "cuda" else "cpu"


@pytest.fixture
def rival(device):
    return "triton" if device == "cuda" else "sim"


@pytest.fixture
def auto(monkeypatch, request, rival):
    """Selects auto, with one rival. No choice of an earlier test is found."""
    from tilewright._plugin import tile_options
    from tilewright._trials import router

    monkeypatch.setattr(router, "rival_backends", lambda _: [rival])
    monkeypatch.setattr(tile_options, "cache_key", lambda *_: request.node.nodeid)
    with tilewright.backend("auto"):
        yield


@pytest.fixture
def speeds(monkeypatch):
    """A dictionary from a candidate's name to the microseconds that it seems to take. Others take 100."""
    from tilewright._trials import trial

    times = {}

    def timed(_clock, candidate, launch, restore):
        restore()
        candidate.run(launch)
        return lambda: times.get(str(candidate.recipe), 100)

    monkeypatch.setattr(trial, "_MOST_ROUNDS", 3)
    monkeypatch.setattr(trial, "_time", timed)
    return times


@pytest.fixture
def miscompile(monkeypatch):
    """Every candidate but the first now subtracts where the kernel adds floats."""
    from tilewright._trials.candidates import Candidates, TextSource

    compile_rightly = Candidates.compile

    def compile_wrongly(candidates, recipe):
        right = candidates.source
        text = candidates.front_end_ir().replace("arith.addf", "arith.subf")
        candidates.source = TextSource(candidates.name, text, right.signature, right)
        try:
            return compile_rightly(candidates, recipe)
        finally:
            candidates.source = right

    monkeypatch.setattr(Candidates, "compile", compile_wrongly)
