"""Traces a whole function: its inputs, the call, and its outputs."""

from __future__ import annotations

import dataclasses
import inspect
import random
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from pirx.errors import ArgumentError, ArgumentTypeError, LimitError, PirxError
from pirx.ir import Program, Signature, Structure, TensorType, Value, assign_names, dims
from pirx.ir.limits import MAX_NESTING
from pirx.ir.location import Location, source_location
from pirx.ir.program import gc_paused
from pirx.ir.structure import LEAF, flatten
from pirx.ir.types import type_of
from pirx.ops.tensor import Tensor
from pirx.tracing import runtime
from pirx.tracing.cleanup import drop_bookkeeping
from pirx.tracing.control import TooLongError
from pirx.tracing.lifting import NUMBERS, require_untouched_originals
from pirx.tracing.locations import here, raised_at
from pirx.tracing.refusals import AlwaysRaises, Restart, placed, refusal
from pirx.tracing.results import flatten_result
from pirx.tracing.spec import Spec
from pirx.tracing.state import Plan, Trace
from pirx.tracing.traced import Traced
from pirx.tracing.watch import Watch

_EXTRA_FRAMES = 60 * MAX_NESTING


@dataclasses.dataclass(frozen=True)
class Fixed:
    """An argument that the function gets as it is, and that the program does not take."""

    value: Any


def capture(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], watch: Watch | None = None
) -> Program:
    """Each argument is a Spec, an example, a container of those, a string, None, or `Fixed`."""
    if not callable(function):
        raise ArgumentTypeError(f"expected a function to trace, not a {type(function).__name__}")
    arguments = dict(zip(_argument_names(function, args, kwargs), [*args, *kwargs.values()], strict=True))
    plan, failure = Plan(watch=watch), None
    with _deep_recursion(), gc_paused():
        while True:
            trace = Trace(plan=plan)
            if watch:
                watch.clear()
                watch.value(
                    "an argument", (function, *(item.value for item in arguments.values() if isinstance(item, Fixed)))
                )
            try:
                program = _attempt(trace, function, arguments, len(args))
            except TooLongError:
                if plan.apply_remedies():
                    continue
                raise failure or placed(refusal("a loop is too long to unroll"), here()) from None
            except Restart:
                continue
            except PirxError as error:
                if trace.rolled:
                    plan.rolled[trace.rolled[-1]], plan.dynamic, failure = False, set(plan.applied), error
                elif not plan.apply_remedies():
                    raise
                continue
            if not trace.filled_cache:
                return program
            plan.may_fill_caches = False


