"""What a warm call of a jitted function costs, beside numba's."""

import numba
import numpy as np
from numba.experimental import jitclass
from numba.typed import Dict

import pirx
from benchmarks.timing import Row, race

NAMES = "abcdefghij"
SETTINGS = {f"key{number}": float(number) for number in range(50_000)}


def two_arrays(a, b):
    return a * b + 1.0


def one_entry(a, b):
    return a * b + SETTINGS["key7"]


def one_entry_of(a, b, settings):
    return a * b + settings["key7"]


class Model:
    def __init__(self):
        self.a, self.b, self.c, self.d, self.e = 1.0, 2.0, 3.0, 4.0, 5.0
        self.f, self.g, self.h, self.i, self.j = 6.0, 7.0, 8.0, 9.0, 10.0

    def apply(self, x):
        return x * (self.a + self.b + self.c + self.d + self.e) + (self.f + self.g + self.h + self.i + self.j)


class JittedModel(Model):
    apply = pirx.jit(Model.apply, backend="native")


def measure():
    x = np.arange(4.0)
    typed = Dict()
    for key, value in SETTINGS.items():
        typed[key] = value
    ours = [pirx.jit(function, backend="native") for function in (two_arrays, one_entry)]
    theirs = [numba.njit(function) for function in (two_arrays, one_entry_of)]
    model, compiled = JittedModel(), jitclass([(name, numba.float64) for name in NAMES])(Model)()
    cases = [
        ("two small arrays", "numba", lambda: ours[0](x, x), lambda: theirs[0](x, x)),
        ("a method that reads ten attributes", "numba, `jitclass`", lambda: model.apply(x), lambda: compiled.apply(x)),
        ("one entry of a dict of 50,000", "numba, a typed dict", lambda: ours[1](x, x), lambda: theirs[1](x, x, typed)),
    ]
    for work, peer, own, other in cases:
        np.testing.assert_array_equal(own(), other())
        times = race(own, other, cases[0][3], seconds=1)
        note = "" if other is cases[0][3] else f"{times[2] / times[0]:.2f} against numba on two arrays alone"
        yield Row(f"A warm call: {work}", peer, *times[:2], 0.5, note)
