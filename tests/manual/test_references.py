"""What the manual points at, or quotes, is there."""

import json
import re

import pytest
from pages import PAGES, ROOT, anchors, blocks, code_spans, links

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@each_page
def test_links_resolve(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [link for link in links(page) if "://" not in link and not resolves(link)] == []


@each_page
def test_named_files_exist(page):
    paths = [
        span for span in code_spans(page) if re.fullmatch(r"(src|tests|benchmarks|skills)/[\w./-]*", span)
    ]
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_readme_leads_to_every_page():
    assert {f"docs/{page.name}" for page in PAGES[1:]} - set(links(PAGES[0])) == set()


def blocks_in(language):
    found = [block for block in blocks(*PAGES) if block.language == language]
    return pytest.mark.parametrize("block", found, ids=lambda block: block.place)


@blocks_in("cpp")
def test_a_quotation_is_in_its_file(block):
    """The first line names the file, and `...` stands for lines that are left out."""
    first, _, quotation = block.text.partition("\n")
    rest = " ".join((ROOT / first.removeprefix("// ")).read_text(encoding="utf-8").split())
    for part in re.split(r"^ *\.\.\.$", quotation, flags=re.MULTILINE):
        _, found, rest = rest.partition(" ".join(part.split()))
        assert found, part


@blocks_in("json")
def test_json_is_well_formed_and_has_a_version(block):
    assert "format" in json.loads(block.text)
