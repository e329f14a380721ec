"""Against real Paddle: it exports each model, and its predictor says what the outputs are."""

import numpy as np
import pytest

import pirx
from pirx.interop import cut, fix_input_shapes, rename
from pirx.interop.rules import RULES
from tests.support.paddle_corpus import CORPUS, assert_outputs, recorded_runs
from tests.support.sampling import RUN_ALL, sample

paddle = pytest.importorskip("paddle")
from tests.differential import paddle_peer  # noqa: E402
from tests.support import paddle_cases as cases  # noqa: E402
from tests.support.paddle_peer import export, predict  # noqa: E402

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]
ARCHITECTURES = ["LeNet", "alexnet", "resnet18", "resnext50_32x4d", "densenet121", "googlenet", "inception_v3"]
ARCHITECTURES += ["mobilenet_v1", "mobilenet_v2", "mobilenet_v3_small", "shufflenet_v2_x0_25", "squeezenet1_1"]


def compare(name, prefix, backend):
    inputs, make = cases.CASES[name]
    export(make, cases.specs(inputs), prefix)
    program = pirx.load_program(prefix)
    session = pirx.Session(program, backend=backend)
    for seed, sizes in enumerate(cases.SIZES):
        arrays = cases.samples(inputs, sizes, np.random.default_rng(seed))
        assert_outputs(session.run(*arrays), predict(prefix, arrays))


@pytest.mark.parametrize("name", sample(cases.CASES, 40, seed=1))
def test_ops_agree_over_their_attribute_values(name, tmp_path):
    compare(name, tmp_path / "m", "numpy")


@pytest.mark.skipif(not RUN_ALL, reason="it exports every case; set PIRX_TEST_ALL=1")
def test_the_cases_emit_every_op_that_has_a_rule(tmp_path):
    for name, (inputs, make) in cases.CASES.items():
        export(make, cases.specs(inputs), tmp_path / name / "model")
    seen = {op.name for folder in (*CORPUS.iterdir(), *tmp_path.iterdir()) for op in pirx.load_program(folder).walk()}
    (drawn := tmp_path / "drawn").mkdir()
    for seed in range(3000):
        if paddle_peer.judge(seed, drawn).kind == "agrees" and (drawn / "m.json").exists():
            seen |= {op.name for op in pirx.load_program(drawn / "m.json").walk()}
    seen |= {op.name for op in _exported(_draws, tmp_path / "random").walk()}
    pirx.interop.lower(pirx.load_program(CORPUS / "matmul_add"))  # rules are registered on first use
    seen.add("pd_op.assert")  # `jit.save` prunes it, so test_lowering.py adds one by hand
    assert [name for name in RULES if name.startswith("pd_op.") and not {name, f"{name}_"} & seen] == []


def _exported(function, prefix):
    export(lambda: cases._Model([function]), cases.specs("u:n"), prefix)
    return pirx.load_program(prefix)


def _draws(x):
    count, weights = paddle.shape(x), paddle.to_tensor([1.0, 0.0, 3.0])
    drawn = paddle.uniform(count, min=1, max=3), paddle.randn(count), paddle.randint(2, 5, count), paddle.bernoulli(x)
    rows = paddle.multinomial(weights.expand([count[0], 3]), 2)
    return *drawn, paddle.multinomial(weights, 20_000, True), rows[:, 0], rows.sum(1), paddle.randperm(9).sort()


def test_random_ops_have_paddles_means_and_spreads(tmp_path):
    x = np.full(20_000, 0.25, np.float32)
    got = pirx.Session(_exported(_draws, tmp_path / "m"), backend="numpy").run(x)
    for ours, theirs in zip(got, predict(tmp_path / "m", [x]), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        np.testing.assert_allclose([ours.mean(), ours.std()], [theirs.mean(), theirs.std()], atol=0.06)


def test_bfloat16_weights_run_and_are_written_back(tmp_path):
    class Narrow(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            self.weight = paddle.nn.Parameter(paddle.to_tensor([[1.5, -3.0]]).astype("bfloat16"))

        def forward(self, x):
            return x.astype("bfloat16").astype("float32") * self.weight.astype("float32")

    export(Narrow, cases.specs("f:n,2"), tmp_path / "m")
    program, x = pirx.load_program(tmp_path / "m"), np.float32([[1, 1 + 1 / 512]])
    assert pirx.Session(program, backend="numpy").run(x).tolist() == [[1.5, -3]]
    pirx.export(program, file_name=tmp_path / "again.json", file_format="PADDLE")
    assert (tmp_path / "again.pdiparams").read_bytes() == (tmp_path / "m.pdiparams").read_bytes()


@pytest.mark.parametrize("name", sample(cases.CASES, 5))
def test_ops_agree_natively(name, tmp_path):
    compare(name, tmp_path / "m", "native")


def _calibrated(name):
    """Batch-norm statistics from one batch, so that the signal neither dies nor swamps the weights."""
    layer = getattr(paddle.vision.models, name)(num_classes=10)
    norms = [part for part in layer.sublayers() if hasattr(part, "_momentum")]
    for norm in norms:
        norm._momentum = 0.0
    if norms:
        layer(paddle.randn([4, 3, 224, 224]))
    return layer


@pytest.mark.parametrize("name", sample(ARCHITECTURES, 2))
def test_vision_models_agree(name, tmp_path):
    image = [1, 28, 28] if name == "LeNet" else [3, 224, 224]
    export(lambda: _calibrated(name), [paddle.static.InputSpec([-1, *image])], tmp_path / "m")
    session = pirx.Session(pirx.load_program(tmp_path / "m"), backend="native")
    for batch in (1, 2):
        x = np.random.default_rng(batch).normal(size=(batch, *image)).astype(np.float32)
        wanted = predict(tmp_path / "m", [x])
        scale = max(np.abs(output).max() for output in wanted)
        assert_outputs(session.run(x), wanted, atol=1e-4 * scale)
    assert np.abs(wanted[0][0] - wanted[0][1]).max() > 1e-3 * np.abs(wanted[0]).max(), "the output ignores the input"


@pytest.mark.parametrize("name", ["crnn_lstm", "greedy_decoder", "if_multi_v1", "nan_attr"])
def test_paddle_runs_what_pirx_wrote_back(name, tmp_path):
    pirx.export(pirx.load_program(CORPUS / name), file_name=tmp_path / "m.json", file_format="PADDLE")
    for inputs, outputs in recorded_runs(CORPUS / name):
        assert_outputs(predict(tmp_path / "m", inputs.values()), outputs)


def test_paddle_runs_an_edited_model(tmp_path):
    program = pirx.load_program(CORPUS / "crnn_lstm")
    for array in program.parameters.values():
        array *= 1.25
    first, last = (
        next(op for op in program.walk() if op.name == f"pd_op.{name}").result() for name in ("relu", "matmul")
    )
    program = rename(cut(program, [first.name], [last.name]), {first.name: "features", last.name: "scores"})
    shape = [size if size > 0 else 12 for size in first.type.shape]
    program = fix_input_shapes(program, {"features": shape})
    pirx.export(program, file_name=tmp_path / "m.json", file_format="PADDLE")
    x = np.random.default_rng(0).random(shape, np.float32)
    assert_outputs(pirx.Session(program, backend="numpy").run(x), predict(tmp_path / "m", [x]))
