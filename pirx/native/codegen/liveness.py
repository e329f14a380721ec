"""When each value is last used, and which are worth keeping as expressions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from pirx.ir import Block, Operation, Value


class Liveness:
    def __init__(self) -> None:
        self._captures: dict[Operation, dict[Value, None]] = {}

    def captures(self, op: Operation) -> dict[Value, None]:
        """The outer values that the regions of `op` use."""
        if op.regions and op not in self._captures:
            self._captures[op] = {
                value: None
                for block in op.blocks()
                for inner in block.ops
                for value in (*inner.operands, *self.captures(inner))
                if value.block is not block
            }
        return self._captures.get(op, {})

    def last_uses(self, ops: Sequence[Operation], given: Iterable[Value]) -> dict[Value, Operation | None]:
        """For the values in `given` and the results of `ops`, the last of `ops` to use each or else to make it."""
        last: dict[Value, Operation | None] = dict.fromkeys(given)
        for op in ops:
            last.update((value, op) for value in (*op.operands, *self.captures(op)) if value in last)
            last.update(dict.fromkeys(op.results, op))
        return last


def single_readers(block: Block, is_deferred: Callable[[Operation], bool]) -> set[Value]:
    """The results that only one loop nest will read, directly or through ops that are `is_deferred` in their turn.

    Computing such a value inside that nest repeats no work.
    """
    readers: dict[Value, Operation] = {}
    for op in reversed(block.ops):
        if len(op.results) != 1:
            continue
        users = {use.op for use in op.result().uses if use.op.name != "dim"}  # a size needs no elements
        found = {readers.get(user.result(), user) if is_deferred(user) else user for user in users}
        if len(found) == 1 and all(user.parent is block or user.name == "return" for user in users):
            readers[op.result()] = found.pop()
    return set(readers)


def only_streamed(block: Block, streams: Callable[[Operation], bool]) -> set[Value]:
    """The results whose every reader is in `block` and `streams`: it computes an operand's elements as it goes."""
    results = (op.result() for op in block.ops if len(op.results) == 1)
    return {value for value in results if all(use.op.parent is block and streams(use.op) for use in value.uses)}
