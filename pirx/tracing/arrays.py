"""NumPy's functions, methods, operators and subscripts on traced arrays: composites, plus what they alias or write."""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from pirx import tracing
from pirx.errors import ArgumentTypeError, PirxError, UnsupportedError
from pirx.ir import Value, dims
from pirx.ir.types import I64
from pirx.ops import basic
from pirx.ops.dispatch import FUNCTIONS, METHODS, Composite, find, find_ufunc
from pirx.ops.tensor import Tensor, as_tensor
from pirx.tracing.containers import reachable
from pirx.tracing.lifting import (
    is_numeric,
    lift,
    present,
    reshaping,
    retry_with_constants,
    scattering,
    to_tensor,
    to_tensors,
)
from pirx.tracing.refusals import refusal
from pirx.tracing.state import current
from pirx.tracing.traced import Lens, Traced, number

_MAKERS = ("zeros", "ones", "empty", "full", "arange", "eye", "identity", "linspace")
_CONVERSIONS = ("array", "asarray", "asanyarray", "ascontiguousarray", "astype")
_TAKE_POSITIONS = ("take", "delete", "isin", "put", "at", "insert")
_GROWING = (operator.add, operator.sub, operator.mul, operator.pow)
_READ_ONLY = ("broadcast_to", "diagonal", "sliding_window_view")
_MISFIT = re.compile(r"unexpected keyword argument '(\w+)'|positional arguments? but")
_RESHAPES = ("reshape", "ravel")
#: These give an array where others give a scalar.
_KEEP_RANK_0 = (*_MAKERS, *(f"{name}_like" for name in _MAKERS), "where", "copy", "tensordot", *_CONVERSIONS[:4])


def is_hashable(function: Any) -> bool:
    return isinstance(function, Hashable) and not isinstance(function, Traced)


def composite_for(function: Any) -> Composite | None:
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):
        return find_ufunc(owner, function.__name__)
    return find(function) if is_hashable(function) else None


def out_position(function: Any) -> int | None:
    """Where `out` comes among the positional arguments."""
    if isinstance(function, np.ufunc):
        return function.nin
    return {np.dot: 2, np.clip: 3, np.outer: 2}.get(function) if is_hashable(function) else None


def _on_plain_arrays(composite: Composite, operands: Sequence[Any]) -> Any:
    """The short way, for the usual operands of an operator or a ufunc. None if any may be a number or is in doubt."""
    for item in operands:
        if type(item) is not Traced or item.form != "array" or item.is_number is not None or item.if_empty:
            return None
    try:
        return _wrap(composite.function(*[item.held() for item in operands]))
    except UnsupportedError:
        retry_with_constants(item.held() for item in operands)
        raise


