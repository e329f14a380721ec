"""Python's built-ins that loop, written in Python. They are converted like a user's code, so they trace as loops."""

from __future__ import annotations

import operator
from collections.abc import Callable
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
    first, *others = [items if isinstance(items, range) else list(items) for items in sources] * repeat
    return ((item, *rest) for item in first for rest in (combinations_of(*others) if others else [()]))


def indices_of(*shape: Any) -> Any:
    """`np.ndindex`."""
    return combinations_of(*map(range, shape[0] if isinstance(shape[0], tuple) else shape))


def numbered_elements(array: Any) -> Any:
    """`np.ndenumerate`."""
    return ((index, array[index]) for index in indices_of(array.shape))


def neighbours(items: Any) -> Any:
    """`itertools.pairwise`."""
    items = list(items)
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
        raise StopIteration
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


def splice(items: Any, window: slice, new: Any) -> None:
    """`items[window] = new`."""
    if window.step is not None:
        raise TypeError("a slice with a step cannot be assigned in a list whose length depends on the inputs")
    before = items[: 0 if window.start is None else window.start]
    after = items[max(len(before), len(items[: window.stop])) :]
    _refill(items, concatenated(concatenated(before, new), after))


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


def running(items: Any, func: Any = operator.add, *, initial: Any = None) -> Any:
    """`itertools.accumulate`."""
    totals = [] if initial is None else [initial]
    for item in items:
        totals.append(func(totals[-1], item) if totals else item)
    return iter(totals)


def _subsets_from(items: Any, start: Any, size: int) -> Any:
    if not size:
        return [()]
    return ((items[at], *rest) for at in range(start, len(items)) for rest in _subsets_from(items, at + 1, size - 1))


def subsets(items: Any, r: int) -> Any:
    """`itertools.combinations`."""
    return _subsets_from(list(items), 0, r)


def _search(is_right_of: Callable[[Any], Any], items: Any, low: Any, high: Any) -> Any:
    high = len(items) if high is None else high
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if is_right_of(items[middle]) else (low, middle)
    return low


def bisect_left(items: Any, wanted: Any, lo: Any = 0, hi: Any = None) -> Any:
    return _search(lambda item: item < wanted, items, lo, hi)


def bisect_right(items: Any, wanted: Any, lo: Any = 0, hi: Any = None) -> Any:
    return _search(lambda item: not wanted < item, items, lo, hi)


def insort(items: Any, item: Any) -> None:
    items.insert(bisect_right(items, item), item)


def _rise(heap: Any, hole: Any, item: Any) -> None:
    while hole > 0 and item < heap[(hole - 1) // 2]:
        heap[hole] = heap[(hole - 1) // 2]
        hole = (hole - 1) // 2
    heap[hole] = item


def heap_push(heap: Any, item: Any) -> None:
    heap.append(item)
    _rise(heap, len(heap) - 1, item)


def heap_pop(heap: Any) -> Any:
    """The hole sinks to a leaf, and the last item rises from there, which leaves the list as `heapq` would."""
    smallest, last, hole = heap[0], heap.pop(), 0
    while (child := 2 * hole + 1) < len(heap):
        child += child + 1 < len(heap) and not heap[child] < heap[child + 1]
        heap[hole], hole = heap[child], child
    if heap:
        _rise(heap, hole, last)
    return smallest


def bit_length(number: Any) -> int:
    number, bits = abs(number), 0
    while number:
        number, bits = number >> 1, bits + 1
    return bits


def modular_power(base: Any, exponent: Any, modulus: Any) -> Any:
    assert exponent >= 0, "a negative exponent is not supported with a modulus"
    result, base = 1 % modulus, base % modulus
    while exponent:
        result = result * base % modulus if exponent & 1 else result
        base, exponent = base * base % modulus, exponent >> 1
    return result


def binomial(n: Any, k: Any) -> Any:
    n, k = operator.index(n), operator.index(k)
    assert n >= 0 and k >= 0, "comb() takes no negative values"
    result = int(k <= n)
    for taken in range(min(k, n - k)):
        result = result * (n - taken) // (taken + 1)
    return result


def distance(p: Any, q: Any) -> Any:
    return sum(((float(a) - float(b)) ** 2 for a, b in zip(p, q, strict=True)), 0.0) ** 0.5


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
