"""`tilewright explain`: what it reports, what it refuses, and that hostile text stays text."""

import html.parser
import itertools
import json
import re
from pathlib import Path

import explained_kernels
import pytest

import tilewright
from tilewright._cli.main import main

SCRIPT = Path(explained_kernels.__file__)

TTIR = """\
module {
  tt.func public @double(%x: !tt.ptr<f32> {tt.divisibility = 16 : i32}) {
    %i = tt.make_range {end = 512 : i32, start = 0 : i32} : tensor<512xi32>
    %base = tt.splat %x : !tt.ptr<f32> -> tensor<512x!tt.ptr<f32>>
    %at = tt.addptr %base, %i : tensor<512x!tt.ptr<f32>>, tensor<512xi32>
    %old = tt.load %at : tensor<512x!tt.ptr<f32>>
    %new = arith.addf %old, %old : tensor<512xf32>
    tt.store %at, %new : tensor<512x!tt.ptr<f32>>
    tt.return
  }
}
"""

MARKUP = "</code></table><script>alert(1)</script><img src=x onerror=alert(2)>\"'&lt;[/bold][link=x]{{ 7*7 }}"
CONTROLS = "\x1b]0;title\x07\x1b[2J\u202e\x0c\x85"


@pytest.fixture
def explain(tmp_path, monkeypatch, capfd):
    """Runs the command in a scratch folder, and gives (status, out, err)."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "400")
    return lambda *arguments: (main(["explain", *map(str, arguments)]), *capfd.readouterr())


@pytest.fixture
def kernels(explain):
    """The kernels in the JSON for these statements, which run in explained_kernels.py."""

    def run(*statements, flags=()):
        status, out, err = explain(SCRIPT, "--json", *flags, "--args", *statements)
        assert status == 0, err
        return json.loads(out)["kernels"]

    return run


def remarks_on(kernel, code):
    [source] = kernel["sources"]
    [line] = [line["line"] for line in source["lines"] if code in line["text"]]
    return "; ".join(remark["text"] for remark in kernel["remarks"] if remark["line"] == line)


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def assert_is_inert_and_self_contained(self):
        assert not {tag for tag, _ in self.elements} & {"script", "img", "link", "iframe", "object"}
        names = {name for _, attributes in self.elements for name in attributes}
        assert names <= {
            "lang",
            "charset",
            "name",
            "content",
            "http-equiv",
            "class",
            "id",
            "href",
            "style",
            "title",
        }
        targets = {f"#{attributes['id']}" for _, attributes in self.elements if "id" in attributes}
        assert {attributes["href"] for _, attributes in self.elements if "href" in attributes} <= targets
        assert not re.search(r"url\(|@import", self.text)


def test_a_product_is_explained_line_by_line(kernels):
    [kernel] = kernels("run_product(tw_specialize=True)", "run_product(tw_specialize=True)")
    assert (kernel["name"], kernel["launches"], kernel["grid"]) == ("product", 2, [2, 1, 1])
    assert kernel["constants"] == {"BM": "128", "BN": "128", "BK": "64"}
    assert "128x64xf16 prefetched by TMA" in remarks_on(kernel, "left = ")
    assert "wgmma" in remarks_on(kernel, "tl.dot")
    assert "stored by TMA" in remarks_on(kernel, "tl.store")
    assert (kernel["spill_bytes"], kernel["threads"]) == (0, 384)
    assert kernel["registers"] > 0

    producer, consumers = kernel["roles"]
    assert (producer["first_warp"], producer["warps"], consumers["first_warp"], consumers["warps"]) == (
        0,
        4,
        4,
        8,
    )
    assert "fetches by TMA" in producer["work"]
    assert "dots" in consumers["work"]
    assert "dots" not in producer["work"]

    [ring] = [region for region in kernel["memory"] if region["kind"] == "ring"]
    assert ring["bytes"] == ring["slots"] * 2 * (128 * 64 * 2)
    edges = [
        edge for region in kernel["memory"] for edge in (region["offset"], region["offset"] + region["bytes"])
    ]
    assert edges == sorted(edges)
    assert edges[-1] == kernel["shared_bytes"]

    # An SM multiplies 2048 pairs of f16 a cycle, and nothing else happens in this loop.
    [loop] = kernel["loops"]
    assert loop["cycles"] == loop["tensor_cycles"] == 128 * 128 * 64 // 2048
    assert loop["ring_bytes"] == ring["bytes"] // ring["slots"]


@pytest.mark.parametrize(
    ("arguments", "load", "store"),
    [
        ("", "16 bytes a thread at a time", "16 bytes a thread at a time"),
        ("n=2001", "16 bytes a thread at a time", "16 bytes a thread at a time"),
        ("stride=3", "not known to be consecutive", "because the ops around it"),
    ],
)
def test_a_narrow_access_says_why(kernels, arguments, load, store):
    [kernel] = kernels(f"run_scale({arguments})")
    assert load in remarks_on(kernel, "tl.load")
    assert store in remarks_on(kernel, "tl.store")
    assert (kernel["loops"], kernel["memory"]) == ([], [])


def test_it_explains_the_variant_that_the_launcher_selects(kernels, launches):
    [kernel] = kernels("run_product(pitch=252)")
    with tilewright.backend("sim"):
        explained_kernels.run_product(pitch=252)
    assert launches()[-1]["variant"] == "without:" + ",".join(kernel["denied"])
    assert "each stride is a multiple of 16 bytes" in [g["claim"] for g in kernel["guards"] if g["failed"]]
    assert "not TMA" in remarks_on(kernel, "left = ")
    assert "prefetched by TMA" in remarks_on(kernel, "right = ")


def busy(loop, lane_name):
    spans = [span for lane in loop["lanes"] if re.search(lane_name, lane["name"]) for span in lane["spans"]]
    return [cycle for span in spans for cycle in range(span["start"], span["end"])]


def test_the_timeline_shows_what_each_schedule_overlaps(kernels):
    plans = ["tw_rotate=False, tw_ping_pong=True", "tw_rotate=True, tw_overlap=True, tw_ping_pong=False"]
    turns, rotated = (k["loops"][0] for k in kernels(*(f"run_mix(tw_specialize=True, {p})" for p in plans)))
    for loop in (turns, rotated):
        assert loop["tensor_cycles"] == 2 * 128 * 64 * 64 // 2048
        for unit in ("tensor", "arithmetic"):  # A unit serves one group at a time.
            assert len(set(busy(loop, unit))) == len(busy(loop, unit))
        assert len(busy(loop, "tensor")) == pytest.approx(2 * loop["tensor_cycles"], rel=0.1)
    for loop in (turns, rotated):
        overlaps_itself = bool(set(busy(loop, "0, tensor")) & set(busy(loop, "0, arithmetic")))
        assert overlaps_itself == (loop is rotated)
    assert set(busy(turns, "0, tensor")) & set(busy(turns, "1, arithmetic"))


def test_flags_override_the_scripts_options_and_choose_a_kernel(kernels):
    flags = ["--kernel", "product", "--no-specialize", "--num-warps", "4", "--target", "sm_80"]
    [kernel] = kernels("run_scale()", "run_product()", flags=flags)
    assert kernel["options"] == {"target": "sm_80", "num_warps": 4, "num_stages": 3, "tw_specialize": False}
    assert [(role["name"], role["warps"]) for role in kernel["roles"]] == [("all warps", 4)]
    assert "mma.sync" in remarks_on(kernel, "tl.dot")
    assert kernel["shared_limit"] == 163 * 1024


@pytest.mark.parametrize(("flags", "printed"), [((), "scaled to 2.0"), (("--no-launch",), "scaled to 1.0")])
def test_the_script_runs_and_prints_to_standard_error(explain, flags, printed):
    status, out, err = explain(
        SCRIPT, "--json", *flags, "--args", "run_scale()", "import os; os.write(1, b'raw')"
    )
    assert (status, json.loads(out)["format"]) == (0, 1)
    assert printed in err
    assert "raw" in err


def test_the_terminal_and_the_page_show_every_part(explain):
    statements = ("--args", "run_product(pitch=252)")
    _, terminal, _ = explain(SCRIPT, *statements)
    assert explain(SCRIPT, "--html", "page.html", *statements)[:2] == (0, "")
    page = Page("page.html")
    page.assert_is_inert_and_self_contained()
    parts = ["total = tl.dot(left, right, total)", "wgmma", "Guards that failed", "consumers", "a ring with"]
    for text, part in itertools.product((terminal, page.text), [*parts, "modelled, not measured"]):
        assert part in text


def test_hostile_names_and_source_stay_text(explain):
    script = Path('<b onclick="x">[red]&\x1b[1m.py')
    kernel = f"def bump(x, LABEL: tl.constexpr):\n    tl.store(x, tl.load(x) + 1)  # {MARKUP}{CONTROLS[:-2]}"
    launch = f"bump[(1,)](ones(1), {MARKUP + CONTROLS!r})"
    header = SCRIPT.read_text().partition("@triton.jit")[0]
    script.write_text(f"{header}@triton.jit\n{kernel}\n{launch}\nraise ValueError({MARKUP + CONTROLS!r})\n")

    status, terminal, err = explain(script)
    assert status == explain(script, "--html", "page.html")[0] == 2
    page = Page("page.html")
    page.assert_is_inert_and_self_contained()
    for text in (terminal, page.text, err):
        assert MARKUP + r"\x1b]0;title\x07" in text
        assert r'<b onclick="x">[red]&\x1b[1m.py' in text
        assert not set(text) & set("\x1b\x07\u202e\x0c\x85")
    assert f"tl.store(x, tl.load(x) + 1)  # {MARKUP}" in terminal
    assert f"tl.store(x, tl.load(x) + 1)  # {MARKUP}" in page.text


def test_a_kernel_file_is_its_own_source(explain):
    Path("k.ttir").write_text(TTIR)
    status, out, _ = explain("k.ttir", "--json")
    [kernel] = json.loads(out)["kernels"]
    assert (status, kernel["name"], kernel["launches"]) == (0, "double", 0)
    assert remarks_on(kernel, "tt.load") == "512xf32 loaded into registers, 16 bytes a thread at a time"


def test_a_kernel_file_cannot_make_the_page_quote_any_file(explain):
    Path("private.txt").write_text("not for the page\n")
    load = "tt.load %at : tensor<512x!tt.ptr<f32>>"
    named = TTIR.replace("@double", '@"</h2><script>"')
    Path("k.ttir").write_text(named.replace(load, load + ' loc("private.txt":1:1)'))
    assert explain("k.ttir", "--html", "page.html")[0] == 0
    page = Page("page.html")
    page.assert_is_inert_and_self_contained()
    assert "</h2><script>" in page.text
    assert "private.txt" in page.text
    assert "not for the page" not in page.text


def test_what_was_launched_before_a_failure_is_still_explained(explain):
    status, out, err = explain(SCRIPT, "--json", "--args", "run_scale()", "1 / 0")
    result = json.loads(out)
    assert (status, [kernel["name"] for kernel in result["kernels"]]) == (2, ["scale"])
    assert re.search(r"explained_kernels.py:\d+: the script raised ZeroDivisionError", result["script_error"])
    assert result["script_error"] in err


def test_a_kernel_that_native_refuses_fails_the_command(explain):
    status, _, err = explain(SCRIPT, "--args", "run_scale(tw_specialize=True)")
    assert status == 2
    assert "tw_specialize=True cannot be met" in err


@pytest.mark.parametrize(
    ("file", "text", "flags", "message"),
    [
        ("s.py", None, [], "cannot read s.py"),
        ("k.ttir", None, [], "cannot read k.ttir"),
        ("s.py", "x = 1\ndef f(:\n", [], "s.py:2: invalid syntax"),
        ("s.py", "x = 1\n", [], "launched no Triton kernel"),
        ("s.py", "raise SystemExit(3)\n", [], "exited with 3"),
        ("s.py", "x = 1\n", ["--html", "s.py"], "would overwrite the input"),
        ("s.py", "x = 1\n", ["--html", "absent/page.html"], "a folder that exists"),
        ("s.py", "x = 1\n", ["--html", "-", "--json"], "name a file"),
        ("s.py", "x = 1\n", ["--target", "h100"], "is not a GPU"),
        ("k.ttir", "", [], "k.ttir:1: the file holds no kernel"),
        ("k.ttir", TTIR.replace("arith.addf", "arith.add"), [], "k.ttir:7:"),
        ("k.ttir", TTIR, ["--no-launch"], "are for a script"),
    ],
)
def test_bad_input_exits_2_and_harms_nothing(explain, file, text, flags, message):
    if text is not None:
        Path(file).write_text(text)
    status, out, err = explain(file, *flags)
    assert (status, out) == (2, "")
    assert message in err
    assert text is None or Path(file).read_text() == text
