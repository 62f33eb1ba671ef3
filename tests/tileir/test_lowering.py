"""Views, tokens and hints in the bytecode that we write."""

import re

import pytest
import torch
import triton
import triton.language as tl
from tile_kernels import bytecode_of, check_product, check_scale, listing, new_product, new_scale

import tilewright
from tilewright import _C

pytestmark = pytest.mark.usefixtures("unassembled")


def test_pointers_become_views_that_no_token_holds_back(device):
    text = listing(check_product(device))
    assert (text.count("load_view_tko"), text.count("store_view_tko")) == (2, 1)
    assert "_ptr_tko" not in text
    assert "token=" not in text


def test_raising_can_be_turned_off(device):
    assert "view" not in listing(check_product(device, tw_tma=False))


def test_tiles_wholly_outside_are_never_touched(device, launches):
    """Reading back asserts that they are not."""
    check_product(device, grid=(3, 4))
    assert {guard["assumption"][:6] for guard in launches()[0]["failed_guards"]} == {"inside"}


@triton.jit
def window_kernel(x, out, M, top):
    rows, cols = tl.arange(0, 32)[:, None], tl.arange(0, 32)[None, :]
    moved = top + 8 * tl.program_id(0) + rows
    tile = tl.load(x + moved * 32 + cols, (moved >= 0) & (moved < M), 0.0)
    tl.store(out + (32 * tl.program_id(0) + rows) * 32 + cols, tile + 1)


@pytest.mark.parametrize("top", [0, 3, 35, -20])
def test_a_window_may_start_anywhere(device, top):
    x = torch.randn(40, 32, device=device)
    out = torch.zeros(3, 32, 32, device=device)
    assert "make_strided_view" in listing(window_kernel[(3,)](x, out, 40, top))
    padded = torch.nn.functional.pad(x, (0, 0, 64, 64))
    assert torch.equal(out, torch.stack([padded[64 + top + 8 * i :][:32] for i in range(3)]) + 1)


@triton.jit
def diagonal_kernel(x, out, STEP: tl.constexpr):
    tile = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    top = 32 * tl.program_id(0)
    total = tl.zeros((16, 16), tl.float32)
    for row in range(top, top + 2 * STEP, STEP):
        total += tl.load(x + row * 16 + tile)
    tl.store(out + 256 * tl.program_id(0) + tile, total)


@pytest.mark.parametrize("step", [1, 16])
def test_a_loop_that_starts_elsewhere_in_each_program_keeps_its_views(device, launches, step):
    x, out = torch.randn(4, 32, 16, device=device), torch.zeros(4, 16, 16, device=device)
    assert "_ptr_tko" not in listing(diagonal_kernel[(4,)](x, out, step))
    assert torch.equal(out, x[:, :16] + x[:, step:][:, :16])
    assert launches()[0]["variant"] == "default"


def test_a_large_sum_gets_eight_warps(backend):
    def hints(side):
        compiled = new_product().warmup(torch.half, torch.half, torch.float, 80, 96, 144, side, grid=(1,))
        return listing(compiled).partition("(")[0]

    assert "num_worker_warps_per_cta=8" in hints(256)
    assert "num_worker_warps" not in hints(128)


@triton.jit
def relay_kernel(a, b, out):
    r = tl.arange(0, 64)
    tl.store(a + r, r)
    tl.store(out + r, tl.load(b + 63 - r))


def test_only_arguments_that_overlap_are_ordered(device, launches):
    a, b, out = (torch.zeros(64, dtype=torch.int32, device=device) for _ in range(3))
    assert not re.search("load_ptr_tko.*token=", listing(relay_kernel[(1,)](a, b, out)))
    relay_kernel[(1,)](a, a, out)
    assert out.tolist() == list(range(63, -1, -1))
    assert [launch["variant"] for launch in launches()] == ["default", "without:disjoint"]


def test_reading_back_shows_a_missing_token(backend):
    a, b, out = (torch.zeros(64, dtype=torch.int32) for _ in range(3))

    def outcomes(**options):
        bytecode = bytecode_of(relay_kernel.warmup(a, b, out, grid=(1,), **options))
        seen = set()
        for seed in range(8):
            aliased = [(x.data_ptr(), x.data_ptr(), x.data_ptr() + 256) for x in (a.zero_(), a, out)]
            _C.run_on_cpu(_C.read_bytecode(bytecode, "relay", seed=seed), (1, 1, 1), aliased)
            seen.add(out[0].item())
        return seen

    assert outcomes() == {0, 63}
    assert outcomes(tw_denied="disjoint") == {63}


@triton.jit
def rotate_kernel(x, y, n, APART: tl.constexpr):
    r = tl.arange(0, 64)
    for i in range(n):
        tl.store(y + r + i * APART, tl.load(x + (r + i) % 64))


