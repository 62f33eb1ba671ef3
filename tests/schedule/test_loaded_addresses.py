"""Tiles whose place, length or pointer is loaded: TMA where it can serve, and else a general path."""

import itertools

import pytest
import torch
import triton
import triton.language as tl
from products import POISON, assert_exact, by_tma, ints, poisoned, product, remarks

ROLES = dict(tw_specialize=True, tw_merge=False, tw_split=False, tw_jam=False, tw_transpose=False)


def table(device, *values, dtype=torch.int32):
    return torch.tensor(values, dtype=dtype, device=device)


@triton.jit
def summed(a, b, K, live):
    """`a` points to rows and `b` to columns, both dense along the depth."""
    depth = tl.arange(0, 64)
    acc = tl.zeros((a.shape[0], b.shape[0]), tl.float32)
    for k in range(0, K, 64):
        x = tl.load(a[:, None] + k + depth[None, :], live[:, None], 0.0)
        acc += tl.dot(x, tl.load(b[None, :] + k + depth[:, None]))
    return acc


@triton.jit
def ragged_kernel(a, b, c, starts, lengths, experts, pitch, K):
    group = tl.program_id(1)
    at = tl.program_id(0) * 64 + tl.arange(0, 64)
    rows, live, columns = tl.load(starts + group) + at, at < tl.load(lengths + group), tl.arange(0, 64)
    acc = summed(a + rows * pitch, b + (tl.load(experts + group) * 64 + columns) * K, K, live)
    tl.store(c + (rows * 64)[:, None] + columns[None, :], acc, live[:, None])


@pytest.mark.parametrize("index", [torch.int32, torch.int64])
def test_sequences_and_experts_come_by_tma_at_any_offset_and_length(device, index):
    # The pointers lie 100 rows and one expert into their tensors. The first and last rows are read.
    starts, lengths, experts = (-100, 7, 2**20, -30, 80), (70, 0, -5, 1, 120), (-1, 0, 1, 1, 0)
    a, b, c = ints(device, 300, 128), ints(device, 3, 64, 128), poisoned(device, 300, 64, dtype=torch.float16)
    tables = [table(device, *each, dtype=index) for each in (starts, lengths, experts)]
    kernel = ragged_kernel[(2, 5)](a[100:], b[1:], c[100:], *tables, 128, 128, **ROLES)
    wanted = torch.full_like(c, POISON)
    for start, length, expert in zip(starts, lengths, experts, strict=True):
        rows = slice(100 + start, 100 + start + max(length, 0))
        wanted[rows] = product(a[rows], b[1 + expert].T).half()
    assert_exact(c, wanted)
    assert by_tma(kernel)[:2] == [True, True]


def test_offsets_that_overflow_take_the_general_path(device):
    # Times either pitch, 2^26 rows wrap around to none.
    a, b, c = ints(device, 150, 128), ints(device, 2, 64, 128), poisoned(device, 150, 64, dtype=torch.float16)
    tables = table(device, 2**26, 50, 100 - 2**26), table(device, 50, 50, 50), table(device, 0, 1 + 2**19, 1)
    kernel = ragged_kernel[(1, 3)](a, b, c, *tables, 128, 128, **ROLES)
    assert_exact(c, torch.cat([product(a[:50], b[0].T), product(a[50:], b[1].T)]))
    assert by_tma(kernel)[:2] == [True, True]
    assert all("if an offset overflows" in text for text in remarks(kernel, "view"))


@triton.jit
def window_kernel(a, b, c, windows, K):
    first, length = tl.load(windows + 2 * tl.program_id(0)), tl.load(windows + 2 * tl.program_id(0) + 1)
    at, columns = tl.arange(0, 64), tl.arange(0, 64)
    acc = summed(a + (first + at) * K, b + columns * K, K, (first + at >= 0) & (first + at < length))
    tl.store(c + (tl.program_id(0) * 64 + at)[:, None] * 64 + columns[None, :], acc)


def test_a_box_may_be_cut_at_either_end_or_at_both(device):
    windows = [(0, 90), (40, 90), (-20, 90), (-20, 30), (-200, 90), (95, 90), (-5, 0)]
    a, b, c = ints(device, 90, 64), ints(device, 64, 64), poisoned(device, len(windows), 64, 64)
    kernel = window_kernel[(len(windows),)](a, b, c, table(device, *windows), 64, **ROLES)
    for got, (first, length) in zip(c, windows, strict=True):
        at = first + torch.arange(64, device=device)
        assert_exact(got, product(a[at.clamp(0, 89)] * ((at >= 0) & (at < length))[:, None], b.T))
    assert all(by_tma(kernel))


