import argparse
import collections
import copy
import datetime
import io
import pickle
import pickletools
import tracemalloc
import types
from fractions import Fraction
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest

import pirx
from pirx import nn
from pirx.checkpoint import parts
from pirx.ir import Builder, first_difference
from pirx.legacy import from_pir
from tests.support.programs import random_program

PADDLE = Path(__file__).parent / "paddle_state_dicts"
protocols = pytest.mark.parametrize("protocol", [2, 3, 4])
CALLS = []


class Tied(nn.Layer):
    def __init__(self):
        self.first, self.norm = nn.Linear(3, 3), nn.BatchNorm(3)
        self.rest = [nn.Dropout(), nn.Linear(3, 3)]
        self.rest[1].weight = self.first.weight

    def forward(self, x):
        return self.rest[1](self.rest[0](self.norm(self.first(x))))


def record_call(*args):
    CALLS.append(args)


def state():
    return {
        "w": np.arange(24, dtype=np.float32).reshape(2, 3, 4),
        "fortran": np.arange(6.0).reshape(2, 3).T,
        "rank 0": np.array(7, np.int64),
        "empty": np.zeros((0, 3), np.float16),
        "flags": np.array([True, False]),
    }


def assert_same(loaded, original):
    assert sorted(loaded) == sorted(original)
    for name, array in original.items():
        np.testing.assert_array_equal(loaded[name], array, strict=True)
        assert loaded[name].flags.writeable


def saved(obj, protocol=4):
    file = io.BytesIO()
    pirx.save(obj, file, protocol)
    return file.getvalue()


def loaded(data, **options):
    return pirx.load(io.BytesIO(data), **options)


@pytest.mark.parametrize(("name", "protocol"), [("a.pdparams", 2), ("a", 3), ("a.pkl", 4), ("a.safetensors", 4)])
def test_a_state_dict_survives(tmp_path, name, protocol):
    pirx.save(state(), tmp_path / "new" / name, pickle_protocol=protocol)
    assert_same(pirx.load(str(tmp_path / "new" / name)), state())
    with open(tmp_path / "new" / name, "rb") as file:
        assert_same(pirx.load(file), state())


@protocols
def test_plain_pickle_reads_it_and_sees_only_that_protocol(protocol):
    data = saved(state(), protocol)
    assert_same(pickle.loads(data), state())
    assert data[1] == protocol >= max(opcode.proto for opcode, _, _ in pickletools.genops(data))


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_it_reads_a_plain_pickle(protocol):
    assert_same(loaded(pickle.dumps(state(), protocol)), state())


@protocols
def test_nested_containers_and_several_objects_in_one_stream(protocol):
    nested = {
        "epoch": 3,
        "best": np.float32(0.25),
        "pair": ("name", np.array([1])),
        "misc": collections.OrderedDict(a=[None, b"", b"\xff", {1}, 2j, np.str_("é"), np.array(["x"])]),
    }
    file = io.BytesIO(saved(nested, protocol) + saved("second", protocol))
    assert repr(pirx.load(file)) == repr(nested)
    assert pirx.load(file) == "second"


@pytest.mark.parametrize("protocol", [0, 1, 5, -1, True, "4", 4.0, None])
def test_other_protocols_are_refused_with_the_range(tmp_path, protocol):
    with pytest.raises(ValueError, match="from 2 to 4"):
        pirx.save({}, tmp_path / "a", protocol)


@pytest.mark.parametrize("protocol", [2, 3])
def test_big_arrays_are_split_as_paddle_does(monkeypatch, protocol):
    monkeypatch.setattr(parts, "MAX_PIECE_BYTES", 63)
    data = saved(state(), protocol)
    raw = pickle.loads(data)
    assert raw["UnpackBigParamInfor@@"] == {"w": {"OriginShape": (2, 3, 4), "slices": ["w@@.0", "w@@.1"]}}
    assert "w" not in raw and (raw["w@@.0"].shape, raw["w@@.1"].shape) == ((15,), (9,))
    assert_same(loaded(data), state())
    assert list(loaded(data)) == list(state())
    assert "w" in pickle.loads(saved(state(), 4))


