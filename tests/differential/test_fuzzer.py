"""A seeded minute of the fuzzer, and its own parts."""

import dataclasses
import json
import runpy

import pytest

from tilewright._cli.main import main
from tilewright._fuzz import executors
from tilewright._fuzz.campaign import Campaign
from tilewright._fuzz.case import Case, Claim, Matrix, Pointer, Storage, Twin
from tilewright._fuzz.choices import Choices
from tilewright._fuzz.executors import ON_GPU, ON_HOST, Failure, Outcome
from tilewright._fuzz.generate import generate
from tilewright._fuzz.shrink import as_test, shrink
from tilewright._fuzz.worker import Worker


@pytest.mark.parametrize("first", range(0, 160, 40))
def test_every_executor_agrees(first):
    campaign = Campaign(ON_HOST, sim_every=5)
    campaign.run(range(first, first + 40))
    assert not campaign.failures
    assert campaign.ran["tileir"] + campaign.features["guarded loading asm"] >= 40
    assert campaign.ran["passes"] >= 39 and campaign.ran["sim"] >= 7


def test_three_in_ten_reach_each_optimization_and_every_feature_appears():
    campaign = Campaign(["passes"])
    campaign.run(range(400))
    assert not campaign.failures
    for optimization in ("raising", "roles", "persistence"):
        assert campaign.reached[optimization] >= 0.3 * campaign.kernels
    for retiling in ("merging", "splitting", "jamming", "transposing"):
        assert campaign.reached[retiling] >= 0.2 * campaign.kernels
    assert campaign.reached["chunks"] >= campaign.kernels / 25
    wanted = {
        "loop nest",
        "if",
        "early return",
        "chained dots",
        "reduce",
        "wrapped",
        "gathered",
        "odd stride",
        "spare indices",
        "shift",
        "guarded by empty loop",
        "guarded quotient",
        "guarded loading asm",
        "rounding in attention",
        "its own maximum",
        "another batch",
        "aliased matrices",
    }
    assert wanted | {"misaligned base", "aliased stores and loads", "atomic"} <= set(campaign.features)


@pytest.mark.gpu
def test_on_the_gpu():
    campaign = Campaign(ON_GPU, heaviest=200)
    campaign.run(range(40), jobs=2)
    assert not [failure for _, failure in campaign.failures if failure.executor != "stock"]
    assert campaign.ran["native"] == campaign.kernels > 20


def small_case(body, dtype="float32"):
    source = f"def kernel(p):\n    i = tl.arange(0, 8)\n    {body}\n"
    options = dict(num_warps=4, num_stages=3)
    return Case(source, (1, 1, 1), [Storage(dtype, 8)], {"p": Pointer(0)}, options)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8e4nv", "float8e5", "int8"])
def test_storages_hold_small_whole_numbers_of_their_type(dtype):
    whole = "tl.load(p + i).to(tl.float32).to(tl.int32).to(tl.float32)"
    case = small_case(f"tl.store(p + i, tl.clamp({whole}, -2.0, 2.0))", dtype)
    after = executors._Run(case).wanted
    assert case.difference(case.memory(), after) is None
    assert len(set(after[case.spans()[0]])) > 2


def test_one_wrong_element_or_stray_byte_is_a_difference_and_the_sign_of_zero_is_not():
    case = small_case("pass")
    [span] = case.spans()
    wanted, got = case.memory(), case.memory()
    wanted[span].view("float32")[3], got[span].view("float32")[3] = 0.0, -0.0
    assert case.difference(wanted, got) is None
    got[span.stop] ^= 1
    assert "outside every storage" in case.difference(wanted, got)
    got[span].view("float32")[3] = 1
    assert "1 of 8 in storage 0 differ: at 3" in case.difference(wanted, got)


def rounding_case(one, other="x", **fields):
    """Stores two expressions of the rows `x`."""
    source = (
        "def kernel(M, N, a, one, other):\n"
        "    row = tl.program_id(0)\n"
        "    at = row * N + tl.arange(0, 8)\n"
        "    x = tl.load(a + at)\n"
        f"    tl.store(one + at, {one})\n"
        f"    tl.store(other + at, {other})\n"
    )
    arguments = {"M": 4, "N": 8, "a": Pointer(0), "one": Pointer(1), "other": Pointer(2)}
    matrices = {
        "a": Matrix("input", 8, "N"),
        "one": Matrix("exact", 8, "N"),
        "other": Matrix("exact", 8, "N"),
    }
    storages = [Storage("float32", 40, fractions=True)] * 3
    options = dict(num_warps=4, num_stages=3)
    return Case(source, (4, 1, 1), storages, arguments, options, matrices=matrices, **fields)


def faults_of(case):
    return [failure.message for failure in executors.run(case, []).failures]


