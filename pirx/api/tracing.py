"""`trace` and `jit`."""

from __future__ import annotations

import functools
import inspect
import sys
import threading
from collections.abc import Callable, Collection, Hashable
from typing import Any, overload

import numpy as np

from pirx import flags
from pirx.errors import ArgumentError, ArgumentTypeError
from pirx.ir import Program
from pirx.ir.structure import flatten
from pirx.runtime import Session
from pirx.runtime.session import Backend
from pirx.tracing import Fixed, Spec, capture, runtime
from pirx.tracing.lifting import NUMBERS
from pirx.tracing.state import active_trace


def trace(fn: Callable[..., Any], /, *specs: Any, **named_specs: Any) -> Any:
    """The program that `fn` computes for every input that `specs` allow.

    An argument is a `Spec`, an example array or number, or a tuple, list, dict, named tuple or dataclass of those.
    Strings and None are passed as they are. With `enable_pir_api` off, the result is a `LegacyProgram`.
    """
    program = capture(fn, specs, named_specs)
    if flags.setting("enable_pir_api").value:
        return program
    from pirx.legacy import from_pir

    return from_pir(program)


class Jitted:
    """A function that is traced on its first call with each mix of dtypes and ranks, and then runs natively."""

    def __init__(self, function: Callable[..., Any], static: Collection[str], backend: Backend) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._static, self._backend = function, frozenset(static), backend
        self._signature = inspect.signature(getattr(function, "forward", function))
        if unknown := self._static - self._signature.parameters.keys():
            raise ArgumentError(f"`static` names {sorted(unknown)}, but the parameters are {self._signature}")
        self._sessions: dict[Hashable, tuple[Program, Session]] = {}
        self._bound_name = ""
        self._lock = threading.Lock()
        self.program: Program | None = None
        """The trace that the latest call used."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._bound_name = name

    def __get__(self, instance: Any, owner: type | None = None) -> Jitted:
        """As a method, it is traced for each instance, whose arrays become the parameters."""
        if instance is None:
            return self
        bound = Jitted(self._function.__get__(instance, owner), self._static, self._backend)
        getattr(instance, "__dict__", {})[self._bound_name or self._function.__name__] = bound
        return bound

    def __reduce__(self) -> Any:
        is_decorator = getattr(sys.modules.get(self.__module__), getattr(self, "__qualname__", ""), None) is self
        return self.__qualname__ if is_decorator else (Jitted, (self._function, self._static, self._backend))  # type: ignore[attr-defined]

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
        described = {name: self._describe(name, value) for name, value in arguments.items()}
        key = tuple((name, kind) for name, (kind, _) in described.items())
        if key not in self._sessions:
            with self._lock:
                specs = [spec() for _, spec in described.values()]
                count = len(bound.args)
                program = capture(self._function, specs[:count], dict(zip(names[count:], specs[count:], strict=True)))
                self._sessions[key] = program, Session(program, backend=self._backend)
        self.program, session = self._sessions[key]
        return session.run(*(arguments[name] for name, (kind, _) in described.items() if kind[0] != "fixed"))

    def _describe(self, name: str, value: Any) -> tuple[tuple[Any, ...], Callable[[], Any]]:
        """What selects a trace for this argument, and how to make its specs."""
        if name in self._static or value is None or isinstance(value, str):
            if not isinstance(value, Hashable):
                raise ArgumentTypeError(
                    f"the static argument `{name}` should be hashable, not a {type(value).__name__}"
                )
            return ("fixed", type(value), value, repr(value)), lambda: Fixed(value)
        structure, leaves = flatten(value)
        for leaf in leaves:
            if not isinstance(leaf, (np.ndarray, *NUMBERS)):
                raise ArgumentTypeError(
                    f"`{name}` holds a {type(leaf).__name__}: pass arrays and numbers, or name it in `static=`"
                )
        kinds = tuple((type(leaf), getattr(leaf, "dtype", None), getattr(leaf, "ndim", 0)) for leaf in leaves)
        return ("input", structure, kinds), lambda: structure.build(map(_spec_like, leaves))


def _spec_like(example: Any) -> Any:
    return Spec([None] * example.ndim, example.dtype) if np.ndim(example) else example


@overload
def jit(fn: Callable[..., Any], /, *, static: str | Collection[str] = (), backend: Backend = "auto") -> Jitted: ...
@overload
def jit(*, static: str | Collection[str] = (), backend: Backend = "auto") -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(fn: Any = None, /, *, static: str | Collection[str] = (), backend: Backend = "auto") -> Any:
    """A decorator: trace `fn` on its first call, with every size dynamic, and run it natively.

    Arrays and numbers are inputs. Strings, None and the arguments named in `static` are fixed, and select a trace.
    """
    names = [static] if isinstance(static, str) else static
    return functools.partial(jit, static=names, backend=backend) if fn is None else Jitted(fn, names, backend)
