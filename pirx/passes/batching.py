"""Runs a program on a batch of inputs, from Program to Program.

An op whose operands vary by item is batched by its rule. Where there is none, or control flow differs by item, the op
runs in a loop over the items. Where sizes or lists differ by item, the loop goes around the enclosing op instead, and
in the end around the whole program.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pirx.errors import ArgumentError, UnsupportedError
from pirx.ir import Block, Builder, ListType, Operation, Program, Structure, TensorType, Value, assign_names, dims
from pirx.ir.program import empty_like, result_structure
from pirx.ir.types import shape_of
from pirx.ops import basic
from pirx.ops.composites.arguments import axis_of, pick
from pirx.ops.control import TensorList, branch, counted_loop, unwrap, wrap
from pirx.ops.tensor import Size, Tensor, building, from_dim
from pirx.passes.batching_rules import RULES, Batched
from pirx.passes.calls import without_shortcuts
from pirx.passes.dead_code import eliminate_dead_code
from pirx.passes.dependence import downstream, is_unrepeatable
from pirx.passes.rebuild import Rebuilder

Axes = int | Sequence[int | None] | Mapping[str, int]


def vmap(program: Program, in_axes: Axes = 0, out_axes: int | Sequence[int] = 0) -> Program:
    """A program whose inputs and outputs have one more axis, along which each item is one call of `program`.

    `in_axes` says where that axis is: one place for all inputs, a place or None for each, or places by input name. An
    input with none is shared by all items. `out_axes` is one place for all outputs, or one for each.
    """
    source = eliminate_dead_code(without_shortcuts(program))
    _require_batchable(source)
    axes, builder = _input_axes(source, in_axes), Builder(empty_like(source))
    places = [out_axes] * len(source.outputs) if isinstance(out_axes, int) else list(out_axes)
    if len(places) != len(source.outputs):
        raise ArgumentError(f"`out_axes` has {len(places)} entries, but the program has {len(source.outputs)} outputs")
    with building(builder):
        batcher = _Batcher(source, builder, axes)
        outputs = zip(batcher.outputs(), places, strict=True)
        builder.program.outputs = [basic.move_axis(x, 0, axis_of(place, x.ndim)).value for x, place in outputs]
    result = eliminate_dead_code(builder.program)
    assign_names(result)
    return result


def _require_batchable(program: Program) -> None:
    def is_fixed(structure: Structure) -> bool:
        return structure.kind not in ("rows", "either") and all(map(is_fixed, structure.children))

    if program.signature.updates:
        name = program.inputs[program.signature.updates[0]].name
        raise UnsupportedError(f"a function that writes to its argument `{name}` cannot be batched: write to a copy")
    if not is_fixed(result_structure(program)) or any(isinstance(value.type, ListType) for value in program.outputs):
        raise UnsupportedError("a result whose length or structure depends on the inputs cannot be batched")


def _input_axes(program: Program, in_axes: Axes) -> dict[Value, int]:
    inputs = {value.name: value for value in program.inputs}
    if isinstance(in_axes, int):
        in_axes = dict.fromkeys(inputs, in_axes)
    elif not isinstance(in_axes, Mapping):
        if len(in_axes) != len(inputs):
            raise ArgumentError(f"`in_axes` has {len(in_axes)} entries, but the inputs are {list(inputs)}")
        in_axes = {name: axis for name, axis in zip(inputs, in_axes, strict=True) if axis is not None}
    if not in_axes or not inputs.keys() >= in_axes.keys():
        raise ArgumentError(f"`in_axes` should give an axis for at least one of {list(inputs)}, and for no others")
    return {inputs[name]: axis_of(axis, inputs[name].tensor_type.rank + 1) for name, axis in in_axes.items()}


def _is_data(value: Value) -> bool:
    """Whether it can vary by item when its operands do. The items of a batch share their sizes."""
    return not (value.produced_by("dim") or value.produced_by("list_length"))


def _inputs_of(op: Operation) -> list[Value]:
    return [*op.operands, *(value for block in op.blocks() for value in block.captures())]


class _Batcher(Rebuilder):
    def __init__(self, source: Program, builder: Builder, axes: Mapping[Value, int]) -> None:
        super().__init__(source, builder)
        taken = {name for value in source.global_block().values() for name in dims.symbols(*shape_of(value.type))}
        name = "batch"
        while name in taken:
            name += "_"
        for value in source.inputs:
            type_ = value.type
            if value in axes:
                shape = value.tensor_type.shape
                type_ = TensorType(
                    value.tensor_type.dtype, (*shape[: axes[value]], dims.symbol(name), *shape[axes[value] :])
                )
            self.mapping[value] = builder.add_input(type_, value.name)
            self.mapping[value].needs_gradient = value.needs_gradient
        for value, axis in axes.items():
            self.mapping[value] = basic.move_axis(Tensor(self.mapping[value]), axis, 0).value
        self.count: Size = from_dim(dims.symbol(name))
        self.varying = downstream(axes, _is_data)
        self.looped: set[Operation] = set()
        self._is_per_item = False

    # What to loop over

    def outputs(self) -> list[Tensor]:
        block = self.source.global_block()
        inputs = [value for value in self.source.inputs if value in self.varying]
        while True:  # the results of a looped op all vary, which may call for more loops
            before = len(self.looped)
            if any(map(is_unrepeatable, block.walk())) or not self._plan(block):  # each item makes its own draws
                return self._per_item(inputs, self.source.outputs, lambda: self.copy_block(block))
            if len(self.looped) == before:
                break
            self.varying = downstream([*inputs, *(value for op in self.looped for value in op.results)], _is_data)
        self.copy_block(block)
        return [self._operand(value).whole() for value in self.source.outputs]

    def _plan(self, block: Block) -> bool:
        """Note the ops of `block` that need a loop. False if one of them cannot have one."""
        for op in block.ops:
            if op.name == "yield" or self.varying.isdisjoint(_inputs_of(op)):
                continue
            if op in self.looped or not self._batches(op):
                if not self._can_loop(op):
                    return False
                self.looped.add(op)
        return True

    def _batches(self, op: Operation) -> bool:
        if op.regions:
            conditions = [op.operands[0], *op.regions[0].block.yielded[: op.name == "while"]]
            return self.varying.isdisjoint(conditions) and all(map(self._plan, op.blocks()))
        if op.name not in RULES:
            return False
        allowed = RULES[op.name].varying
        return allowed is None or all(at in allowed for at, value in enumerate(op.operands) if value in self.varying)

    def _can_loop(self, op: Operation) -> bool:
        """Whether only tensors that have the same sizes for all items go in and come out."""
        inputs = _inputs_of(op)
        if any(isinstance(value.type, ListType) for value in (*op.results, *filter(self.varying.__contains__, inputs))):
            return False
        given = (dim for value in inputs for dim in (*shape_of(value.type), value.known or 0))
        return set(dims.symbols(*given)).issuperset(dims.symbols(*(d for r in op.results for d in shape_of(r.type))))

    # Copying

    def _operand(self, value: Value) -> Batched:
        return Batched(wrap(self.mapping[value]), value in self.varying, self.count)

    def _carried(self, value: Value, varies: bool) -> Value:
        return unwrap(self._operand(value).whole()) if varies else self.mapping[value]

    def rewrite(self, op: Operation, operands: Sequence[Value]) -> Sequence[Value]:
        if op.name == "parameter":
            return [self.builder.parameter(op.attrs["name"], self.source.parameters[op.attrs["name"]])]
        inputs = [] if self._is_per_item else [value for value in _inputs_of(op) if value in self.varying]
        if not inputs:
            return self.copy(op, operands)
        if op in self.looped:
            return self._looped(op, inputs)
        if op.regions:
            return self._with_regions(op, operands[0])
        result: Any = RULES[op.name].function(op.name, *map(self._operand, op.operands), **op.attrs)
        if op.name == "list_get":
            result = basic.ensure_shape(result, (self.count, *Tensor(result).shape[1:]))
        return [result if isinstance(result, Value) else unwrap(result)]

    def _with_regions(self, op: Operation, condition: Value) -> Sequence[Value]:
        varies = [result in self.varying for result in op.results]

        def fill(block: Block, args: Sequence[Value] = ()) -> list[Value]:
            self.copy_block(block, args)
            return list(map(self._carried, block.yielded, [False] * (op.name == "while") + varies))

        fills = [functools.partial(fill, block) for block in op.blocks()]
        if op.name == "if":
            return self.builder.build_if(condition, *fills).results
        return self.builder.build_while(condition, list(map(self._carried, op.operands[1:], varies)), fills[0]).results

    def _looped(self, op: Operation, inputs: Sequence[Value]) -> list[Value]:
        def run() -> None:
            self.mapping.update(zip(op.results, self.copy(op, [self.mapping[v] for v in op.operands]), strict=True))

        if op.name == "check" and op.operands[0] in self.varying:  # only a failure needs to know whose it is
            branch(self._operand(op.operands[0]).item.all(), list, lambda: self._per_item(inputs, (), run))
            return []
        return [result.value for result in self._per_item(inputs, op.results, run)]

    def _per_item(self, inputs: Sequence[Value], results: Sequence[Value], run: Callable[[], object]) -> list[Tensor]:
        """`results` for all items, from a loop in which `run` maps them. Each must keep its sizes."""
        whole = {value: self.mapping[value] for value in inputs}
        shapes: list[Sequence[dims.Dim]] = []

        def step(index: Tensor, *collected: TensorList) -> list[TensorList]:
            self.mapping.update((value, pick(Tensor(batch), index, 0).value) for value, batch in whole.items())
            self._is_per_item = True
            run()
            self._is_per_item = False
            shapes[:] = [self.mapping[value].tensor_type.shape for value in results]
            return [items.appended(self.mapping[value]) for items, value in zip(collected, results, strict=True)]

        empty = [TensorList.of(value.tensor_type.dtype, value.tensor_type.rank) for value in results]
        collected = counted_loop(self.count, empty, step)
        self.mapping.update(whole)
        stacked = (
            items.stack(list(map(from_dim, shape)) if all(map(self.builder.sees_dim, shape)) else None)
            for items, shape in zip(collected, shapes, strict=True)
        )
        return [basic.ensure_shape(result, (self.count, *result.shape[1:])) for result in stacked]
