"""The primitives as functions on Tensors, with static axes from 0 up. Each emits nothing where it changes nothing."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from pirx.errors import ArgumentTypeError, OperandError, UnsupportedError, fault
from pirx.ir import Dim, Value, dims
from pirx.ir.inference import fill_message
from pirx.ir.types import BOOL, I64, Array, as_dtype, part_dtype
from pirx.ops.tensor import Size, Tensor, active_builder, apply, as_tensor, current_builder, from_dim

Window = tuple[Size, Size, Size]
"""Along one axis: the first position, how many, and the step."""


def exact_int64(x: Tensor) -> Tensor:
    """An integer of rank 0 as an `i64[]`. A uint64 that does not fit faults, where a cast would make it negative."""
    if x.dtype == np.uint64:
        fits = apply("less", x, np.uint64(2**63))
        require(fits, "the integer {} is too large for a size or a position", x, error="OverflowError")
    return cast(x, I64)


def as_size(item: Any) -> Size:
    """An integer of any dtype as an int, or else as a weak `i64[]`."""
    if type(item) is int:
        return item
    tensor = as_tensor(item)
    if tensor.ndim or tensor.dtype.kind not in "iub":
        raise ArgumentTypeError(f"expected an integer, not {tensor.type}")
    tensor = exact_int64(tensor)
    known = tensor.known
    if known is None and isinstance(tensor.content, Value):
        known = current_builder().named_size(tensor.content)
    elif isinstance(tensor.content, Value) and not isinstance(known, int):
        known = None  # keep the ops that computed it, and their checks
    return Tensor(tensor.content, weak=True) if known is None else from_dim(known)


def constant_content(x: Tensor) -> Array | None:
    """What `x` holds, if it is known now or is a `constant` of the program."""
    op = x.content.produced_by("constant") if isinstance(x.content, Value) else None
    return x.array if op is None else op.attrs["value"]


def known_size(size: Size) -> Dim | None:
    return size if isinstance(size, int) else size.known


def sizes_equal(a: Size, b: Size) -> bool | None:
    """True if proved, False if refuted, None if it is not known."""
    left, right = known_size(a), known_size(b)
    return None if left is None or right is None else dims.equal(left, right)


def has_shape(x: Tensor, shape: Sequence[Size]) -> bool:
    """Whether `x` is proved to have `shape`."""
    return x.ndim == len(shape) and all(sizes_equal(a, b) for a, b in zip(x.shape, shape, strict=True))


def strong(x: Tensor) -> Tensor:
    return Tensor(x.content) if x.weak else x


def cast(x: Any, dtype: Any) -> Tensor:
    x, dtype = as_tensor(x), as_dtype(dtype)
    if x.dtype == dtype:
        return strong(x)
    if dtype.kind == "c":
        return from_parts(*(cast(part, part_dtype(dtype)) for part in parts_of(x)))
    if x.dtype.kind != "c":
        return apply("cast", x, dtype=dtype)
    if dtype != BOOL:
        raise UnsupportedError(f"a complex number is used where a {dtype} is needed: take its `.real` or its `abs`")
    return apply("logical_or", *(cast(part, BOOL) for part in parts_of(x)))


def parts_of(z: Tensor) -> tuple[Tensor, Tensor]:
    """The real and the imaginary part of any tensor."""
    if z.dtype.kind != "c":
        return strong(z), zeros_like(z)
    maker = z.content.produced_by("complex") if isinstance(z.content, Value) else None
    if maker is not None and all(part.tensor_type.shape == z.dims for part in maker.operands):
        return as_tensor(maker.operands[0]), as_tensor(maker.operands[1])
    return apply("real", z), apply("imag", z)


def from_parts(real: Any, imag: Any) -> Tensor:
    """A complex tensor. The parts broadcast, and a Python number takes the other's dtype."""
    parts = as_tensor(real), as_tensor(imag)
    dtype, shape = parts[parts[0].weak].dtype, broadcast_shapes(*(part.shape for part in parts))
    return apply("complex", *(broadcast_to(cast(part, dtype), shape) for part in parts))


