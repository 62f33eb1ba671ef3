"""Each of Triton's options is honoured or refused by name, and so are ours."""

import dataclasses

import pytest
import torch
import triton
import triton.language as tl
from plugin_kernels import check_add_one, check_product, compile_add_one, new_add_one, new_product
from triton.backends.nvidia.compiler import CUDAOptions

import tilewright


@pytest.fixture
def native():
    """Compiling needs no GPU."""
    with tilewright.backend("native"):
        yield


@triton.jit
def arithmetic(x, n):
    tl.device_assert(tl.load(x) > 0)
    tl.store(x + n * n, tl.load(x + 1) * tl.load(x + 2) + tl.load(x + 3))


@triton.jit
def square(x, PRECISION: tl.constexpr):
    at = x + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    tl.store(at, tl.dot(tl.load(at), tl.load(at), input_precision=PRECISION))


@triton.jit
def root(x):
    tl.store(x, tl.extra.libdevice.rsqrt(tl.load(x)))


def compile_root(**options):
    return root.warmup(torch.float32, grid=(1,), **options)


def compile_arithmetic(**options):
    return arithmetic.warmup(torch.float32, 5, grid=(1,), **options)


def compile_square(dtype=torch.float32, precision=None, **options):
    return square.warmup(triton.MockTensor(dtype), precision, grid=(1,), tw_backend="cpu", **options)


def compile_product(side=64, **options):
    return new_product().warmup(
        torch.float16, torch.float16, torch.float32, 128, 128, side, grid=(1,), **options
    )


def fails(compile_it):
    with pytest.raises(triton.CompilationError):
        compile_it()
    return True


def overrides_ttir(folder):
    file = folder / "other.ttir"
    file.write_text(compile_add_one().asm["ttir"].replace("arith.addf", "arith.subf"))
    return "fsub" in compile_add_one(ir_override=str(file)).asm["tir"]


def warns_of_fp8(_):
    with pytest.warns(UserWarning, match="deprecated"):
        return compile_square(tl.float8e4b15, deprecated_fp8_dot_operand_dtypes=("fp8e4b15",))


REFUSED = {
    "warp_size": 64,
    "ptx_version": 80,
    "backend_name": "hip",
    "ir_override": "kernel.ptx",
    "min_shared_mem": 4096,
}

# Evidence that each has its effect.
HONOURED = {
    "num_warps": lambda _: compile_add_one(num_warps=2).metadata.tw_plan["threads"] == 64,
    "num_stages": lambda _: (
        compile_product(num_stages=2, tw_specialize=False).metadata.tw_schedule
        != compile_product(num_stages=5, tw_specialize=False).metadata.tw_schedule
    ),
    "maxnreg": lambda _: compile_add_one(maxnreg=32).metadata.tw_registers <= 32,
    "ptx_options": lambda _: (
        compile_add_one(ptx_options="-O0").asm["cubin"] != compile_add_one().asm["cubin"]
    ),
    "ir_override": overrides_ttir,
    "enable_fp_fusion": lambda _: (
        "fma." in compile_arithmetic().asm["ptx"]
        and "fma." not in compile_arithmetic(enable_fp_fusion=False).asm["ptx"]
    ),
    "enable_reflect_ftz": lambda _: (
        "rsqrt.approx.ftz" in compile_root().asm["ptx"]
        and "rsqrt.approx.ftz" not in compile_root(enable_reflect_ftz=False).asm["ptx"]
    ),
    "launch_cooperative_grid": lambda _: (
        not compile_product(launch_cooperative_grid=True).metadata.tw_plan["persistent"]
    ),
    "launch_pdl": lambda _: compile_add_one(launch_pdl=True).metadata.launch_pdl,
    "arch": lambda _: (
        compile_square(tl.float8e4nv) and fails(lambda: compile_square(tl.float8e4nv, arch="sm80"))
    ),
    "debug": lambda _: (
        "assert" in compile_arithmetic(debug=True).asm["tir"]
        and "assert" not in compile_arithmetic().asm["tir"]
    ),
    "sanitize_overflow": lambda _: (
        "overflow" in compile_arithmetic(debug=True).asm["tir"]
        and "overflow" not in compile_arithmetic(debug=True, sanitize_overflow=False).asm["tir"]
    ),
    "supported_fp8_dtypes": lambda _: fails(lambda: compile_square(tl.float8e5, supported_fp8_dtypes=())),
    "deprecated_fp8_dot_operand_dtypes": warns_of_fp8,
    "default_dot_input_precision": lambda _: (
        "tf32" in compile_square().asm["tir"]
        and "tf32" not in compile_square(default_dot_input_precision="ieee").asm["tir"]
    ),
    "allowed_dot_input_precisions": lambda _: fails(
        lambda: compile_square(precision="tf32", allowed_dot_input_precisions=("ieee",))
    ),
}

