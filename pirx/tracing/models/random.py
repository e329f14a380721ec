"""Random numbers. A generator that the function seeds gives the same draws on each call, so they are constants."""

from __future__ import annotations

import functools
import random
from typing import Any

import numpy as np

from pirx.tracing.core.containers import name_of
from pirx.tracing.core.registry import model, pure
from pirx.tracing.flow.folding import concrete, refuse_draw, run_natively

pure("numpy.random", "_generator.Generator mtrand.RandomState bit_generator.SeedSequence")
pure("random", "Random")


def _seeded(make: Any, /, *args: Any, **kwargs: Any) -> Any:
    if all(seed is None for seed in (*args, *kwargs.values())):
        refuse_draw(name_of(make))
    given = [concrete(item, name_of(make)) for item in args]
    return run_natively(make, given, {key: concrete(item, name_of(make)) for key, item in kwargs.items()})


for _name in ("default_rng", "RandomState"):
    model(getattr(np.random, _name), "x + f(3).normal()")(functools.partial(_seeded, getattr(np.random, _name)))
for _name in ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64"):
    model(getattr(np.random, _name), "x + np.random.Generator(f(3)).random()")(
        functools.partial(_seeded, getattr(np.random, _name))
    )
for _make, _sample in ((np.random.SeedSequence, "f(3).generate_state(2)"), (random.Random, "a + f(3).gauss()")):
    model(_make, _sample)(functools.partial(_seeded, _make))
model(np.random.Generator, "f(np.random.PCG64(1)).random(2)")(functools.partial(_seeded, np.random.Generator))
