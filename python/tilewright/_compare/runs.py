"""Runs a program once on each compiler, and sets the times of its kernels side by side."""

import dataclasses
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tilewright import _settings
from tilewright._errors import UserError
from tilewright._files import display
from tilewright._kernel_names import readable_name

_ENTRY_SUFFIX = "_tw"


@dataclasses.dataclass
class Run:
    """Of all the program's processes together."""

    kernels: dict[str, tuple[int, float]] = dataclasses.field(default_factory=dict)
    """By name, the launches and their microseconds."""
    triton: set[str] = dataclasses.field(default_factory=set)
    """The kernels that Triton loaded."""


def run(command: Sequence[str], backend: str) -> Run:
    """What the program prints goes to standard error."""
    if shutil.which(command[0]) is None:
        raise UserError(f"cannot run {display(command[0])}: there is no such program")
    title = "stock Triton" if backend == _settings.STOCK else backend
    print(f"tilewright: running it on {title}", file=sys.stderr, flush=True)
    result = Run()
    with tempfile.TemporaryDirectory() as folder:
        variables = {
            "TILEWRIGHT": "0" if backend == _settings.STOCK else backend,
            _settings.KERNEL_TIMES: folder,
        }
        try:
            status = subprocess.call(command, env=os.environ | variables, stdout=2)
        except OSError as error:
            raise UserError(f"cannot run {display(command[0])}: {error.strerror}") from None
        if status != 0:
            raise UserError(f"the program exited with {status} on {title}")
        for file in Path(folder).iterdir():
            times = json.loads(file.read_text())
            result.triton.update(name.removesuffix(_ENTRY_SUFFIX) for name in times["triton"])
            for entry, (launches, microseconds) in times["kernels"].items():
                before = result.kernels.get(name := entry.removesuffix(_ENTRY_SUFFIX), (0, 0.0))
                result.kernels[name] = (before[0] + launches, before[1] + microseconds)
    if not result.kernels:
        raise UserError(
            f"the program ran nothing on a GPU after it imported Triton, on {title}. "
            "Or it ended without Python's exit handlers, as by os._exit"
        )
    return result


def side_by_side(stock: Run, ours: Run) -> dict[str, Any]:
    """Tilewright's times are scaled to stock's number of launches, which a timing loop changes."""
    kernels: list[dict[str, Any]] = []
    for name in stock.kernels | ours.kernels:
        (launches, before), (our_launches, after) = (run.kernels.get(name, (0, 0.0)) for run in (stock, ours))
        after *= launches / our_launches if launches and our_launches else 1
        is_triton = name in stock.triton | ours.triton or readable_name(name) != name
        kernels.append(
            dict(
                name=name,
                title=readable_name(name),
                is_triton=is_triton,
                stock_launches=launches,
                launches=our_launches,
                stock_microseconds=before,
                microseconds=after,
            )
        )
    kernels.sort(key=lambda kernel: -max(kernel["stock_microseconds"], kernel["microseconds"]))
    return {
        "kernels": kernels,
        "triton": total_of([kernel for kernel in kernels if kernel["is_triton"]]),
        "total": total_of(kernels),
    }


def total_of(kernels: Sequence[dict[str, Any]]) -> dict[str, Any]:
    fields = ("stock_launches", "launches", "stock_microseconds", "microseconds")
    return {field: sum(kernel[field] for kernel in kernels) for field in fields}
