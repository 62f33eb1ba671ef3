"""Renders a report as one web page, with no script and nothing to fetch."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from tilewright._explain.wording import printable
from tilewright._reports.model import Report, Table
from tilewright._reports.plots import svg
from tilewright._reports.stored import save_text


def _flat(facts: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in facts.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", "none" if value is None else value


def save_html(path: Path | str, report: Report) -> None:
    import jinja2
    from markupsafe import Markup

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(str(value)),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["table"] = lambda part: isinstance(part, Table)
    page = environment.get_template("page.html").render(
        report=report,
        manifest=list(_flat(report.manifest)),
        draw=lambda plot, *place: Markup(svg(plot, str(place))),
    )
    save_text(path, page)
