"""Reads an ONNX model into a program of foreign `onnx.*` ops."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import AttributeProto, GraphProto, NodeProto, TensorProto, TypeProto

from pirx.errors import FileFormatError, LimitError, MissingFileError, PirxError, UnsupportedError
from pirx.interop.inputs import open_sizes, symbols_of
from pirx.interop.onnx.dtypes import DTYPE_OF_CODE
from pirx.interop.onnx.external import ExternalData
from pirx.interop.onnx.inlining import inlined
from pirx.interop.onnx.ordering import in_order
from pirx.ir import (
    ABSENT,
    Block,
    ListType,
    Location,
    OpaqueType,
    Operation,
    Program,
    Region,
    Signature,
    TensorType,
    Type,
    Value,
    dims,
)
from pirx.ir.attributes import frozen
from pirx.ir.limits import MAX_OPS, MAX_RANK
from pirx.ir.program import gc_paused
from pirx.ir.types import Array, is_symbol_name, type_of
from pirx.serialize.files import ONNX_START, kind_of, read_bytes, reporting

UNDECLARED = OpaqueType("?")
Names = MutableMapping[str, Value]


def read_onnx(path: Path) -> Program:
    while True:
        stamp = _stamp(path)
        try:
            return _read_file(path)
        except (MissingFileError, FileFormatError):
            if _stamp(path) == stamp:  # or else a save has replaced the model and its data since
                raise


def _stamp(path: Path) -> tuple[int, int, int]:
    with reporting("read", path):
        status = path.stat()
    return status.st_ino, status.st_mtime_ns, status.st_size


def _read_file(path: Path) -> Program:
    data = read_bytes(path)
    size, kind = len(data), None if data.startswith(ONNX_START) else kind_of(data)
    try:
        model = onnx.load_model_from_string(data)
    except DecodeError:
        model = onnx.ModelProto()
    del data  # before the weights are copied
    if not model.HasField("graph") or not model.opset_import:
        raise FileFormatError(f"{path} {kind or 'is truncated or damaged, or is not an ONNX model'}")
    try:
        with gc_paused():
            return _read_model(inlined(model, size) if model.functions else model, ExternalData(path))
    except PirxError as error:
        raise type(error)(f"{path}: {error}") from None
    except (ValueError, TypeError, KeyError, RuntimeError, DecodeError, onnx.checker.ValidationError) as error:
        raise FileFormatError(f"{path} is a damaged ONNX model: {error}") from None


def opsets_of(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {"" if entry.domain == "ai.onnx" else _text(entry.domain): entry.version for entry in imports}


def _read_model(model: onnx.ModelProto, external: ExternalData) -> Program:
    program = Program()
    program.metadata["onnx"] = {"opsets": opsets_of(model.opset_import)}
    block, graph = program.global_block(), model.graph
    program.outputs = GraphReader(program.parameters, external=external).read(graph, block, {})
    taken = symbols_of(block.args)
    for value in block.args:
        value.type = open_sizes(value.type, value.name, taken)
    program.signature = Signature(output_names=tuple(_text(output.name) for output in graph.output))
    program.verify()
    return program


def _text(value: str | bytes) -> str:
    return value if isinstance(value, str) else value.decode(errors="backslashreplace")


def _read_dim(dim: onnx.TensorShapeProto.Dimension) -> dims.Dim:
    if dim.HasField("dim_value"):
        return max(dim.dim_value, -1)
    name = _text(dim.dim_param)
    return dims.symbol(name) if is_symbol_name(name) and name not in ("?", "-1") else -1


def _read_type(proto: TypeProto) -> Type:
    if proto.HasField("sequence_type"):
        item = _read_type(proto.sequence_type.elem_type)
        return ListType(item.dtype, item.rank) if isinstance(item, TensorType) else OpaqueType("sequence")
    if not proto.HasField("tensor_type"):
        return OpaqueType(proto.WhichOneof("value") or "?")
    tensor = proto.tensor_type
    if tensor.elem_type not in DTYPE_OF_CODE:
        return OpaqueType(TensorProto.DataType.Name(tensor.elem_type).lower())
    dtype = DTYPE_OF_CODE[tensor.elem_type]
    if not tensor.HasField("shape") or len(tensor.shape.dim) > MAX_RANK:
        return OpaqueType(f"{dtype.name} of any rank")
    return TensorType(dtype, tuple(map(_read_dim, tensor.shape.dim)))


def _read_tensor(proto: TensorProto, external: ExternalData | None) -> Array | dict[str, Any]:
    """An array, or a description of a tensor whose dtype pirx does not have."""
    if proto.data_type not in DTYPE_OF_CODE:
        return {"dtype": TensorProto.DataType.Name(proto.data_type).lower(), "shape": tuple(proto.dims)}
    if len(proto.dims) > MAX_RANK:
        raise LimitError(f"tensor {proto.name!r} has rank {len(proto.dims)}; the limit is {MAX_RANK}")
    if any(size < 0 for size in proto.dims):
        raise FileFormatError(f"tensor {proto.name!r} is damaged: it has a negative size")
    if external and proto.data_location == TensorProto.EXTERNAL:
        return external.read(proto)
    try:
        return onnx.numpy_helper.to_array(proto)
    except ValueError as error:
        raise FileFormatError(f"tensor {proto.name!r} is damaged: {error}") from None


def read_attribute(value: Any, external: ExternalData | None = None) -> Any:
    if isinstance(value, list):
        return tuple(read_attribute(item, external) for item in value)
    if isinstance(value, TensorProto):
        tensor = _read_tensor(value, external)
        return tensor if isinstance(tensor, dict) else frozen(tensor)
    if isinstance(value, TypeProto):
        return str(_read_type(value))
    if isinstance(value, bytes):
        return _text(value)
    if not isinstance(value, int | float):
        raise UnsupportedError(f"attributes of type {type(value).__name__} are not supported")
    return value


class GraphReader:
    """Turns graphs, and the bodies of the standard's functions, into blocks."""

    def __init__(
        self, parameters: dict[str, Array], bound: Mapping[str, Any] | None = None, external: ExternalData | None = None
    ) -> None:
        self.parameters, self.external, self.op_count = parameters, external, 0
        self.bound = bound or {}
        """In a function's body, the attributes of the op that calls it."""

    def read(self, graph: GraphProto, block: Block, outer: Names) -> list[Value]:
        """Fill `block`, and return the graph's outputs."""
        if graph.sparse_initializer:
            raise UnsupportedError("sparse initializers are not supported")
        names: Names = ChainMap({}, outer)
        initialized = {tensor.name for tensor in graph.initializer}
        for entry in graph.input:
            if entry.name not in initialized:
                names[entry.name] = block.add_arg(_read_type(entry.type), _text(entry.name))
        for tensor in graph.initializer:
            names[tensor.name] = block.insert(self.initializer(tensor)).result()
            names[tensor.name].name = _text(tensor.name)
        declared = {entry.name: _read_type(entry.type) for entry in (*graph.value_info, *graph.output)}
        self.read_nodes(graph.node, block, names, declared)
        return [self.lookup(names, entry.name, "an output") for entry in graph.output]

    def initializer(self, proto: TensorProto) -> Operation:
        array = _read_tensor(proto, self.external)
        if isinstance(array, dict):
            return Operation("onnx.Constant", (), [OpaqueType(array["dtype"])], {"value": array})
        name = _text(proto.name)
        while name in self.parameters:  # sibling subgraphs may each use a name
            name += f"'{len(self.parameters)}"
        self.parameters[name] = array.copy()
        attrs = {"name": name, "dtype": array.dtype.name, "shape": array.shape}
        op = Operation("parameter", (), [type_of(array)], attrs)
        op.result().needs_gradient = array.dtype.kind == "f"
        return op

    def lookup(self, names: Names, name: str, user: str) -> Value:
        if name not in names:
            raise FileFormatError(f"{user} is {name!r}, which nothing defines")
        return names[name]

    def read_nodes(self, nodes: Sequence[NodeProto], block: Block, names: Names, declared: Mapping[str, Type]) -> None:
        self.op_count += len(nodes)
        if self.op_count > MAX_OPS:
            raise LimitError(f"a file may hold at most {MAX_OPS:,} ops")
        for node in in_order(nodes):
            user = f"an input of {_text(node.op_type)} {node.name!r}"
            operands = [self.lookup(names, name, user) if name else ABSENT for name in node.input]
            attrs, graphs = {}, {}
            for attribute in node.attribute:
                if attribute.ref_attr_name:
                    if attribute.ref_attr_name in self.bound:
                        attrs[attribute.name] = self.bound[attribute.ref_attr_name]
                elif attribute.type == AttributeProto.GRAPH:
                    graphs[_text(attribute.name)] = attribute.g
                else:
                    value = onnx.helper.get_attribute_value(attribute)
                    attrs[_text(attribute.name)] = read_attribute(value, self.external)
            order = sorted(graphs, reverse=True)  # `then_branch` comes before `else_branch`
            regions = [self.region(graphs[name], names) for name in order]
            domain = "" if node.domain in ("", "ai.onnx") else f"{_text(node.domain)}."
            types = [declared.get(name, UNDECLARED) for name in node.output]
            op = Operation(
                f"onnx.{domain}{_text(node.op_type)}", operands, types, attrs, regions, Location(_text(node.name))
            )
            for name, value in zip(node.output, block.insert(op).results, strict=True):
                names[name], value.name = value, _text(name)

    def region(self, graph: GraphProto, outer: Names) -> Region:
        block = Block()
        block.insert(Operation("yield", self.read(graph, block, outer)))
        return Region(block)
