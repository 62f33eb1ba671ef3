"""A bad entry in the cache is rebuilt, and a bad disk is survived or named."""

import multiprocessing
import os
import resource
import shutil
import signal
import threading
import warnings
from pathlib import Path

import pytest
import torch
import triton
import triton.language as tl
from cache_tools import cache_hits, entry_of, flip_a_bit, no_warning
from plugin_kernels import check_add_one, check_product, compile_add_one, new_add_one, new_product

import tilewright
from tilewright import _build_id
from tilewright._cache import seal
from tilewright._nvrtc import nvrtc

pytestmark = pytest.mark.usefixtures("cache")
on_cpu = pytest.mark.parametrize("backend", ["cpu"], indirect=True)
with_binaries = pytest.mark.parametrize(
    "backend", ["sim", pytest.param("native", marks=pytest.mark.gpu)], indirect=True
)
DAMAGES = {
    "emptied": lambda path: path.write_bytes(b""),
    "halved": lambda path: os.truncate(path, path.stat().st_size // 2),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "flipped": flip_a_bit,
    "other JSON": lambda path: path.write_text('{"child_paths": [1]}'),
    "deleted": Path.unlink,
}


def add_one(device="cpu", block=64):
    return check_add_one(new_add_one(), device, BLOCK=block)


def in_child(work):
    """Gives the exit code of a forked process."""
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(100)
    return child.exitcode


@on_cpu
@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.filterwarnings("ignore:Tilewright compiles")
def test_damage_to_any_file_is_repaired(backend, damage):
    files = sorted(entry_of(add_one()).iterdir())
    assert len(files) == 11
    for file in files:
        DAMAGES[damage](file)
        with cache_hits() as hits:
            add_one()
            add_one()
        assert hits == [False, True], file.name


@on_cpu
def test_an_edit_that_would_still_run_is_named_and_not_run(backend):
    entry = entry_of(add_one())
    binary = entry / "add_one.tw.cubin"
    binary.write_text(binary.read_text().replace("add ", "sub "))
    with pytest.warns(UserWarning, match=f"{entry}.* add_one.tw.cubin does not match its checksum"):
        add_one()


@on_cpu
def test_another_kernels_entry_is_not_run(backend):
    narrow, wide = entry_of(add_one(block=16)), entry_of(add_one(block=64))
    shutil.copytree(narrow, wide, dirs_exist_ok=True)
    with pytest.warns(UserWarning, match="the files of another entry"):
        add_one(block=64)


@with_binaries
def test_a_variants_binary_that_was_cut_short_is_rebuilt(device, launches):
    check_product(new_product(), device, pitch=131)
    (launch,) = launches()
    assert launch["variant"] != "default"
    DAMAGES["halved"](Path(launch["artifact"]))
    with pytest.warns(UserWarning, match="product again"), cache_hits() as hits:
        check_product(new_product(), device, pitch=131)
    assert hits.count(False) == 1


@on_cpu
def test_a_kill_at_any_write_leaves_nothing_that_is_used(backend, cache):
    def die_at(write):
        replace, writes = os.replace, iter(range(100))

        def replace_or_die(partial, path):
            if next(writes) == write:
                DAMAGES["halved"](Path(partial))
                os.kill(os.getpid(), signal.SIGKILL)
            replace(partial, path)

        os.replace = replace_or_die
        add_one()

    for write in range(len(list(entry_of(add_one()).iterdir()))):
        shutil.rmtree(cache)
        assert in_child(lambda write=write: die_at(write)) == -signal.SIGKILL
        with no_warning(), cache_hits() as hits:
            add_one()
        assert hits == [False]


@on_cpu
def test_a_full_disk_costs_only_the_caching(backend, cache, monkeypatch, launches):
    with monkeypatch.context() as full:
        full.setenv("TRITON_CACHE_MANAGER", "cache_tools:FullDisk")
        with pytest.warns(UserWarning, match=f"{cache}: No space left on device"):
            compiled = add_one()
    assert Path(launches()[0]["artifact"]).read_bytes() == compiled.asm["cubin"]
    assert not list(cache.glob("*/tmp.*"))
    with no_warning(), cache_hits() as hits:
        add_one()
    assert hits == [False]


@pytest.mark.parametrize("name", ["cpu", "native"])
def test_a_cache_that_cannot_be_made_costs_only_the_caching(name, cache):
    with tilewright.backend(name), pytest.warns(UserWarning, match="Set TRITON_CACHE_DIR"):
        shutil.rmtree(cache, ignore_errors=True)
        cache.write_text("not a folder")
        assert compile_add_one().asm["tir"].startswith("kernel @add_one")


@on_cpu
def test_no_room_anywhere_is_named(backend):
    def compile_without_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        warnings.simplefilter("ignore")
        with pytest.raises(tilewright.UserError, match=r"nor to .*: File too large. Set TRITON_CACHE_DIR"):
            add_one()

    assert in_child(compile_without_room) == 0


def test_an_upgrade_of_anything_compiles_anew(monkeypatch, tmp_path):
    patched = tmp_path / "libnvrtc.so.13"
    patched.write_bytes(b"the same version with other bytes")
    upgrades = {
        "tilewright._plugin.options.build_id": lambda: "another build",
        "triton.runtime.cache.triton_key": lambda: "another Triton",
        "tilewright._build_id._library_id": lambda _, own=_build_id._library_id: own(str(patched)),
    }
    assert Path(nvrtc().path).is_file()
    with tilewright.backend("native"):
        compile_add_one()
        for name, upgraded in upgrades.items():
            with monkeypatch.context() as upgrade, no_warning(), cache_hits() as hits:
                upgrade.setattr(name, upgraded)
                compile_add_one()
            assert hits == [False], name


def test_a_simulator_library_is_not_shared_between_host_compilers(monkeypatch):
    before = _build_id.toolchain_id("sim")
    monkeypatch.setenv("CXX", "another-c++")
    assert _build_id.toolchain_id("sim") != before


def test_a_forked_child_compiles_for_the_parent():
    with tilewright.backend("native"):
        compile_add_one()
        assert in_child(lambda: compile_add_one(num_warps=2)) == 0
        with cache_hits() as hits:
            compile_add_one(num_warps=2)
    assert hits == [True]


@pytest.mark.parametrize("backend", ["cpu", "sim"], indirect=True)
def test_ctrl_c_ends_a_long_run_and_the_kernel_runs_again(backend, request):
    # A shell's background job starts with the signal ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))

    @triton.jit(do_not_specialize=["trips"])
    def count(out, trips):
        x = tl.zeros((128,), tl.int32)
        for trip in range(trips):
            x = (x * 3 + trip) % 1001
        tl.store(out + tl.arange(0, 128), x)

    out = torch.zeros(128, dtype=torch.int32)
    count[(1,)](out, 0)
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        count[(1 << 20,)](out, 1 << 16)
    count[(1,)](out, 3)
    assert (out == 5).all()


def test_a_seal_of_the_first_format_opens(tmp_path):
    sealed = seal.Seal.read(Path(__file__).parents[1] / "formats" / "cache-seal.1.json")
    (tmp_path / "empty").touch()
    sealed.check("00ff", {"add_one.tw.cubin": tmp_path / "empty"})
    assert sealed.build == "0123456789abcdef"
