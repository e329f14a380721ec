"""How a transform of a function is called from plain Python.

One that gives a function dispatches as `jit` does. `jvp` and `vjp` trace on each call, so that nothing is stale,
and compile only a program that they have not seen lately.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from pirx.api.tracing import compile_for, trace
from pirx.errors import ArgumentTypeError, TraceError, UnsupportedError
from pirx.ir import Program, Structure, TensorType
from pirx.ir.structure import flatten
from pirx.ir.types import Array
from pirx.ops.tensor import Tensor, as_tensor
from pirx.passes.inlining import with_parameters_as_inputs
from pirx.runtime import Session, as_primitives
from pirx.tracing import Spec
from pirx.tracing.core.trace import active_trace, call
from pirx.tracing.dispatch import Dispatcher
from pirx.tracing.environment.sources import Pinned

Step = Callable[[Program], Program]
"""A transform with its options. Equal ones must do the same, since they are part of the cache's key."""
_KEPT_SESSIONS = 32


class Leaf(NamedTuple):
    """What a transform knows of an array or a number among the arguments."""

    type: TensorType
    weak: bool
    """Whether it is one of Python's own numbers."""

    def example(self) -> Any:
        sizes = cast(Sequence[int], self.type.shape)  # only traced code has other sizes
        return self.type.dtype.type().item() if self.weak else Spec(sizes, self.type.dtype)


@dataclass(frozen=True)
class Arguments:
    """The arguments of one call."""

    structure: Structure
    """The structure of the pair `(args, kwargs)`."""
    leaves: Sequence[Leaf]

    @classmethod
    def of_tensors(cls, structure: Structure, tensors: Sequence[Tensor]) -> Arguments:
        return cls(structure, [Leaf(tensor.type, tensor.weak) for tensor in tensors])

    @classmethod
    def with_values(cls, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Arguments, list[Any]]:
        """For a call from plain Python."""
        if active_trace() is not None:
            raise TraceError("`jvp` and `vjp` cannot be called from traced code whose source pirx does not have")
        structure, values = flatten((tuple(args), dict(kwargs)))
        for value in values:
            if not isinstance(value, np.ndarray | np.generic | int | float | complex):
                raise ArgumentTypeError(
                    f"an argument holds a {type(value).__name__}: pass arrays and numbers, and close over all else. "
                    "To train a Layer, give `pirx.grad` its traced program."
                )
        return cls.of_tensors(structure, list(map(as_tensor, values))), values

    @property
    def positional(self) -> tuple[Structure, ...]:
        return self.structure.children[0].children

    def positions(self, argument: int) -> range:
        """Which of the leaves belong to one positional argument."""
        first = sum(structure.leaf_count for structure in self.positional[:argument])
        return range(first, first + self.positional[argument].leaf_count)


class Transform(Protocol):
    def __call__(self, arguments: Arguments, /) -> tuple[Arguments, Step]:
        """The arguments to trace the function with, and what then to do to its program."""


class Transformed:
    """What `grad`, `vmap` and their kin make of a function. Each of them takes one in turn."""

    def __init__(self, function: Callable[..., Any], transform: Transform) -> None:
        if not callable(function):
            raise ArgumentTypeError(f"expected a function to transform, not a {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self.function, self.transform, self.key = function, transform, repr(transform)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if active_trace() is not None:
            return call(self, *args, **kwargs)
        return _dispatcher(Pinned(self.function), self.key, _Unkeyed(self))(*args, **kwargs)


@dataclass(frozen=True)
class _Unkeyed:
    item: Transformed = field(compare=False)


@functools.lru_cache(_KEPT_SESSIONS)
def _dispatcher(function: Pinned, key: str, transformed: _Unkeyed) -> Dispatcher:
    """Shared, so that `grad(f)(x)` in a loop traces once. What cannot be captured is an error."""
    return Dispatcher(transformed.item, (), functools.partial(compile_for, "auto"), falls_back=False, is_method=False)


@dataclass(frozen=True)
class Staged:
    """A traced function, and the steps from its program to the one that is wanted."""

    traced: Program = field(compare=False)
    """It takes the leaves of the arguments, and then `hidden`."""
    hidden: Sequence[Array] = field(compare=False)
    """The outer arrays that the function reads."""
    key: tuple[Any, ...]
    steps: tuple[Step, ...] = ()

    def then(self, step: Step) -> Staged:
        return Staged(self.traced, self.hidden, self.key, (*self.steps, step))

    def run(self, leaves: Sequence[Any], *added: Any) -> Any:
        """`added` are the arguments that the steps have added."""
        return _session(Staged(self.traced, (), self.key, self.steps)).run(*leaves, *self.hidden, *added)


def stage(function: Callable[..., Any], arguments: Arguments) -> Staged:
    if isinstance(function, Transformed):
        inner, step = function.transform(arguments)
        return stage(function.function, inner).then(step)
    args, kwargs = arguments.structure.build(leaf.example() for leaf in arguments.leaves)
    program = as_primitives(trace(function, *args, **kwargs))
    if program.signature.updates:
        name = program.inputs[program.signature.updates[0]].name
        raise UnsupportedError(f"a function that writes to `{name}` cannot be transformed: write to a copy")
    traced = with_parameters_as_inputs(program)
    return Staged(traced, list(program.parameters.values()), (str(traced), traced.signature))


@functools.lru_cache(_KEPT_SESSIONS)
def _session(staged: Staged) -> Session:
    return Session(functools.reduce(lambda program, step: step(program), staged.steps, staged.traced))
