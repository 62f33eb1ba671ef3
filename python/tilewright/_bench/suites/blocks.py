"""Triton's block pointers, or two-dimensional stand-ins for them in a release that has none."""

import triton
import triton.language as tl

from tilewright._versions import has_block_pointers


@triton.jit
def _make_block_ptr(base, shape, strides, offsets, block_shape, order):
    rows = (offsets[0] + tl.arange(0, block_shape[0]).to(tl.int64))[:, None]
    columns = (offsets[1] + tl.arange(0, block_shape[1]).to(tl.int64))[None, :]
    # A constant could not be carried through a loop.
    sizes = tl.cast(shape[0], tl.int64), tl.cast(shape[1], tl.int64)
    return base, sizes, (tl.cast(strides[0], tl.int64), tl.cast(strides[1], tl.int64)), (rows, columns)


@triton.jit
def _advance(block, offsets):
    base, shape, strides, at = block
    return base, shape, strides, (at[0] + offsets[0], at[1] + offsets[1])


@triton.jit
def _addresses(block, boundary_check):
    base, shape, strides, at = block
    pointers = base + at[0] * strides[0] + at[1] * strides[1]
    inside = tl.full(pointers.shape, True, tl.int1)
    for i in tl.static_range(len(boundary_check)):
        inside &= (at[boundary_check[i]] >= 0) & (at[boundary_check[i]] < shape[boundary_check[i]])
    return pointers, inside


@triton.jit
def _load(block, boundary_check, padding_option: tl.constexpr):
    tl.static_assert(padding_option == "zero")
    pointers, inside = _addresses(block, boundary_check)
    return tl.load(pointers, inside, 0.0)


@triton.jit
def _store(block, value, boundary_check):
    pointers, inside = _addresses(block, boundary_check)
    tl.store(pointers, value, inside)


make_block_ptr, advance, load, store = (
    (tl.make_block_ptr, tl.advance, tl.load, tl.store)
    if has_block_pointers()
    else (_make_block_ptr, _advance, _load, _store)
)
