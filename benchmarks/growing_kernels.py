"""Kernels that grow with N, each in one way. They are only compiled, never run."""

import triton
import triton.language as tl


@triton.jit
def arithmetic(x, y, out, n, N: tl.constexpr):
    at = tl.program_id(0) * 512 + tl.arange(0, 512)
    value, other = tl.load(x + at, at < n).to(tl.float32), tl.load(y + at, at < n).to(tl.float32)
    for i in tl.static_range(N):
        value = tl.maximum(value * other + i, other)
    tl.store(out + at, value, at < n)


@triton.jit
def square(base, n):
    return base + tl.arange(0, 128)[:, None] * n + tl.arange(0, 128)[None, :]


@triton.jit
def product(x, y, n, sums):
    for k in range(0, n, 128):
        sums = tl.dot(tl.load(square(x + k, n)), tl.load(square(y + k * n, n)), sums)
    return sums


@triton.jit
def index_chain(x, y, out, n, N: tl.constexpr):
    row = tl.program_id(0)
    for i in tl.static_range(N):
        row = (row * 3 + i) % n
    sums = product(x + row * n, y, n, tl.zeros((128, 128), tl.float32))
    tl.store(square(out + row * n, n), sums)


@triton.jit
def copy_rows(x, out, n, N: tl.constexpr):
    at = tl.arange(0, 512)
    x, out = x + at, out + at
    for _ in tl.static_range(N):
        tl.store(out, tl.load(x, at < n) * 2, at < n)
        x, out = x + n, out + n


@triton.jit
def loads_and_stores(x, y, out, n, N: tl.constexpr):
    copy_rows(x, out, n, N)


@triton.jit
def accesses_in_a_loop(x, y, out, n, N: tl.constexpr):
    for row in tl.range(n, num_stages=3):
        copy_rows(x + row * 16, out + row * 16, n, N)


@triton.jit
def loads_in_a_loop(x, y, out, n, N: tl.constexpr):
    at = tl.arange(0, 256)
    total = tl.zeros((256,), tl.float32)
    for row in tl.range(n, num_stages=2):
        for i in tl.static_range(N):
            total += tl.load(x + (row * N + i) * n + at)
    tl.store(out + at, total)


@triton.jit
def matrices(x, y, out, n, N: tl.constexpr):
    x, out = square(x, n), square(out, n)
    for _ in tl.static_range(N):
        tl.store(out, tl.load(x).T)
        x, out = x + 128, out + 128


@triton.jit
def reductions(x, y, out, n, N: tl.constexpr):
    tile = tl.load(square(x, n)).to(tl.float32)
    for i in tl.static_range(N):
        tile -= tl.max(tile, i % 2, keep_dims=True)
    tl.store(square(out, n), tile)


@triton.jit
def branches(x, y, out, n, N: tl.constexpr):
    at = tl.arange(0, 512)
    total = tl.zeros((512,), tl.float32)
    for i in tl.static_range(N):
        if n > i:
            total += tl.load(x + i * n + at)
    tl.store(out + at, total)


@triton.jit
def loops(x, y, out, n, N: tl.constexpr):
    at = tl.arange(0, 512)
    total = tl.zeros((512,), tl.float32)
    for i in tl.static_range(N):
        for k in range(0, n, 512):
            total = total * 0.5 + tl.load(x + i * n + k + at, k + at < n)
        tl.store(out + i * 512 + at, total)


@triton.jit
def nested_loops(x, y, out, n, N: tl.constexpr):
    at = tl.arange(0, 512)
    for _ in range(n):
        tl.store(out + at, tl.load(x + at))
        if N > 1:
            nested_loops(x, y, out, n, N - 1)
        x += n


@triton.jit
def carried_values(x, y, out, n, N: tl.constexpr):
    at = tl.arange(0, 128)
    window = ()
    for i in tl.static_range(N):
        window += (tl.load(y + i * n + at),)
    for k in range(n):
        window = window[1:] + (tl.load(x + k * n + at) + window[0],)  # noqa: RUF005 (Triton has no `*`)
    for i in tl.static_range(N):
        tl.store(out + i * n + at, window[i])


@triton.jit
def chained_dots(x, y, out, n, N: tl.constexpr):
    tile = tl.load(square(x, n))
    for i in tl.static_range(N):
        tile = tl.dot(tile, tl.load(square(y + i * 128, n))).to(tl.float16)
    tl.store(square(out, n), tile)


@triton.jit
def dots_in_a_loop(x, y, out, n, N: tl.constexpr):
    sums = tl.zeros((128, 128), tl.float32)
    for k in range(0, n, 128):
        a, b = tl.load(square(x + k, n)), tl.load(square(y + k * n, n))
        for _ in tl.static_range(N):
            a = tl.dot(a, b).to(tl.float16)
        sums = tl.dot(a, b, sums)
    tl.store(square(out, n), sums)


@triton.jit
def unrolled_product(x, y, out, n, N: tl.constexpr):
    sums = tl.zeros((128, 128), tl.float32)
    for k in range(0, n, 128 * N):
        a, b = square(x + k, n), square(y + k * n, n)
        for _ in tl.static_range(N):
            sums = tl.dot(tl.load(a), tl.load(b), sums)
            a, b = a + 128, b + 128 * n
    tl.store(square(out, n), sums)


@triton.jit
def loops_of_dots(x, y, out, n, N: tl.constexpr):
    for i in tl.static_range(N):
        sums = product(x + i * 128 * n, y, n, tl.zeros((128, 128), tl.float32))
        tl.store(square(out + i * 128 * n, n), sums)


# Each with a usual N.
KERNELS = {
    arithmetic: 100,
    index_chain: 50,
    loads_and_stores: 32,
    accesses_in_a_loop: 32,
    loads_in_a_loop: 16,
    matrices: 16,
    reductions: 16,
    branches: 24,
    loops: 12,
    nested_loops: 2,
    carried_values: 16,
    chained_dots: 8,
    dots_in_a_loop: 8,
    unrolled_product: 8,
    loops_of_dots: 6,
}
