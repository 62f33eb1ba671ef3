"""The manual's pages, parsed."""

import dataclasses
import re
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@dataclasses.dataclass(frozen=True)
class Block:
    language: str
    text: str
    place: str

    def commands(self):
        """Of a shell block, without comments. An indented line or a `done` continues a command."""
        text = re.sub(r" +# .*", "", self.text).strip()
        if self.language == "console":
            return re.findall(r"^\$ (.*)", text, re.MULTILINE)
        return re.split(r"\n(?! |done)", text) if self.language == "sh" else []


def _tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(*pages):
    return [
        Block(token.info, token.content, f"{page.relative_to(ROOT)}:{token.map[0] + 1}")
        for page in pages
        for token in _tokens(page)
        if token.type == "fence"
    ]


def _inline(page, kind):
    return [child for token in _tokens(page) for child in token.children or () if child.type == kind]


def links(page):
    return [token.attrs["href"] for token in _inline(page, "link_open")]


def code_spans(page):
    return [token.content for token in _inline(page, "code_inline")]


def anchors(page):
    """As GitHub makes them of the headings."""
    tokens = _tokens(page)
    titles = [tokens[i + 1].content for i, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}
