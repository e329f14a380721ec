"""Moves the checks of an innermost scalar loop ahead of it.

Before the loop, C works out the range of each integer that is a sum or a product of the loop's counters and of outer
values. If no checked operation can overflow and every such index is in bounds, a copy of the loop with none of those
checks runs. Otherwise the loop runs as it was written, and faults where it should.
"""

from __future__ import annotations

from pirx.ir import Operation, Value, dims
from pirx.ir.types import BOOL, INDEX
from pirx.native.generator import Generator
from pirx.native.scalars import ELEMENTWISE

_ARITHMETIC = ("add", "subtract", "multiply")
_MAX_OPS = 400
_MAX_UNPOLLED_TURNS = 1 << 26


def _indices(op: Operation) -> tuple[Value, ...]:
    return op.operands[1 + (op.name == "scatter") :] if op.name in ("gather", "scatter") else ()


def _is_scalar_work(op: Operation) -> bool:
    if op.name in ELEMENTWISE or op.name.startswith("checked_"):
        return not op.result().tensor_type.rank
    if op.name in ("gather", "scatter"):
        return not any(index.tensor_type.rank for index in _indices(op))
    return op.name in ("if", "yield", "check", "constant", "dim")


class Ranges:
    """Writes the test. If `condition` holds, the checks in `needless` cannot fail, and `turns` bounds the loop."""

    def __init__(self, g: Generator, loop: Operation, carried: list[str]) -> None:
        self.g, self.writer, self.body = g, g.writer, loop.regions[0].block
        self.condition = self.writer.variable(BOOL, "1", is_constant=False).code
        self.needless: set[tuple[Operation, int]] = set()
        """An op, with the axis of one of its indices or else 0."""
        self.turns = ""
        self._ranges: dict[Value, str] = {}
        self._find_counters(self.body.yielded[0], carried)
        for op in self.body.ops:  # not those inside an `if`, which often guards what would be out of range
            self._visit(op)

    @staticmethod
    def suits(loop: Operation) -> bool:
        ops = list(loop.regions[0].block.walk())
        return len(ops) <= _MAX_OPS and all(map(_is_scalar_work, ops))

    def _define(self, value: Value, code: str) -> str:
        name = self._ranges[value] = self.writer.name("r")
        self.writer.line(f"const px_range {name} = {code};")
        return name

    def _range(self, value: Value) -> str | None:
        is_outer = value.block is not self.body or value in self.g.fixed
        if value not in self._ranges and value.type == INDEX and is_outer:
            code = self.g.scalar(value).code
            self._define(value, f"{{{code}, {code}}}")
        return self._ranges.get(value)

    def _find_counters(self, go: Value, carried: list[str]) -> None:
        """A counter goes up by a constant, and the loop goes on only while it is below an outer value."""
        tests = [go]
        for test in tests:
            op = test.op if test.block is self.body else None
            if op is not None and op.name == "logical_and" and len(tests) < 16:
                tests += op.operands
            if op is None or op.name != "less":
                continue
            following, limit = op.operands
            step = following.produced_by("add") or following.produced_by("checked_add")
            if step is None or limit.type != INDEX or (limit.block is self.body and limit not in self.g.fixed):
                continue
            counter, amount = step.operands[0], step.operands[1].known
            is_carried = counter.owner is self.body and self.body.yielded[1 + counter.index] is following
            if is_carried and isinstance(amount, int) and 0 < amount < 1 << 32 and counter not in self._ranges:
                first, end = carried[counter.index], self.g.scalar(limit).code
                counted = f"px_range_counter({first}, {end}, {_MAX_UNPOLLED_TURNS}, &{self.condition})"
                name = self._define(counter, counted)
                self.turns = f"{name}.high - {name}.low"

    def _visit(self, op: Operation) -> None:
        name = op.name.removeprefix("checked_")
        if name in _ARITHMETIC and op.result().type == INDEX and op.result() not in self.g.fixed:
            is_needed = name != op.name or self._leads_to_index(op.result())
            if is_needed and all(ranges := [self._range(value) for value in op.operands]):
                self._define(op.result(), f"px_range_{name}({ranges[0]}, {ranges[1]}, &{self.condition})")
                self.needless.add((op, 0))
        for axis, index in enumerate(_indices(op), op.attrs.get("axis", 0)):
            size = self.g.shape(op.operands[0])[axis]
            counts_from_end = index.known is not None and dims.less_equal(index.known, -1)
            if (
                not counts_from_end
                and all(map(self.writer.is_bound, dims.symbols(size)))
                and (at := self._range(index))
            ):
                self.writer.line(f"{self.condition} &= ({at}.low >= 0) & ({at}.high < {self.writer.size(size)});")
                self.needless.add((op, axis))

    def _leads_to_index(self, value: Value, depth: int = 6) -> bool:
        """Arithmetic that may wrap around, as a hash does, should not fail the test for nothing."""
        return depth > 0 and any(
            value in _indices(op)
            or op.name.startswith("checked_")
            or (op.name in _ARITHMETIC and self._leads_to_index(op.result(), depth - 1))
            for op, _ in value.uses[:8]
        )
