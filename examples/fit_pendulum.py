"""Fit a pendulum's length and friction to noisy readings, through a simulation that picks its own step sizes.

    python examples/fit_pendulum.py fit.png

It needs SciPy and Matplotlib.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import minimize

import pirx

TIMES, TRUTH = np.linspace(0, 6, 40), np.array([1.3, 0.4])


def slope(state, length, friction):
    return np.array([state[1], -9.81 / length * np.sin(state[0]) - friction * state[1]])


def swing(parameters, times):
    """The angle at each time, by Heun's method. A step is halved until it agrees with Euler's."""
    state, now, step, angles = np.array([1.0, 0.0]), 0.0, 0.1, np.empty(len(times))
    for at, end in enumerate(times):
        while now < end:
            taken = min(step, end - now)
            first = slope(state, *parameters)
            second = slope(state + taken * first, *parameters)
            if taken * np.abs(second - first).max() > 1e-3:
                step = taken / 2
            else:
                state, now, step = state + taken * (first + second) / 2, now + taken, step * 1.25
        angles[at] = state[0]
    return angles


def misfit(parameters, readings):
    return np.mean((swing(parameters, TIMES) - readings) ** 2)


def main(picture="fit.png"):
    readings = swing(TRUTH, TIMES) + np.random.default_rng(0).normal(0, 0.03, len(TIMES))
    guess = np.array([1.0, 1.0])
    fit = minimize(pirx.jit(misfit), guess, (readings,), jac=pirx.grad(misfit), bounds=[(0.1, 5), (0, 5)])
    print(f"length {fit.x[0]:.2f} m and friction {fit.x[1]:.2f} per s, from {fit.njev} gradients")

    dense = np.linspace(0, 6, 300)
    plt.plot(TIMES, readings, "o", label="readings")
    plt.plot(dense, swing(guess, dense), ":", label="first guess")
    plt.plot(dense, swing(fit.x, dense), label="fit")
    plt.gca().set(xlabel="time (s)", ylabel="angle (rad)")
    plt.legend()
    plt.savefig(picture)


if __name__ == "__main__":
    main(*sys.argv[1:])
