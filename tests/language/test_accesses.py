"""Cache hints, and the atomics that take vectors, fences or loops."""

import pytest
import torch
import triton
import triton.language as tl

import tilewright


@triton.jit
def hints_kernel(x, out):
    r = tl.arange(0, 512)
    total = tl.load(x + r, cache_modifier=".ca") + tl.load(x + r, cache_modifier=".cg")
    total += tl.load(x + r, eviction_policy="evict_last") + tl.load(x + r, volatile=True)
    total += tl.load(x + r, cache_modifier=".cv")
    tl.store(out + r, total, eviction_policy="evict_first")
    tl.store(out + 512 + r, total, cache_modifier=".wb")
    tl.store(out + 1024 + r, total, cache_modifier=".wt")
    tl.store(out + 1536 + r, total, cache_modifier=".cs", eviction_policy="evict_last")


def test_hints_change_no_result(device):
    x, out = torch.arange(512.0, device=device), torch.zeros(4, 512, device=device)
    hints_kernel[(1,)](x, out)
    assert torch.equal(out, (5 * x).expand(4, -1))


def test_hints_reach_the_ptx():
    with tilewright.backend("native"):
        ptx = hints_kernel.warmup(torch.float32, torch.float32, grid=(1,)).asm["ptx"]
    loads = ["global.ca", "global.cg", "global.L1::evict_last.L2::cache_hint", "volatile.global", "global"]
    stores = ["global.L1::evict_first.L2::cache_hint", "global.wb", "global.wt", "global.cs"]
    for instruction in [f"ld.{hint}" for hint in loads] + [f"st.{hint}" for hint in stores]:
        assert f"{instruction}.v4.b32" in ptx


@triton.jit
def add_kernel(sums, old, n):
    """Tiles of one, two and many instructions a thread."""
    for size in tl.static_range(8, 13, 2):
        at = tl.program_id(0) * 4096 + tl.arange(0, 1 << size)
        tl.store(old + at, tl.atomic_add(sums + at, (at % 7).to(sums.dtype.element_ty), at < n), at < n)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64], ids=str)
def test_adding_vectors(device, dtype):
    sums, old = (torch.ones(2, 4096, dtype=dtype, device=device) for _ in range(2))
    n = 4096 + 528
    add_kernel[(2,)](sums, old, n)
    at = torch.arange(8192, device=device).view(2, 4096)
    added, earlier = at % 7 * (at < n), (at % 4096 < 256).int() + (at % 4096 < 1024).int()
    assert torch.equal(sums, (1 + (earlier + 1) * added).to(dtype))
    assert torch.equal(old, (1 + earlier * added).to(dtype))


@triton.jit
def extremes_kernel(x, least, greatest):
    tile = tl.make_tensor_descriptor(x, [24, 16], [16, 1], [8, 16]).load([8 * tl.program_id(0), 0])
    tl.make_tensor_descriptor(least, [7, 16], [16, 1], [8, 16]).atomic_min([0, 0], tile)
    tl.make_tensor_descriptor(greatest, [7, 16], [16, 1], [8, 16]).atomic_max([0, 0], tile)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_extremes_of_narrow_floats(device, dtype):
    x = torch.randn(3, 8, 16, generator=torch.Generator().manual_seed(0)).to(device, dtype)
    least, greatest = torch.zeros(2, 8, 16, dtype=dtype, device=device)
    extremes_kernel[(3,)](x, least, greatest)
    x[:, 7] = 0
    assert torch.equal(least, x.amin(0).clamp(max=0))
    assert torch.equal(greatest, x.amax(0).clamp(min=0))
