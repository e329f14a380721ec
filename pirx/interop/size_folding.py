"""Follows the shape arithmetic of foreign models, which is done on small integer tensors, element by element."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pirx.errors import RunError
from pirx.ir import Builder, Dim, Program, TensorType, Value, dims
from pirx.ir.inference import Fact
from pirx.ir.types import BOOL, DTYPES, I64, INDEX, PREDICATE, Array, within_limits
from pirx.ops.primitive import definition_of
from pirx.ops.primitives.elementwise import Elementwise
from pirx.ops.tensor import Tensor, current_builder

_MAX_ELEMENTS = 32
_FOLLOWED = (I64, DTYPES["i32"], BOOL)  # a size that a model keeps in 32 bits is taken to fit there
#: The primitives that only move elements, and how many of their first operands hold those.
_MOVES = {"reshape": 1, "ensure_shape": 1, "broadcast_to": 1, "transpose": 1, "slice": 1, "gather": 1}
_MOVES |= {"pad": 2, "update_slice": 2, "concatenate": _MAX_ELEMENTS}
_TOTALS: dict[str, Any] = {
    "reduce_prod": operator.mul,
    "reduce_sum": operator.add,
    "reduce_all": min,
    "reduce_any": max,
}


def _is_followed(value: Value) -> bool:
    type_ = value.type
    if not isinstance(type_, TensorType) or type_.dtype not in _FOLLOWED:
        return False
    return all(isinstance(dim, int) and dim <= _MAX_ELEMENTS for dim in (*type_.shape, type_.size))


def _are_numbers(elements: Array) -> bool:
    return all(isinstance(element, int) for element in elements.flat)


def _element(name: str, *known: Dim | None) -> Dim | None:
    """One element of an elementwise op's result."""
    first = known[0]
    if name == "where":
        return None if first is None else known[1 if first else 2]
    if name in ("logical_and", "logical_or") and (decisive := int(name == "logical_or")) in known:
        return decisive
    if None in known:
        return None
    if name.startswith("logical_"):
        return int(getattr(np, name)(*known))
    if name == "absolute":
        return first if first is not None and dims.less_equal(0, first) else None
    return definition_of(name).apply_rule([Fact(INDEX, dim) for dim in known], {}).known


class SizeFoldingBuilder(Builder):
    """Where it knows what a result holds, it gives a constant or the ops of a symbolic size in its place."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self._elements: dict[Value, Array] = {}
        self.read_parameters: set[str] = set()
        """The parameters whose content a rule has relied on. They become constants."""
        self.turns: list[Tensor] = []
        """For each open loop, how many turns it has taken."""

    def elements(self, value: Value) -> Array:
        """An array of objects: each element as a dimension, or None."""
        if value in self._elements:
            return self._elements[value]
        if op := value.produced_by("constant"):
            return np.array(op.attrs["value"].astype(I64), object)
        return np.full(value.tensor_type.shape, value.known, object)

    def emit(self, name: str, /, *operands: Value, **attrs: Any) -> Value:
        result = super().emit(name, *operands, **attrs)
        if not operands or result.known is not None or not all(map(_is_followed, (result, *operands))):
            return result
        found = self._evaluate(name, operands, attrs, result.tensor_type)
        if found is None or not all(element is None or within_limits(element) for element in found.flat):
            return result
        if _are_numbers(found):
            return self.constant(found.astype(I64).astype(result.tensor_type.dtype))
        if result.tensor_type.dtype != I64 and any(isinstance(item, int) and abs(item) >= 2**31 for item in found.flat):
            return result  # it wraps around
        if result.type == INDEX and found.item() is not None and self.sees_dim(found.item()):
            return self.size(found.item())
        self._elements[result] = found
        return result

    def _evaluate(
        self, name: str, operands: Sequence[Value], attrs: Mapping[str, Any], result: TensorType
    ) -> Array | None:
        arrays, definition = [self.elements(operand) for operand in operands], definition_of(name)
        if name in _MOVES and all(map(_are_numbers, rest := arrays[_MOVES[name] :])):
            known = [*arrays[: _MOVES[name]], *(array.astype(I64) for array in rest)]
            try:
                moved = np.array(definition.kernel(*known, **attrs), object)
            except (RunError, ValueError):
                return None  # the op will fault, if it runs
            return moved if moved.shape == result.shape else None
        if name == "cast" and result.dtype != BOOL:
            return arrays[0]
        if name == "cast":
            name, arrays = "not_equal", [arrays[0], np.array(0, object)]
        elif name in _TOTALS and not result.rank and arrays[0].size and None not in arrays[0].flat:
            return np.array(functools.reduce(_TOTALS[name], arrays[0].flat), object)
        elif name != "where" and not isinstance(definition, Elementwise):
            return None
        if (
            not result.rank
            and all(operand.type in (INDEX, PREDICATE) for operand in operands)
            and "logical" not in name
        ):
            return None  # the type rule has said all that can be known
        return np.array(np.frompyfunc(functools.partial(_element, name), len(arrays), 1)(*arrays), object)


def at_least(x: Tensor, bound: int) -> bool:
    """Whether every element of the integer tensor `x` is proved to be `bound` or more."""
    if x.array is not None:
        return bool((x.array >= bound).all())
    builder, value = current_builder(), x.value
    if not isinstance(builder, SizeFoldingBuilder) or not _is_followed(value):
        return False
    return all(dim is not None and dims.less_equal(bound, dim) for dim in builder.elements(value).flat)
