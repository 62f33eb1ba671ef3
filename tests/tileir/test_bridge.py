"""Programs that were written for NVIDIA's Triton-to-TileIR bridge."""

import os
import subprocess
import sys

import pytest
import torch
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

import tilewright
from tilewright._tileir import assembler

on_tileir = pytest.mark.parametrize("backend", ["tileir"], indirect=True)


@triton.jit
def product(a, b, c, SIDE: tl.constexpr):
    at = tl.arange(0, SIDE)[:, None] * SIDE + tl.arange(0, SIDE)[None, :]
    tl.store(c + at, tl.dot(tl.load(a + at), tl.load(b + at)))


def compile_product(**options):
    product.device_caches.clear()
    return product.warmup(torch.half, torch.half, torch.float32, 16, grid=(1,), **options)


@pytest.fixture
def stand_in(tmp_path):
    """A folder with a tileiras that writes its arguments beside itself, and fails."""
    program = tmp_path / "tileiras"
    program.write_text(
        f'#!/bin/sh\n[ "$1" = --version ] && exec echo V13.5.1\necho "$@" > {tmp_path}/seen\nexit 5\n'
    )
    program.chmod(0o755)
    return tmp_path


@pytest.mark.parametrize(
    ("variable", "expected"),
    [("ENABLE_TILE=1", "tileir True True"), ("TILEWRIGHT=tileir", "cuda False True"), ("TILEWRIGHT=cpu", "")],
)
def test_a_program_can_tell_that_it_has_the_bridge(variable, expected):
    script = (
        "import triton.backends.tileir\n"
        "name = triton.runtime.driver.active.get_current_target().backend\n"
        "print(name, name == 'tileir', triton.language.target_info.is_cuda())"
    )
    variables = os.environ | dict([variable.split("=")])
    done = subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True, text=True)
    assert done.stdout.strip() == expected, done.stderr


@on_tileir
def test_its_options_and_its_small_dots(device):
    a, b = (torch.randint(-3, 4, (4, 4), device=device).half() for _ in range(2))
    c = torch.zeros(4, 4, device=device)
    options = dict(opt_level=3, cluster_dims=(1, 1, 1), matrix_instr_nonkdim=16, backend_name="tileir")
    product[(1,)](a, b, c, 4, occupancy=2, enable_autogen_alias_mem_token=False, **options)
    assert torch.equal(c, a.float() @ b.float())


def test_its_target_selects_tileir(unassembled):
    signature = {"a": "*fp16", "b": "*fp16", "c": "*fp32", "SIDE": "constexpr"}
    with tilewright.backend("native"):
        kernel = triton.compile(
            triton.compiler.ASTSource(product, signature, {"SIDE": 16}), GPUTarget("tileir", 100, 32)
        )
    assert (kernel.metadata.tw_backend, kernel.metadata.arch) == ("tileir", "sm100")


def test_its_variables_name_the_assembler_and_allow_a_fallback(stand_in, monkeypatch):
    monkeypatch.delenv("TILEWRIGHT_TILE_STORE", raising=False)
    monkeypatch.setenv("TRITON_TILEIRAS_PATH", str(stand_in))
    assert str(assembler.find()) == "tileiras 13.5.1"
    with tilewright.backend("tileir"):
        with pytest.raises(tilewright.UnsupportedError, match="failed with status 5"):
            compile_product(opt_level=1)
        assert "--opt-level=1" in (stand_in / "seen").read_text()
        monkeypatch.setenv("TRITON_TILEIR_RUNTIME_FALLBACK", "1")
        assert compile_product().metadata.tw_backend == "triton"
    monkeypatch.setenv("TRITON_TILEIRAS_PATH", str(stand_in / "elsewhere"))
    with pytest.raises(tilewright.UserError, match=r"TRITON_TILEIRAS_PATH: .* is not a program"):
        assembler.find()
