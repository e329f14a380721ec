"""Runs a LegacyProgram as it stands, with a scope of variables for each entry into a block."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pirx.errors import ArgumentError, ArgumentTypeError, OperandError, RunError, fault
from pirx.ir import TensorType, dims
from pirx.legacy.operators import Step, only_name, operand_names, steps
from pirx.legacy.program import LegacyBlock, LegacyOp, LegacyProgram, Variable, name_of
from pirx.ops.array_list import ArrayList
from pirx.ops.interpreter import run_primitive, truth
from pirx.ops.primitive import definition_of
from pirx.ops.tensor import Tensor, building

UNASSIGNED = "variable {} is read before anything assigns it"


def run_legacy(
    program: LegacyProgram, feed: Mapping[str, Any], fetch_list: Iterable[Variable | str] | None = None
) -> list[Any]:
    """The last values of the global variables in `fetch_list`, or of the program's outputs."""
    block = program.global_block()
    fetched = [block.var(name_of(item)).name for item in (program.outputs if fetch_list is None else fetch_list)]
    scope = _Scope(block, None)
    scope.values.update(_checked_feed(program, feed))
    with building(None):
        scope.run()
    results = map(scope.read, fetched)
    return [list(map(np.array, item)) if isinstance(item, ArrayList) else np.array(item) for item in results]


def _checked_feed(program: LegacyProgram, feed: Mapping[str, Any]) -> dict[str, Any]:
    if feed.keys() != set(program.inputs):
        raise ArgumentError(f"the program's inputs are {program.inputs}, but the feed has {list(feed)}")
    arrays: dict[str, Any] = {}
    sizes: dict[str, dims.Dim] = {}
    for name in program.inputs:
        type_, array = program.global_block().var(name).type, np.asarray(feed[name])
        if not isinstance(type_, TensorType):
            raise ArgumentTypeError(f"the legacy executor is fed tensors only, but {name!r} is a {type_}")
        with np.errstate(all="ignore"):
            converted = array.astype(type_.dtype, copy=False) if array.dtype.kind in "biuf" else None
        if converted is None or not (type_.dtype.kind == "f" or np.array_equal(converted, array)):
            raise ArgumentTypeError(f"input {name!r} should be {type_}, which cannot hold these {array.dtype} values")
        for dim, size in zip(type_.shape, array.shape, strict=False):
            if (symbol := dims.symbol_name(dim)) is not None:
                sizes.setdefault(symbol, size)
        if tuple(dims.substitute(dim, sizes) for dim in type_.shape) != array.shape:
            raise ArgumentError(f"input {name!r} should be {type_}, but has shape {array.shape}")
        arrays[name] = converted
    return arrays


class _Scope:
    def __init__(self, block: LegacyBlock, parent: _Scope | None) -> None:
        self.block, self.parent = block, parent
        self.declared = block.vars
        self.values: dict[str, Any] = {}

    def holder(self, name: str) -> dict[str, Any]:
        scope = self
        while name not in scope.declared and scope.parent is not None:
            scope = scope.parent
        return scope.values

    def read(self, name: str) -> Any:
        try:
            return self.holder(name)[name]
        except KeyError:
            raise fault("UnboundLocalError", UNASSIGNED.format(repr(name))) from None

    def run(self) -> None:
        for op in self.block.ops:
            if op.type in ("conditional_block", "while"):
                while self.attempt(self.condition, op):
                    _Scope(self.block.program.block(op.attrs["sub_block"]), self).run()
                    if op.type != "while":
                        break
            else:
                self.attempt(self.compute, op)

    def attempt(self, action: Any, op: LegacyOp) -> Any:
        try:
            return action(op)
        except OperandError as error:
            raise op.invalid(error) from None
        except RunError as error:
            raise type(error)(f"{op.location}: {error}" if op.location else str(error)) from None

    def condition(self, op: LegacyOp) -> bool:
        predicate = self.read(only_name(op.inputs, "Condition" if op.type == "while" else "Cond"))
        if isinstance(predicate, ArrayList) or predicate.dtype != bool:
            raise OperandError("its condition should be a bool tensor")
        return truth(predicate)

    def compute(self, op: LegacyOp) -> None:
        if op.type == "assign":
            results = [self.read(only_name(op.inputs, "X"))]
        elif op.type == "select_input":
            mask, choices = self.read(only_name(op.inputs, "Mask")), op.inputs.get("X", ())
            if mask.size != 1 or not 0 <= mask.item() < len(choices):
                raise fault("IndexError", f"select_input has no input {mask}")
            results = [self.read(choices[int(mask.item())])]
        else:
            computed = map(self.primitive, steps(op, [self.read(name) for name in operand_names(op)]))
            results = [result for result in computed if result is not None]
        names = op.outputs.get("Out", ())
        if len(names) != len(results):
            raise OperandError(f"it has {len(results)} outputs, not {len(names)}")
        for name, result in zip(names, results, strict=True):
            self.holder(name)[name] = result

    def primitive(self, step: Step) -> Any:
        attrs = definition_of(step.name).check_attrs(step.attrs)
        if step.name == "parameter":
            if attrs["name"] not in self.block.program.parameters:
                raise OperandError(f"the program has no parameter {attrs['name']!r}")
            return self.block.program.parameters[attrs["name"]]
        operands = [operand.array if isinstance(operand, Tensor) else operand for operand in step.operands]
        return run_primitive(step.name, operands, attrs)