IGNORED = {"num_ctas": 2, "sched4reg": True}

# Triton itself overwrites the first, and refuses the second before sm_100. The others hand the kernel to
# stock, as test_stock.py shows, or matter only then.
ELSEWHERE = {
    "max_num_imprecise_acc_default",
    "clc",
    "extern_libs",
    "instrumentation_mode",
    "fpsan_homomorphic_casts",
}

TRITONS = {field.name for field in dataclasses.fields(CUDAOptions)}


def test_no_option_of_tritons_is_forgotten():
    assert not TRITONS - {*REFUSED, *HONOURED, *IGNORED, *ELSEWHERE}


@pytest.mark.parametrize("name", sorted(TRITONS & set(IGNORED)))
def test_what_cannot_change_results_is_ignored(native, name):
    assert compile_add_one(**{name: IGNORED[name]}).asm["cuda"] == compile_add_one().asm["cuda"]


def test_clusters_are_refused_where_ptx_could_tell(native):
    @triton.jit
    def block_id(out):
        tl.store(out, tl.inline_asm_elementwise("mov.u32 $0, %ctaid.x;", "=r", [], tl.int32, True, 1))

    with pytest.raises(tilewright.UnsupportedError, match="does not support num_ctas=2"):
        block_id.warmup(torch.int32, grid=(1,), num_ctas=2)


@pytest.mark.parametrize("name", sorted(TRITONS & set(REFUSED)))
def test_refused_by_name(native, name):
    with pytest.raises(tilewright.UnsupportedError, match=f"does not support {name}="):
        compile_add_one(**{name: REFUSED[name]})


@pytest.mark.parametrize("name", HONOURED)
def test_honoured(native, name, tmp_path):
    assert HONOURED[name](tmp_path)


def test_a_register_limit_that_cannot_be_met_is_refused(native):
    with pytest.raises(tilewright.UnsupportedError, match="maxnreg=8 cannot be honoured"):
        compile_product(side=128, maxnreg=8)


def test_bad_ptx_options_are_the_users_error(native):
    with pytest.raises(tilewright.UserError, match="no-such-option"):
        compile_add_one(ptx_options="--no-such-option")


def test_our_options_reach_the_planner(native):
    assert compile_product(tw_tma=True).metadata.tw_plan["tensor_maps"]
    assert not compile_product(tw_tma=False).metadata.tw_plan["tensor_maps"]
    assert not compile_product(tw_persistent=False).metadata.tw_plan["persistent"]
    with pytest.raises(tilewright.UserError, match="tw_tma must be None, False or True, not 'off'"):
        compile_product(tw_tma="off")


def test_a_tile_that_cannot_fit_is_out_of_resources(native):
    with pytest.raises(triton.OutOfResources):
        compile_product(side=512)


def test_an_autotuner_skips_a_refused_config():
    configs = [triton.Config({"BLOCK": 64, "ptx_version": 80}), triton.Config({"BLOCK": 64})]
    kernel = triton.autotune(configs, key=[])(new_add_one())
    with tilewright.backend("sim"):
        check_add_one(kernel)
    assert kernel.best_config is configs[1]


def test_an_autotuner_with_only_refused_configs_says_why():
    configs = [triton.Config({"BLOCK": block, "ptx_version": 80}) for block in (32, 64)]
    with tilewright.backend("sim"), pytest.raises(tilewright.UnsupportedError, match="ptx_version=80"):
        check_add_one(triton.autotune(configs, key=[])(new_add_one()))


def test_storing_only_binaries_is_refused(native, monkeypatch):
    monkeypatch.setenv("TRITON_STORE_BINARY_ONLY", "1")
    with pytest.raises(tilewright.UserError, match="TRITON_STORE_BINARY_ONLY"):
        compile_add_one(num_stages=7)


@pytest.mark.gpu
@pytest.mark.parametrize("option", ["launch_pdl", "launch_cooperative_grid"])
def test_the_driver_accepts_launch_attributes(native, option):
    assert getattr(check_product(new_product(), "cuda", 136, **{option: True}).metadata, option)
