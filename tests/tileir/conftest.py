import os

import pytest
import torch

import tilewright


@pytest.fixture
def backend():
    with tilewright.backend("tileir"):
        yield "tileir"


@pytest.fixture
def device(backend):
    return "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture
def unassembled(monkeypatch, tmp_path_factory):
    """Without a GPU, only reads kernels back: assembling them all takes minutes.

    To do that too, run the tests with a store of your own, and then `tilewright assemble` it.
    """
    if not (torch.cuda.is_available() or "TILEWRIGHT_TILE_STORE" in os.environ):
        monkeypatch.setenv("TILEWRIGHT_TILE_STORE", str(tmp_path_factory.getbasetemp() / "store"))
        monkeypatch.setenv("TILEWRIGHT_TILE_RECORD", "1")
