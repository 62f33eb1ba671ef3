"""Learns kernels' signatures by running the user's script, in a process of its own."""

import runpy
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from tilewright._errors import UserError
from tilewright._files import display
from tilewright._translate import signatures


def recorded_signatures(script: Path) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "launches")
        log.touch()
        command = [sys.executable, "-m", __name__, str(log), str(script)]
        run = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        launches = log.read_text(encoding="utf-8").splitlines()
    if run.returncode != 0:
        raise UserError(
            f"{display(script)} failed: {(run.stderr.strip().splitlines() or ['no message'])[-1]}"
        )
    if not launches:
        raise UserError(f"{display(script)} launched no kernel")
    return launches


def _described(value: Any) -> signatures.Argument | None:
    if isinstance(value, list) and value and (first := _described(value[0])):
        return signatures.Argument("list", first.dtype, first.shape, length=len(value))
    if len(getattr(value, "shape", ())) > 0:
        shape = tuple(max(size, 1) for size in value.shape)
        return signatures.Argument("array", str(value.dtype).removeprefix("torch."), shape)
    value = value.item() if hasattr(value, "item") else value
    return signatures.number(value) if isinstance(value, int | float) else None


def _run(log: Path, script: Path) -> None:
    import cuda.tile as ct

    from tilewright import cutile

    on_gpu = ct.launch

    def launch(stream: Any, grid: Any, kernel: Any, arguments: Any, **options: Any) -> None:
        function = kernel._annotated_function
        described = zip(function.pysig.parameters, map(_described, arguments), strict=False)
        text = signatures.describe({name: each for name, each in described if each}, grid)
        with log.open("a", encoding="utf-8") as file:
            print(f"{function.pyfunc.__name__}({text})", file=file)
        members = [m for each in arguments for m in (each if isinstance(each, list) else [each])]
        if any(hasattr(member, "__cuda_array_interface__") for member in members):
            on_gpu(stream, grid, kernel, arguments, **options)
        else:
            cutile.launch(kernel, grid, arguments)

    vars(ct)["launch"] = launch
    sys.argv = [str(script)]
    sys.path[0] = str(script.resolve().parent)
    runpy.run_path(str(script), run_name="__main__")


if __name__ == "__main__":
    _run(Path(sys.argv[1]), Path(sys.argv[2]))
