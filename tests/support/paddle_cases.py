"""Small functions of Paddle's API, which between them emit every supported op over its attribute values.

An input is written `kind:sizes`. The kinds are f (float), p (positive), u (in 0 to 1), i (integers of either sign),
n (positive integers), k (indices 0 to 2) and b (bool). A letter among the sizes is dynamic, and is run at two values.
"""

import itertools

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn

CASES = {}
SIZES = ({"n": 3, "h": 7, "w": 8}, {"n": 4, "h": 10, "w": 5})
_DTYPES = {"f": "float32", "p": "float32", "u": "float32", "i": "int64", "n": "int64", "k": "int64", "b": "bool"}
MATRIX, IMAGE, LINE, VOLUME = "f:n,6", "f:n,4,h,w", "f:n,4,h", "f:n,4,h,w,6"


def specs(inputs):
    described = [text.split(":") for text in inputs.split()]
    shapes = [[int(size) if size.isdigit() else -1 for size in sizes.split(",") if size] for _, sizes in described]
    return [paddle.static.InputSpec(shape, _DTYPES[kind]) for (kind, _), shape in zip(described, shapes, strict=True)]


def samples(inputs, sizes, rng):
    draws = {
        "f": lambda shape: rng.normal(size=shape) * 2,
        "p": lambda shape: rng.uniform(1.1, 3, shape),
        "u": lambda shape: rng.uniform(0.05, 0.95, shape),
        "i": lambda shape: rng.integers(-9, 10, shape),
        "n": lambda shape: rng.integers(1, 5, shape),
        "k": lambda shape: rng.integers(0, 3, shape),
        "b": lambda shape: rng.random(shape) < 0.5,
    }
    arrays = []
    for kind, listed in (text.split(":") for text in inputs.split()):
        shape = tuple(sizes.get(size) or int(size) for size in listed.split(",") if size)
        arrays.append(np.array(draws[kind](shape), _DTYPES[kind]))
    return arrays


def case(name, inputs, function, **choices):
    """One model, whose outputs are `function` over every combination of `choices`."""
    options = [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]

    def make():
        return _Model([lambda *xs, chosen=chosen: function(*xs, **chosen) for chosen in options])

    CASES[name] = (inputs, make)


def layers(name, inputs, make):
    CASES[name] = (inputs, lambda: _Model(make()))


def each(name, inputs, module, names):
    layers(name, inputs, lambda: [getattr(module, function) for function in names.split()])


def rows(x):
    return paddle.shape(x)[0]


class _Model(nn.Layer):
    def __init__(self, functions):
        super().__init__()
        self.functions = functions
        self.held = nn.LayerList([function for function in functions if isinstance(function, nn.Layer)])

    def forward(self, a, b=None, c=None):
        inputs = [x for x in (a, b, c) if x is not None]
        return paddle.utils.flatten([function(*inputs) for function in self.functions])


