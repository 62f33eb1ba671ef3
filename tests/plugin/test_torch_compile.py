"""torch.compile. Without a GPU, Inductor's `cpu_backend = "triton"` sends its kernels the same way."""

import itertools
import json

import pytest
import triton
from plugin_kernels import check_add_one, compile_add_one, new_add_one, output_of, run_script

import tilewright

MODEL = """
    import os, torch, tilewright
    import torch._inductor.config as config
    from plugin_kernels import new_product, product_operands

    config.cpu_backend = "triton"
    config.triton.autotune_pointwise = False
    device = os.environ.get("DEVICE", "cpu")
    product = new_product()

    def model(a, b):
        c = torch.empty(64, 64, device=a.device)
        product[(1,)](a, b, c, a.stride(0), 128, 64)
        return c * 2 + 1

    def check(compiled, pitch=136):
        a, b, _ = product_operands(device, pitch)
        assert torch.equal(compiled(a, b), a.float() @ b.float() * 2 + 1)
"""


@pytest.fixture
def run_model(tmp_path):
    """Runs MODEL and then `script` in a new process, and gives the launches. Runs share their caches."""

    def run(script, **variables):
        log = tmp_path / "log"
        log.write_text("")
        variables = {"TORCHINDUCTOR_COMPILE_THREADS": "1", "TILEWRIGHT_LOG": str(log)} | variables
        output_of(tmp_path, MODEL + script, TORCHINDUCTOR_CACHE_DIR=str(tmp_path / "cache"), **variables)
        return [json.loads(line) for line in log.read_text().splitlines()]

    return run


def backends_in(launches):
    return {launch["backend"] for launch in launches}


START_WORKERS = """
    from torch._inductor.async_compile import AsyncCompile
    AsyncCompile.warm_pool()
    AsyncCompile.wait_pool_ready()
    assert AsyncCompile.use_process_pool()
"""

GPU = {"TILEWRIGHT": "native", "DEVICE": "cuda"}


@pytest.mark.parametrize(
    "variables", [{"TILEWRIGHT": "sim"}, pytest.param(GPU, marks=pytest.mark.gpu)], ids=["sim", "native"]
)
def test_workers_compile_and_the_parent_adds_variants(run_model, variables):
    script = """
    check(torch.compile(model), pitch=131)
    """
    launches = run_model(START_WORKERS + script, TORCHINDUCTOR_COMPILE_THREADS="2", **variables)
    assert backends_in(launches) == {variables["TILEWRIGHT"]}
    assert any(launch["kernel"].startswith("triton_poi") for launch in launches)
    assert any(launch["kernel"].startswith("product") and launch["failed_guards"] for launch in launches)


def test_a_block_is_obeyed_despite_warm_workers_and_caches(run_model):
    script = """
    check(torch.compile(model))
    torch.compiler.reset()
    with tilewright.backend("sim"):
        check(torch.compile(model))

    import contextvars
    tasks = [(contextvars.Context().run, tilewright.backend(name)) for name in ("cpu", "sim")]
    for run, block in tasks:
        run(block.__enter__)
    for run, _ in tasks:
        torch.compiler.reset()
        run(check, torch.compile(model))
    for run, block in tasks:
        run(block.__exit__, None, None, None)
    assert config.compile_threads == 2
    """
    launches = run_model(START_WORKERS + script, TILEWRIGHT="cpu", TORCHINDUCTOR_COMPILE_THREADS="2")
    turns = [name for name, _ in itertools.groupby(launch["backend"] for launch in launches)]
    assert turns == ["cpu", "sim"] * 2
    for name in ("cpu", "sim"):
        assert len({launch["kernel"] for launch in launches if launch["backend"] == name}) == 2


def test_the_cache_tag_keeps_the_users_own_and_leaves_with_us(tmp_path):
    script = """
        import triton, torch.compiler.config
        print(torch.compiler.config.cache_key_tag)
    """
    (ours,) = output_of(tmp_path, script, TILEWRIGHT="cpu", TORCH_COMPILE_CACHE_KEY_TAG="mine")
    assert ours.startswith("mine+tilewright-cpu-")
    assert output_of(tmp_path, script, TORCH_COMPILE_CACHE_KEY_TAG=ours) == ["mine"]


def test_the_static_launcher_takes_stocks_kernels_and_not_ours():
    """It would pass stock's parameters."""
    from torch._inductor.runtime.hints import HeuristicType
    from torch._inductor.runtime.triton_heuristics import StaticTritonCompileResult

    def is_taken(backend):
        with tilewright.backend(backend):
            kernel, about = compile_add_one(), {"device_type": "cuda", "device": 0}
            return StaticTritonCompileResult.can_statically_launch(kernel, {}, about, HeuristicType.POINTWISE)

    assert is_taken("triton")
    assert not is_taken("native")


def test_cpp_wrapper_is_refused_but_eager_launches_go_on():
    """Inductor has no such wrapper for Triton on the CPU, so this loads a kernel as Inductor would."""
    from torch._inductor import config

    with tilewright.backend("cpu"), config.patch(cpp_wrapper=True):
        check_add_one(new_add_one(), BLOCK=64)
        signature = compile_add_one().src.signature
        kernel = triton.compile(triton.compiler.ASTSource(new_add_one(), signature, {"BLOCK": 64}))
        with pytest.raises(tilewright.UnsupportedError, match="cpp_wrapper and AOTInductor cannot launch"):
            kernel._init_handles()


@pytest.mark.gpu
def test_cpp_wrapper_is_a_clear_error(tmp_path):
    script = """
    config.cpp_wrapper = True
    torch.compile(lambda x: x * 2 + 1)(torch.ones(100, device=device))
    """
    process = run_script(tmp_path, MODEL + script, TORCHINDUCTOR_COMPILE_THREADS="1", **GPU)
    assert process.returncode != 0
    assert "cpp_wrapper and AOTInductor cannot launch" in process.stderr


@pytest.mark.gpu
def test_stocks_warm_cache_is_not_replayed_and_graphs_work(run_model):
    script = """
    compiled = torch.compile(model, mode="reduce-overhead")
    for _ in range(3):
        check(compiled)
    """
    assert "native" not in backends_in(run_model(script, DEVICE="cuda"))
    for _cold_then_warm in range(2):
        assert backends_in(run_model(script, **GPU)) == {"native"}