def require(condition: Any, message: str, *values: Any, error: str = "ValueError") -> None:
    """Fault unless all of `condition` holds: now if that is certain, else at run time. `values` fill each `{}`."""
    condition = cast(condition, BOOL)
    if condition.ndim:
        condition = reduce("reduce_all", condition, range(condition.ndim))
    builder = active_builder()
    if condition.array is not None and not condition.array and (builder is None or builder.scope.depth == 0):
        shown = (tensor.known if tensor.array is None else tensor.array for tensor in map(as_tensor, values))
        raise fault(error, fill_message(message, shown))
    check(condition, message, *values, error=error)


def check(condition: Tensor, message: str, *values: Any, error: str) -> None:
    """Fault at run time, and never sooner, unless the rank-0 `condition` holds."""
    if condition.array is None or not condition.array:
        operands = [as_tensor(item).value for item in (condition, *values)]
        current_builder().create("check", operands, {"message": message, "error": error})


def _resize(name: str, x: Any, shape: Iterable[Any]) -> Tensor:
    x, sizes = as_tensor(x), [as_size(size) for size in shape]
    return strong(x) if has_shape(x, sizes) else apply(name, x, *sizes)


def reshape(x: Any, shape: Iterable[Any]) -> Tensor:
    """Every size is given: there is no -1 here."""
    return _resize("reshape", x, shape)


def broadcast_to(x: Any, shape: Iterable[Any]) -> Tensor:
    return _resize("broadcast_to", x, shape)


def ensure_shape(x: Any, shape: Iterable[Any]) -> Tensor:
    """`x`, checked at run time to have `shape`, and typed so."""
    return _resize("ensure_shape", x, shape)


def full(shape: Iterable[Any], value: Any, dtype: Any) -> Tensor:
    return broadcast_to(cast(value, dtype), shape)


def zeros_like(x: Tensor) -> Tensor:
    return full(x.shape, 0, x.dtype)


def iota(count: Any) -> Tensor:
    return apply("iota", as_size(count))


def transpose(x: Tensor, perm: Iterable[int]) -> Tensor:
    perm = tuple(perm)
    return strong(x) if perm == tuple(range(x.ndim)) else apply("transpose", x, perm=perm)


def move_axis(x: Tensor, source: int, target: int) -> Tensor:
    perm = [axis for axis in range(x.ndim) if axis != source]
    perm.insert(target, source)
    return transpose(x, perm)


def expand_dims(x: Tensor, axes: Iterable[int]) -> Tensor:
    """`x` with a size of 1 at each of the result's `axes`."""
    shape = list(x.shape)
    for axis in sorted(axes):
        shape.insert(axis, 1)
    return reshape(x, shape)


def positions(x: Tensor, axis: int) -> Tensor:
    """Each element's position along `axis`, in a shape that broadcasts to that of `x`."""
    return expand_dims(iota(x.shape[axis]), (other for other in range(x.ndim) if other != axis))


def indices_along(x: Tensor, indices: Tensor, axis: int) -> tuple[Tensor, ...]:
    """An index for each axis of `x`: `indices` along `axis`, and along the others each element's own position."""
    return tuple(indices if other == axis else positions(x, other) for other in range(x.ndim))


def _window_operands(x: Tensor, windows: Mapping[int, Window]) -> tuple[list[int], list[Size]]:
    sized = {axis: [as_size(part) for part in windows[axis]] for axis in sorted(windows)}
    axes = [axis for axis, parts in sized.items() if not all(map(sizes_equal, parts, (0, x.shape[axis], 1)))]
    return axes, [part for axis in axes for part in sized[axis]]


def take_window(x: Tensor, windows: Mapping[int, Window]) -> Tensor:
    """A strided part of `x`. Nothing is clamped: the windows must lie inside it."""
    axes, bounds = _window_operands(x, windows)
    return apply("slice", x, *bounds, axes=axes) if axes else strong(x)


def put_window(x: Tensor, update: Tensor, windows: Mapping[int, Window]) -> Tensor:
    """`x` with a strided part replaced by `update`, which has that part's shape or rank 0."""
    axes, bounds = _window_operands(x, windows)
    if axes:
        return apply("update_slice", x, update, *bounds, axes=axes)
    return (ensure_shape if update.ndim else broadcast_to)(update, x.shape)


def flip(x: Tensor, axes: Iterable[int]) -> Tensor:
    return take_window(x, {axis: (x.shape[axis] - 1, x.shape[axis], -1) for axis in axes})


