"""What a traced function takes."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from pirx.errors import ArgumentError, ArgumentTypeError
from pirx.ir.limits import MAX_RANK
from pirx.ir.types import as_dtype, is_symbol_name


@dataclasses.dataclass(frozen=True, init=False)
class Spec:
    """An input's shape and dtype. A string is a size that varies, and equal strings are equal sizes.

    None or -1 is a size that varies on its own. The input takes its parameter's name unless `name` is given.
    """

    shape: tuple[int | str | None, ...]
    dtype: np.dtype[Any]
    name: str | None

    def __init__(self, shape: Iterable[int | str | None], dtype: Any = "float32", name: str | None = None) -> None:
        sizes = tuple(map(_size, shape if isinstance(shape, Iterable) and not isinstance(shape, str) else [shape]))
        if len(sizes) > MAX_RANK:
            raise ArgumentError(f"a shape has {len(sizes)} sizes; the limit is {MAX_RANK}")
        if name is not None and (not isinstance(name, str) or not name):
            raise ArgumentTypeError(f"an input's name should be a string that is not empty, not {name!r}")
        self.__dict__.update(shape=sizes, dtype=as_dtype(dtype), name=name)


def _size(size: Any) -> int | str | None:
    if size is None or (isinstance(size, str) and is_symbol_name(size)):
        return size
    if not isinstance(size, int | np.integer) or size < -1:
        raise ArgumentError(f"a size should be an int from 0 up, a name, or None, not {size!r}")
    return None if size == -1 else operator.index(size)
