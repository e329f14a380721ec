"""What stands in for small objects of NumPy's and SciPy's that are made from traced values."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from pirx.ops.object_forms import ROTATION, ROTATION_METHODS
from pirx.tracing.core.markers import StandIn
from pirx.tracing.core.refusals import refusal
from pirx.tracing.values.arrays import call_allowed


def _lacks(kind: str, name: str, supported: str) -> Exception:
    return refusal(f"`.{name}` is not supported on a {kind} of traced values", f"These are: {supported}.")


class Polynomial(StandIn):
    stands_for = np.poly1d

    def __init__(self, coefficients: Any) -> None:
        self._coefficients = np.atleast_1d(coefficients)
        if self._coefficients.ndim > 1:
            raise ValueError("Polynomial must be 1d only.")

    def call_(self, val: Any) -> Any:
        return np.polyval(self._coefficients, val)

    def deriv(self, m: int = 1) -> Polynomial:
        return Polynomial(np.polyder(np.pad(self._coefficients, (m, 0)), m))  # so that a constant's is 0, and not empty

    def getattr_(self, name: str) -> Any:
        raise _lacks("poly1d", name, "a call, and `deriv`")


class Frozen(StandIn):
    """A distribution of `scipy.stats` with its parameters."""

    def __init__(self, cls: type, family: Any, methods: Any, args: Any, kwargs: Any) -> None:
        self.stands_for, self._family, self._methods = cls, family, methods
        self._args, self._kwargs = args, kwargs

    def _evaluate(self, name: str, x: Any) -> Any:
        return getattr(self._family, name)(x, *self._args, **self._kwargs)

    def getattr_(self, name: str) -> Any:
        if name not in self._methods:
            raise _lacks("distribution", name, ", ".join(self._methods))
        return functools.partial(self._evaluate, name)


def normal_parameters(mean: Any = None, cov: Any = 1, allow_singular: Any = False) -> Any:
    """As a frozen multivariate normal keeps them: it shares the mean's memory, and has factored the covariance."""
    return None if mean is None else np.asarray(mean, float), np.array(cov, float), allow_singular


class Rotation(StandIn):
    stands_for: Any

    def __init__(self, cls: type, quaternion: Any) -> None:
        self.stands_for, self._quaternion = cls, quaternion

    def _apply(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        result = call_allowed(f"{ROTATION}.{name}", self._quaternion, *args, **kwargs)
        return Rotation(self.stands_for, result) if name in ("inv", "compose") else result

    def mul_(self, other: Any) -> Any:
        return self._apply("compose", other.as_quat()) if isinstance(other, self.stands_for) else NotImplemented

    def rmul_(self, other: Any) -> Any:
        is_rotation = isinstance(other, self.stands_for)
        return Rotation(self.stands_for, other.as_quat()).mul_(self) if is_rotation else NotImplemented

    def getattr_(self, name: str) -> Any:
        if name not in ROTATION_METHODS:
            raise _lacks("Rotation", name, ", ".join(ROTATION_METHODS))
        return functools.partial(self._apply, name)