BOTH = (False, True)
each(
    "unary",
    MATRIX,
    paddle,
    "abs exp expm1 sin cos tan sinh cosh tanh atan asinh erf floor ceil round trunc sign square",
)
each("unary_more", MATRIX, paddle, "neg isnan isinf isfinite assign zeros_like ones_like numel shape frac stanh")
each("positive", "p:n,6", paddle, "log log2 log10 log1p sqrt rsqrt reciprocal acosh")
each("unit", "u:n,6", paddle, "asin acos atanh logit")
each(
    "activations", MATRIX, F, "relu relu6 sigmoid silu swish hardswish hardsigmoid mish softsign tanhshrink log_sigmoid"
)
each(
    "activations_more",
    MATRIX,
    F,
    "elu selu celu softplus softshrink hardshrink hardtanh thresholded_relu glu normalize",
)
ARITHMETIC = (
    "add subtract multiply maximum minimum remainder equal not_equal less_than less_equal greater_than greater_equal"
)
each("binary", "f:n,6 f:6", paddle, ARITHMETIC + " divide fmax fmin heaviside copysign floor_divide")
each("close", "f:n,6 f:n,6", paddle, "isclose allclose atan2")
each("binary_int", "i:n,6 n:6", paddle, ARITHMETIC + " floor_divide bitwise_and bitwise_or bitwise_xor pow")
each("logical", "b:n,6 b:6", paddle, "logical_and logical_or logical_xor bitwise_and bitwise_or")
each("logical_not", "b:n,6", paddle, "logical_not bitwise_not nonzero")
each("products", "f:n,6 f:n,6", paddle, "dot equal_all kron")
each("square", "f:5,5", paddle, "trace diag diagonal t")
case("round_halves", "i:n,6", lambda x: paddle.round(x.astype("float32") / 2))
case("pow", "p:n,6", paddle.pow, y=(2, 0.5, -1.5))
case("elementwise_pow", "p:n,6 f:6", paddle.pow)
case("gelu", MATRIX, F.gelu, approximate=BOTH)
case("leaky_relu", MATRIX, F.leaky_relu, negative_slope=(0.1, 2.0))
case("softplus", MATRIX, F.softplus, beta=(1, 2), threshold=(1, 20))
case("elu", MATRIX, lambda x, a: [F.elu(x, a), F.celu(x, a), F.hardshrink(x, a), F.softshrink(x, a)], a=(0.3, 2.0))
case("thresholded", MATRIX, F.thresholded_relu, threshold=(0.5,), value=(0.0, 2.0))
case("logit", "u:n,6", paddle.logit, eps=(0.2,))
case("maxout", IMAGE, F.maxout, groups=(2,))
case("scale", MATRIX, paddle.scale, scale=(2.5,), bias=(0.0, 1.5), bias_after_scale=BOTH)
case("scale_int", "i:n,6", lambda x: [x * 3 + 2, -x, x // 4, x % -3])
case("clip", MATRIX, paddle.clip, min=(None, -1.0), max=(None, 0.5))
case("cast", MATRIX, paddle.cast, dtype=("int32", "int64", "bool", "float64"))
case("where", "b:n,6 f:n,6 f:6", paddle.where)
case("masked", "f:n,6 b:n,6", lambda x, m: [paddle.masked_fill(x, m, 2.0), paddle.masked_select(x, m)])
case("lerp", "f:n,6 f:6 u:1", paddle.lerp)
case("add_n", "f:n,6 f:n,6", lambda x, y: paddle.add_n([x, y, x]))
case("softmax", IMAGE, lambda x, axis: [F.softmax(x, axis), F.log_softmax(x, axis)], axis=(-1, 1))
case("dropout", MATRIX, F.dropout, p=(0.3,), training=(False,), mode=("upscale_in_train", "downscale_in_infer"))
for _name in ("sum", "mean", "max", "min", "prod", "amax", "amin", "logsumexp", "var", "std"):
    case(_name, "f:n,3,2", getattr(paddle, _name), axis=(None, 1, [0, -1]), keepdim=BOTH)
for _name in ("all", "any", "sum"):
    case(f"{_name}_bool", "b:n,3,2", getattr(paddle, _name), axis=(None, 1, [0, -1]), keepdim=BOTH)
case("sum_dtype", "i:n,6", lambda x: [x.astype("int32").sum(), x.sum(1, dtype="float32"), x.astype("int32").cumsum(0)])
for _name in ("argmax", "argmin"):
    case(_name, MATRIX, getattr(paddle, _name), axis=(None, 0, -1), keepdim=BOTH, dtype=("int32", "int64"))
case("cumsum", MATRIX, paddle.cumsum, axis=(None, 0, -1))
case("cumprod", MATRIX, paddle.cumprod, dim=(0, -1))
case("norm", MATRIX, paddle.linalg.vector_norm, p=(1, 2, 3.0, np.inf, 0), axis=(None, 1), keepdim=BOTH)
case("l2_norm", MATRIX, lambda x, axis: paddle._C_ops.norm(x, axis, 1e-3, False)[0], axis=(0, -1))
case("frobenius", MATRIX, paddle.linalg.norm, p=("fro",), axis=([0, 1],), keepdim=BOTH)
case("topk", MATRIX, paddle.topk, k=(2,), axis=(0, -1), largest=BOTH)
case("sort", MATRIX, lambda x, **o: [paddle.sort(x, **o), paddle.argsort(x, **o)], axis=(0, -1), descending=BOTH)
case("stable_sort", "k:n,6", paddle.argsort, stable=(True,), descending=BOTH)
case("kthvalue", MATRIX, paddle.kthvalue, k=(2,), axis=(0, -1), keepdim=BOTH)
case("searchsorted", "f:6 f:n,2", lambda a, v, **o: paddle.searchsorted(a.sort(), v, **o), right=BOTH, out_int32=BOTH)
case("matmul", "f:n,5,5 f:5,5", paddle.matmul, transpose_x=BOTH, transpose_y=BOTH)
case("matmul_vector", "f:n,5 f:5", lambda x, v: [x @ v, v @ x.T, v @ v, paddle.mv(x, v), paddle.outer(v, v)])
case("bmm", "f:n,3,5 f:n,5,2", lambda x, y: [paddle.bmm(x, y), paddle.einsum("bij,bjk->bki", x, y)])
case("addmm", "f:n,2 f:n,5 f:5,2", paddle.addmm, beta=(0.5,), alpha=(2.0,))
case("reshape", IMAGE, lambda x: [x.reshape([0, -1]), x.reshape([rows(x), 2, 2, -1]), x.flatten(1, 2), x.flatten()])
case("squeeze", "f:n,1,3,1", lambda x: [x.squeeze(), x.squeeze([1, 2]), x.squeeze(-1), x.unsqueeze([0, -1, 2])])
case("transpose", IMAGE, lambda x: [x.transpose([0, 2, 3, 1]), x.flip([1, -1]), x.roll([1, -2], [1, 2]), x.roll(3)])
case(
    "concat", "f:n,6 f:n,6", lambda x, y, axis: [paddle.concat([x, y], axis), paddle.stack([x, y], axis)], axis=(0, -1)
)
case("split", MATRIX, lambda x: [x.split(3, 1), x.split([1, -1, 2], -1), x.unbind(1), paddle.unstack(x, 1)])
case("tile", MATRIX, lambda x: [x.tile([2]), x.tile([2, 1, 3]), x.expand([2, -1, -1]), x[:1].expand_as(x)])
case("repeat", "f:n,6 n:6", lambda x, r: [x.repeat_interleave(2, 0), x.repeat_interleave(r, 1), x.repeat_interleave(2)])
case("triangles", "f:n,5,6", lambda x, k: [paddle.tril(x, k), paddle.triu(x, k)], k=(-1, 0, 2))
case("meshgrid", "f:n f:h", paddle.meshgrid)
case("slice", IMAGE, lambda x: [x[1], x[:, -1, 1:-1], x[..., ::2], x[:, ::-1], x[:, 3:0:-2, 1], x[:, None, 1:99]])
case("slice_dynamic", IMAGE, lambda x: [x[:, :, : rows(x)], x[:, :, rows(x) :: 2], x[rows(x) - 1]])
case(
    "gather",
    "f:n,6 k:5",
    lambda x, i: [x.gather(i), x.gather(i, 1), x.gather(i[0]), x.index_select(i, 1), x[i], x[i, i]],
)
case("gather_nd", "f:n,6,2 k:5,2", paddle.gather_nd)
case(
    "along_axis", "f:n,6 k:n,2", lambda x, i: [x.take_along_axis(i, 1), x.index_sample(i), x.take_along_axis(i[:1], 1)]
)
case("put_along_axis", "f:n,6 k:n,1 f:n,1", paddle.put_along_axis, axis=(1,), reduce=("assign", "add", "mul"))
case("scatter", "f:n,6 k:4 f:4,6", paddle.scatter, overwrite=BOTH)
case("scatter_nd_add", "f:n,6 k:4,2 f:4", paddle.scatter_nd_add)
case("index_add", "f:n,6 k:4 f:4,6", lambda x, i, v: paddle.index_add(x, i, 0, v))
case("index_put", "f:n,6 k:4 f:4", lambda x, i, v: paddle.index_put(x, (i, i), v, accumulate=True))
case("one_hot", "k:n,2", F.one_hot, num_classes=(4,))
case("unique", "k:n,6", paddle.unique, return_index=(True,), return_inverse=(True,), return_counts=(True,))
case("creation", MATRIX, lambda x: [paddle.full([rows(x), 2], 1.5), paddle.arange(rows(x)), paddle.eye(3, 4)])
case("ranges", MATRIX, lambda x: [paddle.arange(0.5, 3, 0.75), paddle.linspace(0, 1, 5), paddle.to_tensor([[1.0]]) + x])
case("sequence_mask", "n:n", F.sequence_mask, maxlen=(None, 6))
MODES = ("constant", "reflect", "replicate", "circular")
case("pad_image", IMAGE, F.pad, pad=([1, 2, 0, 3],), mode=MODES, value=(1.5,), data_format=("NCHW", "NHWC"))
case("pad_line", LINE, F.pad, pad=([1, 2],), mode=MODES, data_format=("NCL",))
case("pad_all", MATRIX, F.pad, pad=([1, 2, 0, 3],), value=(0.0, 2.0))
case("shuffles", "f:n,4,6,6", lambda x: [F.pixel_shuffle(x, 2), F.pixel_unshuffle(x, 3), F.channel_shuffle(x, 2)])
case(
    "shuffles_last",
    "f:n,6,6,4",
    lambda x, f: f(x, 2, "NHWC"),
    f=(F.pixel_shuffle, F.pixel_unshuffle, F.channel_shuffle),
)
case("unfold", IMAGE, F.unfold, kernel_sizes=([2, 3],), strides=(1, 2), paddings=([1, 0, 2, 1],), dilations=(1, 2))
PADDINGS = (0, [1, 2], [1, 0, 2, 1], "SAME", "VALID")
case("conv2d", "f:n,4,h,w f:6,2,3,2", F.conv2d, stride=(1, 2), padding=PADDINGS, dilation=(1, 2), groups=(2,))
case("conv2d_last", "f:n,h,w,4 f:6,4,3,2", F.conv2d, padding=PADDINGS, data_format=("NHWC",))
case("depthwise", "f:n,4,h,w f:8,1,3,3", F.conv2d, stride=(1, 2), padding=(1, "SAME"), groups=(4,))
case("conv1d", "f:n,4,h f:6,4,3 f:6", F.conv1d, stride=(1, 2), padding=(1, "SAME"))
case("conv3d", "f:n,4,h,w,6 f:2,4,3,2,2", F.conv3d, stride=(1, 2), padding=(1, "SAME"))
TRANSPOSED = "f:n,4,h,w f:4,3,3,2"
case(
    "conv2d_transpose", TRANSPOSED, F.conv2d_transpose, stride=(1, 2), padding=PADDINGS, dilation=(1, 2), groups=(1, 2)
)
case("conv2d_transpose_padded", TRANSPOSED, F.conv2d_transpose, stride=(2,), output_padding=(1, [0, 1]))
case("conv2d_transpose_sized", "f:n,4,3,3 f:4,3,3,2", F.conv2d_transpose, stride=(2,), output_size=([8, 6],))
case(
    "conv2d_transpose_last",
    "f:n,h,w,4 f:4,1,3,2",
    F.conv2d_transpose,
    stride=(2,),
    groups=(1, 4),
    data_format=("NHWC",),
)
case("conv3d_transpose", "f:n,4,h,w,2 f:4,2,3,2,2", F.conv3d_transpose, stride=(2,), padding=(0, 1))
WINDOWS = {"kernel_size": (3,), "stride": (1, 2), "padding": (0, 1, [1, 0, 0, 1], "SAME"), "ceil_mode": (False,)}
CEILED = {"kernel_size": (2, 3), "stride": (2,), "padding": (0, 1), "ceil_mode": (True,)}
for _name, _choices in (("", WINDOWS), ("_ceil", CEILED)):
    case(f"max_pool{_name}", IMAGE, F.max_pool2d, **_choices)
    case(f"avg_pool{_name}", IMAGE, F.avg_pool2d, **_choices, exclusive=BOTH)
case("pool_last", "f:n,h,w,4", lambda x, f: f(x, 2, data_format="NHWC"), f=(F.max_pool2d, F.avg_pool2d))
case(
    "pool_other_ranks", VOLUME, lambda x: [F.max_pool3d(x, 2), F.avg_pool3d(x, 3, 2, 1), F.avg_pool1d(x[:, :, 0, 0], 2)]
)
case("adaptive_avg", IMAGE, F.adaptive_avg_pool2d, output_size=(1, [3, 2], [1, 4]))
case("adaptive_max", "f:n,4,7,8", F.adaptive_max_pool2d, output_size=(1, [3, 2]))
for _mode, _input in (
    ("nearest", IMAGE),
    ("bilinear", IMAGE),
    ("bicubic", IMAGE),
    ("linear", LINE),
    ("trilinear", VOLUME),
):
    _rank = _input.count(",") - 1
    _common = {"mode": (_mode,), "align_corners": (False,) if _mode == "nearest" else BOTH, "align_mode": (0, 1)}
    _common["data_format"] = (("NCW", "NCHW", "NCDHW")[_rank - 1],)
    case(f"{_mode}_size", _input, F.interpolate, size=([9, 3, 1][:_rank], [1] * _rank), **_common)
    case(f"{_mode}_scale", _input, F.interpolate, scale_factor=(2, 0.7), **_common)
case(
    "resize_like",
    "f:n,4,3,3 f:h,w",
    lambda x, y, mode: F.interpolate(x, paddle.shape(y), mode=mode),
    mode=("nearest", "bilinear"),
)
case("resize_last", "f:n,h,w,4", F.interpolate, scale_factor=(2,), mode=("nearest", "bilinear"), data_format=("NHWC",))
SAMPLING = {"mode": ("bilinear", "nearest"), "padding_mode": ("zeros", "border", "reflection"), "align_corners": BOTH}
case("grid_sample", "f:n,4,h,w f:n,3,5,2", F.grid_sample, **SAMPLING)
case("affine_grid", "f:3,2,3", F.affine_grid, out_shape=([3, 1, 4, 5],), align_corners=BOTH)
layers("norms", IMAGE, lambda: [nn.BatchNorm2D(4), nn.GroupNorm(2, 4), nn.InstanceNorm2D(4)])
layers(
    "norms_last", "f:n,h,w,4", lambda: [nn.BatchNorm2D(4, data_format="NHWC"), nn.GroupNorm(2, 4, data_format="NHWC")]
)
layers("layer_norm", "f:n,3,6", lambda: [nn.LayerNorm(6), nn.LayerNorm(6, 1e-3, bias_attr=False)])
layers("static_norms", "f:2,3,6", lambda: [nn.LayerNorm([3, 6]), nn.LocalResponseNorm(3, data_format="NCL")])
layers("batch_norm_flat", MATRIX, lambda: [nn.BatchNorm1D(6), nn.Linear(6, 2)])
layers("prelu", "f:n,4,h,4", lambda: [nn.PReLU(), nn.PReLU(4), nn.PReLU(4, data_format="NHWC")])
layers("embedding", "k:n,h", lambda: [nn.Embedding(3, 4), nn.Embedding(3, 4, padding_idx=1)])
for _layer in (nn.LSTM, nn.GRU, nn.SimpleRNN):
    layers(
        _layer.__name__, "f:n,h,4", lambda cls=_layer: [cls(4, 3), cls(4, 3, 2, "bidirect"), cls(4, 3, time_major=True)]
    )
layers("rnn_relu", "f:n,h,4", lambda: [nn.SimpleRNN(4, 3, activation="relu")])
layers("transformer", "f:n,h,8", lambda: [nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16), 2)])


