"""Finds NVIDIA's assembler, tileiras, and runs it as a child process with a time limit."""

import contextlib
import dataclasses
import functools
import importlib.util
import os
import platform
import re
import resource
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from tilewright import _C, _settings
from tilewright._errors import UnsupportedError, UserError

NEWEST_MINOR = 3
"""Of the bytecode that we write."""
_FIX = "Run: pip install 'tilewright[tileir]'"
_DEFAULT_SECONDS = 120
_DEFAULT_OPT_LEVEL = 3


@dataclasses.dataclass(frozen=True)
class Assembler:
    path: Path
    version: tuple[int, ...]

    def __str__(self) -> str:
        return "tileiras " + ".".join(map(str, self.version))

    @property
    def minor_version(self) -> int:
        """Of the bytecode to write for it."""
        return min(self.version[:2], (13, NEWEST_MINOR))[1]

    def assemble(self, bytecode: Path, sm: int, options: Sequence[str]) -> bytes:
        """A crash or a time-out is an UnsupportedError that names the file."""
        needed = (13, 3 if sm == 90 else 2)
        if sm < 80:
            raise UserError(f"Tile IR needs a GPU of sm_80 or later, not sm_{sm}. Use TILEWRIGHT=cpu")
        if self.version < needed:
            raise UserError(
                f"{self.path} is {self}, but sm_{sm} needs {needed[0]}.{needed[1]} or later. {_FIX}"
            )
        with tempfile.TemporaryDirectory(prefix="tilewright-") as folder:
            cubin = Path(folder, "kernel.cubin")
            failure = self._run([str(bytecode), f"--gpu-name=sm_{sm}", *options, "-o", str(cubin)], folder)
            if failure is None and cubin.is_file():
                return cubin.read_bytes()
        raise UnsupportedError(f"{self} {failure or 'wrote no cubin'}\nThe bytecode is in {bytecode}")

    def _run(self, arguments: Sequence[str], folder: str) -> str | None:
        seconds = _time_limit()
        # It would take ptxas and libnvvm from CUDA_HOME, which may be another release.
        environment = {**os.environ, "CUDA_HOME": str(self.path.parent.parent), "TMPDIR": folder}
        with subprocess.Popen(
            [self.path, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
            process_group=0,
        ) as child:
            # If this process is killed, an assembler that hangs must still end.
            most_cpu = int(seconds + 1) * (os.cpu_count() or 1)
            with contextlib.suppress(OSError, ValueError):  # It has ended, or has a lower limit already.
                resource.prlimit(child.pid, resource.RLIMIT_CPU, (most_cpu, most_cpu))
            try:
                report = _output_of(child, seconds).decode(errors="replace").strip()[:2000]
            except subprocess.TimeoutExpired:
                return f"did not finish in {seconds:g} s. TILEWRIGHT_TILEIRAS_TIMEOUT sets that limit"
            finally:
                if child.returncode is None:
                    os.killpg(child.pid, signal.SIGKILL)  # With the ptxas that it started.
        if child.returncode < 0:
            return f"crashed ({signal.strsignal(-child.returncode)}): {report}"
        return f"failed with status {child.returncode}: {report}" if child.returncode else None


def _output_of(child: subprocess.Popen[bytes], seconds: float) -> bytes:
    """Waits in steps, since no signal ends the wait of a pool's thread."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return child.communicate(timeout=min(seconds, 0.1))[0]
        except subprocess.TimeoutExpired:
            if time.monotonic() > deadline:
                raise
        _C.check_for_interrupt()


def options(line_info: bool, opt_level: int | None = None) -> tuple[str, ...]:
    """A cubin holds code that the driver runs on the host, so it is made for one kind of CPU."""
    flags = [f"--host-arch={platform.machine()}", "--host-os=linux", *(["--lineinfo"] if line_info else [])]
    return (*flags, *([] if opt_level in (None, _DEFAULT_OPT_LEVEL) else [f"--opt-level={opt_level}"]))


def find(named: str | None = None) -> Assembler | None:
    """`named` is the option tileir_tileiras_path."""
    if named:
        return _find(os.path.abspath(named), "tileir_tileiras_path")
    if not (ours := _settings.path("TILEWRIGHT_TILEIRAS")) and (
        folder := _settings.path("TRITON_TILEIRAS_PATH")
    ):
        return _find(
            os.path.join(folder, "tileiras") if os.path.isdir(folder) else folder, "TRITON_TILEIRAS_PATH"
        )
    return _find(ours, "TILEWRIGHT_TILEIRAS")


def require(named: str | None = None) -> Assembler:
    assembler = find(named)
    if assembler is None:
        raise UserError(f"the tileir backend needs NVIDIA's assembler, tileiras. {_FIX}")
    return assembler


@functools.cache
def _find(named: str, setting: str) -> Assembler | None:
    if named == "0":
        return None
    packages = importlib.util.find_spec("nvidia")
    folders = [f"{root}/cu13/bin" for root in (packages and packages.submodule_search_locations) or ()]
    folders += [*os.get_exec_path(), os.environ.get("CUDA_HOME", "/usr/local/cuda") + "/bin"]
    path = shutil.which(named or "tileiras", path=os.pathsep.join(folders))
    if path is None:
        if named:
            raise UserError(f"{setting}: {named} is not a program")
        return None
    try:
        banner = subprocess.run([path, "--version"], capture_output=True, timeout=30, check=False).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UserError(f"cannot run {path}: {error}") from None
    version = re.search(rb"V(\d+)\.(\d+)\.(\d+)", banner)
    if version is None:
        raise UserError(f"{path} does not report a version of tileiras. {_FIX}")
    # A link in a folder such as /usr/bin says nothing of where ptxas is.
    return Assembler(Path(path).resolve(), tuple(map(int, version.groups())))


def _time_limit() -> float:
    text = os.environ.get("TILEWRIGHT_TILEIRAS_TIMEOUT") or str(_DEFAULT_SECONDS)
    if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]+)?", text) or float(text) == 0:
        raise UserError(f"TILEWRIGHT_TILEIRAS_TIMEOUT must be a number of seconds, not {text!r}")
    return float(text)