@triton.jit
def far_kernel(a, b, c, places, length, pitch, K):
    at, columns = tl.arange(0, 64).to(tl.int64), tl.arange(0, 64)
    live = at < tl.load(length)
    acc = summed(a + 16 * tl.load(places) + at * pitch, b + columns * pitch, K, live)
    tl.store(c + 16 * tl.load(places + 1) + at[:, None] * 64 + columns[None, :], acc, live[:, None])


@pytest.mark.parametrize("backend", ["sim"], indirect=True)
def test_one_map_reaches_any_distance_from_its_base(device):
    class Away:
        def __init__(self, tensor, distance):
            self.dtype, self.data_ptr = tensor.dtype, lambda: tensor.data_ptr() - 2 * distance

    a, b = ints(device, 37, 64), ints(device, 64, 64)
    for distance in 2**34 + 16, -(2**40) - 48:
        c = poisoned(device, 64, 64, dtype=torch.float16)
        places = table(device, distance // 16, -distance // 16, dtype=torch.int64)
        kernel = far_kernel[(1,)](
            Away(a, distance), b, Away(c, -distance), places, table(device, 37), 64, 64, **ROLES
        )
        assert_exact(c[:37], product(a, b.T))
        assert (c[37:] == POISON).all()
    assert by_tma(kernel) == [True, True, True]


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["native"], indirect=True)
@pytest.mark.parametrize("pitch", [64, 2**19 + 64])
def test_the_cards_addresses_wrap_around_as_a_floating_view_needs(device, pitch):
    """NVIDIA does not document this. With the larger pitch, the map's rows start far below address zero."""
    rows, gap = 37, 2**33 + 2**20
    memory = torch.empty(gap + 2 * rows * pitch, dtype=torch.float16, device=device)
    near, far, b = memory[: rows * pitch], memory[gap:], ints(device, 64, pitch)
    for a, c in (near, far), (far, near):
        a[: rows * pitch] = ints(device, rows * pitch)
        wanted = product(a[: rows * pitch].view(rows, pitch)[:, :64], b[:, :64].T)
        guard = c[rows * 64 : 64 * 64].clone()
        distance = (a.data_ptr() - c.data_ptr()) // 32
        places = table(device, distance, -distance, dtype=torch.int64)
        kernel = far_kernel[(1,)](c, b, a, places, table(device, rows), pitch, 64, **ROLES)
        assert_exact(c[: rows * 64].view(rows, 64), wanted)
        assert torch.equal(c[rows * 64 : 64 * 64].view(torch.int16), guard.view(torch.int16))
    assert by_tma(kernel) == [True, True, True]


@triton.jit
def experts_kernel(x, w, y, order, experts, weights, tokens, N, K):
    slots = tl.load(order + tl.program_id(1) * 128 + tl.arange(0, 128)).to(tl.int64)
    columns, live = tl.program_id(0) * 64 + tl.arange(0, 64), slots < tokens
    out, kept = y + slots[:, None] * N + columns[None, :], live[:, None] & (columns < N)[None, :]
    expert = tl.load(experts + tl.program_id(1)).to(tl.int64)
    if expert < 0:
        tl.store(out, tl.zeros((128, 64), tl.float16), kept)
        return
    acc = summed(x + slots * K, w + expert * N * K + (columns % N).to(tl.int64) * K, K, live)
    tl.store(out, acc * tl.load(weights + slots, live, 0.0)[:, None], kept)


@pytest.mark.parametrize("deferred", [True, False])
def test_gathered_rows_meet_an_experts_weights_and_leave_without_shared_memory(device, deferred):
    tokens, owners, counts = 300, (2, -1, 0, 1, 2), (128, 20, 0, 100, 52)
    x, w, weights = (
        ints(device, tokens, 128),
        ints(device, 3, 112, 128),
        ints(device, tokens, dtype=torch.float32),
    )
    y, wanted = poisoned(device, tokens, 112, dtype=torch.float16), torch.zeros(tokens, 112, device=device)
    order = torch.full((5, 128), tokens, dtype=torch.int32, device=device)
    for slots, owner, rows in zip(
        order, owners, torch.randperm(tokens, device=device).split(counts), strict=True
    ):
        slots[: len(rows)] = rows
        if owner >= 0:
            wanted[rows] = (product(x[rows], w[owner].T) * weights[rows, None]).float()
    kernel = experts_kernel[(2, 5)](
        x, w, y, order, table(device, *owners), weights, tokens, 112, 128, tw_defer_store=deferred, **ROLES
    )
    assert_exact(y, wanted)
    assert by_tma(kernel)[:2] == [False, True]
    assert "128xf32 prefetched by 4-byte cp.async" in remarks(kernel, "load")
    consumers = kernel.asm["cuda"].split("// The consumers")[1]
    assert "trade_words" in consumers and "scratch" not in consumers


