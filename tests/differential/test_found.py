"""Kernels that the compiler once got wrong, as the fuzzer shrank them."""

import runpy
from pathlib import Path

import pytest

from tilewright._fuzz.executors import ON_HOST, run
from tilewright._versions import has_block_pointers

FILES = sorted((Path(__file__).parent / "found").glob("*.py"))


@pytest.mark.parametrize(
    "names", [ON_HOST, pytest.param(["native"], marks=pytest.mark.gpu)], ids=["host", "gpu"]
)
@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_every_executor_agrees(file, names):
    case = runpy.run_path(str(file))["CASE"]
    if "make_block_ptr" in case.source and not has_block_pointers():
        pytest.skip("this Triton has no block pointers")
    outcome = run(case, names)
    assert not outcome.failures
    assert outcome.ran == ["reference", *names]
