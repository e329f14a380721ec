"""The one primitive whose result differs from run to run."""

from __future__ import annotations

import secrets
from typing import Any

import numpy as np

from pirx.ir import Effect, TensorType
from pirx.ir.inference import Operand, Rule
from pirx.ir.types import INDEX, Array
from pirx.ops.primitive import Primitive, primitive, sample


@primitive("random_below")
class RandomBelow(Primitive):
    """An integer from 0 and below `limit`, or else 0, that is drawn anew each time. It is no use for secrets."""

    effect = Effect.EFFECTFUL
    folds = False
    samples = (sample(1), sample(0))

    def infer(self, rule: Rule, limit: Operand) -> TensorType:
        rule.integer(limit)
        return INDEX

    def kernel(self, limit: Array) -> Any:
        return np.int64(secrets.randbelow(max(int(limit), 1)))
