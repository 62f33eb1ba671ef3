"""A seeded minute of the fuzzer, and its own parts."""

import dataclasses
import json
import runpy

import pytest

from tilewright._cli.main import main
from tilewright._fuzz import executors
from tilewright._fuzz.campaign import Campaign
from tilewright._fuzz.case import Case, Pointer, Storage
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
    assert campaign.ran["tileir"] == 40 and campaign.ran["sim"] >= 7


def test_a_third_reach_each_optimization_and_every_feature_appears():
    campaign = Campaign(["passes"])
    campaign.run(range(400))
    assert not campaign.failures
    for optimization in ("raising", "roles", "persistence"):
        assert campaign.reached[optimization] >= campaign.kernels / 3
    wanted = {
        "loop nest",
        "if",
        "early return",
        "chained dots",
        "reduce",
        "wrapped",
        "gathered",
        "odd stride",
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
    [after] = executors._Run(case).reference()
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
