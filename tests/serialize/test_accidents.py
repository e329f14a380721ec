"""What happens to files after they are saved. Each accident ends in the same program or in a clear error."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pirx
from pirx.errors import LimitError
from pirx.ir import first_difference, parse_program
from pirx.serialize import versions

LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 262144\n"
TEXT = """
program(%x: f32[n,300], %go: bool[]) {
  .result {"kind":"namedtuple","label":"Pair","keys":["y","c"],"items":["*","*"]}
  %w = parameter(name="w", dtype="float32", shape=[300]) : f32[300]
  %c = constant(value=i8[2]{1,2}) : i8[2]
  %y = if(%go) : f32[n,300] at "modèle.py:4" {
    %t = tanh(%x) : f32[n,300] at "modèle.py:5"
    yield(%t)
  } {
    yield(%x)
  }
  return %y, %c
}"""


def model(seed=0):
    program = parse_program(TEXT, verify=False)
    program.parameters["w"] = np.random.default_rng(seed).random(300, np.float32)
    program.verify()
    return program


@pytest.fixture
def path(tmp_path):
    pirx.serialize_program(model(), tmp_path / "模型 é" / "m.json")
    return tmp_path / "模型 é" / "m.json"


HARMLESS = {
    "BOM": lambda data: b"\xef\xbb\xbf" + data,
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "UTF-16": lambda data: data.decode().encode("utf-16"),
    "UTF-16 big-endian": lambda data: data.decode().encode("utf-16-be"),
    "sorted, escaped, tabs": lambda data: json.dumps(json.loads(data), sort_keys=True, indent="\t").encode(),
    "a $schema key": lambda data: b'{"$schema": "pirx-1.schema.json",' + data[1:],
}


@pytest.mark.parametrize("name", HARMLESS)
def test_a_file_saved_again_by_an_editor_loads_the_same(path, name):
    path.write_bytes(HARMLESS[name](path.read_bytes()))
    assert first_difference(pirx.deserialize_program(path), model(), exact=True) is None


def swap(old, new):
    return lambda data: data.replace(old.encode(), new.encode(), 1)


HARMFUL = {
    "empty": (".json", lambda data: b"", "is empty"),
    "blank": (".json", lambda data: b"\r\n", "is empty"),
    "LFS": (".json", lambda data: LFS, "git lfs pull"),
    "web page": (".json", lambda data: b"<!DOCTYPE html>", "is a web page"),
    "Latin-1": (".json", lambda data: data.decode().encode("latin-1"), "not utf-8 text"),
    "merge conflict": (".json", swap('    {"op"', '<<<<<<< HEAD\n    {"op"'), "merge conflict"),
    "Paddle's": (".json", lambda data: b'{"base_code": {}}', "load_program"),
    "other JSON": (".json", lambda data: b"[1]", "not a pirx program"),
    "newer": (".json", swap('"pir_version": 1', '"pir_version": 99'), r"99 is unknown \(known versions: 1\)"),
    "misspelt key": (".json", swap('"attrs"', '"atrs"'), r"ops\[0\].atrs.*unknown"),
    "misspelt op": (".json", swap("tanh", "tanhh"), "did you mean 'tanh'"),
    "undefined": (".json", swap('["%x"]', '["%no"]'), r"'tanh' op at ops\[2\].regions\[0\].ops\[0\].*py:5.*%no"),
    "out of scope": (".json", swap('"yield", "in": ["%x"]', '"yield", "in": ["%t"]'), "%t, which is not defined"),
    "defined twice": (".json", swap("%c:", "%w:"), "%w is defined twice"),
    "wrong size": (".json", swap("%t: f32[n,300]", "%t: f32[n,255]"), "255"),
    "bad type": (".json", swap("%t: f32", "%t: f33"), "expected a dtype"),
    "element out of range": (".json", swap("[1, 2]", "[1, 200]"), "200"),
    "fractional element": (".json", swap("[1, 2]", "[1, 2.5]"), "2.5 is not a int8"),
    "huge claim": (".json", swap('"i8[2]"', '"i8[99999999999]"'), "`data` lists 2"),
    "path for a checksum": (".json", swap('"sha256": "', '"sha256": "../'), "sha256"),
    "weights LFS": (".safetensors", lambda data: LFS, "git lfs pull"),
    "weights empty": (".safetensors", lambda data: b"", "is empty"),
    "weights cut": (".safetensors", lambda data: data[:-9], "truncated"),
    "weight flipped": (".safetensors", lambda data: data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
}


@pytest.mark.parametrize("name", HARMFUL)
def test_damage_is_named_with_its_file(path, name):
    suffix, change, message = HARMFUL[name]
    damaged = path.with_suffix(suffix)
    damaged.write_bytes(change(damaged.read_bytes()))
    target = model(1)
    with pytest.raises(pirx.PirxError, match=message) as caught:
        pirx.deserialize_program(path, target)
    assert str(damaged) in str(caught.value)
    assert first_difference(target, model(1)) is None


def test_a_cut_at_any_byte_is_called_truncation(path):
    data = path.read_bytes().rstrip()
    for length in range(1, len(data)):
        path.write_bytes(data[:length])
        with pytest.raises(pirx.PirxError, match="truncated"):
            pirx.deserialize_program(path)


def test_missing_files(path):
    path.with_suffix(".safetensors").unlink()
    with pytest.raises(FileNotFoundError, match=r"m\.safetensors"):
        pirx.deserialize_program(path)
    with pytest.raises(FileNotFoundError, match=r"other\.json"):
        pirx.deserialize_program(path.with_name("other.json"))
    with pytest.raises(pirx.PirxError, match="cannot read"):
        pirx.deserialize_program(path.parent)


def test_a_pair_that_is_renamed_together_loads(path):
    for suffix in (".json", ".safetensors"):
        path.with_suffix(suffix).rename(path.with_name("best.v2" + suffix))
    assert first_difference(pirx.deserialize_program(path.with_name("best.v2.json")), model()) is None


@pytest.mark.parametrize("depth", [101, 200, 100_000])
@pytest.mark.parametrize(
    ("key", "opening", "middle", "closing"),
    [
        ('"ops":[%s]', '{"op":"a.b","regions":[{"ops":[', "", "]}]}"),
        ('"ops":[],"metadata":{"a":%s}', "[", "", "]"),
        ('"ops":[],"signature":{"result":%s}', '{"kind":"tuple","items":[', "", "]}"),
    ],
)
def test_deep_nesting_is_refused(path, depth, key, opening, middle, closing):
    nested = key % (opening * depth + middle + closing * depth)
    path.write_text('{"magic":"pirx","pir_version":1,"trainable":true,"inputs":[],"outputs":[],' + nested + "}")
    with pytest.raises(LimitError, match="nest"):
        pirx.deserialize_program(path)


def test_the_op_limit_binds_reader_and_writer_alike(path, monkeypatch):
    monkeypatch.setattr(versions, "MAX_OPS", 5)
    for attempt in (lambda: pirx.deserialize_program(path), lambda: pirx.serialize_program(model(), path)):
        with pytest.raises(LimitError, match="at most 5 ops"):
            attempt()


def places(node):
    for key, item in list(node.items() if isinstance(node, dict) else enumerate(node)):
        yield node, key
        if isinstance(item, dict | list):
            yield from places(item)


@settings(max_examples=500)
@given(data=st.data())
def test_any_edit_gives_a_program_or_a_pirx_error(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "edited.json"
    if not path.exists():
        pirx.serialize_program(model(), path.with_name("original.json"))
        pirx.serialize_program(model(), path)
    document = json.loads(path.with_name("original.json").read_bytes())
    spots = list(places(document))
    strays = [None, -1, 2**63, 1.5, "", '%"\\x": f32[]', [], {}, {"$tensor": 1}, {"$int": "x"}, [[]], "%a: f32[1//0]"]
    node, key = data.draw(st.sampled_from(spots))
    replacement = data.draw(st.sampled_from([*strays, *(json.loads(json.dumps(n[k])) for n, k in spots)]))
    if data.draw(st.booleans()):
        node[key] = replacement
    else:
        del node[key]
    path.write_text(json.dumps(document))
    try:
        program = pirx.deserialize_program(path)
    except pirx.PirxError as error:
        assert "edited" in str(error)
    else:
        assert str(program).startswith("program(")
