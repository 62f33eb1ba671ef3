"""The real assembler, stand-ins for a bad one, and stores."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import triton
import triton.language as tl
from tile_kernels import bytecode_of, check_product, check_scale

import tilewright
from tilewright import _C
from tilewright._cli.main import main
from tilewright._tileir import assembler


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    for variable in ("STORE", "RECORD"):
        monkeypatch.delenv(f"TILEWRIGHT_TILE_{variable}", raising=False)


@pytest.fixture
def stand_in(monkeypatch, tmp_path):
    def install(version, script):
        program = tmp_path / "tileiras"
        program.write_text(f'#!/bin/sh\n[ "$1" = --version ] && echo V{version} && exit\n{script}\n')
        program.chmod(0o755)
        monkeypatch.setenv("TILEWRIGHT_TILEIRAS", str(program))

    return install


def test_a_product_assembles_for_each_gpu(device, launches, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))  # It must not look there for ptxas.
    compiled = check_product(device)
    (launch,) = launches()
    assert (launch["backend"], launch["execution_model"]) == ("tileir", "tile" if device == "cuda" else "cpu")
    assert b"__CUDA_TILEIR_" in compiled.asm["cubin"]
    saved = Path(launch["artifact"]).with_name("product.tileIR")
    assert saved.read_bytes() == bytecode_of(compiled)
    for target in ("sm_100", "sm_120"):
        cubin = tmp_path / f"{target}.cubin"
        assert (
            main(["compile", str(saved), "--target", target, "--emit", "tileir-cubin", "-o", str(cubin)]) == 0
        )
        capsys.readouterr()
        assert main(["inspect", str(cubin), "--json"]) == 0
        found = json.loads(capsys.readouterr().out)
        assert (found["execution_model"], found["target"]) == ("tile", target)


@triton.jit
def doubling_kernel(x, n):
    r = tl.arange(0, 1024)
    total = r
    while n < 100:
        total += tl.load(x + r + n)
        n *= 2
    tl.store(x + r, total)


def test_a_cluster_hint_that_would_hang_the_assembler_is_dropped(backend):
    (remark,) = doubling_kernel.warmup(torch.int32, 3, grid=(1,), num_ctas=2).metadata.tw_remarks
    assert remark["text"].startswith("num_ctas is ignored")


def test_selection_by_process_and_by_kernel(tmp_path):
    script = (
        "import torch, tile_kernels\n"
        "device = 'cuda' if torch.cuda.is_available() else 'cpu'\n"
        "print(tile_kernels.check_scale(device).metadata.tw_backend)\n"
        "print(tile_kernels.check_scale('cpu', tw_backend='cpu').metadata.tw_backend)\n"
    )
    environment = {**os.environ, "ENABLE_TILE": "1"}
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=Path(__file__).parent, env=environment
    )
    assert printed.split() == [b"tileir", b"cpu"]
    with tilewright.backend("cpu"):
        assert check_scale("cpu", tw_backend="tileir").metadata.tw_backend == "tileir"


def test_an_older_assembler_gets_older_bytecode(stand_in, monkeypatch, tmp_path):
    with tilewright.backend("cpu"):
        (tmp_path / "k.tir").write_text(check_product("cpu").asm["tir"])
    real = assembler.require().path
    stand_in("13.2.51", f'CUDA_HOME={real.parent.parent} exec {real} "$@"')
    command = [
        "compile",
        str(tmp_path / "k.tir"),
        "--target",
        "sm_100",
        "-o",
        str(tmp_path / "out"),
        "--emit",
    ]
    assert main([*command, "tileir-cubin"]) == main([*command, "tileir"]) == 0
    bytecode = (tmp_path / "out").read_bytes()
    assert bytecode[8:10] == bytes([13, 2])
    assert _C.describe_bytecode(bytecode, "out").count("load_view_tko") == 2


def test_a_missing_or_old_assembler_is_named_with_the_fix(device, stand_in, monkeypatch):
    stand_in("13.2.51", "exit 1")
    with pytest.raises(tilewright.UserError, match=r"tileiras 13.2.51, but sm_90 needs 13.3.*pip install"):
        check_scale(device)
    monkeypatch.setenv("TILEWRIGHT_TILEIRAS", "0")
    with pytest.raises(tilewright.UserError, match=r"needs NVIDIA's assembler.*pip install"):
        check_scale(device)


def test_an_old_card_is_named(device):
    with pytest.raises(tilewright.UserError, match="sm_80 or later, not sm_75"):
        check_scale(device, arch="sm75")


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("kill -SEGV $$", r"crashed \(Segmentation fault\)"),
        ("echo no luck; exit 5", "failed with status 5: no luck"),
        ("sleep 1; ulimit -t; exit 1", r"status 1: \d+"),
        ("true", "wrote no cubin"),
        ("sleep 600", "did not finish in 2 s"),
    ],
)
def test_a_failing_assembler_leaves_the_bytecode(device, stand_in, monkeypatch, script, message):
    stand_in("13.3.0", script)
    if script == "sleep 600":
        monkeypatch.setenv("TILEWRIGHT_TILEIRAS_TIMEOUT", "2")
    with pytest.raises(tilewright.UnsupportedError, match=message) as caught:
        check_scale(device)
    kept = re.search("The bytecode is in (.*)", str(caught.value))[1]
    assert "@scale" in _C.describe_bytecode(Path(kept).read_bytes(), kept)


@pytest.fixture
def recorded(device, monkeypatch, tmp_path):
    """A store in which a machine without tileiras has recorded a kernel."""
    store = tmp_path / "store"
    monkeypatch.setenv("TILEWRIGHT_TILE_STORE", str(store))
    with monkeypatch.context() as recording:
        recording.setenv("TILEWRIGHT_TILEIRAS", "0")
        recording.setenv("TILEWRIGHT_TILE_RECORD", "1")
        check_scale(device)
    return store


def test_record_assemble_and_run(recorded, device, monkeypatch, capsys, tmp_path):
    with monkeypatch.context() as bare:
        bare.setenv("TILEWRIGHT_TILEIRAS", "0")
        with pytest.raises(tilewright.UserError, match=f"no cubin for scale.*tilewright assemble {recorded}"):
            check_scale(device)
    for assembled in (1, 0):
        assert main(["assemble", str(recorded), "--json"]) == 0
        assert json.loads(capsys.readouterr().out) == dict(
            format=1, kernels=1, assembled=assembled, failures=[]
        )
    monkeypatch.setenv("TILEWRIGHT_TILEIRAS", "0")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "another cache"))
    (cubin,) = recorded.glob("*.cubin")
    assert check_scale(device).asm["cubin"] == cubin.read_bytes()

    whole = cubin.read_bytes()
    cubin.write_bytes(whole[:1000] + bytes([whole[1000] ^ 1]) + whole[1001:])
    assert main(["assemble", str(recorded)]) == 2
    assert f"{cubin} is damaged" in capsys.readouterr().err
    monkeypatch.delenv("TILEWRIGHT_TILEIRAS")
    with pytest.warns(UserWarning, match="is damaged, and is assembled again"):
        assert main(["assemble", str(recorded)]) == 0
    assert cubin.read_bytes() == whole

    monkeypatch.setenv("TILEWRIGHT_TILEIRAS", "0")
    for checksum in recorded.glob("*.sum"):  # As in a store of the first release.
        checksum.unlink()
    assert main(["assemble", str(recorded)]) == 0
    cubin.write_bytes(whole[:1000])
    assert main(["assemble", str(recorded)]) == 2


def test_a_store_of_the_first_format_opens_and_assembles(tmp_path, capsys):
    store = shutil.copytree(Path(__file__).parents[1] / "formats" / "tile-store.1", tmp_path / "store")
    assert main(["assemble", str(store), "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == dict(format=1, kernels=1, assembled=1, failures=[])
    (cubin,) = store.glob("*.cubin")
    assert [kernel["name"] for kernel in _C.read_cubin(cubin.read_bytes(), "")["kernels"]] == ["scale"]


def test_recording_again_repairs_the_bytecode(recorded, device, monkeypatch, tmp_path):
    (bytecode,) = recorded.glob("*.tileIR")
    whole = bytecode.read_bytes()
    bytecode.write_bytes(whole[:50])
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "another cache"))
    monkeypatch.setenv("TILEWRIGHT_TILE_RECORD", "1")
    check_scale(device)
    assert bytecode.read_bytes() == whole


def test_guard_variants_are_recorded(recorded, device, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_TILE_RECORD", "1")
    monkeypatch.setenv("TILEWRIGHT_EAGER_VARIANTS", "1")
    check_product(device)
    assert sum('"product"' in record.read_text() for record in recorded.glob("*.json")) > 1


@pytest.mark.parametrize(
    ("pattern", "content", "message"),
    [
        ("store.json", '{"format": 2}', "does not have format 1"),
        ("store.json", "{", "is not JSON"),
        ("*.tileIR", "", "or its bytecode is damaged"),
        ("?" * 32 + ".json", '{"format": 1, "kernel": "k", "sm": 90, "options": ["-g"]}', "is damaged"),
    ],
)
def test_a_damaged_store_exits_2(recorded, capsys, pattern, content, message):
    next(recorded.glob(pattern)).write_text(content)
    assert main(["assemble", str(recorded)]) == 2
    assert message in capsys.readouterr().err


def test_a_failure_to_assemble_a_store_exits_1(recorded, stand_in, capsys):
    stand_in("13.3.0", "exit 5")
    assert main(["assemble", str(recorded)]) == 1
    assert "scale: tileiras 13.3.0 failed with status 5" in capsys.readouterr().err


@pytest.mark.skipif(torch.cuda.is_available(), reason="there the other tests use the real driver")
def test_the_path_to_a_gpu(tmp_path):
    """A Tile cubin is launched with one thread, and a recording with the native kernel that stands in."""
    from triton.backends.nvidia.driver import include_dirs

    source = Path(__file__).parent.parent / "plugin" / "stand_in_driver.c"
    flags = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", f"-I{include_dirs[0]}"]
    subprocess.run(["cc", *flags, source, "-o", tmp_path / "libcuda.so.1"], check=True)
    script = (
        "import os, torch, tile_kernels\n"
        "torch.cuda.is_available = lambda: True\n"
        "torch.cuda.current_device = lambda: 0\n"
        "torch.cuda.get_device_capability = lambda device: (9, 0)\n"
        "torch._C._cuda_getCurrentRawStream = lambda device: 7\n"
        "x = torch.zeros(100)\n"
        "tile_kernels.new_scale()[(2,)](x, x, 100)\n"
        f"os.environ.update(TILEWRIGHT_TILE_RECORD='1', TILEWRIGHT_TILE_STORE='{tmp_path}/store')\n"
        "tile_kernels.new_product()[(2, 2)](x.half(), x.half(), x, 80, 96, 144, 64)\n"
    )
    log = tmp_path / "log"
    variables = dict(
        LD_LIBRARY_PATH=tmp_path, TRITON_LIBCUDA_PATH=tmp_path, ENABLE_TILE="1", TILEWRIGHT_LOG=log
    )
    subprocess.run(
        [sys.executable, "-c", script], cwd=Path(__file__).parent, env={**os.environ, **variables}, check=True
    )
    assert [json.loads(line)["execution_model"] for line in log.read_text().splitlines()] == ["tile", "simt"]
    assert len(list((tmp_path / "store").glob("*.tileIR"))) == 1
