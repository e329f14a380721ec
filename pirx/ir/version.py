"""Tells whether a program has been edited."""

from __future__ import annotations

from pirx.ir.program import Program


class Version:
    """Two are equal only if they are of one program, unchanged but for the values of its parameters."""

    def __init__(self, program: Program) -> None:
        ops = tuple((op, op.name, op.operands, *map(id, op.attrs.values())) for op in program.walk())
        self._key = ops, tuple(program.inputs), tuple(program.outputs), tuple(program.parameters), program.signature
        self._attributes = [tuple(op.attrs.values()) for op in program.walk()]  # so that nothing else takes their ids

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Version) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key[:-1])
