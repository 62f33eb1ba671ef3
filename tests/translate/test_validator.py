"""Faults seeded in correct kernels. Each names the rule that finds it, or None if only a run does."""

import functools

import pytest
from translate_support import EXAMPLES

from tilewright._errors import UserError
from tilewright._translate.cases import Chooser
from tilewright._translate.check import Comparison, Trials
from tilewright._translate.julia import JuliaFile
from tilewright._translate.names import SourceFile
from tilewright._translate.translation import translate

PADDING = ", padding_mode=ct.PaddingMode.Zero"
FAULTS = [
    ("matmul", "row = ct.bid(1)", "row = ct.bid(0)", "zero-based"),
    ("matmul", "muladd(b, a, acc)", "ct.mma(b, a, acc)", "python-name"),
    ("matmul", "muladd(b, a, acc)", "muladd(a, b, acc)", "product"),
    ("matmul", "index=(k, row)", "index=(row, k)", None),
    ("matmul", "ct.num_tiles(A, 1,", "ct.num_tiles(A, 2,", None),
    ("matmul", "for k in 1:", "for k in 0:", "zero-based"),
    ("matmul", "index=(k, row", "index=(k - 1, row", "zero-based"),
    ("matmul", "index=(column, row", "index=(column - 1, row", "zero-based"),
    ("matmul", PADDING, "", None),
    ("matmul", "muladd(b, a, acc)", "acc .+ b .* a", "shape"),
    ("matmul", "zeros(Float32,", "zeros(Float64,", "accumulator"),
    ("matmul", "PaddingMode.Zero", "PaddingMode.NEG_INF", "python-name"),
    ("matmul", "muladd(b, a, acc)", "muladd(b, a, acc", "syntax"),
    ("matmul", "(Float32, (TN, TM))", "(Float32, (TM, TN))", "accumulator"),
    ("matmul", "acc))\n    return\n", "acc))\n", "missing-return"),
    ("matmul", "(TK, TM))\n", "(TK, TM)) - 1\n", None),
    ("matmul", "column = ct.bid(2)", "column = ct.bid(1)", None),
    ("matmul", "acc = muladd(b, a, acc)", "sum = muladd(b, a, acc)", None),
    ("matmul", "zeros(Float32,", "zeros(ct.float32,", "python-name"),
    ("matmul", "convert(ct.Tile{eltype(C)}, acc)", "acc.astype(C.dtype)", "python-name"),
    ("matmul", "shape=(TK, TM)", "shape=(TK, TM, 2)", "rank"),
    ("matmul", "        acc = muladd", "        k > 9 && return\n        acc = muladd", "loop"),
    ("softmax", "maximum(values; dims=1)", "maximum(values; dims=2)", "unstable-type"),
    ("softmax", "maximum(values; dims=1)", "maximum(values; dims=3)", "axis"),
    ("softmax", "maximum(values; dims=1)", "maximum(values; axis=1)", "python-name"),
    ("softmax", "max.(highest,", "maximum(highest,", "python-name"),
    ("softmax", "total .* exp.", "total * exp.", "product"),
    ("softmax", "exp.(values .- higher)", "exp(values .- higher)", "broadcast"),
    ("softmax", "fill(-1.0f30,", "fill(-1.0e30,", "float64"),
    ("softmax", "ct.arange(WIDTH; start=0)", "ct.arange(WIDTH)", None),
    ("softmax", "padding_value=-Inf", "padding_value=0", None),
    ("softmax", "cld(size(x, 1)", "fld(size(x, 1)", None),
    ("softmax", "cld(size(x, 1)", "cld(size(x, 2)", None),
    ("softmax", "cld(size(x, 1), Int32(WIDTH))", "size(x, 1) / WIDTH", "float64"),
    ("softmax", "highest = higher", "highest .= higher", "immutable"),
    ("softmax", "Int32(0):(chunks - Int32(1))", "range(chunks)", "python-name"),
    ("softmax", "Int32(0):(chunks - Int32(1))", "(0, 1, 2)", "loop"),
    ("softmax", ".- highest) ./", ".- higher) ./", "undefined"),
    ("add", "ct.Tile(alpha) .* right", "right * right", "product"),
    ("add", "left .+ ct.Tile", "left .- ct.Tile", None),
    ("add", "    total =", "    if block\n    end\n    total =", "condition"),
    ("add", "shape=(TILE,)", "shape=(TILE + block,)", "constant"),
]


@functools.cache
def original(example):
    translation = translate(SourceFile(EXAMPLES / f"{example}.py"))
    (kernel,) = translation.kernels
    return translation.julia, Trials(
        kernel, Chooser(kernel, JuliaFile(translation.julia, ""), example, 0)
    ).found


