"""Finite differences and Python loops are the oracle."""

import copy
import functools

import numpy as np
import pytest

import pirx
from pirx.errors import TraceError
from tests.support import native

P = np.array([0.7, 0.2])


def orbit(p):
    state, now = np.array([1.0, 0.0]), 0.0
    while now < 1 + p[0] ** 2:
        state = state + 0.13 * np.array([state[1], -p[0] * np.sin(state[0]) - p[1] * state[1]])
        now += 0.13
    return state


def misfit(p):
    return (orbit(p) ** 2).sum()


def differences(function, x, step=1e-5):
    return np.stack([(function(x + nudge) - function(x - nudge)) / (2 * step) for nudge in np.eye(len(x)) * step], -1)


def assert_close(got, want):
    np.testing.assert_allclose(got, want, 1e-4, 1e-5, strict=True)


@pytest.mark.slow
def test_derivatives_through_a_loop_whose_length_depends_on_the_data():
    value, gradient = pirx.value_and_grad(misfit)(P)
    assert_close(np.array([value, *gradient]), np.array([misfit(P), *differences(misfit, P)]))
    assert_close(pirx.hessian(misfit)(P), differences(lambda p: differences(misfit, p), P))
    jacobian, way = differences(orbit, P), np.array([1.0, -2.0])
    assert_close(pirx.jvp(orbit, (P,), (way,))[1], jacobian @ way)
    assert_close(pirx.vjp(orbit, P)[1](way)[0], way @ jacobian)


def test_per_item_gradients_of_loops_of_different_lengths():
    batch = np.random.default_rng(0).standard_normal((4, 2))
    assert_close(pirx.vmap(pirx.grad(misfit))(batch), np.stack([differences(misfit, p) for p in batch]))


def test_derivatives_have_the_structure_of_their_arguments():
    def loss(x, weights, scale):
        return (x @ weights["w"] + weights["b"]) * scale, {"count": x.size}

    (of_weights, of_x), aux = pirx.grad(loss, (1, 0), has_aux=True)(P, {"w": 2 * P, "b": 0.5}, scale=3)
    np.testing.assert_equal((of_weights, of_x, aux), ({"w": 3 * P, "b": 3}, 6 * P, {"count": 2}))
    blocks = pirx.jacobian(lambda a, b: {"y": a[:, None] * b}, (0, 1))(P, np.arange(3.0))
    assert [block.shape for block in blocks["y"]] == [(2, 3, 2), (2, 3, 3)]
    assert_close(blocks["y"][1], P[:, None, None] * np.eye(3))


def test_the_square_of_a_norm_has_its_curvature_at_zero():
    assert_close(pirx.hessian(lambda x: np.linalg.norm(x) ** 2 / 2)(np.zeros(2)), np.eye(2))


def test_vmap_takes_axes_by_structure_and_nests():
    def scaled(pair, factor):
        return pair["a"] * pair["b"] * factor

    outer = pirx.vmap(pirx.vmap(scaled, ({"a": None, "b": 0}, None)), ({"a": -1, "b": None}, None), out_axes=1)
    assert_close(outer({"a": P, "b": np.arange(3.0)}, 2), 2 * np.outer(np.arange(3.0), P))


def test_each_call_sees_the_outer_arrays_as_they_are_and_a_pull_back_as_they_were():
    weights = P.copy()

    def weighted(x):
        return (x * weights).sum()

    gradient, pull_back = pirx.grad(weighted), pirx.vjp(weighted, P)[1]
    assert_close(gradient(P), P)
    weights[0] = 5
    assert_close(gradient(P), weights)
    assert_close(pull_back(1.0)[0], P)


def descend(p, target, steps):
    for _ in range(steps):
        loss, slopes = pirx.value_and_grad(lambda q: ((q["p"] - target) ** 2).sum())({"p": p})
        p = p - 0.25 * slopes["p"] / (1 + loss)
    return p


