"""Families of Paddle's ops. Each draws a function of tensors, and gives it with its arguments."""

from functools import partial, reduce

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle.vision import ops as vision

FAMILIES = {}
FLOATS = ("float32", "float32", "float64")
NUMBERS = (*FLOATS, "int32", "int64")


def family(function):
    FAMILIES[function.__name__] = function
    return function


def named(d, module, names):
    return getattr(module, d.choice(names.split()))


def tensor(d, least=0, dtypes=NUMBERS, empty=0.02, **how):
    return d.values(d.shape(least, empty=empty), d.choice(dtypes), **how)


def image(d, channels=2, rank=2, least=1, **how):
    return d.values([d.randint(1, 2), channels, *d.ints(rank, least, 8)], **how)


@family
def unary(d):
    names = (
        "abs ceil floor round trunc sign square exp expm1 log log2 log10 log1p sqrt rsqrt reciprocal erf sin cos tan "
    )
    names += "sinh cosh tanh asin acos atan asinh acosh atanh isnan isinf isfinite neg frac logit stanh"
    return named(d, paddle, names), tensor(d, dtypes=FLOATS, special=True)


@family
def activation(d):
    plain = "relu relu6 sigmoid silu swish hardswish hardsigmoid mish softsign tanhshrink log_sigmoid selu gelu"
    scaled = named(d, F, "elu celu hardshrink softshrink thresholded_relu leaky_relu softplus")
    amount = d.one(0.5, 1.5)
    return d.one(
        named(d, F, plain), lambda x: scaled(x, amount), partial(F.gelu, approximate=True), F.hardtanh
    ), tensor(d, dtypes=FLOATS)


@family
def binary(d):
    x = tensor(d, low=-7, high=7)
    y = d.values(d.broadcastable(x.shape), x.dtype)
    y[y == 0] = 2
    names = (
        "add subtract multiply divide maximum minimum remainder floor_divide equal not_equal less_than greater_equal "
    )
    return (
        named(d, paddle, names + "fmax fmin heaviside logical_and logical_xor" + " atan2" * (x.shape == y.shape)),
        x,
        y,
    )


