"""Each type of dot on each unit, with its factors from rings, from buffers and from registers."""

import pytest
import torch
import triton
import triton.language as tl
from products import assert_exact, check_matmul, ints, matmul_kernel, poisoned, product, remarks

import tilewright

F8 = torch.float8_e4m3fn


def column_major(matrix):
    return matrix.T.contiguous().T


@pytest.mark.parametrize(
    ("dtype", "tile", "order", "options", "unit"),
    [
        (F8, (128, 128, 128), "rc", {}, "wgmma"),
        (F8, (64, 64, 64), "cr", {}, "wgmma"),
        (F8, (32, 32, 64), "rc", {}, "mma.sync"),
        (torch.float32, (128, 64, 32), "rr", {}, "wgmma"),
        (torch.float32, (64, 64, 16), "cc", dict(tw_specialize=False), "wgmma"),
        (torch.float32, (32, 64, 16), "rr", {}, "mma.sync"),
        (torch.float16, (128, 128, 32), "rr", dict(tw_wgmma=False), "mma.sync"),
        (torch.float16, (64, 32, 64), "cc", dict(num_warps=2, tw_specialize=False), "mma.sync"),
        (torch.bfloat16, (16, 64, 64), "rr", dict(num_stages=4), "mma.sync"),
        (torch.bfloat16, (4, 4, 16), "cr", dict(num_warps=8), "mma.sync"),
        (torch.float16, (64, 64, 32), "rr", dict(num_stages=2), "wgmma"),
        (torch.float16, (64, 64, 32), "rc", dict(num_stages=1), "wgmma"),
    ],
    ids=str,
)
def test_products(device, dtype, tile, order, options, unit):
    M, N = (min(144, 4 * extent) for extent in tile[:2])
    a, b = ints(device, M, 208, dtype=dtype), ints(device, 208, N, dtype=dtype)
    a, b = (m if letter == "r" else column_major(m) for m, letter in zip((a, b), order, strict=True))
    assert unit in remarks(check_matmul(a, b, tile, poisoned(device, M, N), **options), "dot")


@triton.jit
def one_dot_kernel(
    a, b, c, B: tl.constexpr, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, HOW: tl.constexpr
):
    x, y = tl.load(a + tl.arange(0, B * M * K)), tl.load(b + tl.arange(0, B * K * N))
    if B == 1:
        x, y = x.reshape(M, K), y.reshape(K, N)
    else:
        x, y = x.reshape(B, M, K), y.reshape(B, K, N)
    sums = tl.dot(x, y, input_precision=HOW, out_dtype=c.dtype.element_ty)
    tl.store(c + tl.arange(0, B * M * N), sums.reshape(B * M * N))


@pytest.mark.parametrize(
    ("dtype", "sums", "shape", "how", "unit"),
    [
        (torch.int8, torch.int32, (1, 64, 32, 64), "ieee", "wgmma"),
        (torch.int8, torch.int32, (2, 16, 32, 32), "ieee", "mma.sync"),
        (torch.float16, torch.float16, (8, 32, 16, 16), "ieee", "mma.sync"),
        (torch.float32, torch.float32, (1, 64, 128, 32), "ieee", "full f32 precision"),
        (torch.float32, torch.float32, (4, 2, 8, 16), "ieee", "full f32 precision"),
        (torch.float64, torch.float64, (1, 32, 16, 16), "ieee", "do not sum f64"),
    ],
    ids=str,
)
def test_single_dots(device, dtype, sums, shape, how, unit):
    B, M, N, K = shape
    a, b, c = (
        ints(device, B, M, K, dtype=dtype),
        ints(device, B, K, N, dtype=dtype),
        poisoned(device, B, M, N, dtype=sums),
    )
    kernel = one_dot_kernel[(1,)](a, b, c, *shape, how)
    assert_exact(c, product(a, b))
    assert unit in remarks(kernel, "dot")[-1]


def test_tf32x3_is_nearly_as_precise_as_f32_and_keeps_infinities(device):
    a, b, c = (
        torch.randn(64, 32, device=device),
        torch.rand(32, 32, device=device) + 1,
        poisoned(device, 64, 32),
    )
    a[3, 5] = float("inf")
    one_dot_kernel[(1,)](a, b, c, 1, 64, 32, 32, "tf32x3")
    torch.testing.assert_close(c, product(a, b).float(), atol=2e-5, rtol=0)


@triton.jit
def narrow_sums_kernel(a, b, c, K):
    r = tl.arange(0, 64)
    sums = tl.zeros((64, 64), tl.float16)
    for k in range(0, K, 64):
        x, y = tl.load(a + r[:, None] * K + k + r[None, :]), tl.load(b + (k + r)[:, None] * 64 + r[None, :])
        sums = tl.dot(x, y, sums, out_dtype=tl.float16)
    tl.store(c + r[:, None] * 64 + r[None, :], sums)


