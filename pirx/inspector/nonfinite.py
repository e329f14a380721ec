"""Follows NaNs and infinities from the op that made each, so that the one blamed is the one that did harm.

An infinite constant or a `-inf` input is a mask or a starting value, and is never blamed. Of the rest, the first that
reaches an output is; if none does, the first that the run computed.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pirx.ir import Operation, Value
from pirx.ops.array_list import ArrayList
from pirx.ops.primitive import definition_of
from pirx.ops.primitives.elementwise import Elementwise


class Birth(NamedTuple):
    time: int
    value: Value
    kind: str
    """One of "nan", "inf" and "-inf"."""
    details: Any


def nonfinite_kind(content: Any) -> str | None:
    """The worst that a tensor holds."""
    content = abs(content) if content.dtype.kind == "c" else content
    if content.dtype.kind != "f":
        return None
    if math.isfinite(content) if not content.shape else np.isfinite(content).all():
        return None
    return "nan" if np.isnan(content).any() else "inf" if np.isposinf(content).any() else "-inf"


class Tracker:
    """`describe(value)` is called when `value` first turns non-finite, and what it returns is kept."""

    def __init__(self, describe: Callable[[Value], Any]) -> None:
        self.describe = describe
        self.origins: dict[Value, Birth] = {}
        self.time = 0
        self.first: dict[bool, Birth] = {}  # by whether it is only `-inf`, as the logarithm of a mask is

    def _born(self, value: Value, kind: str, counts_alone: bool = True) -> None:
        self.time += 1
        birth = self.origins[value] = Birth(self.time, value, kind, self.describe(value))
        if counts_alone:
            self.first.setdefault(kind == "-inf", birth)

    def given(self, value: Value, content: Any) -> None:
        """An input or a parameter has its content."""
        kinds = set(map(nonfinite_kind, content if isinstance(content, ArrayList) else [content]))
        if "nan" in kinds or "inf" in kinds:
            self._born(value, "nan" if "nan" in kinds else "inf", counts_alone="nan" in kinds)

    def computed(self, op: Operation, values: Mapping[Value, Any]) -> None:
        for result in op.results:
            self._computed(op, result, values)

    def _computed(self, op: Operation, result: Value, values: Mapping[Value, Any]) -> None:
        content, origins = values[result], self.origins
        if origins:
            origins.pop(result, None)
        if isinstance(content, ArrayList):
            if origins and (birth := self.earliest(op.operands)):
                origins[result] = birth
        elif kind := nonfinite_kind(content):
            if op.name == "parameter":
                self.given(result, content)
            elif op.name != "constant":
                self._explain(op, result, kind, content, [values[operand] for operand in op.operands])
            elif kind == "nan":
                self._born(result, kind, counts_alone=False)

    def _explain(self, op: Operation, result: Value, kind: str, content: Any, operands: Sequence[Any]) -> None:
        kinds = [kind if isinstance(operand, ArrayList) else nonfinite_kind(operand) for operand in operands]
        suspects = [value for value, held in zip(op.operands, kinds, strict=True) if held]
        carriers = [value for value, held in zip(op.operands, kinds, strict=True) if held == "nan"]
        birth = self.earliest(carriers or suspects)
        made = kind if not suspects or (kind == "nan" and birth is None) else None
        if suspects and isinstance(definition_of(op.name), Elementwise):  # a mask at one place excuses no other
            is_excused = np.logical_or.reduce(np.broadcast_arrays(*(~np.isfinite(operand) for operand in operands)))
            fresh = nonfinite_kind(np.where(is_excused, 0, content))
            made = fresh if fresh and (birth is None or _rank(fresh) > _rank(birth.kind)) else made
        if made:
            self._born(result, made)
        elif birth:
            self.origins[result] = birth

    def moved(self, targets: Sequence[Value], sources: Sequence[Value]) -> None:
        """Values have been passed into or out of a region."""
        if self.origins:
            for target, birth in zip(targets, [self.origins.get(source) for source in sources], strict=True):
                if birth:
                    self.origins[target] = birth
                else:
                    self.origins.pop(target, None)

    def earliest(self, values: Iterable[Value]) -> Birth | None:
        births = [self.origins[value] for value in values if value in self.origins]
        return min(births, key=lambda birth: birth.time, default=None)

    def verdict(self, outputs: Iterable[Value]) -> tuple[Birth | None, bool]:
        """The one to blame, and whether it reaches one of `outputs`."""
        harmful = self.earliest(outputs)
        return harmful or self.first.get(False) or self.first.get(True), harmful is not None


def _rank(kind: str) -> int:
    return ("-inf", "inf", "nan").index(kind)
