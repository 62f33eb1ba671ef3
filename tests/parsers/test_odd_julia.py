"""Julia that parses, but that nobody means. Each gets the error of a rule, on its line."""

import random
import re
from pathlib import Path

import pytest

from tilewright import _C

START = """import cuTile as ct
by_value(::Val{N}) where N = N
unbounded(n::T) where {(<:)()} = n
function k(x::ct.TileArray{Float32,1}, N::Int)
    t = ct.load(x; index=1, shape=(N,))
"""
HUGE = "zeros(Float32, (1 << 28, 1 << 28))"
LINES = {
    "size(x{})": "argument",
    "(::)": "undefined",
    "for i in (1:2){} end": "argument",
    "ct.@fpmode rounding_mode begin end": "float-mode",
    "()[N - N]": "axis",
    "by_value(Val)": "argument",
    "unbounded(1) + nothing": "argument",
    "eps(Float8_E4M3FN)": "unsupported",
    f"repeat({HUGE}, 1 << 40)": "shape",
    f"u = {HUGE}" + "; u = vcat(u, u)" * 40: "shape",
    f"reinterpret(UInt8, vec({HUGE}))": "shape",
    "u = (1, 2)" + "; u = (u..., u...)" * 14 + "; sum(u) + nothing": "argument",
}


@pytest.mark.parametrize("line", LINES, ids=lambda line: line[:32])
def test_it_breaks_a_rule(line):
    found = _C.JuliaProgram(f"{START}    {line}\n    return\nend\n", "k.jl").validate("k", {})
    assert [(each[0], each[2]) for each in found] == [(6, LINES[line])]


VALUES = [
    "t",
    "x",
    "N",
    "0",
    "1",
    "2",
    "-1",
    "0.5f0",
    "true",
    "nothing",
    "()",
    "(1,)",
    "(2,N)",
    "(t,t)",
    "(x,)",
    "1:N",
    ":",
    "+",
    "Val",
    "Val(2)",
    "Float32",
    "Int8",
    "Bool",
    "Float4_E2M1FN",
    "x.ptr",
    "ct.bid(1)",
    "ct.arange(N)",
    "ct.Tile(1)",
    "reshape(t,(2,2))",
    "eachtile(x,(N,))",
    "view(x,:)",
    "(a->a)",
    "((a,b)->t)",
]
KEYWORDS = [
    "dims",
    "init",
    "index",
    "shape",
    "order",
    "tile",
    "mask",
    "step",
    "inner",
    "outer",
    "dtype",
    "padding_mode",
    "padding_value",
]


def library_names():
    folder = Path(__file__).parents[2] / "src" / "julia"
    table = (folder / "library.cpp").read_text().split("kFunctions[]")[1].split("};")[0]
    scalars = re.findall(r'\{"([^"]+)", \{?\d', (folder / "numbers.cpp").read_text())
    return " ".join(re.findall(r'"([^"]*)"', table)).split() + scalars


def odd_calls(name, count, draw):
    for _ in range(count):
        # The first few are what most functions want, and lead past their first checks.
        values = [
            draw.choice(VALUES[: draw.choice([3, 15, None])])
            for _ in range(draw.choice([0, 1, 1, 2, 2, 3, 3, 5]))
        ]
        keywords = [f"{draw.choice(KEYWORDS)}={draw.choice(VALUES)}" for _ in range(draw.choice([0, 0, 1]))]
        yield f"({name}){draw.choice(['', '', '', '.'])}({', '.join(values + keywords)})"


@pytest.mark.parametrize("part", range(24))
def test_any_function_of_any_arguments_is_checked(part):
    draw, names = random.Random(part), library_names()[part::24]
    assert names
    for name in names:
        lines = "\n".join(odd_calls(name, 20, draw))
        found = _C.JuliaProgram(f"{START}{lines}\n.5 + nothing\nreturn\nend\n", "k.jl").validate("k", {})
        assert (26, "argument") in [(each[0], each[2]) for each in found], name
