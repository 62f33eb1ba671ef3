"""Atomics, block pointers and tensor descriptors."""

import pytest
import torch
import triton
import triton.language as tl
from torch.nn.functional import pad
from torch.testing import assert_close
from triton.tools.tensor_descriptor import TensorDescriptor

import tilewright
from tilewright._versions import triton_release

NAN = float("nan")


def assert_same(got, wanted):
    assert_close(got.cpu(), wanted.to(got.dtype), rtol=0, atol=0, equal_nan=True)


def numbered(rows, columns, dtype=torch.float32):
    return torch.arange(1, rows * columns + 1).view(rows, columns).to(dtype)


@triton.jit
def atomic_kernel(values, out, real, tickets, lock):
    r = tl.arange(0, 32)
    x = tl.load(values + tl.program_id(0) * 32 + r)
    tl.atomic_add(out + r, x, mask=x > 0)
    tl.atomic_max(out + 32 + r, x)
    tl.atomic_min(out + 64 + r, x, sem="relaxed")
    tl.atomic_or(out + 96 + r, x & 0x55, scope="sys")
    tl.atomic_xor(out + 128 + r, x)
    tl.atomic_add(real + r % 4, x.to(tl.float32))
    tl.atomic_max(real + 4 + r % 4, x.to(tl.float32))
    tl.store(tickets + 1 + tl.program_id(0), tl.atomic_add(tickets, 1))

    while tl.atomic_cas(lock, 0, 1) != 0:
        pass
    tl.store(lock + 1, tl.load(lock + 1, volatile=True) + tl.program_id(0))
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


def test_atomics(device):
    programs = 6
    x = torch.randint(-99, 100, (programs, 32), dtype=torch.int32, generator=torch.Generator().manual_seed(0))
    out, tickets, lock = (torch.zeros(n, dtype=torch.int32, device=device) for n in (160, programs + 1, 2))
    real = torch.zeros(8, device=device)
    atomic_kernel[(programs,)](x.to(device), out, real, tickets, lock)

    union, parity = torch.zeros(2, 32, dtype=torch.int32)
    for row in x:
        union, parity = union | row & 0x55, parity ^ row
    up, down = x.clamp(min=0), x.clamp(max=0)
    assert_same(out, torch.cat([up.sum(0), up.amax(0), down.amin(0), union, parity]))
    assert_same(real, torch.cat([x.view(-1, 4).sum(0), up.view(-1, 4).amax(0)]))
    assert sorted(tickets.tolist()) == list(range(programs + 1))
    assert lock.tolist() == [0, sum(range(programs))]


@triton.jit
def block_pointer_kernel(source, target, rows, columns, transposed):
    """Copies 16 x 16 blocks, starting 3 rows above the source."""
    block = tl.make_block_ptr(source, (rows, columns), (columns, 1), (-3, 0), (16, 16), (1, 0))
    if transposed:
        block = tl.make_block_ptr(source, (columns, rows), (1, columns), (-3, 0), (16, 16), (0, 1))
    out = tl.make_block_ptr(target, (30, 16), (16, 1), (0, 0), (16, 16), (1, 0))
    for _ in range(0, rows, 8):
        tl.store(out, tl.load(block, boundary_check=(0, 1), padding_option="nan"), boundary_check=(0,))
        block, out = tl.advance(block, (16, 0)), tl.advance(out, (16, 0))


@pytest.mark.skipif(triton_release() >= (3, 8), reason="Triton no longer allows it")
@pytest.mark.parametrize("transposed", [False, True])
def test_block_pointers_pass_through_control_flow(device, transposed):
    x, out = numbered(14, 11), torch.zeros(32, 16, device=device)
    block_pointer_kernel[(1,)](x.to(device), out, 14, 11, transposed)
    x = x.T if transposed else x
    padded = pad(x, (0, 16 - x.shape[1], 3, 27 - x.shape[0]), value=NAN)
    assert_same(out, pad(padded, (0, 0, 0, 2)))


@triton.jit
def host_descriptor_kernel(source, target):
    row = tl.program_id(0) * 8
    target.store([row, 0], source.load([row - 2, 0]) + source.shape[0])


@pytest.mark.parametrize(("padding", "fill"), [("zero", 0), ("nan", NAN)])
def test_host_descriptors(device, padding, fill):
    x, out = numbered(10, 12), torch.zeros(16, 16, device=device)
    source = TensorDescriptor(x.to(device), [10, 12], [12, 1], [8, 16], padding)
    host_descriptor_kernel[(2,)](source, TensorDescriptor.from_tensor(out[:15], [8, 16]))
    assert_same(out, pad(pad(x, (0, 4, 2, 3), value=fill) + 10, (0, 0, 0, 1)))


@triton.jit
def device_descriptor_kernel(x, picks, scattered, sums, greatest, rows):
    source = tl.make_tensor_descriptor(x, [rows, 16], [16, 1], [1, 16])
    tile = source.gather(tl.load(picks + tl.arange(0, 8)), 0)
    tl.make_tensor_descriptor(scattered, [rows, 16], [16, 1], [1, 16]).scatter(tile, 2 * tl.arange(0, 8), 0)
    cube = tl.make_tensor_descriptor(sums, [2, 3, 16], [48, 16, 1], [2, 4, 16])
    cube.atomic_add([0, 0, 0], tl.reshape(tile, (2, 4, 16)))
    unsigned = tl.make_tensor_descriptor(greatest.to(tl.pointer_type(tl.uint32)), [8, 16], [16, 1], [8, 16])
    unsigned.atomic_max([0, 0], (tile - 50).to(tl.uint32))


def test_device_descriptors_gather_scatter_and_reduce(device):
    x, picks = numbered(10, 16, torch.int32), torch.tensor([9, 0, 3, 3, 12, 1, 7, 2], dtype=torch.int32)
    scattered, sums, greatest = (
        torch.full(shape, 7, dtype=torch.int32, device=device) for shape in [(16, 16), (2, 3, 16), (8, 16)]
    )
    device_descriptor_kernel[(1,)](x.to(device), picks.to(device), scattered, sums, greatest, 10)

    tile = pad(x, (0, 0, 0, 3))[picks]
    wanted = torch.full((16, 16), 7)
    wanted[0:10:2] = tile[:5]
    assert_same(scattered, wanted)
    assert_same(sums, tile.view(2, 4, 16)[:, :3] + 7)
    assert_same(greatest, torch.where(tile < 50, tile - 50, (tile - 50).clamp(min=7)))


@triton.jit
def loaded_descriptor_kernel(table, out):
    base, pitch = tl.load(table).to(tl.pointer_type(tl.float16)), tl.load(table + 1).to(tl.int32)
    source = tl.make_tensor_descriptor(base, [64, 64], [pitch, 1], [64, 64])
    tl.store(out + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :], source.load([0, 0]))


def test_a_descriptor_of_loaded_values_is_known_to_be_aligned():
    with tilewright.backend("native"):
        ptx = loaded_descriptor_kernel.warmup(torch.int64, torch.float16, grid=(1,)).asm["ptx"]
    assert "ld.global.v4.b32" in ptx
    assert "ld.global.b16" not in ptx