def test_a_derivative_inside_a_traced_loop_reads_the_values_around_it():
    jitted = pirx.jit(descend, backend="numpy")
    for start, target, steps in ((P, 2 * P, 3), (np.ones(3), np.arange(3.0), 2), (P, P, 0)):
        want = start
        for _ in range(steps):
            want = want - 0.5 * (want - target) / (1 + ((want - target) ** 2).sum())
        assert_close(jitted(start, target, steps), want)


def test_a_jitted_derivative_follows_what_its_function_reads():
    settings = {"weights": P.copy(), "power": 2}

    def weighted(x):
        return (settings["weights"] * x ** settings["power"]).sum()

    gradient = pirx.jit(pirx.grad(weighted), backend="numpy")
    assert_close(gradient(P), 2 * P * P)
    settings["weights"][0], settings["power"] = 5, 3
    assert_close(gradient(P), 3 * settings["weights"] * P**2)


def test_an_outer_derivative_sees_through_what_an_inner_one_closes_over():
    def outer(a):
        return pirx.vmap(pirx.grad(lambda x: np.sin(a * x)))(P).sum()

    assert_close(pirx.grad(outer)(0.3), (np.cos(0.3 * P) - 0.3 * P * np.sin(0.3 * P)).sum())


def test_batch_sizes_that_only_a_run_reveals_must_agree():
    added = pirx.jit(pirx.vmap(lambda a, b: a if a > b else b), backend="numpy")
    assert_close(added(P, P[::-1]), np.maximum(P, P[::-1]))
    with pytest.raises(ValueError, match="batch sizes 2 and 3"):
        added(P, np.ones(3))


def overwrite(p):
    p[0] = 1
    return p.sum()


def with_an_effect(p):
    seen = []

    def loss(q):
        seen.append(q.sum())
        return q.sum()

    return pirx.jacobian(loss)(p) * len(seen)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: pirx.grad(np.sum)(np.arange(3)), TypeError, "argument 0 holds int64"),
        (lambda: pirx.grad(lambda x: x * 2)(P), ValueError, r"returns f64\[2\]; return a sum"),
        (lambda: pirx.grad(misfit, 1)(P), ValueError, "the call has 1 arguments"),
        (lambda: pirx.grad(misfit, has_aux=True)(P), ValueError, "should return a pair"),
        (lambda: pirx.vmap(lambda a, b: a + b)(P, np.ones(3)), ValueError, "the batch sizes 2 and 3"),
        (lambda: pirx.vmap(lambda a, b: a + b, (0,))(P, P), ValueError, "does not match the structure"),
        (lambda: pirx.vmap(lambda net: net(P))(pirx.nn.LayerNorm(2)), TraceError, "cannot be batched"),
        (lambda: pirx.trace(lambda p: pirx.grad(overwrite)(p), P), TraceError, "writes to its argument"),
        (lambda: pirx.trace(with_an_effect, P), TraceError, "changes `seen` has only `grad`"),
    ],
)
def test_misuse_says_why(call, error, message):
    with pytest.raises(error, match=message):
        call()


class Classifier(pirx.nn.Layer):
    def __init__(self):
        self.body = pirx.nn.Sequential(pirx.nn.Linear(2, 4), pirx.nn.BatchNorm(4), np.tanh, pirx.nn.Dropout(0.3))

    def loss(self, x, labels):
        return pirx.ops.cross_entropy(self.body(x), labels)


BATCH = np.random.default_rng(0).normal(size=(6, 2)).astype(np.float32), np.arange(6) % 4


def test_the_gradient_of_a_layer_is_by_name_and_leaves_it_as_a_call_would():
    net = Classifier()
    plain = copy.deepcopy(net)
    for _ in range(2):
        before = copy.deepcopy(plain)
        loss, gradients = pirx.value_and_grad(Classifier.loss)(net, *BATCH)
        assert loss == pytest.approx(plain.loss(*BATCH), rel=1e-5)
        assert list(gradients) == [name for name, _ in net.named_parameters()]
        before.body[1].bias[2] += 1e-2
        assert gradients["body.1.bias"][2] == pytest.approx((before.loss(*BATCH) - loss) / 1e-2, abs=2e-3)
        native.assert_close(net.state_dict(), plain.state_dict())


