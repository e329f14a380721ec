"""Families of the standard's layers: windows, norms, resampling, recurrence, signals, detection and quantization."""

import numpy as np

from tests.differential.onnx_draft import FLOATS, family

HALVES = ("float32", "float32", "float32", "float16")


def sliding(d, rank, dilates=True):
    window, auto_pad = d.ints(rank, 1, 3), d.one(None, None, None, "VALID", "SAME_UPPER", "SAME_LOWER")
    pads = None if auto_pad else d.maybe([d.randrange(size) for size in window * 2])
    dilations = d.maybe(d.ints(rank, 1, 2)) if dilates else None
    return {
        "kernel_shape": window,
        "strides": d.maybe(d.ints(rank, 1, 3)),
        "pads": pads,
        "auto_pad": auto_pad,
        "dilations": dilations,
    }


def pooling(d, rank, dilates=True):
    attrs = sliding(d, rank, dilates)
    if "SAME" in (attrs["auto_pad"] or ""):
        d.explain(2 in (attrs["dilations"] or ()), "SAME pooling with dilations")
        d.explain(_skips(attrs), "SAME padding with a stride above the window")
    return attrs


def _skips(attrs):
    return any(stride > size for stride, size in zip(attrs["strides"] or (), attrs["kernel_shape"], strict=False))


def image(d, channels, rank, dtype="float32", least=1, **how):
    return d.data([d.randint(1, 2), channels, *d.ints(rank, least, 7)], dtype, **how)


@family
def conv(d):
    rank, group, dtype = d.randint(1, 3), d.randint(1, 2), d.choice(HALVES)
    attrs = sliding(d, rank)
    w = d.values([2 * group, 3, *attrs["kernel_shape"]], dtype, -1, 1)
    return d.node(
        "Conv", image(d, 3 * group, rank, dtype), w, d.maybe(d.values([2 * group], dtype)), group=group, **attrs
    )


@family
def conv_transpose(d):
    rank, group = d.randint(1, 2), d.randint(1, 2)
    attrs, x = sliding(d, rank), image(d, 2 * group, rank)
    strides = attrs["strides"] or [1] * rank
    attrs["output_padding"] = d.maybe([d.randrange(stride) for stride in strides])
    if not attrs["pads"] and d.chance(0.3):
        attrs["output_shape"] = [
            size * stride + d.randint(-1, 1) for size, stride in zip(x.array.shape[2:], strides, strict=True)
        ]
    d.explain("SAME" in (attrs["auto_pad"] or "") and _skips(attrs), "SAME padding with a stride above the window")
    w = d.values([2 * group, 3, *attrs["kernel_shape"]])
    return d.node("ConvTranspose", x, w, d.maybe(d.values([3 * group])), group=group, **attrs)


@family
def max_pool(d):
    d.since(12)
    rank, outputs = d.randint(1, 3), d.randint(1, 2)
    x, order = image(d, 2, rank, d.one(*FLOATS, "int8")), d.maybe(1) if outputs == 2 else None
    return d.node("MaxPool", x, outputs=outputs, ceil_mode=d.maybe(1), storage_order=order, **pooling(d, rank))


@family
def average_pool(d):
    d.since(10)
    rank = d.randint(1, 3)
    attrs = pooling(d, rank, d.opset >= 19)
    return d.node(
        "AveragePool", image(d, 2, rank, d.choice(HALVES)), ceil_mode=d.maybe(1), count_include_pad=d.maybe(1), **attrs
    )


@family
def other_pools(d):
    d.since(18)
    rank, kind = d.randint(1, 2), d.one("LpPool", "LpPool", "GlobalLpPool", "GlobalMaxPool", "GlobalAveragePool")
    attrs = pooling(d, rank) | {"ceil_mode": d.maybe(1)} if kind == "LpPool" else {}
    return d.node(kind, image(d, 2, rank, d.choice(HALVES)), p=d.one(None, 1, 3) if "Lp" in kind else None, **attrs)


@family
def softmax(d):
    kind = d.one("Softmax", "LogSoftmax", "Hardmax")
    x = d.data(d.shape(1), "float32" if kind == "Hardmax" else d.choice(FLOATS), high=d.one(3, 200))
    return d.node(kind, x, axis=d.maybe(d.axis(x.array.ndim)))


