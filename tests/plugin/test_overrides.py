"""Triton's variables for dumping and overriding, on our stages."""

import shutil

import pytest
import torch
import triton
import triton.language as tl
from cache_tools import no_warning
from plugin_kernels import check_product, new_product

import tilewright

GPU = pytest.mark.gpu
DUMPED = {
    "cpu": {"ttir", "prepared", "tir"},
    "sim": {"ttir", "prepared", "tir", "cuda"},
    "native": {"ttir", "prepared", "tir", "cuda", "ptx", "cubin", "sass"},
    "tileir": {"ttir", "prepared", "tir", "tileIR", "cubin", "sass"},
    "triton": {"ttir", "ttgir", "llir", "ptx", "cubin", "sass"},
}


def new_fill():
    @triton.jit
    def fill(out):
        tl.store(out + tl.arange(0, 128), 12345)

    return fill


def compile_fill(**options):
    return new_fill().warmup(torch.int32, grid=(1,), **options)


def run_fill(device):
    out = torch.zeros(128, dtype=torch.int32, device=device)
    new_fill()[(1,)](out)
    (value,) = out.unique().tolist()
    return value


class Folders:
    def __init__(self, root, monkeypatch):
        self._root, self._monkeypatch = root, monkeypatch
        monkeypatch.setenv("TRITON_DUMP_DIR", str(root / "dump"))
        monkeypatch.setenv("TRITON_OVERRIDE_DIR", str(root / "override"))

    def dump(self, compile_kernel):
        with self._monkeypatch.context() as dumping:
            dumping.setenv("TRITON_KERNEL_DUMP", "1")
            dumping.setenv("TRITON_ALWAYS_COMPILE", "1")
            compile_kernel()
        (folder,) = (self._root / "dump").iterdir()
        return folder

    def override(self, dumped, old=b"12345", new=b"54321"):
        """Gives the edited copy."""
        copy = self._root / "override" / dumped.parent.name / dumped.name
        copy.parent.mkdir(parents=True, exist_ok=True)
        assert old in dumped.read_bytes()
        copy.write_bytes(dumped.read_bytes().replace(old, new))
        self._monkeypatch.setenv("TRITON_KERNEL_OVERRIDE", "1")
        return copy


@pytest.fixture
def folders(cache, tmp_path, monkeypatch):
    return Folders(tmp_path, monkeypatch)


@pytest.mark.parametrize("name", DUMPED)
def test_each_backend_dumps_its_stages_and_takes_them_back_whole(name, folders, tmp_path, monkeypatch):
    if name == "tileir" and torch.cuda.is_available():
        pytest.skip("needs tileiras, which a machine with a GPU may lack")
    with tilewright.backend(name):
        dump = folders.dump(compile_fill)
        assert {file.name for file in dump.iterdir()} == {f"fill.{stage}" for stage in DUMPED[name]}
        ordinary = compile_fill()
        shutil.copytree(dump.parent, tmp_path / "override")
        monkeypatch.setenv("TRITON_KERNEL_OVERRIDE", "1")
        with no_warning():
            overridden = compile_fill()
    assert ordinary.metadata.tw_overridden == []
    assert set(overridden.metadata.tw_overridden) == DUMPED[name] - {"sass"}
    assert overridden.asm["cubin"] == ordinary.asm["cubin"]


@pytest.mark.parametrize(
    ("backend", "stage"),
    [
        *(("cpu", stage) for stage in ("ttir", "prepared", "tir")),
        ("sim", "cuda"),
        *(pytest.param("native", stage, marks=GPU) for stage in ("ttir", "prepared", "cuda", "ptx")),
    ],
    indirect=["backend"],
)
def test_an_edit_runs_is_logged_and_stays_out_of_the_ordinary_cache(
    device, stage, folders, launches, monkeypatch
):
    dumped = folders.dump(compile_fill) / f"fill.{stage}"
    folders.override(dumped)
    assert run_fill(device) == 54321
    folders.override(dumped, new=b"777")
    assert run_fill(device) == 777
    monkeypatch.delenv("TRITON_KERNEL_OVERRIDE")
    assert run_fill(device) == 12345
    assert [launch["overridden"] for launch in launches()] == [[stage], [stage], []]


def test_edited_bytecode_runs(folders, unassembled):
    if torch.cuda.is_available():
        pytest.skip("needs tileiras, which a machine with a GPU may lack")
    with tilewright.backend("tileir"):
        dumped = folders.dump(compile_fill) / "fill.tileIR"
        folders.override(dumped, *(value.to_bytes(4, "little") for value in (12345, 54321)))
        assert run_fill("cpu") == 54321