class _WithLengths(nn.Layer):
    def __init__(self, cls):
        super().__init__()
        self.rnn = cls(4, 3, direction="bidirect")

    def forward(self, x, lengths):
        return self.rnn(x, sequence_length=lengths)


class _Decoder(nn.Layer):
    def __init__(self):
        super().__init__()
        self.embed, self.cell, self.head = nn.Embedding(6, 4), nn.GRUCell(4, 6), nn.Linear(6, 6)

    def forward(self, state):
        token = paddle.zeros([state.shape[0]], "int64")
        tokens = []
        for _ in range(state.shape[0] + 2):
            state = self.cell(self.embed(token), state)[1]
            token = self.head(state).argmax(-1)
            tokens.append(token)
            if (token == 5).all():
                break
        return paddle.stack(tokens, 1), state


def _tensor_array(x):
    items = paddle.tensor.create_array("float32")
    for position, item in ((0, x), (1, x * 2), (2, x * 3), (0, x * 4)):
        paddle.tensor.array_write(item, paddle.full([1], position, "int64"), items)
    popped = paddle._pir_ops.array_pop(items, 1)
    return [
        popped,
        paddle.tensor.array_length(items),
        *(paddle.tensor.array_read(items, paddle.full([1], i, "int64")) for i in (0, 1)),
    ]


