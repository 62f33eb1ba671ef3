"""Check and time kernels on each backend, beside the vendor's library and hand-written code."""

import argparse
import contextlib
import dataclasses
import json
import os
import re
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from tilewright import _settings
from tilewright._bench.suites import SUITES, select
from tilewright._cli.output import FAILED, SUCCESS, add_json_argument, print_json
from tilewright._errors import UserError

if TYPE_CHECKING:
    from tilewright._bench.results import Result
    from tilewright._bench.workload import Case
    from tilewright._reports import Bars, Report, Table

_SECONDS_BETWEEN_SAVES = 3


def _names(text: str) -> list[str]:
    return list(dict.fromkeys(name.strip() for name in text.split(",")))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "sources",
        nargs="*",
        metavar="SUITE|FILE.py",
        help=f"{SUITES[0]} (default), {', '.join(SUITES[1:])} or your workloads",
    )
    add("--backends", type=_names, metavar="A,B", help="default: triton,native, or cpu without a GPU")
    add("--rivals", type=_names, metavar="A,B", help="of vendor, cuda and optimized, or none; default: all")
    add("--only", default="", metavar="REGEX", help="the cases whose name has a match, or a group")
    add("--small", action="store_true", help="small sizes, which cpu and sim always get")
    add("--check-only", action="store_true", help="no timing")
    add(
        "--rounds",
        type=int,
        default=12,
        metavar="N",
        help="turns of 6 launches for each column (default: 12)",
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--list", action="store_true", help="only list the cases")
    mode.add_argument("--show", metavar="RESULT", help="report a saved result")
    mode.add_argument("--compare", nargs=2, metavar=("OLD", "NEW"), help="compare two saved results")
    add(
        "--threshold",
        type=float,
        default=3,
        metavar="PERCENT",
        help="the least change that counts (default: 3)",
    )
    add("--brief", action="store_true", help="print only the ratios")
    add("-o", "--output", metavar="FILE", help="save the result as JSON, also during the run")
    add("--csv", metavar="FILE", help="write a line for each point")
    add("--html", metavar="FILE", help="write a page with plots")
    add("--svg", metavar="FILE", help="write one chart of all cases")
    add_json_argument(parser)


def run(options: argparse.Namespace) -> int:
    _check(options)
    if options.compare:
        return _compare(options)
    if options.list:
        return _list(options)
    from tilewright._bench import report

    result = _saved(options.show, options) if options.show else _measure(options)
    _publish(
        options,
        result.as_json(),
        lambda detail: report.report(result, detail),
        lambda: report.points_table(result, whole=True),
        lambda: report.chart(result),
    )
    return FAILED if result.excluded() or result.pending else SUCCESS


def _check(options: argparse.Namespace) -> None:
    from tilewright._bench.results import RIVALS
    from tilewright._reports import check_writable

    try:
        re.compile(options.only)
    except re.error as error:
        raise UserError(f"--only: {options.only!r} is not a regular expression: {error}") from None
    if options.rounds < 1:
        raise UserError("--rounds must be at least 1. Use --check-only for no timing")
    if not 0 <= options.threshold < 100:
        raise UserError("--threshold must be a percentage from 0 to 100")
    if options.sources and (options.show or options.compare):
        raise UserError("--show and --compare read results, and take no suite or workload file")
    options.rivals = (
        RIVALS if options.rivals is None else [] if options.rivals == ["none"] else options.rivals
    )
    if unknown := [name for name in options.rivals if name not in RIVALS]:
        raise UserError(f"--rivals: there is no rival {unknown[0]!r}. Use {', '.join(RIVALS)} or none")
    for name in options.backends or ():
        _settings.check_backend(name, "--backends")
    used = {
        os.path.realpath(file) for file in (*options.sources, *(options.compare or ()), options.show) if file
    }
    for file in filter(None, (options.output, options.csv, options.html, options.svg)):
        check_writable(file)
        if os.path.realpath(file) in used:
            raise UserError(f"{file} is named twice, and would be overwritten")
        used.add(os.path.realpath(file))


def _chosen(cases: Mapping[str, Sequence[Any]], pattern: str) -> list[str]:
    names = select(cases, pattern)
    if not names:
        raise UserError(
            f"--only: no case or group matches {pattern!r}" if cases else "the result has no cases"
        )
    return names


def _cases(options: argparse.Namespace) -> dict[str, "Case"]:
    from tilewright._bench.workload_files import cases_of

    with contextlib.redirect_stdout(sys.stderr):  # A workload file may print.
        cases = cases_of(options.sources or SUITES[:1])
    return {name: cases[name] for name in _chosen(cases, options.only)}


def _list(options: argparse.Namespace) -> int:
    from tilewright import _reports

    rows = [[name, case.group, case.arguments(options.small)] for name, case in _cases(options).items()]
    columns = ["case", "group", "size"]
    if options.json:
        print_json({"cases": _reports.plain([dict(zip(columns, row, strict=True)) for row in rows])})
    else:
        table = _reports.Table(columns, [[str(cell) for cell in row] for row in rows])
        _reports.show(_reports.Report("Benchmarks", [_reports.Section("Cases", [table])]))
    return SUCCESS


def _backends(options: argparse.Namespace) -> Sequence[str]:
    import torch

    has_gpu = torch.cuda.device_count() > 0  # Unlike is_available, it leaves the process fit to fork.
    backends: list[str] = options.backends or ([_settings.STOCK, "native"] if has_gpu else ["cpu"])
    on_gpu = [name for name in backends if name not in _settings.HOST_BACKENDS]
    if on_gpu and not has_gpu:
        raise UserError(f"--backends: {on_gpu[0]} needs a GPU, and there is none. Use cpu or sim")
    if on_gpu and on_gpu != backends:
        raise UserError(f"--backends: cpu and sim cannot be in one run with {on_gpu[0]}, which is on the GPU")
    return backends


def _measure(options: argparse.Namespace) -> "Result":
    import torch

    from tilewright._bench import results, runner
    from tilewright._bench.precompile import Precompiler

    backends, cases = _backends(options), _cases(options)
    is_timed = not options.check_only and "sim" not in backends
    plan = runner.Plan(backends, options.rivals, options.small, options.rounds if is_timed else 0)
    if plan.device == "cpu":
        plan = dataclasses.replace(plan, small=True)
    with contextlib.ExitStack() as stack:
        # A user's kernel may be autotuned, and would then choose among launches that never ran.
        can_fork = plan.device == "cuda" and not torch.cuda.is_initialized()
        precompiler = (
            stack.enter_context(Precompiler()) if can_fork and set(options.sources) <= set(SUITES) else None
        )
        stack.enter_context(contextlib.redirect_stdout(sys.stderr))
        stack.callback(
            signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler)
        )
        run = runner.Run(cases, plan, precompiler)
        if plan.device == "cpu":
            what = "Times are the CPU's, and say nothing of a GPU's" if is_timed else "Nothing was timed"
            run.result.notes.append(f"{what}. The cases ran at their small sizes.")
        can_rewrite = options.output and (
            os.path.isfile(options.output) or not os.path.exists(options.output)
        )
        saved_at = time.monotonic()
        show_progress = stack.enter_context(_progress(len(cases)))
        with contextlib.suppress(KeyboardInterrupt):  # The finished cases are still reported.
            show_progress(run.result.pending)
            for _ in run:
                show_progress(run.result.pending)
                if can_rewrite and time.monotonic() > saved_at + _SECONDS_BETWEEN_SAVES:
                    results.save(options.output, run.result)
                    saved_at = time.monotonic()
    if not run.result.cases:
        raise KeyboardInterrupt
    return run.result


