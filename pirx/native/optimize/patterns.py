"""Rules that fit a program to the hand-written kernels. They may change the last bits of a float."""

from __future__ import annotations

import numpy as np

from pirx.ir import Builder, Operation, Value, rule_of
from pirx.ir.types import F32
from pirx.ops.primitive import definition_of
from pirx.ops.tensor import Tensor
from pirx.passes.broadcasts import number_of, unbroadcast
from pirx.passes.rewriting import rewrite
from pirx.passes.simplification import constant_of


def _maker(value: Value | None, name: str) -> Operation | None:
    """The op `name` that made `value`, looking through reshapes."""
    while value is not None and (reshape := value.produced_by("reshape")):
        value = reshape.operands[0]
    return None if value is None else value.produced_by(name)


def _operands(value: Value | None, name: str) -> tuple[Value, ...]:
    op = _maker(value, name)
    return () if op is None else op.operands


def _with_number(value: Value | None, name: str) -> tuple[Value | None, float | None]:
    """`(x, number)`, if `value` is the op `name` on those two."""
    operands = _operands(value, name)
    for x, other in (operands, operands[::-1])[: 2 if name in ("add", "multiply") else 1] if operands else ():
        if (number := number_of(other)) is not None and unbroadcast(x) is x:
            return x, number
    return None, None


def _per_row(value: Value, axis: int) -> Value | None:
    """What `value` repeats along `axis`, and only along it."""
    shape, source = value.tensor_type.shape, unbroadcast(value)
    return source if source.tensor_type.shape == (*shape[:axis], 1, *shape[axis + 1 :]) else None


def _reduced(value: Value | None, name: str, axis: int) -> Value | None:
    """`x`, if `value` is the reduction `name` of `x` along `axis`, however reshaped."""
    op = _maker(value, name)
    return op.operands[0] if op is not None and op.attrs["axes"] == (axis,) else None


def _averaged(value: Value | None, axis: int, width: int) -> Value | None:
    for name, factor in (("divide", width), ("multiply", 1 / width)):
        total, number = _with_number(value, name)
        if number == np.float32(factor):
            return _reduced(total, "reduce_sum", axis)
    return None


def _under_root(value: Value | None, is_inverse: bool) -> Value | None:
    base, exponent = _with_number(value, "power")
    if exponent == (-0.5 if is_inverse else 0.5):
        return base
    if not is_inverse:
        return next(iter(_operands(value, "sqrt")), None)
    operands = _operands(value, "divide")
    return _under_root(operands[1], False) if operands and number_of(operands[0]) == 1 else None


@rewrite("divide", "multiply")
def recognize_layer_norm(op: Operation, b: Builder) -> Value | None:
    """`(x - mean) / sqrt(variance + epsilon)` along the last axis."""
    (centred, spread), type_ = op.operands, op.result().tensor_type
    difference, width, axis = centred.produced_by("subtract"), (type_.shape or (0,))[-1], type_.rank - 1
    if difference is None or type_.dtype != F32 or not isinstance(width, int) or not width or spread.type != type_:
        return None
    x, mean = difference.operands
    if not x.type == mean.type == type_ or _averaged(_per_row(mean, axis), axis, width) is not x:
        return None
    variance, epsilon = _with_number(_under_root(_per_row(spread, axis), op.name == "multiply"), "add")
    squares = _averaged(variance, axis, width)
    if squares is None or squares.type != type_:
        return None
    if _operands(squares, "multiply") != (centred, centred) and _with_number(squares, "power") != (centred, 2):
        return None
    return b.emit("layer_norm", x, *(b.constant(np.full(width, fill, F32)) for fill in (1, -0.0)), epsilon=epsilon)


@rewrite("multiply", "add")
def absorb_into_layer_norm(op: Operation, b: Builder) -> Value | None:
    """A scale and then a bias along the last axis, if the layer norm has none yet."""
    for normal, other in (op.operands, op.operands[::-1]):
        inner = normal.produced_by("layer_norm")
        if inner is None or other.type != normal.type or normal.tensor_type.dtype != F32:
            continue
        x, scale, bias = inner.operands
        vector, unset = unbroadcast(other), [(bias, 0), (scale, 1)][: 1 if op.name == "add" else 2]
        if vector.type == scale.type and all(np.all(constant_of(value) == fill) for value, fill in unset):
            return b.emit("layer_norm", x, *((scale, vector) if op.name == "add" else (vector, bias)), **inner.attrs)
    return None


@rewrite("divide")
def recognize_softmax(op: Operation, b: Builder) -> Value | None:
    """`exp(x - max(x))`, over its sum."""
    (powers, total), type_ = op.operands, op.result().tensor_type
    exponential = powers.produced_by("exp")
    difference = None if exponential is None else exponential.operands[0].produced_by("subtract")
    if difference is None or type_.dtype != F32:
        return None
    x, largest = difference.operands
    for axis in range(type_.rank if x.type == largest.type == total.type == type_ else 0):
        is_shifted = _reduced(_per_row(largest, axis), "reduce_max", axis) is x
        if is_shifted and _reduced(_per_row(total, axis), "reduce_sum", axis) is powers:
            if not isinstance(type_.shape[axis], int):
                has_elements = b.emit("greater", b.size(type_.shape[axis]), b.size(0))
                b.create(
                    "check", [has_elements], {"message": "max of an empty array has no value", "error": "ValueError"}
                )
            return b.emit("softmax", x, axis=axis)
    return None


@rewrite("broadcast_to")
def broadcast_before_product(op: Operation, b: Builder) -> Value | None:
    """Sizes that may differ at run time put a broadcast between attention's scores and its mask. It moves ahead."""
    x, *sizes = op.operands
    scaling = x.op if x.op and x.op.name in ("multiply", "divide") and not x.op.operands[1].tensor_type.rank else None
    product = (scaling.operands[0] if scaling else x).produced_by("matmul")
    if product is None or not product.operands[1].tensor_type.rank == len(sizes) > 2 or rule_of(product).guards:
        return None
    if any(
        own == 1 and size != 1 for own, size in zip(x.tensor_type.shape, op.result().tensor_type.shape, strict=True)
    ):
        return None
    q, k = product.operands
    depth = b.size(q.tensor_type.shape[-1])
    q = b.emit("broadcast_to", q, *sizes[:-1], depth)
    k = b.emit("broadcast_to", k, *map(b.size, q.tensor_type.shape[:-2]), depth, sizes[-1])
    scores = b.emit("matmul", q, k)
    return b.emit(scaling.name, scores, scaling.operands[1]) if scaling else scores


@rewrite("softmax", "layer_norm")
def expand_other_dtypes(op: Operation, b: Builder) -> Value | None:
    """Only float32 has kernels for these."""
    expand = definition_of(op.name).expand
    if expand is None or op.result().tensor_type.dtype == F32:
        return None
    result: Value = expand(*map(Tensor, op.operands), **op.attrs).value
    return result


@rewrite("stop_gradient", "with_gradient")
def drop_gradient_marks(op: Operation, b: Builder) -> Value | None:
    return op.operands[0]


NATIVE_RULES = (
    expand_other_dtypes,
    drop_gradient_marks,
    recognize_layer_norm,
    absorb_into_layer_norm,
    recognize_softmax,
    broadcast_before_product,
)
