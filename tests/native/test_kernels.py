"""The hand-written kernels, at ragged sizes and for each instruction set that this processor runs."""

import math

import numpy as np
import pytest

import pirx
from pirx.ops.tensor import apply
from pirx.runtime.introspection import compilation_stages
from tests.support.native import assert_agrees, build

ops = pirx.ops


def normal(*shape, dtype="float32"):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def spec(*shape, dtype="f32"):
    return f"{dtype}[{','.join(map(str, shape))}]"


@pytest.mark.parametrize(("short", "dtype"), [("f32", "float32"), ("f64", "float64")])
def test_products_of_any_size_and_either_layout(isa, short, dtype):
    def products(a, b, a_turned, b_turned):
        return (
            a @ b,
            a_turned.T @ b,
            a @ b_turned.T,
            a_turned.T @ b_turned.T,
            a[::-1, ::2] @ b[::2, ::-1],
            a.T @ a[:, 0],
        )

    program = build(products, *(spec(*shape, dtype=short) for shape in ("mk", "kn", "km", "nk")))
    sizes = [(1, 1, 1), (1, 9000, 1), (2, 70, 131), (131, 70, 3), (8, 0, 5), (0, 3, 4), (29, 300, 65), (400, 17, 47)]
    sizes += [(m, 33, n) for m in range(3, 18) for n in (7, 16, 40, 64)]
    arguments = [[normal(*shape, dtype=dtype) for shape in ((m, k), (k, n), (k, m), (n, k))] for m, k, n in sizes if k]
    assert_agrees(program, *arguments, threads=3)


def test_a_product_over_nothing_is_zero():
    program = build(lambda a, b, w: (a @ b, a[:, :0] @ w + 1), "f32[m,k]", "f32[k,n]", w=normal(0, 20))
    assert_agrees(program, [normal(7, 0), normal(0, 90)], [normal(1, 0), normal(0, 1)])


def test_batched_products_read_heads_where_they_lie(isa):
    def attention(q, k):
        q, k = (x.reshape(x.shape[0], x.shape[1], 3, 20).transpose(0, 2, 1, 3) for x in (q, k))
        return (ops.softmax(q @ k.transpose(0, 1, 3, 2) / 4) @ k).transpose(0, 2, 1, 3)

    arguments = [[normal(b, s, 60), normal(b, t, 60)] for b, s, t in [(1, 1, 9), (2, 37, 70), (3, 2, 1), (1, 5, 0)]]
    assert_agrees(build(attention, "f32[b,s,60]", "f32[b,t,60]"), *arguments, threads=2)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("depth", "columns"), [(3, 128), (40, 333), (1700, 450), (300, 1093)])
def test_a_row_alone_gives_the_bits_that_it_has_in_a_batch(isa, depth, columns, dtype):
    weights = {"w": normal(depth, columns, dtype=dtype), "b": normal(columns, dtype=dtype)}
    types = (spec("n", size, dtype=f"f{dtype[-2:]}") for size in (2 * depth, columns))
    program = build(lambda x, skip, w, b: np.tanh((x[:, ::2] @ w + b + skip) / 99), *types, **weights)
    x, skip = normal(41, 2 * depth, dtype=dtype), normal(41, columns, dtype=dtype)
    session = assert_agrees(program, [x, skip], [x[:1], skip[:1]], threads=2)
    np.testing.assert_array_equal(session.run(x[-1:], skip[-1:]), session.run(x, skip)[-1:])


@pytest.mark.parametrize(("depth", "columns"), [(5, 4), (900, 70), (64, 200)])
def test_packed_weights_with_each_epilogue(isa, depth, columns):
    def layers(x, skip, gain, w, b):
        products = (x @ (w * factor) for factor in (1, 2, 3, 4, 5))
        return (
            next(products) + b,
            np.clip(next(products) * b - b + skip, -1, 2),
            ops.gelu(next(products) + b) * gain,
            b - next(products),
            (y := next(products) / 3) * np.tanh(y) + y,
            y,
        )

    weights = {"w": normal(depth, columns) / math.sqrt(depth), "b": normal(columns)}
    program = build(layers, spec("n", depth), spec("n", columns), "f32[]", **weights)
    assert_agrees(
        program, *([normal(n, depth), normal(n, columns), np.float32(0.5)] for n in (0, 1, 11, 230)), threads=2
    )


