"""NumPy's functions, methods, operators and subscripts on traced arrays: composites, plus what they alias or write."""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from pirx.errors import ArgumentTypeError, PirxError, UnsupportedError
from pirx.ir import Value, dims
from pirx.ir.types import I64
from pirx.ops import basic
from pirx.ops.dispatch import FUNCTIONS, LIBRARY_CALL, Composite, find, find_ufunc
from pirx.ops.tensor import RankZeroArray, Tensor, as_tensor
from pirx.tracing.core.containers import reachable
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.trace import call, current
from pirx.tracing.values import complex_arrays, mixed, numbers, overlap
from pirx.tracing.values.iterators import StepIterator
from pirx.tracing.values.lifting import (
    is_numeric,
    present,
    reshaping,
    scattering,
    to_tensor,
    to_tensors,
    to_traced,
    transposing,
)
from pirx.tracing.values.traced import Traced, number

_MAKERS = ("zeros", "ones", "empty", "full", "arange", "eye", "identity", "linspace")
CONVERSIONS = ("array", "asarray", "asanyarray", "ascontiguousarray", "astype")
_GROWING = (operator.add, operator.sub, operator.mul, operator.pow)
_READ_ONLY = ("broadcast_to", "diagonal", "sliding_window_view")
_MISFIT = re.compile(r"unexpected keyword argument '(\w+)'|positional arguments? but")
#: These do so for a Python number.
_WRAP_NUMBERS = ("squeeze", "transpose", "permute_dims", "reshape", "broadcast_to")
_CAST_LAST = ("clip", "concatenate", "concat", "stack", "outer", "any", "all")
_TRANSPOSES = ("T", "mT", "transpose", "permute_dims", "matrix_transpose", "swapaxes", "moveaxis", "rollaxis")
_RESHAPES = ("reshape", "ravel")
#: These give an array where others give a scalar.
_KEEP_RANK_0 = (
    *_MAKERS,
    *(f"{name}_like" for name in _MAKERS),
    "where",
    "copy",
    "cov",
    "pad",
    "tensordot",
    *("block", "broadcast_arrays", "roll", "isin", "unique", "unique_all", "unique_inverse"),
    *CONVERSIONS[:4],
)


def is_hashable(function: Any) -> bool:
    return isinstance(function, Hashable) and not isinstance(function, Traced)


def composite_for(function: Any) -> Composite | None:
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):
        return find_ufunc(owner, function.__name__)
    return find(function) if is_hashable(function) else None


def on_plain_arrays(composite: Composite, operands: Sequence[Any]) -> Any:
    """The short way, for the usual operands of an operator or a ufunc. None if any may be a number or is in doubt."""
    for item in operands:
        if type(item) is not Traced or item.form != "array" or item.is_number is not None or item.if_empty:
            return None
    try:
        return in_order_of(operands, wrap(composite.function(*[item.held() for item in operands])))
    except UnsupportedError:
        current().outer.make_constant(item.held() for item in operands)
        raise


def in_order_of(operands: Sequence[Any], result: Any) -> Any:
    """`result`, which NumPy lays out like its `operands`, and so in C order if they all are."""
    arrays = (to_traced(item) for item in operands if isinstance(item, Traced | np.ndarray))
    if isinstance(result, Traced) and result.storage and not result.is_contiguous:
        result.is_contiguous = all(array.is_contiguous or array.held().ndim < 2 for array in arrays)
    return result


