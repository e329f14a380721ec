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