@pytest.mark.parametrize("optimizer", [pirx.nn.AdamW, functools.partial(pirx.nn.SGD, momentum=0.9)])
def test_a_whole_training_step_compiles(optimizer):
    def train(wrap):
        pirx.nn.seed(0)
        net = Classifier()
        stepper = optimizer(net, pirx.nn.LinearWarmup(pirx.nn.CosineDecay(0.05, steps=9), steps=2), weight_decay=0.1)

        def step(x, labels):
            loss, gradients = pirx.value_and_grad(Classifier.loss)(net, x, labels)
            stepper.step(pirx.nn.clip_by_global_norm(gradients, 1.0))
            return loss

        step = wrap(step)
        return [step(*BATCH) for _ in range(4)], net.state_dict()["body.1.weight"], net.body[3]._calls * np.ones(1)

    native.assert_close(train(pirx.jit(backend="numpy")), train(lambda step: step))


def test_a_program_is_tuned_as_a_layer_is():
    weights = np.array([1.0, -2.0])
    program = pirx.trace(lambda x: x @ weights, P)
    native.assert_close(pirx.grad(lambda model, x: model(x) ** 2)(program, P), {"weights": 2 * (P @ weights) * P})


def test_jit_sees_a_transform_replaced_by_another():
    held = {"slope": pirx.grad(lambda a, b: a * b * b)}
    fast = pirx.jit(lambda a, b: held["slope"](a, b), backend="numpy")
    assert fast(2.0, 3.0) == 9
    held["slope"] = pirx.grad(held["slope"].function, 1)
    assert fast(2.0, 3.0) == 12


def test_a_function_may_bring_its_own_derivative():
    from scipy.special import j0, j1

    bessel = pirx.with_derivative(lambda x, scale: j0(x) * scale, lambda at, along: -j1(at[0]) * along[0] * at[1])

    def energy(x):
        return (bessel(x * x, 3) ** 2).sum()

    assert_close(pirx.grad(energy)(P), 2 * 3 * j0(P * P) * -3 * j1(P * P) * 2 * P)
    assert_close(pirx.jvp(energy, [P], [P])[1], pirx.grad(energy)(P) @ P)
    assert_close(pirx.vmap(pirx.grad(energy))(np.stack([P, P]))[1], pirx.grad(energy)(P))
    rounded = pirx.with_derivative(np.floor, lambda at, along: along[0] * at[0])
    for misuse, message in [
        (pirx.hessian(lambda x: rounded(x).sum()), "only a first derivative"),
        (pirx.grad(lambda x: pirx.grad(lambda y: rounded(y).sum())(x).sum()), "only a first derivative"),
        (pirx.grad(lambda x: pirx.with_derivative(lambda y: y * x, lambda _, along: along[0])(x).sum()), "no argument"),
    ]:
        with pytest.raises(pirx.PirxError, match=message):
            misuse(P)


def test_jvp_and_vjp_compose_with_the_rest():
    def along(p, way):
        return pirx.jvp(orbit, (p,), (way,))[1]

    def back(p, weights):
        value, pull_back = pirx.vjp(orbit, p)
        p *= 2  # which the pull-back does not see
        return value, [pull_back(row)[0] for row in weights]

    def curvature(p, way):
        return pirx.jvp(pirx.grad(lambda q: orbit(q).sum()), [p], [way])[1]

    jacobian, ways = pirx.jacobian(orbit)(P), np.eye(len(P))
    assert_close(pirx.vmap(along, (None, 0))(P, ways), jacobian.T)
    value, rows = pirx.jit(back, backend="native")(P.copy(), ways)
    assert_close(value, orbit(P))
    assert_close(np.array(rows), jacobian)
    hessian = pirx.hessian(lambda q: orbit(q).sum())(P)
    assert_close(pirx.jit(curvature, backend="numpy")(P, ways[0]), hessian[0])
    assert_close(pirx.grad(lambda p: along(p, ways[1]).sum())(P), hessian[1])
    with pytest.raises(TypeError, match="tangents"):
        pirx.jit(along, backend="numpy")(P, ways)
