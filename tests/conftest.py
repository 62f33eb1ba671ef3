"""Fixtures for every test. A test that takes `backend` runs once on each of BACKENDS."""

import importlib.util
import json
import os
import shutil
import tempfile

import pytest

# Before Triton is imported, which is when it reads some of them: tests choose backends themselves.
for variable in ("TILEWRIGHT", "TILEWRIGHT_FALLBACK", "TILEWRIGHT_EAGER_VARIANTS", "ENABLE_TILE"):
    os.environ.pop(variable, None)
os.environ["TILEWRIGHT_BACKGROUND_VARIANTS"] = "0"  # A test must know which variant it has checked.

import tilewright  # noqa: E402

BACKENDS = ["cpu", "sim", "tileir", pytest.param("native", marks=pytest.mark.gpu)]
TILEIR_FOLDERS = ("language", "traps", "tileir")


def pytest_configure(config):
    """Gives the run caches of its own. Workers of pytest-xdist inherit them."""
    if hasattr(config, "workerinput"):
        return
    folder = tempfile.mkdtemp(prefix="tilewright-tests-")
    config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    os.environ["TRITON_CACHE_DIR"] = os.path.join(folder, "triton")
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.join(folder, "inductor")
    # Where torch was installed without bytecode, each script that a test starts would compile it anew.
    if not os.path.exists(importlib.util.find_spec("torch").cached):
        os.environ.setdefault("PYTHONPYCACHEPREFIX", os.path.join(folder, "bytecode"))
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def pytest_collection_modifyitems(items):
    def is_on_tileir(item):
        return hasattr(item, "callspec") and item.callspec.params.get("backend") == "tileir"

    items[:] = [item for item in items if item.path.parent.name in TILEIR_FOLDERS or not is_on_tileir(item)]
    needing_gpu = [item for item in items if item.get_closest_marker("gpu")]
    if not needing_gpu:
        return
    import torch

    if not (torch.cuda.is_available() and torch.cuda.get_device_capability() == (9, 0)):
        for item in needing_gpu:
            item.add_marker(pytest.mark.skip(reason="needs an NVIDIA Hopper GPU"))


@pytest.fixture(params=BACKENDS)
def backend(request):
    """The backend's name, selected for the whole test.

    To narrow it: `@pytest.mark.parametrize("backend", ["cpu", "sim"], indirect=True)`.
    """
    if request.param == "tileir":
        request.getfixturevalue("unassembled")
    with tilewright.backend(request.param):
        yield request.param


@pytest.fixture
def device(backend):
    """Where that backend wants its tensors."""
    import torch

    return "cuda" if backend not in ("cpu", "sim") and torch.cuda.is_available() else "cpu"


@pytest.fixture
def unassembled(monkeypatch, tmp_path_factory):
    """Without a GPU, tileir only reads kernels back: assembling them all takes minutes.

    To do that too, run the tests with a store of your own, and then `tilewright assemble` it.
    """
    import torch

    if not (torch.cuda.is_available() or "TILEWRIGHT_TILE_STORE" in os.environ):
        monkeypatch.setenv("TILEWRIGHT_TILE_STORE", str(tmp_path_factory.getbasetemp() / "store"))
        monkeypatch.setenv("TILEWRIGHT_TILE_RECORD", "1")


@pytest.fixture
def launches(tmp_path, monkeypatch):
    """A function that gives the test's launches so far, as TILEWRIGHT_LOG records them."""
    log = tmp_path / "launches.jsonl"
    log.touch()
    monkeypatch.setenv("TILEWRIGHT_LOG", str(log))
    return lambda: [json.loads(line) for line in log.read_text().splitlines()]
