"""A program made ready to run."""

from __future__ import annotations

import copy
import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from pirx.errors import ArgumentError, PirxWarning, VerifyError
from pirx.ir import Program, TensorType
from pirx.ir.attributes import frozen
from pirx.ir.program import initial_state
from pirx.ir.state import checked_state
from pirx.ir.types import Array, as_dtype, type_of
from pirx.locks import new_lock
from pirx.ops.array_list import ArrayList, run_time_value
from pirx.ops.interpreter import interpret
from pirx.runtime.binding import Binder
from pirx.runtime.lowering import as_primitives, as_program, has_foreign_ops, inferred_primitives

if TYPE_CHECKING:
    from pirx.runtime.native import Executable

Backend = Literal["auto", "native", "numpy"]


def require_backend(backend: Backend) -> None:
    if backend not in ("auto", "native", "numpy"):
        raise ArgumentError(f"`backend` should be 'auto', 'native' or 'numpy', not {backend!r}")


@functools.cache
def _warn_once(message: str) -> None:
    warnings.warn(message, PirxWarning, stacklevel=4)


def _snapshot(program: Program) -> Program:
    """A copy that shares only arrays. It is lowered if a user's rule may apply, since rules can change afterwards."""
    if has_foreign_ops(program):
        from pirx.interop.rules import USER_RULES

        if USER_RULES:
            program = as_primitives(program)
    snapshot = copy.copy(program)
    snapshot.parameters = {name: np.asarray(array) for name, array in program.parameters.items()}
    snapshot.metadata = copy.deepcopy(program.metadata)
    if not has_foreign_ops(program):  # lowering declares each parameter afresh
        _check_parameters(snapshot)
    return snapshot


def _check_parameters(program: Program) -> None:
    """Native code reads as much of a parameter as its op declares."""
    for op in program.walk():
        if op.name == "parameter":
            name, declared = op.attrs["name"], op.result().type
            found = type_of(program.parameters[name]) if name in program.parameters else "missing"
            if found != declared:
                raise VerifyError(f"parameter {name!r} is declared as {declared}, but is {found}")


def _like(type_: TensorType, given: Any) -> Array:
    """An array of `type_`. Where that leaves a size open, it has the size of `given`."""
    sizes = np.shape(given) if np.ndim(given) == type_.rank else (0,) * type_.rank
    shape = [dim if isinstance(dim, int) else size for dim, size in zip(type_.shape, sizes, strict=True)]
    return np.broadcast_to(np.zeros((), type_.dtype), shape)


def _compile(program: Program, backend: Backend, threads: int | None) -> Executable | None:
    from pirx.native.build.toolchain import NoCompilerError
    from pirx.runtime.native import Executable, host_compiler

    try:
        return Executable(program, host_compiler(), threads and int(threads))
    except NoCompilerError as error:
        if backend == "native":
            raise
        _warn_once(f"pirx runs on NumPy, which is much slower, because {error}")
        return None


class Session:
    """Runs a program, from any number of threads. Later changes to the program do not reach it.

    `backend` is "native" (C, or an error), "numpy" (the reference interpreter), or "auto": native if a C compiler
    works. `threads` is the most that one native run uses; the default is every core that the process may use.
    A program's state is carried from run to run, and such runs take turns.
    """

    def __init__(self, program: Program, backend: Backend = "auto", threads: int | None = None) -> None:
        require_backend(backend)
        if threads is not None and (not isinstance(threads, int | np.integer) or threads < 1):
            raise ArgumentError(f"`threads` should be an integer from 1 up, or None, not {threads!r}")
        self._options = backend, threads
        source = _snapshot(as_program(program))
        self._executable = executable = None if backend == "numpy" else _compile(source, backend, threads)
        self._program = source if executable else inferred_primitives(source)
        self._program.parameters |= {name: frozen(array) for name, array in initial_state(source).items()}
        self._binder = Binder(self._program)
        self._turns = new_lock() if self._binder.state else nullcontext()
        self._direct = executable if executable and self._binder.is_plain and not executable.has_lists else None
        # Of a parameter that native code holds, only the type is kept here.
        held = set(executable.parameter_names if executable else ()) - initial_state(source).keys()
        self._program.parameters = {
            name: np.broadcast_to(np.zeros((), as_dtype(array.dtype)), array.shape) if name in held else frozen(array)
            for name, array in self._program.parameters.items()
        }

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
        with self._turns:
            leaves = self._binder.flatten(arrays, arrays_by_name)
            inputs = self._binder.convert(leaves)
            outputs = None if self._executable is None else self._executable.run(inputs)
            if outputs is None:
                self._binder.check_sizes(inputs)
                assert self._executable is None, "native code refused inputs that fit"
                outputs = self._interpret(inputs)
            return self._binder.finish(outputs, leaves)

    def _exact_entry(self, classes: Sequence[type]) -> Callable[..., Any]:
        """For `jit`: the native entry, which gives NotImplemented unless each input is of exactly its class."""
        return self._direct.exact_function(classes) if self._direct else lambda *inputs: NotImplemented

    def _interpret(self, inputs: Sequence[Any]) -> list[Any]:
        def own(output: Any) -> Any:
            return list(map(own, output)) if isinstance(output, ArrayList) else np.array(output, order="C")[()]

        held = [run_time_value(value.type, given) for value, given in zip(self._program.inputs, inputs, strict=True)]
        return list(map(own, interpret(self._program, held)))

    def state_dict(self) -> dict[str, Array]:
        """Copies of the parameters and of the present state, by name."""
        with self._turns:
            state = {self._binder.inputs[at].name: array.copy() for at, array in self._binder.state.items()}
            return (self._executable or self._program).state_dict() | state

    def set_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replace every parameter, and the state that is given, with no recompiling. A run keeps what it began with."""
        names = self._executable.parameter_names if self._executable else self._program.parameters
        first, inputs = initial_state(self._program), self._binder.inputs
        carried = {
            at: inputs[at] for at in self._binder.state if isinstance(state, Mapping) and inputs[at].name in state
        }
        declared = {name: self._program.parameters[name] for name in names if name not in first}
        declared |= {value.name: _like(value.tensor_type, state[value.name]) for value in carried.values()}
        parameters = checked_state(declared, state)
        for array in parameters.values():
            array.flags.writeable = False  # it is a copy already
        with self._turns:
            self._binder.state |= {at: parameters[value.name] for at, value in carried.items()}
            if self._executable is None:
                self._program.parameters = parameters | first
            else:
                self._executable.set_parameters(parameters | first)

    def reset_state(self) -> None:
        """Go back to the state that the program starts with."""
        with self._turns:
            self._binder.state = Binder(self._program).state

    def __reduce__(self) -> tuple[Any, ...]:
        program, present = copy.copy(self._program), self.state_dict()
        program.parameters = program.parameters | present | initial_state(program)
        carried = {at: present[program.inputs[at].name] for at in program.signature.state}
        return Session, (program, *self._options), carried or None

    def __setstate__(self, carried: dict[int, Array]) -> None:
        self._binder.state = carried

    def __repr__(self) -> str:
        return f"<pirx.Session ({', '.join(map(repr, self._program.inputs))}), {self.backend}>"