@family
def normalization(d):
    d.since(d.one(9, 17, 21, 23))
    dtype, epsilon = d.choice(FLOATS), d.maybe(0.01)
    x, axis = image(d, 4, 2, dtype, least=2, smooth=True, high=d.one(3, 300)), d.axis(4)
    vectors, tail = [d.values([4], dtype, 0.5) for _ in range(4)], d.values(x.array.shape[axis:], dtype)
    d.tolerance = 1e-3
    return d.one(
        lambda: d.node("BatchNormalization", x, *vectors, epsilon=epsilon),
        lambda: d.node("InstanceNormalization", x, *vectors[:2], epsilon=epsilon),
        lambda: d.node("GroupNormalization", x, *vectors[:2], epsilon=epsilon, num_groups=d.one(1, 2, 4)),
        lambda: d.node("LayerNormalization", x, tail, d.maybe(tail), outputs=d.one(1, 3), epsilon=epsilon, axis=axis),
        lambda: d.node("RMSNormalization", x, tail, epsilon=epsilon, axis=axis),
        lambda: d.node("LpNormalization", x, axis=axis, p=d.one(1, 2)),
        lambda: d.node("MeanVarianceNormalization", image(d, 2, 2, least=3, smooth=True)),
        lambda: d.node("LRN", x, size=d.one(1, 3, 5), alpha=d.maybe(0.1), beta=d.maybe(0.5), bias=d.maybe(2.0)),
    )()


