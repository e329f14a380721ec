"""`poly1d`, SciPy's rotations and its frozen distributions, where a traced value makes them or meets them."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from pirx.ops.allow_list import LISTED
from pirx.ops.object_forms import ROTATION, ROTATION_MAKERS
from pirx.tracing.core.registry import DECLINED, Family, model
from pirx.tracing.core.trace import call
from pirx.tracing.models.libraries import attributes_of, stays_real
from pirx.tracing.models.prelude.objects import Frozen, Polynomial, Rotation, normal_parameters
from pirx.tracing.values.arrays import call_allowed


@model(np.poly1d, "f(x)(a)", "f([a, b, 1]).deriv()(x)")
def _make_polynomial(c_or_r: Any, r: Any = False) -> Any:
    return DECLINED if r is not False or stays_real(c_or_r) else call(Polynomial, c_or_r)


@model(Family("call", np.poly1d), "np.poly1d([1, 2, 3])(x)")
def _call_polynomial(polynomial: Any, val: Any) -> Any:
    is_real = type(polynomial) is not np.poly1d or stays_real(polynomial, val)
    return DECLINED if is_real else call(np.polyval, *attributes_of(polynomial, "coeffs"), val)


def _freeze(family: Any, /, *args: Any, **kwargs: Any) -> Any:
    stats, name = sys.modules["scipy.stats"], type(family).__name__.removesuffix("_gen")
    if family is not getattr(stats, name) or stays_real(args, kwargs):
        return DECLINED
    if name == "multivariate_normal":
        args, kwargs = call(normal_parameters, *args, **kwargs), {}
    cls = type(family(*[1] * getattr(family, "numargs", 0)))
    return call(Frozen, cls, family, tuple(sorted(LISTED[f"scipy.stats.{name}"])), args, kwargs)


for _name in (module.removeprefix("scipy.stats.") for module in LISTED if module.startswith("scipy.stats.")):
    _is_discrete = "pmf" in LISTED[f"scipy.stats.{_name}"]
    _module = "multivariate" if "multi" in _name else "discrete_distns" if _is_discrete else "continuous_distns"
    _arguments = {"poisson": "b", "multivariate_normal": "x[:1], b"}.get(_name, "n, a" if _is_discrete else "b, n")
    _sample = f"stats.{_name}({_arguments}).{'pmf(ids)' if _is_discrete else 'pdf(x)'}"
    model(Family("call", f"scipy.stats._{_module}.{_name}_gen"), _sample)(_freeze)


def _rotation_maker(maker: str, *samples: str) -> None:
    @model(f"scipy.spatial.transform._rotation.Rotation.{maker}", *samples)
    def make(*args: Any, **kwargs: Any) -> Any:
        if stays_real(args, kwargs):
            return DECLINED
        quaternion = call_allowed(f"{ROTATION}.{maker}", *args, **kwargs)
        return call(Rotation, sys.modules["scipy.spatial.transform"].Rotation, quaternion)


_MADE = {"from_euler": "'zx', x[:2]", "from_matrix": "np.eye(3) * b", "from_quat": "x[:4]"}
for _name in ROTATION_MAKERS:
    _rotation_maker(_name, f"f({_MADE.get(_name, 'x[:3]')}).apply(x[:3])")
