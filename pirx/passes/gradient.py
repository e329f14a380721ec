"""Reverse-mode differentiation, from Program to Program."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

from pirx.errors import ArgumentError, UnsupportedError
from pirx.ir import Builder, Program, Structure, TensorType, Value, assign_names
from pirx.ir.program import result_structure
from pirx.ir.structure import LEAF
from pirx.ir.types import is_complex
from pirx.ops import basic
from pirx.ops.control import unwrap
from pirx.ops.tensor import Tensor, building
from pirx.passes.backward import Differentiator, Gradients
from pirx.passes.dead_code import eliminate_dead_code
from pirx.passes.dependence import active_values, holds_floats
from pirx.passes.derived import add_argument, returned_values, with_targets


def differentiate(program: Program, wrt: Sequence[str] | None = None, has_aux: bool = False) -> Program:
    """A program of the same inputs that returns `(loss, {name: gradient})`.

    With `has_aux`, the loss is the first of several results, which all take its place.
    """
    types = [value.type for value in returned_values(program)[: 1 if has_aux else None]]
    if len(types) != 1 or not isinstance(types[0], TensorType) or types[0].dtype.kind != "f" or types[0].size != 1:
        returned = ", ".join(map(str, types)) or "nothing"
        raise ArgumentError(
            f"a gradient is of one float, the loss, but the program returns {returned}; return a sum or a mean"
        )

    def one(builder: Builder, outputs: Sequence[Tensor]) -> list[Tensor]:
        return [basic.full(outputs[0].shape, 1, outputs[0].dtype)]

    return _pulled_back(program, wrt, result_structure(program) if has_aux else LEAF, one, count=1)


def vjp(program: Program, wrt: Sequence[str] | None = None) -> Program:
    """A program that returns `(result, {name: gradient})`, for the sum of `result` weighted by its last argument.

    That argument, `cotangents`, is a tuple with an array for each float array of `result`. `wrt` is as in `pirx.grad`.
    """

    def cotangents(builder: Builder, outputs: Sequence[Tensor]) -> list[Tensor]:
        return add_argument(builder, "cotangents", Structure("tuple", (LEAF,) * len(outputs)), outputs)

    return _pulled_back(program, wrt, result_structure(program), cotangents)


def _pulled_back(
    program: Program,
    wrt: Sequence[str] | None,
    structure: Structure,
    seeds: Callable[[Builder, Sequence[Tensor]], Sequence[Tensor]],
    count: int | None = None,
) -> Program:
    """`seeds` gives the gradients of the floats among the first `count` results, which have `structure`."""
    source, targets = with_targets(program, wrt)
    returned = returned_values(source)
    outputs: list[Value] = list(filter(holds_floats, returned[:count]))
    if any(is_complex(value.type) for value in outputs):
        raise UnsupportedError("a complex result has no gradient: return its `.real` and its `.imag`")
    differentiator = Differentiator(source, active_values(targets.values(), outputs))
    result = differentiator.run()
    with building(differentiator.builder):
        gradients: Gradients = {}
        given = seeds(differentiator.builder, [differentiator.tensor(value) for value in outputs])
        for value, seed in zip(outputs, given, strict=True):
            differentiator.accumulate(value, seed, gradients)
        differentiator.backward(source.global_block(), gradients)
        wanted = [unwrap(differentiator.gradient_of(value, gradients)) for value in targets.values()]
    for name, gradient in zip(targets, wanted, strict=True):
        gradient.name = gradient.name or f"gradient.{name}"
    result.outputs = [*result.outputs[: len(returned)], *wanted, *result.outputs[len(returned) :]]
    by_name = Structure("dict", (LEAF,) * len(targets), tuple(targets))
    result.signature = dataclasses.replace(
        result.signature, result=Structure("tuple", (structure, by_name)), output_names=()
    )
    result = eliminate_dead_code(result, keeps_faults=False)  # the forward ops make every check
    assign_names(result)
    return result
