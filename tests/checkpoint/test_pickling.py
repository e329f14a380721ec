"""Standard pickle, `copy.deepcopy` and cloudpickle, on everything that a user holds."""

import copy
import functools
import pickle
import subprocess
import sys

import cloudpickle
import numpy as np
import pytest

import pirx
from pirx import nn
from pirx.legacy import from_pir, to_pir
from pirx.testing import assert_same_program

X = np.random.default_rng(0).standard_normal((4, 3)).astype(np.float32)
COPIERS = {
    **{f"protocol {n}": lambda item, n=n: pickle.loads(pickle.dumps(item, n)) for n in range(2, 6)},
    "deepcopy": copy.deepcopy,
    "cloudpickle": lambda item: pickle.loads(cloudpickle.dumps(item)),
}
copiers = pytest.mark.parametrize("copied", COPIERS.values(), ids=COPIERS)


def network():
    net = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm(3), nn.ReLU(), nn.Dropout(), nn.Linear(3, 3)).eval()
    net[4].weight = net[0].weight
    return net


@functools.cache
def traced():
    net = network()
    return net, pirx.trace(net, pirx.Spec(("n", 3)))


@copiers
def test_parameters_and_layers_before_and_after_tracing(copied):
    for net in (network(), traced()[0]):
        other, weight = copied([net, net[0].weight])
        assert other[0].weight is other[4].weight is weight and type(weight) is nn.Parameter
        assert not np.shares_memory(weight, net[0].weight) and weight.flags.writeable
        np.testing.assert_array_equal(other(X), net(X))


@copiers
def test_programs_of_both_types(copied):
    _, program = traced()
    assert_same_program(copied(program), program)
    assert_same_program(to_pir(copied(from_pir(program))), program)


@copiers
@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_a_session_travels_with_its_latest_parameters(copied, backend):
    session, newer = pirx.Session(traced()[1], backend=backend), network()
    session.run(X)
    session.set_state_dict(newer.state_dict())
    other = copied(session)
    assert other.backend == backend
    np.testing.assert_allclose(other.run(X), newer(X), atol=1e-5)


def test_cloudpickle_takes_a_local_class_that_has_been_traced():
    class Local(nn.Layer):
        def __init__(self):
            self.scale = nn.Parameter(np.float32(2))

        def forward(self, x):
            return x * self.scale if x.sum() > 0 else x

    pirx.trace(Local(), X)
    np.testing.assert_array_equal(pickle.loads(cloudpickle.dumps(Local()))(abs(X)), abs(X) * 2)


def vgg16():
    features, channels = [], 3
    for width, count in [(64, 2), (128, 2), (256, 3), (512, 3), (512, 3)]:
        for _ in range(count):
            features += [nn.Conv2d(channels, width, 3, padding=1), nn.ReLU()]
            channels = width
        features.append(nn.MaxPool2d(2))
    hidden = [layer for size in (512 * 7 * 7, 4096) for layer in (nn.Linear(size, 4096), nn.ReLU(), nn.Dropout())]
    return nn.Sequential(*features, nn.Flatten(), *hidden, nn.Linear(4096, 1000))


DUMP_VGG = f"""
net = runpy.run_path({__file__!r})["vgg16"]().eval()
assert sum(parameter.size for parameter in net.parameters()) == 138_357_544
with open("vgg.pkl", "wb") as file:
    pickle.dump(net, file)
"""
LOAD_VGG = "net = pickle.load(open('vgg.pkl', 'rb'))"


@pytest.mark.slow
def test_vgg16_gives_the_same_output_in_a_new_process(tmp_path):
    """Both sides are new processes, since BLAS rounds by its thread count, which importing Paddle here would change."""
    outputs = []
    for get_net in (DUMP_VGG, LOAD_VGG):
        run = "np.save('out', net(np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)))"
        script = f"import pickle, runpy, numpy as np\n{get_net}\n{run}"
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
        outputs.append(np.load(tmp_path / "out.npy"))
    (tmp_path / "vgg.pkl").unlink()
    assert outputs[0].std() > 0
    np.testing.assert_array_equal(*outputs)
