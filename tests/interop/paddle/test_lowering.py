import numpy as np
import pytest

import pirx
from pirx.interop import cut, fix_input_shapes, lower, rename
from pirx.interop.rules import USER_RULES
from pirx.ir import Operation
from tests.support.paddle_corpus import CORPUS, NAMES, assert_outputs, recorded_runs


def load(name):
    return pirx.load_program(CORPUS / name)


def op_named(program, name):
    return next(op for op in program.walk() if op.name == name)


@pytest.fixture(autouse=True)
def _forget_user_rules():
    yield
    USER_RULES.clear()


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize("name", NAMES)
def test_a_model_gives_paddles_recorded_outputs(name, backend):
    session = pirx.Session(load(name), backend=backend)
    for inputs, outputs in recorded_runs(CORPUS / name):
        assert_outputs(session.run(**inputs), outputs)


def test_lowering_keeps_names_and_locations_and_recovers_sizes():
    lowered = lower(load("crnn_lstm"))
    assert not any(op.is_foreign for op in lowered.walk())
    assert lowered.signature.output_names == ("fetch_name_0",)
    assert lowered.outputs[0].type.shape[0] == lowered.inputs[0].type.shape[0]
    assert "Conv2D" in str(op_named(lowered, "conv").location)


def test_one_error_lists_unknown_ops_attributes_and_values():
    program = load("crnn_lstm")
    op_named(program, "pd_op.conv2d").name = "pd_op.foo"
    op_named(program, "pd_op.pool2d").attrs["pooling_type"] = "median"
    op_named(program, "pd_op.transpose").attrs["twice"] = True
    op_named(program, "pd_op.rnn").attrs["mode"] = "QRNN"
    op_named(program, "pd_op.matmul").name = "pd_op.bar"
    with pytest.raises(pirx.PirxError) as caught:
        pirx.Session(program)
    for cause in ("pd_op.foo", "pd_op.bar", "pooling_type='median'", "`twice`"):
        assert cause in str(caught.value)


def test_an_assertion_faults_when_it_does_not_hold():
    program = load("if_single")
    branch = op_named(program, "pd_op.if")
    program.global_block().insert(Operation("pd_op.assert", branch.operands, (), {"summarize": -1}), branch)
    session, faults = pirx.Session(program, backend="numpy"), []
    for inputs, outputs in recorded_runs(CORPUS / "if_single"):  # one run takes each branch
        try:
            assert_outputs(session.run(**inputs), outputs)
        except pirx.PirxError as error:
            faults.append(str(error))
    assert len(faults) == 1
    assert "assertion of the model" in faults[0]


def test_a_model_with_no_weights_says_so_once():
    program = load("crnn_lstm")
    program.parameters.clear()
    with pytest.raises(pirx.PirxError, match=r"\.pdiparams") as caught:
        lower(program)
    assert len(str(caught.value).splitlines()) == 3


def test_a_users_rule_is_plain_numpy_with_control_flow():
    program = load("matmul_add")
    op = op_named(program, "pd_op.matmul")
    op.name, op.attrs = "pd_op.foo", {"gain": 1.0}
    table = np.zeros(999, np.float32)

    @pirx.lowering("pd_op.foo")
    def foo(x, w, gain):
        result = np.zeros((x.shape[0], w.shape[1]), np.float32)
        for row in range(x.shape[0]):
            result[row] = x[row] @ w * gain + table[row]
        return result

    for inputs, outputs in recorded_runs(CORPUS / "matmul_add"):
        assert_outputs(pirx.Session(program, backend="numpy").run(**inputs), outputs)


def test_fixed_sizes_reach_the_outputs_and_are_written_back(tmp_path):
    inputs, outputs = next(recorded_runs(CORPUS / "crnn_lstm"))
    fixed = fix_input_shapes(load("crnn_lstm"), {name: array.shape for name, array in inputs.items()})
    pirx.export(fixed, file_name=tmp_path / "m.json", file_format="PADDLE")
    for program in (fixed, lower(fixed), pirx.load_program(tmp_path / "m.json")):
        assert program.outputs[0].type.shape == outputs[0].shape
        assert_outputs(pirx.Session(program, backend="numpy").run(**inputs), outputs)


def test_fixed_sizes_fold_in_a_program_of_primitives():
    program = pirx.trace(lambda x: np.pad(x, (0, -len(x) % 4)).reshape(-1, 4), pirx.Spec(["n"]))
    assert str(fix_input_shapes(program, {"x": [9]}).outputs[0].type) == "f32[3,4]"


@pytest.mark.parametrize(
    ("shapes", "message"), [({"y": [1]}, "no input named 'y'"), ({"x": [1]}, "2 sizes"), ({"x": [1, 99]}, "cannot be")]
)
def test_sizes_that_do_not_fit_are_refused(shapes, message):
    with pytest.raises(pirx.PirxError, match=message):
        fix_input_shapes(load("matmul_add"), shapes)


def test_a_cut_drops_an_unsupported_tail_and_its_halves_compose(tmp_path):
    program = load("crnn_lstm")
    middle = op_named(program, "pd_op.transpose").result().name
    broken = program.clone()
    op_named(broken, "pd_op.rnn").name = "pd_op.foo"
    halves = [cut(broken, outputs=[middle]), cut(program, inputs=[middle])]
    for number, half in enumerate(halves):
        assert 0 < len(half.parameters) < len(program.parameters)
        pirx.export(half, file_name=tmp_path / f"{number}.json", file_format="PADDLE")
    head, tail = (pirx.Session(pirx.load_program(tmp_path / f"{number}.json"), backend="numpy") for number in (0, 1))
    for inputs, outputs in recorded_runs(CORPUS / "crnn_lstm"):
        assert_outputs(tail.run(head.run(**inputs)), outputs)


def test_a_cut_keeps_the_loop_that_fills_a_tensor_array():
    session = pirx.Session(cut(load("list_append"), outputs=["fetch_name_1"]), backend="numpy")
    for inputs, outputs in recorded_runs(CORPUS / "list_append"):
        assert_outputs(session.run(**inputs), outputs[1:2])


def test_a_traced_program_is_renamed_and_cut_by_its_variables():
    def layers(x, unused):
        hidden = np.tanh(x)
        return hidden * 2

    program = pirx.trace(layers, pirx.Spec(["n"]), pirx.Spec([]))
    renamed = rename(program, {"x": "a", "output": "b"})
    assert renamed.signature.output_names == ("b",)
    assert pirx.Session(renamed, backend="numpy").run(a=[0.0], unused=0.0).tolist() == [0]
    assert pirx.Session(cut(program, inputs=["hidden"]), backend="numpy").run(hidden=[3.0]).tolist() == [6]


def test_renaming_reaches_the_written_file(tmp_path):
    renamed = rename(load("matmul_add"), {"x": "image", "fetch_name_0": "scores"})
    pirx.export(renamed, file_name=tmp_path / "m.json", file_format="PADDLE")
    again = pirx.load_program(tmp_path / "m.json")
    assert (again.inputs[0].name, again.signature.output_names[0]) == ("image", "scores")
    with pytest.raises(pirx.PirxError, match="no input or output named 'nope'"):
        rename(again, {"nope": "x"})