CONVOLUTIONS = [  # channels, filters, and the arguments of `conv`
    (3, (10, 3, 7, 7), {"stride": 2, "padding": 3}),
    (1, (6, 1, 5, 5), {"padding": 2}),
    (30, (1, 30, 3, 3), {"padding": 1}),
    (2, (3, 2, 3, 2), {"dilation": (1, 2)}),
    (20, (70, 20, 1, 1), {}),
    (20, (24, 20, 3, 3), {"padding": 1}),
    (40, (72, 40, 3, 3), {}),
    (410, (370, 410, 3, 3), {"padding": 1}),
    (300, (17, 300, 3, 3), {"stride": 2, "padding": 1}),
    (12, (8, 3, 3, 3), {"groups": 4, "padding": 1}),
    *((21, (21, 1, k, k), {"groups": 21, "padding": k // 2, "stride": s}) for k in (3, 5, 7) for s in (1, 2)),
    (32, (32, 1, 2, 4), {"groups": 32, "dilation": 2, "stride": (1, 3), "padding": 2}),
]


@pytest.mark.parametrize(("channels", "filters", "options"), CONVOLUTIONS)
def test_convolutions_with_an_epilogue(isa, channels, filters, options):
    def layer(x, w, mean, variance):
        y = ops.batch_norm(ops.conv(x, w, mean, **options), mean, variance)
        z = ops.relu(ops.conv(x, -w, **options) + y)
        return z * np.clip(z - 1, 0, 6) / 6

    weights = {"w": normal(*filters) / 9, "mean": normal(filters[0]), "variance": abs(normal(filters[0])) + 1}
    program = build(layer, spec("n", channels, "h", "w"), **weights)
    images = [normal(n, channels, h, w) for n, h, w in [(1, 3, 3), (2, 13, 18), (0, 4, 4), (1, 41, 29), (1, 1, 1)]]
    damaged = images[1].copy()
    damaged[0, 0, 5, 5], damaged[1, -1, 0, 9] = np.nan, np.inf
    assert_agrees(program, *([image] for image in (*images, damaged)), threads=2)


@pytest.mark.parametrize(("window", "stride", "padding"), [(3, 1, 1), (5, 2, 2), (3, 2, 0), (1, 3, 2)])
def test_separable_blocks_run_band_by_band(isa, window, stride, padding):
    def blocks(x, wide, each, narrow):
        def middle(y):
            return ops.silu(ops.conv(y, each, stride=stride, padding=padding, groups=44))

        expanded = middle(ops.relu(ops.conv(x, wide)))
        projected = ops.conv(middle(expanded + 1), narrow)
        return expanded, projected, ops.conv(middle(ops.conv(x, -wide)), narrow) + expanded[:, :10]

    weights = {"wide": normal(44, 9, 1, 1), "each": normal(44, 1, window, window), "narrow": normal(10, 44, 1, 1)}
    program = build(blocks, "f32[n,9,h,w]", **weights)
    assert "px_separable" in compilation_stages(program)[1]
    assert_agrees(
        program, *([normal(n, 9, h, w)] for n, h, w in [(1, 9, 9), (3, 67, 45), (1, 7, 900), (0, 9, 9)]), threads=3
    )


def test_one_dimensional_depthwise_convolution():
    program = build(lambda x, w: ops.conv(x, w, groups=19, padding=2, stride=2), "f32[n,19,t]", w=normal(19, 1, 5))
    assert_agrees(program, [normal(2, 19, 33)])


@pytest.mark.parametrize(("batch", "channels", "side"), [(1, 64, 28), (1, 512, 7), (1, 400, 20), (7, 19, 4)])
def test_winograd_has_a_bound_and_an_off_switch(isa, batch, channels, side):
    x = normal(batch, channels, side, side)
    program = build(lambda x, w: ops.conv(x, w, padding=1), spec(*x.shape), w=normal(channels, channels, 3, 3))
    exact = ops.conv(x.astype(float), program.parameters["w"].astype(float), padding=1)

    def error():
        return abs(pirx.Session(program, "native").run(x) - exact).max() / abs(exact).max()

    assert "px_winograd" in compilation_stages(program)[1]
    assert error() < 2e-5
    with pirx.flags.guard(enable_winograd=False):
        assert "px_winograd" not in compilation_stages(program)[1]
        assert error() < 2e-6


@pytest.mark.parametrize("side", [8, 14])
def test_winograd_keeps_a_huge_input_to_its_own_results(isa, side):
    rng, weights = np.random.default_rng(side), normal(37, 21, 3, 3)
    weights[::2, :, 1] = 0  # so that some windows hold the input and ignore it
    program = build(lambda x, w: ops.conv(x, w, padding=1), spec(2, 21, side, side), w=weights)
    assert "px_winograd" in compilation_stages(program)[1]
    session = pirx.Session(program, "native", threads=2)
    for fill in (1e30, -9999, 1e6, 3e36):
        for background in (1, 1e-12, 0):
            x = normal(2, 21, side, side) * np.float32(background)
            x[tuple(rng.integers(x.shape))] = fill
            x[1, :, : rng.integers(side), -1] = fill
            exact, size = (ops.conv(f(x.astype(float)), f(weights.astype(float)), padding=1) for f in (np.array, abs))
            assert (abs(session.run(x) - exact) <= 1e-5 * size).all()


def filter_gradient(x, slopes, padding):
    """Of the filters of a convolution that took `x`, and whose result has the gradient `slopes`."""
    return ops.conv(x.transpose(1, 0, 2, 3), slopes.transpose(1, 0, 2, 3), padding=padding)


@pytest.mark.parametrize("padding", [0, 1, 2])
def test_winograd_gives_the_gradient_of_filters(isa, padding):
    def gradient(x, slopes):
        return filter_gradient(x, slopes[:, :, : x.shape[2] + 2 * padding - 2, : x.shape[3] + 2 * padding - 2], padding)

    specs = (pirx.Spec(["n", channels, side, side], "float32") for channels, side in ((19, 11), (70, 13)))
    program = pirx.trace(gradient, *specs)
    assert "px_winograd_gradient" in compilation_stages(program)[1]
    one, two = (pirx.Session(program, "native", threads=threads) for threads in (1, 2))
    for batch in (0, 1, 23):
        x, slopes = abs(normal(batch, 19, 11, 11)), normal(batch, 70, 13, 13)
        exact, got = gradient(x.astype(float), slopes.astype(float)), one.run(x, slopes)
        assert abs(got - exact).max() <= 2e-5 * abs(exact).max()
        np.testing.assert_array_equal(two.run(x, slopes), got)


def test_winograd_keeps_a_masked_value_out_of_the_gradient_of_filters(isa):
    program = build(lambda x, slopes: filter_gradient(x, slopes, 1), spec(8, 17, 9, 10), spec(8, 21, 9, 10))
    assert "px_winograd_gradient" in compilation_stages(program)[1]
    session, rng = pirx.Session(program, "native"), np.random.default_rng(0)
    for fill in (1e30, -9999999, 3e36, np.inf, np.nan):
        for reach in (0, 1):  # with 0, it has a part in some taps
            pair = [normal(8, 17, 9, 10), normal(8, 21, 9, 10)]
            for huge, masked in (pair, [array.copy() for array in pair][::-1]):
                image, i, j = rng.integers(1, 8, 3)
                huge[image, 3, i, j], masked[image, :, i - 1 : i + 1 + reach, j - 1 : j + 2] = fill, 0
                given = sorted((huge, masked), key=lambda array: array.shape)
                with np.errstate(invalid="ignore"):
                    exact, size = (filter_gradient(*(f(a.astype(float)) for a in given), 1) for f in (np.array, abs))
                got, is_finite = session.run(*given), np.isfinite(exact)
                assert (abs(got[is_finite] - exact[is_finite]) <= 1e-5 * size[is_finite]).all()
                np.testing.assert_array_equal(got[~is_finite], exact[~is_finite])


def test_winograd_keeps_a_bad_weight_to_its_own_results(isa):
    weights = normal(37, 21, 3, 3)
    weights[3, 20, 0, 0], weights[36, 0, 1, 2], weights[17, 4] = np.nan, np.inf, 1e37
    for side in (9, 14):
        program = build(lambda x, w: ops.conv(x, w), spec(1, 21, side, side), w=weights)
        assert "px_winograd" in compilation_stages(program)[1]
        assert_agrees(program, [abs(normal(1, 21, side, side))])


@pytest.mark.parametrize("shape", [(40, 50, 60), ("a", "b", "c")])
def test_large_paddings_fill_each_border(shape):
    def paddings(x, fill, amount):
        widths = [((0, 0), (2, 0), (0, 3)), ((1, 2), (3, 4), (5, 6)), ((0, 0), (amount, 1), (2, amount))]
        return [np.pad(y, each, constant_values=fill) for y in (x, x.transpose(2, 0, 1)) for each in widths]

    sizes = [(40, 50, 60), *[(3, 0, 2), (1, 2, 3)] * isinstance(shape[0], str)]
    arguments = [[normal(*size), np.float32(7 + amount), np.int64(amount)] for size in sizes for amount in (4, 0)]
    assert_agrees(build(paddings, spec(*shape), "f32[]", "i64[]"), *arguments, threads=2)


def test_reductions_along_every_set_of_axes(isa):
    def reductions(x):
        sources = (x, (x * 2).transpose(2, 0, 1))
        return [f(y, axes) for y in sources for f in (np.sum, np.max) for axes in (0, 1, 2, (0, 2), None)]

    images = [normal(1, 1, 1), normal(3, 700, 5), normal(2, 3, 1100), normal(40, 30, 70)]
    images[1][1, 600, 2] = np.nan
    assert_agrees(build(reductions, "f32[a,b,c]"), *([image] for image in images), threads=2)


def test_positions_of_extremes_and_large_transposes(isa):
    def positions(x):
        found = [f(y, axis) for y in (x, x.astype(float), -x) for f in (np.argmax, np.argmin) for axis in (0, 1, None)]
        return *found, x.T + 1

    ties, damaged = np.round(normal(70, 700)), normal(600, 300)
    damaged[[5, 5, 599, 77], [299, 130, 0, 130]] = np.nan
    assert_agrees(build(positions, "f32[n,m]"), [ties], [damaged], [normal(1, 3)], threads=2)


def test_long_sums_stay_accurate():
    program = build(lambda x: (x.sum(), (x * 2).sum(), x.sum(0)[0], x[:, 0] @ x[:, 1]), "f32[n,2]")
    count, tenth = 5_000_000, float(np.float32(0.1))
    sums = pirx.Session(program, "native").run(np.full((count, 2), tenth, np.float32))
    np.testing.assert_allclose(sums, np.array([2, 4, 1, tenth]) * count * tenth, rtol=1e-6)


@pytest.mark.parametrize("short", ["f32", "f64", "i8", "u64", "f16"])
def test_long_sorts_are_stable(short):
    program = build(lambda x: (apply("sort", x, axis=0), apply("argsort", x, axis=0)), f"{short}[n,2]")
    dtype = program.inputs[0].type.dtype
    arrays = [np.round(normal(n, 2) * 9).astype(int).astype(dtype) for n in (100, 3000)]
    if dtype.kind == "f":
        arrays[1][::7], arrays[1][::11] = np.nan, -0.0
    assert_agrees(program, *([array] for array in arrays))


FLOAT32_BOUNDS = {"exp": 1.5, "log": 1.5, "tanh": 2, "erf": 2, "sin": 2, "cos": 2}
FLOAT32_BOUNDS |= dict.fromkeys(["log2", "log10", "log1p", "exp2", "expm1", "sinh", "cosh"], 0.51)


@pytest.mark.parametrize(("name", "ulps"), FLOAT32_BOUNDS.items())
def test_float32_functions_are_within_their_bounds(isa, name, ulps):
    from scipy.special import erf

    x = np.arange(0, 2**32, 2477 if ulps > 1 else 19_997, dtype=np.uint64).astype(np.uint32).view(np.float32)
    x = np.append(x, np.float32([np.inf, -np.inf, -0.0, -1, 1]))
    actual = pirx.Session(build(lambda x: apply(name, x), "f32[n]"), "native").run(x)
    with np.errstate(all="ignore"):
        exact = getattr(np, name, erf)(x.astype(float))
        rounded = exact.astype(np.float32)
    is_finite = np.isfinite(rounded)
    np.testing.assert_array_equal(actual[~is_finite], rounded[~is_finite])
    assert (abs(actual[is_finite] - exact[is_finite]) / np.spacing(abs(rounded[is_finite]))).max() <= ulps


def test_sines_keep_their_digits_near_a_zero_and_in_any_layout(isa):
    x = np.float32(np.arange(-700_000, 700_000).reshape(-1, 50) * (np.pi / 2))
    session = pirx.Session(build(lambda x: (np.sin(x.T[::-1]), np.cos(x * 1)), "f32[n,m]"), "native", threads=2)
    for actual, exact in zip(session.run(x), (np.sin(x.T[::-1], dtype=float), np.cos(x, dtype=float)), strict=True):
        assert (abs(actual - exact) / np.spacing(abs(np.float32(exact)))).max() <= 2
    assert np.signbit(session.run(np.float32([[-0.0, 0.0]]))[0]).tolist() == [[False], [True]]


@pytest.mark.skipif(np.finfo(np.longdouble).nmant <= 52, reason="needs a wider float to compare with")
@pytest.mark.parametrize(("name", "ulps"), [("exp", 1.5), ("log", 1.5), ("tanh", 3), ("sin", 1), ("cos", 1)])
def test_float64_functions_are_within_their_bounds(isa, name, ulps):
    rng = np.random.default_rng(0)
    spread = [rng.uniform(-reach, reach, 200_000) for reach in (2, 25, 750)]
    spread.append(np.arange(0, 700_000, 3) * (np.pi / 2))  # where a sine or a cosine nearly vanishes
    x = np.concatenate([*spread, rng.integers(0, 2**64, 200_000, np.uint64).view(float), [0, -0.0, np.inf, -np.inf]])
    actual = pirx.Session(build(lambda x: apply(name, x), "f64[n]"), "native").run(x)
    with np.errstate(all="ignore"):
        exact = getattr(np, name)(x.astype(np.longdouble))
        rounded = exact.astype(float)
    is_finite = np.isfinite(rounded)
    np.testing.assert_array_equal(actual[~is_finite], rounded[~is_finite])
    assert (abs(actual[is_finite] - exact[is_finite]) / np.spacing(abs(rounded[is_finite]))).max() <= ulps


def test_float16_conversions_match_numpy_everywhere():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        ties = (halves[:-1].astype(float) + halves[1:].astype(float)) / 2
        doubles = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), [65519.9, 65520, 1e300]])
        expected = halves.astype("float32"), doubles.astype("float16")
    program = build(lambda h, d: (h.astype("float32"), d.astype("float16")), "f16[n]", "f64[m]")
    np.testing.assert_equal(pirx.Session(program, "native").run(halves, doubles), expected)
