"""Writes the manual's tables and plots from the raw results in benchmarks/results.

python benchmarks/figures.py                                 writes them again
python benchmarks/figures.py --check                         exits 1 if one disagrees with the results
python benchmarks/figures.py yardstick=FILE serving=FILE     first takes in new runs of these suites

In a page, what stands between `<!-- figures: NAME -->` and `<!-- /figures -->` is generated.
"""

import argparse
import hashlib
import json
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import figure_tables

from tilewright._errors import UserError
from tilewright._files import read_bytes
from tilewright._reports import load_json, plots, save_json

ROOT = Path(__file__).parents[1]
FORMAT = 1
BLOCK = re.compile(r"(<!-- figures: (\w+) -->\n).*?(<!-- /figures -->)", re.DOTALL)

Data = dict[str, Any]


def timed_cases(run: Data) -> Data:
    """Only named fields are kept, so nothing of the machine that ran it is."""
    fields = ("group", "flops", "bytes", "ms", "config")
    cases = {name: {key: case[key] for key in fields if key in case} for name, case in run["cases"].items()}
    wrong = [name for name, case in run["cases"].items() if not case.get("ok", True)]
    return {"card": run["card"], "failed": sorted({*run["failed"], *wrong}), "cases": cases}


def training_cases(run: Data) -> Data:
    """A pair is stock's and Tilewright's. A kernel is its name, its launches, and two total times."""
    native = {name: case for name, case in run["cases"].items() if "@" not in name}
    failed = [name for name, case in native.items() if any(case.get("error", ())) or "kernels" not in case]
    cases = {
        name: {key: case[key] for key in ("step_ms", "gpu_us", "triton_us", "difference") if key in case}
        | {"kernels": [kernel[:4] for kernel in case["kernels"]]}
        for name, case in native.items()
        if name not in failed
    }
    [card] = {case["device"] for case in native.values()}
    return {"card": f"NVIDIA {card}", "failed": failed, "cases": cases}


def advice_cases(run: Data) -> Data:
    return {
        "card": run["card"],
        "failed": run["failed"],
        "cases": run["remedies"],
        "best_configs": run["best_configs"],
    }


SUITES: dict[str, Callable[[Data], Data]] = {
    **dict.fromkeys(("yardstick", "first_drafts", "serving", "cliffs"), timed_cases),
    "training": training_cases,
    "advice": advice_cases,
}


def stored(root: Path, suite: str) -> Path:
    return root / "benchmarks" / "results" / f"{suite}.json"


def read_run(argument: str) -> tuple[str, Data]:
    suite, _, file = argument.partition("=")
    if suite not in SUITES or not file:
        raise UserError(f"write {argument!r} as SUITE=FILE, with one of: {', '.join(SUITES)}")
    try:
        run = SUITES[suite](json.loads(read_bytes(file)))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{file} is not a run of {suite}: {error!r}") from None
    if not run["cases"] or run["card"] == "cpu":
        raise UserError(f"{file} has no case that was timed on a GPU")
    return suite, run


def changes(root: Path, results: dict[str, Data]) -> Iterator[tuple[Path, str]]:
    """Each page and plot that disagrees with the results, and what it should hold."""
    for page in [root / "README.md", *sorted(root.glob("docs/*.md"))]:
        text = page.read_text(encoding="utf-8")
        wanted = BLOCK.sub(lambda m: f"{m[1]}{figure_tables.BLOCKS[m[2]](results)}\n{m[3]}", text)
        if wanted != text:
            yield page, wanted
    for name, make in figure_tables.PLOTS.items():
        # Each release of matplotlib draws other bytes, so a plot is known by its data.
        plot, file = make(results), root / "docs" / name
        mark = f"<!-- data {hashlib.sha256(repr(plot).encode()).hexdigest()} -->\n"
        if not file.exists() or not file.read_text(encoding="utf-8").endswith(mark):
            yield file, plots.svg(plot) + mark


def update(root: Path, runs: list[str], commit: str | None, note: str, only_check: bool) -> list[Path]:
    """Gives the files that disagreed. Nothing is written unless all of it can be."""
    taken = dict(map(read_run, runs))
    if taken and commit is None:
        commit = subprocess.check_output(
            ["git", "rev-parse", "--short=7", "HEAD"], cwd=root, text=True
        ).strip()
    taken = {suite: {"commit": commit, "note": note, **run} for suite, run in taken.items()}
    results = {
        suite: taken.get(suite) or load_json(stored(root, suite), suite, FORMAT)
        for suite in [*SUITES, "block_shapes"]
    }
    changed = dict(changes(root, results))
    if not only_check:
        for suite, result in taken.items():
            save_json(stored(root, suite), suite, FORMAT, result)
        for file, text in changed.items():
            file.write_text(text, encoding="utf-8")
    return list(changed)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", nargs="*", metavar="SUITE=FILE", help=", ".join(SUITES))
    parser.add_argument("--commit", help="the code that ran. Default: HEAD")
    parser.add_argument("--note", default="", help="a sentence on these runs, to stand under their tables")
    parser.add_argument("--check", action="store_true", help="write nothing")
    arguments = parser.parse_args()
    try:
        changed = update(ROOT, arguments.runs, arguments.commit, arguments.note, arguments.check)
    except UserError as error:
        parser.error(str(error))
    for file in changed:
        print(file.relative_to(ROOT), "disagrees with the results" if arguments.check else "is written")
    return 1 if changed and arguments.check else 0


if __name__ == "__main__":
    sys.exit(main())
