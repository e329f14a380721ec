"""A program's boundary, its control flow, vectors and tensor arrays."""

from __future__ import annotations

from typing import Any

from pirx.errors import UnsupportedError
from pirx.interop import regions
from pirx.interop.lowerer import Node
from pirx.interop.paddle.rules.common import rule
from pirx.interop.paddle.weights import is_stored
from pirx.interop.regions import EmptyList
from pirx.interop.rules import rules_of, sizes
from pirx.ir import Value
from pirx.ir.types import I64
from pirx.ops import basic
from pirx.ops.composites.arguments import xp
from pirx.ops.control import TensorList
from pirx.ops.tensor import Tensor

_builtin = rules_of("builtin")
_builtin("combine")(lambda *items: list(items))
_builtin("split")(lambda items: tuple(items))
_builtin("slice")(lambda items, *, index: items[index])
rule("fetch", "name col")(lambda x: x)
rule("if")(lambda condition, *, node: tuple(node.branch(condition)))
rule("while")(lambda go, *inits, node: tuple(node.loop(go, inits)))


@_builtin("parameter", "is_distributed is_parameter need_clip trainable")
def _parameter(*, name: str, node: Node) -> Tensor | None:
    if not is_stored(node.op):
        return None  # a buffer for training, such as the dropout state of an LSTM
    if name not in node.lowerer.source.parameters:
        missing = node.op.location.path or "its .pdiparams file"
        raise UnsupportedError(f"the model has no weights: {missing} was missing when it was opened")
    if node.lowerer.source.parameters[name].dtype == "uint16":  # as files of pirx 0.1 hold it
        raise UnsupportedError("a weight holds the bits of a bfloat16: convert the model from Paddle's files again")
    return node.parameter(name)


@rule("data", "shape dtype")
def _data(x: Tensor | None = None, *, name: str, node: Node) -> Tensor | None:
    return _parameter(name=name, node=node) if x is None else x


@rule("assert", "summarize")
def _assert(condition: Tensor, *shown: Any) -> tuple[()]:
    basic.require(condition, "an assertion of the model failed", error="AssertionError")
    return ()


rule("create_array", "dtype")(lambda: EmptyList())
rule("array_length")(lambda items: xp.array([items.length], I64))
rule("array_read slice_array_dense")(lambda items, index: items.get(sizes(index)[0]))


def _is_length_of(index: Tensor, items: TensorList) -> bool:
    source = index.content
    while isinstance(source, Value) and (op := source.produced_by("reshape")):
        source = op.operands[0]
    length = source.produced_by("list_length") if isinstance(source, Value) else None
    return length is not None and length.operands[0] is items.value


@rule("array_write_")
def _array_write(items: Any, item: Tensor, index: Tensor) -> Any:
    if isinstance(items, TensorList) and _is_length_of(index, items):
        return items.appended(item)
    (at,) = sizes(index)
    basic.require(
        (at >= 0) & (at <= items.length), "writing item {} would leave a gap in a tensor array", at, error="IndexError"
    )
    if isinstance(items, EmptyList):
        return items.appended(item)
    return regions.branch(at == items.length, lambda: [items.appended(item)], lambda: [items.replaced(at, item)])[0]


@rule("array_pop")
def _array_pop(items: TensorList, *, index: int) -> tuple[TensorList, Tensor]:
    at = items.length + index if index < 0 else index
    return regions.rebuilt(items, items.length - 1, lambda i: items.get(i + (i >= at))), items.get(index)


@rule("array_to_tensor")
def _array_to_tensor(items: TensorList, *, axis: int, use_stack: bool) -> Tensor:
    return (xp.stack if use_stack else xp.concatenate)(items, axis)
