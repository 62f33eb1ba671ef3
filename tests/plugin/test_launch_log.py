"""The launch log's writer and reader. Most scripts here call the writer directly, and import no torch."""

import os
import signal
import subprocess
import sys
import time
import tracemalloc
from collections import Counter
from pathlib import Path

import pytest
from plugin_kernels import check_add_one, new_add_one, output_of, run_script
from stand_in_gpu import stand_in_variables

import tilewright
from tilewright._plugin.log import marked
from tilewright._provenance import log
from tilewright._provenance.categories import category_of
from tilewright._provenance.summary import Summary

FORMATS = Path(__file__).parent.parent / "formats"
SAMPLE = (FORMATS / "launch-log.1.jsonl").read_bytes()
FIRST = SAMPLE.splitlines(keepends=True)[0]

WRITER = f"""
import os, sys
from tilewright import _C
def launch(x):
    _C.log_launch({FIRST[: FIRST.index(b',"pid"')].decode()!r}, x, 1, 1, 0)
"""


def read(tmp_path, data):
    file = tmp_path / "edited.jsonl"
    file.write_bytes(data)
    return list(log.read(file))


def test_the_sample_of_this_format_opens():
    launches = [launch for launch, _ in log.read(FORMATS / "launch-log.1.jsonl")]
    assert [(each.ran, each.doubt, each.fell_back, each.capture) for each in launches] == [
        ("native", None, False, False),
        ("native", None, False, True),
        ("triton", None, True, False),
    ]


def test_a_released_log_opens_whole_but_is_no_evidence():
    (first, grid), _, (stock, _) = log.read(FORMATS / "launch-log.1.release-0.1.0.jsonl")
    assert (first.kernel, first.backend, first.variant, grid) == ("add_one", "native", "default", (2, 1, 1))
    assert stock.fell_back
    assert first.doubt == "the loaded bytes were not identified"


def test_a_later_format_is_refused(tmp_path):
    with pytest.raises(tilewright.UserError, match="format 2"):
        read(tmp_path, FIRST.replace(b'"format":1', b'"format":2'))


def test_no_cut_or_damaged_line_reads_as_a_launch(tmp_path):
    stumps = [FIRST[:size] for size in range(1, len(FIRST) - 1)]
    for end in (b"", b"\n"):
        lines = read(tmp_path, b"".join(stump + end + FIRST for stump in stumps) + stumps[-1])
        assert [bool(line) for line in lines] == [False, True] * len(stumps) + [False]
    for line in (b"[1]\n", b"\xff\0\n", b"[" * 100_000 + b"\n", FIRST.replace(b'"add_one"', b"7")):
        assert read(tmp_path, line) == [None]


def test_a_log_that_an_editor_saved_reads_the_same(tmp_path):
    edited = read(tmp_path, b"\xef\xbb\xbf" + SAMPLE.replace(b"\n", b"\r\n\r\n").rstrip())
    assert [(launch.sha256, grid) for launch, grid in edited] == [
        (launch.sha256, grid) for launch, grid in read(tmp_path, SAMPLE)
    ]


def test_a_summary_does_not_hold_the_log(tmp_path):
    file = tmp_path / "log"
    file.write_bytes(b"".join(FIRST.replace(b'"grid":[2', b'"grid":[%d' % x) for x in range(1, 30_001)))
    tracemalloc.start()
    figures = Summary(file).figures()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert figures["ran"] == {"native": 30_000}
    assert peak < file.stat().st_size / 10


def test_processes_and_threads_share_a_log(tmp_path):
    script = """
import threading
def work():
    for x in range(1, 501):
        launch(x)
launch(1000)
children = [os.fork(), os.fork()]
threads = [threading.Thread(target=work) for _ in range(2)]
for action in (threading.Thread.start, threading.Thread.join):
    for thread in threads:
        action(thread)
if children[1]:
    os.waitpid(children[1], 0)
if all(children):
    os.waitpid(children[0], 0)
"""
    file = tmp_path / "log"
    output_of(tmp_path, WRITER + script, TILEWRIGHT_LOG=str(file), **stand_in_variables())
    lines = Counter((launch.pid, grid[0]) for launch, grid in log.read(file))
    assert len({pid for pid, _ in lines}) == 4
    assert Counter(lines.values()) == {2: 4 * 500, 1: 1}


def test_a_burst_is_lines_of_json_at_each_moment_and_survives_others(tmp_path):
    script = """
import json, signal, time
LOG = os.environ["TILEWRIGHT_LOG"]
def grids():
    return [json.loads(line)["grid"][0] for line in open(LOG)]
def burst():
    '''Until a line has gone into a block, which does not make the file longer.'''
    for x in range(1, 10**6):
        size = os.path.getsize(LOG)
        launch(x)
        if os.path.getsize(LOG) == size and x > 1000:
            return list(range(1, x + 1))

open(LOG, "w").close()
assert burst() == grids()

for left in (0, 100):
    burst()
    os.truncate(LOG, 0)
    with open(LOG, "a") as other:
        other.write(('{"grid":[5]}' + " " * 70000 + "\\n") * left)
    launch(7)
    assert grids() == [5] * left + [7]

burst()
if os.fork() == 0:
    launch(1)
    os._exit(0)
os.wait()
time.sleep(0.002)
launch(2)
assert grids()[-2:] == [1, 2]

burst()
os.kill(os.getpid(), signal.SIGBUS)
"""
    process = run_script(
        tmp_path, WRITER + script, TILEWRIGHT_LOG=str(tmp_path / "log"), **stand_in_variables()
    )
    assert process.returncode == -signal.SIGBUS, process.stderr


