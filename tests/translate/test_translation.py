"""Translations give the Python kernel's results, read well, and are refused where they could not."""

import pytest
from translate_kernels import OPERATIONS, TRAPS
from translate_support import checked, translated

from tilewright._translate.julia import JuliaFile


@pytest.mark.parametrize("name", [*TRAPS, *OPERATIONS])
def test_both_versions_give_the_same_results(name):
    translation = translated(*(TRAPS | OPERATIONS)[name])
    report = checked(translation)
    assert report.status == "passed", f"{report.reason}\n{translation.julia}"


@pytest.mark.parametrize("name", TRAPS)
def test_the_validator_accepts_translations(name):
    julia = JuliaFile(translated(*TRAPS[name]).julia, "kernel.jl")
    assert [found for found in julia.validate("k") if found.is_error] == []


def test_names_comments_and_hints_are_kept():
    julia = translated('''
        SCALE = 1 / math.log(2)  # To base 2.

        # Above.
        @ct.kernel(occupancy=2, num_ctas=ct.ByTarget(sm_100=2, default=1))
        def scaled(x, TILE: Int):
            """Costs $5."""
            #= Not a block comment.
            tile = ct.load(x, ct.bid(0), TILE)  # Beside.

            ct.store(x, ct.bid(0), tile * SCALE)
    ''').julia
    assert "const SCALE = 1 / log(2)  # To base 2.\n" in julia
    assert (
        '# Above.\n"""\nCosts \\$5.\n"""\n'
        "function scaled(x::ct.TileArray{<:AbstractFloat,1}, TILE::Int)\n"
        '    ct.@compiler_options occupancy=2 num_ctas=ct.ByTarget(v"10.0" => 2; default=1)\n'
        "    # = Not a block comment.\n"
        "    tile = ct.load(x; index=ct.bid(1), shape=(TILE,))  # Beside.\n"
        "\n"
        "    ct.store(x; index=ct.bid(1), tile=tile .* Float32(SCALE))\n"
        "    return\n"
        "end\n"
    ) in julia


def test_only_a_variable_that_is_nothing_but_an_index_counts_from_1():
    translation = translated("""
        @ct.kernel
        def k(x, out, N: Int):
            row, scale = ct.bid(0), ct.bid(1)
            block = ct.bid(0)
            columns = ct.arange(N, dtype=ct.int32)
            t = ct.gather(x, (block, columns + 1)) + ct.gather(x, (1 + row, columns))
            for i in range(3):
                t = t + ct.exp2(t.astype(ct.float32) * scale - 9, flush_to_zero=True).astype(t.dtype)
                t = t + ct.load(x, (i, i + 1), ())
            for i in range(2):
                t = t - i * (row > 1)
            ct.scatter(out, (block, columns), t)
    """)
    for text in (
        "block = ct.bid(1)\n",
        "columns = ct.arange(N)\n",
        "(columns .+ 1, ct.Tile(block))",
        "(columns, ct.Tile(row + 2))",
        "for i in 1:3\n",
        "x[i + 1, i]",
        "for i in Int32(0):Int32(1)\n",
        "row > 1",
        "exponent = ",
    ):
        assert text in translation.julia
    assert checked(translation).status == "passed"


def test_long_lines_break_after_operators_or_between_arguments():
    julia = translated("""
        @ct.kernel
        def k(a_rather_long_name_for_an_array, N: Int):
            a_tile = ct.load(a_rather_long_name_for_an_array, 0, N,
                             padding_mode=ct.PaddingMode.ZERO, latency=2)
            total = a_tile * a_tile + a_tile * a_tile + a_tile * a_tile + a_tile * a_tile + a_tile * a_tile
    """).julia
    assert (
        "    a_tile = ct.load(\n        a_rather_long_name_for_an_array;\n"
        "        index=1,\n        shape=(N,),\n"
        "        padding_mode=ct.PaddingMode.Zero,\n        latency=2,\n    )\n"
        f"    total = {'a_tile .* a_tile .+ ' * 3}a_tile .* a_tile .+\n        a_tile .* a_tile\n"
    ) in julia


