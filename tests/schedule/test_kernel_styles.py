"""Products written in other ways, and with other work around them."""

import pytest
import torch
import triton
import triton.language as tl
from products import assert_exact, by_tma, ints, poisoned, product, remarks

import tilewright

T = tl.constexpr(128)
BK = tl.constexpr(64)


@triton.jit
def tile(base, pitch, rows, cols):
    return base + rows[:, None] * pitch + cols[None, :]


@triton.jit
def span(block, SIZE: tl.constexpr):
    return block * SIZE + tl.arange(0, SIZE)


@triton.jit
def linear_kernel(x, w, bias, residual, y, M, N, K):
    rows, cols = span(tl.program_id(0), T), span(tl.program_id(1), T)
    acc = tl.zeros((T, T), tl.float32)
    for k in range(0, K, BK):
        ks = k + tl.arange(0, BK)
        xs = tl.load(tile(x, K, rows, ks), (rows[:, None] < M) & (ks[None, :] < K), 0.0)
        ws = tl.load(tile(w, K, cols, ks), (cols[:, None] < N) & (ks[None, :] < K), 0.0)
        acc = tl.dot(xs, ws.T, acc)
    inside = (rows[:, None] < M) & (cols[None, :] < N)
    acc = tl.maximum(acc + tl.load(bias + cols, cols < N)[None, :], 0.0)
    tl.store(tile(y, N, rows, cols), acc + tl.load(tile(residual, N, rows, cols), inside), inside)


def test_an_epilogue_that_updates_its_input(device):
    M, N, K = 400, 208, 144
    x, w, bias, y = ints(device, M, K), ints(device, N, K), ints(device, N), ints(device, M, N)
    wanted = (product(x, w.T) + bias).relu() + y
    kernel = linear_kernel[(4, 2)](x, w, bias, y, y, M, N, K)
    assert_exact(y, wanted)
    assert all(by_tma(kernel))


@triton.jit
def batched_kernel(a, b, c, M, N, K, a_batch, b_batch):
    batch = tl.program_id(1).to(tl.int64)
    rows, cols = span(tl.program_id(0), T), tl.arange(0, T)
    clamped = tl.where(rows < M, rows, 0)
    acc = tl.zeros((T, T), tl.float32)
    for k in range(tl.cdiv(K, BK) - 1, -1, -1):
        ks = span(k, BK)
        xs = tl.load(tile(a + batch * a_batch, K, clamped, ks), ks[None, :] < K, 0.0)
        ws = tl.load(tile(b + batch * b_batch, N, ks, tl.minimum(cols, N - 1)), ks[:, None] < K, 0.0)
        acc += tl.dot(xs, ws)
    tl.store(tile(c + batch * M * N, N, rows, cols), acc, (rows[:, None] < M) & (cols[None, :] < N))


def test_batches_clamps_and_a_backward_loop(device, launches):
    B, M, N, K = 3, 144, 112, 80
    a, b, c = ints(device, B, M, K), ints(device, B, K, N), poisoned(device, B, M, N)
    kernel = batched_kernel[(2, B)](a, b, c, M, N, K, M * K, K * N)
    assert_exact(c, product(a, b))
    assert by_tma(kernel) == [True] * 3
    assert launches()[0]["variant"] == "default"


@triton.jit
def gated_kernel(x, gate, up, y, K):
    rows, cols = span(tl.program_id(0), T), tl.arange(0, 64)
    g, u = tl.zeros((T, 64), tl.float32), tl.zeros((T, 64), tl.float32)
    for k in range(0, K, BK):
        ks = k + tl.arange(0, BK)
        xs = tl.load(tile(x, K, rows, ks))
        g = tl.dot(xs, tl.load(tile(gate, 64, ks, cols)), g)
        u = tl.dot(xs, tl.load(tile(up, 64, ks, cols)), u)
    tl.store(tile(y, 64, rows, cols), tl.where(g > 0, u, 0.0))


def test_two_dots_share_an_operand(device):
    x, gate, up, y = (
        ints(device, 512, 640),
        ints(device, 640, 64),
        ints(device, 640, 64),
        poisoned(device, 512, 64),
    )
    kernel = gated_kernel[(4,)](x, gate, up, y, 640)
    assert_exact(y, torch.where(product(x, gate) > 0, product(x, up), 0))
    assert by_tma(kernel) == [True] * 4
    assert "dot_wait {pending = 2}" in kernel.asm["tir"]


@triton.jit
def chain_kernel(x, w, y, blocks, K):
    """Block i of y is block i of x times w, in a loop that the user made persistent."""
    cols = tl.arange(0, T)
    for block in range(tl.program_id(0), blocks, tl.num_programs(0)):
        acc = tl.zeros((T, T), tl.float32)
        for k in range(0, K, BK):
            ks = k + tl.arange(0, BK)
            acc += tl.dot(tl.load(tile(x, K, span(block, T), ks)), tl.load(tile(w, T, ks, cols)))
        tl.store(tile(y, T, span(block, T), cols), acc)


