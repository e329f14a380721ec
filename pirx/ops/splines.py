"""SciPy's splines as pure functions for a `call` op: from a constructor's arguments to polynomial pieces."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any

from pirx.errors import MissingDependencyError

MAKERS = (
    "Akima1DInterpolator",
    "CubicHermiteSpline",
    "CubicSpline",
    "PPoly",
    "PchipInterpolator",
    "make_interp_spline",
)


def _pieces(maker: str, /, *args: Any, **kwargs: Any) -> Any:
    """The coefficients, highest power first, and the breakpoints."""
    try:
        interpolate = importlib.import_module("scipy.interpolate")
    except ImportError:
        raise MissingDependencyError(f"the program calls `{maker}`, which needs SciPy: pip install scipy") from None
    spline = getattr(interpolate, maker)(*args, **kwargs)
    spline = spline if isinstance(spline, interpolate.PPoly) else interpolate.PPoly.from_spline(spline)
    return spline.c.copy(), spline.x.copy()


def pieces_name(maker: str) -> str:
    return f"scipy.interpolate.{maker}.pieces"


PURE_FORMS: dict[str, Callable[..., Any]] = {pieces_name(maker): functools.partial(_pieces, maker) for maker in MAKERS}