def test_use_settles_ranks_and_kinds_and_leaves_elements_generic():
    julia = translated("""
        @ct.kernel
        def k(table, ids, out, unused, shift, factor, N: Int):
            row = ct.load(ids, ct.bid(0) + shift, ())
            ct.store(out, (0, 0, 0), (ct.load(table, (row, 0), (1, N)) * factor)[None])
    """).julia
    assert (
        "    table::ct.TileArray{<:Real,2},\n    ids::ct.TileArray{<:Integer,1},\n"
        "    out::ct.TileArray{<:Real,3},\n    unused,\n    shift::Int32,\n    factor::Real,\n    N::Int,\n"
    ) in julia


def test_a_signature_settles_a_rank_that_use_does_not():
    source = "@ct.kernel\ndef k(x, out):\n    ct.store(out, 0, x.slice(1, 0, 2).shape[0] + ct.bid(0))"
    assert "--signature" in translated(source).kernels[0].refusal.text
    assert "view(x, :, 1:2, :)" in translated(source, "x=float32[:, :, :]").julia


def test_a_launcher_refuses_the_strides_that_cutile_jl_would_ignore():
    julia = translated("@ct.kernel\ndef k(x):\n    ct.scatter(x, ct.bid(0), 1)").julia
    assert "Base.stride(x, 1) == 1 || Base.error(" in julia


def test_a_difference_in_rounding_is_noted():
    source = "@ct.kernel\ndef k(x):\n    ct.exp(ct.load(x, 0, 4), rounding_mode=ct.RoundingMode.APPROX)"
    ((_, line, text),) = translated(source).kernels[0].notes
    assert (line, text) == (6, "cuTile.jl has no approximate exp, so this one is exact")


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("ct.extract(t, (ct.bid(0),), (2,))", "only constant indices"),
        ("ct.sigmoid(t)", "`ct.sigmoid` has no translation"),
        ("ct.load(x, 0, 4, colour=1)", "the argument `colour`"),
        ("ct.maximum(t, t, propagate_nan=True)", "cannot propagate a NaN"),
        ("ct.sum(t, 1)", "has no axis 1"),
        ("t = [t for _ in (1, 2)]", "has no translation"),
        ("for i in range(4): return", "return from inside a loop"),
        ("for i in range(4, 0, -1): pass", "step must be positive"),
        ("for i in (1, 2): pass", "range(...)"),
        ("t = t * CHANGES", "assigned more than once"),
        ("n = ct.bid(0) or 4", "takes only Bools"),
        ("t = t.astype(ct.float32).astype(ct.bool_)", "compare it with zero"),
        ("y = x if ct.bid(0) > 0 else x.slice(0, 0, 2)", "cannot choose between arrays"),
        ("t = t[1:]", "has no translation"),
        ("t = ct.arange(4, dtype=ct.int32) ** 2", "power of integers"),
    ],
)
def test_what_has_no_sound_translation_is_refused_with_its_line(statement, reason):
    translation = translated(f"""
        CHANGES = 1
        CHANGES = 2
        @ct.kernel
        def bad(x):
            t = ct.load(x, 0, 4)
            {statement}
        @ct.kernel
        def good(x):
            ct.store(x, 0, 1.0)
    """)
    bad, good = translation.kernels
    assert (bad.refusal.line, good.refusal) == (10, None)
    assert reason in bad.refusal.text
    assert list(JuliaFile(translation.julia, "kernel.jl").kernels) == ["good"]


@pytest.mark.parametrize(
    ("statement", "reason"),
    [("pass", "writes nothing"), ("ct.store(x, ct.bid(0), ct.load(x, 0, 4) / 0.0)", "not finite")],
)
def test_a_check_without_evidence_does_not_pass(statement, reason):
    report = checked(translated(f"@ct.kernel\ndef k(x):\n    {statement}"))
    assert report.status == "unchecked"
    assert reason in report.reason