@triton.jit
def pointers_kernel(pointers, sizes, groups, DESCRIPTORS: tl.constexpr):
    """Each program walks the groups, and takes every second tile of each."""
    for group in range(groups):
        a = tl.load(pointers + 3 * group).to(tl.pointer_type(tl.float16))
        b = tl.load(pointers + 3 * group + 1).to(tl.pointer_type(tl.float16))
        c = tl.load(pointers + 3 * group + 2).to(tl.pointer_type(tl.float16))
        M, K = tl.load(sizes + 2 * group), tl.load(sizes + 2 * group + 1)
        for first in range(64 * tl.program_id(0), M, 64 * tl.num_programs(0)):
            rows, columns = first + tl.arange(0, 64), tl.arange(0, 64)
            if DESCRIPTORS:
                left = tl.make_tensor_descriptor(a, [M, K], [128, 1], [64, 64])
                right = tl.make_tensor_descriptor(b, [64, K], [128, 1], [64, 64])
                acc = tl.zeros((64, 64), tl.float32)
                for k in range(0, K // 64 * 64, 64):
                    acc += tl.dot(left.load([first, k]), right.load([0, k]).T)
            else:
                acc = summed(a + rows * 128, b + columns * 128, K, rows < M)
            tl.store(c + rows[:, None] * 128 + columns[None, :], tl.clamp(acc, -2, 2), (rows < M)[:, None])


@pytest.mark.parametrize("roles", [True, False])
def test_loaded_pointers_get_wide_copies_and_are_right_when_unaligned(device, roles):
    sizes, skews = ((150, 128), (0, 64), (70, 64), (64, 128)), ((0, 0, 0), (0, 0, 0), (1, 0, 3), (8, 5, 0))
    matrices = [
        [ints(device, 150 * 128 + 8)[skew:][: 150 * 128].view(150, 128) for skew in each] for each in skews
    ]
    wanted = [c.clone() for _, _, c in matrices]
    pointers = table(device, *(each.data_ptr() for each in itertools.chain(*matrices)), dtype=torch.int64)
    kernel = pointers_kernel[(2,)](
        pointers, table(device, *sizes), 4, False, **ROLES | dict(tw_specialize=roles)
    )
    for (a, b, c), (m, k), result in zip(matrices, sizes, wanted, strict=True):
        result[:m, :64] = product(a[:m, :k], b[:64, :k].T).clamp(-2, 2)
        assert_exact(c, result)
    assert ["16-byte cp.async" in text for text in remarks(kernel, "load")] == [True, True]
    assert ("producer" in kernel.metadata.tw_schedule) == roles


@triton.jit
def tabled_kernel(pointers, b, c, lengths, K):
    group, side = tl.program_id(0), tl.arange(0, 64)
    a = tl.multiple_of(tl.load(pointers + group).to(tl.pointer_type(tl.float16)), 16)
    acc = summed(a + side * 128, b + side * 128, K, side < tl.load(lengths + group))
    tl.store(c + group * 4096 + side[:, None] * 64 + side[None, :], acc)


@pytest.mark.parametrize("skew", [0, 1])
def test_a_box_of_no_rows_behind_a_loaded_pointer(device, skew):
    a, b, c = ints(device, 40, 128), ints(device, 64, 128), poisoned(device, 2, 64, 64)
    pointers = table(device, *[0] * skew, a.data_ptr(), 0, dtype=torch.int64)[skew:]
    kernel = tabled_kernel[(2,)](pointers, b, c, table(device, 40, 0), 128, **ROLES)
    wanted = torch.zeros_like(c)
    wanted[0, :40] = product(a, b.T)
    assert_exact(c, wanted)
    assert by_tma(kernel)[0]


def test_sequences_of_a_tensor_without_memory(device):
    a, b = torch.empty(0, dtype=torch.float16, device=device), ints(device, 64, 128)
    c, zero = poisoned(device, 64, 64, dtype=torch.float16), table(device, 0)
    ragged_kernel[(1, 1)](a, b, c, zero, zero, zero, 128, 128, **ROLES)
    assert_exact(c, torch.full_like(c, POISON))


@pytest.mark.parametrize("descriptors", [False, True])
def test_a_producer_waits_for_a_store_that_its_next_loads_may_read(device, descriptors):
    layers, b = ints(device, 4, 64, 128), ints(device, 64, 128)
    wanted = layers.clone()
    addresses = [(layers[i].data_ptr(), b.data_ptr(), layers[i + 1].data_ptr()) for i in range(3)]
    pointers, sizes = table(device, *addresses, dtype=torch.int64), table(device, *[(64, 128)] * 3)
    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device=device))
    kernel = pointers_kernel[(1,)](pointers, sizes, 3, descriptors, **ROLES)
    for i in range(3):
        wanted[i + 1, :, :64] = product(wanted[i], b.T).clamp(-2, 2)
    assert_exact(layers, wanted)
    assert any("does not pass this store" in text for text in remarks(kernel, "roles"))


