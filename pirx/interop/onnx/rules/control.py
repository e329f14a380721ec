"""Branches, loops, sequences and optional values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pirx.errors import UnsupportedError
from pirx.interop import regions
from pirx.interop.lowerer import Node
from pirx.interop.onnx.rules.common import rule
from pirx.interop.regions import EmptyList
from pirx.interop.rules import choice, scalar
from pirx.ir import TensorType
from pirx.ir.types import BOOL, I64
from pirx.ops import basic
from pirx.ops.basic import as_size, cast
from pirx.ops.composites.arguments import axis_of, by_sign, part, smaller, xp
from pirx.ops.control import TensorList, counted_loop
from pirx.ops.tensor import Size, Tensor

rule("If")(lambda condition, *, node: tuple(node.branch(condition)))


def _collecting_loop(go: Tensor, inits: Sequence[Any], count: int, body: Callable[..., list[Any]]) -> list[Any]:
    """`body` maps the carried values to `(go, next..., items...)`. Gives the last values, then `count` stacks."""
    latest: list[Tensor] = []

    def step(*carried: Any) -> list[Any]:
        again, *results = body(*carried[: len(inits)])
        latest[:] = map(regions.of_one_rank, results[len(inits) :])
        lists = (items.appended(item) for items, item in zip(carried[len(inits) :], latest, strict=True))
        return [again, *results[: len(inits)], *lists]

    results = regions.loop(go, [*inits, *[EmptyList()] * count], step)
    return [*results[: len(inits)], *map(regions.stacked, results[len(inits) :], latest)]


@rule("Loop")
def _loop(limit: Tensor | None = None, condition: Tensor | None = None, *inits: Any, node: Node) -> tuple[Any, ...]:
    def goes_on(index: Tensor, wish: Tensor) -> Tensor:
        allowed = cast(True, BOOL) if condition is None else scalar(wish)
        return allowed if limit is None else allowed & (index < scalar(limit))

    def body(index: Tensor, *carried: Any) -> list[Any]:
        wish, *results = node.run_body(basic.reshape(index, [1] * ranks[0]), first, *carried)
        wish = regions.of_one_rank(wish)
        if condition is None:
            message = "the standard and ONNX Runtime differ on whether the body can stop a Loop that has no condition"
            basic.require(scalar(wish) | ~goes_on(index + 1, wish), message, error="NotImplementedError")
        return [goes_on(index + 1, wish), index + 1, *results]

    # The counter and the condition have the ranks that the body declares, which are 1 in older models.
    ranks = [arg.type.rank if isinstance(arg.type, TensorType) else 0 for arg in node.op.regions[0].block.args[:2]]
    first = basic.full([1] * ranks[1], True, BOOL)  # the body runs only while it holds
    go = goes_on(cast(0, I64), first if condition is None else condition)
    return tuple(_collecting_loop(go, [cast(0, I64), *inits], len(node.op.results) - len(inits), body)[1:])


@rule("Scan")
def _scan(
    *operands: Any,
    num_scan_inputs: int,
    scan_input_axes: Any = None,
    scan_input_directions: Any = None,
    scan_output_axes: Any = None,
    scan_output_directions: Any = None,
    node: Node,
) -> tuple[Any, ...]:
    if node.opset < 9:
        raise UnsupportedError("the batched Scan of opset 8 is not supported")
    inits, scanned = operands[:-num_scan_inputs], operands[-num_scan_inputs:]
    stacks = len(node.op.results) - len(inits)
    inputs = zip(
        scanned, scan_input_axes or [0] * len(scanned), scan_input_directions or [0] * len(scanned), strict=True
    )
    rows = [basic.flip(xp.moveaxis(x, axis, 0), [0] * backwards) for x, axis, backwards in inputs]
    count = rows[0].shape[0]
    rows = [basic.ensure_shape(x, (count, *x.shape[1:])) for x in rows]

    def body(index: Tensor, *carried: Any) -> list[Any]:
        return [index + 1 < count, index + 1, *node.run_body(*carried, *(x[index] for x in rows))]

    _, *results = _collecting_loop(cast(count > 0, BOOL), [cast(0, I64), *inits], stacks, body)
    collected = [basic.ensure_shape(x, (count, *x.shape[1:])) for x in results[len(inits) :]]
    outputs = zip(collected, scan_output_axes or [0] * stacks, scan_output_directions or [0] * stacks, strict=True)
    return *results[: len(inits)], *(xp.moveaxis(basic.flip(x, [0] * back), 0, axis) for x, axis, back in outputs)


@rule("pirx.ByRank")
def _by_rank(x: Tensor, *, ranks: Sequence[int]) -> tuple[Tensor, ...]:
    """The leaves of a chain of "either" structures, with one link for each of the ranks that `x` may have."""
    leaves: list[Tensor] = []
    for rank in ranks:
        leaves += [cast(x.ndim == rank, BOOL), x if x.ndim == rank else basic.full([0] * rank, 0, x.dtype)]
    return *leaves[:-2], leaves[-1]


rule("SequenceEmpty", "dtype")(lambda: EmptyList())
rule("SequenceConstruct")(lambda *xs: TensorList.of(xs[0].dtype, xs[0].ndim, xs))
rule("SequenceLength")(lambda items: cast(items.length, I64))
rule("SequenceAt")(lambda items, position: items.get(scalar(position)))
rule("Optional", "type")(lambda x=None: x)
rule("OptionalHasElement")(lambda x=None: np.bool_(x is not None))


@rule("OptionalGetElement")
def _optional_element(x: Any) -> Any:
    basic.require(x is not None, "an optional value is absent")
    return x


def _position(given: Tensor, length: Size, last: Size) -> Size:
    at = as_size(scalar(given))
    basic.require(
        (at >= -length) & (at <= last), "position {} is outside a sequence of {}", at, length, error="IndexError"
    )
    return by_sign(at, lambda: at + length, lambda: at)


@rule("SequenceInsert")
def _insert(items: TensorList, item: Tensor, position: Tensor | None = None) -> TensorList:
    longer = items.appended(item)
    if position is None:
        return longer
    at, length = _position(position, items.length, items.length), items.length
    return regions.rebuilt(
        longer, length + 1, lambda index: longer.get(xp.where(index == at, length, index - (index > at)))
    )


@rule("SequenceErase")
def _erase(items: TensorList, position: Tensor | None = None) -> TensorList:
    if position is None:
        return items.truncated(items.length - 1)
    at = _position(position, items.length, items.length - 1)
    return regions.rebuilt(items, items.length - 1, lambda index: items.get(index + (index >= at)))


@rule("ConcatFromSequence")
def _concatenate(items: TensorList, *, axis: int, new_axis: int = 0) -> Tensor:
    return (xp.stack if choice("new_axis", new_axis, 0, 1) else xp.concatenate)(items, axis)


@rule("SplitToSequence")
def _split(x: Tensor, split: Tensor | None = None, *, axis: int = 0, keepdims: int = 1) -> TensorList:
    axis, is_dropped = axis_of(axis, x.ndim), split is None and not keepdims
    size, lengths = x.shape[axis], cast(1 if split is None else split, I64)
    basic.require(xp.sum(lengths) == size if lengths.ndim else lengths > 0, "`split` does not fit the tensor")

    def take(index: Tensor, start: Tensor, items: TensorList) -> list[Any]:
        length = lengths[index] if lengths.ndim else smaller(as_size(lengths), as_size(size - start))
        piece = part(x, axis, start, length)
        return [start + length, items.appended(xp.squeeze(piece, axis) if is_dropped else piece)]

    count = lengths.shape[0] if lengths.ndim else -(-size // lengths)
    pieces: TensorList = counted_loop(count, [cast(0, I64), TensorList.of(x.dtype, x.ndim - is_dropped)], take)[1]
    return pieces


@rule("SequenceMap")
def _map(*operands: Any, node: Node) -> tuple[Any, ...]:
    length = operands[0].length

    def body(index: Tensor, *lists: Any) -> list[Any]:
        results = node.run_body(*(x.get(index) if isinstance(x, TensorList) else x for x in operands))
        return [index + 1 < length, index + 1, *(items.appended(x) for items, x in zip(lists, results, strict=True))]

    return tuple(regions.loop(length > 0, [cast(0, I64), *[EmptyList()] * len(node.op.results)], body)[1:])
