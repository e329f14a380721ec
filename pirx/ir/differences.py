"""How two arrays of one shape differ. A NaN matches a NaN."""

from __future__ import annotations

import numpy as np

from pirx.ir.types import Array


def unequal(a: Array, b: Array) -> Array:
    return np.asarray((a != b) & ((a == a) | (b == b)))


def error_and_norm(found: Array, wanted: Array) -> tuple[float, float]:
    """The norm of the difference, and that of the finite elements of `wanted`, both in double precision."""
    wide, differs = np.result_type(found.dtype, wanted.dtype, float), unequal(found, wanted)
    with np.errstate(all="ignore"):
        error = np.linalg.norm(found[differs].astype(wide) - wanted[differs])
        return float(error), float(np.linalg.norm(wanted[np.isfinite(wanted)].astype(wide)))
