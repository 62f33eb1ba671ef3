"""Each transformation keeps a kernel's meaning, or says why it left the kernel alone."""

import pytest
import torch
import triton
import triton.language as tl
from retiled import Retiled

import tilewright
from tilewright import _C


def whole(*shape, dtype=torch.float16):
    return torch.randint(-3, 4, shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype)


@triton.jit
def tile_of(m, n, ORDER: tl.constexpr):
    pid = tl.program_id(0)
    first = pid // (3 * n) * 3
    height = tl.minimum(m - first, 3)
    if ORDER == "axes":
        i, j = pid, tl.program_id(1)
    elif ORDER == "rows":
        i = pid // n
        j = pid - i * n
    elif ORDER == "columns":
        i, j = pid % m, pid // m
    elif ORDER == "bands":
        i, j = first + pid % (3 * n) % height, pid % (3 * n) // height
    elif ORDER == "rotated bands":
        i, j = first + pid % height, pid % (3 * n) // height
    elif ORDER == "swizzled":
        i, j = tl.swizzle2d(pid // n, pid % n, m, n, 3)
    else:
        i, j = (pid ^ 1) // n, (pid ^ 1) % n
    return i, j


@triton.jit
def product(a, b, c, M, N, K, ORDER: tl.constexpr, BLOCK: tl.constexpr, BK: tl.constexpr):
    i, j = tile_of(tl.cdiv(M, BLOCK), tl.cdiv(N, BLOCK), ORDER)
    rows, cols, ks = i * BLOCK + tl.arange(0, BLOCK), j * BLOCK + tl.arange(0, BLOCK), tl.arange(0, BK)
    a += (rows % M)[:, None] * K + ks[None, :]
    b += ks[:, None] * N + (cols % N)[None, :]
    acc = tl.zeros((BLOCK, BLOCK), tl.float32)
    for k in range(0, K, BK):
        acc += tl.dot(tl.load(a, ks[None, :] < K - k, 0.0), tl.load(b, ks[:, None] < K - k, 0.0))
        a += BK
        b += BK * N
    tl.store(c + rows[:, None] * N + cols[None, :], acc, (rows[:, None] < M) & (cols[None, :] < N))


def multiply(order, steps, grid=None, **options):
    """Of 5 x 6 tiles, ragged on each axis. Tiles that no program has stay 0."""
    a, b, c = whole(144, 80), whole(80, 176), torch.zeros(144, 176)
    grid = grid or ((5, 6) if order == "axes" else (30,))
    launch = Retiled(product, grid, a, b, c, 144, 176, 80, order, 32, 32, steps=steps, **options).run()
    wanted = torch.zeros_like(c)
    with tilewright.backend("cpu"):
        product[grid](a, b, wanted, 144, 176, 80, order, 32, 32)
    assert torch.equal(c, wanted) and wanted.any()
    return launch


@pytest.mark.parametrize(
    ("order", "steps", "named"),
    [
        ("axes", "merge2@0:merge4@1", "program_id(1)"),
        ("rows", "merge2@0:merge4@3", "program_id(0) % "),
        ("columns", "merge4@0:merge2@3", "program_id(0) // "),
        ("bands", "merge4@0:merge2@3", "the rows of the bands"),
        ("rotated bands", "merge4@0:merge2@3", "the rows of the bands"),
        ("swizzled", "merge4@0:merge2@3", "the columns of the bands"),
    ],
)
def test_any_usual_order_of_tiles_merges_into_a_product_that_tma_can_feed(order, steps, named):
    launch = multiply(order, f"{steps}:deepen2:warps8")
    assert named in launch.said and "64x128xf32" in launch.program.ir
    assert len(launch.select(_C.compile_native).program.plan["tensor_maps"]) == 3


@pytest.mark.parametrize("steps", ["split2@0", "split2@1", "deepen4", "cut2", "merge2@1:transpose2"])
def test_each_step_on_a_ragged_product(steps):
    assert multiply("axes", steps).is_retiled


@pytest.mark.parametrize("grid", [(1, 1), (3, 1), (2, 5)])
def test_only_the_users_programs_run(grid):
    assert multiply("axes", "merge4@0:merge4@1", grid).is_retiled


@pytest.mark.parametrize("order", ["rows", "bands"])
def test_a_flat_grid_that_is_no_whole_box_keeps_its_tiles(order):
    launch = multiply(order, "merge2@0:merge2@3", (29,))
    assert not launch.is_retiled and "the launch does not suit" in launch.said


def test_ids_that_cannot_be_followed_are_left_alone():
    launch = multiply("shuffled", None)
    assert not launch.is_retiled and "as far as the arithmetic on program_id can be followed" in launch.said
    with pytest.raises(tilewright.UserError, match=r"test_retiling.py:\d+: tw_merge=True cannot be met"):
        multiply("shuffled", None, tw_merge=True)


@pytest.mark.parametrize(
    ("option", "word"),
    [("merge", "merges"), ("split", "splits"), ("jam", "jams"), ("transpose", "transposes")],
)
def test_an_option_forces_its_transformation_on_any_launch(option, word):
    assert word in multiply("axes", None, **{f"tw_{option}": True}).said


@triton.jit
def ragged_sums(x, starts, out, calls, sizes, skipped):
    row, lanes = tl.program_id(0), tl.arange(0, 8)
    tl.atomic_add(calls, 1)
    if row == skipped:
        return
    total = tl.zeros((8,), tl.float32)
    for i in range(tl.load(starts + row), tl.load(starts + row + 1)):
        if i % 3 == 0:
            total -= tl.load(x + i * 8 + lanes)
        else:
            total = 2 * total + tl.load(x + i * 8 + lanes)
    tl.store(out + row * 8 + lanes, total)
    tl.store(sizes + row, tl.num_programs(0) + 100 // (row - skipped))


@pytest.mark.parametrize("rows", [0, 1, 7, 8])
@pytest.mark.parametrize("factor", [4, 16])
def test_members_may_return_early_and_differ_in_their_loops_and_branches(rows, factor):
    starts = torch.tensor([0, 3, 3, 10, 11, 9, 15, 16, 20], dtype=torch.int32)[: rows + 1].clone()
    x = whole(int(starts.max()) + 1, 8, dtype=torch.float32)
    got, wanted = ([torch.zeros(8, 8), *torch.zeros(2, 8, dtype=torch.int32).clone()] for _ in range(2))
    launch = Retiled(ragged_sums, (rows,), x, starts, *got, 2, steps=f"merge{factor}@0").run()
    with tilewright.backend("cpu"):
        ragged_sums[(rows,)](x, starts, *wanted, 2)
    assert all(map(torch.equal, got, wanted)) and got[1][0] == rows
    assert rows == 0 or launch.is_retiled


@triton.jit
def overlapping(out, STEP: tl.constexpr):
    at = tl.program_id(0) * STEP + tl.arange(0, 16)
    tl.store(out + at, at + tl.program_id(0) // 100)


@pytest.mark.parametrize("step", [0, 8])
def test_programs_that_overlap_are_left_alone(step):
    out = torch.zeros(48, dtype=torch.int32)
    launch = Retiled(overlapping, (5,), out, step, steps="merge4@0").run()
    assert "neighbours overlap in what they store on line" in launch.said
    assert out[: 4 * step + 16].tolist() == list(range(4 * step + 16))


@triton.jit
def in_turn(turn, out):
    while tl.atomic_add(turn, 0) != tl.program_id(0):
        pass
    tl.store(out + tl.program_id(0), 1)
    tl.atomic_add(turn, 1)


def test_programs_that_wait_are_left_alone():
    turn, out = torch.zeros(2, 8, dtype=torch.int32)
    launch = Retiled(in_turn, (1 << 20,), turn, out).select()
    assert not launch.is_retiled and "it may wait for other programs on line" in launch.said


@triton.jit
def running(x, y, n):
    lanes = tl.arange(0, 8)
    for i in range(n):
        tl.store(y + i * 8 + lanes, tl.load(x + i * 8 + lanes) + 1)


@pytest.mark.parametrize("feeds_back", [False, True])
def test_jammed_loads_pass_only_stores_to_other_storage(feeds_back):
    x, y = torch.zeros(12, 8), torch.zeros(11, 8)
    y = x[1:] if feeds_back else y
    assert Retiled(running, (1,), x, y, 11, steps="jam4").run().is_retiled != feeds_back
    assert y[:, 0].tolist() == (list(range(1, 12)) if feeds_back else [1] * 11)


@triton.jit
def reversed_and_summed(x, y, total):
    lanes = tl.arange(0, 16)
    row = tl.load(x + 15 - lanes)
    tl.store(y + lanes, row)
    tl.atomic_add(total, tl.sum(row))


@pytest.mark.parametrize("in_place", [False, True])
def test_no_part_overwrites_what_another_loads_and_one_makes_the_other_effects(in_place):
    x, y, total = torch.arange(16), torch.zeros(16, dtype=torch.int64), torch.zeros(1, dtype=torch.int64)
    y = x if in_place else y
    assert Retiled(reversed_and_summed, (1,), x, y, total, steps="split4@0").run().is_retiled != in_place
    assert y.tolist() == list(range(15, -1, -1)) and total == 120


@triton.jit
def wrapping(out, start):
    at = (start + tl.program_id(0) * 4).to(tl.int64) + tl.arange(0, 4)
    tl.store(out + tl.program_id(0) * 4 + tl.arange(0, 4), at)


def test_a_range_is_lengthened_only_where_no_offset_wraps_around():
    out = torch.zeros(16, dtype=torch.int64)
    assert Retiled(wrapping, (4,), out, 2**31 - 8, steps="merge4@0").run().is_retiled
    assert out.tolist() == [*range(2**31 - 8, 2**31), *range(-(2**31), 8 - 2**31)]


@triton.jit
def permuted(x, order, out):
    at = tl.program_id(0) * 8 + tl.arange(0, 8)
    k, total = 0, tl.zeros((8,), tl.int64)
    while k < 3:
        total += tl.gather(tl.load(x + at), tl.load(order + at) - 1, 0)
        k += 1
    tl.store(out + at, total)


def test_members_gather_from_their_own_tiles_in_a_while_loop():
    x, order, out = torch.arange(24), torch.arange(8, 0, -1).repeat(3), torch.zeros(24, dtype=torch.int64)
    assert Retiled(permuted, (3,), x, order, out, steps="merge4@0").run().is_retiled
    assert torch.equal(out, 3 * x.view(3, 8).flip(1).flatten())


@triton.jit
def triangular(a, b, c, lengths):
    first, length = tl.program_id(0) * 16, tl.load(lengths + tl.program_id(1))
    if first >= length:
        return
    rows, lanes = first + tl.arange(0, 16)[:, None], tl.arange(0, 16)
    acc = tl.zeros((16, 16), tl.float32)
    for k in range(0, first + 16, 16):
        acc += tl.dot(tl.load(a + rows * 96 + k + lanes), tl.load(b + (k + lanes[:, None]) * 16 + lanes))
    tl.store(c + (tl.program_id(1) * 96 + rows) * 16 + lanes, acc)


def test_members_behind_an_early_return_share_the_common_part_of_a_loop_of_dots():
    a, b, c, lengths = whole(96, 96), whole(96, 16), torch.zeros(3, 96, 16), torch.tensor([80, 0, 32])
    launch = Retiled(triangular, (6, 3), a, b, c, lengths, steps="merge4@0").run()
    assert launch.program.ir.count(" = dot ") == 2
    full = (a.float() * torch.ones(6, 6).tril().kron(torch.ones(16, 16))) @ b.float()
    assert torch.equal(c, full * (torch.arange(96) < lengths[:, None])[..., None])


def test_a_name_that_is_no_tiling_is_an_error():
    with pytest.raises(tilewright.UserError, match="'own-tiles:merge3@0' names no tiling"):
        multiply("axes", "merge3@0")
