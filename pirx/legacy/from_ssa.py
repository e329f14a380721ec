"""Program to LegacyProgram: each value becomes a variable, and regions become sub-blocks that assign their results."""

from __future__ import annotations

import copy
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pirx.errors import ArgumentTypeError, UnsupportedError
from pirx.ir import Block, Operation, Program, TensorType, Type, Value, unique_names
from pirx.legacy.operators import spelling
from pirx.legacy.program import GivenSlots, LegacyBlock, LegacyProgram, Variable
from pirx.process_wide import gc_paused


def from_pir(program: Program) -> LegacyProgram:
    """The legacy form of `program`, with the same inputs and outputs. The two share their parameters' arrays."""
    if not isinstance(program, Program):
        raise ArgumentTypeError(f"`from_pir` takes a Program, not a {type(program).__name__}")
    if foreign := sorted({op.name for op in program.walk() if op.is_foreign}):
        raise UnsupportedError(f"foreign ops have no legacy form, so use `pirx.interop.lower` first: {foreign}")
    with gc_paused():
        return _Translator(program).run()


def variable_names(program: Program) -> dict[Value, str]:
    """The variable that `from_pir` makes for each top-level value: its own name, or `tmp_3` for `%3`."""
    names = unique_names(program)
    taken = {*names.values()}
    for value, name in names.items():
        if name.isdigit() and f"tmp_{name}" not in taken and value.owner is not program.global_block():
            names[value] = f"tmp_{name}"
    return names


class _Translator:
    def __init__(self, program: Program) -> None:
        self.program, self.legacy = program, LegacyProgram()
        self.names = variable_names(program)
        self.taken = set(self.names.values())
        self.counters: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)

    def run(self) -> LegacyProgram:
        program, legacy = self.program, self.legacy
        legacy.inputs = self.declare(legacy.global_block(), program.inputs)
        self.fill(legacy.global_block(), program.global_block())
        legacy.outputs = self.spell(program.outputs)
        legacy.parameters, legacy.metadata = dict(program.parameters), copy.deepcopy(program.metadata)
        legacy.signature, legacy.trainable = program.signature, program.trainable
        return legacy

    def spell(self, values: Iterable[Value]) -> list[str]:
        return [self.names[value] for value in values]

    def declare(self, block: LegacyBlock, values: Iterable[Value]) -> list[str]:
        return [block.add_var(Variable(self.names[v], v.type, v.stop_gradient)).name for v in values]

    def helper(self, block: LegacyBlock, stem: str, type_: Type, stop_gradient: bool = True) -> str:
        name = next(name for n in self.counters[stem] if (name := f"{stem}_{n}.tmp") not in self.taken)
        return block.add_var(Variable(name, type_, stop_gradient)).name

    def fill(self, block: LegacyBlock, source: Block) -> None:
        for op in source.ops:
            if op.name == "if":
                self.branch(block, op)
            elif op.name == "while":
                self.loop(block, op)
            elif op.name != "yield":
                kind, inputs, attrs = spelling(op, self.spell(op.operands))
                block.append_op(kind, inputs, {"Out": self.declare(block, op.results)}, attrs, op.location)

    def branch(self, block: LegacyBlock, op: Operation) -> None:
        def append(kind: str, inputs: GivenSlots, out: str | Sequence[str], **attrs: Any) -> None:
            block.append_op(kind, inputs, {"Out": out}, attrs, op.location)

        def arm(condition: str, source: Block) -> list[str]:
            inner = self.legacy.create_block(block)
            outputs = [self.helper(block, "branch", value.type, value.stop_gradient) for value in source.yielded]
            self.fill(inner, source)
            _assign(inner, dict(zip(outputs, self.spell(source.yielded), strict=True)), op)
            append("conditional_block", {"Cond": condition, "Input": _outer_reads(inner)}, outputs, sub_block=inner)
            return outputs

        predicate, type_ = self.names[op.operands[0]], op.operands[0].tensor_type
        then = arm(predicate, op.regions[0].block)
        negated = self.helper(block, "logical_not", type_)
        append("logical_not", {"X": predicate}, negated)
        otherwise = arm(negated, op.regions[1].block)
        if op.results:
            mask = self.helper(block, "cast", TensorType(np.dtype("int32"), type_.shape))
            append("cast", {"X": predicate}, mask, out_dtype="int32")
            for result, *choices in zip(self.declare(block, op.results), otherwise, then, strict=True):
                append("select_input", {"Mask": mask, "X": choices}, result)

    def loop(self, block: LegacyBlock, op: Operation) -> None:
        body, inner = op.regions[0].block, self.legacy.create_block(block)
        written = [self.helper(block, "condition", op.operands[0].type), *self.declare(block, op.results)]
        _assign(block, dict(zip(written, self.spell(op.operands), strict=True)), op)
        self.names.update(zip(body.args, written[1:], strict=True))
        self.fill(inner, body)
        sources, positions = self.spell(body.yielded), {name: index for index, name in enumerate(written)}
        for index, value in enumerate(body.yielded):
            if positions.get(sources[index], index) < index:  # an earlier assignment would overwrite it, as in a swap
                saved = self.helper(inner, "saved", value.type, value.stop_gradient)
                _assign(inner, {saved: sources[index]}, op)
                sources[index] = saved
        _assign(inner, dict(zip(written, sources, strict=True)), op)
        inputs: GivenSlots = {"Condition": written[0], "X": _outer_reads(inner)}
        block.append_op("while", inputs, {"Out": written}, {"sub_block": inner}, op.location)


def _assign(block: LegacyBlock, sources: Mapping[str, str], op: Operation) -> None:
    for target, source in sources.items():
        block.append_op("assign", {"X": source}, {"Out": target}, None, op.location)


def _outer_reads(block: LegacyBlock) -> list[str]:
    """The ops of a finished block list what their own sub-blocks read."""
    names = (name for op in block.ops for slot in op.inputs.values() for name in slot)
    return [name for name in dict.fromkeys(names) if name not in block.vars]
