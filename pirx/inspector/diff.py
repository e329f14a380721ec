"""A structural diff of two programs, blind to value names and locations.

A constant counts as part of the ops that use it. What merely follows from a change, such as the new operand of the op
after an inserted one, or a type further down, is not a change of its own.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pirx.inspector.alignment import common_items, refined
from pirx.inspector.analysis import is_terminator
from pirx.inspector.listing import Listing
from pirx.inspector.text import clipped, printable
from pirx.inspector.values import identical, largest_difference, number, stats_of
from pirx.ir import ABSENT, Block, Operation, Program, Value, dims
from pirx.ir.attributes import attribute_key
from pirx.ir.printer import format_attribute
from pirx.ir.program import argument_inputs, result_structure
from pirx.ir.structure import LEAF, Structure
from pirx.ir.types import same_kind, shape_of, type_of

_SHOWN = 80  # characters of an attribute


@dataclass(frozen=True)
class Change:
    """`kind` is "inserted", "removed" or "changed". With no op on either side, it is in the inputs or outputs."""

    kind: str
    old: Operation | None
    new: Operation | None
    details: Sequence[str] = ()
    boundary: str = ""
    """Which of "inputs" and "outputs" has changed, if either."""


@dataclass(frozen=True)
class WeightChange:
    name: str
    detail: str
    largest_difference: float | None = None


def _constant(value: Value) -> Any:
    op = value.produced_by("constant")
    return op.attrs["value"] if op else None


def _listed_ops(block: Block) -> list[Operation]:
    return [op for op in block.ops if op.name != "constant" or not op.result().is_used]


def _gap(a: Any, b: Any) -> str:
    gap = largest_difference(a, b) if hasattr(a, "shape") and hasattr(b, "shape") and a.size > 1 else None
    return "" if gap is None else f" (largest difference {number(gap)})"


def _contrasted(a: str, b: str) -> tuple[str, str]:
    """Two texts, cut so that the place where they part stays in view."""
    shared = next((index for index, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
    start = shared - _SHOWN // 4 if max(len(a), len(b)) > _SHOWN else 0
    before, after = (clipped("..." + text[start:] if start > 0 else text, _SHOWN) for text in (a, b))
    return before, after


class Diff:
    def __init__(self, old: Program, new: Program) -> None:
        self.old, self.new = Listing(old), Listing(new)
        self.values: dict[Value, Value] = {ABSENT: ABSENT}
        """From each old value to the new one that stands for it."""
        self.followers: dict[Operation, Operation] = {}
        """For a removed op, the new op that comes after its place."""
        self._blocks: dict[Block, Block] = {}
        self._paired_values: set[Value] = set()
        self._fingerprints: dict[Hashable, int] = {}
        self._steps: list[tuple[Operation | None, Operation | None]] = []
        self._pair_blocks(old.global_block(), new.global_block())
        self._paired_values.update(self.values.values())
        self.changes = [*self._input_changes(), *self._op_changes(), *self._output_changes(), *self._opset_changes()]
        self.weights = list(self._weight_changes())

    @property
    def is_equal(self) -> bool:
        return not self.changes and not self.weights

    def counterparts(self) -> list[tuple[Value, Value]]:
        """The old and new values that play the same part: those of paired ops, and what paired ops take in one place.

        The second kind covers one computation in place of another, such as `tanh(x)` for `maximum(x, 0)`.
        """
        pairs = dict.fromkeys(self.values.items())
        uses = [(old.operands, new.operands) for old, new in self._steps if old and new]
        for old_operands, new_operands in (*uses, (self.old.program.outputs, self.new.program.outputs)):
            if len(old_operands) == len(new_operands):
                for x, y in zip(old_operands, new_operands, strict=True):
                    is_replaced = x not in self.values or y not in self._paired_values
                    if (
                        is_replaced and x.block in self._blocks and self._blocks[x.block] is y.block
                    ):  # they run as often
                        pairs[x, y] = None
        return list(pairs)

    # Pairing

    def _intern(self, key: Hashable) -> int:
        return self._fingerprints.setdefault(key, len(self._fingerprints))

    def _origin(self, value: Value) -> Hashable:
        op = value.op
        if op is None:
            return value is ABSENT, value.index
        is_leaf = not op.operands and op.attrs
        return (op.name, value.index, self._intern(attribute_key(op.attrs)) if is_leaf else None)

    def _key(self, op: Operation) -> tuple[Any, ...]:
        """An op by itself and by its neighbours, which tell apart the look-alikes of a repetitive model."""
        users = sorted((use.op.name, use.position) for result in op.results for use in result.uses)
        return op.name, self._intern(attribute_key(op.attrs)), tuple(map(self._origin, op.operands)), tuple(users)

    def _pair_ops(self, old: Sequence[Operation], new: Sequence[Operation]) -> list[tuple[int, int]]:
        left, right = list(map(self._key, old)), list(map(self._key, new))
        if left == right and all(len(x.regions) == len(y.regions) for x, y in zip(old, new, strict=True)):
            return [(index, index) for index in range(len(old))]

        def score(i: int, j: int) -> float:
            a, b, x, y = left[i], right[j], old[i], new[j]
            if len(x.regions) != len(y.regions) or is_terminator(x) != is_terminator(y):
                return 0
            shared = sum(p == q for p, q in zip(a[2], b[2], strict=False)) / max(len(a[2]), len(b[2]), 1)
            if a[0] != b[0]:  # one op in place of another, as `<=` for `<`
                return 1 + (a[3] == b[3]) if a[2] == b[2] and len(x.results) == len(y.results) and not x.regions else 0
            inner = sum(len(p.ops) == len(q.ops) for p, q in zip(x.blocks(), y.blocks(), strict=True))
            is_namesake = [v.name for v in x.results] == [v.name for v in y.results]  # it only breaks ties
            return float(4 + 2 * (a[1] == b[1]) + 2 * shared + (a[3] == b[3]) + inner + is_namesake / 8)

        # Full keys can slip by a period in a repetitive model, and short ones within a run of ops of one kind.
        candidates = []
        for length in (4, 2):
            keys = [[self._intern(key[:length]) for key in side] for side in (left, right)]
            pairs = refined(common_items(*keys), len(old), len(new), score)
            candidates.append([pair for pair in pairs if score(*pair)])
        return max(candidates, key=lambda pairs: sum(score(*pair) for pair in pairs))

    def _pair_blocks(self, old_block: Block, new_block: Block) -> None:
        self._blocks[old_block] = new_block
        self.values.update(zip(old_block.args, new_block.args, strict=False))
        old, new = _listed_ops(old_block), _listed_ops(new_block)
        i0 = j0 = 0
        for i, j in (*self._pair_ops(old, new), (len(old), len(new))):
            self._steps += [*((op, None) for op in old[i0:i]), *((None, op) for op in new[j0:j])]
            self.followers.update((op, follower) for op in old[i0:i] for follower in new[j0 : j0 + 1])
            i0, j0 = i + 1, j + 1
            if i < len(old):
                self._steps.append((old[i], new[j]))
                self.values.update(zip(old[i].results, new[j].results, strict=False))
                for inner in zip(old[i].blocks(), new[j].blocks(), strict=True):
                    self._pair_blocks(*inner)

    # Comparing

    def _roots(self, value: Value, paired: Any) -> set[Value]:
        """The paired values from which ops with no partner compute `value`."""
        seen, pending = {value}, [value]
        while pending:
            current = pending.pop()
            if current not in paired and current.op is not None:
                inputs = [*current.op.operands, *(v for block in current.op.blocks() for v in block.captures())]
                pending += [operand for operand in inputs if operand not in seen]
                seen.update(inputs)
        return {each for each in seen if each in paired or _constant(each) is not None}

    def _same_operand(self, old: Value, new: Value) -> bool:
        if self.values.get(old) is new:
            return True
        a, b = _constant(old), _constant(new)
        if a is not None and b is not None:
            return identical(a, b)
        is_removed = a is None and old not in self.values and old.op is not None
        is_inserted = b is None and new not in self._paired_values and new.op is not None
        if is_removed and is_inserted:
            return True
        if is_inserted:
            return any(self._same_operand(old, root) for root in self._roots(new, self._paired_values))
        return is_removed and any(self._same_operand(root, new) for root in self._roots(old, self.values))

    def _operand_changes(self, old: Sequence[Value], new: Sequence[Value], noun: str) -> Iterator[str]:
        if len(old) != len(new):
            yield f"number of {noun}s: {len(old)} -> {len(new)}"
            return
        for index, (x, y) in enumerate(zip(old, new, strict=True)):
            if not self._same_operand(x, y):
                a, b = _constant(x), _constant(y)
                before = self.old.spelt[x] if a is None else stats_of(a).text
                after = self.new.spelt[y] if b is None else stats_of(b).text
                if before == after:
                    before, after = _in_detail(self.old, x), _in_detail(self.new, y)
                yield f"{noun} {index}: {before} -> {after}{_gap(a, b)}"

    def _details(self, old: Operation, new: Operation) -> Iterator[str]:
        if old.name != new.name:
            yield printable(f"op: {old.name} -> {new.name}")
        else:
            for key in sorted(old.attrs.keys() | new.attrs.keys()):
                a, b = old.attrs.get(key, ...), new.attrs.get(key, ...)
                if attribute_key(a) != attribute_key(b):
                    before, after = _contrasted(*("absent" if v is ... else format_attribute(v) for v in (a, b)))
                    yield f"{printable(key)}: {before} -> {after}{_gap(a, b)}"
        if len(old.results) != len(new.results):
            yield f"number of results: {len(old.results)} -> {len(new.results)}"
        yield from self._operand_changes(old.operands, new.operands, "operand")

    def _op_changes(self) -> Iterator[Change]:
        for old, new in self._steps:
            if old is None or new is None:
                yield Change("inserted" if old is None else "removed", old, new)
            elif details := list(self._details(old, new)):
                yield Change("changed", old, new, details)

    def _input_changes(self) -> Iterator[Change]:
        old, new = self.old.program.inputs, self.new.program.inputs
        same_count = len(old) == len(new)
        if (
            not same_count
            or not all(same_kind(x.type, y.type) for x, y in zip(old, new, strict=True))
            or _sizes(old) != _sizes(new)
        ):
            before, after = (
                ", ".join(f"{side.spelt[v]}: {v.type}" for v in side.program.inputs) for side in (self.old, self.new)
            )
            yield Change("changed", None, None, [f"inputs: ({before}) -> ({after})"], "inputs")
        elif _passing(self.old.program) != _passing(self.new.program):
            yield Change(
                "changed", None, None, ["the inputs are passed in another structure, or by other labels"], "inputs"
            )

    def _output_changes(self) -> Iterator[Change]:
        old, new = self.old.program, self.new.program
        details = list(self._operand_changes(old.outputs, new.outputs, "output"))
        is_returned_alike = result_structure(old) == result_structure(new)
        if not details and not (is_returned_alike and old.signature.updates == new.signature.updates):
            details = ["the outputs are returned in another structure, or written to other inputs"]
        if details:
            yield Change("changed", None, None, details, "outputs")

    def _opset_changes(self) -> Iterator[Change]:
        """An ONNX op's meaning depends on its opset."""
        headers = [side.program.metadata.get("onnx") for side in (self.old, self.new)]
        opsets = [format_attribute(header.get("opsets")) for header in headers if isinstance(header, dict)]
        if len(set(opsets)) > 1:
            yield Change("changed", None, None, [f"opsets: {' -> '.join(opsets)}"])

    def _weight_changes(self) -> Iterator[WeightChange]:
        old, new = self.old.program.parameters, self.new.program.parameters
        for name in old | new:
            if name not in old or name not in new:
                yield WeightChange(name, "added" if name in new else "removed")
            elif type_of(old[name]) != type_of(new[name]):
                yield WeightChange(name, f"{type_of(old[name])} -> {type_of(new[name])}")
            elif not identical(old[name], new[name]):
                gap = largest_difference(old[name], new[name])
                yield WeightChange(name, f"largest difference {number(gap)}", gap)


def _in_detail(side: Listing, value: Value) -> str:
    return clipped(side.op_text(value.op), 100) if value.op else f"{side.spelt[value]} (argument {value.index})"


def _passing(program: Program) -> tuple[list[Structure], tuple[int, ...]]:
    """How a caller's arguments become the inputs, whatever their names, and which inputs are state."""
    arguments = program.signature.arguments
    parts = [LEAF] * len(argument_inputs(program)) if arguments is None else arguments.children
    return [part for part in parts if part.leaf_count], program.signature.state


def _sizes(inputs: Sequence[Value]) -> list[dims.Dim]:
    """The inputs' sizes, with the symbols named by the order in which they appear."""
    sizes = [dim for value in inputs for dim in shape_of(value.type)]
    renamed: dict[str, dims.Dim] = {name: dims.symbol(f"s{index}") for index, name in enumerate(dims.symbols(*sizes))}
    return [dims.substitute(dim, renamed) for dim in sizes]
