"""A program made ready to run."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from pirx.errors import ArgumentError, ArgumentTypeError, CompileError, PirxWarning
from pirx.ir import ListType, Program
from pirx.ir.attributes import frozen
from pirx.ir.state import checked_state
from pirx.ir.structure import LEAF
from pirx.ir.types import Array
from pirx.ops.array_list import ArrayList
from pirx.ops.interpreter import interpret
from pirx.passes.rebuild import rebuild
from pirx.runtime.binding import Binder

if TYPE_CHECKING:
    from pirx.runtime.native import Executable

Backend = Literal["auto", "native", "numpy"]


@functools.cache
def _warn_once(message: str) -> None:
    warnings.warn(message, PirxWarning, stacklevel=4)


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
        primitives = as_primitives(program)
        self._program = rebuild(primitives) if primitives is program else primitives
        # An array that could still be changed in place is copied.
        self._program.parameters = {name: frozen(array) for name, array in self._program.parameters.items()}
        self._binder = Binder(self._program)
        self._executable = None if backend == "numpy" else self._compile(backend, threads)
        values = (*self._program.inputs, *self._program.outputs)
        is_direct = self._binder.is_plain and not any(isinstance(value.type, ListType) for value in values)
        self._direct = self._executable if is_direct else None

    def _compile(self, backend: Backend, threads: int | None) -> Executable | None:
        from pirx.runtime.native import Executable, host_compiler

        try:
            host_compiler()
        except CompileError as error:
            if backend == "native":
                raise
            _warn_once(f"pirx runs on NumPy, which is much slower, because {error}")
            return None
        outputs = self._program.outputs
        returns_one = self._binder.result == LEAF and len(outputs) == 1 and not isinstance(outputs[0].type, ListType)
        return Executable(self._program, threads and int(threads), returns_one)

    @property
    def backend(self) -> str:
        """The back end in use: "native" or "numpy"."""
        return "numpy" if self._executable is None else "native"

    def run(self, /, *arrays: Any, **arrays_by_name: Any) -> Any:
        """What the traced function returned. Every array in it is new."""
        if self._direct is not None and not arrays_by_name:
            result = self._direct.function(*arrays)
            if result is not NotImplemented:
                return result
        leaves = self._binder.flatten(arrays, arrays_by_name)
        inputs = self._binder.convert(leaves)
        outputs = None if self._executable is None else self._executable.run(inputs)
        if outputs is None:
            self._binder.check_sizes(inputs)
            assert self._executable is None, "native code refused inputs that fit"
            outputs = self._interpret(inputs)
        return self._binder.finish(outputs, leaves)

    def _interpret(self, inputs: Sequence[Any]) -> list[Any]:
        def own(output: Any) -> Any:
            return list(map(own, output)) if isinstance(output, ArrayList) else np.array(output, order="C")[()]

        wrapped = [
            ArrayList(value.type.dtype, value.type.rank, given) if isinstance(value.type, ListType) else given
            for value, given in zip(self._program.inputs, inputs, strict=True)
        ]
        return list(map(own, interpret(self._program, wrapped)))

    def state_dict(self) -> dict[str, Array]:
        """Copies of the parameters, by name."""
        return self._program.state_dict()

    def set_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replace every parameter, with no recompiling. A run that has already begun keeps the old ones."""
        parameters = checked_state(self._program.parameters, state)
        if self._executable is not None:
            self._executable.set_parameters(parameters)
        self._program.parameters = parameters

    def __reduce__(self) -> tuple[Any, ...]:
        return Session, (self._program, *self._options)

    def __repr__(self) -> str:
        return f"<pirx.Session ({', '.join(map(repr, self._program.inputs))}), {self.backend}>"
