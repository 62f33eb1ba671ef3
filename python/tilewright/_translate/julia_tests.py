"""Writes the Julia test file that comes with a translation."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tilewright._translate.cases import Case, Chooser, Style
from tilewright._translate.julia import JuliaFile
from tilewright._translate.signatures import JULIA_TYPES, Argument
from tilewright._translate.translation import Kernel

REFERENCE = Path(__file__).with_name("cutile_reference.jl")

_HEADING = """\
# Runs each kernel of {name} on the CPU in plain Julia, and with cuTile.jl on a GPU if there is one.
# The arguments are made up, with sizes that the tiles do not divide where the kernel allows that.
using Test
include("cutile_reference.jl")
using .CuTileReference: compare_launches, floats, integers

const FILE = joinpath(@__DIR__, "{name}")
"""


def likely_cases(kernel: Kernel, julia: JuliaFile, seed: int) -> list[Case]:
    """Launches that compile, from a short search. Only a check can tell whether they also stay in bounds."""
    chooser = Chooser(kernel, julia, kernel.julia_name, seed)
    styles = [Style(floats, positive=True) for floats in ("float32", "float16")]
    drawn = chooser.numbers()
    for numbers in (drawn, chooser.square(drawn)):
        if not chooser.lowered(numbers, styles[0]).errors:
            return [
                chooser.case(numbers, style) for style in styles if not chooser.lowered(numbers, style).errors
            ]
    return []


def julia_test_file(name: str, kernels: Sequence[Kernel], cases: Mapping[str, Sequence[Case]]) -> str:
    """`cases` is by the Julia name of each kernel."""
    text = _HEADING.format(
        name=" ".join(name.split("\n")).replace("\\", "\\\\").replace('"', '\\"').replace("$", "\\$")
    )
    for kernel in kernels:
        usable = [case for case in cases[kernel.julia_name] if all(map(_is_plain, case.arguments.values()))]
        text += f'\n@testset "{kernel.julia_name}" begin\n' + "".join(map(_launch, usable))
        if not usable:
            text += "    @test_skip false  # No launch was found: try --check or --signature.\n"
        text += "end\n"
    return text


def _is_plain(argument: Argument) -> bool:
    return not argument.dtype.startswith(("bfloat", "tfloat", "float8", "float4"))


def _launch(case: Case) -> str:
    lines = []
    for parameter in case.kernel.parameters:
        argument = case.arguments[parameter.name]
        sizes = ", ".join([JULIA_TYPES[argument.dtype], *map(str, reversed(argument.shape))])
        if parameter.is_lock:
            value = f"zeros({sizes})"
        elif "float" in argument.dtype:
            value = f"floats({sizes}{'; positive=true' * case.style.positive})"
        else:
            value = f"integers({sizes}; style=:{case.style.integers})"
        if argument.role == "scalar":
            value = repr(argument.value).lower().replace("inf", "Inf")
        elif argument.role == "list":
            value = f"[{value} for _ in 1:{argument.length}]"
        lines.append(f"        {value},  # {parameter.name}\n")
    # Every array has at least three tiles on each axis, and a GPU need not tolerate a block beyond them.
    grid = case.kernel.signature.grid or tuple(min(size, 3) for size in case.grid)
    return f"    compare_launches(FILE, :{case.kernel.launcher}, {grid},\n{''.join(lines)}    )\n"
