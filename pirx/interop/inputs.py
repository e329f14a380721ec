"""The types of an imported model's inputs."""

from __future__ import annotations

import re
from collections.abc import Iterable

from pirx.ir import TensorType, Type, dims
from pirx.ir.types import shape_of


def open_sizes(declared: Type, name: str, others: Iterable[Type]) -> Type:
    """`declared` with each negative size replaced by a symbol that neither it nor `others` use."""
    if not isinstance(declared, TensorType):
        return declared
    taken = set(dims.symbols(*(dim for type_ in (declared, *others) for dim in shape_of(type_))))
    stem = re.sub(r"^(?=\d)|\W", "_", name, flags=re.ASCII)

    def fresh(axis: int) -> dims.Dim:
        symbol = f"{stem}_{axis}"
        while symbol in taken:
            symbol += "_"
        return dims.symbol(symbol)

    shape = (fresh(axis) if isinstance(dim, int) and dim < 0 else dim for axis, dim in enumerate(declared.shape))
    return TensorType(declared.dtype, tuple(shape))


def as_declared(type_: TensorType) -> TensorType:
    """`type_` as a foreign file declares it, with -1 for each dynamic size."""
    return TensorType(type_.dtype, tuple(dim if isinstance(dim, int) else -1 for dim in type_.shape))
