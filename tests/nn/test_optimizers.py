import numpy as np
import pytest

import pirx
from pirx import nn

GRADIENTS = np.random.default_rng(0).standard_normal((5, 3)).astype(np.float32)


def test_sgd_with_momentum_and_decay():
    weights = {"w": np.array([1.0])}
    optimizer = nn.SGD(weights, 0.1, momentum=0.5, weight_decay=1)
    optimizer.step({"w": [2.0]})  # velocity 3
    optimizer.step({"w": [0.0]})  # velocity 1.5 + 0.7
    assert weights["w"] == pytest.approx(1 - 0.3 - 0.22)


def test_adam_moves_by_the_learning_rate_under_a_steady_gradient():
    weights = {"w": np.zeros(2)}
    optimizer = nn.Adam(weights, 0.1)
    for _ in range(3):
        optimizer.step({"w": [1e-3, -1e3]})
    assert weights["w"] == pytest.approx([-0.3, 0.3], rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ours", "theirs", "options"), [(nn.Adam, "Adam", {}), (nn.SGD, "Momentum", {"momentum": 0.9})]
)
def test_optimizers_agree_with_paddles(ours, theirs, options):
    import paddle

    weights, weight = {"w": np.ones(3, np.float32)}, paddle.nn.BatchNorm1D(3).weight
    mine = ours(weights, 0.1, weight_decay=0.01, **options)
    peer = getattr(paddle.optimizer, theirs)(0.1, parameters=[weight], weight_decay=0.01, **options)
    for gradient in GRADIENTS:
        mine.step({"w": gradient})
        (weight * paddle.to_tensor(gradient)).sum().backward()
        peer.step()
        peer.clear_grad()
    np.testing.assert_allclose(weights["w"], weight.numpy(), rtol=1e-4)


def test_training_resumes_from_a_checkpoint_exactly(tmp_path):
    layer, resumed = nn.BatchNorm(3), nn.BatchNorm(3)
    optimizer, second = nn.Adam(layer), nn.Adam(resumed)
    for gradient in GRADIENTS:
        pirx.save({"model": layer.state_dict(), "optimizer": optimizer.state_dict()}, tmp_path / "last")
        optimizer.step({"weight": gradient, "_mean": gradient})
    checkpoint = pirx.load(tmp_path / "last")
    resumed.set_state_dict(checkpoint["model"])
    second.set_state_dict(checkpoint["optimizer"])
    second.step({"weight": GRADIENTS[-1]})
    np.testing.assert_equal(resumed.state_dict(), layer.state_dict())
    assert not layer._mean.any() and (layer.weight != 1).all()


def test_a_gradient_that_does_not_fit_changes_nothing():
    layer = nn.LayerNorm(3)
    for bad, message in [({"x": np.ones(3)}, "'x' is not a parameter"), ({"bias": np.ones(1)}, r"\(1,\), not \(3,\)")]:
        with pytest.raises(ValueError, match=message):
            nn.SGD(layer).step({"weight": np.ones(3)} | bad)
    assert (layer.weight == 1).all()


def test_a_loaded_program_trains_and_its_running_statistics_stay(tmp_path):
    nn.seed(0)
    net = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm(4), nn.Linear(4, 1)).eval()
    pirx.serialize_program(pirx.trace(lambda x: (net(x) ** 2).mean(), GRADIENTS), tmp_path / "m.json")
    program = pirx.deserialize_program(tmp_path / "m.json")
    assert program.parameters.keys() == net.state_dict().keys()
    gradient_program = pirx.grad(program, wrt=list(program.parameters))
    session, optimizer, losses = pirx.Session(gradient_program, backend="numpy"), nn.SGD(program, 0.05), []
    for _ in range(10):
        loss, gradients = session.run(GRADIENTS)
        optimizer.step(gradients)
        session.set_state_dict(program.state_dict())
        losses.append(loss)
    assert losses[-1] < losses[0] / 2
    assert (program.parameters["1._variance"] == 1).all()
    np.testing.assert_equal(gradient_program.state_dict(), net.state_dict())


def test_adamw_shrinks_weights_apart_from_the_moments():
    plain, decayed = ({"w": np.array([1.0, -2.0])} for _ in range(2))
    gradients = {"w": np.array([0.3, 0.0])}
    nn.Adam(plain, 0.1).step(gradients)
    nn.AdamW(decayed, 0.1, weight_decay=0.5).step(gradients)
    np.testing.assert_allclose(decayed["w"], plain["w"] - 0.05 * np.array([1.0, -2.0]))


def test_schedules_by_example():
    assert [nn.StepDecay(1.0, 2, 0.5)(step) for step in range(5)] == [1, 1, 0.5, 0.5, 0.25]
    schedule = nn.LinearWarmup(nn.CosineDecay(3.0, 2, final=1.0), 2)
    assert [schedule(step) for step in range(6)] == pytest.approx([1.5, 3, 3, 2, 1, 1])


def test_a_schedule_resumes_with_the_optimizers_state():
    model = {"w": np.zeros(1)}
    first, second = (nn.SGD(model, nn.StepDecay(1.0, 1, 0.5)) for _ in range(2))
    first.step({"w": np.ones(1)})
    second.set_state_dict(first.state_dict())
    second.step({"w": np.ones(1)})
    assert (model["w"].item(), second.current_learning_rate) == (-1.5, 0.25)


def test_clipping_keeps_dtypes_and_leaves_small_gradients_alone():
    gradients = {"a": np.float32([3e30]), "b": np.float32([0, -4e30])}
    traced = pirx.Session(pirx.trace(lambda given: nn.clip_by_global_norm(given, 10), gradients), "numpy")
    for clipped in (nn.clip_by_global_norm(gradients, 10), traced.run(gradients)):
        np.testing.assert_allclose(np.concatenate([*clipped.values()]), np.float32([6, 0, -8]), 1e-6, strict=True)
    np.testing.assert_equal(nn.clip_by_global_norm(gradients, 1e31), gradients)
    np.testing.assert_equal(nn.clip_by_value(gradients, 2), {"a": [2], "b": [0, -2]})


class Filter(nn.Layer):
    def __init__(self, response):
        self.gain, self.response = nn.Parameter(np.ones(2, np.float32)), np.complex64(response)

    def forward(self, x):
        return (abs(self.response * x) * self.gain).sum()


def test_a_complex_array_is_in_the_state_dict_and_is_never_silently_left_untrained():
    layer = Filter([0, 0])
    layer.set_state_dict(Filter([3 + 4j, 2j]).state_dict())
    assert layer.response.tolist() == [3 + 4j, 2j]
    gradients = pirx.grad(lambda layer, x: layer(x))(layer, np.ones(2, np.float32))
    nn.SGD(layer, 1).step(gradients)
    assert layer.gain.tolist() == [-4, -1]
    with pytest.raises(TypeError, match="'w' is complex"):
        nn.SGD({"w": np.ones(2, np.complex64)}).step({"w": np.ones(2)})


def test_two_arrays_of_one_name_are_refused():
    layer = nn.Layer()
    layer.tables = {1: np.zeros(1), "1": np.ones(1)}
    with pytest.raises(ValueError, match=r"dotted name 'tables\.1'"):
        layer.state_dict()
