"""Reverse-mode differentiation, from Program to Program.

A loop records its carried values on tapes, one list each. Its gradient is a loop that takes them back, computes that
iteration again, and differentiates it; a branch is likewise computed again. An inner loop's tapes thus live inside
one iteration of the outer gradient, and lists never nest.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from pirx.errors import ArgumentError, UnsupportedError
from pirx.ir import Block, ListType, Operation, Program, Structure, TensorType, Value, assign_names
from pirx.ir.core import sources
from pirx.ir.structure import LEAF
from pirx.ops import basic
from pirx.ops.control import Item, branch, counted_loop, unwrap, wrap
from pirx.ops.primitive import definition_of
from pirx.ops.tensor import Tensor, apply, building, from_dim
from pirx.passes import gradient_lists
from pirx.passes.dead_code import eliminate_dead_code, remove_dead_code
from pirx.passes.gradient_lists import Tape
from pirx.passes.rebuild import Rebuilder, rebuild

Gradients = dict[Value, Item]
"""What has been summed so far, for values of the source program."""


def differentiate(program: Program, wrt: Sequence[str] | None = None) -> Program:
    """A program of the same inputs that returns `(loss, {name: gradient})`."""
    if not program.trainable:
        raise ArgumentError("the program was saved with trainable=False, which drops what gradients need")
    source = rebuild(program)
    loss, targets = _loss_of(source), _targets(source, wrt)
    remove_dead_code(source, kept=[value.op for value in targets.values() if value.op])
    differentiator = _Differentiator(source, _active_values(loss, targets.values()))
    result = differentiator.run()
    with building(differentiator.builder):
        gradients: Gradients = {loss: basic.full(differentiator.tensor(loss).shape, 1, loss.tensor_type.dtype)}
        differentiator.backward(source.global_block(), gradients)
        wanted = [unwrap(differentiator.gradient_of(value, gradients)) for value in targets.values()]
    result.outputs = [result.outputs[0], *wanted, *result.outputs[1:]]
    by_name = Structure("dict", (LEAF,) * len(targets), tuple(targets))
    result.signature = dataclasses.replace(
        source.signature, result=Structure("tuple", (LEAF, by_name)), output_names=()
    )
    result = eliminate_dead_code(result, keeps_faults=False)  # the forward ops make every check
    assign_names(result)
    return result


def _loss_of(program: Program) -> Value:
    returned = program.outputs[: len(program.outputs) - len(program.signature.updates)]
    type_ = returned[0].type if len(returned) == 1 else None
    if not isinstance(type_, TensorType) or type_.dtype.kind != "f" or type_.size != 1:
        types = ", ".join(str(value.type) for value in returned) or "nothing"
        raise ArgumentError(
            f"a gradient is of one float, the loss, but the program returns {types}; return a sum or a mean"
        )
    return returned[0]


def _targets(program: Program, wrt: Sequence[str] | None) -> dict[str, Value]:
    parameters = {op.attrs["name"]: op.result() for op in program.walk() if op.name == "parameter"}
    named = parameters | {value.name: value for value in program.inputs}
    floats = {name: value for name, value in named.items() if getattr(value.type, "dtype", np.dtype(bool)).kind == "f"}
    if wrt is None:
        ordered = [*(value.name for value in program.inputs), *parameters]
        wrt = [name for name in ordered if name in floats and floats[name].needs_gradient]
    wrt = [wrt] if isinstance(wrt, str) else wrt
    if unknown := [name for name in wrt if name not in floats]:
        raise ArgumentError(f"`wrt` has {unknown}, but the float inputs and parameters are {list(floats)}")
    if not wrt:
        raise ArgumentError("every input and parameter has stop_gradient set; name some in `wrt`")
    return {name: floats[name] for name in wrt}


def _active_values(loss: Value, targets: Collection[Value]) -> set[Value]:
    """The floats that lie between a target and the loss."""
    feeds: dict[Value, list[Value]] = {loss: []}
    pending = [loss]
    while pending:
        value = pending.pop()
        for source in () if value.produced_by("stop_gradient") else sources(value):
            if isinstance(source.type, TensorType | ListType) and source.type.dtype.kind == "f":
                pending += [source] * (source not in feeds)
                feeds.setdefault(source, []).append(value)
    active = set(pending := [value for value in targets if value in feeds])
    while pending:
        following = [value for value in feeds[pending.pop()] if value not in active]
        active.update(following)
        pending += following
    return active


class _Differentiator(Rebuilder):
    def __init__(self, source: Program, active: set[Value]) -> None:
        super().__init__(source)
        self.active = active
        self.tapes: dict[Operation, tuple[Tensor, list[Tape]]] = {}
        """For the latest copy of each loop: its trip count, and a tape for each carried value."""
        self.is_recomputing = False

    def item(self, value: Value) -> Any:
        return wrap(self.mapping[value])

    def tensor(self, value: Value) -> Tensor:
        return Tensor(self.mapping[value])

    # Forward

    def rewrite(self, op: Operation, operands: Sequence[Value]) -> Sequence[Value]:
        if op.name == "check" and self.is_recomputing:
            return ()
        if op.name == "parameter":  # wherever it was read, its gradient is summed in one place
            return [self.builder.parameter(op.attrs["name"], self.source.parameters[op.attrs["name"]])]
        if op.name != "while" or self.active.isdisjoint(op.results):
            return self.copy(op, operands)
        count = len(op.results)
        empty = [Tape.empty(result.type) for result in op.results]

        def fill(args: Sequence[Value]) -> list[Value]:
            tapes = Tape.regrouped(empty, args[count + 1 :])
            pushed = [value for tape, arg in zip(tapes, args, strict=False) for value in tape.pushed(wrap(arg)).values]
            return [*self.copy_block(op.regions[0].block, args[:count]), (Tensor(args[count]) + 1).value, *pushed]

        inits = [*operands[1:], self.builder.size(0), *(value for tape in empty for value in tape.values)]
        results = self.builder.build_while(operands[0], inits, fill).results
        self.tapes[op] = Tensor(results[count]), Tape.regrouped(empty, results[count + 1 :])
        return results[:count]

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
                    (self.backward_if if op.name == "if" else self.backward_while)(op, gradients)
                else:
                    self.backward_primitive(op, gradients[op.result()], gradients)

    def backward_primitive(self, op: Operation, grad: Any, gradients: Gradients) -> None:
        definition, operands = definition_of(op.name), [self.item(value) for value in op.operands]
        for position, value in enumerate(op.operands):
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
                raise UnsupportedError(f"{f'{op.location}: ' if op.location else ''}`{op.name}` has no gradient")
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

    def captured(self, op: Operation) -> list[Value]:
        return list(dict.fromkeys(v for block in op.blocks() for v in block.captures() if v in self.active))

    def settle(self, values: Sequence[Value], sums: Sequence[Any], gradients: Gradients) -> None:
        for value, total in zip(values, sums, strict=True):
            gradients.pop(value, None)
            self.accumulate(value, total, gradients)

    def backward_if(self, op: Operation, gradients: Gradients) -> None:
        captured = self.captured(op)

        def side(block: Block) -> list[Any]:
            inner = {value: gradients[value] for value in captured if value in gradients}
            seeds = [(block.yielded[result.index], gradients[result]) for result in op.results if result in gradients]
            self.region(block, (), seeds, inner)
            return [self.gradient_of(value, inner) for value in captured]

        sides = (functools.partial(side, block) for block in op.blocks())
        self.settle(captured, branch(self.item(op.operands[0]), *sides), gradients)

    def backward_while(self, op: Operation, gradients: Gradients) -> None:
        body, captured, (count, tapes) = op.regions[0].block, self.captured(op), self.tapes[op]
        carried = [arg.index for arg in body.args if not self.active.isdisjoint((arg, op.results[arg.index]))]

        def step(done: Tensor, *sums: Any) -> list[Any]:
            args = [
                self.shaped_like(tape.at(count - 1 - done), result)
                for tape, result in zip(tapes, op.results, strict=True)
            ]
            inner: Gradients = {}
            self.settle(captured, sums[len(carried) :], inner)
            self.region(
                body, args, [(body.yielded[1 + at], grad) for at, grad in zip(carried, sums, strict=False)], inner
            )
            return [self.gradient_of(value, inner) for value in (*(body.args[at] for at in carried), *captured)]

        starts = [self.gradient_of(value, gradients) for value in (*(op.results[at] for at in carried), *captured)]
        sums = counted_loop(count, starts, step)
        self.settle(captured, sums[len(carried) :], gradients)
        for at, total in zip(carried, sums, strict=False):
            self.accumulate(op.operands[1 + at], total, gradients)

    def shaped_like(self, taped: Any, result: Value) -> Any:
        """A value from a tape, with those of its sizes that no iteration changes."""
        if not isinstance(taped, Tensor) or result.op is None:
            return taped
        first, last = self.tensor(result.op.operands[1 + result.index]).dims, self.tensor(result).dims
        sizes = (from_dim(a) if a == b else own for a, b, own in zip(first, last, taped.shape, strict=True))
        return basic.ensure_shape(taped, sizes)
