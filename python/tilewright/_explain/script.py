"""Runs a user's script as Python would, with its output kept off ours."""

import contextlib
import functools
import os
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

from tilewright._cpu_for_cuda import cpu_for_cuda
from tilewright._errors import InternalError


def run_as_main(
    script: Path, arguments: Sequence[str], then: Callable[[dict[str, Any]], object] = id
) -> None:
    """`script` is absolute, and `then` gets its globals."""
    outer = sys.argv, sys.path
    sys.argv, sys.path = [str(script), *arguments], [str(script.parent), *sys.path]
    try:
        with contextlib.chdir("."):
            then(runpy.run_path(str(script), run_name="__main__"))
    finally:
        sys.argv, sys.path = outer


def run_script(
    script: Path,
    arguments: Sequence[str],
    on_cpu: bool,
    then: Callable[[dict[str, Any]], object] = id,
    checks: bool = True,
) -> str | None:
    """Gives the reason if the script did not end well."""
    try:
        with (
            _output_to_stderr(),
            cpu_for_cuda() if on_cpu else contextlib.nullcontext(),
            contextlib.nullcontext() if checks else _without_checks(),
        ):
            run_as_main(script, arguments, then)
    except SystemExit as stop:
        return f"{script}: the script exited with {stop.code!r}" if stop.code else None
    except InternalError:
        raise
    except Exception as error:
        return _describe(error, script)
    return None


@contextlib.contextmanager
def _without_checks() -> Iterator[None]:
    """For a script whose kernels do not run. It loses its asserts, as under `python -O`."""
    print(
        "tilewright: no kernel runs, so the script's asserts are skipped and its figures are void.",
        file=sys.stderr,
    )
    with (
        mock.patch.object(runpy, "compile", functools.partial(compile, optimize=1), create=True),
        mock.patch("torch.testing.assert_close", lambda *_, **__: None),
        mock.patch("triton.testing.assert_close", lambda *_, **__: None),
    ):
        yield


def _describe(error: Exception, script: Path) -> str:
    lines = [
        frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(script)
    ]
    if not lines and isinstance(error, SyntaxError):
        return f"{script}:{error.lineno or 1}: {error.msg}"
    return f"{script}:{lines[-1] if lines else 1}: the script raised {type(error).__name__}: {error}"


@contextlib.contextmanager
def _output_to_stderr() -> Iterator[None]:
    """The descriptor too, which is where kernels and child processes print."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
