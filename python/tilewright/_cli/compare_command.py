"""Run a program on stock Triton and on Tilewright, and compare the time of each kernel."""

import argparse

from tilewright import _settings
from tilewright._cli import output
from tilewright._errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- CMD..."
    parser.add_argument("--backend", choices=("native", "tileir"), default="native", help="default: native")
    output.add_json_argument(parser)
    parser.add_argument(
        "command",
        metavar="CMD",
        nargs=argparse.REMAINDER,
        help="the program and its arguments. It runs twice",
    )


def run(arguments: argparse.Namespace) -> int:
    from tilewright import _reports
    from tilewright._compare import report, runs
    from tilewright._plugin.selection import has_gpu

    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not command:
        raise UserError("give a program to run, as in `tilewright compare -- python train.py`")
    if not has_gpu():
        raise UserError(
            "compare needs a GPU, and torch sees none. `tilewright explain` predicts times without one"
        )
    stock, ours = (runs.run(command, backend) for backend in (_settings.STOCK, arguments.backend))
    result = {"command": command, "backend": arguments.backend, **runs.side_by_side(stock, ours)}
    if arguments.json:
        output.print_json(result)
    else:
        _reports.show(report.report_of(result))
    return output.SUCCESS
