"""Gets a Julia kernel's real bytecode from cuTile.jl, where that is installed."""

import functools
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tilewright import _C
from tilewright._errors import UserError
from tilewright._translate.julia import ArgumentTypes, JuliaFile

_SCRIPT = Path(__file__).with_name("emit_bytecode.jl")
_SECONDS = 900


class RejectedError(Exception):
    """cuTile.jl could not compile the kernel."""


@functools.cache
def is_installed() -> bool:
    if not shutil.which("julia"):
        return False
    probe = ["julia", "--startup-file=no", "-e", 'exit(Base.find_package("cuTile") === nothing)']
    return subprocess.run(probe, capture_output=True, check=False).returncode == 0


def _julia_type(argument: tuple[str, str, int, int, int, float], name: str) -> str:
    kind, given, rank, count, whole, real = argument
    if name in ("BFloat16", "TFloat32"):
        name = f"ct.{name}"
    elif name.startswith(("Float8_", "Float4_")):
        name = f"Microfloats.{name}"
    if kind == "constant":
        value = repr(real if "Float" in given else bool(whole) if given == "Bool" else whole)
        value = value.lower().replace("inf", "Inf").replace("nan", "NaN")
        if name == "Val":
            return f"Val{{{value}}}"
        return f"typeof(ct.Constant({name}({value})))"
    array = f"array_type({name}, {rank})"
    return {"array": array, "list": f"NTuple{{{count},{array}}}"}.get(kind, name)


def compile_kernel(
    file: JuliaFile, kernel: str, launches: Sequence[tuple[ArgumentTypes, Sequence[str]]]
) -> list[str]:
    """Our IR for each launch's arguments and their declared types. Julia is slow to start.

    Raises RejectedError if the kernel is at fault, and UserError if the installation is.
    """
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "kernels.jl")
        source.write_text(file.text, encoding="utf-8")
        tuples = [f"Tuple{{{', '.join(map(_julia_type, *launch))}}}" for launch in launches]
        command = [
            "julia",
            "--startup-file=no",
            str(_SCRIPT),
            str(source),
            kernel.partition("#")[0],
            folder,
            *tuples,
        ]
        try:
            run = subprocess.run(
                command, capture_output=True, text=True, errors="replace", timeout=_SECONDS, check=False
            )
        except subprocess.TimeoutExpired:
            raise UserError(f"cuTile.jl did not compile {kernel} in {_SECONDS} s") from None
        if run.returncode != 0:
            raise UserError(f"cuTile.jl could not be asked: {run.stderr.partition('Stacktrace:')[0].strip()}")
        if (rejected := Path(folder, "rejected")).exists():
            raise RejectedError(rejected.read_text(errors="replace").replace(str(source), file.name))
        products = [Path(folder, f"{index + 1}.tile").read_bytes() for index in range(len(launches))]
    return [_C.read_bytecode(data, file.name, poison_padding=True) for data in products]
