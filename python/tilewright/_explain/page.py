"""Renders an explanation as one web page, with no script and nothing to fetch."""

from collections.abc import Sequence
from pathlib import Path

import jinja2
import markupsafe

from tilewright._explain import wording
from tilewright._explain.wording import Data


def _as_text(value: object) -> object:
    return value if isinstance(value, markupsafe.Markup) else wording.printable(str(value))


def render(title: str, kernels: Sequence[Data], script_error: str | None) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("page.html")
    return page.render(title=title, kernels=kernels, script_error=script_error, wording=wording)
