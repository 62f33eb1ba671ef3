"""Compile a kernel ahead of time, with no GPU."""

import argparse
import hashlib
import sys
from typing import Any

from tilewright._cli import output
from tilewright._cli.kernel_file import display_name, read_kernel
from tilewright._cli.native_arguments import add_native_arguments, given_options, native_options
from tilewright._errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_native_arguments(parser)
    parser.add_argument(
        "--emit",
        choices=("ir", "cuda", "ptx", "cubin", "tileir", "tileir-text", "tileir-cubin"),
        default="cuda",
        help="default: cuda",
    )
    output.add_json_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    from tilewright import _C
    from tilewright._cli import compile_tile

    if arguments.output == "-" and arguments.json:
        raise UserError("--json takes standard output, so name a file for the code with -o")
    if arguments.output == "-" and arguments.emit.endswith(("cubin", "tileir")) and sys.stdout.isatty():
        raise UserError(f"{arguments.emit} is binary, so name a file for it with -o")
    options = native_options(arguments)
    name = display_name(arguments.file)
    ir = _C.prepare(read_kernel(arguments.file), name)
    result = {"target": f"sm_{options.sm}", "emit": arguments.emit, "output": arguments.output}
    if arguments.emit.startswith("tileir"):
        result |= compile_tile.emit(arguments, ir, name, options)
    else:
        result |= _emit_native(arguments, ir, options.sm)
    if arguments.json:
        output.print_json(result)
    return output.SUCCESS


def _emit_native(arguments: argparse.Namespace, ir: str, sm: int) -> dict[str, Any]:
    """Assembles whatever is to be written, because ptxas has a say in which plan the backend uses."""
    from tilewright._plugin.options import Options
    from tilewright._plugin.stages import BINARY_STAGE, best_plan

    given: dict[str, Any] = {"arch": f"sm{sm}", **given_options(arguments)}
    program, products, report = best_plan(ir, Options(**given), hashlib.sha256(ir.encode()).hexdigest())
    stage = {"ir": program.ir, "cuda": program.cuda, "ptx": products["ptx"], "cubin": products[BINARY_STAGE]}
    output.write(stage[arguments.emit], arguments.output)
    return {
        "schedule": program.schedule,
        "remarks": program.remarks,
        "launch": program.plan,
        **{name: report[f"tw_{name}"] for name in ("registers", "spill_bytes", "ptxas_remarks")},
    }