def _resize(d, mode):
    d.since(11)
    transformations = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize"]
    transformation = d.choice(
        [*transformations, *["half_pixel_symmetric"] * (d.opset >= 19), *["tf_half_pixel_for_nn"] * (d.opset < 13)]
    )
    attrs = {"mode": mode, "coordinate_transformation_mode": transformation, "extrapolation_value": d.maybe(9.0)}
    if mode == "nearest":
        attrs["nearest_mode"] = d.one("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    if mode == "cubic":
        attrs |= {"cubic_coeff_a": d.maybe(-0.5), "exclude_outside": d.maybe(1)}
    space, by_size, has_axes = d.ints(2, 1, 15), d.chance(), d.opset >= 18 and d.chance(0.3)
    if d.opset >= 18:
        attrs |= {"antialias": d.maybe(1) if mode != "nearest" else None, "axes": [2, 3] if has_axes else None}
        attrs["keep_aspect_ratio_policy"] = d.one(None, "not_larger", "not_smaller") if by_size and has_axes else None
    lead, nothing = 2 * (not has_axes), np.float32([]) if d.opset < 13 else None
    roi = np.float32([0] * lead + [d.one(0, 0.2, -0.3)] * 2 + [1] * lead + [d.one(1, 0.7, 1.2)] * 2)
    sizes = [1, 2][:lead] + [d.one(size, d.randint(1, 25), d.randint(1, 25)) for size in space]
    scales = np.float32([1] * lead + [d.one(1, 2, 3, 0.5, 1.5, 0.6, 1.05, 2.3) for _ in space])
    operands = roi if transformation == "tf_crop_and_resize" else nothing, *((nothing, sizes) if by_size else (scales,))
    is_unscaled = any(map(np.equal, sizes[lead:], space)) if by_size else (abs(scales[lead:] - 1) < 0.1).any()
    d.explain(transformation == "tf_crop_and_resize" and is_unscaled, "Resize that crops to an unchanged size")
    is_blurred = attrs.get("antialias") and (is_unscaled or attrs["keep_aspect_ratio_policy"])
    d.explain(is_blurred, "antialiased Resize with a scale that leaves a size unchanged")
    d.tolerance = 1e-3
    return d.node("Resize", d.data([1, 2, *space]), *operands, **attrs)


@family
def resize_nearest(d):
    return _resize(d, "nearest")


@family
def resize_linear(d):
    return _resize(d, "linear")


@family
def resize_cubic(d):
    return _resize(d, "cubic")


@family
def upsample(d):
    d.opset = d.one(9, 10)
    scales = np.float32([1, 1, *(d.one(1, 2, 3, 1.5, 2.3, *[0.5, 0.6] * (d.opset == 10)) for _ in range(2))])
    return d.node("Resize" if d.opset == 10 else "Upsample", image(d, 2, 2), scales, mode=d.one("nearest", "linear"))


@family
def grid_sample(d):
    d.since(20)
    x, mode = image(d, 2, 2), d.one("linear", "nearest", "cubic")
    grid = d.data([len(x.array), 3, 4, 2], low=-1.5, high=1.5)
    return d.node(
        "GridSample", x, grid, mode=mode, padding_mode=d.one("zeros", "border", "reflection"), align_corners=d.maybe(1)
    )


@family
def recurrent(d):
    kind, gates, arity = d.one(("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3))
    direction, time, batch = d.one("forward", "reverse", "bidirectional"), d.randint(1, 4), d.randint(1, 3)
    sides, attrs = 1 + (direction == "bidirectional"), {"clip": d.one(None, None, 0.75)}
    if d.chance():
        names = [
            d.one(
                "Relu",
                "Tanh",
                "Sigmoid",
                "Softsign",
                "Softplus",
                "LeakyRelu",
                "Elu",
                "HardSigmoid",
                "Affine",
                "ScaledTanh",
            )
            for _ in range(arity * sides)
        ]
        names = [d.one("HardSigmoid", "Affine", "ScaledTanh") for _ in names] if kind == "RNN" and d.chance() else names
        attrs |= {
            "activations": names,
            "activation_alpha": d.values([6], low=0.25, high=1).tolist(),
            "activation_beta": d.values([6], low=0.25, high=1).tolist(),
        }
        d.explain(kind == "RNN" and sides == 2, "ONNX Runtime's RNN takes activation parameters by direction")
    attrs |= {"RNN": {}, "GRU": {"linear_before_reset": d.maybe(1)}, "LSTM": {"input_forget": d.maybe(1)}}[kind]
    w, r, bias, peepholes = (
        d.values([sides, *shape], low=-0.5, high=0.5) for shape in ([2 * gates, 3], [2 * gates, 2], [4 * gates], [6])
    )
    states = [d.maybe(d.values([sides, batch, 2])) for _ in range(1 + (kind == "LSTM"))]
    rest = (
        d.maybe(bias),
        d.maybe(d.values([batch], "int32", 0, time)),
        *states,
        d.maybe(peepholes) if kind == "LSTM" else None,
    )
    d.tolerance = 1e-3
    x = d.data([time, batch, 3], low=-1, high=1)
    return d.node(kind, x, w, r, *rest, outputs=1 + len(states), hidden_size=2, direction=direction, **attrs)


@family
def fourier(d):
    d.since(17)
    size, parts, dtype = d.one(d.randint(1, 20), 64, 257, 300, 1024), d.randint(1, 2), d.one("float32", "float64")
    onesided = d.maybe(1) if parts == 1 else 0
    d.tolerance = 2e-3 if size < 200 else 2e-2  # ONNX Runtime's own error
    x = d.input(d.values([2, size, parts], dtype, -0.5, 0.5))
    if d.chance():
        length = d.randint(1, size)
        return d.node(
            "STFT",
            x,
            d.randint(size // 4 + 1, size),
            d.maybe(d.values([length], dtype, 0, 1)),
            length,
            onesided=onesided,
        )
    attrs = {"inverse": None if onesided else d.maybe(1), "onesided": onesided}
    length = d.maybe(d.randint(1, 2 * size))
    return d.node("DFT", x, length, d.one(1, -2), **attrs) if d.opset >= 20 else d.node("DFT", x, length, **attrs)


@family
def windows(d):
    d.since(17)
    if d.chance():
        return d.node(d.one("HannWindow", "HammingWindow", "BlackmanWindow"), d.randint(2, 30), periodic=d.maybe(0))
    edges = np.float32(d.one(0, 20, 300)), np.float32(d.one(3000, 3999))
    return d.node("MelWeightMatrix", d.randint(1, 40), d.one(16, 64, 400, 512), d.one(8000, 16000, 22050), *edges)


@family
def suppression(d):
    d.since(11)
    batch, count, is_centred = d.randint(1, 2), d.randint(0, 12), d.chance()
    boxes, scores = d.data([batch, count, 4], low=0, high=3), d.data([batch, d.randint(1, 3), count], low=0, high=1)
    rest = [d.randint(0, 9)], d.maybe(np.float32([d.one(0, 0.25, 0.5)])), d.maybe(np.float32([d.one(0, 0.5)]))
    return d.node("NonMaxSuppression", boxes, scores, *rest, center_point_box=int(is_centred))


@family
def regions(d):
    d.since(10)
    x, count, scale = image(d, 2, 2), d.randint(0, 4), d.one(None, 0.5, 2.0)
    corners, images = d.values([count, 2], low=-2, high=6), d.values([count], "int64", 0, len(x.array) - 1)
    boxes = np.concatenate([corners, corners + d.values([count, 2], low=0, high=5)], 1)
    if d.chance(0.3):
        return d.node(
            "MaxRoiPool", x, np.c_[images, boxes].astype(np.float32), pooled_shape=d.ints(2, 1, 3), spatial_scale=scale
        )
    attrs = {"output_height": d.randint(1, 3), "output_width": d.maybe(2), "sampling_ratio": d.one(None, 1, 2)}
    attrs["coordinate_transformation_mode"] = d.maybe("output_half_pixel") if d.opset >= 16 else None
    return d.node("RoiAlign", x, boxes, images, spatial_scale=scale, mode=d.maybe("max"), **attrs)


@family
def deformable_conv(d):
    d.since(19)
    window, strides, dilations, pads = d.ints(2, 1, 2), d.ints(2, 1, 2), d.ints(2, 1, 2), d.ints(4, 0, 1)
    x, group, planes = image(d, 4, 2, least=3), d.one(1, 2), d.one(1, 2)
    counts = [
        (x.array.shape[2 + a] + sum(pads[a::2]) - (window[a] - 1) * dilations[a] - 1) // strides[a] + 1 for a in (0, 1)
    ]
    offsets, mask = (d.values([len(x.array), n * planes * window[0] * window[1], *counts]) for n in (2, 1))
    operands = d.values([2, 4 // group, *window]), offsets, d.maybe(d.values([2])), d.maybe(mask)
    return d.node(
        "DeformConv", x, *operands, strides=strides, dilations=dilations, pads=pads, group=group, offset_group=planes
    )


def quantization(d, dtype, shape=()):
    """A scale and a zero point."""
    return d.values(shape, low=0.02, high=0.1, smooth=True), d.values(shape, dtype, -5, 9)


@family
def quantize(d):
    d.since(13)
    shape, dtype = d.shape(1, empty=0), d.one("int8", "uint8")
    axis = d.axis(len(shape))
    scale, zero = quantization(d, dtype, d.one([], [shape[axis]]))
    return d.one(
        lambda: d.node(
            "QuantizeLinear",
            d.data(shape, high=30),
            np.ones_like(scale) if d.chance() else scale,
            d.maybe(zero),
            axis=axis,
        ),
        lambda: d.node("DequantizeLinear", d.data(shape, dtype, high=99), scale, d.maybe(zero), axis=axis),
        lambda: d.node(
            "DynamicQuantizeLinear", d.data(shape, **d.one({}, {"low": 0, "high": 0}, {"low": 1})), outputs=3
        ),
    )()


@family
def quantized_products(d):
    d.since(10)
    dtype, attrs, d.steps = d.one("int8", "uint8"), sliding(d, 2), 1
    a, b, w = (
        d.data([2, 3, 4], "uint8", high=30),
        d.values([4, 2], dtype, -9, 9),
        d.values([2, 3, *attrs["kernel_shape"]], dtype),
    )
    own, other, result = quantization(d, "uint8"), quantization(d, dtype), quantization(d, "uint8")
    kind = d.one("MatMulInteger", "QLinearMatMul", "ConvInteger", "QLinearConv")
    a, b, attrs = (image(d, 3, 2, "uint8", high=30), w, attrs) if "Conv" in kind else (a, b, {})
    if "Integer" in kind:
        d.steps = 0
        return d.node(kind, a, b, d.maybe(own[1]), d.maybe(other[1]), **attrs)
    return d.node(kind, a, *own, b, *other, *result, d.maybe(d.values([2], "int32")) if attrs else None, **attrs)


@family
def attention(d):
    d.since(23)
    batch, count, length, past = d.ints(4, 1, 3)
    q, k, v = (d.data([batch, heads, size, 4]) for heads, size in ((4, count), (2, length), (2, length)))
    cache = d.maybe([d.values([batch, 2, past, 4]) for _ in "kv"]) or []
    d.explain(cache and count == 1 < length, "causal Attention of one query to several new keys")
    mask = d.maybe(d.values([count, length + past * bool(cache)]))
    attrs = {"is_causal": d.maybe(1), "scale": d.maybe(0.3), "softcap": d.maybe(2.0)}
    return d.node("Attention", q, k, v, mask, *cache, outputs=1 + len(cache), **attrs)
