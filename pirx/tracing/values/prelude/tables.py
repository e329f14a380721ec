"""Stand-ins for a dict and a set whose contents depend on the inputs. They keep those in traced lists."""

from __future__ import annotations

import collections
import operator
from collections.abc import Callable, Mapping
from typing import Any

from pirx.tracing.core.markers import StandIn
from pirx.tracing.values import facts
from pirx.tracing.values.prelude.queues import Deque, append_all
from pirx.tracing.values.prelude.sequences import NO_DEFAULT, contains, same

#: Not made in `_View`, where a `{}` would count as the user's own dict, and might get a stand-in with views.
_VIEW_CLASSES = {part: type(getattr({}, part)()) for part in ("keys", "values", "items")}


def _is_key(own: Any, key: Any) -> Any:
    return same(facts.as_key(own), facts.as_key(key))


class _Keys(StandIn):
    """A hash table with chains. Its entries stay in the order in which they were added, removed ones too."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._keys: list[Any] = []
        self._links: list[int] = []
        """For each entry, the next of its bucket, or -1. For a removed one, -2."""
        self._buckets, self._count = [-1], 0
        self._first, self._last = 0, -1
        """No entry before the first or after the last is left."""

    def _bucket(self, key: Any) -> Any:
        return facts.hash_of(key) % len(self._buckets)

    def _find(self, key: Any) -> Any:
        at = self._buckets[self._bucket(key)]
        if not self._keys:
            return -1
        while at >= 0 and not _is_key(self._keys[at], key):
            at = self._links[at]
        return at

    def _add(self, key: Any) -> None:
        self._keys.append(key)
        self._links.append(-1)
        self._count += 1
        first = self._last = len(self._keys) - 1
        if len(self._keys) > len(self._buckets):
            self._buckets, first = [-1] * (4 * len(self._keys) + 1), 0
        for at in range(first, len(self._keys)):
            if self._links[at] != -2:
                bucket = self._bucket(self._keys[at])
                self._links[at], self._buckets[bucket] = self._buckets[bucket], at

    def _remove(self, at: Any) -> None:
        bucket = self._bucket(self._keys[at])
        before = self._buckets[bucket]
        if before == at:
            self._buckets[bucket] = self._links[at]
        else:
            while self._links[before] != at:
                before = self._links[before]
            self._links[before] = self._links[at]
        self._links[at] = -2
        self._count -= 1

    def _entries(self) -> Any:
        count = self._count
        for at in range(len(self._keys)):
            if self._links[at] != -2:
                yield at
                if self._count != count:
                    raise RuntimeError("a dict or a set changed size during iteration")

    def in_any_order(self) -> Any:
        return (self._keys[at] for at in self._entries())

    def len_(self) -> Any:
        return self._count

    def contains_(self, key: Any) -> Any:
        return self._find(key) >= 0


def _in_any_order(items: Any) -> Any:
    return items.in_any_order() if isinstance(items, _Keys) else items


def _as_set(items: Any) -> Any:
    return items if isinstance(items, set | frozenset | dict) else _set_of(items)


def _set_of(items: Any) -> Set:
    result = Set()
    result.update(items)
    return result


class Set(_Keys):
    stands_for = set

    def iter_(self) -> Any:
        facts.refuse_order()

    def pop(self) -> Any:
        facts.refuse_order()

    def add(self, key: Any) -> None:
        if self._find(key) < 0:
            self._add(key)

    def discard(self, key: Any) -> None:
        if (at := self._find(key)) >= 0:
            self._remove(at)

    def remove(self, key: Any) -> None:
        if (at := self._find(key)) < 0:
            raise KeyError(key)
        self._remove(at)

    def update(self, *sources: Any) -> None:
        for items in sources:
            add_all(self, items)

    def difference_update(self, items: Any) -> None:
        for key in list(_in_any_order(items)):
            self.discard(key)

    def intersection_update(self, items: Any) -> None:
        self.difference_update(self.difference(items))

    def copy(self) -> Set:
        return _set_of(self)

    def union(self, *sources: Any) -> Set:
        result = self.copy()
        result.update(*sources)
        return result

    def intersection(self, items: Any) -> Set:
        return _set_of(key for key in _in_any_order(items) if self.contains_(key))

    def difference(self, items: Any) -> Set:
        others = _as_set(items)
        return _set_of(key for key in self.in_any_order() if key not in others)

    def rsub_(self, items: Any) -> Set:
        return _set_of(key for key in _in_any_order(items) if not self.contains_(key))

    def symmetric_difference(self, items: Any) -> Set:
        others = _as_set(items)
        return self.difference(others).union(self.rsub_(others))

    def issubset(self, items: Any) -> bool:
        others = _as_set(items)
        return all(key in others for key in self.in_any_order())

    def issuperset(self, items: Any) -> bool:
        return all(self.contains_(key) for key in _in_any_order(items))

    def isdisjoint(self, items: Any) -> bool:
        return not any(self.contains_(key) for key in _in_any_order(items))

    def eq_(self, other: Any) -> bool:
        return isinstance(other, collections.abc.Set) and len(other) == self._count and self.issubset(other)

    def lt_(self, other: Any) -> bool:
        return self._count < len(other) and self.issubset(other)

    def gt_(self, other: Any) -> bool:
        return self._count > len(other) and self.issuperset(other)

    def ior_(self, other: Any) -> Set:
        self.update(other)
        return self

    def iand_(self, other: Any) -> Set:
        self.intersection_update(other)
        return self

    def isub_(self, other: Any) -> Set:
        self.difference_update(other)
        return self

    def ixor_(self, other: Any) -> Set:
        added = self.rsub_(other)
        self.difference_update(other)
        return self.ior_(added)

    or_, ror_, and_, rand_, sub_ = union, union, intersection, intersection, difference
    xor_, rxor_, le_, ge_ = symmetric_difference, symmetric_difference, issubset, issuperset


class _View(StandIn):
    """What `keys`, `values` and `items` give."""

    def __init__(self, table: Dict, part: str) -> None:
        self._table, self._part = table, part
        self.stands_for = _VIEW_CLASSES[part]

    def iter_(self) -> Any:
        return (self._table.entry(at, self._part) for at in self._table._entries())

    def len_(self) -> Any:
        return self._table._count

    def contains_(self, item: Any) -> Any:
        return self._table.contains_(item) if self._part == "keys" else contains(self, item)


class Dict(_Keys):
    stands_for: type = dict

    def clear(self) -> None:
        super().clear()
        self._values: list[Any] = []

    def entry(self, at: Any, part: str) -> Any:
        if part == "items":
            return self._keys[at], self._values[at]
        return self._keys[at] if part == "keys" else self._values[at]

    def iter_(self) -> Any:
        return self.in_any_order()

    def getitem_(self, key: Any) -> Any:
        if (at := self._find(key)) < 0:
            raise KeyError(key)
        return self._values[at]

    def _append(self, key: Any, value: Any) -> Any:
        self._values.append(value)
        self._add(key)
        return len(self._values) - 1

    def setitem_(self, key: Any, value: Any) -> None:
        if (at := self._find(key)) < 0:
            self._append(key, value)
        else:
            self._values[at] = value

    def delitem_(self, key: Any) -> None:
        self.pop(key)

    def get(self, key: Any, default: Any = None) -> Any:
        at = self._find(key)
        return default if at < 0 else self._values[at]

    def setdefault(self, key: Any, default: Any = None) -> Any:
        if (at := self._find(key)) < 0:
            at = self._append(key, default)
        return self._values[at]

    def pop(self, key: Any, default: Any = NO_DEFAULT) -> Any:
        if (at := self._find(key)) >= 0:
            self._remove(at)
            return self._values[at]
        if default is NO_DEFAULT:
            raise KeyError(key)
        return default

    def popitem(self, last: bool = True) -> Any:
        if not self._count:
            raise KeyError("popitem(): dictionary is empty")
        at = self._last if last else self._first
        while self._links[at] == -2:
            at += -1 if last else 1
        self._remove(at)
        if last:
            self._last = at
        else:
            self._first = at
        return self.entry(at, "items")

    def move_to_end(self, key: Any) -> None:
        self._append(key, self.pop(key))

    def update(self, source: Any = (), /, **named: Any) -> None:
        set_all(self, source)
        set_all(self, named)

    def copy(self) -> Dict:
        result = self._blank()
        set_all(result, self)
        return result

    def _blank(self) -> Dict:
        return _MAPPINGS.get(self.stands_for, Dict)()

    def eq_(self, other: Any) -> bool:
        return isinstance(other, dict) and mappings_equal(self, other)

    def or_(self, other: Any) -> Dict:
        result = self.copy()
        set_all(result, other)
        return result

    def ior_(self, other: Any) -> Dict:
        set_all(self, other)
        return self

    def keys(self) -> _View:
        return _View(self, "keys")

    def values(self) -> _View:
        return _View(self, "values")

    def items(self) -> _View:
        return _View(self, "items")


class OrderedDict(Dict):
    stands_for = collections.OrderedDict

    def eq_(self, other: Any) -> bool:
        is_ordered = isinstance(other, collections.OrderedDict)
        return super().eq_(other) and (not is_ordered or list(self.iter_()) == list(other))


class DefaultDict(Dict):
    stands_for = collections.defaultdict

    def __init__(self, default_factory: Any) -> None:
        super().__init__()
        self.default_factory = default_factory

    def _blank(self) -> Dict:
        return DefaultDict(self.default_factory)

    def getitem_(self, key: Any) -> Any:
        if (at := self._find(key)) < 0:
            if self.default_factory is None:
                raise KeyError(key)
            at = self._append(key, self.default_factory())
        return self._values[at]


class Counter(Dict):
    stands_for = collections.Counter

    def getitem_(self, key: Any) -> Any:
        return self.get(key, 0)

    def delitem_(self, key: Any) -> None:
        if (at := self._find(key)) >= 0:
            self._remove(at)

    def update(self, source: Any = (), /, **named: Any) -> None:
        count_all(self, source)
        count_all(self, named)

    def _counts_with(self, other: Any) -> Any:
        keys = list(self.iter_()) + [key for key in other if not self.contains_(key)]
        return ((key, self.getitem_(key), other[key]) for key in keys)

    def _combined(self, other: Any, combine: Callable[[Any, Any], Any]) -> Counter:
        result = Counter()
        for key, own, theirs in self._counts_with(other):
            if (count := combine(own, theirs)) > 0:
                result.setitem_(key, count)
        return result

    def pos_(self) -> Counter:
        return self.add_(Counter())

    def neg_(self) -> Counter:
        return Counter().sub_(self)

    def add_(self, other: Any) -> Counter:
        return self._combined(other, operator.add)

    def sub_(self, other: Any) -> Counter:
        return self._combined(other, operator.sub)

    def and_(self, other: Any) -> Counter:
        return self._combined(other, min)

    def or_(self, other: Any) -> Counter:
        return self._combined(other, max)

    def eq_(self, other: Any) -> bool:
        if not isinstance(other, collections.Counter):
            return super().eq_(other)
        return all(own == theirs for _, own, theirs in self._counts_with(other))

    def iadd_(self, other: Any) -> Counter:
        self.refuse()  # `+` would make a new one, which its other names would not see

    isub_ = iand_ = ior_ = iadd_

    def total(self) -> Any:
        return sum(self.values().iter_())

    def most_common(self, n: Any = None) -> Any:
        ranked = sorted(self.items().iter_(), key=lambda entry: entry[1], reverse=True)
        return ranked if n is None else ranked[: max(n, 0)]


def add_all(target: Any, items: Any) -> None:
    for key in _in_any_order(items):
        target.add(key)


def set_all(target: Any, source: Any) -> None:
    if isinstance(source, Mapping):
        source = source.items()
    elif hasattr(source, "keys"):  # as `dict` tells a mapping from pairs
        source = [(key, source[key]) for key in source.keys()]  # noqa: SIM118
    for key, value in source:
        target[key] = value


def count_all(target: Any, source: Any) -> None:
    for key, count in source.items() if isinstance(source, Mapping) else ((item, 1) for item in source):
        target[key] += count


FILLERS: dict[type, Callable[[Any, Any], None]] = {
    set: add_all,
    collections.deque: append_all,
    collections.Counter: count_all,
}
"""What a constructor, `update` or `extend` does with a source, if not `set_all`."""


_MAPPINGS: dict[type, type[Dict]] = {collections.Counter: Counter, collections.OrderedDict: OrderedDict}


def stand_in_for(real: Any) -> StandIn:
    result: Any
    if isinstance(real, set):
        return _set_of(real)
    if isinstance(real, collections.deque):
        result = Deque(real.maxlen)
        result.extend(real)
    else:
        kind = _MAPPINGS.get(type(real), Dict)
        result = DefaultDict(real.default_factory) if isinstance(real, collections.defaultdict) else kind()
        set_all(result, real)
    return result  # type: ignore[no-any-return]


def from_keys(target: Any, keys: Any, value: Any) -> Any:
    for key in keys:
        target[key] = value
    return target


def position_of(table: Any, key: Any) -> Any:
    """Where a traced `key` is among those of a real dict or set, or -1."""
    keys, found = list(table), -1
    if (among_ints := facts.position_among_ints(keys, key)) is not None:
        return among_ints
    for at, own in enumerate(keys):
        found = at if _is_key(own, key) else found
    return found


def looked_up(table: Any, key: Any, default: Any = NO_DEFAULT) -> Any:
    """The value at a traced key, in a real dict."""
    at = position_of(table, key)
    if at >= 0:
        return tuple(table.values())[at]
    if default is NO_DEFAULT:
        raise KeyError(key)
    return default


def replace_at(table: Any, key: Any, value: Any) -> None:
    """Set the value at a traced key that a real dict has."""
    at = position_of(table, key)
    for place, own in enumerate(tuple(table)):
        if at == place:
            table[own] = value


def mappings_equal(a: Any, b: Any) -> bool:
    return len(a) == len(b) and all(key in b and same(value, b[key]) for key, value in a.items())
