"""Values to try a library function on while tracing, so as to learn the dtypes and ranks of its results."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pirx.errors import RunError
from pirx.ir import Effect, TensorType, Value, dims
from pirx.ir.types import Array
from pirx.ops.interpreter import run_primitive
from pirx.ops.primitive import definition_of
from pirx.ops.tensor import Tensor, current_builder

_SIZES = (4, 3, 6, 64, 2, 1)
_MAX_EVALUATED_OPS = 400
_MAX_ELEMENTS = 1 << 26


def samples_of(operands: Sequence[Tensor], prefers_real: bool) -> Iterator[list[Any]]:
    """One guess after another. Where the result's type may depend on the data, the present call's is the best guess."""
    known: dict[Value, Any] = {}
    real = [example_of(x, known) if prefers_real or not x.ndim else x.array for x in operands]
    symbols = dims.symbols(*(dim for x in operands for dim in x.dims))
    measured = {
        name: size
        for x, array in zip(operands, real, strict=True)
        for name, size in zip(map(dims.symbol_name, x.dims), getattr(array, "shape", ()), strict=False)
        if name
    }
    for given, fixed in ((real, measured), ([x.array for x in operands], {})):
        for size in _SIZES if any(array is None for array in given) else _SIZES[:1]:
            sizes = dict.fromkeys(symbols, size) | fixed
            made = [_invented(x.type, sizes, size) if a is None else a for x, a in zip(operands, given, strict=True)]
            if all(array is not None for array in made):
                yield made


def _invented(type_: TensorType, sizes: dict[str, int], number: int) -> Array | None:
    """Data that most functions accept: rising from 0 to 1, and positive definite if it is square."""
    shape = [max(int(str(dims.substitute(dim, sizes))), 0) for dim in type_.shape]
    count = int(np.prod(shape, dtype=object))
    if count > _MAX_ELEMENTS:
        return None
    if type_.dtype.kind in "biu":
        is_rising = len(shape) == 1 and number % 2 == 0
        return np.asarray(np.arange(count) if is_rising else np.full(shape, 1 if shape else number)).astype(type_.dtype)
    data = (np.arange(1, count + 1) / (count + 1)).reshape(shape) ** 1.5
    if len(shape) > 1 and shape[-1] == shape[-2]:
        data = (data + data.mT) / 2 + shape[-1] * np.eye(shape[-1])
    return np.asarray(data, type_.dtype)


def example_of(x: Tensor, known: dict[Value, Any]) -> Any:
    """What `x` holds for the arguments that are being traced. None if a branch, a loop or much work lies between."""
    if x.array is not None:
        return x.array
    builder = current_builder()
    pending = [x.value]
    while pending:
        value = pending[-1]
        op = value.op
        if value in known:
            pending.pop()
        elif value in builder.examples:
            known[value] = np.asarray(builder.examples[value], value.tensor_type.dtype)
        elif op is None or op.regions or op.is_foreign or len(known) + len(pending) > _MAX_EVALUATED_OPS:
            return None
        elif op.name == "parameter":
            known[value] = builder.program.parameters[op.attrs["name"]]
        elif (definition := definition_of(op.name)).effect is Effect.EFFECTFUL:
            return None
        elif missing := [operand for operand in op.operands if operand not in known]:
            pending += missing
        else:
            try:
                result = run_primitive(op.name, [known[operand] for operand in op.operands], op.attrs)
            except (RunError, MemoryError):
                return None
            known.update(zip(op.results, result if definition.has_several_results else [result], strict=True))
    return known[x.value]
