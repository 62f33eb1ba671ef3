"""What a profiler sees of a kernel."""

import pytest
import torch
import triton
import triton.language as tl
from plugin_kernels import check_add_one, compile_add_one, new_add_one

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


@pytest.mark.gpu
def test_torchs_profiler_shows_the_name():
    activities = [torch.profiler.ProfilerActivity.CUDA]
    with tilewright.backend("native"), torch.profiler.profile(activities=activities) as profile:
        check_add_one(new_add_one(), "cuda", BLOCK=64)
    assert "add_one" in {event.name for event in profile.events()}
