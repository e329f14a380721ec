"""Primitives that run Python while the program runs. They may have any number of results."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from inspect import signature
from typing import Any

import numpy as np

from pirx.errors import FAULTS, OperandError, fault
from pirx.ir import Effect, TensorType
from pirx.ir.attributes import PythonFunction
from pirx.ir.inference import ANY, DATA_DEPENDENT, Operand, Rule
from pirx.ir.types import Array
from pirx.ops import allow_list
from pirx.ops.call_forms import (
    Arguments,
    Kind,
    leaves_of,
    parse_arguments,
    parse_results,
    python_numbers,
    write_results,
)
from pirx.ops.primitive import Primitive, primitive, sample
from pirx.ops.tensor import is_weak


def _result_types(rule: Rule, operands: Sequence[Operand], arguments: str, results: str) -> tuple[TensorType, ...]:
    is_number = parse_arguments(arguments).is_number
    if len(is_number) != len(operands):
        raise OperandError(f"its arguments take {len(is_number)} operands, not {len(operands)}")
    for operand, must_be_scalar in zip(operands, is_number, strict=True):
        if rule.tensor(operand, ANY).rank and must_be_scalar:
            raise OperandError(f"a `number` should have rank 0, not the type {operand.type}")
    return tuple(TensorType(dtype, (DATA_DEPENDENT,) * rank) for dtype, rank in parse_results(results))


def copied(operand: Any, is_number: bool) -> Any:
    return operand.item() if is_number else np.array(operand) if operand.ndim else operand[()]


def _as_given(operand: Any, is_number: bool) -> Any:
    return operand if operand.ndim else copied(operand, is_number)


def _only_reads(function: Any, arguments: Arguments) -> bool:
    """Whether one of NumPy's functions is given nothing that would let it write to an argument."""
    count = len(arguments.positional)
    try:
        names = (
            ["out"] * (count - function.nin)
            if isinstance(function, np.ufunc)
            else list(signature(function).parameters)[:count]
        )
    except ValueError:
        return False
    return not any(name in ("out", "copy") or name.startswith("overwrite") for name in (*names, *arguments.named))


def _kinds(arrays: Sequence[Array]) -> list[Kind]:
    return [(array.dtype, array.ndim) for array in arrays]


def _are_new(results: Sequence[Array], given: Sequence[Any]) -> bool:
    """Whether no result shares memory with another or with an argument. Traced code may write to one."""
    others = [item for item in given if isinstance(item, np.ndarray)]
    owners = [id(item if item.base is None else item.base) for item in others]
    for result in results:  # the short way, for results that each have memory of their own
        owner = result if result.base is None else result.base
        if id(owner) in owners or type(owner) is not np.ndarray or not owner.flags.owndata:
            break
        owners.append(id(owner))
    else:
        return True
    for result in results:
        if any(np.may_share_memory(result, other) and np.shares_memory(result, other) for other in others):
            return False
        others.append(result)
    return True


def _usual_results(result: Any, kinds: Sequence[Kind], given: Sequence[Any]) -> list[Array] | None:
    """The results, if they need no closer look: NumPy's scalars or new arrays of `kinds`, alone or in a tuple."""
    leaves, arrays, seen = result if isinstance(result, tuple) else (result,), [], list(map(id, given))
    for leaf, kind in zip(leaves, kinds, strict=False):
        if isinstance(leaf, np.generic):
            leaf = np.asarray(leaf)
        if type(leaf) is not np.ndarray or leaf.base is not None or id(leaf) in seen or (leaf.dtype, leaf.ndim) != kind:
            return None
        seen.append(id(leaf))
        arrays.append(leaf)
    return arrays if len(leaves) == len(kinds) else None


def _as_arrays(leaves: Sequence[Any]) -> tuple[list[Array], list[int]]:
    """The leaves as arrays, and the places of Python's own numbers, which promote otherwise than NumPy's."""
    return list(map(np.asarray, leaves)), [at for at, leaf in enumerate(leaves) if is_weak(leaf)]


def _describe(arrays: Sequence[Array], numbers: Sequence[int] = ()) -> str:
    words = (
        f"Python's {array.item()}" if at in numbers else f"{array.dtype}[{','.join(map(str, array.shape))}]"
        for at, array in enumerate(arrays)
    )
    return " ".join(words) or "nothing"