@pytest.mark.parametrize("fold", ["bits", "maximum", "checksum"])
def test_one_bit_between_two_uses_is_a_fault(fold):
    claims = [Claim(fold, "one", "other")]
    assert not faults_of(rounding_case("x", claims=claims))
    [fault] = faults_of(rounding_case("x * 1.0000002", claims=claims))
    assert f"by their {fold}" in fault


@pytest.mark.parametrize(
    ("twin", "depends_on_it"),
    [
        (Twin("at another position", (2, 1, 1), {"M": 2}, first_row=1), "row"),
        (Twin("in a smaller batch", (1, 1, 1), {"M": 1}), "tl.num_programs(0)"),
        (Twin("at another address", (4, 1, 1), {"a": Pointer(0, 1)}), "a.to(tl.int64) % 16"),
        (Twin("in place", (4, 1, 1), {"one": Pointer(0)}), "(a.to(tl.int64) == one.to(tl.int64))"),
    ],
)
def test_bits_that_follow_the_launch_are_a_fault(twin, depends_on_it):
    assert not faults_of(rounding_case("x * 0.7", twins=[twin]))
    [fault] = faults_of(rounding_case(f"x * 0.7 + {depends_on_it} * 1e-6", twins=[twin]))
    assert fault.startswith(twin.change)


@pytest.mark.parametrize(
    ("error", "at", "message"),
    [(1e-6, 3, "against cpu"), (0.5, 3, "against the reference"), (1, 35, "outside every output")],
)
def test_an_executor_that_is_always_wrong_in_the_same_way_is_caught(monkeypatch, error, at, message):
    case = rounding_case("x * 0.7")

    def wrong(run, number):
        [memory] = run.cpu(number)
        memory[case.spans()[1]].view("float32")[at] += error
        return [memory]

    monkeypatch.setattr(executors._Run, "sim", wrong)
    [failure] = executors.run(case, ["sim"]).failures
    assert message in failure.message


def test_a_case_that_rounds_is_written_as_a_test_that_runs(tmp_path):
    case = next(x for seed in range(100) if (x := generate(Choices(seed)).case).twins and x.claims)
    (file := tmp_path / "test_it.py").write_text(as_test(case, Failure("cpu", "wrong", "as told")))
    assert runpy.run_path(str(file))["CASE"] == case


def test_a_crash_is_a_result_and_the_next_kernel_runs():
    worker, sound = Worker(), small_case("tl.store(p + i, 1.0)")
    crashing = dataclasses.replace(sound, source=f"import os; os.kill(os.getpid(), 9)\n{sound.source}")
    assert worker.run(crashing, ["cpu"]).failures == [
        Failure("reference", "crash", "the process ended with SIGKILL")
    ]
    assert worker.run(sound, ["cpu"]) == Outcome(ran=["reference", "cpu"])
    worker.close()


def test_shrinking_keeps_the_cause_and_gives_a_test_that_runs(tmp_path):
    failure = Failure("cpu", "wrong", "it has an atomic")

    class FailsOnAtomics:
        def run(self, case, _names):
            return Outcome(failures=[failure] * ("tl.atomic_add" in case.source))

    sources = ((seed, generate(Choices(seed)).case.source) for seed in range(1000))
    seed, source = next((s, text) for s, text in sources if "tl.atomic_add" in text and text.count("\n") > 60)
    small, _ = shrink(seed, False, failure, FailsOnAtomics(), seconds=60)
    assert "tl.atomic_add" in small.source and small.source.count("\n") < source.count("\n") / 2

    (file := tmp_path / "test_small.py").write_text(as_test(small, failure))
    module = runpy.run_path(str(file))
    assert module["CASE"] == small
    module["test_it"]()


def test_the_command(capsys, monkeypatch, tmp_path):
    arguments = ["fuzz", "--count", "2", "--on", "cpu", "--jobs", "1", "--out", str(tmp_path), "--json"]
    assert main(arguments) == 0
    assert json.loads(capsys.readouterr().out)["ran"] == {"reference": 2, "cpu": 2}

    monkeypatch.setattr(Worker, "run", lambda *_: Outcome(failures=[Failure("cpu", "wrong", "as told")]))
    assert main([*arguments, "--shrink", "0"]) == 1
    assert (
        json.loads(capsys.readouterr().out)["tests"]
        == [str(file) for file in sorted(tmp_path.iterdir())]
        != []
    )


@pytest.mark.parametrize(
    ("arguments", "message"), [(["--on", "gpu"], "not 'gpu'"), (["--jobs", "0"], "positive")]
)
def test_bad_options(capsys, arguments, message):
    assert main(["fuzz", *arguments]) == 2
    assert message in capsys.readouterr().err
