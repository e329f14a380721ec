"""`scipy.interpolate`'s classes: those that the function makes, and those that it finds made."""

from __future__ import annotations

import functools
import inspect
import sys
from typing import Any

import numpy as np

from pirx.ops.object_forms import pieces_name
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.registry import DECLINED, Family, model
from pirx.tracing.core.trace import call
from pirx.tracing.models.libraries import attributes_of, stays_real
from pirx.tracing.models.prelude.splines import Interpolator, Piecewise, table_of
from pirx.tracing.values.arrays import call_allowed
from pirx.tracing.values.lifting import holds_traced

_ORDERS = {"slinear": 1, "quadratic": 2, "cubic": 3}
_MADE = "(np.arange(4), x[:4])"
_PIECEWISE = {
    "_cubic.Akima1DInterpolator": _MADE,
    "_cubic.CubicHermiteSpline": "(np.arange(4), x[:4], x[:4] * a)",
    "_cubic.CubicSpline": _MADE,
    "_cubic.PchipInterpolator": _MADE,
    "_interpolate.PPoly": "(m[:, :2], np.arange(3))",
}


def _class(name: str) -> Any:
    return getattr(sys.modules["scipy.interpolate"], name)


def _make_piecewise(name: str, /, *args: Any, **kwargs: Any) -> Any:
    if stays_real(args, kwargs):
        return DECLINED
    given = inspect.signature(_class(name)).bind(*args, **kwargs).arguments
    if holds_traced(given.get("axis"), given.get("extrapolate")) or given.get("axis", 0) != 0:
        raise refusal(f"`{name}` is supported along axis 0", "Transpose `y`.")
    is_periodic = isinstance(ends := given.get("bc_type"), str) and ends == "periodic"
    usual = "periodic" if is_periodic else name != "Akima1DInterpolator"
    extrapolate = usual if given.get("extrapolate") is None else given["extrapolate"]
    return call(Piecewise, _class(name), *call_allowed(pieces_name(name), *args, **kwargs), extrapolate)


def _call_piecewise(spline: Any, /, *args: Any, **kwargs: Any) -> Any:
    if stays_real(spline, args, kwargs) or attributes_of(spline, "axis") != [0]:
        return DECLINED
    return call(call(Piecewise, type(spline), *attributes_of(spline, "c x extrapolate")), *args, **kwargs)


for _name, _arguments in _PIECEWISE.items():
    _dotted = f"scipy.interpolate.{_name}"
    model(_dotted, f"f{_arguments}(x, 1)")(functools.partial(_make_piecewise, _name.partition(".")[2]))
    model(Family("call", _dotted), f"splines[{_name.partition('.')[2]!r}](x)")(_call_piecewise)


@model("scipy.interpolate._interpolate.interp1d", "f(np.arange(4), x[:4])(a)", "f(x, x**2, 'cubic')(a / 2)")
def _make_interpolator(
    x: Any,
    y: Any,
    kind: Any = "linear",
    *,
    bounds_error: Any = None,
    fill_value: Any = np.nan,
    assume_sorted: Any = False,
) -> Any:
    if stays_real(x, y, fill_value) or not (isinstance(kind, str) and kind in ("linear", *_ORDERS)):
        return DECLINED
    x, y = call(table_of, x, y, assume_sorted)
    pieces = () if kind == "linear" else call_allowed(pieces_name("make_interp_spline"), x, y, _ORDERS[kind])
    spline = call(Piecewise, _class("BSpline"), *pieces, True) if pieces else None
    return call(Interpolator, _class("interp1d"), x, y, spline, bounds_error, fill_value)


@model(Family("call", "scipy.interpolate._interpolate.interp1d"), "splines['interp1d'](a)")
def _call_interpolator(interpolator: Any, x: Any) -> Any:
    kind, knots, values, bounds_error, fill_value = attributes_of(interpolator, "_kind x y bounds_error fill_value")
    is_usual = kind == "linear" and values.ndim == 1 and {knots.dtype.name, values.dtype.name} <= {"float64", "int64"}
    if stays_real(interpolator, x) or not is_usual:
        return DECLINED
    return call(call(Interpolator, type(interpolator), knots, values, None, bounds_error, fill_value), x)
