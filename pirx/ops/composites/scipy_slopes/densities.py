"""The densities of `scipy.stats`. Each is flat outside its support."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pirx.ops.basic import select
from pirx.ops.composites import linalg
from pirx.ops.composites.arguments import as_array, xp
from pirx.ops.composites.scipy_slopes.registry import slope_of, wide
from pirx.ops.composites.special import erfc, log_gamma, times_log
from pirx.ops.tensor import Tensor

_LOG_2_PI = math.log(2 * math.pi)


def _xlogy(x: Tensor, y: Tensor) -> Tensor:
    return times_log(x, y, xp.log(y))


def _within(is_inside: Tensor, logarithm: Any) -> Tensor:
    return select(is_inside, logarithm, -np.inf)


def _gamma(x: Tensor, a: Tensor) -> Tensor:
    return _within(x >= 0, _xlogy(a - 1, x) - x - log_gamma(a))


@slope_of("scipy.special.betaln")
def _log_beta(a: Any, b: Any) -> Tensor:
    return log_gamma(wide(a)) + log_gamma(wide(b)) - log_gamma(wide(a) + wide(b))


@slope_of("scipy.special.gamma")
def _gamma_function(x: Any) -> Tensor:
    x = wide(x)
    return select((x < 0) & (xp.floor(x) % 2 == 1), -1.0, 1.0) * xp.exp(log_gamma(x))


@slope_of("scipy.special.beta")
def _beta_function(a: Any, b: Any) -> Tensor:
    a, b = wide(a), wide(b)
    signs = xp.sign(_gamma_function(a)) * xp.sign(_gamma_function(b)) * xp.sign(_gamma_function(a + b))
    return signs * xp.exp(_log_beta(a, b))


_CONTINUOUS: dict[str, Callable[..., Tensor]] = {
    "beta": lambda x, a, b: _within((x >= 0) & (x <= 1), _xlogy(a - 1, x) + _xlogy(b - 1, 1 - x) - _log_beta(a, b)),
    "cauchy": lambda x: -math.log(math.pi) - xp.log1p(x * x),
    "chi2": lambda x, df: _gamma(x / 2, df / 2) - math.log(2),
    "expon": lambda x: _within(x >= 0, -x),
    "gamma": _gamma,
    "laplace": lambda x: -abs(x) - math.log(2),
    "lognorm": lambda x, s: _within(x > 0, -((xp.log(x) / s) ** 2 + _LOG_2_PI) / 2 - xp.log(s * x)),
    "norm": lambda x: -(x * x + _LOG_2_PI) / 2,
    "t": lambda x, df: -xp.log(df) / 2 - _log_beta(df / 2, 0.5) - (df + 1) / 2 * xp.log1p(x * x / df),
    "uniform": lambda x: _within((x >= 0) & (x <= 1), xp.zeros_like(x)),
}
"""The logarithm of each density in its standard form, with the shape parameters under SciPy's names."""
_DISCRETE: dict[str, Callable[..., Tensor]] = {
    "binom": lambda k, n, p: _within(
        k <= n, -xp.log(n + 1) - _log_beta(k + 1, n - k + 1) + _xlogy(k, p) + _xlogy(n - k, 1 - p)
    ),
    "nbinom": lambda k, n, p: -xp.log(n + k) - _log_beta(k + 1, n) + n * xp.log(p) + _xlogy(k, 1 - p),
    "poisson": lambda k, mu: _xlogy(k, mu) - log_gamma(k + 1) - mu,
}


def _register(name: str, standard: Callable[..., Tensor], is_discrete: bool) -> None:
    own = inspect.signature(standard)
    placing = {"loc": 0} if is_discrete else {"loc": 0, "scale": 1}
    added = [inspect.Parameter(key, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=at) for key, at in placing.items()]
    signature = own.replace(parameters=[*own.parameters.values(), *added])

    def logarithm(*args: Any, **kwargs: Any) -> Tensor:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        named = {key: wide(item) for key, item in bound.arguments.items()}
        loc, scale = named.pop("loc"), named.pop("scale", wide(1))
        x, *shapes = named.values()
        x = (x - loc) / scale
        result = standard(x, *shapes) - xp.log(scale)
        return _within((x >= 0) & (x == xp.floor(x)), result) if is_discrete else result

    kind = "pmf" if is_discrete else "pdf"
    slope_of(f"scipy.stats.{name}.log{kind}")(logarithm)
    slope_of(f"scipy.stats.{name}.{kind}")(lambda *args, **kwargs: xp.exp(logarithm(*args, **kwargs)))


for _name, _standard in (_CONTINUOUS | _DISCRETE).items():
    _register(_name, _standard, _name in _DISCRETE)


@slope_of("scipy.stats.norm.sf")
def _normal_tail(x: Any, loc: Any = 0, scale: Any = 1) -> Tensor:
    return erfc((wide(x) - wide(loc)) / wide(scale) * math.sqrt(0.5)) / 2


@slope_of("scipy.stats.norm.cdf")
def _normal_integral(x: Any, loc: Any = 0, scale: Any = 1) -> Tensor:
    return _normal_tail(-wide(x), -wide(loc), scale)


@slope_of("scipy.stats.multivariate_normal.logpdf")
def _multivariate_logarithm(x: Any, mean: Any, cov: Any = 1) -> Tensor:
    """For points along the last axis. SciPy reads the lower triangle of `cov`."""
    centred, cov = wide(x) - wide(mean), wide(cov)
    count = as_array(mean).shape[0]
    factor = linalg.cholesky(cov if cov.ndim == 2 else xp.eye(count) * cov)
    whitened = centred @ linalg.inv(factor).T
    return -(xp.sum(whitened * whitened, -1) + count * _LOG_2_PI) / 2 - xp.sum(xp.log(xp.diagonal(factor)))


@slope_of("scipy.stats.multivariate_normal.pdf")
def _multivariate_density(x: Any, mean: Any, cov: Any = 1) -> Tensor:
    return xp.exp(_multivariate_logarithm(x, mean, cov))
