"""Builds a program again with rounded weights. It has only ordinary ops, which the native back end recognizes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from pirx.ir import Operation, Program, Value
from pirx.ir.program import drop_unread_parameters
from pirx.ir.types import F32
from pirx.ops import basic
from pirx.ops.basic import cast
from pirx.ops.composites.arguments import xp
from pirx.ops.tensor import Tensor, apply
from pirx.passes.dead_code import remove_dead_code
from pirx.passes.rebuild import Rebuilder
from pirx.quantization.weights import LARGEST_CODE, SMALLEST_SCALE, Use, Weight, pays_in_integers

Ranges = Mapping[Operation, tuple[float, float]]
"""For some products, the lowest and the highest of their inputs and zero."""


def is_in_integers(weight: Weight, use: Use, is_calibrated: bool) -> bool:
    """Whether this product rounds its input too. Any other takes its weights back to float32."""
    _, scale, axis = weight.rounded
    return scale is not None and (use.axis, use.position) == (axis, 1) and pays_in_integers(use.op, is_calibrated)


def _own_scale(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Each row, or each image, has its own scale, so a result does not depend on the rest of its batch."""
    is_filled = all(isinstance(x.shape[axis], int) for axis in axes)
    largest = xp.max(abs(x), tuple(axes), keepdims=True, **{} if is_filled else {"initial": 0})
    return basic.elementwise("maximum", largest / LARGEST_CODE, SMALLEST_SCALE)


def _rounded_images(x: Tensor) -> Tensor:
    scale = _own_scale(x, range(1, x.ndim))
    return _restored(cast(xp.rint(x / scale), np.int8), scale)


def _rounded_rows(x: Tensor) -> Tensor:
    """Round each row within its own range. A transformer's outliers lie on one side, so this halves the error."""
    low, high = xp.minimum(xp.min(x, -1, keepdims=True), 0), xp.maximum(xp.max(x, -1, keepdims=True), 0)
    scale = xp.maximum(high / 255 - low / 255, SMALLEST_SCALE)
    return _rounded(x, scale, cast(cast(xp.rint(-low / scale), np.uint8), F32))


def _rounded(x: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    codes = cast(xp.clip(xp.rint(x / scale) + zero, 0, 255), np.uint8)
    return (cast(codes, F32) - zero) * scale


def _in_two_parts(x: Tensor) -> Tensor:
    """The rounded rows, and what rounding took from them, along a new first axis. Together they have 16 bits."""
    scale, finer = _own_scale(x, [x.ndim - 1]), 2 * LARGEST_CODE
    coarse = xp.rint(steps := x / scale)
    codes = xp.stack([cast(part, np.int8) for part in (coarse, xp.rint((steps - coarse) * finer))])
    return _restored(codes, xp.stack([scale, scale / finer]))


def _wants_two_parts(weight: Weight, op: Operation) -> bool:
    """Whether to round a product's input to 16 bits, as two rows of bytes.

    With a single row the product waits on memory, so a second is nearly free. A product with a table of embeddings is
    a language model's last, where a few huge inputs would leave 8 bits no room for the rest.
    """
    is_one_row = all(size == 1 for size in op.operands[0].tensor_type.shape[:-1])
    return op.name == "matmul" and (is_one_row or any(use.op.name == "gather" for use in weight.uses))


class _Quantizer(Rebuilder):
    def __init__(self, source: Program, weights: Sequence[Weight], ranges: Ranges) -> None:
        super().__init__(source)
        self.ranges = ranges
        self.weights = {weight.value: weight for weight in weights}
        self.uses: dict[Operation, list[tuple[Weight, Use]]] = {}
        for weight in weights:
            for use in weight.uses:
                self.uses.setdefault(use.op, []).append((weight, use))

    def _stored(self, weight: Weight) -> list[Tensor]:
        """The codes, and the scale if there is one."""
        codes, scale, _ = weight.rounded
        name = f"{weight.name}.{codes.dtype}"
        named = {name: codes} | ({} if scale is None else {f"{name}.scale": scale})
        return [Tensor(self.builder.parameter(name, array)) for name, array in named.items()]

    def _rounded_within(self, x: Tensor, low: float, high: float, name: str) -> Tensor:
        """The range is stored as parameters, so a package that is calibrated again keeps its code."""
        step = max(np.float32((high - low) / 255), SMALLEST_SCALE)
        named = {"scale": np.array(step, F32), "zero": np.array(np.clip(np.rint(-low / step), 0, 255), np.uint8)}
        scale, zero = (
            cast(Tensor(self.builder.parameter(f"{name}.{key}", array)), F32) for key, array in named.items()
        )
        return _rounded(x, scale, zero)

    def rewrite(self, op: Operation, operands: Sequence[Value]) -> Sequence[Value]:
        if op.results and op.results[0] in self.weights:
            return [_restored(*self._stored(self.weights[op.result()])).value]
        operands = list(operands)
        for weight, use in self.uses.get(op, ()):
            parts = [basic.transpose(part, use.perm) for part in self._stored(weight)]
            if op.name == "gather":  # only the rows that are picked are restored
                picked = [
                    apply("gather", part, Tensor(operands[1]), axis=0)
                    if part.dims[0] == parts[0].dims[0]
                    else basic.reshape(part, part.shape[1:])  # a scale that all rows share
                    for part in parts
                ]
                return [_restored(*picked).value]
            operands[use.position] = _restored(*parts).value
            if is_in_integers(weight, use, op in self.ranges):
                x = Tensor(operands[0])
                if _wants_two_parts(weight, op):
                    parts_by_row = apply("matmul", _in_two_parts(x), Tensor(operands[1]))
                    return [basic.reduce("reduce_sum", parts_by_row, [0]).value]
                if op in self.ranges:
                    x = self._rounded_within(x, *self.ranges[op], f"{weight.name}.int8.input{weight.uses.index(use)}")
                else:
                    x = _rounded_images(x) if op.name == "conv" else _rounded_rows(x)
                operands[0] = x.value
        return self.copy(op, operands)


def _restored(codes: Tensor, scale: Tensor | None = None) -> Tensor:
    return cast(codes, F32) if scale is None else cast(codes, F32) * scale


def with_rounded(program: Program, weights: Sequence[Weight], ranges: Ranges) -> Program:
    """A new program, with no parameter that it does not read."""
    result = _Quantizer(program, weights, ranges).run()
    remove_dead_code(result)
    drop_unread_parameters(result)
    return result