@triton.jit
def pitched_kernel(pointers, shapes, c, groups):
    """Each program takes every group, so that it writes its maps again while older loads are in flight."""
    side, first = tl.arange(0, 64), tl.program_id(0) % 2 * 64
    for group in range(groups):
        a = tl.load(pointers + 2 * group).to(tl.pointer_type(tl.float16))
        b = tl.load(pointers + 2 * group + 1).to(tl.pointer_type(tl.float16))
        M, K, pitch = (
            tl.load(shapes + 3 * group),
            tl.load(shapes + 3 * group + 1),
            tl.load(shapes + 3 * group + 2),
        )
        left = tl.make_tensor_descriptor(a, [M, K], [pitch, 1], [64, 64])
        right = tl.make_tensor_descriptor(b, [K, 64], [64, 1], [64, 64])
        acc = tl.zeros((64, 64), tl.float32)
        for k in range(0, K, 64):
            acc += tl.dot(left.load([first - 3, k]), right.load([k, 0]))
        tl.store(c + (tl.program_id(0) * groups + group) * 4096 + side[:, None] * 64 + side[None, :], acc)


@pytest.mark.parametrize(("persistent", "as_ptx"), [(True, False), (False, True)])
def test_a_descriptor_with_a_loaded_pitch_gets_a_map_that_the_kernel_writes(
    device, persistent, as_ptx, monkeypatch
):
    monkeypatch.setenv("TILEWRIGHT_SIM_PTX", str(int(as_ptx)))
    # The last three take the general path: no rows, one row repeated, and rows that run backwards.
    shapes = (100, 131, 136), (70, 64, 256), (125, 0, 8), (90, 70, 72), (0, 8, 8), (80, 8, 0), (20, 8, -16)
    pool, b = ints(device, 20000), ints(device, 131, 64)
    programs = 2 if device == "cpu" else 1200  # More than the maps have places.
    c = poisoned(device, programs, len(shapes), 64, 64)
    pointers = table(device, *[pool[400:].data_ptr(), b.data_ptr()] * len(shapes), dtype=torch.int64)
    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device=device))
    kernel = triton.jit(pitched_kernel.fn)[(programs,)](
        pointers, table(device, *shapes), c, len(shapes), **ROLES, tw_persistent=persistent
    )
    for group, (m, k, pitch) in enumerate(shapes):
        a = torch.zeros(128, k, device=device)
        a[3 : 3 + m] = pool[400 + pitch * torch.arange(m)[:, None] + torch.arange(k)]
        wanted = product(a, b[:k]).view(2, 64, 64)
        assert_exact(c[:, group], wanted.repeat(programs // 2, 1, 1))
    assert "writes its tensor map" in remarks(kernel, "view")[0]
    assert by_tma(kernel)[:2] == [True, True]


@triton.jit
def walking_kernel(a, b, c, M, K):
    for first in range(0, M, 64):
        rows, columns = first + tl.arange(0, 64), tl.arange(0, 64)
        acc = tl.clamp(summed(a + rows * K, b + columns * K, K, rows < M), -2, 2)
        tl.store(c + rows[:, None] * 64 + columns[None, :], acc, (rows < M)[:, None])


@pytest.mark.parametrize(("shift", "overlaps"), [(150, False), (-150, False), (149, True), (64, True)])
def test_slices_of_one_buffer_are_apart_unless_the_kernel_can_reach_both(device, launches, shift, overlaps):
    workspace, b = ints(device, 450, 64), ints(device, 64, 64)
    wanted = workspace.clone()
    for first in range(150, 300, 64):
        rows = wanted[first : min(first + 64, 300)]
        wanted[first + shift :][: len(rows)] = product(rows, b.T).clamp(-2, 2)
    walking_kernel[(1,)](workspace[150:], b, workspace[150 + shift :], 150, 64, **ROLES)
    assert_exact(workspace, wanted)
    assert ("disjoint" in launches()[-1]["variant"]) == overlaps
