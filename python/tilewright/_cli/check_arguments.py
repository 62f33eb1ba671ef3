"""What `translate` and `validate` share: their options, and how a check is reported."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from tilewright._cli import output

if TYPE_CHECKING:
    from tilewright._translate.check import Report
    from tilewright._translate.signatures import Signatures


def add_check_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--signature",
        action="append",
        default=[],
        metavar="TEXT",
        help="as in 'A=float16[:, :], n=100', or for one kernel 'NAME(A=...)'; may be repeated",
    )
    parser.add_argument(
        "--run",
        dest="script",
        type=Path,
        metavar="SCRIPT.py",
        help="take signatures from this script's launches",
    )
    parser.add_argument(
        "--seed", type=int, default=0, help="of a check's arguments and mutations (default: 0)"
    )
    output.add_json_argument(parser)


def signatures_of(arguments: argparse.Namespace) -> "Signatures":
    from tilewright._translate.signatures import Signatures

    signatures = Signatures(arguments.signature)
    if arguments.script:
        from tilewright._translate.record import recorded_signatures

        for text in recorded_signatures(arguments.script):
            signatures.add(text, must_be_used=False)
    return signatures


def summary_of(report: "Report") -> str:
    if report.status == "unchecked":
        return f"could not be checked: {report.reason}"
    if report.status == "failed":
        arguments = f"\n    with {report.cases[-1]}" if report.cases else ""
        return f"differs from the Python kernel, through {report.front_end}: {report.reason}{arguments}"
    kinds = dict.fromkeys(
        f"{case.style.floats} {'ragged' if case.style.sizes == 'ragged' else 'even'}" for case in report.cases
    )
    return (
        f"agrees with the Python kernel on {len(report.cases)} launches ({', '.join(kinds)}), through "
        f"{report.front_end}; changing {report.mutation} does not"
    )
