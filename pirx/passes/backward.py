"""Reverse-mode differentiation of a block.

A loop records its carried values on tapes, or for an array that it writes parts of, just what it overwrote. Its
gradient is a loop that takes them back, computes that iteration again, and differentiates it; a branch is likewise
computed again. An inner loop's tapes thus live inside one iteration of the outer gradient, and lists never nest.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pirx.errors import UnsupportedError
from pirx.ir import Block, Builder, ListType, Operation, Program, Value
from pirx.ir.types import I64
from pirx.ops import basic
from pirx.ops.control import Item, TensorList, branch, counted_loop, loop, unwrap, wrap
from pirx.ops.primitive import definition_of
from pirx.ops.tensor import Tensor, apply, from_dim
from pirx.passes import gradient_lists
from pirx.passes.calls import calls_python, describe_call
from pirx.passes.dependence import is_unrepeatable
from pirx.passes.rebuild import Rebuilder
from pirx.passes.tapes import Tape, UndoLog, write_chain

Gradients = dict[Value, Item]
"""What has been summed so far, for values of the source program."""


class _Record(NamedTuple):
    """What a loop has recorded, by the position of the carried value."""

    trips: Tensor
    tapes: dict[int, Tape]
    logs: dict[int, UndoLog]
    marks: dict[int, TensorList]
    """How long each log was as each iteration began."""

    def flat(self) -> list[Any]:
        taped = (items for tape in self.tapes.values() for items in tape.lists)
        return [self.trips, *taped, *itertools.chain(*self.logs.values()), *self.marks.values()]

    def refilled(self, items: Sequence[Any]) -> _Record:
        count, rest = items[0], iter(items[1:])
        tapes = {at: Tape(*itertools.islice(rest, len(tape.lists))) for at, tape in self.tapes.items()}
        logs = {at: UndoLog(next(rest), next(rest)) for at in self.logs}
        return _Record(count, tapes, logs, {at: next(rest) for at in self.marks})


class Differentiator(Rebuilder):
    """Copies ops as any Rebuilder does, and `backward` then goes back through them. `active` values have gradients."""

    def __init__(self, source: Program, active: set[Value], builder: Builder | None = None) -> None:
        super().__init__(source, builder)
        self.active = active
        self.is_recomputing = False
        self._records: dict[Operation, _Record] = {}
        """For the latest copy of each loop."""
        self._links: set[Value] = set()
        """The write chains of the loops that are being copied."""
        self._logs: dict[Value, UndoLog] = {}
        """For the latest copy of each link, the writes that led to it."""
        self._restored: dict[Value, Tensor] = {}
        """For a loop's result with a log, the array as the loop's gradient left it: as the loop found it."""

    def item(self, value: Value) -> Any:
        return wrap(self.mapping[value])

    def tensor(self, value: Value) -> Tensor:
        return Tensor(self.mapping[value])

    # Forward

    def rewrite(self, op: Operation, operands: Sequence[Value]) -> Sequence[Value]:
        if op.name == "check" and self.is_recomputing:
            return ()
        if self.is_recomputing and is_unrepeatable(op):
            raise UnsupportedError(f"a branch or a loop with `{op.name}` in it has no gradient: it would draw again")
        if op.name == "parameter":  # wherever it was read, its gradient is summed in one place
            return [self.builder.parameter(op.attrs["name"], self.source.parameters[op.attrs["name"]])]
        links = [result for result in op.results if result in self._links]
        if op.name == "while" and (links or not self.active.isdisjoint(op.results)):
            return self._recording_loop(op, operands)
        if op.name == "if" and links:
            return self._logging_branch(op, operands[0], links)
        for link in links:
            self._logs[link] = self._logs[op.operands[0]].before(op, operands)
        return self.copy(op, operands)

    def _logging_branch(self, op: Operation, condition: Value, links: Sequence[Value]) -> Sequence[Value]:
        def side(block: Block) -> Callable[[], list[Value]]:
            return lambda: [
                *self.copy_block(block),
                *(items.value for link in links for items in self._logs[block.yielded[link.index]]),
            ]

        results = self.builder.build_if(condition, *map(side, op.blocks())).results
        lists = map(TensorList, results[len(op.results) :])
        self._logs.update((link, UndoLog(next(lists), next(lists))) for link in links)
        return results[: len(op.results)]

    def _recording_loop(self, op: Operation, operands: Sequence[Value]) -> Sequence[Value]:
        body, count, outer_links = op.regions[0].block, len(op.results), self._links
        chains = {at: chain for at in range(count) if (chain := write_chain(op, at)) is not None}
        start = _Record(
            basic.cast(0, I64),
            {at: Tape.empty(op.results[at].type) for at in range(count) if at not in chains},
            {
                at: self._logs[op.operands[1 + at]]
                if op.results[at] in outer_links
                else UndoLog.empty(op.results[at].tensor_type)
                for at in chains
            },
            {at: TensorList.of(I64, 0) for at in chains},
        )

        def fill(*items: Any) -> list[Any]:
            args, record = items[:count], start.refilled(items[count:])
            tapes = {at: tape.pushed(args[at]) for at, tape in record.tapes.items()}
            marks = {at: record.marks[at].appended(log.positions.length) for at, log in record.logs.items()}
            self._logs.update((body.args[at], log) for at, log in record.logs.items())
            yielded = self.copy_block(body, [unwrap(arg) for arg in args])
            logs = {at: self._logs[body.yielded[1 + at]] for at in chains}
            return [*map(wrap, yielded), *_Record(record.trips + 1, tapes, logs, marks).flat()]

        self._links = outer_links.union(*chains.values())
        results = loop(wrap(operands[0]), [*map(wrap, operands[1:]), *start.flat()], fill)
        self._links = outer_links
        self._records[op] = record = start.refilled(results[count:])
        self._logs.update((op.results[at], log) for at, log in record.logs.items())
        return [unwrap(result) for result in results[:count]]

    # Backward

    def gradient_of(self, value: Value, gradients: Gradients) -> Any:
        if value in gradients:
            return gradients[value]
        is_list = isinstance(value.type, ListType)
        return gradient_lists.zeros_like(self.item(value)) if is_list else basic.zeros_like(self.tensor(value))

    def accumulate(self, value: Value, gradient: Any, gradients: Gradients) -> None:
        if value not in self.active:
            return
        if isinstance(gradient, Tensor):
            gradient = basic.ensure_shape(gradient, self.tensor(value).shape)
        if value in gradients:
            add: Any = functools.partial(apply, "add") if isinstance(gradient, Tensor) else gradient_lists.add
            gradient = add(gradients[value], gradient)
        gradients[value] = gradient

    def backward(self, block: Block, gradients: Gradients) -> None:
        self.is_recomputing = True
        for op in reversed(block.ops):
            if op.operands and any(result in gradients and result in self.active for result in op.results):
                self.builder.location = op.location
                if op.regions:
                    (self._backward_if if op.name == "if" else self._backward_while)(op, gradients)
                elif calls_python(op) or len(op.results) > 1:
                    raise no_derivative(op)
                else:
                    self._backward_primitive(op, gradients[op.result()], gradients)

    def _backward_primitive(self, op: Operation, grad: Any, gradients: Gradients) -> None:
        definition, operands = definition_of(op.name), [self.item(value) for value in op.operands]
        # The array that a write goes to comes last, so that its gradient can then be changed in place.
        for position, value in reversed(list(enumerate(op.operands))):
            if value not in self.active:
                continue
            if position == 0 and op.name in gradient_lists.READS:
                gradients[value] = gradient_lists.READS[op.name](
                    self.gradient_of(value, gradients), grad, *operands, **op.attrs
                )
            elif op.name in gradient_lists.RULES:
                self.accumulate(value, gradient_lists.RULES[op.name](position, grad, *operands, **op.attrs), gradients)
            elif position == 0 and definition.add_vjp and value in gradients:
                gradients[value] = definition.add_vjp(gradients[value], grad, *operands[1:], **op.attrs)
            elif definition.vjp is None:
                raise no_derivative(op)
            elif (part := definition.vjp(position, grad, self.tensor(op.result()), *operands, **op.attrs)) is not None:
                self.accumulate(value, part, gradients)

    def region(
        self, block: Block, args: Sequence[Any], seeds: Sequence[tuple[Value, Any]], gradients: Gradients
    ) -> None:
        """Compute `block` again, and go back through it from the gradients of what it yields."""
        self.copy_block(block, [unwrap(arg) for arg in args])
        for value, gradient in seeds:
            self.accumulate(value, gradient, gradients)
        self.backward(block, gradients)

    def _captured(self, op: Operation) -> list[Value]:
        return list(dict.fromkeys(v for block in op.blocks() for v in block.captures() if v in self.active))

    def _settle(self, values: Sequence[Value], sums: Sequence[Any], gradients: Gradients) -> None:
        for value, total in zip(values, sums, strict=True):
            gradients.pop(value, None)
            self.accumulate(value, total, gradients)

    def _backward_if(self, op: Operation, gradients: Gradients) -> None:
        captured = self._captured(op)

        def side(block: Block) -> list[Any]:
            inner = {value: gradients[value] for value in captured if value in gradients}
            seeds = [(block.yielded[result.index], gradients[result]) for result in op.results if result in gradients]
            self.region(block, (), seeds, inner)
            return [self.gradient_of(value, inner) for value in captured]

        sides = (functools.partial(side, block) for block in op.blocks())
        self._settle(captured, branch(self.item(op.operands[0]), *sides), gradients)

    def _backward_while(self, op: Operation, gradients: Gradients) -> None:
        body, captured, (count, tapes, logs, marks) = op.regions[0].block, self._captured(op), self._records[op]
        carried = [arg.index for arg in body.args if not self.active.isdisjoint((arg, op.results[arg.index]))]
        marks = {at: marks[at].appended(log.positions.length) for at, log in logs.items()}

        def step(done: Tensor, *state: Any) -> list[Any]:
            iteration, arrays, sums = count - 1 - done, state[: len(logs)], state[len(logs) :]
            spans = {at: (marks[at].get(iteration), marks[at].get(iteration + 1)) for at in logs}
            args = {at: self._shaped_like(tape.at(iteration), op.results[at]) for at, tape in tapes.items()}
            args |= {at: logs[at].undone(array, *spans[at]) for at, array in zip(logs, arrays, strict=True)}
            inner: Gradients = {}
            self._settle(captured, sums[len(carried) :], inner)
            seeds = [(body.yielded[1 + at], grad) for at, grad in zip(carried, sums, strict=False)]
            self.region(body, [args[at] for at in sorted(args)], seeds, inner)
            # Undoing the latest version again, rather than keeping the first, lets every write happen in place.
            return [
                *(logs[at].undone(self._latest(body.yielded[1 + at]), *spans[at]) for at in logs),
                *(self.gradient_of(value, inner) for value in (*(body.args[at] for at in carried), *captured)),
            ]

        starts = [self.gradient_of(value, gradients) for value in (*(op.results[at] for at in carried), *captured)]
        state = counted_loop(count, [*(self.tensor(op.results[at]) for at in logs), *starts], step)
        self._restored.update((op.results[at], array) for at, array in zip(logs, state, strict=False))
        sums = state[len(logs) :]
        self._settle(captured, sums[len(carried) :], gradients)
        for at, total in zip(carried, sums, strict=False):
            self.accumulate(op.operands[1 + at], total, gradients)

    def _latest(self, link: Value) -> Tensor:
        """The version of an array that was made last: `link`, or what an inner loop's gradient has made of it."""
        restored = self._restored.get(link)
        is_current = (
            restored is not None and isinstance(restored.content, Value) and self.builder.sees(restored.content)
        )
        return restored if restored is not None and is_current else self.tensor(link)

    def _shaped_like(self, taped: Any, result: Value) -> Any:
        """A value from a tape, with those of its sizes that no iteration changes."""
        if not isinstance(taped, Tensor) or result.op is None:
            return taped
        first, last = self.tensor(result.op.operands[1 + result.index]).dims, self.tensor(result).dims
        sizes = (from_dim(a) if a == b else own for a, b, own in zip(first, last, taped.shape, strict=True))
        return basic.ensure_shape(taped, sizes)


def no_derivative(op: Operation) -> UnsupportedError:
    if calls_python(op):
        return UnsupportedError(f"{describe_call(op)} has no gradient")
    return UnsupportedError(f"{f'{op.location}: ' if op.location else ''}`{op.name}` has no gradient")
