"""Python's built-ins that loop, written in Python. They are converted like a user's code, so they trace as loops."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pirx.tracing.lifting import present

NO_DEFAULT: Any = object()


def total(items: Any, /, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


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


def combinations_of(*sources: Any, repeat: int = 1) -> Any:
    """`itertools.product`."""
    first, *others = [list(items) if isinstance(items, Iterator) else items for items in sources] * repeat
    return ((item, *rest) for item in first for rest in (combinations_of(*others) if others else [()]))


def indices_of(*shape: Any) -> Any:
    """`np.ndindex`."""
    return combinations_of(*map(range, shape[0] if isinstance(shape[0], tuple) else shape))


def numbered_elements(array: Any) -> Any:
    """`np.ndenumerate`."""
    return ((index, array[index]) for index in indices_of(array.shape))


def neighbours(items: Any) -> Any:
    """`itertools.pairwise`."""
    items = list(items) if isinstance(items, Iterator) else items
    return ((items[at - 1], items[at]) for at in range(1, len(items)))


def reduce(function: Callable[[Any, Any], Any], items: Any, result: Any = None) -> Any:
    for item in items:
        result = item if result is None else function(result, item)
    return result


def mapped(function: Any, items: Any) -> Any:
    return (function(item) for item in items)


def filtered(function: Any, items: Any) -> Any:
    return (item for item in items if (item if function is None else function(item)))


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
        raise RuntimeError("next() found no item")
    return default


def ordered(items: Any, /, *, key: Any = None, reverse: bool = False) -> Any:
    """`sorted`, by insertion, which is stable."""
    pairs = [(item if key is None else key(item), item) for item in items]
    for end in range(1, len(pairs)):
        for back in range(end):
            at = end - back
            low, high = pairs[at - 1], pairs[at]
            if (low[0] < high[0]) if reverse else (high[0] < low[0]):
                pairs[at - 1], pairs[at] = high, low
    return [item for _, item in pairs]


def contains(items: Any, wanted: Any) -> bool:
    return any(item == wanted for item in items)


def sequences_equal(a: Any, b: Any) -> bool:
    return len(a) == len(b) and all(x == y for x, y in zip(a, b, strict=False))


def sequences_ordered(a: Any, b: Any, compare: Callable[[Any, Any], Any]) -> bool:
    for x, y in zip(a, b, strict=False):
        if x != y:
            return bool(compare(x, y))
    return bool(compare(len(a), len(b)))


def to_list(array: Any) -> Any:
    return [to_list(row) for row in array] if array.ndim else array.item()


def concatenated(a: Any, b: Any) -> Any:
    result = a.copy()
    result.extend(b)
    return result


def repeated(items: Any, count: Any) -> Any:
    return [item for _ in range(count) for item in items]


def _clamped(bound: Any, length: Any, low: Any, high: Any) -> Any:
    bound = operator.index(bound)
    return min(max(bound + length if bound < 0 else bound, low), high)


def sliced(items: Any, window: slice) -> Any:
    if not isinstance(items, list):
        raise TypeError("a tuple cannot be sliced at a traced position; make it an array")
    length, step = len(items), 1 if window.step is None else operator.index(window.step)
    low, high = (0, length) if step > 0 else (-1, length - 1)
    start = (low if step > 0 else high) if window.start is None else _clamped(window.start, length, low, high)
    stop = (high if step > 0 else low) if window.stop is None else _clamped(window.stop, length, low, high)
    return [items[index] for index in range(start, stop, step)]


def _refill(items: Any, content: Any) -> None:
    items.clear()
    items.extend(content)


def _extend(items: Any, more: Any) -> None:
    for item in more.copy() if isinstance(more, list) else more:
        items.append(item)


def _pop(items: Any, index: Any) -> Any:
    item = items[index]
    index = operator.index(index) % len(items)
    _refill(items, items[:index] + items[index + 1 :])
    return item


def _insert(items: Any, index: Any, item: Any) -> None:
    _refill(items, concatenated(concatenated(items[:index], [item]), items[index:]))


def _index(items: Any, wanted: Any) -> int:
    for index, item in enumerate(items):
        if item == wanted:
            return index
    raise ValueError("the item is not in the list")


def _remove(items: Any, wanted: Any) -> None:
    items.pop(_index(items, wanted))


LIST_METHODS: dict[str, Callable[..., Any]] = {
    "extend": _extend,
    "pop": _pop,
    "insert": _insert,
    "index": _index,
    "remove": _remove,
    "count": lambda items, wanted: sum(1 for item in items if item == wanted),
    "reverse": lambda items: _refill(items, items[::-1]),
}


def from_function(function: Any, shape: Any, *, dtype: Any = float) -> Any:
    """`np.fromfunction`."""
    return function(*np.indices(shape, dtype))


def gcd(*numbers: Any) -> int:
    a = 0
    for number in numbers:
        b = abs(operator.index(number))
        while b:
            a, b = b, a % b
    return a


def lcm(a: Any, b: Any) -> int:
    return abs(operator.index(a) // max(gcd(a, b), 1) * operator.index(b))


def factorial(n: Any) -> int:
    assert n >= 0, "factorial() not defined for negative values"
    result: int = product(range(2, n + 1))
    return result


def isqrt(n: Any) -> Any:
    n = operator.index(n)
    root = int(n**0.5)
    return root - (root > n // max(root, 1))


def isclose(a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    a, b = float(a), float(b)
    gap = abs(a - b)
    return bool(a == b or (gap < float("inf") and gap <= max(rel_tol * max(abs(a), abs(b)), abs_tol)))
