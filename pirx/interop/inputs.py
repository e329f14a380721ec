"""The types of an imported model's inputs."""

from __future__ import annotations

import re
from collections.abc import Iterable

from pirx.ir import TensorType, Type, Value, dims
from pirx.ir.types import shape_of


def symbols_of(values: Iterable[Value]) -> set[str]:
    return set(dims.symbols(*(dim for value in values for dim in shape_of(value.type))))


def open_sizes(declared: Type, name: str, taken: set[str]) -> Type:
    """`declared` with each negative size replaced by a symbol that is not yet in `taken`, and joins it."""
    if not isinstance(declared, TensorType):
        return declared
    taken.update(dims.symbols(*declared.shape))
    stem = re.sub(r"^(?=\d)|\W", "_", name, flags=re.ASCII)

    def fresh(axis: int) -> dims.Dim:
        symbol = f"{stem}_{axis}"
        while symbol in taken:
            symbol += f"_{len(taken)}"
        taken.add(symbol)
        return dims.symbol(symbol)

    shape = (fresh(axis) if isinstance(dim, int) and dim < 0 else dim for axis, dim in enumerate(declared.shape))
    return TensorType(declared.dtype, tuple(shape))


def as_declared(type_: TensorType) -> TensorType:
    """`type_` as a foreign file declares it, with -1 for each dynamic size."""
    return TensorType(type_.dtype, tuple(dim if isinstance(dim, int) else -1 for dim in type_.shape))
