"""TILEWRIGHT_OPTIONS."""

import pytest
from plugin_kernels import check_add_one, check_product, new_add_one, new_product, output_of

import tilewright


@pytest.fixture
def under(monkeypatch):
    """Launches a fresh kernel under these rules, and gives its metadata."""

    def launch(rules, **options):
        monkeypatch.setenv("TILEWRIGHT_OPTIONS", rules)
        with tilewright.backend("cpu"):
            return check_add_one(new_add_one(), BLOCK=64, **options).metadata

    return launch


def test_a_rule_without_names_is_for_every_kernel(under):
    metadata = under(" tw_tma = false,tw_chunk=0 ;")
    assert (metadata.tw_tma, metadata.tw_chunk, metadata.tw_persistent) == (False, False, None)


def test_names_are_patterns_and_later_rules_win(under):
    metadata = under("tw_tma=False; matmul, add_*: tw_tma=True, tw_chunk=False\nadd: tw_reorder=False")
    assert (metadata.tw_tma, metadata.tw_chunk, metadata.tw_reorder) == (True, False, None)


def test_a_launch_overrides_a_rule(under):
    rules = "add_one: tw_backend=sim, tw_tma=False"
    assert under(rules).tw_backend == "sim"
    metadata = under(rules, tw_backend="cpu", tw_tma=True)
    assert (metadata.tw_backend, metadata.tw_tma) == ("cpu", True)


def test_the_first_kernel_of_a_process_has_its_name_too(tmp_path):
    script = """
        import triton
        from plugin_kernels import new_add_one
        signature = {"x": "*fp32", "y": "*fp32", "n": "i32", "BLOCK": "constexpr"}
        source = triton.compiler.ASTSource(new_add_one(), signature, {"BLOCK": 64})
        print(triton.compile(source).metadata.tw_tma)
    """
    assert output_of(tmp_path, script, TILEWRIGHT="cpu", TILEWRIGHT_OPTIONS="add_one: tw_tma=0") == ["False"]


def test_variants_keep_their_kernels_options(monkeypatch, launches):
    monkeypatch.setenv("TILEWRIGHT_OPTIONS", "product: tw_backend=sim, tw_persistent=False")
    with tilewright.backend("cpu"):
        check_product(new_product(), "cpu", pitch=131)
    (launch,) = launches()
    assert (launch["backend"], launch["options"]["tw_persistent"]) == ("sim", False)
    assert launch["failed_guards"]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("add_one: tw_persistant=False", "no option 'tw_persistant'. Use one of: .*tw_persistent"),
        ("other: num_warps=8", "no option 'num_warps'"),
        ("tw_tma", "tw_tma has no value"),
        ("tw_tma=maybe", "tw_tma must be None, False or True, not 'maybe'"),
        ("tw_backend=gpu", "no backend 'gpu'. Use one of: native"),
        ("tw_occupancy=-1", "must be a whole number"),
        (": tw_tma=0", "lacks a kernel's name"),
    ],
)
def test_a_bad_rule_is_named(under, rules, message):
    with pytest.raises(tilewright.UserError, match=f"TILEWRIGHT_OPTIONS: .*{message}"):
        under(rules)
