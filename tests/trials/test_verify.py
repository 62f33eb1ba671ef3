"""TILEWRIGHT_VERIFY=1, and `tilewright replay`."""

import gc
import json
import warnings
import weakref
import zipfile
from pathlib import Path

import pytest
import torch
import triton
import triton.language as tl
from plugin_kernels import check_add_one, check_product, new_add_one, new_product
from triton.tools.tensor_descriptor import TensorDescriptor

import tilewright
from tilewright._cli.main import main

SAMPLE = Path(__file__).parents[1] / "formats" / "reproducer.1.zip"


@pytest.fixture
def verifying(monkeypatch, tmp_path, first):
    monkeypatch.setenv("TILEWRIGHT_VERIFY", "1")
    monkeypatch.setenv("TILEWRIGHT_VERIFY_DIR", str(tmp_path / "found"))
    with tilewright.backend(first):
        yield tmp_path / "found"


def test_only_the_first_launch_is_checked_and_the_data_is_untouched(
    verifying, device, first, capsys, launches
):
    kernel, x = new_add_one(), torch.zeros(1000, device=device)
    kernel[(2,)](x, x, 100, 64)
    kernel[(16,)](x, x, 1000, 64)
    assert x.sum() == 1100
    reference = "stock Triton" if device == "cuda" else "the sim backend"
    assert capsys.readouterr().err == f"TILEWRIGHT_VERIFY: add_one on {first} agrees with {reference}\n"
    assert [line["trial"] for line in launches()] == ["verify", "verify", None, None]
    assert not verifying.exists()


def test_each_variant_is_checked_once(verifying, device, capsys, launches):
    kernel, name = new_product(), "native" if device == "cuda" else "sim"
    with tilewright.backend(name):
        for pitch in (128, 129, 136, 131):
            check_product(kernel, device, pitch)
    ours = [(line["variant"], line["trial"]) for line in launches() if line["backend"] == name]
    general = ours[2][0]
    assert ours == [
        *(("default", "verify"), ("default", None), (general, "verify"), (general, None)),
        *(("default", None), (general, None)),
    ]
    first, second = capsys.readouterr().err.splitlines()
    assert second == f"{first} (variant {general})"


def test_auto_checks_its_first_candidate_and_the_winner(
    verifying, auto, speeds, device, first, rival, capsys
):
    speeds[rival] = 1
    assert check_add_one(new_add_one(), device, BLOCK=64).metadata.tw_backend == rival
    checked = [line.split()[3] for line in capsys.readouterr().err.splitlines()]
    assert checked == [name for name in (first, rival) if name != "triton"]


@pytest.mark.parametrize("outcome", ["agrees", "differs", "no reference"])
def test_trials_need_no_cycle_collector(verifying, auto, device, outcome, request, monkeypatch):
    from tilewright._trials import copies
    from tilewright._trials.candidates import Candidates

    def watched(*arguments, copy=copies._copy):
        regions.append(weakref.ref(region := copy(*arguments)))
        return region

    regions = []
    monkeypatch.setattr(copies, "_copy", watched)
    if outcome == "differs":
        request.getfixturevalue("miscompile")
    if outcome == "no reference":
        monkeypatch.setattr(Candidates, "compile", lambda *_: 1 / 0)
    gc.disable()
    try:
        with warnings.catch_warnings(action="ignore"):
            new_add_one()[(2,)](torch.ones(100, device=device), torch.ones(100, device=device), 100, 64)
        assert len(regions) >= 2
        assert [region() for region in regions] == [None] * len(regions)
    finally:
        gc.enable()


def test_a_tensor_without_a_storage_is_skipped(verifying, device, capsys):
    x, y = torch.ones(64, device=device), torch.zeros(64, device=device)
    x.untyped_storage = lambda: 1 / 0
    new_add_one()[(1,)](x, y, 64, 64)
    assert (y == 2).all()
    assert "x has no storage of its own" in capsys.readouterr().err


