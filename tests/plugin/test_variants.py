"""A failed guard selects a more general variant, compiled when it is first needed."""

import pytest
import torch
import triton
from plugin_kernels import check_product, new_product, product_operands

import tilewright
from tilewright import _C, _testing

ALIGNED, ODD = 136, 131
with_guards = pytest.mark.parametrize(
    "backend", ["sim", pytest.param("native", marks=pytest.mark.gpu)], indirect=True
)


@pytest.fixture
def compiled_variants(monkeypatch):
    """What each variant denies, in the order in which Triton's listener hears of them."""
    seen = []
    monkeypatch.setattr(
        triton.knobs.compilation, "listener", lambda metadata, **_: seen.append(metadata["tw_denied"])
    )
    return seen


@with_guards
def test_each_launch_starts_from_the_most_special_variant(device, launches, compiled_variants):
    kernel = new_product()
    for pitch in (ALIGNED, ODD, ALIGNED, ODD):
        check_product(kernel, device, pitch)
    special, general, *again = launches()
    assert again == [special, general]
    assert (special["variant"], special["failed_guards"]) == ("default", [])
    assert general["variant"] == f"without:{compiled_variants[-1]}"
    assert {guard["assumption"] for guard in general["failed_guards"]} == set(
        compiled_variants[-1].split(",")
    )
    assert general["artifact"] != special["artifact"]
    assert len(set(compiled_variants)) == len(compiled_variants)


@with_guards
def test_compile_hooks_see_a_variant_and_may_forbid_it(device, monkeypatch):
    kernel, compiled = new_product(), []
    check_product(kernel, device, ALIGNED)
    monkeypatch.setattr(triton.knobs.runtime, "jit_cache_hook", lambda **_: True)
    with pytest.raises(tilewright.UserError, match="jit_cache_hook forbade"):
        check_product(kernel, device, ODD)
    monkeypatch.setattr(triton.knobs.runtime, "jit_cache_hook", None)
    monkeypatch.setattr(
        triton.knobs.runtime, "jit_post_compile_hook", lambda fn, **_: compiled.append(fn.jit_function)
    )
    check_product(kernel, device, ODD)
    assert set(compiled) == {kernel}


@with_guards
def test_eager_variants_leave_nothing_to_compile_later(device, monkeypatch, launches, compiled_variants):
    monkeypatch.setenv("TILEWRIGHT_EAGER_VARIANTS", "1")
    kernel = new_product()
    check_product(kernel, device, ALIGNED)
    at_first_launch = list(compiled_variants)
    check_product(kernel, device, ODD)
    assert compiled_variants == at_first_launch
    assert [launch["variant"] == "default" for launch in launches()] == [True, False]


@with_guards
def test_disjoint_compares_whole_storages(backend, device):
    cuda = _C.device_prelude() + "TW_KERNEL(32, 1) void k(void* a, void* b) {}"
    guard = {"kind": "disjoint", "a": 0, "b": 1, "assumption": "apart"}
    plan = {"entry": "k", "parameters": ["ptr", "ptr"], "threads": 32, "guards": [guard]}
    x, y = torch.zeros(8, device=device), torch.zeros(8, device=device)
    _testing.run_cuda(backend, cuda, plan, (1,), x, triton.reinterpret(y, triton.language.int32))
    for overlapping_or_unknown in (x[4:], y.data_ptr()):
        with pytest.raises(tilewright.UserError, match="the guards of apart failed"):
            _testing.run_cuda(backend, cuda, plan, (1,), x[:4], overlapping_or_unknown)


@pytest.mark.parametrize("backend", ["sim", pytest.param("native", marks=pytest.mark.gpu)], indirect=True)
def test_a_launch_that_differs_only_in_pointers_gets_its_own_maps_and_guards(device, launches):
    kernel = triton.jit(new_product().fn, do_not_specialize=["pitch"], do_not_specialize_on_alignment=["a"])
    kept = []
    for shift in (0, 8, 3, 0, 16):
        a, b, c = product_operands(device, 160)
        a = a.as_strided(a.shape, a.stride(), shift)
        kept += [a, b, c]
        kernel[(1,)](a, b, c, 160, 128, 64)
        assert torch.equal(c, a.float() @ b.float())
    assert [bool(launch["failed_guards"]) for launch in launches()] == [False, False, True, False, False]
