"""Finds the cases to run: those of built-in suites, and those of users' files."""

import importlib
import linecache
import sys
import types
from collections.abc import Mapping, Sequence
from pathlib import Path

from tilewright._bench.entrant import describe
from tilewright._bench.suites import SUITES
from tilewright._bench.workload import Case
from tilewright._errors import UserError
from tilewright._files import display, read_bytes


def cases_of(sources: Sequence[str]) -> dict[str, Case]:
    """Each source is a suite's name or a file."""
    cases: dict[str, Case] = {}
    for source in dict.fromkeys(sources):
        if source in SUITES:
            found = importlib.import_module(f"tilewright._bench.suites.{source}").CASES
        else:
            found = _cases_in(source)
        if twice := [name for name in found if name in cases]:
            raise UserError(f"{display(source)}: there is already a case named {twice[0]!r}")
        cases |= found
    return cases


def _cases_in(file: str) -> dict[str, Case]:
    name, listed = display(file), getattr(_run(file), "CASES", None)
    if not isinstance(listed, Mapping) or not listed:
        raise UserError(f"{name} must define CASES, a dict from names to tilewright.bench.Case")
    cases = {}
    for key, value in listed.items():
        case = Case(*value) if isinstance(value, tuple | list) and 2 <= len(value) <= 4 else None
        if not (isinstance(key, str) and case and isinstance(case.group, str) and callable(case.make)):
            raise UserError(f"{name}: CASES[{key!r}] must be Case(group, function, size, small size)")
        if not all(isinstance(case.arguments(small), tuple | list) for small in (False, True)):
            raise UserError(f"{name}: the sizes of CASES[{key!r}] must be tuples, such as (1024,)")
        cases[key] = case
    return cases


def _run(file: str) -> types.ModuleType:
    """As Python would run it, with its folder on the path, but not as `__main__`."""
    path = Path(file).absolute()
    if not path.exists() and not path.suffix:
        raise UserError(f"{display(file)} is neither a file nor a suite. The suites are {', '.join(SUITES)}")
    text = read_bytes(file)
    module = types.ModuleType(f"_tilewright_workloads_{len(sys.modules)}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    sys.path.insert(0, str(path.parent))
    linecache.checkcache(str(path))  # Triton reads a kernel's source from there.
    try:
        exec(compile(text, path, "exec"), vars(module))
    except SyntaxError as error:
        line = f":{error.lineno}" if error.lineno else ""
        raise UserError(f"{display(error.filename or file)}{line}: {error.msg}") from None
    except (Exception, SystemExit) as error:
        raise UserError(f"cannot load {display(file)}: {describe(error)}") from None
    return module
