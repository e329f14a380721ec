"""The reader and the writer that keep weights out of protobuf agree with protobuf."""

import io
import random

import numpy as np
import pytest
from google.protobuf.message import DecodeError

onnx = pytest.importorskip("onnx")

from onnx import helper, numpy_helper  # noqa: E402

from pirx.interop.onnx import streaming  # noqa: E402

ARRAYS = {"w": np.arange(300.0).reshape(3, 100).T, "flag": np.array(True), "none": np.zeros((0, 2), np.int8)}


def model_with(initializers):
    graph = helper.make_graph([helper.make_node("Relu", ["w"], ["y"])], "main", [], [], initializers, "text")
    return helper.make_model(graph, producer_name="test", doc_string="é")


def streamed(data):
    model, held = streaming.read_model(io.BytesIO(data), len(data))
    for tensor in model.graph.initializer:
        if tensor.external_data and tensor.external_data[0].value in held:
            tensor.raw_data = held[tensor.external_data.pop().value]
            tensor.ClearField("data_location")
    return model


def test_written_pieces_are_what_protobuf_would_write():
    whole = model_with([numpy_helper.from_array(array, name) for name, array in ARRAYS.items()])
    assert onnx.load_model_from_string(b"".join(streaming.pieces(model_with([]), ARRAYS))) == whole


def test_weights_are_kept_out_of_the_model():
    data = b"".join(streaming.pieces(model_with([]), ARRAYS))
    model, held = streaming.read_model(io.BytesIO(data), len(data))
    assert model.ByteSize() < 400 and sorted(map(len, held.values())) == [0, 1, 2400]


def test_damaged_and_merged_files_are_read_as_protobuf_reads_them():
    tensors = [numpy_helper.from_array(np.float32([1, 2]), "a"), helper.make_tensor("b", 7, [300], range(300))]
    sound, rng, read = model_with(tensors).SerializeToString(), random.Random(0), 0
    for _ in range(2000):
        data = bytearray(sound * rng.choice([1, 1, 2]))
        data[rng.randrange(90)] = rng.randrange(256)
        data = bytes(data[: rng.choice([len(data)] * 5 + [rng.randrange(len(data))])])
        try:
            want = onnx.ModelProto.FromString(data)
        except DecodeError:
            with pytest.raises((DecodeError, ValueError)):
                streamed(data)
        else:
            assert streamed(data) == want
            read += 1
    assert read > 300
