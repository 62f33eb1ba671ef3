"""What the user says of a kernel's arguments: `--signature`, or the launches of a script."""

import ast
import dataclasses
from collections.abc import Iterable, Mapping, Sequence

from tilewright import _C
from tilewright._errors import UserError

JULIA_TYPES = {
    python.removeprefix("ct.").rstrip("_"): julia.removeprefix("ct.")
    for python, julia in _C.translated_names()
    if python.count(".") == 1
}


@dataclasses.dataclass(frozen=True)
class Argument:
    """A number, an array or a list of arrays. What is None is left to be inferred or chosen."""

    role: str
    dtype: str
    shape: tuple[int | None, ...] = ()
    value: float | None = None
    length: int = 0

    def for_julia(self, constant: bool) -> tuple[str, str, int, int, int, float]:
        """As the Julia front end takes it."""
        kind = "constant" if constant and self.role == "scalar" else self.role
        dtype = self.dtype.replace("32", "64") if kind == "constant" else self.dtype
        value = self.value or 0
        whole = 0 if isinstance(value, float) else value
        return kind, JULIA_TYPES[dtype], len(self.shape), self.length, whole, float(value)


@dataclasses.dataclass
class Signature:
    arguments: dict[str, Argument] = dataclasses.field(default_factory=dict)
    grid: tuple[int, ...] = ()


class Signatures:
    """By the name of a kernel. Those under "" hold for every kernel that has such parameters."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._by_kernel: dict[str, Signature] = {}
        self._unused: set[tuple[str, str]] = set()
        for text in texts:
            self.add(text)

    def add(self, text: str, must_be_used: bool = True) -> None:
        """Takes `A=float16[:, :], n=100`, or the same as `kernel(...)`. What was said before stands."""
        has_name = text.partition("(")[0].strip().isidentifier()
        try:
            call = ast.parse(text.strip() if has_name else f"_({text})", mode="eval").body
            if not isinstance(call, ast.Call) or call.args:
                raise ValueError
            kernel = ast.unparse(call.func) if has_name else ""
            signature = self._by_kernel.setdefault(kernel, Signature())
            for keyword in call.keywords:
                if keyword.arg == "grid" and isinstance(keyword.value, ast.Tuple):
                    signature.grid = signature.grid or tuple(map(_size, keyword.value.elts))
                else:
                    signature.arguments.setdefault(keyword.arg or "", _argument(keyword.value))
                    self._unused |= {(kernel, keyword.arg or "")} if must_be_used else set()
        except (SyntaxError, ValueError, TypeError):
            example = "A=float16[:, :], ids=int32[100], n=int32, TILE=64, grid=(4,)"
            raise UserError(f"cannot read the signature {text!r}. One looks like: {example}") from None

    def of(self, kernel: str, parameters: Sequence[str]) -> Signature:
        result = Signature()
        for name in ("", kernel):
            given = self._by_kernel.get(name, Signature())
            result.arguments |= {p: given.arguments[p] for p in parameters if p in given.arguments}
            result.grid = given.grid or result.grid
            self._unused -= {(name, parameter) for parameter in parameters}
        return result

    def check_all_used(self) -> None:
        for kernel, parameter in sorted(self._unused):
            raise UserError(
                f"--signature names `{parameter}`, but no kernel {kernel} has it".replace("  ", " ")
            )


def number(value: float) -> Argument:
    dtype = "bool" if isinstance(value, bool) else "float32" if isinstance(value, float) else "int32"
    return Argument("scalar", dtype, value=value)


def describe(arguments: Mapping[str, Argument], grid: Sequence[int]) -> str:
    """In the form that `Signatures.add` reads."""

    def spell(argument: Argument) -> str:
        array = f"{argument.dtype}[{', '.join(map(str, argument.shape))}]"
        return {"array": array, "list": f"[{', '.join([array] * argument.length)}]"}.get(
            argument.role, repr(argument.value)
        )

    return ", ".join([*(f"{name}={spell(each)}" for name, each in arguments.items()), f"grid={tuple(grid)}"])


def _size(node: ast.expr) -> int:
    size = ast.literal_eval(node)
    if not isinstance(size, int) or not 0 < size < 2**31:
        raise ValueError
    return size


def _argument(node: ast.expr) -> Argument:
    match node:
        case ast.Name(dtype) if dtype in JULIA_TYPES:
            return Argument("scalar", dtype)
        case ast.Subscript(ast.Name(dtype), index) if dtype in JULIA_TYPES:
            sizes = index.elts if isinstance(index, ast.Tuple) else [index]
            return Argument(
                "array", dtype, tuple(None if isinstance(s, ast.Slice) else _size(s) for s in sizes)
            )
        case ast.List([ast.Subscript() as first, *rest]):
            return dataclasses.replace(_argument(first), role="list", length=1 + len(rest))
    value = float(ast.unparse(node)) if ast.unparse(node) in ("inf", "-inf") else ast.literal_eval(node)
    if not isinstance(value, int | float) or (isinstance(value, int) and not -(2**63) <= value < 2**63):
        raise ValueError
    return number(value)
