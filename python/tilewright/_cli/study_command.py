"""Compare stock Triton, native and tileir on your kernels or its own: time, registers, spills and hints."""

import argparse
import contextlib
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tilewright import _settings
from tilewright._cli import output
from tilewright._errors import UserError
from tilewright._files import display
from tilewright._study import plan

if TYPE_CHECKING:
    from tilewright._reports import Report

_FOLDER = "tilewright-study"
_MOST_JOBS = 16


def _some_of(choices: Sequence[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if unknown := [name for name in text.split(",") if name not in choices]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(choices)}")
        return [name for name in choices if name in text.split(",")]

    return parse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "first",
        nargs="?",
        type=Path,
        default=Path(_FOLDER),
        metavar="FILE.py|FOLDER",
        help="a script whose kernels to study, or the folder for the points and the reports, in which a "
        "study resumes. Default: %(default)s",
    )
    parser.add_argument(
        "more",
        nargs="*",
        type=Path,
        metavar="FOLDER",
        help="after a script, its folder; with --show, studies whose metrics to put beside the first's",
    )
    parser.add_argument("--target", metavar="GPU", help="default: the card, or TILEWRIGHT_TARGET, or sm_90")
    parser.add_argument(
        "--tritonbench", type=Path, metavar="PATH", help="a checkout to take the operators from"
    )
    for name, choices in (("--backends", plan.BACKENDS), ("--steps", plan.STEPS)):
        parser.add_argument(name, type=_some_of(choices), metavar="LIST", help=f"some of {','.join(choices)}")
    parser.add_argument("--static", action="store_true", help="compile and inspect, but time nothing")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--restart", action="store_true", help="discard the folder's points first")
    mode.add_argument("--show", action="store_true", help="measure nothing: report on the folder's points")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="of the order of timing")
    parser.add_argument("--jobs", type=int, metavar="N", help="compilers to run at once; default: one a core")
    parser.add_argument("--html", type=Path, metavar="PAGE", help="also write what is printed as a web page")
    output.add_json_argument(parser)
    parser.add_argument(
        "--args", nargs=argparse.REMAINDER, default=[], help="all the rest goes to the script"
    )


def run(arguments: argparse.Namespace) -> int:
    from tilewright import _reports
    from tilewright._study import findings, folder, matrices, report

    script, (place, *others) = _places(arguments)
    if arguments.html:
        _reports.check_writable(arguments.html)
    if others:
        studies = matrices.of([place, *others])
        _present(arguments, "study matrices", {"studies": studies}, matrices.report(studies))
        return output.SUCCESS

    not_done = folder.not_done(place) if arguments.show else _measure(arguments, script, place)
    journal = folder.journal_in(place)
    with journal.naming_damage():
        # The stored reports hold every point, whatever was asked for this time.
        begun = findings.points_of(journal)
        steps = arguments.steps or {point.case.step for point in begun}
        backends = arguments.backends or {point.backend for point in begun}
        asked = plan.points([plan.PROBE, *steps], backends, findings.kernels_of(journal))
        shown = asked if arguments.steps and arguments.backends else [p for p in asked if p in begun]
        found = findings.of(journal, shown or asked, not_done)
        laid_out = report.report(found)
        folder.save_reports(place, findings.of(journal, begun, not_done), keep=arguments.show)
    _present(arguments, "study", found, laid_out)
    if not arguments.json:
        print(f"Reports: {display(place / 'study')}.html, .json and .csv")
    is_whole = not {findings.EXCLUDED, findings.UNFINISHED} & set(found["counts"])
    return (
        output.SUCCESS
        if is_whole and not found["manifest"].get("script", {}).get("problems")
        else output.FAILED
    )


