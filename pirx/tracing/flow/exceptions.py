"""`raise`, `try` and `with`. Code that would catch a fault is refused, unless `attempts` makes a branch of it."""

from __future__ import annotations

import builtins
import contextlib
import os
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from types import TracebackType
from typing import Any

import numpy as np

from pirx.errors import PirxError
from pirx.ir import Effect, Operation, rule_of
from pirx.ir.registry import CONTROL_OPS, lookup
from pirx.tracing.core.containers import reachable
from pirx.tracing.core.locations import is_pirx_file, is_user_file, quoted
from pirx.tracing.core.refusals import AlwaysRaises, Restart, refusal
from pirx.tracing.core.trace import call, current
from pirx.tracing.flow.control import decided, truth
from pirx.tracing.flow.methods import user_method
from pirx.tracing.values.lifting import present

_TRACERS_OWN = (PirxError, Restart, AlwaysRaises, RecursionError)
#: The folders whose code follows Python's semantics, and so raises what Python would.
_RAISE_AS_PYTHON = ("flow", "environment", "prelude")


def raising(error: Any) -> Any:
    """Note that the user's code means to raise `error`. Under a traced condition, it becomes a run-time check."""
    error = call(error) if isinstance(error, type) else error
    current().raised.append(error)
    return error


def natively(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """For a model that runs the real function, whose errors the user's code may therefore catch."""
    return function(*args, **kwargs)


def is_tracers_own(error: BaseException | None) -> bool:
    """Whether Python might not have raised `error`, so that no handler of the user's may see it.

    Besides a refusal, that is whatever a composite or a model raises on arguments that it was not written for.
    """
    if error is None or any(error is raised for raised in current().raised):
        return False
    if isinstance(error, _TRACERS_OWN):
        return True
    if isinstance(error, StopIteration) or not isinstance(error, Exception):
        return False
    paths = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)]
    origin = next((path for path in reversed(paths) if is_pirx_file(path) or is_user_file(path)), "")
    return is_pirx_file(origin) and os.path.basename(os.path.dirname(origin)) not in _RAISE_AS_PYTHON


def caught() -> None:
    """The first statement of each `except`, so that it cannot swallow a refusal."""
    error = sys.exception()
    if error is not None and is_tracers_own(error):
        raise error


def faults_of(op: Operation) -> list[str]:
    if op.name in ("call", "callback"):
        return ["Exception"]
    if op.name in CONTROL_OPS or op.name.startswith("checked_") or not op.operands:
        return []
    if op.name == "check":
        return [op.attrs["error"]]
    from_data = ["IndexError"] * (lookup(op.name).effect is Effect.MAY_FAULT)
    return [*from_data, *(guard.error for guard in rule_of(op).guards)]


def class_of_fault(kind: str) -> Any:
    return np.linalg.LinAlgError if kind == "LinAlgError" else getattr(builtins, kind)


def _caught(kind: type, classes: Any) -> list[type]:
    """A library's call may raise anything, so a handler of any subclass counts."""
    if kind is not Exception or issubclass(kind, classes):
        return [kind] * issubclass(kind, classes)
    return [cls for cls in reachable(classes, into_objects=False) if isinstance(cls, type) and issubclass(cls, kind)]


@contextlib.contextmanager
def catching(classes: Callable[[], Any], is_lenient: bool = False) -> Iterator[None]:
    """Refuse a fault of `classes`. With `is_lenient`, one that no `raise` asks for is left for `jit` to handle."""
    trace = current()
    checked = len(trace.builder.log)

    def check() -> None:
        nonlocal checked
        ops, checked = trace.builder.log[checked:], len(trace.builder.log)
        for op in ops:
            is_callback = op.name == "callback"  # `jit` cannot run it again to see what Python would catch
            if not (op.operands or is_callback) or op in trace.accounted_for:  # a discarded op has no operands
                continue
            is_raise, plan = op in trace.raised_by, trace.plan
            if is_lenient and not is_callback and (not is_raise or (plan and plan.may_leave_raises)):
                continue
            kinds = [trace.raised_by[op]] if is_raise else map(class_of_fault, faults_of(op))
            if kind := next((found for kind in kinds for found in _caught(kind, classes())), None):
                if plan and is_lenient and is_raise:
                    plan.has_refused_a_try = True
                raise refusal(
                    f"whether this `try` catches a {kind.__name__} depends on the inputs\n"
                    f"  {quoted(op.location)}    may raise it",
                    "A program catches a fault only outside inner branches and loops. Test for the case with an `if`.",
                )

    trace.handlers.append(check)
    try:
        yield
    except Exception as error:
        if not is_tracers_own(error):  # a fault might have come first
            check()
        raise
    finally:
        trace.handlers.remove(check)
    check()


class _Managed:
    def __init__(self, manager: Any) -> None:
        self.manager = manager

    def _call(self, name: str, *args: Any) -> Any:
        method = user_method(self.manager, name)
        return call(method, self.manager, *args) if method else call(getattr(self.manager, name), *args)

    def __enter__(self) -> Any:
        return self._call("__enter__")

    def __exit__(self, kind: type | None, error: BaseException | None, frames: TracebackType | None) -> bool:
        if is_tracers_own(error):
            return False  # the attempt is over, and tracing has no effects to undo
        is_handled = self._call("__exit__", kind, error, frames)
        return error is not None and decided(truth(is_handled))


#: These change only how NumPy and Python warn while the function is traced, and put that back.
SCOPED = (np.errstate, warnings.catch_warnings)


@contextlib.contextmanager
def managed(manager: Any) -> Iterator[Any]:
    manager = present(manager)
    suppressed = call(getattr, manager, "_exceptions") if isinstance(manager, contextlib.suppress) else ()
    with manager if isinstance(manager, SCOPED) else _Managed(manager) as entered, catching(lambda: suppressed):
        current().managers.append(manager)
        try:
            yield entered
        finally:
            current().managers.pop()