def test_prefetch_across_a_store_needs_separate_storage(device, launches):
    x, w, y = (
        ints(device, 5 * 128, 128),
        torch.eye(128, device=device).half().roll(1, 0),
        poisoned(device, 5 * 128, 128).half(),
    )
    chain_kernel[(2,)](x, w, y, 5, 128)
    assert_exact(y, product(x, w))

    # Now each block's result is the next block's input.
    chain_kernel[(1,)](x, w, x[128:], 4, 128)
    for block in range(4):
        assert_exact(x[128 * block + 128 :][:128], product(x[128 * block :][:128], w))
    assert [launch["variant"] for launch in launches()] == ["default", "without:disjoint"]


@triton.jit
def two_jobs_kernel(x, w, y, first_job, K):
    program = tl.program_id(0)
    if program >= first_job:
        rows, cols = span(program - first_job, T), tl.arange(0, T)
        acc = tl.zeros((T, T), tl.float32)
        for k in range(0, K, BK):
            ks = k + tl.arange(0, BK)
            acc += tl.dot(tl.load(tile(x, K, rows, ks)), tl.load(tile(w, T, ks, cols)))
        tl.store(tile(y, T, rows, cols), acc)


def test_guards_know_which_programs_take_a_branch(device, launches):
    x, w, y = ints(device, 256, 128), ints(device, 128, 128), poisoned(device, 256, 128)
    two_jobs_kernel[(5,)](x, w, y, 3, 128)
    assert_exact(y, product(x, w))
    assert launches()[0]["variant"] == "default"


@triton.jit
def row_order_kernel(x, w, y, visits, tiles, width, K):
    """A flat grid in row order, with programs to spare at its end."""
    program = tl.program_id(0)
    i, j = program // width, program % width
    r, ks = tl.arange(0, 64), tl.arange(0, BK)
    acc = tl.zeros((64, 64), tl.float32)
    for k in range(0, K, BK):
        acc += tl.dot(tl.load(tile(x, K, span(i, 64), k + ks)), tl.load(tile(w, K, span(j, 64), k + ks)).T)
    tl.store(tile(y, 64 * width, span(i, 64), span(j, 64)), acc, program < tiles)
    tl.store(visits + program, tl.sum(r) + tl.load(visits + program))


@pytest.mark.parametrize("width", [3, 19])
def test_another_order_still_runs_each_program_once(device, width):
    x, w, y = ints(device, 192, 64), ints(device, 64 * width, 64), poisoned(device, 128, 64 * width)
    visits = torch.zeros(2 * width + 2, dtype=torch.int32, device=device)
    kernel = row_order_kernel[(len(visits),)](x, w, y, visits, 2 * width, width, 64, tw_specialize=True)
    assert_exact(y, product(x[:128], w.T))
    assert (visits == 2016).all()
    assert any("in bands" in text for text in remarks(kernel, "grid"))


@triton.jit
def two_stores_kernel(a, b, c, keep):
    r, ks = tl.arange(0, T), tl.arange(0, BK)
    acc = tl.dot(tl.load(tile(a, BK, r, ks)), tl.load(tile(b, T, ks, r)))
    tl.store(tile(c, T, r, r), acc)
    tl.store(tile(c, T, r, r).T, -1.0, (r >= keep)[None, :])
    tl.store(c + T * T + r, tl.load(c + r * (T + 1)))


def test_accesses_after_a_tma_store_see_it(device):
    a, b, c = ints(device, 128, 64), ints(device, 64, 128), poisoned(device, 129, 128)
    kernel = two_stores_kernel[(1,)](a, b, c, 100, tw_specialize=True)
    wanted = product(a, b)
    wanted[100:] = -1
    assert_exact(c, torch.cat([wanted, wanted.diag()[None]]))
    assert by_tma(kernel) == [True] * 3


@triton.jit
def spare_rows_kernel(a, b, c, spare, M, T):
    m, n, k = tl.program_id(0) * 128 + tl.arange(0, 128), tl.arange(0, 128), tl.arange(0, 64)
    for t in range(T):
        right = tl.load(b + t * 8192 + k[:, None] * 128 + n[None, :])
        result = tl.dot(tl.load(a + m[:, None] * 64 + k[None, :]), right)
        rows = tl.where(m < M, m, tl.load(spare + t * 128 + tl.arange(0, 128)))
        tl.store(c + t * 16384 + rows[:, None] * 128 + n[None, :], result.to(tl.float16))


