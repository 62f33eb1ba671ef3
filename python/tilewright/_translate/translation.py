"""A Python file's translation, and what the translator learned of each kernel."""

import ast
import dataclasses
from typing import NamedTuple

from tilewright import _C
from tilewright._errors import UserError
from tilewright._translate.names import Definition, SourceFile
from tilewright._translate.signatures import Signature, Signatures
from tilewright._translate.trees import definitions_of


class Parameter(NamedTuple):
    """As in src/translate/translate.h."""

    name: str
    role: str
    category: str
    likely_dtype: str
    ranks: set[int]
    in_shape: bool
    is_lock: bool
    compared_with: set[float]


class Note(NamedTuple):
    file: str
    line: int
    text: str


@dataclasses.dataclass(frozen=True)
class Kernel:
    definition: Definition
    signature: Signature
    julia_name: str
    launcher: str
    parameters: list[Parameter]
    grid_rank: int
    refusal: Note | None
    notes: list[Note]


@dataclasses.dataclass(frozen=True)
class Translation:
    julia: str
    kernels: list[Kernel]


def translate(file: SourceFile, signatures: Signatures | None = None) -> Translation:
    if not file.kernels:
        raise UserError(f"{file.name}:1: the file has no @ct.kernel")
    given = {}
    for kernel, _ in file.kernels:
        assert isinstance(kernel.node, ast.FunctionDef)
        names = [node.arg for node in ast.walk(kernel.node.args) if isinstance(node, ast.arg)]
        given[kernel.key] = (signatures or Signatures()).of(kernel.name, names)
    declared = {
        key: [
            (name, each.role, each.dtype, set() if each.role == "scalar" else {len(each.shape)})
            for name, each in signature.arguments.items()
        ]
        for key, signature in given.items()
    }
    try:
        definitions = definitions_of(file)
    except RecursionError:
        raise UserError(f"{file.name}:1: the code is nested too deeply") from None
    julia, results = _C.translate_to_julia(definitions, list(given), declared)
    kernels = [
        Kernel(
            definition,
            given[definition.key],
            result["name"],
            result["launcher"],
            [Parameter(*data) for data in result["parameters"]],
            result["grid_rank"],
            result["refusal"] and Note(*result["refusal"]),
            [Note(*data) for data in result["notes"]],
        )
        for (definition, _), result in zip(file.kernels, results, strict=True)
    ]
    return Translation(_licence(file) + julia, kernels)


def _licence(file: SourceFile) -> str:
    """The comments that open the file, which usually say who owns it, and where the translation came from."""
    lines = []
    for line in file.text.split("\n"):
        if not line.startswith("#"):
            break
        if not line.startswith(("#!", "# -*-", "#=")):
            lines.append(line.rstrip())
    name = " ".join(file.name.rpartition("/")[2].split())
    origin = f"# Translated from {name} by Tilewright. A Python (M, K) array is a (K, M) array here.\n\n"
    return "".join(f"{line}\n" for line in [*lines, *[""][: len(lines)]]) + origin
