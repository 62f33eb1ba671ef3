"""What NVRTC makes of our own kernels is right, on every target. The simulator's C++ never sees NVRTC."""

import dataclasses

import pytest
import torch
import triton
import triton.language as tl
from triton.compiler import compiler
from triton.language.extra import libdevice

import tilewright
from tilewright import _C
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
        *cases("sm_100", "matmul_ragged", "attention_d64", "cross_entropy"),
        *cases("sm_103", "linear_gelu"),
        *cases("sm_120", "matmul_ragged", "attention_d64", "swiglu"),
        *cases("sm_121", "block_scaled_fp8"),
    ],
)
def test_a_benchmark_is_right(target, name, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_TARGET", target)
    # Triton remembers the first target's shared memory, and a kernel its first target.
    monkeypatch.setattr(compiler, "max_shared_mem", compiler.max_shared_mem.__wrapped__)
    for module in (yardstick.attention, yardstick.matmuls, yardstick.rowwise):
        for attribute, kernel in list(vars(module).items()):
            if isinstance(kernel, triton.JITFunction):
                monkeypatch.setattr(module, attribute, triton.jit(kernel.fn))
    workload = yardstick.CASES[name].workload(small=True, device="cpu")
    config = min(workload.configs, key=lambda config: config.get("BN", 0))
    assert workload.error(config, "sim") <= workload.tolerance
    assert f".target {target}" in workload.launch(**config).asm["cubin"].decode()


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


def test_a_fault_of_nvrtc_would_show(monkeypatch):
    assemble = building._assemble

    def without_barriers(*arguments):
        ptx = assemble(*arguments).ptx.replace("bar.sync", "// ")
        return dataclasses.make_dataclass("Assembly", ["ptx"])(ptx)

    @triton.jit
    def total(x, out):
        tl.store(out, tl.sum(tl.load(x + tl.arange(0, 1024))))

    monkeypatch.setattr(building, "_assemble", without_barriers)
    with pytest.raises(tilewright.KernelFaultError, match=r"test_nvrtc_ptx\.py:\d+: load_shared"):
        total[(1,)](torch.ones(1024), torch.ones(1))
