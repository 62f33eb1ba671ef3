"""Parses the command line, and turns our exceptions into messages and exit codes."""

import argparse
import importlib.util
import os
import sys
from collections.abc import Sequence

import tilewright
from tilewright._cli import (
    assemble,
    compile_command,
    conformance,
    demo,
    doctor,
    explain_command,
    inspect_command,
    opt,
    translate_command,
    validate_command,
)
from tilewright._cli.output import BAD_INPUT, FAILED

_COMMANDS = {
    "demo": demo,
    "doctor": doctor,
    "explain": explain_command,
    "compile": compile_command,
    "assemble": assemble,
    "inspect": inspect_command,
    "opt": opt,
    "conformance": conformance,
    "translate": translate_command,
    "validate": validate_command,
}
for _name in ("record", "bench", "study", "cache", "replay", "fuzz"):
    if importlib.util.find_spec(f"tilewright._cli.{_name}_command"):
        _COMMANDS[_name] = importlib.import_module(f"tilewright._cli.{_name}_command")


def _parser() -> argparse.ArgumentParser:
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
    options = _parser().parse_args(arguments)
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
