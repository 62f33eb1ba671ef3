"""Runs a user's script as Python would, with its output kept off ours."""

import contextlib
import os
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tilewright._errors import InternalError

_WITHOUT_A_GPU = (
    "There is no GPU here, so kernels take CPU tensors. "
    "`triton.runtime.driver.active.get_active_torch_device()` gives the right device on any machine"
)


def run_script(
    script: Path, arguments: Sequence[str], on_cpu: bool, then: Callable[[dict[str, Any]], object] = id
) -> str | None:
    """Gives the reason if the script did not end well. `script` is absolute, and `then` gets its globals."""
    outer = sys.argv, sys.path
    sys.argv, sys.path = [str(script), *arguments], [str(script.parent), *sys.path]
    try:
        with contextlib.chdir("."), _output_to_stderr():
            then(runpy.run_path(str(script), run_name="__main__"))
    except SystemExit as stop:
        return f"{script}: the script exited with {stop.code!r}" if stop.code else None
    except InternalError:
        raise
    except Exception as error:
        wants_gpu = on_cpu and any(word in str(error) for word in ("CUDA", "NVIDIA"))
        return _describe(error, script) + (f"\n{_WITHOUT_A_GPU}" if wants_gpu else "")
    finally:
        sys.argv, sys.path = outer
    return None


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
