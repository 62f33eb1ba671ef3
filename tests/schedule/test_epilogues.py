"""What follows a kernel's dots: tiles that it loads, their layouts, and blocks of batched descriptors."""

import pytest
import torch
import triton
import triton.language as tl
from products import POISON, assert_exact, by_tma, ints, poisoned, product, remarks


@triton.jit
def gated_kernel(a, b, gate, residual, c, K, SCANS: tl.constexpr):
    rows, columns = tl.program_id(0) * 64 + tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    acc = tl.zeros((64, 64), tl.float32)
    for k in range(0, K, 64):
        depth = k + tl.arange(0, 64)
        acc += tl.dot(tl.load(a + rows * K + depth[None, :]), tl.load(b + depth[:, None] * 64 + columns))
    at = rows * 64 + columns
    acc = acc * tl.load(gate + at) + tl.load(residual + at)
    tl.store(c + at, tl.cumsum(acc, 0) if SCANS else acc)


def gated(device, in_place=False, scans=False, **options):
    a, b = ints(device, 320, 128), ints(device, 128, 64)
    gate, residual = ints(device, 320, 64), ints(device, 320, 64, dtype=torch.float32)
    wanted = product(a, b) * gate + residual
    c = residual if in_place else poisoned(device, 320, 64)
    kernel = gated_kernel[(5,)](a, b, gate, residual, c, 128, scans, **options)
    assert_exact(c, wanted.view(5, 64, 64).cumsum(1).view(320, 64) if scans else wanted)
    return kernel


@pytest.mark.parametrize("in_place", [False, True])
def test_a_producer_may_fetch_the_tiles_of_an_epilogue(device, in_place):
    assert by_tma(gated(device, in_place, tw_prefetch_epilogue=True)) == [True] * 5


def test_one_result_is_converted_rather_than_two_loaded_tiles(device):
    kernel = gated(device, scans=True, tw_specialize=False, tw_merge=False, tw_split=False)
    assert kernel.asm["tir"].count("convert_layout") == 1


@triton.jit
def batched_kernel(a, b, c, batches, M, first):
    rows = tl.make_tensor_descriptor(a, (batches, M, 128), (M * 128, 128, 1), (1, 64, 64))
    weights = tl.make_tensor_descriptor(b, (128, 64), (64, 1), (64, 64))
    results = tl.make_tensor_descriptor(c, (batches, M, 64), (M * 64, 64, 1), (1, 64, 64))
    batch, row = first + tl.program_id(1), tl.program_id(0) * 64
    acc = tl.full((64, 64), 1, tl.float32)
    for k in range(0, 128, 64):
        acc = tl.dot(rows.load([batch, row, k]).reshape(64, 64), weights.load([k, 0]), acc)
    results.store([batch, row, 0], acc.reshape(1, 64, 64).to(tl.float16))


def test_blocks_of_a_batched_descriptor_go_by_tma_and_stay_inside_it(device):
    a, b, c = ints(device, 4, 80, 128), ints(device, 128, 64), poisoned(device, 4, 80, 64, dtype=torch.half)
    kernel = batched_kernel[(2, 4)](a[1:], b, c[1:], 2, 80, -1, tw_specialize=True, tw_tma=True)
    assert by_tma(kernel) == [True] * 3
    assert_exact(c[1:3], product(a[1:3], b) + 1)
    assert (c[::3] == POISON).all()


@triton.jit
def switched_kernel(a, b, c, live):
    rows, columns = tl.program_id(0) * 64 + tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    acc = tl.zeros((64, 64), tl.float32)
    for k in range(3):
        x = tl.load(a + rows * 192 + k * 64 + columns, k < tl.load(live + tl.program_id(0)), 0.0)
        acc += tl.dot(x, tl.load(b + (k * 64 + tl.arange(0, 64))[:, None] * 64 + columns))
    tl.store(c + rows * 64 + columns, acc)


def test_a_condition_on_scalars_leaves_a_box_all_its_rows_or_none(device):
    live = [2, 0, -(2**31), 2**31 - 1, 1]
    a, b, c = ints(device, 320, 192), ints(device, 192, 64), poisoned(device, 320, 64)
    kernel = switched_kernel[(5,)](
        a, b, c, torch.tensor(live, device=device).int(), tw_specialize=True, tw_tma=True
    )
    assert "the kernel places its box" in remarks(kernel, "view")[0]
    for tile, steps in zip(a.view(5, 64, 3, 64), live, strict=True):
        tile[:, max(steps, 0) :] = 0
    assert_exact(c, product(a, b))
