"""Dots on tcgen05 for sm_100, and a producer beside mma.sync for sm_120."""

import pytest
import torch
import triton
import triton.language as tl
from products import assert_exact, by_tma, ints, matmul_kernel, poisoned, product, remarks
from triton.compiler import compiler

import tilewright
from tilewright import _C
from tilewright._bench.suites import yardstick


@pytest.fixture
def target(request, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_TARGET", request.param)
    # Triton remembers the first target's shared memory.
    monkeypatch.setattr(compiler, "max_shared_mem", compiler.max_shared_mem.__wrapped__)
    torch.manual_seed(0)
    with tilewright.backend("sim"):
        yield request.param


def on(*targets):
    return pytest.mark.parametrize("target", targets, indirect=True)


def multiply(M, N, K, tile, device="cpu", dtype=torch.float16, **options):
    """With a kernel of its own, because one remembers its first target."""
    a, b = ints(device, M, max(K, 16), dtype=dtype)[:, :K], ints(device, K, N, dtype=dtype)
    c = poisoned(device, M, N)
    arguments = (a, b, c, M, N, K, *a.stride(), N, 1, *c.stride(), *tile)
    kernel = triton.jit(matmul_kernel.fn)[triton.cdiv(M, tile[0]), triton.cdiv(N, tile[1])](
        *arguments, **options
    )
    assert_exact(c, product(a, b))
    return kernel


@on("sm_100")
@pytest.mark.parametrize(
    ("tile", "options", "columns"),
    [
        ((128, 256, 32), dict(tw_specialize=True, tw_issuer=False, num_warps=8), 256),
        ((256, 64, 32), dict(tw_specialize=True, tw_multicast=True), 128),
        ((128, 32, 32), dict(tw_specialize=False, num_stages=2), 32),
        ((64, 16, 32), dict(tw_specialize=False, tw_overlap=False), 32),
    ],
    ids=str,
)
def test_a_product_stays_in_tensor_memory(target, tile, options, columns, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_SIM_SEED", str(tile[1]))
    kernel = multiply(5 * tile[0] + 16, tile[1], 208, tile, tw_wgmma=True, **options)
    assert "tcgen05" in remarks(kernel, "dot")
    assert f"tensor memory: {columns} columns\ncolumns 0-" in kernel.metadata.tw_schedule
    assert all(by_tma(kernel)) == options["tw_specialize"]


def biased_kernel(a, b, bias, c, lengths):
    side, program = tl.arange(0, 64), tl.program_id(0)
    at = side[:, None] * 64 + side[None, :]
    acc = tl.load(bias + at)
    for step in range(tl.load(lengths + program)):
        acc = tl.dot(tl.load(a + step * 4096 + at), tl.load(b + step * 4096 + at), acc)
    tl.store(c + program * 4096 + at, acc)


@on("sm_100")
@pytest.mark.parametrize("roles", [False, True])
def test_a_loop_that_may_not_run_keeps_its_first_sum(target, roles):
    a, b, bias = ints("cpu", 6, 64, 64), ints("cpu", 6, 64, 64), ints("cpu", 64, 64, dtype=torch.float32)
    lengths, c = torch.tensor([0, 6, 0, 0, 1, 3, 0, 2, 0], dtype=torch.int32), poisoned("cpu", 9, 64, 64)
    triton.jit(biased_kernel)[(9,)](a, b, bias, c, lengths, tw_wgmma=True, tw_specialize=roles)
    assert_exact(c, torch.stack([bias + product(a[:n], b[:n]).sum(0) for n in lengths]))


def mixed_kernel(a, b, c, steps):
    side = tl.arange(0, 64)
    at = side[:, None] * 64 + side[None, :]
    acc = tl.zeros((64, 64), tl.float32)
    for step in range(steps):
        acc = tl.dot(tl.load(a + step * 4096 + at), tl.load(a + step * 4096 + at), acc)
        acc = tl.dot(tl.load(b + step * 4096 + at), tl.load(b + step * 4096 + at), acc)
    tl.store(c + at, acc)


@on("sm_103")
def test_products_of_two_kinds_wait_for_each_other(target):
    a, b, c = ints("cpu", 3, 64, 64), ints("cpu", 3, 64, 64, dtype=torch.float32), poisoned("cpu", 64, 64)
    triton.jit(mixed_kernel)[(1,)](a, b, c, 3, tw_wgmma=True)
    assert_exact(c, (product(a, a) + product(b, b)).sum(0))


@on("sm_100")
@pytest.mark.parametrize(
    ("tile", "options", "reason"),
    [
        ((64, 32, 32), dict(num_warps=8, tw_specialize=False), "8 warps need 128 rows"),
        ((128, 32, 32), dict(num_warps=16, tw_specialize=False), "it takes 4 or 8 warps"),
        ((512, 256, 16), dict(num_warps=8), "it would need column 1024 of tensor memory"),
    ],
)
def test_what_tcgen05_cannot_take_is_declined_with_its_reason(target, tile, options, reason):
    with pytest.raises(tilewright.UserError, match=f"tw_wgmma=True cannot be met, because {reason}"):
        multiply(64, 32, 32, tile, tw_wgmma=True, **options)


@on("sm_100")
@pytest.mark.parametrize(
    ("tile", "options", "producer", "columns"),
    [
        ((128, 256, 32), {}, 2, "0-511: 2 slots of 128x256xf32"),
        ((256, 256, 16), {}, 2, "0-511: 1 slot of 256x256xf32"),
        ((64, 32, 32), dict(tw_tma=False), 4, "0-63: 2 slots of 64x32xf32"),
    ],
    ids=str,
)
def test_an_issuer_sums_the_next_tile_beside_the_epilogue(target, tile, options, producer, columns):
    kernel = multiply(4 * tile[0] + 16, tile[1], 80, tile, tw_issuer=True, **options)
    schedule = kernel.metadata.tw_schedule
    assert schedule.startswith(f"producer: {producer} warps") and f"issuer: {producer} warps" in schedule
    assert f"columns {columns}, the accumulator" in schedule
    assert "commits" not in kernel.asm["cuda"].split("TW_KERNEL(")[-1]


def skipping_kernel(a, b, c, lengths):
    side, program = tl.arange(0, 64), tl.program_id(0)
    at = side[:, None] * 64 + side[None, :]
    length = tl.load(lengths + program)
    acc = tl.zeros((64, 64), tl.float32)
    for step in range(length):
        if step != program % 2:
            acc = tl.dot(tl.load(a + step * 4096 + at), tl.load(b + step * 4096 + at), acc)
    while length > 3:
        length -= 1
        acc = tl.dot(tl.load(b + length * 4096 + at), tl.load(a + length * 4096 + at), acc)
    tl.store(c + program * 4096 + at, acc)


@on("sm_100")
def test_an_issuer_follows_loops_and_branches_that_may_have_no_dot(target):
    a, b, c = ints("cpu", 6, 64, 64), ints("cpu", 6, 64, 64), poisoned("cpu", 8, 64, 64)
    lengths = torch.tensor([6, 0, 1, 1, 0, 5, 2, 0], dtype=torch.int32)
    kernel = triton.jit(skipping_kernel)[(8,)](a, b, c, lengths, tw_issuer=True)
    assert sum("issues this dot" in text for text in remarks(kernel, "roles")) == 2
    for program, n in enumerate(lengths.tolist()):
        steps = [step for step in range(n) if step != program % 2]
        assert_exact(c[program], product(a[steps], b[steps]).sum(0) + product(b[3:n], a[3:n]).sum(0))


def chained_kernel(q, k, v, c, steps):
    side, program = tl.arange(0, 64), tl.program_id(0)
    at = side[:, None] * 64 + side[None, :]
    queries, acc = tl.load(q + program * 4096 + at), tl.zeros((64, 64), tl.float32)
    for step in range(steps):
        scores = tl.dot(queries, tl.load(k + step * 4096 + at).T)
        acc = tl.dot(tl.maximum(scores, 0).to(tl.float16), tl.load(v + step * 4096 + at), acc)
    tl.store(c + program * 4096 + at, acc)


@on("sm_100")
def test_the_consumers_keep_the_dots_that_need_their_operands(target):
    (q, k, v), c = ints("cpu", 3, 5, 64, 64), poisoned("cpu", 5, 64, 64)
    kernel = triton.jit(chained_kernel)[(5,)](q, k, v, c, 5, tw_issuer=True)
    assert_exact(c, (product(q[:, None], k.mT).relu() @ v.double()).sum(1))
    assert (
        "2 slots of 64x64xf32" in kernel.metadata.tw_schedule
        and "first operand" in kernel.metadata.tw_schedule
    )


@on("sm_100")
def test_a_sum_that_starts_in_registers_has_no_issuer(target):
    a, bias = ints("cpu", 64, 64), ints("cpu", 64, 64, dtype=torch.float32)
    with pytest.raises(tilewright.UserError, match="tw_issuer=True cannot be met, because each dot needs"):
        triton.jit(biased_kernel)[(1,)](a, a, bias, bias.clone(), torch.ones(1).int(), tw_issuer=True)


def for_sm_100(issuer=None, pair=None):
    options = _C.NativeOptions()
    options.sm, options.num_warps, options.issuer, options.pair = 100, 8, issuer, pair
    return options


def tile_ir(name):
    """Of a product of the yardstick, in tiles of 128x256x64."""
    workload = yardstick.CASES[name].workload(small=True, device="cpu")
    with tilewright.backend("cpu"):
        return workload.launch(**workload.configs[0]).asm["tir"]


@pytest.mark.parametrize("name", ["matmul_4k", "matmul_descriptors"])
def test_a_large_product_gets_an_issuer_by_its_price(name):
    assert "issuer: 2 warps" in _C.compile_native(tile_ir(name), "k", for_sm_100()).schedule


def test_a_pair_brings_the_plain_product_to_nine_tenths_of_the_tensor_cores_rate():
    """By the model. A step takes 512 cycles of them, and 96 bytes from L2 for each, or 64 in a pair."""
    a = torch.empty(16, dtype=torch.bfloat16)
    with tilewright.backend("cpu"):
        kernel = matmul_kernel.warmup(a, a, a, *[8192] * 4, 1, 8192, 1, 8192, 1, 128, 256, 64, grid=(1,))
    waves, trips, rates = 28, 128, _C.target_of(100).rates

    def share(**options):
        plan = _C.PricedPlan(kernel.asm["tir"], for_sm_100(**options))
        return waves * trips * 512 / plan.cycles(rates, 148 * waves, trips, 0)

    assert 0.5 < share(issuer=True) < rates.l2_bytes / 96
    assert 0.9 < share(pair=True) < 1


@on("sm_100")
@pytest.mark.parametrize(
    ("tile", "dtype", "seed"),
    [
        ((128, 256, 32), torch.float16, 1),
        ((256, 32, 16), torch.bfloat16, 2),
        ((128, 64, 32), torch.float16, 3),
    ],
    ids=str,
)
def test_two_blocks_share_their_dots(target, tile, dtype, seed, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_SIM_SEED", str(seed))
    monkeypatch.setenv("TILEWRIGHT_SIM_PTX", str(seed % 2))
    # The second block of a pair has 16 rows, and the last half of the columns does not exist.
    kernel = multiply(3 * tile[0] + 16, 5 * tile[1] // 2, 80, tile, dtype=dtype, tw_pair=True)
    assert "in pairs that share their dots" in kernel.metadata.tw_schedule
    assert f"{tile[0]}x{tile[2]}" in kernel.metadata.tw_schedule
    assert f" + {tile[2]}x{tile[1] // 2}x" in kernel.metadata.tw_schedule


@on("sm_100")
def test_a_banded_grid_is_lined_up_for_pairs_and_an_odd_one_does_without(target, launches):
    kernel = triton.jit(yardstick.matmuls.matmul_kernel.fn)
    for rows in (512, 384):
        a, b, c = ints("cpu", rows, 64), ints("cpu", 64, 512), poisoned("cpu", rows, 512, dtype=torch.float16)
        strides = (*a.stride(), *b.stride(), *c.stride())
        compiled = kernel[(rows // 64,)](
            a, b, c, rows, 512, 64, *strides, BM=128, BN=256, BK=64, num_warps=8, tw_shape_classes=False
        )
        assert_exact(c, product(a, b))
    assert any("lines its programs up" in text for text in remarks(compiled, "grid"))
    assert ["pairs" in launch["variant"] for launch in launches()] == [False, True]


@on("sm_100")
def test_programs_with_their_own_second_factors_cannot_pair(target):
    q, c = ints("cpu", 2, 128, 64), poisoned("cpu", 2, 128, 128)

    @triton.jit
    def squares(a, c):
        rows, side = tl.program_id(0) * 128 + tl.arange(0, 128)[:, None], tl.arange(0, 64)[None, :]
        first, second = tl.load(a + rows * 64 + side), tl.load(a + rows.T * 64 + side.T)
        tl.store(c + rows * 128 + tl.arange(0, 128)[None, :], tl.dot(first, second))

    with pytest.raises(tilewright.UserError, match=r"tw_pair=True cannot be met.*another second factor"):
        squares[(2,)](q, c, tw_pair=True)


@on("sm_103")
@pytest.mark.parametrize(("seed", "takes_over"), [(0, True), (1, True), (2, True), (0, False)])
def test_a_block_takes_over_those_that_have_not_started(target, seed, takes_over, monkeypatch):
    """Under seed 1 the GPU refuses at times, and under seed 2 the launch leaves SMs free."""
    monkeypatch.setenv("TILEWRIGHT_SIM_SEED", str(seed))
    monkeypatch.setenv("TILEWRIGHT_SIM_PTX", "1")
    kernel = multiply(1000, 48, 48, (64, 32, 32), tw_specialize=True, tw_launch_control=takes_over)
    assert (b"try_cancel" in kernel.asm["cubin"]) == takes_over


@on("sm_100")
@pytest.mark.parametrize("name", ["attention_4k", "attention_4k_causal"])
@pytest.mark.parametrize("correction", [True, False])
def test_attention_falls_into_an_issuer_a_softmax_and_a_correction(target, name, correction, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_SIM_PTX", "1")
    for attribute, kernel in list(vars(yardstick.attention).items()):
        if isinstance(kernel, triton.JITFunction):
            monkeypatch.setattr(yardstick.attention, attribute, triton.jit(kernel.fn))
    workload = yardstick.CASES[name].workload(small=True, device="cpu")
    config = dict(BM=128, BN=128, num_warps=8, tw_issue_all=True, tw_correction=correction)
    assert workload.error(config, "sim") <= workload.tolerance
    kernel = workload.launch(**config)
    assert ("correction: 4 warps" in kernel.metadata.tw_schedule) == correction
    assert "2 slots of 128x128xbf16, the first operand" in kernel.metadata.tw_schedule
    assert any("starts the next iteration's first dot" in text for text in remarks(kernel, "loop"))


@on("sm_100")
def test_an_issuer_of_all_dots_takes_computed_factors_and_first_sums(target):
    (q, k, v), c = ints("cpu", 3, 5, 64, 64), poisoned("cpu", 5, 64, 64)
    kernel = triton.jit(chained_kernel)[(5,)](q, k, v, c, 5, tw_issue_all=True)
    assert_exact(c, (product(q[:, None], k.mT).relu() @ v.double()).sum(1))
    assert "commits" not in kernel.asm["cuda"].split("TW_KERNEL(")[-1]

    bias, lengths = ints("cpu", 64, 64, dtype=torch.float32), torch.tensor([0, 5, 1, 0, 2], dtype=torch.int32)
    triton.jit(biased_kernel)[(5,)](q, k, bias, c, lengths, tw_issue_all=True)
    assert_exact(c, torch.stack([bias + product(q[:n], k[:n]).sum(0) for n in lengths]))
    with pytest.raises(tilewright.UserError, match="the consumers would have nothing left to do"):
        triton.jit(biased_kernel)[(5,)](q, k, bias, c, lengths, tw_correction=True)


@on("sm_120", "sm_121")
def test_sm_120_has_a_producer_and_tma_in_99_kb(target):
    kernel = multiply(400, 272, 208, (128, 128, 64), tw_specialize=True)
    assert "mma.sync" in remarks(kernel, "dot") and by_tma(kernel) == [True, True]
    assert "grid: persistent" in kernel.metadata.tw_schedule and kernel.metadata.shared <= 99 << 10
    with pytest.raises(tilewright.UserError, match="tw_multicast=True cannot be met"):
        multiply(256, 128, 64, (128, 128, 64), tw_specialize=True, tw_multicast=True)


def test_another_gpus_plan_can_be_forced(backend, device, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_PLAN_FOR", "sm_120")
    kernel = multiply(1168, 656, 336, (128, 128, 64), device, tw_specialize=True)
    assert "mma.sync" in remarks(kernel, "dot") and by_tma(kernel) == [True, True]
    assert kernel.metadata.target.arch == 90 and kernel.metadata.shared <= 99 << 10


def test_a_plan_that_the_gpu_cannot_run_is_refused(backend, device, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_PLAN_FOR", "sm_100")
    with pytest.raises(tilewright.UserError, match="sm_90 lacks something that sm_100 has"):
        multiply(128, 128, 64, (128, 128, 64), device)
