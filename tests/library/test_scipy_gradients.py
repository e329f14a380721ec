"""Functions that stay calls of SciPy give its own values, and slopes that match its finite differences."""

import numpy as np
import pytest
from scipy import integrate, linalg, special, stats
from scipy.spatial import distance

import pirx
from pirx.errors import TraceError
from pirx.ops.library import WITH_GRADIENT
from tests.support.sampling import sample

RANDOM = np.random.default_rng(5)
MATRIX = RANDOM.normal(size=(3, 3)) * 0.5 + 3 * np.eye(3)  # either triangle is that of a positive definite matrix
POINTS = RANDOM.normal(size=(4, 3))
POSITIVE = np.array([0.4, 1.7, 2.3])
VECTOR = np.array([0.3, -1.2, 0.8])
SAMPLES = np.array([-3.0, 0.5, 0.9, 1.6])
COUNTS = np.array([0, 1, 4, 9, -1, 2.5])


def density(name, shapes):
    method = getattr(stats, name)
    return [
        (lambda p: np.exp(method.logpdf(SAMPLES, *p[1 : 1 + shapes], p[0] - 0.3, p[2])), POSITIVE),
        (lambda p: method.pdf(SAMPLES * p[0], *p[1 : 1 + shapes], scale=p[1]), POSITIVE),
    ]


def metric(name):
    between = getattr(distance, name)
    return [
        (lambda x: between(x, POSITIVE), VECTOR),
        (lambda x: distance.cdist(x, x[:2] + 0.3 * MATRIX[:2], name), POINTS),
        (lambda x: distance.pdist(x, metric=name), POINTS),
    ]


CASES = [
    (lambda a: linalg.solve(a, a[0] + VECTOR), MATRIX),
    (lambda a: linalg.solve(a, POINTS.T, transposed=True), MATRIX),
    (lambda a: linalg.solve(a, VECTOR, assume_a="pos"), MATRIX),
    (lambda a: linalg.solve(a, VECTOR, lower=True, assume_a="sym"), MATRIX),
    (lambda a: linalg.solve(a, VECTOR), np.diag(POSITIVE)),
    (lambda a: linalg.solve_triangular(a, VECTOR), MATRIX),
    (lambda a: linalg.solve_triangular(a, a, trans="T", lower=True, check_finite=False), MATRIX),
    (lambda a: linalg.solve_triangular(a, VECTOR, 1, unit_diagonal=True), MATRIX),
    (lambda a: linalg.inv(a), MATRIX),
    (lambda a: linalg.det(a), MATRIX),
    (lambda a: linalg.det(a), np.diag([0.0, 2, 3])),
    (lambda a: linalg.cholesky(a), MATRIX),
    (lambda a: linalg.cholesky(a, lower=True), MATRIX),
    (lambda a: linalg.cho_factor(a)[0], MATRIX),
    (lambda a: linalg.cho_factor(a.T, lower=True)[0], MATRIX),
    (lambda a: linalg.cho_solve(linalg.cho_factor(a), VECTOR), MATRIX),
    (lambda a: linalg.cho_solve(linalg.cho_factor(a, lower=True), a), MATRIX),
    (lambda a: linalg.cho_solve((a, True), VECTOR), MATRIX),
    (lambda a: linalg.norm(a) + linalg.norm(a, 1, axis=0), MATRIX),
    (lambda a: linalg.eigvalsh(a) + 2 * linalg.eigvalsh(a, lower=False), MATRIX),
    (lambda a: linalg.svdvals(a), POINTS),
    (lambda a: linalg.expm(-a), MATRIX),
    (lambda a: linalg.expm(a), np.zeros((2, 2))),
    (lambda a: linalg.expm(10 * (a - a.T)), MATRIX),
    (lambda a: linalg.block_diag(a, a[0, 0] ** 2, a[1]), POINTS),
    *(case for name in ("cauchy", "expon", "laplace", "norm", "uniform") for case in density(name, 0)),
    *(case for name in ("chi2", "gamma", "lognorm", "t") for case in density(name, 1)),
    *density("beta", 2),
    (lambda p: stats.gamma.logpdf(POSITIVE, a=p[0], scale=p[1]), np.array([1.0, 2.0])),
    (lambda p: stats.norm(p[0], p[1]).logpdf(SAMPLES * 30), POSITIVE),
    (lambda p: stats.norm.cdf(SAMPLES, p[0], p[1]) + 3 * stats.norm.sf(SAMPLES * p[2]), POSITIVE),
    (lambda p: stats.poisson.pmf(COUNTS, p[1]) + stats.poisson.logpmf(3, mu=p[2], loc=1), POSITIVE),
    (lambda p: stats.binom.pmf(COUNTS, 6, p[0]) + stats.binom.logpmf(0, 3, p[0]), POSITIVE),
    (lambda p: stats.nbinom.pmf(COUNTS, p[2], p[0]) + stats.nbinom.logpmf(2, p[1], p[0]), POSITIVE),
    (lambda a: stats.multivariate_normal.logpdf(POINTS, a[2], a), MATRIX),
    (lambda x: stats.multivariate_normal.pdf(x, mean=VECTOR, cov=x), POSITIVE),
    (lambda x: stats.multivariate_normal.logpdf(VECTOR, x, x[0]), POSITIVE),
    (lambda x: special.gamma(x * 3), VECTOR),
    (lambda x: special.beta(x, POSITIVE) + special.betaln(POSITIVE, x), VECTOR),
    *(case for name in ("chebyshev", "cityblock", "cosine", "euclidean", "sqeuclidean") for case in metric(name)),
    (lambda x: distance.cdist(x, x), POINTS),
    (lambda x: integrate.trapezoid(x, x[:, 0], axis=0) + integrate.trapezoid(x[0], dx=x[1, 1]), POINTS),
    (lambda x: integrate.cumulative_trapezoid(x, x**2, axis=0, initial=0), POINTS),
    (lambda x: integrate.cumulative_trapezoid(x, dx=0.1), POINTS),
    (lambda p: stats.entropy(p * np.array([1, 0, 1])) + stats.entropy(p, p[::-1] ** 2, base=2), POSITIVE),
    (lambda x: stats.zscore(x) + stats.zscore(x, axis=1, ddof=1), POINTS),
]