@contextmanager
def _deep_recursion() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, 1000 + _EXTRA_FRAMES))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def _argument_names(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[str]:
    try:
        signature = inspect.signature(getattr(function, "forward", function))
    except ValueError:  # a built-in that declares none
        return [*(f"x{number}" for number in range(len(args))), *kwargs]
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        raise ArgumentTypeError(f"the specs do not fit the function's parameters {signature}: {error}") from None
    names = []
    for parameter in signature.parameters.values():
        is_variadic = parameter.kind is parameter.VAR_POSITIONAL
        names += [f"{parameter.name}{number}" for number in range(len(args))] if is_variadic else [parameter.name]
    return [*names[: len(args)], *kwargs]


def _random_states() -> tuple[Any, ...]:
    state = np.random.get_state(legacy=True)
    return random.getstate(), state[1].tobytes(), state[2]  # type: ignore[index]


def _attempt(trace: Trace, function: Callable[..., Any], arguments: Mapping[str, Any], positional: int) -> Program:
    program, before = trace.builder.program, _random_states()
    with trace.active():
        trace.outer.add(function, "")
        structure, inputs, passed = _make_inputs(trace, arguments)
        try:
            result = runtime.call(
                function, *passed[:positional], **dict(list(zip(arguments, passed, strict=True))[positional:])
            )
            if _random_states() != before:
                raise refusal(
                    "the function draws random numbers, and the program would freeze one draw", "Pass them in."
                )
            require_untouched_originals()
            outputs: list[Value] = []
            trace.builder.locate, trace.builder.location = None, _definition(function)
            result_structure = flatten_result(result, outputs)
            updates = [
                at for at, item in enumerate(inputs) if item.storage and item.held().content is not program.inputs[at]
            ]
            program.outputs = [*outputs, *(inputs[at].held().value for at in updates)]
        except AlwaysRaises as error:
            raise placed(refusal("the function raises on every path"), raised_at(error)) from None
        except (LimitError, RecursionError) as error:
            problem = str(error) if isinstance(error, LimitError) else "the function calls itself without end"
            way_out = "A function that calls itself under a traced condition never stops being traced: write a loop."
            raise placed(LimitError(f"{problem}\n{way_out}"), raised_at(error)) from None
        except Exception as error:
            if any(error is raised for raised in trace.raised) and not trace.rolled:
                raise
            raise placed(error, _definition(function)) from error.__cause__
    is_plain = set(structure.children) <= {LEAF} and list(structure.keys) == [value.name for value in program.inputs]
    is_flat = result_structure == LEAF or (
        len(outputs) > 1 and result_structure == Structure("tuple", (LEAF,) * len(outputs))
    )
    program.signature = Signature(
        None if is_plain else structure, None if is_flat else result_structure, (), tuple(updates)
    )
    drop_bookkeeping(program, trace.bookkeeping)
    assign_names(program)
    return program


def _definition(function: Any) -> Location:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return source_location(code.co_filename, code.co_firstlineno) if code else here()


def add_input(trace: Trace, spec: Spec, name: str) -> Value:
    if name in [value.name for value in trace.builder.program.inputs]:
        raise ArgumentError(f"two inputs are named {name!r}")
    shape = [
        dims.symbol(f"{name}_{axis}" if size is None else size) if not isinstance(size, int) else size
        for axis, size in enumerate(spec.shape)
    ]
    trace.outer.reserve(name)
    return trace.builder.add_input(TensorType(spec.dtype, tuple(shape)), name)


def _make_inputs(trace: Trace, arguments: Mapping[str, Any]) -> tuple[Structure, list[Traced], list[Any]]:
    structures, inputs, passed = {}, [], []
    for name, argument in arguments.items():
        if isinstance(argument, Fixed):
            trace.outer.add(argument.value, name)
            passed.append(argument.value)
            continue
        structure, leaves = flatten(argument, lambda item: isinstance(item, Spec))
        traced = [_make_input(trace, leaf, path) for leaf, path in zip(leaves, structure.paths(name), strict=True)]
        is_renamed = isinstance(argument, Spec) and argument.name
        structures[argument.name if is_renamed else name] = structure
        inputs += traced
        passed.append(structure.build(iter(traced)))
        _protect(trace, passed[-1], name)
    return Structure("dict", tuple(structures.values()), tuple(structures)), inputs, passed


def _protect(trace: Trace, argument: Any, name: str) -> None:
    """The caller's lists and dicts cannot be changed: only arrays are copied back."""
    if not isinstance(argument, Traced):
        trace.outer.add(argument, name)


def _make_input(trace: Trace, example: Any, path: str) -> Traced:
    if not isinstance(example, (Spec, np.ndarray, *NUMBERS)):
        raise ArgumentTypeError(f"`{path}` should be a pirx.Spec, an array or a number, not a {type(example).__name__}")
    spec = example if isinstance(example, Spec) else Spec(np.shape(example), type_of(np.asarray(example)).dtype)
    value = add_input(trace, spec, spec.name or path)
    value.needs_gradient = spec.dtype.kind == "f"
    tensor = Tensor(value, weak=type(example) in (bool, int, float))
    traced = Traced.array(tensor) if spec.shape or isinstance(example, np.ndarray) else Traced(tensor)
    traced.take_name(value.name)
    traced.is_contiguous = False  # the caller may pass any strides
    return traced
