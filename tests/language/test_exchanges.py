"""Reductions, scans and changes of layout, with their axes spread over registers, lanes and warps."""

import pytest
import torch
import triton
import triton.language as tl

import tilewright

SHAPES = [(1, 2048, 4), (1, 1024, 32), (8, 256, 8), (64, 16, 4), (4, 4, 2)]


@triton.jit
def compose(scale, shift, later_scale, later_shift):
    """Associative, and not commutative."""
    return scale * later_scale, shift * later_scale + later_shift


@triton.jit
def scans_kernel(x, out, M: tl.constexpr, N: tl.constexpr, axis: tl.constexpr):
    at = tl.arange(0, M)[:, None] * N + tl.arange(0, N)
    tile = tl.load(x + at)
    tl.store(out + at, tl.associative_scan((tile | 1, tile.to(tl.int16)), axis, compose16)[1])
    tl.store(out + M * N + at, tl.associative_scan((tile | 1, tile), axis, compose, reverse=True)[1])


@triton.jit
def compose16(scale, shift, later_scale, later_shift):
    scale, shift = compose(scale, shift, later_scale, later_shift)
    return scale, shift.to(tl.int16)


def composed(x):
    """Along the first axis."""
    rows = [x[0]]
    for row in x[1:]:
        rows.append(rows[-1] * (row | 1) + row)
    return torch.stack(rows)


