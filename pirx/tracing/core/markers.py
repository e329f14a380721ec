"""What a variable can hold after paths join, other than a value."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from pirx.errors import TraceError
from pirx.ops.tensor import Tensor


class Marker:
    """Code that pirx did not convert must not mistake one of these for a value."""

    def refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TraceError("a value that differs from path to path reached code that pirx cannot follow")

    __bool__ = __array__ = __format__ = refuse

    def __eq__(self, other: object) -> bool:
        self.refuse()

    def for_numpy(self) -> Any:
        """What a composite is given in its place."""
        return self

    def attribute(self, name: str) -> Any:
        """One that its Python class has."""
        raise TraceError(f"`.{name}` is not supported on a {self.python_types[0].__name__} that depends on the inputs")

    @property
    def python_types(self) -> Sequence[type]:
        """The classes that this stands for, on one path or another."""
        self.refuse()


class StandIn(Marker):
    """Takes the place of a container. Its `__len__` is spelt `len_`, so that only the tracer calls it."""

    stands_for: type

    def refuse(self, *_: Any, **__: Any) -> NoReturn:
        kind = self.stands_for.__name__
        raise TraceError(
            f"this is not supported on a {kind} whose contents depend on the inputs\nLoop over it, or make it a list."
        )

    __bool__ = __array__ = __format__ = refuse

    @property
    def python_types(self) -> Sequence[type]:
        return [self.stands_for]


class _Constant(Marker):
    pass


UNBOUND = _Constant()
"""The content of an empty cell."""

UNUSED = _Constant()
"""Nothing reads this on the present path, so it joins with anything."""


@dataclass(frozen=True, eq=False)
class Conflict(Marker):
    """No one traced value stands for all paths. That is refused only if the variable is read."""

    message: str

    def refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TraceError(self.message)


@dataclass(frozen=True, eq=False)
class Maybe(Marker):
    """`value` where `is_set` holds, and elsewhere the constant `otherwise`, which may be `UNBOUND`."""

    is_set: Tensor
    value: Any
    otherwise: Any
    name: str


class ListContent(Marker):
    """The one real item of a list whose length is known only when the program runs."""


def is_growing(item: Any) -> bool:
    return type(item) is list and len(item) == 1 and isinstance(item[0], ListContent)
