"""Packed weights, in the formats that servers use. Every plan gives the bits of the plain conversion."""

import re

import pytest
import torch
import triton
import triton.language as tl
from products import assert_exact, ints, poisoned, product, remarks

import tilewright
from tilewright._bench.suites.layers import int4_matmul_kernel


@triton.jit
def fields_kernel(words, zeros, scales, y, LEVELS: tl.constexpr):
    """The product with the identity shows each converted weight."""
    ks, ns = tl.arange(0, 64)[:, None], tl.arange(0, 32)[None, :]
    half: tl.constexpr = scales.dtype.element_ty
    weights = LEVELS(tl.load(words + ks * 32 + ns), tl.load(zeros + ns), tl.load(scales + ns), ks, ns, half)
    identity = (ks == tl.arange(0, 64)[None, :]).to(half)
    tl.store(y + ks * 32 + ns, tl.dot(identity, weights))


@triton.jit
def along_depth(w, z, s, ks, ns, half: tl.constexpr):
    return (((w >> ks % 8 * 4 & 15).to(tl.float32) - 8) * s.to(tl.float32)).to(half)


@triton.jit
def along_columns(w, z, s, ks, ns, half: tl.constexpr):
    shifts = (ns % 8 // 2 + ns % 2 * 4) * 4
    return ((w >> shifts & 15) - (z >> shifts & 15)).to(half) * s


@triton.jit
def two_bits_and_one(w, z, s, ks, ns, half: tl.constexpr):
    return ((w >> ks % 16 * 2 & 3) - (w >> (ks + ns) % 32 & 1)).to(half)


@triton.jit
def signed_nibbles(w, z, s, ks, ns, half: tl.constexpr):
    return ((w.to(tl.int8) >> 4).to(tl.int32) - (z & 127)).to(half) + (w << 28 >> 28).to(half)


@triton.jit
def bytes_of_either_sign(w, z, s, ks, ns, half: tl.constexpr):
    return w.to(tl.int8).to(half) - (w >> 8).to(tl.uint8).to(half) * s


@triton.jit
def bytes_with_zeros(w, z, s, ks, ns, half: tl.constexpr):
    levels = (w >> ks % 4 * 8 & 255).to(tl.float32)
    scaled = ((levels - z.to(tl.uint8).to(tl.float32)) * s.to(tl.float32)).to(half)
    return scaled + (levels - 128).to(half) + (levels - (z & 127).to(tl.float32)).to(half)


@triton.jit
def straddling_bytes(w, z, s, ks, ns, half: tl.constexpr):
    return (w >> ks % 8 * 3 & 15).to(half) + (w >> ks & 15).to(half) + (w.to(tl.int8) >> ks % 8).to(half)


@triton.jit
def wrapping_differences(w, z, s, ks, ns, half: tl.constexpr):
    return ((w.to(tl.uint8) & 15) - (z.to(tl.uint8) & 15)).to(half) + (w.to(tl.int8) - z.to(tl.int8)).to(half)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=["f16", "bf16"])
@pytest.mark.parametrize(
    "levels",
    [
        along_depth,
        along_columns,
        two_bits_and_one,
        signed_nibbles,
        bytes_of_either_sign,
        bytes_with_zeros,
        straddling_bytes,
        wrapping_differences,
    ],
    ids=lambda levels: levels.__name__,
)
def test_unpacking_rounds_as_the_conversion_does(device, levels, dtype):
    words, zeros = (torch.randint(-(2**31), 2**31, shape).int() for shape in ((64, 32), (32,)))
    scales = torch.randn(32).to(dtype)
    scales[:2] = torch.tensor([3, -5]) * torch.finfo(dtype).smallest_normal / 64
    wanted, got = poisoned("cpu", 64, 32), poisoned(device, 64, 32)
    with tilewright.backend("cpu"):
        fields_kernel[(1,)](words, zeros, scales, wanted, levels)
    kernel = fields_kernel[(1,)](words.to(device), zeros.to(device), scales.to(device), got, levels)
    assert_exact(got.cpu(), wanted)
    assert "unpacked in pairs, by bit operations" in remarks(kernel, "tile")


