"""`trace` and `jit`."""

from __future__ import annotations

import copy
import functools
import inspect
import sys
import weakref
from collections.abc import Callable, Collection, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from pirx import flags
from pirx.api import (
    calling,  # noqa: F401  (it registers how traced code calls a Program)
    sent_source,
)
from pirx.errors import ArgumentError, ArgumentTypeError, UnsupportedError
from pirx.ir import Operation, Program
from pirx.ir.source_digests import record_sources
from pirx.ir.types import type_of
from pirx.passes.calls import as_snapshot
from pirx.runtime.session import Backend, Session, require_backend
from pirx.tracing import capture
from pirx.tracing.core.containers import name_of
from pirx.tracing.core.registry import Family, model
from pirx.tracing.core.trace import call
from pirx.tracing.dispatch import Dispatcher, Runners
from pirx.tracing.environment.inputs import Input
from pirx.tracing.environment.sources import plain_watcher

if TYPE_CHECKING:
    from pirx.inspector.explanation import Explanation


def plain_form(function: Any) -> Any:
    """A jitted method as the bound method behind it, so that its object's arrays get their own names."""
    return function.__wrapped__ if isinstance(function, _JittedMethod) else function


def static_names(function: Any) -> Collection[str]:
    """What `jit` was given as `static`, if `function` is jitted."""
    jitted = function.func if isinstance(function, _JittedMethod) else function
    return jitted._static if isinstance(jitted, Jitted) else ()


def trace(fn: Callable[..., Any], /, *specs: Any, **named_specs: Any) -> Any:
    """The program that `fn` computes for every input that `specs` allow.

    An argument is a `Spec`, an example array or number, or a tuple, list, dict, named tuple or dataclass of those.
    Strings and None are passed as they are. With `enable_pir_api` off, the result is a `LegacyProgram`.
    """
    program = record_sources(capture(plain_form(fn), specs, named_specs))
    if flags.setting("enable_pir_api").value:
        return program
    from pirx.legacy import from_pir

    return from_pir(program)


def compile_for(backend: Backend, program: Program, classes: Sequence[type], in_place: Program | None) -> Runners:
    from pirx.runtime.in_place import overwriter  # here, so that `trace` does not import the code generator
    from pirx.runtime.native import watcher

    session = Session(program, backend)
    is_native = session.backend == "native"
    overwrite = None if in_place is None else overwriter(in_place, is_native)
    return Runners(session._exact_entry(classes), session.run, watcher if is_native else plain_watcher, overwrite)


def _standalone(traced: Program, inputs: Sequence[Input], hidden: Sequence[Any], shown: Sequence[int]) -> Program:
    """`traced` with its `hidden` inputs built in: arrays as parameters, and numbers as constants.

    It keeps the outputs at `shown`.
    """
    program = copy.copy(traced)
    block, program.parameters = program.global_block(), {}
    program.outputs = [program.outputs[at] for at in shown]
    built_in = [value for value, entry in zip(block.args, inputs, strict=True) if entry.is_hidden]
    for value, given in reversed(list(zip(built_in, hidden, strict=True))):
        array = np.array(given, value.tensor_type.dtype, order="C")
        if isinstance(given, np.ndarray):
            program.parameters = {value.name: array} | program.parameters
            op = Operation(
                "parameter", (), [type_of(array)], {"name": value.name, "dtype": array.dtype, "shape": array.shape}
            )
        else:
            op = Operation("constant", (), [type_of(array)], {"value": array})
        op.result().name, op.result().needs_gradient = value.name, value.needs_gradient
        value.replace_uses(block.insert(op, next(iter(block.ops), None)).result())
    block.args = block.args[: len(block.args) - len(built_in)]
    return as_snapshot(program)