@family
def scalars(d):
    a, b, after, dtype = d.one(2, 0.5, -1, 2.5, 0), d.one(0, 1, 1.5), d.chance(), d.one(*NUMBERS, "bool", "uint8")
    options = (
        lambda x: paddle.scale(x, a, b, after),
        lambda x: x.abs() ** a,
        lambda x: (x * a, b - x, x / 2, x // 2, x % 3),
        lambda x: paddle.clip(x, min(a, b), max(a, b)),
        lambda x: paddle.cast(x.abs(), dtype),
        lambda x: paddle.where(x > a, x, paddle.full_like(x, b)),
    )
    return d.choice(options), tensor(d)


@family
def reduction(d):
    x = tensor(d)
    axis = d.one(None, d.axes(x.ndim, 0), d.axis(max(x.ndim, 1)))
    function = named(d, paddle, "sum mean max min prod amax amin logsumexp var")
    return partial(function, axis=axis, keepdim=d.chance()), x


@family
def along_axis(d):
    x = tensor(d, 1)
    axis, keep, k = d.axis(x.ndim), d.chance(), d.randint(1, 3)
    options = (
        partial(named(d, paddle, "argmax argmin"), axis=d.one(axis, None), keepdim=keep),
        partial(paddle.cumsum, axis=d.one(axis, None)),
        partial(paddle.cumprod, dim=axis),
        partial(named(d, paddle, "cummax cummin logcumsumexp"), axis=axis),
        partial(named(d, paddle, "sort argsort"), axis=axis, descending=keep, stable=True),
        lambda x: paddle.kthvalue(x, k, axis, keep)[0],
        partial(paddle.linalg.norm, p=d.one(0, 1, 2, 3, np.inf, -np.inf), axis=axis, keepdim=keep),
        partial(paddle.median, axis=axis, keepdim=keep),
        partial(F.normalize, axis=axis),
    )
    return d.choice(options), x


@family
def top_k(d):
    x = d.values([2, d.one(3, 9, 200)], d.choice(NUMBERS), smooth=d.chance(0.7), high=d.one(3, 999))
    function = partial(paddle.topk, k=d.randint(1, 3), axis=d.one(-1, 1), largest=d.chance())
    is_tied = any(len(set(row)) < len(row) for row in x)
    return (lambda x: function(x)[0]) if is_tied else function, x


@family
def softmax(d):
    x = tensor(d, 1, FLOATS, high=d.one(3, 3, 200))
    d.explain(x.size and np.ptp(x) > 64, "log_softmax of a logit more than 64 below the largest")
    return partial(named(d, F, "softmax log_softmax"), axis=d.axis(x.ndim)), x


@family
def rearrange(d):
    x = tensor(d, 1)
    axis, axes, rank = d.axis(x.ndim), d.axes(x.ndim), x.ndim
    unbind = named(d, paddle, "unbind unstack")  # Paddle crashes if it is along a dynamic axis
    options = (
        partial(paddle.transpose, perm=d.sample(range(rank), rank)),
        partial(paddle.reshape, shape=d.one([-1], [0, -1], [1, -1, 1])),
        partial(paddle.flatten, start_axis=axis),
        partial(paddle.squeeze, axis=d.one(None, axes)),
        partial(paddle.unsqueeze, axis=axes),
        partial(paddle.flip, axis=axes),
        partial(paddle.roll, shifts=d.ints(len(axes), -7, 7), axis=axes),
        partial(paddle.tile, repeat_times=d.ints(d.randint(1, 4), 1, 2)),
        partial(paddle.expand, shape=[2, *(3 if size == 1 else -1 for size in x.shape)]),
        partial(paddle.split, num_or_sections=d.one(1, 2, [1, -1]), axis=axis),
        partial(paddle.repeat_interleave, repeats=2, axis=axis % rank),
        partial(named(d, paddle, "tril triu"), diagonal=d.randint(-2, 2)),
        lambda x: unbind(x.unsqueeze(-1), axis % rank + 1),
        lambda x: (paddle.concat([x, -x], axis), paddle.stack([x, -x], axis), paddle.shape(x), paddle.numel(x)),
        partial(paddle.unique, return_index=True, return_inverse=True, return_counts=True),
        paddle.nonzero,
    )
    return d.choice(options), x


def _subscript(d, shape):
    def bound():
        return d.one(None, d.randint(-6, 6))

    def item(size):
        return d.axis(size) if size and d.chance(0.3) else slice(bound(), bound(), d.one(None, None, 2, -1, -2))

    return tuple(item(size) for size in shape[: d.randint(1, len(shape))])


@family
def subscript(d):
    x = tensor(d, 1)
    index = _subscript(d, x.shape)
    return d.one(lambda x: x[index], lambda x: paddle.static.setitem(x + 0, index, 7)), x


@family
def gather(d):
    x = tensor(d, 1, empty=0)
    axis = d.randrange(x.ndim)
    low, size = d.one(0, 0, -1) * x.shape[axis], x.shape[axis]
    vector, full = (d.values(shape, "int64", low, size - 1) for shape in (d.shape(1, 1), x.shape))
    d.explain(not vector.size and axis, "gather of no indices")
    points = np.stack([d.values([3], "int64", 0, n - 1) for n in x.shape[: axis + 1]], -1)
    return d.one(
        (partial(named(d, paddle, "gather index_select"), axis=axis), x, vector),
        (partial(paddle.take_along_axis, axis=axis), x, full),
        (paddle.gather_nd, x, points),
        (paddle.masked_select, x, d.values(x.shape, bool)),
        (partial(F.embedding, padding_idx=d.one(None, 0, -1)), abs(vector), d.values([6, 2])),
        (partial(F.one_hot, num_classes=6), abs(vector)),
        (partial(paddle.searchsorted, right=d.chance()), np.sort(x), x),
    )


@family
def scatter(d):
    x = tensor(d, 1, empty=0)
    axis, count = d.randrange(x.ndim), d.randint(1, 3)
    rows, full = d.values([count], "int64", 0, len(x) - 1), d.values(x.shape, "int64", 0, x.shape[axis] - 1)
    updates, spare = (d.values([count + more, *x.shape[1:]], x.dtype) for more in (0, d.randint(0, 1)))
    return d.one(
        (partial(paddle.scatter, overwrite=d.chance()), x, rows, spare),
        (paddle.scatter_nd_add, x, rows[:, None], updates),
        (lambda x, at, values: paddle.index_add(x, at, 0, values), x, rows, updates),
        (partial(paddle.put_along_axis, axis=axis, reduce=d.one("assign", "add", "mul", "amax")), x, full, -x),
    )


@family
def ranges(d):
    dtype = d.choice(NUMBERS)
    unit = d.one(0.1, 0.01, 0.3, 1 / 3) if dtype[0] == "f" else d.one(1, 0.5, 1.25)
    start, stop, step, count = (
        d.randint(-9, 9) * unit,
        d.randint(-20, 40) * unit,
        d.one(1, 2, 3, -1) * unit,
        d.randint(1, 9),
    )
    return d.one(
        (lambda x: x * paddle.arange(start, stop, step, dtype), np.ones(1, dtype)),
        (lambda x: paddle.arange(x[0], x[1], x[2], dtype), np.array([start, stop, step], dtype)),
        (lambda x: x * paddle.linspace(start, stop, count, dtype), np.ones(1, dtype)),
        (lambda x: x * paddle.eye(count, 3, dtype) + paddle.assign(np.array([1, 2, 3], dtype)), np.ones(1, dtype)),
    )


@family
def products(d):
    (m, k, n), batch, turns = d.ints(3, 1, 3), d.shape(0, 2, 0), (d.chance(), d.chance())
    a, b = (
        d.values([*batch, *[m, k][:: 1 - 2 * turns[0]]]),
        d.values([*d.broadcastable(batch), *[k, n][:: 1 - 2 * turns[1]]]),
    )
    square = d.values([*batch, k, k], low=-1, high=1) + 4 * np.eye(k, dtype="float32")
    factors = {"beta": d.one(0.0, 1.0, 0.5), "alpha": d.one(0.0, 1.0, 2.0)}
    return d.one(
        (partial(paddle.matmul, transpose_x=turns[0], transpose_y=turns[1]), a, b),
        (partial(paddle.addmm, **factors), d.values([m, n], special=True), d.values([m, k]), d.values([k, n])),
        (paddle.linalg.solve, square, d.values(d.one([k], [*batch, k], [*batch, k, n], [k, k]))),
        (partial(paddle.einsum, "...ij,...jk->...ki"), square, square),
        (named(d, paddle.linalg, "inv det"), square),
    )


def _padding(d, rank):
    return d.one(0, 1, "SAME", "VALID", d.ints(rank, 0, 1), d.ints(2 * rank, 0, 1))


def _in_layout(d, x):
    is_last = d.chance(0.25)
    space = ("L", "HW", "DHW")[x.ndim - 3]
    return (np.moveaxis(x, 1, -1).copy(), f"N{space}C") if is_last else (x, f"NC{space}")


@family
def conv(d):
    rank, groups, is_transposed = d.randint(1, 3), d.one(1, 2), d.chance()
    (x, layout), window = _in_layout(d, image(d, 2, rank, 5)), d.ints(rank, 1, 3)
    attrs = {
        "stride": d.ints(rank, 1, 3),
        "dilation": d.ints(rank, 1, 2),
        "padding": _padding(d, rank),
        "groups": groups,
    }
    attrs |= (
        {"output_padding": [d.randrange(stride) for stride in attrs["stride"]]} if is_transposed and d.chance() else {}
    )
    function = getattr(F, f"conv{rank}d{'_transpose' * is_transposed}")
    return partial(function, data_format=layout, **attrs), x, d.values([2, 2 // groups, *window]), d.values([2])


@family
def pool(d):
    rank = d.one(2, 2, 3)
    x, layout = _in_layout(d, image(d, 2, rank, 2))
    attrs = {"kernel_size": d.ints(rank, 2, 3), "stride": d.ints(rank, 1, 3), "padding": _padding(d, rank)}
    attrs |= {"ceil_mode": d.chance(), "data_format": layout}
    d.explain(attrs["ceil_mode"] and rank == 3 and 3 in attrs["stride"], "the mean of a window that holds only padding")
    return d.one(
        partial(getattr(F, f"max_pool{rank}d"), return_mask=d.chance(0.3), **attrs),
        partial(getattr(F, f"avg_pool{rank}d"), exclusive=d.chance(), **attrs),
        partial(getattr(F, f"adaptive_avg_pool{rank}d"), output_size=d.ints(rank, 1, 5), data_format=layout),
        partial(getattr(F, f"adaptive_max_pool{rank}d"), output_size=d.ints(rank, 1, 5)),
        partial(F.lp_pool2d, norm_type=d.one(1, 2, 3, np.inf), **attrs | {"ceil_mode": False}),
    ), x


@family
def resize(d):
    mode, rank = d.one(
        ("nearest", 2),
        ("nearest", 2),
        ("bilinear", 2),
        ("bilinear", 2),
        ("bicubic", 2),
        ("linear", 1),
        ("trilinear", 3),
    )
    x, layout = _in_layout(d, image(d, 2, rank))
    attrs = (
        {"size": d.ints(rank, 1, 12)}
        if d.chance()
        else {"scale_factor": [d.one(1, 2, 3, 0.5, 1.5, 1.05, 2.3) for _ in range(rank)]}
    )
    attrs |= {
        "align_corners": mode != "nearest" and d.chance(),
        "align_mode": d.randint(0, 1),
        "antialias": mode[:2] == "bi" and d.chance(0.3),
    }
    return partial(F.interpolate, mode=mode, data_format=layout.replace("L", "W"), **attrs), x


@family
def images(d):
    x = image(d, 4, 2, 3)
    sampling = {
        "mode": d.one("bilinear", "nearest"),
        "padding_mode": d.one("zeros", "border", "reflection"),
        "align_corners": d.chance(),
    }
    return d.one(
        (partial(F.grid_sample, **sampling), x, d.values([len(x), 3, 3, 2], low=-1.5, high=1.5)),
        (partial(F.affine_grid, out_shape=[2, 1, *d.ints(2, 2, 4)], align_corners=d.chance()), d.values([2, 2, 3])),
        (
            partial(
                F.pad,
                pad=d.ints(d.one(4, 8), 0, 2),
                mode=d.one("constant", "reflect", "replicate", "circular"),
                value=1.5,
            ),
            x,
        ),
        (partial(F.unfold, kernel_sizes=d.ints(2, 1, 3), strides=d.ints(2, 1, 2), paddings=d.ints(4, 0, 1)), x),
        (lambda x: (F.pixel_shuffle(x, 2), F.channel_shuffle(x, 2)), x),
    )


@family
def normalization(d):
    x, (a, b), epsilon = image(d, 4, 2, 2, smooth=True), d.values([2, 4], low=0.5), d.one(1e-5, 1e-3 / 2)
    d.tolerance = 1e-3
    return d.one(
        (lambda x, a, b: F.batch_norm(x, a, b, b, a, epsilon=epsilon), x, a, b),
        (lambda x, a, b: F.instance_norm(x, weight=a, bias=b, eps=epsilon), x, a, b),
        (lambda x, a, b: F.group_norm(x, 2, weight=a, bias=b, epsilon=epsilon), x, a, b),
        (lambda x, a, b: F.layer_norm(x, [4], a, b, epsilon), np.moveaxis(x, 1, -1).copy(), a, b),
        (partial(F.local_response_norm, size=d.one(2, 3), alpha=0.1), x),
        (F.prelu, x, a),
        (partial(F.dropout, p=0.25, training=False, mode=d.one("upscale_in_train", "downscale_in_infer")), x),
    )


def boxes(d, *shape):
    corners = d.values([*shape, 2], low=0, high=5)
    return np.concatenate([corners, corners + d.values([*shape, 2], low=0.5, high=4)], -1)


def _multiclass_nms(d, is_shared):
    attrs = {
        "score_threshold": d.one(0.0, 0.5),
        "nms_top_k": d.one(-1, 4),
        "keep_top_k": d.one(-1, 3, 50),
        "nms_threshold": d.one(0.1, 0.6),
    }
    attrs |= {"normalized": d.chance(), "nms_eta": d.one(1.0, 0.8), "background_label": d.one(-1, 0)}

    def function(boxes, scores, counts=None):
        if not d.is_paddle_2:
            return paddle._C_ops.multiclass_nms3(boxes, scores, counts, *attrs.values())
        helper = paddle.base.layer_helper.LayerHelper("multiclass_nms3")
        slots = {"Out": "float32", "Index": "int32", "NmsRoisNum": "int32"}
        outputs = {slot: helper.create_variable_for_type_inference(dtype) for slot, dtype in slots.items()}
        inputs = {"BBoxes": boxes, "Scores": scores} | ({} if is_shared else {"RoisNum": counts})
        helper.append_op(type="multiclass_nms3", inputs=inputs, outputs=outputs, attrs=attrs)
        return list(outputs.values())

    return function


@family
def suppression(d):
    count, is_shared = d.randint(2, 9), d.chance(0.7)
    scores, distinct = d.values([2, 3, count], low=0, high=1), d.values([2, 3, count], low=0, high=1, smooth=True)
    shared, own = (boxes(d, 2, count), scores), (boxes(d, count, 3), scores[0].T.copy(), np.int32([1, count - 1]))
    decay = {
        "score_threshold": 0.2,
        "post_threshold": d.one(0.0, 0.3),
        "nms_top_k": d.one(-1, 4),
        "keep_top_k": d.one(-1, 5),
    }
    decay |= {
        "use_gaussian": d.chance(),
        "normalized": d.chance(),
        "background_label": d.one(-1, 0),
        "return_index": True,
    }
    return d.one(
        (_multiclass_nms(d, is_shared), *(shared if is_shared else own)),
        (partial(vision.matrix_nms, **decay), shared[0], distinct),
        (partial(vision.nms, iou_threshold=d.one(0.1, 0.5)), boxes(d, count)),
    )


@family
def box_decoding(d):
    count, is_aware, axis = d.randint(1, 4), d.chance(), d.randint(0, 1)
    yolo = {"anchors": [3, 4, 9, 7], "class_num": 2, "conf_thresh": 0.3, "downsample_ratio": 8, "clip_bbox": d.chance()}
    yolo |= {"scale_x_y": d.one(1.0, 1.2), "iou_aware": is_aware}
    priors = {
        "min_sizes": [2.0, 4.0],
        "max_sizes": d.one(None, [5.0, 6.0]),
        "aspect_ratios": d.one([1.0], [2.0, 0.5, 3.0]),
    }
    priors |= {
        "flip": d.chance(),
        "clip": d.chance(),
        "steps": d.one([0.0, 0.0], [3.0, 4.0]),
        "min_max_aspect_ratios_order": d.chance(),
    }
    encodes, has_spread = d.chance(), d.chance()
    coding = {
        "code_type": f"{'en' if encodes else 'de'}code_center_size",
        "box_normalized": d.chance(),
        "axis": axis * (not encodes),
    }
    targets = boxes(d, 3) if encodes else d.values([count, 3, 4] if axis else [3, count, 4], low=-1, high=1)

    def code(priors, spread, targets):
        return vision.box_coder(priors, spread if has_spread else [0.1, 0.1, 0.2, 0.3], targets, **coding)

    return d.one(
        (
            partial(vision.yolo_box, **yolo),
            d.values([2, 14 + 2 * is_aware, *d.ints(2, 1, 4)], smooth=True),
            d.values([2, 2], "int32", 20, 60),
        ),
        (partial(vision.prior_box, **priors), image(d), image(d, least=6)),
        (code, boxes(d, count), d.values([count, 4], low=0.5, high=1), targets),
    )


@family
def proposals(d):
    attrs = {
        "pre_nms_top_n": d.one(8, 99),
        "post_nms_top_n": d.one(3, 99),
        "nms_thresh": d.one(0.3, 0.7),
        "min_size": d.one(0.1, 3.0, 99.0),
    }
    attrs |= {"eta": d.one(1.0, 0.9), "pixel_offset": d.chance(), "return_rois_num": True}
    operands = (
        d.values([2, 2, 3, 2], smooth=True),
        d.values([2, 8, 3, 2], low=-1, high=1, smooth=True),
        d.values([2, 2], low=6, high=9),
    )

    def distribute(boxes, counts):
        return vision.distribute_fpn_proposals(boxes, 2, 4, 3, 2, attrs["pixel_offset"], counts)

    return d.one(
        (
            partial(vision.generate_proposals, **attrs),
            *operands,
            boxes(d, 3, 2, 2),
            d.values([3, 2, 2, 4], low=0.5, high=1),
        ),
        (distribute, boxes(d, 7), np.int32(d.one([3, 4], [7, 0]))),
    )


@family
def regions(d):
    x, planes = d.values([2, 4, *d.ints(2, 3, 8)]), d.one(1, 2)
    attrs = {"output_size": tuple(d.ints(2, 1, 3)), "spatial_scale": d.one(1.0, 0.5, 2.0)}
    operands = x, boxes(d, 4) - d.one(0, 2), np.int32(d.one([1, 3], [4, 0]))
    offsets, mask = (d.values([2, n * planes * 9, *x.shape[2:]]) for n in (2, 1))
    deform = partial(vision.deform_conv2d, padding=1, deformable_groups=planes, groups=2)
    return d.one(
        (partial(vision.roi_align, sampling_ratio=d.one(-1, 2), aligned=d.chance(), **attrs), *operands),
        (partial(vision.roi_pool, **attrs), *operands),
        (lambda x, offsets, w, mask: deform(x, offsets, w, mask=mask), x, offsets, d.values([2, 2, 3, 3]), mask),
        (deform, x, offsets, d.values([2, 2, 3, 3])),
    )


@family
def decoding(d):
    time, decode = d.randint(1, 5), partial(paddle.text.viterbi_decode, include_bos_eos_tag=d.chance())
    return d.one(
        (decode, d.values([3, time, 4]), d.values([4, 4]), d.values([3], "int64", 1, time)),
        (F.gather_tree, d.values([time, 2, 3], "int64", 0, 9), d.values([time, 2, 3], "int64", 0, 2)),
    )


@family
def fourier(d):
    x, norm = (
        d.values([d.randint(1, 4), d.one(8, 9, 17, 300)], d.choice(FLOATS), -1, 1),
        d.one("backward", "forward", "ortho"),
    )
    forward, inverse = named(d, paddle.fft, "fft rfft ifft ihfft fft2 rfft2"), named(d, paddle.fft, "irfft hfft irfft2")
    framing = {
        "n_fft": 8,
        "hop_length": d.one(2, 3),
        "center": d.chance(),
        "normalized": d.chance(),
        "onesided": d.chance(),
    }
    axis, d.tolerance = d.one(0, -1), 1e-3
    return d.one(
        lambda x: paddle.as_real(forward(x, norm=norm)),
        lambda x: inverse(forward(x, norm=norm) * paddle.complex(x[:, :1], x[:, 1:2]).conj(), norm=norm),
        lambda x: paddle.signal.stft(x, **framing).abs(),
        lambda x: [part(paddle.as_complex(x[:, 1:3])) for part in (paddle.real, paddle.imag, paddle.angle)],
        lambda x: paddle.signal.istft(paddle.signal.stft(x, **framing), **framing),
        lambda x: paddle.signal.overlap_add(paddle.signal.frame(x.T if axis == 0 else x, 4, 2, axis), 3, axis),
    ), x


@family
def control_flow(d):
    count, nn = d.randint(0, 3), paddle.static.nn

    def branch(x):
        return nn.cond(x.sum() > 0, lambda: nn.cond(x.max() > 2, lambda: x * 2, lambda: x[:1]), lambda: x - 1)

    def loop(x):
        def body(i, y):
            return i + 1, branch(y) if count % 2 else y * 0.5 + x

        return nn.while_loop(lambda i, y: i < count, body, [paddle.zeros([1], "int64"), x + 0])

    def collect(x):
        def body(i, items):
            return i + 1, paddle.tensor.array_write(paddle.tensor.array_read(items, i) + x, i + 1, items)

        start = paddle.zeros([1], "int64")
        _, items = nn.while_loop(lambda i, items: i < count, body, [start, paddle.tensor.array_write(x, start)])
        return paddle.tensor.array_length(items), paddle.concat(items)

    return d.one(branch, loop, collect), tensor(d, 1, FLOATS, 0)


@family
def chain(d):
    def step():
        axis = d.one(0, -1)
        return d.one(
            lambda x: paddle.concat([x, x * 2], axis),
            lambda x: x.cumsum(axis),
            lambda x: x - x.max(axis, keepdim=True),
            lambda x: x.reshape([paddle.shape(x)[0], -1]),
            lambda x: x.unsqueeze(axis).tile([2, 1]),
            lambda x: x[::-1][:3],
            lambda x: paddle.where(x > 0, x, paddle.arange(paddle.shape(x)[-1]).astype(x.dtype)),
            lambda x: paddle.sort(x, axis),
        )

    steps = [step() for _ in range(d.randint(2, 5))]
    return lambda x: reduce(lambda x, function: function(x), steps, x), np.round(tensor(d, 1, empty=0))
