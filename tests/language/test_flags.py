"""Atomic loads and stores. They must write nothing more than they are asked to."""

import re
import time

import pytest
import torch
import triton
import triton.language as tl

import tilewright

needs_triton_3_9 = pytest.mark.skipif(not hasattr(tl, "atomic_poll"), reason="needs Triton 3.9")


def ordered_accesses(kernel, *arguments):
    with tilewright.backend("native"):
        ptx = kernel.warmup(*arguments, grid=(1,)).asm["ptx"]
    return set(re.findall(r"(?:ld|st|atom)\.global\.sys[\w.]*|fence\.[\w.]*", ptx))


@triton.jit
def peek_kernel(flags, out, ORDER: tl.constexpr, N: tl.constexpr):
    at = 0 if N == 0 else tl.arange(0, N)
    mask = None if N == 0 else at % 3 != 0
    tl.store(out + at, tl.atomic_add(flags + at, 0, mask, sem=ORDER, scope="sys"), mask)


@pytest.mark.parametrize(
    ("dtype", "order", "size", "wanted"),
    [
        (torch.int32, "acquire", 0, {"ld.global.sys.acquire.b32"}),
        (torch.int64, "relaxed", 0, {"ld.global.sys.relaxed.b64"}),
        (torch.bfloat16, "acquire", 0, {"ld.global.sys.acquire.b16"}),
        (torch.int32, "acquire", 1024, {"ld.global.sys.relaxed.b32", "fence.acq_rel.sys"}),
        (torch.int32, "acq_rel", 0, {"atom.global.sys.acq_rel.add.u32"}),
        (torch.float32, "relaxed", 32, {"atom.global.sys.relaxed.add.f32"}),
    ],
)
def test_adding_zero_is_a_load_unless_it_releases(dtype, order, size, wanted):
    assert ordered_accesses(peek_kernel, dtype, dtype, order, size) == wanted


def test_adding_zero_leaves_every_bit(device):
    """A real addition would turn -0 into 0."""
    flag, out = (torch.tensor([x], dtype=torch.float16, device=device) for x in (-0.0, 1.0))
    peek_kernel[(1,)](flag, out, "acquire", 0)
    assert flag.view(torch.int16).item() == out.view(torch.int16).item() == -(2**15)


@triton.jit
def chain_kernel(values, flags):
    """Each program waits for a whole tile of flags, and then for one more."""
    pid, lanes = tl.program_id(0), tl.arange(0, 16)
    while tl.min(tl.atomic_add(flags + 16 * pid + lanes, 0, sem="relaxed")) == 0:
        pass
    while tl.atomic_add(flags + 16 * pid, 0, sem="acquire") != 2:
        pass
    tl.store(values + pid + 1, 2 * tl.load(values + pid))
    tl.atomic_add(flags + 16 * (pid + 1) + lanes, 1, sem="relaxed")
    tl.atomic_add(flags + 16 * (pid + 1), 1, sem="release")


def test_programs_wait_by_adding_zero(device):
    values = torch.tensor([3] + [0] * 5, device=device)
    flags = torch.tensor([2] * 16 + [0] * 80, dtype=torch.int32, device=device)
    chain_kernel[(5,)](values, flags)
    assert values.tolist() == [3, 6, 12, 24, 48, 96]


@triton.jit
def watch_kernel(flag, last):
    end = tl.extra.cuda.globaltimer() + 2_000_000_000
    seen = 0
    while (seen != last) & (tl.extra.cuda.globaltimer() < end):
        seen = tl.atomic_add(flag, 0, sem="acquire", scope="sys")


@pytest.mark.gpu
def test_polling_undoes_no_store_of_the_host():
    pinned, last = torch.full((1,), 5000, dtype=torch.int32).pin_memory(), 5000
    flag, undone = pinned.numpy(), 0
    with tilewright.backend("native"):
        watch_kernel[(1,)](pinned, last, num_warps=1)
        torch.cuda.synchronize()
        flag[0] = 0
        watch_kernel[(1,)](pinned, last, num_warps=1)
    for number in range(1, last + 1):
        flag[0] = number
        time.sleep(1e-5)
        undone += flag[0] != number
    torch.cuda.synchronize()
    assert undone == 0


@triton.jit
def copy_kernel(source, target):
    at = tl.arange(0, 64)
    values = tl.atomic_load(source + at, mask=at < 60, scope="sys")
    tl.atomic_store(target + at, values, mask=(at < 60) & (at % 2 == 1), scope="sys")


@needs_triton_3_9
@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.int8, torch.float16, torch.int32, torch.float64], ids=str
)
def test_atomic_loads_and_stores_of_every_width(device, dtype):
    source, target = (torch.arange(60) % 7).to(device, dtype), torch.ones(60, dtype=dtype, device=device)
    copy_kernel[(1,)](source, target)
    assert torch.equal(target[1::2], source[1::2])
    assert target[::2].tolist() == [1] * 30


@needs_triton_3_9
@pytest.mark.parametrize("dtype", [torch.int8, torch.float16, torch.int32, torch.int64], ids=str)
def test_atomic_loads_and_stores_are_no_updates(dtype):
    bits = 8 * dtype.itemsize
    wanted = {f"ld.global.sys.acquire.b{bits}", f"st.global.sys.release.b{bits}"}
    assert ordered_accesses(copy_kernel, dtype, dtype) == wanted


@triton.jit
def handover_kernel(values, flags):
    pid, lanes = tl.program_id(0), tl.arange(0, 4)
    tl.atomic_poll(flags + 4 * pid + lanes, 1)
    tl.atomic_store(values + pid + 1, tl.atomic_load(values + pid) * 2)
    tl.atomic_store(flags + 4 * (pid + 1) + lanes, 1)


@needs_triton_3_9
def test_programs_wait_by_polling(device):
    values = torch.tensor([1.5] + [0] * 5, device=device)
    flags = torch.tensor([1] * 4 + [0] * 20, dtype=torch.int16, device=device)
    handover_kernel[(5,)](values, flags)
    assert values.tolist() == [1.5, 3, 6, 12, 24, 48]
