"""Gives the converted twin of a function's code. It has the same free variables, and one more for the runtime."""

from __future__ import annotations

import ast
import weakref
from types import CodeType, FunctionType
from typing import Any

from pirx.tracing.convert import syntax
from pirx.tracing.convert.normalize import mangle
from pirx.tracing.convert.source import find_source, nested_code
from pirx.tracing.convert.statements import convert_function

# Code objects compare by content and not by file, so this goes by identity.
_TWINS: dict[int, CodeType] = {}


def is_converted(function: FunctionType) -> bool:
    return syntax.RUNTIME in function.__code__.co_freevars


def _convert_code(code: CodeType, module_globals: dict[str, Any]) -> CodeType:
    node, owner = find_source(code, module_globals)
    mangle(node, owner)
    body = node.body if isinstance(node.body, list) else [ast.copy_location(ast.Return(node.body), node.body)]
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    function = ast.copy_location(syntax.define(".function", node.args, body), node)
    convert_function(function)
    outer = syntax.define(".outer", syntax.signature([syntax.RUNTIME, *code.co_freevars]), [function])
    module = ast.fix_missing_locations(ast.Module([syntax.on_line(outer, node)], []))
    compiled = compile(module, code.co_filename, "exec", dont_inherit=True)
    twin = next(inner for inner in nested_code(compiled) if inner.co_name == ".function")
    return twin.replace(co_name=code.co_name, co_qualname=code.co_qualname)


def converted_code(function: FunctionType) -> CodeType:
    """Raises `NotConvertibleError`, with the reason, where the source is not at hand."""
    code = function.__code__
    if id(code) not in _TWINS:
        _TWINS[id(code)] = _convert_code(code, function.__globals__)
        weakref.finalize(code, _TWINS.pop, id(code), None)
    return _TWINS[id(code)]
