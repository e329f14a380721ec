"""What pirx knows about callables that it does not convert. It lists what is right, and the rest is not captured."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

DECLINED: Any = object()
"""What a model gives to pass the call on, to the next model or to the real function."""


class Model(NamedTuple):
    function: Callable[..., Any]
    samples: tuple[str, ...]
    folds: bool
    reads_contents: bool


class Family(NamedTuple):
    """As a target: every "method" of the instances of `cls`, or every "call" of one. The model is given that first."""

    kind: str
    cls: type | str


MODELS: dict[Hashable, Model] = {}
"""By the identity of a function, by the code that several closures share, or by `Family`.

What pirx does not import goes by its dotted name.
"""

PURE: set[str] = set()
"""Modules, classes and functions, by dotted name, whose result depends on their arguments alone."""


def model(target: Hashable, *samples: str, folds: bool = False, reads_contents: bool = True) -> Callable[[F], F]:
    """Register the function that runs in place of `target`. An argument that its signature lacks is refused.

    A sample is an expression that a test runs traced and plain, with `f` for the target: see `test_models.py`.
    With `folds`, the real function runs if every argument is plain. Whatever the containers among the arguments hold
    is guarded, unless `reads_contents` is off because the model looks into them only by other modelled calls.
    """

    def register(function: F) -> F:
        MODELS[target] = Model(function, samples, folds, reads_contents)
        return function

    return register


def pure(module: str, names: str = "") -> None:
    """Allow these `names` of `module`, or else all that it defines, to run while tracing, on plain values."""
    PURE.update([f"{module}.{name}" for name in names.split()] or [module])