def _places(arguments: argparse.Namespace) -> tuple[Path | None, list[Path]]:
    """The script, if any, and the folders."""
    first, script, folders = arguments.first, None, [arguments.first, *arguments.more]
    if first.suffix.lower() == ".py" and not first.is_dir():
        script, folders = first, arguments.more or [Path(f"{_FOLDER}-{first.stem}")]
        if not (arguments.show or script.is_file()):
            raise UserError(f"cannot read {display(script)}: there is no such file")
    if len(folders) > 1 and not arguments.show:
        raise UserError("a study has one folder. Only --show takes several")
    if not (script or arguments.show) and (arguments.args or plan.KERNELS in (arguments.steps or ())):
        raise UserError("--args and the step `kernels` are for a script, whose name must end in .py")
    return script, folders


def _present(arguments: argparse.Namespace, kind: str, found: Mapping[str, Any], laid_out: "Report") -> None:
    from tilewright import _reports
    from tilewright._study.findings import FORMAT

    if arguments.html:
        _reports.save_html(arguments.html, laid_out)
    if arguments.json:
        output.print_json({"format": FORMAT, "kind": kind, **_reports.plain(found)})
    else:
        _reports.show(laid_out)


def _backends(asked: Sequence[str], not_done: list[str]) -> Sequence[str]:
    from tilewright._tileir import assembler

    if "tileir" not in asked or os.environ.get("TILEWRIGHT_TILE_STORE") or assembler.find():
        return asked
    if list(asked) == ["tileir"]:
        assembler.require()
    not_done.append("tileir is left out: there is no tileiras, and no TILEWRIGHT_TILE_STORE")
    return [name for name in asked if name != "tileir"]


def _measure(arguments: argparse.Namespace, script: Path | None, place: Path) -> list[str]:
    """Gives what could not be done, and leaves in `arguments` the steps and backends that it took."""
    from tilewright import _ncu
    from tilewright._provenance.manifest import manifest
    from tilewright._study import folder
    from tilewright._study.runner import NO_CARD, Runner

    started, not_done = time.monotonic(), list[str]()

    def say(news: str) -> None:
        print(f"{time.monotonic() - started:4.0f} s  {news}", file=sys.stderr, flush=True)

    checkout = _checkout(arguments.tritonbench)
    if arguments.jobs is not None and arguments.jobs < 1:
        raise UserError(f"--jobs must be at least 1, not {arguments.jobs}")
    arguments.backends = _backends(arguments.backends or plan.BACKENDS, not_done)
    arguments.steps = [plan.KERNELS, *(arguments.steps or ())] if script else arguments.steps or plan.BUILT_IN
    card, ncu = _card(), _ncu.find()
    target = _target(arguments.target, card)
    environment = folder.environment(place)
    conditions = manifest(environment, {"tritonbench": checkout} if checkout else {}) | {"target": target}
    environment |= {"TILEWRIGHT_TARGET": target, **({} if card == target else NO_CARD)}
    command = [str(script.absolute()), *arguments.args] if script else []
    runner = Runner(folder.journal_in(place), environment, checkout, arguments.seed, say, command)

    with _terminating_as_ctrl_c():
        kernels, problems = runner.list_kernels() if script else ([], [])
        if script:
            if not kernels:
                raise UserError(problems[-1] if problems else f"{display(script)} launched no Triton kernel")
            conditions["script"] = {"file": script.name, "kernels": kernels, "problems": problems}
            not_done += problems
        points = plan.points([plan.PROBE, *arguments.steps], arguments.backends, kernels)
        with folder.claim(place, conditions, arguments.restart):
            jobs = arguments.jobs or min(len(os.sched_getaffinity(0)), _MOST_JOBS)
            if arguments.static or card != target:
                runner.compile(
                    [point for point in points if not script or point.case.step != plan.PROBE], jobs
                )
                lack = f"the card is {card}, not {target}" if card else "there is no GPU"
                why = "--static was given" if arguments.static else lack
                return [*not_done, f"No point was launched, checked, timed or profiled: {why}"]
            runner.compile(points, jobs)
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


def _target(given: str | None, card: str | None) -> str:
    if given is None:
        return card or f"sm_{_settings.target()}"
    return f"sm_{_settings.parse_target(given, '--target')}"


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
