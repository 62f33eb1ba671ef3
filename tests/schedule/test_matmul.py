"""One plain matmul, across operand layouts, tiles, options and the variants that guards select."""

import pytest
import torch
import triton
from products import POISON, by_tma, check_matmul, ints, poisoned, remarks

import tilewright

TILE = (128, 128, 64)


def operands(device, M=272, N=400, K=208, dtype=torch.float16):
    return ints(device, M, K, dtype=dtype), ints(device, K, N, dtype=dtype)


def column_major(matrix):
    return matrix.T.contiguous().T


@pytest.mark.parametrize("tma", [True, False])
@pytest.mark.parametrize("order", ["rr", "rc", "cr", "cc"])
def test_either_major_order(device, order, tma):
    a, b = operands(device, dtype=torch.bfloat16 if order[0] == order[1] else torch.float16)
    a, b = (m if letter == "r" else column_major(m) for m, letter in zip((a, b), order, strict=True))
    kernel = check_matmul(a, b, TILE, tw_tma=tma)
    how = "TMA" if tma else "16-byte cp.async"
    assert [text.split(" by ")[1] for text in remarks(kernel, "load")] == [how, how]
    assert ("bulk_store<" in kernel.asm["cuda"].split("TW_KERNEL(")[-1]) == tma


@pytest.mark.parametrize(
    ("tile", "warps", "order"),
    [
        ((128, 256, 64), 8, "rr"),
        ((256, 128, 32), 8, "cr"),
        ((64, 16, 16), 2, "rr"),
        ((64, 32, 32), 4, "rc"),
        ((64, 256, 128), 8, "rr"),
        ((64, 512, 16), 4, "rc"),
        ((128, 32, 128), 4, "cc"),
    ],
)
def test_tile_shapes(device, tile, warps, order):
    a, b = operands(device)
    a, b = (m if letter == "r" else column_major(m) for m, letter in zip((a, b), order, strict=True))
    assert all(by_tma(check_matmul(a, b, tile, num_warps=warps, tw_specialize=True)))


@pytest.mark.parametrize("option", ["tw_specialize", "tw_persistent", "tw_defer_store"])
def test_each_technique_can_be_switched_off(device, option):
    a, b = operands(device)
    assert (
        check_matmul(a, b, TILE, **{option: False}).metadata.tw_schedule
        != check_matmul(a, b, TILE).metadata.tw_schedule
    )


def test_a_forced_technique_that_cannot_apply_is_an_error(device):
    with pytest.raises(
        tilewright.UserError, match="tw_multicast=True cannot be met, because no tile comes by TMA"
    ):
        check_matmul(*operands(device), TILE, tw_multicast=True, tw_tma=False)


@pytest.mark.parametrize("K", [16, 64, 80, 640])
def test_a_deferred_store_finishes_however_short_the_next_loop(device, K):
    kernel = check_matmul(*operands(device, 512, 768, K), (128, 256, 64), num_warps=8)
    assert "deferred" in kernel.metadata.tw_schedule


@pytest.mark.parametrize("seed", range(4))
def test_pairs_share_whichever_operand_they_have_in_common(device, seed, monkeypatch):
    """With three tile rows, some pairs share B and some nothing; with one, all share A."""
    monkeypatch.setenv("TILEWRIGHT_SIM_SEED", str(seed))
    for M in (384, 128):
        kernel = check_matmul(*operands(device, M, 512), TILE, tw_multicast=True)
        assert "in pairs" in kernel.metadata.tw_schedule


def test_a_grid_wider_than_a_band(device):
    kernel = check_matmul(*operands(device, 64 * 18, 128, 64), (64, 64, 64), tw_specialize=True)
    assert any("in bands" in text for text in remarks(kernel, "grid"))


def test_f32_results_leave_by_tma(device):
    a, b = operands(device)
    assert all(by_tma(check_matmul(a, b, TILE, poisoned(device, 272, 400))))


def test_a_column_major_result_is_stored_from_registers(device):
    a, b = operands(device)
    kernel = check_matmul(a, b, TILE, poisoned(device, 400, 272).T)
    assert by_tma(kernel) == [True, True, False]


def test_each_failed_guard_costs_only_its_own_assumption(device, launches):
    a, b = operands(device, 256, 256, 128)
    check_matmul(a, b, TILE)
    check_matmul(a[:1].expand(256, 128), b, TILE)
    check_matmul(a, b[:1].expand(128, 256), TILE)
    check_matmul(a, b, TILE)
    variants = [launch["variant"] for launch in launches()]
    assert variants == ["default", "without:view0", "without:view1", "default"]


def test_a_pitch_of_8_elements_still_gets_tma(device, launches):
    """Triton tells us only of multiples of 16; the launch sees the rest."""
    check_matmul(*operands(device, 200, 200, 72), TILE)
    assert launches()[0]["variant"] == "default"


def test_nothing_is_aligned(device):
    a, b = ints(device, 131, 78)[:, 1:], ints(device, 77, 139)
    whole = poisoned(device, 131, 141, dtype=torch.float16)
    check_matmul(a, b, TILE, whole[:, 1:-1])
    assert (whole[:, [0, -1]] == POISON).all()


def test_tiles_that_fit_only_once_are_not_prefetched(device):
    kernel = check_matmul(*operands(device), (128, 256, 256), num_warps=8)
    assert "ring" not in kernel.metadata.tw_schedule
    assert "do not fit in shared memory" in remarks(kernel, "roles")[0]


def test_tiles_that_do_not_fit_even_once_are_out_of_resources(device):
    with pytest.raises(triton.OutOfResources, match="shared memory"):
        check_matmul(*operands(device), (128, 256, 512), num_warps=8)


def test_stages_that_do_not_fit_become_fewer(device):
    kernel = check_matmul(*operands(device), (64, 256, 128), num_stages=8)
    assert "ring: 2 slots" in kernel.metadata.tw_schedule


@pytest.mark.parametrize("rows", [1, 40])
def test_a_product_with_few_rows_gets_a_producer_for_its_stream_of_weights(device, rows):
    a, b = ints(device, rows, 1168), ints(device, 208, 1168).T
    kernel = check_matmul(a, b, (16, 64, 128))
    assert "mma.sync" in remarks(kernel, "dot")
    assert remarks(kernel, "load")[1] == "128x64xf16 prefetched by TMA"


@pytest.mark.parametrize("stages", [2, 3, 4])
def test_without_a_producer_a_short_ring_is_refilled_behind_its_dots(device, stages):
    for K in (64, 128, 464):
        a, b = operands(device, 200, 144, K)
        kernel = check_matmul(a, b, TILE, num_stages=stages, tw_specialize=False)
    assert any("behind its dots" in text for text in remarks(kernel, "loop")) == (stages < 4)
