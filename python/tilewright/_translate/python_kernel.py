"""Makes a real `ct.kernel` of a definition, without running the rest of its file or importing torch."""

import ast
import copy
import importlib
import linecache
import types
from typing import Any

import cuda.tile as ct

from tilewright._errors import UserError
from tilewright._translate.names import Definition, External, Meaning, Scope, SourceFile, Unknown, member
from tilewright._translate.trees import local_names


def python_kernel(definition: Definition) -> Any:
    try:
        return ct.kernel(_Loader().value(definition, is_kernel=True))
    except UserError:
        raise
    except Exception as error:  # The constants are the user's own expressions.
        place = f"{definition.scope.file.name}:{definition.node.lineno}"
        raise UserError(f"{place}: cannot load {definition.name}: {error}") from None


def _torch() -> types.ModuleType:
    """Kernels use torch only for the names of dtypes."""
    module = types.ModuleType("torch")
    vars(module).update(
        {name.rstrip("_"): each for name, each in vars(ct).items() if isinstance(each, ct.DType)}
    )
    vars(module).update(inf=float("inf"), Tensor=object)
    return module


def _imported(path: str) -> Any:
    first, *rest = path.split(".")
    if not rest and hasattr(builtins := importlib.import_module("builtins"), first):
        return getattr(builtins, first)
    value: Any = _torch() if first == "torch" else importlib.import_module(first)
    for name in rest:
        value = getattr(value, name, None) or importlib.import_module(f"{value.__name__}.{name}")
    return value


class _Loader:
    def __init__(self) -> None:
        self._values: dict[object, Any] = {}

    def value(self, meaning: Meaning, is_kernel: bool = False) -> Any:
        if isinstance(meaning, Unknown):
            raise ValueError(f"{meaning.what} has no value here")
        if isinstance(meaning, External):
            return _imported(meaning.path)
        if isinstance(meaning, SourceFile):
            return self._values.setdefault(meaning, types.ModuleType(meaning.path.stem))
        if meaning not in self._values:
            self._values[meaning] = self._defined(meaning, is_kernel)
        return self._values[meaning]

    def _defined(self, definition: Definition, is_kernel: bool) -> Any:
        node, file = definition.node, definition.scope.file
        if isinstance(node, ast.expr):
            return self._evaluated(node, definition.scope)
        # Decorators give hints, and only a kernel's own annotations mean anything to cuTile.
        bare = copy.copy(node)
        bare.decorator_list, bare.returns, bare.args = [], None, copy.deepcopy(node.args)
        annotations = {}
        for argument in ast.walk(bare.args):
            if isinstance(argument, ast.arg):
                if is_kernel and argument.annotation:
                    annotations[argument.arg] = self._annotation(argument.annotation, definition.scope)
                argument.annotation = None
        # cuTile reads the source again, by the file's name.
        linecache.cache[file.name] = (
            len(file.text),
            None,
            [f"{line}\n" for line in file.text.split("\n")],
            file.name,
        )
        namespace = self._namespace(bare, definition.scope)
        exec(compile(ast.Module([bare], []), file.name, "exec"), namespace)
        namespace[node.name].__annotations__ = annotations
        return namespace[node.name]

    def _annotation(self, node: ast.expr, scope: Scope) -> Any:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            node = ast.parse(node.value, mode="eval").body
        return self._evaluated(node, scope)

    def _evaluated(self, node: ast.expr, scope: Scope) -> Any:
        return eval(compile(ast.Expression(node), scope.file.name, "eval"), self._namespace(node, scope))

    def _namespace(self, code: ast.AST, scope: Scope) -> dict[str, Any]:
        namespace = {}
        own = local_names(code) | {each.name for each in ast.walk(code) if isinstance(each, ast.FunctionDef)}
        for node in ast.walk(code):
            if isinstance(node, ast.Name) and node.id not in own and node.id not in namespace:
                namespace[node.id] = self.value(scope.look_up(node.id))
            elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") not in own:
                owner = scope.resolve(node.value)
                if isinstance(owner, SourceFile) and (meaning := member(owner, node.attr)):
                    setattr(self.value(owner), node.attr, self.value(meaning))
        return namespace