def evaluate(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    tensors, named = to_tensors(args), {key: to_tensors(item) for key, item in kwargs.items()}
    try:
        return function(*tensors, **named)
    except UnsupportedError:
        current().outer.make_constant(
            item for item in reachable(tensors, named, into_objects=False) if isinstance(item, Tensor)
        )
        raise


def wrap(result: Any, keeps_rank_0: bool = False) -> Any:
    if isinstance(result, Tensor):
        if isinstance(result, RankZeroArray):
            return Traced.array(Tensor(result.content))
        return Traced.array(result) if result.ndim or keeps_rank_0 else number(result)
    if isinstance(result, tuple | list):
        items = (wrap(item, keeps_rank_0) for item in result)
        return list(items) if isinstance(result, list) else tuple.__new__(type(result), items)
    return {key: wrap(item) for key, item in result.items()} if isinstance(result, dict) else result


def call_allowed(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """A call at run time of what the allow-list has under `name`."""
    return wrap(evaluate(functools.partial(FUNCTIONS[LIBRARY_CALL].function, name), args, kwargs))


def call_composite(
    name: str, composite: Composite, args: Sequence[Any], kwargs: Mapping[str, Any], is_ufunc: bool = False
) -> Any:
    kwargs = dict(kwargs)
    out, mask = kwargs.pop("out", None), kwargs.pop("where", True) if is_ufunc else True
    out = out[0] if isinstance(out, tuple) and len(out) == 1 else out
    if isinstance(out, tuple) or (out is None and mask is not True):
        raise refusal(f"`{name}` is given several outputs, or `where=` with none", "Pass one array as `out=`.")
    if name == "trim_zeros" and not is_numeric(present([*args, kwargs.get("filt")][0])):
        raise refusal("`trim_zeros` gives the class that it is given", "Pass it an array.")
    if name == "nan_to_num" and not kwargs.pop("copy", True):
        out = args[0]
    if name == "squeeze" and len(args) == 1 and not kwargs and (plan := current().plan) and plan.has_fixed_sizes:
        kwargs["axis"] = _axes_of_one(to_tensor(args[0]))
    may_alias = composite.aliasing != "new" or not kwargs.get("copy", True)
    if not may_alias:
        args = [
            call(call(getattr, item, "copy"))
            if isinstance(item, StepIterator) and np.flatiter in item.python_types
            else item
            for item in args
        ]
    is_for_reals = not is_ufunc and not composite.calls_library
    if is_for_reals:
        complex_arrays.require_real(name, args, kwargs, out)
    try:
        result = evaluate(composite.function, args, kwargs)
    except TypeError as error:
        if isinstance(error, PirxError) or not (misfit := _MISFIT.search(str(error))):
            raise
        what = f"`{misfit[1]}=`" if misfit[1] else "this many arguments by position"
        raise UnsupportedError(f"`{name}` is not supported with {what}") from None
    if is_for_reals:
        complex_arrays.require_real(name, result)
    result, kinds = mixed.reconciled(composite, functools.partial(evaluate, composite.function), args, kwargs, result)
    if composite.aliasing == "writes":
        target, *others = *args, *kwargs.values()
        if name in overlap.UNBUFFERED:
            overlap.require_apart(f"`{name}`", to_traced(target), others)
        return to_traced(target).write(result)
    if out is not None:
        if isinstance(result, tuple):
            raise refusal(f"`{name}` has several results, and is given `out=`", "Assign its results.")
        if name in overlap.UNBUFFERED:
            overlap.require_apart(f"`{name}`", to_traced(out), [*args, *kwargs.values()])
        is_cast_last = (is_ufunc and name in vars(np)) or name in _CAST_LAST or kwargs.get("dtype") is not None
        if not is_cast_last and as_tensor(result).dtype != out.dtype:
            raise refusal(f"`{name}` may compute in the dtype of `out=`, which is not its own", "Pass `dtype=` too.")
        _store(to_traced(out), as_tensor(result), mask)
        return out
    sources = args if name == "einsum" else [*args, *kwargs.values()][:1]
    source = next((present(item) for item in sources if is_numeric(present(item))), None)
    is_array = isinstance(source, np.ndarray) or (isinstance(source, Traced) and source.storage is not None)
    if name in ("real", "imag") and is_array and to_traced(source).dtype.kind == "c":
        return complex_arrays.part_view(to_traced(source), name)
    if may_alias and isinstance(source, np.ndarray | Traced) and not _is_copy(name, source, args, kwargs, result):
        return _aliased(name, composite, to_traced(source), args, kwargs, result)
    if name in ("real", "imag", "conjugate", "isreal") and getattr(source, "is_weak", False) and not is_ufunc:
        result = Tensor(result.content, weak=True)
    if name == "imag" and is_array:
        return wrap(result, keeps_rank_0=True)
    wrapped = wrap(result, name in _KEEP_RANK_0 or (name in _WRAP_NUMBERS and getattr(source, "is_weak", False)))
    if name.startswith("diag_indices"):
        return wrapped[:1] * len(wrapped)
    if name.startswith("histogram"):  # the edges are `bins` itself
        _overlapping(wrapped[1:] if isinstance(wrapped, tuple) else wrapped, [*args[1:], kwargs.get("bins")])
    if isinstance(wrapped, Traced):
        wrapped.python_kinds = kinds
        wrapped.is_contiguous |= name in (*_MAKERS, "mgrid") and _order(args, kwargs) is None
    return in_order_of(args, wrapped) if name == "operator" else wrapped


def _axes_of_one(x: Tensor) -> tuple[int, ...]:
    """The last resort of `squeeze`: a size that comes from the data is taken not to be 1, and that is checked."""
    for size in (size for size, dim in zip(x.shape, x.dims, strict=True) if dim != 1):
        basic.require(size != 1, "a size is 1, so `squeeze` would give another rank", error="NotImplementedError")
    return tuple(axis for axis, dim in enumerate(x.dims) if dim == 1)


def _order(args: Sequence[Any], kwargs: Mapping[str, Any]) -> str | None:
    order: str | None = kwargs.get("order", next((a for a in args if isinstance(a, str) and a in "CFAK"), None))
    return order


def _is_copy(name: str, source: Any, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any) -> bool:
    """Whether a function that may give a view is sure not to, for these arguments."""
    if isinstance(source, Traced) and source.storage is None and isinstance(result, Tensor):
        return True
    if name == "flip" and not source.ndim:  # it gives a scalar
        return True
    if name == "diff":  # of order 0, it is its argument
        return bool([*args[1:], kwargs.get("n", 1)][0])
    if name in ("conj", "conjugate"):
        return bool(source.dtype.kind == "c")
    is_converted = isinstance(result, Tensor) and result.dtype != source.dtype
    return (
        is_converted or (name == "diag" and source.ndim == 1) or (name == "einsum" and sum(map(is_numeric, args)) > 1)
    )


def _aliased(
    name: str, composite: Composite, source: Traced, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any
) -> Any:
    """`result` as NumPy relates it to the array `source`."""
    order = _order(args, kwargs)
    if name in CONVERSIONS and kwargs.get("copy"):
        return wrap(result, keeps_rank_0=True)
    needs_layout = name == "ascontiguousarray" or order is not None
    if (
        name in CONVERSIONS
        and result.ndim == source.ndim
        and (not needs_layout or (source.is_contiguous and not order))
    ):
        return source
    is_reshape = name in _RESHAPES and order in (None, "C") and not kwargs.get("copy")
    keeps_memory = source.is_contiguous or (name == "reshape" and source.ndim < 2)
    takes_many = name.startswith("atleast") and len(args) > 1
    if not args or takes_many or not (composite.aliasing == "view" or (is_reshape and keeps_memory)):
        return _overlapping(
            wrap(result, keeps_rank_0=is_reshape or name in _KEEP_RANK_0), [source] if is_reshape else [source, *args]
        )
    rest, named = to_tensors(args[1:]), {key: to_tensors(item) for key, item in kwargs.items()}

    def view(tensor: Tensor, pick: Callable[[Any], Tensor]) -> Traced:
        kind = reshaping if is_reshape else transposing if name in _TRANSPOSES else scattering
        lens = kind(lambda parent: pick(composite.function(parent, *rest, **named)))
        made = source.seen_through(tensor, lens._replace(put=_refuse_write) if name in _READ_ONLY else lens)
        made.is_contiguous = is_reshape and source.is_contiguous
        return made

    if name == "unstack" and source.ndim == 1:
        return wrap(result)
    if isinstance(result, Tensor):
        return view(result, lambda whole: whole)
    return type(result)(view(part, operator.itemgetter(index)) for index, part in enumerate(result))


def _refuse_write(parent: Tensor, content: Tensor) -> Tensor:
    raise refusal("this view is read-only", "Write to a `.copy()` of it.")


def _overlapping(result: Any, sources: Sequence[Any]) -> Any:
    storages = [to_traced(source).storage for source in sources if isinstance(source, np.ndarray | Traced)]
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
    if (result := on_plain_arrays(FUNCTIONS[function], operands)) is not None:
        return result
    operands = tuple(map(present, operands))
    if not all(is_numeric(item) or isinstance(item, tuple | list | range) for item in operands):
        return NotImplemented
    if function is operator.pow and _is_int_to_negated_int(*operands):
        power = operate(function, numbers.to_float(operands[0]), operands[1])
        with current().keeping_books():
            power.python_kinds = {I64: basic.strong(to_tensor(operands[1]) == 0)}  # to the power 0, it is an int
        return power
    if (exact := numbers.compare_exactly(function, *operands)) is not None:
        return exact
    unsettled = None if function is np.matmul else on_unsettled(FUNCTIONS[function].function, operands)
    result = call_composite("operator", FUNCTIONS[function], operands, {}) if unsettled is None else unsettled
    if mixed.is_ambiguous(result) and function in _GROWING:
        numbers.require_unrounded(result, operands)
    return result


def on_unsettled(elementwise: Callable[..., Any], operands: Sequence[Any]) -> Traced | None:
    """For operands that may still be the scalar that they started as. None if there are none, or it would show."""
    unsettled = [item for item in operands if isinstance(item, Traced) and item.is_number is not None]
    if not unsettled or len({item.held().ndim for item in unsettled}) > 1:
        return None
    if unsettled[0].dtype.kind != "f" and any(map(mixed.is_ambiguous, operands)):
        return None
    tensors = [item.held() if any(item is other for other in unsettled) else to_tensors(item) for item in operands]
    pairs = zip(operands, tensors, strict=True)
    ranks = [np.ndim(tensor) for item, tensor in pairs if getattr(item, "is_number", None) is None]
    is_covered = max(ranks, default=-1) >= unsettled[0].held().ndim
    computed = elementwise(*tensors) if is_covered or not any(ranks) else None
    if not isinstance(computed, Tensor):
        return None
    if not is_covered and computed.dtype.kind in "iu" and computed.dtype != I64 and unsettled[0].python_kinds:
        wide = elementwise(*(basic.cast(t, I64) if getattr(t, "ndim", 0) else t for t in tensors))
        basic.require(
            ~as_tensor(unsettled[0].is_number) | (wide == computed),
            mixed.PROBLEM.format(computed.dtype),
            error="TypeError",
        )
    result = Traced.array(computed)
    if not is_covered:
        result.is_number, result.form = (
            functools.reduce(operator.and_, (item.is_number for item in unsettled)),
            "either",
        )
    return result


def updated(function: Callable[..., Any], old: Tensor, operand: Any) -> Tensor:
    """What an array holds after `old += operand`, or another such operator."""
    operand = present(operand)
    other = operand.held() if isinstance(operand, Traced) and operand.is_number is not None else to_tensors(operand)
    if isinstance(other, Tensor) and other.ndim and function is not np.matmul:
        other = basic.broadcast_to(other, old.shape)  # the target cannot grow, which spares a run-time choice of size
    return _converted(FUNCTIONS[function].function(old, other), old)


def operate_in_place(function: Callable[..., Any], target: Traced, operand: Any) -> Any:
    if target.form == "array":
        target.write(updated(function, target.read(), operand))
        return target
    result = operate(function, target, operand)
    if target.storage is not None:  # an array on some paths, and a scalar on others
        if result.dtype != target.dtype:
            raise refusal("an update in place would change the dtype of a value", "Write `x = x + y` for `x += y`.")
        target.storage.write(None, is_certain=False)
    return result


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
