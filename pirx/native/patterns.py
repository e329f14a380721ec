"""Rules that fit a program to the hand-written kernels. They may change the last bits of a float."""

from __future__ import annotations

from pirx.ir import Builder, Operation, Value
from pirx.ir.types import F32
from pirx.ops.primitive import definition_of
from pirx.ops.tensor import Tensor
from pirx.passes.rewriting import rewrite


@rewrite("softmax", "layer_norm")
def expand_other_dtypes(op: Operation, b: Builder) -> Value | None:
    """Only float32 has kernels for these."""
    expand = definition_of(op.name).expand
    if expand is None or op.result().tensor_type.dtype == F32:
        return None
    result: Value = expand(*map(Tensor, op.operands), **op.attrs).value
    return result


@rewrite("stop_gradient")
def drop_gradient_marks(op: Operation, b: Builder) -> Value | None:
    return op.operands[0]


NATIVE_RULES = (expand_other_dtypes, drop_gradient_marks)
