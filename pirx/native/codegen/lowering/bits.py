"""The bits of a float."""

from __future__ import annotations

from pirx.ir import Operation
from pirx.native.codegen.generator import Generator, lowers
from pirx.native.codegen.nodes import Apply, Node
from pirx.native.codegen.scalars import held_type


@lowers("bitcast", defers=True)
def bitcast(g: Generator, op: Operation) -> Node:
    old, new = (value.tensor_type.dtype for value in (op.operands[0], op.result()))
    function = f"px_bits_{held_type(old)}" if old.kind == "f" else f"px_from_bits_{held_type(new)}"
    return Apply(new, f"(({held_type(new)}){function}({{0}}))", (g.node(op.operands[0]),))
