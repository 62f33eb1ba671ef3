"""Reports keep their numbers whole, and users' text as text."""

import csv
import io
import json
import math
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

import tilewright
from tilewright import _reports as reports
from tilewright._reports import Bars, Column, Lines, Report, Section, Series, Table

MARKUP = [
    "<script>document.title='run'</script>",
    '"><img src=x onerror=alert(1)>',
    "</text></svg><b>bold</b> &amp;",
    r"$\frac{1}{$ and $x_1$",
    "_hidden",
    "[red]{{ 7 * 7 }}[/]",
    "注意 é",
]
CONTROLS = "a\x1b[2J\x00\u202e\udc80\uffffb"


def report_of(names):
    series = [Series(name, [1.0] * len(names), [(0.9, 1.1)] * len(names)) for name in names]
    parts = [
        *names,
        Table(names, [names], flagged=[0]),
        Bars(names[0], names, series, names[0], reference=1),
        Lines(names[0], range(1, len(names) + 1), series, names[0], names[0], log_x=True, log_y=True),
    ]
    facts = {name: name for name in names}
    return Report(names[0], [Section(name, []) for name in names] + [Section("", parts)], facts, names, facts)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.texts.append(data.strip())


def check_page(text):
    page = Page(text)
    assert not {"script", "img", "b", "link"} & set(page.tags)
    assert page.tags.count("svg") == 2
    assert all(value.startswith("#") for name, value in page.attributes if name.endswith(("href", "src")))
    ids = [value for name, value in page.attributes if name == "id"]
    assert len(ids) == len(set(ids))
    for name in MARKUP:
        assert page.texts.count(name) >= 10, name


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    file = tmp_path_factory.mktemp("page") / "report.html"
    reports.save_html(file, report_of([*MARKUP, CONTROLS]))
    return file


def test_a_page_keeps_text_as_text(page):
    check_page(page.read_text())
    assert not set(page.read_text()) & set("\x1b\x00\u202e")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_builds_the_same_page(page, tmp_path):
    options = ["--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={tmp_path}"]
    command = ["chromium", *options, "--dump-dom", page.as_uri()]
    check_page(subprocess.run(command, capture_output=True, text=True, timeout=150, check=True).stdout)


def test_a_drawing_is_xml_whose_labels_are_text(tmp_path):
    names = [*MARKUP, CONTROLS]
    values = [None, math.nan, math.inf, 0, -1, 2, 3, 4]
    reports.save_svg(tmp_path / "a.svg", Bars("t", names, [Series("_first", values)]))
    texts = [e.text for e in ElementTree.parse(tmp_path / "a.svg").iter("{http://www.w3.org/2000/svg}text")]
    assert {*MARKUP, "_first"} <= set(texts)
    assert not {"nan", "inf"} & set(texts)


@pytest.mark.parametrize("plot", [Bars("t", [], []), Lines("t", [1], [Series("s", [None])], log_y=True)])
def test_a_plot_may_be_empty(plot, tmp_path):
    reports.save_svg(tmp_path / "a.svg", plot)
    assert ElementTree.parse(tmp_path / "a.svg").getroot().tag.endswith("svg")


def test_a_terminal_may_lack_a_character(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    reports.show(Report("é", []))
    assert sys.stdout.buffer.getvalue() == b"\\xe9\n"


def test_the_terminal_gets_no_markup_or_escape_sequence(capsys):
    reports.show(report_of([*MARKUP, CONTROLS]))
    printed = capsys.readouterr().out
    assert "\x1b" not in printed
    assert all(printed.count(name) >= 6 for name in MARKUP)


def test_csv_holds_no_formula_and_whole_numbers(tmp_path):
    formulas = ["=1+1", "+1", "-2+3", "@SUM(A1)", " =1", "\t=1", "\r=1", "\uff1d1", 'a;"=1', "a\n=1", "a\t=1"]
    rows = [[text, -0.123456789] for text in formulas] + [['a, "b" = -1', math.nan], [True, None]]
    reports.save_csv(tmp_path / "a.csv", Table(["=name", Column("x", ".1f")], rows), version=3)
    for delimiter in ";\t,":
        with open(tmp_path / "a.csv", newline="") as file:
            read = list(csv.reader(file, delimiter=delimiter))
        cells = [cell.strip(' \t"') for row in read for cell in row if cell != "-0.123456789"]
        assert not [cell for cell in cells if cell.startswith((*"=+-@\uff1d",))]
    assert read[:2] == [["'=name", "x", "format"], ["'=1+1", "-0.123456789", "3"]]
    assert read[-2:] == [['a, "b" = -1', "", "3"], ["true", "", "3"]]


def test_json_comes_back_as_it_went(tmp_path):
    reports.save_json(tmp_path / "a.json", "bench", 2, {"names": (*MARKUP, CONTROLS), "error": math.nan})
    expected = {"format": 2, "kind": "bench", "names": [*MARKUP, CONTROLS], "error": None}
    assert reports.load_json(tmp_path / "a.json", "bench", 2) == expected
    assert [file.name for file in tmp_path.iterdir()] == ["a.json"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (json.dumps({"format": 3, "kind": "bench"}).encode(), "has format 3"),
        (json.dumps({"format": 1, "kind": "study"}).encode(), "kind 'study'"),
        (b'{"format": 1,\n "cases": {', r"a\.json:2: not valid JSON"),
        (b"\xff\xfa\xfb", "not valid JSON"),
        (b"[1]", "no format version"),
        (b'{"format": "1"}', "no format version"),
    ],
)
def test_other_files_are_refused_by_name(data, message, tmp_path):
    (tmp_path / "a.json").write_bytes(data)
    with pytest.raises(tilewright.UserError, match=message):
        reports.load_json(tmp_path / "a.json", "bench", 2)


@pytest.mark.parametrize("name", ["", "missing/a.json"])
def test_a_bad_destination_is_named(name, tmp_path):
    with pytest.raises(tilewright.UserError, match="cannot write"):
        reports.check_writable(tmp_path / name)
    with pytest.raises(tilewright.UserError, match="cannot write"):
        reports.save_json(tmp_path / name, "bench", 1, {})


def test_a_column_with_nothing_in_it_is_left_out():
    columns = ["case", Column("a", group="µs"), Column("b", group="µs"), "remark"]
    table = Table(columns, [["x", 0, None, ""], ["y", None, math.nan, None]]).filled()
    assert (table.rows, table.groups()) == ([["x", 0], ["y", None]], [("", 1), ("µs", 1)])


def test_a_benchmark_on_a_cpu_has_no_ratio_to_a_vendor():
    from tilewright._bench import report
    from tilewright._bench.results import Point, Result, Row

    def texts(card):
        result = Result(card, {"add": Row("memory", {"vendor": Point(ms=1.0), "cpu": Point(ms=4.0)})})
        return repr(
            [
                report.report(result, "page"),
                report.chart(result),
                report.points_table(result, whole=True).rows,
            ]
        )

    assert "ratio to vendor" in texts("H100") and "0.25" in texts("H100")
    assert "ratio to vendor" not in texts("cpu") and "0.25" not in texts("cpu")