def test_a_killed_process_loses_no_finished_line(tmp_path):
    script = "for x in range(1, 10**9):\n    launch(x)\n    os.write(1, b'.')"
    file = tmp_path / "log"
    variables = os.environ | stand_in_variables() | {"TILEWRIGHT_LOG": str(file)}
    with subprocess.Popen(
        [sys.executable, "-c", WRITER + script], env=variables, stdout=subprocess.PIPE
    ) as child:
        dots = child.stdout.read(1000)
        child.send_signal(signal.SIGKILL)
        dots += child.stdout.read()
    assert len(dots) >= 1000
    assert [line[1][0] for line in list(log.read(file))[: len(dots)]] == list(range(1, len(dots) + 1))


@pytest.mark.parametrize("backend", ["cpu"], indirect=True)
def test_the_log_follows_its_name(backend, launches, monkeypatch, tmp_path):
    kernel, file = new_add_one(), Path(os.environ["TILEWRIGHT_LOG"])
    check_add_one(kernel, BLOCK=64)
    file.rename(tmp_path / "rotated")
    time.sleep(0.002)
    check_add_one(kernel, BLOCK=64)
    with log.observe() as observed:
        check_add_one(kernel, BLOCK=64)
    monkeypatch.delenv("TILEWRIGHT_LOG")
    check_add_one(kernel, BLOCK=64)
    assert (len(list(log.read(tmp_path / "rotated"))), len(launches()), len(observed)) == (1, 2, 1)
    monkeypatch.setenv("TILEWRIGHT_LOG", "/dev/full")
    with pytest.raises(tilewright.UserError, match="cannot write to /dev/full: No space left"):
        check_add_one(kernel, BLOCK=64)


@pytest.mark.parametrize("backend", ["cpu"], indirect=True)
def test_trials_are_marked_and_prove_nothing(backend):
    kernel = new_add_one()
    with log.observe() as trials, marked(trial="verify"):
        check_add_one(kernel, BLOCK=64)
    with log.observe() as own:
        check_add_one(kernel, BLOCK=64)
    assert (trials[0].trial, own[0].trial) == ("verify", None)
    assert log.objection(trials, "cpu") == "no launch was logged"
    assert log.objection(trials + own, "cpu") is None
    assert log.objection(own, "tile") == "add_one ran as cpu, not tile"


@pytest.mark.parametrize(
    ("category", "ttir"),
    [
        ("elementwise", "%a = tt.load %p\n%e = math.exp %a\ntt.store %p, %e"),
        ("norm", '%a = tt.load %p\n%s = "tt.reduce"(%a) ({'),
        ("pointer-heavy", "%i = tt.load %p\n%j = arith.muli %i, %n\n%q = tt.addptr %p, %j"),
        ("product", "%d = tt.dot %a, %b, %c\n%f = tt.dot %a, %w, %c\n%e = math.exp %d"),
        ("attention", "%d = tt.dot %q, %k, %z\n%e = math.exp2 %d\n%o = tt.dot %e, %v, %z"),
    ],
)
def test_categories_follow_the_data(category, ttir):
    assert category_of(ttir) == category


@pytest.mark.gpu
def test_inductors_stock_launches_are_seen_cold_and_warm(tmp_path):
    script = """
        import torch
        torch.compile(lambda x: x * 2 + 1)(torch.ones(100, device="cuda"))
    """
    for name in ("cold", "warm"):
        variables = {"TILEWRIGHT_LOG": str(tmp_path / name), "TORCHINDUCTOR_COMPILE_THREADS": "1"}
        output_of(tmp_path, script, **variables)
        launches = [launch for launch, _ in log.read(tmp_path / name)]
        assert log.objection(launches, "triton") is None
        assert {(each.kernel[:10], each.category) for each in launches} == {("triton_poi", "elementwise")}


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["native", "triton"])
def test_a_capture_is_labelled(name, launches):
    import torch

    kernel, x, graph = new_add_one(), torch.zeros(100, device="cuda"), torch.cuda.CUDAGraph()
    with tilewright.backend(name):
        kernel[(2,)](x, x, 100, 64)
        with torch.cuda.graph(graph):
            kernel[(2,)](x, x, 100, 64)
    graph.replay()
    assert x[0] == 2
    assert [(line["backend"], line["capture"]) for line in launches()] == [(name, False), (name, True)]


def test_a_relative_log_stays_where_its_first_line_went(tmp_path, monkeypatch):
    kernel = new_add_one()
    with tilewright.backend("cpu"):
        check_add_one(kernel, BLOCK=64)
        monkeypatch.setenv("TILEWRIGHT_LOG", "log")
        (tmp_path / "later").mkdir()
        for folder in (tmp_path, tmp_path / "later"):
            monkeypatch.chdir(folder)
            time.sleep(0.01)  # Within a millisecond, the log does not look for its file again.
            check_add_one(kernel, BLOCK=64)
    assert len((tmp_path / "log").read_text().splitlines()) == 2
