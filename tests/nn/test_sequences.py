import numpy as np
import pytest
import scipy.special

import pirx
from pirx import nn
from tests.passes.test_gradient import assert_matches_differences

RNG = np.random.default_rng(0)
X, LENGTHS = RNG.standard_normal((2, 5, 4)).astype(np.float32), np.array([5, 3])
sigmoid = scipy.special.expit


def lstm_step(given, own, h, c):
    i, f, g, o = np.split(given + own, 4)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


def gru_step(given, own, h):
    (r, z, c), (own_r, own_z, own_c) = np.split(given, 3), np.split(own, 3)
    kept = sigmoid(z + own_z)
    return ((1 - kept) * np.tanh(c + sigmoid(r + own_r) * own_c) + kept * h,)


def one_direction(step, state_count, weights, suffix, rows):
    states, outputs = [np.zeros(3)] * state_count, []
    for row in rows:
        given = weights[f"weight_ih{suffix}"] @ row + weights[f"bias_ih{suffix}"]
        states = step(given, weights[f"weight_hh{suffix}"] @ states[0] + weights[f"bias_hh{suffix}"], *states)
        outputs.append(states[0])
    return np.array(outputs)


@pytest.mark.parametrize(("kind", "step", "state_count"), [(nn.LSTM, lstm_step, 2), (nn.GRU, gru_step, 1)])
def test_a_recurrent_layer_follows_its_equations_on_arrays_and_traced(kind, step, state_count):
    nn.seed(0)
    layer = kind(4, 3, num_layers=2, bidirectional=True)
    program = pirx.trace(lambda x, n: layer(x, None, n), pirx.Spec(["b", "t", 4]), pirx.Spec(["b"], "int64"))
    for outputs, states in (layer(X, lengths=LENGTHS), pirx.Session(program, "numpy").run(X, LENGTHS)):
        for item, length in enumerate(LENGTHS):
            rows = X[item, :length]
            for name in ("_l0", "_l1"):
                ahead = one_direction(step, state_count, layer.state_dict(), name, rows)
                behind = one_direction(step, state_count, layer.state_dict(), f"{name}_reverse", rows[::-1])
                rows = np.hstack([ahead, behind[::-1]])
            np.testing.assert_allclose(outputs[item], np.pad(rows, ((0, 5 - length), (0, 0))), atol=1e-6)
            h = states[0] if kind is nn.LSTM else states
            np.testing.assert_allclose(h[2:, item], [ahead[-1], behind[-1]], atol=1e-6)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_a_recurrent_layer_resumes_from_its_states(kind):
    layer = kind(4, 3)
    np.testing.assert_allclose(layer(X[:, 2:], layer(X[:, :2])[1])[0], layer(X)[0][:, 2:], atol=1e-6)


def test_attention_follows_its_equations_on_arrays_and_traced():
    layer, mask = nn.MultiHeadAttention(4, 2), (np.arange(5) < LENGTHS[:, None])[:, None, None]
    q, k, v = (projection(X).reshape(2, 5, 2, 2) for projection in (layer.q_proj, layer.k_proj, layer.v_proj))
    scores = np.where(mask & np.tri(5, dtype=bool), np.einsum("bqhd,bkhd->bhqk", q, k) / np.sqrt(2), -np.inf)
    want = layer.out_proj(np.einsum("bhqk,bkhd->bqhd", scipy.special.softmax(scores, -1), v).reshape(2, 5, 4))
    specs = pirx.Spec(["b", "t", 4]), pirx.Spec(["b", 1, 1, "t"], "bool")
    session = pirx.Session(pirx.trace(lambda x, mask: layer(x, mask=mask, causal=True), *specs), "numpy")
    for got in (layer(X, mask=np.where(mask, 0, -np.inf), causal=True), session.run(X, mask)):
        assert got.dtype == np.float32
        np.testing.assert_allclose(got, want, atol=1e-5)


@pytest.mark.parametrize("make", [lambda: nn.LSTM(4, 3), lambda: nn.GRU(4, 3), lambda: nn.MultiHeadAttention(4, 2)])
def test_gradients_flow_through_a_sequence_layer(make):
    layer = make()
    program = pirx.trace(lambda x: (layer(x)[0] ** 2).sum(), pirx.Spec(["b", "t", 4], "float64"))
    assert set(program.parameters) == set(layer.state_dict())
    assert_matches_differences(program, [[X.astype(np.float64)]])
