"""The study of a user's own kernels."""

import json
from pathlib import Path

import pytest
import torch
import triton
import triton.language as tl

import tilewright
from tilewright._cli import study_command
from tilewright._cli.main import main
from tilewright._study import findings, plan, report
from tilewright._study.journal import TIMED, ExclusionError, Journal
from tilewright._study.repeated import Repeated
from tilewright._study.script import Script
from tilewright._study.subject import Call
from tilewright._study.worker import Worker
from tilewright._trials.launch import NotTriedError

SCRIPT = Path(__file__).with_name("users_script.py")
without_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="the script would run on the card")

REFUSED = """
import torch, triton, triton.language as tl

@triton.jit
def plain(x):
    tl.store(x + tl.arange(0, 32), 1.0)

@triton.jit
def pinned(x):
    tl.store(x + tl.arange(0, 32), 2.0)

x = torch.zeros(32, device="cuda")
for _ in range(3):
    plain[(1,)](x)
pinned[(1,)](x, ptx_version=80)
raise ValueError("too late")
"""


@triton.jit
def scale(x, factor, BLOCK: tl.constexpr = 32):
    tl.store(x + tl.arange(0, BLOCK), tl.load(x + tl.arange(0, BLOCK)) * factor)


@triton.jit
def waits(flag):
    while tl.atomic_cas(flag, 0, 1) == 1:
        pass


def script(path=SCRIPT, *arguments):
    return Script(str(path), arguments, lambda: None)


@without_gpu
def test_each_kernel_is_listed_once_and_visited_at_its_largest_launch():
    kernels, problems = script(SCRIPT, "128").kernels()
    assert problems == []
    assert [(k["name"], k["launches"], k["bytes"]) for k in kernels] == [
        ("product", 2, 8 * 128**2),
        ("softmax_in_place", 1, 4 * 64**2),
        ("softmax_in_place #2", 1, 4 * 128**2),
    ]
    assert "TILE=64" in kernels[0]["settings"]
    seen = []
    assert script(SCRIPT, "128").visit(kernels[:1], lambda name, call: seen.append(call.programs())) is None
    assert seen == [(2, 2, 1)]
    assert "did not make this launch again" in script(SCRIPT, "64").visit(kernels[:1], seen.append)


@without_gpu
def test_a_workload_file_gives_its_cases(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/bench.md").read_text()
    (tmp_path / "mine.py").write_text(manual.partition("```python\n")[2].partition("```")[0])
    [kernel], problems = script(tmp_path / "mine.py").kernels()
    assert (kernel["name"], kernel["settings"], problems) == ("add_kernel", "float32, BLOCK=1024", [])


def test_a_launch_is_repeated_on_copies_and_compared():
    x = torch.ones(32)
    subject = Repeated(Call(scale, (1,), (x, 2.0), {}), "cpu")
    with tilewright.backend("cpu"):
        subject.reset()
        with pytest.raises(ExclusionError, match="x differs in 32 elements"):
            subject.error()
        assert subject.microseconds(4, "cpu")[0] > 0
        assert subject.error() is None
        subject.launch()
        with pytest.raises(ExclusionError, match=r"4\.0 instead of 2\.0"):
            subject.error()
        with pytest.raises(NotTriedError, match="wait"):
            Repeated(Call(waits, (1,), (torch.zeros(1, dtype=torch.int32),), {}), "cpu").reset()
    assert torch.equal(x, torch.ones(32))


@without_gpu
def test_a_scripts_point_needs_evidence_too(tmp_path, unassembled):
    kernels, _ = script(SCRIPT, "64").kernels()
    journal = Journal(tmp_path / "journal")
    journal.start({"script": {"file": "mine.py", "kernels": kernels}})
    points = plan.points([plan.KERNELS], ["tileir"], kernels)
    worker = Worker(TIMED, journal, tmp_path / "marker", None, 0, "cpu")
    worker.in_script(script(SCRIPT, "64"), points[:1], worker.time)
    journal.add(points[1].key, TIMED, not_launched="it may wait")
    rows = findings.of(journal, points, [])["points"]
    assert "ran as cpu, not tile" in rows[0]["reason"] and rows[1]["reason"] == "it may wait"


def test_a_file_is_compiled_for_its_target_and_fallbacks_are_counted(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(study_command, "_card", lambda: "sm_90")
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(REFUSED)
    assert main(["study", "mine.py", "--target", "sm_80", "--backends", "native", "--json"]) == 1
    found = json.loads(capsys.readouterr().out)
    assert (found["target"], found["counts"]) == ("sm_80", {"static": 1, "excluded": 1})
    rates = {each["category"]: (each["launches"], each["fallback_rate"]) for each in found["fallbacks"]}
    assert rates == {"elementwise": (3, 0), "unknown": (1, 1)}
    notes = " ".join(found["not_done"])
    assert "mine.py:16: the script raised ValueError" in notes and "the card is sm_90, not sm_80" in notes
    assert any(".target sm_80" in path.read_text() for path in Path("tilewright-study-mine").rglob("*.ptx"))
    assert "Study of mine.py for sm_80" in Path("tilewright-study-mine/study.html").read_text()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["absent.py"], "no such file"),
        (["a", "b"], "Only --show takes several"),
        (["--steps", "kernels"], "are for a script"),
        (["--target", "H100"], "Write it like sm_90"),
    ],
)
def test_bad_arguments_are_named(tmp_path, monkeypatch, capsys, words, cause):
    monkeypatch.chdir(tmp_path)
    assert main(["study", *words]) == 2
    assert cause in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_the_page_of_a_cards_study_opens_with_its_conclusion(tmp_path):
    (tmp_path / "study.jsonl").write_bytes(SCRIPT.with_suffix(".jsonl").read_bytes())
    assert main(["study", str(tmp_path), "--show"]) == 0
    page = (tmp_path / "study.html").read_text().partition("</h1>")[2]
    assert "native runs at 0.95 times stock" in page.partition("</p>")[0]
    assert '<th colspan="2" class="group">µs</th>' in page and page.count(">remark<") == 1


@pytest.mark.gpu
def test_a_script_is_timed_on_the_card(tmp_path, capsys):
    assert main(["study", str(SCRIPT), str(tmp_path), "--backends", "triton,native", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["counts"] == {"measured": 6}
    assert "times stock Triton's speed" in report.report(found).conclusion[0]
