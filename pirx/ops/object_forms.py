"""SciPy's objects as pure functions on arrays, which a `call` op can name.

A spline is its polynomial pieces, and a rotation its quaternion.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any

from pirx.errors import MissingDependencyError

ROTATION = "scipy.spatial.transform.Rotation"
ROTATION_MAKERS = ("from_euler", "from_matrix", "from_mrp", "from_quat", "from_rotvec")
ROTATION_METHODS = ("apply", "as_euler", "as_matrix", "as_mrp", "as_quat", "as_rotvec", "inv", "magnitude")
_SPLINES = "Akima1DInterpolator CubicHermiteSpline CubicSpline PPoly PchipInterpolator make_interp_spline"


def _scipy(module: str) -> Any:
    try:
        return importlib.import_module(f"scipy.{module}")
    except ImportError:
        raise MissingDependencyError(f"the program calls `scipy.{module}`: pip install scipy") from None


def _pieces(maker: str, /, *args: Any, **kwargs: Any) -> Any:
    """The coefficients, highest power first, and the breakpoints."""
    interpolate = _scipy("interpolate")
    spline = getattr(interpolate, maker)(*args, **kwargs)
    spline = spline if isinstance(spline, interpolate.PPoly) else interpolate.PPoly.from_spline(spline)
    return spline.c.copy(), spline.x.copy()


def pieces_name(maker: str) -> str:
    return f"scipy.interpolate.{maker}.pieces"


def _rotation(quaternion: Any) -> Any:
    return _scipy("spatial.transform").Rotation(quaternion, normalize=False)


def _made_rotation(maker: str, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(_scipy("spatial.transform").Rotation, maker)(*args, **kwargs).as_quat()


def _of_rotation(method: str, quaternion: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = getattr(_rotation(quaternion), method)(*args, **kwargs)
    return result.as_quat() if method == "inv" else result


PURE_FORMS: dict[str, Callable[..., Any]] = {
    **{pieces_name(maker): functools.partial(_pieces, maker) for maker in _SPLINES.split()},
    **{f"{ROTATION}.{maker}": functools.partial(_made_rotation, maker) for maker in ROTATION_MAKERS},
    **{f"{ROTATION}.{method}": functools.partial(_of_rotation, method) for method in ROTATION_METHODS},
    f"{ROTATION}.compose": lambda first, second: (_rotation(first) * _rotation(second)).as_quat(),
}
