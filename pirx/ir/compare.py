"""Structural equality of programs."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest

from pirx.ir import dims
from pirx.ir.attributes import attribute_key
from pirx.ir.core import ABSENT, Block, Operation, Value
from pirx.ir.naming import unique_names
from pirx.ir.printer import format_op_line
from pirx.ir.program import Program
from pirx.ir.types import same_kind, shape_of


def first_difference(a: Program, b: Program, exact: bool = False) -> str | None:
    """Where two programs first differ, or None.

    The names of inner values and of sizes, locations, gradient marks and metadata count only if `exact`.
    """
    return _Comparer(a, b, exact).compare()


class _Comparer:
    def __init__(self, a: Program, b: Program, exact: bool) -> None:
        self.a, self.b, self.exact = a, b, exact
        self.names = unique_names(a), unique_names(b)
        self.partner: dict[Value, Value] = {ABSENT: ABSENT}
        self.renamed: dict[str, dims.Dim] = {}
        self.taken: set[dims.Dim] = set()

    def compare(self) -> str | None:
        a, b = self.a, self.b
        if [value.name for value in a.inputs] != [value.name for value in b.inputs] or self.pair(a.inputs, b.inputs):
            return f"the inputs differ: {a.inputs} and {b.inputs}"
        if difference := self.compare_blocks(a.global_block(), b.global_block(), ""):
            return difference
        if [self.partner.get(value) for value in a.outputs] != b.outputs:
            return f"the outputs differ: {a.outputs} and {b.outputs}"
        if a.signature != b.signature:
            return f"the signatures differ: {a.signature} and {b.signature}"
        for name in a.parameters | b.parameters:
            if attribute_key(a.parameters.get(name)) != attribute_key(b.parameters.get(name)):
                return f"parameter {name!r} differs"
        if self.exact and (a.trainable, attribute_key(a.metadata)) != (b.trainable, attribute_key(b.metadata)):
            return "the metadata or `trainable` differ"
        return None

    def pair(self, left: Sequence[Value], right: Sequence[Value]) -> str | None:
        """Match up newly defined values, and say what differs between them."""
        if len(left) != len(right):
            return "number of values"
        for x, y in zip(left, right, strict=True):
            self.partner[x] = y
            if not same_kind(x.type, y.type) or not all(map(self.same_dim, shape_of(x.type), shape_of(y.type))):
                return "types"
            if self.exact and (self.names[0][x], x.type) != (self.names[1][y], y.type):
                return "names"
            if self.exact and x.needs_gradient != y.needs_gradient:
                return "stop_gradient marks"
        return None

    def same_dim(self, x: dims.Dim, y: dims.Dim) -> bool:
        name = dims.symbol_name(x)
        if name is not None and name not in self.renamed:
            if dims.symbol_name(y) is None or y in self.taken:
                return False
            self.renamed[name] = y
            self.taken.add(y)
        return x == y if self.exact else bool(dims.equal(dims.substitute(x, self.renamed), y))

    def compare_heads(self, x: Operation, y: Operation) -> str | None:
        aspects = {
            "kind": x.name == y.name and len(x.regions) == len(y.regions),
            "operands": tuple(self.partner.get(value) for value in x.operands) == y.operands,
            "attributes": attribute_key(x.attrs) == attribute_key(y.attrs),
            "locations": not self.exact or str(x.location) == str(y.location),
        }
        return next((aspect for aspect, same in aspects.items() if not same), None)

    def compare_blocks(self, left: Block, right: Block, path: str) -> str | None:
        for index, (x, y) in enumerate(zip_longest(left.ops, right.ops)):
            aspect = "presence" if x is None or y is None else self.compare_heads(x, y)
            for number, (p, q) in enumerate(() if aspect else zip(x.blocks(), y.blocks(), strict=True)):
                aspect = aspect or self.pair(p.args, q.args)
                if not aspect and (
                    inner := self.compare_blocks(p, q, f"{path}{index} ({x.name}), region {number}, op ")
                ):
                    return inner
            if aspect := aspect or self.pair(x.results, y.results):
                lines = (format_op_line(op, n) if op else "(no op)" for op, n in zip((x, y), self.names, strict=True))
                return f"op {path}{index} differs in its {aspect}:\n  " + "\n  ".join(lines)
        return None
