"""Small kernels that each load a few of the SM's units. calibrate.py fits the rates to them."""

import itertools
from typing import Any, NamedTuple

import triton
import triton.language as tl


@triton.jit
def product(
    a, b, side, order, out, width, steps,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, GATHER: tl.constexpr, UNPACK: tl.constexpr,
    RESCALE: tl.constexpr, EPILOGUE: tl.constexpr,
):  # fmt: skip
    """Programs share the tiles of `a` along a row of the grid, and those of `b` along a column."""
    tile_row, tile_column = tl.program_id(1), tl.program_id(0)
    rows, columns = tile_row * BM + tl.arange(0, BM), tile_column * BN + tl.arange(0, BN)
    depth = tl.arange(0, BK)
    if GATHER:
        rows = tl.load(order + rows)
    acc = tl.zeros((BM, BN), tl.float32)
    for step in range(steps):
        ks = step * BK + depth
        left = tl.load(a + rows[:, None] * (steps * BK) + ks[None, :])
        if UNPACK == 4:
            right = tl.load(b + (ks[:, None] // 8) * width + columns[None, :]) >> ks[:, None] % 8 * 4 & 15
        else:
            right = tl.load(b + ks[:, None] * width + columns[None, :])
        if UNPACK:
            right = (right.to(tl.float32) * tl.load(side + step * width + columns)[None, :]).to(left.dtype)
        if RESCALE:
            acc += tl.dot(left, right) * tl.load(side + step * width + columns)[None, :]
        else:
            acc = tl.dot(left, right, acc)
    if EPILOGUE:
        acc += tl.load(side + columns)[None, :]
        acc *= tl.sigmoid(acc)
    tl.store(out + rows[:, None] * width + columns[None, :], acc.to(tl.bfloat16))


@triton.jit
def attention(
    a,
    b,
    side,
    order,
    out,
    width,
    steps,
    BM: tl.constexpr,
    BN: tl.constexpr,
    D: tl.constexpr,
    PAGED: tl.constexpr,
):
    """Eight programs share each head's keys and values."""
    program = tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)
    rows, features = program * BM + tl.arange(0, BM), tl.arange(0, D)
    queries = tl.load(a + rows[:, None] * D + features[None, :])
    peak, total = tl.full((BM,), -1e9, tl.float32), tl.zeros((BM,), tl.float32)
    acc = tl.zeros((BM, D), tl.float32)
    for step in range(steps):
        keys = (program // 8 * steps + step) * BN + tl.arange(0, BN)
        if PAGED:
            keys = tl.load(order + keys)
        at = b + keys[:, None] * 2 * D + features[None, :]
        scores = tl.dot(queries, tl.load(at).T) * 0.1
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp2(scores - higher[:, None]), tl.exp2(peak - higher)
        peak, total = higher, total * decay + tl.sum(weights, 1)
        acc = tl.dot(weights.to(tl.bfloat16), tl.load(at + D), acc * decay[:, None])
    tl.store(out + rows[:, None] * D + features[None, :], (acc / total[:, None]).to(tl.bfloat16))


@triton.jit
def chunks(a, b, side, order, out, width, steps, T: tl.constexpr, D: tl.constexpr, CARRY: tl.constexpr):
    """No two programs share a tile. With CARRY, each step stores a state that the next one needs."""
    program = tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)
    rows, features = tl.arange(0, T), tl.arange(0, D)
    scores, state = tl.zeros((T, T), tl.float32), tl.zeros((T, D), tl.float32)
    square = rows[:, None] * T + rows[None, :]
    for step in range(steps):
        chunk = program * steps + step
        at = (chunk * T + rows[:, None]) * D + features[None, :]
        if CARRY:
            tl.store(out + at, state.to(tl.bfloat16))
            mixer = tl.load(a + chunk * T * T + square)
            update = tl.load(b + at) - tl.dot(mixer, state.to(tl.bfloat16))
            state = tl.dot(mixer.T, update.to(tl.bfloat16), state * 0.5)
        else:
            scores = tl.dot(tl.load(a + at), tl.load(b + at).T, scores)
    if not CARRY:
        gate = tl.load(side + program % 64 * T + rows)
        scores = tl.where(rows[:, None] >= rows[None, :], scores * tl.exp(gate[:, None] - gate[None, :]), 0)
        at = (program * T + rows[:, None]) * D + features[None, :]
        tl.store(out + at, tl.dot(scores.to(tl.bfloat16), tl.load(b + at)).to(tl.bfloat16))


class Case(NamedTuple):
    kernel: Any
    constants: dict[str, Any]
    warps: int

    @property
    def name(self) -> str:
        return "_".join([self.kernel.__name__, *(f"{key}{int(n)}" for key, n in self.constants.items() if n)])

    def hbm_bytes(self, grid: tuple[int, int], steps: int) -> int:
        c, programs = self.constants, grid[0] * grid[1]
        if self.kernel is product:
            rows, columns, depth = grid[1] * c["BM"], grid[0] * c["BN"], steps * c["BK"]
            return 2 * rows * (depth + columns) + depth * columns * (c["UNPACK"] or 16) // 8
        if self.kernel is attention:
            return programs * c["D"] * (4 * c["BM"] + steps * c["BN"] // 2)
        return (
            programs * 2 * c["T"] * (steps * (2 * c["D"] + c["T"] * c["CARRY"]) + c["D"] * (1 - c["CARRY"]))
        )


def _products() -> list[Case]:
    plain = dict(GATHER=False, UNPACK=0, RESCALE=False, EPILOGUE=False)
    styles = [
        {},
        dict(GATHER=True),
        dict(EPILOGUE=True),
        dict(UNPACK=8),
        dict(UNPACK=4, GATHER=True),
        dict(RESCALE=True),
    ]
    tiles = [(16, 128, 128, 4), (64, 64, 32, 4), (64, 128, 64, 4), (128, 128, 64, 8), (128, 128, 32, 4)]
    cases = [*itertools.product(tiles, styles), ((128, 256, 64, 8), {}), ((128, 256, 64, 8), styles[1])]
    return [
        Case(product, dict(BM=m, BN=n, BK=k, **plain | style), warps) for (m, n, k, warps), style in cases
    ]


CASES = [
    *_products(),
    *(
        Case(attention, dict(BM=m, BN=n, D=d, PAGED=paged), warps)
        for m, n, d, warps in [(64, 32, 64, 4), (64, 64, 128, 4), (128, 64, 64, 4), (128, 64, 128, 8)]
        for paged in (False, True)
    ),
    *(
        Case(chunks, dict(T=t, D=d, CARRY=carry), warps)
        for t, d, warps in [(64, 32, 4), (64, 64, 4), (64, 128, 4), (128, 64, 8)]
        for carry in (False, True)
    ),
]

LAUNCHES = [((8, 12), 4), ((8, 12), 40), ((16, 24), 12), ((32, 48), 2), ((32, 48), 20), ((64, 96), 4)]
"""Grids, and the steps of each program."""
