"""The integers of a loop's body as polynomials, which show when two indices are one, or can never be."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping

from pirx.ir import Block, Dim, Operation, Value, dims
from pirx.ir.types import INDEX

_ARITHMETIC: dict[str, Callable[[Dim, Dim], Dim]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
}
_MAX_WEIGHT = 16


def indices_of(op: Operation) -> tuple[Value, ...]:
    return op.operands[1 + (op.name == "scatter") :] if op.name in ("gather", "scatter") else ()


def is_one_element(op: Operation) -> bool:
    """Whether `op` reads or sets a single element."""
    indices = indices_of(op)
    is_plain = bool(indices) and op.attrs.get("mode", "set") == "set"
    return is_plain and [index.type for index in indices] == [INDEX] * op.operands[0].tensor_type.rank


class IndexForms:
    """A form holds modulo 2 ** 64. Its symbols stand for values, which may be negative, so it has no bounds."""

    def __init__(self, body: Block) -> None:
        self.inner = set(body.values())
        self._forms: dict[Value, Dim] = {}
        self._values: dict[str, Value] = {}
        for op in body.walk():
            if (combine := _ARITHMETIC.get(op.name.removeprefix("checked_"))) and op.result().type == INDEX:
                form = combine(*map(self.of, op.operands))
                if dims.weight(form) <= _MAX_WEIGHT:
                    self._forms[op.result()] = form

    def of(self, value: Value) -> Dim:
        if isinstance(value.known, int):
            return value.known
        if value not in self._forms:
            name = f"\x04{len(self._values)}"
            self._values[name], self._forms[value] = value, dims.symbol(name)
        return self._forms[value]

    def position(self, op: Operation) -> tuple[Dim, ...]:
        return tuple(map(self.of, indices_of(op)))

    def values_in(self, *forms: Dim) -> list[Value]:
        return [self._values[name] for name in dims.symbols(*forms)]

    def is_invariant(self, *forms: Dim) -> bool:
        return self.inner.isdisjoint(self.values_in(*forms))

    def replaced(self, form: Dim, values: Mapping[Value, Value]) -> Dim:
        names = {name: self._values[name] for name in dims.symbols(form)}
        return dims.substitute(form, {name: self.of(values.get(value, value)) for name, value in names.items()})

    def code(self, form: Dim, literal: Callable[[int], str], variable: Callable[[Value], str]) -> str:
        return dims.fold(
            form, literal, lambda name: variable(self._values[name]), lambda kind, a, b: f"px_{kind}_i64({a}, {b})"
        )