@pytest.mark.parametrize(("apart", "chained"), [(0, True), (63, True), (64, False)])
def test_a_loop_orders_its_stores_only_if_they_may_overlap(device, apart, chained):
    x, y = torch.arange(64.0, device=device), torch.zeros(256, device=device)
    text = listing(rotate_kernel[(1,)](x, y, 3, apart))
    assert (
        bool(re.search(r"\(%\d+: i32, %(\d+): token\).*store_ptr_tko[^\n]*token=%\1\b", text, re.S))
        == chained
    )
    assert torch.equal(y[2 * apart :][:64], x.roll(-2))


@triton.jit
def publish_kernel(data, flag, other, SEM: tl.constexpr):
    tl.store(data, 1)
    tl.atomic_add(flag, 1, sem=SEM)
    tl.store(other, 1)


@pytest.mark.parametrize(
    ("sem", "waits"),
    [("relaxed", "FFF"), ("release", "FTF"), ("acquire", "FFT"), ("acq_rel", "FTT")],
)
def test_an_atomic_orders_what_its_semantics_say(device, sem, waits):
    arguments = [torch.zeros(1, dtype=torch.int32, device=device) for _ in range(3)]
    accesses = re.findall("_tko.*", listing(publish_kernel[(1,)](*arguments, sem)))
    assert "".join("FT"["token=" in access] for access in accesses) == waits


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        (dict(tw_occupancy=2), "occupancy=2"),
        (dict(occupancy=3), "occupancy=3"),
        (dict(num_ctas=2), "num_cta_in_cga=2"),
        (dict(num_warps=8), "num_worker_warps_per_cta=8"),
        (dict(num_stages=5), "latency=6"),
    ],
)
def test_hints(device, options, hint):
    assert hint in listing(check_product(device, **options))


@pytest.mark.parametrize(("variable", "field"), [("APPROX", "rounding=4"), ("FTZ", "flags=1")])
def test_approximation_and_flushing_are_off_until_asked_for(device, monkeypatch, variable, field):
    assert not re.search(f"divf.*{field}", listing(check_scale(device)))
    monkeypatch.setenv(f"TILEIR_ENABLE_{variable}", "1")
    assert re.search(f"divf.*{field}", listing(check_scale(device)))


def test_hints_can_be_tuned(device):
    configs = [triton.Config(dict(occupancy=2)), triton.Config(dict(tw_occupancy=4, tw_approx=True))]
    tuned = triton.autotune(configs, key=[])(new_scale())
    check_scale(device, tuned)
    assert set(tuned.configs_timings) == set(configs)


@pytest.mark.parametrize("options", [dict(tw_occupancy=33), dict(tw_ftz=1), dict(num_ctas=3)])
def test_a_bad_hint_is_named(device, options):
    with pytest.raises(tilewright.UserError, match=f"{next(iter(options))} must be"):
        check_scale(device, **options)


def test_a_fault_names_the_line_that_the_bytecode_holds(backend):
    if torch.cuda.is_available():
        pytest.skip("a GPU does not check addresses")
    with pytest.raises(tilewright.KernelFaultError, match=r"^tile_kernels.py:\d+: .*out-of-bounds load"):
        new_scale()[(2,)](torch.zeros(10), torch.zeros(100), 100)


@triton.jit
def softmax_kernel(x, y, N, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    at = tl.program_id(0) * N + columns
    row = tl.load(x + at, columns < N, float("-inf"))
    e = tl.exp(row - tl.max(row))
    tl.store(y + at, e / tl.sum(e), columns < N)


def test_wide_rows_go_in_chunks_and_sum_alike_in_place(device, launches):
    x = torch.randn(3, 20001, device=device)
    y, wanted = torch.empty_like(x), x.softmax(1)
    kernel = softmax_kernel[(3,)](x, y, 20001, 32768)
    assert any("in chunks of 4096" in remark["text"] for remark in kernel.metadata.tw_remarks)
    torch.testing.assert_close(y, wanted, rtol=1e-5, atol=0)
    softmax_kernel[(3,)](x, x, 20001, 32768)
    assert torch.equal(x, y)
    assert not softmax_kernel.warmup(x, y, 8000, 8192, grid=(1,)).metadata.tw_remarks


@pytest.mark.parametrize(("width", "hints"), [(1024, ["12"]), (4096, ["8"]), (16384, ["2"])])
def test_a_reduction_asks_for_as_many_blocks_as_its_rows_leave_room_for(device, width, hints):
    x = torch.empty(width, device=device)
    kernel = softmax_kernel.warmup(x, x, width, width, grid=(1,))
    assert re.findall(r"occupancy=(\d+)", listing(kernel)) == hints
