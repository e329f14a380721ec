"""Corners of the standard in which exporters' files have been misread, each with the right value."""

import os

import numpy as np
import pytest

import pirx
from pirx.errors import FileFormatError, LimitError
from pirx.interop import lower

onnx = pytest.importorskip("onnx")
f32 = np.float32


def load(text, path, opsets='"" : 18'):
    onnx.save(onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]>\n{text}"), path / "m.onnx")
    return pirx.load_program(path / "m.onnx")


def run(text, path, *inputs, **options):
    return pirx.Session(load(text, path, **options), backend="numpy").run(*inputs)


def test_a_default_applies_where_an_outer_function_has_nothing_to_pass_on(tmp_path):
    text = """g (float[2] x) => (float[2] a, float[2] b) { a = local.Outer(x) b = local.Outer <given = 0.25> (x) }
        <domain: "local", opset_import: ["local" : 1]> Outer <given> (p) => (q)
        { q = local.Inner <slope: float = @given> (p) }
        <domain: "local", opset_import: ["" : 18]> Inner <slope: float = 0.5> (p) => (q)
        { q = LeakyRelu <alpha: float = @slope> (p) }"""
    a, b = run(text, tmp_path, f32([-4, 2]), opsets='"local" : 1')
    assert (a.tolist(), b.tolist()) == ([-2, 2], [-1, 2])


def test_a_function_has_its_own_opset(tmp_path):
    text = """g (float[1,2,2] x) => (float[] old, float[] new) { old = local.Old(x) new = Softmax(x) }
        <domain: "local", opset_import: ["" : 11]> Old (p) => (q) { q = Softmax(p) }"""
    old, new = run(text, tmp_path, np.zeros((1, 2, 2), f32), opsets='"" : 18, "local" : 1')
    assert (old.max(), new.min()) == (0.25, 0.5)


def test_a_float_range_is_counted_in_double_precision(tmp_path):
    text = "g (float a, float b, float c) => (float[] y) { y = Range(a, b, c) }"
    assert len(run(text, tmp_path, f32(0), f32(1), f32(0.01))) == 101


@pytest.mark.parametrize(("op", "wanted"), [("ReduceL2", 277.25), ("ReduceLogSum", 8.945), ("GlobalLpPool", 277.25)])
def test_float16_accumulates_in_float32(tmp_path, op, wanted):
    y = run(f"g (float16[1,1,768] x) => (float16[] y) {{ y = {op}(x) }}", tmp_path, np.full((1, 1, 768), 10, "f2"))
    assert y.dtype == np.float16 and y.item() == pytest.approx(wanted, rel=1e-3)


def test_a_tie_that_float32_just_misses_is_still_a_tie(tmp_path):
    text = 'g (float[14] x) => (float[] y) <int64[1] to = {19}> { y = Resize(x, "", "", to) }'
    assert run(text, tmp_path, np.arange(14, dtype=f32))[9] == 6


def test_a_missing_bound_of_clip_is_the_last_finite_number(tmp_path):
    y = run("g (float[2] x) => (float[2] y) <float low = {0}> { y = Clip(x, low) }", tmp_path, f32([np.inf, -1]))
    assert y.tolist() == [np.finfo(f32).max, 0]


@pytest.mark.parametrize(("size", "wanted"), [(1, []), (2, []), (3, [2]), (4, [3]), (6, [3, 5])])
def test_a_window_may_be_larger_than_its_input(tmp_path, size, wanted):
    text = "g (float[1,1,n] x) => (float[] y) { y = MaxPool <kernel_shape = [4], strides = [2]> (x) }"
    assert run(text, tmp_path, np.arange(size, dtype=f32)[None, None])[0, 0].tolist() == wanted


def test_sizes_with_a_placeholder_for_a_name_may_differ(tmp_path):
    for name in ("None", "unknown", "DYNAMIC"):
        y = run(f"g (float[{name},{name}] x) => (float[] y) {{ y = Neg(x) }}", tmp_path, np.ones((2, 3), f32))
        assert y.shape == (2, 3)


SQUEEZE = """s = Shape <start = 1> (x) c = Equal(s, one)
    z = If(c) <then_branch = a () => (float[] p) { p = Squeeze(x, one) },
    else_branch = b () => (float[] q) { q = Neg(x) }>"""


