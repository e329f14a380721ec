"""Takes the overflow checks out of a short scalar loop whose length is not known.

Integers that are small now cannot overflow for a few turns. So the loop tests their size once, and then runs a burst of
turns with none of those checks and no look for an interrupt. Once one is large or negative, checked turns follow.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from pirx.ir import Block, Operation, Value
from pirx.ir.core import sources
from pirx.ir.types import INDEX
from pirx.native.codegen.generator import Generator

_Interval: TypeAlias = tuple[int, int]
_ANY = -(2**63), 2**63 - 1
_MAX_OPS = 32
_TURNS = 8
_BITS = (48, 40, 32)
_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "minimum": min,
    "maximum": max,
}


class Burst(NamedTuple):
    """While each of `watched` is from 0 to `2 ** bits - 1`, the checks in `needless` hold for `turns` turns."""

    body: Block
    watched: list[Value]
    bits: int
    needless: frozenset[tuple[Operation, int]]
    turns: int = _TURNS

    def is_too_large(self, g: Generator, carried: list[str]) -> str:
        codes = (carried[value.index] if value.owner is self.body else g.scalar(value).code for value in self.watched)
        return f"(u64)({' | '.join(codes)}) >= UINT64_C(1) << {self.bits}"


class _Growth:
    """Follows the interval of each integer through the turns of a burst."""

    def __init__(self, body: Block, watched: list[Value], bits: int) -> None:
        self._intervals: dict[Value, _Interval] = dict.fromkeys(watched, (0, 2**bits - 1))
        self.may_overflow: set[Operation] = set()
        for _ in range(_TURNS):
            following = self._run(body)[1:]
            self._intervals.update(zip(body.args, following, strict=True))

    def _of(self, value: Value) -> _Interval:
        is_known = value.type == INDEX and isinstance(value.known, int)
        return (value.known, value.known) if is_known else self._intervals.get(value, _ANY)  # type: ignore[return-value]

    def _run(self, block: Block) -> list[_Interval]:
        for op in block.ops:
            if op.name == "if":
                self._intervals.update(zip(op.results, map(_either, *map(self._run, op.blocks())), strict=True))
            elif len(op.results) == 1 and op.result().type == INDEX:
                low, high = self._exact(op)
                if low < _ANY[0] or high > _ANY[1] or op.name == "checked_power":
                    self.may_overflow.add(op)
                    low, high = _ANY
                self._intervals[op.result()] = low, high
        return [self._of(value) for value in block.yielded]

    def _exact(self, op: Operation) -> _Interval:
        """As if integers had no limit."""
        name, operands = op.name.removeprefix("checked_"), [self._of(value) for value in op.operands]
        if name in _ARITHMETIC:
            corners = [_ARITHMETIC[name](a, b) for a in operands[0] for b in operands[1]]
            return min(corners), max(corners)
        if name == "where":
            return _either(*operands[1:])
        if name in ("floor_divide", "remainder", "right_shift") and operands[1][0] > 0:
            (low, high), (least, most) = operands
            least = 2 ** min(least, 63) if name == "right_shift" else least
            return (0, most - 1) if name == "remainder" else (min(low // least, 0), max(high // least, 0))
        return _ANY


def _either(a: _Interval, b: _Interval) -> _Interval:
    return min(a[0], b[0]), max(a[1], b[1])


def _origins(body: Block, checked: list[Operation]) -> list[Value]:
    """The carried and the outer integers that the operands of `checked` are computed from."""
    inner, found = set(body.values()), dict.fromkeys(value for op in checked for value in op.operands)
    pending = list(found)
    while pending:
        value = pending.pop()
        if value not in inner or (value.op is not None and value.op.name in ("gather", "cast")):
            continue
        fresh = [
            source for source in sources(value)[value.op is None :] if source not in found and source.type == INDEX
        ]
        found.update(dict.fromkeys(fresh))
        pending += fresh
    return [
        value for value in found if (value.owner is body or value not in inner) and not isinstance(value.known, int)
    ]


def plan_burst(body: Block) -> Burst | None:
    """The one that saves the most checks and, of those, admits the largest integers. None if none saves any."""
    ops = list(body.walk())
    checked = [op for op in ops if op.name.startswith("checked_")]
    if len(ops) > _MAX_OPS or not (watched := _origins(body, checked)):
        return None
    bursts = []
    for bits in _BITS:
        unsafe = _Growth(body, watched, bits).may_overflow
        bursts.append(Burst(body, watched, bits, frozenset((op, 0) for op in checked if op not in unsafe)))
    best = max(bursts, key=lambda burst: len(burst.needless))
    return best if best.needless else None
