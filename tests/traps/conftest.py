import pytest
import torch
import trap_tools


@pytest.fixture(params=[64, 128])
def T(request):
    """The side of an output tile."""
    return request.param


@pytest.fixture(autouse=True)
def environment(device, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(trap_tools, "DEVICE", device)
