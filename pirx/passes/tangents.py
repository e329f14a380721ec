"""Forward-mode differentiation, from Program to Program. A tangent goes beside each value, so a loop needs no tape."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

from pirx.ir import Block, ListType, Operation, Program, Structure, Value, assign_names
from pirx.ir.program import result_structure
from pirx.ir.structure import LEAF
from pirx.ops import basic
from pirx.ops.control import unwrap, wrap
from pirx.ops.primitive import definition_of
from pirx.ops.tensor import Tensor, building
from pirx.passes import gradient_lists
from pirx.passes.backward import Differentiator, Gradients, no_derivative
from pirx.passes.dead_code import eliminate_dead_code
from pirx.passes.dependence import active_values, holds_floats
from pirx.passes.derived import add_argument, returned_values, with_targets
from pirx.passes.rebuild import Rebuilder


def jvp(program: Program, wrt: Sequence[str] | None = None) -> Program:
    """A program that returns `(result, slope)`: how fast `result` changes along its last argument, `tangents`.

    That is a dict with an array for each name of `wrt`, which is as in `pirx.grad`. `slope` has the structure of
    `result`, and holds its own value where that is not a float.
    """
    source, targets = with_targets(program, wrt)
    returned = returned_values(source)
    pusher = _Pusher(source, targets, active_values(targets.values(), returned))
    result = pusher.run()
    with building(pusher.builder):
        slopes = [pusher.tangent(value) if holds_floats(value) else pusher.mapping[value] for value in returned]
    result.outputs = [*result.outputs[: len(returned)], *slopes, *result.outputs[len(returned) :]]
    pair = Structure("tuple", (result_structure(source),) * 2)
    result.signature = dataclasses.replace(result.signature, result=pair, output_names=())
    result = eliminate_dead_code(result, keeps_faults=False)  # the ops that were there make every check
    assign_names(result)
    return result


class _Pusher(Rebuilder):
    def __init__(self, source: Program, targets: dict[str, Value], active: set[Value]) -> None:
        super().__init__(source)
        self.targets, self.active = targets, active
        self.tangents: dict[Value, Value] = {}
        """For the latest copy of each active value."""

    def begin(self) -> None:
        for name, value in self.targets.items():
            if value.op:
                self.mapping[value] = self.builder.parameter(name, self.source.parameters[name])
        structure = Structure("dict", (LEAF,) * len(self.targets), tuple(self.targets))
        given = add_argument(
            self.builder, "tangents", structure, [Tensor(self.mapping[v]) for v in self.targets.values()]
        )
        self.tangents.update(zip(self.targets.values(), (tangent.value for tangent in given), strict=True))

    def tangent(self, value: Value) -> Value:
        if value in self.active and value in self.tangents:
            return self.tangents[value]
        item: Any = wrap(self.mapping[value])
        return unwrap(gradient_lists.zeros_like(item) if isinstance(value.type, ListType) else basic.zeros_like(item))

    def _set_tangents(self, values: Sequence[Value], copies: Sequence[Value], tangents: Sequence[Value]) -> None:
        for value, copy, tangent in zip(values, copies, tangents, strict=True):
            is_list = isinstance(value.type, ListType)
            self.tangents[value] = tangent if is_list else basic.ensure_shape(tangent, Tensor(copy).shape).value

    def rewrite(self, op: Operation, operands: Sequence[Value]) -> Sequence[Value]:
        if op.name == "parameter":
            return [self.builder.parameter(op.attrs["name"], self.source.parameters[op.attrs["name"]])]
        if self.active.isdisjoint(op.results):
            return self.copy(op, operands)
        if op.regions:
            return self._with_regions(op, operands)
        results = self.copy(op, operands)
        if (tangent := self._pushed(op, operands, results[0])) is None:
            self.tangents.pop(op.result(), None)
        else:
            self._set_tangents(op.results, results, [tangent])
        return results

    def _with_regions(self, op: Operation, operands: Sequence[Value]) -> Sequence[Value]:
        count, first = len(op.results), int(op.name == "while")
        args = op.regions[0].block.args
        varied = [at for at in range(count) if not self.active.isdisjoint((op.results[at], *args[at : at + 1]))]

        def fill(block: Block, given: Sequence[Value] = ()) -> list[Value]:
            if given:
                self._set_tangents([args[at] for at in varied], [given[at] for at in varied], given[count:])
            yielded = self.copy_block(block, given[:count])
            return [*yielded, *(self.tangent(block.yielded[first + at]) for at in varied)]

        fills = [functools.partial(fill, block) for block in op.blocks()]
        if op.name == "if":
            results = self.builder.build_if(operands[0], *fills).results
        else:
            inits = [*operands[1:], *(self.tangent(op.operands[1 + at]) for at in varied)]
            results = self.builder.build_while(operands[0], inits, fills[0]).results
        self._set_tangents([op.results[at] for at in varied], [results[at] for at in varied], results[count:])
        return results[:count]

    def _pushed(self, op: Operation, operands: Sequence[Value], out: Value) -> Value | None:
        definition = definition_of(op.name)
        if definition.is_linear(**op.attrs):
            pairs = zip(op.operands, operands, strict=True)
            return self.builder.emit(
                op.name, *(self.tangent(old) if holds_floats(old) else new for old, new in pairs), **op.attrs
            )
        tangents = {at: Tensor(self.tangent(value)) for at, value in enumerate(op.operands) if value in self.active}
        if definition.jvp is None:
            return self._by_transposing(op, [wrap(value) for value in operands], Tensor(out), tangents)
        arguments = Tensor(out), *map(wrap, operands)
        parts = [definition.jvp(at, tangent, *arguments, **op.attrs) for at, tangent in tangents.items()]
        parts = [basic.broadcast_to(part, Tensor(out).shape) for part in parts if part is not None]
        return unwrap(sum(parts[1:], parts[0])) if parts else None

    def _by_transposing(self, op: Operation, operands: list[Any], out: Tensor, tangents: dict[int, Tensor]) -> Value:
        """The gradient is linear in `grad`, so its own gradient with respect to `grad` is the forward derivative."""
        vjp, scratch = definition_of(op.name).vjp, self.builder.open_scope([out.type])
        if vjp is None:
            raise no_derivative(op)
        (grad,) = scratch.block.args
        with self.builder.inside(scratch):
            parts = [(vjp(at, Tensor(grad), out, *operands, **op.attrs), tangents[at]) for at in tangents]
            seeds = [(part.value, tangent) for part, tangent in parts if part is not None]
        differentiator = Differentiator(self.source, active_values([grad], (part for part, _ in seeds)), self.builder)
        differentiator.mapping.update((value, value) for value in (*scratch.block.captures(), *dict(seeds)))
        gradients: Gradients = {}
        differentiator.region(scratch.block, [basic.full(out.shape, 1, out.dtype)], seeds, gradients)
        scratch.block.discard()
        return unwrap(differentiator.gradient_of(grad, gradients))
