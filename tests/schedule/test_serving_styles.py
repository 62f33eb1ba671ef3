"""Habits of serving libraries that must not cost a product its producer, its TMA or its registers."""

import pytest
import torch
import triton
import triton.language as tl
from products import assert_exact, by_tma, ints, poisoned, product, remarks


@triton.jit
def tile_product(x, w, rows, columns, K):
    depth = tl.arange(0, 32)
    total = tl.zeros((64, 64), tl.float32)
    for k in range(0, K, 32):
        left = tl.load(x + rows[:, None] * K + k + depth[None, :])
        total = tl.dot(left, tl.load(w + columns[None, :] * K + k + depth[:, None]), total)
    return total


@triton.jit
def skipping_kernel(x, w, y, skips, K):
    lanes = tl.arange(0, 64)
    rows = tl.program_id(0) * 64 + lanes
    y += rows[:, None] * 64 + lanes[None, :]
    if tl.load(skips + tl.program_id(0)) != 0:
        tl.store(y, 0.0)
        return
    tl.store(y, tile_product(x, w, rows, lanes, K))


def test_a_store_on_a_path_that_returns_orders_nothing(device, launches):
    workspace, w = ints(device, 2, 192, 64), ints(device, 64, 64)
    skips = torch.tensor([0, 1, 0], dtype=torch.int32, device=device)
    skipping_kernel[(3,)](workspace[0], w, workspace[1], skips, 64, tw_specialize=True)
    assert_exact(workspace[1], product(workspace[0], w.T) * (1 - skips).repeat_interleave(64)[:, None])
    assert [launch["variant"] for launch in launches()] == ["default"]


@triton.jit
def clamping_kernel(x, w, y, M, K, BEHIND: tl.constexpr):
    lanes = tl.arange(0, 64)
    stored = tl.program_id(0) - BEHIND
    for tile in range(tl.program_id(0), tl.cdiv(M, 64) * 2, 2):
        rows, columns = tile // 2 * 64 + lanes, tile % 2 * 64 + lanes
        total = tile_product(x, w, tl.where(rows < M, rows, 0), columns, K)
        stored += 2
        rows, columns = stored // 2 * 64 + lanes, stored % 2 * 64 + lanes
        tl.store(y + rows[:, None] * 128 + columns[None, :], total, rows[:, None] < M)


def test_clamped_rows_keep_tma_if_a_second_counter_names_the_same_tile(device, launches):
    x, w, y = ints(device, 100, 64), ints(device, 128, 64), poisoned(device, 128, 128)
    kernel = clamping_kernel[(2,)](x, w, y, 100, 64, 2, tw_specialize=True)
    assert_exact(y[:100], product(x, w.T))
    assert by_tma(kernel)[:2] == [True, True]
    assert [launch["variant"] for launch in launches()] == ["default"]


def test_a_second_counter_that_names_another_tile_is_followed(device):
    x, w, y = ints(device, 100, 64), ints(device, 128, 64), poisoned(device, 128, 128)
    clamping_kernel[(2,)](x, w, y, 100, 64, 0, tw_specialize=True)
    assert_exact(y[64:100], product(x[:36], w.T))
    assert torch.equal(y[:64], poisoned(device, 64, 128))


@triton.jit
def scaling_kernel(x, w, scales, y, N, K, group):
    lanes, depth = tl.arange(0, 64), tl.arange(0, 32)
    columns = tl.program_id(0) * 64 + lanes
    total = tl.zeros((64, 64), tl.float32)
    for step in range(K // 32):
        left = tl.load(x + lanes[:, None] * K + step * 32 + depth[None, :])
        part = tl.dot(left, tl.load(w + (columns % N)[None, :] * K + step * 32 + depth[:, None]))
        total += part * tl.load(scales + columns % N // group * (K // 32) + step)[None, :]
    tl.store(y + lanes[:, None] * N + columns[None, :], total, columns[None, :] < N)


@pytest.mark.parametrize(("width", "group"), [(256, 128), (256, 32), (176, 64)])
def test_a_scale_that_a_tile_shares_is_loaded_once(device, launches, width, group):
    x, w, y = ints(device, 64, 64), ints(device, width, 64), poisoned(device, 64, width)
    scales = ints(device, 8, 2, dtype=torch.float32)
    kernel = scaling_kernel[(triton.cdiv(width, 64),)](x, w, scales, y, width, 64, group, tw_specialize=True)
    each = scales.repeat_interleave(group, 0)[:width].repeat_interleave(32, 1)
    assert_exact(y, product(x, (w * each).T))
    assert "its addresses repeat, so only 1xf32 is fetched" in remarks(kernel, "tile")
    assert ("groups" in launches()[0]["variant"]) == (width % 64 != 0 or group % 64 != 0)
