"""Runs a program with empty caches and a log of its own, all in one folder."""

import contextlib
import datetime
import os
import shutil
import signal
import subprocess
import sys
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tilewright import _ncu
from tilewright._errors import UserError
from tilewright._files import display
from tilewright._provenance.log import RUN_VARIABLE

_CACHES = {
    "TRITON_CACHE_DIR": "triton",
    "TORCHINDUCTOR_CACHE_DIR": "inductor",
    "CUDA_CACHE_PATH": "driver",
    "CUDA_TILE_CACHE_DIR": "cutile",
}
_SHARED_CACHES = ("TRITON_CACHE_MANAGER", "TRITON_REMOTE_CACHE_BACKEND")
_REMOTE_CACHES = ("FX_GRAPH", "AUTOGRAD", "AUTOTUNE", "BUNDLED_AUTOTUNE")


class Recording:
    """`folder` must be new or empty. Without one, it is named after the time."""

    def __init__(self, command: Sequence[str], folder: str | None) -> None:
        if shutil.which(command[0]) is None:
            raise UserError(f"cannot run {display(command[0])}: there is no such program")
        self.command = list(command)
        self.run_id = uuid.uuid4().hex[:12]
        name = folder or f"tilewright-record-{datetime.datetime.now():%Y%m%d-%H%M%S}-{self.run_id[:4]}"
        self.folder = Path(name).absolute()
        self.log = self.folder / "launches.jsonl"
        self.caches = self.folder / "caches"
        self._counter = self.folder / "launches.count"
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            if any(self.folder.iterdir()):
                raise UserError(f"{display(name)} is not empty. Give --out a new folder")
            self.log.touch(exist_ok=False)
            self._counter.write_bytes(bytes(8))
        except OSError as error:
            raise UserError(
                f"cannot record in {display(name)}: {error.strerror}. Give --out another"
            ) from None

        self.environment = {name: value for name, value in os.environ.items() if name not in _SHARED_CACHES}
        self.environment |= {variable: str(self.caches / cache) for variable, cache in _CACHES.items()}
        self.environment |= {f"TORCHINDUCTOR_{cache}_REMOTE_CACHE": "0" for cache in _REMOTE_CACHES}
        self.environment |= {
            "TILEWRIGHT_LOG": str(self.log),
            "TILEWRIGHT_LOG_COUNTER": str(self._counter),
            RUN_VARIABLE: self.run_id,
        }

    def scripts(self) -> dict[str, Path]:
        """The folder of each Python file that the command names."""
        return {
            word: Path(word).parent for word in self.command if word.endswith(".py") and os.path.isfile(word)
        }

    def run(self, output: int | None) -> int:
        """Gives the exit status. `output` is the descriptor to which the program prints."""
        try:
            child = subprocess.Popen(self.command, env=self.environment, stdout=output)
        except OSError as error:
            raise UserError(f"cannot run {display(self.command[0])}: {error.strerror}") from None
        # A terminal sends Ctrl-C to the program too. Either way, what it has launched is still reported.
        with _handling(signal.SIGINT, lambda: None), _handling(signal.SIGTERM, child.terminate):
            return child.wait()

    def profile(self, ncu: _ncu.Ncu, output: int | None) -> _ncu.Report:
        with _handling(signal.SIGINT, lambda: None):
            return ncu.profile(
                self.command, environment=self.environment, output=output, log=self.folder / "ncu.csv"
            )

    def launches(self) -> int:
        """How many there were, whatever became of their lines."""
        try:
            count = int.from_bytes(self._counter.read_bytes(), sys.byteorder)
            self.log.touch()
        except OSError as error:
            raise UserError(f"the program damaged {display(self.folder)}: {error.strerror}") from None
        return count


@contextlib.contextmanager
def _handling(number: int, action: Callable[[], None]) -> Iterator[None]:
    outer = signal.signal(number, lambda *_: action())
    try:
        yield
    finally:
        signal.signal(number, outer)
