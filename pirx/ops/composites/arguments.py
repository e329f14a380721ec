"""Reading NumPy's kinds of argument, and computing with sizes that may be known only at run time."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from pirx.errors import ArgumentError, ArgumentTypeError, AxisError, UnsupportedError
from pirx.ir import dims
from pirx.ir.limits import MAX_RANK
from pirx.ir.types import BOOL, F64, DType
from pirx.ops import basic
from pirx.ops.basic import as_size, known_size
from pirx.ops.dispatch import FUNCTIONS
from pirx.ops.tensor import Size, Tensor, apply, as_tensor, is_weak


class _Composites:
    def __getattr__(self, name: str) -> Callable[..., Tensor]:
        return FUNCTIONS[getattr(np, name)].function


xp = _Composites()
"""`xp.sum` is the composite for `np.sum`: it gives a Tensor whatever it is given."""


def as_array(item: Any) -> Tensor:
    """As `np.asarray` takes it: a Python number stops being weak."""
    return basic.strong(as_tensor(item)) if isinstance(item, Tensor | np.ndarray) else xp.asarray(item)


def as_float(x: Tensor) -> Tensor:
    """A complex array stays as it is."""
    return x if x.dtype.kind in "fc" else basic.cast(x, F64)


def common_dtype(tensors: Iterable[Tensor]) -> DType:
    return np.result_type(*dict.fromkeys(tensor.dtype for tensor in tensors))


def in_common_dtype(*items: Any) -> list[Tensor]:
    tensors = [as_array(item) for item in items]
    dtype = common_dtype(tensors)
    return [basic.cast(tensor, dtype) for tensor in tensors]


def static_int(item: Any, what: str) -> int:
    if isinstance(item, Tensor) and item.array is None:
        raise UnsupportedError(f"{what} must be known before the program runs, but it depends on the inputs")
    try:
        return operator.index(item)
    except TypeError:
        raise ArgumentTypeError(f"{what} should be an integer, not {item!r:.60}") from None


def is_sequence(item: Any) -> bool:
    return isinstance(item, tuple | list | range) or (isinstance(item, Tensor | np.ndarray) and item.ndim > 0)


def as_list(items: Any, what: str = "the length of this sequence") -> list[Any]:
    """The items of a sequence or an array, or else the one item given."""
    if isinstance(items, Tensor) and items.ndim:
        return [items[index] for index in range(static_int(items.shape[0], what))]
    return list(items) if is_sequence(items) else [items]


def as_shape(shape: Any) -> list[Size]:
    sizes = as_list(shape, "the rank")
    if any(type(size) is not int and as_tensor(size).dtype.kind == "b" for size in sizes):
        raise ArgumentTypeError("a size should be an integer, not a bool")
    return list(map(as_size, sizes))


def axis_of(axis: Any, rank: int) -> int:
    axis = static_int(axis, "an axis")
    if not -rank <= axis < rank:
        raise AxisError(f"axis {axis} is out of bounds for array of dimension {rank}")
    return int(axis % rank)


def axes_of(axes: Any, rank: int) -> list[int]:
    """None stands for all of them."""
    listed = list(range(rank)) if axes is None else [axis_of(axis, rank) for axis in as_list(axes, "the axes")]
    if len(set(listed)) < len(listed):
        raise ArgumentError(f"an axis is repeated in {listed}")
    return listed


def root(x: Tensor, order: float = 2) -> Tensor:
    """The root of a sum of powers, as in a norm. At zero, where that has a kink, its gradient is zero."""
    result = xp.sqrt(x) if order == 2 else x ** (1 / order)
    return basic.select(x == 0, 0, result) if order > 0 else result


def flat(x: Tensor) -> Tensor:
    return basic.reshape(x, [x.size])


def along(item: Any, axis: Any) -> tuple[Tensor, int]:
    """An array and one of its axes. With no axis, it is flattened."""
    x = as_array(item)
    x = flat(x) if axis is None or not x.ndim else x
    return x, 0 if axis is None else axis_of(axis, x.ndim)


def one_of(name: str, value: Any, *supported: Any) -> None:
    if isinstance(value, Tensor | np.ndarray) or value not in supported:
        raise UnsupportedError(f"`{name}={value!r:.40}` is not supported: use {' or '.join(map(repr, supported))}")


def check_layout(order: Any = None, device: Any = None, orders: str = "CFAK") -> None:
    """Values do not depend on how an array lies in memory, so these are only checked."""
    one_of("order", order, None, *orders, *orders.lower())
    one_of("device", device, None, "cpu")


def with_rank(item: Any, what: str, least: int, most: int = MAX_RANK) -> Tensor:
    x = as_array(item)
    if not least <= x.ndim <= most:
        wanted = least if least == most else f"at least {least}" if most == MAX_RANK else f"{least} to {most}"
        raise ArgumentError(f"{what} takes an array of {wanted} dimensions, not of {x.ndim}")
    return x


def as_mask(where: Any, shape: Iterable[Size]) -> Tensor:
    """A `where=` argument, in `shape`."""
    mask = as_array(where)
    if mask.dtype != BOOL and isinstance(where, Tensor | np.ndarray | np.generic) and not is_weak(where):
        raise ArgumentTypeError(f"`where` should hold bools, not {mask.dtype}")
    return basic.broadcast_to(basic.cast(mask, BOOL), shape)


def at_most(a: Size, b: Size) -> bool | None:
    """True if proved, False if refuted, None if it is not known."""
    left, right = known_size(a), known_size(b)
    return None if left is None or right is None else dims.less_equal(left, right)


def smaller(a: Size, b: Size) -> Size:
    return min(a, b) if isinstance(a, int) and isinstance(b, int) else as_size(apply("minimum", a, b))


def larger(a: Size, b: Size) -> Size:
    return max(a, b) if isinstance(a, int) and isinstance(b, int) else as_size(apply("maximum", a, b))


def product(sizes: Iterable[Size]) -> Size:
    total: Size = 1
    for size in sizes:
        # Sizes that the types spell out belong to arrays. Any others may be large enough to wrap around.
        is_small = not any(known_size(side) is None or at_most(2**31, side) for side in (total, size))
        is_first = isinstance(total, int) and total == 1
        total = size if is_first else as_size(apply("multiply" if is_small else "checked_multiply", total, size))
    return total


def by_sign(number: Size, if_negative: Callable[[], Size], otherwise: Callable[[], Size]) -> Size:
    if at_most(0, number) is None:
        return as_size(basic.select(number < 0, if_negative(), otherwise()))
    return as_size(otherwise() if at_most(0, number) else if_negative())


def resized(shape: Iterable[Size], axis: int, *sizes: Size) -> list[Size]:
    """`shape` with `sizes` in place of the one at `axis`."""
    result = list(shape)
    result[axis : axis + 1] = sizes
    return result


def part(x: Tensor, axis: int, start: Size, count: Size, step: Size = 1) -> Tensor:
    return basic.take_window(x, {axis: (start, count, step)})


def pick(x: Tensor, indices: Any, axis: int) -> Tensor:
    return apply("gather", x, basic.cast(indices, "int64"), axis=axis)
