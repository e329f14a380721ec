"""Weights as others publish them: in bfloat16, in shards, and under the names of Paddle's layers."""

import io
import json
import pickle
import struct

import numpy as np
import pytest

import pirx
from pirx.errors import ArgumentError, FileFormatError, MissingFileError
from tests.support.paddle_corpus import CORPUS

BITS, NUMBERS = np.uint16([0x3F80, 0xC020]), [1, -2.5]
NAME_TABLE = "StructuredToParameterName@@"


def _safetensors(dtype, cut=0):
    entries = {"w": (dtype, [2], [0, 4]), "n": ("I8", [], [4, 5])}
    header = json.dumps(
        {name: dict(zip(("dtype", "shape", "data_offsets"), row, strict=True)) for name, row in entries.items()}
    )
    data = struct.pack("<Q", len(header)) + header.encode() + BITS.tobytes() + b"\x07"
    return data[: len(data) - cut]


def test_bfloat16_in_safetensors_becomes_float32(tmp_path):
    (path := tmp_path / "m.safetensors").write_bytes(_safetensors("BF16"))
    state = pirx.load(path)
    assert (state["w"].dtype, state["w"].tolist(), state["n"].dtype, state["n"]) == ("f4", NUMBERS, "i1", 7)
    assert state["n"].flags.writeable
    path.write_bytes(_safetensors("BF16", cut=2))
    with pytest.raises(FileFormatError, match=r"m\.safetensors is truncated"):
        pirx.load(path)


class PaddleTensor:
    """It pickles as a tensor does in `paddle.save` of a nested container."""

    def __reduce__(self):
        return tuple, (("linear_0.w_0", BITS),)


def test_only_paddles_uint16_is_bfloat16():
    def loaded(item):
        return pirx.load(io.BytesIO(pickle.dumps(item, 4)))

    assert loaded({"w": BITS, NAME_TABLE: {"w": "linear_0.w_0"}})["w"].tolist() == NUMBERS
    assert loaded({"model": [{"w": PaddleTensor()}]})["model"][0]["w"].tolist() == NUMBERS
    assert loaded([("ids", BITS)])[0][1].dtype == np.uint16
    assert loaded({"w": BITS, "ids": BITS, NAME_TABLE: {"w": "linear_0.w_0"}})["ids"].dtype == np.uint16
    assert loaded({"w": BITS})["w"].dtype == np.uint16
    pirx.save(("name", BITS), own := io.BytesIO())
    assert pirx.load(io.BytesIO(own.getvalue()))[1].dtype == np.uint16


def test_a_paddle_checkpoint_fits_the_exported_model_by_its_table_of_names():
    program = pirx.load_program(CORPUS / "matmul_add")
    names = {f"layer.{index}": name for index, name in enumerate(program.parameters)}
    later = {own: program.parameters[name] + 1 for own, name in names.items()}
    state = pirx.load(io.BytesIO(pickle.dumps(later | {NAME_TABLE: names}, 4)))
    program.set_state_dict(state)
    for own, name in names.items():
        np.testing.assert_array_equal(program.parameters[name], later[own])
    pirx.save(state, again := io.BytesIO())
    assert list(pirx.load(io.BytesIO(again.getvalue()))) == list(later)
    del state["layer.0"]
    with pytest.raises(ArgumentError, match="missing"):
        program.set_state_dict(state)


def _index(folder, weight_map):
    pirx.save({"a": np.float32([1]), "b": np.float32([2])}, folder / "one.safetensors")
    (folder / "two.safetensors").write_bytes(_safetensors("BF16"))
    (path := folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}), "utf-8-sig")
    return path


def test_shards_load_in_the_order_of_their_index(tmp_path):
    state = pirx.load(_index(tmp_path, {"b": "one.safetensors", "w": "two.safetensors", "a": "one.safetensors"}))
    assert [(name, array.tolist()) for name, array in state.items()] == [("b", [2]), ("w", NUMBERS), ("a", [1])]


@pytest.mark.parametrize(
    ("weight_map", "error", "cause"),
    [
        ({"a": "three.safetensors"}, MissingFileError, "three.safetensors"),
        ({"a": "two.safetensors"}, FileFormatError, "does not hold it"),
        ({"a": "../one.safetensors"}, FileFormatError, "beside it"),
        ({"a": "pytorch_model-00001.bin"}, FileFormatError, "not a .safetensors file"),
        (["a"], FileFormatError, "no `weight_map`"),
    ],
)
def test_a_bad_index_is_refused_with_its_name(tmp_path, weight_map, error, cause):
    with pytest.raises(error, match=rf"index\.json.*{cause}"):
        pirx.load(_index(tmp_path, weight_map))
