"""`numpy.fft` and `numpy.linalg`."""

import numpy as np
import pytest
import scipy.fft
import scipy.linalg

import pirx
from pirx.errors import UnsupportedError
from pirx.ir.types import as_pairs
from pirx.passes.calls import without_python
from tests.support.numerics import agrees, assert_same, normal, op_names
from tests.support.sampling import sample

TRANSFORMS = [name for name in np.fft.__all__ if not name.endswith(("freq", "shift"))]
NORMS = (None, "ortho", "forward")


def random_transform(seed):
    rng = np.random.default_rng(seed)
    name, shape = TRANSFORMS[seed % len(TRANSFORMS)], rng.integers(2, 8, 3).tolist()
    takes_reals = name.startswith(("rfft", "ihfft"))
    dtype = rng.choice(["float32", "float64", "int16", *["complex64", "complex128"] * (not takes_reals)])
    axes, lengths = rng.permutation(3)[:2].tolist(), rng.integers(2, 9, 2).tolist()
    options = {"n": lengths[0], "axis": axes[0] - 3} if name.endswith("t") else {"s": lengths, "axes": axes}
    options = {key: options[key] for key in list(options)[rng.integers(3) :]} | {"norm": NORMS[rng.integers(3)]}
    function = getattr((np.fft, scipy.fft)[rng.integers(2)], name)
    return lambda x: function(x, **options), (3 * normal(*shape, dtype="complex128")).real.astype(dtype) * (
        1 + 2j if "complex" in dtype else 1
    )


@pytest.mark.parametrize("seed", [*range(len(TRANSFORMS)), *sample(range(20, 300), 6)])
def test_a_transform_its_shape_and_its_portable_form(seed):
    function, x = random_transform(seed)
    program, want = pirx.trace(function, x), function(x)
    assert program.outputs[0].type.shape == want.shape
    assert_same(pirx.Session(program, "numpy").run(x), want)
    given, wanted = (as_pairs(array) if array.dtype.kind == "c" else array for array in (x, want))
    got = pirx.Session(without_python(program, "it"), "numpy").run(given)
    np.testing.assert_allclose(got, wanted, atol=abs(want).max() * np.finfo(want.dtype).eps * 30, strict=True)


def low_pass(signal, keep):
    bins = np.fft.rfft(signal)
    bins[keep:] = 0
    return np.fft.irfft(bins, len(signal))


def test_lengths_that_only_the_run_knows():
    agrees(low_pass, (normal(32), 5), (normal(21), 3))
    portable = without_python(pirx.trace(low_pass, pirx.Spec(["n"], "float64"), 3), "it")
    assert_same(pirx.Session(portable, "numpy").run(normal(21), 3), low_pass(normal(21), 3))
    with pytest.raises(ValueError, match="number of FFT data points"):
        pirx.jit(low_pass, backend="numpy")(normal(0), 1)


def hermitian(a):
    return a @ a.conj().mT + np.eye(a.shape[-1])


LINALG = {
    "eigh": lambda a: np.linalg.eigh(hermitian(a), "U"),
    "eigvalsh": lambda a: np.linalg.eigvalsh(hermitian(a)),
    "eig": lambda a: np.linalg.eig(a * 1j),
    "svd": lambda a: (np.linalg.svd(a[..., 1:]), np.linalg.svd(a[..., 1:], False).U, np.linalg.svdvals(a)),
    "qr": lambda a: (np.linalg.qr(a), np.linalg.qr(a, "raw")),
    "cholesky": lambda a: np.linalg.cholesky(hermitian(a), upper=True),
    "solve": lambda a: (np.linalg.solve(a, a.mT), np.linalg.inv(a), np.linalg.pinv(a), np.linalg.matrix_power(a, -2)),
    "det": lambda a: (np.linalg.det(a), np.linalg.slogdet(a), np.linalg.cond(a), np.linalg.matrix_rank(a)),
    "norm": lambda a: [np.linalg.norm(a, order, (-2, -1)) for order in (None, 1, 2, "nuc")],
}


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("name", LINALG)
def test_linalg_is_batched_and_has_numpys_signs(name, dtype):
    agrees(LINALG[name], (normal(2, 3, 3, dtype=dtype),), (normal(1, 9, 9, dtype=dtype),), backends=["numpy"])


def test_portable_eigenvectors():
    program = pirx.trace(lambda a: np.linalg.eigh(a), pirx.Spec(["n", "n"], "float64"))
    for a in (normal(5, 5), np.zeros((2, 2)), np.ones((3, 3))):
        values, vectors = pirx.Session(without_python(program, "it"), "numpy").run(a)
        assert_same(values, np.linalg.eigvalsh(a))
        assert_same(np.tril(vectors * values @ vectors.T), np.tril(a))
        assert_same(vectors.T @ vectors, np.eye(len(a)))


@pytest.mark.parametrize(
    ("decompose", "shape"),
    [
        (np.linalg.eigh, (3, 3)),
        (lambda a: np.linalg.eigh(a, "U"), (4, 4)),
        (np.linalg.svd, (3, 3)),
        (lambda a: np.linalg.svd(a, full_matrices=False), (4, 2)),
        (lambda a: np.linalg.svd(a, False), (2, 3)),
    ],
)
def test_vectors_have_gradients_with_numpys_signs(decompose, shape):
    def loss(a):
        return sum(np.sin(part + np.arange(part.size).reshape(part.shape)).sum() for part in decompose(a))

    a = normal(*shape)
    value, gradients = pirx.Session(pirx.grad(pirx.trace(loss, a), ["a"]), "numpy").run(a)
    nudges = 1e-6 * np.eye(a.size).reshape(-1, *shape)
    assert_same(value, loss(a))
    np.testing.assert_allclose(gradients["a"].ravel(), [(loss(a + d) - loss(a - d)) / 2e-6 for d in nudges], atol=1e-7)


def test_a_batch_of_decompositions_has_no_gradient():
    with pytest.raises(UnsupportedError, match=r"`numpy\.linalg\.eigh` has no gradient"):
        pirx.grad(pirx.trace(lambda a: np.linalg.eigh(a)[1].sum(), pirx.Spec([2, 2, 2])), ["a"])


MIXER = normal(3, 3)


def test_what_comes_from_outer_arrays_alone_is_a_constant_of_a_trace():
    def mixed(x):
        return x @ scipy.linalg.expm(MIXER) + abs(np.fft.fft(MIXER[0]))

    fast = pirx.jit(mixed, backend="numpy")
    fast(normal(3))
    for program in (pirx.trace(mixed, normal(3)), fast.program):
        assert "call" not in op_names(program)
        assert_same(pirx.Session(program, "numpy").run(normal(3)), mixed(normal(3)))