@contextlib.contextmanager
def _progress(total: int) -> Iterator[Callable[[Sequence[str]], None]]:
    """Gives a function that takes the cases still to come. Without a terminal it prints a line each."""
    from rich import progress
    from rich.console import Console

    from tilewright._explain.wording import printable

    console = Console(stderr=True)
    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn())
    text = progress.TextColumn("{task.description}", markup=False)
    # No thread redraws it, since that would take the interpreter from the timed launches.
    bar = progress.Progress(
        *columns, text, console=console, transient=True, auto_refresh=False, disable=not console.is_terminal
    )
    task = bar.add_task("", total=total)

    def update(pending: Sequence[str]) -> None:
        done, name = total - len(pending), printable(pending[0]) if pending else ""
        bar.update(task, completed=done, description=name, refresh=True)
        if pending and bar.disable:
            print(
                f"[{done + 1}/{total}] {name}, at {bar.tasks[0].elapsed:.1f} s", file=sys.stderr, flush=True
            )

    with contextlib.nullcontext() if bar.disable else bar:
        yield update


def _saved(file: str, options: argparse.Namespace) -> "Result":
    """With only the cases and columns that the options choose."""
    from tilewright._bench import results

    result = results.load(file)
    for row in result.cases.values():
        row.points = {
            column: point
            for column, point in row.points.items()
            if column in (options.rivals if column in results.RIVALS else options.backends or [column])
        }
    groups = {name: [row.group] for name, row in result.cases.items() if row.points}
    result.cases = {name: result.cases[name] for name in _chosen(groups, options.only)}
    return result


def _compare(options: argparse.Namespace) -> int:
    from tilewright._bench.compare import Comparison

    old, new = (_saved(file, options) for file in options.compare)
    comparison = Comparison(old, new, options.threshold / 100)
    _publish(options, comparison.as_json(), lambda _: comparison.report(), comparison.table, comparison.chart)
    return FAILED if comparison.failed else SUCCESS


def _publish(
    options: argparse.Namespace,
    contents: dict[str, Any],
    report: Callable[[Literal["page", "terminal", "brief"]], "Report"],
    table: Callable[[], "Table"],
    chart: Callable[[], "Bars"],
) -> None:
    from tilewright import _reports

    if options.output:
        _reports.save_json(options.output, contents["kind"], contents["format"], contents)
    if options.csv:
        _reports.save_csv(options.csv, table())
    if options.html:
        _reports.save_html(options.html, report("page"))
    if options.svg:
        _reports.save_svg(options.svg, chart())
    if options.json:
        print(json.dumps(contents, indent=2))
    else:
        _reports.show(report("brief" if options.brief else "terminal"))
