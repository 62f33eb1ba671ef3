"""What a profiler sees of a kernel."""

import linecache
import re
import subprocess
from pathlib import Path

import pytest
import torch
import triton
import triton.language as tl
from plugin_kernels import check_add_one, compile_add_one, new_add_one, new_product

import tilewright
from tilewright import _C


def test_the_symbol_is_the_kernels_name():
    with tilewright.backend("native"):
        compiled = compile_add_one()
    assert compiled.name == "add_one"
    assert [kernel["name"] for kernel in _C.read_cubin(compiled.asm["cubin"], "")["kernels"]] == ["add_one"]


@pytest.mark.parametrize("name", ["norm", "switch", "NULL", "u32", "thread", "add", "store_global"])
def test_a_name_that_cuda_has_taken_keeps_a_suffix(name):
    def kernel(out):
        tl.store(out + tl.arange(0, 128), 7)

    kernel.__name__ = kernel.__qualname__ = name
    kernel = triton.jit(kernel)
    with tilewright.backend("native"):
        compiled = kernel.warmup(torch.int32, grid=(1,))
        if torch.cuda.is_available():
            out = torch.zeros(128, dtype=torch.int32, device="cuda")
            kernel[(1,)](out)
            assert (out == 7).all()
    (symbol,) = _C.read_cubin(compiled.asm["cubin"], "")["kernels"]
    assert symbol["name"] == compiled.name
    assert compiled.name == (name if name in ("thread", "add", "store_global") else f"{name}_tw")


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_every_instruction_leads_to_its_python_line(target, tmp_path):
    with tilewright.backend("native"):
        compiled = new_product().warmup(
            torch.float16, torch.float16, torch.float32, 128, 128, 64, grid=(1,), arch=target.replace("_", "")
        )
    (tmp_path / "cubin").write_bytes(compiled.asm["cubin"])
    nvdisasm = [triton.knobs.nvidia.nvdisasm.path, "--print-code", "--print-line-info", tmp_path / "cubin"]
    listing = subprocess.run(nvdisasm, capture_output=True, text=True, check=True).stdout
    _, *parts = re.split(r'//## File "(.*)", line (\d+)', listing)
    assert {Path(file).suffix for file in parts[::3]} == {".py"}

    def sources_of(instruction):
        places = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
        return {
            linecache.getline(file, int(line)) for file, line, code in places if re.search(instruction, code)
        }

    for instruction, call in {"HG?MMA": "tl.dot(", "UTMALDG|LDGSTS": "tl.load("}.items():
        assert sources_of(instruction)
        assert all(call in source for source in sources_of(instruction))


@pytest.mark.gpu
def test_torchs_profiler_shows_the_name():
    activities = [torch.profiler.ProfilerActivity.CUDA]
    with tilewright.backend("native"), torch.profiler.profile(activities=activities) as profile:
        check_add_one(new_add_one(), "cuda", BLOCK=64)
    assert "add_one" in {event.name for event in profile.events()}