def test_a_loop_carries_16_bit_sums(device):
    a, b, c = ints(device, 64, 192), ints(device, 192, 64), poisoned(device, 64, 64)
    narrow_sums_kernel[(1,)](a, b, c, 192)
    assert_exact(c, product(a, b))


@triton.jit
def packed_kernel(x, w, scale, y, K, BM: tl.constexpr):
    """Each byte of w holds two weights, for the two halves of the columns."""
    rows, ks, cols = tl.arange(0, BM), tl.arange(0, 64), tl.arange(0, 32)
    acc = tl.zeros((BM, 64), tl.float32)
    for k in range(0, K, 64):
        bytes = tl.load(w + (k + ks)[:, None] * 32 + cols[None, :])
        weights = tl.join(bytes & 15, bytes >> 4).reshape(64, 64).to(tl.float16)
        acc += tl.dot(
            tl.load(x + rows[:, None] * K + k + ks[None, :]) * tl.load(scale + k + ks)[None, :], weights
        )
    tl.store(y + rows[:, None] * 64 + ks[None, :], acc)


@pytest.mark.parametrize("BM", [16, 128])
def test_arithmetic_between_load_and_dot(device, BM):
    x, scale, y = ints(device, BM, 320), ints(device, 320), poisoned(device, BM, 64)
    w = torch.randint(256, (320, 32), device=device, dtype=torch.uint8)
    kernel = packed_kernel[(1,)](x, w, scale, y, 320, BM)
    assert_exact(y, product(x * scale, torch.stack([w & 15, w >> 4], -1).flatten(1)))
    assert sum("prefetched by" in text for text in remarks(kernel, "load")) == 3


@triton.jit
def doubled_kernel(a, b, c, K):
    rows, r = tl.arange(0, 128), tl.arange(0, 256)
    acc = tl.zeros((128, 256), tl.float32)
    for k in range(0, K, 256):
        x, y = (
            tl.load(a + rows[:, None] * K + k + r[None, :]),
            tl.load(b + (k + r)[:, None] * 256 + r[None, :]),
        )
        acc += tl.dot(x * 2, y * 2)
    tl.store(c + rows[:, None] * 256 + r[None, :], acc)


def test_computed_factors_that_fit_only_once_are_not_double_buffered(device):
    a, b, c = ints(device, 128, 512), ints(device, 512, 256), poisoned(device, 128, 256)
    doubled_kernel[(1,)](a, b, c, 512, num_warps=8)
    assert_exact(c, 4 * product(a, b))


