"""Reduces Python's syntax trees to the nodes of src/translate/syntax.h, with their comments."""

import ast
import io
import tokenize
from collections.abc import Sequence
from typing import NamedTuple

from tilewright._translate.names import Definition, External, Meaning, Scope, SourceFile, Unknown, member

# fmt: off
_OPERATORS = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**",
    ast.MatMult: "@", ast.LShift: "<<", ast.RShift: ">>", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^",
    ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Is: "is",
    ast.IsNot: "is not", ast.And: "and", ast.Or: "or", ast.USub: "-", ast.UAdd: "+", ast.Invert: "~",
    ast.Not: "not",
}
# fmt: on
_ANNOTATIONS = {
    "ct.Constant": "constant",
    "ct.Array": "array",
    "ct.IndexedWithInt64": "array",
    "torch.Tensor": "array",
    "ct.ScalarInt64": "int64",
}


class Node(NamedTuple):
    kind: str
    text: str
    line: int
    children: Sequence["Node"] = ()
    comment: str = ""


def definitions_of(file: SourceFile) -> dict[str, tuple[str, str, Node]]:
    """The file's kernels and all that they use: by key, a name, a file and a tree."""
    trees: dict[str, tuple[str, str, Node]] = {}
    hints = {kernel.key: keywords for kernel, keywords in file.kernels}
    pending = [kernel for kernel, _ in file.kernels]
    while pending:
        definition = pending.pop()
        if definition.key not in trees:
            tree = _Reducer(definition, pending).reduce(hints.get(definition.key, []))
            trees[definition.key] = (definition.name, definition.scope.file.name, tree)
    return trees


def local_names(function: ast.AST) -> set[str]:
    names = set()
    for node in ast.walk(function):
        if isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
    return names


def _comments(lines: Sequence[str], first: int, last: int) -> dict[int, str]:
    """By line. Only a line that mixes `#` with quotes needs the tokenizer, which is slow."""
    marked = [number for number in range(first, last + 1) if "#" in lines[number - 1]]
    text = "\n".join(lines[first - 1 : last])
    if not any(
        '"' in lines[n - 1].partition("#")[0] or "'" in lines[n - 1].partition("#")[0] for n in marked
    ):
        return {number: lines[number - 1][lines[number - 1].index("#") :].rstrip() for number in marked}
    comments = {}
    try:
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            if token.type == tokenize.COMMENT:
                comments[token.start[0] + first - 1] = token.string.rstrip()
    except (tokenize.TokenError, SyntaxError):
        pass  # An expression may end inside its brackets, after the last comment.
    return comments


def _annotation(scope: Scope, node: ast.expr | None, depth: int = 0) -> str:
    """One of "constant", "constant int", "int", "array" and the like, or nothing."""
    if node is None or depth > 10:
        return ""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        try:
            return _annotation(scope, ast.parse(node.value, mode="eval").body, depth + 1)
        except SyntaxError:
            return ""
    if isinstance(node, ast.Subscript):
        is_constant = scope.names(node.value, "ct.Constant")
        return f"constant {_annotation(scope, node.slice, depth + 1)}" if is_constant else ""
    meaning = scope.resolve(node)
    if isinstance(meaning, Definition) and isinstance(meaning.node, ast.expr):
        return _annotation(meaning.scope, meaning.node, depth + 1)
    return _ANNOTATIONS.get(meaning.short, meaning.short) if isinstance(meaning, External) else ""


