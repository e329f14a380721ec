"""A generator's stream goes on from run to run in a package, as it does in NumPy."""

import numpy as np
import pytest

import pirx
from tests.support.device import ARM, Package
from tests.support.web import WebPackage

pytestmark = pytest.mark.slow


class Sampler:
    def __init__(self):
        self.generator, self.legacy = np.random.default_rng(1), np.random.RandomState(2)

    def __call__(self, n):
        return (
            self.generator.random(n),
            self.generator.integers(2**40, size=n),
            self.legacy.standard_normal(n),
            self.generator.normal(size=n),
        )


def trace_sampler():
    return pirx.trace(Sampler(), pirx.Spec([], "int64"))


def assert_follows_numpy(runs, sizes):
    plain = Sampler()
    for found, size in zip(runs, sizes, strict=True):
        wanted = plain(size)
        np.testing.assert_equal(list(found[:2]), list(wanted[:2]))
        np.testing.assert_allclose(found[2:], wanted[2:], rtol=1e-14)  # the logarithm is each C library's own


def test_in_webassembly(tmp_path):
    sizes = np.int64([3, 0, 700])
    assert_follows_numpy(WebPackage(trace_sampler(), tmp_path / "m").runs(*([size] for size in sizes)), sizes)


def test_on_arm64(tmp_path):
    package = Package(trace_sampler(), tmp_path / "m", ARM)
    assert_follows_numpy([package.run(np.int64(700))], [700])
