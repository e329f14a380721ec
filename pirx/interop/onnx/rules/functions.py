"""Lowers an op that the standard defines as a function, by expanding that."""

from __future__ import annotations

from typing import Any

import numpy as np

from pirx.errors import UnsupportedError
from pirx.interop.lowerer import Node
from pirx.interop.onnx.dtypes import CODE_OF_DTYPE
from pirx.interop.optional import require
from pirx.interop.rules import Rule, UnsupportedAttributeError
from pirx.ir import Block, Operation
from pirx.ops.tensor import Tensor


def _domain_and_type(op: Operation) -> tuple[str, str]:
    domain, _, op_type = op.name.removeprefix("onnx.").rpartition(".")
    return domain, op_type


def fallback_rule(op: Operation) -> Rule | None:
    defs = require("onnx", f"lowering {op.name}").defs
    domain, op_type = _domain_and_type(op)
    if op.regions or not defs.has(op_type, domain):
        return None
    schema = defs.get_schema(op_type, domain=domain)
    return Rule(_expand) if schema.has_function or schema.has_context_dependent_function else None


def _body(node: Node, operands: tuple[Any, ...], attrs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The function's definition for this call, and the call's attributes with their defaults."""
    import onnx

    from pirx.interop.onnx.reader import read_attribute

    domain, op_type = _domain_and_type(node.op)
    try:
        schema: Any = onnx.defs.get_schema(op_type, node.opset, domain)
    except onnx.defs.SchemaError:
        raise UnsupportedError(f"opset {node.opset} has no such op") from None
    if unknown := sorted(attrs.keys() - schema.attributes.keys()):
        raise UnsupportedAttributeError(f"the attribute `{unknown[0]}` is not supported")
    defaults = {name: entry.default_value for name, entry in schema.attributes.items() if entry.default_value.type}
    bound = {name: read_attribute(onnx.helper.get_attribute_value(value)) for name, value in defaults.items()} | attrs
    is_contextual = schema.has_context_dependent_function
    versions = schema.context_dependent_function_opset_versions if is_contextual else schema.function_opset_versions
    if not versions:
        raise UnsupportedError(f"pirx has no rule for this op in opset {node.opset}")
    version = max((version for version in versions if version <= node.opset), default=min(versions))
    if not is_contextual:
        return onnx.FunctionProto.FromString(schema.get_function_with_opset_version(version)), bound
    inputs = ["" if operand is None else f"in{index}" for index, operand in enumerate(operands)]
    outputs = [f"out{value.index}" if value.name else "" for value in node.op.results]
    call = onnx.helper.make_node(op_type, inputs, outputs, domain=domain)
    for name, value in attrs.items():
        value = onnx.numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
        call.attribute.append(onnx.helper.make_attribute(name, value, attr_type=schema.attributes[name].type.value))
    types = [_type_proto(operand).SerializeToString() for operand in operands]
    data = schema.get_context_dependent_function_with_opset_version(version, call.SerializeToString(), types)
    if not data:
        raise UnsupportedError("the standard defines no function for these operands and attributes")
    return onnx.FunctionProto.FromString(data), bound


def _type_proto(operand: Any) -> Any:
    import onnx

    if not isinstance(operand, Tensor):
        return onnx.TypeProto()
    shape = [dim if isinstance(dim, int) else None for dim in operand.dims]
    return onnx.helper.make_tensor_type_proto(CODE_OF_DTYPE[operand.dtype], shape)


def _expand(*operands: Any, node: Node, **attrs: Any) -> tuple[Any, ...]:
    import onnx

    from pirx.interop.onnx.reader import GraphReader
    from pirx.interop.onnx.signature import UNDECLARED

    try:
        function, bound = _body(node, operands, attrs)
    except (RuntimeError, onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise UnsupportedError(f"the standard's function rejects it: {error}") from None
    block = Block([UNDECLARED] * len(operands))
    outputs = GraphReader().inline(function, block.args, bound, block, "")
    block.insert(Operation("yield", outputs[: len(node.op.results)]))
    return tuple(node.lowerer.run_block(block, operands))
