"""Everything that converted code calls."""

from __future__ import annotations

from typing import Any

from pirx.tracing.core.markers import UNUSED
from pirx.tracing.core.trace import bind, new
from pirx.tracing.flow.attempts import attempt
from pirx.tracing.flow.attributes import delete_attribute, get_attribute, set_attribute, update_attribute
from pirx.tracing.flow.calls import call, keywords
from pirx.tracing.flow.classes import base, defined_class
from pirx.tracing.flow.control import (
    all_hold,
    any_holds,
    branch,
    choose,
    decided,
    negate,
    short_circuit,
    truth,
    while_loop,
)
from pirx.tracing.flow.exceptions import catching, caught, managed, raising
from pirx.tracing.flow.indexing import delete_item, get_item, set_item, update_item
from pirx.tracing.flow.iteration import generator, iterate, iterate_unpacked, pull, unpack
from pirx.tracing.flow.loops import collect, for_loop, subset
from pirx.tracing.flow.messages import format_field, join_text
from pirx.tracing.flow.operators import binary, compare, in_place, unary
from pirx.tracing.flow.patterns import match_class, match_mapping, match_rest, match_sequence
from pirx.tracing.flow.variables import assign, defined, imported, named, own, set_global, will_write
from pirx.tracing.values.iterators import Clause, Comprehension, Element, Filter
from pirx.tracing.values.lifting import load
from pirx.tracing.values.tables import made

__all__ = [  # noqa: RUF022
    "Clause", "Comprehension", "Element", "Filter", "KEY", "UNUSED", "all_hold", "any_holds", "assign", "attempt",
    "base", "binary", "bind", "branch", "call", "catching", "caught", "choose", "collect", "compare", "decided",
    "defined", "defined_class", "delete_attribute", "delete_item", "dict_of", "for_loop", "format_field", "generator",
    "get_attribute", "get_item", "imported", "in_place", "iterate", "iterate_unpacked", "join_text", "keywords", "load",
    "made", "managed", "match_class", "match_mapping", "match_rest", "match_sequence", "merged", "named", "negate",
    "new", "own", "pull", "raising", "result", "set_attribute", "set_global", "set_item", "set_of", "short_circuit",
    "subset", "truth", "unary", "unpack", "update_attribute", "update_item", "while_loop", "will_write",
]  # fmt: skip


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
    if not call(hasattr, source := load(source), "keys"):
        raise TypeError(f"'{type(source).__name__}' object is not a mapping")
    call(get_attribute(target, "update"), source)
    return target


def set_of(items: Any) -> Any:
    return call(set, items)
