import numpy as np
import pytest
from scipy import signal, special

import pirx
from pirx import nn

RNG = np.random.default_rng(0)


def floats(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def correlated(layer, x):
    outputs = [[signal.correlate(image, kernel, "valid")[0] for kernel in layer.weight] for image in x]
    return np.array(outputs) + layer.bias.reshape(-1, *[1] * (x.ndim - 2))


def batch_normalized(layer, x):
    mean, variance, weight, bias = (a[:, None] for a in (layer._mean, layer._variance, layer.weight, layer.bias))
    return (x - mean) / np.sqrt(variance + 1e-5) * weight + bias


#: A layer, its input, and what it should give in inference mode.
LAYERS = [
    (nn.Linear(4, 3), floats(5, 2, 4), lambda layer, x: x @ layer.weight + layer.bias),
    (nn.Linear(4, 3, bias=False), floats(5, 4), lambda layer, x: x @ layer.weight),
    (nn.Conv1d(2, 3, 3), floats(2, 2, 7), correlated),
    (nn.Conv2d(2, 3, (2, 3)), floats(2, 2, 5, 6), correlated),
    (nn.MaxPool1d(2), floats(2, 3, 6), lambda _, x: x.reshape(2, 3, 3, 2).max(-1)),
    (nn.AvgPool1d(2), floats(2, 3, 6), lambda _, x: x.reshape(2, 3, 3, 2).mean(-1)),
    (nn.MaxPool2d(2), floats(2, 1, 4, 6), lambda _, x: x.reshape(2, 1, 2, 2, 3, 2).max((3, 5))),
    (nn.AvgPool2d(2), floats(2, 1, 4, 6), lambda _, x: x.reshape(2, 1, 2, 2, 3, 2).mean((3, 5))),
    (nn.AdaptiveAvgPool2d(1), floats(2, 3, 4, 5), lambda _, x: x.mean((2, 3), keepdims=True)),
    (nn.Flatten(), floats(2, 3, 4), lambda _, x: x.reshape(2, 12)),
    (nn.BatchNorm(3), floats(2, 3, 4), batch_normalized),
    (nn.LayerNorm((3, 4)), floats(2, 3, 4), lambda layer, x: standardized(x, (1, 2)) * layer.weight + layer.bias),
    (nn.Embedding(5, 2), np.array([[4, 0], [1, 1]]), lambda layer, x: layer.weight[x]),
    (nn.Dropout(), floats(2, 3), lambda _, x: x),
    (nn.ReLU(), floats(2, 3), lambda _, x: x.clip(0)),
    (nn.LeakyReLU(0.2), floats(2, 3), lambda _, x: np.maximum(x, x / 5)),
    (nn.GELU(), floats(2, 3), lambda _, x: x * special.ndtr(x)),
    (nn.SiLU(), floats(2, 3), lambda _, x: x * special.expit(x)),
    (nn.Sigmoid(), floats(2, 3), lambda _, x: special.expit(x)),
    (nn.Tanh(), floats(2, 3), lambda _, x: np.tanh(x)),
    (nn.Softmax(), floats(2, 3), lambda _, x: special.softmax(x, -1)),
]


def randomized(layer):
    rng = np.random.default_rng(1)
    layer.set_state_dict({name: rng.uniform(0.5, 2, array.shape) for name, array in layer.state_dict().items()})
    return layer


@pytest.mark.parametrize(("layer", "x", "reference"), LAYERS, ids=[type(case[0]).__name__ for case in LAYERS])
def test_a_layer_runs_eagerly_and_traces_with_its_names(layer, x, reference):
    program = pirx.trace(layer.eval(), pirx.Spec(("batch", *x.shape[1:]), x.dtype))
    assert program.state_dict().keys() == layer.state_dict().keys()
    program.set_state_dict(randomized(layer).state_dict())  # so that a weight folded into a constant would show
    for result in (layer(x), pirx.Session(program, backend="numpy").run(x)):
        assert type(result) is np.ndarray and result.dtype == np.float32
        np.testing.assert_allclose(result, reference(layer, x), rtol=1e-4, atol=1e-5)


A, B, LABELS = floats(4, 3), RNG.random((4, 3), np.float32), np.array([2, 0, 1, 1])
LOSSES = [
    (nn.MSELoss(), B, np.mean((A - B) ** 2)),
    (nn.L1Loss(), B, np.mean(abs(A - B))),
    (nn.BCEWithLogitsLoss(), B, -np.mean(B * special.log_expit(A) + (1 - B) * special.log_expit(-A))),
    (nn.CrossEntropyLoss(), LABELS, -special.log_softmax(A, 1)[range(4), LABELS].mean()),
]


@pytest.mark.parametrize(("loss", "target", "expected"), LOSSES)
def test_losses(loss, target, expected):
    session = pirx.Session(pirx.trace(loss, A, target), backend="numpy")
    assert [loss(A, target), session.run(A, target)] == pytest.approx([expected] * 2, rel=1e-5)


def test_mistakes_that_would_broadcast_or_index_silently():
    with pytest.raises(ValueError, match="rank 2, but the target has rank 1"):
        nn.MSELoss()(floats(4, 1), floats(4))
    with pytest.raises(ValueError, match=r"MaxPool2d takes \[batch, channels, height, width\]"):
        nn.MaxPool2d(2)(floats(1, 4, 4))
    with pytest.raises(TypeError, match="takes integers"):
        nn.Embedding(2, 2)(np.array([True, False]))


def test_batch_norm_in_training():
    layer, x = nn.BatchNorm(3), floats(8, 3, 5) + 2
    np.testing.assert_allclose(layer(x), standardized(x, (0, 2)), atol=1e-5)
    np.testing.assert_allclose(layer._mean, 0.1 * x.mean((0, 2)), rtol=1e-5)
    np.testing.assert_allclose(layer._variance, 0.9 + 0.1 * x.var((0, 2)), rtol=1e-5)
    session = pirx.Session(pirx.trace(layer, x), backend="numpy")
    np.testing.assert_allclose(session.run(x), layer(x), atol=1e-5)
    np.testing.assert_allclose(session.state_dict()["_mean"], layer._mean, rtol=1e-5)


def test_dropout_in_training_draws_new_masks_and_is_never_frozen():
    nn.seed(0)
    layer, x = nn.Dropout(0.25), np.ones(4000, np.float32)
    first, second = layer(x), layer(x)
    assert first.dtype == np.float32 and (first != second).any()
    assert (first == 0).mean() == pytest.approx(0.25, abs=0.03) and first.mean() == pytest.approx(1, abs=0.04)
    session = pirx.Session(pirx.trace(layer, x))
    np.testing.assert_array_equal([session.run(x), session.run(x)], [layer(x), layer(x)])


class Net(nn.Layer):
    def __init__(self):
        self.body = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm(3), nn.Dropout(), np.tanh)
        self.heads = {"a": [nn.Linear(3, 3, bias=False)], "tied": nn.Linear(3, 3, bias=False)}
        self.heads["tied"].weight = self.body[0].weight
        self.scale = nn.Parameter([2, 2, 2], "float32")

    def forward(self, features):
        hidden = self.body(features)
        return self.heads["a"][0](hidden) if hidden.sum() > 0 else self.heads["tied"](hidden) * self.scale