def pad(x: Tensor, amounts: Mapping[int, tuple[Size, Size]], value: Any = 0) -> Tensor:
    sized = {axis: [as_size(amount) for amount in amounts[axis]] for axis in sorted(amounts)}
    axes = [axis for axis, pair in sized.items() if not all(sizes_equal(amount, 0) for amount in pair)]
    flat = [amount for axis in axes for amount in sized[axis]]
    return apply("pad", x, cast(value, x.dtype), *flat, axes=axes) if axes else strong(x)


def reduce(name: str, x: Tensor, axes: Iterable[int], keepdims: bool = False) -> Tensor:
    """The primitive `name`, such as "reduce_sum", in the dtype of `x`."""
    axes = sorted(axes)
    result = apply(name, x, axes=axes) if axes else strong(x)
    return expand_dims(result, axes) if keepdims else result


def _broadcast_size(a: Size, b: Size) -> Size | None:
    """None if they cannot broadcast. `broadcast_to` checks at run time what is not known here."""
    if sizes_equal(a, b):
        return b if isinstance(b, int) else a
    if sizes_equal(a, 1) or sizes_equal(b, 1):
        return b if sizes_equal(a, 1) else a
    a_is_full, b_is_full = sizes_equal(a, 1) is False, sizes_equal(b, 1) is False
    if a_is_full and b_is_full and sizes_equal(a, b) is False:
        return None
    if a_is_full or b_is_full:
        return b if b_is_full and (isinstance(b, int) or not a_is_full) else a
    for size, other in ((a, known_size(b)), (b, known_size(a))):  # such as n and min(n, 512)
        name = dims.symbol_name(known_size(size) or 0)
        if name is not None and other is not None and dims.substitute(other, {name: 1}) == 1:
            return size
    return as_size(apply("where", apply("equal", a, 1), b, a))


def broadcast_shapes(*shapes: Sequence[Size]) -> list[Size]:
    result: list[Size] = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            joined = _broadcast_size(result[axis], size)
            if joined is None:
                spelt = " ".join(str([known_size(size) for size in shape]) for shape in shapes)
                raise OperandError(f"operands could not be broadcast together with shapes {spelt}")
            result[axis] = joined
    return result


def broadcast(*tensors: Tensor) -> list[Tensor]:
    """The tensors in their common shape, but for those of rank 0, which elementwise primitives take as they are."""
    shaped = [tensor for tensor in tensors if tensor.ndim]
    if all(tensor.dims == shaped[0].dims for tensor in shaped):
        return list(tensors)
    shape = broadcast_shapes(*(tensor.shape for tensor in shaped))
    return [broadcast_to(tensor, shape) if tensor.ndim else tensor for tensor in tensors]


def elementwise(name: str, *operands: Any) -> Tensor:
    """An elementwise primitive with broadcasting. Python numbers take the dtype of the last other operand."""
    tensors = [as_tensor(operand) for operand in operands]
    dtype = next((tensor.dtype for tensor in reversed(tensors) if not tensor.weak), tensors[-1].dtype)
    return apply(name, *broadcast(*(cast(tensor, dtype) if tensor.weak else tensor for tensor in tensors)))


def select(condition: Any, a: Any, b: Any) -> Tensor:
    """`np.where`, for `a` and `b` of one dtype. A Python number takes the other's; two of them give a weak result."""
    condition, a, b = cast(condition, BOOL), as_tensor(a), as_tensor(b)
    dtype = np.result_type(a.dtype, b.dtype) if a.weak and b.weak else b.dtype if a.weak else a.dtype
    weak = a.weak and b.weak and not condition.ndim
    a, b = (cast(side, dtype) if side.weak else side for side in (a, b))
    if not condition.ndim and condition.array is not None and has_shape(a, b.shape):
        return Tensor((a if condition.array else b).content, weak)
    return Tensor(apply("where", *broadcast(condition, a, b)).content, weak)


def masked(factor: Tensor, product: Tensor) -> Tensor:
    """`product`, in which a `factor` of zero outweighs an infinity or NaN. That keeps masked lanes out of gradients.

    Only NaN is replaced, so that a derivative of the result still sees how it depends on `factor`.
    """
    return select((factor == 0) & apply("isnan", product), 0, product)


def sum_to_rank(gradient: Tensor, operand: Tensor) -> Tensor:
    """The gradient of an operand that has either the result's shape or rank 0."""
    return gradient if operand.ndim else reduce("reduce_sum", gradient, range(gradient.ndim))