@pytest.mark.parametrize("protocol", [3, 4])
@pytest.mark.parametrize("dtype", ["float32", ">i8", "complex64", "U2"])
def test_saving_does_not_copy_large_arrays(protocol, dtype, tmp_path):
    arrays = [np.arange(at, at + 2**19).reshape(2**9, -1).astype(dtype) for at in range(3)]
    content = {"arrays": arrays, "again": arrays[0]}
    pirx.save({}, tmp_path / "m.pdparams")  # for its imports
    tracemalloc.start()
    pirx.save(content, tmp_path / "m.pdparams", pickle_protocol=protocol)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < arrays[0].nbytes / 2
    for other in (pirx.load(tmp_path / "m.pdparams"), pickle.loads((tmp_path / "m.pdparams").read_bytes())):
        np.testing.assert_array_equal(other["arrays"], arrays)
        assert other["again"] is other["arrays"][0] and other["again"].flags.writeable


def test_an_array_that_changes_while_it_is_saved_still_loads():
    array = np.zeros(2**18)

    class Meddling(io.BytesIO):
        def write(self, data):
            array[:] += 1
            return super().write(data)

    pirx.save({"w": array}, file := Meddling())
    assert loaded(file.getvalue())["w"].shape == array.shape


def test_big_arrays_are_split_at_any_depth(monkeypatch):
    monkeypatch.setattr(parts, "MAX_PIECE_BYTES", 63)
    layer = nn.Linear(10, 10)
    data = saved({"model": layer, "state": [state()]}, 3)
    assert max(len(arg) for _, arg, _ in pickletools.genops(data) if isinstance(arg, bytes)) <= 63
    assert_same(loaded(data)["model"].state_dict(), layer.state_dict())
    assert_same(loaded(data)["state"][0], state())


@protocols
def test_a_users_layer_loads_only_when_it_is_passed(protocol):
    layer = Tied()
    data = saved({"model": layer, "optimizer": nn.Adam(layer)}, protocol)
    with pytest.raises(pirx.PirxError, match=r"test_checkpoint\.Tied.*classes=\[Tied\]"):
        loaded(data)
    other = loaded(data, classes=[Tied])
    assert other["optimizer"]._model is other["model"]
    assert other["model"].rest[1].weight is other["model"].first.weight
    assert type(other["model"].first.weight) is nn.Parameter
    x = np.random.default_rng(0).random((5, 3), np.float32)
    np.testing.assert_array_equal(other["model"](x), layer(x))


def test_a_layer_may_hold_array_functions():
    assert list(loaded(saved(nn.Sequential(np.tanh, pirx.ops.relu)))) == [np.tanh, pirx.ops.relu]


def test_a_class_that_was_saved_from_another_module_loads():
    data = pickle.dumps(Tied(), 2).replace(Tied.__module__.encode(), b"__main__")
    assert type(loaded(data, classes=[Tied])) is Tied


@protocols
def test_programs_of_both_types(protocol):
    program = random_program(3)
    program.parameters["w"] = np.ones(3)
    again, legacy, array = loaded(saved([program, from_pir(program), program.parameters["w"]], protocol))
    assert first_difference(again, program, exact=True) is None
    assert str(legacy) == str(from_pir(program))
    assert again.parameters["w"] is array


class Calling:
    def __init__(self, *reduction):
        self.reduction = reduction

    def __reduce__(self):
        return self.reduction


LAYER_CLASS = b"cpirx.nn.layers\nLinear\n"
FORBIDDEN = {
    "a function": pickle.dumps(Calling(record_call, (1,))),
    "a function, by protocol 0": pickle.dumps(Calling(record_call, (1,)), 0),
    "eval": pickle.dumps(Calling(eval, ("1",))),
    "a module's import": b"\x80\x02cpirx.nn.layers\nnp\n.",
    "a dotted path": b"\x80\x04\x8c\x0epirx.nn.layers\x8c\x0fLinear.__init__\x93.",
    "another codec": b"\x80\x02c_codecs\nencode\nVa\nVrot13\n\x86R.",
    "an object array": pickle.dumps(np.array([None])),
    "a forged dtype": pickle.dumps(Calling(np.dtype, ("i8", False, True), (3, "<", None, None, None, -1, -1, 63))),
    "ndarray itself": pickle.dumps(Calling(np.ndarray, ((3,),))),
    "a large bytes": pickle.dumps(Calling(bytes, (10**9,))),
    "a change to a class": b"\x80\x02" + LAYER_CLASS + b"N}Vtraining\nNs\x86b.",
    "a call of an instance": b"\x80\x02" + LAYER_CLASS + b")\x81)R.",
    "a call of a ufunc": pickle.dumps(Calling(np.tanh, (1.0,))),
    "a call through `append`": b"\x80\x02" + LAYER_CLASS + b")\x81}Vappend\ncnumpy\ntanh\nsbK\x01a.",
    "a call through `__setstate__`": b"\x80\x02" + LAYER_CLASS + b")\x81}V__setstate__\ncnumpy\ntanh\nsbK\x01b.",
    "INST": f"(i{__name__}\nrecord_call\n.".encode(),
}


