"""Makes loops that collect results take linear time in ONNX Runtime, which copies a carried value at every change.

A list or an array that a loop only writes to is not carried. Each turn records its writes on tapes, which the writer
turns into scan outputs, and they are all applied after the loop.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pirx.interop import regions
from pirx.interop.regions import EmptyList, Unassigned
from pirx.ir import Block, ListType, Operation, Program, Value, dims
from pirx.ir.types import BOOL, shape_of
from pirx.ops import basic
from pirx.ops.basic import cast, select
from pirx.ops.composites.arguments import flat, pick, xp
from pirx.ops.composites.rearranging import merge_axes
from pirx.ops.control import TensorList, branch, unwrap, wrap
from pirx.ops.tensor import Tensor, apply
from pirx.passes.rebuild import Rebuilder

_READERS = ("list_stack", "list_concat", "list_length", "list_get")


def is_tape(value: Value) -> bool:
    """Whether `value` is a loop's result that can be a scan output: the stack of one item from each turn."""
    loop = value.produced_by("while")
    if loop is None or loop.operands[0].known != 1 or not loop.operands[1 + value.index].produced_by("list_new"):
        return False
    body = loop.regions[0].block
    append = body.yielded[1 + value.index].produced_by("list_append")
    is_direct = append is not None and body.args[value.index].users == [append] and len(append.result().uses) == 1
    return is_direct and all(user.name == "list_stack" for user in value.users)


def _is_small_write(op: Operation) -> bool:
    """Whether `op` adds one item to its first operand, or sets one row of it."""
    if op.name == "scatter":
        return op.attrs["mode"] == "set" and not any(index.tensor_type.rank for index in op.operands[2:])
    return op.name == "list_append" or (op.name == "update_slice" and any(n.known == 1 for n in op.operands[3::3]))


def _writes_between(start: Value, block: Block, position: int) -> list[Operation] | None:
    """The writes that make what `block` yields at `position` of `start`. None if anything else is done with it."""
    writes, value = list[Operation](), start
    while uses := [use for use in value.uses if value is not start or _lies_in(use.op, block)]:
        op, index = uses[0]
        if op.parent is block and len(uses) == 1 and op.name == "yield":
            return writes if index == position else None
        if op.parent is block and len(uses) == 1 and index == 0 and _is_small_write(op):
            writes.append(op)
            value = op.result()
            continue
        holder = next((each for each in block.ops if each.name == "if" and _lies_in(op, *each.blocks())), None)
        if holder is None or not all(_lies_in(use.op, *holder.blocks()) for use in uses):
            return None
        for result in holder.results:
            then, otherwise = (_writes_between(value, side, result.index) for side in holder.blocks())
            if then is not None and otherwise is not None:
                writes, value = [*writes, *then, *otherwise], result
                break
        else:
            return None
    return None


def _lies_in(op: Operation | None, *blocks: Block) -> bool:
    while op is not None and op.parent is not None and op.parent not in blocks:
        op = op.parent.parent_op
    return op is not None and op.parent is not None


def collect_on_tapes(program: Program) -> Program:
    return _Collector(program).run() if any(op.name == "while" for op in program.walk()) else program


