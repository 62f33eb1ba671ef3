"""Finds what the names in a Python file stand for, without running it."""

import ast
import dataclasses
import warnings
from collections.abc import Iterator
from pathlib import Path

from tilewright._errors import UserError
from tilewright._files import display
from tilewright._translate.files import read_source

_LIBRARIES = ("cuda", "numpy", "torch", "math", "typing")


@dataclasses.dataclass(frozen=True)
class External:
    """Something of a library, or a builtin."""

    path: str

    @property
    def short(self) -> str:
        """As the translator spells it: `cuda.tile._stub.load` is `ct.load`."""
        path = ".".join(part for part in self.path.split(".") if not part.startswith("_"))
        for library, alias in (("cuda.tile", "ct"), ("numpy", "np")):
            if f"{path}.".startswith(f"{library}."):
                return alias + path.removeprefix(library)
        return path


@dataclasses.dataclass(frozen=True)
class Unknown:
    what: str


@dataclasses.dataclass(frozen=True)
class Definition:
    """A function, or the expression of a constant."""

    name: str
    node: ast.FunctionDef | ast.expr
    scope: "Scope"

    @property
    def key(self) -> str:
        return f"{self.scope.file.name}:{self.node.lineno}:{self.name}"


@dataclasses.dataclass(frozen=True)
class _Import:
    module: str
    level: int = 0
    member: str = ""


class Scope:
    """A module, or a function or class that kernels are defined in."""

    def __init__(self, file: "SourceFile", node: ast.AST, parent: "Scope | None") -> None:
        self.file = file
        self._parent = parent
        self._bindings: dict[str, list[Definition | _Import | Unknown]] = {}
        self._starred: list[_Import] = []
        self.statements = list(_statements(node))
        if isinstance(node, ast.FunctionDef):
            for argument in ast.walk(node.args):
                if isinstance(argument, ast.arg):
                    self._bind(argument.arg, Unknown(f"`{argument.arg}`, an argument of {node.name},"))
        for statement in self.statements:
            self._read(statement)

    def _bind(self, name: str, meaning: Definition | _Import | Unknown) -> None:
        if not isinstance(meaning, _Import) or meaning.member != name:
            self.file.own_names.add(name)
        if meaning not in self._bindings.setdefault(name, []):
            self._bindings[name].append(meaning)

    def _read(self, statement: ast.stmt) -> None:
        match statement:
            case ast.FunctionDef(name):
                self._bind(name, Definition(name, statement, self))
            case ast.Import(names):
                for alias in names:
                    top = alias.name.partition(".")[0]
                    self._bind(alias.asname or top, _Import(alias.name if alias.asname else top))
            case ast.ImportFrom(module, names, level):
                for alias in names:
                    if alias.name == "*":
                        self._starred.append(_Import(module or "", level))
                    self._bind(alias.asname or alias.name, _Import(module or "", level, alias.name))
            case ast.Assign(targets, value):
                for target in targets:
                    self._assign(target, value)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self._assign(target, value)
            case ast.AugAssign(target) | ast.For(target):
                self._assign(target, None)

    def _assign(self, target: ast.expr, value: ast.expr | None) -> None:
        if isinstance(target, ast.Name):
            unknown = Unknown(f"`{target.id}`, whose value is known only when the file runs,")
            self._bind(target.id, Definition(target.id, value, self) if value else unknown)
        elif isinstance(target, ast.Tuple):
            parts = value.elts if isinstance(value, ast.Tuple) else []
            for index, part in enumerate(target.elts):
                self._assign(part, parts[index] if len(parts) == len(target.elts) else None)

    def look_up(self, name: str, depth: int = 0) -> "Meaning":
        meanings = self._bindings.get(name, [])
        imports = [meaning for meaning in meanings if isinstance(meaning, _Import)]
        if depth > 20:
            return Unknown(f"`{name}`, which is defined by itself,")
        if imports and not any(isinstance(m, Definition) and not _is_none(m.node) for m in meanings):
            return self.file.imported(imports[0], depth + 1)
        if len(meanings) > 1 or (meanings and self._parent is None and name in self.file.declared_global):
            return Unknown(f"`{name}`, which is assigned more than once,")
        if meanings and not isinstance(meanings[0], _Import):
            return meanings[0]
        if self._parent:
            return self._parent.look_up(name, depth)
        for star in self._starred:
            meaning = self.file.imported(dataclasses.replace(star, member=name), depth + 1)
            if not isinstance(meaning, Unknown) and meaning != External(name) and name not in _BUILTINS:
                return meaning
        return External(name)

    def resolve(self, node: ast.expr, depth: int = 0) -> "Meaning | None":
        """What a name or a dotted name stands for, through any aliases. None for other expressions."""
        meaning: Meaning | None = None
        if isinstance(node, ast.Name):
            meaning = self.look_up(node.id, depth)
        elif isinstance(node, ast.Attribute):
            meaning = member(self.resolve(node.value, depth), node.attr, depth)
        if isinstance(meaning, Definition) and isinstance(meaning.node, ast.Name | ast.Attribute):
            return meaning.scope.resolve(meaning.node, depth + 1) or meaning
        return meaning

    def names(self, node: ast.expr, short: str) -> bool:
        """Whether `node` names that thing of a library. No other file is read unless the last word fits."""
        word = node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")
        if not short.endswith(f".{word}") and (
            word not in self.file.own_names or isinstance(node, ast.Attribute)
        ):
            return False
        meaning = self.resolve(node)
        return isinstance(meaning, External) and meaning.short == short


