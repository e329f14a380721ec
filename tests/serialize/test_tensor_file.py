import io
import tracemalloc

import numpy as np
import pytest

import pirx
from pirx.ir.types import DTYPES
from pirx.serialize import tensor_file


def assorted(seed):
    rng, dtypes = np.random.default_rng(seed), list(DTYPES.values())
    layouts = [lambda a: a, lambda a: a.T, lambda a: a.astype(a.dtype.newbyteorder(">")), np.flip]
    arrays = (rng.uniform(0, 99, rng.integers(0, 4, rng.integers(4))).astype(rng.choice(dtypes)) for _ in range(12))
    return {f'{rng.integers(99)}é"\n': np.asarray(rng.choice(layouts)(array)) for array in arrays}


def content(tensors):
    return b"".join(map(bytes, tensor_file.pieces(tensors, {"a": "b"})))


@pytest.mark.parametrize("seed", range(20))
def test_tensors_of_any_layout_come_back(seed):
    tensors = assorted(seed)
    loaded, metadata = tensor_file.read(io.BytesIO(content(tensors)), "file")
    assert metadata == {"a": "b"} and loaded.keys() == tensors.keys()
    for key, array in tensors.items():
        np.testing.assert_array_equal(loaded[key], array.astype(array.dtype.name), strict=True)


@pytest.mark.slow
def test_files_are_those_of_the_formats_own_package():
    import safetensors.numpy

    for tensors in map(assorted, range(50)):
        plain = {key: array.astype(array.dtype.name, order="C") for key, array in tensors.items()}
        assert content(tensors) == safetensors.numpy.save(plain, {"a": "b"})


def test_weights_are_held_once(tmp_path, monkeypatch):
    monkeypatch.setattr(tensor_file, "_PIECE_BYTES", 1 << 18)
    weight, made = np.ones((2048, 2048), np.float32).T, []

    def copies(action):
        tracemalloc.start()
        try:
            made.append(action())
            return round(tracemalloc.get_traced_memory()[1] / weight.nbytes)
        finally:
            tracemalloc.stop()

    pirx.serialize_program(pirx.trace(lambda x: x @ weight[:9], pirx.Spec([9])), tmp_path / "m.json")  # for its imports
    assert copies(lambda: pirx.trace(lambda x: x @ weight, pirx.Spec(["n", 2048]))) == 1
    assert copies(lambda: pirx.serialize_program(made[0], tmp_path / "m.json")) == 0
    assert copies(lambda: pirx.load_program(tmp_path / "m.json")) == 1
    assert copies(lambda: pirx.save({"w": weight}, tmp_path / "c.safetensors")) == 0
    assert copies(lambda: pirx.load(tmp_path / "c.safetensors")) == 1
