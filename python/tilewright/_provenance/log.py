"""Reads a launch log. docs/provenance.md describes the fields, and _plugin/log.py writes them."""

import codecs
import contextlib
import dataclasses
import json
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tilewright import _settings
from tilewright._errors import UserError
from tilewright._files import display

FORMAT = 1

RAN = ("native", "tile", "triton", "sim", "cpu")
"""What a launch can be required to have run as."""

RUN_VARIABLE = "TILEWRIGHT_RUN"
"""Its value goes into each line, so that one run's lines can be told from another's."""

_VARIABLE = "TILEWRIGHT_LOG"
_LONGEST_LINE = 1 << 20
_MOST_HELD = 1 << 23
_START = re.compile(rb'\{"format": ?\d+, ?"kernel":')
_GRID = re.compile(rb"(\d{1,10}), ?(\d{1,10}), ?(\d{1,10})\]\}\r?\n")


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Launch:
    """One line without its grid. Fields with defaults are missing from the lines of release 0.1.0."""

    kernel: str
    requested: str
    backend: str
    execution_model: str | None
    variant: str
    failed_guards: list[dict[str, str]]
    stock_reason: str | None
    artifact: str | None
    sha256: str | None = None
    as_compiled: bool | None = None
    entry: str | None = None
    device: str | None = None
    category: str = "unknown"
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    numerics: dict[str, Any] = dataclasses.field(default_factory=dict)
    fallback: str | None = None
    overridden: list[str] = dataclasses.field(default_factory=list)
    choice: dict[str, Any] | None = None
    run: str | None = None
    pid: int | None = None
    capture: bool = False
    trial: str | None = None

    @property
    def ran(self) -> str | None:
        """One of RAN, or None if the bytes are not what that backend makes."""
        on_gpu = self.device is not None and self.device != "cpu"
        return _RAN.get((self.backend, self.execution_model, on_gpu))

    @property
    def fell_back(self) -> bool:
        return self.fallback is not None or self.stock_reason is not None

    @property
    def doubt(self) -> str | None:
        """Why this line is no evidence of what ran."""
        if self.sha256 is None or self.execution_model is None:
            return "the loaded bytes were not identified"
        if self.overridden:
            return "a stage was overridden"
        if self.as_compiled is False:
            return "the loaded bytes are not those that were compiled"
        if self.ran is None:
            return "the loaded bytes are not of the kind that the backend makes"
        return None


_RAN: dict[tuple[str, str | None, bool], str] = {
    ("native", "simt", True): "native",
    ("tileir", "tile", True): "tile",
    ("triton", "simt", True): "triton",
    ("sim", "simt", False): "sim",
    ("cpu", "cpu", False): "cpu",
    ("tileir", "cpu", False): "cpu",
}
_TYPES: dict[str, Any] = {
    field.name: getattr(field.type, "__origin__", field.type) for field in dataclasses.fields(Launch)
} | {"choice": dict | None}

Grid = tuple[int, int, int]


def read(
    file: Path | str, on_damage: Callable[[int], object] = lambda _: None
) -> Iterator[tuple[Launch, Grid] | None]:
    """Each launch in order, with None for each line that is damaged or cut short.

    `on_damage` gets the number of each such line.
    Lines that differ only in their grids share one Launch, so that a long log is parsed only where it is new.
    """
    known: dict[bytes, Launch] = {}
    whole: dict[bytes, tuple[Launch, Grid]] = {}  # In release 0.1.0, the grid did not come last.
    held = number = 0
    try:
        with open(file, "rb", buffering=1 << 16) as lines:
            while line := lines.readline(_LONGEST_LINE):
                number += 1
                head, _, tail = line.rpartition(b"[")
                if (launch := known.get(head)) and (sizes := _GRID.fullmatch(tail)):
                    yield launch, (int(sizes[1]), int(sizes[2]), int(sizes[3]))
                    continue
                if (line := line.removeprefix(codecs.BOM_UTF8)).isspace():
                    continue
                if line in whole:
                    yield whole[line]
                    continue
                if (held := held + len(line)) > _MOST_HELD:
                    known, whole, held = {}, {}, 0
                # A writer that is killed in mid-line leaves a stump, after which the next one appends.
                start = max((found.start() for found in _START.finditer(line)), default=0)
                parsed = _parse(line[start:], file)
                if start > 0 or parsed is None:
                    on_damage(number)
                if start > 0:
                    yield None
                if parsed and start == 0 and head.rstrip().endswith(b'"grid":'):
                    known[head] = parsed[0]
                elif parsed and start == 0:
                    whole[line] = parsed
                yield parsed
    except OSError as error:
        raise UserError(f"cannot read {display(file)}: {error.strerror}") from None


def _parse(line: bytes, file: Path | str) -> tuple[Launch, Grid] | None:
    try:
        fields = json.loads(line)
        version, (x, y, z) = fields["format"], fields.get("grid", (None,) * 3)
        if version > FORMAT:
            raise UserError(
                f"{display(file)} is a launch log of format {version}, and this Tilewright reads "
                f"up to {FORMAT}. Upgrade it"
            )
        ours = {name: value for name, value in fields.items() if name in _TYPES}
        is_typed = all(isinstance(value, _TYPES[name]) for name, value in ours.items())
        return (Launch(**ours), (x, y, z)) if is_typed and {type(x), type(y), type(z)} == {int} else None
    except (ValueError, TypeError, KeyError, RecursionError):
        return None


def requirement(names: Iterable[str]) -> frozenset[str]:
    """Checks names of RAN. "tileir" means "tile": reading bytecode back on the CPU does not meet it."""
    wanted = frozenset("tile" if name == "tileir" else name for name in names)
    if unknown := sorted(wanted - set(RAN)):
        raise UserError(f"a launch cannot be required to run as {unknown[0]!r}. Use {', '.join(RAN)}")
    return wanted


def objection(launches: Sequence[Launch | None], *required: str) -> str | None:
    """Why these launches do not prove that a data point ran as one of `required`. Trials are passed over."""
    wanted = requirement(required)
    own = [launch for launch in launches if launch is None or launch.trial is None]
    for launch in own:
        if launch is None:
            return "a line of the log is damaged"
        if launch.doubt:
            return f"{launch.kernel}: {launch.doubt}"
        if wanted and launch.ran not in wanted:
            because = f" ({launch.stock_reason})" if launch.stock_reason else ""
            return f"{launch.kernel} ran as {launch.ran}, not {' or '.join(sorted(wanted))}{because}"
    return None if own else "no launch was logged"


@contextlib.contextmanager
def observe() -> Iterator[list[Launch | None]]:
    """Gives a list that holds the block's launches once it ends. A log that is already on gets them too."""
    _settings.anchor_paths()
    outer = os.environ.get(_VARIABLE)
    launches: list[Launch | None] = []
    with tempfile.NamedTemporaryFile(prefix="tilewright-", suffix=".jsonl") as inner:
        os.environ[_VARIABLE] = inner.name
        try:
            yield launches
        finally:
            if outer is None:
                del os.environ[_VARIABLE]
            else:
                os.environ[_VARIABLE] = outer
            if outer:
                with open(outer, "ab", buffering=0) as log:
                    for line in inner:
                        log.write(line)
            launches += (line and line[0] for line in read(inner.name))
