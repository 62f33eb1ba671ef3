"""What libraries use of a compiled kernel: its code, metadata and hooks, and the log."""

import hashlib
import os
from pathlib import Path

import pytest
import torch
import triton
from plugin_kernels import check_add_one, compile_add_one, new_add_one, new_product

import tilewright
from tilewright import _C, _testing
from tilewright._nvrtc import nvrtc


def test_native_code_is_there_to_read_without_a_gpu():
    with tilewright.backend("native"):
        kernel = new_product().warmup(torch.float16, torch.float16, torch.float32, 128, 128, 64, grid=(1,))
    assert "tt.dot" in kernel.asm["ttir"]
    assert kernel.asm["tir"].startswith("kernel @product")
    assert "__global__" in kernel.asm["cuda"]
    assert ".target sm_90a" in kernel.asm["ptx"]
    assert "plugin_kernels.py" in kernel.asm["ptx"]
    assert kernel.asm["cubin"].startswith(b"\x7fELF")
    metadata = kernel.metadata
    assert metadata.shared > 0
    assert metadata.tw_registers > 0
    assert metadata.tw_spill_bytes == 0
    assert metadata.tw_schedule
    assert "load" in {remark["topic"] for remark in metadata.tw_remarks}


@pytest.mark.gpu
def test_the_driver_and_ptxas_agree_on_registers():
    with tilewright.backend("native"):
        kernel = check_add_one(new_add_one(), "cuda", BLOCK=64)
    assert (kernel.n_regs, kernel.n_spills) == (kernel.metadata.tw_registers, 0)


def test_warmup_compiles_what_a_grid_then_launches(device):
    compiled = compile_add_one()
    x, y = torch.zeros(100, device=device), torch.zeros(100, device=device)
    compiled[(2, 1, 1)](x, y, 100, 64)
    assert (y == 1).all()
    assert compiled.n_spills == 0


def test_a_ttir_file_compiles_and_launches(device, tmp_path):
    file = tmp_path / "add_one.ttir"
    file.write_text(compile_add_one().asm["ttir"])
    x, y = torch.zeros(100, device=device), torch.zeros(100, device=device)
    triton.compile(str(file))[(2, 1, 1)](x, y, 100)
    assert (y == 1).all()


def test_launch_hooks_surround_the_launch(device):
    calls = []
    hooks = {
        triton.knobs.runtime.launch_enter_hook: lambda data: calls.append(("enter", data.get()["name"])),
        triton.knobs.runtime.launch_exit_hook: lambda data: calls.append(("exit", data.get()["name"])),
    }
    for chain, hook in hooks.items():
        chain.add(hook)
    try:
        name = check_add_one(new_add_one(), device, BLOCK=64).name
    finally:
        for chain, hook in hooks.items():
            chain.remove(hook)
    assert calls == [("enter", name), ("exit", name)]


def test_the_disk_cache_is_used_until_the_build_changes(monkeypatch):
    hits = []
    with tilewright.backend("cpu"):
        compile_add_one()
        monkeypatch.setattr(
            triton.knobs.compilation, "listener", lambda cache_hit, **_: hits.append(cache_hit)
        )
        compile_add_one()
        monkeypatch.setattr("tilewright._plugin.options.build_id", lambda: "another build")
        compile_add_one()
    assert hits == [True, False]


def test_each_launch_is_logged(backend, device, launches):
    kernel = new_add_one()
    for _ in range(2):
        compiled = check_add_one(kernel, device, BLOCK=64)
    first, second = launches()
    assert first == second
    assert Path(first["artifact"]).read_bytes() == compiled.asm["cubin"]
    assert first == first | {
        "format": 1,
        "kernel": "add_one",
        "requested": backend,
        "backend": backend,
        "execution_model": "cpu" if backend == "cpu" else "simt",
        "variant": "default",
        "failed_guards": [],
        "stock_reason": None,
        "grid": [2, 1, 1],
        "sha256": hashlib.sha256(compiled.asm["cubin"]).hexdigest(),
        "device": "cpu" if device == "cpu" else "cuda:0",
        "category": "elementwise",
        "options": {"num_warps": 4, "num_stages": 3, "num_ctas": 1, "constexprs": {"BLOCK": 64}},
        "numerics": {"fma": True, "dot": "tf32", "approx": "stock", "ftz": "stock"},
        "pid": os.getpid(),
        "capture": False,
    }


def test_a_log_that_cannot_be_written_is_an_error(monkeypatch, tmp_path):
    monkeypatch.setenv("TILEWRIGHT_LOG", str(tmp_path / "missing" / "log"))
    with tilewright.backend("cpu"), pytest.raises(tilewright.UserError, match="TILEWRIGHT_LOG: cannot write"):
        check_add_one(new_add_one(), BLOCK=64)


def test_a_missing_nvrtc_names_the_fix():
    with pytest.raises(tilewright.UserError, match='pip install "nvidia-cuda-nvrtc'):
        _C.Nvrtc(["libnvrtc-that-is-not-installed.so"])


def test_too_few_registers_for_the_roles_is_our_bug():
    with pytest.raises(tilewright.InternalError, match="would hang"):
        nvrtc().assemble('extern "C" __global__ void k() {}', "k.cu", sm=90, entry_registers=168)


def test_spills_are_reported():
    cuda = """
        extern "C" __global__ void k(volatile float* x) {
          float held[64];
          #pragma unroll
          for (int i = 0; i < 64; ++i) held[i] = x[i];
          #pragma unroll
          for (int i = 0; i < 64; ++i) x[i] = held[63 - i];
        }
    """
    assert nvrtc().assemble(cuda, "k.cu", sm=90).spill_bytes == 0
    assert nvrtc().assemble(cuda, "k.cu", sm=90, max_registers=32).spill_bytes > 0


def test_ir_after_a_pass_runs_on_the_cpu():
    x, y = torch.arange(100.0), torch.zeros(100)
    ir = _testing.run_after_passes(_C.pass_names()[:1], new_add_one(), (2,), x, y, 100, BLOCK=64)
    assert ir.startswith("kernel @add_one")
    assert torch.equal(y, x + 1)
