"""What the passes that derive one program from another share: their targets, and their added arguments."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from pirx.errors import ArgumentError
from pirx.ir import Builder, Operation, Program, Structure, TensorType, Value, dims
from pirx.ir.program import argument_inputs
from pirx.ir.structure import LEAF
from pirx.ir.types import is_complex, shape_of
from pirx.ops import basic
from pirx.ops.tensor import Tensor
from pirx.passes.calls import differentiable
from pirx.passes.dead_code import remove_dead_code
from pirx.passes.dependence import holds_floats
from pirx.passes.rewriting import Rewriter, rewrite
from pirx.passes.simplification import constant_of


def returned_values(program: Program) -> list[Value]:
    """The outputs that the caller gets back. The rest are the new values of what the program writes to."""
    return program.outputs[: len(program.outputs) - len(program.signature.updates)]


@rewrite("multiply", "power")
def _square_a_root_smoothly(op: Operation, b: Builder) -> Value | None:
    """The square of a norm is smooth at zero, where the norm has a kink. There it is the sum under the root."""
    x, other = op.operands
    exponent = constant_of(other)
    if not (x is other if op.name == "multiply" else exponent is not None and exponent.shape == () and exponent == 2):
        return None
    choice = x.produced_by("where")  # as a norm has, to give its kink a slope of zero
    root = (choice.operands[2] if choice else x).produced_by("sqrt")
    if root is None or root.operands[0].type != x.type:
        return None
    if choice and not ((test := choice.operands[0].produced_by("equal")) and test.operands[0] is root.operands[0]):
        return None
    total = Tensor(root.operands[0])
    return basic.select((total == 0) & (Tensor(x) == 0), total + 0.0, Tensor(op.result())).value


def with_targets(program: Program, wrt: Sequence[str] | None) -> tuple[Program, dict[str, Value]]:
    """A copy with no dead code, and in it the inputs and parameters that `wrt` names."""
    if not program.trainable:
        raise ArgumentError("the program was saved with trainable=False, which drops what gradients need")
    source = Rewriter(differentiable(program), [_square_a_root_smoothly]).run()
    for op in source.walk():  # a slope that its author gives counts as constant once, and then has no derivative
        if op.name == "with_gradient" and op.attrs["formula"] in ("held", "holding"):
            op.attrs = {"formula": "holding" if op.attrs["formula"] == "held" else "spent"}
    parameters = {op.attrs["name"]: op.result() for op in source.walk() if op.name == "parameter"}
    named = parameters | {value.name: value for value in source.inputs}
    floats = {name: value for name, value in named.items() if holds_floats(value) and not is_complex(value.type)}
    if wrt is None:
        ordered = [*(value.name for value in source.inputs), *parameters]
        wrt = [name for name in ordered if name in floats and floats[name].needs_gradient]
    wrt = [wrt] if isinstance(wrt, str) else wrt
    if unknown := [name for name in wrt if name not in floats]:
        raise ArgumentError(f"`wrt` has {unknown}, but the float inputs and parameters are {list(floats)}")
    if not wrt:
        raise ArgumentError("every input and parameter has stop_gradient set; name some in `wrt`")
    targets = {name: floats[name] for name in wrt}
    remove_dead_code(source, kept=[value.op for value in targets.values() if value.op])
    return source, targets


def add_argument(builder: Builder, stem: str, structure: Structure, like: Sequence[Tensor]) -> list[Tensor]:
    """Give the program being built a last argument, whose leaves have the dtypes and shapes of `like`."""
    program = builder.program
    names = [value.name for value in argument_inputs(program)]
    arguments = program.signature.arguments or Structure("dict", (LEAF,) * len(names), tuple(names))
    while stem in arguments.keys:
        stem += "_"
    bound = {dims.symbol_name(dim) for value in program.inputs for dim in shape_of(value.type)}
    leaves = []
    for path, model in zip(structure.paths(stem), like, strict=True):
        shape = (dim if bound.issuperset(dims.symbols(dim)) else builder.fresh_symbol() for dim in model.dims)
        value = builder.add_input(TensorType(model.dtype, tuple(shape)), path)
        value.needs_gradient = True
        leaves.append(basic.ensure_shape(Tensor(value), model.shape))
    extended = Structure("dict", (*arguments.children, structure), (*arguments.keys, stem))
    program.signature = dataclasses.replace(program.signature, arguments=extended)
    return leaves
