"""The `tilewright` command, as a user meets it."""

import json
import os
import re
import subprocess
import sys

import pytest

from tilewright._cli.main import main

TTIR = """\
module {
  tt.func public @double(%x: !tt.ptr<f32> {tt.divisibility = 16 : i32}) {
    %i = tt.make_range {end = 128 : i32, start = 0 : i32} : tensor<128xi32>
    %base = tt.splat %x : !tt.ptr<f32> -> tensor<128x!tt.ptr<f32>>
    %at = tt.addptr %base, %i : tensor<128x!tt.ptr<f32>>, tensor<128xi32>
    %old = tt.load %at : tensor<128x!tt.ptr<f32>>
    %new = arith.addf %old, %old : tensor<128xf32>
    tt.store %at, %new : tensor<128x!tt.ptr<f32>>
    tt.return
  }
}
"""

GENERIC_TTIR = """\
"builtin.module"() ({
  "tt.func"() <{function_type = (!tt.ptr<i32>) -> (), sym_name = "seven", sym_visibility = "public"}> ({
  ^bb0(%x: !tt.ptr<i32>):
    %0 = "arith.constant"() <{value = 7 : i32}> : () -> i32
    "tt.store"(%x, %0) <{cache = 1 : i32, evict = 1 : i32}> : (!tt.ptr<i32>, i32) -> ()
    "tt.return"() : () -> ()
  }) : () -> ()
}) : () -> ()
"""

TILE_IR = """\
// A comment comes first.
kernel @seven(%x: ptr<i32>) {
  %0 = constant {value = 7} : i32
  %unused = add %0, %0 : i32
  %always = constant {value = 1} : i1
  store %x, %0, %always
  yield
}
"""


@pytest.fixture
def tilewright(tmp_path, monkeypatch, capfd):
    """Runs a command line in a scratch folder where the file `k` holds `given`. Gives (status, out, err)."""
    monkeypatch.chdir(tmp_path)

    def run(line, given=TILE_IR):
        (tmp_path / "k").write_bytes(given.encode() if isinstance(given, str) else given)
        return main(line.split()), *capfd.readouterr()

    return run


def in_new_process(line, **variables):
    command = [sys.executable, "-m", "tilewright", *line.split()]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("emit", "mark"),
    [("ir", b"kernel @double"), ("cuda", b"__global__"), ("ptx", b"sm_90a"), ("cubin", b"\x7fELF")],
)
def test_compile_emits(tilewright, tmp_path, emit, mark):
    assert tilewright(f"compile k --target sm_90 --emit {emit} -o out", TTIR) == (0, "", "")
    assert mark in (tmp_path / "out").read_bytes()


@pytest.mark.parametrize("given", [GENERIC_TTIR, TILE_IR], ids=["generic", "tile"])
def test_compile_reads_the_other_forms(tilewright, given):
    status, out, _ = tilewright("compile k --emit ir", given)
    assert status == 0
    assert out.startswith("kernel @seven")


def test_compile_describes_its_result_as_json(tilewright):
    status, out, _ = tilewright("compile k --emit cubin --num-warps 2 -o out --json")
    result = json.loads(out)
    assert (status, result["format"], result["launch"]["threads"], result["spill_bytes"]) == (0, 1, 64, 0)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tilewright, encoding):
    expected = tilewright("opt k --locations", TTIR)
    assert 'loc("k":6:' in expected[1]
    assert tilewright("opt k --locations", TTIR.replace("\n", "\r\n").encode(encoding)) == expected


@pytest.mark.parametrize(
    ("given", "line"),
    [
        (TTIR.replace("arith.addf", "arith.adf"), 7),
        (TTIR.replace("%old, %old", "%old, %nothing"), 7),
        (TTIR.replace("end = 128", "end = 64"), 3),
        (TTIR[: TTIR.index("%old = ") + 14], 6),
        (GENERIC_TTIR.replace("(%x, %0)", "(%x, %0"), 5),
        (TILE_IR.replace("add %0", "add %1"), 4),
        ("module {}", 1),
        ("", 1),
        ("import triton", 1),
        (b"\n\x7fELF\xff\0", 2),
    ],
    ids=["op", "value", "verifier", "cut", "generic", "tile", "no-function", "empty", "python", "binary"],
)
def test_malformed_input_names_its_line(tilewright, tmp_path, given, line):
    status, out, err = tilewright("compile k -o out", given)
    assert (status, out) == (2, "")
    assert re.fullmatch(rf"tilewright: error: k:{line}: .+\n", err)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compile missing", "cannot read missing"),
        ("compile k -o missing/out", "cannot write to missing/out"),
        ("compile k --target hopper", "Write it like sm_90"),
        ("compile k --json", "name a file"),
        ("opt k --pass nothing", "there is no pass 'nothing'. Use one of:"),
    ],
)
def test_bad_arguments_exit_2(tilewright, line, message):
    status, _, err = tilewright(line)
    assert status == 2
    assert message in err


def test_opt_runs_only_the_passes_named(tilewright):
    assert "add" in tilewright("opt k")[1]
    assert "add" not in tilewright("opt k --pass simplify")[1]


def test_doctor_passes_here():
    process = in_new_process("doctor --json")
    result = json.loads(process.stdout)
    assert (process.returncode, result["format"], result["ok"]) == (0, 1, True)
    assert result["backends"]["cpu"]
    assert result["backends"]["sim"]


def test_doctor_names_each_fix():
    process = in_new_process(
        "doctor", TILEWRIGHT="natvie", TRITON_BACKENDS_IN_TREE="1", CXX="no-such", COLUMNS="200"
    )
    assert process.returncode == 1
    for advice in ("Use one of: 0, 1, native", "unset TRITON_BACKENDS_IN_TREE", "install g++"):
        assert advice in process.stdout


def test_demo_checks_its_result_and_explains_it(tilewright):
    status, out, _ = tilewright("demo --json")
    result = json.loads(out)
    assert (status, result["format"], result["correct"], result["spill_bytes"]) == (0, 1, True, 0)
    assert set(result["race"]) == (
        {"cuBLAS", "stock Triton", "Tilewright"} if result["backend"] == "native" else set()
    )

    status, out, _ = tilewright("demo")
    assert status == 0
    assert re.search(r"demo_kernel\.py:\d+ +lhs = tl\.load", out)
    assert "Correct" in out
