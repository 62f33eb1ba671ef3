"""Rows that are too wide for registers, and narrow ones that are forced through the same chunks."""

import pytest
import torch
import triton
import triton.language as tl
from products import POISON, assert_exact, ints, poisoned, remarks

import tilewright


def is_chunked(kernel):
    return any("in chunks of" in text for text in remarks(kernel, "tile"))


@triton.jit
def softmax_kernel(x, y, N, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    at = tl.program_id(0) * N + cols
    row = tl.load(x + at, cols < N, float("-inf")).to(tl.float32)
    e = tl.exp(row - tl.max(row, 0))
    tl.store(y + at, e / tl.sum(e, 0), cols < N)


def test_a_row_that_would_spill_is_chunked_and_gives_the_same_bits_wherever_it_starts(device):
    N = 20001
    x = torch.randn(1, N, device=device).repeat(3, 1)
    y = poisoned(device, 4, N)
    kernel = softmax_kernel[(3,)](x, y, N, 32768)
    assert is_chunked(kernel)
    assert "store_global<4," in kernel.asm["cuda"].split("TW_KERNEL(")[-1]
    torch.testing.assert_close(y[0], x[0].softmax(0), rtol=1e-5, atol=0)
    assert_exact(y[:3], y[:1].expand(3, N))
    assert (y[3] == POISON).all()


def test_a_row_that_fits_is_left_alone(device):
    x = torch.randn(1, 8192, device=device)
    assert not is_chunked(softmax_kernel.warmup(x, x, 8192, 8192, grid=(1,)))


@triton.jit
def centre_kernel(x, y, picks, start, N, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    at = tl.program_id(0) * N + cols
    inside = (cols >= start) & (cols < N)
    row = tl.load(x + at, inside, -5).to(tl.float32)
    peak, where = tl.max(row, 0, return_indices=True)
    tl.store(picks + tl.program_id(0), where + tl.sum(row.to(tl.int32), 0) * BLOCK)
    tl.store(y + at, row - peak + cols % 3, inside)


def centred(x, start, block):
    row = torch.full((len(x), block), -5.0, device=x.device)
    row[:, start : x.shape[1]] = x[:, start:]
    cols = torch.arange(block, device=x.device)
    wanted = (row - row.amax(1, keepdim=True) + cols % 3)[:, start : x.shape[1]]
    return wanted, row.argmax(1) + row.sum(1).long() * block


@pytest.mark.parametrize("dtype", [torch.int8, torch.float16, torch.float32], ids=str)
def test_rows_of_any_length_and_alignment(device, dtype):
    for N, start, skew in [(1023, 0, 0), (1021, 300, 0), (515, 3, 0), (7, 2, 0), (999, 0, 1), (1024, 0, 0)]:
        x = ints(device, 5, N, dtype=dtype)
        room = torch.full((6 * N + 16,), 99, dtype=dtype, device=device)
        y, picks = room[skew : skew + 5 * N].view(5, N), torch.empty(5, dtype=torch.int32, device=device)
        centre_kernel[(5,)](x, y, picks, start, N, 1024, tw_chunk=True)
        wanted, wanted_picks = centred(x, start, 1024)
        assert_exact(y[:, start:], wanted)
        assert_exact(picks, wanted_picks)
        assert (room == 99).sum() == room.numel() - wanted.numel()


@triton.jit(do_not_specialize=["N"])
def tail_kernel(x, spare, y, totals, N, MODE: tl.constexpr):
    cols = tl.arange(0, 1024)
    at = tl.program_id(0) * 1027 + cols
    row = tl.load(x + at, cols < N, 3.0)
    if MODE == "loads outside":
        row += tl.load(spare + at, ~(cols < N), 0.0)
    tl.store(totals + tl.program_id(0), tl.sum(row * cols, 0))
    tl.store(y + at, row + 1, None if MODE == "stores outside" else cols < N)


@pytest.mark.parametrize("mode", ["masked", "loads outside", "stores outside"])
def test_a_last_chunk_is_cut_short_only_where_nothing_happens(device, mode):
    """Chunks have 256 columns. Rows end on both sides of a chunk's quarter and of its half."""
    x, spare = (ints(device, 3, 1027, dtype=torch.float32) for _ in range(2))
    cols = torch.arange(1024, device=device)
    for N in (257, 319, 320, 321, 384, 385, 511, 833, 897):
        y, totals = poisoned(device, 3, 1027), poisoned(device, 3)
        kernel = tail_kernel[(3,)](x, spare, y, totals, N, mode, tw_chunk=True)
        row = torch.where(cols < N, x[:, :1024], 3 + spare[:, :1024] * (mode == "loads outside"))
        end = 1024 if mode == "stores outside" else N
        assert_exact(totals, (row * cols).sum(1))
        assert_exact(y[:, :end], row[:, :end] + 1)
        assert (y[:, end:] == POISON).all()
    assert ("+ 64U" in kernel.asm["cuda"]) == (mode != "loads outside")


@triton.jit
def unmasked_kernel(x, y, pitch, BLOCK: tl.constexpr):
    at = tl.program_id(0) * pitch + tl.arange(0, BLOCK)
    row = tl.load(x + at)
    tl.store(y + at, row - tl.sum(row, 0))


def test_an_aligned_store_stops_at_the_end_of_an_unmasked_row(device):
    x, y = ints(device, 4, 517, dtype=torch.float32), poisoned(device, 4, 517)
    unmasked_kernel[(4,)](x, y, 517, 512, tw_chunk=True)
    assert_exact(y[:, :512], x[:, :512] - x[:, :512].sum(1, keepdim=True))
    assert (y[:, 512:] == POISON).all()


@triton.jit
def batch_kernel(x, weight, y, M, N, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)[None, :]
    scale = tl.load(weight + tl.arange(0, BLOCK), tl.arange(0, BLOCK) < N, 0.0)
    for top in range(0, M, ROWS):
        rows = top + tl.arange(0, ROWS)[:, None]
        inside = (rows < M) & (cols < N)
        tile = tl.load(x + rows * N + cols, inside, 1.0)
        tl.store(y + rows * N + cols, tile * scale[None, :] + tl.sum(tile, 1)[:, None], inside)


@pytest.mark.parametrize("rows", [1, 4])
def test_tiles_of_rows_in_a_loop(device, rows):
    x, weight = ints(device, 7, 141, dtype=torch.float32), ints(device, 141, dtype=torch.float32)
    y = poisoned(device, 7, 141)
    batch_kernel[(1,)](x, weight, y, 7, 141, rows, 256, tw_chunk=True)
    assert_exact(y, x * weight + x.sum(1, keepdim=True) + (256 - 141))


@triton.jit
def in_place_kernel(x, N, SHIFT: tl.constexpr, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    x += tl.program_id(0) * N + cols
    row = tl.load(x, cols < N - SHIFT, 0.0)
    tl.store(x + SHIFT, row + tl.max(row, 0), cols < N - SHIFT)


def test_a_row_may_go_back_where_it_came_from_but_not_beside_it(device):
    x = ints(device, 3, 1001, dtype=torch.float32)
    wanted = x + x.amax(1, keepdim=True)
    in_place_kernel[(3,)](x, 1001, 0, 1024, tw_chunk=True)
    assert_exact(x, wanted)
    with pytest.raises(tilewright.UserError, match=r"what line \d+ loads may change at the store on line"):
        in_place_kernel[(3,)](x, 1001, 1, 1024, tw_chunk=True)


def test_overlapping_arguments_get_a_variant_that_loads_once(device, launches):
    room = ints(device, 32768 + 16, dtype=torch.float32)
    wanted = room[:32768] - room[:32768].sum()
    unmasked_kernel[(1,)](room, room[16:], 0, 32768)
    assert_exact(room[16:], wanted)
    assert "reload" in launches()[-1]["variant"]


@triton.jit
def wrapping_kernel(x, total, start, BLOCK: tl.constexpr):
    at = start + tl.arange(0, BLOCK).to(tl.int16)
    tl.store(total, tl.sum(tl.load(x + 32768 + at.to(tl.int16)), 0))


def test_offsets_that_wrap_around_within_a_row(device, launches):
    x, total = (
        torch.arange(65536, dtype=torch.int32, device=device),
        torch.zeros(1, dtype=torch.int32, device=device),
    )
    wrapping_kernel[(1,)](x, total, 32700, 256, tw_chunk=True)
    assert total == x.roll(68)[:256].sum()
    assert "unwrapped" in launches()[-1]["variant"]


@triton.jit
def scaled_exp_kernel(x, divisors, y, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    tl.store(
        y + tl.program_id(0) * BLOCK + cols, tl.exp(tl.load(x + cols)) / tl.load(divisors + tl.program_id(0))
    )


def test_chunks_keep_the_bits_of_exp_and_division_down_to_subnormals(device):
    x = torch.linspace(-110, 90, 4096, device=device)
    x[::500] = torch.tensor([-87.4, float("nan"), float("-inf"), float("inf"), -103, 0, 1e-40, -87.3, -95])
    edges = [0, 1e-40, 2.0**-126, 2.0**126, 1.5 * 2.0**126, 3e38, float("inf"), float("nan")]
    divisors = torch.tensor([3, -0.7, 1e30, *edges], device=device)
    whole, chunked = poisoned(device, 2, len(divisors), 4096)
    scaled_exp_kernel[(len(divisors),)](x, divisors, whole, 4096)
    kernel = scaled_exp_kernel[(len(divisors),)](x, divisors, chunked, 4096, tw_chunk=True)
    assert "exp_each<8>(" in kernel.asm["cuda"] and "divide_each<8>(" in kernel.asm["cuda"]
    assert torch.equal(whole.view(torch.int32), chunked.view(torch.int32))


@triton.jit
def running_sum_kernel(x, y, BLOCK: tl.constexpr):
    tl.store(y + tl.arange(0, BLOCK), tl.cumsum(tl.load(x + tl.arange(0, BLOCK)), 0))


def test_an_op_across_columns_is_named(device):
    x = ints(device, 64, dtype=torch.float32)
    with pytest.raises(tilewright.UserError, match=r"the scan on line \d+ needs whole rows"):
        running_sum_kernel[(1,)](x, x.clone(), 64, tw_chunk=True)
