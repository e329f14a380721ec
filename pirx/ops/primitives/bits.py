"""The bits of a float."""

from __future__ import annotations

import numpy as np

from pirx.errors import OperandError
from pirx.ir import TensorType
from pirx.ir.attributes import DTypeName
from pirx.ir.inference import Operand, Rule
from pirx.ir.types import Array
from pirx.ops.primitive import Primitive, primitive, sample


@primitive("bitcast")
class Bitcast(Primitive):
    """`x.view(dtype)`, between a float of 32 or 64 bits and an integer of that size."""

    samples = (
        sample("f32[n]", dtype="int32"),
        sample("f64[n,2]", dtype="uint64"),
        sample(np.array([0x3F800000, 0xC0490FDB], "uint32"), dtype="float32"),
    )

    def infer(self, rule: Rule, x: Operand, *, dtype: DTypeName) -> TensorType:
        old, new = rule.tensor(x).dtype, np.dtype(dtype)
        if {old.kind, new.kind} not in ({"f", "i"}, {"f", "u"}) or not old.itemsize == new.itemsize >= 4:
            raise OperandError(f"the bits of {old} cannot be read as {new}")
        return TensorType(new, rule.tensor(x).shape)

    def kernel(self, x: Array, *, dtype: str) -> Array:
        return x.view(dtype)
