"""Checks new values for a set of named arrays, before any of them is changed."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pirx.errors import ArgumentError, ArgumentTypeError
from pirx.ir.types import Array


class AliasedState(dict[str, Any]):
    """A state dict whose entries have second names. In Paddle's, those are the names that an exported model uses."""

    def __init__(self, entries: Mapping[str, Any], aliases: Mapping[str, str]) -> None:
        super().__init__(entries)
        self.aliases = aliases

    def __reduce__(self) -> tuple[Any, ...]:
        return OrderedDict, (), None, None, iter(self.items())  # a class that Paddle and older releases can load


class Skipped(NamedTuple):
    """The names that `set_state_dict` left out."""

    missing: list[str]
    """The model has them, and the state dict does not."""
    unexpected: list[str]
    """The state dict has them, and the model does not."""
    mismatched: list[str]
    """Both have them, in shapes or dtypes that do not fit."""


def _misfit(name: str, array: Array, wanted: Array) -> str | None:
    if array.shape != wanted.shape:
        return f"misshapen: {name!r} has shape {array.shape}, not {wanted.shape}"
    if not np.can_cast(array.dtype, wanted.dtype, "same_kind" if wanted.dtype.kind in "fc" else "safe"):
        return f"mistyped: {name!r} is {array.dtype}, not {wanted.dtype}"
    return None


def fitting_state(
    current: Mapping[str, Array], state: Mapping[str, Any], strict: bool
) -> tuple[dict[str, Array], Skipped]:
    """Copies of the arrays in `state` that fit `current`, in its dtypes. With `strict`, one error lists all others."""
    if not isinstance(state, Mapping):
        raise ArgumentTypeError(f"a state dict maps names to arrays, but this is a {type(state).__name__}")
    if isinstance(state, AliasedState) and current.keys().isdisjoint(state):
        state = {str(state.aliases.get(name, name)): array for name, array in state.items()}
    arrays = {name: np.asarray(state[name]) for name in current if name in state}
    misfits = {name: why for name, array in arrays.items() if (why := _misfit(name, array, current[name]))}
    skipped = Skipped(
        [name for name in current if name not in state], [n for n in state if n not in current], [*misfits]
    )
    if strict and any(skipped):
        problems = [*(f"missing: {n!r}" for n in skipped.missing), *(f"unexpected: {n!r}" for n in skipped.unexpected)]
        raise ArgumentError(
            "\n  ".join(["the state dict does not fit, so nothing was changed:", *problems, *misfits.values()])
        )
    kept = (name for name in arrays if name not in misfits)
    return {name: np.array(arrays[name], current[name].dtype, order="C") for name in kept}, skipped


def checked_state(current: Mapping[str, Array], state: Mapping[str, Any]) -> dict[str, Array]:
    """Copies of the arrays in `state`, in the dtypes of `current`. One error lists every entry that does not fit."""
    return fitting_state(current, state, strict=True)[0]