def differences(function, x, step=1e-6):
    moves = step * np.eye(x.size).reshape(x.size, *x.shape)
    return np.reshape([(function(x + move) - function(x - move)) / (2 * step) for move in moves], x.shape)


def weighted(function, x):
    shape = np.shape(function(x))
    weights = np.cos(np.arange(1, 1 + np.prod(shape))).reshape(shape)
    return lambda x: np.sum(function(x) * weights)


@pytest.mark.parametrize(
    ("function", "x", "backend"),
    [(*case, "numpy") for case in CASES]
    + [pytest.param(*case, "native", marks=pytest.mark.slow) for case in sample(CASES, 10)],
)
def test_the_slope_is_that_of_scipys_values(function, x, backend):
    loss = weighted(function, x)
    value, gradient = pirx.jit(pirx.value_and_grad(loss), backend=backend)(x)
    np.testing.assert_allclose(value, loss(x), rtol=1e-12, atol=1e-14)
    np.testing.assert_allclose(gradient, differences(loss, x), rtol=1e-5, atol=1e-7)


def test_each_formula_has_a_case():
    programs = (pirx.trace(function, x) for function, x in CASES)
    called = {op.attrs["function"] for program in programs for op in program.walk() if op.name == "call"}
    assert {name for name in WITH_GRADIENT if name.startswith("scipy.")} <= called


def likelihood(parameters):
    kernel = parameters[0] * np.exp(-distance.cdist(POINTS, POINTS, "sqeuclidean") / parameters[1]) + np.eye(4)
    factor = linalg.cho_factor(kernel)
    return SAMPLES @ linalg.cho_solve(factor, SAMPLES) / 2 + np.log(np.diag(factor[0])).sum()


def test_second_derivatives_and_batches_of_a_gaussian_process():
    x, gradient = POSITIVE[:2], pirx.jit(pirx.grad(likelihood), backend="numpy")
    want = [differences(lambda x, at=at: gradient(x)[at], x) for at in range(2)]
    np.testing.assert_allclose(pirx.jit(pirx.hessian(likelihood), backend="numpy")(x), want, rtol=1e-5)
    batched = pirx.jit(pirx.vmap(pirx.grad(likelihood)), backend="numpy")(np.stack([x, 2 * x]))
    np.testing.assert_allclose(batched, [gradient(x), gradient(2 * x)], rtol=1e-12)


def test_the_errors_stay_scipys():
    with pytest.raises(ValueError, match="must not contain infs or NaNs"):
        pirx.jit(pirx.grad(lambda a: linalg.cholesky(a).sum()), backend="numpy")(MATRIX * np.nan)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: linalg.solve(a, VECTOR, assume_a="diagonal"),
        lambda a: linalg.inv(np.stack([a, a])),
        lambda a: distance.cdist(a, a, "canberra"),
        lambda a: distance.euclidean(a[0], a[1], w=POSITIVE),
    ],
)
def test_arguments_that_a_formula_lacks_are_refused(function):
    with pytest.raises(TraceError, match="has no gradient"):
        pirx.grad(lambda a: np.sum(function(a)))(MATRIX)
