"""Roles beside the producer and the consumers, and values that pass between roles."""

import pytest
import torch
import triton
import triton.language as tl
from products import assert_exact, ints, poisoned, product, remarks

import tilewright


def jobs(kernel):
    lines = kernel.metadata.tw_schedule.splitlines()
    return [line.partition(":")[0] for line in lines if " warps" in line and not line.startswith("roles")]


@triton.jit
def tile_product(a, b, rows, K, UNPACK: tl.constexpr):
    columns, depth = tl.arange(0, 64), tl.arange(0, 32)
    acc = tl.zeros((rows.shape[0], 64), tl.float32)
    for k in range(0, K, 32):
        right = tl.load(b + (k + depth[:, None]) * 64 + columns[None, :])
        if UNPACK:
            right = (right & 3).to(tl.float16) - 1
        acc = tl.dot(tl.load(a + rows[:, None] * K + k + depth[None, :]), right, acc)
    return acc


@triton.jit
def scattering_kernel(a, b, bias, order, c, K, T: tl.constexpr, HEAVY: tl.constexpr, UNPACK: tl.constexpr):
    rows, columns = tl.program_id(0) * T + tl.arange(0, T), tl.arange(0, 64)
    acc = tile_product(a, b, rows, K, UNPACK)
    if HEAVY:
        acc = tl.maximum(acc + tl.load(bias + columns)[None, :], 0.0) * 2
    tl.store(c + tl.load(order + rows)[:, None] * 64 + columns[None, :], acc.to(tl.float16))


def scatter(device, side, depth=96, heavy=False, unpack=False, **options):
    a, bias = ints(device, 5 * side, 96), ints(device, 64, dtype=torch.float32)
    b = ints(device, 96, 64, dtype=torch.int8 if unpack else torch.float16)
    order = torch.randperm(5 * side, device=device).int()
    c = poisoned(device, 5 * side, 64, dtype=torch.float16)
    kernel = scattering_kernel[(5,)](a, b, bias, order, c, depth, side, heavy, unpack, **options)
    wanted = product(a[:, :depth], ((b & 3) - 1 if unpack else b)[:depth])
    assert_exact(c[order.long()], (wanted + bias).relu() * 2 if heavy else wanted)
    return kernel


@pytest.mark.parametrize(("side", "heavy"), [(64, True), (128, False)])
def test_an_epilogue_role_stores_what_the_consumers_send(device, side, heavy):
    kernel = scatter(device, side, heavy=heavy, tw_specialize=True, tw_epilogue=True)
    assert jobs(kernel) == ["producer", "consumers", "epilogue"]
    assert f"1 slots of {side}x64x{'f32' if heavy else 'f16'}" in kernel.metadata.tw_schedule
    scatter(device, side, depth=0, heavy=heavy, tw_specialize=True, tw_epilogue=True)


def test_a_role_unpacks_operands_for_the_consumers(device):
    kernel = scatter(device, 128, unpack=True, tw_specialize=True, tw_transform=True)
    assert jobs(kernel) == ["producer", "consumers", "transformers"]


def test_three_groups_work_behind_one_producer(device):
    kernel = scatter(
        device, 64, heavy=True, unpack=True, tw_specialize=True, tw_transform=True, tw_epilogue=True
    )
    assert jobs(kernel) == ["producer", "consumers", "transformers", "epilogue"]


@triton.jit
def in_place_kernel(a, b, K):
    rows = tl.arange(0, 64)
    tl.store(a + rows[:, None] * K + rows[None, :], tile_product(a, b, rows, K, False).to(tl.float16))


def test_a_role_that_cannot_be_had_says_why(device):
    with pytest.raises(
        tilewright.UserError, match="tw_transform=True cannot be met, because no loop computes"
    ):
        scatter(device, 64, tw_specialize=True, tw_transform=True)
    with pytest.raises(tilewright.UserError, match=r"tw_epilogue=True .* the write on line \d+ may change"):
        in_place_kernel[(1,)](
            ints(device, 64, 64), ints(device, 64, 64), 64, tw_specialize=True, tw_epilogue=True
        )


@triton.jit
def drawing_kernel(a, b, c, counter, tiles, K, SEM: tl.constexpr, EARLY: tl.constexpr, WAITS: tl.constexpr):
    tile = tl.atomic_add(counter, 1, sem=SEM)
    while (tile != tiles) if WAITS else (tile < tiles):
        rows = tile * 64 + tl.arange(0, 64)
        if EARLY:
            tile = tl.atomic_add(counter, 1, sem=SEM)
        tl.store(c + rows[:, None] * 64 + tl.arange(0, 64)[None, :], tile_product(a, b, rows, K, False))
        if not EARLY:
            tile = tl.atomic_add(counter, 1, sem=SEM)


def draw(device, programs, sem, early=False, waits=False, **options):
    a, b, c = ints(device, 7 * 64, 96), ints(device, 96, 64), poisoned(device, 7 * 64, 64)
    counter = torch.zeros(1, dtype=torch.int32, device=device)
    kernel = drawing_kernel[(programs,)](a, b, c, counter, 7, 96, sem, early, waits, **options)
    assert_exact(c, product(a, b))
    assert counter.item() == 7 + programs
    return kernel


@pytest.mark.parametrize(("sem", "early"), [("relaxed", False), ("acq_rel", False), ("acq_rel", True)])
def test_tiles_from_the_users_own_counter_keep_their_producer(device, sem, early):
    kernel = draw(device, 3, sem, early, tw_specialize=True)
    producer, consumers = kernel.asm["cuda"].split("// The producer")[1].split("// The consumers")
    assert ("atomic" in producer, "atomic" in consumers) == (sem == "relaxed", sem != "relaxed")
    assert "one block a program" in kernel.metadata.tw_schedule


def test_a_loop_that_other_programs_may_have_to_end_keeps_its_block(device):
    kernel = draw(device, 1, "relaxed", waits=True)
    assert any("a block of its own" in text for text in remarks(kernel, "roles"))
