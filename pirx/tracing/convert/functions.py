"""Gives a function's converted twin, which shares its globals, closure and defaults."""

from __future__ import annotations

import ast
import weakref
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from pirx.tracing.convert import syntax
from pirx.tracing.convert.normalize import mangle
from pirx.tracing.convert.source import NotConvertibleError, find_source, nested_code
from pirx.tracing.convert.statements import convert_function

__all__ = ["NotConvertibleError", "convert", "is_converted"]

# Code objects compare by content and not by file, so both tables go by identity.
_TWINS: dict[int, CodeType] = {}
_CONVERTED: weakref.WeakValueDictionary[int, CodeType] = weakref.WeakValueDictionary()


def is_converted(function: FunctionType, or_inside: bool = False) -> bool:
    """With `or_inside`, a method of a class that a converted function defines counts too."""
    code = function.__code__
    return id(code) in _CONVERTED and (or_inside or syntax.RUNTIME in code.co_freevars)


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
    twin = twin.replace(co_name=code.co_name, co_qualname=code.co_qualname)
    _CONVERTED.update((id(inner), inner) for inner in nested_code(twin))
    return twin


def convert(function: FunctionType, runtime: ModuleType) -> FunctionType:
    """Raises `NotConvertibleError`, with the reason, where the source is not at hand."""
    code = function.__code__
    if id(code) not in _TWINS:
        _TWINS[id(code)] = _convert_code(code, function.__globals__)
        weakref.finalize(code, _TWINS.pop, id(code), None)
    twin_code = _TWINS[id(code)]
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True)) | {syntax.RUNTIME: CellType(runtime)}
    closure = tuple(cells[name] for name in twin_code.co_freevars)
    twin = FunctionType(twin_code, function.__globals__, function.__name__, function.__defaults__, closure)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin
