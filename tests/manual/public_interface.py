"""Prints all that users may rely on, one item a line. After adding to it, run:

python tests/manual/public_interface.py > tests/manual/interface.txt
"""

import argparse
import dataclasses
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import tilewright
from tilewright import _settings
from tilewright._cli.main import make_parser

ROOT = Path(__file__).parents[2]

# Tilewright sets these for itself.
INTERNAL = {
    "TILEWRIGHT_KERNEL_TIMES",
    "TILEWRIGHT_LOG_COUNTER",
    "tw_auto",
    "tw_denied",
    "tw_open",
    "tw_stock_block",
    "tw_trial",
}


def _signature(function):
    """Without annotations, which each release of Python prints in its own way."""
    bare = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    return str(inspect.Signature(bare))


def python_names():
    modules = [f"tilewright.{found.name}" for found in pkgutil.iter_modules(tilewright.__path__)]
    for module in map(importlib.import_module, ["tilewright", *(m for m in modules if "._" not in m)]):
        for name in module.__all__:
            value = getattr(module, name)
            is_error = isinstance(value, type) and issubclass(value, Exception)
            form = (
                f": {', '.join(base.__name__ for base in value.__bases__)}" if is_error else _signature(value)
            )
            yield f"{module.__name__}.{name}{form}"


def commands():
    (choice,) = (a for a in make_parser()._actions if isinstance(a, argparse._SubParsersAction))
    return choice.choices


def command_lines():
    for name, parser in {"": make_parser(), **commands()}.items():
        command = f"tilewright {name}".strip()
        for action in parser._actions:
            count = {None: " VALUE", 0: "", "?": " [VALUE]"}.get(action.nargs, " VALUE...")
            if not action.option_strings:
                yield command + count
            for flag in action.option_strings:
                yield f"{command} {flag}{count}"
                yield from (f"{command} {flag} {choice}" for choice in action.choices or ())


def variables():
    files = [*ROOT.glob("python/**/*.py"), *ROOT.glob("src/**/*.cpp"), *ROOT.glob("src/**/*.h")]
    quoted = re.compile(r'"(TILEWRIGHT(?:_[A-Z_]+)?|(?:TRITON_)?TILEIR[A-Z_]+|ENABLE_TILE)"')
    return {name for file in files for name in quoted.findall(file.read_text(encoding="utf-8"))} - INTERNAL


def options():
    from triton.backends.nvidia.compiler import CUDAOptions

    from tilewright._plugin.options import Options

    ours, stock = ({field.name for field in dataclasses.fields(kind)} for kind in (Options, CUDAOptions))
    return ours - stock - INTERNAL


def listing():
    kinds = {
        "python": python_names(),
        "command": command_lines(),
        "variable": variables(),
        "option": options(),
        "backend": _settings.BACKENDS,
    }
    return [f"{kind} {item}" for kind, items in kinds.items() for item in sorted(set(items))]


if __name__ == "__main__":
    print(*listing(), sep="\n")
