import pytest

from tilewright import _C, _testing


@pytest.fixture(autouse=True)
def nvrtc_accepts_what_is_simulated(monkeypatch):
    """The simulator never reads the GPU's half of a primitive, so NVRTC compiles the same text too."""
    build = _C.build_for_simulator

    def build_both(cuda, *rest):
        _testing.assemble(cuda)
        return build(cuda, *rest)

    monkeypatch.setattr(_C, "build_for_simulator", build_both)
