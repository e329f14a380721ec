"""Random numbers. The common draws are ops, and the rest are calls of the real method on the program's state."""

from __future__ import annotations

import functools
import random
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any

import numpy as np

from pirx.ir.types import F64, I64, DType
from pirx.ops import basic
from pirx.ops.composites.arguments import product, xp
from pirx.ops.generators import CLASSES, PCG_WORDS, TWISTER_WORDS, pure_form
from pirx.ops.library import call_library
from pirx.ops.primitives.draws import DISTRIBUTIONS
from pirx.ops.tensor import Tensor, apply
from pirx.tracing.core.containers import name_of
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.registry import DECLINED, Family, model, pure
from pirx.tracing.core.trace import call, current, new
from pirx.tracing.environment.generators import SHARED, advance, is_drawn_from, state_variable
from pirx.tracing.flow.calls import misfit_of
from pirx.tracing.flow.folding import are_plain, concrete, is_own, refuse_draw, run_natively
from pirx.tracing.models.prelude import sampling
from pirx.tracing.values.arrays import evaluate, wrap
from pirx.tracing.values.lifting import is_numeric, is_traced, present, to_tensor, to_tensors
from pirx.tracing.values.traced import Traced

pure("numpy.random", "_generator.Generator mtrand.RandomState bit_generator.SeedSequence")
pure("random", "Random")

#: The methods of `random.Random` whose own source does exact arithmetic on `random` and `getrandbits`.
_FOLLOWED = "_randbelow_with_getrandbits choice choices randint randrange sample shuffle triangular uniform"


def _draw(generator: Any, name: str, size: Any, *given: Any, others: Sequence[Tensor] = ()) -> Tensor:
    """`size` numbers, or as many as the parameters, `given` and `others`, broadcast to."""
    name = f"legacy_{name}" if sampling.is_legacy(generator) and f"legacy_{name}" in DISTRIBUTIONS else name
    parameters = list(map(_parameter, given, (allowed.dtype for allowed in DISTRIBUTIONS[name].parameters)))
    if present(size) is None:
        shape = basic.broadcast_shapes((), *(tensor.shape for tensor in (*parameters, *others)))
    else:
        sizes = to_tensors(size)
        shape = list(map(basic.as_size, [sizes] if np.ndim(sizes) == 0 else sizes))
        for tensor in others:
            basic.broadcast_to(tensor, shape)  # for its check
    count, variable = product(shape), state_variable(generator)
    flat = [
        basic.reshape(basic.broadcast_to(tensor, shape), [count]) if tensor.ndim else tensor for tensor in parameters
    ]
    operands = [tensor.value for tensor in (variable.get(), basic.cast(count, I64), *flat)]
    state, drawn = map(Tensor, current().builder.create("draw", operands, {"distribution": name}).results)
    advance(variable, state)
    return basic.reshape(drawn, shape)


def _parameter(item: Any, dtype: DType = F64) -> Tensor:
    tensor = item if isinstance(item, Tensor) else to_tensor(item)
    if not np.can_cast(tensor.dtype, dtype):
        raise refusal(f"a parameter of this draw is {tensor.dtype}, where {dtype} is needed", "Convert it.")
    return basic.cast(tensor, dtype)


def _result(drawn: Tensor, size: Any, is_python: bool = True) -> Traced:
    return Traced.array(drawn) if drawn.ndim or size is not None else Traced(Tensor(drawn.content, is_python))


def _require_all(holds: Tensor, message: str, error: str = "ValueError") -> None:
    basic.require(basic.reduce("reduce_all", holds, range(holds.ndim)) if holds.ndim else holds, message, error=error)


def _standard(name: str, generator: Any, size: Any = None) -> Traced:
    return _result(_draw(generator, name, size), size)


def _scaled(name: str, generator: Any, scale: Any, size: Any, *given: Any, shift: Any = None) -> Traced:
    scale, shifts = _parameter(scale), [] if shift is None else [_parameter(shift)]
    _require_all(~xp.signbit(scale) | xp.isnan(scale), "scale < 0")
    drawn = scale * _draw(generator, name, size, *given, others=[scale, *shifts])
    return _result(shifts[0] + drawn if shifts else drawn, size)