class _Reducer:
    def __init__(self, definition: Definition, used: list[Definition]) -> None:
        self._node = definition.node
        self._scope = definition.scope
        self._used = used
        self._locals = local_names(self._node)
        self._lines = definition.scope.file.text.split("\n")
        self._done = self._node.lineno - 1
        """The last line whose comment has found its place."""
        self._comments = _comments(self._lines, self._node.lineno, self._node.end_lineno or 0)

    def reduce(self, hints: Sequence[ast.keyword]) -> Node:
        node = self._node
        if isinstance(node, ast.expr):
            return self._expression(node)._replace(comment=self._comments.get(node.lineno, ""))
        docstring = ast.get_docstring(node)
        parameters = self._parameters(node)
        if docstring is not None:
            self._done = node.body[0].end_lineno or 0
        body = self._block(node.body[0 if docstring is None else 1 :], node.lineno)
        if node.args.vararg or node.args.kwarg:
            body = Node("Block", "", node.lineno, [Node("Unsupported", "`*args` or `**kwargs`", node.lineno)])
        self._locals = set()
        options = [Node("Keyword", h.arg or "**", h.lineno, [self._expression(h.value)]) for h in hints]
        above: list[Node] = []
        line = min([node.lineno, *(each.lineno for each in node.decorator_list)]) - 1
        while line > 0 and self._lines[line - 1].lstrip().startswith("#"):
            above.insert(0, Node("Comment", "", line, (), self._lines[line - 1].strip()))
            line -= 1
        groups = [Node("Tuple", "", node.lineno, group) for group in (parameters, options, above)]
        return Node("Function", docstring or "", node.lineno, [groups[0], body, *groups[1:]])

    def _parameters(self, function: ast.FunctionDef) -> list[Node]:
        given = function.args
        positional = given.posonlyargs + given.args
        defaults = [*[None] * (len(positional) - len(given.defaults)), *given.defaults, *given.kw_defaults]
        parameters = []
        names, self._locals = self._locals, set()
        for argument, default in zip(positional + given.kwonlyargs, defaults, strict=True):
            children = [Node("String", _annotation(self._scope, argument.annotation), argument.lineno)]
            children += [self._expression(default)] if default else []
            comment = " ".join(self._take(argument.lineno))
            parameters.append(Node("Parameter", argument.arg, argument.lineno, children, comment))
        self._locals = names
        return parameters

    def _take(self, last: int) -> list[str]:
        """The comments not yet placed, up to line `last`."""
        lines = range(self._done + 1, last + 1)
        self._done = max(self._done, last)
        return [self._comments[line] for line in lines if line in self._comments]

    def _block(self, statements: Sequence[ast.stmt], line: int) -> Node:
        nodes: list[Node] = []
        for statement in statements:
            for line_above in range(self._done + 1, statement.lineno):
                is_gap = not self._lines[line_above - 1].strip() and nodes and nodes[-1] != _GAP
                nodes += [Node("Comment", "", line_above, (), text) for text in self._take(line_above)]
                nodes += [_GAP] if is_gap else []
            compound = isinstance(statement, ast.If | ast.For | ast.While)
            *above, beside = self._take(statement.lineno if compound else statement.end_lineno or 0) or [""]
            nodes += [Node("Comment", "", statement.lineno, (), text) for text in above]
            node = self._statement(statement)
            if node.kind != "Comment" or beside:
                nodes.append(node._replace(comment=beside))
        return Node("Block", "", line, nodes)

    def _statement(self, node: ast.stmt) -> Node:
        line, reduce = node.lineno, self._expression
        match node:
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                return Node("Assign", "", line, [reduce(target), reduce(value)])
            case ast.AugAssign(target, operator, value):
                updated = Node("Binary", _OPERATORS[type(operator)], line, [reduce(target), reduce(value)])
                return Node("Assign", "update", line, [reduce(target), updated])
            case ast.Pass() | ast.AnnAssign() | ast.Expr(ast.Constant()):
                return Node("Comment", "", line)
            case ast.Expr(value):
                return Node("Evaluate", "", line, [reduce(value)])
            case ast.If(test, body, otherwise):
                return Node(
                    "If", "", line, [reduce(test), self._block(body, line), self._block(otherwise, line)]
                )
            case ast.For(target, iterable, body, []):
                return Node("For", "", line, [reduce(target), reduce(iterable), self._block(body, line)])
            case ast.While(test, body, []):
                return Node("While", "", line, [reduce(test), self._block(body, line)])
            case ast.Return(value):
                return Node("Return", "", line, [reduce(value)] if value else [])
            case ast.Break() | ast.Continue():
                return Node("Jump", type(node).__name__.lower(), line)
        return self._unsupported(node)

    def _expression(self, node: ast.expr) -> Node:
        line, reduce = node.lineno, self._expression
        match node:
            case ast.Constant(None):
                return Node("None", "", line)
            case ast.Constant(bool(value)):
                return Node("Bool", str(value).lower(), line)
            case ast.Constant(int(value)) if value < 2**64:
                return Node("Integer", str(value), line)
            case ast.Constant(float(value)):
                return Node("Float", repr(value), line)
            case ast.Constant(str(value)):
                return Node("String", value.encode(errors="replace").decode(), line)
            case ast.Name(name):
                return Node("Local", name, line) if name in self._locals else self._named(node)
            case ast.Attribute(value, name):
                is_dotted = self._is_global(value) and member(self._scope.resolve(value), name)
                return self._named(node) if is_dotted else Node("Attribute", name, line, [reduce(value)])
            case ast.Tuple(items):
                return Node("Tuple", "", line, [*map(reduce, items)])
            case ast.Call(callee, arguments, keywords) if all(keyword.arg for keyword in keywords):
                named = [Node("Keyword", k.arg or "", line, [reduce(k.value)]) for k in keywords]
                meaning = self._scope.resolve(callee) if self._is_global(callee) else None
                function = self._meant(meaning, callee) if meaning else reduce(callee)
                return Node("Call", "", line, [function, *map(reduce, arguments), *named])
            case ast.BinOp(left, operator, right):
                return Node("Binary", _OPERATORS[type(operator)], line, [reduce(left), reduce(right)])
            case ast.UnaryOp(operator, operand):
                return Node("Unary", _OPERATORS[type(operator)], line, [reduce(operand)])
            case ast.BoolOp(operator, values):
                return _chain(_OPERATORS[type(operator)], [*map(reduce, values)])
            case ast.Compare(left, tests, rest) if all(type(test) in _OPERATORS for test in tests):
                links = zip(tests, map(reduce, [left, *rest]), map(reduce, rest), strict=False)
                return _chain("and", [Node("Binary", _OPERATORS[type(t)], line, [a, b]) for t, a, b in links])
            case ast.IfExp(test, if_true, if_false):
                return Node("Choice", "", line, [reduce(test), reduce(if_true), reduce(if_false)])
            case ast.Subscript(value, index):
                return Node("Subscript", "", line, [reduce(value), reduce(index)])
            case ast.Slice(None, None, None):
                return Node("Colon", "", line)
        return self._unsupported(node)

    def _is_global(self, node: ast.expr) -> bool:
        while isinstance(node, ast.Attribute):
            node = node.value
        return isinstance(node, ast.Name) and node.id not in self._locals

    def _named(self, node: ast.Name | ast.Attribute) -> Node:
        """A constant keeps its name, even if it is only an alias."""
        if isinstance(node, ast.Name):
            return self._meant(self._scope.look_up(node.id), node)
        return self._meant(member(self._scope.resolve(node.value), node.attr), node)

    def _meant(self, meaning: Meaning | None, node: ast.expr) -> Node:
        if isinstance(meaning, Definition):
            self._used.append(meaning)
            return Node("Global", meaning.key, node.lineno)
        if isinstance(meaning, External):
            return Node("External", meaning.short, node.lineno)
        return (
            Node("Unsupported", meaning.what, node.lineno)
            if isinstance(meaning, Unknown)
            else self._unsupported(node)
        )

    @staticmethod
    def _unsupported(node: ast.stmt | ast.expr) -> Node:
        return Node("Unsupported", f"`{ast.unparse(node).splitlines()[0][:60]}`", node.lineno)


_GAP = Node("Comment", "", 0)


def _chain(operator: str, operands: list[Node]) -> Node:
    result = operands[0]
    for operand in operands[1:]:
        result = Node("Binary", operator, result.line, [result, operand])
    return result
