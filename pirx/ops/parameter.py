"""A trainable array."""

from __future__ import annotations

from typing import Any

import numpy as np

from pirx.ir.types import Array


class Parameter(np.ndarray[Any, Any]):
    """An array that a layer owns and an optimizer updates in place. What is computed from it is a plain array."""

    def __new__(cls, data: Any, dtype: Any = None) -> Parameter:
        return np.array(data, dtype=dtype, order="C").view(cls)

    def __array_wrap__(self, array: Array, context: Any = None, return_scalar: bool = False) -> Any:
        if array is self:
            return self  # an in-place update
        plain = array.view(np.ndarray)
        return plain[()] if return_scalar else plain

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return Parameter, (self.view(np.ndarray),)
