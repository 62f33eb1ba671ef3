"""What differs between GPUs in kernels without dots: fp8, bf16 atomics, vector atomics and stmatrix."""

import pytest
import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

import tilewright


def mixed_kernel(x, transposed, halves, bfloats, floats, counts, FP8: tl.constexpr):
    """Each test wraps it anew, because a kernel remembers its first target."""
    rows, columns = tl.arange(0, 64)[:, None], tl.arange(0, 64)
    at = rows * 64 + columns
    tile = tl.load(x + at, eviction_policy="evict_first")
    tl.store(transposed + columns * 64 + rows, tile * tile - tile)
    tl.atomic_add(halves + at, tile.to(tl.float32).to(FP8).to(tl.float16))
    tl.atomic_add(bfloats + at, tile, sem="relaxed")
    tl.atomic_add(floats + at, tl.cumsum(libdevice.rint(tile.to(tl.float32)), 0))
    tl.store(counts, tl.sum(tile.to(tl.int32)))


@pytest.fixture
def sm(request, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_TARGET", f"sm_{request.param}")
    return request.param


def arguments(fp8):
    x = torch.randn(64, 64, generator=torch.Generator().manual_seed(0)).mul(9).bfloat16()
    dtypes = (torch.bfloat16, torch.float16, torch.bfloat16, torch.float32, torch.int32)
    return x, *(torch.ones(64, 64, dtype=dtype) for dtype in dtypes), fp8


@pytest.mark.parametrize("sm", [80, 86, 89, 90, 100, 120], indirect=True)
def test_it_assembles(sm):
    if torch.cuda.is_available():
        pytest.skip("with a GPU, native compiles for that one")
    with tilewright.backend("native"):
        ptx = (
            triton.jit(mixed_kernel)
            .warmup(*arguments(tl.float8e4nv if sm >= 89 else tl.float8e5), grid=(1,))
            .asm["ptx"]
        )
    assert f".target sm_{sm}" in ptx
    assert ("stmatrix" in ptx) == ("add.v4.f32" in ptx) == (sm >= 90)


@pytest.mark.parametrize("sm", [80, 90], indirect=True)
def test_it_gives_the_same_results(sm):
    x, transposed, halves, bfloats, floats, counts, _ = given = arguments(tl.float8e5)
    with tilewright.backend("sim"):
        compiled = triton.jit(mixed_kernel)[(1,)](*given)
    assert ("atomic_update<" in compiled.asm["cuda"]) == (sm < 90)
    assert torch.equal(transposed, (x * x - x).T)
    assert torch.equal(halves, x.to(torch.float8_e5m2).half() + 1)
    assert torch.equal(bfloats, x + 1)
    assert torch.equal(floats, x.float().round().cumsum(0) + 1)
    assert counts[0, 0] == x.int().sum()
