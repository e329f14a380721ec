"""Axes that a foreign op takes as an operand, and that may be known only at run time."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from pirx.errors import LimitError
from pirx.interop import regions
from pirx.interop.rules import sizes
from pirx.ir.types import I64
from pirx.ops.basic import as_size, cast, require, select
from pirx.ops.composites.arguments import axes_of
from pirx.ops.tensor import Size, Tensor

MAX_CHOICES = 70
"""Each choice of axes is compiled. This allows any number of the axes of rank 8."""


def _are_known(axes: Sequence[Size]) -> bool:
    return all(isinstance(axis, int) for axis in axes)


def _normalized(axes: Sequence[Size], rank: int) -> list[Tensor]:
    for axis in axes:
        require((axis >= -rank) & (axis < rank), f"axis {{}} is out of bounds for the rank {rank}", axis)
    return [cast(axis, I64) % max(rank, 1) for axis in axes]


def for_axes(given: Any, rank: int, compute: Callable[[list[int]], Tensor]) -> Any:
    """`compute(axes)`, whose order must not matter. For axes that depend on the inputs, it branches on each choice."""
    axes = sizes(given)
    if _are_known(axes):
        return compute(axes_of(axes, rank))
    if math.comb(rank, len(axes)) > MAX_CHOICES:
        raise LimitError(f"{len(axes)} axes of {rank} that depend on the inputs have more than {MAX_CHOICES} choices")
    # A repeated axis carries into another bit, and so matches no choice.
    bits = sum((cast(1, I64) << axis for axis in _normalized(axes, rank)), cast(0, I64))
    choices = {sum(1 << axis for axis in chosen): chosen for chosen in itertools.combinations(range(rank), len(axes))}
    cases = {key: functools.partial(lambda axes: [compute(list(axes))], chosen) for key, chosen in choices.items()}
    return regions.switch(bits, cases, "these axes are repeated, or do not fit the tensor")[0]


def by_axis(given: Any, rank: int, rows: Sequence[Sequence[Size]], neutral: Sequence[Size]) -> dict[int, list[Size]]:
    """Each row under its axis. If they depend on the inputs, every axis gets a row: `neutral`, if it is not named."""
    axes = sizes(given)
    if _are_known(axes):
        return dict(zip(axes_of(axes, rank), map(list, rows), strict=True))
    result = {axis: list(neutral) for axis in range(rank)}
    for named, row in zip(_normalized(axes, rank), rows, strict=True):
        for axis, held in result.items():
            held[:] = (as_size(select(named == axis, new, old)) for new, old in zip(row, held, strict=True))
    return result
