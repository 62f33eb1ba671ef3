"""These tests are about generated code, so they run where it does: in the simulator and on the card."""

import pytest
import torch

import tilewright


@pytest.fixture(params=["sim", pytest.param("native", marks=pytest.mark.gpu)])
def backend(request, monkeypatch):
    # Their launches are small, and must still run the plan that they inspect.
    monkeypatch.setenv("TILEWRIGHT_OPTIONS", "tw_shape_classes=False")
    torch.manual_seed(0)
    with tilewright.backend(request.param):
        yield request.param
