"""The demo's kernel: a matrix product as people ordinarily write it, with tensors of pointers."""

import triton
import triton.language as tl


@triton.jit
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    M: tl.tensor,
    N: tl.tensor,
    K: tl.tensor,
    a_pitch: tl.tensor,
    b_pitch: tl.tensor,
    c_pitch: tl.tensor,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
) -> None:
    # Walk the output in bands of 8 tile rows, so that neighbours share their inputs in L2.
    band_size = 8 * tl.cdiv(N, BN)
    top = tl.program_id(0) // band_size * 8
    height = tl.minimum(tl.cdiv(M, BM) - top, 8)
    place = tl.program_id(0) % band_size
    rows = (top + place % height) * BM + tl.arange(0, BM)
    cols = place // height * BN + tl.arange(0, BN)
    depth = tl.arange(0, BK)

    a += (rows % M)[:, None] * a_pitch + depth[None, :]
    b += depth[:, None] * b_pitch + (cols % N)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for step in range(tl.cdiv(K, BK)):
        live = depth < K - step * BK
        lhs = tl.load(a, mask=live[None, :], other=0.0)
        rhs = tl.load(b, mask=live[:, None], other=0.0)
        total = tl.dot(lhs, rhs, total)
        a += BK
        b += BK * b_pitch
    inside = (rows[:, None] < M) & (cols[None, :] < N)
    tl.store(c + rows[:, None] * c_pitch + cols[None, :], total, mask=inside)
