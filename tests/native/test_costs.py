"""Small reads and writes cost their own size, and NumPy's own code takes over where it wins."""

import collections
import resource
import time

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

import pirx
from pirx.native.codegen.translation import translate
from pirx.native.target import host_target
from pirx.ops.library import PORTABLE
from pirx.passes.rebuild import rebuild
from tests.support import view_writes
from tests.support.native import assert_agrees, build
from tests.support.numerics import agrees, assert_same, normal, op_names
from tests.support.samples import random_array
from tests.support.sampling import sample


def through_a_slice(x):
    a = x.copy()
    tail = a[:0:-1]
    for i in range(len(tail)):
        tail[-1 - i] = a[i] / 2 + 1
        tail[i : i + 2] *= 0.5
    return a


def through_a_transpose(x):
    y = np.zeros((2, len(x), 3))
    for i in range(len(x)):
        np.moveaxis(y, 0, 2)[i] = x[i]
        y.T[0, i] += 1
    return y


def one_of_two_buffers(x):
    buffers = [x.copy(), x.copy()]
    for i in range(1, len(x)):
        buffers[i % 2][i] = buffers[(i + 1) % 2][i - 1]
        buffers[i % 2][i - 1 : i + 1] = buffers[i % 2][i - 1 : i + 1][::-1]
    return buffers[0], buffers[1]


def a_chosen_array(x):
    a, b, total = x + 1, x[1:] * 2, np.float64(0)
    for i in range(len(b)):
        chosen = a if x[i] > 0 else b
        total += chosen[i] * len(chosen)
    return total


def consumed_by_slicing(x):
    total, rows = np.float64(0), np.stack([x, -x], 1)
    while len(x) > 2:
        total += x[0] * rows[-1, 1]
        x, rows = x[1 + (x[0] > 0) :], rows[:-1]
    return total, x, rows[:3]


def oldest_first(x):
    recent, total = collections.OrderedDict(), 0.0
    for key in x:
        recent[float(key) * (1e25 if key > 0 else 1e-25)] = 1
        if len(recent) > len(x) // 2:
            total += recent.popitem(last=key > 2)[0]
    while len(recent) > 1:
        total += recent.popitem()[0]
    return total, len(recent)


LOOPS = [through_a_slice, through_a_transpose, one_of_two_buffers, a_chosen_array, consumed_by_slicing, oldest_first]


@pytest.mark.parametrize(
    "function", [f if at < 3 else pytest.param(f, marks=pytest.mark.slow) for at, f in enumerate(LOOPS)]
)
def test_a_turn_does_not_cost_the_whole_array(function):
    fast = pirx.jit(function, backend="native")
    for size in (0, 1, 2, 23):
        assert_same(fast(normal(size)), function(normal(size)))
    x, start = normal(300_000), time.process_time()
    fast(x)
    assert time.process_time() - start < 2  # copying on each turn would take over a minute


@pytest.mark.slow
@pytest.mark.parametrize("seed", sample(range(200), 12))
def test_random_writes_through_views(seed):
    verdict, details = view_writes.judge(seed)
    assert verdict == "right", details


def written_through(x, start, step, at, rows):
    a = x.copy()
    view = a[start::step]
    view[at] = -1
    view[rows, 0] = np.arange(len(rows))
    view[at:, ::-1] += a[0]
    return a


def test_a_write_through_a_slice_keeps_its_own_bounds():
    rng, whole = np.random.default_rng(0), pirx.Spec([], "int64")
    program = pirx.trace(
        written_through, pirx.Spec(["n", 2], "float64"), whole, whole, whole, pirx.Spec(["k"], "int64")
    )
    cases = [
        (
            normal(7, 2),
            *rng.integers(-3, 4, 1),
            rng.choice([-2, -1, 1, 2]),
            *rng.integers(-3, 3, 1),
            rng.integers(-2, 2, 3),
        )
        for _ in range(60)
    ]
    assert_agrees(program, *cases)


def test_an_item_that_is_still_read_is_not_changed_in_place():
    def swapped(x):
        rows, total = [x.copy(), x * 2], x * 0
        for i in range(len(x)):
            old, snapshot = rows[i % 2].copy(), [row.copy() for row in rows]
            rows[i % 2][i] = 7
            total += old + snapshot[i % 2]
        return total, rows[0]

    agrees(swapped, (normal(5),), backends=["native"])


