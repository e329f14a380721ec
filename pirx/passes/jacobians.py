"""Jacobians, as a batch of derivatives along every direction."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pirx.errors import ArgumentTypeError, UnsupportedError
from pirx.ir import Builder, Program, Signature, TensorType, assign_names, dims
from pirx.ir.program import empty_like
from pirx.ops import basic
from pirx.ops.composites.arguments import xp
from pirx.ops.control import wrap
from pirx.ops.tensor import Tensor, building
from pirx.passes.batching import vmap
from pirx.passes.dead_code import eliminate_dead_code
from pirx.passes.dependence import holds_floats, is_unrepeatable
from pirx.passes.gradient import vjp
from pirx.passes.inlining import inline
from pirx.passes.tangents import jvp


def jacobian(program: Program, wrt: Sequence[str]) -> Program:
    """A program of the same inputs. For each output and each input in `wrt`, it gives an array with both axes."""
    for value in program.outputs:
        if not isinstance(value.type, TensorType) or not holds_floats(value):
            raise ArgumentTypeError(f"a Jacobian is of arrays of floats, but one result is {value.type}")
    for op in filter(is_unrepeatable, program.walk()):
        raise UnsupportedError(f"a program with `{op.name}` in it has no Jacobian: each direction would draw again")
    builder = Builder(empty_like(program))
    with building(builder):
        inputs: dict[str, Any] = {
            value.name: wrap(builder.add_input(value.type, value.name)) for value in program.inputs
        }
        outputs, targets = inline(program, [*inputs.values()]), {name: inputs[name] for name in wrt}
        counts = [sum(tensor.type.size for tensor in side) for side in (outputs, targets.values())]
        by = _by_rows if dims.less_equal(counts[0] + 1, counts[1]) else _by_columns
        blocks = by(program, [*inputs.values()], outputs, targets)
        builder.program.outputs = [
            basic.reshape(block, (*output.shape, *target.shape)).value
            for output, row in zip(outputs, blocks, strict=True)
            for target, block in zip(targets.values(), row, strict=True)
        ]
    builder.program.signature = Signature(program.signature.arguments)
    result = eliminate_dead_code(builder.program)
    assign_names(result)
    return result


def _basis(like: Tensor) -> Tensor:
    return basic.reshape(xp.eye(like.size, dtype=like.dtype), (like.size, *like.shape))


def _over_basis(program: Program, arguments: Sequence[Tensor], position: int) -> list[Tensor]:
    """The outputs of `program` for each unit vector of the shape of one argument, in its place."""
    axes = [0 if at == position else None for at in range(len(arguments))]
    return inline(vmap(program, axes), [_basis(x) if at == position else x for at, x in enumerate(arguments)])


def _by_rows(
    program: Program, inputs: Sequence[Tensor], outputs: Sequence[Tensor], targets: dict[str, Tensor]
) -> list[Sequence[Tensor]]:
    backward, arguments = vjp(program, list(targets)), [*inputs, *map(basic.zeros_like, outputs)]
    return [_over_basis(backward, arguments, len(inputs) + at)[len(outputs) :] for at in range(len(outputs))]


def _by_columns(
    program: Program, inputs: Sequence[Tensor], outputs: Sequence[Tensor], targets: dict[str, Tensor]
) -> list[Sequence[Tensor]]:
    columns = (_over_basis(jvp(program, [name]), [*inputs, target], len(inputs)) for name, target in targets.items())
    turned = ([basic.move_axis(slope, 0, slope.ndim - 1) for slope in column[len(outputs) :]] for column in columns)
    return list(zip(*turned, strict=True))
