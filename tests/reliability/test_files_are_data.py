"""Text in a file is never run, and never taken for a path."""

import json

import numpy as np
import pytest

import pirx
from pirx.ir import Builder, Location, Signature, TensorType, dims
from pirx.ir.types import F32
from tests.support.device import Package
from tests.support.inspected import command

TEXT = '*/ "); abort(); /* \\ ??/ %n $(touch ran) `touch ran` -o ../ran'
LINES = TEXT + "\\\n#error ran\n"
CHECK = {"message": LINES, "error": "ValueError"}


@pytest.fixture
def model(tmp_path, monkeypatch):
    """A saved program with that text as every name, location and message."""
    builder = Builder()
    builder.location = Location(LINES, 1)
    x = builder.add_input(TensorType(F32, (dims.symbol(TEXT),)), LINES)
    weight = builder.parameter("../" + LINES, np.ones(300, "f4"))
    builder.create("check", [builder.emit("less", builder.size(0), builder.size(x.type.shape[0]))], CHECK)
    builder.program.outputs = [builder.emit("concatenate", x, weight, axis=0)]
    builder.program.signature = Signature(output_names=("../" + LINES,))
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    pirx.serialize_program(builder.program, "m.json")
    yield tmp_path / "work" / "m.json"
    assert [path.name for path in tmp_path.iterdir()] == ["work"] and not list(tmp_path.rglob("ran*"))


def test_in_native_code(model):
    session = pirx.Session(pirx.load_program(model), "native")
    assert session.run(np.float32([5])).tolist() == [5] + [1] * 300
    with pytest.raises(ValueError, match="abort"):
        session.run(np.float32([]))


@pytest.mark.slow
def test_in_a_device_package(model):
    Package(pirx.load_program(model), model.with_name("-o $(x) 'y")).assert_agrees([np.float32([5])])


@pytest.mark.parametrize(
    "arguments",
    [
        "run m.json --random-inputs --profile -o o.npz",
        "inspect m.json --passes p --html o.html",
        "convert m.json o.json",
    ],
)
def test_in_the_commands(model, arguments):
    assert command(*arguments.split()).status == 0


@pytest.mark.parametrize("location", ["../secret.py", "{folder}/secret.py", "inner/../../secret.py", "link.py"])
def test_a_source_location_is_not_followed(tmp_path, location):
    folder = tmp_path / "model"
    (folder / "inner").mkdir(parents=True)
    for path in (tmp_path / "secret.py", folder / "own.py"):
        path.write_text("password = 1\n")
    (folder / "link.py").symlink_to(tmp_path / "secret.py")
    for name, is_shown in (("own.py", True), (location.format(folder=tmp_path), False)):
        op = {"op": "tanh", "in": ["%x"], "out": ["%y: f32[]"], "loc": f"{name}:1"}
        document = {"magic": "pirx", "pir_version": 1, "trainable": True, "inputs": ["%x: f32[]"], "outputs": ["%y"]}
        (folder / "m.json").write_text(json.dumps(document | {"ops": [op]}))
        status, out, _ = command("inspect", folder / "m.json", "--html", tmp_path / "o.html")
        assert status == 0 and ("password" in out + (tmp_path / "o.html").read_text()) == is_shown


@pytest.mark.parametrize("kind", ["namedtuple", "dataclass"])
def test_a_records_names_are_not_compiled(tmp_path, kind):
    """Python makes both kinds of class by running source text."""
    code = f"a=open({str(tmp_path / 'ran')!r},'w')"
    for label, key in ((code, "a"), ("A", code)):
        result = {"kind": kind, "label": label, "keys": [key], "items": ["*"]}
        document = {"magic": "pirx", "pir_version": 1, "trainable": True, "inputs": ["%x: f32[]"], "outputs": ["%x"]}
        (tmp_path / "m.json").write_text(json.dumps(document | {"ops": [], "signature": {"result": result}}))
        assert command("verify", tmp_path / "m.json").status in (0, 2)
        assert not (tmp_path / "ran").exists()
