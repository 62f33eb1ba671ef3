"""Check the kernels of a cuTile.jl file, alone or against their Python originals."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from tilewright._cli import output
from tilewright._cli.check_arguments import add_check_arguments, signatures_of, summary_of
from tilewright._errors import UserError
from tilewright._files import display

if TYPE_CHECKING:
    from tilewright._translate.check import Report
    from tilewright._translate.julia import JuliaFile
    from tilewright._translate.signatures import Signatures


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE.jl")
    parser.add_argument(
        "--against", type=Path, metavar="FILE.py", help="run both versions on the CPU and compare them"
    )
    parser.add_argument(
        "--axes",
        choices=["reversed", "same"],
        default="reversed",
        help="whether a Python (M, K) array is (K, M) in the Julia kernels, or (M, K) (default: reversed)",
    )
    add_check_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from tilewright._translate.files import read_source
    from tilewright._translate.julia import JuliaFile

    julia = JuliaFile(read_source(arguments.file), display(arguments.file))
    if not julia.kernels:
        raise UserError(f"{julia.name}:1: the file has no cuTile kernel")
    signatures = signatures_of(arguments)
    found = [
        diagnostic
        for name, (_, parameters) in julia.kernels.items()
        for diagnostic in julia.validate(name, signatures.of(name, parameters).arguments)
    ]
    reports = _compare(julia, signatures, arguments) if arguments.against else {}
    signatures.check_all_used()
    found += [report.diagnostic for report in reports.values() if report.diagnostic]
    diagnostics = sorted({(each.line, each.rule): each for each in reversed(found)}.values())

    errors = sum(each.is_error for each in diagnostics)
    if arguments.json:
        checks = {name: report.data() for name, report in reports.items()}
        listed = [each._asdict() for each in diagnostics]
        output.print_json(
            {"file": julia.name, "kernels": list(julia.kernels), "diagnostics": listed, "checks": checks}
        )
    else:
        for diagnostic in diagnostics:
            print(diagnostic.spelled(julia.name))
        for name, report in reports.items():
            level = "" if report.status == "passed" else "error: "
            print(f"{julia.name}:{julia.kernels[name][0]}:1: {level}{name} {summary_of(report)}")
        failures = errors + sum(report.status != "passed" for report in reports.values())
        print(f"kernels: {len(julia.kernels)}, errors: {failures}, warnings: {len(diagnostics) - errors}")
    return output.FAILED if errors or any(r.status != "passed" for r in reports.values()) else output.SUCCESS


def _compare(
    julia: "JuliaFile", signatures: "Signatures", arguments: argparse.Namespace
) -> "dict[str, Report]":
    from tilewright._translate.check import Comparison, Report
    from tilewright._translate.julia import JuliaFile
    from tilewright._translate.names import SourceFile
    from tilewright._translate.translation import translate

    source = SourceFile(arguments.against)
    translation = translate(source, signatures)
    guide = JuliaFile(translation.julia, f"the translation of {source.name}")
    by_name = {kernel.definition.name.strip("_"): kernel for kernel in translation.kernels}
    by_name |= {kernel.julia_name: kernel for kernel in translation.kernels}
    plain = {name: name.partition("#")[0] for name in julia.kernels}
    pairs = {name: by_name.get(own) or by_name.get(own.strip("_")) for name, own in plain.items()}
    if not any(pairs.values()) and len(pairs) == len(translation.kernels):
        pairs = dict(zip(pairs, translation.kernels, strict=True))
    return {
        name: Comparison(julia, name, arguments.axes == "reversed").check(kernel, guide, arguments.seed)
        if kernel
        else Report(reason=f"{source.name} has no kernel of that name")
        for name, kernel in pairs.items()
    }
