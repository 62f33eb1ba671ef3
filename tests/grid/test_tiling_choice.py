"""Which tiling a launch gets, and that its bits do not depend on which."""

import pytest
import torch
import triton
import triton.language as tl
from retiled import Retiled

from tilewright import _C
from tilewright._bench.suites import first_drafts as drafts

on_a_gpu = pytest.mark.parametrize(
    "backend", ["sim", pytest.param("native", marks=pytest.mark.gpu)], indirect=True
)


def randn(device, *shape, dtype=torch.bfloat16):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(shape[0])).to(device, dtype)


def product_of(size, blocks, compiler=_C.retile, **options):
    a, b, c = (torch.empty(16, dtype=torch.bfloat16) for _ in range(3))
    grid = triton.cdiv(size[0], blocks[0]), triton.cdiv(size[1], blocks[1])
    return Retiled(drafts.product_kernel, grid, a, b, c, *size, *blocks, **options).select(compiler)


@pytest.mark.parametrize("blocks", [(16, 16, 16), (32, 128, 64), (128, 16, 128), (64, 64, 32)])
def test_a_large_product_gets_the_same_tiles_from_any_blocks(blocks):
    ir = product_of((4096, 4096, 4096), blocks).program.ir
    assert all(tile in ir for tile in (": 128x64xbf16", ": 64x256xbf16", ": 128x256xf32"))


def test_tiles_that_are_copied_by_elements_grow_only_as_far_as_threads_can_hold():
    chosen = product_of((4096, 4095, 4001), (32, 32, 32), _C.compile_native)
    assert "128x32xbf16 + 32x128xbf16" in chosen.program.schedule
    assert "threads copy them by elements" in chosen.said


def test_programs_that_share_all_their_dots_are_not_merged_without_bound():
    @triton.jit
    def copies(a, c, K):
        rows, columns = tl.arange(0, 16)[:, None], tl.arange(0, 128)[None, :]
        acc = tl.zeros((16, 128), tl.float32)
        for k in range(0, K, 16):
            acc += tl.dot(tl.load(a + k + rows * K + rows.T), tl.load(a + (k + rows) * 128 + columns))
        tl.store(c + tl.program_id(0) * 2048 + rows * 128 + columns, acc)

    a = torch.empty(16, dtype=torch.bfloat16)
    assert "merges 16 neighbours" in Retiled(copies, (1 << 16,), a, a.clone(), 4096).select().said


def test_few_programs_are_split_and_a_small_launch_keeps_its_tiles():
    assert "splits" in product_of((256, 4096, 8192), (128, 128, 32)).said
    assert not product_of((128, 128, 128), (32, 32, 32)).is_retiled


@pytest.mark.parametrize(
    "options", [dict(tw_tma=True), dict(tw_merge=False, tw_jam=False, tw_transpose=False)]
)
def test_options_keep_the_users_tiles(options):
    assert not product_of((4096, 4096, 4096), (32, 32, 32), **options).is_retiled


@on_a_gpu
def test_a_row_has_the_same_bits_alone_and_in_a_batch_that_is_merged(device, launches):
    x, weight = randn(device, 8000, 32, dtype=torch.float32), randn(device, 32, dtype=torch.float32)
    batch, again, alone = (torch.empty_like(x) for _ in range(3))
    for y in (batch, again):
        drafts.head_norm_kernel[(8000,)](x, weight, y, 32, 1)
    for row in range(0, 8000, 401):
        drafts.head_norm_kernel[(1,)](x[row], weight, alone[row], 32, 1)
    assert torch.equal(batch[::401], alone[::401]) and torch.equal(batch, again)
    torch.testing.assert_close(batch, torch.nn.functional.rms_norm(x, (32,), weight, 1e-6))
    merged, repeated, *singles = launches()
    assert merged["variant"].startswith("without:own-tiles:merge") and merged["grid"] == [8000, 1, 1]
    assert repeated == merged and {launch["variant"] for launch in singles} == {"default"}


def bits_under(tilings, launch, out):
    results = []
    for steps in tilings:
        remarks = launch(tw_denied=f"own-tiles{steps}").metadata.tw_remarks
        assert sum(
            remark["topic"] == "tiles" and not remark["declined"] for remark in remarks
        ) == steps.count(":")
        results.append(out.clone())
        out.zero_()
    return results


@on_a_gpu
def test_sums_keep_their_order_when_programs_are_split_and_iterations_jammed(device):
    x, sums = randn(device, 300, 208), torch.empty(208, device=device)
    first, *others = bits_under(
        ["", ":split4@0:jam4:stages4:warps8"],
        lambda **o: drafts.column_sum_kernel[(2,)](x, sums, 300, 208, 32, 128, **o),
        sums,
    )
    assert all(torch.equal(first, other) for other in others)
    torch.testing.assert_close(first, x.float().sum(0))


