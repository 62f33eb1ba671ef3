"""Real libraries' kernels agree with PyTorch on the GPU, forward and backward, with no fallback."""

import runpy
import types
from pathlib import Path

import pytest

libraries = types.SimpleNamespace(
    **runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/libraries.py"))
)


@pytest.mark.gpu
@pytest.mark.parametrize("name", libraries.CASES)
def test_agrees_with_pytorch(name):
    if reason := libraries.lacks(name):
        pytest.skip(reason)
    trial = libraries.Trial(name, "native", small=True)
    try:
        trial.check(limit=150)
    finally:
        trial.stop()
    assert trial.result.get("fault") is None
