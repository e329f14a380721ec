"""Reads an ONNX model into a program of foreign `onnx.*` ops."""

from __future__ import annotations

import math
import re
from collections import ChainMap
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, SparseTensorProto, TensorProto, TypeProto

from pirx.errors import FileFormatError, LimitError, MissingFileError, PirxError, UnsupportedError
from pirx.interop.inputs import open_sizes, symbols_of
from pirx.interop.lowerer import OPSET
from pirx.interop.onnx import properties, streaming
from pirx.interop.onnx.dtypes import HELD_AS, NIBBLES
from pirx.interop.onnx.external import ExternalData
from pirx.interop.onnx.inlining import FunctionKey, check_growth, function_key
from pirx.interop.onnx.ordering import in_order, reads
from pirx.interop.onnx.signature import UNDECLARED, declare_signature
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
from pirx.ir.limits import MAX_EXPANSION, MAX_OPS, MAX_RANK, allowance
from pirx.ir.types import Array, is_symbol_name, type_of
from pirx.process_wide import gc_paused
from pirx.serialize.files import ONNX_START, kind_of, opened_to_seek, reporting

_STRING = TensorProto.STRING
Names = MutableMapping[str, Value]
#: What exporters call any size that they do not know. Two sizes of such a name need not be equal.
_UNNAMED = re.compile(r"\W*(none|null|nil|nan|unk|unknown|undefined|dyn|dynamic|any|var|variable|-?\d+)?\W*", re.I)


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
    with opened_to_seek(path) as (file, size):
        start = file.read(64)
        file.seek(0)
        try:
            model, held = streaming.read_model(file, size)
        except (DecodeError, ValueError):
            model, held = onnx.ModelProto(), {}
    kind = None if start.startswith(ONNX_START) else kind_of(start)
    if not model.HasField("graph") or not model.opset_import:
        raise FileFormatError(f"{path} {kind or 'is truncated or damaged, or is not an ONNX model'}")
    try:
        with gc_paused():
            check_growth(model, size)
            return _read_model(model, ExternalData(path, held), size)
    except PirxError as error:
        raise type(error)(f"{path}: {error}") from None
    except (ValueError, TypeError, LookupError, RuntimeError, DecodeError, onnx.checker.ValidationError) as error:
        raise FileFormatError(f"{path} is a damaged ONNX model: {error}") from None


