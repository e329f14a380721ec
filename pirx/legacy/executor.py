"""Runs a LegacyProgram as it stands, with a scope of variables for each entry into a block."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from pirx.errors import OperandError, RunError, fault
from pirx.legacy.operators import Step, only_name, operand_names, steps
from pirx.legacy.program import LegacyBlock, LegacyOp, LegacyProgram, Variable, name_of
from pirx.ops.array_list import ArrayList, own_copy, run_time_value
from pirx.ops.interpreter import run_primitive, truth
from pirx.ops.primitive import definition_of
from pirx.ops.tensor import Tensor, building

UNASSIGNED = "variable {} is read before anything assigns it"


def run_legacy(
    program: LegacyProgram, feed: Mapping[str, Any], fetch_list: Iterable[Variable | str] | None = None
) -> list[Any]:
    """The last values of the global variables in `fetch_list`, or of the outputs. `feed` fits the inputs' types."""
    block = program.global_block()
    fetched = [block.var(name_of(item)).name for item in (program.outputs if fetch_list is None else fetch_list)]
    scope = _Scope(block, None)
    for name in program.inputs:
        scope.values[name] = run_time_value(block.var(name).type, feed[name])
    with building(None):
        scope.run()
    return [own_copy(scope.read(name)) for name in fetched]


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