def test_dotted_names_and_a_shared_parameter():
    net = Net()
    trained = ["body.0.weight", "body.0.bias", "body.1.weight", "body.1.bias", "heads.a.0.weight", "scale"]
    assert [name for name, _ in net.named_parameters()] == trained
    assert set(net.state_dict()) == {*trained, "body.1._mean", "body.1._variance"}
    assert randomized(net).heads["tied"].weight is net.body[0].weight


def test_export_uses_inference_mode_and_puts_the_modes_back(tmp_path):
    net = randomized(Net())
    net.body[1].eval()
    pirx.export(net, pirx.Spec(("n", 3)), file_name=tmp_path / "net.json")
    assert [net.training, net.body[1].training, net.body[2].training] == [True, False, True]
    program = pirx.load_program(tmp_path / "net.json")
    assert program.state_dict().keys() == net.state_dict().keys()
    for x in (B + 3, -B - 3):
        np.testing.assert_allclose(pirx.Session(program, backend="numpy").run(features=x), net.eval()(x), rtol=1e-5)


def test_a_bad_state_dict_is_reported_in_full_and_changes_nothing():
    net = Net()
    before = net.state_dict()
    state = randomized(Net()).state_dict() | {"extra": np.ones(1), "scale": np.ones(4)}
    del state["body.0.bias"]
    with pytest.raises(ValueError, match=r"(?s)missing: 'body.0.bias'.*unexpected: 'extra'.*misshapen: 'scale'"):
        net.set_state_dict(state)
    np.testing.assert_equal(net.state_dict(), before)


def test_seed_fixes_the_initial_weights():
    weights = []
    for number in (1, 1, 2):
        nn.seed(number)
        weights.append(nn.Linear(2, 2).weight.tolist())
    assert weights[0] == weights[1] != weights[2]


def test_a_loose_load_takes_what_fits_and_reports_the_rest():
    net = nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 1))
    state = {"0.bias": np.ones(3), "1.weight": np.ones((3, 5)), "1.bias": np.ones(1), "head": np.ones(1)}
    for model in (pirx.trace(net, pirx.Spec([1, 2])), net):
        before = model.state_dict()
        assert model.set_state_dict(state, strict=False) == (["0.weight"], ["head"], ["1.weight"])
        np.testing.assert_equal(model.state_dict(), before | {"0.bias": np.ones(3), "1.bias": np.ones(1)})
