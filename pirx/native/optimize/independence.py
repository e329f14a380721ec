"""Finds the counted loops whose turns are independent, and may run side by side in the lanes of a vector.

Such a loop carries its counter and arrays, and each turn changes one element of each array, which no other turn reads.
"""

from __future__ import annotations

from typing import NamedTuple

from pirx.ir import Block, Dim, Operation, TensorType, Value
from pirx.ir.types import BOOL, DTYPES, INDEX
from pirx.native.optimize.index_forms import IndexForms, is_one_element

_IN_VECTORS = frozenset(
    """add subtract multiply divide negative absolute minimum maximum sign where cast sqrt exp log tanh floor ceil trunc
    equal not_equal less less_equal greater greater_equal isnan isinf logical_and logical_or logical_xor logical_not
    bitwise_and bitwise_or bitwise_xor invert left_shift right_shift checked_add checked_subtract checked_multiply
    constant check yield""".split()  # noqa: SIM905
)
_MAX_OPS, _MAX_ARRAYS = 120, 4


class Turns(NamedTuple):
    counter: Value
    limit: Value
    forms: IndexForms
    elements: dict[Value, tuple[Dim, ...]]
    """For each carried array, the position of the element that a turn owns."""
    arrays: dict[Value, Value]
    """For each version of such an array in the body, the argument that it comes from."""
    varying: set[Value]
    """What differs between turns. A version of an array stands for the element that the turn owns."""

    def reads_own(self, op: Operation) -> bool:
        array = self.arrays.get(op.operands[0])
        return array is not None and self.forms.position(op) == self.elements[array]

    def steps(self, position: tuple[Dim, ...]) -> list[int] | None:
        """How far each index moves from one turn to the next, if that is 0 or 1."""
        steps = []
        for form in position:
            rests = (form - step * self.forms.of(self.counter) for step in (0, 1))
            steps += [step for step, rest in enumerate(rests) if self.varying.isdisjoint(self.forms.values_in(rest))]
        return steps if len(steps) == len(position) else None


def _fits_a_lane(op: Operation) -> bool:
    if any(not isinstance(value.type, TensorType) for value in (*op.operands, *op.results)):
        return False
    if any(value.tensor_type.dtype.kind == "c" or value.tensor_type.dtype == DTYPES["f16"] for value in op.operands):
        return False
    if op.name in ("gather", "scatter"):
        return is_one_element(op)
    if op.name in ("if", "while"):
        return op.operands[0].type == TensorType(BOOL)
    if op.name != "yield" and any(value.tensor_type.rank for value in (*op.operands, *op.results)):
        return False
    if op.name in ("floor_divide", "remainder"):
        divisor = op.operands[1].known
        return isinstance(divisor, int) and divisor > 0 and divisor.bit_count() == 1
    exponent = op.operands[1].produced_by("constant") if op.name == "power" else None
    return op.name in _IN_VECTORS or (exponent is not None and exponent.attrs["value"] == 2)


def _follow_arrays(block: Block, arrays: dict[Value, Value]) -> bool:
    """Add the versions that `block` makes. False if an array comes from elsewhere, or from one of several."""
    for op in block.ops:
        sources = [[op.operands[0]]] if op.name == "scatter" else []
        if op.name == "while":
            pairs = zip(op.regions[0].block.args, op.operands[1:], strict=True)
            arrays |= {arg: arrays[init] for arg, init in pairs if init in arrays}
            sources = [list(op.operands[1:])]
        if not all(_follow_arrays(inner, arrays) for inner in op.blocks()):
            return False
        sources += [list(inner.yielded[op.name == "while" :]) for inner in op.blocks()]
        for result, *given in zip(op.results, *sources, strict=True) if sources else ():
            if result.tensor_type.rank:
                if given[0] not in arrays or len({arrays.get(value) for value in given}) > 1:
                    return False
                arrays[result] = arrays[given[0]]
    return True


