"""docs/format.md is enough to write another reader: one that follows it sees what pirx sees."""

import json
import re
import subprocess
import sys
import zlib
from pathlib import Path

import jsonschema
import numpy as np
import pytest

import pirx
from pirx.ir import ABSENT, ListType, TensorType, dims, structure
from pirx.ir.attributes import attribute_key
from tests.fuzz.targets import with_every_form
from tests.support import plain_reader
from tests.support.inspected import nasty_program
from tests.support.paddle_corpus import CORPUS
from tests.support.programs import random_program
from tests.support.samples import sample_cases

ROOT = Path(__file__).parents[2]
SCHEMA = jsonschema.Draft202012Validator(json.loads((ROOT / "docs/schema/pirx-1.schema.json").read_text()))


def size_of(symbol):
    return zlib.crc32(symbol.encode()) % 50


def assert_agrees(path):
    ours, theirs = pirx.deserialize_program(path), plain_reader.Reader(path)
    pairs = {ABSENT: None}

    def definitions(values, read):
        for value, other in zip(values, read, strict=True):
            pairs[value], type_ = other, value.type
            assert (other.name, other.grad) == (value.name, not value.stop_gradient)
            if isinstance(type_, TensorType):
                shape = [
                    dims.substitute(dim, {name: size_of(name) for name in dims.symbols(dim)}) for dim in type_.shape
                ]
                assert (other.kind, other.dtype) == ("tensor", type_.dtype)
                assert [plain_reader.evaluate(size, size_of) for size in other.content] == shape
            elif isinstance(type_, ListType):
                assert (other.kind, other.dtype, other.content) == ("list", type_.dtype, type_.rank)
            else:
                assert (other.kind, other.content) == ("opaque", type_.description)

    def block(own, args, ops):
        definitions(own.args, args)
        for op, other in zip(own.ops, ops, strict=True):
            assert (other["op"], other["loc"]) == (op.name, str(op.location))
            assert other["in"] == [pairs[value] for value in op.operands]
            assert attribute_key(other["attrs"]) == attribute_key(op.attrs)
            for inner, region in zip(op.blocks(), other["regions"], strict=True):
                block(inner, region["args"], region["ops"])
            definitions(op.results, other["out"])

    block(ours.global_block(), theirs.inputs, theirs.ops)
    assert theirs.outputs == [pairs[value] for value in ours.outputs]
    assert attribute_key([theirs.parameters, theirs.metadata]) == attribute_key([ours.parameters, ours.metadata])
    assert theirs.signature.get("result") == (ours.signature.result and structure.to_data(ours.signature.result))
    assert theirs.signature.get("updates", []) == list(ours.signature.updates)


PROGRAMS = {
    "every primitive": lambda: [case.program for case in sample_cases()],
    "complex numbers": lambda: [pirx.trace(lambda z: np.r_[z, [1j, np.nan], np.arange(99) * 1j], np.ones(1, "c8"))],
    "regions": lambda: map(random_program, range(8)),
    "every form": lambda: [with_every_form(), nasty_program()],
    "foreign ops": lambda: [pirx.load_program(CORPUS / name) for name in ("crnn_lstm", "list_append", "nan_attr")],
    "lowered": lambda: [pirx.interop.lower(pirx.load_program(CORPUS / "attention_group_pad"))],
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_it_agrees_with_pirx(tmp_path, name):
    for number, program in enumerate(PROGRAMS[name]()):
        pirx.serialize_program(program, tmp_path / "m.json", readable=number % 2 == 0, trainable=number % 3 != 2)
        assert_agrees(tmp_path / "m.json")
    SCHEMA.validate(json.loads((tmp_path / "m.json").read_bytes()))


def test_it_reads_the_example_of_the_page(tmp_path):
    example = re.search(r"```json\n(.*?)```", (ROOT / "docs/format.md").read_text(encoding="utf-8"), re.DOTALL)[1]
    (tmp_path / "m.json").write_text(example)
    SCHEMA.validate(json.loads(example))
    assert_agrees(tmp_path / "m.json")


def test_it_imports_nothing_of_pirx():
    code = "import sys, tests.support.plain_reader; assert 'pirx' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0
