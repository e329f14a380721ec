"""A structured array, as one array for each field."""

from __future__ import annotations

from typing import Any

import numpy as np

from pirx.tracing.core.markers import StandIn


class Records(StandIn):
    stands_for = np.ndarray

    def __init__(self, fields: dict[str, Any], dtype: Any) -> None:
        self._fields, self.dtype = fields, dtype

    @property
    def shape(self) -> Any:
        return self._fields[self.dtype.names[0]].shape

    @property
    def size(self) -> Any:
        return self._fields[self.dtype.names[0]].size

    def len_(self) -> Any:
        return self.shape[0]

    def iter_(self) -> Any:
        for at in range(self.shape[0]):
            yield self[at]  # type: ignore[index]

    def getitem_(self, key: Any) -> Any:
        if isinstance(key, str):
            return self._fields[key]
        picked = {name: field[key] for name, field in self._fields.items()}
        is_one = not isinstance(picked[self.dtype.names[0]], np.ndarray)
        return Record(self._fields, key) if is_one else Records(picked, self.dtype)

    def setitem_(self, key: Any, value: Any) -> None:
        if isinstance(key, str):
            self._fields[key][...] = value
            return
        for field, part in zip(
            self._fields.values(), value if isinstance(value, tuple) else self.refuse(), strict=True
        ):
            field[key] = part

    def copy(self) -> Records:
        return Records({name: field.copy() for name, field in self._fields.items()}, self.dtype)


class Record(StandIn):
    """One element, which is a view as NumPy's is."""

    stands_for = np.void

    def __init__(self, fields: dict[str, Any], index: Any) -> None:
        self._fields, self._index = fields, index

    def getitem_(self, name: Any) -> Any:
        return self._fields[name if isinstance(name, str) else list(self._fields)[name]][self._index]

    def setitem_(self, name: Any, value: Any) -> None:
        self._fields[name if isinstance(name, str) else list(self._fields)[name]][self._index] = value

    def iter_(self) -> Any:
        for field in self._fields.values():
            yield field[self._index]
