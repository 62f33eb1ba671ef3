"""torch.compile. Without a GPU, Inductor's `cpu_backend = "triton"` sends its kernels the same way."""

import itertools
import json

import pytest
from plugin_kernels import compile_add_one, output_of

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


def test_options_and_rules_reach_each_kernel(run_model):
    script = """
    import triton
    from plugin_kernels import new_add_one
    plain = new_add_one()
    tuned = triton.autotune([triton.Config({"BLOCK": 128, "tw_backend": "sim", "tw_tma": False})], [])(plain)

    def steps(x):
        y = torch.empty_like(x)
        plain[(2,)](x, y, 100, BLOCK=64)
        plain[(2,)](y, y, 100, BLOCK=64, tw_chunk=False)
        plain[(2,)](y, y, 100, BLOCK=64, tw_reorder=False)
        tuned[(1,)](y, y, 100)
        return y * 2

    assert torch.compile(steps, fullgraph=True)(torch.zeros(100)).tolist() == [8] * 100
    """
    launches = run_model(script, TILEWRIGHT="cpu", TILEWRIGHT_OPTIONS="triton_poi_*: tw_look_ahead=False")
    seen = [(each["backend"], *(name for name in each["options"] if "tw_" in name)) for each in launches]
    assert [each for each, _ in itertools.groupby(seen)][-5:] == [
        ("cpu",),
        ("cpu", "tw_chunk"),
        ("cpu", "tw_reorder"),
        ("sim", "tw_tma"),
        ("cpu", "tw_look_ahead"),
    ]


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
