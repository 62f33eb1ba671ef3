"""The two commands: their files, their statuses and bad input."""

import codecs
import json
import os
import shutil
import subprocess
import sys

import pytest
from translate_support import EXAMPLES

from tilewright._translate import cutile_jl

ADD = (EXAMPLES / "add.py").read_text()


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "add.py"
    path.write_text(ADD)
    return path


def names_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_a_translation_comes_with_its_tests_and_a_report(command, source):
    status, printed = command("translate", source, "--check", "--json")
    (kernel,) = json.loads(printed)["kernels"]
    assert (status, kernel["name"], kernel["check"]["status"]) == (0, "add", "passed")
    assert kernel["check"]["front_end"] == "Tilewright's Julia front end"
    assert [case.partition("[")[0] for case in kernel["check"]["cases"]] == [
        "x=float32",
        "x=float16",
        "x=bfloat16",
    ]
    assert " on line " in kernel["check"]["mutation"]
    assert names_in(source.parent) == ["add.jl", "add.py", "cutile_reference.jl", "test_add.jl"]
    # A reported launch can be given back.
    assert (
        command("translate", source, "-o", "-", "--check", "--signature", kernel["check"]["cases"][1])[0] == 0
    )


def test_a_folder_is_mirrored_and_helpers_are_followed(command, tmp_path):
    package = tmp_path / "in" / "package"
    package.mkdir(parents=True)
    (package / "shared.py").write_text(
        "import torch\nTWO = 2\ndef twice(x):\n    return x.astype(torch.float32) * TWO\n"
    )
    (package / "notes.py").write_text("print 'Python 2'")
    (package / "a.py").write_text(
        "import cuda.tile as ct\nfrom . import shared\nraise SystemExit\n"
        "@ct.kernel\ndef a(x):\n    ct.store(x, ct.bid(0), shared.twice(ct.load(x, ct.bid(0), 4)))\n"
    )
    assert command("translate", tmp_path / "in", "-o", tmp_path / "out", "--check")[0] == 0
    assert names_in(tmp_path / "out") == ["package/a.jl", "package/cutile_reference.jl", "package/test_a.jl"]
    assert "return Float32.(x) .* TWO" in (tmp_path / "out/package/a.jl").read_text()


def test_nothing_is_overwritten_without_force(command, source):
    source.with_name("test_add.jl").write_text("mine")
    status, printed = command("translate", source)
    assert status == 2
    assert "test_add.jl exists. Pass --force" in printed
    assert names_in(source.parent) == ["add.py", "test_add.jl"]
    assert command("translate", source, "--force")[0] == 0
    assert "compare_launches" in source.with_name("test_add.jl").read_text()


def test_a_failed_write_leaves_nothing_behind(command, source, monkeypatch):
    write = type(source).write_bytes

    def fill_the_disk(path, data):
        write(path, data[:9])
        if "test_" in path.name:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(type(source), "write_bytes", fill_the_disk)
    status, printed = command("translate", source)
    assert (status, "No space left" in printed) == (2, True)
    assert names_in(source.parent) == ["add.py"]


@pytest.mark.parametrize(
    "data",
    [
        ADD.replace("\n", "\r\n").encode(),
        codecs.BOM_UTF8 + ADD.encode(),
        ADD.encode("utf-16"),
        ADD.replace("    ", "\t").encode(),
        ADD.replace("import cuda.tile as ct", "from cuda import tile").replace("ct.", "tile.").encode(),
        ADD.replace("import cuda.tile as ct", "import cuda.tile").replace("ct.", "cuda.tile.").encode(),
        ADD.replace("import cuda.tile as ct", "from cuda.tile import *").replace("ct.", "").encode(),
        ADD.replace("as ct", "as c\nfrom cuda.tile import load as get")
        .replace("ct.load", "get")
        .replace("ct.", "c.")
        .encode(),
        (ADD.replace("@ct.kernel\n", "") + "launchable = ct.kernel(add)\n").encode(),
    ],
    ids=["crlf", "bom", "utf-16", "tabs", "from", "no alias", "star", "renamed", "called"],
)
def test_spelling_does_not_change_the_translation(command, source, data):
    source.write_bytes(data)
    assert command("translate", source, "--check")[0] == 0
    assert source.with_suffix(".jl").read_text() == (EXAMPLES / "add.jl").read_text()