def test_a_skipped_kernel_is_named(verifying, device, capsys, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_TRIAL_MB", "0")
    check_add_one(new_add_one(), device, BLOCK=64)
    assert "skipped add_one" in (said := capsys.readouterr().err)
    assert "too large to copy" in said


@triton.jit
def shifted(rows, out, shift, late, unused):
    i = tl.program_id(0)
    row = rows.load([i, 0])
    tl.store(out + i * 64 + tl.arange(0, 64)[None, :], tl.where(i >= late[0], row * row + row * shift, row))


def test_a_difference_leaves_a_small_reproducer_that_replays(
    verifying, miscompile, device, capsys, monkeypatch
):
    x = torch.rand(256, 64, device=device) + 1
    out = torch.rand_like(x)
    with pytest.warns(
        UserWarning, match="out differs in 16,192 elements, first at offset 192.*tilewright replay"
    ):
        shifted[(256,)](TensorDescriptor.from_tensor(x, [1, 64]), out, 2.0, (3,), None)
    torch.testing.assert_close(out[3:], x[3:] * (x[3:] + 2))
    (file,) = verifying.iterdir()
    assert file.stat().st_size < 4000
    with zipfile.ZipFile(file) as archive:
        assert json.loads(archive.read("launch.json"))["triton"] == triton.__version__
    assert main(["replay", str(file), "--json"]) == 1
    result = json.loads(capsys.readouterr().out)
    assert (result["grid"], result["difference"]["count"]) == ([4, 1, 1], 1)


@triton.jit
def strided(x, ids, rows, out, step):
    i = tl.arange(0, 16)
    total = tl.load(x + i * step).to(tl.float32) + tl.load(ids + i * step).to(tl.float32)
    tl.store(out + i * step, tl.load(out + i * step) + total + rows.load([0, 0]).reshape(16))


def test_a_reproducer_holds_only_the_arguments_elements(verifying, miscompile, device):
    secret = torch.tensor(list(b"WHO?" * 256), dtype=torch.uint8, device=device)
    x, ids, rows, out = (
        secret.clone().view(kind) for kind in (torch.float32, torch.int32, *[torch.float32] * 2)
    )
    x, ids, out = (each[4:52:3].fill_(5) for each in (x, ids, out))
    rows.view(8, 32)[:2, :16] = 1
    with pytest.warns(UserWarning, match="tilewright replay"):
        strided[(1,)](x, ids[None].expand(2, 16), TensorDescriptor(rows, [2, 16], [32, 1], [1, 16]), out, 3)
    (file,) = verifying.iterdir()
    with zipfile.ZipFile(file) as archive:
        regions = [archive.read(name) for name in archive.namelist() if name.startswith("region")]
    assert [b"WHO?" in data for data in regions] == [False] * 4
    assert sum(data.count((5).to_bytes(4, "little")) for data in regions) == 16
    assert main(["replay", str(file)]) == 1


def test_no_reproducer_is_left_that_would_need_other_bytes(verifying, miscompile, device):
    @triton.jit
    def beyond(x, out):
        tl.store(out, tl.load(x) + tl.load(x + 1))

    with pytest.warns(UserWarning, match="No reproducer .* needs bytes outside its arguments"):
        beyond[(1,)](torch.ones(2, device=device)[:1], torch.zeros(1, device=device))
    assert not verifying.exists()


def test_the_stored_format_replays_without_a_gpu(capsys):
    assert main(["replay", str(SAMPLE), "--backend", "sim"]) == 0
    assert capsys.readouterr().out == "shifted on sim, against cpu: they agree\n"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 2', "has format 2"),
        ('"offset": 0', '"offset": 99999999', "points outside its region"),
        ('"num_warps"', '"ptx_options"', "has the option ptx_options"),
        ('"grid"', '"size"', "no whole reproducer"),
    ],
)
def test_a_bad_reproducer_is_named(tmp_path, capsys, old, new, message):
    with zipfile.ZipFile(SAMPLE) as sample, zipfile.ZipFile(tmp_path / "bad.zip", "w") as bad:
        for name in sample.namelist():
            data = sample.read(name)
            bad.writestr(name, data.replace(old.encode(), new.encode()) if name == "launch.json" else data)
    assert main(["replay", str(tmp_path / "bad.zip")]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("written_by", "ending"),
    [
        (None, "replay it with the Triton that wrote it"),
        ("4.0.0", "replay it with Triton 4.0.0, which wrote it"),
        (triton.__version__, "is unknown"),
    ],
)
def test_a_kernel_that_this_triton_cannot_read_is_named(tmp_path, capsys, written_by, ending):
    with zipfile.ZipFile(SAMPLE) as sample, zipfile.ZipFile(tmp_path / "other.zip", "w") as other:
        files = {name: sample.read(name) for name in sample.namelist()}
        files["kernel.ttir"] = files["kernel.ttir"].replace(b"tt.get_program_id", b"tt.no_such_op")
        files["launch.json"] = json.dumps(json.loads(files["launch.json"]) | {"triton": written_by})
        for name, data in files.items():
            other.writestr(name, data)
    assert main(["replay", str(tmp_path / "other.zip")]) == 2
    said = " ".join(capsys.readouterr().err.split())
    assert "other.zip/kernel.ttir:8: custom op 'tt.no_such_op'" in said
    assert said.endswith(ending)


def test_a_cut_or_missing_reproducer_is_named(tmp_path, capsys):
    (tmp_path / "cut.zip").write_bytes(SAMPLE.read_bytes()[:500])
    assert [main(["replay", str(tmp_path / name)]) for name in ("cut.zip", "missing.zip")] == [2, 2]
    assert "no whole reproducer" in (said := capsys.readouterr().err)
    assert "cannot read" in said
