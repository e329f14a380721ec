"""Families of ONNX Runtime's own ops, and of `ai.onnx.ml`."""

import numpy as np
from onnx import numpy_helper

from tests.differential.onnx_draft import family
from tests.differential.onnx_layers import image, quantization, sliding

MS, ML = "com.microsoft.", "ai.onnx.ml."
TRANSFORMS = (None, None, "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO")


@family
def fused(d):
    x, vector, attrs = d.data([2, 3, 4]), d.values([4]), sliding(d, 2)
    name, parameters = d.one(
        ("Relu", None), ("Tanh", None), ("LeakyRelu", [0.1]), ("Clip", [0.0, 2.0]), ("HardSigmoid", [0.3, 0.4])
    )
    turns = {key: d.maybe(1) for key in ("transA", "transB", "transBatchA", "transBatchB")}
    skip = d.values(d.one([2, 3, 4], [1, 3, 4], [3, 4]))
    return d.one(
        lambda: d.node(MS + d.one("BiasGelu", "FastGelu"), x, vector),
        lambda: d.node(MS + d.one("Gelu", "FastGelu", "QuickGelu"), x),
        lambda: d.node(
            MS + "FusedConv",
            image(d, 2, 2, least=5),
            d.values([4, 2, *attrs["kernel_shape"]]),
            vector,
            activation=name,
            activation_params=parameters,
            **attrs,
        ),
        lambda: d.node(
            MS + "FusedGemm",
            d.data([3, 4]),
            d.values([4, 4]),
            vector,
            transB=d.maybe(1),
            activation="LeakyRelu",
            activation_alpha=0.2,
        ),
        lambda: d.node(MS + "FusedMatMul", d.data([3, 3, 3, 3]), d.values([3, 3, 3, 3]), alpha=d.maybe(0.5), **turns),
        lambda: d.node(
            MS + "SkipLayerNormalization", x, skip, vector, d.maybe(-vector), d.maybe(vector), outputs=4, epsilon=0.01
        )[::3],
        lambda: d.node(
            MS + "SkipSimplifiedLayerNormalization", x, skip, vector, d.maybe(vector), outputs=4, epsilon=0.01
        )[::3],
        lambda: d.node("SimplifiedLayerNormalization", x, vector, epsilon=0.01),
        lambda: d.node(
            MS + "CDist", d.data([3, 4], smooth=True), d.values([2, 4]), metric=d.one("euclidean", "sqeuclidean")
        ),
    )()


@family
def embedding_norm(d):
    ids, kinds, mask, positions = (d.values([2, 3], "int32", 0, most) for most in (4, 1, 1, 4))
    kinds, segments = d.maybe((kinds, d.values([2, 4]))) or (None, None)
    tables = d.values([5, 4]), d.values([5, 4]), segments, d.values([4]), d.values([4])
    operands = d.input(ids, d.is_dynamic), kinds, *tables, d.maybe(mask), d.maybe(positions)
    return d.node(MS + "EmbedLayerNormalization", *operands, outputs=d.one(2, 3), epsilon=0.01)


def _mask(d, batch, count, total):
    ends, starts = d.values([batch], "int32", 1, total), d.values([batch], "int32", 0, 1)
    grids = (
        d.values(shape, "int32", 0, 1) | (np.arange(total) == 0) for shape in ([batch, total], [batch, count, total])
    )
    return d.one(None, ends, np.r_[ends, np.minimum(starts, ends - 1)], *grids)


@family
def fused_attention(d):
    (batch, count, length), past = d.ints(3, 1, 3), d.one(0, 0, 2)
    attrs = {"num_heads": 2, "scale": d.maybe(0.3), "unidirectional": d.maybe(1), "mask_filter_value": d.maybe(-3.0)}
    x, is_packed = d.data([batch, count, 8], low=-1, high=1), d.chance()
    length = count if is_packed or past or attrs["unidirectional"] else length
    mask = _mask(d, batch, count, length + past)
    bias = d.maybe(d.values([d.one(1, batch), d.one(1, 2), count, length + past]))
    cache = d.values([2, batch, 2, past, 4])
    if is_packed:
        widths = None if past else d.maybe([8, 8, 4])
        w, shift = d.values([8, sum(widths or [24])], low=-1, high=1), d.values([sum(widths or [24])])
        return d.node(
            MS + "Attention",
            x,
            w,
            shift,
            mask,
            cache if past else None,
            bias,
            outputs=1 + bool(past),
            qkv_hidden_sizes=widths,
            **attrs,
        )
    shape = [batch, length, 8] if past or d.chance(0.7) else [batch, 2, length, 4]
    operands = d.data(shape), d.data(shape), d.maybe(d.values([24])), mask, bias, *(cache if past else ())
    return d.node(MS + "MultiHeadAttention", x, *operands, outputs=3 if past else 1, **attrs)


