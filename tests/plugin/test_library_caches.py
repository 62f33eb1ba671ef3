"""Other libraries' cache keys differ between backends. Each test calls the library's own key function."""

import contextlib
import importlib
import types
from unittest import mock

import pytest
import torch

import tilewright


def check_keys_differ(key, monkeypatch):
    def key_on(backend):
        with tilewright.backend(backend) if backend else contextlib.nullcontext():
            return str(key())

    stock = key_on(None)
    keys = [key_on(backend) for backend in ("native", "sim", "tileir")]
    assert (key_on("native"), key_on(None)) == (keys[0], stock)
    monkeypatch.setenv("TILEWRIGHT_OPTIONS", "tw_tma=False")
    assert len({stock, *keys, key_on("native")}) == 5


def test_inductors_graphs_whatever_tag_the_user_sets(monkeypatch):
    from torch._inductor.codecache import compiled_fx_graph_hash

    graph = torch.fx.symbolic_trace(lambda x: x + 1)

    def key():
        with torch.compiler.config.patch(cache_key_tag="model-v2"):
            return compiled_fx_graph_hash(graph, [], {}, [])[0]

    check_keys_differ(key, monkeypatch)


def test_vllms_graphs(monkeypatch):
    adaptor = pytest.importorskip("vllm.compilation.compiler_interface").InductorStandaloneAdaptor("binary")
    check_keys_differ(lambda: adaptor.compute_hash(None), monkeypatch)


def test_vllms_models_that_are_compiled_ahead_of_time(monkeypatch):
    factors = pytest.importorskip("vllm.compilation.caching").aot_compile_hash_factors
    monkeypatch.setenv("VLLM_USE_MEGA_AOT_ARTIFACT", "0")
    check_keys_differ(lambda: factors(types.SimpleNamespace(compute_hash=str)), monkeypatch)


def test_sglangs_graphs(monkeypatch):
    check_keys_differ(
        pytest.importorskip("sglang.srt.compilation.compiler_interface").get_inductor_factors, monkeypatch
    )


HELION_KERNEL = """
import helion, helion.language as hl, torch

@helion.kernel
def double(x):
    y = torch.empty_like(x)
    for tile in hl.tile(x.size(0)):
        y[tile] = 2 * x[tile]
    return y
"""


def test_helions_winners(monkeypatch, tmp_path):
    helion = pytest.importorskip("helion")
    (tmp_path / "helion_kernel.py").write_text(HELION_KERNEL)
    monkeypatch.syspath_prepend(tmp_path)
    double = importlib.import_module("helion_kernel").double
    caches = importlib.import_module("helion.autotuner.local_cache")
    arguments = (torch.zeros(64),)
    with tilewright.backend("cpu"):
        search = helion.autotuner.PatternSearch(double.bind(arguments), arguments)

    def key():
        # Its key names a GPU.
        with (
            mock.patch.object(caches, "extract_device", return_value=torch.device("cuda")),
            mock.patch.object(caches, "get_device_name", return_value="NVIDIA H100"),
            mock.patch("torch.cuda.is_available", return_value=True),
        ):
            return caches.LocalAutotuneCache(search).key.stable_hash()

    check_keys_differ(key, monkeypatch)
