"""Runs a program of `passes.in_place`, whose outputs overwrite its first inputs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pirx.ir import Program
from pirx.ir.types import Array
from pirx.ops.interpreter import run_primitive
from pirx.runtime.native import Executable, host_compiler


def _with_broadcasting(program: Program, inputs: Sequence[Any]) -> list[Array]:
    """For arrays that the C declines: with gaps, or of unequal shapes. The results are copies, never targets."""
    values = dict(zip(program.inputs, map(np.asarray, inputs), strict=True))
    for op in program.global_block().ops:
        if op.results:
            operands = [values[value] for value in op.operands]
            shape = np.broadcast_shapes(*(array.shape for array in operands))
            operands = [np.broadcast_to(array, shape) if array.ndim else array for array in operands]
            values[op.result()] = run_primitive(op.name, operands, op.attrs)
    return [values[value].copy() for value in program.outputs]


def overwriter(program: Program, is_native: bool) -> Callable[..., None]:
    """The caller sees to it that each array to be overwritten is writable, and shares memory with no other."""
    executable = Executable(program, host_compiler(), None, overwrites=True) if is_native else None
    taking = functools.cache(executable.exact_function) if executable else None

    def overwrite(*inputs: Any) -> None:
        if taking is None or taking(tuple(map(type, inputs)))(*inputs) is NotImplemented:
            for target, result in zip(inputs, _with_broadcasting(program, inputs), strict=False):
                target[...] = result

    return overwrite
