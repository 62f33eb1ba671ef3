"""`compile` for the tileir backend."""

import argparse
import os
import tempfile
from pathlib import Path
from typing import Any

from tilewright import _C, _settings
from tilewright._cli import output
from tilewright._tileir import assembler


def emit(arguments: argparse.Namespace, ir: str, name: str, native: _C.NativeOptions) -> dict[str, Any]:
    """Writes the output, and gives what --json reports besides."""
    options = _C.TileOptions()
    options.sm, options.num_warps, options.num_stages = native.sm, native.num_warps, native.num_stages
    options.denied = native.denied
    options.raise_views = native.tma is not False
    options.approximate = _settings.flag("TILEIR_ENABLE_APPROX")
    options.flush_to_zero = _settings.flag("TILEIR_ENABLE_FTZ")
    if found := assembler.find():
        options.minor_version = found.minor_version
    program = _C.compile_tile(ir, name, options)

    product: str | bytes = program.bytecode
    if arguments.emit == "tileir-text":
        product = _C.describe_bytecode(program.bytecode, name)
    elif arguments.emit == "tileir-cubin":
        product = _assemble(assembler.require(), program.bytecode, options.sm)
    output.write(product, arguments.output)
    return {"remarks": program.remarks, "launch": program.plan}


def _assemble(found: assembler.Assembler, bytecode: bytes, sm: int) -> bytes:
    descriptor, file = tempfile.mkstemp(".tileIR", "tilewright-")
    with open(descriptor, "wb") as stream:
        stream.write(bytecode)
    cubin = found.assemble(Path(file), sm, assembler.options(line_info=True))
    os.unlink(file)  # It stays if the assembler fails.
    return cubin
