"""Keeps a Paddle program's `data` and `fetch` ops true to its inputs and outputs, after an edit."""

from __future__ import annotations

from collections.abc import Sequence

from pirx.interop.inputs import as_declared
from pirx.ir import Operation, Program, Value

_TAGS = {
    "pd_op.data": {"name": "0.a_str", "shape": "1.a_intarray", "dtype": "1.a_dtype", "place": "1.a_place"},
    "pd_op.fetch": {"name": "0.a_str", "col": "0.a_i32"},
}
_OVERWRITTEN = {"pd_op.assign_out_": 1, "pd_op.where_": 1}


def overwritten(op: Operation) -> Sequence[Value]:
    """The operand that an in-place op of Paddle's changes, if `op` is one. Its first result is the new value."""
    is_in_place = (
        op.name.startswith("pd_op.") and op.name.endswith(("_", "array_pop")) and op.name != "pd_op.batch_norm_"
    )
    position = _OVERWRITTEN.get(op.name, 0)
    return op.operands[position : position + 1] if is_in_place else ()


def declare_inputs(program: Program) -> None:
    if "paddle" not in program.metadata:
        return
    program.metadata["paddle"]["tags"] |= _TAGS
    block = program.global_block()
    for value in program.inputs:
        op = next((use.op for use in value.uses if use.op.name == "pd_op.data"), None)
        if op is None:
            op = Operation("pd_op.data", (), [value.type], {"place": (0, 0, "")})
            value.replace_uses(op.result())
            op.set_operands([value])
            block.insert(op, next(iter(block.ops), None))
        declared = op.result().type = as_declared(value.tensor_type)
        op.attrs |= {"name": value.name, "shape": declared.shape, "dtype": declared.dtype.name}


def declare_outputs(program: Program) -> None:
    if "paddle" not in program.metadata:
        return
    block, outputs = program.global_block(), []
    for column, (name, value) in enumerate(zip(program.signature.output_names, program.outputs, strict=True)):
        op = value.produced_by("pd_op.fetch") or Operation("pd_op.fetch", [value], [value.type])
        op.attrs |= {"name": name, "col": column}
        outputs.append(block.insert(op).result())  # Paddle's predictor needs them in the order of their columns
    program.outputs = outputs
