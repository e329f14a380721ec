"""Files that Paddle 2.6 wrote, with its own outputs. tests/support/paddle2_models.py made them."""

import shutil

import numpy as np
import pytest

import pirx
from pirx.errors import FileFormatError, LimitError, UnsupportedError
from pirx.interop import cut, fix_input_shapes, lower
from pirx.interop.pdmodel.schema import program_class
from tests.support.paddle_corpus import PDMODEL_CORPUS, assert_outputs, recorded_runs

NAMES = sorted(path.name for path in PDMODEL_CORPUS.iterdir())


def edited(name, folder, edit):
    shutil.copytree(PDMODEL_CORPUS / name, folder, dirs_exist_ok=True)
    message = program_class().FromString((folder / "model.pdmodel").read_bytes())
    edit(message)
    (folder / "model.pdmodel").write_bytes(message.SerializeToString())
    return folder


def first(message, kind):
    return next(op for block in message.blocks for op in block.ops if op.type == kind)


@pytest.mark.parametrize("backend", ["numpy", pytest.param("native", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", NAMES)
def test_it_gives_paddles_outputs_also_after_a_save(name, backend, tmp_path):
    pirx.serialize_program(pirx.load_program(PDMODEL_CORPUS / name), tmp_path / "m.json")
    session = pirx.Session(pirx.load_program(tmp_path / "m.json"), backend=backend)
    for inputs, outputs in recorded_runs(PDMODEL_CORPUS / name):
        assert_outputs(session.run(**inputs), outputs)


def test_it_opens_by_file_prefix_or_weights_and_can_be_edited():
    folder = PDMODEL_CORPUS / "recognizer"
    for given in ("model.pdmodel", "model", "model.pdiparams"):
        assert pirx.load_program(folder / given).structurally_equal(pirx.load_program(folder))
    program = fix_input_shapes(pirx.load_program(folder), {"x": [1, 2, 4, 6]})
    pooled = next(op for op in program.walk() if op.name == "pdmodel.pool2d").result().name
    assert pirx.Session(cut(program, outputs=[pooled]), backend="numpy").run(np.ones((1, 2, 4, 6), "f4")).shape == (
        1,
        3,
        2,
        3,
    )


def test_unknown_ops_and_missing_weights_are_refused_at_once(tmp_path):
    def rename(message):
        first(message, b"softmax").type, first(message, b"pool2d").type = b"mystery", b"riddle"

    (edited("recognizer", tmp_path, rename) / "model.pdiparams").unlink()
    with pytest.raises(UnsupportedError, match=r"(?s)model\.pdiparams was missing.*pdmodel\.riddle.*pdmodel\.mystery"):
        lower(pirx.load_program(tmp_path))


def test_a_parameter_that_would_carry_over_to_the_next_run_is_refused(tmp_path):
    def overwrite(message):
        weight = next(slot for slot in first(message, b"conv2d").inputs if slot.name == b"Filter").variables[0]
        op = message.blocks[0].ops.add(type=b"relu")
        op.inputs.add(name=b"X", variables=[weight])
        op.outputs.add(name=b"Out", variables=[weight])

    with pytest.raises(UnsupportedError, match="write_parameter"):
        lower(pirx.load_program(edited("recognizer", tmp_path, overwrite)))


def test_an_input_that_no_rule_reads_is_refused(tmp_path):
    def add_residual(message):
        first(message, b"conv2d").inputs.add(name=b"ResidualData", variables=[b"x"])

    with pytest.raises(UnsupportedError, match="ResidualData"):
        lower(pirx.load_program(edited("recognizer", tmp_path, add_residual)))


def _own_body(message):
    next(entry for entry in first(message, b"while").attributes if entry.name == b"sub_block").block = 0


def _deep(message):
    for _ in range(200):
        op = message.blocks[-1].ops.add(type=b"while")
        op.attributes.add(name=b"sub_block", kind=8, block=len(message.blocks))
        message.blocks.add()


@pytest.mark.parametrize(
    ("edit", "error", "cause"),
    [
        (_own_body, FileFormatError, "block 0 is missing, or belongs to two ops"),
        (lambda message: message.blocks.pop(), FileFormatError, "is missing"),
        (lambda message: message.blocks[0].ClearField("variables"), FileFormatError, "'x' is missing"),
        (_deep, LimitError, "nest"),
    ],
)
def test_a_damaged_program_is_refused_with_its_name(edit, error, cause, tmp_path):
    with pytest.raises(error, match=rf"model\.pdmodel.*{cause}"):
        pirx.load_program(edited("decoder", tmp_path, edit))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: b"", "empty"),
        (lambda data: b'{"base_code": {}}', "is JSON"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
    ],
)
def test_another_kind_of_file_is_refused_with_its_name(change, cause, tmp_path):
    (tmp_path / "m.pdmodel").write_bytes(change((PDMODEL_CORPUS / "decoder" / "model.pdmodel").read_bytes()))
    with pytest.raises(FileFormatError, match=rf"m\.pdmodel.*{cause}"):
        pirx.load_program(tmp_path / "m.pdmodel")


def test_unique_in_the_order_of_first_appearance_is_refused():
    text = """program(%x: i64[3]) {
      %y = pdmodel.unique(%x, "@inputs"=["X"], "@outputs"=["Out"], axis=[], dtype=3, is_sorted=true) : i64[-1]
      return %y
    }"""
    assert pirx.Session(pirx.ir.parse_program(text), "numpy").run(np.int64([3, 1, 3])).tolist() == [1, 3]
    with pytest.raises(UnsupportedError, match="is_sorted"):
        lower(pirx.ir.parse_program(text.replace("true", "false")))
