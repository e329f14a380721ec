"""The text in which a `call` or a `callback` op holds its arguments and the types of its results.

Arguments read as in Python: `array, (array, number), mode='same', dtype=float32`. Each `array` is the next operand, and
each `number` the next operand as a Python number. The text is parsed, and never run.
"""

from __future__ import annotations

import ast
import functools
import math
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pirx.errors import OperandError, UnsupportedError
from pirx.ir.limits import MAX_RANK
from pirx.ir.types import SHORT_NAMES, DType
from pirx.ops.tensor import Tensor, as_tensor

Kind = tuple[DType, int]
"""A dtype and a rank."""
Take = Callable[[Any, bool], Any]
"""Makes an argument of an operand, given whether that stands for a Python number."""
_Part = Callable[[Iterator[Any], Take], Any]

_NUMBERS = {"bool": "bool[]", "int": "i64[]", "float": "f64[]", "complex": "c128[]"}
_MAX_CHARACTERS, _MAX_DEPTH = 1 << 16, 8
_WORDS: dict[str, Any] = {"inf": math.inf, "nan": math.nan} | {dtype.name: dtype for dtype in SHORT_NAMES}
_KIND = re.compile(r"(\w+)\[((?:\?(?:,\?)*)?)\]")


class Arguments(NamedTuple):
    positional: Sequence[_Part]
    named: Mapping[str, _Part]
    is_number: Sequence[bool]
    """For each operand."""

    def filled(self, operands: Iterable[Any], take: Take) -> tuple[list[Any], dict[str, Any]]:
        remaining = iter(operands)
        args = [part(remaining, take) for part in self.positional]
        return args, {key: part(remaining, take) for key, part in self.named.items()} if self.named else {}

    def after_operands(self) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
        """The other arguments, if the operands come first and the others hold nothing that can change."""
        marks: list[list[None]] = [[] for _ in self.is_number]
        args, kwargs = self.filled(marks, lambda mark, _: mark)
        rest = tuple(args[len(marks) :])
        try:
            hash((rest, *kwargs.values()))  # which fails on a list, such as a mark
        except TypeError:
            return None
        is_first = len(args) >= len(marks) and all(arg is mark for arg, mark in zip(args, marks, strict=False))
        return (rest, kwargs) if is_first else None


def write_arguments(args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[str, list[Tensor]]:
    """The text, and the operands."""
    operands: list[Tensor] = []

    def write(item: Any) -> str:
        if isinstance(item, Tensor) and item.weak and item.array is not None:
            item = item.array.item()
        if item is None or type(item) in (bool, int, float, str):
            return ascii(item)
        if isinstance(item, Tensor | np.ndarray | np.generic | complex):
            operands.append(as_tensor(item))
            return "number" if operands[-1].weak else "array"
        if isinstance(item, tuple | list | range):
            items = ", ".join(map(write, item))
            return f"({items}{',' * (len(item) == 1)})" if isinstance(item, tuple) else f"[{items}]"
        is_class = isinstance(item, type) and (item in (bool, int, float, complex) or issubclass(item, np.generic))
        if (is_class or isinstance(item, np.dtype)) and np.dtype(item) in SHORT_NAMES:
            return str(np.dtype(item).name)
        raise UnsupportedError(
            f"a call at run time takes arrays, numbers, text, dtypes and sequences of them, not a {type(item).__name__}"
        )

    text = ", ".join([*map(write, args), *(f"{key}={write(item)}" for key, item in kwargs.items())])
    if len(text) > _MAX_CHARACTERS:
        raise UnsupportedError("a call at run time is given a very long list: make it an array")
    return text, operands


@functools.lru_cache(maxsize=1024)
def parse_arguments(text: str) -> Arguments:
    malformed, is_number = OperandError(f"{text!r:.80} is not a list of arguments"), []

    def parse(node: ast.expr, depth: int = 0) -> _Part:
        match node:
            case ast.Name("array" | "number" as word):
                is_number.append(word == "number")
                return lambda operands, take: take(next(operands), word == "number")
            case ast.Tuple(items) | ast.List(items) if depth < _MAX_DEPTH:
                parts, make = [parse(item, depth + 1) for item in items], tuple if type(node) is ast.Tuple else list
                return lambda operands, take: make([part(operands, take) for part in parts])
            case ast.Name(word) if word in _WORDS:
                value = _WORDS[word]
            case ast.UnaryOp(ast.USub(), ast.Name("inf")):
                value = -math.inf
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as size)):
                value = -size
            case ast.Constant(None | int() | float() | str() as value):
                pass
            case _:
                raise malformed
        return lambda operands, take: value

    try:
        call = ast.parse(f"f({text})", mode="eval").body if len(text) <= _MAX_CHARACTERS else None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise malformed from None
    if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
        raise malformed
    positional = [parse(node) for node in call.args]
    named = {keyword.arg: parse(keyword.value) for keyword in call.keywords if keyword.arg}
    if len(named) < len(call.keywords):
        raise malformed
    return Arguments(positional, named, is_number)


def write_results(kinds: Iterable[Kind], numbers: Container[int] = ()) -> str:
    """At the places in `numbers`, the result is Python's own number."""
    return " ".join(
        type(dtype.type().item()).__name__ if at in numbers else f"{SHORT_NAMES[dtype]}[{','.join('?' * rank)}]"
        for at, (dtype, rank) in enumerate(kinds)
    )


def python_numbers(results: str) -> list[int]:
    """The places that `write_results` was given."""
    return [at for at, word in enumerate(results.split()) if word in _NUMBERS]


@functools.lru_cache(maxsize=1024)
def parse_results(text: str) -> list[Kind]:
    kinds, dtypes = [], {name: dtype for dtype, name in SHORT_NAMES.items()}
    for word in text.split():
        found = _KIND.fullmatch(_NUMBERS.get(word, word))
        if found is None or found[1] not in dtypes or word.count("?") > MAX_RANK:
            raise OperandError(f"{word!r:.80} is not a dtype and a rank, such as f64[?,?]")
        kinds.append((dtypes[found[1]], word.count("?")))
    return kinds


def leaves_of(result: Any) -> list[Any]:
    """The arrays and numbers in what a function returned."""
    if isinstance(result, tuple | list | dict):
        return [leaf for item in (result.values() if isinstance(result, dict) else result) for leaf in leaves_of(item)]
    return [] if result is None else [result]


def with_leaves(result: Any, leaves: Iterator[Any]) -> Any:
    """A copy of `result` that holds `leaves` in place of its own."""
    if isinstance(result, dict):
        return {key: with_leaves(item, leaves) for key, item in result.items()}
    if isinstance(result, tuple | list):
        items = [with_leaves(item, leaves) for item in result]
        return items if isinstance(result, list) else tuple.__new__(type(result), items)
    return None if result is None else next(leaves)
