"""What NVRTC makes of our own kernels is right, on every target. The simulator's C++ never sees NVRTC."""

import re
import types

import pytest
import torch
import triton
import triton.language as tl
from stock_kernels import pointers
from triton.compiler import compiler
from triton.language.extra import libdevice

import tilewright
from tilewright import _C, _testing
from tilewright._bench.suites import yardstick
from tilewright._plugin import building


@pytest.fixture(autouse=True)
def ptx_is_simulated(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_SIM_PTX", "1")
    monkeypatch.delattr(_C, "build_for_simulator")
    with tilewright.backend("sim"):
        yield


def cases(target, *names):
    return [pytest.param(target, name, id=f"{target}-{name}") for name in names]


@pytest.mark.parametrize(
    ("target", "name"),
    [
        *cases("sm_80", "matmul_ragged", "attention_d64", "layer_norm"),
        *cases("sm_86", "matmul_skinny"),
        *cases("sm_89", "block_scaled_fp8"),
        *cases("sm_90", "matmul_ragged", "attention_4k_causal", "routed_matmul", "softmax_wide", "transpose"),
        *cases("sm_100", "matmul_ragged", "attention_4k_causal", "cross_entropy"),
        *cases("sm_103", "linear_gelu"),
        *cases("sm_120", "matmul_ragged", "attention_d64", "swiglu"),
        *cases("sm_121", "block_scaled_fp8"),
    ],
)
def test_a_benchmark_is_right(target, name, monkeypatch):
    workload = workload_for(target, name, monkeypatch)
    config = min(workload.configs, key=lambda config: config.get("BN", 0))
    assert workload.error(config, "sim") <= workload.tolerance
    assert f".target {target}" in workload.launch(**config).asm["cubin"].decode()


@pytest.mark.parametrize(
    ("name", "config", "options"),
    [("matmul_4k", 0, {}), ("attention_4k", 0, {}), ("attention_4k_causal", 2, dict(tw_correction=True))],
)
def test_large_tiles_get_tcgen05_and_tma_with_no_spills(name, config, options, monkeypatch):
    workload = workload_for("sm_100", name, monkeypatch)
    assembly = _testing.assemble(workload.launch(**workload.configs[config], **options).asm["cuda"])
    assert "tcgen05.mma" in assembly.ptx and "cp.async.bulk.tensor" in assembly.ptx
    assert (assembly.spill_bytes, assembly.remarks) == (0, [])


def workload_for(target, name, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_TARGET", target)
    # Triton remembers the first target's shared memory, and a kernel its first target.
    monkeypatch.setattr(compiler, "max_shared_mem", compiler.max_shared_mem.__wrapped__)
    for module in (yardstick.attention, yardstick.matmuls, yardstick.rowwise):
        for attribute, kernel in list(vars(module).items()):
            if isinstance(kernel, triton.JITFunction):
                monkeypatch.setattr(module, attribute, triton.jit(kernel.fn))
    return yardstick.CASES[name].workload(small=True, device="cpu")


def library_kernel(x, out, total):
    at = tl.arange(0, 64)
    values = tl.load(x + at)
    tl.device_assert(values > 0, "not positive")
    tl.store(out + at, libdevice.pow(values, values) + libdevice.sin(values * 1e9))
    tl.atomic_add(total, tl.sum((values > 1).to(tl.int32)))


def test_calls_local_memory_and_assertions():
    x, total = torch.linspace(0.1, 4, 64, dtype=torch.float64), torch.ones(1, dtype=torch.int32)
    kernel, out = triton.jit(library_kernel, debug=True), torch.zeros_like(x)
    ptx = kernel[(1,)](x, out, total).asm["cubin"].decode()
    assert "call" in ptx and "st.local" in ptx
    torch.testing.assert_close(out, x**x + torch.sin(x * 1e9), rtol=0, atol=1e-6)
    assert total == 1 + (x > 1).sum()
    with pytest.raises(tilewright.KernelFaultError, match=r"test_nvrtc_ptx\.py:\d+: .*not positive"):
        kernel[(1,)](-x, out, total)


@pytest.mark.parametrize(
    ("lost", "fault"),
    [
        ("bar.sync", "barrier_init|nothing has written|races with the tensor_allocate"),
        ("tcgen05.fence::before_thread_sync", "tensor_free .* races with the tensor_load"),
        ("tcgen05.fence::after_thread_sync", "tensor_load .* races with the tensor_mma"),
        ("fence.proxy.async", "tensor_mma .* lacks a proxy fence"),
    ],
)
def test_an_instruction_that_nvrtc_lost_would_show(lost, fault, monkeypatch, tmp_path):
    monkeypatch.setenv("TILEWRIGHT_TARGET", "sm_100")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    assemble = building._assemble

    def faulty(*arguments):
        return types.SimpleNamespace(ptx=re.sub(f"{lost}.*;", "", assemble(*arguments).ptx))

    monkeypatch.setattr(building, "_assemble", faulty)
    launch = pointers(torch.float16, 64, 16, 16, tw_wgmma=True, tw_specialize=False)
    with pytest.raises(tilewright.KernelFaultError, match=rf"stock_kernels\.py:\d+: .*({fault})"):
        triton.jit(launch.kernel.fn)[launch.grid](*launch.arguments, **launch.keywords)


def test_lanes_that_add_to_one_address():
    @triton.jit
    def count(keys, totals):
        at = tl.arange(0, 128)
        tl.atomic_add(totals + tl.load(keys + at), at, sem="relaxed")

    keys, totals = torch.arange(128) // 11 % 5, torch.zeros(5, dtype=torch.int32)
    assert "match.any" in count[(1,)](keys, totals).asm["cubin"].decode()
    assert torch.equal(totals, torch.zeros(5).index_add(0, keys, torch.arange(128.0)).int())
