"""Rewrites a program into the primitives, dtypes and forms that map straight to ops that ONNX Runtime runs."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from pirx.errors import UnsupportedError
from pirx.interop import regions
from pirx.interop.onnx.collecting import collect_on_tapes, is_tape
from pirx.interop.onnx.formulas import FORMULAS, Formula, as_is
from pirx.ir import Builder, Operation, Program, TensorType, Value
from pirx.ir.program import empty_like
from pirx.ir.types import BOOL, DTYPES, F32, F64, I64, DType
from pirx.ops import basic
from pirx.ops.basic import as_size, cast, select
from pirx.ops.composites import windows
from pirx.ops.composites.arguments import at_most, flat, part, pick, product, resized, xp
from pirx.ops.composites.rearranging import merge_axes, running
from pirx.ops.control import TensorList, loop, unwrap, wrap
from pirx.ops.primitive import definition_of
from pirx.ops.tensor import Tensor, apply
from pirx.passes import eliminate_dead_code
from pirx.passes.rebuild import Rebuilder

_U64 = DTYPES["u64"]
_NATIVE = (F32, F64, I64, DTYPES["i32"])
#: Primitives that run in any dtype.
_ANY_DTYPE = (
    "constant",
    "parameter",
    "dim",
    "iota",
    "cast",
    "check",
    "stop_gradient",
    "with_gradient",
    "ensure_shape",
    "reshape",
    "broadcast_to",
    "transpose",
    "slice",
    "update_slice",
    "concatenate",
    "gather",
    "nonzero",
)
_ON_BOOLS = ("equal", "reduce_any", "reduce_all", "logical_and", "logical_or", "logical_xor", "logical_not")
#: Of the primitives on uint64, those that compare, and those that run on it. The others wrap around as int64 does.
_ORDERING = (
    "less",
    "less_equal",
    "greater",
    "greater_equal",
    "minimum",
    "maximum",
    "reduce_max",
    "reduce_min",
    "argmax",
    "argmin",
    "cummax",
    "cummin",
    "sort",
    "argsort",
    "max_pool",
)
_UNSIGNED = ("floor_divide", "remainder", "fmod", "power", "left_shift", "right_shift", "absolute", "sign")


WITHOUT_A_FORM = {"bitcast": "compute with the float itself", "draw": "pass the random numbers in"}
"""The primitives that cannot be exported, each with a way out."""


def legalize(program: Program, opset: int) -> Program:
    return _Legalizer(eliminate_dead_code(collect_on_tapes(program)), opset).run()


class _Legalizer(Rebuilder):
    def __init__(self, source: Program, opset: int) -> None:
        super().__init__(source)
        self.builder = _LegalBuilder(empty_like(source), opset)

    def rewrite(self, op: Operation, operands: Sequence[Value]) -> Sequence[Value]:
        if op.name in WITHOUT_A_FORM:
            raise UnsupportedError(f"{op.location}: ONNX has no op for `{op.name}`: {WITHOUT_A_FORM[op.name]}")
        if op.is_foreign or op.regions or not op.results or not operands or is_tape(op.operands[0]):
            return self.copy(op, operands)
        return [self.builder.emit(op.name, *operands, **op.attrs)]


def _data_positions(name: str, count: int) -> range:
    if name == "where":
        return range(1, 3)
    return range({"pad": 2, "scatter": 2}.get(name, count))


def _widened(name: str, operands: list[Tensor], attrs: dict[str, Any]) -> Tensor | None:
    positions = _data_positions(name, len(operands))
    dtype = operands[positions[0]].dtype
    if dtype in _NATIVE or (dtype == BOOL and name in _ON_BOOLS) or (dtype == _U64 and name in _UNSIGNED):
        return None
    if dtype.kind == "f" and name in ("cumsum", "cumprod"):
        # NumPy rounds a running total of float16 at every step, which a wider scan would not.
        return running(xp.add if name == "cumsum" else xp.multiply, operands[0], attrs["axis"])
    # Adding the lowest int64 turns the order of unsigned numbers into that of signed ones.
    is_shifted = dtype == _U64 and (name in _ORDERING or attrs.get("mode") in _ORDERING)
    wide: DType = F32 if dtype.kind == "f" else I64

    def shifted(x: Tensor) -> Tensor:
        return x + np.iinfo(I64).min if is_shifted else x

    given = [shifted(cast(x, wide)) if position in positions else x for position, x in enumerate(operands)]
    result = apply(name, *given, **attrs)
    return result if result.dtype == BOOL or name.startswith("arg") else cast(shifted(result), dtype)


def _as_vector(x: Tensor, axes: Sequence[int]) -> Tensor:
    """`x` with `axes` as one, its last."""
    return merge_axes(xp.moveaxis(x, axes, range(x.ndim - len(axes), x.ndim)), x.ndim - len(axes), x.ndim)


def _exact_total(scan: str, neutral: int) -> Formula:
    """ONNX Runtime reduces integers through floats."""

    def total(x: Tensor, *, axes: Sequence[int]) -> Tensor | None:
        if x.dtype.kind == "f":
            return None
        rows = _as_vector(x, axes)
        last = rows.ndim - 1
        return pick(apply(scan, basic.pad(rows, {last: (1, 0)}, neutral), axis=last), -1, last)

    return total


def _doubling_scan(combine: str) -> Formula:
    def scan(x: Tensor, *, axis: int) -> Tensor:
        positions = basic.iota(x.shape[axis])

        def step(totals: Tensor, reach: Tensor) -> list[Tensor]:
            combined = apply(combine, totals, pick(totals, xp.maximum(positions - reach, 0), axis))
            return [reach * 2 < x.shape[axis], select(basic.positions(x, axis) >= reach, combined, totals), reach * 2]

        result: Tensor = loop(x.shape[axis] > 1, [x, cast(1, I64)], step)[0]
        return result

    return scan


def _reduce_extreme(name: str) -> Formula:
    def extreme(x: Tensor, *, axes: Sequence[int]) -> Tensor:
        if x.dtype.kind == "f":
            return select(xp.any(xp.isnan(x), axes), np.nan, as_is(f"reduce_{name}", x, axes=axes))
        rows = _as_vector(x, axes)
        return xp.take_along_axis(rows, getattr(xp, f"arg{name}")(rows, -1, keepdims=True), -1)[..., 0]

    return extreme


def _find_extreme(name: str) -> Formula:
    def find(x: Tensor, *, axis: int) -> Tensor | None:
        if x.dtype.kind != "f":
            return None
        first_nan = as_is("argmax", cast(xp.isnan(x), F32), axis=axis)
        return select(xp.any(xp.isnan(x), axis), first_nan, as_is(name, x, axis=axis))

    return find


def _argsort(x: Tensor, *, axis: int) -> Tensor:
    """TopK knows no NaN, and takes no empty input: one more element, which sorts last, is added and dropped."""

    def order(keys: Tensor) -> Tensor:
        top = np.inf if keys.dtype.kind == "f" else np.iinfo(keys.dtype).max
        padded = basic.pad(keys, {axis: (0, int(not at_most(1, x.shape[axis])))}, top)
        return part(as_is("argsort", padded, axis=axis), axis, 0, x.shape[axis])

    if x.dtype.kind != "f":
        return order(x)
    first = order(select(xp.isnan(x), np.inf, x))
    return xp.take_along_axis(first, order(cast(xp.isnan(xp.take_along_axis(x, first, axis)), I64)), axis)


def _linear_index(x: Tensor, indices: Sequence[Tensor], axis: int) -> Tensor:
    """One index into the indexed axes taken together. It is out of range if any of `indices` is."""
    sizes = x.shape[axis : axis + len(indices)]
    total, is_valid = cast(0, I64), cast(True, BOOL)
    for index, size in zip(indices, sizes, strict=True):
        total, is_valid = (
            total * size + select(index < 0, index + size, index),
            is_valid & (index >= -size) & (index < size),
        )
    return select(is_valid, total, product(sizes))


def _gather(x: Tensor, *indices: Tensor, axis: int) -> Tensor | None:
    if len(indices) == 1:
        return None
    return pick(merge_axes(x, axis, axis + len(indices)), _linear_index(x, indices, axis), axis)


def _scatter(x: Tensor, updates: Tensor, *indices: Tensor, axis: int, mode: str) -> Tensor:
    """With one vector of positions, and updates in full."""
    index = flat(indices[0] if len(indices) == 1 else _linear_index(x, indices, axis))
    rows = merge_axes(x, axis, axis + len(indices))
    updates = (basic.reshape if updates.ndim else basic.broadcast_to)(updates, resized(rows.shape, axis, index.size))
    result = as_is("scatter", rows, updates, index, axis=axis, mode=mode)
    if mode in ("minimum", "maximum") and x.dtype.kind == "f":
        counts = (cast(xp.isnan(side), F32) for side in (rows, updates))
        result = select(as_is("scatter", *counts, index, axis=axis, mode="add") > 0, np.nan, result)
    return basic.reshape(result, x.shape)


def _update_slice(x: Tensor, update: Tensor, *bounds: Tensor, axes: Sequence[int]) -> Tensor:
    if not axes:
        return basic.broadcast_to(update, x.shape)
    start, count, step = map(as_size, bounds[:3])
    if len(axes) > 1:
        update = _update_slice(part(x, axes[0], start, count, step), update, *bounds[3:], axes=axes[1:])
    positions = basic.iota(count) * step + start
    return apply("scatter", x, update, select(positions < 0, x.shape[axes[0]], positions), axis=axes[0], mode="set")


def _patches(x: Tensor, window: Any, strides: Any, dilations: Any, pads: Any, fill: Any = 0) -> Tensor:
    pairs = list(zip(pads[: len(strides)], pads[len(strides) :], strict=True))
    return windows.patches(x, windows.Sliding(window, strides, dilations), pairs, fill)


def _conv(x: Tensor, w: Tensor, *, groups: int, **attrs: Any) -> Tensor | None:
    if x.dtype == F32:
        return None
    seen = _patches(x, w.shape[2:], **attrs)
    depth, counts = product(w.shape[1:]), seen.shape[2 : x.ndim]
    columns = basic.transpose(seen, (0, 1, *range(x.ndim, seen.ndim), *range(2, x.ndim)))
    columns = basic.reshape(columns, (x.shape[0], groups, depth, product(counts)))
    result = basic.reshape(w, (groups, w.shape[0] // groups, depth)) @ columns
    return basic.reshape(result, (x.shape[0], w.shape[0], *counts))


def _expanded(name: str, *operands: Tensor, **attrs: Any) -> Tensor:
    expand = definition_of(name).expand
    assert expand is not None
    result: Tensor = expand(*operands, **attrs)
    return result


def _conv_transpose(x: Tensor, w: Tensor, **attrs: Any) -> Tensor | None:
    fits = all(extra < stride for extra, stride in zip(attrs["output_padding"], attrs["strides"], strict=True))
    return None if x.dtype == F32 and fits else _expanded("conv_transpose", x, w, **attrs)


def _pool(name: str, opset: int, x: Tensor, **attrs: Any) -> Tensor | None:
    is_max, window = name == "max_pool", attrs["window"]
    fits = all(pad < size for pad, size in zip(attrs["pads"], window * 2, strict=True))
    if x.dtype == F32 and fits and len(window) <= 3 and (is_max or opset >= 19 or max(attrs["dilations"]) == 1):
        return None
    seen = _patches(x, **attrs, fill=windows.lowest(x) if is_max else 0)
    return (xp.max if is_max else xp.mean)(seen, range(x.ndim, seen.ndim))


def _list_stack(items: TensorList, *sizes: Tensor) -> Tensor:
    """ONNX cannot join an empty sequence, so one item is added and dropped."""
    longer = items.appended(basic.full(sizes, 0, items.type.dtype))
    stacked = as_is("list_stack", longer, *sizes)
    return part(stacked, 0, 0, stacked.shape[0] - 1)


def _list_concat(items: TensorList, *sizes: Tensor, axis: int) -> Any:
    longer = items.appended(basic.full((*sizes[:axis], 0, *sizes[axis:]), 0, items.type.dtype))
    return as_is("list_concat", longer, *sizes, axis=axis)


_REWRITES: dict[str, Any] = FORMULAS | {
    "reduce_sum": _exact_total("cumsum", 0),
    "reduce_prod": _exact_total("cumprod", 1),
    "reduce_max": _reduce_extreme("max"),
    "reduce_min": _reduce_extreme("min"),
    "reduce_any": lambda x, *, axes: xp.sum(cast(x, F32), axes) > 0,
    "reduce_all": lambda x, *, axes: xp.sum(cast(~x, F32), axes) == 0,
    "argmax": _find_extreme("argmax"),
    "argmin": _find_extreme("argmin"),
    "cumprod": _doubling_scan("multiply"),
    "cummax": _doubling_scan("maximum"),
    "cummin": _doubling_scan("minimum"),
    "argsort": _argsort,
    "sort": lambda x, *, axis: xp.take_along_axis(x, _argsort(x, axis=axis), axis),
    "gather": _gather,
    "scatter": _scatter,
    "update_slice": _update_slice,
    "conv": _conv,
    "conv_transpose": _conv_transpose,
    "list_stack": _list_stack,
    "list_concat": _list_concat,
    "list_truncate": lambda items, length: regions.rebuilt(items, length, items.get),
}


def _layer_norm(opset: int, x: Tensor, *vectors: Tensor, **attrs: Any) -> Tensor | None:
    return None if opset >= 17 and at_most(1, x.shape[-1]) else _expanded("layer_norm", x, *vectors, **attrs)


def _softmax_before_13(x: Tensor, *, axis: int) -> Tensor | None:
    last = x.ndim - 1
    return (
        None
        if axis == last
        else basic.move_axis(apply("softmax", basic.move_axis(x, axis, last), axis=last), last, axis)
    )


class _LegalBuilder(Builder):
    """Whatever is emitted through it, by a rewrite too, is rewritten until it is legal."""

    def __init__(self, program: Program, opset: int) -> None:
        super().__init__(program)
        self.rewrites = _REWRITES | {name: functools.partial(_pool, name, opset) for name in ("max_pool", "avg_pool")}
        if opset < 12:
            self.rewrites["less_equal"] = lambda x, y: (x < y) | (x == y)
            self.rewrites["greater_equal"] = lambda x, y: (x > y) | (x == y)
        if opset < 13:
            self.rewrites["softmax"] = _softmax_before_13
        self.rewrites["layer_norm"] = functools.partial(_layer_norm, opset)

    def emit(self, name: str, /, *operands: Value, **attrs: Any) -> Value:
        if not operands:
            return super().emit(name, **attrs)
        items: list[Any] = [Tensor(value) if isinstance(value.type, TensorType) else wrap(value) for value in operands]
        result = None if name in _ANY_DTYPE or name.startswith("list_") else _widened(name, items, attrs)
        if result is None and name in self.rewrites:
            result = self.rewrites[name](*items, **attrs)
        return super().emit(name, *operands, **attrs) if result is None else unwrap(result)
