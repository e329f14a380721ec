"""Builds a program again, op by op, inferring every type afresh. A pass overrides `rewrite`."""

from __future__ import annotations

from collections.abc import Sequence

from pirx.errors import OperandError, VerifyError
from pirx.ir import ABSENT, Block, Builder, Operation, Program, Region, Value
from pirx.ir.builder import Varying, changed_sizes
from pirx.ir.program import empty_like
from pirx.ir.types import Type
from pirx.ops.tensor import building
from pirx.process_wide import gc_paused


class Rebuilder:
    """Copies `source` into `builder.program`, by default a new one. While it runs, Tensors emit to `builder`."""

    def __init__(self, source: Program, builder: Builder | None = None) -> None:
        self.source = source
        self.builder = builder or Builder(empty_like(source))
        self.mapping: dict[Value, Value] = {ABSENT: ABSENT}
        """From each value of the source to its latest copy. A loop's body is copied again until its sizes settle."""
        self._varying: dict[Operation, set[Varying]] = {}

    def run(self) -> Program:
        with gc_paused(), building(self.builder):
            for value in self.source.inputs:
                copy = self.mapping[value] = self.builder.add_input(self.input_type(value), value.name)
                copy.needs_gradient = value.needs_gradient
            self.begin()
            self.copy_block(self.source.global_block())
            self.builder.program.outputs = [self.mapping[value] for value in self.source.outputs]
        return self.builder.program

    def input_type(self, value: Value) -> Type:
        return value.type

    def begin(self) -> None:
        """Called once the inputs are there, before any op is copied."""

    def rewrite(self, op: Operation, operands: Sequence[Value]) -> Sequence[Value]:
        """Emit what stands for `op`, given its new operands, and return the new results. It never sees `yield`."""
        return self.copy(op, operands)

    def copy_block(self, block: Block, args: Sequence[Value] = ()) -> list[Value]:
        """Rewrite the ops of `block` at the insertion point, with `args` as its arguments. Returns what it yields."""
        self.mapping.update(zip(block.args, args, strict=False))
        outer = self.builder.location
        try:
            for op in block.ops:
                operands = [self.mapping[value] for value in op.operands]
                if op.name == "yield":
                    return operands
                self.builder.location = op.location
                for old, new in zip(op.results, self.rewrite(op, operands), strict=True):
                    self.mapping[old] = new
                    new.name = new.name or old.name
            return []
        finally:
            self.builder.location = outer

    def copy(self, op: Operation, operands: Sequence[Value]) -> Sequence[Value]:
        """`op` as it is, with the ops inside it rewritten."""
        if op.name == "if":
            then, otherwise = op.blocks()
            built = self.builder.build_if(
                operands[0], lambda: self.copy_block(then), lambda: self.copy_block(otherwise)
            )
            return built.results
        if op.name == "while":
            return self._copy_loop(op, operands)
        if op.is_foreign:
            return self._copy_foreign(op, operands)
        try:
            results = self.builder.create(op.name, operands, op.attrs).results
        except OperandError as error:
            raise VerifyError(f"{op.location}: {error}" if op.location else str(error)) from None
        if results and not operands:  # a mark that was set, rather than derived
            results[0].needs_gradient = op.results[0].needs_gradient
        return results

    def _copy_loop(self, op: Operation, operands: Sequence[Value]) -> Sequence[Value]:
        body = op.regions[0].block
        varying = self._varying.setdefault(op, set())  # kept, so that nested loops do not settle once per outer try

        def fill(args: Sequence[Value]) -> list[Value]:
            for old, new in zip(body.args, args, strict=True):
                new.name = old.name
            yielded = self.copy_block(body, args)
            varying.update(changed_sizes(args, yielded[1:]))
            return yielded

        return self.builder.build_while(operands[0], operands[1:], fill, varying).results

    def _copy_foreign(self, op: Operation, operands: Sequence[Value]) -> Sequence[Value]:
        regions = []
        for block in op.blocks():
            scope = self.builder.open_scope([arg.type for arg in block.args])
            for old, new in zip(block.args, scope.block.args, strict=True):
                new.name = old.name
            with self.builder.inside(scope):
                yielded = self.copy_block(block, scope.block.args)
            if block.last_op is not None and block.last_op.name == "yield":
                scope.block.insert(Operation("yield", yielded, location=block.last_op.location))
            regions.append(Region(scope.block))
        types = [result.type for result in op.results]
        return self.builder.insert(Operation(op.name, operands, types, op.attrs, regions, op.location)).results


def rebuild(program: Program) -> Program:
    """A copy whose types are all inferred. The sizes that a file declares are only known not to be refuted."""
    return Rebuilder(program).run()
