"""Matrix products for the scheduling tests. Small integers make every result exact."""

import torch
import triton
import triton.language as tl

POISON = -30000.0


def ints(device, *shape, dtype=torch.float16):
    return torch.randint(-2, 3, shape, device=device).to(dtype)


def poisoned(device, *shape, dtype=torch.float32):
    return torch.full(shape, POISON, device=device, dtype=dtype)


def product(a, b):
    return a.double() @ b.double()


def assert_exact(got, wanted):
    torch.testing.assert_close(got, wanted.to(got.dtype), rtol=0, atol=0)


def remarks(kernel, topic):
    return [remark["text"] for remark in kernel.metadata.tw_remarks if remark["topic"] == topic]


def by_tma(kernel):
    """For each load that feeds a dot, and then each store of its result, whether TMA moves it."""
    return [
        text.endswith("by TMA")
        for text in remarks(kernel, "load") + remarks(kernel, "store")
        if "without" not in text
    ]


@triton.jit
def matmul_kernel(
    a,
    b,
    c,
    M,
    N,
    K,
    a_row,
    a_col,
    b_row,
    b_col,
    c_row,
    c_col,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    cols = tl.program_id(1) * BN + tl.arange(0, BN)
    depth = tl.arange(0, BK)
    a += (rows % M)[:, None] * a_row + depth[None, :] * a_col
    b += depth[:, None] * b_row + (cols % N)[None, :] * b_col
    acc = tl.zeros((BM, BN), tl.float32)
    for step in range(tl.cdiv(K, BK)):
        live = depth < K - step * BK
        acc += tl.dot(tl.load(a, live[None, :], 0.0), tl.load(b, live[:, None], 0.0))
        a += BK * a_col
        b += BK * b_row
    tl.store(
        c + rows[:, None] * c_row + cols[None, :] * c_col, acc, (rows[:, None] < M) & (cols[None, :] < N)
    )


def check_matmul(a, b, tile, c=None, **options):
    """Multiplies into a poisoned `c`, checks it, and gives the compiled kernel."""
    (M, K), N = a.shape, b.shape[1]
    c = poisoned(a.device, M, N, dtype=a.dtype) if c is None else c
    grid = (triton.cdiv(M, tile[0]), triton.cdiv(N, tile[1]))
    kernel = matmul_kernel[grid](a, b, c, M, N, K, *a.stride(), *b.stride(), *c.stride(), *tile, **options)
    assert_exact(c, product(a, b))
    return kernel
