"""Kernels that end up with stock Triton are labelled, and get there only when that is allowed."""

import shutil
import warnings

import pytest
import torch
import triton
from plugin_kernels import check_add_one, compile_add_one, new_add_one
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

import tilewright

CANNOT_COMPILE = {"ptx_version": 84}


@gluon.jit
def gluon_kernel(x):
    gl.store(x, 1.0)


def labels(kernel):
    return kernel.metadata.tw_requested, kernel.metadata.tw_backend


def test_fallback_gives_stocks_own_code(monkeypatch):
    monkeypatch.setenv("TRITON_DISABLE_LINE_INFO", "1")
    monkeypatch.setenv("TILEWRIGHT_FALLBACK", "1")
    with tilewright.backend("native"):
        fallen = compile_add_one(**CANNOT_COMPILE)
        stock = compile_add_one(**CANNOT_COMPILE, tw_backend="triton")
        assert labels(compile_add_one()) == ("native", "native")
    assert labels(fallen) == ("native", "triton")
    assert labels(stock) == ("triton", "triton")
    assert "ptx_version" in fallen.metadata.tw_stock_reason
    assert fallen.asm["cubin"] == stock.asm["cubin"]


def test_a_cached_fallback_is_not_used_without_the_variable(monkeypatch):
    with tilewright.backend("native"):
        monkeypatch.setenv("TILEWRIGHT_FALLBACK", "1")
        compile_add_one(**CANNOT_COMPILE)
        monkeypatch.delenv("TILEWRIGHT_FALLBACK")
        with pytest.raises(tilewright.UnsupportedError, match="ptx_version"):
            compile_add_one(**CANNOT_COMPILE)


def test_the_simulator_has_nothing_to_fall_back_on(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_FALLBACK", "1")
    with tilewright.backend("sim"), pytest.raises(tilewright.UnsupportedError, match="ptx_version"):
        compile_add_one(**CANNOT_COMPILE)


def compile_gluon(_folder, _monkeypatch):
    return gluon_kernel.warmup(torch.float32, grid=(1,))


def compile_with_bitcode(_folder, _monkeypatch):
    return compile_add_one(extern_libs={"other": dict(compile_add_one().metadata.extern_libs)["libdevice"]})


def compile_with_own_libdevice(folder, _monkeypatch):
    (folder / "own.bc").write_text("another library")
    return compile_add_one(extern_libs={"libdevice": str(folder / "own.bc")})


def compile_instrumented(_folder, monkeypatch):
    monkeypatch.setattr(triton.knobs.compilation, "instrumentation_mode", "consan")
    return compile_add_one()


def compile_ttgir(folder, _monkeypatch):
    file = folder / "add_one.ttgir"
    file.write_text(compile_add_one(tw_backend="triton").asm["ttgir"])
    return triton.compile(str(file))


@pytest.mark.parametrize(
    ("compile_it", "reason"),
    [
        (compile_gluon, "Gluon"),
        (compile_with_bitcode, "extern_libs"),
        (compile_with_own_libdevice, "a libdevice of its own"),
        (compile_instrumented, "instrumentation_mode"),
        (compile_ttgir, "lower IR"),
    ],
)
def test_what_always_belongs_to_stock(compile_it, reason, tmp_path, monkeypatch):
    with tilewright.backend("native"):
        kernel = compile_it(tmp_path, monkeypatch)
    assert labels(kernel) == ("native", "triton")
    assert reason in kernel.metadata.tw_stock_reason
    with tilewright.backend("cpu"), pytest.raises(tilewright.UnsupportedError, match=reason):
        compile_it(tmp_path, monkeypatch)


def test_nvidias_libdevice_is_ours_wherever_it_is(tmp_path, monkeypatch):
    toolkits = tmp_path / "nvvm" / "libdevice" / "libdevice.10.bc"
    toolkits.parent.mkdir(parents=True)
    toolkits.write_text("another release")
    with tilewright.backend("cpu"):
        copy = shutil.copy(dict(compile_add_one().metadata.extern_libs)["libdevice"], tmp_path / "copy.bc")
        assert labels(compile_add_one(extern_libs={"libdevice": str(copy)})) == ("cpu", "cpu")
        monkeypatch.setenv("TRITON_LIBDEVICE_PATH", str(toolkits))
        assert labels(compile_add_one()) == ("cpu", "cpu")


def test_a_libdevice_for_the_whole_process_is_warned_of(tmp_path, monkeypatch):
    (tmp_path / "own.bc").write_text("a library for all")
    monkeypatch.setenv("TRITON_LIBDEVICE_PATH", str(tmp_path / "own.bc"))
    with tilewright.backend("native"), pytest.warns(UserWarning, match="leaves every kernel to stock"):
        assert labels(compile_add_one()) == ("native", "triton")


@pytest.mark.gpu
def test_a_fallback_runs_warns_once_and_is_logged(monkeypatch, launches):
    monkeypatch.setenv("TILEWRIGHT_FALLBACK", "1")
    kernel = new_add_one()
    with tilewright.backend("native"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for block in (64, 128):
            check_add_one(kernel, "cuda", BLOCK=block, **CANNOT_COMPILE)
    assert sum("left add_one to stock Triton" in str(warning.message) for warning in caught) == 1
    assert [(launch["requested"], launch["backend"]) for launch in launches()] == [("native", "triton")] * 2
