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


def half_products():
    """The last output is every float16 there is, for a row of ones."""
    rng = np.random.default_rng(0)
    weights = {f"w{columns}": rng.normal(size=(300, columns)).astype("f2") for columns in (5, 64, 211)}
    every = np.arange(2**16, dtype="u2").view("f2")[None]

    def products(x, ones, *weights):
        return *(np.maximum(x @ w.astype("f4") + 1, 0) for w in weights[:-1]), ones @ weights[-1].astype("f4")

    program = build(products, "f32[rows,300]", "f32[1,1]", **weights, every=every)
    return program, [[rng.normal(size=(n, 300)).astype("f4"), np.ones((1, 1), "f4")] for n in (1, 0, 2, 150)]
