"""What cuTile.jl 1.0 is known to reject and to accept, which the translator and the validator must follow."""

import subprocess

import pytest
from translate_support import INPUTS, checked, translated

from tilewright._translate import cutile_jl
from tilewright._translate.check import Comparison
from tilewright._translate.julia import JuliaFile
from tilewright._translate.names import SourceFile
from tilewright._translate.translation import translate


def rules_broken(text):
    julia = JuliaFile(f"import cuTile as ct\n{text}", "k.jl")
    return {name: [each.rule for each in julia.validate(name) if each.is_error] for name in julia.kernels}


@pytest.mark.parametrize("file", sorted(INPUTS.glob("*.py")), ids=lambda file: file.stem)
def test_the_translation_passes(file):
    report = checked(translate(SourceFile(file)))
    assert report.status == "passed", report.reason


@pytest.mark.parametrize(
    ("name", "right", "wrong", "rule"),
    [
        ("list_of_arrays", "(ptr[],", "(ifelse(here, a.ptr, b.ptr),", "types"),
        ("slice_in_two_regions", "rows = anchored(", "rows = (", "view"),
        ("to_uint8", "cast.(UInt8, ", "UInt8.(", "types"),
    ],
)
def test_the_check_fails_what_cutile_jl_rejects(name, right, wrong, rule):
    translation = translate(SourceFile(INPUTS / f"{name}.py"))
    (kernel,) = translation.kernels
    assert right in translation.julia
    faulty = JuliaFile(translation.julia.replace(right, wrong), "k.jl")
    report = Comparison(faulty, kernel.julia_name).check(kernel, JuliaFile(translation.julia, "k.jl"))
    assert (report.status, report.diagnostic.rule) == ("failed", rule)


REMADE = "ct.TileArray{Float32,1,Int32,%s}(%s, a.sizes, a.strides)"


@pytest.mark.parametrize(
    ("value", "rule"),
    [
        ("Int32.(reinterpret(UInt8, Int8.(ct.arange(4))))", "types"),
        ("Float32.(zeros(Float8_E4M3FN, (4,)))", "types"),
        ("Float32.(Float8_E4M3FN.(ct.arange(4)))", "types"),
        ("(c = ct.bid(1) > 1 ? a : b; ct.load(c, 1, (4,)))", "unstable-type"),
        (f"ct.load(view({REMADE % ('nothing', 'a.ptr')}, 1:4), 1, (4,))", "argument"),
        (f"ct.load(reshape({REMADE % ('ct.ArraySpec{1}(0, false)', 'a.ptr')}, (4,)), 1, (4,))", "argument"),
        (f"ct.gather({REMADE % ('nothing', 'ct.bid(1) > 1 ? a.ptr : b.ptr')}, ct.arange(4))", "types"),
    ],
)
def test_the_validator_knows_what_cutile_jl_rejects(value, rule):
    header = "function k(a::ct.TileArray{Float32,1}, b::ct.TileArray{Float32,1})"
    [found] = rules_broken(f"{header}\n ct.store(b, 1, {value})\n return\nend").values()
    assert found[0] == rule


def test_a_float64_result_must_be_pythons_to_its_last_digits():
    source = "@ct.kernel\ndef k(x):\n    ct.store(x, ct.bid(0), ct.load(x, ct.bid(0), 4) * 0.1)"
    translation = translated(source, "x=float64[:]")
    assert checked(translation).status == "passed"
    faulty = JuliaFile(translation.julia.replace("0.1f0", "0.1"), "k.jl")
    assert Comparison(faulty, "k").check(translation.kernels[0], faulty).status == "failed"


def test_a_fused_sum_of_bfloat16_is_no_difference():
    source = """
        @ct.kernel
        def k(x):
            t = ct.load(x, ct.bid(0), 16).astype(ct.bfloat16)
            ct.store(x, ct.bid(0), (t - t * 0.1).astype(ct.float32))
    """
    assert checked(translated(source, "x=float32[:]")).status == "passed"


def test_no_constant_is_an_8_bit_float():
    source = """
        @ct.kernel
        def k(x, out):
            i = ct.arange(8, dtype=ct.int32)
            t = ct.gather(x, i * 9).astype(ct.float32)
            t += ct.gather(x, i * 9, padding_value=2.0).astype(ct.float32)
            t += ct.ones(8, x.dtype).astype(ct.float32) + i.astype(ct.float8_e4m3fn).astype(ct.float32)
            ct.store(out, ct.bid(0), t)
    """
    report = checked(translated(source, "x=float8_e4m3fn[30]"))
    assert report.status == "passed", report.reason


def test_val_and_type_parameters_are_accepted(command):
    assert command("validate", INPUTS / "val_and_type.jl") == (0, "kernels: 2, errors: 0, warnings: 0\n")


def test_every_kernel_is_checked_wherever_it_is_defined():
    assert rules_broken("""
        using Random
        struct Pair2; a; b; end
        if VERSION > v"1"
            width(::Val{true}) = 8
            width(::Val) = 3
            function k(a, ::Val{FLAG}, ::Val{N}, ::Nothing, T) where {FLAG,N}
                FLAG && ct.store(a, 1, T.(ct.reshape(ct.load(a, 1, (N * width(Val(true)),)), (8N,))))
                return
            end
        end
        @testset "again" for scale in (1, 2)
            k(a) = (ct.store(a, 0, 1f0); nothing)
            captures(a) = (ct.store(a, 1, scale); nothing)
            fields(a, pair::Pair2) = (ct.store(a, 1, pair.a); nothing)
            seeds(a) = (Random.seed!(ct.bid(1)); nothing)
            misspelt(a) = (ct.store(a, 1, scael); nothing)
        end
        function run(x)
            inner(a, shape) = (ct.store(a, 1, ct.load(a, 1, shape)); nothing)
            @cuda backend=cuTile inner(x, ct.Constant((8,)))
        end
    """) == {
        "k": [],
        "k#2": ["zero-based"],
        **{name: ["unsupported"] for name in ("captures", "fields", "seeds")},
        "misspelt": ["undefined"],
        "inner": [],
    }


@pytest.mark.parametrize(
    ("argument", "declared", "spelt"),
    [
        (("constant", "Bool", 0, 0, True, 1.0), "Bool", "typeof(ct.Constant(Bool(true)))"),
        (("constant", "Int64", 0, 0, 8, 8.0), "Val", "Val{8}"),
        (("constant", "Float64", 0, 0, 0, float("-inf")), "Float64", "typeof(ct.Constant(Float64(-Inf)))"),
        (
            ("array", "Float8_E4M3FN", 2, 0, 0, 0.0),
            "Float8_E4M3FN",
            "array_type(Microfloats.Float8_E4M3FN, 2)",
        ),
    ],
)
def test_cutile_jl_is_asked_in_julia(argument, declared, spelt):
    assert cutile_jl._julia_type(argument, declared) == spelt


@pytest.mark.parametrize(("is_rejected", "status"), [(True, "failed"), (False, "unchecked")])
def test_only_a_rejection_is_blamed_on_the_translation(monkeypatch, is_rejected, status):
    def julia(command, **_):
        if is_rejected:
            with open(f"{command[5]}/rejected", "w") as file:
                file.write("the reason")
        return subprocess.CompletedProcess(command, int(not is_rejected), "", "the reason")

    monkeypatch.setattr(cutile_jl, "is_installed", lambda: True)
    monkeypatch.setattr(subprocess, "run", julia)
    report = checked(translate(SourceFile(INPUTS / "bool_constant.py")))
    assert report.status == status and report.reason.endswith("the reason")