def run_library(name: str, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The function's result. An error becomes a fault of the same kind, which keeps none of its arrays alive."""
    try:
        return function(*args, **kwargs)
    except Exception as error:
        kind = next((cls.__name__ for cls in type(error).__mro__ if cls.__name__ in FAULTS), "RuntimeError")
        message = f"{name}: {error}"
    raise fault(kind, message)


@primitive("call")
class Call(Primitive):
    """The results of the allow-listed NumPy or SciPy `function`. In `arguments`, each `array` or `number` is the next
    operand. `results` has the dtype and the rank of each, or the class of a Python number, which are checked.
    """

    effect = Effect.MAY_FAULT
    folds = False
    has_several_results = True
    samples = (
        sample("f64[n]", function="numpy.median", arguments="array, axis=0, keepdims=True", results="f64[?]"),
        sample(np.array([[4, 1.0], [1, 3]]), function="numpy.linalg.slogdet", arguments="array", results="f64[] f64[]"),
    )

    def infer(
        self, rule: Rule, *operands: Operand, function: str, arguments: str, results: str
    ) -> tuple[TensorType, ...]:
        allow_list.require_allowed(function)
        return _result_types(rule, operands, arguments, results)

    def kernel(self, *operands: Any, function: str, arguments: str, results: str) -> list[Array]:
        return self.bound(function=function, arguments=arguments, results=results)(*operands)

    @staticmethod
    @functools.lru_cache(maxsize=1024)
    def bound(*, function: str, arguments: str, results: str, are_arrays: bool = False) -> Callable[..., list[Array]]:
        """The kernel for these attributes, with all that depends on them worked out. `are_arrays` rules out rank 0."""
        real, form, kinds = allow_list.resolve(function), parse_arguments(arguments), parse_results(results)
        is_trusted = function.startswith("numpy.") or isinstance(real, np.ufunc)  # SciPy has many ways to write
        take = _as_given if is_trusted and _only_reads(real, form) else copied
        must_be_new, numbers = function not in allow_list.MAY_GIVE_AN_ARGUMENT, python_numbers(results)
        is_direct = are_arrays and take is _as_given
        after = form.after_operands()

        def run(*operands: Any) -> list[Array]:
            given = operands if is_direct else tuple(map(take, operands, form.is_number))
            args, kwargs = (given + after[0], after[1]) if after else form.filled(given, lambda item, _: item)
            result = run_library(function, real, args, kwargs)
            if not numbers and (usual := _usual_results(result, kinds, given)):
                return usual
            arrays, plain = _as_arrays(leaves_of(result))
            if _kinds(arrays) != kinds or plain != numbers:
                found = _describe(arrays, plain)
                message = f"{function} gives {found} for these values, but the program was traced for {results}"
                raise fault("NotImplementedError", message)
            if must_be_new and not _are_new(arrays, given):
                raise fault("NotImplementedError", f"{function} gives an array that it was given, or one array twice")
            return arrays

        return run


def callback_results(name: str, result: Any, kinds: Sequence[Kind]) -> list[Array]:
    """Copies of what a callback returned, which must be of `kinds`. A Python number takes any dtype of its kind."""
    leaves = leaves_of(result) if kinds else []
    arrays = [np.array(leaf) for leaf in leaves]
    for at, (leaf, (dtype, _)) in enumerate(zip(leaves, kinds, strict=False)):
        if type(leaf) in (bool, int, float, complex) and np.result_type(leaf, dtype) == dtype:
            arrays[at] = np.array(leaf, dtype)
    if _kinds(arrays) != list(kinds):
        raise fault("TypeError", f"the callback `{name}` should give {write_results(kinds)}, not {_describe(arrays)}")
    return arrays


@primitive("callback")
class Callback(Primitive):
    """As `call`, for any Python function, which runs each time that the op is reached. It cannot be saved."""

    effect = Effect.EFFECTFUL
    folds = False
    has_several_results = True

    def infer(
        self, rule: Rule, *operands: Operand, function: PythonFunction, arguments: str, results: str
    ) -> tuple[TensorType, ...]:
        return _result_types(rule, operands, arguments, results)

    def kernel(self, *operands: Any, function: PythonFunction, arguments: str, results: str) -> list[Array]:
        def take(operand: Any, is_number: bool) -> Any:
            argument = copied(operand, is_number)  # the function may keep it
            if operand.ndim:
                argument.flags.writeable = False  # a write to it would be lost
            return argument

        args, kwargs = parse_arguments(arguments).filled(operands, take)
        return callback_results(function.name, function.function(*args, **kwargs), parse_results(results))
