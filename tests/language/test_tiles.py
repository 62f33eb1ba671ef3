"""Ops that move or combine the elements of a tile. Small integers keep every sum exact."""

import pytest
import torch
import triton
import triton.language as tl
from torch.testing import assert_close

ROWS, COLUMNS = tl.constexpr(16), tl.constexpr(32)
SIZE = tl.constexpr(ROWS * COLUMNS)


@triton.jit
def load_tile(pointer):
    return tl.load(pointer + tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :])


@triton.jit
def store_all(out, tiles):
    for i in tl.static_range(len(tiles)):
        tl.store(out + i * SIZE + tl.arange(0, tiles[i].numel), tl.reshape(tiles[i], (tiles[i].numel,)))


def check(kernel, device, x, wanted, *constants):
    """`wanted` maps a name to each tile that the kernel stores, in order."""
    out = torch.zeros(len(wanted), SIZE.value, dtype=x.dtype, device=device)
    kernel[(1,)](out, x.to(device), *constants)
    got = {name: row[: tile.numel()] for row, (name, tile) in zip(out.cpu(), wanted.items(), strict=True)}
    assert_close(got, {name: tile.flatten().to(x.dtype) for name, tile in wanted.items()}, rtol=0, atol=0)


@pytest.fixture
def x():
    generator = torch.Generator().manual_seed(0)
    return torch.randint(-9, 10, (ROWS.value, COLUMNS.value), dtype=torch.int32, generator=generator)


@triton.jit
def shape_kernel(out, pointer):
    x = load_tile(pointer)
    even, odd = tl.split(tl.reshape(x, (ROWS, COLUMNS // 2, 2)))
    cube = tl.permute(tl.reshape(x, (4, 8, 16)), (2, 0, 1))
    spread = tl.broadcast_to(tl.reshape(odd, (16, 1, 16)), (16, 2, 16))
    both = tl.cat(tl.reshape(even, (SIZE // 2,)), tl.reshape(odd, (SIZE // 2,)), can_reorder=True)
    store_all(
        out, (tl.trans(x), cube, even, tl.join(odd, even), spread, tl.flip(x, 1), tl.histogram(both + 9, 32))
    )


def test_shapes(device, x):
    even, odd = x[:, 0::2], x[:, 1::2]
    wanted = {
        "transpose": x.T,
        "permute": x.view(4, 8, 16).permute(2, 0, 1),
        "split": even,
        "join": torch.stack([odd, even], -1),
        "broadcast": odd[:, None].expand(16, 2, 16),
        "flip": x.flip(1),
        "cat": (x.flatten() + 9).bincount(minlength=32),
    }
    check(shape_kernel, device, x, wanted)


@triton.jit
def farther(value_a, index_a, value_b, index_b):
    if tl.abs(value_a) > tl.abs(value_b) or (tl.abs(value_a) == tl.abs(value_b) and index_a < index_b):
        return value_a, index_a
    return value_b, index_b


@triton.jit
def reduce_kernel(out, pointer, AXIS: tl.constexpr):
    x = load_tile(pointer)
    places = tl.reshape(tl.arange(0, SIZE), (ROWS, COLUMNS))
    extreme, place = tl.reduce((x, places), AXIS, farther)
    middle = tl.sum(tl.reshape(x, (4, 8, 16)), 1)
    store_all(out, (tl.sum(x, AXIS), tl.max(x, AXIS), tl.argmin(x, AXIS), extreme, place, middle))
    tl.store(out + 6 * SIZE, tl.sum(x))


@pytest.mark.parametrize(
    ("dtype", "axis"), [(torch.float32, 0), (torch.int32, 1), (torch.float16, 1)], ids=str
)
def test_reductions(device, x, dtype, axis):
    x = x.to(dtype)
    farthest = x.abs().argmax(axis, keepdim=True)
    wanted = {
        "sum": x.sum(axis),
        "max": x.amax(axis),
        "argmin": x.argmin(axis),
        "combiner's value": x.gather(axis, farthest),
        "combiner's index": torch.arange(SIZE.value).view(x.shape).gather(axis, farthest),
        "middle axis": x.view(4, 8, 16).sum(1),
        "all": x.sum(),
    }
    check(reduce_kernel, device, x, wanted, axis)


@triton.jit
def compose(scale_a, shift_a, scale_b, shift_b):
    return scale_a * scale_b, shift_a * scale_b + shift_b


@triton.jit
def scan_kernel(out, pointer, AXIS: tl.constexpr):
    x = load_tile(pointer)
    _, forward = tl.associative_scan((x | 1, x), AXIS, compose)
    _, backward = tl.associative_scan((x | 1, x), AXIS, compose, reverse=True)
    store_all(out, (tl.cumsum(x, AXIS), forward, backward))


@pytest.mark.parametrize("axis", [0, 1])
def test_scans_keep_their_order(device, x, axis):
    def recurrence(numbers):
        states = [numbers.select(axis, 0)]
        for step in numbers.unbind(axis)[1:]:
            states.append(states[-1] * (step | 1) + step)
        return torch.stack(states, axis)

    wanted = {
        "cumsum": x.cumsum(axis),
        "forward": recurrence(x),
        "backward": recurrence(x.flip(axis)).flip(axis),
    }
    check(scan_kernel, device, x, wanted, axis)


@triton.jit
def lookup_kernel(out, pointer):
    x = load_tile(pointer)
    flat = tl.reshape(x, (SIZE,))
    counts = tl.histogram(tl.abs(flat), 16, mask=flat < 5)
    store_all(out, (tl.gather(x, x & 15, 0), tl.gather(x, x & 31, 1), counts, tl.sort(x, descending=True)))


def test_gather_histogram_and_sort(device, x):
    wanted = {
        "rows": x.gather(0, x.long() & 15),
        "columns": x.gather(1, x.long() & 31),
        "histogram": x[x < 5].abs().bincount(minlength=16),
        "sort": x.sort(descending=True).values,
    }
    check(lookup_kernel, device, x, wanted)