def _low_level(x):
    """Ops that other releases of Paddle emit, and the functions of this one do not."""
    ops, target = paddle._C_ops, x * 2
    target = ops.assign_out_(x + 1, target)
    made = [ops.increment(x.sum(), 2.0), ops.mean_all(x), ops.fill(x, 3.0), ops.share_data(x * 3), ops.memcpy(x, 0)]
    return [*made, ops.shape(x), paddle.shape(ops.empty_like(x, x.dtype, paddle.CPUPlace())), target * 2]


def _assignments(x, row):
    y = x * 1
    y = paddle.static.setitem(y, 0, 2.0)
    y = paddle.static.setitem(y, (slice(None), slice(1, 5, 2)), row[:2])
    y = paddle.static.setitem(y, (-1, slice(None, None, -1)), row)
    y = paddle.static.setitem(y, (slice(1, None), None, 0), y[1:, :1] + 1)
    return paddle.static.setitem(y, y > 2.5, 0.5)


case("more_activations", MATRIX, lambda x: [F.rrelu(x, training=False), paddle.incubate.nn.functional.swiglu(x)])
case("more_pairs", "f:n,3 f:n,3", lambda x, y: [paddle.dist(x, y, 3), paddle.cross(x, y, 1), paddle.nextafter(x, y)])
case(
    "more_queries",
    MATRIX,
    lambda x: [paddle.is_empty(x), paddle.empty_like(x)[:0], paddle.empty([0, 2]), paddle.increment(x.sum())],
)
case(
    "linalg",
    "f:4,4",
    lambda x: [paddle.inverse(x), paddle.linalg.det(x), paddle.linalg.cholesky(x @ x.T + paddle.eye(4))],
)
case("bincount", "k:h f:h", lambda x, w: [paddle.bincount(x), paddle.bincount(x, w, 5)])
case("pool_indices", IMAGE, F.max_pool2d, kernel_size=(3,), stride=(2,), padding=(0, 1), return_mask=(True,))
case("pool_indices_3d", VOLUME, F.max_pool3d, kernel_size=(2,), return_mask=(True,))
case("searchsorted_rows", "f:n,6 f:n,2", lambda a, v: paddle.searchsorted(a.sort(), v))
case("clip_int", "i:n,6", lambda x: [x.clip(min=0), x.clip(max=3), x.astype("int32").clip(-2, 2), x**2])
case("tensor_array", MATRIX, _tensor_array)
layers("bilinear", "f:n,3 f:n,4", lambda: [nn.Bilinear(3, 4, 2)])
layers("rnn_lengths", "f:n,h,4 n:n", lambda: [_WithLengths(nn.LSTM), _WithLengths(nn.GRU)])
layers("decoding_loop", MATRIX, lambda: [_Decoder()])
case("assignments", "f:n,6 f:6", _assignments)
case("low_level", MATRIX, _low_level)
case("running", "i:n,6", lambda x, axis: [paddle.cummax(x, axis), paddle.cummin(x, axis, "int32")], axis=(0, -1))
case("logcumsumexp", MATRIX, lambda x, axis: paddle.logcumsumexp(x * 50, axis), axis=(None, 0, 1))
case(
    "median",
    MATRIX,
    lambda x, **o: [paddle.median(x, **o), paddle.nanmedian(x.log(), **o)],
    axis=(None, 0),
    keepdim=BOTH,
)
case("unique_consecutive", "k:h", paddle.unique_consecutive, return_inverse=(True,), return_counts=(True,))
case("diag_embed", MATRIX, paddle.diag_embed, offset=(-1, 0, 2), dim1=(-2, 0))
case("crop", "f:4,6", paddle.crop, shape=([2, 3], [-1, 2]), offsets=([0, 0], [1, 3]))
case(
    "index_tables",
    MATRIX,
    lambda x: [x * 2, paddle.tril_indices(3, 4, 1), paddle.triu_indices(4, 3, -1), paddle.logspace(0, 2, 4, 3.0)],
)
case("multiplex", "f:n,6 k:n,1", lambda x, i: paddle.multiplex([x, x * 2, x * 3], i.astype("int32")))
case(
    "shifts",
    "i:n,6 n:6",
    lambda x, y, o: [paddle.bitwise_left_shift(x, y, o), paddle.bitwise_right_shift(x, y, o)],
    o=BOTH,
)
case(
    "linalg_more",
    "f:4,4",
    lambda x: [paddle.linalg.solve(x, x.T), paddle.linalg.matrix_power(x, 3), paddle.linalg.multi_dot([x, x.T, x])],
)
case("baddbmm", "f:2,3,3", lambda x: paddle.baddbmm(x, x, x, 0.5, 2.0))
case("fold", "f:2,12,12", F.fold, output_sizes=([4, 4],), kernel_sizes=([2, 3],), paddings=([0, 1],))
case("lp_pool", "p:n,4,h,w", F.lp_pool2d, norm_type=(1, 3), kernel_size=(3,), stride=(2,), padding=(0, 1))
case(
    "unpool",
    "f:n,4,6,8",
    lambda x, size: F.max_unpool2d(*F.max_pool2d(x, 2, return_mask=True), 2, output_size=size),
    size=(None, [7, 9]),
)
case(
    "temporal_shift", "f:6,8,h,8", F.temporal_shift, seg_num=(3,), shift_ratio=(0.25, 0.2), data_format=("NCHW", "NHWC")
)
case("cross_entropy", "f:n,6 k:n", F.cross_entropy, ignore_index=(-100, 1), reduction=("none", "sum"))
case(
    "soft_labels",
    "f:n,6 u:n,6",
    lambda x, y: [F.cross_entropy(x, y, soft_label=True), F.label_smooth(y), F.label_smooth(y, y[:1])],
)
layers("weight_norm", MATRIX, lambda: [nn.utils.weight_norm(nn.Linear(6, 2))])