def test_raising_a_store_may_remove_the_last_use_of_a_load(device):
    a, b, c = ints(device, 128, 64), ints(device, 2, 64, 128), poisoned(device, 2, 128, 128).half()
    spare = torch.zeros(256, dtype=torch.int32, device=device)
    kernel = spare_rows_kernel[(1,)](a, b, c, spare, 128, 2, tw_tma=True)
    assert by_tma(kernel) == [True, True, True]
    assert_exact(c, product(a, b))


@triton.jit
def decorated_kernel(a, b, c, K, EXTRA: tl.constexpr):
    rows, columns, depth = tl.program_id(0) * T + tl.arange(0, T), tl.arange(0, T), tl.arange(0, BK)
    acc = tl.zeros((T, T), tl.float32)
    for k in range(0, K, BK):
        if EXTRA == "wait" or EXTRA == "wait and signal":
            tl.extra.cuda.gdc_wait()
        left = tl.load(a + rows[:, None] * K + k + depth[None, :])
        acc = tl.dot(left, tl.load(b + (k + depth[:, None]) * T + columns[None, :]), acc)
    if EXTRA == "wait and signal":
        tl.extra.cuda.gdc_launch_dependents()
    if EXTRA == "local register":
        code: tl.constexpr = "{ .reg .f32 %t<2>; mov.f32 %t1, $1; mov.f32 $0, %t1; }"
        acc = tl.inline_asm_elementwise(code, "=f,f", [acc], tl.float32, True, 1)
    if EXTRA == "thread id":
        code: tl.constexpr = "{ .reg .u32 %t; mov.u32 %t, %tid.x; mov.f32 $0, $1; }"
        acc = tl.inline_asm_elementwise(code, "=f,f", [acc], tl.float32, True, 1)
    if EXTRA == "barrier":
        acc = tl.inline_asm_elementwise("bar.sync 0; mov.f32 $0, $1;", "=f,f", [acc], tl.float32, True, 1)
    tl.store(c + rows[:, None] * T + columns[None, :], acc)


def test_asm_that_waits_for_its_block_has_no_producer_to_wait_for():
    arguments = (torch.float16, torch.float16, torch.float32, 192, "barrier")
    with tilewright.backend("native"):
        kernel = decorated_kernel.warmup(*arguments, grid=(3,))
    assert any("a block of its own" in text for text in remarks(kernel, "roles"))


@pytest.mark.parametrize("extra", ["wait", "wait and signal", "local register", "thread id"])
def test_only_asm_that_sees_the_hardware_costs_a_product_its_roles(device, extra):
    a, b, c = ints(device, 384, 192), ints(device, 192, 128), poisoned(device, 384, 128)
    kernel = decorated_kernel[(3,)](a, b, c, 192, extra, launch_pdl="wait" in extra)
    assert_exact(c, product(a, b))
    assert ("bulk_load" in kernel.asm["cuda"]) == (extra != "thread id")
    assert kernel.asm["tir"].count("grid_wait") == (2 if "wait" in extra else 0), "one in each role"
    assert kernel.metadata.tw_plan["persistent"] == (extra in ("wait", "local register"))


@pytest.mark.parametrize("K", [128, 192])
def test_a_ring_is_no_deeper_than_its_loop_is_long(device, K):
    a, b, c = ints(device, 128, K), ints(device, K, 128), poisoned(device, 128, 128)
    kernel = decorated_kernel[(1,)](a, b, c, tl.constexpr(K), "", num_stages=4, tw_specialize=False)
    assert_exact(c, product(a, b))
    assert f"ring: {K // 64} slots" in kernel.metadata.tw_schedule


@triton.jit
def backwards_kernel(x, w, y, M, K):
    rows, cols = span(tl.num_programs(0) - 1 - tl.program_id(0), T), tl.arange(0, T)
    acc = tl.zeros((T, T), tl.float32)
    for k in range(0, K, BK):
        ks = k + tl.arange(0, BK)
        acc += tl.dot(tl.load(tile(x, K, rows, ks), (rows < M)[:, None], 0.0), tl.load(tile(w, T, ks, cols)))
    tl.store(tile(y, T, rows, cols), acc, (rows < M)[:, None])


def test_tiles_in_reverse_order_keep_their_maps_inside_their_tensors(device, launches):
    """The simulator faults on a box wholly past the last row, if its map starts before the tensor."""
    x, w, y = ints(device, 144, 128), ints(device, 128, 128), poisoned(device, 144, 128)
    kernel = backwards_kernel[(2,)](x, w, y, 144, 128, tw_specialize=True)
    assert_exact(y, product(x, w))
    assert by_tma(kernel) == [True] * 3
    assert [launch["variant"] for launch in launches()] == ["default"]
