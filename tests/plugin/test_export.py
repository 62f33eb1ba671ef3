"""`tilewright compile --emit c`. Without a GPU, the exported launcher runs against the stand-in driver."""

import contextlib
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from plugin_kernels import new_product
from stand_in_gpu import needs_no_gpu, stand_in_variables
from triton.backends.nvidia.driver import library_dirs

import tilewright
from tilewright._cli.main import main

# Triton's own copy of cuda.h.
INCLUDE = f"-I{Path(sys.modules['triton'].__file__).parent}/backends/nvidia/include"
WARNINGS = ["-Wall", "-Wextra", "-Werror"]
A, B, C = 1 << 20, 2 << 20, 3 << 20
BAD_POINTER, BAD_GRID, WRONG_GPU, DRIVER_ERROR = 1, 2, 3, 4


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A folder with product.h and product.o, and the variants that they hold."""
    folder = tmp_path_factory.mktemp("exported")
    with tilewright.backend("cpu"):
        kernel = new_product().warmup(torch.half, torch.half, torch.float32, 136, 128, 64, grid=(1,))
    (folder / "product.ttir").write_text(kernel.asm["ttir"])
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert (
            main(["compile", f"{folder}/product.ttir", "--emit", "c", "-o", f"{folder}/product", "--json"])
            == 0
        )
    subprocess.run(["c++", "-std=c++20", *WARNINGS, INCLUDE, "-c", "product.cpp"], cwd=folder, check=True)
    return folder, json.loads(printed.getvalue())["variants"]


def link(folder, source, *libraries):
    command = [
        "cc",
        "-std=c99",
        *WARNINGS,
        INCLUDE,
        "-I.",
        source,
        "product.o",
        "-lstdc++",
        "-ldl",
        *libraries,
    ]
    subprocess.run([*command, "-o", "program"], cwd=folder, check=True)
    return folder / "program"


@pytest.fixture
def call(exported):
    """Makes calls from C. Gives the status of the last, its message, and the variants that were launched."""
    folder, variants = exported

    def call(*calls, **variables):
        steps = "".join(f"status = product_{each};\n" for each in calls)
        (folder / "main.c").write_text(
            '#include <stdio.h>\n#include "product.h"\n'
            f'int main(void) {{ int status; {steps} printf("%d %s", status, product_error()); }}\n'
        )
        environment = os.environ | stand_in_variables() | variables
        done = subprocess.run(
            link(folder, "main.c"), env=environment, capture_output=True, text=True, check=True
        )
        *lines, last = done.stdout.split("\n")
        status, _, message = last.partition(" ")
        numbers = [int(line.split(",")[0].removeprefix("function=")) for line in lines]
        return int(status), message, [variants[number - 1] for number in numbers]

    return call


def launch(a=A, pitch=136, grid="1, 1, 1"):
    return f"launch(NULL, {grid}, {a}, {B}, {C}, {pitch}, 128)"


@needs_no_gpu
def test_guards_and_tritons_own_specialization_choose_the_variant(call):
    status, _, (first, odd_pitch, shifted) = call(launch(), launch(pitch=131), launch(a=A + 2))
    assert status == 0
    assert (first["denied"], first["divisors"]) == ("", [16, 16, 16, 1, 16])
    assert first["launch"]["tensor_maps"]
    assert (odd_pitch["divisors"], odd_pitch["launch"]["tensor_maps"]) == (first["divisors"], [])
    assert (shifted["divisors"], shifted["launch"]["tensor_maps"]) == ([1] * 5, [])


def within(bytes_of_a):
    storages = f"(tilewright_storage[]){{{{{A}, {bytes_of_a}}}, {{{B}, 16384}}, {{{C}, 16384}}}}"
    return launch(a=A + 32).replace("launch(", f"launch_within({storages}, ")


@needs_no_gpu
@pytest.mark.parametrize(
    ("text", "variables", "status", "message"),
    [
        (launch(a=0), {}, BAD_POINTER, "argument 0 is a null pointer"),
        (launch(a=A + 1), {}, BAD_POINTER, "argument 0 points to memory that this GPU cannot reach"),
        (within(16), {}, BAD_POINTER, "argument 0 points outside the storage that was given for it"),
        (launch(grid="1, -1, 1"), {}, BAD_GRID, "there is no grid of 1 x -1 x 1"),
        (launch(a=0, grid="4, 0, 1"), {}, 0, ""),
        (launch(), {"STAND_IN_MAJOR": "8"}, WRONG_GPU, "compiled for sm_90, but GPU 0 is sm_80"),
        (launch(), {"STAND_IN_FAILS": "cuInit"}, DRIVER_ERROR, "while starting the driver"),
        (launch(), {"STAND_IN_FAILS": "cuModuleLoadData"}, DRIVER_ERROR, "while loading a cubin"),
        (launch(), {"STAND_IN_FAILS": "cuTensorMapEncodeTiled"}, DRIVER_ERROR, "while encoding a tensor map"),
        (launch(), {"STAND_IN_FAILS": "cuLaunchKernelEx"}, DRIVER_ERROR, "while launching a kernel"),
        ("load()", {"LD_LIBRARY_PATH": ""}, DRIVER_ERROR, "the NVIDIA driver was not found"),
    ],
)
def test_an_error_is_a_code_and_launches_nothing(call, text, variables, status, message):
    got, words, launched = call(text, **variables)
    assert (got, launched) == (status, [])
    assert message in words


@needs_no_gpu
def test_a_caller_may_give_storages(call):
    status, _, (variant,) = call(within(1 << 16))
    assert (status, variant["denied"]) == (0, "")


@pytest.mark.parametrize(
    ("out", "message"), [("-", "writes two files"), ("my-kernel.c", "must be an identifier")]
)
def test_the_output_needs_a_name(exported, capsys, out, message):
    assert main(["compile", f"{exported[0]}/product.ttir", "--emit", "c", "-o", out]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.gpu
def test_a_c_program_gets_right_products(exported):
    driver = [*(f"-L{folder}" for folder in library_dirs()), "-l:libcuda.so.1"]
    program = link(exported[0], Path(__file__).with_name("exported_product.c"), *driver)
    for pitch, offset in ((136, 0), (131, 0), (136, 1)):
        assert subprocess.check_output([program, str(pitch), str(offset)], text=True) == "0 wrong\n"
