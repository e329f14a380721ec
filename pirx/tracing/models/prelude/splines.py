"""What stands in for SciPy's interpolators of one variable. SciPy fits a spline, and this code evaluates it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pirx.tracing.core.markers import StandIn
from pirx.tracing.core.refusals import refusal


def _at_points(values: Any, ndim: int) -> Any:
    """One value for each point, with `ndim` further axes to broadcast along."""
    return values[(..., *[None] * ndim)] if ndim else values


class Piecewise(StandIn):
    """A `PPoly`."""

    def __init__(self, cls: type, c: Any, x: Any, extrapolate: Any) -> None:
        self.stands_for, self.c, self.x, self.extrapolate = cls, c, x, extrapolate

    def call_(self, x: Any, nu: int = 0, extrapolate: Any = None) -> Any:
        knots, at = self.x, np.asarray(x, np.float64)
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        if knots[-1] < knots[0] or nu < 0:
            raise NotImplementedError("a spline's breakpoints fall, or it is given a negative `nu`")
        if extrapolate == "periodic":
            at, extrapolate = knots[0] + (at - knots[0]) % (knots[-1] - knots[0]), False
        piece = np.clip(np.searchsorted(knots, at, "right") - 1, 0, len(knots) - 2)
        offset, order = _at_points(at - knots[piece], self.c.ndim - 2), len(self.c) - 1
        total, power = np.zeros_like(self.c[0, piece])[()], np.ones_like(offset)[()]
        for degree in range(nu, order + 1):  # from the lowest power up, as SciPy rounds
            total = total + self.c[order - degree, piece] * power * math.perm(degree, nu)
            power = power * offset
        is_missing = np.isnan(at) if extrapolate else ~((at >= knots[0]) & (at <= knots[-1]))
        return np.where(_at_points(is_missing, self.c.ndim - 2), np.nan, total)

    def getattr_(self, name: str) -> Any:
        raise refusal(f"`.{name}` is not supported on a spline that the function has made", "Call it, with `nu=`.")


class Interpolator(StandIn):
    """An `interp1d` of one column. With no `spline`, it is linear."""

    def __init__(self, cls: type, x: Any, y: Any, spline: Any, bounds_error: Any, fill_value: Any) -> None:
        self.stands_for, self.x, self.y, self._spline = cls, x, y, spline
        self._extrapolates = isinstance(fill_value, str)
        self.bounds_error = not self._extrapolates if bounds_error is None else bounds_error
        self._fills = fill_value if isinstance(fill_value, tuple) else (fill_value, fill_value)
        if self._extrapolates and (self.bounds_error or fill_value != "extrapolate"):
            raise ValueError("Cannot extrapolate and raise at the same time.")
        if len(self._fills) != 2 or any(np.ndim(fill) for fill in self._fills if not self._extrapolates):
            raise refusal("`fill_value` is not supported as an array", "Give a number, or a pair.")
        if len(x) != len(y) or not len(x):
            raise ValueError("x and y arrays must be equal in length, and have at least 1 entry")

    def _unbounded(self, at: Any) -> Any:
        x, y = self.x, self.y
        if self._spline is not None:
            return self._spline(at)
        if not self._extrapolates:
            return np.interp(at, x, y)
        high = np.clip(np.searchsorted(x, at), 1, len(x) - 1)
        return (y[high] - y[high - 1]) / (x[high] - x[high - 1]) * (at - x[high - 1]) + y[high - 1]

    def call_(self, x: Any) -> Any:
        at = np.asarray(x)
        if at.dtype.kind == "c":
            raise refusal("an interpolator is given complex points", "Give it `.real`.")
        at = at.astype(np.float64)
        result = self._unbounded(at)
        if self._extrapolates:
            return np.asarray(result)
        is_below, is_above = at < self.x[0], at > self.x[-1]
        if self.bounds_error and np.any(is_below | is_above):
            raise ValueError("A value in x_new is outside the interpolation range.")
        return np.where(is_above, np.float64(self._fills[1]), np.where(is_below, np.float64(self._fills[0]), result))

    def getattr_(self, name: str) -> Any:
        raise refusal(f"`.{name}` is not supported on an interpolator that the function has made", "Call it.")


def table_of(x: Any, y: Any, assume_sorted: Any) -> Any:
    x, y = np.array(x), np.array(y)
    if x.ndim != 1 or y.ndim != 1 or not {x.dtype.name, y.dtype.name} <= {"float64", "int64"}:
        raise refusal("`interp1d` is supported on one column of float64 or int64", "Use `np.interp`, or `CubicSpline`.")
    if len(x) != len(y):
        raise ValueError("x and y arrays must be equal in length along interpolation axis.")
    if not assume_sorted:
        order = np.argsort(x, kind="stable")
        x, y = x[order], y[order]
    return x, y.astype(np.float64)
