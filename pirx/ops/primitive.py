"""What defines a primitive: a type rule, a NumPy kernel, a gradient and test samples, all in one class."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from pirx.errors import OperandError, fault
from pirx.ir.inference import Fact, fill_message
from pirx.ir.registry import REGISTRY, OpDef, lookup
from pirx.ir.types import I64, ListType, TensorType, shape_of
from pirx.ops.array_list import ArrayList


class Sample(NamedTuple):
    """One call, for tests. An operand is a type to fill with random data, an array, an int, or a list of types."""

    operands: tuple[Any, ...]
    attrs: Mapping[str, Any]


def sample(*operands: Any, **attrs: Any) -> Sample:
    return Sample(operands, attrs)


class Primitive(OpDef):
    kernel: Callable[..., Any]
    """`kernel(*arrays, **attrs)`, on operands that satisfy the type rule. It never writes to them."""
    vjp: Callable[..., Any] | None = None
    """`vjp(position, grad, out, *operands, **attrs)`: the gradient of one float operand, on Tensors, or None for zero.

    An element of `grad` that is zero adds nothing, whatever the operands hold. With no `vjp`, a gradient is an error.
    """
    add_vjp: Callable[..., Any] | None = None
    """`add_vjp(total, grad, *other_operands, **attrs)`: `total` plus the first operand's gradient, at less cost."""
    jvp: Callable[..., Any] | None = None
    """`jvp(position, tangent, out, *operands, **attrs)`: one operand's share of the result's tangent, or None for zero.

    It is only for speed: without it, the tangent is derived from `vjp`.
    """
    expand: Callable[..., Any] | None = None
    """`expand(*operands, **attrs)`: the same result from simpler primitives, on Tensors, for back ends that want it."""
    check_data: Callable[..., None] | None = None
    """`check_data(*operands, **attrs)`: for an op that may fault, emits just its checks of the data, on Tensors.

    With its guards, they stand for it where its result is unused. Without it, the op runs all the same.
    """
    samples: Sequence[Sample] = ()
    folds = True
    """False if its kernel may need far more memory than its operands and result, so that only a run may call it."""
    has_several_results = False
    """Whether `infer` gives a tuple of types, and `kernel` a list of arrays."""
    reads_sizes = False
    """Whether its guards depend on the values of `i64[]` operands."""

    def is_linear(self, **attrs: Any) -> bool:
        """Whether it is linear in all its float operands together, so that on their tangents it gives its own."""
        return False

    def takes_complex(self, **attrs: Any) -> bool:
        """Whether it runs on complex operands, as the ops that only move elements do."""
        return False

    def check_arrays(self, arrays: Sequence[Any], attrs: Mapping[str, Any]) -> None:
        """Raise the run-time fault, if any, that the type rule finds in actual operands."""
        try:
            rule = self.apply_rule([_fact(array) for array in arrays], attrs)
        except OperandError as error:
            raise fault("ValueError", str(error)) from None
        if rule.failed:
            raise fault(rule.failed.error, fill_message(rule.failed.message, rule.failed.values))
        for result in rule.types if self.reads_sizes else ():
            sizes = [size for size in shape_of(result) if isinstance(size, int)]
            if math.prod(filter(None, sizes)) * 8 >= 2**63:
                raise fault("MemoryError", f"an array of shape ({', '.join(map(str, sizes))}) is too big")


class Linear(Primitive):
    def is_linear(self, **attrs: Any) -> bool:
        return True

    def takes_complex(self, **attrs: Any) -> bool:
        return True


def _fact(array: Any) -> Fact:
    if isinstance(array, ArrayList):
        return Fact(ListType(array.dtype, array.rank))
    return Fact(TensorType(array.dtype, array.shape), int(array) if array.dtype == I64 and not array.ndim else None)


P = TypeVar("P", bound=type[Primitive])


def register(name: str, definition: Primitive) -> None:
    definition.name = name
    REGISTRY[name] = definition


def primitive(name: str) -> Callable[[P], P]:
    def decorate(cls: P) -> P:
        register(name, cls())
        return cls

    return decorate


def definition_of(name: str) -> Primitive:
    return cast(Primitive, lookup(name))


def all_primitives() -> list[Primitive]:
    return [definition_of(name) for name in REGISTRY]


def out_of_bounds(what: str) -> str:
    """The message for a bad index, with a place for the index and one for the size."""
    return f"index {{}} is out of bounds for {what} {{}}"


def wrap_index(index: Any, size: int, what: str) -> Any:
    """`index`, an array, with negative entries counted from the end. One that is out of range faults."""
    outside = (index < -size) | (index >= size)
    if outside.any():
        raise fault("IndexError", out_of_bounds(what).format(np.asarray(index)[outside].flat[0], size))
    return np.where(index < 0, index + size, index)