@pytest.mark.parametrize(("example", "right", "wrong", "rule"), FAULTS)
def test_a_seeded_fault_is_caught(example, right, wrong, rule):
    text, trials = original(example)
    assert right in text
    if rule == "syntax":
        with pytest.raises(UserError, match=r"faulty.jl:\d+:\d+: syntax error"):
            JuliaFile(text.replace(right, wrong, 1), "faulty.jl")
        return
    julia = JuliaFile(text.replace(right, wrong, 1), "faulty.jl")
    errors = [found for found in julia.validate(example) if found.is_error]
    assert [found.rule for found in errors[:1]] == ([rule] if rule else [])
    assert all(found.fix for found in errors)
    if not rule:
        assert Comparison(julia, example).compare(trials).status == "failed"


HAND_WRITTEN = '''
module Kernels
using cuTile, CUDA
using cuTile: bid, load as fetch
import cuTile as tile

#= Host code #= that nests =# is parsed, and left alone. =#
struct Plan{T} <: Any
    sizes::Vector{T}
end
report(plan) = println("$(length(plan.sizes)) in $(join(["a" for _ in 1:2], ", "))", 'x', [1 -2; 3 4]')

@inline halved(x::T) where {T<:AbstractFloat} = T(0.5) * x

"""Keeps Python's order of axes, counts from 1, and declares no types."""
function matmul(A, B, C, tm, tn, tk)
    i, j = bid(1), bid(2)
    acc = zeros(Float32, tm, tn)
    for k in 1:cld(size(A, 2), tk)
        a = fetch(A, (i, k), (tm, tk); padding_mode=tile.PaddingMode.Zero)
        b = fetch(B, (k, j), (tk, tn); padding_mode=tile.PaddingMode.Zero)
        acc = muladd(a, b, acc)
    end
    doubled = map(acc) do x
        2x
    end
    tile.store(C, (i, j), doubled ./ 2)
    nothing
end

function run(A, B, C)
    try
        @cuda backend=cuTile blocks=1 matmul(A, B, C, tile.Constant(8), tile.Constant(8), tile.Constant(8))
    catch error
        @warn "failed" error
    end
end
end
'''


def test_a_hand_written_kernel_is_compared_in_its_own_convention(command, tmp_path):
    file = tmp_path / "port.jl"
    file.write_text(HAND_WRITTEN)
    assert command("validate", file) == (0, "kernels: 1, errors: 0, warnings: 0\n")
    status, printed = command("validate", file, "--against", EXAMPLES / "matmul.py", "--axes", "same")
    assert status == 0
    assert "agrees with the Python kernel on 3 launches" in printed
    assert "Tilewright's Julia front end" in printed
    status, printed = command("validate", file, "--against", EXAMPLES / "matmul.py")
    assert status == 1
    assert "port.jl:16:1: error: matmul differs" in printed


def test_each_error_has_its_place_its_rule_and_a_fix(command, tmp_path):
    file = tmp_path / "k.jl"
    file.write_text(
        "import cuTile as ct\n"
        "function k(x::ct.TileArray{Float32,1}, n::Int32)\n"
        "    größe = ct.bid(0)\n"
        "    y = größe + n\n"
        "    z = n * 0.5\n"
        "    return\n"
        "end\n"
    )
    assert command("validate", file) == (
        1,
        f"{file}:3:13: error: axes count from 1 [zero-based]\n"
        "    fix: add 1 to the axis\n"
        f"{file}:5:11: error: `*` gives a Float64 here, where Python gives a float32 [float64]\n"
        "    fix: write literals as 0.5f0, and convert integers with Float32 before dividing\n"
        "kernels: 1, errors: 2, warnings: 0\n",
    )


def test_a_launch_shows_which_parameters_are_constants():
    text = HAND_WRITTEN.replace("C, tile.Constant(8),", "C, 8,")
    assert JuliaFile(text, "k.jl").validate("matmul")[0].rule == "constant"


def test_given_constants_replace_the_guesses(command, tmp_path):
    file = tmp_path / "k.jl"
    file.write_text(
        (EXAMPLES / "matmul.jl").read_text().replace("(Float32, (TN, TM))", "(Float32, (TM, TN))")
    )
    assert command("validate", file)[0] == 1
    assert command("validate", file, "--signature", "TM=16, TN=16")[0] == 0


def test_no_prefix_of_a_file_crashes_the_front_end():
    accepted = 0
    for length in range(0, len(HAND_WRITTEN), 3):
        try:
            julia = JuliaFile(HAND_WRITTEN[:length] + "\nend\nend", "k.jl")
        except UserError as error:
            assert "syntax error" in str(error)
        else:
            accepted += len([julia.validate(kernel) for kernel in julia.kernels])
    assert accepted > 0


@pytest.mark.parametrize("opener", ["(", "-", "if x\n", "x + ", "f.", '"$('])
def test_deep_nesting_is_an_error(opener):
    with pytest.raises(UserError, match=r"syntax error|nested too deeply"):
        JuliaFile(opener * 100_000 + "x", "k.jl")
