"""Stock Triton's own PTX gives right results in the simulator. That is what fixes the model of tcgen05."""

import re

import pytest
import torch
import triton
from stock import WAIVERS, compiled, simulate
from stock_kernels import CORPUS, HAS_PAIRS

import tilewright
from tilewright import _versions


def is_right(key, seed=0, waived=WAIVERS, edit=str):
    torch.manual_seed(seed)
    launch, (ptx, metadata) = CORPUS[key](), compiled(key)
    simulate(edit(ptx), metadata, launch, seed, waived)
    return launch.is_right()


@pytest.mark.parametrize("key", CORPUS, ids=lambda key: f"sm_{key[0]}-{key[1]}")
def test_it_is_right(key):
    assert [seed for seed in range(3) if not is_right(key, seed)] == []


@pytest.mark.skipif(not HAS_PAIRS, reason="this release of Triton has no launch control")
def test_a_block_must_not_ask_again_after_a_refusal():
    with pytest.raises(tilewright.KernelFaultError, match="asks again after a refusal"):
        is_right(
            (100, "launch-control"),
            edit=lambda ptx: re.sub(r"@%p\d+ bra\s+\$L__BB0_3;\s+[^;]*cluster[^;]*;", "", ptx),
        )


def test_twenty_kernels_use_the_new_tensor_cores():
    assert sum("tcgen05.mma" in compiled(key)[0] for key in CORPUS) >= 20


BEFORE_3_9 = _versions.release(triton.__version__) < (3, 9)
OLD_ONLY = pytest.mark.skipif(not BEFORE_3_9, reason="later releases of Triton keep this rule")


@pytest.mark.parametrize(
    ("rule", "name", "fault"),
    [
        pytest.param(
            "fence_after_copies", "tf32", "lacks a proxy fence after the copy_async", marks=OLD_ONLY
        ),
        pytest.param("late_commits", "roles", "races with the arrival of the tensor_commit", marks=OLD_ONLY),
        ("fence_before_overwriting", "descriptors", "lacks a proxy fence after the tensor_allocate"),
        ("equal_stores", "roles", "races with the store_shared"),
        ("tensor_fences", "tf32", "tensor_fence_before and tensor_fence_after"),
    ],
)
def test_each_waived_rule_is_checked_otherwise(rule, name, fault):
    with pytest.raises(tilewright.KernelFaultError, match=fault):
        is_right((100, name), waived=set(WAIVERS) - {rule})


@pytest.mark.parametrize(
    ("name", "text", "faulty", "fault"),
    [
        ("attention", r"tcgen05\.wait::st[\w.]*;", "", "races with the tensor_store.*tensor_wait_for_stores"),
        ("attention", r"tcgen05\.wait::ld[\w.]*;", "", "races with the tensor_load.*tensor_wait_for_loads"),
        ("move-16x64b", r"mbarrier\.try_wait.*;", "mov.pred complete, 1;", "races with the tensor_mma"),
        ("copied-a", r"@%p\d+ tcgen05\.cp.*;", "", "tensor memory, which nothing has written"),
        ("copied-a", r"fence\.proxy\.async.*;", "", "tensor_copy .* lacks a proxy fence"),
        ("tf32", r"@%p\d+ tcgen05\.dealloc.*;", "", "has no tensor_free"),
        ("tf32", r"(tcgen05\.alloc.*), 32;", r"\1, 48;", "48 columns, not a power of two"),
        ("attention", r"(tcgen05\.alloc.*), 128;", r"\1, 32;", "of tensor memory are not allocated"),
        ("tf32", r"(tcgen05\.ld.*%r\d+) \+ 0\]", r"\1 + 0x200000]", "its warp reaches only"),
    ],
)
def test_a_mistake_with_tensor_memory_is_a_fault_on_every_seed(name, text, faulty, fault):
    for seed in range(4):
        with pytest.raises(tilewright.KernelFaultError, match=rf"stock_kernels\.py:\d+: .*{fault}"):
            is_right((100, name), seed, edit=lambda ptx: re.sub(text, faulty, ptx))


@pytest.mark.parametrize(
    ("text", "changed", "error"),
    [
        ("kind::tf32", "kind::tf32.ashift", "cannot run the PTX instruction 'tcgen05.mma.*ashift'"),
        ("%tid.x", "%envreg3", r"<PTX>:\d+: the simulator cannot run PTX with '%envreg3'"),
        ("ret;", "bra nowhere;", "there is no label 'nowhere'"),
    ],
)
def test_what_has_no_model_is_refused_by_name(text, changed, error):
    with pytest.raises(tilewright.UserError, match=error):
        is_right((100, "tf32"), edit=lambda ptx: ptx.replace(text, changed))


def test_a_module_that_is_cut_short_is_an_error():
    ptx = compiled((100, "roles"))[0]
    for end in range(0, ptx.rindex("$L__func_end0"), 397):
        with pytest.raises(tilewright.UserError, match=r"<PTX>:\d+: "):
            is_right((100, "roles"), edit=lambda whole, end=end: whole[:end])
