"""Choosing backends within one process."""

import threading

import pytest
import torch
import triton
from plugin_kernels import check_add_one, compile_add_one, new_add_one

import tilewright


def test_a_kernel_runs_on_the_selected_backend(backend, device):
    assert check_add_one(new_add_one(), device, BLOCK=64).metadata.tw_backend == backend


def test_one_kernel_follows_nested_blocks():
    kernel = new_add_one()
    with tilewright.backend("cpu"):
        first = check_add_one(kernel, BLOCK=64)
        with tilewright.backend("sim"):
            assert check_add_one(kernel, BLOCK=64).metadata.tw_backend == "sim"
        assert check_add_one(kernel, BLOCK=64) is first
    assert first.metadata.tw_backend == "cpu"


def test_an_exception_ends_the_block():
    with tilewright.backend("cpu"):
        with pytest.raises(KeyError), tilewright.backend("sim"):
            raise KeyError
        assert compile_add_one().metadata.tw_backend == "cpu"


def test_a_launch_option_overrides_the_block():
    kernel = new_add_one()
    with tilewright.backend("cpu"):
        assert check_add_one(kernel, BLOCK=64, tw_backend="sim").metadata.tw_backend == "sim"
        assert check_add_one(kernel, BLOCK=64).metadata.tw_backend == "cpu"


def test_other_threads_see_the_block(backend, device):
    kernel, seen = new_add_one(), []
    x, y = torch.zeros(64, device=device), torch.zeros(64, device=device)
    kernel[(1,)](x, y, 64, 64)
    thread = threading.Thread(target=lambda: seen.append(kernel[(1,)](y, x, 64, 64).metadata.tw_backend))
    thread.start()
    thread.join()
    assert seen == [backend]
    assert (x == 2).all()


def test_a_bad_name_is_refused():
    name, message = "gpu", "Use one of: native, tileir, cpu, sim, triton, auto"
    with pytest.raises(tilewright.UserError, match=message):
        tilewright.backend(name)
    with tilewright.backend("cpu"), pytest.raises(tilewright.UserError, match=message):
        compile_add_one(tw_backend=name)


def test_autotune_and_heuristics_work_unchanged(backend, device):
    configs = [triton.Config({}, num_warps=warps) for warps in (2, 4)]
    sized = triton.heuristics({"BLOCK": lambda arguments: triton.next_power_of_2(arguments["n"])})
    kernel = triton.autotune(configs, key=["n"])(sized(new_add_one()))
    assert check_add_one(kernel, device).metadata.tw_backend == backend
    assert kernel.best_config in configs


@pytest.mark.parametrize("on_disk", [False, True])
def test_each_backend_has_its_own_autotuning_winner(on_disk):
    favourite = {"cpu": 32, "sim": 64}
    timed = []

    def benchmark(call, quantiles):
        call()
        timed.append(name)
        return [0 if configs[(len(timed) - 1) % 2].kwargs["BLOCK"] == favourite[name] else 1] * len(quantiles)

    configs = [triton.Config({"BLOCK": block}) for block in (32, 64)]
    kernel = triton.autotune(configs, key=["n"], do_bench=benchmark, cache_results=on_disk)(new_add_one())
    for name in ("cpu", "sim", "cpu", "sim"):
        with tilewright.backend(name):
            check_add_one(kernel)
        assert kernel.best_config.kwargs["BLOCK"] == favourite[name]
    assert timed == ["cpu", "cpu", "sim", "sim"]


def test_a_config_can_name_its_backend(launches):
    configs = [triton.Config({"BLOCK": 64, "tw_backend": name}) for name in ("cpu", "sim")]
    with tilewright.backend("cpu"):
        check_add_one(triton.autotune(configs, key=[])(new_add_one()))
    assert {launch["backend"] for launch in launches()} == {"cpu", "sim"}


def test_do_bench_works_on_the_host():
    kernel = new_add_one()
    with tilewright.backend("cpu"):
        assert triton.testing.do_bench(lambda: check_add_one(kernel, BLOCK=64), warmup=1, rep=1) > 0


def test_the_target_comes_from_the_variable(monkeypatch):
    with tilewright.backend("cpu"):
        monkeypatch.setenv("TILEWRIGHT_TARGET", "sm_80")
        assert compile_add_one().metadata.target.arch == 80
        monkeypatch.setenv("TILEWRIGHT_TARGET", "hopper")
        with pytest.raises(tilewright.UserError, match="Write it like sm_90"):
            compile_add_one()


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_native_without_a_gpu_names_the_fix():
    with tilewright.backend("native"), pytest.raises(tilewright.UserError, match="TILEWRIGHT=cpu"):
        check_add_one(new_add_one(), BLOCK=64)


@pytest.mark.gpu
def test_stock_native_and_cpu_take_turns():
    kernel = new_add_one()
    for _ in range(2):
        assert not hasattr(check_add_one(kernel, "cuda", BLOCK=64).metadata, "tw_backend")
        for name, device in (("native", "cuda"), ("cpu", "cpu"), ("triton", "cuda")):
            with tilewright.backend(name):
                assert check_add_one(kernel, device, BLOCK=64).metadata.tw_backend == name


@pytest.mark.gpu
def test_a_kernel_compiled_in_a_block_launches_after_it():
    with tilewright.backend("native"):
        compiled = compile_add_one()
    x, y = torch.zeros(100, device="cuda"), torch.zeros(100, device="cuda")
    compiled[(2, 1, 1)](x, y, 100, 64)
    assert (y == 1).all()
