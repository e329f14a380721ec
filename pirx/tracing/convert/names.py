"""Which names a piece of syntax reads and binds, and how it can leave its block."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
SCOPES = (*DEFINITIONS, ast.Lambda)
LOOPS = (ast.For, ast.While)


def in_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Every node that belongs to this function: nested definitions, but not what is in them."""
    pending = list(nodes)[::-1]
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ast.comprehension):
            pending += [*node.ifs, node.iter]
        elif not isinstance(node, SCOPES):
            pending += list(ast.iter_child_nodes(node))[::-1]


def bound(nodes: Iterable[ast.AST]) -> list[str]:
    """The names that `nodes` assign or delete, in order."""
    names = []
    for node in in_scope(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.append(node.id)
        elif isinstance(node, ast.alias):
            names.append((node.asname or node.name).partition(".")[0])
        elif isinstance(node, (*DEFINITIONS, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)) and node.name:
            names.append(node.name)
        elif isinstance(node, ast.MatchMapping) and node.rest:
            names.append(node.rest)
    return list(dict.fromkeys(names))


def read(*nodes: ast.AST | None) -> set[str]:
    """Every name that `nodes` may need the value of, in nested scopes too."""
    names = set()
    for node in (inner for outer in nodes if outer for inner in ast.walk(outer)):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            names.add(node.target.id)
        elif isinstance(node, ast.Nonlocal):
            names.update(node.names)
    return names


def parameters(arguments: ast.arguments) -> list[ast.arg]:
    listed = (*arguments.posonlyargs, *arguments.args, arguments.vararg, *arguments.kwonlyargs, arguments.kwarg)
    return [parameter for parameter in listed if parameter]


def captured(nodes: Iterable[ast.AST]) -> set[str]:
    """The names that nested functions and generators may read at any later time."""
    names = set()
    for node in in_scope(nodes):
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            body = node.body if isinstance(node.body, list) else [node.body]
            shared = declared(body, ast.Nonlocal)
            own = {*bound(body), *(parameter.arg for parameter in parameters(node.args))}.difference(shared)
            names |= read(node) - own
        elif isinstance(node, (*SCOPES, ast.GeneratorExp)):
            names |= read(node)
    return names


def declared(nodes: Iterable[ast.AST], kind: type[ast.Nonlocal | ast.Global]) -> list[str]:
    return list(dict.fromkeys(name for node in in_scope(nodes) if isinstance(node, kind) for name in node.names))


def exits(statements: Iterable[ast.AST]) -> set[type]:
    """Which of `return`, `break` and `continue` can leave `statements`."""
    kinds: set[type] = set()
    for node in statements:
        if isinstance(node, ast.Return | ast.Break | ast.Continue):
            kinds.add(type(node))
        elif isinstance(node, LOOPS):
            kinds |= exits(node.body) & {ast.Return} | exits(node.orelse)
        elif not isinstance(node, (*SCOPES, ast.expr)):
            kinds |= exits(ast.iter_child_nodes(node))
    return kinds


def always_exits(statements: Sequence[ast.stmt]) -> bool:
    """Whether the end of `statements` is plainly never reached. That of a `with` is, if it suppresses an error."""
    last = statements[-1] if statements else None
    if isinstance(last, ast.If):
        return always_exits(last.body) and always_exits(last.orelse)
    if isinstance(last, ast.While):
        return isinstance(last.test, ast.Constant) and bool(last.test.value) and ast.Break not in exits(last.body)
    return isinstance(last, ast.Return | ast.Break | ast.Continue | ast.Raise)
