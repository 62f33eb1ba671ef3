"""Run a script through Tilewright. Without a GPU, the CPU stands in for "cuda"."""

import argparse
import contextlib
import traceback
from pathlib import Path

import tilewright
from tilewright._cli import output
from tilewright._errors import UserError
from tilewright._files import display


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backend", choices=("native", "tileir", "cpu", "sim"), help="default: native on a GPU, and else cpu"
    )
    parser.add_argument("script", metavar="SCRIPT", help="a Python file")
    parser.add_argument("arguments", metavar="ARG", nargs=argparse.REMAINDER, help="the script's own")


def run(arguments: argparse.Namespace) -> int:
    script = Path(arguments.script).absolute()
    if not script.is_file():
        raise UserError(f"cannot read {display(arguments.script)}: there is no such file")

    from tilewright._cpu_benchmarks import first_working_configs, shortened_benchmarks
    from tilewright._cpu_for_cuda import cpu_for_cuda
    from tilewright._explain.script import run_as_main
    from tilewright._plugin.selection import has_gpu

    backend = arguments.backend or ("native" if has_gpu() else "cpu")
    with tilewright.backend(backend), contextlib.ExitStack() as stack:
        if not has_gpu():
            stack.enter_context(cpu_for_cuda())
            stack.enter_context(shortened_benchmarks(launches_once=False))
            stack.enter_context(first_working_configs())
        try:
            run_as_main(script, arguments.arguments)
        except (tilewright.InternalError, BrokenPipeError):
            raise
        except Exception:
            traceback.print_exc()
            return output.FAILED
    return output.SUCCESS