@triton.jit
def nibbles_kernel(x, w, zeros, y, K, k_stride, n_stride, BM: tl.constexpr):
    """Each byte of w holds two weights along K, and each word of zeros serves eight columns."""
    rows, r = tl.arange(0, BM), tl.arange(0, 64)
    acc = tl.zeros((BM, 64), tl.float32)
    for k in range(0, K, 64):
        bytes = tl.load(w + ((k + r) // 2)[:, None] * k_stride + r[None, :] * n_stride)
        weights = (bytes >> (r % 2 * 4)[:, None] & 15) - tl.load(zeros + k // 8 + r // 8)[None, :]
        acc += tl.dot(tl.load(x + rows[:, None] * K + k + r[None, :]), weights.to(tl.float16))
    tl.store(y + rows[:, None] * 64 + r[None, :], acc)


@pytest.mark.parametrize(("BM", "along_k"), [(16, True), (128, False)])
def test_repeated_addresses_are_fetched_once(device, BM, along_k):
    x, zeros, y = ints(device, BM, 320), ints(device, 40, dtype=torch.int32), poisoned(device, BM, 64)
    w = torch.randint(256, (160, 64), device=device, dtype=torch.uint8)
    w = column_major(w) if along_k else w
    kernel = nibbles_kernel[(1,)](x, w, zeros, y, 320, *w.stride(), BM)
    levels = torch.stack([w & 15, w >> 4], 1).flatten(0, 1)
    assert_exact(y, product(x, levels - zeros.view(5, 8).repeat_interleave(64, 0).repeat_interleave(8, 1)))
    assert any(text.startswith("32x64xi8 prefetched by 16-byte") for text in remarks(kernel, "load"))


@triton.jit
def staged_sum_kernel(x, y, rows, N):
    cols = tl.arange(0, 256)
    for row in tl.range(tl.program_id(0), rows, 2, num_stages=3):
        tl.store(y + row, tl.max(tl.load(x + row * N + cols, cols < N, float("-inf"))))


@pytest.mark.parametrize("rows", [1, 9])
def test_a_loop_without_dots_gets_the_stages_that_it_asks_for(device, rows):
    x, y = -1 - torch.rand(rows, 208, device=device), poisoned(device, rows)
    kernel = staged_sum_kernel[(2,)](x, y, rows, 208)
    assert_exact(y, x.amax(1))
    assert "ring: 3 slots" in kernel.metadata.tw_schedule


@pytest.mark.parametrize(
    ("tile", "options"),
    [
        ((64, 256, 64), {}),
        ((256, 256, 32), dict(num_warps=16)),
        ((512, 128, 16), dict(num_warps=32, tw_specialize=False)),
        ((64, 256, 32), dict(maxnreg=96)),
    ],
    ids=str,
)
def test_no_wgmma_is_wider_than_a_threads_registers(tile, options):
    a, b = ints("cpu", 512, 256), ints("cpu", 256, 256)
    arguments = (a, b, a, 512, 256, 256, *a.stride(), *b.stride(), *a.stride(), *tile)
    with tilewright.backend("native"):
        ptx = matmul_kernel.warmup(*arguments, grid=(1, 1), **options).asm["ptx"]
    assert "wgmma.mma_async" in ptx and f"m64n{tile[1]}k16" not in ptx


@pytest.mark.parametrize("target", ["sm_80", "sm_86", "sm_89"])
@pytest.mark.parametrize("backend", ["sim"], indirect=True)
def test_other_gpus_run_in_the_simulator_and_assemble(backend, monkeypatch, target):
    monkeypatch.setenv("TILEWRIGHT_TARGET", target)
    a, b = ints("cpu", 144, 272), ints("cpu", 272, 80)
    kernel = triton.jit(matmul_kernel.fn)
    c = poisoned("cpu", 144, 80)
    arguments = (a, b, c, 144, 80, 272, *a.stride(), *b.stride(), *c.stride(), 128, 128, 64)
    compiled = kernel[(2, 1)](*arguments, num_stages=5)
    assert_exact(c, product(a, b))
    assert f"ring: {5 if target == 'sm_80' else 3} slots" in compiled.metadata.tw_schedule
    with tilewright.backend("native"):
        ptx = kernel.warmup(*arguments, grid=(2, 1), num_stages=5).asm["ptx"]
    assert f".target {target}" in ptx and "mma.sync" in ptx and "cp.async.cg" in ptx


@triton.jit
def row_scaled_kernel(a, b, scales, out, K):
    rows, ks = tl.program_id(0) * 128 + tl.arange(0, 128), tl.arange(0, 64)
    cols = tl.arange(0, 128)
    acc = tl.zeros((128, 128), tl.float32)
    for g in range(K // 64):
        x = tl.load(a + rows[:, None] * K + g * 64 + ks[None, :])
        w = tl.load(b + (g * 64 + ks[:, None]) * 128 + cols[None, :])
        acc += tl.dot(x, w) * tl.load(scales + rows * (K // 64) + g)[:, None]
    tl.store(out + rows[:, None] * 128 + cols[None, :], acc)


@pytest.mark.parametrize("copiers", [None, False])
def test_what_tma_cannot_copy_gets_warps_of_its_own(device, copiers):
    a, b = ints(device, 768, 640), ints(device, 640, 128)
    scales, out = ints(device, 768, 10, dtype=torch.float32), poisoned(device, 768, 128)
    kernel = row_scaled_kernel[(6,)](a, b, scales, out, 640, num_warps=8, tw_copiers=copiers)
    assert_exact(out, (a.float() * scales.repeat_interleave(64, 1)) @ b.float())
    assert ("// The copiers" in kernel.asm["cuda"]) == (copiers is None)


@pytest.mark.parametrize("even_rounds", [None, False])
def test_even_rounds_have_a_switch_and_a_remark(device, even_rounds):
    kernel = check_matmul(
        ints(device, 384, 128),
        ints(device, 128, 64),
        (64, 64, 64),
        tw_specialize=True,
        tw_even_rounds=even_rounds,
    )
    assert any("fewest blocks" in text for text in remarks(kernel, "grid")) == (even_rounds is None)
    assert kernel.metadata.tw_plan["even_rounds"] == (even_rounds is None)


@triton.jit
def gated_kernel(x, gate, w, y):
    r = tl.arange(0, 64)
    by_rows, by_columns = r[:, None] * 64 + r[None, :], r[:, None] + r[None, :] * 64
    gated = tl.load(w + by_columns) * tl.load(gate + r)[None, :]
    tl.store(y + by_rows, tl.dot(tl.load(x + by_rows), gated))


def test_a_computed_factor_is_staged_along_the_axis_of_its_load(device):
    """Across it, every thread of a warp would write to one bank."""
    x, gate, w, y = ints(device, 64, 64), ints(device, 64), ints(device, 64, 64), poisoned(device, 64, 64)
    kernel = gated_kernel[(1,)](x, gate, w, y)
    assert_exact(y, product(x, w.T * gate))
    assert "shared<64x64xf16, 0>" in kernel.asm["tir"]