class Jitted(Dispatcher):
    """A function that is traced on its first call with each mix of dtypes and ranks, and then runs natively."""

    def __init__(
        self, function: Callable[..., Any], static: Collection[str], backend: Backend, is_method: bool = False
    ) -> None:
        if not callable(function):
            raise ArgumentTypeError(f"expected a function to compile, not a {type(function).__name__}")
        require_backend(backend)
        functools.update_wrapper(self, function, updated=())
        if static and (
            unknown := set(static)
            - (signature := inspect.signature(getattr(function, "forward", function))).parameters.keys()
        ):
            raise ArgumentError(f"`static` names {sorted(unknown)}, but the parameters are {signature}")
        super().__init__(
            function, frozenset(static), functools.partial(compile_for, backend), backend == "auto", is_method
        )
        self._options = static, backend
        self._as_method = self if is_method else Jitted(function, static, backend, is_method=True)
        self._shown: weakref.WeakValueDictionary[int, Program] = weakref.WeakValueDictionary()

    @property
    def program(self) -> Program | None:
        """The trace that the latest call used."""
        return self._program_at(0)

    def _program_at(self, key: int) -> Program | None:
        if not self.latest(key):
            if any(trace.is_stateful for trace in self._traces):
                raise UnsupportedError(
                    "this function changes objects outside itself: `pirx.trace` gives a program with state"
                )
            return None
        trace, *hidden = self.latest(key)
        program: Program = _standalone(trace.program, trace.inputs, hidden, trace.shown)
        shown = self._shown.get(id(trace))
        if (
            shown is not None
            and shown.structurally_equal(program)
            and all(shown.parameters[name].tobytes() == array.tobytes() for name, array in program.parameters.items())
        ):
            return shown
        self._shown[id(trace)] = program
        return program

    def explain(self) -> Explanation:
        """Each trace and what caused it, each fallback, and how the loops and library calls run."""
        from pirx.inspector.explanation import Explanation, variant_of

        both, backend = dict.fromkeys([self, self._as_method]), self._options[1]
        traces = (trace for dispatcher in both for trace in dispatcher._traces)
        variants = [variant_of(trace.program, trace.cause, trace.fallback, backend != "numpy") for trace in traces]
        reruns = [fault for dispatcher in both for fault in dispatcher.reruns.values()]
        return Explanation(name_of(self.function), backend, variants, reruns)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        """As a method, one trace serves every object of a class, whose arrays are read at each call."""
        return self if instance is None else _JittedMethod(self._as_method, instance)

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        is_decorator = getattr(sys.modules.get(self.__module__), name, None) is self
        if not is_decorator:
            return _arrived, (self.function, sent_source.texts_of(self.function), *self._options)
        if self.__module__ != "__main__" or not isinstance(self.function, FunctionType):
            return name
        # `pickle` finds the function by this name. Others, whose workers have no such script, send its code.
        self.function.__qualname__ = f"{name}.function"
        return _rejoined, (self.function, name, sent_source.texts_of(self.function), *self._options)


def _arrived(function: Any, texts: sent_source.Texts, static: Collection[str], backend: Backend) -> Jitted:
    sent_source.restore(function, texts)
    return Jitted(function, static, backend)


def _rejoined(function: FunctionType, name: str, *others: Any) -> Jitted:
    known = getattr(sys.modules.get(function.__module__), name, None)
    return known if isinstance(known, Jitted) and known.function is function else _arrived(function, *others)


class _JittedMethod(functools.partial[Any]):
    """A `partial`, since that is made and called without running Python."""

    __slots__ = ()
    func: Any

    @property
    def program(self) -> Program | None:
        return Jitted._program_at(self.func, id(self.args[0]))

    def explain(self) -> Explanation:
        return Jitted.explain(self.func)

    @property
    def __wrapped__(self) -> Any:
        return self.func.function.__get__(self.args[0])

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __reduce__(self) -> Any:
        return Jitted, (self.__wrapped__, *self.func._options)


@model(Family("call", Jitted), "jitted(x)", reads_contents=False)
def _inline(jitted: Jitted, /, *args: Any, **kwargs: Any) -> Any:
    return call(call(getattr, jitted, "function"), *args, **kwargs)


@overload
def jit(fn: Callable[..., Any], /, *, static: str | Collection[str] = (), backend: Backend = "auto") -> Jitted: ...
@overload
def jit(*, static: str | Collection[str] = (), backend: Backend = "auto") -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(fn: Any = None, /, *, static: str | Collection[str] = (), backend: Backend = "auto") -> Any:
    """A decorator: trace `fn` on its first call, with every size dynamic, and run it natively.

    Arrays and numbers are inputs. Strings, None and the arguments named in `static` are fixed, and select a trace.
    Each call gives what plain Python would. What cannot be captured runs as Python after a warning, or with a named
    `backend` raises.
    """
    names = [static] if isinstance(static, str) else static
    return functools.partial(jit, static=names, backend=backend) if fn is None else Jitted(fn, names, backend)
