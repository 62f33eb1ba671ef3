"""Run a program with empty caches, and report what each of its kernels ran as."""

import argparse
import sys
from pathlib import Path

from tilewright._cli import output
from tilewright._errors import UserError
from tilewright._files import display
from tilewright._provenance import log


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- CMD...\n       %(prog)s [options] --log FILE"
    parser.add_argument(
        "--require",
        metavar="KIND",
        action="append",
        default=[],
        help=f"fail unless every launch provably ran as one of these, joined by commas: {', '.join(log.RAN)}",
    )
    parser.add_argument("--ncu", action="store_true", help="ask Nsight Compute as a second witness")
    parser.add_argument("--out", metavar="FOLDER", help="a new folder for the log, caches and reports")
    parser.add_argument("--log", metavar="FILE", help="summarize this launch log, and run nothing")
    parser.add_argument("--csv", metavar="FILE", help="also write the table of kernels here")
    parser.add_argument("--html", metavar="FILE", help="also write a web page here")
    output.add_json_argument(parser)
    parser.add_argument(
        "command", metavar="CMD", nargs=argparse.REMAINDER, help="the program and its arguments"
    )


def run(arguments: argparse.Namespace) -> int:
    from tilewright import _reports
    from tilewright._provenance import record, report

    required = sorted(log.requirement(name for names in arguments.require for name in names.split(",")))
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if bool(command) == (arguments.log is not None):
        raise UserError(
            "give either a program to run, as in `tilewright record -- python train.py`, or --log"
        )
    if not command and (arguments.ncu or arguments.out):
        raise UserError("--ncu and --out need a program to run. --log only reads")
    for file in filter(None, (arguments.csv, arguments.html)):
        _reports.check_writable(file)
        if arguments.log and Path(file).resolve() == Path(arguments.log).resolve():
            raise UserError(f"{display(file)} is the log, and would be overwritten")

    if command:
        prints_to = sys.stderr.fileno() if arguments.json else None
        result = record.of_program(command, required, arguments.out, arguments.ncu, prints_to)
    else:
        result = record.of_log(arguments.log, required)

    if arguments.csv:
        _reports.save_csv(arguments.csv, report.sheet_of(result), record.FORMAT)
    if arguments.html:
        _reports.save_html(arguments.html, report.report_of(result))
    if arguments.json:
        output.print_json({"format": record.FORMAT, "kind": "record", **result})
    else:
        _reports.show(report.report_of(result))
        if command:
            print(f"The log, the manifest and the binaries are in {display(result['folder'])}")
    return output.SUCCESS if result["passed"] else output.FAILED
