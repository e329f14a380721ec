"""The source of random numbers."""

from __future__ import annotations

from pirx.ir import Operation
from pirx.ir.types import I64
from pirx.native.codegen.generator import Generator, lowers
from pirx.native.codegen.nodes import Node


@lowers("random_below")
def random_below(g: Generator, op: Operation) -> Node:
    g.writer.files["entropy.c"] = None
    g.writer.line("extern int64_t px_random_below(int64_t);")
    return g.writer.variable(I64, f"px_random_below({g.scalar(op.operands[0]).code})")
