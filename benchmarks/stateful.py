"""Code with state and random numbers, unchanged under `jit`, beside NumPy and numba."""

import functools

import numba
import numpy as np

import pirx
from benchmarks.timing import Row, race


class Kalman:
    """Follows a point that moves in a plane."""

    def __init__(self):
        self.state, self.spread, self.steps = np.zeros(4), np.eye(4), 0
        self.motion, self.sensor = np.eye(4) + np.eye(4, k=2), np.eye(2, 4)
        self.drift, self.noise = 0.01 * np.eye(4), 0.5 * np.eye(2)

    def step(self, reading):
        self.state = self.motion @ self.state
        self.spread = self.motion @ self.spread @ self.motion.T + self.drift
        gain = self.spread @ self.sensor.T @ np.linalg.inv(self.sensor @ self.spread @ self.sensor.T + self.noise)
        self.state = self.state + gain @ (reading - self.sensor @ self.state)
        self.spread = (np.eye(4) - gain @ self.sensor) @ self.spread
        self.steps += 1
        return self.state


class JittedKalman(Kalman):
    step = pirx.jit(Kalman.step, backend="native")


def metropolis(generator, steps):
    chain, x = np.empty(steps), 0.0
    for at in range(steps):
        proposal = x + generator.normal(0, 0.5)
        if np.log(generator.random()) < (x**2 - proposal**2) / 2:
            x = proposal
        chain[at] = x
    return chain


def particle_filter(generator, readings, count):
    particles, means = generator.normal(0, 1, count), np.empty(len(readings))
    for at in range(len(readings)):
        particles = 0.9 * particles + generator.normal(0, 0.3, count)
        weights = np.exp(-0.5 * (readings[at] - particles) ** 2)
        weights /= weights.sum()
        means[at] = (weights * particles).sum()
        places = np.searchsorted(np.cumsum(weights), (np.arange(count) + generator.random()) / count)
        particles = particles[np.minimum(places, count - 1)]
    return means


def measure():
    ours, theirs, reading = JittedKalman(), Kalman(), np.array([1.0, 2.0])
    for _ in range(3):
        np.testing.assert_allclose(ours.step(reading), theirs.step(reading))
    yield Row("A Kalman step on `self`", "NumPy", *race(lambda: ours.step(reading), lambda: theirs.step(reading)), 10)
    for work, function, arguments in (
        ("A Metropolis chain of 100,000 steps", metropolis, (100_000,)),
        ("A particle filter: 1,000 particles, 100 readings", particle_filter, (np.sin(np.arange(100.0)), 1000)),
    ):
        calls = [
            functools.partial(compiled, np.random.default_rng(0), *arguments)
            for compiled in (pirx.jit(function, backend="native"), numba.njit(function))
        ]
        np.testing.assert_allclose(*(call() for call in calls), atol=1e-9)
        yield Row(work, "numba", *race(*calls), 1.0)