@pytest.mark.parametrize("backend", ["numpy", pytest.param("native", marks=pytest.mark.slow)])
def test_an_output_may_have_either_rank(tmp_path, backend):
    program = load(f"g (float[n,m] x) => (float[] y) <int64[1] one = {{1}}> {{ {SQUEEZE} y = Abs(z) }}", tmp_path)
    pirx.serialize_program(lower(program), tmp_path / "m.json")
    session = pirx.Session(pirx.load_program(tmp_path / "m.json"), backend=backend)
    assert session.run(f32([[1], [-2]])).tolist() == [1, 2]
    assert session.run(f32([[1, -2]])).tolist() == [[1, 2]]


def test_ranks_that_meet_again_need_no_choice_in_the_signature(tmp_path):
    text = f"g (float[n,m] x) => (float[n,m] y) <int64[1] one = {{1}}> {{ {SQUEEZE} y = Flatten(z) }}"
    assert run(text, tmp_path, f32([[1], [2]])).tolist() == [[1], [2]]
    assert run(text, tmp_path, f32([[1, 2]])).tolist() == [[-1, -2]]


def test_a_rank_that_a_later_op_cannot_take_faults_only_when_it_occurs(tmp_path):
    text = f"g (float[n,m] x) => (float[] y) <int64[1] one = {{1}}> {{ {SQUEEZE} y = Transpose <perm = [1, 0]> (z) }}"
    assert run(text, tmp_path, f32([[1, 2]])).tolist() == [[-1], [-2]]
    with pytest.raises(pirx.PirxError, match="Transpose does not take an operand of the rank"):
        run(text, tmp_path, f32([[1], [2]]))


def test_axes_may_be_inputs(tmp_path):
    text = "g (float[2,3,4] x, int64[2] axes) => (float[] y) { y = ReduceMax <keepdims = 0> (x, axes) }"
    session, x = pirx.Session(load(text, tmp_path), backend="numpy"), np.arange(24, dtype=f32).reshape(2, 3, 4)
    for axes in ((0, 1), (-1, 0), (1, 2)):
        np.testing.assert_array_equal(session.run(x, np.array(axes)), x.max(axes))
    for axes, cause in (((1, -2), "repeated"), ((0, 3), "out of bounds")):
        with pytest.raises(pirx.PirxError, match=cause):
            session.run(x, np.array(axes))


def test_bfloat16_is_held_as_float32(tmp_path):
    text = """g (float[2] x) => (float[2] y) <bfloat16[2] w = {16256, 49152}>
        { narrow = Cast <to = 16> (x) product = Mul(narrow, w) y = Cast <to = 1> (product) }"""
    assert run(text, tmp_path, f32([1 + 1 / 256, 1 + 3 / 256])).tolist() == [1, -2 - 1 / 32]


@pytest.mark.parametrize(("code", "wanted"), [(21, [1, 15, 8]), (22, [1, -1, -8])])
def test_four_bit_weights_are_read_only_to_be_dequantized(tmp_path, code, wanted):
    def program(body):
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> g (float s) => (float[] y) {body}')
        model.graph.initializer.add(name="w", data_type=code, dims=[3], raw_data=b"\xf1\x08")
        onnx.save(model, tmp_path / "m.onnx")
        return pirx.load_program(tmp_path / "m.onnx")

    assert pirx.Session(program("{ y = DequantizeLinear(w, s) }"), backend="numpy").run(f32(1)).tolist() == wanted
    with pytest.raises(pirx.PirxError, match="int4 is not supported"):
        lower(program("{ y = QuantizeLinear(s, s, w) }"))


def test_too_many_combinations_of_ranks_are_refused_at_once(tmp_path):
    body = " ".join(f"s{n} = Squeeze(x)" for n in range(30)) + f" y = Sum({', '.join(f's{n}' for n in range(30))})"
    with pytest.raises(pirx.PirxError, match="more than 32 ways"):
        lower(load(f"g (float[n] x) => (float[] y) {{ {body} }}", tmp_path))


def _with_sparse_weights(path, shape):
    model = onnx.parser.parse_model('<ir_version: 9, opset_import: ["" : 18]> g () => (float[] y) { y = Neg(w) }')
    parts = onnx.numpy_helper.from_array(f32([5]), "w"), onnx.numpy_helper.from_array(np.int64([[1, 0]]))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, shape))
    onnx.save(model, path)
    return path


