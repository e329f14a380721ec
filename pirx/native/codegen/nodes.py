"""How the code generator holds a tensor that it has not yet written out: as an expression for any one element.

The leaves are scalars and strided views. So elementwise ops fuse by building a larger expression, and transposes,
slices, broadcasts and most reshapes cost nothing: they only change the leaves' strides. A node has no shape of its own.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from pirx.ir import Dim
from pirx.ir.types import I64, Array, DType
from pirx.native.optimize.estimates import estimate

_MAX_STEP = 1 << 17
Shape: TypeAlias = Sequence[Dim]
Order: TypeAlias = Sequence[int]
"""Axes as they lie in memory, outermost first."""


@dataclass(frozen=True, eq=False)
class Buffer:
    """Memory, through a C expression for its address. Inputs and weights have no slot, and are never written."""

    pointer: str
    dtype: DType
    slot: int | None = None
    fills_slot: bool = True
    """False for an item of a list."""


@dataclass(frozen=True, eq=False)
class Scalar:
    """The same value everywhere: a C variable, or a literal whose value is `constant`."""

    dtype: DType
    code: str
    constant: Any = None


@dataclass(frozen=True, eq=False)
class View:
    """The element of `buffer` at `offset + sum(index * strides)`. With no buffer, that position itself."""

    buffer: Buffer | None
    strides: tuple[Dim, ...]
    offset: Dim = 0

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype if self.buffer else I64


@dataclass(frozen=True, eq=False)
class Apply:
    """A C expression, with `{0}`, `{1}` and so on for its arguments."""

    dtype: DType
    template: str
    args: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Pick:
    """The element of `buffer` at a computed position, which is known to be in range."""

    buffer: Buffer
    position: Node

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype


Node: TypeAlias = Scalar | View | Apply | Pick


def children(node: Node) -> tuple[Node, ...]:
    return node.args if isinstance(node, Apply) else (node.position,) if isinstance(node, Pick) else ()


def walk(*roots: Node) -> list[Node]:
    """Each distinct node once, after its children."""
    seen: dict[Node, None] = {}

    def visit(node: Node) -> None:
        if node not in seen:
            for child in children(node):
                visit(child)
            seen[node] = None

    for root in roots:
        visit(root)
    return list(seen)


def views(*roots: Node) -> list[View]:
    return [node for node in walk(*roots) if isinstance(node, View)]


def slots(root: Node) -> set[int]:
    buffers = (node.buffer for node in walk(root) if isinstance(node, View | Pick))
    return {buffer.slot for buffer in buffers if buffer is not None and buffer.slot is not None}


def reads_only_in_step(root: Node, target: View, shape: Shape) -> bool:
    """Whether each element of `root` reads nothing in the slot of `target` but the same element of `target`."""

    def is_in_step(node: View | Pick) -> bool:
        if not isinstance(node, View) or node.offset != target.offset:
            return False
        return all(a == b or size == 1 for a, b, size in zip(node.strides, target.strides, shape, strict=True))

    written = slots(target)
    reads = (
        node for node in walk(root) if isinstance(node, View | Pick) and node.buffer and node.buffer.slot in written
    )
    return all(map(is_in_step, reads))


def map_views(root: Node, change: Callable[[View], View]) -> Node:
    return replaced(root, {view: change(view) for view in views(root)})


def replaced(root: Node, replacements: Mapping[Any, Node]) -> Node:
    changed: dict[Node, Node] = {}
    for node in walk(root):
        if node in replacements:
            changed[node] = replacements[node]
        elif isinstance(node, Apply):
            changed[node] = Apply(node.dtype, node.template, tuple(changed[arg] for arg in node.args))
        elif isinstance(node, Pick):
            changed[node] = Pick(node.buffer, changed[node.position])
        else:
            changed[node] = node
    return changed[root]


def rearranged(view: View, axes: Iterable[int | None]) -> View:
    """Axis `i` of the result is `axes[i]` of `view`, or with None a broadcast one. Axes left out stay at index 0."""
    return View(view.buffer, tuple(0 if axis is None else view.strides[axis] for axis in axes), view.offset)


def rearrange(node: Node, axes: Sequence[int | None]) -> Node:
    return map_views(node, lambda view: rearranged(view, axes))


def advanced(view: View, axis: int, start: Dim, step: Dim = 1) -> View:
    """`view[start::step]` along `axis`."""
    strides = (*view.strides[:axis], view.strides[axis] * step, *view.strides[axis + 1 :])
    return View(view.buffer, strides, view.offset + start * view.strides[axis])


def dense_strides(shape: Shape, order: Order | None = None) -> tuple[Dim, ...]:
    strides: list[Dim] = [0] * len(shape)
    step: Dim = 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis], step = step, step * shape[axis]
    return tuple(strides)


def is_dense(node: Node, shape: Shape, order: Order | None = None) -> bool:
    """Whether `node` is in memory, with no gaps, in `order`: by default, row-major."""
    if not isinstance(node, View) or node.buffer is None:
        return False
    return all(a == b or size == 1 for a, b, size in zip(node.strides, dense_strides(shape, order), shape, strict=True))


def is_rising(positions: View) -> bool:
    """Whether the offset and the strides are small constants from 0 up, so that no position is negative or wraps."""
    return all(isinstance(step, int) and 0 <= step < _MAX_STEP for step in (positions.offset, *positions.strides))


def progression(array: Array) -> View | None:
    """A constant that an `iota` has folded into, as positions again."""
    if array.dtype != I64 or array.ndim != 1 or array.size < 2:
        return None
    positions = View(None, (int(array[1]) - int(array[0]),), int(array[0]))
    return positions if is_rising(positions) and (np.diff(array) == positions.strides[0]).all() else None


def fullest_axes(node: Node, shape: Shape) -> list[int]:
    """The axes along which the view under `node` that has the most of them moves, outermost first."""

    def moving(view: View) -> list[int]:
        axes = (axis for axis, size in enumerate(shape) if size != 1 and view.strides[axis] != 0)
        return sorted(axes, key=lambda axis: -abs(estimate(view.strides[axis])))

    return max(map(moving, views(node)), key=len, default=[])


def natural_order(node: Node, shape: Shape) -> list[int]:
    """The order in which the fullest view under `node` lies.

    An axis along which that does not move follows the axis before it, so that a reshape can merge the two.
    """
    order = fullest_axes(node, shape)
    for axis in sorted(set(range(len(shape))).difference(order)):
        order.insert(order.index(axis - 1) + 1 if axis else 0, axis)
    return order


@dataclass(frozen=True)
class Loop:
    """One or more axes that a single counter can run over. Every view steps by its stride along `axis`."""

    size: Dim
    axis: int


def merge_loops(shape: Shape, axes: Iterable[int], over: Sequence[View]) -> list[Loop]:
    """As few loops as visit `axes` in their order."""
    loops: list[Loop] = []
    for axis in axes:
        if shape[axis] == 1:
            continue
        if loops and all(view.strides[loops[-1].axis] == view.strides[axis] * shape[axis] for view in over):
            loops[-1] = Loop(loops[-1].size * shape[axis], axis)
        else:
            loops.append(Loop(shape[axis], axis))
    return loops


def reshaped(view: View, old: Shape, new: Shape) -> View | None:
    """`view` with another shape, if strides can express that."""
    loops = merge_loops(old, range(len(old)), [view])
    strides: list[Dim] = [0] * len(new)
    covered: Dim = 1
    for axis in reversed(range(len(new))):
        if new[axis] == 1:
            continue
        if not loops:
            return None
        strides[axis], covered = view.strides[loops[-1].axis] * covered, covered * new[axis]
        if covered == loops[-1].size:
            loops.pop()
            covered = 1
    # With one loop over everything, the sizes need not be proved to match: the op's guard has checked their product.
    is_flat = len(loops) == 1 and len(merge_loops(old, range(len(old)), [view])) == 1
    return dataclasses.replace(view, strides=tuple(strides)) if not loops or is_flat else None
