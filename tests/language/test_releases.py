"""What differs between releases of Triton."""

import warnings

import pytest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import tilewright
from tilewright import _versions


@triton.jit
def hinted_kernel(x):
    tl.extra.cuda.gdc_wait()
    value = tl.load(x, cache_modifier=".cg") + tl.load(x + 1, eviction_policy="evict_last")
    tl.store(x, value, cache_modifier=".wt")
    tl.extra.cuda.gdc_launch_dependents()


def test_cache_hints_and_dependent_launch_reach_the_ir():
    x = torch.tensor([1.0, 2.0])
    with tilewright.backend("cpu"):
        ir = hinted_kernel[(1,)](x).asm["tir"]
    assert x[0] == 3
    for kept in ('{cache = "cg"}', '{evict = "last"}', '{cache = "wt"}', ".wait;", ".launch_dependents;"):
        assert kept in ir


def test_a_descriptor_that_rounds_is_refused():
    @triton.jit
    def copy(source):
        source.store([0], source.load([4]))

    descriptor = TensorDescriptor.from_tensor(torch.zeros(8), [4])
    descriptor.round_f32_to_tf32 = True
    with tilewright.backend("cpu"), pytest.raises(tilewright.UnsupportedError, match="round_f32_to_tf32"):
        copy[(1,)](descriptor)


@pytest.fixture
def pretend_version(monkeypatch):
    _versions.check_triton.cache_clear()
    yield lambda version: monkeypatch.setattr(triton, "__version__", version)
    _versions.check_triton.cache_clear()


def compile_anew(num_warps):
    with tilewright.backend("cpu"):
        triton.jit(hinted_kernel.fn).warmup(torch.float32, grid=(1,), num_warps=num_warps)


def test_an_unknown_later_triton_gets_one_warning(pretend_version):
    pretend_version("4.0.0+git1234")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        compile_anew(1)
        compile_anew(2)
    assert sum("and this is 4.0" in str(warning.message) for warning in caught) == 1


def test_an_older_triton_is_refused_with_the_fix(pretend_version):
    pretend_version("3.5.1")
    with pytest.raises(tilewright.UserError, match="pip install --upgrade"):
        compile_anew(1)
