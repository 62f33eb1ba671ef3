"""Which differences count, and what the copies keep."""

from unittest import mock

import pytest
import torch
import triton

from tilewright._trials.compare import Tolerance, difference
from tilewright._trials.copies import Copies
from tilewright._trials.launch import Launch, NotTriedError

KINDS = {torch.float32: "*fp32", torch.bfloat16: "*bf16", torch.float8_e5m2: "*fp8e5", torch.int32: "*i32"}


def copies_of(*tensors, kinds=None, effects=("rw",) * 3):
    kinds = kinds or [KINDS[tensor.dtype] for tensor in tensors]
    found = [("r" in effect, "w" in effect) for effect in effects[: len(tensors)]]
    with mock.patch("tilewright._C.parameter_effects", return_value=found):
        return Copies(Launch("abc"[: len(tensors)], kinds, (1, 1, 1), None, tensors), "", torch.device("cpu"))


def tolerance(scalar="f32", body=""):
    return Tolerance.of(f"kernel @k(%x: {scalar}) {{\n{body}\nyield\n}}")


def compared(got, want, *kernel):
    (region,) = copies_of(got).regions
    region.restore()
    return difference(region, want.view(torch.uint8), tolerance(*kernel))


def test_the_coarsest_rounding_decides_the_tolerance():
    kernels = [("f64",), ("f32",), ("ptr<f16>",), ("bf16",), ("f32", "%y = fcast %x : f8e4m3")]
    assert [tolerance(*kernel).relative for kernel in kernels] == [2**-30, 2**-12, 2**-7, 2**-5, 2**-3]


def test_sums_in_another_order_agree():
    torch.manual_seed(0)
    a, b = torch.randn(64, 4096), torch.randn(4096, 64)
    whole, halves = a @ b, a[:, :2048] @ b[:2048] + a[:, 2048:] @ b[2048:]
    assert compared(whole.flatten(), halves.flatten() + 1e-5) is None
    assert compared(whole.flatten().bfloat16(), halves.flatten().bfloat16(), "bf16") is None


@pytest.mark.parametrize("value", [0.0, 1.01, float("nan"), float("inf")])
def test_one_wrong_element_is_found_beside_huge_and_missing_ones(value):
    want = torch.ones(5000)
    want[4000:4003] = torch.tensor([-1e30, float("nan"), float("-inf")])
    got = want.clone()
    assert compared(got, want) is None
    got[4010] = value
    found = compared(got, want)
    assert (found.argument, found.count, found.first, found.expected) == ("a", 1, 4010, 1)


def test_a_last_bit_agrees_in_the_coarsest_type():
    want, got = (torch.tensor([0.0, value]).to(torch.float8_e5m2) for value in (1.0, 1.25))
    assert compared(got, want) is None
    assert compared(torch.tensor([0.0, 2.0]).to(torch.float8_e5m2), want).got == 2


def test_integers_are_exact_unless_they_may_be_rounded_floats():
    want = torch.tensor([5, -(2**31)], dtype=torch.int32)
    assert compared(want + 1, want).count == 2
    assert compared(want + 1, want, "f32", "%y = ftos %x : i32") is None
    assert compared(want + 2, want, "f32", "%y = ftos %x : i32").count == 2
    assert (
        compared(torch.tensor([5, 2**31 - 1], dtype=torch.int32), want, "f32", "%y = ftos %x : i32").first
        == 1
    )


def test_each_view_of_a_storage_is_read_as_its_own_type():
    storage = torch.ones(16)
    (region,) = copies_of(storage[2:8], storage[8:].view(torch.int32)).regions
    region.restore()
    region.work.view(torch.int32)[[0, 3, 10]] += 1
    found = difference(region, region.before, tolerance())
    assert (found.argument, found.count, found.first) == ("b", 1, 2)


def test_overlapping_storages_share_one_copy_with_their_alignment():
    array = torch.arange(100.0).numpy()
    a, b, c = torch.from_numpy(array[3:60]), torch.from_numpy(array[50:])[1:], torch.ones(4)
    copies = copies_of(a, b, triton.reinterpret(c, triton.language.int32), kinds=["*fp32", "*fp32", "*i32"])
    x, y, _ = copies.launch.values
    assert len(copies.regions) == 2
    assert (y.data_ptr() - x.data_ptr(), x.data_ptr() % 64) == (4 * 48, a.data_ptr() % 64)
    for region in copies.regions:
        region.restore()
    assert x.view(torch.float32).tolist() == list(range(3, 100))


def test_inputs_are_not_copied_unless_an_output_shares_their_storage():
    shared, weights = torch.ones(8), torch.ones(8)
    copies = copies_of(shared[:4], shared[4:], weights, effects=("r", "w", "r"))
    assert copies.launch.values[2] is weights
    assert [region.before.view(torch.float32).tolist() for region in copies.regions] == [[1] * 8]


def test_an_output_starts_poisoned_even_if_it_holds_the_result():
    (region,) = copies_of(torch.ones(8), effects=("w",)).regions
    assert region.before.view(torch.float32).isnan().all()


def test_an_empty_tensor_is_passed_on_and_a_bare_address_is_not_tried():
    empty = torch.empty(0)
    assert copies_of(empty).launch.values[0] is empty
    with pytest.raises(NotTriedError, match="a is no torch tensor"):
        copies_of(4096, kinds=["*fp32"])
