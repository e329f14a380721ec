"""Random numbers from a generator whose state the program holds."""

from __future__ import annotations

import random
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator, RandomState

from pirx.errors import OperandError, fault
from pirx.ir import Effect, TensorType
from pirx.ir.inference import Operand, Rule
from pirx.ir.types import DTYPES, F64, I64, Array, DType
from pirx.ops import basic
from pirx.ops.generators import PCG_WORDS, TWISTER_WORDS, drawing, state_of
from pirx.ops.primitive import Primitive, primitive, sample
from pirx.ops.tensor import Tensor


class Range(NamedTuple):
    """The values that a parameter may have. Its dtype is that of the bounds."""

    name: str
    low: int | float
    high: int | float

    @property
    def dtype(self) -> DType:
        return I64 if isinstance(self.low, int) else F64

    @property
    def complaint(self) -> str:
        return f"{self.name} should be from {self.low:g} to {self.high:g}"


class Distribution(NamedTuple):
    cls: Any
    draw: Callable[..., Any]
    """From a real generator, the parameters and a count."""
    dtype: DType = F64
    parameters: tuple[Range, ...] = ()


_SHAPE, _LIMIT = Range("a gamma's shape", 0.0, 1e300), Range("the number of values to draw among", 1, 2**63 - 1)
_TRIALS = Range("the number of trials", 0, 2**62), Range("a probability", 0.0, 1.0)
DISTRIBUTIONS = {
    "fraction": Distribution(Generator, Generator.random),
    "normal": Distribution(Generator, Generator.standard_normal),
    "legacy_normal": Distribution(RandomState, RandomState.standard_normal),
    "python_normal": Distribution(random.Random, lambda real, count: [real.gauss(0, 1) for _ in range(count)]),
    "exponential": Distribution(Generator, Generator.standard_exponential),
    "legacy_exponential": Distribution(RandomState, RandomState.standard_exponential),
    "gamma": Distribution(Generator, Generator.standard_gamma, F64, (_SHAPE,)),
    "legacy_gamma": Distribution(RandomState, RandomState.standard_gamma, F64, (_SHAPE,)),
    "poisson": Distribution(Generator, Generator.poisson, I64, (Range("a Poisson mean", 0.0, 9e18),)),
    "binomial": Distribution(Generator, Generator.binomial, I64, _TRIALS),
    "legacy_binomial": Distribution(RandomState, RandomState.binomial, I64, _TRIALS),
    "below": Distribution(Generator, lambda real, limit, count: real.integers(limit, size=count), I64, (_LIMIT,)),
    "legacy_below": Distribution(RandomState, lambda real, limit, n: real.randint(limit, size=n), I64, (_LIMIT,)),
    "python_bits": Distribution(
        random.Random,
        lambda real, bits, count: list(map(real.getrandbits, np.broadcast_to(bits, count).tolist())),
        I64,
        (Range("a number of bits", 0, 63),),
    ),
}
_SAMPLE_PARAMETERS = {I64: np.array([1, 40, 63]), F64: np.array(0.4)}


@primitive("draw")
class Draw(Primitive):
    """A generator's next `state`, and the `count` numbers that it draws, bit for bit as NumPy or Python would.

    Each parameter of the `distribution` is one number, or `count` of them.
    """

    effect = Effect.MAY_FAULT
    folds = False
    has_several_results = True
    reads_sizes = True
    samples = tuple(
        sample(
            state_of(np.random.default_rng(1) if kind.cls is Generator else random.Random(1)),
            3,
            *(_SAMPLE_PARAMETERS[parameter.dtype] for parameter in kind.parameters),
            distribution=name,
        )
        for name, kind in DISTRIBUTIONS.items()
    )

    def infer(
        self, rule: Rule, state: Operand, count: Operand, *parameters: Operand, distribution: str
    ) -> tuple[TensorType, ...]:
        kind = DISTRIBUTIONS.get(distribution)
        if kind is None:
            raise OperandError(f"`distribution` should be one of {list(DISTRIBUTIONS)}")
        states = [TensorType(DTYPES["u64"], (words,)) for words in (TWISTER_WORDS, PCG_WORDS)]
        if state.type not in states[: 1 if kind.cls is random.Random else 2]:
            raise OperandError(f"{state.type} is not the state of a generator for this distribution")
        types, size = [rule.tensor(parameter) for parameter in parameters], rule.size(count)
        if [type_.dtype for type_ in types] != [own.dtype for own in kind.parameters] or any(t.rank > 1 for t in types):
            raise OperandError(
                f"its parameters should be {[own.dtype.name for own in kind.parameters]}, of rank 0 or 1"
            )
        for length in (length for type_ in types for length in type_.shape):
            rule.same_size(length, size, "{} parameters are given for {} draws")
        return rule.tensor(state), TensorType(kind.dtype, (size,))

    def check_data(self, state: Tensor, count: Tensor, *parameters: Tensor, distribution: str) -> None:
        for given, allowed in zip(parameters, DISTRIBUTIONS[distribution].parameters, strict=True):
            is_allowed = (given >= allowed.low) & (given <= allowed.high)
            basic.check(is_allowed.all(), allowed.complaint, error="ValueError")

    def kernel(self, state: Array, count: Array, *parameters: Array, distribution: str) -> list[Array]:
        kind = DISTRIBUTIONS[distribution]
        for given, allowed in zip(parameters, kind.parameters, strict=True):
            if not np.all((allowed.low <= given) & (given <= allowed.high)):
                raise fault("ValueError", allowed.complaint)
        plain = [parameter + 0 for parameter in parameters]  # NumPy takes -0.0 for a negative number
        after, drawn = drawing(kind.cls, state, lambda real: kind.draw(real, *plain, int(count)))
        return [after, np.asarray(drawn, kind.dtype)]
