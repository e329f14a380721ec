"""Reads and writes a model with its initializers' bytes kept out of protobuf, which would copy them twice."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping
from typing import BinaryIO

import numpy as np
from onnx import GraphProto, ModelProto, TensorProto

from pirx.interop import wire
from pirx.interop.onnx.dtypes import CODE_OF_DTYPE, STORED_AS
from pirx.ir.limits import MAX_OPS
from pirx.ir.types import Array

_GRAPH, _INITIALIZER, _RAW_DATA = ModelProto.GRAPH_FIELD_NUMBER, GraphProto.INITIALIZER_FIELD_NUMBER, 9
_FEW_FIELDS = 256


def _read_initializer(file: BinaryIO, end: int, tensor: TensorProto, held: dict[str, bytes]) -> None:
    others: list[bytes] = []
    contents = [file.read(stop - file.tell()) for stop in wire.ends_of(_RAW_DATA, file, end, others, _FEW_FIELDS)]
    tensor.MergeFromString(b"".join(others))
    if not contents or tensor.HasField("raw_data"):
        return
    dtype = STORED_AS.get(tensor.data_type)
    is_plain = dtype is not None and tensor.data_location == TensorProto.DEFAULT and not tensor.HasField("segment")
    if dtype is None or not is_plain or len(contents[-1]) != math.prod(tensor.dims[:64]) * dtype.itemsize:
        tensor.raw_data = contents[-1]
        return
    held[location := os.urandom(16).hex()] = contents[-1]  # a name that no file can foresee
    tensor.data_location = TensorProto.EXTERNAL
    tensor.ClearField("external_data")
    tensor.external_data.add(key="location", value=location)


def read_model(file: BinaryIO, size: int) -> tuple[ModelProto, dict[str, bytes]]:
    """The model, in which most initializers are external, and by location their bytes."""
    model, held, rest = ModelProto(), dict[str, bytes](), list[bytes]()
    for end in wire.ends_of(_GRAPH, file, size, rest, _FEW_FIELDS):
        others: list[bytes] = []
        for stop in wire.ends_of(_INITIALIZER, file, end, others, MAX_OPS):
            _read_initializer(file, stop, model.graph.initializer.add(), held)
        model.graph.MergeFromString(b"".join(others))
    model.MergeFromString(b"".join(rest))
    return model, held


def pieces(model: ModelProto, initializers: Mapping[str, Array]) -> Iterator[bytes | memoryview]:
    """The file of `model` with these `initializers` added."""
    starts = []
    for name, array in initializers.items():
        described = TensorProto(name=name, dims=array.shape, data_type=CODE_OF_DTYPE[array.dtype.newbyteorder("=")])
        start = described.SerializeToString() + wire.field_start(_RAW_DATA, array.nbytes)
        starts.append(wire.field_start(_INITIALIZER, len(start) + array.nbytes) + start)
    graph, shell = model.graph.SerializeToString(), ModelProto()
    shell.CopyFrom(model)
    shell.ClearField("graph")
    shell.ClearField("ir_version")
    length = len(graph) + sum(map(len, starts)) + sum(array.nbytes for array in initializers.values())
    yield ModelProto(ir_version=model.ir_version).SerializeToString() + wire.field_start(_GRAPH, length) + graph
    for start, array in zip(starts, initializers.values(), strict=True):
        yield start
        yield np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data
    yield shell.SerializeToString()  # the opsets come last, so that a file whose end was never written does not open
