"""What changes or builds a list: its methods and slices."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from pirx.tracing.values.lists import drawn_from, refill
from pirx.tracing.values.prelude.sequences import same

_MOST_ITEMS = 2**32


def concatenated(a: Any, b: Any) -> Any:
    result = a.copy()
    result.extend(b)
    return result


def repeated(items: Any, count: Any) -> Any:
    if count > _MOST_ITEMS // max(len(items), 1) and len(items):
        raise MemoryError("the list would be too long")
    return [item for _ in range(count) for item in items]


def repeat_in_place(items: Any, count: Any) -> None:
    refill(items, repeated(items, count))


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
    return drawn_from(items, [items[index] for index in _positions(len(items), window)])


def splice(items: Any, window: slice, new: Any) -> None:
    """`items[window] = new`."""
    new = list(new)
    if window.step is None or window.step == 1:
        before = items[: 0 if window.start is None else window.start]
        after = items[max(len(before), len(items[: window.stop])) :]
        refill(items, concatenated(concatenated(before, new), after))
        return
    for index, item in zip(_positions(len(items), window), new, strict=True):
        items[index] = item


def cut(items: Any, window: slice) -> None:
    """`del items[window]`."""
    gone = _positions(len(items), window)
    refill(items, drawn_from(items, [items[at] for at in range(len(items)) if at not in gone]))


def in_range(start: Any, step: Any, length: Any, item: Any) -> bool:
    return bool((item - start) % step == 0 and 0 <= (item - start) // step < length)


def _extend(items: Any, more: Any) -> None:
    for item in more.copy() if isinstance(more, list) else more:
        items.append(item)


def _pop(items: Any, index: Any) -> Any:
    item = items[index]
    index = operator.index(index) % len(items)
    rest = [items[at + (at >= index)] for at in range(len(items) - 1)]
    refill(items, drawn_from(items, rest))
    return item


def _insert(items: Any, index: Any, item: Any) -> None:
    refill(items, concatenated(concatenated(items[:index], [item]), items[index:]))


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
    "reverse": lambda items: refill(items, items[::-1]),
}