def _uniform(generator: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Traced:
    low = _parameter(low)
    span = _parameter(high) - low
    _require_all(xp.isfinite(span), "high - low range exceeds valid bounds", "OverflowError")
    if not sampling.is_legacy(generator):
        _require_all(span >= 0, "high - low < 0")
    return _result(low + span * _draw(generator, "fraction", size, others=[span]), size)


def _integers(generator: Any, low: Any, high: Any = None, size: Any = None, endpoint: Any = False) -> Traced:
    low, high = (_parameter(bound, I64) for bound in ((0, low) if present(high) is None else (low, high)))
    _require_all(low <= high if endpoint else low < high, "low >= high")
    drawn = low + _draw(generator, "below", size, high - low + int(bool(endpoint)))
    return _result(drawn, size, sampling.is_legacy(generator))


def _seed(generator: Any, seed: Any) -> None:
    advance(state_variable(generator), _seeded_state(_class_name(generator), seed))


_COMMON: dict[str, Callable[..., Any]] = {
    "random": functools.partial(_standard, "fraction"),
    "random_sample": functools.partial(_standard, "fraction"),
    "rand": lambda g, *shape: _standard("fraction", g, shape or None),
    "randn": lambda g, *shape: _standard("normal", g, shape or None),
    "standard_normal": functools.partial(_standard, "normal"),
    "standard_exponential": functools.partial(_standard, "exponential"),
    "normal": lambda g, loc=0.0, scale=1.0, size=None: _scaled("normal", g, scale, size, shift=loc),
    "exponential": lambda g, scale=1.0, size=None: _scaled("exponential", g, scale, size),
    "gamma": lambda g, shape, scale=1.0, size=None: _scaled("gamma", g, scale, size, shape),
    "standard_gamma": lambda g, shape, size=None: _result(_draw(g, "gamma", size, shape), size),
    "poisson": lambda g, lam=1.0, size=None: _result(_draw(g, "poisson", size, lam), size),
    "binomial": lambda g, n, p, size=None: _result(_draw(g, "binomial", size, n, p), size),
    "uniform": _uniform,
    "integers": lambda g, low, high=None, size=None, *, endpoint=False: _integers(g, low, high, size, endpoint),
    "randint": lambda g, low, high=None, size=None: _integers(g, low, high, size),
    "seed": _seed,
}
_OF_PYTHON: dict[str, Callable[..., Any]] = {
    "random": lambda g: _standard("fraction", g),
    "getrandbits": lambda g, k, /: _result(_draw(g, "python_bits", None, k), None),
    "gauss": lambda g, mu=0.0, sigma=1.0: call(sampling.shifted, _standard("python_normal", g), mu, sigma),
    "expovariate": lambda g, lambd=1.0: _standard("exponential", g) / lambd,
    "seed": _seed,
}


@model(sampling.swap_places, "f(np.random.default_rng(1), ids + 1)")
def _swap_places(generator: Any, limits: Any) -> Traced:
    return _result(_draw(generator, "legacy_below", None, limits), None)


def _class_name(generator: Any) -> str:
    return next(name for name, cls in CLASSES.items() if isinstance(generator, cls))


def _require_no_overrides(generator: Any) -> None:
    """One method draws by way of others, and the models assume the library's own."""
    base = CLASSES[_class_name(generator)]
    for name in dir(base) if type(generator) is not base else ():
        if not name.startswith("_") and getattr(type(generator), name) is not getattr(base, name):
            raise refusal(f"a {type(generator).__name__} has its own `{name}`", "Draw outside, and pass the numbers.")


@model(Family("method", np.random.Generator), "np.random.default_rng(1).normal(x, b)")
@model(Family("method", np.random.RandomState), "np.random.RandomState(1).choice(x, k)")
@model(Family("method", random.Random), "random.Random(1).randint(k, n)")
def _call_method(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    generator, name = method.__self__, method.__name__
    if isinstance(generator, random.SystemRandom):
        refuse_draw(name_of(method))
    _require_no_overrides(generator)
    if is_own(generator) and not is_drawn_from(generator) and are_plain(args, kwargs) and name != "shuffle":
        return DECLINED  # the same numbers on each call, so they are constants
    is_pythons = isinstance(generator, random.Random)
    common = (_OF_PYTHON if is_pythons else _COMMON).get(name)
    if common and not misfit_of(common, (generator, *args), kwargs):
        return common(generator, *args, **kwargs)
    if is_pythons and isinstance(method, MethodType) and name in _FOLLOWED.split():
        return call(method.__func__, generator, *args, **kwargs)
    if not is_pythons and name in sampling.METHODS:
        return call(sampling.METHODS[name], generator, *args, **kwargs)
    dotted = f"{_class_name(generator)}.{name}"
    if pure_form(dotted) is None:
        return DECLINED
    variable = state_variable(generator)
    state, drawn = evaluate(lambda *given, **named: call_library(dotted, given, named), (variable.get(), *args), kwargs)
    advance(variable, basic.ensure_shape(state, variable.get().shape))
    return wrap(drawn)


# New generators


def _seeded_state(class_name: str, seed: Any) -> Tensor:
    words = PCG_WORDS if CLASSES[class_name] is np.random.Generator else TWISTER_WORDS
    if present(seed) is None:
        seed = apply("random_below", 2**63 - 1 if words == PCG_WORDS else 2**32)
    state = call_library(class_name, [to_tensors(seed)], {})
    return basic.ensure_shape(state, [words])


def _make(make: Any, class_name: str, /, seed: Any = None) -> Any:
    seed = present(seed)
    if isinstance(seed, np.random.Generator) and make is np.random.default_rng:
        return seed
    if seed is not None and not (is_numeric(seed) and is_traced(seed)):
        return _from_plain_seed(make, seed)
    generator = new(make(0))
    state_variable(generator, _seeded_state(class_name, seed))
    return generator


def _from_plain_seed(make: Any, /, *args: Any, **kwargs: Any) -> Any:
    if all(seed is None for seed in (*args, *kwargs.values())):
        refuse_draw(name_of(make))
    given = [concrete(item, name_of(make)) for item in args]
    return run_natively(make, given, {key: concrete(item, name_of(make)) for key, item in kwargs.items()})


for _maker, _name in zip((np.random.default_rng, np.random.RandomState, random.Random), CLASSES, strict=True):
    model(_maker, "x + f(3).random()", "f(n).uniform(a, b)")(functools.partial(_make, _maker, _name))
for _name in ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64"):
    model(getattr(np.random, _name), "x + np.random.Generator(f(3)).random()")(
        functools.partial(_from_plain_seed, getattr(np.random, _name))
    )
model(np.random.SeedSequence, "f(3).generate_state(2)")(functools.partial(_from_plain_seed, np.random.SeedSequence))
model(np.random.Generator, "f(np.random.PCG64(1)).random(2)")(functools.partial(_from_plain_seed, np.random.Generator))
model(np.random.seed, "f(n), np.random.rand()")(lambda seed=None: _seed(SHARED["np.random"], seed))
