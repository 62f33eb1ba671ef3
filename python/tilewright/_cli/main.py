"""Parses the command line, and turns our exceptions into messages and exit codes."""

import argparse
import os
import shutil
import sys
import textwrap
from collections.abc import Sequence

import tilewright
from tilewright._cli import (
    assemble,
    bench_command,
    cache_command,
    compare_command,
    compile_command,
    conformance,
    demo,
    doctor,
    explain_command,
    fuzz_command,
    inspect_command,
    opt,
    record_command,
    replay_command,
    run_command,
    study_command,
    translate_command,
    validate_command,
)
from tilewright._cli.output import BAD_INPUT, FAILED

# These modules import torch and Triton only in `run`, so that `--help` answers at once.
_COMMANDS = {
    "get started": {"demo": demo, "doctor": doctor, "run": run_command},
    "make kernels faster": {
        "explain": explain_command,
        "compare": compare_command,
        "bench": bench_command,
        "study": study_command,
    },
    "check what ran": {"record": record_command, "replay": replay_command, "inspect": inspect_command},
    "deploy": {"compile": compile_command, "assemble": assemble, "cache": cache_command},
    "port cuTile to Julia": {"translate": translate_command, "validate": validate_command},
    "work on the compiler": {"opt": opt, "fuzz": fuzz_command, "conformance": conformance},
}


def _command_list() -> str:
    """argparse can only list them under one heading."""
    width = shutil.get_terminal_size().columns - 2
    lines = []
    for purpose, modules in _COMMANDS.items():
        lines += ["", f"{purpose}:"]
        for name, module in modules.items():
            first = f"  {name:<13}"
            lines += textwrap.wrap(
                module.__doc__ or "", max(width, 40), initial_indent=first, subsequent_indent=" " * len(first)
            )
    return "\n".join(lines)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tilewright",
        description="A tile compiler that plugs into Triton. To use it: TILEWRIGHT=1 python train.py\n"
        + _command_list(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"tilewright {tilewright.__version__}")
    commands = parser.add_subparsers(
        required=True, metavar="COMMAND", help="one of those above. Each has its own --help"
    )
    for modules in _COMMANDS.values():
        for name, module in modules.items():
            command = commands.add_parser(name, description=module.__doc__)
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


def _out_of_resources() -> type[Exception]:
    """A function, so that commands that succeed need not import Triton."""
    from triton.runtime.errors import OutOfResources

    kind: type[Exception] = OutOfResources
    return kind


def main(arguments: Sequence[str] | None = None) -> int:
    options = make_parser().parse_args(arguments)
    try:
        status: int = options.run(options)
        sys.stdout.flush()
    except tilewright.UserError as error:
        return _fail(BAD_INPUT, "error", error)
    except tilewright.InternalError as error:
        return _fail(FAILED, "internal error (a bug in Tilewright)", error)
    except BrokenPipeError:  # As after `| head`. Python would try to flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except KeyboardInterrupt:
        return 130
    except _out_of_resources() as error:
        return _fail(BAD_INPUT, "error", error)
    return status


def _fail(status: int, kind: str, error: Exception) -> int:
    print(f"tilewright: {kind}: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
    return status
