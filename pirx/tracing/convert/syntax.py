"""Small builders of syntax. Generated names start with a dot, so that they never meet a user's."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from typing import Any

RUNTIME = ".pirx"
"""The free variable that holds `pirx.tracing.flow.runtime`."""
RESULT, RETURNED = ".result", ".returned"
EMIT = ".emit"
"""What a generator's pushing form hands each item to."""


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def expression(item: Any) -> ast.expr:
    return item if isinstance(item, ast.expr) else ast.Constant(item)


def runtime(name: str) -> ast.expr:
    return ast.Attribute(load(RUNTIME), name, ast.Load())


def call(function: str, *arguments: Any) -> ast.Call:
    """A call into the runtime. Arguments that are not syntax become constants."""
    return ast.Call(runtime(function), [expression(argument) for argument in arguments], [])


def assign(name: str, value: Any) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], expression(value))


def signature(parameters: Iterable[str] = ()) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in parameters], None, [], [], None, [])


def thunk(body: ast.expr, parameters: Iterable[str] = ()) -> ast.expr:
    return ast.Lambda(signature(parameters), body)


def cells(variables: Iterable[str]) -> ast.expr:
    """A function that is never called: the runtime takes the variables' cells from its closure."""
    return thunk(ast.Tuple([load(name) for name in variables], ast.Load()))


def define(name: str, arguments: ast.arguments, body: Sequence[ast.stmt]) -> ast.FunctionDef:
    fields: dict[str, Any] = {"type_params": []} if "type_params" in ast.FunctionDef._fields else {}
    return ast.FunctionDef(name=name, args=arguments, body=list(body) or [ast.Pass()], decorator_list=[], **fields)


def on_line(new: Any, source: ast.AST) -> Any:
    """`new`, placed at the start of `source`. Python reports a call that spans lines at its last one."""
    new.lineno = new.end_lineno = getattr(source, "lineno", 1)
    new.col_offset = new.end_col_offset = getattr(source, "col_offset", 0)
    return new