class _Collector(Rebuilder):
    def __init__(self, source: Program) -> None:
        super().__init__(source)
        self.binders: dict[str, Value] = {}
        for value in source.global_block().values():
            for name in filter(None, map(dims.symbol_name, shape_of(value.type))):
                self.binders.setdefault(name, value)
        self.numbering: dict[Operation, Tensor | None] = {}
        """Each write that is recorded. For one to an array, that array's positions in its own shape."""
        self.records: dict[Operation, list[Any]] = {}
        """Whether a write happened in this turn, what it wrote, and for an array, where."""
        self.tails: dict[Value, Tensor] = {}
        """For a list of the source, the items that follow those of its copy."""

    def rewrite(self, op: Operation, operands: Sequence[Value]) -> Sequence[Value]:
        if op in self.numbering:
            self.records[op] = self.record(op, operands)
            return operands[:1]
        if op.name in _READERS and op.operands[0] in self.tails:
            return [_read(op, TensorList(operands[0]), self.tails[op.operands[0]], *map(wrap, operands[1:])).value]
        if op.name == "if" and (writes := [inner for inner in op.walk() if inner in self.numbering]):
            return self.branch(op, operands, writes)
        if op.name == "while" and operands[0].known != 0 and (chains := self.write_only(op)):
            return self.loop(op, operands, chains)
        return self.copy(op, operands)

    def write_only(self, loop: Operation) -> dict[int, list[Operation]]:
        body = loop.regions[0].block

        def has_one_shape(op: Operation) -> bool:
            sizes = [*shape_of(op.operands[1].type), *(n.known for n in op.operands[3::3] if op.name == "update_slice")]
            if any(size is None or (op.parent is not body and dims.bounds(size)[0] < 0) for size in sizes):
                return False
            binders = (self.binders.get(name) for name in dims.symbols(*sizes))  # type: ignore[arg-type]
            return all(
                value is not None and value.owner is not body and not _lies_in(value.op, body) for value in binders
            )

        def can_defer(result: Value, writes: list[Operation]) -> bool:
            if not isinstance(result.type, ListType):
                return True
            are_alike = all(op.operands[1].type == writes[0].operands[1].type for op in writes)
            return are_alike and all(user.name in _READERS for user in result.users)

        found = ((arg.index, _writes_between(arg, body, 1 + arg.index)) for arg in body.args)
        return {
            at: ops for at, ops in found if ops and all(map(has_one_shape, ops)) and can_defer(loop.results[at], ops)
        }

    def record(self, op: Operation, operands: Sequence[Value]) -> list[Any]:
        written, numbering = Tensor(operands[1]), self.numbering[op]
        if numbering is None:
            return [cast(True, BOOL), written]
        attrs = {key: item for key, item in op.attrs.items() if key != "mode"}
        places = apply("gather" if op.name == "scatter" else "slice", numbering, *map(wrap, operands[2:]), **attrs)
        if written.ndim:
            places = basic.ensure_shape(places, written.shape)
        return [cast(True, BOOL), flat(basic.broadcast_to(written, places.shape)), flat(places)]

    def branch(self, op: Operation, operands: Sequence[Value], writes: list[Operation]) -> list[Value]:
        widths = [2 if self.numbering[write] is None else 3 for write in writes]

        def side(block: Block) -> list[Any]:
            results: list[Any] = list(map(wrap, self.copy_block(block)))
            for write, width in zip(writes, widths, strict=True):
                results += (
                    self.records[write]
                    if _lies_in(write, block)
                    else [cast(False, BOOL), *[Unassigned()] * (width - 1)]
                )
            return results

        then, otherwise = op.blocks()
        results = iter(regions.branch(Tensor(operands[0]), lambda: side(then), lambda: side(otherwise)))
        own = [unwrap(next(results)) for _ in op.results]
        self.records.update((write, [next(results) for _ in range(n)]) for write, n in zip(writes, widths, strict=True))
        return own

    def loop(self, op: Operation, operands: Sequence[Value], chains: dict[int, list[Operation]]) -> list[Value]:
        go, inits = Tensor(operands[0]), list(map(wrap, operands[1:]))
        writes = [write for chain in chains.values() for write in chain]
        for at, chain in chains.items():
            init = inits[at]
            numbering = basic.reshape(basic.iota(init.size), init.shape) if isinstance(init, Tensor) else None
            self.numbering.update(dict.fromkeys(chain, numbering))
        items: list[Tensor] = []

        def turn(*carried: Any) -> list[Any]:
            yielded = self.copy_block(op.regions[0].block, [unwrap(item) for item in carried[: len(inits)]])
            items[:] = (item for write in writes for item in self.records[write])
            tapes = (tape.appended(item) for tape, item in zip(carried[len(inits) :], items, strict=True))
            return [*map(wrap, yielded), *tapes]

        def run() -> list[Any]:
            tapes = [EmptyList()] * sum(2 if self.numbering[write] is None else 3 for write in writes)
            results = regions.loop(cast(True, BOOL), [*inits, *tapes], turn)
            return [*results[: len(inits)], *map(regions.stacked, results[len(inits) :], items)]

        def skip() -> list[Any]:  # ONNX Runtime does not know the shape of a scan output with no items
            return [*inits, *(basic.full((0, *item.shape), 0, item.dtype) for item in items)]

        results = regions.branch(go, run, skip)
        stacks = iter(results[len(inits) :])
        for at, chain in chains.items():
            columns = zip(*([next(stacks) for _ in self.records[write]] for write in chain), strict=True)
            results[at] = self.replayed(op.results[at], inits[at], chain, *columns)
        for write in writes:
            del self.numbering[write]
        return [unwrap(item) for item in results[: len(inits)]]

    def replayed(self, result: Value, init: Any, chain: list[Operation], flags: Any, *recorded: Any) -> Any:
        """`init` after the writes. Each of `recorded` has a stack for each write of `chain`."""
        if isinstance(init, TensorList):
            recorded = ([stack[:, None] for stack in recorded[0]],)
        columns = [merge_axes(xp.concatenate(stacks, 1), 0, 2) for stacks in recorded]
        if any(write.parent is not result.op.regions[0].block for write in chain):  # type: ignore[union-attr]
            spread = [
                basic.broadcast_to(flag[:, None], x.shape[:2]) for flag, x in zip(flags, recorded[0], strict=True)
            ]
            happened = xp.flatnonzero(xp.concatenate(spread, 1))
            columns = [pick(column, happened, 0) for column in columns]
        if isinstance(init, TensorList):
            self.tails[result] = columns[0]
            return init
        values, places = columns
        updates = basic.ensure_shape(values, places.shape)
        return basic.reshape(apply("scatter", flat(init), updates, places, axis=0, mode="set"), init.shape)


def _read(op: Operation, head: TensorList, tail: Tensor, *operands: Any) -> Tensor:
    """The result of `op` on the items of `head`, followed by the rows of `tail`."""
    length = head.length + tail.shape[0]
    if op.name == "list_length":
        return basic.strong(length)
    if op.name == "list_get":
        (index,) = operands
        basic.require((index >= -length) & (index < length), "list index out of range", error="IndexError")
        at = select(index < 0, index + length, index)
        item: Tensor = branch(at < head.length, lambda: [head.get(at)], lambda: [tail[at - head.length]])[0]
        return item
    axis, sizes = op.attrs.get("axis", 0), list(operands)
    if op.name == "list_concat":
        sizes.insert(axis, 0)
        tail = merge_axes(basic.move_axis(tail, 0, axis), axis, axis + 2)
    joined = head.stack(sizes) if op.name == "list_stack" else head.concatenate(axis, sizes)
    # With no rows, the tail need not have the sizes of the other items.
    result: Tensor = branch(length > head.length, lambda: [xp.concatenate([joined, tail], axis)], lambda: [joined])[0]
    return result
