"""Which of the hand-written kernels suits an op. Fusion and the code generator must agree on this."""

from __future__ import annotations

from pirx.ir import Operation, dims
from pirx.ir.types import F32
from pirx.native.optimize.estimates import estimate

MIN_PACKED_COLUMNS = 4
_MAX_PLANAR_FILTERS = 7
_LARGEST_USUAL_WINDOW = 49
_MAX_DEPTHWISE_ROWS = 64  # as in csrc/kernels/kernels.h


def is_depthwise(op: Operation) -> bool:
    """Whether the hand-written depthwise kernel fits this `conv`, given fixed filters."""
    filters = op.operands[1].tensor_type
    is_one_each = filters.shape[:2] == (op.attrs["groups"], 1) and op.attrs["groups"] > 1
    is_short = filters.rank == 3 or (
        filters.rank == 4 and dims.less_equal(filters.shape[2], _MAX_DEPTHWISE_ROWS) is True
    )
    return is_one_each and filters.dtype == F32 and is_short


def suits_integers(op: Operation) -> bool:
    """Whether an integer kernel fits this `conv` or `matmul`, given fixed weights of 8 bits."""
    shape = op.operands[1].tensor_type.shape
    if op.name == "matmul":
        return len(shape) == 2
    if op.attrs["groups"] == 1:
        return True
    is_usual = shape[2:] in ((3, 3), (5, 5), (7, 7)) and op.attrs["dilations"][1] == 1 and op.attrs["strides"][1] <= 2
    return shape[:2] == (op.attrs["groups"], 1) and is_usual


def sums_over_images(op: Operation) -> bool:
    """Whether the window of this `conv` is larger than its result, as in the gradient of filters."""
    window, space = (dims.product(value.tensor_type.shape[2:]) for value in (op.operands[1], op.result()))
    return estimate(window) > max(estimate(space), _LARGEST_USUAL_WINDOW)


def suits_planes(op: Operation) -> bool:
    """Whether this `conv` has so few filters that vectors should run along the image instead."""
    filters = op.operands[1].tensor_type
    is_plain = filters.dtype == F32 and filters.rank <= 4 and op.attrs["groups"] == max(op.attrs["strides"]) == 1
    has_window = dims.product(filters.shape[2:]) != 1  # or there is too little work to pay for the planes
    return (
        is_plain
        and has_window
        and not sums_over_images(op)
        and dims.less_equal(filters.shape[0], _MAX_PLANAR_FILTERS) is True
    )
