"""Seeded choices of shapes and arrays, with ties, empty axes and special values."""

import random

import numpy as np


class Draws(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.arrays = np.random.default_rng(seed)
        self.tolerance, self.steps = 1e-4, 0
        self.known = None
        """Why the peer may differ on this case. The manual lists each reason."""

    def one(self, *options):
        return self.choice(options)

    def chance(self, probability=0.5):
        return self.random() < probability

    def ints(self, count, low, high):
        return [self.randint(low, high) for _ in range(count)]

    def shape(self, least=0, most=4, empty=0.04):
        return [0 if self.chance(empty) else self.randint(1, 5) for _ in range(self.randint(least, most))]

    def axis(self, rank):
        return self.randrange(-rank, rank)

    def axes(self, rank, least=1):
        return [axis - rank * self.chance() for axis in self.sample(range(rank), self.randint(least, rank))]

    def broadcastable(self, shape):
        return [1 if self.chance(0.3) else size for size in shape[self.randint(0, len(shape)) * self.chance() :]]

    def values(self, shape, dtype="float32", low=-3, high=3, special=False, smooth=False):
        """Unless they are to be `smooth`, floats are often multiples of a half, which tie and hit thresholds."""
        dtype = np.dtype(dtype)
        if dtype.kind == "b":
            return np.asarray(self.arrays.random(shape) < 0.5)
        if dtype.kind != "f":
            return np.asarray(self.arrays.integers(max(low, 0) if dtype.kind == "u" else low, high + 1, shape), dtype)
        array = np.asarray(self.arrays.uniform(low, high, shape))
        if not smooth and self.chance():
            array = np.clip(np.round(array * 2) / 2, low, high)
        if special and self.chance(0.3):
            odd = self.arrays.choice([np.nan, np.inf, -np.inf, 0.0, 40.0, -40.0], shape)
            array = np.where(self.arrays.random(shape) < 0.25, odd, array)
        return np.asarray(array, dtype)

    def explain(self, applies, reason):
        self.known = self.known or (reason if applies else None)
