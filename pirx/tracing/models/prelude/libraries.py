"""What stands in for `tqdm` and `numpy.testing`."""

from __future__ import annotations

from typing import Any

import numpy as np

from pirx.tracing.core.registry import model


@model("tqdm.std.tqdm")
@model("tqdm.asyncio.tqdm_asyncio")
@model("tqdm.auto.tqdm")
@model("tqdm.notebook.tqdm_notebook")
class _Bar:
    """A progress bar that shows nothing, since a compiled loop does not report its turns."""

    def __init__(self, iterable: Any = None, *args: Any, **options: Any) -> None:
        self.iterable = iterable

    def __iter__(self) -> Any:
        return self.iterable

    def __enter__(self) -> _Bar:
        return self

    def _ignore(self, *args: Any, **options: Any) -> None:
        pass

    __exit__ = update = close = refresh = set_description = set_postfix = set_postfix_str = _ignore


@model("tqdm.std.trange")
@model("tqdm.auto.trange")
def _bar_over_range(*bounds: Any, **options: Any) -> _Bar:
    return _Bar(range(*bounds))


_TESTING = "numpy.testing._private.utils."


def _require(name: str, holds: Any, actual: Any, desired: Any, equal_nan: bool = True) -> None:
    actual, desired = np.asarray(actual), np.asarray(desired)
    if actual.ndim and desired.ndim and (actual.ndim != desired.ndim or actual.shape != desired.shape):
        raise AssertionError(f"{name}: the shapes differ")
    if not (holds(actual, desired) | (np.isnan(actual) & np.isnan(desired) & equal_nan)).all():
        raise AssertionError(f"{name}: the values differ")


@model(_TESTING + "assert_allclose", "f(x, x * (1 + 1e-9))")
def _all_close(
    actual: Any, desired: Any, rtol: Any = 1e-7, atol: Any = 0, equal_nan: bool = True, err_msg: Any = ""
) -> None:
    _require("assert_allclose", lambda a, b: np.isclose(a, b, rtol, atol), actual, desired, equal_nan)


@model(_TESTING + "assert_array_equal", "f(ids * 0, 0)")
def _equal(actual: Any, desired: Any, err_msg: Any = "") -> None:
    _require("assert_array_equal", np.equal, actual, desired)


@model(_TESTING + "assert_almost_equal", "f(a, a + 1e-7)")
def _almost_equal(actual: Any, desired: Any, decimal: Any = 7, err_msg: Any = "") -> None:
    def holds(a: Any, b: Any) -> Any:
        return (a == b) | (abs(a - b.astype(np.result_type(b, 1.0))) < 1.5 * 10.0**-decimal)

    _require("assert_almost_equal", holds, actual, desired)


@model(_TESTING + "assert_array_almost_equal", "f(x, x + 1e-4, 3)")
def _arrays_almost_equal(actual: Any, desired: Any, decimal: Any = 6, err_msg: Any = "") -> None:
    _almost_equal(actual, desired, decimal)
