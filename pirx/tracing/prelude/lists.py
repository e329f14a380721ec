"""What changes or builds a list: its methods and slices, `heapq` and `insort`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from pirx import tracing
from pirx.tracing.prelude.sequences import bisect_left, bisect_right, same


def concatenated(a: Any, b: Any) -> Any:
    result = a.copy()
    result.extend(b)
    return result


def repeated(items: Any, count: Any) -> Any:
    return [item for _ in range(count) for item in items]


def repeat_in_place(items: Any, count: Any) -> None:
    tracing.lists.refill(items, repeated(items, count))


def _clamped(bound: Any, length: Any, low: Any, high: Any) -> Any:
    bound = operator.index(bound)
    return min(max(bound + length if bound < 0 else bound, low), high)


def _positions(length: Any, window: slice) -> Any:
    step = 1 if window.step is None else operator.index(window.step)
    low, high = (0, length) if step > 0 else (-1, length - 1)
    start = (low if step > 0 else high) if window.start is None else _clamped(window.start, length, low, high)
    stop = (high if step > 0 else low) if window.stop is None else _clamped(window.stop, length, low, high)
    return range(start, stop, step)


def sliced(items: Any, window: slice) -> Any:
    return tracing.lists.drawn_from(items, [items[index] for index in _positions(len(items), window)])


def splice(items: Any, window: slice, new: Any) -> None:
    """`items[window] = new`."""
    new = list(new)
    if window.step is None or window.step == 1:
        before = items[: 0 if window.start is None else window.start]
        after = items[max(len(before), len(items[: window.stop])) :]
        tracing.lists.refill(items, concatenated(concatenated(before, new), after))
        return
    for index, item in zip(_positions(len(items), window), new, strict=True):
        items[index] = item


def cut(items: Any, window: slice) -> None:
    """`del items[window]`."""
    gone = _positions(len(items), window)
    tracing.lists.refill(
        items, tracing.lists.drawn_from(items, [items[at] for at in range(len(items)) if at not in gone])
    )


def in_range(start: Any, step: Any, length: Any, item: Any) -> bool:
    return bool((item - start) % step == 0 and 0 <= (item - start) // step < length)


def _extend(items: Any, more: Any) -> None:
    for item in more.copy() if isinstance(more, list) else more:
        items.append(item)


def _pop(items: Any, index: Any) -> Any:
    item = items[index]
    index = operator.index(index) % len(items)
    rest = [items[at + (at >= index)] for at in range(len(items) - 1)]
    tracing.lists.refill(items, tracing.lists.drawn_from(items, rest))
    return item


def _insert(items: Any, index: Any, item: Any) -> None:
    tracing.lists.refill(items, concatenated(concatenated(items[:index], [item]), items[index:]))


def _index(items: Any, wanted: Any) -> int:
    for index, item in enumerate(items):
        if same(item, wanted):
            return index
    raise ValueError("the item is not in the list")


def _remove(items: Any, wanted: Any) -> None:
    items.pop(_index(items, wanted))


METHODS: dict[str, Callable[..., Any]] = {
    "extend": _extend,
    "pop": _pop,
    "insert": _insert,
    "index": _index,
    "remove": _remove,
    "count": lambda items, wanted: sum(1 for item in items if same(item, wanted)),
    "reverse": lambda items: tracing.lists.refill(items, items[::-1]),
}


def insort_left(items: Any, item: Any) -> None:
    items.insert(bisect_left(items, item), item)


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


def heap_push(heap: Any, item: Any) -> None:
    heap.append(item)
    _rise(heap, len(heap) - 1, item)


def heap_pop(heap: Any) -> Any:
    smallest, last = heap[0], heap.pop()
    if heap:
        _sink(heap, 0, last)
    return smallest


def heap_replace(heap: Any, item: Any) -> Any:
    smallest = heap[0]
    _sink(heap, 0, item)
    return smallest


def heap_push_pop(heap: Any, item: Any) -> Any:
    return heap_replace(heap, item) if heap and heap[0] < item else item


def heapify(heap: Any) -> None:
    for top in reversed(range(len(heap) // 2)):
        _sink(heap, top, heap[top])


def _first_in_order(count: Any, items: Any, key: Any, reverse: bool) -> Any:
    check, ordered = tracing.snapshots.check_for(items, key), sorted(items, key=key, reverse=reverse)
    check()
    return ordered[: max(count, 0)]


def smallest(n: Any, iterable: Any, key: Any = None) -> Any:
    return _first_in_order(n, iterable, key, False)


def largest(n: Any, iterable: Any, key: Any = None) -> Any:
    return _first_in_order(n, iterable, key, True)
