"""`grad`."""

from __future__ import annotations

from collections.abc import Sequence

from pirx.ir import Program
from pirx.passes.gradient import differentiate
from pirx.runtime import as_primitives


def grad(program: Program, wrt: Sequence[str] | None = None) -> Program:
    """A program that takes the same inputs and returns `(loss, {name: gradient})`.

    `program` returns one float, the loss. `wrt` names inputs or parameters; the default is every float one that does
    not have `stop_gradient` set.
    """
    return differentiate(as_primitives(program), wrt)
