"""Which of its candidate plans a kernel gets. Benchmarks, not tests, say whether the prices are right."""

import re

import pytest
import torch
import triton
import triton.language as tl
from products import remarks

import tilewright
from tilewright import _C
from tilewright._techniques import TECHNIQUES


@triton.jit
def product_kernel(a, b, c, scales, K, T: tl.constexpr, UNPACK: tl.constexpr, HINT: tl.constexpr):
    rows, columns, depth = tl.program_id(0) * T + tl.arange(0, T), tl.arange(0, T), tl.arange(0, 32)
    acc = tl.zeros((T, T), tl.float32)
    for k in tl.range(0, K, 32, warp_specialize=HINT):
        ks = k + depth[:, None]
        right = tl.load(b + (ks // 8 if UNPACK else ks) * T + columns[None, :])
        if UNPACK:
            right = (right >> ks % 8 * 4 & 15).to(tl.float16) * tl.load(
                scales + ks // 128 * T + columns[None, :]
            )
        acc = tl.dot(tl.load(a + rows[:, None] * K + k + depth[None, :]), right, acc)
    tl.store(c + rows[:, None] * T + columns[None, :], acc.to(tl.float16))


def compile_product(side, unpack=False, hint=False, **options):
    half = torch.float16
    arguments = (half, torch.int32 if unpack else half, half, half, 4096, side, unpack, hint)
    with tilewright.backend("native"):
        return product_kernel.warmup(*arguments, grid=(1,), **options)


def prices(kernel):
    [text] = remarks(kernel, "plan")
    return {name: int(percent) for percent, name in re.findall(r"(\d+)% ([^,;]+)", text)}


def has_producer(kernel):
    return kernel.metadata.tw_schedule.startswith("producer")


def test_large_tiles_get_a_producer_and_the_losers_are_listed():
    kernel = compile_product(128)
    assert has_producer(kernel)
    assert 100 == prices(kernel)["with a producer"] < prices(kernel)["without a producer"]
    assert prices(kernel)["without a producer"] < prices(kernel)["on mma.sync"]


def test_a_loop_that_is_busy_unpacking_does_better_with_more_blocks():
    kernel = compile_product(64, unpack=True)
    assert not has_producer(kernel)
    assert prices(kernel)["with a producer"] > 100
    assert any("predicted to be faster" in text for text in remarks(kernel, "roles"))


@pytest.mark.parametrize(
    "how", [dict(hint=True), dict(tw_specialize=True), dict(tw_persistent=True)], ids=str
)
def test_what_needs_a_producer_rules_out_the_cheaper_plans(how):
    assert has_producer(compile_product(64, unpack=True, **how))


def test_options_that_no_candidate_meets_are_an_error():
    with pytest.raises(
        tilewright.UserError, match="tw_persistent=True cannot be met, because tw_specialize is off"
    ):
        compile_product(128, tw_specialize=False, tw_persistent=True)


def test_a_later_variant_keeps_the_first_ones_candidate():
    prepared, options = compile_product(64, unpack=True).metadata.tw_prepared, _C.NativeOptions()
    options.frugal = True
    assert _C.compile_native(prepared, "k.py", options).schedule.startswith("roles: none")


def test_a_small_launch_gets_another_plan_with_the_same_bits(device, launches):
    guards = compile_product(64, tw_shape_classes=True).metadata.tw_plan["guards"]
    least = {guard["assumption"]: guard["a"] for guard in guards if guard["selects"]}
    assert least
    depth = 32 * least.get("long_loops", 3) - 32
    a, b = (torch.randn(shape, device=device).half() for shape in [(128, depth), (depth, 64)])
    results = [torch.zeros(128, 64, device=device).half() for _ in range(2)]
    for c, classes in zip(results, (True, False), strict=True):
        product_kernel[(2,)](a, b, c, a, depth, 64, False, False, tw_shape_classes=classes)
    small, typical = (launch["variant"] for launch in launches())
    assert typical == "default" and any(name in small for name in least)
    assert torch.equal(*results)
    torch.testing.assert_close(results[0], (a.float() @ b.float()).half(), rtol=0, atol=0.05)


def test_python_lists_the_compilers_techniques():
    assert {name for name in dir(_C.NativeOptions) if getattr(_C.NativeOptions(), name) is None} - {
        "__doc__"
    } == set(TECHNIQUES)
