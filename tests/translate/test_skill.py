"""The skill's tables are the translator's, and its examples are right."""

import re

import pytest
from translate_support import EXAMPLES, GENERATOR, SKILL


def test_the_generated_files_are_current():
    for path, text in GENERATOR["generated_files"]().items():
        assert path.read_text() == text, f"run python {SKILL / 'generate.py'}"


@pytest.mark.parametrize("example", ["add", "matmul", "softmax"])
def test_an_example_agrees_with_its_original(command, example):
    status, printed = command("validate", EXAMPLES / f"{example}.jl", "--against", EXAMPLES / f"{example}.py")
    assert (status, printed.splitlines()[-1]) == (0, "kernels: 1, errors: 0, warnings: 0")
    assert "(float32 ragged, float16 ragged, bfloat16 ragged)" in printed


def test_every_link_leads_to_a_file():
    links = [
        page.parent / link
        for page in SKILL.rglob("*.md")
        for link in re.findall(r"\]\((\S+\.\w+)\)", page.read_text())
    ]
    assert len(links) > 5
    assert [link for link in links if not link.is_file()] == []