def opsets_of(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {"" if entry.domain == "ai.onnx" else _text(entry.domain): entry.version for entry in imports}


def _read_model(model: onnx.ModelProto, external: ExternalData, file_bytes: int) -> Program:
    program, opsets = Program(), opsets_of(model.opset_import)
    program.metadata = {"onnx": {"opsets": opsets}} | properties.read(model, _text)
    block, graph = program.global_block(), model.graph
    functions = {function_key(entry.domain, entry.name, entry.overload): entry for entry in model.functions}
    reader = GraphReader(program.parameters, opsets, functions, external, allowance(file_bytes))
    program.outputs = reader.read(graph, block, {}, Call())
    taken = symbols_of(block.args)
    for value in block.args:
        value.type = open_sizes(value.type, value.name, taken)
    program.signature = Signature(output_names=tuple(_text(output.name) for output in graph.output))
    program.verify()
    strings = {_text(entry.name): entry.type for entry in graph.input if entry.type.tensor_type.elem_type == _STRING}
    for type_ in strings.values():
        type_.tensor_type.elem_type = TensorProto.INT64
    declare_signature(
        program, {value: _read_type(strings[value.name]) for value in block.args if value.name in strings}
    )
    program.verify()
    return program


def _text(value: str | bytes) -> str:
    return value if isinstance(value, str) else value.decode(errors="backslashreplace")


def _read_dim(dim: onnx.TensorShapeProto.Dimension) -> dims.Dim:
    if dim.HasField("dim_value"):
        return max(dim.dim_value, -1)
    name = _text(dim.dim_param)
    return dims.symbol(name) if is_symbol_name(name) and not _UNNAMED.fullmatch(name) else -1


def _read_type(proto: TypeProto) -> Type:
    if proto.HasField("sequence_type"):
        item = _read_type(proto.sequence_type.elem_type)
        return ListType(item.dtype, item.rank) if isinstance(item, TensorType) else OpaqueType("sequence")
    if proto.HasField("optional_type"):  # a caller always passes it
        return _read_type(proto.optional_type.elem_type)
    if not proto.HasField("tensor_type"):
        return OpaqueType(proto.WhichOneof("value") or "?")
    tensor = proto.tensor_type
    if tensor.elem_type not in HELD_AS:
        return OpaqueType(TensorProto.DataType.Name(tensor.elem_type).lower())
    dtype = HELD_AS[tensor.elem_type]
    if not tensor.HasField("shape") or len(tensor.shape.dim) > MAX_RANK:
        return OpaqueType(f"{dtype.name} of any rank")
    return TensorType(dtype, tuple(map(_read_dim, tensor.shape.dim)))


def _read_tensor(proto: TensorProto, external: ExternalData | None) -> Array | dict[str, Any]:
    """An array, or a description of a tensor whose dtype pirx does not have."""
    if proto.data_type not in HELD_AS:
        described = {"dtype": TensorProto.DataType.Name(proto.data_type).lower(), "shape": tuple(proto.dims)}
        return described | ({"strings": tuple(map(_text, proto.string_data))} if proto.data_type == _STRING else {})
    if len(proto.dims) > MAX_RANK:
        raise LimitError(f"tensor {proto.name!r} has rank {len(proto.dims)}; the limit is {MAX_RANK}")
    if any(size < 0 for size in proto.dims):
        raise FileFormatError(f"tensor {proto.name!r} is damaged: it has a negative size")
    if external and proto.data_location == TensorProto.EXTERNAL:
        return external.read(proto)
    try:
        array: Array = onnx.numpy_helper.to_array(proto)
        return array.astype(HELD_AS[proto.data_type], copy=False)
    except ValueError as error:
        raise FileFormatError(f"tensor {proto.name!r} is damaged: {error}") from None


def _only_dequantized(graph: GraphProto) -> set[str]:
    """The 4-bit initializers whose width no op can tell."""
    narrow = {tensor.name for tensor in graph.initializer if tensor.data_type in NIBBLES}
    others = (reads(node) for node in graph.node if narrow and node.op_type != "DequantizeLinear")
    return narrow.difference(*others, (entry.name for entry in graph.output))


def _read_nibbles(proto: TensorProto, external: ExternalData | None) -> Array:
    count, packed = math.prod(proto.dims), TensorProto()
    packed.CopyFrom(proto)
    packed.data_type, packed.dims[:] = TensorProto.UINT8, [(count + 1) // 2]
    pairs = np.asarray(_read_tensor(packed, external))
    high_bits = np.stack([pairs << 4, pairs], 1).view(NIBBLES[proto.data_type])
    return np.asarray(high_bits.ravel()[:count] >> 4).reshape(proto.dims)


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


class Subgraph(NamedTuple):
    """A graph attribute, with the surroundings in which it was written."""

    graph: GraphProto
    names: Names
    call: Call


@dataclass(frozen=True)
class Call:
    """What the body of a function sees of the op that calls it."""

    attrs: Mapping[str, Any] = field(default_factory=dict)
    opsets: Mapping[str, int] = field(default_factory=dict)
    place: str = ""


@dataclass
class GraphReader:
    """Turns graphs, and the bodies of functions, into blocks. Calls of local functions are inlined."""

    parameters: dict[str, Array] = field(default_factory=dict)
    opsets: Mapping[str, int] = field(default_factory=dict)
    functions: Mapping[FunctionKey, FunctionProto] = field(default_factory=dict)
    external: ExternalData | None = None
    dense_bytes: int = 0
    """What sparse tensors may still become."""
    op_count: int = 0

    def read(self, graph: GraphProto, block: Block, outer: Names, call: Call) -> list[Value]:
        """Fill `block`, and return the graph's outputs."""
        names: Names = ChainMap({}, outer)
        weights = _only_dequantized(graph)
        tensors = {
            tensor.name: (_read_nibbles if tensor.name in weights else _read_tensor)(tensor, self.external)
            for tensor in graph.initializer
        }
        tensors |= {sparse.values.name: self.dense(sparse) for sparse in graph.sparse_initializer}
        for entry in graph.input:
            if entry.name not in tensors:
                names[entry.name] = block.add_arg(_read_type(entry.type), _text(entry.name))
        for name in list(tensors):
            names[name] = block.insert(self.initializer(_text(name), tensors.pop(name))).result()
            names[name].name = _text(name)
        declared = {entry.name: _read_type(entry.type) for entry in (*graph.value_info, *graph.output)}
        self.read_nodes(graph.node, block, names, declared, call)
        return [self.lookup(names, entry.name, "an output") for entry in graph.output]

    def dense(self, sparse: SparseTensorProto) -> Array:
        values, indices = (_read_tensor(part, self.external) for part in (sparse.values, sparse.indices))
        if isinstance(values, dict) or isinstance(indices, dict):
            raise UnsupportedError(f"the dtype of the sparse tensor {sparse.values.name!r} is not supported")
        self.dense_bytes -= abs(math.prod(sparse.dims)) * values.itemsize
        if self.dense_bytes < 0:
            raise LimitError(f"its sparse tensors would become more than {MAX_EXPANSION}")
        array = np.zeros(tuple(sparse.dims), values.dtype)
        array.put(np.ravel_multi_index(tuple(indices.T), array.shape) if indices.ndim == 2 else indices, values)
        return array

    def initializer(self, name: str, array: Array | dict[str, Any]) -> Operation:
        if isinstance(array, dict):
            return Operation("onnx.Constant", (), [OpaqueType(array["dtype"])], {"value": array})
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

    def attributes(self, protos: Iterable[AttributeProto], names: Names, call: Call) -> dict[str, Any]:
        attrs = {}
        for proto in protos:
            name = _text(proto.name)
            if proto.ref_attr_name:
                if proto.ref_attr_name in call.attrs:
                    attrs[name] = call.attrs[proto.ref_attr_name]
            elif proto.type == AttributeProto.GRAPH:
                attrs[name] = Subgraph(proto.g, names, call)
            elif proto.type == AttributeProto.SPARSE_TENSOR:
                attrs[name] = frozen(self.dense(proto.sparse_tensor))
            else:
                attrs[name] = read_attribute(onnx.helper.get_attribute_value(proto), self.external)
        return attrs

    def read_nodes(
        self, nodes: Sequence[NodeProto], block: Block, names: Names, declared: Mapping[str, Type], call: Call
    ) -> None:
        self.op_count += len(nodes)
        if self.op_count > MAX_OPS:
            raise LimitError(f"a file may hold at most {MAX_OPS:,} ops")
        for node in in_order(nodes):
            user = f"an input of {_text(node.op_type)} {node.name!r}"
            operands = [self.lookup(names, name, user) if name else ABSENT for name in node.input]
            attrs, key = (
                self.attributes(node.attribute, names, call),
                function_key(node.domain, node.op_type, node.overload),
            )
            place = "/".join(filter(None, (call.place, _text(node.name))))
            if key in self.functions:
                results = self.inline(self.functions[key], operands, attrs, block, place)[: len(node.output)]
            else:
                domain = _text(key[0])
                if domain in call.opsets and call.opsets[domain] != self.opsets.get(domain):
                    attrs[OPSET] = call.opsets[domain]
                graphs = sorted((name for name in attrs if isinstance(attrs[name], Subgraph)), reverse=True)
                regions = [self.region(attrs.pop(name)) for name in graphs]  # `then_branch` before `else_branch`
                name = ".".join(filter(None, ("onnx", domain, _text(node.op_type))))
                types = [UNDECLARED] * len(node.output)
                results = list(block.insert(Operation(name, operands, types, attrs, regions, Location(place))).results)
            for name, value in zip(node.output, results, strict=True):
                names[name] = value
                if value is not ABSENT and value not in operands:
                    value.name, value.type = _text(name), declared.get(name, value.type)

    def inline(
        self, function: FunctionProto, operands: Sequence[Value], attrs: Mapping[str, Any], block: Block, place: str
    ) -> list[Value]:
        """Add the body of `function` to `block`, and return its outputs."""
        names = dict.fromkeys(function.input, ABSENT) | dict(zip(function.input, operands, strict=False))
        opsets = opsets_of(function.opset_import)
        defaults = self.attributes(function.attribute_proto, names, Call({}, opsets, place))
        self.read_nodes(function.node, block, names, {}, Call(defaults | dict(attrs), opsets, place))
        return [names.get(name, ABSENT) for name in function.output]

    def region(self, subgraph: Subgraph) -> Region:
        block = Block()
        block.insert(Operation("yield", self.read(subgraph.graph, block, subgraph.names, subgraph.call)))
        return Region(block)
