"""An array as a few hundred characters, from which the page draws a plot or a heat map."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pirx.inspector.values import number
from pirx.ir.types import Array

_POINTS, _SIDE = 48, 16
_LEVELS = 64
_CODES = np.frombuffer(b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/!*", np.uint8)
"""The levels from lowest to highest, then NaN and infinity."""


class Thumbnail(NamedTuple):
    columns: int
    cells: str
    """Row by row. One row is drawn as a plot."""
    legend: str


def _pooled(grid: Any, axis: int, size: int) -> Any:
    """Means over `size` runs along `axis`. A NaN or an infinity marks its whole run, so none is lost."""
    length = grid.shape[axis]
    if length <= size:
        return grid
    starts = np.arange(size) * length // size
    counts = np.expand_dims(np.diff(starts, append=length), 1 - axis)
    return np.add.reduceat(grid, starts, axis, dtype=np.float64) / counts


def thumbnail(array: Array) -> Thumbnail:
    """Axes of size 1 are dropped, and all but the last of the others make the rows. `array` has several elements."""
    shape = array.squeeze().shape
    grid = (abs(array) if array.dtype.kind == "c" else array).reshape(-1, shape[-1])
    with np.errstate(all="ignore"):
        cells = _pooled(_pooled(grid, 1, _SIDE if len(shape) > 1 else _POINTS), 0, _SIDE).astype(np.float64)
        finite = cells[np.isfinite(cells)]
        low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
        shares = (cells / 2 - low / 2) / (high / 2 - low / 2) if high / 2 > low / 2 else np.full(cells.shape, 0.5)
        levels = np.where(
            np.isnan(cells), _LEVELS, np.where(np.isinf(cells), _LEVELS + 1, shares * (_LEVELS - 1) + 0.5)
        )
    what = "block means" if cells.size < grid.size else "elements"
    legend = f"{what} from {number(low)} to {number(high)}" if finite.size else f"no finite {what}"
    return Thumbnail(cells.shape[1], _CODES[levels.astype(np.intp)].tobytes().decode(), legend)
