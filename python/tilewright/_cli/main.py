"""Parses the command line, and turns our exceptions into messages and exit codes."""

import argparse
import os
import sys
from collections.abc import Sequence

import tilewright
from tilewright._cli import (
    assemble,
    bench_command,
    cache_command,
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
    "demo": demo,
    "doctor": doctor,
    "run": run_command,
    "explain": explain_command,
    "record": record_command,
    "bench": bench_command,
    "study": study_command,
    "replay": replay_command,
    "cache": cache_command,
    "compile": compile_command,
    "assemble": assemble,
    "inspect": inspect_command,
    "opt": opt,
    "conformance": conformance,
    "fuzz": fuzz_command,
    "translate": translate_command,
    "validate": validate_command,
}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tilewright", description="A tile compiler that plugs into Triton.")
    parser.add_argument("--version", action="version", version=f"tilewright {tilewright.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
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
