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
from pirx.tracing.values.conventions import Call, Convention, convention_of
from pirx.tracing.values.iterators import StepIterator
from pirx.tracing.values.lifting import is_numeric, present, read_only, reshaping, to_tensor, to_tensors, to_traced
from pirx.tracing.values.traced import Kinds, Traced, ViewCall, number

_GROWING = (operator.add, operator.sub, operator.mul, operator.pow)
_MISFIT = re.compile(r"unexpected keyword argument '(\w+)'|positional arguments? but")


def is_hashable(function: Any) -> bool:
    return isinstance(function, Hashable) and not isinstance(function, Traced)


def composite_for(function: Any) -> Composite | None:
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):
        return find_ufunc(owner, function.__name__)
    return find(function) if is_hashable(function) else None


def on_plain_arrays(composite: Composite, operands: Sequence[Any]) -> Any:
    """The fast path of an operator or a ufunc. None unless every operand is sure to be a traced array."""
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
    name: str, composite: Composite, args: Sequence[Any], kwargs: Mapping[str, Any], real: Any = None
) -> Any:
    """NumPy's function or method `real`: the values of `composite`, in the memory that NumPy would give them."""
    is_ufunc = isinstance(real, np.ufunc)
    convention = convention_of("" if is_ufunc else name)
    args, kwargs = convention.prepare(Call(args, kwargs))
    kwargs = dict(kwargs)
    out, mask = kwargs.pop("out", None), kwargs.pop("where", True) if is_ufunc else True
    out = out[0] if isinstance(out, tuple) and len(out) == 1 else out
    if isinstance(out, tuple) or (out is None and mask is not True):
        raise refusal(f"`{name}` is given several outputs, or `where=` with none", "Pass one array as `out=`.")
    may_alias = composite.aliasing != "new" or not kwargs.get("copy", True)
    given = Call(args if may_alias else list(map(_unless_flat, args)), kwargs)
    result, kinds = _computed(name, composite, given, out, is_ufunc)
    if composite.aliasing == "writes":
        target, *others = *given.args, *kwargs.values()
        if convention.is_unbuffered:
            overlap.require_apart(f"`{name}`", to_traced(target), others)
        return to_traced(target).write(result)
    if out is not None:
        if isinstance(result, tuple):
            raise refusal(f"`{name}` has several results, and is given `out=`", "Assign its results.")
        if convention.is_unbuffered:
            overlap.require_apart(f"`{name}`", to_traced(out), [*given.args, *kwargs.values()])
        is_cast_last = (is_ufunc and name in vars(np)) or convention.casts_last or kwargs.get("dtype") is not None
        if not is_cast_last and as_tensor(result).dtype != out.dtype:
            raise refusal(f"`{name}` may compute in the dtype of `out=`, which is not its own", "Pass `dtype=` too.")
        _store(to_traced(out), as_tensor(result), mask)
        return out
    source = given.source
    if convention.is_part and is_array(source) and source.dtype.kind == "c":
        return complex_arrays.part_view(to_traced(source), name)
    if may_alias and isinstance(source, np.ndarray | Traced) and not _is_copy(convention, given, result):
        return _aliased(convention, composite, given, result, real)
    return _new_result(convention, given, result, kinds)


def is_array(item: Any) -> bool:
    """Whether it is a real or a traced array, and no scalar."""
    return isinstance(item, np.ndarray) or (isinstance(item, Traced) and item.storage is not None)


def _unless_flat(item: Any) -> Any:
    is_flat = isinstance(item, StepIterator) and np.flatiter in item.python_types
    return call(call(getattr, item, "copy")) if is_flat else item


def _computed(name: str, composite: Composite, given: Call, out: Any, is_ufunc: bool) -> tuple[Any, Kinds]:
    """What `composite` gives, and which of Python's numbers that is on some paths."""
    is_for_reals = not is_ufunc and not composite.calls_library
    if is_for_reals:
        complex_arrays.require_real(name, *given, out)
    try:
        result = evaluate(composite.function, *given)
    except TypeError as error:
        if isinstance(error, PirxError) or not (misfit := _MISFIT.search(str(error))):
            raise
        what = f"`{misfit[1]}=`" if misfit[1] else "this many arguments by position"
        raise UnsupportedError(f"`{name}` is not supported with {what}") from None
    if is_for_reals:
        complex_arrays.require_real(name, result)
    return mixed.reconciled(composite, functools.partial(evaluate, composite.function), *given, result)


