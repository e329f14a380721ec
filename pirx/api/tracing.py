"""`trace` and `jit`."""

from __future__ import annotations

import functools
import inspect
import sys
import threading
import warnings
import weakref
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, overload

import numpy as np

from pirx import flags
from pirx.errors import ArgumentError, ArgumentTypeError, PirxError, PirxWarning
from pirx.ir import Program
from pirx.ir.source_digests import record_sources
from pirx.ir.structure import flatten
from pirx.runtime import Session
from pirx.runtime.session import Backend
from pirx.tracing import Fixed, Spec, capture, runtime
from pirx.tracing.lifting import NUMBERS
from pirx.tracing.state import active_trace
from pirx.tracing.watch import Watch

_MANY_RETRACES = 8


def trace(fn: Callable[..., Any], /, *specs: Any, **named_specs: Any) -> Any:
    """The program that `fn` computes for every input that `specs` allow.

    An argument is a `Spec`, an example array or number, or a tuple, list, dict, named tuple or dataclass of those.
    Strings and None are passed as they are. With `enable_pir_api` off, the result is a `LegacyProgram`.
    """
    program = record_sources(capture(fn, specs, named_specs))
    if flags.setting("enable_pir_api").value:
        return program
    from pirx.legacy import from_pir

    return from_pir(program)


@dataclass
class _Traces:
    sessions: dict[Hashable, tuple[Program, Session, Watch]] = field(default_factory=dict)
    retraced: int = 0
    latest: Program | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class Jitted:
    """A function that is traced on its first call with each mix of dtypes and ranks, and then runs natively."""

    def __init__(self, function: Callable[..., Any], static: Collection[str], backend: Backend) -> None:
        if not callable(function):
            raise ArgumentTypeError(f"expected a function to compile, not a {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self._function, self._static, self._backend = function, frozenset(static), backend
        self._signature = inspect.signature(getattr(function, "forward", function))
        if unknown := self._static - self._signature.parameters.keys():
            raise ArgumentError(f"`static` names {sorted(unknown)}, but the parameters are {self._signature}")
        self._traces = _Traces()
        self._by_instance: dict[int, tuple[_Traces, Any]] = {}

    @property
    def program(self) -> Program | None:
        """The trace that the latest call used."""
        return self._traces.latest

    def __get__(self, instance: Any, owner: type | None = None) -> Jitted:
        """As a method, it is traced for each instance, whose arrays become the parameters."""
        if instance is None:
            return self
        if id(instance) not in self._by_instance:
            can_forget = hasattr(instance, "__weakref__")  # any other is kept alive, so that its id stays its own
            self._by_instance[id(instance)] = _Traces(), None if can_forget else instance
            if can_forget:
                weakref.finalize(instance, self._by_instance.pop, id(instance), None)
        bound = Jitted(self._function.__get__(instance, owner), self._static, self._backend)
        bound._traces = self._by_instance[id(instance)][0]
        return bound

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        is_decorator = getattr(sys.modules.get(self.__module__), name, None) is self
        return name if is_decorator else (Jitted, (self._function, self._static, self._backend))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if active_trace() is not None:
            return runtime.call(self._function, *args, **kwargs)
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise ArgumentTypeError(f"{getattr(self, '__name__', 'the function')}{self._signature}: {error}") from None
        bound.apply_defaults()
        positional = [name for name, p in self._signature.parameters.items() if p.kind <= p.POSITIONAL_OR_KEYWORD]
        names = [*positional, *(f"args{number}" for number in range(len(bound.args) - len(positional))), *bound.kwargs]
        arguments = dict(zip(names, [*bound.args, *bound.kwargs.values()], strict=True))
        kinds = {name: self._kind(name, value) for name, value in arguments.items()}
        inputs = {name: value for name, value in arguments.items() if kinds[name][0] == "input"}
        traces, key = self._traces, tuple(kinds.items())
        changed = traces.sessions[key][2].changed() if key in traces.sessions else None
        if changed or key not in traces.sessions:
            with traces.lock:
                watch = Watch()
                program = self._trace(arguments, inputs, len(bound.args), watch)
                traces.sessions[key] = program, Session(program, backend=self._backend), watch
                traces.retraced += bool(changed)
            if changed and traces.retraced == _MANY_RETRACES:
                message = f"the function is traced again each time that `{changed}` changes: pass it as an argument"
                warnings.warn(message, PirxWarning, stacklevel=2)
        traces.latest, session, _ = traces.sessions[key]
        return session.run(*inputs.values())

    def _kind(self, name: str, value: Any) -> tuple[Any, ...]:
        """What of this argument selects a trace."""
        if name in self._static or value is None or isinstance(value, str):
            if not isinstance(value, Hashable):
                raise ArgumentTypeError(
                    f"the static argument `{name}` should be hashable, not a {type(value).__name__}"
                )
            return "fixed", type(value), value, repr(value)
        structure, leaves = flatten(value)
        for leaf in leaves:
            if not isinstance(leaf, (np.ndarray, *NUMBERS)) or isinstance(leaf, np.matrix | np.ma.MaskedArray):
                if value is getattr(self._signature.parameters.get(name), "default", None):
                    return ("default",)
                way_out = "pass plain arrays and numbers, or name it in `static=`"
                raise ArgumentTypeError(f"`{name}` holds a {type(leaf).__name__}: {way_out}")
        return (
            "input",
            structure,
            *((type(leaf), getattr(leaf, "dtype", None), getattr(leaf, "ndim", 0)) for leaf in leaves),
        )

    def _trace(self, arguments: Mapping[str, Any], inputs: Collection[str], positional: int, watch: Watch) -> Program:
        specs = {}
        for name, value in arguments.items():
            structure, leaves = flatten(value if name in inputs else None)
            specs[name] = structure.build(map(_spec_like, leaves)) if name in inputs else Fixed(value)
        try:
            return capture(
                self._function, list(specs.values())[:positional], dict(list(specs.items())[positional:]), watch
            )
        except PirxError as error:
            if options := [name for name in inputs if type(arguments[name]) in (bool, int)]:
                error.args = (f"{error}\nNumbers are inputs. If one of {options} is an option, name it in `static=`.",)
            raise


def _spec_like(example: Any) -> Any:
    return Spec([None] * example.ndim, example.dtype) if np.ndim(example) else example


@overload
def jit(fn: Callable[..., Any], /, *, static: str | Collection[str] = (), backend: Backend = "auto") -> Jitted: ...
@overload
def jit(*, static: str | Collection[str] = (), backend: Backend = "auto") -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(fn: Any = None, /, *, static: str | Collection[str] = (), backend: Backend = "auto") -> Any:
    """A decorator: trace `fn` on its first call, with every size dynamic, and run it natively.

    Arrays and numbers are inputs. Strings, None and the arguments named in `static` are fixed, and select a trace.
    It is traced again when an outer variable, attribute or array that it has read has changed.
    """
    names = [static] if isinstance(static, str) else static
    return functools.partial(jit, static=names, backend=backend) if fn is None else Jitted(fn, names, backend)