@pytest.mark.parametrize("name", FORBIDDEN)
def test_anything_off_the_allow_list_is_refused_before_the_call(name):
    with pytest.raises(pirx.PirxError):
        loaded(FORBIDDEN[name])
    assert not CALLS and nn.Linear.training is True


@pytest.mark.parametrize(("suffix", "protocol"), [(".pdparams", 2), (".pdparams", 4), (".safetensors", 4)])
def test_a_flip_or_a_cut_at_any_byte_gives_the_right_state_or_an_error(tmp_path, suffix, protocol):
    path = tmp_path / f"m{suffix}"
    pirx.save(state(), path, protocol)
    data = path.read_bytes()
    for position in range(len(data)):
        path.write_bytes(data[:position])
        with pytest.raises(pirx.PirxError, match=f"m{suffix} is (truncated|empty)"):
            pirx.load(path)
        path.write_bytes(data[:position] + bytes([data[position] ^ 1 << position % 8]) + data[position + 1 :])
        try:
            survivor = pirx.load(path)
        except pirx.PirxError as error:
            assert path.name in str(error)
        else:
            assert_same(survivor, state())


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"PK\x03\x04", "zip archive"),
        (b'{"magic": "pirx"}', "load_program"),
        (b"<html>", "web page"),
        (b"epoch,loss", "not a checkpoint"),
    ],
)
def test_other_files_are_named_for_what_they_are(data, message):
    with pytest.raises(pirx.PirxError, match=message):
        loaded(data)


def test_a_failed_save_keeps_the_old_file(tmp_path):
    for name, bad in [("a", [state(), lambda: 0]), ("a", np.array([None])), ("a.safetensors", {"nested": state()})]:
        pirx.save(state(), tmp_path / name)
        with pytest.raises(TypeError) as caught:
            pirx.save(bad, tmp_path / name)
        assert isinstance(caught.value, pirx.PirxError)
        assert_same(pirx.load(tmp_path / name), state())
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "a.safetensors"]


def test_a_programs_weights_are_not_overwritten(tmp_path):
    program = pirx.Program()
    program.parameters["w"] = np.ones(1000)
    pirx.serialize_program(program, tmp_path / "m.json")
    assert_same(pirx.load(tmp_path / "m.safetensors"), program.parameters)
    with pytest.raises(FileExistsError, match=r"m\.json"):
        pirx.save(state(), tmp_path / "m.safetensors")


def test_missing_and_text_files(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        pirx.load(tmp_path / "nowhere")
    with pytest.raises(TypeError, match="binary mode"):
        pirx.save({}, io.StringIO())


def test_paddles_state_dicts_load():
    expected = dict(np.load(PADDLE / "expected.npz"))
    for name in ("protocol2", "protocol4"):
        assert_same(pirx.load(PADDLE / f"{name}.pdparams"), expected)
    nested = pirx.load(PADDLE / "nested_protocol4.pdparams")
    assert nested["epoch"] == 3
    assert_same(nested["model"], expected)


@pytest.mark.slow
@protocols
@pytest.mark.parametrize("limit", [63, parts.MAX_PIECE_BYTES])
def test_paddle_and_pirx_run_each_others_weights(tmp_path, monkeypatch, protocol, limit):
    import paddle

    monkeypatch.setattr(parts, "MAX_PIECE_BYTES", limit)
    ours = nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm(4), nn.ReLU(), nn.Flatten(), nn.Linear(16, 5))
    p = paddle.nn
    theirs = p.Sequential(p.Conv2D(2, 4, 3), p.BatchNorm2D(4), p.ReLU(), p.Flatten(), p.Linear(16, 5))
    x = np.random.default_rng(0).random((3, 2, 4, 4), np.float32)
    path = str(tmp_path / "m.pdparams")

    pirx.save(ours.state_dict(), path, protocol)
    assert theirs.set_state_dict(paddle.load(path)) == ([], [])
    np.testing.assert_allclose(theirs(paddle.to_tensor(x)).numpy(), ours(x), atol=1e-4)

    paddle.save(theirs.state_dict(), path, protocol=protocol)
    for name, array in ours.state_dict().items():  # both have updated their running statistics once
        np.testing.assert_allclose(pirx.load(path)[name], array, atol=1e-5)


