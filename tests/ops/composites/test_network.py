"""`pirx.ops` against plain NumPy and SciPy, on real arrays and traced with dynamic sizes."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import signal, special

import pirx
from pirx import ops
from tests.support.numpy_cases import assert_agrees

RNG = np.random.default_rng(0)
W, GAIN, BIAS = RNG.normal(size=(4, 4, 3, 2)), RNG.uniform(1, 2, 4), RNG.normal(size=4)


def channels(vector):
    return vector[:, None, None]


def standard(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def correlated(x, pads):
    padded = np.pad(x, [(0, 0), (0, 0), *pads])
    return np.stack([signal.correlate(padded, w[None], "valid", "direct")[:, 0] for w in W], 1)


def same(size, window, stride):
    total = max((-(-size // stride) - 1) * stride + window - size, 0)
    return total // 2, total - total // 2


def transposed(x):
    spread = np.zeros((*x.shape[:2], 2 * x.shape[2] - 1, 2 * x.shape[3] - 1))
    spread[..., ::2, ::2] = x
    return np.stack(
        [sum(signal.convolve(spread[:, i], W[i, o][None], method="direct") for i in range(4)) for o in range(4)], 1
    )


def pooled(x, reduce, pads):
    padded = np.pad(x, [(0, 0), (0, 0), *pads], constant_values=np.nan)
    return reduce(sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, ::2], (-1, -2))


def adaptive(x):
    size = x.shape[2]
    return np.stack([x[:, :, i * size // 3 : -(-(i + 1) * size // 3)].mean((2, 3)) for i in range(3)], 2)[..., None]


PAIRS = {
    "relu": (ops.relu, lambda x: np.maximum(x, 0)),
    "leaky_relu": (lambda x: ops.leaky_relu(x, 0.2), lambda x: np.maximum(x, 0.2 * x)),
    "elu": (ops.elu, lambda x: np.where(x > 0, x, np.exp(x) - 1)),
    "sigmoid": (lambda x: ops.sigmoid(x * 500), lambda x: special.expit(x * 500)),
    "silu": (ops.silu, lambda x: x * special.expit(x)),
    "softplus": (lambda x: ops.softplus(x * 500), lambda x: np.logaddexp(0, x * 500)),
    "erf": (ops.erf, special.erf),
    "gelu": (ops.gelu, lambda x: x * special.ndtr(x)),
    "softmax": (lambda x: ops.softmax(x, 1), lambda x: special.softmax(x, 1)),
    "log_softmax": (lambda x: ops.log_softmax(x * 500), lambda x: special.log_softmax(x * 500, -1)),
    "logsumexp": (lambda x: ops.logsumexp(x * 500, (1, 2)), lambda x: special.logsumexp(x * 500, (1, 2))),
    "one_hot": (lambda x: ops.one_hot(x.argmax(1), 4, "float64"), lambda x: np.eye(4)[x.argmax(1)]),
    "cross_entropy": (
        lambda x: ops.cross_entropy(x, x.argmin(-1)),
        lambda x: -special.log_softmax(x, -1).min(-1).mean(),
    ),
    "top_k": (lambda x: ops.top_k(x, 2), lambda x: (np.sort(x)[..., :-3:-1], np.argsort(-x)[..., :2])),
    "stop_gradient": (ops.stop_gradient, lambda x: x),
    "layer_norm": (lambda x: ops.layer_norm(x, 2.0, axis=2), lambda x: 2 * standard(x, (2, 3))),
    "rms_norm": (ops.rms_norm, lambda x: x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5)),
    "batch_norm": (
        lambda x: ops.batch_norm(x, BIAS, GAIN, GAIN, BIAS),
        lambda x: (x - channels(BIAS)) / np.sqrt(channels(GAIN) + 1e-5) * channels(GAIN) + channels(BIAS),
    ),
    "group_norm": (
        lambda x: ops.group_norm(x, 2, GAIN),
        lambda x: standard(x.reshape(len(x), 2, -1), 2).reshape(x.shape) * channels(GAIN),
    ),
    "conv": (
        lambda x: (ops.conv(x, W, BIAS, padding=(1, (0, 2))), ops.conv(x, W, stride=2, padding="same")),
        lambda x: (
            correlated(x, [(1, 1), (0, 2)]) + channels(BIAS),
            correlated(x, [same(x.shape[2], 3, 2), same(x.shape[3], 2, 2)])[..., ::2, ::2],
        ),
    ),
    "conv_transpose": (
        lambda x: ops.conv_transpose(x, W, stride=2, padding=1),
        lambda x: transposed(x)[..., 1:-1, 1:-1],
    ),
    "max_pool": (lambda x: ops.max_pool(x, 3, 2, ceil_mode=True), lambda x: pooled(x, np.nanmax, [(0, 1), (0, 1)])),
    "avg_pool": (
        lambda x: ops.avg_pool(x, 3, 2, 1, count_include_pad=False),
        lambda x: pooled(x, np.nanmean, [(1, 1)] * 2),
    ),
    "adaptive_avg_pool": (lambda x: ops.adaptive_avg_pool(x, (3, 1)), adaptive),
}


def test_every_public_function_is_compared():
    assert PAIRS.keys() == set(ops.__all__) - {"Parameter"}


@pytest.mark.parametrize("name", PAIRS)
def test_a_function_agrees_on_real_and_on_traced_arrays(name):
    function, reference = PAIRS[name]
    session = pirx.Session(pirx.trace(lambda x: function(x), pirx.Spec(["n", 4, "h", "w"], "float64")), backend="numpy")
    for shape in ((2, 4, 5, 6), (1, 4, 8, 3)):
        x = np.random.default_rng(1).normal(size=shape)
        assert_agrees(function(x), reference(x))
        assert_agrees(session.run(x), reference(x))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ops.conv(x[:, :3], W), "3 channels"),
        (lambda x: ops.conv(x, W, stride=0), "`stride`"),
        (lambda x: ops.conv(x, W, padding="full"), "`padding`"),
        (lambda x: ops.max_pool(x, 9), "does not fit"),
        (lambda x: ops.max_pool(x[0, 0], 2), "spatial"),
        (lambda x: ops.softmax(x, 4), "axis 4"),
        (lambda x: ops.one_hot(np.array([4]), 4), "outside the depth"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(pirx.PirxError, match=message):
        call(np.zeros((1, 4, 5, 5)))
