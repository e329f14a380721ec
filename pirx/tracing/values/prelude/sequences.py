"""Functions that read a sequence to its end: sums, extremes, sorting and comparisons."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pirx.tracing.values import facts
from pirx.tracing.values.lifting import present
from pirx.tracing.values.lists import drawn_from

NO_DEFAULT: Any = object()


def total(items: Any, /, start: Any = 0) -> Any:
    """`sum`. From Python 3.12, it makes up for the rounding of Python's own floats, by Neumaier's method."""
    lost = 0.0
    for item in items:
        if facts.is_compensated(start, item):
            added = start + item
            lost += (start - added) + item if abs(start) >= abs(item) else (item - added) + start
            start = added
        else:
            start, lost = _made_up(start, lost) + item, 0.0
    return _made_up(start, lost)


def _made_up(total: Any, lost: Any) -> Any:
    return total + lost if facts.is_compensated(total, 0.0) and lost and math.isfinite(lost) else total


def product(items: Any, /, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


def any_item(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def all_items(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def extreme(beats: Callable[[Any, Any], Any], items: Any, key: Any = None, default: Any = NO_DEFAULT) -> Any:
    """`min` or `max`."""
    best = best_rank = None
    for item in items:
        rank = item if key is None else key(item)
        if best_rank is None or beats(rank, best_rank):
            best, best_rank = item, rank
    if best_rank is None:
        if default is NO_DEFAULT:
            raise ValueError("min() or max() of an empty sequence")
        return default
    return present(best)


def first(items: Any, default: Any = NO_DEFAULT) -> Any:
    """`next` on a generator expression."""
    for item in items:
        return item
    if default is NO_DEFAULT:
        raise StopIteration
    return default


def reduce(function: Callable[[Any, Any], Any], items: Any, initial: Any = NO_DEFAULT) -> Any:
    if initial is not NO_DEFAULT:
        for item in items:
            initial = function(initial, item)
        return initial
    held = None
    for item in items:
        held = (item,) if held is None else (function(held[0], item),)
    if held is None:
        raise TypeError("reduce() of empty iterable with no initial value")
    return held[0]


def _require_order(key: Any) -> None:
    if facts.may_be_nan(key):
        if key != key:
            raise ValueError("NaN is among the items to sort, and the order that Python gives it is arbitrary")
    elif isinstance(key, tuple | list):
        for part in key:
            _require_order(part)


def _sort_few(pairs: Any, precedes: Callable[[Any, Any], Any]) -> Any:
    """By insertion, at fixed positions, so that the list keeps a length that is known."""
    for end in range(1, len(pairs)):
        for back in range(end):
            at = end - back
            low, high = pairs[at - 1], pairs[at]
            if precedes(high[0], low[0]):
                pairs[at - 1], pairs[at] = high, low
    return [item for _, item in pairs]


def _merged_order(keys: Any, precedes: Callable[[Any, Any], Any]) -> Any:
    count, width = len(keys), 1
    order = np.arange(count)
    while width < count:
        merged = np.empty(count, np.int64)
        for start in range(0, count, 2 * width):
            middle, end = min(start + width, count), min(start + 2 * width, count)
            left, right = start, middle
            for at in range(start, end):
                if left == middle or (right < end and precedes(keys[order[right]], keys[order[left]])):
                    merged[at], right = order[right], right + 1
                else:
                    merged[at], left = order[left], left + 1
        order, width = merged, 2 * width
    return order


def ordered(items: Any, keys: Any, reverse: Any) -> Any:
    """`sorted`, of a list and its keys. Both ways are stable."""

    def precedes(a: Any, b: Any) -> Any:
        return b < a if reverse else a < b

    for rank in keys:
        if len(keys) > 1:
            _require_order(rank)
    if facts.has_fixed_length(items):
        return _sort_few(list(zip(keys, items, strict=True)), precedes)
    return drawn_from(items, [items[at] for at in _merged_order(keys, precedes)])


def same(a: Any, b: Any) -> Any:
    """How containers compare their items: as equal if they are one object, which a program cannot tell of NaN."""
    if facts.may_be_nan(a) and facts.may_be_nan(b) and a != a and b != b:
        raise ValueError("NaN is compared with NaN in a container, which Python decides by identity")
    return facts.is_one_object(a, b) or a == b


def contains(items: Any, wanted: Any) -> bool:
    return any(same(item, wanted) for item in items)


def are_equal(a: Any, b: Any) -> bool:
    return len(a) == len(b) and all(same(x, y) for x, y in zip(a, b, strict=False))


def are_ordered(a: Any, b: Any, compare: Callable[[Any, Any], Any]) -> bool:
    for x, y in zip(a, b, strict=False):
        if not same(x, y):
            return bool(compare(x, y))
    return bool(compare(len(a), len(b)))


def by_index(items: Any) -> Any:
    """How Python iterates over an object that has only `__getitem__`."""
    for at in itertools.count():
        try:
            item = items[at]
        except IndexError:
            return
        yield item
