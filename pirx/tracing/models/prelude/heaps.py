"""`heapq` and `bisect`."""

from __future__ import annotations

import bisect
import heapq
from collections.abc import Callable
from typing import Any

from pirx.tracing.core.registry import model
from pirx.tracing.flow import snapshots


def _search(is_right_of: Callable[[Any], Any], items: Any, low: Any, high: Any) -> Any:
    if low < 0:
        raise ValueError("lo must be non-negative")
    high = len(items) if high is None or high == -1 else high
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if is_right_of(items[middle]) else (low, middle)
    return low


@model(bisect.bisect_left, "f(sorted(x), a, lo=1)", folds=True)
def bisect_left(items: Any, wanted: Any, lo: Any = 0, hi: Any = None) -> Any:
    return _search(lambda item: item < wanted, items, lo, hi)


@model(bisect.bisect_right, "f(sorted(ids), k)", folds=True)
def bisect_right(items: Any, wanted: Any, lo: Any = 0, hi: Any = None) -> Any:
    return _search(lambda item: not wanted < item, items, lo, hi)


@model(bisect.insort_left, "(heap := sorted(x), f(heap, x[0]))")
def insort_left(items: Any, item: Any) -> None:
    items.insert(bisect_left(items, item), item)


@model(bisect.insort_right, "(heap := sorted(x), f(heap, x[1]))")
def insort_right(items: Any, item: Any) -> None:
    items.insert(bisect_right(items, item), item)


def _rise(heap: Any, hole: Any, item: Any, top: Any = 0) -> None:
    while hole > top and item < heap[(hole - 1) // 2]:
        heap[hole] = heap[(hole - 1) // 2]
        hole = (hole - 1) // 2
    heap[hole] = item


def _sink(heap: Any, top: Any, item: Any) -> None:
    """The hole sinks to a leaf, and `item` rises from there, which leaves the list as `heapq` would."""
    hole = top
    while (child := 2 * hole + 1) < len(heap):
        child += child + 1 < len(heap) and not heap[child] < heap[child + 1]
        heap[hole], hole = heap[child], child
    _rise(heap, hole, item, top)


@model(heapq.heappush, "(heap := sorted(x), f(heap, x[0]))")
def heap_push(heap: Any, item: Any) -> None:
    heap.append(item)
    _rise(heap, len(heap) - 1, item)


@model(heapq.heappop, "(heap := sorted(x), f(heap))")
def heap_pop(heap: Any) -> Any:
    smallest, last = heap[0], heap.pop()
    if heap:
        _sink(heap, 0, last)
    return smallest


@model(heapq.heapreplace, "(heap := sorted(x), f(heap, x[1]))")
def heap_replace(heap: Any, item: Any) -> Any:
    smallest = heap[0]
    _sink(heap, 0, item)
    return smallest


@model(heapq.heappushpop, "(heap := sorted(x), f(heap, x[1]))")
def heap_push_pop(heap: Any, item: Any) -> Any:
    return heap_replace(heap, item) if heap and heap[0] < item else item


@model(heapq.heapify, "(heap := list(x), f(heap))")
def heapify(heap: Any) -> None:
    for top in reversed(range(len(heap) // 2)):
        _sink(heap, top, heap[top])


def _first_in_order(count: Any, items: Any, key: Any, reverse: bool) -> Any:
    check, ordered = snapshots.check_for(items, key), sorted(items, key=key, reverse=reverse)
    check()
    return ordered[: max(count, 0)]


@model(heapq.nsmallest, "f(k, x, key=abs)", folds=True)
def smallest(n: Any, iterable: Any, key: Any = None) -> Any:
    return _first_in_order(n, iterable, key, False)


@model(heapq.nlargest, "f(2, x)", folds=True)
def largest(n: Any, iterable: Any, key: Any = None) -> Any:
    return _first_in_order(n, iterable, key, True)
