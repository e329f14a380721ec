"""Everything that converted code calls."""

from __future__ import annotations

from typing import Any

from pirx.tracing.access import (
    assign,
    defined,
    delete_attribute,
    delete_item,
    get_attribute,
    get_item,
    load,
    named,
    new,
    own,
    set_attribute,
    set_global,
    set_item,
    update_attribute,
    update_item,
    will_write,
)
from pirx.tracing.calls import bind, call
from pirx.tracing.control import all_hold, any_holds, branch, choose, decided, negate, short_circuit, truth, while_loop
from pirx.tracing.exceptions import catching, caught, managed, raising
from pirx.tracing.iteration import (
    Clause,
    Comprehension,
    Element,
    Filter,
    generator,
    iterate,
    iterate_unpacked,
    unpack,
)
from pirx.tracing.lifting import holds_traced
from pirx.tracing.loops import collect, for_loop, subset
from pirx.tracing.markers import UNUSED
from pirx.tracing.messages import format_field, join_text
from pirx.tracing.operators import binary, compare, in_place, unary
from pirx.tracing.refusals import refusal
from pirx.tracing.tables import made

__all__ = [
    "KEY",
    "UNUSED",
    "Clause",
    "Comprehension",
    "Element",
    "Filter",
    "all_hold",
    "any_holds",
    "assign",
    "binary",
    "bind",
    "branch",
    "call",
    "catching",
    "caught",
    "choose",
    "collect",
    "compare",
    "decided",
    "defined",
    "delete_attribute",
    "delete_item",
    "dict_of",
    "for_loop",
    "format_field",
    "generator",
    "get_attribute",
    "get_item",
    "in_place",
    "iterate",
    "iterate_unpacked",
    "join_text",
    "load",
    "made",
    "managed",
    "matchable",
    "merged",
    "named",
    "negate",
    "new",
    "own",
    "raising",
    "result",
    "set_attribute",
    "set_global",
    "set_item",
    "set_of",
    "short_circuit",
    "subset",
    "truth",
    "unary",
    "unpack",
    "update_attribute",
    "update_item",
    "while_loop",
    "will_write",
]


class _Key:
    def __getitem__(self, key: Any) -> Any:
        return key


KEY = _Key()
"""`KEY[1:, i]` is the key that the subscript stands for."""


def result(value: Any) -> Any:
    """A function's result. It has none if it ends in a traced loop that only a fault can leave."""
    return None if value is UNUSED else load(value)


def dict_of(pairs: Any) -> Any:
    return call(dict, pairs)


def merged(target: Any, source: Any) -> Any:
    """`target` with `**source` added."""
    if not hasattr(source := load(source), "keys"):
        raise TypeError(f"'{type(source).__name__}' object is not a mapping")
    call(get_attribute(target, "update"), source)
    return target


def set_of(items: Any) -> Any:
    return call(set, items)


def matchable(subject: Any) -> Any:
    if holds_traced(subject):
        raise refusal(
            "a `match` on a traced value may test only literals, names and sequences of those",
            "Write the other patterns as `if`s.",
        )
    return subject
