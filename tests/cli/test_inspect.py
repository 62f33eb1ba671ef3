"""`tilewright inspect`, against what ptxas itself reports."""

import json
import random
import re
import subprocess

import pytest
from triton import knobs

import tilewright
from tilewright import _C
from tilewright._cli.main import main
from tilewright._nvrtc import nvrtc

CROWDED = """
  {type} r[{count}];
  _Pragma("unroll") for (int i = 0; i < {count}; ++i) r[i] = (({type}*)x)[threadIdx.x + i * 128];
  for (int t = 0; t < n; ++t)
    _Pragma("unroll") for (int i = 0; i < {count}; ++i) r[i] = r[i] * r[(i + 7) % {count}] + 3;
  _Pragma("unroll") for (int i = 0; i < {count}; ++i) (({type}*)x)[threadIdx.x + i * 128] = r[i];
"""
INDEXED = """
  float a[64];
  for (int i = 0; i < 64; ++i) a[i] = x[threadIdx.x + i * 256];
  for (int t = 0; t < n; ++t) a[(t * n + threadIdx.x) & 63] += 1;
  x[threadIdx.x] = a[n & 63];
"""


def kernel(name, body, limit="__maxnreg__(32)"):
    return f'extern "C" __global__ void {limit} {name}(float* x, int n) {{ {body} }}\n'


def crowded(count=96, type="float"):
    return CROWDED.format(count=count, type=type)


def inspect(cubin, tmp_path, capsys):
    (tmp_path / "k.cubin").write_bytes(cubin)
    assert main(["inspect", str(tmp_path / "k.cubin"), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_spills_and_arrays_are_told_apart(tmp_path, capsys):
    bodies = {"spill": crowded(), "array": INDEXED, "both": INDEXED + crowded(), "neither": "*x = n;"}
    cubin = nvrtc().assemble("".join(kernel(*each) for each in bodies.items()), "k.cu", sm=90).cubin
    result = inspect(cubin, tmp_path, capsys)
    assert (result["format"], result["target"], result["execution_model"]) == (1, "sm_90", "simt")
    found = {
        each["name"]: tuple(each[kind]["store_bytes"] > 0 for kind in ("local_spills", "local_arrays"))
        for each in result["kernels"]
    }
    assert found == dict(spill=(True, False), array=(False, True), both=(True, True), neither=(False, False))
    # Triton's n_spills is the frame's words, which all three have.
    assert {each["name"] for each in result["kernels"] if each["frame_bytes"]} == {"spill", "array", "both"}


@pytest.mark.parametrize("table", [128, 8192])
def test_parameters_and_the_bound_on_threads(table, tmp_path, capsys):
    source = f"""struct Table {{ char at[{table}]; }};
    extern "C" __global__ void __launch_bounds__(384) k(char* x, short n, Table t) {{ *x = t.at[5] + n; }}"""
    cubin = nvrtc().assemble(source + kernel("unbound", "*x = n;", ""), "k.cu", sm=90).cubin
    found = {
        k["name"]: (k["parameter_bytes"], k["max_threads"])
        for k in inspect(cubin, tmp_path, capsys)["kernels"]
    }
    assert found == dict(k=([8, 2, table], 384), unbound=([8, 4], 0))


@pytest.mark.parametrize("array", ["", INDEXED], ids=["alone", "with an array"])
def test_more_spills_than_a_cubin_can_list(array, tmp_path, capsys):
    """The list's length wraps around at 8192 instructions. Those that it drops are no local array."""
    body = crowded(128).replace("t < n; ++t)", 't < n; ++t) _Pragma("unroll") for (int k = 0; k < 40; ++k)')
    body = body.replace("r[i] * r[(i + 7) % 128] + 3", "fmaf(r[i], r[(i + 7) % 128], 3)")
    assembly = nvrtc().assemble(kernel("k", body + array), "k.cu", sm=90, line_info=False)
    [found] = inspect(assembly.cubin, tmp_path, capsys)["kernels"]
    spills, arrays, unknown = (
        found[f"local_{kind}"]["store_bytes"] for kind in ("spills", "arrays", "unknown")
    )
    assert (
        arrays == 0 and sum(sum(found[f"local_{kind}"].values()) for kind in ("spills", "unknown")) > 4 * 8192
    )
    if array:
        assert spills < assembly.spill_bytes < spills + unknown
    else:
        assert (spills, unknown) == (assembly.spill_bytes, 0)


def test_spills_to_shared_memory(tmp_path, capsys):
    body = 'asm volatile(".pragma \\"enable_smem_spilling\\";");' + crowded()
    assembly = nvrtc().assemble(kernel("k", body, "__launch_bounds__(128, 16)"), "k.cu", sm=90)
    [found] = inspect(assembly.cubin, tmp_path, capsys)["kernels"]
    assert min(found["shared_spills"].values()) > 0 and found["static_shared_bytes"] > 0
    assert found["local_spills"]["store_bytes"] == assembly.spill_bytes


@pytest.mark.parametrize("sm", [80, 90, 120])
def test_every_figure_is_that_of_ptxas(sm, tmp_path, capsys):
    """Through stock Triton's own ptxas, which is of another release than NVRTC's."""
    bodies = [
        extra + crowded(count, type)
        for type in ("float", "double", "short")
        for count in (40, 56, 72)
        for extra in ("", INDEXED)
    ] + [crowded(8), INDEXED]
    source = "".join(kernel(f"k{i}", body) for i, body in enumerate(bodies))
    ptx = nvrtc().assemble(source, "k.cu", sm=sm, line_info=False).ptx
    (tmp_path / "k.ptx").write_text(re.sub(r"\.version \S+", ".version 8.7", ptx))
    target = re.search(r"\.target (\w+)", ptx)[1]
    command = [knobs.nvidia.ptxas.path, "-v", f"-arch={target}", "k.ptx", "-o", "stock.cubin"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    pattern = (
        r"properties for (\w+)\s+(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes.*?Used (\d+)"
    )
    wanted = {name: [*map(int, figures)] for name, *figures in re.findall(pattern, log, re.DOTALL)}

    result = inspect((tmp_path / "stock.cubin").read_bytes(), tmp_path, capsys)
    got = {
        k["name"]: [k["frame_bytes"], *k["local_spills"].values(), k["registers"]] for k in result["kernels"]
    }
    assert got == wanted and len(got) == len(bodies)
    assert sum(stores > 0 for _, stores, _, _ in wanted.values()) == len(bodies) - 2
    assert result["target"] == f"sm_{sm}"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "no ELF file"),
        (b"\x7fELF", "cut short"),
        (b"\x7fELF\x02" + bytes(80), "another processor"),
        (None, "cannot read"),
    ],
)
def test_a_file_that_is_no_cubin(content, words, tmp_path, capsys):
    if content is not None:
        (tmp_path / "k").write_bytes(content)
    assert main(["inspect", str(tmp_path / "k")]) == 2
    assert words in capsys.readouterr().err


def test_damage_is_an_error_or_harmless():
    cubin = nvrtc().assemble(kernel("k", crowded(40)), "k.cu", sm=90, line_info=False).cubin
    draw, refused = random.Random(0), 0
    for _ in range(3000):
        damaged = bytearray(cubin)
        for _ in range(20):
            damaged[draw.randrange(len(cubin))] = draw.choice([0, 255, draw.randrange(256)])
        try:
            _C.read_cubin(bytes(damaged), "k")
        except tilewright.UserError:
            refused += 1
    assert 0 < refused < 3000