@pytest.mark.parametrize("twin", [copy.copy, from_pir])
def test_programs_that_share_a_constant_stay_within_the_allowance(monkeypatch, twin):
    monkeypatch.setattr("pirx.checkpoint.budget.allowance", lambda stored: 2**16 + 2 * stored)
    builder = Builder()
    builder.program.outputs = [builder.constant(np.arange(5000.0))]
    programs = pirx.load(io.BytesIO(saved([twin(builder.program) for _ in range(20)])))
    assert [pirx.Session(program, "numpy").run()[-1] for program in programs] == [4999] * 20


@protocols
def test_stored_names_are_those_of_packages_so_that_code_may_move(monkeypatch, protocol):
    monkeypatch.setattr(parts, "MAX_PIECE_BYTES", 63)
    net, program = nn.Sequential(nn.Linear(5, 5), pirx.ops.relu), random_program(3)
    data = saved([net, nn.Adam(net), program, from_pir(program)], protocol)
    texts = {arg for _, arg, _ in pickletools.genops(data) if isinstance(arg, str) and arg.startswith("pirx.")}
    assert texts | {"pirx.checkpoint joined_array"} == {
        *(f"pirx.nn {name}" for name in ("Sequential", "Linear", "Adam")),
        *("pirx.ops Parameter", "pirx.ops relu", "pirx.legacy LegacyProgram"),
        *("pirx.checkpoint decoded_program", "pirx.checkpoint joined_array"),
    }
    assert first_difference(pickle.loads(data)[2], program) is None


@pytest.mark.parametrize("name", ["a.pdparams", "a.safetensors"])
def test_a_masked_array_is_refused(tmp_path, name):
    with pytest.raises(pirx.PirxError, match="masked array"):
        pirx.save({"a": np.ma.array([1.0, -999.0], mask=[0, 1])}, tmp_path / name)
    assert not list(tmp_path.iterdir())


@protocols
def test_the_usual_notes_of_a_run_load(tmp_path, protocol):
    when = datetime.datetime(2020, 2, 29, 1, 2, tzinfo=datetime.UTC)
    notes = argparse.Namespace(folder=Path("runs/1"), steps=range(1, 9, 2), day=when.date(), took=when - when)
    saved = {"notes": notes, "more": types.SimpleNamespace(when=when, home=PureWindowsPath("c:/x"))}
    pirx.save(saved, tmp_path / "a", protocol)
    assert pirx.load(tmp_path / "a") == saved


@protocols
def test_a_save_says_what_its_load_will_need(tmp_path, protocol):
    with pytest.warns(pirx.errors.PirxWarning, match=r"`classes` has fractions\.Fraction"):
        pirx.save([Fraction(1, 3)], tmp_path / "a", protocol)
    with pytest.raises(pirx.PirxError, match="would not load"):
        pirx.save({"random": np.random.default_rng(0)}, tmp_path / "a", protocol)
    assert pirx.load(tmp_path / "a", classes=[Fraction]) == [Fraction(1, 3)]


@pytest.mark.parametrize("name", ["model", "model.v1"])
def test_a_save_spares_the_weights_of_a_program_of_any_name(name, tmp_path):
    weights = np.arange(1000.0)
    pirx.serialize_program(pirx.trace(lambda x: x * weights, pirx.Spec([], "float64")), tmp_path / name)
    with pytest.raises(FileExistsError, match=f"weights of the program {name};"):
        pirx.save({"w": np.ones(2)}, tmp_path / f"{name}.safetensors")
    np.testing.assert_array_equal(pirx.Session(pirx.load_program(tmp_path / name), "numpy").run(1.0), weights)
