"""Runs a program of primitives with NumPy. It is the reference for every other back end.

It trusts no declared size: each op's type rule is checked against the operands that it really gets.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pirx.errors import RunError, UnsupportedError, fault
from pirx.ir import Block, Operation, Program, Value
from pirx.ir.types import I64, Array
from pirx.ops.primitive import definition_of

AMBIGUOUS_CONDITION = "a condition has {} elements, not 1: use .all(), .any() or np.where"


class Observer:
    """Hears each step of a run. `values` holds what each value held last. A method may raise to end the run."""

    def on_op(self, op: Operation, values: Mapping[Value, Any]) -> None:
        """A primitive has run."""

    def on_branch(self, op: Operation, taken: bool, values: Mapping[Value, Any]) -> None:
        """An `if` is about to run one of its regions."""

    def on_iteration(self, op: Operation, index: int, values: Mapping[Value, Any]) -> None:
        """A `while` is about to run its body, whose arguments are set."""

    def on_exit(self, op: Operation, iterations: int, values: Mapping[Value, Any]) -> None:
        """An `if` or a `while` has ended, and its results are set. For an `if`, `iterations` is 1."""

    def on_fault(self, op: Operation, error: RunError, values: Mapping[Value, Any]) -> None:
        """An op has faulted."""


def interpret(
    program: Program,
    inputs: Sequence[Any],
    parameters: Mapping[str, Array] | None = None,
    observer: Observer | None = None,
) -> list[Any]:
    """The flat outputs, which may share memory with inputs, constants and each other. A list is an `ArrayList`."""
    run = _Run(program.parameters if parameters is None else parameters, observer)
    run.values.update(zip(program.inputs, inputs, strict=True))
    with np.errstate(all="ignore"):
        run.block(program.global_block())
    return [run.values[value] for value in program.outputs]


def run_primitive(name: str, operands: Sequence[Any], attrs: Mapping[str, Any]) -> Any:
    """Check and run one primitive, other than `parameter`. `check` gives None."""
    definition = definition_of(name)
    definition.check_arrays(operands, attrs)
    with np.errstate(all="ignore"):
        return definition.kernel(*operands, **attrs)


def truth(predicate: Any) -> bool:
    if predicate.size != 1:
        raise fault("ValueError", AMBIGUOUS_CONDITION.format(predicate.size))
    return bool(predicate.item())


class _Run:
    def __init__(self, parameters: Mapping[str, Array], observer: Observer | None) -> None:
        self.parameters, self.observer = parameters, observer
        self.values: dict[Value, Any] = {}
        self.checked: dict[Operation, list[Any]] = {}  # the sizes that each op was last found right for

    def block(self, block: Block) -> list[Any]:
        """Run `block`, and return what it yields."""
        for op in block.ops:
            operands = [self.values[value] for value in op.operands]
            if op.name == "yield":
                return operands
            if op.name == "if":
                self.branch(op, operands[0])
            elif op.name == "while":
                self.loop(op, *operands)
            else:
                self.primitive(op, operands)
        return []

    def located(self, op: Operation, error: Exception) -> RunError:
        kind = "MemoryError" if not isinstance(error, RunError) else type(error).__name__.removeprefix("Run")
        placed = fault(kind, str(error), op.location)
        if self.observer:
            self.observer.on_fault(op, placed, self.values)
        return placed

    def decide(self, op: Operation, predicate: Any) -> bool:
        try:
            return truth(predicate)
        except RunError as error:
            raise self.located(op, error) from None

    def finish(self, op: Operation, results: Sequence[Any], iterations: int) -> None:
        self.values.update(zip(op.results, results, strict=True))
        if self.observer:
            self.observer.on_exit(op, iterations, self.values)

    def branch(self, op: Operation, predicate: Any) -> None:
        taken = self.decide(op, predicate)
        if self.observer:
            self.observer.on_branch(op, taken, self.values)
        self.finish(op, self.block(op.regions[0 if taken else 1].block), 1)

    def loop(self, op: Operation, go: Any, *inits: Any) -> None:
        body, carried, index = op.regions[0].block, list(inits), 0
        while self.decide(op, go):
            self.values.update(zip(body.args, carried, strict=True))
            if self.observer:
                self.observer.on_iteration(op, index, self.values)
            go, *carried = self.block(body)
            index += 1
        self.finish(op, carried, index)

    def primitive(self, op: Operation, operands: Sequence[Any]) -> None:
        if op.is_foreign:
            raise UnsupportedError(f"{op.name!r} is a foreign op: lower the program first, as `pirx.Session` does")
        definition = definition_of(op.name)
        sizes = [getattr(operand, "shape", None) for operand in operands]
        if definition.reads_sizes:
            sizes += [
                int(item) for item, shape in zip(operands, sizes, strict=True) if shape == () and item.dtype == I64
            ]
        try:
            if self.checked.get(op) != sizes:
                definition.check_arrays(operands, op.attrs)
                self.checked[op] = sizes
            is_parameter = op.name == "parameter"
            result = self.parameters[op.attrs["name"]] if is_parameter else definition.kernel(*operands, **op.attrs)
        except (RunError, MemoryError) as error:
            raise self.located(op, error) from None
        except ValueError as error:
            if "too big" not in str(error) and "too large" not in str(error):  # NumPy's word for a size past memory
                raise
            raise self.located(op, error) from None
        if definition.has_several_results:
            self.values.update(zip(op.results, result, strict=True))
        elif op.results:
            self.values[op.results[0]] = result
        if self.observer:
            self.observer.on_op(op, self.values)
