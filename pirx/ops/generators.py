"""A generator of random numbers as a vector of `uint64`.

It starts with a flag and the bits of a normal that is kept for the next draw. For PCG64, there follow its state and its
increment, high word first, then a flag and a spare 32 bits. For MT19937, its position and its 624 words.
"""

from __future__ import annotations

import random
from collections.abc import Callable
from typing import Any

import numpy as np

from pirx.errors import fault
from pirx.ir.types import Array

PCG_WORDS, TWISTER_WORDS = 8, 627
CLASSES: dict[str, Any] = {
    "numpy.random.Generator": np.random.Generator,
    "numpy.random.RandomState": np.random.RandomState,
    "random.Random": random.Random,
}
_SHARED = """beta binomial chisquare dirichlet exponential f gamma geometric gumbel hypergeometric laplace logistic
    lognormal logseries multinomial negative_binomial noncentral_chisquare noncentral_f pareto power rayleigh
    standard_cauchy standard_exponential standard_gamma standard_normal standard_t triangular vonmises wald
    weibull zipf"""
_METHODS = {
    "numpy.random.Generator": f"{_SHARED} integers multivariate_hypergeometric permuted random",
    "numpy.random.RandomState": f"{_SHARED} randint",
    "random.Random": """betavariate binomialvariate gammavariate lognormvariate normalvariate paretovariate
        vonmisesvariate weibullvariate""",
}


def engine_of(generator: Any) -> Any:
    """What holds the bits. Several of NumPy's generators may share one."""
    return generator if isinstance(generator, random.Random) else generator._bit_generator


def has_known_engine(generator: Any) -> bool:
    return isinstance(generator, random.Random) or type(engine_of(generator)) in (np.random.PCG64, np.random.MT19937)


def state_of(generator: Any) -> Array:
    if isinstance(generator, random.Random):
        _, words, spare = random.Random.getstate(generator)
        state = np.array((0, 0, words[-1], *words[:-1]), np.uint64)
    else:
        is_legacy = isinstance(generator, np.random.RandomState)
        held = generator.get_state(legacy=False) if is_legacy else generator.bit_generator.state
        own, spare = held["state"], held["gauss"] if held.get("has_gauss") else None
        if "key" in own:
            state = np.zeros(TWISTER_WORDS, np.uint64)
            state[2], state[3:] = own["pos"], own["key"]
        else:
            halves = *divmod(own["state"], 2**64), *divmod(own["inc"], 2**64)
            state = np.array((0, 0, *halves, held["has_uint32"], held["uinteger"]), np.uint64)
    if spare is not None:
        state[:2] = 1, np.float64(spare).view(np.uint64)
    return state


def restore(generator: Any, state: Array) -> None:
    spare = float(state[1].view(np.float64)) if state[0] else None
    held: dict[str, Any]
    if len(state) == PCG_WORDS:
        high, low, step_high, step_low, has_half, half = state[2:].tolist()
        own = {"state": high << 64 | low, "inc": step_high << 64 | step_low}
        held = {"bit_generator": "PCG64", "state": own, "has_uint32": bool(has_half), "uinteger": half % 2**32}
    else:
        held = {"bit_generator": "MT19937", "state": {"key": state[3:].astype(np.uint32).tolist()}}
        held["state"]["pos"] = min(int(state[2]), 624)
    if isinstance(generator, random.Random):
        random.Random.setstate(generator, (3, (*held["state"]["key"], held["state"]["pos"]), spare))
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(held | {"has_gauss": spare is not None, "gauss": spare or 0.0})
    else:
        generator.bit_generator.state = held


def drawing(cls: Any, state: Array, draw: Callable[[Any], Any]) -> tuple[Array, Any]:
    """The state after `draw` on a generator of `cls` that has `state`, and what it drew."""
    if state.shape not in ((PCG_WORDS,), (TWISTER_WORDS,))[cls is random.Random :] or state.dtype != np.uint64:
        raise fault("ValueError", f"{state.dtype}{list(state.shape)} is not the state of a generator")
    engine = np.random.PCG64 if len(state) == PCG_WORDS else np.random.MT19937
    generator = cls(0 if cls is random.Random else engine(0))
    restore(generator, state)
    result, after = draw(generator), state_of(generator)
    if cls is np.random.Generator:
        after[:2] = state[:2]  # it has no spare normal of its own
    return after, result


def pure_form(dotted: str) -> Callable[..., Any] | None:
    """For a class, a function from a seed to a state. For a method, one from a state and arguments, as `drawing`."""
    owner, _, name = dotted.rpartition(".")
    if dotted in CLASSES:
        return lambda seed: state_of((np.random.default_rng if name == "Generator" else CLASSES[dotted])(seed))
    if name not in _METHODS.get(owner, "").split():
        return None
    return lambda state, /, *args, **kwargs: drawing(
        CLASSES[owner], state, lambda generator: getattr(generator, name)(*args, **kwargs)
    )