def call_numpy(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if type(function) is np.ufunc and len(args) == function.nin and not kwargs and function in FUNCTIONS:
        result = _on_plain_arrays(FUNCTIONS[function], args)
        if result is not None:
            return result
    composite, name = composite_for(function), getattr(function, "__name__", "this function")
    if function in (np.shape, np.ndim, np.size) and len(args) == 1:
        return getattr(lift(tracing.tables.array_like(args[0])), name)
    if composite is None:
        return tracing.calls.call_unsupported(function, args, kwargs)
    position = out_position(function)
    if position is not None and len(args) > position:
        args, kwargs = args[:position], {"out": tuple(args[position:]), **kwargs}
    args = [*map(tracing.tables.array_like, args[:1]), *args[1:]]
    if args and tracing.lists.is_growing(present(args[0])):
        joined = tracing.lists.call_joining(name, present(args[0]), args[1:], kwargs)
        if joined is not None:
            return joined
    if (
        name in _CONVERSIONS
        and args
        and isinstance(args[0], tracing.iteration.TracedRange)
        and (args[1:] or "dtype" in kwargs)
    ):
        args = [tracing.lists.as_indices(args[0]), *args[1:]]
    if name in _TAKE_POSITIONS:
        args = [*args[:1], *map(tracing.lists.as_indices, args[1:2]), *args[2:]]
    if (
        (isinstance(function, np.ufunc) or name in ("where", "clip"))
        and not kwargs
        and not getattr(function, "signature", None)
    ):
        unsettled = _on_unsettled(composite.function, [present(item) for item in args])
        if unsettled is not None:
            return unsettled
    return call_composite(name, composite, args, kwargs, is_ufunc=isinstance(function, np.ufunc))


def call_method(name: str, receiver: Any, /, *args: Any, **kwargs: Any) -> Any:
    doubt = getattr(receiver, "if_empty", None)
    if doubt and name in ("astype", "reshape"):  # each settles one of the ways in which an empty list's array differs
        receiver.if_empty = None
        result = call_method(name, receiver, *args, **kwargs)
        differs = doubt.differs - {"dtype" if name == "astype" else "rank"}
        result.if_empty = doubt._replace(differs=differs) if differs else None
        receiver.if_empty = doubt
        return result
    result = call_composite(name, METHODS[name], (receiver, *args), kwargs)
    if isinstance(result, Traced) and name in ("copy", "flatten"):
        result.is_contiguous = not args and not kwargs
        return result if lift(receiver).storage or name == "flatten" else receiver
    return result


def _evaluate(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    tensors, named = to_tensors(args), {key: to_tensors(item) for key, item in kwargs.items()}
    try:
        return function(*tensors, **named)
    except UnsupportedError:
        retry_with_constants(item for item in reachable(tensors, named, into_objects=False) if isinstance(item, Tensor))
        raise


def _narrowed(item: Any) -> Any:
    if _is_ambiguous(item):
        return Traced(Tensor(basic.cast(item.held(), item.narrowest).content, weak=True))
    return type(item)(map(_narrowed, item)) if type(item) in (tuple, list) else item


def _narrowest_result(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], result: Any) -> Any:
    """The dtype of `result` where a Python float is an int, or an int a bool. An array's must not change."""
    items = reachable(args, kwargs, into_objects=False)
    if not any(map(_is_ambiguous, items)):
        return None
    builder = current().builder
    scratch = builder.open_scope()
    try:
        with builder.inside(scratch):
            other = _evaluate(function, _narrowed(args), {key: _narrowed(item) for key, item in kwargs.items()})
    except PirxError:
        return None
    finally:
        scratch.block.discard()
    if isinstance(result, Tensor) and result.weak:
        return as_tensor(other).dtype
    for narrow, wide in zip(_dtypes(other), _dtypes(result), strict=False):
        if narrow != wide:
            raise refusal(
                f"this gives {narrow} on some paths and {wide} on others, as a Python number changes its type",
                "Give the number one type on every path, as in `0.0` for `0`.",
            )
    return None


def _is_ambiguous(item: Any) -> bool:
    return isinstance(item, Traced) and item.narrowest != item.dtype


def _dtypes(result: Any) -> list[Any]:
    parts = result if isinstance(result, tuple | list) else [result]
    return [part if isinstance(part, np.dtype) else getattr(part, "dtype", None) for part in parts]


def _wrap(result: Any, keeps_rank_0: bool = False) -> Any:
    if isinstance(result, Tensor):
        return Traced.array(result) if result.ndim or keeps_rank_0 else number(result)
    if isinstance(result, tuple | list):
        items = map(_wrap, result)
        return list(items) if isinstance(result, list) else tuple.__new__(type(result), items)
    return result


def call_composite(
    name: str, composite: Composite, args: Sequence[Any], kwargs: Mapping[str, Any], is_ufunc: bool = False
) -> Any:
    kwargs = dict(kwargs)
    out, mask = kwargs.pop("out", None), kwargs.pop("where", True) if is_ufunc else True
    out = out[0] if isinstance(out, tuple) and len(out) == 1 else out
    if isinstance(out, tuple) or (out is None and mask is not True):
        raise refusal(f"`{name}` is given several outputs, or `where=` with none", "Pass one array as `out=`.")
    if name == "nan_to_num" and not kwargs.pop("copy", True):
        out = args[0]
    may_alias = composite.aliasing != "new" or not kwargs.get("copy", True)
    if not may_alias:
        args = [item.copy() if isinstance(item, tracing.flat.FlatIterator) else item for item in args]
    try:
        result = _evaluate(composite.function, args, kwargs)
    except TypeError as error:
        if isinstance(error, PirxError) or not (misfit := _MISFIT.search(str(error))):
            raise
        what = f"`{misfit[1]}=`" if misfit[1] else "this many arguments by position"
        raise refusal(f"`{name}` is not supported with {what}") from None
    narrowest = _narrowest_result(composite.function, args, kwargs, result)
    if composite.aliasing == "writes":
        target, *others = *args, *kwargs.values()
        if name in tracing.overlap.UNBUFFERED:
            tracing.overlap.require_apart(f"`{name}`", lift(target), others)
        return lift(target).write(result)
    if out is not None:
        if name in tracing.overlap.UNBUFFERED:
            tracing.overlap.require_apart(f"`{name}`", lift(out), [*args, *kwargs.values()])
        _store(lift(out), as_tensor(result), mask)
        return out
    sources = args if name == "einsum" else [*args, *kwargs.values()][:1]
    source = next((present(item) for item in sources if is_numeric(present(item))), None)
    if may_alias and isinstance(source, np.ndarray | Traced) and not _is_copy(name, source, args, kwargs, result):
        return _aliased(name, composite, lift(source), args, kwargs, result)
    wrapped = _wrap(result, name in _KEEP_RANK_0)
    if name.startswith("diag_indices"):
        return wrapped[:1] * len(wrapped)
    if name.startswith("histogram"):  # the edges are `bins` itself
        _overlapping(wrapped[1:] if isinstance(wrapped, tuple) else wrapped, [*args[1:], kwargs.get("bins")])
    if isinstance(wrapped, Traced):
        wrapped.narrowest = narrowest or wrapped.narrowest
        wrapped.is_contiguous |= name in _MAKERS and _order(args, kwargs) is None
    return wrapped


def _order(args: Sequence[Any], kwargs: Mapping[str, Any]) -> str | None:
    order: str | None = kwargs.get("order", next((a for a in args if isinstance(a, str) and a in "CFAK"), None))
    return order


def _is_copy(name: str, source: Any, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any) -> bool:
    """Whether a function that may give a view is sure not to, for these arguments."""
    if isinstance(source, Traced) and source.storage is None and isinstance(result, Tensor):
        return True
    if name == "diff":  # of order 0, it is its argument
        return bool([*args[1:], kwargs.get("n", 1)][0])
    is_converted = isinstance(result, Tensor) and result.dtype != source.dtype
    return (
        is_converted or (name == "diag" and source.ndim == 1) or (name == "einsum" and sum(map(is_numeric, args)) > 1)
    )


def _aliased(
    name: str, composite: Composite, source: Traced, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any
) -> Any:
    """`result` as NumPy relates it to the array `source`."""
    order = _order(args, kwargs)
    if name in _CONVERSIONS and kwargs.get("copy"):
        return _wrap(result, keeps_rank_0=True)
    needs_layout = name == "ascontiguousarray" or order is not None
    if (
        name in _CONVERSIONS
        and result.ndim == source.ndim
        and (not needs_layout or (source.is_contiguous and not order))
    ):
        return source
    is_reshape = name in _RESHAPES and order in (None, "C") and not kwargs.get("copy")
    keeps_memory = source.is_contiguous or (name == "reshape" and source.ndim < 2)
    takes_many = name.startswith("atleast") and len(args) > 1
    if not args or takes_many or not (composite.aliasing == "view" or (is_reshape and keeps_memory)):
        return _overlapping(_wrap(result, keeps_rank_0=is_reshape), [source] if is_reshape else [source, *args])
    rest, named = to_tensors(args[1:]), {key: to_tensors(item) for key, item in kwargs.items()}

    def view(tensor: Tensor, pick: Callable[[Any], Tensor]) -> Traced:
        lens = (reshaping if is_reshape else scattering)(
            lambda parent: pick(composite.function(parent, *rest, **named))
        )
        made = source.seen_through(tensor, lens._replace(put=_refuse_write) if name in _READ_ONLY else lens)
        made.is_contiguous = is_reshape and source.is_contiguous
        return made

    if isinstance(result, Tensor):
        return view(result, lambda whole: whole)
    return type(result)(view(part, operator.itemgetter(index)) for index, part in enumerate(result))


def _refuse_write(parent: Tensor, content: Tensor) -> Tensor:
    raise refusal("this view is read-only", "Write to a `.copy()` of it.")


def _overlapping(result: Any, sources: Sequence[Any]) -> Any:
    storages = [lift(source).storage for source in sources if isinstance(source, np.ndarray | Traced)]
    for part in result if isinstance(result, tuple | list) else [result]:
        for storage in storages:
            if isinstance(part, Traced) and part.storage and storage:
                part.storage.overlap(storage)
                part.is_contiguous = False
    return result


def _converted(result: Tensor, target: Tensor) -> Tensor:
    """`result` as an operation stores it in `target`."""
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise ArgumentTypeError(f"cannot cast the result from {result.dtype} to {target.dtype} to store it in place")
    return basic.broadcast_to(basic.cast(result, target.dtype), target.shape)


def _store(target: Traced, result: Tensor, mask: Any = True) -> None:
    old = target.read()
    content = _converted(result, old)
    target.write(content if mask is True else basic.select(to_tensor(mask), content, old))


def _is_int_to_negated_int(base: Any, exponent: Any) -> bool:
    """As in `2 ** -i`, which Python makes a float. To any other traced power, an int stays an int."""
    if not all(
        type(side) is int or (isinstance(side, Traced) and side.is_weak and side.dtype == I64)
        for side in (base, exponent)
    ):
        return False
    content = to_tensor(exponent).content
    negation = content.produced_by("checked_subtract") if isinstance(content, Value) else None
    return negation is not None and negation.operands[0].known == 0


def operate(function: Callable[..., Any], *operands: Any) -> Any:
    """One of Python's operators."""
    if (result := _on_plain_arrays(FUNCTIONS[function], operands)) is not None:
        return result
    operands = tuple(map(present, operands))
    if not all(is_numeric(item) or isinstance(item, tuple | list | range) for item in operands):
        return NotImplemented
    if function is operator.pow and _is_int_to_negated_int(*operands):
        power = operate(function, tracing.numbers.to_float(operands[0]), operands[1])
        power.narrowest = I64  # to the power 0, it is an int
        return power
    if (exact := tracing.numbers.compare_exactly(function, *operands)) is not None:
        return exact
    unsettled = None if function is np.matmul else _on_unsettled(FUNCTIONS[function].function, operands)
    result = call_composite("operator", FUNCTIONS[function], operands, {}) if unsettled is None else unsettled
    if _is_ambiguous(result) and function in _GROWING:
        tracing.numbers.require_unrounded(result, operands)
    return result


def _on_unsettled(elementwise: Callable[..., Any], operands: Sequence[Any]) -> Traced | None:
    """For operands that may still be the scalar that they started as. None if there are none, or it would show."""
    unsettled = [item for item in operands if isinstance(item, Traced) and item.is_number is not None]
    if not unsettled or len({item.held().ndim for item in unsettled}) > 1:
        return None
    if unsettled[0].dtype.kind != "f" and any(map(_is_ambiguous, operands)):
        return None
    tensors = [item.held() if any(item is other for other in unsettled) else to_tensors(item) for item in operands]
    pairs = zip(operands, tensors, strict=True)
    ranks = [np.ndim(tensor) for item, tensor in pairs if getattr(item, "is_number", None) is None]
    is_covered = max(ranks, default=-1) >= unsettled[0].held().ndim
    computed = elementwise(*tensors) if is_covered or not any(ranks) else None
    if not isinstance(computed, Tensor):
        return None
    result = Traced.array(computed)
    if not is_covered:
        result.is_number, result.form = (
            functools.reduce(operator.and_, (item.is_number for item in unsettled)),
            "either",
        )
    return result


def _updated(function: Callable[..., Any], old: Tensor, operand: Any) -> Tensor:
    """What an array holds after `old += operand`, or another such operator."""
    operand = present(operand)
    other = operand.held() if isinstance(operand, Traced) and operand.is_number is not None else to_tensors(operand)
    if isinstance(other, Tensor) and other.ndim and function is not np.matmul:
        other = basic.broadcast_to(other, old.shape)  # the target cannot grow, which spares a run-time choice of size
    return _converted(FUNCTIONS[function].function(old, other), old)


def operate_in_place(function: Callable[..., Any], target: Traced, operand: Any) -> Any:
    if target.form == "array":
        target.write(_updated(function, target.read(), operand))
        return target
    result = operate(function, target, operand)
    if target.storage is not None:  # an array on some paths, and a scalar on others
        if result.dtype != target.dtype:
            raise refusal("an update in place would change the dtype of a value", "Write `x = x + y` for `x += y`.")
        target.storage.write(None, is_certain=False)
    return result


def _is_integer(part: Any) -> bool:
    if isinstance(part, Traced):
        return part.storage is None and part.dtype.kind in "iu"
    return isinstance(part, int | np.integer) and not isinstance(part, bool)


def _is_basic(part: Any) -> bool:
    return part is None or part is ... or isinstance(part, slice) or _is_integer(part)


def _parts_of(key: Any) -> tuple[Any, ...]:
    return tuple(tracing.lists.as_indices(present(part)) for part in (key if isinstance(key, tuple) else (key,)))


def _merged(array: Traced, key: Any) -> tuple[Traced, tuple[Any, ...]]:
    parts = _parts_of(key)
    if array.parent is not None and array.lens is not None and array.lens.integers and all(map(_is_basic, parts)):
        return array.parent, (*array.lens.integers, *parts)
    return array, parts


def _subscript(parent: Tensor, index: Any) -> Tensor:
    result: Tensor = FUNCTIONS[operator.getitem].function(parent, index)
    return result


def _assigned(parent: Tensor, index: Any, value: Any) -> Tensor:
    result: Tensor = FUNCTIONS[operator.setitem].function(parent, index, value)
    return result


def get_item(array: Any, key: Any) -> Any:
    key = _parts_of(key)
    if not isinstance(array, Traced) and not all(map(_is_basic, key)):
        return _wrap(_evaluate(_subscript, (array, key), {}))
    array, parts = _merged(lift(array), key)
    index = to_tensors(parts)
    result = _evaluate(_subscript, (array, parts), {})
    is_copied = array.storage is None or (array.lens is not None and array.lens.is_flat)
    if is_copied or not all(map(_is_basic, parts)) or not (result.ndim or any(p is ... for p in parts)):
        return _wrap(result)
    integers = parts if all(map(_is_integer, parts)) else ()
    if integers and isinstance(result.content, Value) and result.content.op:
        current().bookkeeping.add(result.content.op)  # `a[i][j]` does not need `a[i]`
    lens = Lens(lambda parent: _subscript(parent, index), lambda parent, new: _assigned(parent, index, new), integers)
    view = array.seen_through(result, lens)
    view.is_contiguous = array.is_contiguous and bool(integers)
    return view


def set_item(array: Any, key: Any, value: Any) -> None:
    array, parts = _merged(lift(array), key)
    value = present(value)
    if isinstance(value, list | tuple) and all(map(_is_basic, parts)) and tracing.overlap.may_overlap(array, value):
        target = get_item(array, parts)
        if target.ndim == to_tensor(value).ndim > 0:
            _set_in_turn(target, value)
            return
    stored = value.held() if isinstance(value, Traced) else to_tensors(value)
    if isinstance(value, Traced) and value.form == "scalar" and (value.dtype.kind, array.dtype.kind) == ("f", "i"):
        stored = (
            tracing.numbers.to_float(value).held() if stored.array is None else stored
        )  # NaN is an error, as for `int`
    array.write(_evaluate(lambda parent, index: _assigned(parent, index, stored), (array, parts), {}))


def _set_in_turn(target: Traced, rows: Sequence[Any]) -> None:
    """NumPy stores a list of the right shape row by row, so a row that is a view may have changed by its turn."""
    if tracing.lists.is_growing(rows):
        tracing.overlap.require_apart("this assignment", target, rows)
    for wanted, given in zip(target.held().shape, to_tensor(rows).shape, strict=True):
        basic.require(as_tensor(wanted) == given, "a list of an array's own rows must fit exactly; use np.array(rows)")
    for index, row in enumerate(rows):
        set_item(target, index, row)


def update_item(array: Any, key: Any, function: Callable[..., Any]) -> Callable[[Any], None]:
    """`array[key] += operand`, in two steps, since Python reads the item before it evaluates the operand."""
    old = get_item(array, key)

    def finish(operand: Any) -> None:
        if isinstance(old, Traced) and old.storage:
            set_item(array, key, Traced.array(_updated(function, old.read(), operand)))
        else:
            set_item(array, key, operate(function, old, operand))

    return finish


def flat_view(array: Traced) -> Traced:
    lens = reshaping(lambda parent: basic.reshape(parent, [parent.size]))._replace(is_flat=True)
    return array.seen_through(lens.get(array.read()), lens) if array.storage else Traced.array(lens.get(array.read()))


def truth_of(item: Traced) -> Tensor:
    """`bool(item)`. An array must have one element."""
    item.require_items()
    tensor = item.held()
    if dims.equal(tensor.type.size, 1) is False:
        raise refusal(
            f"the truth value of an array with shape {list(tensor.dims)} is ambiguous",
            "Use `.any()` or `.all()`, or `np.where` to choose element by element.",
        )
    message = "the truth value of an array with {} elements is ambiguous; use .any() or .all()"
    basic.require(as_tensor(tensor.size) == 1, message, tensor.size)
    return basic.cast(basic.reshape(tensor, ()), bool)
