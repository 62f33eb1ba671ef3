"""What Tilewright adds to `@triton.autotune`."""

import threading

import pytest
import torch
import triton
from plugin_kernels import check_add_one, new_add_one, output_of

import tilewright


@pytest.fixture
def compilations():
    """The thread of each compilation, whether or not the cache had it."""
    threads = []
    with triton.knobs.compilation.scope():
        triton.knobs.compilation.listener = lambda **_: threads.append(threading.current_thread())
        yield threads


def blocks(*sizes, **options):
    return [triton.Config({"BLOCK": size}, **options) for size in sizes]


@pytest.mark.parametrize("threads", [1, 2])
def test_configs_are_compiled_once_each_in_as_many_threads_as_allowed(threads, compilations, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_COMPILE_THREADS", str(threads))
    prune = {"early_config_prune": lambda configs, *_, **__: configs[1:]}
    with tilewright.backend("cpu"):
        check_add_one(
            triton.autotune(blocks(8, 16, 32, 64), key=["n"], prune_configs_by=prune)(new_add_one())
        )
    assert [thread is threading.main_thread() for thread in compilations] == [threads == 1] * 3


def test_compiling_ahead_launches_nothing_and_a_refused_config_is_skipped(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_COMPILE_THREADS", "2")
    configs = [triton.Config({"BLOCK": 32, "warp_size": 64}), *blocks(64, 128)]
    kernel = triton.autotune(configs, key=[], restore_value=["y"])(new_add_one())
    x = torch.zeros(32)
    with tilewright.backend("cpu"):
        kernel[(1,)](x, x, 32)
    assert (x == 1).all()
    assert kernel.best_config is not configs[0]


def test_what_a_subclass_prunes_is_not_compiled(compilations, monkeypatch):
    class Choosy(triton.runtime.Autotuner):
        def prune_configs(self, keywords):
            return super().prune_configs(keywords)[:2]

    monkeypatch.setenv("TILEWRIGHT_COMPILE_THREADS", "2")
    kernel = new_add_one()
    with tilewright.backend("cpu"):
        check_add_one(Choosy(kernel, kernel.arg_names, blocks(8, 16, 32, 64), [], None, None))
    assert [thread is threading.main_thread() for thread in compilations] == [False] * 2


def test_a_winner_on_disk_is_all_that_is_compiled(compilations, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_COMPILE_THREADS", "2")
    with tilewright.backend("cpu"):
        for _ in range(2):
            compilations.clear()
            check_add_one(triton.autotune(blocks(2, 4), key=["n"], cache_results=True)(new_add_one()))
    assert len(compilations) == 1


def test_a_bad_number_of_threads_is_named(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_COMPILE_THREADS", "0")
    with (
        tilewright.backend("cpu"),
        pytest.raises(tilewright.UserError, match="THREADS must be a whole number"),
    ):
        check_add_one(triton.autotune(blocks(16, 32), key=[])(new_add_one()))


def test_a_launch_that_names_its_backend_has_its_own_winner_in_memory_and_on_disk():
    favourite = {None: 32, "sim": 64}
    timed = []

    def benchmark(call, quantiles):
        timed.append(name)
        return [0 if configs[(len(timed) - 1) % 2].kwargs["BLOCK"] == favourite[name] else 1] * len(quantiles)

    configs = blocks(32, 64, num_stages=1)
    with tilewright.backend("cpu"):
        for _ in range(2):
            kernel = triton.autotune(configs, key=["n"], do_bench=benchmark, cache_results=True)(
                new_add_one()
            )
            for name in (None, None, "sim", None, "sim"):
                check_add_one(kernel, **({"tw_backend": name} if name else {}))
                assert kernel.best_config.kwargs["BLOCK"] == favourite[name]
    assert timed == [None, None, "sim", "sim"]


def test_the_variable_alone_is_enough_for_the_first_kernel(tmp_path):
    script = """
        import threading, triton
        from plugin_kernels import check_add_one, new_add_one
        triton.knobs.compilation.listener = lambda **_: print(threading.current_thread().name[:10])
        check_add_one(triton.autotune([triton.Config({"BLOCK": n}) for n in (16, 32)], key=[])(new_add_one()))
    """
    assert output_of(tmp_path, script, TILEWRIGHT="cpu", TILEWRIGHT_COMPILE_THREADS="2") == ["tilewright"] * 2
