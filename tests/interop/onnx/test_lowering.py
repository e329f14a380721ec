"""What ONNX's own tests leave out: dynamic sizes, control flow, sequences and older opsets, against ONNX Runtime."""

import itertools

import numpy as np
import pytest

import pirx
from pirx.interop import fix_input_shapes, lower
from tests.support.paddle_corpus import assert_outputs

pytest.importorskip("onnxruntime")
from tests.support.onnx_models import onnx_runtime, save_text

pytestmark = pytest.mark.slow
INTS = "<int64 i0 = {0}, int64 i1 = {1}, int64 i2 = {2}, int64 last = {-1}, int64[1] v0 = {0}, int64[1] rest = {-1}>"


def model(inputs, outputs, body):
    declared = ", ".join(
        f"{'float' if ' ' not in name else ''}{'[]' * (' ' not in name)} {name}" for name in outputs.split(",")
    )
    return f"g ({inputs}) => ({declared}) {INTS} {{ {body} }}"


def constant(name, type_, *values):
    return f"{name} = Constant <value = {type_}[{len(values)}] {{{', '.join(map(str, values))}}}> () "


def agrees(text, tmp_path, *input_sets, opset=18):
    path = save_text(text, tmp_path / "m.onnx", opset)
    program = lower(pirx.load_program(path))
    session, peer, rng = pirx.Session(program, backend="numpy"), onnx_runtime(path), np.random.default_rng(0)
    for given in input_sets:
        inputs = [rng.normal(size=item).astype(np.float32) if isinstance(item, tuple) else item for item in given]
        assert_outputs(session.run(*inputs), peer(*inputs))
    return program


def test_shape_arithmetic_folds_into_symbolic_sizes(tmp_path):
    body = """s = Shape(x) narrow = Cast <to = 6> (s) wide = Cast <to = 7> (narrow) n = Gather(wide, i0)
        t = Gather(s, i1)
        half = Div(t, i2) rows = Mul(n, half) a = Unsqueeze(rows, v0) shape = Concat <axis = 0> (a, rest)
        y = Reshape(x, shape)"""
    program = agrees(model("float[n, t, 3] x", "y", body), tmp_path, [(2, 4, 3)], [(1, 6, 3)])
    assert str(program.outputs[0].type.shape[0]) == "n*(t//2)"
    assert not {"concatenate", "gather", "cast"} & {op.name for op in program.walk()}


def test_an_if_that_shapes_decide_folds_away(tmp_path):
    body = """s = Shape(x) w = Gather(s, last) c = Equal(w, i1)
        y = If(c) <then_branch = a () => (float[] p) { p = Squeeze(x, rest) },
        else_branch = b () => (float[] q) { q = Neg(x) }>"""
    program = agrees(model("float[n, 1] x", "y", body), tmp_path, [(3, 1)])
    assert str(program.outputs[0].type) == "f32[n]"
    assert "if" not in {op.name for op in program.walk()}
    agrees(model("float[n, m] x", "y", body), tmp_path, [(3, 1)], [(3, 2)])


def test_a_loop_carries_a_growing_value_and_stacks_its_scan_outputs(tmp_path):
    body = """go = Constant <value = bool {1}> () limit = Constant <value = float {40}> ()
        grown, y = Loop(m, go, x) <body = b (int64 i, bool c, float[?] v) => (bool more, float[?] w, float[n] row) {
            w = Concat <axis = 0> (v, v) size = Size(w) f = Cast <to = 1> (size) more = Less(f, limit)
        row = Mul(x, f) }>"""
    agrees(model("float[n] x, int64 m", "grown,y", body), tmp_path, [(3,), np.int64(9)], [(2,), np.int64(1)])


def test_a_scan_runs_along_any_axis_in_either_direction(tmp_path):
    body = """total, y = Scan <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
        scan_output_axes = [-1],
        scan_output_directions = [1], body = b (float[n] s, float[n] v) => (float[n] u, float[n] o) { u = Add(s, v)
        o = Neg(u) }> (z, x)"""
    agrees(model("float[n] z, float[n, t] x", "total,y", body), tmp_path, [(2,), (2, 5)], [(1,), (1, 1)])


def test_sequences_are_lists(tmp_path):
    body = """pieces = SplitToSequence(x, i2) more = SequenceInsert(pieces, x, i1) fewer = SequenceErase(more, i0)
        doubled = SequenceMap <body = b (float[?, 2] v) => (float[?, 2] w) { w = Add(v, v) }> (fewer)
        y = ConcatFromSequence <axis = 0> (doubled) z = SequenceAt(more, last) count = SequenceLength(more)
        empty = SequenceEmpty() go = Constant <value = bool {1}> ()
        filled = Loop(count, go, empty) <body = b (int64 i, bool c, seq(float) s) => (bool d, seq(float) r) {
            d = Identity(c) r = SequenceInsert(s, z) }>
        stack = ConcatFromSequence <axis = 1, new_axis = 1> (filled)"""
    agrees(model("float[n, 2] x", "y,z,stack", body), tmp_path, [(5, 2)], [(2, 2)])