@on_a_gpu
def test_causal_attention_has_the_same_bits_on_mma_and_merged_on_wgmma(device):
    q, k, v = randn(device, 3 * 144, 32).view(3, 144, 32)
    out = torch.empty(144, 32, device=device)
    first, merged = bits_under(
        ["", ":merge4@0:warps8"],
        lambda **o: drafts.attention_kernel[5, 1](q, k, v, out, 144, 0.2, True, 32, 32, 32, **o),
        out,
    )
    assert torch.equal(first, merged)
    wanted = torch.nn.functional.scaled_dot_product_attention(
        *(x.float() for x in (q, k, v)), is_causal=True, scale=0.2
    )
    torch.testing.assert_close(first, wanted, atol=0.02, rtol=0)


@on_a_gpu
def test_a_product_has_the_same_bits_merged_deepened_and_transposed(device):
    a, b = randn(device, 80, 80, dtype=torch.float32), randn(device, 80, 96, dtype=torch.float32)
    c = torch.empty(80, 96, device=device)
    first, other = bits_under(
        ["", ":merge2@0:merge2@1:deepen2:transpose2"],
        lambda **o: drafts.product_kernel[3, 3](a, b, c, 80, 96, 80, 32, 32, 16, **o),
        c,
    )
    assert torch.equal(first, other)
    torch.testing.assert_close(first, a @ b, atol=0.1, rtol=0)


@on_a_gpu
def test_eager_variants_include_the_tilings(device, monkeypatch, launches):
    monkeypatch.setenv("TILEWRIGHT_EAGER_VARIANTS", "1")
    kernel, x = triton.jit(drafts.add_kernel.fn), randn(device, 1 << 16)
    out = torch.empty_like(x)
    kernel[(1,)](x, x, out, 16, 8)
    monkeypatch.setattr(triton.knobs.runtime, "jit_cache_hook", lambda **_: True)
    kernel[(1 << 13,)](x, x, out, 1 << 16, 8)
    assert torch.equal(out, x + x) and "own-tiles:merge" in launches()[-1]["variant"]


@on_a_gpu
def test_configs_that_are_retiled_alike_are_timed_once(device, monkeypatch, launches):
    monkeypatch.setenv("TILEWRIGHT_COMPILE_THREADS", "2")
    configs = [triton.Config({"BLOCK": size}) for size in (2, 4, 8192)]
    timed = []
    kernel = triton.autotune(
        configs, ["n"], do_bench=lambda call, quantiles: timed.append(call()) or [len(timed)] * 3
    )(triton.jit(drafts.add_kernel.fn))
    x = randn(device, 1 << 16)
    out = torch.empty_like(x)
    kernel[lambda meta: (x.numel() // meta["BLOCK"],)](x, x, out, x.numel())
    assert torch.equal(out, x + x) and kernel.best_config is configs[0]
    assert [launch["grid"][0] for launch in launches()] == [32768, 8, 32768]


@triton.jit
def rescaled_kernel(a, b, scales, c, K):
    rows, columns = tl.program_id(0) * 64 + tl.arange(0, 64), tl.program_id(1) * 128 + tl.arange(0, 128)
    depth = tl.arange(0, 128)
    acc = tl.zeros((64, 128), tl.float32)
    for k in range(0, K, 128):
        x = tl.load(a + rows[:, None] * K + k + depth[None, :])
        w = tl.load(b + columns[None, :] * K + k + depth[:, None])
        acc += tl.dot(x, w) * tl.load(scales + rows * 4 + k // 128)[:, None] * tl.load(scales + k // 128)
    tl.store(c + rows[:, None] * 128 + columns[None, :], acc.to(tl.bfloat16))


@on_a_gpu
@pytest.mark.parametrize("steps", [3, 4])
def test_a_rescaled_product_has_the_same_bits_jammed(device, steps):
    a, b = (randn(device, rows, 128 * steps).to(torch.float8_e4m3fn) for rows in (192, 128))
    scales, outs = (
        randn(device, 192, 4, dtype=torch.float32),
        torch.zeros(2, 192, 128, device=device).bfloat16(),
    )
    rescaled_kernel[(3, 1)](a, b, scales, outs[0], 128 * steps)
    kernel = rescaled_kernel[(3, 1)](
        a, b, scales, outs[1], 128 * steps, tw_denied="own-tiles:merge2@0:jam2:warps8"
    )
    assert any("take turns" in remark["text"] for remark in kernel.metadata.tw_remarks)
    assert outs[0].any(dim=1).all()
    assert torch.equal(*outs)