def test_windows_are_views_with_checked_ends():
    def windows(x, hop):
        return sliding_window_view(x, (2, 3))[::hop].sum((2, 3)), x[np.arange(len(x) - 1) * 2 + 1], x[0, np.arange(4)]

    program = pirx.trace(windows, pirx.Spec(["n", "m"], "float64"), 1)
    assert_agrees(
        program, *((normal(n, m), hop) for n, m, hop in [(2, 4, 1), (2, 9, 2), (5, 4, 1), (2, 3, 1), (1, 4, 1)])
    )


@pytest.mark.parametrize("finish", [np.asarray, np.copy])
def test_windows_need_no_table_of_positions(finish):
    frames = pirx.jit(lambda x: finish(sliding_window_view(x, 10**5)[:: 10**6, -1]), backend="native")
    x = normal(3 * 10**6)
    assert_same(frames(x), x[10**5 - 1 :: 10**6])  # the table would take terabytes


def test_an_unused_sum_of_positions_faults_only_past_the_end():
    def unused(x, y):
        x[np.arange(len(x) - 1)[:, None] + np.arange(2)]
        x[np.arange(len(y))[:, None] + np.arange(2)]

    jitted = pirx.jit(unused, backend="native")
    assert jitted(normal(4), normal(3)) is None
    with pytest.raises(IndexError, match="4"):
        jitted(normal(4), normal(4))


@pytest.mark.slow
def test_a_traced_convolution_needs_no_table():
    vector = pirx.Spec([None], "float64")
    session = pirx.Session(pirx.trace(lambda x, taps: np.convolve(x, taps, "same"), vector, vector), "native")
    x, taps = normal(100_000), normal(1000)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    assert_same(session.run(x, taps), np.convolve(x, taps, "same"))
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 100_000  # kB; a table would take 800 MB


def parts(a, b, at):
    a[at, ::-1] = a[0] + 1
    a[:, [1, 0, 1]] = [1, 2, 3]
    a[2:1] = 0
    b[at::-1] = 5
    return a[0].sum()


def test_only_the_written_parts_of_an_argument_are_stored():
    agrees(parts, (normal(3, 2), normal(4), -1), (normal(2, 5)[:, ::2], normal(1), 0))
    fast, (a, b) = pirx.jit(parts, backend="numpy"), (normal(3, 2), normal(4))
    with pytest.raises(IndexError):
        fast(a, b, 3)
    assert_same((a, b), (normal(3, 2), normal(4)))


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_numpys_loops_take_any_layout_and_packages_do_without(dtype):
    def several(x, y, p):
        return np.tan(x.T), np.arctan2(x[::-1, 0], y), abs(x) ** p, y**-1.5, np.arcsinh(x + y[:, None]), 2**y

    program, rng = build(several, f"{dtype}[n,m]", f"{dtype}[n]", f"{dtype}[]"), np.random.default_rng(0)
    kind = program.inputs[0].type.dtype
    sizes = [(0, 3), (1, 1), (37, 5), (300, 200)]
    assert_agrees(
        program, *((random_array(rng, kind, s), random_array(rng, kind, s[0]), kind.type(0.5)) for s in sizes)
    )
    assert translate(rebuild(program), host_target(), in_python=True).numpy_loops
    assert not translate(rebuild(program), host_target()).numpy_loops


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_vector_times_a_matrix_as_it_lies(dtype):
    fast = pirx.jit(lambda x, a, shift: np.maximum(x[::2] @ a[:, 1:] + shift, 0), backend="native")
    for depth, columns in [(0, 200), (1, 128), (13, 257), (700, 2051)]:
        x, a = normal(2 * depth, dtype=dtype), normal(depth, columns + 1, dtype=dtype)
        want = np.maximum(x[::2].astype(float) @ a[:, 1:] + 0.5, 0).astype(dtype)
        np.testing.assert_allclose(fast(x, a, 0.5), want, atol=1000 * np.finfo(dtype).eps, strict=True)


def test_einsum_multiplies_first_what_shares_an_axis():
    program = pirx.trace(lambda a, b, c: np.einsum("ij,kl,jl->ik", a, b, c), *[pirx.Spec([9, 9])] * 3)
    assert max(value.type.size for value in program.global_block().values()) == 81


def sorted_in_place(a):
    a.sort(0)
    return a.ravel()[a.ravel().argpartition(1)[1]]