@pytest.mark.parametrize(
    "body",
    [
        "y = Softmax <axis = 1> (x)",
        "y = Clip <min = -0.5> (x)",
        'y = Pad <pads = [0, 1, 2, 0, 0, 0, 1, 1], mode = "edge"> (x)',
        "y = Pad <pads = [0, -1, 2, 0, 0, 0, -1, 1], value = 2.0> (x)",
        "y = Slice <starts = [1, -3], ends = [99, -1], axes = [1, 3]> (x)",
        "a, y = Split <axis = 1, split = [1, 2]> (x)",
        "a = Unsqueeze <axes = [0, 3]> (x) y = Squeeze <axes = [3]> (a)",
        "y, a = TopK <k = 2> (x)",
        "y = ReduceMax <axes = [1, 2], keepdims = 0> (x)",
        constant("s", "float", 1, 1, 2, 1.5) + "y = Upsample(x, s)",
        constant("s", "float", 1, 1, 2, 1.5) + 'y = Upsample <mode = "linear"> (x, s)',
    ],
)
def test_opset_9_keeps_its_own_meanings(body, tmp_path):
    agrees(model("float[n, 3, h, w] x", "y", body), tmp_path, [(2, 3, 4, 6)], [(1, 3, 3, 4)], opset=9)


@pytest.mark.parametrize(
    "attributes",
    [
        "strides = [2, 3], pads = [1, 0, 1, 1], ceil_mode = 1",
        'strides = [2, 2], auto_pad = "SAME_UPPER"',
        'strides = [3, 2], auto_pad = "SAME_LOWER"',
    ],
)
def test_windows_serve_every_size(attributes, tmp_path):
    window, plain = f"kernel_shape = [3, 2], {attributes}", attributes.replace(", ceil_mode = 1", "")
    body = f"""a, i = MaxPool <{window}> (x) b = AveragePool <{window}> (x)
        c = AveragePool <count_include_pad = 1, {window}> (x)
        d = Conv <{plain}> (x, f) e = ConvTranspose <{plain}> (x, f)"""
    sizes = ([(2, 2, h, w), (2, 2, 3, 3)] for h, w in ((5, 7), (6, 8), (7, 9), (4, 6)))
    agrees(model("float[n, 2, h, w] x, float[2, 2, 3, 3] f", "a,int64[] i,b,c,d,e", body), tmp_path, *sizes)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("transformation", ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"])
@pytest.mark.parametrize("rounding", ["floor", "round_prefer_floor"])
def test_resize_to_sizes_known_at_run_time(mode, transformation, rounding, tmp_path):
    options = f'mode = "{mode}", coordinate_transformation_mode = "{transformation}", nearest_mode = "{rounding}"'
    body = f"s = Shape(like) y = Resize <{options}> (x, , , s)"
    pairs = ([(1, 2, 5, 4), (1, 2, h, w)] for h, w in ((10, 8), (3, 11), (5, 2), (1, 4)))
    agrees(model("float[n, 2, h, w] x, float[n, 2, a, b] like", "y", body), tmp_path, *pairs)


@pytest.mark.parametrize(
    ("op", "gates", "options"),
    [
        ("LSTM", 4, "clip = 0.8"),
        ("GRU", 3, "linear_before_reset = 1"),
        ("GRU", 3, "clip = 0.9"),
        ("RNN", 1, 'activations = ["Relu", "Tanh"]'),
    ],
)
def test_recurrent_layers_stop_at_each_sequences_length(op, gates, options, tmp_path):
    shapes = [(2, 3 * gates, 2), (2, 3 * gates, 3), (2, 6 * gates)]
    declared = ", ".join(f"float{list(shape)} {name}" for shape, name in zip(shapes, "wrb", strict=True))
    body = f'y, h = {op} <hidden_size = 3, direction = "bidirectional", {options}> (x, w, r, b, lengths, h0)'
    text = model(f"float[t, n, 2] x, {declared}, int32[n] lengths, float[2, n, 3] h0", "y,h", body)
    agrees(
        text,
        tmp_path,
        [(4, 3, 2), *shapes, np.int32([4, 1, 3]), (2, 3, 3)],
        [(1, 1, 2), *shapes, np.int32([1]), (2, 1, 3)],
    )


def test_slices_clamp_as_onnx_does(tmp_path):
    text = model("float[n] x, int64[1] a, int64[1] b, int64[1] c", "y", "y = Slice(x, a, b, v0, c)")
    bounds = itertools.product((-9, -2, 0, 3, 9), (-(2**63), -9, -1, 2, 9), (-2, 1, 3))
    agrees(text, tmp_path, *([(5,), *np.array(triple)[:, None]] for triple in bounds))


def test_one_error_lists_everything_that_is_refused(tmp_path):
    body = """a = local.Mystery(x) b = Relu <twice = 1> (x) c = Pad <mode = "mirror"> (x, axes) d = StringNormalizer(a)
        y = If(flag) <then_branch = p () => (float[] u) { u = Cast <to = 17> (x) },
        else_branch = q () => (float[] v) { v = BitCast <to = 6> (x) }>"""
    program = pirx.load_program(
        save_text(model("float[2] x, int64[1] axes, bool flag", "y", body), tmp_path / "m.onnx")
    )
    with pytest.raises(pirx.PirxError) as caught:
        lower(program)
    for cause in (
        "onnx.local.Mystery",
        "`twice`",
        "mode='mirror'",
        "StringNormalizer",
        "data type 17",
        "onnx.BitCast",
    ):
        assert cause in str(caught.value)


def test_an_input_with_no_rank_runs_once_it_is_given_one(tmp_path):
    program = pirx.load_program(save_text(model("float[] x", "y", "y = Relu(x)"), tmp_path / "m.onnx"))
    with pytest.raises(pirx.PirxError, match="--input-shape"):
        lower(program)
    assert str(lower(fix_input_shapes(program, {"x": ["n", 2]})).outputs[0].type) == "f32[n,2]"


def test_an_op_from_a_newer_opset_is_refused(tmp_path):
    program = pirx.load_program(save_text(model("float[2] x", "y", "y = Relu(x)"), tmp_path / "m.onnx", 99))
    with pytest.raises(pirx.PirxError, match="opset 99"):
        lower(program)
