"""Compile a kernel ahead of time, with no GPU."""

import argparse
import sys
from typing import TYPE_CHECKING, Any

from tilewright._cli import output
from tilewright._cli.kernel_file import display_name, read_kernel
from tilewright._cli.native_arguments import add_native_arguments, native_options
from tilewright._errors import UserError

if TYPE_CHECKING:
    from tilewright import _C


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
    emit = compile_tile.emit if arguments.emit.startswith("tileir") else _emit_native
    result = {"target": f"sm_{options.sm}", "emit": arguments.emit, "output": arguments.output}
    result |= emit(arguments, ir, name, options)
    if arguments.json:
        output.print_json(result)
    return output.SUCCESS


def _emit_native(
    arguments: argparse.Namespace, ir: str, name: str, options: "_C.NativeOptions"
) -> dict[str, Any]:
    from tilewright import _C
    from tilewright._nvrtc import nvrtc

    program = _C.compile_native(ir, name, options)
    result: dict[str, Any] = {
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
    return result