def _spread(block: Block, turns: Turns, is_masked: bool) -> None:
    """One pass that adds to `turns.varying`. Where lanes may leave a loop on different turns, all it carries varies."""
    varying = turns.varying
    for op in block.ops:
        if op.name == "while":
            body = op.regions[0].block
            diverges = is_masked or op.operands[0] in varying or body.yielded[0] in varying
            for arg, result, *given in zip(body.args, op.results, op.operands[1:], body.yielded[1:], strict=True):
                varying.update((arg, result) if diverges or not varying.isdisjoint(given) else ())
            _spread(body, turns, diverges)
        elif op.name == "if":
            for side in op.blocks():
                _spread(side, turns, is_masked=True)
            for result, *given in zip(op.results, *(side.yielded for side in op.blocks()), strict=True):
                varying.update([result] * (not varying.isdisjoint([op.operands[0], *given])))
        elif not varying.isdisjoint(op.operands[op.name == "gather" and not turns.reads_own(op) :]):
            varying.update(op.results)


def _is_apart(read: tuple[Dim, ...], written: tuple[Dim, ...], forms: IndexForms) -> bool:
    """Whether no turn writes what `read` reads: along some axis, it is a constant away from a fixed written index.

    Unequal indices are different elements, since a group gives up on a negative one.
    """
    gaps = (a - b for a, b in zip(read, written, strict=True) if forms.is_invariant(b))
    return any(isinstance(gap, int) and gap % 2**64 for gap in gaps)


def _streams_apart(loop: Operation, turns: Turns) -> bool:
    """Whether each lane of an inner loop would walk through memory of its own, which one turn at a time does better."""
    body, forms = loop.regions[0].block, turns.forms
    pairs = zip(body.args, body.yielded[1:], strict=True)
    counters = {arg for arg, new in pairs if arg.type == INDEX and forms.is_invariant(forms.of(new) - forms.of(arg))}
    for position in (forms.position(op) for op in body.walk() if op.name == "gather"):
        steps = turns.steps(position)
        if (steps is None or any(steps[:-1])) and not counters.isdisjoint(forms.values_in(*position)):
            return True
    return False


def _is_quick_alone(loop: Operation, turns: Turns) -> bool:
    """Whether lanes would not pay: an inner loop leaves some idle, and has no latency of floats or memory to hide."""
    body = loop.regions[0].block
    reads = (op for op in body.walk() if op.name == "gather" and not turns.reads_own(op))
    waits = any(value.tensor_type.dtype.kind == "f" for value in body.values()) or any(reads)
    return body.yielded[0] in turns.varying and not waits


def independent_turns(loop: Operation) -> Turns | None:
    """None unless lanes are safe and pay. The loop must hold another: the C compiler vectorizes an innermost one."""
    body = loop.regions[0].block
    ops, test = list(body.walk()), body.yielded[0].produced_by("less")
    if test is None or len(ops) > _MAX_OPS or all(op.name != "while" for op in ops) or not all(map(_fits_a_lane, ops)):
        return None
    arrays = {arg: arg for arg in body.args if arg.tensor_type.rank}
    numbers = [arg for arg in body.args if arg not in arrays]
    if [number.type for number in numbers] != [INDEX] or not 0 < len(arrays) <= _MAX_ARRAYS:
        return None
    (counter,) = numbers
    forms, (following, limit), carried = IndexForms(body), test.operands, list(arrays)
    if following is not body.yielded[1 + counter.index] or forms.of(following) != forms.of(counter) + 1:
        return None
    if not forms.is_invariant(forms.of(limit)) or (limit in forms.inner and not isinstance(limit.known, int)):
        return None
    if not _follow_arrays(body, arrays) or any(arrays.get(body.yielded[1 + arg.index]) is not arg for arg in carried):
        return None
    written = {(arrays[op.result()], forms.position(op)): None for op in ops if op.name == "scatter"}
    turns = Turns(counter, limit, forms, dict(written.keys()), arrays, {counter, *arrays})
    if not len(written) == len(turns.elements) == len(carried):
        return None
    for position in turns.elements.values():
        is_known_ahead = forms.inner.isdisjoint(set(forms.values_in(*position)) - {counter})
        if not is_known_ahead or not any(turns.steps(position) or ()):
            return None
    for op in (op for op in ops if op.name == "gather" and op.operands[0] in arrays):
        if not turns.reads_own(op) and not _is_apart(forms.position(op), turns.elements[arrays[op.operands[0]]], forms):
            return None
    count = 0
    while count < (count := len(turns.varying)):
        _spread(body, turns, is_masked=False)
    inner = [op for op in ops if op.name == "while"]
    return None if any(_streams_apart(op, turns) or _is_quick_alone(op, turns) for op in inner) else turns
