"""`cond` and `while_loop`: control flow as functions, for the static-graph builder and for code with no source."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pirx.errors import ArgumentError, ArgumentTypeError, PirxWarning
from pirx.ir import dims
from pirx.ops import basic
from pirx.ops.interpreter import truth
from pirx.ops.tensor import Tensor
from pirx.tracing.core.containers import reachable
from pirx.tracing.core.markers import Conflict
from pirx.tracing.core.trace import active_trace, call, new
from pirx.tracing.environment.reads import environment
from pirx.tracing.flow.regions import trace_choice, trace_loop
from pirx.tracing.values.lifting import is_traced, present, to_tensor
from pirx.tracing.values.slots import Variable


def _predicate(test: Any) -> Tensor:
    tensor = basic.cast(to_tensor(test), bool)
    if dims.equal(tensor.type.size, 1) is False:
        message = f"a condition has shape {list(tensor.dims)}, so running it will fail: use .all(), .any() or np.where"
        warnings.warn(message, PirxWarning, stacklevel=3)
    return tensor


def call_method(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a bound method. While a program is built, it is converted, and its object's arrays are parameters."""
    trace = active_trace()
    if trace is None:
        return method(*args, **kwargs)
    if trace.plan is None:  # a trace has found them already
        environment().pin(method)
    return call(method, *args, **kwargs)


def _joined(result: Any) -> Any:
    for item in reachable(result, into_objects=False):
        if isinstance(item, Conflict):
            item.refuse()
    return result


def _require_functions(**functions: Any) -> None:
    for name, function in functions.items():
        if not callable(function):
            raise ArgumentTypeError(f"`{name}` should be a function, not a {type(function).__name__}")


def cond(pred: Any, true_fn: Callable[[], Any], false_fn: Callable[[], Any] | None = None) -> Any:
    """What `true_fn()` returns if `pred` holds, and else what `false_fn()` does. Both give the same structure."""
    otherwise = (lambda: None) if false_fn is None else false_fn
    _require_functions(true_fn=true_fn, false_fn=otherwise)
    if active_trace() is None:
        return true_fn() if truth(np.asarray(pred)) else otherwise()
    if not is_traced(pred):
        return call(true_fn if truth(np.asarray(pred)) else otherwise)
    return _joined(trace_choice(_predicate(pred), lambda: call(true_fn), lambda: call(otherwise)))


def _as_list(result: Any, count: int) -> list[Any]:
    values = list(result) if isinstance(result, tuple | list) else [result]
    if len(values) != count:
        raise ArgumentError(f"`body_fn` should return {count} values, as in `loop_vars`, but it returns {len(values)}")
    return values


def while_loop(cond_fn: Callable[..., Any], body_fn: Callable[..., Any], loop_vars: Sequence[Any]) -> list[Any]:
    """While `cond_fn(*loop_vars)` holds, `loop_vars = body_fn(*loop_vars)`. Returns their last values."""
    if not isinstance(loop_vars, tuple | list):
        raise ArgumentTypeError(f"`loop_vars` should be a list or a tuple, not a {type(loop_vars).__name__}")
    _require_functions(cond_fn=cond_fn, body_fn=body_fn)
    values = list(loop_vars)
    if active_trace() is None:
        while truth(np.asarray(cond_fn(*values))):
            values = _as_list(body_fn(*values), len(values))
        return values
    code = getattr(body_fn, "__code__", None)
    names = [*(code.co_varnames[: code.co_argcount] if code else ()), *[".carried"] * len(values)]
    variables = [Variable(name) for name in names[: len(values)]]

    def store(items: Sequence[Any]) -> Tensor:
        for variable, item in zip(variables, items, strict=True):
            variable.set(item)
        return _predicate(call(cond_fn, *items))

    def read() -> list[Any]:
        return [present(variable.get()) for variable in variables]

    trace_loop(store(values), lambda: store(_as_list(call(body_fn, *read()), len(values))), [], carried=variables)
    result: list[Any] = new(_joined(read()))
    return result