class SourceFile:
    def __init__(self, path: Path, text: str | None = None, others: "dict[Path, SourceFile] | None" = None):
        self.path = path
        self.name = display(path)
        self.text = read_source(path) if text is None else text
        self._others = {} if others is None else others
        self._others[path.resolve()] = self
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(self.text, self.name)
        except SyntaxError as error:
            raise UserError(f"{self.name}:{error.lineno}:{error.offset}: syntax error: {error.msg}") from None
        except (RecursionError, MemoryError):
            raise UserError(f"{self.name}:1: the code is nested too deeply") from None
        self.declared_global: set[str] = set()
        self.own_names: set[str] = set()
        """Those that this file chose, which may be aliases of anything."""
        self.scope = Scope(self, tree, None)
        self.kernels: list[tuple[Definition, list[ast.keyword]]] = []
        """Each with its hints."""
        self._find_kernels(self.scope)

    def _find_kernels(self, scope: Scope) -> None:
        for statement in scope.statements:
            match statement:
                case ast.Global(names):
                    self.declared_global.update(names)
                case ast.Assign(_, ast.Call(callee, [function], hints)) if scope.names(callee, "ct.kernel"):
                    meaning = scope.resolve(function)
                    if isinstance(meaning, Definition) and isinstance(meaning.node, ast.FunctionDef):
                        self._add_kernel(meaning, hints)
                case ast.FunctionDef() | ast.ClassDef():
                    for decorator in statement.decorator_list:
                        call = decorator if isinstance(decorator, ast.Call) else ast.Call(decorator, [], [])
                        if isinstance(statement, ast.FunctionDef) and scope.names(call.func, "ct.kernel"):
                            self._add_kernel(Definition(statement.name, statement, scope), call.keywords)
                    self._find_kernels(Scope(self, statement, scope))

    def _add_kernel(self, kernel: Definition, hints: list[ast.keyword]) -> None:
        if all(kernel.node is not other.node for other, _ in self.kernels):
            self.kernels.append((kernel, hints))

    def imported(self, what: _Import, depth: int) -> "Meaning":
        parts = [*filter(None, what.module.split("."))]
        if not what.level and parts[0] in _LIBRARIES:
            return External(".".join(filter(None, (what.module, what.member))))
        folders = self.path.resolve().parents
        for folder in folders[what.level - 1 : what.level] if what.level else folders:
            if what.member and (module := self._module_at(folder.joinpath(*parts, what.member))):
                return module
            if module := self._module_at(folder.joinpath(*parts)):
                return module.scope.look_up(what.member, depth) if what.member else module
        return Unknown(f"`{what.member or what.module}`, from a module that is not beside this file,")

    def _module_at(self, stem: Path) -> "SourceFile | None":
        for path in (Path(f"{stem}.py"), stem / "__init__.py"):
            if path.is_file():
                return self._others.get(path) or SourceFile(path, others=self._others)
        return None


Meaning = External | Unknown | Definition | SourceFile
_BUILTINS = ("range", "min", "max", "abs", "len", "int", "float", "bool", "divmod")


def member(owner: Meaning | None, name: str, depth: int = 0) -> Meaning | None:
    if isinstance(owner, External):
        return External(f"{owner.path}.{name}")
    if isinstance(owner, SourceFile):
        return owner.scope.look_up(name, depth + 1)
    return owner if isinstance(owner, Unknown) else None


def _is_none(node: ast.AST) -> bool:
    """What a failed import is often replaced with."""
    return isinstance(node, ast.Constant) and node.value is None


def _statements(node: ast.AST) -> Iterator[ast.stmt]:
    """Those of one scope, at any depth of `if`, `try` and `with`."""
    for field in ("body", "handlers", "orelse", "finalbody"):
        for child in getattr(node, field, ()):
            if isinstance(child, ast.stmt):
                yield child
            if not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                yield from _statements(child)