@triton.jit
def depth_packed_kernel(x, w, scales, y, N, K, BM: tl.constexpr):
    """A byte holds two weights of a column, and each column has a row of scales."""
    rows, cols, ks = tl.arange(0, BM), tl.program_id(0) * 64 + tl.arange(0, 64), tl.arange(0, 32)
    acc = tl.zeros((BM, 64), tl.float32)
    for step in range(K // 32):
        packed = tl.load(w + cols[None, :] * (K // 32 * 16) + step * 16 + ks[:, None] // 2)
        scale = tl.load(scales + cols[None, :] * tl.cdiv(K, 128) + (step * 32 + ks[:, None]) // 128)
        weights = ((packed >> ks[:, None] % 2 * 4 & 15).to(tl.float32) - 8) * scale.to(tl.float32)
        acc = tl.dot(tl.load(x + rows[:, None] * K + step * 32 + ks[None, :]), weights.to(tl.bfloat16), acc)
    tl.store(y + rows[:, None] * N + cols[None, :], acc)


@pytest.mark.parametrize(
    ("steps", "BM", "options"),
    [
        (12, 64, dict(tw_specialize=True)),
        (12, 16, dict(tw_specialize=False)),
        (6, 16, {}),
        (0, 16, dict(tw_specialize=False)),
    ],
    ids=str,
)
def test_weights_packed_along_the_depth(device, steps, BM, options):
    K = 32 * steps or -32
    x, y = ints(device, BM, 32 * steps, dtype=torch.bfloat16), poisoned(device, BM, 256)
    w = torch.randint(256, (256, 16 * steps), device=device, dtype=torch.uint8)
    scales = ints(device, 256, triton.cdiv(steps, 4), dtype=torch.bfloat16)
    tiling = "own-tiles:merge2@0:deepen4:transpose2:warps8"
    kernel = depth_packed_kernel[(4,)](x, w, scales, y, 256, K, BM, tw_denied=tiling, **options)
    levels = torch.stack([w & 15, w >> 4], -1).flatten(1).float() - 8
    assert_exact(y, product(x, (levels * scales.repeat_interleave(128, 1)[:, : 32 * steps]).T))
    assert "loaded into registers one iteration ahead" in remarks(kernel, "load")
    assert "from_shared %" in kernel.asm["tir"]
    assert ": 16x128xi32" in kernel.asm["tir"]
    assert "to_shared" not in kernel.asm["tir"]


@triton.jit
def column_packed_kernel(x, w, scales, y, N, K, BM: tl.constexpr, SHUFFLED: tl.constexpr):
    """A word holds the weights of eight columns."""
    rows, cols, ks = tl.arange(0, BM), tl.program_id(0) * 64 + tl.arange(0, 64), tl.arange(0, 32)
    places = tl.arange(0, 8)
    if SHUFFLED:
        places = (tl.arange(0, 4)[:, None] + tl.arange(0, 2)[None, :] * 4).reshape(8)
    shifts = tl.broadcast_to(places[None, :] * 4, (8, 8)).reshape(64)
    acc = tl.zeros((BM, 64), tl.float32)
    for k in range(0, K, 32):
        words = tl.load(w + (k + ks[:, None]) * (N // 8) + tl.program_id(0) * 8 + tl.arange(0, 8)[None, :])
        for _ in tl.static_range(3):
            words = tl.interleave(words, words)
        weights = ((words >> shifts[None, :] & 15) - 8).to(tl.float16) * tl.load(scales + k // 64 * N + cols)
        acc = tl.dot(tl.load(x + rows[:, None] * K + k + ks[None, :]), weights, acc)
    tl.store(y + rows[:, None] * N + cols[None, :], acc)


@pytest.mark.parametrize(("BM", "shuffled", "pair"), [(16, False, 1), (64, True, 2)])
def test_weights_packed_along_the_columns(device, BM, shuffled, pair):
    x, scales, y = ints(device, BM, 256), ints(device, 4, 256), poisoned(device, BM, 256)
    w = torch.randint(-(2**31), 2**31, (256, 32), device=device).int()
    tiling = "own-tiles:merge2@0:deepen2:transpose2:warps8"
    kernel = column_packed_kernel[(4,)](x, w, scales, y, 256, 256, BM, shuffled, tw_denied=tiling)
    places = torch.tensor([0, 4, 1, 5, 2, 6, 3, 7] if shuffled else range(8), device=device)
    levels = (w[:, :, None] >> 4 * places & 15).flatten(1) - 8
    assert_exact(y, product(x, levels * scales.repeat_interleave(64, 0)))
    assert f"row_pair = {pair}" in kernel.asm["tir"]
    assert "to_shared" not in kernel.asm["tir"]


def test_groups_take_turns_after_they_have_unpacked(device):
    x, scales, y = ints(device, 64, 256), ints(device, 4, 256), poisoned(device, 64, 256)
    w = torch.zeros((256, 32), device=device, dtype=torch.int32)
    tiling = "own-tiles:merge2@0:deepen2:transpose2:warps8"
    kernel = column_packed_kernel[(4,)](
        x, w, scales, y, 256, 256, 64, False, tw_denied=tiling, tw_ping_pong=True
    )
    assert_exact(y, product(x, -8 * scales.repeat_interleave(64, 0)))
    assert "the two groups take turns at the tensor cores" in remarks(kernel, "loop")


def test_transposed_sums_are_converted_once_for_their_store(device):
    x, scales = ints(device, 128, 256), ints(device, 2, 128)
    w = torch.randint(-(2**31), 2**31, (32, 128), device=device).int()
    zeros, y = torch.zeros((2, 16), device=device).int(), torch.zeros((128, 128), device=device).half()
    forced = dict(tw_specialize=True, tw_transpose=True, tw_jam=True, num_warps=8)
    sizes, strides, blocks = (128, 128, 256), (256, 128, 128, 16, 128), (128, 128, 128, 64)
    kernel = int4_matmul_kernel[(1, 1)](x, w, scales, zeros, y, *sizes, *strides, *blocks, **forced)
    levels = (w[:, None] >> 4 * torch.arange(8, device=device)[:, None] & 15).flatten(0, 1)
    assert_exact(y, product(x, levels * scales.repeat_interleave(128, 0)).half())
    assert "128x128xf16 stored by TMA" in remarks(kernel, "store")
    assert len(re.findall(r"convert_layout \S+ : 128x128xf32", kernel.asm["tir"])) <= 1
