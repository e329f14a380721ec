"""Plausible values for sizes that are not known, for choices that affect only speed."""

from __future__ import annotations

from functools import lru_cache

from pirx.ir import Dim, dims

_TYPICAL_SIZE = 61
USUALLY_ONE = "\x03"
"""Starts the name of a symbol for a factor of a stride that is 1, unless an axis is broadcast at run time."""


@lru_cache(maxsize=4096)
def estimate(dim: Dim) -> int:
    return dims.fold(dim, int, lambda name: 1 if name.startswith(USUALLY_ONE) else _TYPICAL_SIZE, _estimate_operation)


def is_usually_one(dim: Dim) -> bool:
    return not isinstance(dim, int) and estimate(dim) == 1 and all(name.startswith(USUALLY_ONE) for name in dim.symbols)


def _estimate_operation(kind: str, a: int, b: int) -> int:
    result = dims.OPERATIONS[kind](a, b)
    assert isinstance(result, int)
    return result
