"""Programs that try the kernels for narrow weights at ragged sizes, each with sets of arguments."""

import numpy as np

import pirx
from tests.support.native import build


def codes(dtype, *shape):
    """Half of them are at the ends of their range, where a careless kernel saturates."""
    rng, limits = np.random.default_rng([ord(dtype[0]), *shape]), np.iinfo(dtype)
    plain = rng.integers(limits.min, limits.max, shape, endpoint=True)
    return np.where(rng.random(shape) < 0.5, rng.choice([limits.min, limits.max], shape), plain).astype(dtype)


def integer_products():
    matrices = {
        f"w{columns}": codes(dtype, depth, columns)
        for dtype, depth, columns in [("i1", 1, 1), ("u1", 7, 19), ("i1", 64, 40), ("u1", 301, 135)]
    }
    others = {"zeros": codes("u1", 135), "wide": codes("i1", 21, 3, 3, 2), "deep": codes("u1", 9, 3, 2, 1, 2)}

    def products(x, signed, zero, image, *weights):
        *plain, last, zeros, wide, deep = (each.astype("i4") for each in weights)
        centred, pixels = x.astype("i4") - zero.astype("i4"), image.astype("f8") - zero.astype("f8")
        volume = image.reshape(-1, 3, 2, 3, 11).astype("f8")
        return (
            *(signed[:, : w.shape[0]].astype("i4") @ w for w in plain),
            centred @ (last - zeros),
            centred @ last,
            (x.astype("i4") - x[:, :1].astype("i4")) @ (last - zeros),
            x.T.copy().T[None, ::-1, ::-1].astype("i4") @ last,
            pirx.ops.conv(pixels, wide.astype("f8"), padding=(2, 1), stride=(1, 2)).astype("i4"),
            pirx.ops.conv(pixels, wide.astype("f8"), dilation=2).astype("i4"),
            pirx.ops.conv(volume, deep.astype("f8"), padding=1).astype("i4"),
        )

    program = build(products, "u8[n,301]", "i8[n,64]", "u8[]", "u8[b,3,6,11]", **matrices, **others)
    sizes = [(9, 2, 128), (0, 0, 0), (1, 1, 255), (2, 3, 0), (157, 5, 77)]
    return program, [
        [codes("u1", n, 301), codes("i1", n, 64), np.uint8(zero), codes("u1", b, 3, 6, 11)] for n, b, zero in sizes
    ]


def depthwise_products():
    """Each window and stride, with signed and unsigned codes, and with and without zero points."""
    taps = {f"taps{window}": codes(dtype, 83, 1, window, window) for window, dtype in ((3, "i1"), (5, "u1"), (7, "i1"))}

    def products(image, signed, zero, zeros, *weights):
        pixels, zeros = image.astype("f8") - zero.astype("f8"), zeros.astype("f8")
        small, middle, large = (each.astype("f8") for each in weights)
        return [
            pirx.ops.conv(x, w, groups=83, **options).astype("i4")
            for x, w, options in [
                (pixels, small, {"padding": 1}),
                (signed.astype("f8") - 7, small, {"padding": (3, 4), "stride": (3, 2), "dilation": (2, 1)}),
                (pixels, middle - zeros, {"padding": 2}),
                (signed.astype("f8"), middle, {"padding": (2, 3), "stride": 2}),
                (pixels, large, {"padding": 3}),
                (pixels, large - 5, {"padding": 3, "stride": 2}),
            ]
        ]

    program = build(
        products, "u8[images,83,h,w]", "i8[images,83,h,w]", "u8[]", tap_zeros=codes("u1", 83, 1, 1, 1), **taps
    )
    sizes = [((2, 83, 9, 7), 128), ((0, 83, 4, 4), 0), ((1, 83, 1, 1), 255), ((1, 83, 3, 67), 0), ((3, 83, 11, 13), 77)]
    return program, [[codes("u1", *shape), codes("i1", *shape), np.uint8(zero)] for shape, zero in sizes]


def rounded(x, step, zero, dtype, low=None, high=None):
    limits = np.iinfo(dtype)
    steps = np.rint(x if step is None else x / step) + zero
    return np.clip(steps, limits.min if low is None else low, limits.max if high is None else high).astype(dtype)


def finished_products():
    """Every part of an epilogue, after each kernel. Scales are powers of two, so results are exact and ties abound."""
    rng = np.random.default_rng(0)
    weights = {"w": codes("i1", 20, 83), "filters": codes("i1", 83, 8, 3, 3), "taps": codes("i1", 83, 1, 3, 3)}
    weights |= {"scale": (2.0 ** rng.integers(-11, -7, 83) * rng.choice([-1, 1], 83)).astype("f4")}
    weights |= {"shift": rng.integers(-40, 40, 83).astype("f4"), "bias": rng.integers(-9999, 9999, 83).astype("i4")}

    def products(x, image, step, zero, w, filters, taps, scale, shift, bias):
        zero, by_channel = zero.astype("f4"), (slice(None), None, None)
        # Each ending has a product of its own, since one with several users is left as it is.
        rows = [(x.astype("i4") - at) @ w.astype("i4") for at in range(5)]
        images = [
            pirx.ops.conv(part.astype("f8") - at, w.astype("f8"), padding=1, groups=groups).astype("i4")
            for part, w, groups in ((image[:, :8], filters, 1), (image, taps, 83))
            for at in range(2)
        ]
        floats = [sums.astype("f4") * scale[by_channel] + shift[by_channel] for sums in images]
        swished = rows[3].astype("f4") * scale
        return (
            rounded((rows[0] + bias).astype("f4") * scale, None, zero, "u1"),
            rounded(np.clip(rows[1].astype("f4") * scale + shift, -30, 90), step, -3, "i1"),
            rows[2].astype("f4") * (scale * step) + shift + x[:, :1].astype("f4").repeat(83, 1).copy(),
            rounded(swished * np.clip(swished, 0, 1), step, 9, "u1", 5, 200),
            np.minimum(np.maximum(rows[4].astype("f4") * scale, 7), -7),
            *(rounded(np.maximum(each + image.astype("f4"), 0), step, zero, "u1") for each in floats[::2]),
            *(abs(np.minimum(each, 6)) for each in floats[1::2]),
        )

    program = build(products, "u8[m,20]", "u8[k,83,5,6]", "f32[]", "u8[]", **weights)
    sizes = [(9, 2, 2, 128), (0, 0, 1, 0), (1, 1, -0.5, 255), (2, 3, 2**-20, 0), (157, 1, 0.25, 77)]
    return program, [
        [codes("u1", n, 20), codes("u1", b, 83, 5, 6), np.float32(step), np.uint8(zero)] for n, b, step, zero in sizes
    ]


BYTE_PRODUCTS = integer_products, depthwise_products, finished_products


def half_products():
    """The last output is every float16 there is, for a row of ones."""
    rng = np.random.default_rng(0)
    weights = {f"w{columns}": rng.normal(size=(300, columns)).astype("f2") for columns in (5, 64, 211)}
    every = np.arange(2**16, dtype="u2").view("f2")[None]

    def products(x, ones, *weights):
        return *(np.maximum(x @ w.astype("f4") + 1, 0) for w in weights[:-1]), ones @ weights[-1].astype("f4")

    program = build(products, "f32[rows,300]", "f32[1,1]", **weights, every=every)
    return program, [[rng.normal(size=(n, 300)).astype("f4"), np.ones((1, 1), "f4")] for n in (1, 0, 2, 150)]