def test_julia_files_may_have_any_line_ending(command, tmp_path):
    file = tmp_path / "add.jl"
    text = (EXAMPLES / "add.jl").read_text().replace("left", "α").replace("    ", "\t")  # noqa: RUF001
    file.write_bytes(codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode())
    assert command("validate", file, "--against", EXAMPLES / "add.py")[0] == 0


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("k.py", b"import cuda.tile as ct\ndef k(:\n", "k.py:2:7: syntax error"),
        ("k.py", b"x = 1\n", "k.py:1: the file has no @ct.kernel"),
        ("k.py", b"", "k.py:1: the file has no @ct.kernel"),
        ("k.py", b"x = 1\n\n\n# \xff\n", "k.py:4: this is not UTF-8"),
        ("k.py", None, "cannot read"),
        ("k.jl", b"function k(x)\n    x = (1 +\nend\n", "k.jl:3:1: syntax error"),
        ("k.jl", b"function k(x)\n    ct.bid(1)\n", "the `end` for the `function` on line 1"),
        ("k.jl", b"f(x) = x\n", "k.jl:1: the file has no cuTile kernel"),
        ("k.jl", b"\n\x00", "k.jl:2: this is not UTF-8"),
    ],
)
def test_bad_files_exit_2_with_the_place(command, tmp_path, name, data, message):
    if data is not None:
        (tmp_path / name).write_bytes(data)
    status, printed = command("translate" if name.endswith("py") else "validate", tmp_path / name)
    assert (status, message in printed) == (2, True), printed


@pytest.mark.parametrize("signature", ["x", "x=float33[:]", "x=float32[0]", "z=1", "other(x=1)", "TILE='a'"])
def test_a_bad_signature_exits_2(command, source, signature):
    status, printed = command("translate", source, "--signature", signature)
    assert (status, "signature" in printed) == (2, True)


def test_a_refusal_exits_2_and_the_other_kernels_are_written(command, source):
    source.write_text(ADD + "@ct.kernel\ndef other(x):\n    ct.printf('%d', 1)\n")
    status, printed = command("translate", source)
    assert (status, "add.py:14: other is refused: `ct.printf`" in printed) == (2, True)
    assert "function add(" in source.with_suffix(".jl").read_text()


def test_a_script_gives_signatures(command, source):
    script = source.with_name("main.py")
    script.write_text(
        "import numpy, cuda.tile as ct\nfrom add import add\n"
        "x, out = numpy.ones(50, 'float64'), numpy.zeros(50, 'float64')\n"
        "ct.launch(None, (4,), add, (x, x, out, 2.0, 16))\nassert (out == 3).all()\n"
    )
    status, printed = command("translate", source, "--run", script, "--check", "--json")
    launch = "x=float64[50], y=float64[50], out=float64[50], alpha=2.0, TILE=16, grid=(4,)"
    assert (status, json.loads(printed)["kernels"][0]["check"]["cases"][0]) == (0, launch)


def test_neither_command_imports_torch_or_triton(source):
    source.write_text("import torch\n" + ADD.replace("out.dtype", "torch.float32"))
    script = f"""
import sys
from tilewright._cli.main import main
assert main(["translate", {str(source)!r}]) == main(["validate", {str(source.with_suffix(".jl"))!r}]) == 0
assert "numpy" not in sys.modules
assert main(["translate", {str(source)!r}, "--check", "--force"]) == 0
assert not {{"torch", "triton"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_cutile_jl_judges_where_it_is_installed(command, tmp_path, monkeypatch):
    """A stand-in for Julia writes the bytecode of a Python kernel that has cuTile.jl's extra parameter."""
    body = "    ct.store(x, ct.bid(0), ct.load(x, ct.bid(0), 4) * {})\n"
    (tmp_path / "k.py").write_text("import cuda.tile as ct\n@ct.kernel\ndef k(x):\n" + body.format(2))
    (tmp_path / "stand_in.py").write_text(f"""\
import os, sys, numpy, cuda.tile as ct
from tilewright import cutile
from tilewright._tileir.convention import Call
FACTOR = int(os.environ["FACTOR"])
@ct.kernel
def k(x, seed):
{body.format("FACTOR")}
folder, *launches = sys.argv[5:]
assert set(launches) == {{"Tuple{{array_type(Float32, 1)}}"}}
data = cutile._export(k, Call(k, (numpy.zeros(1, "float32"), 0), "cpu", False).signature)
for number in range(len(launches)):
    open(f"{{folder}}/{{number + 1}}.tile", "wb").write(data)
""")
    (tmp_path / "julia").write_text(f'#!/bin/sh\nexec "{sys.executable}" "{tmp_path}/stand_in.py" "$@"\n')
    (tmp_path / "julia").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(cutile_jl, "is_installed", lambda: bool(shutil.which("julia")))
    for factor, status in (("2", 0), ("3", 1)):
        monkeypatch.setenv("FACTOR", factor)
        result = command("translate", tmp_path / "k.py", "-o", "-", "--check", "--signature", "x=float32[:]")
        assert (result[0], "through cuTile.jl" in result[1]) == (status, True), result[1]
