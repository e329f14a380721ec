"""An array's `.flat`: an iterator that is used up like any other, and that can also be indexed."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from pirx.ops import basic
from pirx.tracing import arrays, calls, overlap
from pirx.tracing.iteration import StepIterator, TracedRange, steps_of
from pirx.tracing.lifting import present, to_tensor
from pirx.tracing.refusals import refusal
from pirx.tracing.traced import Traced


class FlatIterator(StepIterator):
    def __init__(self, array: Traced) -> None:
        self._view = arrays.flat_view(array)
        steps = steps_of(self._view)
        assert steps is not None
        super().__init__(steps)

    def refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise refusal("this is not supported on an array's `.flat`", "Use `.ravel()`, or index the array itself.")

    __bool__ = __array__ = __format__ = refuse

    def elements(self, key: Any = ...) -> Traced:
        """All of them, to be indexed by `key`. In NumPy that also rewinds the iterator."""
        parts = key if isinstance(key, tuple) else (key,)
        if self.position or len(parts) != 1 or parts[0] is None or _is_one_truth(parts[0]):
            self.refuse()
        return self._view

    def copy(self) -> Traced:
        return Traced.array(present(self).elements().read())

    def assign(self, key: Any, value: Any) -> None:
        """NumPy repeats the values rather than broadcast them, and reads each only as it writes it."""
        view = self.elements(key)
        source = value.elements() if isinstance(value, FlatIterator) else present(value)
        is_one = not isinstance(source, list | tuple | range | TracedRange) and not to_tensor(source).ndim
        overlap.require_apart("`.flat`", view, [key] if is_one else [key, source])
        if is_one or not np.ndim(positions := arrays.get_item(Traced.array(basic.iota(view.held().size)), key)):
            arrays.set_item(view, key, source)
        else:
            calls.call(np.put, view, positions, source)


def _is_one_truth(part: Any) -> bool:
    is_number = isinstance(part, bool | np.bool_ | np.ndarray | Traced)
    return is_number and (tensor := to_tensor(part)).dtype.kind == "b" and not tensor.ndim