def _new_result(convention: Convention, given: Call, result: Any, kinds: Kinds) -> Any:
    source = given.source
    is_number = isinstance(source, Traced) and source.is_weak
    if is_number and convention.on_number:
        result = Tensor(convention.on_number(result).content, weak=True)
    keeps_rank_0 = (
        convention.wraps_number if is_number else (convention.is_part or convention.is_conversion) and is_array(source)
    )
    wrapped = convention.finish(wrap(result, keeps_rank_0 or convention.keeps_rank_0), given)
    if isinstance(wrapped, Traced):
        wrapped.python_kinds = kinds
        wrapped.is_contiguous |= convention.makes_c_order and given.order is None
    return in_order_of(given.args, wrapped) if convention.follows_operands else wrapped


def _is_copy(convention: Convention, given: Call, result: Any) -> bool:
    """Whether a function that may give a view is sure not to, for these arguments."""
    source = given.source
    is_converted = isinstance(result, Tensor) and (not is_array(source) or result.dtype != source.dtype)
    return is_converted or convention.is_copy(given)


def _aliased(convention: Convention, composite: Composite, given: Call, result: Any, real: Any) -> Any:
    """`result` as the array that NumPy would give: its argument itself, a view of that, or one that may overlap it."""
    (args, kwargs), source, order = given, to_traced(given.source), given.order
    if convention.is_conversion and kwargs.get("copy"):
        return wrap(result, keeps_rank_0=True)
    has_layout = order is None and (source.is_contiguous or not convention.needs_c_order)
    if convention.is_conversion and result.ndim == source.ndim and has_layout:
        return source
    is_reshape = convention.lens is reshaping and order in (None, "C") and not kwargs.get("copy")
    keeps_memory = source.is_contiguous or (convention.views_any_vector and source.ndim < 2)
    is_view = composite.aliasing == "view" or (is_reshape and keeps_memory)
    if not is_view or not args or (convention.views_each and len(args) > 1):
        wrapped = wrap(result, keeps_rank_0=is_reshape or convention.keeps_rank_0)
        bases = [given.source] if is_reshape else [given.source, *args]
        overlap.note(wrapped, bases)
        return _noting_call(wrapped, real, given, bases)
    rest, named = to_tensors(args[1:]), {key: to_tensors(item) for key, item in kwargs.items()}

    def view(tensor: Tensor, pick: Callable[[Any], Tensor]) -> Traced:
        lens = convention.lens(lambda parent: pick(composite.function(parent, *rest, **named)))
        made = source.seen_through(tensor, read_only(lens) if convention.is_read_only else lens)
        made.is_contiguous = is_reshape and source.is_contiguous
        return made

    if isinstance(result, Tensor):
        return _noting_call(view(result, lambda whole: whole), real, given, [given.source])
    views = type(result)(view(part, operator.itemgetter(index)) for index, part in enumerate(result))
    return _noting_call(views, real, given, [given.source])


def _noting_call(result: Any, real: Any, given: Call, bases: Sequence[Any]) -> Any:
    """`result`, whose arrays now know that `real` made them, perhaps as views of `bases`."""

    def kept(item: Any) -> Any:
        is_base = is_array(item := present(item)) and any(item is present(base) for base in bases)
        return to_traced(item) if is_base else to_tensors(item)

    made = ViewCall(real, list(map(kept, given.args)), {key: kept(item) for key, item in given.kwargs.items()})
    for part, array in enumerate(result) if isinstance(result, tuple | list) else [(None, result)]:
        if isinstance(array, Traced):
            array.made_among(made, part)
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
    """An elementwise op on operands that are a scalar on some paths, as `total = 0` is before a loop adds arrays.

    None if there is no such operand, or if holding the scalar with sizes of 1 could change the result.
    """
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
