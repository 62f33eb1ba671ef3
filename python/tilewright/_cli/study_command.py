"""Compare stock Triton, native and tileir: registers, spills, hints and operators, each with its evidence."""

import argparse
import contextlib
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tilewright import _settings
from tilewright._cli import output
from tilewright._errors import UserError
from tilewright._files import display
from tilewright._study import plan

_MOST_JOBS = 16


def _some_of(choices: Sequence[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if unknown := [name for name in text.split(",") if name not in choices]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(choices)}")
        return [name for name in choices if name in text.split(",")]

    return parse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        default=Path("tilewright-study"),
        metavar="FOLDER",
        help="for the points and the reports; a study that is in it resumes. Default: %(default)s",
    )
    parser.add_argument(
        "--tritonbench", type=Path, metavar="PATH", help="a checkout to take the operators from"
    )
    for name, choices in (("--backends", plan.BACKENDS), ("--steps", plan.STEPS)):
        described = f"some of {','.join(choices)}"
        parser.add_argument(name, type=_some_of(choices), default=choices, metavar="LIST", help=described)
    parser.add_argument("--static", action="store_true", help="compile and inspect, but launch nothing")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--restart", action="store_true", help="discard the folder's points first")
    mode.add_argument("--show", action="store_true", help="measure nothing: report on the folder's points")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="of the order of timing")
    parser.add_argument("--jobs", type=int, metavar="N", help="compilers to run at once; default: one a core")
    output.add_json_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    from tilewright import _reports
    from tilewright._study import findings, folder, report

    not_done = [] if arguments.show else _measure(arguments)
    journal = folder.journal_in(arguments.folder)
    journal.manifest()
    points = plan.points([plan.PROBE, *arguments.steps], arguments.backends)
    try:
        found = findings.of(journal, points, not_done)
        laid_out, sheet = report.report(found), report.sheet(found)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise UserError(f"{display(journal.path)} has a damaged record ({error!r}). Use --restart") from None
    stem = arguments.folder / "study"
    _reports.save_json(stem.with_suffix(".json"), "study", findings.FORMAT, found)
    _reports.save_csv(stem.with_suffix(".csv"), sheet, findings.FORMAT)
    _reports.save_html(stem.with_suffix(".html"), laid_out)
    if arguments.json:
        output.print_json({"format": findings.FORMAT, "kind": "study", **_reports.plain(found)})
    else:
        _reports.show(laid_out)
        print(f"Reports: {display(stem)}.html, .json and .csv")
    is_whole = not {findings.EXCLUDED, findings.UNFINISHED} & set(found["counts"])
    return output.SUCCESS if is_whole else output.FAILED


def _measure(arguments: argparse.Namespace) -> list[str]:
    """Gives what could not be done."""
    from tilewright import _ncu
    from tilewright._provenance.manifest import manifest
    from tilewright._study import folder
    from tilewright._study.runner import Runner
    from tilewright._tileir import assembler

    started, not_done = time.monotonic(), []

    def say(news: str) -> None:
        print(f"{time.monotonic() - started:4.0f} s  {news}", file=sys.stderr, flush=True)

    checkout = _checkout(arguments.tritonbench)
    if arguments.jobs is not None and arguments.jobs < 1:
        raise UserError(f"--jobs must be at least 1, not {arguments.jobs}")
    if "tileir" in arguments.backends and not (os.environ.get("TILEWRIGHT_TILE_STORE") or assembler.find()):
        if list(arguments.backends) == ["tileir"]:
            assembler.require()
        arguments.backends = [name for name in arguments.backends if name != "tileir"]
        not_done.append("tileir is left out: there is no tileiras, and no TILEWRIGHT_TILE_STORE")
    points = plan.points([plan.PROBE, *arguments.steps], arguments.backends)
    card, ncu = _card(), _ncu.find()
    environment = folder.environment(arguments.folder)
    conditions = manifest(environment, {"tritonbench": checkout} if checkout else {})

    with _terminating_as_ctrl_c(), folder.claim(arguments.folder, conditions, arguments.restart) as journal:
        runner = Runner(journal, environment, checkout, arguments.seed, say)
        jobs = arguments.jobs or min(len(os.sched_getaffinity(0)), _MOST_JOBS)
        runner.compile(points, jobs, card or f"sm_{_settings.target()}")
        if arguments.static or not card:
            why = "--static was given" if arguments.static else "there is no GPU"
            return [*not_done, f"Nothing was launched, checked, timed or profiled: {why}"]
        try:
            runner.probe(points, ncu or _ncu.require())
        except UserError as error:
            ncu = None
            not_done.append(f"Nothing was profiled: {error}")
        runner.time(points)
        if ncu:
            runner.profile(points, ncu)
    say("done")
    return not_done


@contextlib.contextmanager
def _terminating_as_ctrl_c() -> Iterator[None]:
    """So that the workers end too."""
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


def _checkout(path: Path | None) -> str | None:
    if path and not (path / "tritonbench/operators").is_dir():
        raise UserError(f"{display(path)} is not a checkout of TritonBench: it has no tritonbench/operators")
    return str(path.absolute()) if path else None


def _card() -> str | None:
    import torch

    return "sm_{}{}".format(*torch.cuda.get_device_capability()) if torch.cuda.is_available() else None
