"""Compile a kernel ahead of time, with no GPU."""

import argparse
import sys
from typing import Any

from tilewright._cli import output
from tilewright._cli.kernel_file import display_name, read_kernel
from tilewright._cli.native_arguments import add_native_arguments, native_options
from tilewright._errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_native_arguments(parser)
    parser.add_argument(
        "--emit", choices=("ir", "cuda", "ptx", "cubin"), default="cuda", help="default: cuda"
    )
    output.add_json_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    from tilewright import _C
    from tilewright._nvrtc import nvrtc

    if arguments.output == "-" and arguments.json:
        raise UserError("--json takes standard output, so name a file for the code with -o")
    if arguments.output == "-" and arguments.emit == "cubin" and sys.stdout.isatty():
        raise UserError("a cubin is binary, so name a file for it with -o")
    options = native_options(arguments)
    name = display_name(arguments.file)
    program = _C.compile_native(_C.prepare(read_kernel(arguments.file), name), name, options)

    result: dict[str, Any] = {
        "target": f"sm_{options.sm}",
        "emit": arguments.emit,
        "output": arguments.output,
        "schedule": program.schedule,
        "remarks": program.remarks,
        "launch": program.plan,
    }
    if arguments.emit in ("ir", "cuda"):
        output.write(getattr(program, arguments.emit), arguments.output)
    else:
        file = f"{program.plan['entry']}.cu"
        assembly = nvrtc().assemble(
            program.cuda, file, sm=options.sm, entry_registers=program.entry_registers
        )
        output.write(getattr(assembly, arguments.emit), arguments.output)
        result.update(
            registers=assembly.registers, spill_bytes=assembly.spill_bytes, ptxas_remarks=assembly.remarks
        )
    if arguments.json:
        output.print_json(result)
    return output.SUCCESS
