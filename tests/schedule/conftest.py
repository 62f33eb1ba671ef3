"""These tests are about generated code, so they run where it does: in the simulator and on the card."""

import pytest
import torch

import tilewright


@pytest.fixture(params=["sim", pytest.param("native", marks=pytest.mark.gpu)])
def backend(request):
    torch.manual_seed(0)
    with tilewright.backend(request.param):
        yield request.param