def integers(*shape):
    return torch.randint(-999, 1000, shape, dtype=torch.int32, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(("M", "N", "warps"), SHAPES)
def test_scans_keep_their_order(device, M, N, warps, axis):
    x, out = integers(M, N), torch.zeros(2, M, N, dtype=torch.int32, device=device)
    scans_kernel[(1,)](x.to(device), out, M, N, axis, num_warps=warps)
    x, out = x.movedim(axis, 0), out.cpu().movedim(axis + 1, 1)
    assert torch.equal(out[0], composed(x).short().int())
    assert torch.equal(out[1], composed(x.flip(0)).flip(0))


@triton.jit
def reductions_kernel(x, out, rounds, M: tl.constexpr, N: tl.constexpr, axis: tl.constexpr):
    """Runs of reductions, also around a loop and a branch, which must not trample on each other."""
    at = tl.arange(0, M)[:, None] * N + tl.arange(0, N)
    tile = tl.load(x + at)
    tile -= tl.max(tile, axis, keep_dims=True)
    for i in range(rounds):
        tile ^= tl.sum(tile, axis, keep_dims=True)
        if i == 1:
            tile += tl.argmin(tile, axis, keep_dims=True)
        tile += tl.min(tile.to(tl.int8), axis, keep_dims=True)
    tl.store(out + at, tile + tl.sum((tile & 7).to(tl.float32), axis, keep_dims=True).to(tl.int32))


@pytest.mark.parametrize(
    ("M", "N", "warps", "axis"), [(*shape, axis) for shape in SHAPES for axis in (0, 1) if shape[axis] > 1]
)
def test_reductions_follow_each_other(device, M, N, warps, axis):
    x, out = integers(M, N), torch.zeros(M, N, dtype=torch.int32, device=device)
    reductions_kernel[(1,)](x.to(device), out, 3, M, N, axis, num_warps=warps)
    x = x - x.amax(axis, True)
    for i in range(3):
        x ^= x.sum(axis, True).int()
        if i == 1:
            x += x.argmin(axis, True)
        x += x.to(torch.int8).amin(axis, True)
    assert torch.equal(out.cpu(), x + (x & 7).sum(axis, True).int())


@triton.jit
def lopsided(a, b):
    return a * 0.5 + b


@triton.jit
def copies_kernel(x, out):
    r = tl.arange(0, 32)
    tl.store(out + r, tl.reduce(tl.load(x + r), 0, lopsided))


def test_every_lane_gets_the_same_result(device):
    out = torch.zeros(32, device=device)
    copies_kernel[(1,)](torch.arange(32.0, device=device), out, num_warps=1)
    assert len(set(out.tolist())) == 1


@triton.jit
def transpose_kernel(x, out, M: tl.constexpr, N: tl.constexpr):
    rows, columns = tl.arange(0, M)[:, None], tl.arange(0, N)
    tl.store(out + columns * M + rows, tl.load(x + rows * N + columns))


@pytest.mark.parametrize("dtype", [torch.int8, torch.int16, torch.int32, torch.int64], ids=str)
@pytest.mark.parametrize(("M", "N", "warps"), [(8, 4, 1), (16, 32, 1), (64, 64, 4), (128, 128, 16)])
def test_transposes(device, M, N, warps, dtype):
    x, out = integers(M, N).to(device, dtype), torch.zeros(N, M, dtype=dtype, device=device)
    transpose_kernel[(1,)](x, out, M, N, num_warps=warps)
    assert torch.equal(out, x.T)


@triton.jit
def gather_kernel(x, indices, out, M: tl.constexpr, N: tl.constexpr, axis: tl.constexpr):
    at = tl.arange(0, M)[:, None] * N + tl.arange(0, N)
    tl.store(out + at, tl.gather(tl.load(x + at), tl.load(indices + at), axis))


@pytest.mark.parametrize(
    ("M", "N", "axis", "shuffles"),
    [(8, 32, 1, True), (4, 8, 0, True), (128, 128, 1, True), (8, 32, 0, False)],
)
def test_gathers(backend, device, M, N, axis, shuffles):
    x, out = integers(M, N).to(device), torch.zeros(M, N, dtype=torch.int32, device=device)
    indices = x % x.shape[axis]
    compiled = gather_kernel[(1,)](x, indices, out, M, N, axis)
    assert torch.equal(out, x.gather(axis, indices.long()))
    assert backend in ("cpu", "tileir") or (compiled.metadata.shared == 0) == shuffles


@triton.jit
def pick_kernel(x, indices, out, SOURCE: tl.constexpr, PICKED: tl.constexpr, axis: tl.constexpr):
    source = tl.load(x + tl.arange(0, SOURCE[0])[:, None] * SOURCE[1] + tl.arange(0, SOURCE[1]))
    at = tl.arange(0, PICKED[0])[:, None] * PICKED[1] + tl.arange(0, PICKED[1])
    tl.store(out + at, tl.gather(source, tl.load(indices + at), axis))


@pytest.mark.parametrize(
    ("dtype", "source", "picked", "axis"),
    [(torch.float32, (512, 128), (512, 8), 1), (torch.int16, (256, 256), (2, 256), 0)],
    ids=str,
)
def test_a_gather_from_more_than_shared_memory_takes(device, dtype, source, picked, axis):
    x, out = integers(*source).to(device, dtype), torch.zeros(picked, dtype=dtype, device=device)
    indices = integers(*picked).to(device) % source[axis]
    pick_kernel[(1,)](x, indices, out, source, picked, axis, num_warps=16)
    assert torch.equal(out, x.gather(axis, indices.long()))


@triton.jit
def compact_kernel(x, out, count, N: tl.constexpr):
    values = tl.load(x + tl.arange(0, N))
    keep = values > 0
    place, total = tl.cumsum(keep.to(tl.int32), 0), tl.sum(keep.to(tl.int32))
    tl.device_assert(place <= total, "a prefix is no longer than the whole")
    tl.store(out + tl.atomic_add(count, total) + place - 1, values, mask=keep)


def test_threads_with_copies_of_a_scan_or_an_atomic_agree(device):
    """Each thread checks its own copy. With `debug`, the combiners hold asserts too."""
    x = (torch.arange(16.0) % 3 - 1).to(device)
    out, count = torch.zeros(8, device=device), torch.tensor([2], dtype=torch.int32, device=device)
    compact_kernel[(1,)](x, out, count, 16, num_warps=8, debug=True)
    assert (count.item(), out.tolist()) == (7, [0, 0, 1, 1, 1, 1, 1, 0])


def instructions(kernel, *arguments, **options):
    with tilewright.backend("native"):
        return kernel.warmup(*arguments, grid=(1,), **options).asm["ptx"]


def test_a_transpose_of_halves_moves_16_bytes_at_a_time():
    ptx = instructions(transpose_kernel, torch.float16, torch.float16, 64, 64)
    assert (
        ptx.count("stmatrix") + ptx.count("st.shared") == ptx.count("ldmatrix") + ptx.count("ld.shared") == 4
    )


@triton.jit
def normalize_kernel(x, rounds):
    row = tl.load(x + tl.arange(0, 1024))
    for _ in range(rounds):
        row -= tl.max(row)
        row /= tl.sum(row)
    tl.store(x + tl.arange(0, 1024) + 1024 * rounds, row)


def test_a_reduction_in_a_run_takes_one_barrier():
    ptx = instructions(normalize_kernel, torch.float32, 5)
    iterations = ptx.count("div.full") // 8  # NVRTC may unroll the loop.
    assert ptx[: ptx.rindex("div.full")].count("bar.sync") == 2 * iterations
