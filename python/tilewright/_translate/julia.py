"""A Julia file, as the front end in src/julia sees it."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tilewright import _C
from tilewright._translate.signatures import Argument

ArgumentTypes = Sequence[tuple[str, str, int, int, int, float]]


class Diagnostic(NamedTuple):
    line: int
    column: int
    rule: str
    message: str
    fix: str
    is_error: bool

    def spelled(self, file: str) -> str:
        level = "error" if self.is_error else "warning"
        return f"{file}:{self.line}:{self.column}: {level}: {self.message} [{self.rule}]\n    fix: {self.fix}"


@dataclasses.dataclass(frozen=True)
class Lowered:
    """As in src/julia/front_end.h."""

    ir: str
    errors: list[Diagnostic]
    progress: int
    types: list[str]
    tiles: dict[int, list[int]]
    unsupported: str


class JuliaFile:
    def __init__(self, text: str, name: str) -> None:
        self.text = text
        self.name = name
        self._program = _C.JuliaProgram(text, name)
        self.kernels = {kernel: (line, parameters) for kernel, line, parameters in self._program.kernels()}

    def validate(self, kernel: str, given: Mapping[str, Argument] | None = None) -> list[Diagnostic]:
        types = {name: each.for_julia(each.value is not None) for name, each in (given or {}).items()}
        return [Diagnostic(*data) for data in self._program.validate(kernel, types)]

    def lower(self, kernel: str, types: ArgumentTypes, with_ir: bool = True) -> Lowered:
        data = self._program.lower(kernel, list(types), with_ir)
        errors = [each for each in (Diagnostic(*found) for found in data.pop("diagnostics")) if each.is_error]
        return Lowered(errors=errors, **data)
