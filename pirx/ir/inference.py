"""What a type rule sees and says.

A rule states each condition on sizes once. A condition that is proved costs nothing, one that is refuted is an error,
and any other becomes a `Guard` that every back end checks at run time.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from pirx.errors import OperandError
from pirx.ir import dims
from pirx.ir.dims import Dim
from pirx.ir.types import INDEX, SHORT_NAMES, DType, ListType, TensorType, Type

_KIND_NAMES = {"b": "bool", "i": "signed integer", "u": "unsigned integer", "f": "float", "c": "complex"}
ANY = "biufc"
"""Every kind of dtype, for an op that only moves elements about."""
_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{\}")


class Operand(Protocol):
    """What is known of an operand before it has a value. A `Value` is one."""

    @property
    def type(self) -> Type: ...
    @property
    def known(self) -> Dim | None: ...


class Fact(NamedTuple):
    type: Type
    known: Dim | None = None


class Comparison(NamedTuple):
    left: Dim
    relation: Literal["==", "<="]
    right: Dim

    def decide(self) -> bool | None:
        return (dims.equal if self.relation == "==" else dims.less_equal)(self.left, self.right)


class Guard(NamedTuple):
    """At run time, one of `options` must hold, or the op faults with `message` filled in from `values`."""

    options: tuple[Comparison, ...]
    error: str
    message: str
    values: tuple[Dim, ...]


def fill_message(message: str, values: Iterable[object]) -> str:
    """Put `values` in place of each `{}`. Doubled braces stand for single ones; nothing else is interpreted."""
    remaining = iter(values)
    return _PLACEHOLDER.sub(lambda found: str(next(remaining, "{}")) if found[0] == "{}" else found[0][0], message)


@dataclass
class Rule:
    """The state of one type rule's run, and its outcome."""

    operands: Sequence[Operand]
    types: Sequence[Type] = ()
    """The results. A size may be an expression over `dims.operand_symbol`s, or hold `DATA_DEPENDENT`."""
    known: Dim | None = None
    guards: list[Guard] = field(default_factory=list)
    failed: Guard | None = None
    """The first guard that can never hold. That is an error only where the op is sure to run."""

    def tensor(self, operand: Operand, kinds: str = "biuf") -> TensorType:
        """The type of an operand that must be a tensor with one of NumPy's dtype `kinds`."""
        type_ = operand.type
        if not isinstance(type_, TensorType):
            raise OperandError(f"expected a tensor, not {type_}")
        if type_.dtype.kind not in kinds:
            raise OperandError(f"expected a {' or '.join(_KIND_NAMES[kind] for kind in kinds)} tensor, not {type_}")
        return type_

    def items(self, operand: Operand) -> ListType:
        if not isinstance(operand.type, ListType):
            raise OperandError(f"expected a list, not {operand.type}")
        return operand.type

    def integer(self, operand: Operand) -> Dim:
        """The value of a size-like operand, which must be an `i64[]`."""
        if operand.type != INDEX:
            raise OperandError(f"a size or position should be {INDEX}, not {operand.type}")
        if operand.known is not None:
            return operand.known
        return dims.operand_symbol(next(index for index, other in enumerate(self.operands) if other is operand))

    def size(self, operand: Operand) -> Dim:
        """The value of an operand that must not be negative."""
        size = self.integer(operand)
        self.at_most(0, size, "negative size {}", size)
        return size

    def axis(self, axis: int, rank: int) -> int:
        if not 0 <= axis < rank:
            raise OperandError(f"axis {axis} is out of range for rank {rank}")
        return axis

    def axes(self, axes: Sequence[int], rank: int) -> Sequence[int]:
        if [self.axis(axis, rank) for axis in axes] != sorted(set(axes)):
            raise OperandError(f"axes {list(axes)} should be distinct and ascending")
        return axes

    def same_dtype(self, *types: TensorType | ListType) -> DType:
        for other in types[1:]:
            if other.dtype != types[0].dtype:
                raise OperandError(f"dtypes differ: {SHORT_NAMES[types[0].dtype]} and {SHORT_NAMES[other.dtype]}")
        return types[0].dtype

    def same_size(self, a: Dim, b: Dim, message: str = "sizes do not match: {} and {}") -> Dim:
        """Require `a == b`, and return the simpler one."""
        verdict = dims.equal(a, b)
        if verdict is False:
            raise SizeMismatchError(fill_message(message, (a, b)))
        if verdict is None:
            self.guards.append(Guard((Comparison(a, "==", b),), "ValueError", message, (a, b)))
        return b if isinstance(b, int) else a

    def same_shape(self, a: Sequence[Dim], b: Sequence[Dim]) -> tuple[Dim, ...]:
        if a == b:
            return tuple(a)
        if len(a) != len(b):
            raise OperandError(f"ranks differ: shapes {list(a)} and {list(b)}")
        return tuple(self.same_size(x, y) for x, y in zip(a, b, strict=True))

    def at_most(self, a: Dim, b: Dim, message: str, *values: Dim, error: str = "ValueError") -> None:
        self.require([Comparison(a, "<=", b)], message, *values, error=error)

    def require(self, options: Sequence[Comparison], message: str, *values: Dim, error: str = "ValueError") -> None:
        """Require at least one of `options`."""
        verdicts = [option.decide() for option in options]
        if True in verdicts:
            return
        undecided = tuple(option for option, verdict in zip(options, verdicts, strict=True) if verdict is None)
        self.guards.append(Guard(undecided, error, message, values))
        if not undecided and self.failed is None:
            self.failed = self.guards[-1]


class SizeMismatchError(OperandError):
    """Two sizes that must be equal are not."""


DATA_DEPENDENT: Any = dims.symbol("\x01data")
"""In a rule's result, a size that only running the op reveals."""


def is_expressible(dim: Dim) -> bool:
    """Whether a size from a rule can stand in a type, rather than needing a fresh symbol."""
    return all(name[0] > "\x01" for name in dims.symbols(dim))
