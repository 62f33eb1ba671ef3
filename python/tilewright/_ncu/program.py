"""Finds ncu, and runs a program under it."""

import dataclasses
import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from tilewright import _settings
from tilewright._errors import UserError
from tilewright._files import display
from tilewright._ncu import report
from tilewright._ncu.failures import NcuError

_FIX = "It comes with the CUDA toolkit. Put it on PATH, or name it in TILEWRIGHT_NCU"
_OPTIONS = {
    "--config-file": "off",  # A config.ncu-cfg in the working folder could change what is printed.
    "--clock-control": "none",  # Locking the clocks would slow everybody else who uses the card.
    "--target-processes": "all",
    "--apply-rules": "no",
    "--page": "raw",
    "--print-units": "base",
    "--print-kernel-base": "function",
}


@dataclasses.dataclass(frozen=True)
class Ncu:
    path: Path
    version: tuple[int, ...]

    def __str__(self) -> str:
        return "ncu " + ".".join(map(str, self.version))

    @property
    def knows_execution_model(self) -> bool:
        return self.version >= (2025, 4)

    def command(
        self,
        program: Sequence[str],
        log: Path,
        *,
        metrics: Sequence[str] = (),
        sections: Sequence[str] = (),
        options: Sequence[str] = (),
    ) -> list[str]:
        """Runs `program`, and leaves in `log` what `read` takes. The program's own output is left alone."""
        if not (metrics or sections):  # The least that ncu can collect: it runs no kernel twice.
            metrics = ["launch__registers_per_thread", *[report.EXECUTION_MODEL] * self.knows_execution_model]
        return [
            str(self.path),
            "--csv",
            *(word for option in _OPTIONS.items() for word in option),
            *("--log-file", str(log.absolute())),
            *(word for section in sections for word in ("--section", section)),
            *(("--metrics", ",".join(metrics)) if metrics else ()),
            *options,
            *program,
        ]

    def profile(
        self,
        program: Sequence[str],
        *,
        metrics: Sequence[str] = (),
        sections: Sequence[str] = (),
        options: Sequence[str] = (),
        environment: Mapping[str, str] | None = None,
        output: IO[bytes] | int | None = None,
        seconds: float | None = None,
        log: Path | None = None,
    ) -> report.Report:
        """The program writes to `output`, or where this process does. `log` keeps what ncu printed."""
        with tempfile.TemporaryDirectory(prefix="tilewright-") as folder:
            name = display(log) if log else str(self)
            log = log or Path(folder, "ncu.csv")
            log.unlink(missing_ok=True)
            command = self.command(program, log, metrics=metrics, sections=sections, options=options)
            status = self._run(command, environment, output, seconds)
            if status < 0:
                raise NcuError(f"{self} crashed ({signal.strsignal(-status)})")
            if not log.is_file() or not log.stat().st_size:
                raise NcuError(f"{self} exited with status {status}, and wrote no report")
            found = report.parse(log.read_text(errors="replace"), name)
        return dataclasses.replace(found, status=found.status or status)

    def _run(
        self,
        command: Sequence[str],
        environment: Mapping[str, str] | None,
        output: IO[bytes] | int | None,
        seconds: float | None,
    ) -> int:
        # With a limit, the program must end with ncu. Without one, it keeps the terminal and its Ctrl-C.
        group = None if seconds is None else 0
        try:
            child = subprocess.Popen(
                command, env=environment, stdout=output, stderr=output, process_group=group
            )
        except OSError as error:
            raise NcuError(f"cannot run {display(self.path)}: {error.strerror}") from None
        with child:
            try:
                return child.wait(seconds)
            except subprocess.TimeoutExpired:
                raise NcuError(f"{self} did not finish in {seconds:g} s") from None
            finally:
                if child.returncode is None and group is not None:
                    os.killpg(child.pid, signal.SIGKILL)


def find() -> Ncu | None:
    """TILEWRIGHT_NCU, which may be 0 for none. Else the one on PATH, in CUDA_HOME, or the newest in /opt."""
    named = _settings.path("TILEWRIGHT_NCU")
    if named == "0":
        return None
    folders = [*os.get_exec_path(), os.environ.get("CUDA_HOME", "/usr/local/cuda") + "/bin"]
    folders += sorted(map(str, Path("/opt/nvidia/nsight-compute").glob("*")), reverse=True)
    for folder in folders:
        # npm-check-updates installs an `ncu` too.
        if (path := shutil.which(named or "ncu", path=folder)) and (version := _version(path)):
            return Ncu(Path(path).absolute(), version)
    if named:
        raise UserError(f"TILEWRIGHT_NCU: {display(named)} is not Nsight Compute's ncu")
    return None


def require() -> Ncu:
    ncu = find()
    if ncu is None:
        raise UserError(f"Nsight Compute (ncu) was not found. {_FIX}")
    return ncu


def _version(path: str) -> tuple[int, ...] | None:
    try:
        banner = subprocess.run(
            [path, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=30, check=False
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    found = re.search(rb"Nsight Compute.*Version (\d+)\.(\d+)\.(\d+)", banner, re.DOTALL)
    return tuple(map(int, found.groups())) if found else None
