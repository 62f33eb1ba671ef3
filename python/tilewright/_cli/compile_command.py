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
        choices=("ir", "cuda", "ptx", "cubin", "c", "tileir", "tileir-text", "tileir-cubin"),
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
    source = read_kernel(arguments.file)
    ir = _C.prepare(source, name)
    result = {"target": f"sm_{options.sm}", "emit": arguments.emit, "output": arguments.output}
    if arguments.emit.startswith("tileir"):
        result |= compile_tile.emit(arguments, ir, name, options)
    elif arguments.emit == "c":
        from tilewright._cli import compile_c

        result |= compile_c.emit(source, name, _options(arguments, options.sm), arguments.output)
    else:
        result |= _emit_native(arguments, ir, options.sm)
    if arguments.json:
        output.print_json(result)
    return output.SUCCESS


def _options(arguments: argparse.Namespace, sm: int) -> Any:
    from tilewright._plugin.options import Options

    given: dict[str, Any] = {"arch": f"sm{sm}", **given_options(arguments)}
    return Options(**given)


def _emit_native(arguments: argparse.Namespace, ir: str, sm: int) -> dict[str, Any]:
    """Assembles whatever is to be written, because ptxas has a say in which plan the backend uses."""
    from tilewright._plugin.stages import BINARY_STAGE, best_plan

    program, products, report = best_plan(
        ir, _options(arguments, sm), hashlib.sha256(ir.encode()).hexdigest()
    )
    stage = {"ir": program.ir, "cuda": program.cuda, "ptx": products["ptx"], "cubin": products[BINARY_STAGE]}
    output.write(stage[arguments.emit], arguments.output)
    return {
        "schedule": program.schedule,
        "remarks": program.remarks,
        "launch": program.plan,
        **{name: report[f"tw_{name}"] for name in ("registers", "spill_bytes", "ptxas_remarks")},
    }
