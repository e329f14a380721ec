"""An array's `.flat`: an iterator that is used up like any other, and that can also be indexed."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from pirx.ops import basic
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.trace import call
from pirx.tracing.values import overlap, subscripts
from pirx.tracing.values.iterators import StepIterator, Steps, TracedRange
from pirx.tracing.values.lifting import present, to_tensor, to_tensors
from pirx.tracing.values.traced import Traced, number


class FlatIterator(StepIterator):
    python_types = (np.flatiter,)

    def __init__(self, array: Traced) -> None:
        view = self._view = subscripts.flat_view(array)
        super().__init__(
            Steps(lambda: basic.as_size(to_tensors(view.size)), lambda index: subscripts.get_item(view, number(index)))
        )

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
        if is_one or not np.ndim(positions := subscripts.get_item(Traced.array(basic.iota(view.held().size)), key)):
            subscripts.set_item(view, key, source)
        else:
            call(np.put, view, positions, source)


def _is_one_truth(part: Any) -> bool:
    is_number = isinstance(part, bool | np.bool_ | np.ndarray | Traced)
    return is_number and (tensor := to_tensor(part)).dtype.kind == "b" and not tensor.ndim
