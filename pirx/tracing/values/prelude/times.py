"""NumPy's `datetime64` and `timedelta64`, as int64 ticks. NumPy says which dtypes an operation takes and gives."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from pirx.tracing.core.markers import StandIn
from pirx.tracing.core.refusals import refusal
from pirx.tracing.values.prelude.time_units import NAT, converted, require_room, unless

UFUNCS: dict[Any, Any] = {
    **{operator.add: np.add, operator.sub: np.subtract, operator.mul: np.multiply, operator.truediv: np.divide},
    **{operator.floordiv: np.floor_divide, operator.mod: np.remainder, operator.eq: np.equal},
    **{operator.ne: np.not_equal, operator.lt: np.less, operator.le: np.less_equal, operator.gt: np.greater},
    **{operator.ge: np.greater_equal, operator.neg: np.negative, operator.pos: np.positive, operator.abs: np.absolute},
}


class Times(StandIn):
    stands_for: type = np.ndarray

    def __init__(self, ticks: Any, dtype: Any) -> None:
        self.ticks, self.dtype = ticks, dtype

    def getattr_(self, name: str) -> Any:
        if name in ("shape", "ndim", "size"):
            return getattr(self.ticks, name)
        if name in _METHODS:
            return functools.partial(_METHODS[name], name, self)
        if hasattr(self.stands_for, name):
            raise refusal(f"`.{name}` is not supported on dates and durations", _WAY_OUT)
        raise AttributeError(f"'{self.stands_for.__name__}' object has no attribute '{name}'")

    def bool_(self) -> Any:
        if self.dtype.kind == "M":
            raise refusal("the truth of dates is tested", "Compare them, or use `np.isnat`.")
        return bool(self.ticks)

    def contains_(self, item: Any) -> Any:
        return bool(np.any(apply(np.equal, self, item)))

    def len_(self) -> Any:
        return len(self.ticks)

    def iter_(self) -> Any:
        for tick in self.ticks:
            yield timed(tick, self.dtype)

    def getitem_(self, key: Any) -> Any:
        return timed(self.ticks[key], self.dtype)

    def setitem_(self, key: Any, value: Any) -> None:
        if dtype_of(value) not in (int, np.int64) and dtype_of(value).kind != self.dtype.kind:
            raise refusal("an array of dates or durations is given something else", "Convert it with `.astype`.")
        self.ticks[key] = ticks_of(value, self.dtype)

    def astype(self, dtype: Any) -> Any:
        dtype = np.dtype(dtype)
        if dtype.kind in "iuf":
            return self.ticks.astype(dtype)
        if dtype.kind != self.dtype.kind or not dtype.isnative:
            raise refusal(f"{self.dtype} is not converted to {dtype}", _WAY_OUT)
        dtype = self.dtype if np.datetime_data(dtype)[0] == "generic" else dtype
        return timed(converted(self.ticks, self.dtype, dtype).copy(), dtype)

    def view(self, dtype: Any) -> Any:
        return from_numbers("view", self.ticks, dtype) if np.dtype(dtype).kind in "mM" else self.ticks.view(dtype)


class _Date(Times):
    stands_for = np.datetime64


class _Duration(Times):
    stands_for = np.timedelta64


_WAY_OUT = "Work on `.view(np.int64)`, or use `pirx.callback`."


def timed(ticks: Any, dtype: Any) -> Any:
    """`ticks` as they are, unless `dtype` is of dates or durations."""
    if dtype.kind not in "mM":
        return ticks
    return (Times if isinstance(ticks, np.ndarray) else _Date if dtype.kind == "M" else _Duration)(ticks, dtype)


def from_numbers(method: str, numbers: Any, dtype: Any) -> Any:
    """`numbers.astype(dtype)` or `numbers.view(dtype)`."""
    if not np.dtype(dtype).isnative or (method == "astype" and numbers.dtype.kind != "i"):
        raise refusal(f"{numbers.dtype} is not converted to {dtype}", "Convert it to `int64` first.")
    return timed(getattr(numbers, method)(np.int64), np.dtype(dtype))


def dtype_of(item: Any) -> Any:
    """For a Python number, its class."""
    if not hasattr(item, "dtype") and type(item) not in (int, float):
        raise refusal(f"a {type(item).__name__} meets dates or durations", "Make it a NumPy value first.")
    return item.dtype if hasattr(item, "dtype") else type(item)


def ticks_of(item: Any, dtype: Any) -> Any:
    """What holds `item` once it is cast to `dtype`."""
    if dtype_of(item) in (int, float) or item.dtype.kind not in "mM":
        return (np.int64 if dtype.kind in "mM" else np.dtype(dtype.name).type)(item)
    own = item.ticks if hasattr(item, "ticks") else item.astype(np.int64)
    return converted(own, item.dtype, dtype)


def _rounded_to_zero(size: Any, is_missing: Any) -> Any:
    is_missing = is_missing | ~np.isfinite(size)
    require_room(size, is_missing)
    return unless(is_missing, NAT, unless(is_missing, 0, size).astype(np.int64))


def _combined(ufunc: Any, a: Any, b: Any, kinds: str, is_missing: Any) -> Any:
    """`kinds` has the letter of each operand's dtype, and then of the result's."""
    if kinds[2] == "b":
        return ufunc(a, b) | is_missing if ufunc is np.not_equal else ufunc(a, b) & ~is_missing
    if kinds[2] == "f":
        return unless(is_missing, np.nan, ufunc(a, b))
    if "f" in kinds:
        return _rounded_to_zero(np.multiply(a, b) if ufunc is np.multiply else np.divide(a, b), is_missing)
    if ufunc in (np.add, np.subtract, np.multiply):
        require_room(ufunc(a, b, dtype=np.float64), is_missing)
    elif ufunc in (np.divide, np.floor_divide, np.remainder):
        is_missing = is_missing | (b == 0)
    elif ufunc not in (np.maximum, np.minimum):
        raise refusal(f"`{ufunc.__name__}` is not supported on dates and durations", _WAY_OUT)
    if kinds == "mim" and ufunc is not np.multiply:  # both of NumPy's divisions by an int round towards zero
        return unless(is_missing, NAT, np.floor_divide(np.subtract(a, np.fmod(a, b)), b))
    return unless(is_missing, NAT if kinds[2] in "mM" else 0, ufunc(a, b))


def apply(ufunc: Any, *operands: Any) -> Any:
    *taken, given = ufunc.resolve_dtypes((*[dtype_of(operand) for operand in operands], *[None] * ufunc.nout))
    ticks = [ticks_of(operand, dtype) for operand, dtype in zip(operands, taken, strict=True)]
    missing = [each == NAT for each, dtype in zip(ticks, taken, strict=True) if dtype.kind in "mM"]
    if ufunc is np.isnat:
        return missing[0]
    if ufunc in (np.negative, np.positive, np.absolute):  # each leaves the lowest int64 as it is
        return timed(ufunc(ticks[0]), given)
    if len(ticks) != 2:
        raise refusal(f"`{ufunc.__name__}` is not supported on dates and durations", _WAY_OUT)
    kinds = taken[0].kind + taken[1].kind + given.kind
    return timed(_combined(ufunc, ticks[0], ticks[1], kinds, missing[0] | missing[-1]), given)


def update(ufunc: Any, target: Times, operand: Any) -> Times:
    """`target += operand` and its kin, for an array."""
    result = apply(ufunc, target, operand)
    if not np.can_cast(result.dtype, target.dtype, "same_kind") or result.dtype.kind != target.dtype.kind:
        raise refusal(f"an update in place would store {result.dtype} as {target.dtype}", "Write `x = x + y`.")
    target.ticks[...] = ticks_of(result, target.dtype)
    return target


# Functions and methods. Each takes its own name first.


def _ranks(item: Any, dtype: Any) -> Any:
    """Ints in the order in which NumPy sorts `item`, with NaT last."""
    return np.subtract(ticks_of(item, dtype), 1)


def _moved(name: str, a: Any, *args: Any, **kwargs: Any) -> Any:
    return timed(getattr(np, name)(ticks_of(a, a.dtype), *args, **kwargs), a.dtype)


def _moved_by_method(name: str, a: Times, *args: Any) -> Any:
    return timed(getattr(a.ticks, name)(*args), a.dtype)


def _extreme(name: str, a: Times, axis: Any = None) -> Any:
    """NaT wins each."""
    if "min" in name:
        found = getattr(np, name)(a.ticks, axis)
        return found if "arg" in name else timed(found, a.dtype)
    found = getattr(np, name)(_ranks(a, a.dtype), axis)
    return found if "arg" in name else timed(np.add(found, 1), a.dtype)


def _sorted(name: str, a: Times, axis: Any = -1, kind: Any = None) -> Any:
    found = getattr(np, name)(_ranks(a, a.dtype), axis, kind)
    return found if name == "argsort" else timed(found + 1, a.dtype)


def _searched(name: str, a: Any, v: Any, side: str = "left") -> Any:
    dtype = _common([a, v])
    return np.searchsorted(_ranks(a, dtype), _ranks(v, dtype), side)  # type: ignore[call-overload]


def _totalled(name: str, a: Times, axis: Any = None) -> Any:
    if a.dtype.kind == "M":
        raise TypeError("dates cannot be added")
    add = np.cumsum if name == "cumsum" else np.sum
    is_missing = add(a.ticks == NAT, axis) > 0
    require_room(add(np.abs(a.ticks * 1.0), axis), is_missing)
    total = timed(unless(is_missing, NAT, add(a.ticks, axis)), a.dtype)
    return apply(np.divide, total, a.ticks.size if axis is None else a.ticks.shape[axis]) if name == "mean" else total


def _common(items: Any) -> Any:
    kinds = {np.dtype(dtype_of(item)).kind for item in items}
    if kinds not in ({"m"}, {"M"}):
        raise refusal("dates, durations and numbers are mixed", "Convert them with `.astype`.")
    return np.result_type(*[item.dtype for item in items])


def _where(name: str, condition: Any, x: Any, y: Any) -> Any:
    dtype = _common([x, y])
    return timed(np.where(condition, ticks_of(x, dtype), ticks_of(y, dtype)), dtype)


def _joined(name: str, arrays: Any, axis: Any = 0) -> Any:
    dtype = _common(arrays)
    return timed(getattr(np, name)([ticks_of(array, dtype) for array in arrays], axis), dtype)


def _differences(name: str, a: Any) -> Any:
    return apply(np.subtract, a[..., 1:], a[..., :-1])


_EITHER: dict[str, Any] = {
    **{"min": _extreme, "max": _extreme, "argmin": _extreme, "argmax": _extreme, "argsort": _sorted},
    **{"sum": _totalled, "cumsum": _totalled, "mean": _totalled, "searchsorted": _searched},
}
_METHODS = _EITHER | dict.fromkeys(("copy", "flatten", "ravel", "reshape", "transpose"), _moved_by_method)
FUNCTIONS = (
    _EITHER
    | dict.fromkeys(("copy", "flip", "ravel", "repeat", "reshape", "roll", "take", "transpose"), _moved)
    | {"sort": _sorted, "where": _where, "concatenate": _joined, "stack": _joined, "diff": _differences}
)
