"""Families of the standard's ops on tensors of any shape, and chains of them."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tests.differential.onnx_draft import ANY, FAMILIES, FLOATS, NUMBERS, Unfit, family

STEPS = []


def step(dtypes=ANY, least=0, **how):
    """A family that takes a tensor, and so can also be a step of a chain."""

    def register(function):
        def alone(d):
            return function(d, d.data(d.shape(least), d.choice(dtypes), **how))

        alone.__name__ = function.__name__
        STEPS.append((function, dtypes, least))
        return family(alone)

    return register


def _chain(d):
    x = d.input(np.round(d.values(d.shape(1), "float32") * 2) / 2, d.is_dynamic)
    d.since(13)
    for _ in range(d.randint(2, 5)):
        fitting = [f for f, dtypes, least in STEPS if x.array.dtype.name in dtypes and x.array.ndim >= least]
        x = d.computed(d.choice(fitting)(d, x)[0])
        if x.array.ndim > 5 or x.array.size > 5000:
            raise Unfit
    return [x.name]


FAMILIES.update({f"chain_{number}": _chain for number in range(5)})


@family
def unary(d):
    kinds = (
        "Abs Ceil Cos Cosh Exp Floor IsNaN Log Reciprocal Sign Sin Sinh Sqrt Tan Tanh Acos Acosh Asin Asinh Atan Atanh "
    )
    kinds += "Neg Round Erf Sigmoid Softplus Softsign HardSwish Mish Relu IsInf"
    return d.node(d.choice(kinds.split()), d.data(d.shape(), d.choice(FLOATS), special=True))


@family
def activation(d):
    alpha, beta = d.one(None, 0.5, 1.5), d.one(None, 0.25, -0.5)
    kind, attrs = d.one(
        *((kind, {"alpha": alpha}) for kind in ("Elu", "LeakyRelu", "ThresholdedRelu", "Celu", "Swish")),
        ("HardSigmoid", {"alpha": alpha, "beta": beta}),
        ("Selu", {"alpha": alpha, "gamma": beta}),
        ("Shrink", {"lambd": alpha, "bias": beta}),
        ("Gelu", {"approximate": d.one(None, "tanh")}),
    )
    return d.node(kind, d.data(d.shape(), d.choice(FLOATS)), **attrs)


@step(NUMBERS)
def arithmetic(d, x):
    kind = d.one("Add", "Sub", "Mul", "Max", "Min", "Sum", "Less", "Equal", "GreaterOrEqual", "PRelu")
    return d.node(kind, x, np.round(d.values(d.broadcastable(x.array.shape), x.array.dtype)))


@family
def division(d):
    shape, dtype, kind = d.shape(), d.choice(NUMBERS), d.one("Div", "Mod", "Mean")
    divisor = d.values(d.broadcastable(shape), dtype)
    divisor[divisor == 0] = 2
    fmod = (int(dtype[0] == "f" or d.chance())) if kind == "Mod" else None
    return d.node(kind, d.data(shape, dtype, low=-9, high=9), divisor, fmod=fmod)


@family
def power(d):
    shape, dtype = d.shape(), d.one(*FLOATS, "int32", "int64")
    other = d.one(dtype, dtype, "float32", "int64")
    exponent = d.values(d.broadcastable(shape), other, low=-2 * (dtype[0] == "f"))
    return d.node("Pow", d.data(shape, dtype, low=-3 * (dtype[0] == "f" or other[0] != "f")), exponent)


@family
def bits(d):
    d.since(18)
    shape, kind = d.shape(), d.one("BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitShift")
    dtype = d.one("uint8", "uint32", "uint64", *["int32", "int8"] * (kind != "BitShift"))
    direction = d.one("LEFT", "RIGHT") if kind == "BitShift" else None
    return d.node(
        kind, d.data(shape, dtype, high=99), d.values(d.broadcastable(shape), dtype, high=7), direction=direction
    )


@family
def cast(d):
    to = d.choice(ANY)
    x = d.data(d.shape(), d.choice(ANY), low=0 if to[0] == "u" else -9, high=9)
    return d.node("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(to)))


@family
def bfloat16(d):
    d.since(13)
    x = d.values([20], special=True) * np.float32(d.one(1, 1e-39, 1e38, 1000))
    x[:4] = 1 + np.float32([1, 3, 5, 1.001]) / 256
    d.tolerance = 0
    return d.node("Cast", *d.node("Cast", d.input(x), to=TensorProto.BFLOAT16), to=TensorProto.FLOAT)


@step(NUMBERS, special=True)
def clip(d, x):
    if d.opset < 11:
        return d.node("Clip", x, min=d.maybe(-1.0), max=d.maybe(1.5))
    return d.node("Clip", x, *(d.maybe(d.values([], x.array.dtype)) for _ in range(2)))


@step()
def where(d, x):
    shape = x.array.shape
    return d.node("Where", d.values(d.broadcastable(shape), bool), x, d.values(d.broadcastable(shape), x.array.dtype))


def _reduce(d, x, kind):
    axes, keepdims = d.maybe(d.axes(x.array.ndim, 0)), d.one(None, 0, 1)
    if d.opset >= (13 if kind == "Sum" else 18):
        return d.node(f"Reduce{kind}", x, axes, keepdims=keepdims, noop_with_empty_axes=d.maybe(1))
    return d.node(f"Reduce{kind}", x, axes=axes or None, keepdims=keepdims)


@step((*FLOATS, "int32", "int64"))
def exact_reduction(d, x):
    return _reduce(d, x, d.one("Sum", "Max", "Min", "L1", "SumSquare"))


@family
def reduction(d):
    kind, dtype = d.one("Mean", "L2", "LogSum", "LogSumExp", "Prod"), d.one(*FLOATS, "int32")
    size = 1 if kind == "Prod" else d.one(3, 100)
    x = d.data(d.shape(), dtype, low=1 if "Log" in kind else -size, high=size)
    d.explain(kind == "Mean" and not x.array.size, "ReduceMean of nothing")
    d.steps = 1
    return _reduce(d, x, kind)


@step(NUMBERS, 1)
def search(d, x):
    last = d.maybe(1) if d.opset >= 12 else None
    return d.node(d.one("ArgMax", "ArgMin"), x, axis=d.axis(x.array.ndim), keepdims=d.maybe(0), select_last_index=last)


@step(NUMBERS, 1)
def running_sum(d, x):
    d.since(11)
    return d.node("CumSum", x, d.axis(x.array.ndim), exclusive=d.maybe(1), reverse=d.maybe(1))


@family
def top_k(d):
    d.since(11)
    shape = d.shape(1, 3, empty=0)
    axis = d.axis(len(shape))
    shape[axis] = d.one(shape[axis], 70, 333, 2500)
    x, k = d.data(shape, d.choice(NUMBERS), high=d.one(3, 99)), d.randint(0, min(shape[axis], 9))
    return d.node("TopK", x, [k], outputs=2, axis=axis, largest=d.maybe(0))


@step(least=1)
def slice_(d, x):
    d.since(10)
    axes = d.axes(x.array.ndim)
    far = (2**63 - 1, -(2**63), 2**31 - 1, -(2**31), 99, -99)
    starts, ends = ([d.choice(far) if d.chance(0.25) else d.randint(-6, 6) for _ in axes] for _ in range(2))
    steps = d.maybe([d.one(1, 1, 2, 3, -1, -1, -2) for _ in axes])
    return d.node("Slice", x, starts, ends, axes, steps)


@step(least=1)
def pad(d, x):
    d.since(11)
    mode, rank = d.one("constant", "edge", "reflect", *["wrap"] * (d.opset >= 19)), x.array.ndim
    axes = d.maybe(d.axes(rank)) if d.opset >= 18 else None
    amounts = d.ints(2 * len(axes or range(rank)), d.one(0, 0, -1), 2)
    return d.node("Pad", x, amounts, d.maybe(d.values([], x.array.dtype)), axes, mode=mode)


@step()
def reshape(d, x):
    shape = list(x.array.shape)
    kept = d.randint(0, len(shape))
    wanted = [*(d.one(0, size) for size in shape[:kept]), *d.one([-1], [1, -1], shape[kept:][::-1])]
    return d.node("Reshape", x, wanted, allowzero=d.maybe(1) if d.opset >= 14 else None)


@step()
def rearrange(d, x):
    rank = x.array.ndim
    d.explain(not rank, "NonZero of a scalar")
    return d.one(
        lambda: d.node("Transpose", x, perm=d.maybe(d.sample(range(rank), rank) or None)),
        lambda: d.node("Flatten", x, axis=d.randint(-rank, rank)),
        lambda: d.node("Tile", x, d.ints(rank, 0, 2)),
        lambda: d.node(
            "Expand", x, [*d.ints(d.randint(0, 1), 1, 2), *(d.one(1, 3 if n == 1 else n) for n in x.array.shape)]
        ),
        lambda: d.node(
            "Shape", x, **{"start": d.randint(-5, 5), "end": d.maybe(d.randint(-5, 5))} if d.opset >= 15 else {}
        ),
        lambda: d.node("Trilu", x, d.maybe(d.randint(-3, 3)), upper=d.maybe(0)),
        lambda: d.node("NonZero", x),
    )()


@step()
def squeeze(d, x):
    kind, rank = d.one("Squeeze", "Unsqueeze"), x.array.ndim
    ones = [axis - rank * d.chance() for axis, size in enumerate(x.array.shape) if size == 1 and d.chance()]
    axes = ones or None if kind == "Squeeze" else d.sample(range(rank + 2), 2)
    return d.node(kind, x, axes) if d.opset >= 13 else d.node(kind, x, axes=axes)


@step(least=1)
def split_and_join(d, x):
    axis, count = d.axis(x.array.ndim), d.randint(1, 3)
    lengths = d.maybe(np.diff([0, *sorted(d.ints(count - 1, 0, x.array.shape[axis])), x.array.shape[axis]]).tolist())
    if d.opset < 13:
        parts = d.node("Split", x, outputs=count, axis=axis, split=lengths)
    else:
        parts = d.node(
            "Split", x, lengths, outputs=count, axis=axis, num_outputs=None if lengths or d.opset < 18 else count
        )
    return d.node("Concat", *parts[::-1], axis=axis) if d.chance() else parts


def _positions(d, shape, size):
    return d.values(shape, "int64", -size, max(size - 1, 0))


@step(least=1)
def gather(d, x):
    d.since(12)
    shape, axis = x.array.shape, d.axis(x.array.ndim)
    if d.chance(0.4):
        return d.node("Gather", x, _positions(d, d.shape(0, 2), shape[axis]).astype(d.one("int32", "int64")), axis=axis)
    if d.chance():
        return d.node(
            "GatherElements", x, _positions(d, [d.randint(min(n, 1), n) for n in shape], shape[axis]), axis=axis
        )
    batch = d.randrange(len(shape))
    points = [_positions(d, [*shape[:batch], 2], size) for size in shape[batch : d.randint(batch + 1, len(shape))]]
    return d.node("GatherND", x, np.stack(points, -1), batch_dims=batch)


@step(("float32", "float64", "int32", "int64"), 1)
def scatter(d, x):
    d.since(18)
    shape, axis, reduction = x.array.shape, d.axis(x.array.ndim), d.one(None, "add", "mul", "min", "max")
    if d.chance():
        at = _positions(d, [d.randint(min(n, 1), n) for n in shape], shape[axis])
        return d.node(
            "ScatterElements", x, at, np.round(d.values(at.shape, x.array.dtype)), axis=axis, reduction=reduction
        )
    depth = d.randint(1, len(shape))
    at = np.stack([_positions(d, [3], size) for size in shape[:depth]], -1)
    return d.node("ScatterND", x, at, np.round(d.values([3, *shape[depth:]], x.array.dtype)), reduction=reduction)


@step(least=1)
def select(d, x):
    d.since(11)
    axis = d.maybe(d.axis(x.array.ndim))
    if d.chance() or not x.array.size:  # ONNX Runtime's Unique aborts on an empty tensor
        return d.node("Compress", x, d.values([d.randint(0, x.array.shape[axis or 0])], bool), axis=axis)
    return d.node("Unique", x, outputs=4, axis=axis, sorted=d.maybe(0))


@step(("float32", "int64"), 1)
def branch(d, x):
    """What PyTorch writes for `squeeze`, so the rank depends on a size."""
    d.since(13)
    axis = d.constant(np.int64([d.randrange(x.array.ndim)]))
    (is_one,) = d.node("Equal", *d.node("Gather", *d.node("Shape", x), axis), d.constant(np.int64([1])))
    sides = {}
    for side, kind, operands in (("then", "Squeeze", [x.name, axis.name]), ("else", "Neg", [x.name])):
        name = f"{side}{len(d.nodes)}"
        output = helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.array.dtype), None)
        sides[f"{side}_branch"] = helper.make_graph([helper.make_node(kind, operands, [name])], name, [], [output])
    return d.node("If", is_one, **sides)


@step(("float32", "int64"))
def loop(d, x):
    d.since(11)
    tag, code, rank = len(d.nodes), helper.np_dtype_to_tensor_dtype(x.array.dtype), [1] * d.chance()
    turn, go, held, again, added, seen = (f"{name}{tag}" for name in ("turn", "go", "held", "again", "added", "seen"))
    nodes = [("Identity", [go], [again]), ("Add", [held, x.name], [added]), ("Identity", [d.one(turn, added)], [seen])]
    inputs = [(turn, TensorProto.INT64, rank), (go, TensorProto.BOOL, rank), (held, code, None)]
    body = helper.make_graph(
        [helper.make_node(*node) for node in nodes],
        "body",
        [helper.make_tensor_value_info(*entry) for entry in inputs],
        list(map(helper.make_empty_tensor_value_info, (again, added, seen))),
    )
    return d.node("Loop", d.randint(1, 3), d.maybe(np.array(True)), x, outputs=2, body=body)[:: d.one(1, -1)]


@step(("float32", "int64"), 1)
def sequence(d, x):
    d.since(11)
    axis, split = d.axis(x.array.ndim), d.maybe(d.randint(1, 3))
    d.explain(split is not None, "SplitToSequence with `split` and `keepdims`")
    items = d.node("SplitToSequence", x, split, axis=axis, keepdims=d.maybe(0))
    items = d.node("SequenceInsert", *items, *d.node("SequenceAt", *items, d.one(0, -1)), d.maybe(d.one(0, -1, 1)))
    items = d.node("SequenceErase", *items, d.maybe(d.one(0, -1))) if d.chance() else items
    return d.node("ConcatFromSequence", *items, axis=axis, new_axis=d.maybe(1))


@family
def range_(d):
    d.since(11)
    dtype = d.one("float32", "float32", "float64", "int32", "int64")
    unit = d.one(0.1, 0.01, 0.3, 0.7, 1 / 3) if dtype[0] == "f" else 1
    start, stop, delta = d.randint(-9, 9), d.randint(-20, 40), d.one(1, 1, 2, 3, -1, -2)
    return d.node("Range", *(np.array(count * unit, dtype) for count in (start, stop, delta)))


@family
def make(d):
    dtype = d.one("float32", "int64")
    return d.one(
        lambda: d.node("ConstantOfShape", d.shape(), value=d.maybe(numpy_helper.from_array(d.values([1], dtype)))),
        lambda: d.node("EyeLike", d.data(d.shape(2, 2), dtype), k=d.randint(-3, 3), dtype=d.maybe(TensorProto.DOUBLE)),
        lambda: d.node("OneHot", d.data([2, 3], "int64", low=-5, high=5), 4, d.values([2]), axis=d.axis(3)),
        lambda: d.node("Dropout", d.data(d.shape()), outputs=1 + (d.opset >= 12)),
        lambda: d.node(
            "ReverseSequence", d.data([3, 3, 2], dtype), d.ints(3, 0, 3), **d.one({}, {"batch_axis": 0, "time_axis": 1})
        ),
        lambda: d.node(
            "DepthToSpace", d.data([2, 8, 2, 3]), blocksize=2, mode=d.maybe("CRD") if d.opset > 10 else None
        ),
        lambda: d.node("SpaceToDepth", d.data([2, 3, 4, 6]), blocksize=2),
        lambda: d.node("CenterCropPad", d.data(d.shape(3, 3, 0)), d.ints(2, 1, 6), axes=d.sample(range(3), 2)),
    )()


@family
def products(d):
    (m, k, n), dtype = d.shape(3, 3), d.one(*FLOATS, "int32")
    if d.chance(0.4):
        batch = d.shape(0, 2)
        a, b = d.one([k], [*batch, m, k]), d.one([k], [*d.broadcastable(batch), k, n])
        return d.node("MatMul", d.data(a, dtype), d.values(b, dtype))
    if d.chance():
        equation = d.one("ij,jk->ik", "ij,jk", "...j,jk->k...", "ij,jk->", "ij,jk->j")
        return d.node("Einsum", d.data([m, k], dtype), d.values([k, n], dtype), equation=equation)
    dtype, turns = d.choice(FLOATS), d.ints(2, 0, 1)
    a, b = d.data([k, m] if turns[0] else [m, k], dtype), d.values([n, k] if turns[1] else [k, n], dtype)
    attrs = {"transA": turns[0], "transB": turns[1], "alpha": d.maybe(0.5), "beta": d.one(None, 0.0, 2.0)}
    return d.node("Gemm", a, b, d.maybe(d.values(d.broadcastable([m, n]), dtype)), **attrs)
