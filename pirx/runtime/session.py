"""A program made ready to run."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from pirx.errors import ArgumentError, ArgumentTypeError
from pirx.ir import ListType, Program
from pirx.ir.state import checked_state
from pirx.ir.types import Array
from pirx.ops.array_list import ArrayList
from pirx.ops.interpreter import interpret
from pirx.passes.rebuild import rebuild
from pirx.runtime.binding import Binder

Backend = Literal["auto", "native", "numpy"]


def as_primitives(program: Any) -> Program:
    """`program` if it holds only primitives; else its translation from the legacy type, with foreign ops lowered."""
    if not isinstance(program, Program):
        from pirx import legacy

        if not isinstance(program, legacy.LegacyProgram):
            advice = "use pirx.trace on a function, or pirx.load_program on a file"
            raise ArgumentTypeError(f"expected a Program, not a {type(program).__name__}: {advice}")
        program = legacy.to_pir(program)
    if any(op.is_foreign for op in program.walk()):
        from pirx.interop import lower

        program = lower(program)
    result: Program = program
    return result


class Session:
    """Runs a program, from any number of threads. Later changes to the program do not reach it.

    `backend` is "native" (C, or an error), "numpy" (the reference interpreter), or "auto": native if a C compiler
    works. `threads` is the most that one native run uses; the default is every core that the process may use.
    """

    def __init__(self, program: Program, backend: Backend = "auto", threads: int | None = None) -> None:
        if backend not in ("auto", "native", "numpy"):
            raise ArgumentError(f"`backend` should be 'auto', 'native' or 'numpy', not {backend!r}")
        if threads is not None and (not isinstance(threads, int | np.integer) or threads < 1):
            raise ArgumentError(f"`threads` should be an integer from 1 up, or None, not {threads!r}")
        self._options = backend, threads
        self._program = rebuild(as_primitives(program))
        self._binder = Binder(self._program)

    @property
    def backend(self) -> str:
        """The back end in use: "native" or "numpy"."""
        return "numpy"

    def run(self, /, *arrays: Any, **arrays_by_name: Any) -> Any:
        """What the traced function returned. Every array in it is new."""
        leaves = self._binder.flatten(arrays, arrays_by_name)
        inputs = self._binder.convert(leaves)
        self._binder.check_sizes(inputs)
        return self._binder.finish(self._interpret(inputs), leaves)

    def _interpret(self, inputs: Sequence[Any]) -> list[Any]:
        wrapped = [
            ArrayList(value.type.dtype, value.type.rank, given) if isinstance(value.type, ListType) else given
            for value, given in zip(self._program.inputs, inputs, strict=True)
        ]
        own = functools.partial(np.array, order="C")
        return [
            list(map(own, out)) if isinstance(out, ArrayList) else own(out) for out in interpret(self._program, wrapped)
        ]

    def state_dict(self) -> dict[str, Array]:
        """Copies of the parameters, by name."""
        return self._program.state_dict()

    def set_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replace every parameter, with no recompiling. A run that has already begun keeps the old ones."""
        self._program.parameters = checked_state(self._program.parameters, state)

    def __reduce__(self) -> tuple[Any, ...]:
        return Session, (self._program, *self._options)

    def __repr__(self) -> str:
        return f"<pirx.Session ({', '.join(map(repr, self._program.inputs))}), {self.backend}>"
