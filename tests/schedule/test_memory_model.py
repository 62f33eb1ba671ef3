"""Rules of the PTX ISA that ordinary timing seldom puts to the test."""

import pytest
import torch
import triton
import triton.language as tl
from products import assert_exact, by_tma, ints, poisoned, product

from tilewright import _C

PRODUCER = "const u32 warp = block_warp,"
DELAY = "if (block_warp == 1) TW_EACH(i, 40000) sync_warp();"


@triton.jit
def tile(base, pitch, rows):
    return base + rows[:, None] * pitch + tl.arange(0, 128)[None, :]


@triton.jit
def loop_of_dots(a, b, K):
    rows = tl.arange(0, 128)
    sums = tl.zeros((128, 128), tl.float32)
    for k in range(0, K, 128):
        sums = tl.dot(tl.load(tile(a + k, K, rows)), tl.load(tile(b, 128, k + rows)), sums)
    return sums


@triton.jit
def gathers_last_kernel(a, b, picks, c, K):
    rows = tl.arange(0, 128)
    sums = loop_of_dots(a, b, K)
    sums = tl.dot(tl.load(tile(a, K, tl.load(picks + rows))), tl.load(tile(b, 128, rows)), sums)
    tl.store(tile(c, 128, rows), sums)


@pytest.mark.parametrize("backend", ["sim"], indirect=True)
def test_a_late_warp_of_the_producer_misses_no_phase(device, monkeypatch):
    """TMA fills a ring without that warp, and a wait on an mbarrier tells only two phases apart."""
    build, delayed = _C.build_for_simulator, []

    def build_with_a_late_warp(cuda, *rest):
        delayed.append(PRODUCER in cuda)
        return build(cuda.replace(PRODUCER, DELAY + PRODUCER), *rest)

    monkeypatch.setattr(_C, "build_for_simulator", build_with_a_late_warp)
    a, b, c = ints(device, 128, 1024), ints(device, 1024, 128), poisoned(device, 128, 128)
    picks = torch.randperm(128, dtype=torch.int32)
    kernel = gathers_last_kernel[(1,)](a, b, picks, c, 1024, tw_specialize=True)
    assert all(delayed) and delayed and by_tma(kernel)[:2] == [True, True] and not all(by_tma(kernel))
    assert_exact(c, product(a, b) + product(a[picks, :128], b[:128]))


@triton.jit
def looks_first_kernel(a, b, flag, c, K):
    sums = loop_of_dots(a, b, K)
    tl.store(tile(c, 128, tl.arange(0, 128)), sums + tl.load(flag, volatile=True))


def test_a_tma_store_after_a_volatile_load_has_a_proxy_fence(device):
    """The load may show that another program has written the same bytes, through the generic proxy."""
    a, b, c = ints(device, 128, 1024), ints(device, 1024, 128), poisoned(device, 128, 128)
    kernel = looks_first_kernel[(1,)](a, b, torch.ones(1, device=device), c, 1024)
    before, store, _ = kernel.asm["cuda"].split("TW_KERNEL(")[-1].partition("bulk_store<")
    assert store and "fence_all_for_async();" in before.split("Hint::Volatile")[1]
    assert_exact(c, product(a, b) + 1)


@triton.jit
def reads_back_kernel(x, y, n):
    at = tl.arange(0, 512)
    tl.store(x + at, at)
    total = tl.zeros((512,), tl.int32)
    for step in range(n):
        total += tl.load(x + (at + 77 * step) % 512)
    tl.store(y + at, total)


def test_a_loop_that_reads_an_earlier_store_waits_for_it_once(device):
    x, y = (torch.zeros(512, dtype=torch.int32, device=device) for _ in range(2))
    kernel = reads_back_kernel[(1,)](x, y, 5)
    assert_exact(y, sum((torch.arange(512, device=device) + 77 * step) % 512 for step in range(5)))
    before, _, loop_and_after = kernel.asm["tir"].partition(" = for ")
    assert "barrier" in before and "barrier" not in loop_and_after.partition("yield")[0]
