"""The source of a function that is pickled by value. A worker may lack its file, and cloudpickle drops the name."""

from __future__ import annotations

import ast
import hashlib
import linecache
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any, TypeAlias

from pirx.tracing.convert.source import nested_code

Texts: TypeAlias = dict[tuple[str, int], tuple[str, str]]
"""By a function's name and first line: the name of its file, and as much of the text as is needed."""


def _companions(function: Any) -> Iterator[FunctionType]:
    """`function`, and the functions and methods of its own module that it names, at any depth."""
    pending, seen = [function], set()
    while pending:
        item = pending.pop()
        if id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, property):
            pending += item.fget, item.fset
        elif getattr(type(item), "__module__", None) == "pirx.api.tracing" or type(item) in (staticmethod, classmethod):
            pending.append(item.__wrapped__)
        elif isinstance(item, type) and item.__module__ == function.__module__:
            pending += *vars(item).values(), *item.__bases__
        elif isinstance(item, FunctionType) and item.__module__ == function.__module__:
            yield item
            pending += [item.__globals__.get(name) for code in nested_code(item.__code__) for name in code.co_names]
            for cell in item.__closure__ or ():
                with suppress(ValueError):  # it is empty
                    pending.append(cell.cell_contents)
        elif type(item).__module__ == function.__module__:
            pending.append(type(item))


def _only(lines: list[str], wanted: list[int]) -> str:
    """The top-level statements that hold the lines `wanted`, in their places. The rest of a script stays at home."""
    kept = ["\n"] * len(lines)
    for node in ast.parse("".join(lines)).body:
        first, last = min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))), node.end_lineno or 0
        if any(first <= line <= last for line in wanted):
            kept[first - 1 : last] = lines[first - 1 : last]
    return "".join(kept)


def texts_of(function: Any) -> Texts:
    by_file: defaultdict[str, list[CodeType]] = defaultdict(list)
    for each in _companions(function) if isinstance(function, FunctionType) else ():
        by_file[each.__code__.co_filename].append(each.__code__)
    texts: Texts = {}
    for path, codes in by_file.items():
        with suppress(SyntaxError):  # the file has been edited since
            sent = os.path.basename(path), _only(linecache.getlines(path), [code.co_firstlineno for code in codes])
            texts |= {(code.co_qualname, code.co_firstlineno): sent for code in codes if sent[1]}
    return texts


def _moved(code: CodeType, path: str) -> CodeType:
    constants = tuple(_moved(item, path) if isinstance(item, CodeType) else item for item in code.co_consts)
    return code.replace(co_filename=path, co_consts=constants)


def restore(function: Any, texts: Texts) -> None:
    """Let Python find the source of each function that has arrived without it."""
    for each in _companions(function) if texts else ():
        code = each.__code__
        if (sent := texts.get((code.co_qualname, code.co_firstlineno))) and not linecache.getlines(code.co_filename):
            path = f"pickled-{hashlib.sha256(sent[1].encode()).hexdigest()[:16]}/{sent[0]}"
            linecache.cache[path] = len(sent[1]), None, [f"{line}\n" for line in sent[1].split("\n")], path
            each.__code__ = _moved(code, path)
