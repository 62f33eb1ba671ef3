"""A repeated launch skips Triton's Python, and must notice every change that Triton would."""

import sys

import pytest
import torch
import triton
import triton.language as tl
from plugin_kernels import check_add_one, new_add_one, output_of
from triton.tools.tensor_descriptor import TensorDescriptor

import tilewright

pytestmark = pytest.mark.usefixtures("backend")
on_cpu = pytest.mark.parametrize("backend", ["cpu"], indirect=True)

STEP = tl.constexpr(1)


def python_run_by(call):
    """The functions of Triton's runtime that it enters."""
    entered = set()

    def note(frame, event, _):
        if event == "call" and "triton/runtime" in frame.f_code.co_filename:
            entered.add(frame.f_code.co_qualname.partition(".<locals>")[0])

    sys.setprofile(note)
    try:
        call()
    finally:
        sys.setprofile(None)
    return entered


def warm_add_one(device="cpu"):
    kernel = new_add_one()
    for _ in range(3):
        check_add_one(kernel, device, BLOCK=64)
    return kernel


def test_a_repeated_launch_runs_none_of_tritons_python(device):
    kernel = warm_add_one(device)
    assert python_run_by(lambda: check_add_one(kernel, device, BLOCK=64)) == set()
    assert "JITFunction.run" in python_run_by(lambda: check_add_one(kernel, device, BLOCK=32))


@on_cpu
def test_each_launch_gets_the_kernel_that_triton_would_choose():
    @triton.jit
    def put(out, value, other=None, TWICE: tl.constexpr = False):
        tl.store(out, value * 2 if TWICE else value)

    wide, narrow = torch.zeros(4, dtype=torch.float64), torch.zeros(8)
    numbers = (1, 3, 16, True, 2.5, 2**31 - 1, 2**31, 2**31 + 1, -(2**31), -(2**31) - 1, 2**63)
    others = ((1, 2), (1, wide), (3, 2), narrow, TensorDescriptor.from_tensor(narrow, [4]))
    options = (
        dict(TWICE=True),
        dict(num_warps=1),
        dict(num_warps=2),
        dict(debug=True),
        dict(debug=False),
        dict(debug=1),
    )
    calls = [((wide, number), {}) for number in numbers]
    calls += [((out,), dict(value=3)) for out in (wide, wide[1:], narrow)]
    calls += [((wide, 3), dict(other=other)) for other in others]
    calls += [((wide, 3), keywords) for keywords in options]
    for _ in range(3):
        for arguments, keywords in calls:
            launched = put[(1,)](*arguments, **keywords)
            assert launched is put.run(*arguments, grid=(1,), warmup=True, **keywords)
    put[(1,)](wide, TWICE=True, value=21)
    assert wide[0] == 42


@on_cpu
def test_a_changed_global_is_still_an_error(monkeypatch):
    @triton.jit
    def put(out):
        tl.store(out, STEP)

    for _ in range(3):
        put[(1,)](torch.zeros(1))
    monkeypatch.setitem(globals(), "STEP", tl.constexpr(2))
    with pytest.raises(RuntimeError, match="Global variable STEP has changed"):
        put[(1,)](torch.zeros(1))


@on_cpu
def test_hooks_knobs_and_cleared_caches_are_noticed(monkeypatch):
    kernel, seen = warm_add_one(), []
    first = check_add_one(kernel, BLOCK=64)
    for hook in ("launch_enter_hook", "launch_exit_hook"):
        with monkeypatch.context() as patch:
            patch.setattr(getattr(triton.knobs.runtime, hook), "calls", [seen.append])
            check_add_one(kernel, BLOCK=64)
    with monkeypatch.context() as patch:
        patch.setattr(kernel, "pre_run_hooks", [lambda *_, **keywords: seen.append(keywords)])
        check_add_one(kernel, BLOCK=64)
    assert len(seen) == 3
    with monkeypatch.context() as patch:
        patch.setattr(triton.knobs.runtime, "debug", True)
        assert check_add_one(kernel, BLOCK=64).metadata.debug
    assert check_add_one(kernel, BLOCK=64) is first
    kernel.device_caches["cpu"][0].clear()
    assert check_add_one(kernel, BLOCK=64) is not first
    with tilewright.backend("sim"):
        assert check_add_one(kernel, BLOCK=64).metadata.tw_backend == "sim"


@on_cpu
def test_a_grid_function_may_replace_and_resize_arguments():
    kernel, x, y = warm_add_one(), torch.ones(100), torch.zeros(1)

    def grid(meta):
        meta["x"] = x * 2
        y.resize_(100)
        return (2,)

    kernel[grid](x, y, 100, BLOCK=64)
    assert y.tolist() == [3] * 100


@on_cpu
def test_a_kernels_own_run_and_other_constexpr_calls_are_left_alone():
    kernel = warm_add_one()
    kernel.run = lambda *arguments, **keywords: (arguments, keywords)
    assert kernel[(2,)](1, BLOCK=64) == ((1,), {"BLOCK": 64, "grid": (2,), "warmup": False})

    @triton.constexpr_function
    def twice(x):
        return 2 * x

    assert [type(twice(each)) for each in (3, 1.5, tl.constexpr(3))] == [int, float, int]
    assert type(twice(3, _semantic=object())) is tl.constexpr
    with pytest.raises(ZeroDivisionError):
        triton.cdiv(1, 0)


@on_cpu
def test_bad_calls_get_tritons_errors():
    kernel, x = warm_add_one(), torch.zeros(100)
    for error, text, call in [
        (TypeError, "missing 1 required", lambda: kernel[(2,)](x, x, BLOCK=64)),
        (TypeError, "multiple values", lambda: kernel[(2,)](x, x, 100, 64, BLOCK=64)),
        (TypeError, "multiple values", lambda: kernel[(2,)](x, x, 100, BLOCK=64, grid=(1,))),
        (TypeError, "positional arguments", lambda: kernel[(2,)](x, x, 100, 64, 1)),
        (TypeError, "specialize", lambda: kernel[(2,)](x, object(), 100, BLOCK=64)),
        (KeyError, "unrecognised", lambda: kernel[(2,)](x, x, 100, BLOCK=64, warps=4)),
        (IndexError, "out of range", lambda: kernel[()](x, x, 100, BLOCK=64)),
        (TypeError, "integer", lambda: kernel[(2.0,)](x, x, 100, BLOCK=64)),
        (ZeroDivisionError, "zero", lambda: kernel[lambda _: 1 / 0](x, x, 100, BLOCK=64)),
        (tilewright.KernelFaultError, "out-of-bounds", lambda: kernel[(4,)](x, x, 201, BLOCK=64)),
    ]:
        with pytest.raises(error, match=text):
            call()


@on_cpu
def test_an_autotuner_keeps_its_keys_and_hooks():
    hooked = []
    configs = [triton.Config(dict(BLOCK=32)), triton.Config(dict(BLOCK=64))]
    tuned = triton.autotune(configs, key=["n"])(new_add_one())
    for _ in range(3):
        check_add_one(tuned)
    assert python_run_by(lambda: check_add_one(tuned)) == set()
    x = torch.zeros(128)
    for _ in range(2):
        tuned[(1,)](x, n=20, y=x.half())
    assert set(tuned.cache) == {
        (100, "torch.float32", "torch.float32"),
        (20, "torch.float32", "torch.float16"),
    }
    assert "Autotuner.run" not in python_run_by(lambda: tuned[(1,)](x, n=20, y=x.half()))
    for config in configs:
        tuned.cache[100, "torch.float32", "torch.float32"] = config
        check_add_one(tuned)
        assert tuned.best_config is config
    with pytest.raises(TypeError, match="multiple values"):
        check_add_one(tuned, BLOCK=16)
    configs[1].pre_hook = hooked.append
    check_add_one(tuned)
    assert len(hooked) == 1


@on_cpu
def test_dynamo_still_sees_the_kernel():
    kernel, graphs = warm_add_one(), []

    def twice(x):
        y, z = torch.empty_like(x), torch.empty_like(x)
        kernel[(2,)](x, y, 100, BLOCK=64)
        kernel.run(y, z, 100, BLOCK=64, grid=(2,), warmup=False)
        return z

    compiled = torch.compile(twice, backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True)
    assert torch.equal(compiled(torch.ones(100)), torch.full((100,), 3.0))
    assert graphs[0].code.count("triton_kernel_wrapper_mutation(") == 2


@on_cpu
def test_launches_keep_no_references():
    kernel, x, grid = warm_add_one(), torch.zeros(100), lambda _: (2,)
    before = sys.getrefcount(x), sys.getrefcount(grid), sys.getrefcount(kernel)
    for _ in range(10):
        kernel[grid](x, x, 100, BLOCK=64)
    assert (sys.getrefcount(x), sys.getrefcount(grid), sys.getrefcount(kernel)) == before


@on_cpu
def test_the_switch_leaves_tritons_methods_alone(tmp_path):
    script = """
        import triton
        from plugin_kernels import check_add_one, new_add_one
        run = triton.JITFunction.run
        check_add_one(new_add_one(), BLOCK=64)
        print(triton.JITFunction.run is run)
    """
    assert output_of(tmp_path, script, TILEWRIGHT="cpu", TILEWRIGHT_QUICK_LAUNCH="0") == ["True"]