@pytest.mark.parametrize("stage", ["cuda", "ptx", "cubin"])
def test_one_edit_in_a_whole_dump_reaches_the_cubin(stage, folders):
    old, new = (value.to_bytes(4, "little") for value in (12345, 54321))
    with tilewright.backend("native"):
        dump = folders.dump(compile_fill)
        for file in dump.iterdir():
            folders.override(file, b"", b"")
        folders.override(dump / f"fill.{stage}", *((old, new) if stage == "cubin" else ()))
        with no_warning():
            compiled = compile_fill()
        assert (old in compiled.asm["cubin"], new in compiled.asm["cubin"]) == (False, True)
        assert ("54321" in compiled.asm["ptx"]) == (stage != "cubin")
        if torch.cuda.is_available():
            assert run_fill("cuda") == 54321


def test_an_edit_that_a_later_file_hides_is_pointed_out(folders):
    with tilewright.backend("cpu"):
        dump = folders.dump(compile_fill)
        folders.override(dump / "fill.ttir")
        folders.override(dump / "fill.prepared", b"", b"")
        with pytest.warns(UserWarning, match="fill.prepared takes the place of what fill.ttir"):
            assert run_fill("cpu") == 12345


def test_stock_under_tilewright_is_marked_and_kept_apart_too(folders, monkeypatch):
    with tilewright.backend("triton"):
        folders.override(folders.dump(compile_fill) / "fill.llir")
        overridden = compile_fill()
        monkeypatch.delenv("TRITON_KERNEL_OVERRIDE")
        assert "12345" in compile_fill().asm["ptx"]
    assert "54321" in overridden.asm["ptx"]
    assert overridden.metadata.tw_overridden == ["llir"]


def test_the_option_follows_edits_of_its_file(cache, tmp_path):
    file = tmp_path / "mine.ttir"
    with tilewright.backend("cpu"):
        ttir = compile_fill().asm["ttir"]
        for value in ("111", "222"):
            file.write_text(ttir.replace("12345", value))
            compiled = compile_fill(ir_override=str(file))
            assert value in compiled.asm["tir"]
            assert compiled.metadata.tw_overridden == ["ttir"]


@pytest.mark.parametrize(
    ("stage", "old", "new", "message"),
    [
        ("prepared", b"store", b"stow", r"fill.prepared:\d+"),
        ("prepared", b"store", b"\xff", "fill.prepared cannot override fill: it is not UTF-8"),
        ("tir", b"12345", b"1", "fill.tir cannot override fill: .* edit .prepared"),
        ("cuda", b"12345", b"oops + 1", '(?s)fill.cuda cannot override fill: .*"oops" is undefined'),
        ("cuda", b"fill_tw(", b"fill_tw(int more, ", r"parameters' sizes must be \[8\], not \[4, 8\]"),
        ("ptx", b"12345", b"oops", "fill.ptx cannot override fill"),
        ("ptx", b".maxntid 128", b".maxntid 256", "number of threads must be 128, not 256"),
        ("cubin", b"\x7fELF", b"", "fill.cubin cannot override fill"),
    ],
)
def test_a_bad_override_is_the_users_error(folders, stage, old, new, message):
    with tilewright.backend("native"):
        folders.override(folders.dump(compile_fill) / f"fill.{stage}", old, new)
        with pytest.raises(tilewright.UserError, match=message):
            compile_fill()


def test_a_stage_that_the_backend_lacks_is_not_passed_over(folders):
    with tilewright.backend("native"):
        folders.override(folders.dump(compile_fill) / "fill.cuda")
    with (
        tilewright.backend("cpu"),
        pytest.raises(tilewright.UserError, match="cpu backend has no such stage"),
    ):
        compile_fill()


def test_a_file_saved_on_windows_reads_the_same(folders):
    with tilewright.backend("cpu"):
        copy = folders.override(folders.dump(compile_fill) / "fill.prepared")
        copy.write_bytes(b"\xef\xbb\xbf" + copy.read_bytes().replace(b"\n", b"\r\n"))
        assert run_fill("cpu") == 54321


@pytest.mark.parametrize("backend", ["sim", pytest.param("native", marks=GPU)], indirect=True)
def test_a_variant_has_files_of_its_own_beside_the_kernels(device, folders, launches):
    dump = folders.dump(lambda: check_product(new_product(), device, pitch=131))
    *_, general = sorted(dump.glob("product.without-*.cuda"), key=lambda file: file.stat().st_mtime_ns)
    assert general.read_text() != (dump / "product.cuda").read_text()
    folders.override(general, b"namespace tw {", b"namespace tw { // edited")
    kernel = new_product()
    for pitch in (136, 131):
        check_product(kernel, device, pitch)
    assert [launch["overridden"] for launch in launches()] == [[], [], ["cuda"]]
