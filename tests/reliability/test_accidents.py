"""Each accident to each file that pirx reads gives the right answer, or an error that names the file and the cause."""

import gzip
import io
import json
import os
import re
import shutil
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

import pirx
from tests.reliability.saved import KINDS, case, weights
from tests.support.formatters import through_doubles
from tests.support.inspected import command
from tests.support.paddle_corpus import CORPUS, NAMES, assert_outputs, recorded_runs

FILES = [
    ("pirx", "m.json"),
    ("pirx", "m.safetensors"),
    ("Paddle", "m.json"),
    ("Paddle", "m.pdiparams"),
    ("ONNX", "m.onnx"),
    ("ONNX with external data", "m.onnx"),
    ("ONNX with external data", "*.data"),
    ("checkpoint", "m.pdparams"),
    ("safetensors", "m.safetensors"),
    ("npz", "m.npz"),
    ("compressed npz", "m.npz"),
    ("npy", "m.npy"),
]
DAMAGED = "damaged|truncated|checksum|another|not valid JSON|not a pirx program"


def rewrite(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


def zipped(data):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("archive/data.pkl", data)
    return file.getvalue()


def flip_a_weight(data):
    at = max(data.find(weights(1)[300].tobytes()), data.find(np.float32(1.33).tobytes()))
    at = len(data) // 2 if at < 0 else at
    return data[:at] + bytes([data[at] ^ 128]) + data[at + 1 :]


ACCIDENTS = {
    "missing": (Path.unlink, "No such file|missing"),
    "a dangling symlink": (lambda path: (path.unlink(), path.symlink_to("gone")), "No such file|missing"),
    "a folder": (lambda path: (path.unlink(), path.mkdir()), "directory|folder"),
    "empty": (rewrite(lambda data: b""), "is empty"),
    "cut after 3 bytes": (rewrite(lambda data: data[:3]), "truncated"),
    "cut in half": (rewrite(lambda data: data[: len(data) // 2]), "truncated"),
    "cut by 2 bytes": (rewrite(lambda data: data[:-2]), "truncated"),
    "all zeros": (rewrite(lambda data: bytes(len(data))), f"{DAMAGED}|is not a"),
    "zeros from half way": (rewrite(lambda data: data[: len(data) // 2].ljust(len(data), b"\0")), DAMAGED),
    "downloaded twice into one file": (rewrite(lambda data: data[: len(data) // 2] + data), DAMAGED),
    "an LFS pointer": (rewrite(lambda data: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n"), "LFS"),
    "an error page": (rewrite(lambda data: b"\n<!DOCTYPE html><html><body>404</body></html>"), "web page"),
    "a server's JSON error": (rewrite(lambda data: b'{"error": "Entry not found"}'), f"{DAMAGED}|is not a|is JSON"),
    "gzipped": (rewrite(gzip.compress), "gzip"),
    "zipped": (rewrite(zipped), "zip archive"),
    "a picture": (rewrite(lambda data: b"\x89PNG\r\n\x1a\n" + bytes(99)), f"{DAMAGED}|is not a"),
    "a BOM": (rewrite(lambda data: b"\xef\xbb\xbf" + data), f"{DAMAGED}|is not a"),
    "CRLF": (rewrite(lambda data: data.replace(b"\n", b"\r\n")), DAMAGED),
    "saved by an editor": (rewrite(lambda data: data.decode(errors="replace").encode()), f"{DAMAGED}|is not a"),
    "a flipped bit": (rewrite(flip_a_weight), DAMAGED),
}
#: These formats have no checksum.
UNSEEN = {
    ("Paddle", "m.pdiparams", "a flipped bit"),
    ("ONNX", "m.onnx", "a flipped bit"),
    ("npy", "m.npy", "a flipped bit"),
    ("npy", "m.npy", "zeros from half way"),
}
RESAVED = {
    "a BOM": rewrite(lambda data: b"\xef\xbb\xbf" + data),
    "UTF-16": rewrite(lambda data: data.decode().encode("utf-16")),
    "UTF-32": rewrite(lambda data: data.decode().encode("utf-32")),
    "indented, with CRLF": lambda path: path.write_text(
        json.dumps(json.loads(path.read_bytes()), indent=4), newline="\r\n"
    ),
    "keys reversed": rewrite(
        lambda data: json.dumps(json.loads(data, object_pairs_hook=lambda p: dict(p[::-1]))).encode()
    ),
    "numbers through doubles": through_doubles,
    "integers with a point": rewrite(lambda data: json.dumps(json.loads(data, parse_int=float)).encode()),
}


def saved(name, pattern, folder, number=1):
    """The path to open, and that of the file to harm."""
    folder = folder / "模型 é"
    folder.mkdir(exist_ok=True)
    KINDS[name].save(number, folder / KINDS[name].file)
    return folder / KINDS[name].file, next(folder.glob(pattern))


@pytest.mark.parametrize(
    ("name", "pattern", "accident"),
    [case(*file, accident) for file in FILES for accident in ACCIDENTS if (*file, accident) not in UNSEEN],
)
def test_an_accident(tmp_path_factory, name, pattern, accident):
    path, harmed = saved(name, pattern, tmp_path_factory.mktemp("x"))
    harm, cause = ACCIDENTS[accident]
    harm(harmed)
    try:
        assert KINDS[name].load(path) == 1
    except pirx.PirxError as error:
        assert harmed.name in str(error) and re.search(cause, str(error))


@pytest.mark.skipif(not hasattr(os, "seteuid"), reason="needs modes")
@pytest.mark.parametrize(("name", "pattern"), [case(*file) for file in FILES])
def test_an_unreadable_file(name, pattern):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        path, harmed = saved(name, pattern, Path(folder))
        assert KINDS[name].load(path) == 1
        harmed.chmod(0)
        user = os.geteuid()
        os.seteuid(user or 65534)  # root may read anything
        try:
            with pytest.raises(pirx.PirxError, match=f"{harmed.name}: Permission denied") as caught:
                KINDS[name].load(path)
        finally:
            os.seteuid(user)
    assert isinstance(caught.value, PermissionError)


@pytest.mark.parametrize(
    ("name", "pattern"), [case("pirx", "m.safetensors"), case("ONNX with external data", "*.data")]
)
def test_stale_weights_of_the_same_shapes(tmp_path, name, pattern):
    stale = saved(name, pattern, tmp_path)[1].read_bytes()
    path, harmed = saved(name, pattern, tmp_path, 2)
    harmed.write_bytes(stale)
    with pytest.raises(pirx.PirxError, match=f"{harmed.name}.*checksum.*another"):
        KINDS[name].load(path)


@pytest.mark.parametrize("how", RESAVED)
@pytest.mark.parametrize("name", ["pirx", "Paddle"])
def test_json_that_was_saved_again_loads_the_same(tmp_path, name, how):
    path, _ = saved(name, "m.json", tmp_path)
    before = pirx.load_program(path)
    RESAVED[how](path)
    assert pirx.ir.first_difference(pirx.load_program(path), before, exact=True) is None


@pytest.mark.parametrize("model", NAMES)
def test_a_paddle_model_whose_numbers_were_respelt_gives_paddles_answers(tmp_path, model):
    folder = shutil.copytree(CORPUS / model, tmp_path / "m")
    through_doubles(folder / "model.json")
    session = pirx.Session(pirx.load_program(folder), "numpy")
    for inputs, outputs in recorded_runs(folder):
        assert_outputs(session.run(**inputs), outputs)


@pytest.mark.parametrize("command_name", ["verify", "inspect", "run", "debug", "diff", "convert"])
def test_each_command_reports_a_damaged_file_in_one_message(tmp_path, command_name):
    path, harmed = saved("Paddle", "m.pdiparams", tmp_path)
    harmed.write_bytes(harmed.read_bytes()[:-1])
    second = {"diff": [path], "convert": [tmp_path / "out.json"]}.get(command_name, [])
    status, out, err = command(command_name, path, *second)
    assert (status, out) == (2, "") and re.fullmatch(r"pirx: error: .*m\.pdiparams.*truncated.*\n", err)


def opened_as_a_model(path):
    return pirx.Session(pirx.load_program(path), "numpy")


@pytest.mark.parametrize(
    ("name", "opener", "cause"),
    [
        case("checkpoint", opened_as_a_model, "`pirx.load`"),
        case("safetensors", opened_as_a_model, "`pirx.load`"),
        case("npz", opened_as_a_model, "zip archive"),
        case("npy", opened_as_a_model, "`np.load`"),
        case("package archive", opened_as_a_model, "gzip"),
        case("HTML", opened_as_a_model, "web page"),
        case("Paddle", pirx.deserialize_program, "`pirx.load_program`"),
        case("ONNX", pirx.deserialize_program, "`pirx.load_program`"),
        case("pirx", pirx.load, "`pirx.load_program`"),
        case("ONNX", pirx.load, "`pirx.load_program`"),
        case("npy", pirx.load, "`np.load`"),
        case("checkpoint", KINDS["npz"].load, "pickle"),
        case("safetensors", KINDS["npz"].load, "safetensors file"),
    ],
)
def test_a_file_that_is_given_to_the_wrong_reader(tmp_path, name, opener, cause):
    path, _ = saved(name, "*", tmp_path)
    with pytest.raises(pirx.PirxError, match=f"{path.name}.*{cause}"):
        opener(path)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x1": np.ones(600, "c8")}, "complex64"),
        ({"x1": np.ones(600, "U1")}, "U1"),
        ({"x1": np.ones(600, "f4,f4")}, "f0"),
        ({"x1": np.array([None] * 600)}, "Python objects"),
        ({"x1": np.ones(599, "f4")}, r"f32\[599\]"),
        ({"x1": np.ones((1, 600), "f4")}, r"f32\[1,600\]"),
        ({"X1": np.ones(600, "f4")}, "nothing was given for 'x1'"),
        ({}, "nothing was given for 'x1'"),
    ],
)
def test_inputs_that_do_not_fit(tmp_path, arrays, cause):
    path, _ = saved("pirx", "*", tmp_path)
    np.savez(tmp_path / "in.npz", **arrays)
    status, _, err = command("run", path, "--inputs", tmp_path / "in.npz", "--backend", "numpy")
    assert status == 2 and re.search(f"in.npz.*{cause}", err, re.DOTALL)


@pytest.mark.parametrize("array", [np.ones(600), np.ones(600, ">f4"), np.ones(1200, "f4")[::2], np.ones(600, "i1")])
def test_inputs_as_people_save_them(tmp_path, array):
    path, _ = saved("pirx", "*", tmp_path)
    np.save(tmp_path / "in.npy", array)
    options = ["--input", f"x1={tmp_path}/in.npy", "--backend", "numpy", "-o", tmp_path / "y.npy"]
    status, _, err = command("run", path, *options)
    assert KINDS["npy"].load(tmp_path / "y.npy") == 1 if status == 0 else re.search("in.npy.*should be", err)
