"""Checks new values for a set of named arrays, before any of them is changed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from pirx.errors import ArgumentError, ArgumentTypeError
from pirx.ir.types import Array


def checked_state(current: Mapping[str, Array], state: Mapping[str, Any]) -> dict[str, Array]:
    """Copies of the arrays in `state`, in the dtypes of `current`. One error lists every entry that does not fit."""
    if not isinstance(state, Mapping):
        raise ArgumentTypeError(f"a state dict maps names to arrays, but this is a {type(state).__name__}")
    arrays = {name: np.asarray(state[name]) for name in current if name in state}
    problems = [f"missing: {name!r}" for name in current if name not in state]
    problems += [f"unexpected: {name!r}" for name in state if name not in current]
    for name, array in arrays.items():
        wanted = current[name]
        if array.shape != wanted.shape:
            problems.append(f"misshapen: {name!r} has shape {array.shape}, not {wanted.shape}")
        elif not np.can_cast(array.dtype, wanted.dtype, "same_kind" if wanted.dtype.kind == "f" else "safe"):
            problems.append(f"mistyped: {name!r} is {array.dtype}, not {wanted.dtype}")
    if problems:
        raise ArgumentError("the state dict does not fit, so nothing was changed:\n  " + "\n  ".join(problems))
    return {name: np.array(array, current[name].dtype, order="C") for name, array in arrays.items()}
