"""Dicts, sets and deques. Each is Python's own until its keys or its length turn out to depend on the inputs.

The place that made it is then noted in the `Plan`, and on the next attempt it makes a stand-in from `prelude.tables`.
"""

from __future__ import annotations

import functools
import sys
from collections import deque
from collections.abc import Callable, Hashable
from typing import Any

from pirx.tracing.core.locations import is_user_file
from pirx.tracing.core.markers import StandIn
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.trace import call, current, make_dynamic
from pirx.tracing.values import facts, prelude
from pirx.tracing.values.iterators import Clause, Comprehension
from pirx.tracing.values.lifting import holds_traced
from pirx.tracing.values.slots import about_to_change


def _site(cls: type) -> Hashable:
    """The instruction of the user's code that is making a `cls`."""
    frame = sys._getframe(1)
    while frame.f_back is not None and not is_user_file(frame.f_code.co_filename):
        frame = frame.f_back
    return frame.f_code, frame.f_lasti, cls


def made(container: Any) -> Any:
    """What the user's code gets for a dict, a set or a deque that it has just made."""
    trace, site = current(), _site(type(container))
    trace.record_birth(container)
    if trace.plan and site in trace.plan.dynamic:
        return call(prelude.tables.stand_in_for, container)
    trace.sites[id(container)] = container, site
    return container


def require_static_key(container: Any, *keys: Any) -> None:
    """Call this before a write that may add or remove `keys`."""
    if isinstance(container, dict | set) and holds_traced(keys):
        make_dynamic(container)
        about_to_change(container)
        raise refusal(f"this {type(container).__name__} is given a key that depends on the inputs", "Copy it first.")


def listed(items: Any) -> Any:
    """A stand-in as a list, for what reads it by position."""
    return call(list, items) if isinstance(items, StandIn) else items


def rows_in(container: Any) -> list[Any]:
    """A new list of its items, which for a mapping are pairs."""
    is_mapping = issubclass(getattr(container, "stands_for", type(container)), dict)
    rows: list[Any] = call(list, call(call(getattr, container, "items")) if is_mapping else in_any_order(container))
    return rows


def array_like(items: Any) -> Any:
    """`listed`, for NumPy, which reads a sequence and takes anything else for one object."""
    if isinstance(items, StandIn) and items.stands_for is not deque:
        raise refusal(f"NumPy takes a {items.stands_for.__name__} for one object", "Make it a list first.")
    return listed(items)


def _without_effects(code: Callable[..., Any]) -> Callable[..., Any]:
    """The rest of a comprehension, refused if it writes to anything, as the order would then show."""

    @functools.wraps(code)
    def checked(*leaves: Any) -> Any:
        before, node = current().writes, code(*leaves)
        if current().writes != before:
            facts.refuse_order()
        return node._replace(rest=_without_effects(node.rest)) if hasattr(node, "rest") else node

    return checked


def in_any_order(items: Any) -> Any:
    """`items`, made iterable even if it is a traced set, for a reader whose result does not depend on the order."""
    if isinstance(items, prelude.tables.Set):
        return call(items.in_any_order)
    clause = getattr(items, "source", None) if isinstance(items, Comprehension) else None
    if isinstance(clause, Clause) and isinstance(clause.items, prelude.tables.Set):
        items.source = clause._replace(items=in_any_order(clause.items), rest=_without_effects(clause.rest))
    return items
