import pytest


@pytest.fixture
def cache(monkeypatch, tmp_path):
    """An empty folder as Triton's cache."""
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"
