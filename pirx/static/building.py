"""`program_guard`, and the values that a program starts from. They are traced arrays, so NumPy works on them."""

from __future__ import annotations

import abc
import dataclasses
import itertools
import math
import weakref
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from pirx import flags, ir
from pirx.errors import ArgumentError, ArgumentTypeError
from pirx.ir.types import as_dtype
from pirx.legacy import LegacyProgram, from_pir, to_pir
from pirx.legacy.mixups import mix_up
from pirx.legacy.program import move_content, version_of
from pirx.ops import basic
from pirx.ops.composites.arguments import as_shape
from pirx.ops.tensor import Tensor, as_tensor
from pirx.process_wide import gc_seldom
from pirx.tracing import Spec
from pirx.tracing.capture import add_input, open_trace
from pirx.tracing.core.trace import Trace, active_trace
from pirx.tracing.values.lifting import require_untouched_originals, to_tensors
from pirx.tracing.values.traced import Traced

AnyProgram = ir.Program | LegacyProgram

#: Building always records SSA. This is the program behind each legacy one, and the version that it stands for.
_TWINS: weakref.WeakKeyDictionary[LegacyProgram, tuple[ir.Program, Hashable]] = weakref.WeakKeyDictionary()


class Program(abc.ABC):  # noqa: B024  (it is never instantiated, and only answers `isinstance`)
    """Calling it gives an empty `pirx.Program`, or a `LegacyProgram` if `enable_pir_api` is off."""

    def __new__(cls) -> Any:
        return ir.Program() if flags.setting("enable_pir_api").value else LegacyProgram()


Program.register(ir.Program)
Program.register(LegacyProgram)


def require_program(program: object, function: str) -> None:
    if not isinstance(program, AnyProgram):
        raise ArgumentTypeError(f"`{function}` takes what `static.Program()` gives, not a {type(program).__name__}")


def ssa_of(program: AnyProgram) -> ir.Program:
    """The program that values built for `program` belong to."""
    if isinstance(program, ir.Program):
        return program
    if program not in _TWINS or _TWINS[program][1] != version_of(program):
        _TWINS[program] = to_pir(program), version_of(program)
    twin = _TWINS[program][0]
    twin.parameters |= program.parameters
    return twin


def catch_up(program: AnyProgram) -> None:
    """Give `program` what has been built for it."""
    twin = ssa_of(program)
    ir.assign_names(twin)
    if isinstance(program, LegacyProgram):
        move_content(from_pir(twin), program)
        _TWINS[program] = twin, version_of(program)


@contextmanager
def program_guard(program: AnyProgram) -> Iterator[None]:
    """Inside it, `data`, `full`, `create_parameter` and all that is computed from them go into `program`."""
    require_program(program, "program_guard")
    if isinstance(program, ir.Program) != flags.setting("enable_pir_api").value:
        raise mix_up("program_guard", program)
    try:
        with open_trace(ssa_of(program)).active(), gc_seldom():
            yield
            require_untouched_originals()
    finally:
        catch_up(program)


def _building(function: str) -> Trace:
    trace = active_trace()
    if trace is None:
        raise ArgumentError(
            f"`static.{function}` adds to a program: call it inside `with static.program_guard(program)`"
        )
    return trace


def data(name: str, shape: Sequence[int | str | None], dtype: Any = "float32") -> Any:
    """An input. A size that varies is a name, -1 or None."""
    trace = _building("data")
    program = trace.builder.program
    program.signature = dataclasses.replace(program.signature, arguments=None)
    traced = Traced.array(Tensor(add_input(trace, Spec(shape, dtype, name), name)))
    traced.take_name(name)
    return traced


def full(shape: Sequence[Any], value: Any, dtype: Any = "float32") -> Any:
    """An array of one `value`."""
    builder = _building("full").builder
    sizes = [as_tensor(size).value for size in as_shape(to_tensors(shape))]
    element = basic.cast(to_tensors(value), as_dtype(dtype))
    return Traced.array(Tensor(builder.emit("broadcast_to", element.value, *sizes)))


def create_parameter(shape: Sequence[int], dtype: Any = "float32", name: str | None = None, value: Any = None) -> Any:
    """A trainable array, which starts as `value`. The default is zeros for a vector, and else Glorot's uniform draw."""
    builder = _building("create_parameter").builder
    taken = builder.program.parameters
    if name in taken:
        raise ArgumentError(f"the program already has a parameter named {name!r}")
    name = name or next(free for number in itertools.count() if (free := f"parameter_{number}") not in taken)
    shape = [int(size) for size in as_shape(shape)]
    if min(shape, default=0) < 0:
        raise ArgumentError(f"a parameter's sizes are fixed, and from 0 up, unlike {shape}")
    if value is None:
        limit = math.sqrt(6 / max((shape[0] + shape[1]) * math.prod(shape[2:]), 1)) if len(shape) > 1 else 0
        value = np.random.uniform(-limit, limit, shape)
    try:
        spread = np.broadcast_to(value, shape)
    except ValueError:
        raise ArgumentError(f"a value of shape {list(np.shape(value))} cannot fill a parameter of {shape}") from None
    array = np.array(spread, as_dtype(dtype), order="C")
    return Traced.array(Tensor(builder.parameter(name, array)))