SHORTCUTS = {
    "inv solve": lambda a: (np.linalg.inv(a), np.linalg.solve(a, a[0])),
    "cholesky det slogdet": lambda a: (np.linalg.cholesky(a @ a.T), np.linalg.det(a), np.linalg.slogdet(a)),
    "qr eigvalsh": lambda a: (np.linalg.qr(a), np.linalg.eigvalsh(a, "U")),
    "svd svdvals matrix_rank": lambda a: (
        np.linalg.svd(a, compute_uv=False),
        np.linalg.svdvals(a),
        np.linalg.matrix_rank(a),
    ),
    "pinv lstsq polyfit": lambda a: (np.linalg.pinv(a), np.linalg.lstsq(a[:, 1:], a[0]), np.polyfit(a[0], a[1], 1)),
    "matrix_power norm matrix_norm": lambda a: (
        np.linalg.matrix_power(a, -2),
        np.linalg.norm(a, 2),
        np.linalg.matrix_norm(a, ord="nuc"),
    ),
    "sort partition interp": lambda a: (np.partition(a, 1)[:, 1], np.interp(a, np.sort(a[0]), a[1], right=9)),
    "argpartition": sorted_in_place,
    "median nanmedian": lambda a: (np.median(a, 0), np.nanmedian(a, keepdims=True)),
    "quantile nanquantile": lambda a: (np.quantile(a, [0.1, 0.5], 1), np.nanquantile(a, 0.3)),
    "percentile nanpercentile": lambda a: (np.percentile(a, 10), np.nanpercentile(a, (5, 50), method="lower")),
    "unique isin": lambda a: (np.unique(a.round(), True, True), np.isin(a.astype(int), a.astype(int)[0])),
    "histogram": lambda a: (np.histogram(a, len(a)), np.histogram(a, [-1, 0, 0.5, 9])),
    "setdiff1d vander": lambda a: (np.setdiff1d(a.round(), a[0].round()), np.vander(a.ravel(), 3)),
    "repeat packbits": lambda a: (np.repeat(a, a[0] > 0, 1), np.packbits(a > 0, 0)),
    "insert": lambda a: (np.insert(a, [0, -1], 7, 1), np.insert(a, 1, a[0], 0)),
    "erfc ndtr": lambda a: (special.erfc(a), special.ndtr(a[0, 0])),
    "cov corrcoef": lambda a: (np.cov(a, ddof=0), np.corrcoef(a[0], a[1])),
    "bincount nanmax nanmin": lambda a: (np.bincount(np.ravel(a > 0), minlength=3), np.nanmax(a), np.nanmin(a, 0)),
    "convolve correlate": lambda a: (np.convolve(a.ravel(), a[0], "same"), np.correlate(a[0], a.ravel())),
    "delete": lambda a: (np.delete(a, [0, -1], 1), np.delete(a, slice(1, None, 2)), np.delete(a, len(a))),
}


def test_every_shortcut_has_a_case():
    wanted = {name.rpartition(".")[2] for name, form in PORTABLE.items() if form.is_quicker}
    assert {name for names in SHORTCUTS for name in names.split()} == wanted


def check_shortcut(names, backend):
    function = SHORTCUTS[names]
    agrees(function, *((normal(size, size) + 3 * size * np.eye(size),) for size in (3, 130)), backends=[backend])


@pytest.mark.parametrize("names", SHORTCUTS)
def test_a_call_has_the_types_of_the_composite_that_it_stands_for(names):
    check_shortcut(names, "numpy")


@pytest.mark.slow
@pytest.mark.parametrize("names", sample(SHORTCUTS, 4))
def test_either_side_of_a_shortcut_gives_numpys_result(names):
    check_shortcut(names, "native")


def test_a_singular_matrix_of_any_size_raises_numpys_error():
    fast = pirx.jit(lambda a: np.linalg.inv(a), backend="native")
    for size in (2, 20):
        with pytest.raises(np.linalg.LinAlgError, match="Singular matrix"):
            fast(np.zeros((size, size)))


def test_a_common_norm_is_no_call():
    fast = pirx.jit(lambda a: np.linalg.norm(a) + np.linalg.norm(a[0], 2), backend="numpy")
    fast(normal(9, 9))
    assert "call" not in op_names(fast.latest()[0].program)