@family
def rotary(d):
    batch, count, turned = d.randint(1, 2), d.randint(1, 3), d.one(None, 4)
    x, tables = d.data(d.one([batch, count, 16], [batch, 2, count, 8])), d.values([2, 9, (turned or 8) // 2])
    positions = d.values(d.one([1], [batch, count]), "int64", 0, 5)
    return d.node(
        MS + "RotaryEmbedding",
        x,
        positions,
        *tables,
        interleaved=d.maybe(1),
        rotary_embedding_dim=turned,
        num_heads=turned and 2,
    )


@family
def grouped_attention(d):
    past = d.one(0, 3)
    batch, count = d.one((1, 1), (2, 1), (1, 3), *[(2, 3)] * (not past))
    lengths = np.int32([past + count, past + count - (past and d.randint(0, 2))][:batch])
    q, k, v = (d.values([batch, count, heads * 16], low=-1, high=1) for heads in (4, 2, 2))
    given = [d.input(np.concatenate([q, k, v], 2)), None, None] if d.chance(0.3) else [d.input(q), k, v]
    cache, rotates = d.values([2, batch, 2, past, 16], low=-1, high=1), d.chance()
    attrs = {
        "scale": d.maybe(0.3),
        "softcap": d.maybe(2.0),
        "local_window_size": d.maybe(2),
        "rotary_interleaved": d.maybe(1),
    }
    tables = d.values([2, 9, 8], low=-1, high=1) if rotates else ()
    operands = *given, *cache, lengths - 1, np.int32(past + count), *tables
    return d.node(
        MS + "GroupQueryAttention", *operands, outputs=3, num_heads=4, kv_num_heads=2, do_rotary=int(rotates), **attrs
    )


@family
def quantized_operators(d):
    dtype, d.steps = d.one("uint8", "int8"), 1
    a, b = d.data([2, 3, 4, 5], dtype, low=-40, high=40), d.values([2, 3, 4, 5], dtype, -40, 40)
    own, other, result = ([d.constant(part) for part in quantization(d, dtype)] for _ in range(3))
    layout, unit = d.maybe(1), [d.constant(np.float32(1 / 256)), d.constant(np.array(np.iinfo(dtype).min, dtype))]
    return d.one(
        lambda: d.node(MS + d.one("QLinearAdd", "QLinearMul"), a, *own, b[d.one(..., 0)], *other, *result),
        lambda: d.node(MS + "QLinearSigmoid", a, *own, *result),
        lambda: d.node(MS + "QLinearLeakyRelu", a, *own, *result, alpha=0.25),
        lambda: d.node(MS + "QLinearSoftmax", a, *own, *unit, axis=d.axis(4), opset=d.one(11, 13)),
        lambda: d.node(MS + "QLinearGlobalAveragePool", a, *own, *result, channels_last=layout),
        lambda: d.node(
            MS + "QLinearAveragePool",
            a,
            *own,
            *result,
            channels_last=layout,
            count_include_pad=d.maybe(1),
            kernel_shape=[2, 2],
            pads=d.ints(4, 0, 1),
        ),
        lambda: d.node(MS + "QLinearConcat", *result, a, *own, b, *other, axis=d.axis(4)),
        lambda: d.node(MS + "QLinearWhere", d.values([4, 5], bool), a, *own, b, *other, *result),
    )()


@family
def quantized_weights(d):
    dtype, d.steps = d.one("uint8", "int8"), 1
    x, a, w = d.data([2, 3, 6], smooth=True), d.data([3, 6], "uint8", high=30), d.values([6, 6], dtype, -20, 20)
    own, (scale, zero), bias = quantization(d, "uint8"), quantization(d, dtype, d.one([], [6])), d.maybe(d.values([6]))
    result, shift = d.maybe(quantization(d, "uint8")) or (), d.maybe(d.values([6], "int32"))
    packed, packed_scale = d.values([6, 18], dtype, -9, 9), quantization(d, dtype, d.one([], [18]))
    return d.one(
        lambda: d.node(MS + "DynamicQuantizeMatMul", x, w, scale, d.maybe(zero), bias),
        lambda: d.node(MS + "MatMulIntegerToFloat", a, w, own[0], scale, d.maybe(own[1]), d.maybe(zero), bias),
        lambda: d.node(MS + "QGemm", a, *own, w, scale, zero, shift, *result, transB=d.maybe(1), alpha=d.maybe(0.5)),
        lambda: d.node(
            MS + "QAttention",
            d.data([2, 3, 6], "uint8", high=30),
            packed,
            d.values([18]),
            own[0],
            packed_scale[0],
            _mask(d, 2, 3, 3),
            own[1],
            packed_scale[1],
            num_heads=2,
        ),
    )()


@family
def quantized_lstm(d):
    direction = d.one("forward", "bidirectional")
    sides = 1 + (direction != "forward")
    w, r = (d.constant(d.values([sides, size, 8], "int8", -9, 9)) for size in (3, 2))
    scales = [d.values(d.one([sides], [sides, 8]), low=0.02, high=0.1, smooth=True) for _ in "wr"]
    factors = [part for scale in scales for part in (scale, np.zeros_like(scale, np.int8))]
    operands = d.data([3, 2, 3], smooth=True), w, r, d.values([sides, 16]), None, None, None, None, *factors
    d.tolerance = 1e-2  # a state can round to the next step
    return d.node(MS + "DynamicQuantizeLSTM", *operands, outputs=3, hidden_size=2, direction=direction)


@family
def packed_weights(d):
    depth, bits = d.one(16, 40, 48), d.one(4, 4, 8)
    blocks = -(-depth // 16)
    packed, scales = (
        d.values([3, blocks, 2 * bits], "uint8", 0, 255),
        d.values([3 * blocks], low=0.01, high=0.02, smooth=True),
    )
    zeros = d.one(
        None, d.values([3 * -(-blocks * bits // 8)], "uint8", 0, 255), *[d.values([3 * blocks], high=9)] * (bits == 4)
    )
    operands = d.constant(packed), d.constant(scales), zeros, None, d.maybe(d.values([3]))
    return d.node(MS + "MatMulNBits", d.data([2, depth]), *operands, K=depth, N=3, bits=bits, block_size=16)


def _floats(d, count, **how):
    return d.values([count], smooth=True, **how).tolist()


@family
def preprocessing(d):
    dtype = d.one("float32", "float32", "float64", "int64")
    x, count, keys = d.data(d.one([4], [3, 4]), dtype), d.one(1, 4), d.sample(range(-3, 4), 3)
    d.ml_opset = 4  # before it, ONNX Runtime finds no key of NaN
    holes = d.input(np.where(d.values([3, 4], bool), np.float32("nan"), d.values([3, 4])))
    return d.one(
        lambda: d.node(ML + "Scaler", x, offset=_floats(d, count), scale=_floats(d, count)),
        lambda: d.node(ML + "Normalizer", x, norm=d.one("MAX", "L1", "L2")),
        lambda: d.node(ML + "Binarizer", x, threshold=0.5),
        lambda: d.node(
            ML + "Imputer", holes, imputed_value_floats=_floats(d, count), replaced_value_float=d.one(np.nan, 0.5)
        ),
        lambda: d.node(ML + "ArrayFeatureExtractor", x, d.values(d.shape(0, 2, 0), "int64", 0, 3)),
        lambda: d.node(ML + "FeatureVectorizer", x, x, inputdimensions=d.ints(2, 3, 5)),
        lambda: d.node(ML + "OneHotEncoder", x, cats_int64s=keys),
        lambda: d.node(
            ML + "LabelEncoder",
            d.data([5], "int64"),
            keys_int64s=keys,
            values_floats=_floats(d, 3),
            default_float=d.maybe(9.0),
        ),
        lambda: d.node(ML + "LabelEncoder", holes, keys_floats=[np.nan, 0.5, 1.0], values_int64s=keys),
    )()


@family
def linear_models(d):
    x, count = d.data([5, 3], "float32"), d.randint(2, 4)
    labels, transform = d.sample(range(9), count), d.choice(TRANSFORMS)
    plane = {"coefficients": _floats(d, 3 * count), "intercepts": _floats(d, count), "post_transform": transform}
    sizes, pairs = d.ints(count, 1, 3), count * (count - 1) // 2
    kernel = {"kernel_type": d.one("LINEAR", "POLY", "RBF", "SIGMOID"), "kernel_params": [0.1, 0.5, 3.0]}
    kernel |= {"support_vectors": _floats(d, 3 * sum(sizes))}
    odds = d.maybe({"prob_a": _floats(d, pairs, high=0), "prob_b": _floats(d, pairs)}) or {}
    d.tolerance, transform = 1e-3, None if odds else transform
    return d.one(
        lambda: d.node(ML + "LinearRegressor", x, targets=count, **plane),
        lambda: d.node(ML + "LinearClassifier", x, outputs=2, classlabels_ints=labels, **plane),
        lambda: d.node(
            ML + "SVMRegressor",
            x,
            n_supports=sum(sizes),
            coefficients=_floats(d, sum(sizes)),
            rho=[0.3],
            one_class=d.maybe(1),
            **kernel,
        ),
        lambda: d.node(
            ML + "SVMClassifier",
            x,
            outputs=2,
            classlabels_ints=labels,
            vectors_per_class=sizes,
            coefficients=_floats(d, (count - 1) * sum(sizes)),
            rho=_floats(d, pairs),
            post_transform=transform,
            **kernel,
            **odds,
        ),
    )()


def _grow(d, depth, nodes):
    """Adds `[feature, threshold, true, false]` or None for each node of a tree, and gives the root's position."""
    nodes.append(None)
    at = len(nodes) - 1
    if depth and (not at or d.chance(0.7)):
        nodes[at] = [d.randrange(3), d.randint(-4, 4) / 2, _grow(d, depth - 1, nodes), _grow(d, depth - 1, nodes)]
    return at


def _features(d, dtype):
    x = d.values([d.one(1, 7, 300), 3], dtype)
    return d.input(
        np.where(d.arrays.random(x.shape) < 0.1, np.nan, x).astype(dtype) if dtype[0] == "f" else x, d.is_dynamic
    )


@family
def trees(d):
    modes = d.one(["BRANCH_LEQ"], ["BRANCH_LT"], [f"BRANCH_{mode}" for mode in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")])
    count, is_classifier, style = d.randint(1, 3), d.chance(), d.one("all", "by tree")
    rows, weights, low = [], [], d.one(0, -1)
    for tree in range(count * d.randint(1, 2)):
        _grow(d, 3, nodes := [])
        for at, node in enumerate(nodes):
            rows.append((tree, at, *(node or [0, 0.0, 0, 0]), d.choice(modes) if node else "LEAF", d.randint(0, 1)))
            targets = [] if node else range(count) if style == "all" else [tree % count]
            weights += [(tree, at, target, d.uniform(low, 1)) for target in targets]
    names = [
        "treeids",
        "nodeids",
        "featureids",
        "values",
        "truenodeids",
        "falsenodeids",
        "modes",
        "missing_value_tracks_true",
    ]
    attrs = {f"nodes_{name}": column for name, column in zip(names, zip(*rows, strict=True), strict=True)}
    stem = "class" if is_classifier else "target"
    attrs |= {
        f"{stem}_{name}": column
        for name, column in zip(("treeids", "nodeids", "ids", "weights"), zip(*weights, strict=True), strict=True)
    }
    attrs |= {"base_values": d.maybe(_floats(d, count)), "post_transform": d.choice(TRANSFORMS)}
    x = _features(d, d.one("float32", "float32", "float64", *["int64"] * is_classifier))
    if is_classifier:
        d.explain(
            count == 1 and attrs["post_transform"] and not low, "the label of a logistic score with no negative weight"
        )
        d.explain(count == 2, "a tree classifier with two classes and two scores")
        return d.node(
            ML + "TreeEnsembleClassifier",
            x,
            outputs=2,
            classlabels_int64s=d.one([0, 1, 2], [7, 5, 6])[: max(count, 2)],
            **attrs,
        )
    return d.node(
        ML + "TreeEnsembleRegressor",
        x,
        n_targets=count,
        aggregate_function=d.one("SUM", "AVERAGE", "MIN", "MAX"),
        **attrs,
    )


@family
def tree_ensemble(d):
    d.ml_opset, dtype, count, nodes, roots = 5, d.one("float32", "float64"), d.randint(1, 2), [], []
    for _ in range(d.randint(1, 3)):
        _grow(d, 3, own := [])
        roots.append(len(nodes))
        nodes += [node and [*node[:2], node[2] + roots[-1], node[3] + roots[-1]] for node in own]
    inner, leaves = ([at for at, node in enumerate(nodes) if (node is None) == side] for side in (False, True))
    modes = d.ints(len(inner), 0, 6)
    members = [item for mode in modes if mode == 6 for item in (*d.sample(range(4), 2), np.nan)]
    tensors = {
        "nodes_splits": [nodes[at][1] for at in inner],
        "leaf_weights": _floats(d, len(leaves)),
        "membership_values": members,
    }
    attrs = {name: numpy_helper.from_array(np.array(listed, dtype)) for name, listed in tensors.items() if listed}
    for side, column in (("true", 2), ("false", 3)):
        children = [nodes[at][column] for at in inner]
        attrs[f"nodes_{side}leafs"] = [int(child in leaves) for child in children]
        attrs[f"nodes_{side}nodeids"] = [(leaves if child in leaves else inner).index(child) for child in children]
    attrs |= {
        "nodes_modes": numpy_helper.from_array(np.uint8(modes)),
        "nodes_featureids": [nodes[at][0] for at in inner],
    }
    attrs |= {"leaf_targetids": d.ints(len(leaves), 0, count - 1), "tree_roots": list(map(inner.index, roots))}
    attrs["nodes_missing_value_tracks_true"] = d.maybe(d.ints(len(inner), 0, 1))
    return d.node(
        ML + "TreeEnsemble", _features(d, dtype), n_targets=count, aggregate_function=d.randint(0, 3), **attrs
    )
