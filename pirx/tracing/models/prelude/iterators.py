"""`itertools`, and the built-ins that wrap an iterator."""

from __future__ import annotations

import itertools
import operator
from typing import Any

from pirx.tracing.core.registry import model
from pirx.tracing.flow import snapshots
from pirx.tracing.values.prelude.sequences import same


@model(itertools.product, "f(x, ids)", "f(range(k), repeat=2)", folds=True)
def combinations_of(*sources: Any, repeat: int = 1) -> Any:
    first, *others = [items if isinstance(items, range) else list(items) for items in sources] * repeat
    return ((item, *rest) for item in first for rest in (combinations_of(*others) if others else [()]))


def neighbours(items: Any) -> Any:
    """`itertools.pairwise`."""
    guarded, items = snapshots.guard_for(items), list(items)
    return ((items[at - 1], items[at]) for at in guarded(range(1, len(items))))


def mapped(function: Any, items: Any) -> Any:
    return (function(item) for item in items)


@model(filter, "f(None, ids)", "f(lambda v: v > 0, x)", reads_contents=False)
def filtered(function: Any, items: Any) -> Any:
    return (item for item in items if (item if function is None else function(item)))


def running(items: Any, func: Any, initial: Any) -> Any:
    """`itertools.accumulate`."""
    guarded = snapshots.guard_for(items, func, reads_items=True)
    totals = [] if initial is None else [initial]
    for item in items:
        totals.append(func(totals[-1], item) if totals else item)
    return guarded(totals)


def _subsets_from(items: Any, start: Any, size: int) -> Any:
    if not size:
        return [()]
    return ((items[at], *rest) for at in range(start, len(items)) for rest in _subsets_from(items, at + 1, size - 1))


@model(itertools.combinations, "f(x, 2)", folds=True)
def subsets(items: Any, r: int) -> Any:
    return _subsets_from(list(items), 0, r)


def _arrangements_without(count: Any, taken: Any, size: int) -> Any:
    if not size:
        return [taken]
    return (
        rest for at in range(count) if at not in taken for rest in _arrangements_without(count, (*taken, at), size - 1)
    )


def arrangements(items: Any, r: Any = None) -> Any:
    """`itertools.permutations`."""
    items = list(items)
    return (
        tuple(items[at] for at in places)
        for places in _arrangements_without(len(items), (), len(items) if r is None else r)
    )


def numbered(items: Any, start: Any = 0) -> Any:
    number = operator.index(start)
    for item in items:
        yield number, item
        number += 1


def zipped(earlier: Any, items: Any, later: Any, strict: bool) -> Any:
    """`zip` of one generator, and of others around it that are given as functions for a length and for an item."""
    done = 0
    if not strict and any(length() <= done for length, _ in earlier):
        return
    for item in items:
        if any(length() <= done for length, _ in (*earlier, *later)):
            if strict:
                raise ValueError("zip() arguments differ in length")
            return
        yield (*[at(done) for _, at in earlier], item, *[at(done) for _, at in later])
        done += 1
        if not strict and any(length() <= done for length, _ in earlier):
            return
    if strict and any(length() > done for length, _ in (*earlier, *later)):
        raise ValueError("zip() arguments differ in length")


def star_mapped(function: Any, items: Any) -> Any:
    return (function(*item) for item in items)


def flattened(sources: Any) -> Any:
    return (item for items in sources for item in items)


def chained(*sources: Any) -> Any:
    return flattened(sources)


def counted(start: Any = 0, step: Any = 1) -> Any:
    while True:
        yield start
        start = start + step


def window_of(items: Any, *bounds: Any) -> Any:
    """`itertools.islice`."""
    window, at = slice(*bounds), 0
    start, step = 0 if window.start is None else window.start, 1 if window.step is None else window.step
    if start < 0 or step < 1 or (window.stop is not None and window.stop < 0):
        raise ValueError("islice() takes no negative bounds, and a step from 1 up")
    if window.stop is not None and max(start, window.stop) == 0:
        return
    for item in items:
        if at >= start and (window.stop is None or at < window.stop) and (at - start) % step == 0:
            yield item
        at += 1  # noqa: SIM113
        if window.stop is not None and at >= max(start, window.stop):
            return


def taken_while(predicate: Any, items: Any) -> Any:
    for item in items:
        if not predicate(item):
            return
        yield item


def dropped_while(predicate: Any, items: Any) -> Any:
    is_dropping = True
    for item in items:
        is_dropping = is_dropping and bool(predicate(item))
        if not is_dropping:
            yield item


def selected(data: Any, selectors: Any) -> Any:
    return (item for item, is_kept in zip(data, selectors, strict=False) if is_kept)


def padded_zip(*sources: Any, fillvalue: Any = None) -> Any:
    guarded, columns = snapshots.guard_for(*sources), [list(items) for items in sources]
    longest = max(len(column) for column in columns)
    positions = guarded(range(longest))
    return (tuple(column[at] if at < len(column) else fillvalue for column in columns) for at in positions)


def grouped(items: Any, key: Any = None) -> Any:
    """`itertools.groupby`."""
    guarded, items = snapshots.guard_for(items, key, reads_items=True), list(items)
    keys, start = items if key is None else [key(item) for item in items], 0
    for end in guarded(range(1, len(items) + 1)):
        if end == len(items) or not same(keys[start], keys[end]):
            group = iter(items[start:end])
            expire = snapshots.expiry_of(group)
            yield keys[start], group
            expire()
            start = end


def backwards(items: Any) -> Any:
    """`reversed`, for an object that has a length and items."""
    return (items[at] for at in range(len(items) - 1, -1, -1))
