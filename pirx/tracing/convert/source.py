"""Finds the syntax tree of a function, and makes sure that it is the code that really runs."""

from __future__ import annotations

import ast
import bisect
import copy
import dis
import functools
import linecache
from collections.abc import Iterator
from types import CodeType
from typing import Any

from pirx.process_wide import warnings_ignored

Function = ast.FunctionDef | ast.Lambda
_UNTELLING = ("PUSH_NULL", "EXTENDED_ARG", "NOP", "NOT_TAKEN")


class NotConvertibleError(Exception):
    """Says why a function's source cannot be converted."""


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


@functools.lru_cache(maxsize=64)
def _parse(text: str, path: str) -> tuple[dict[int, list[tuple[Function, str]]], list[CodeType]]:
    """A file's functions by first line, each with the name of the class around it, and its code objects."""
    with warnings_ignored():  # Python gave these when it first compiled the file
        tree = ast.parse(text, path)
        module = compile(tree, path, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    functions: dict[int, list[tuple[Function, str]]] = {}
    pending: list[tuple[ast.AST, str]] = [(tree, "")]
    while pending:
        node, owner = pending.pop()
        if isinstance(node, Function):
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            functions.setdefault(first, []).append((node, owner))
        pending += [
            (child, node.name if isinstance(node, ast.ClassDef) else owner) for child in ast.iter_child_nodes(node)
        ]
    return functions, list(nested_code(module))


def _fingerprint(code: CodeType) -> list[Any]:
    """All that `code` does, but for how it looks up a method, which differs where a notebook has compiled it."""
    listing = dis.Bytecode(code)
    steps = [step for step in listing if step.opname not in _UNTELLING]
    place = functools.partial(bisect.bisect_left, [step.offset for step in steps])
    handlers = listing.exception_entries  # type: ignore[attr-defined]
    parts: list[Any] = [(place(entry.start), place(entry.end), place(entry.target)) for entry in handlers]
    for step in steps:
        if isinstance(step.argval, CodeType):
            operand: Any = _fingerprint(step.argval)
        elif step.opcode in dis.hasjrel:
            operand = place(step.argval)
        else:
            operand = sorted(map(repr, step.argval)) if isinstance(step.argval, frozenset) else repr(step.argval)
        parts.append((step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), operand))
    return parts


def _spans(node: ast.Lambda, code: CodeType) -> bool:
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    return all(
        start <= (line, column or 0) and (end_line or 0, end_column) <= end
        for step, (line, end_line, column, end_column) in (
            (s, s.positions or [None] * 4) for s in dis.get_instructions(code)
        )
        if line and end_column and not step.opname.startswith("RETURN_VALUE")
    )


def find_source(code: CodeType, module_globals: dict[str, Any]) -> tuple[Function, str]:
    """A copy of the tree that `code` was compiled from, and the name of the class around it."""
    path = module_globals.get("__file__", "") if code.co_filename.startswith("<frozen ") else code.co_filename
    linecache.checkcache(path)
    lines = linecache.getlines(path, module_globals)
    if not lines:
        raise NotConvertibleError("Python did not keep its source; define it in a file or a notebook cell")
    changed = NotConvertibleError("its file has changed since it was imported")
    try:
        functions, codes = _parse("".join(lines), code.co_filename)
    except SyntaxError:
        raise changed from None
    found = [
        (node, owner)
        for node, owner in functions.get(code.co_firstlineno, ())
        if getattr(node, "name", "<lambda>") == code.co_name
    ]
    if len(found) > 1:
        found = [(node, owner) for node, owner in found if isinstance(node, ast.Lambda) and _spans(node, code)]
    is_rewritten = any(name.startswith("@py") for inner in nested_code(code) for name in inner.co_names)  # by pytest
    twins = (other for other in codes if other.co_firstlineno == code.co_firstlineno and other.co_name == code.co_name)
    if not found or not (is_rewritten or _fingerprint(code) in map(_fingerprint, twins)):
        raise changed
    node, owner = max(found, key=lambda candidate: candidate[0].col_offset)
    return copy.deepcopy(node), owner


def original_code(converted: CodeType, module_globals: dict[str, Any]) -> CodeType:
    """The code that Python compiles for a function which converted code has defined."""
    path, line = converted.co_filename, converted.co_firstlineno
    functions, codes = _parse("".join(linecache.getlines(path, module_globals)), path)
    named = [code for code in codes if code.co_name == converted.co_name and code.co_firstlineno <= line]
    if converted.co_name != "<lambda>":  # its decorators, if it has any, come before its line
        return max(named, key=lambda code: code.co_firstlineno)
    start = max((first, column) for first, _, column, _ in converted.co_positions() if first and column is not None)
    around = [
        node
        for node, _ in functions[line]
        if isinstance(node, ast.Lambda)
        and (line, node.col_offset) <= start < (node.end_lineno or 0, node.end_col_offset or 0)
    ]
    first = min((at, column) for at, _, column, end in converted.co_positions() if at and column is not None and end)
    node = max((node for node in around if (line, node.col_offset) <= first), key=lambda node: node.col_offset)
    return next(code for code in named if code.co_firstlineno == line and _spans(node, code))


def inner_code(function: Any, name: str) -> CodeType:
    """The code of the function `name`, which `function` defines."""
    return next(code for code in nested_code(function.__code__) if code.co_name == name)
