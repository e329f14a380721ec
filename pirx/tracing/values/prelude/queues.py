"""The stand-in for a deque whose length depends on the inputs."""

from __future__ import annotations

import collections
import operator
from typing import Any

from pirx.tracing.core.markers import StandIn


class Deque(StandIn):
    """Its items are those of a list from `_head` on."""

    stands_for = collections.deque

    def __init__(self, maxlen: Any) -> None:
        if maxlen is not None and maxlen < 0:
            raise ValueError("maxlen must be non-negative")
        self.maxlen = maxlen
        self.clear()

    def clear(self) -> None:
        self._items: list[Any] = []
        self._head = 0

    def len_(self) -> Any:
        return len(self._items) - self._head

    def iter_(self) -> Any:
        head, end = self._head, len(self._items)
        for at in range(head, end):
            yield self._items[at]
            if self._head != head or len(self._items) != end:
                raise RuntimeError("deque mutated during iteration")

    def _position(self, index: Any) -> Any:
        index, count = operator.index(index), self.len_()
        if not -count <= index < count:
            raise IndexError("deque index out of range")
        return self._head + (index + count if index < 0 else index)

    def getitem_(self, index: Any) -> Any:
        return self._items[self._position(index)]

    def setitem_(self, index: Any, item: Any) -> None:
        self._items[self._position(index)] = item

    def append(self, item: Any) -> None:
        self._items.append(item)
        if self.maxlen is not None and self.len_() > self.maxlen:
            self.popleft()

    def appendleft(self, item: Any) -> None:
        if self._head == 0:
            self._head = len(self._items) + 1
            self._items = [item] * self._head + self._items
        self._head -= 1
        self._items[self._head] = item
        if self.maxlen is not None and self.len_() > self.maxlen:
            self.pop()

    def pop(self) -> Any:
        if not self.len_():
            raise IndexError("pop from an empty deque")
        return self._items.pop()

    def popleft(self) -> Any:
        if not self.len_():
            raise IndexError("pop from an empty deque")
        item = self._items[self._head]
        self._head += 1
        if self._head > 2 * self.len_() + 16:
            self._items, self._head = self._items[self._head :], 0
        return item

    def extend(self, items: Any) -> None:
        append_all(self, self._items[self._head :] if items is self else items)

    def extendleft(self, items: Any) -> None:
        prepend_all(self, self._items[self._head :] if items is self else items)

    def eq_(self, other: Any) -> bool:
        return isinstance(other, collections.deque) and self._items[self._head :] == list(other)

    def iadd_(self, items: Any) -> Deque:
        self.extend(items)
        return self

    def rotate(self, n: Any = 1) -> None:
        items = self._items[self._head :]
        cut = -n % max(len(items), 1)
        self._items, self._head = items[cut:] + items[:cut], 0

    def reverse(self) -> None:
        self._items, self._head = self._items[self._head :][::-1], 0

    def remove(self, item: Any) -> None:
        self._items, self._head = self._items[self._head :], 0
        self._items.remove(item)

    def count(self, item: Any) -> Any:
        return self._items[self._head :].count(item)

    def copy(self) -> Deque:
        result = Deque(self.maxlen)
        result.extend(self)
        return result


def prepend_all(target: Any, items: Any) -> None:
    for item in items:
        target.appendleft(item)


def append_all(target: Any, items: Any) -> None:
    for item in items:
        target.append(item)
