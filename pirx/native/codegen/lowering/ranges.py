"""Moves the checks of a scalar loop ahead of it, if it is innermost or holds one short loop that is.

Before the loop, C works out the range of each integer that is a sum or a product of the loop's counters and of outer
values. If no checked operation can overflow and every such index is in bounds, a copy of the loop with none of those
checks runs. Otherwise the loop runs as it was written, and faults where it should.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from pirx.ir import Block, Operation, Value, dims
from pirx.ir.types import BOOL, INDEX
from pirx.native.codegen.generator import Generator
from pirx.native.optimize.index_forms import indices_of
from pirx.ops.primitives.elementwise import ELEMENTWISE

_ARITHMETIC = ("add", "subtract", "multiply")
_MAX_OPS = 400
_MAX_OPS_AROUND_A_LOOP = 60
_MAX_OPS_FOR_BRANCHES = 150
_MAX_CONJUNCTS = 16


def _is_scalar_work(op: Operation) -> bool:
    if op.name in ELEMENTWISE or op.name.startswith("checked_"):
        return not op.result().tensor_type.rank
    if op.name in ("gather", "scatter"):
        return not any(index.tensor_type.rank for index in indices_of(op))
    return op.name in ("if", "yield", "check", "constant", "dim")


class _Order(NamedTuple):
    """`lesser + gap <= greater`."""

    lesser: Value
    greater: Value
    gap: int


def _orders(condition: Value, inner: set[Value], holds: bool = True) -> Iterator[_Order]:
    """What is known of integers where `condition` is `holds`, from the comparisons among `inner`."""
    tests = [condition]
    for test in tests:
        if (op := test.op) is None or test not in inner or len(tests) > _MAX_CONJUNCTS:
            continue
        if op.name == ("logical_and" if holds else "logical_or"):
            tests += op.operands
        elif op.name == "if" and holds and op.regions[1].block.yielded[test.index].known == 0:  # Python's `and`
            tests.append(op.operands[0])
        elif op.name.startswith(("less", "greater")) and all(value.type == INDEX for value in op.operands):
            a, b = op.operands if op.name.startswith("less") == holds else op.operands[::-1]
            yield _Order(a, b, int(op.name.endswith("_equal") != holds))


class Version(NamedTuple):
    """If the C variable `condition` holds, the checks in `needless` cannot fail."""

    condition: str
    needless: frozenset[tuple[Operation, int]]
    """An op, with the axis of one of its indices or else 0."""


class Ranges:
    """Writes the tests for `versions`, the one with fewest checks first. In each, `turns` bounds the loop, if set."""

    def __init__(self, g: Generator, loop: Operation, carried: list[str]) -> None:
        self.g, self.writer, self.body = g, g.writer, loop.regions[0].block
        self.turns = ""
        self._inner = set(self.body.values())
        self._ranges: dict[Value, str] = {}
        self._needless: set[tuple[Operation, int]] = set()
        self._condition = self.writer.variable(BOOL, "1", is_constant=False).code
        for lesser, greater, gap in _orders(self.body.yielded[0], self._inner):
            self._find_counter(lesser, "up", greater, gap, carried)
            self._find_counter(greater, "down", lesser, gap, carried)
        self._visit_block(self.body)
        self.versions = [self._version()] if self._needless or self.turns else []
        # An `if` often guards what would be out of range, so its checks have a version of their own.
        if self.writer.is_hot and len(self._inner) <= _MAX_OPS_FOR_BRANCHES:
            known = len(self._needless)
            self._condition = self.writer.variable(BOOL, self._condition, is_constant=False).code
            self._visit_branches(self.body)
            self.versions[:0] = [self._version()] * (len(self._needless) > known)

    def _version(self) -> Version:
        return Version(self._condition, frozenset(self._needless))

    @staticmethod
    def suits(loop: Operation) -> bool:
        ops = list(loop.regions[0].block.walk())
        inner = [op for op in ops if op.name == "while"]
        if len(inner) > 1 or len(ops) > (_MAX_OPS_AROUND_A_LOOP if inner else _MAX_OPS):
            return False
        return all(op in inner or _is_scalar_work(op) for op in ops)

    def _define(self, value: Value, code: str) -> str:
        name = self._ranges[value] = self.writer.name("r")
        self.writer.line(f"const px_range {name} = {code};")
        return name

    def _is_outer(self, value: Value) -> bool:
        return value not in self._inner or value in self.g.fixed

    def _range(self, value: Value) -> str | None:
        if value not in self._ranges and value.type == INDEX and self._is_outer(value):
            code = self.g.scalar(value).code
            self._define(value, f"{{{code}, {code}}}")
        return self._ranges.get(value)

    def _find_counter(self, following: Value, way: str, limit: Value, gap: int, carried: list[str]) -> None:
        """A counter moves by the same step on each turn, and the loop goes on only while it is short of a limit."""
        op = following.op
        if op is None or op.name.removeprefix("checked_") not in ("add", "subtract") or not self._is_outer(limit):
            return
        counter, amount = op.operands
        is_carried = counter.owner is self.body and self.body.yielded[1 + counter.index] is following
        if not is_carried or not self._is_outer(amount) or counter in self._ranges:
            return
        step = self.g.dim(amount) * (1 if op.name.endswith("add") == (way == "up") else -1)
        if not isinstance(step, int) or step > 0:
            arguments = f"{carried[counter.index]}, {self.g.scalar(limit).code}, {gap}, {self.writer.size(step)}"
            name = self._define(counter, f"px_range_count_{way}({arguments}, &{self._condition})")
            self.turns = f"{name}.high - {name}.low"

    def _visit_block(self, block: Block) -> None:
        for op in block.ops:
            self._visit(op)

    def _visit_branches(self, block: Block) -> None:
        """In each side of an `if`, its condition narrows the ranges. One that is empty is of code that never runs."""
        for op in (op for op in block.ops if op.name == "if"):
            for side, holds in zip(op.blocks(), (True, False), strict=True):
                outside = dict(self._ranges)
                for lesser, greater, gap in _orders(op.operands[0], self._inner, holds):
                    if (low := self._range(lesser)) and (high := self._range(greater)):
                        self._define(lesser, f"px_range_below({low}, {high}, {gap})")
                        self._define(greater, f"px_range_above({high}, {low}, {gap})")
                self._visit_block(side)
                self._visit_branches(side)
                self._ranges = outside

    def _visit(self, op: Operation) -> None:
        name = op.name.removeprefix("checked_")
        if name in _ARITHMETIC and op.result().type == INDEX and op.result() not in self.g.fixed:
            is_needed = name != op.name or self._leads_to_index(op.result())
            if is_needed and all(ranges := [self._range(value) for value in op.operands]):
                self._define(op.result(), f"px_range_{name}({ranges[0]}, {ranges[1]}, &{self._condition})")
                self._needless.add((op, 0))
        for axis, index in enumerate(indices_of(op), op.attrs.get("axis", 0)):
            size = self.g.shape(op.operands[0])[axis]
            counts_from_end = index.known is not None and dims.less_equal(index.known, -1)
            if (
                not counts_from_end
                and all(map(self.writer.is_bound, dims.symbols(size)))
                and (at := self._range(index))
            ):
                self.writer.line(f"{self._condition} &= ({at}.low >= 0) & ({at}.high < {self.writer.size(size)});")
                self._needless.add((op, axis))

    def _leads_to_index(self, value: Value, depth: int = 6) -> bool:
        """Arithmetic that may wrap around, as a hash does, should not fail the test for nothing."""
        return depth > 0 and any(
            value in indices_of(op)
            or op.name.startswith("checked_")
            or (op.name in _ARITHMETIC and self._leads_to_index(op.result(), depth - 1))
            for op, _ in value.uses[:8]
        )