def test_sparse_weights_become_dense_within_a_limit(tmp_path):
    program = pirx.load_program(_with_sparse_weights(tmp_path / "m.onnx", [2, 2]))
    assert program.parameters["w"].tolist() == [[0, 0], [5, 0]]
    with pytest.raises(LimitError, match=r"m\.onnx.*sparse"):
        pirx.load_program(_with_sparse_weights(tmp_path / "m.onnx", [2**20, 2**20]))


def test_metadata_survives_lowering_json_and_export(tmp_path):
    load("g (float[1] x) => (float[1] y) { y = Relu(x) }", tmp_path)
    model = onnx.load(tmp_path / "m.onnx")
    model.doc_string, model.model_version = "about", 7
    onnx.helper.set_model_props(model, {"character": "a\n字"})
    onnx.save(model, tmp_path / "m.onnx")
    pirx.serialize_program(lower(pirx.load_program(tmp_path / "m.onnx")), tmp_path / "m.json")
    pirx.export(pirx.load_program(tmp_path / "m.json"), file_name=tmp_path / "again.onnx")
    again = onnx.load(tmp_path / "again.onnx")
    assert (again.doc_string, again.model_version, again.metadata_props) == ("about", 7, model.metadata_props)


@pytest.mark.parametrize(("data_store", "is_read"), [("blobs", True), ("elsewhere", False)])
def test_external_data_may_lie_in_the_store_of_a_download_cache(tmp_path, data_store, is_read):
    model = onnx.parser.parse_model('<ir_version: 9, opset_import: ["" : 18]> g () => (float[] y) { y = Neg(w) }')
    model.graph.initializer.append(onnx.numpy_helper.from_array(f32([1, 2]), "w"))
    (snapshot := tmp_path / "snapshot").mkdir()
    onnx.save(model, snapshot / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    for name, store, key in (("m.onnx", "blobs", "1a" * 32), ("m.data", data_store, "2b" * 32)):
        os.renames(snapshot / name, target := tmp_path / store / key[:2] / key)
        (snapshot / name).symlink_to(target)
    if is_read:
        assert pirx.load_program(snapshot / "m.onnx").parameters["w"].tolist() == [1, 2]
    else:
        with pytest.raises(FileFormatError, match="inside its folder"):
            pirx.load_program(snapshot / "m.onnx")


@pytest.mark.parametrize("backend", ["numpy", pytest.param("native", marks=pytest.mark.slow)])
def test_random_numbers_differ_between_ops_and_runs(tmp_path, backend):
    text = """g (float[n] x) => (float[n] a, float[n] b, float[n] c)
        { a = RandomNormalLike <mean = 3.0, scale = 2.0> (x)
        b = RandomUniformLike <low = -1.0> (x) c = RandomUniformLike <seed = 1.0> (x) }"""
    session = pirx.Session(load(text, tmp_path), backend=backend)
    (a, b, c), again = (session.run(np.zeros(40_000, f32)) for _ in range(2))
    np.testing.assert_allclose([a.mean(), a.std(), b.mean(), b.min(), b.max()], [3, 2, 0, -1, 1], atol=0.07)
    assert np.abs(np.corrcoef([a, b, c, *again[:2]]) - np.eye(5)).max() < 0.04
    np.testing.assert_array_equal(c, again[2])


def test_each_turn_of_a_loop_draws_anew(tmp_path):
    text = """g (int64 n) => (float[] y) { y = Loop(n, "") <body = b (int64 i, bool go) => (bool again, float[1] r)
        { again = Identity(go) r = RandomUniform <shape = [1], seed = 2.0> () }> }"""
    assert len(np.unique(run(text, tmp_path, np.int64(9)))) == 9


def test_categories_are_drawn_in_proportion(tmp_path):
    text = "g (float[1,3] x) => (int32[] y) { y = Multinomial <sample_size = 20000, seed = 3.0> (x) }"
    drawn = run(text, tmp_path, f32([[0, -np.inf, np.log(3)]]))
    np.testing.assert_allclose(np.bincount(drawn[0]) / 20000, [0.25, 0, 0.75], atol=0.015)
