"""The ONNX nodes for each op that `legalize` leaves, but for control flow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pirx.interop.onnx.dtypes import CODE_OF_DTYPE
from pirx.interop.onnx.graph import Graph
from pirx.ir import Dim, Value, dims
from pirx.ir.types import F32, F64, I64, DType


class Operand(NamedTuple):
    name: str
    value: Value

    @property
    def dtype(self) -> DType:
        return self.value.tensor_type.dtype

    @property
    def shape(self) -> tuple[Dim, ...]:
        return self.value.tensor_type.shape

    @property
    def size(self) -> int | str:
        """An `i64[]`, as a number if that is known."""
        return self.value.known if isinstance(self.value.known, int) else self.name

    def is_at_least(self, bound: int) -> bool:
        return self.value.known is not None and bool(dims.less_equal(bound, self.value.known))


Writer = Callable[..., str]
"""Takes the graph, the operands and the attributes, and gives the result's name."""

_SAME_NAME = "sqrt exp log sin cos tan sinh cosh tanh erf floor ceil equal less greater add where"
_DIRECT = {
    **{name: name.capitalize() for name in _SAME_NAME.split()},
    **{f"arc{name}": f"A{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"logical_{name}": name.capitalize() for name in ("and", "or", "xor", "not")},
    **{"subtract": "Sub", "multiply": "Mul", "divide": "Div", "power": "Pow", "negative": "Neg", "absolute": "Abs"},
    **{"checked_add": "Add", "checked_subtract": "Sub", "checked_multiply": "Mul", "remainder": "Mod"},
    **{"rint": "Round", "isnan": "IsNaN", "less_equal": "LessOrEqual", "greater_equal": "GreaterOrEqual"},
    **{"matmul": "MatMul", "list_append": "SequenceInsert", "list_get": "SequenceAt", "list_length": "SequenceLength"},
}


def _direct(op_type: str, since: int = 0, **fixed: Any) -> Writer:
    def write(g: Graph, *operands: Operand, **attrs: Any) -> str:
        g.require(since, op_type)
        return g(op_type, *(operand.name for operand in operands), **fixed, **attrs)

    return write


def _sizes(g: Graph, operands: Sequence[Operand]) -> str:
    return g.vector([operand.size for operand in operands])


def _extreme(op_type: str) -> Writer:
    def write(g: Graph, x: Operand, y: Operand) -> str:
        if x.dtype.kind != "f":  # opset 11 has none for integers, and ONNX Runtime's are wrong for some of int64
            return g("Where", g("Less" if op_type == "Min" else "Greater", x.name, y.name), x.name, y.name)
        bound = g.initializers.get(y.name) if y.value.produced_by("constant") else None
        is_relu = op_type == "Max" and x.dtype == F32 and bound is not None and not bound.ndim and bound == 0
        return g("Relu", x.name) if is_relu else g(op_type, x.name, y.name)

    return write


def _floor_divide(g: Graph, x: Operand, y: Operand) -> str:
    quotient = g("Div", x.name, y.name)
    if x.dtype.kind == "u" or (x.is_at_least(0) and y.is_at_least(0)):
        return quotient
    # Div rounds towards zero. It rounded up if what it leaves is not the remainder, which has the divisor's sign.
    is_floor = g("Equal", g("Sub", x.name, g("Mul", quotient, y.name)), g("Mod", x.name, y.name))
    return g("Sub", quotient, g("Cast", g("Not", is_floor), to=CODE_OF_DTYPE[x.dtype]))


def _dim(g: Graph, x: Operand, *, axis: int) -> str:
    return g("Gather", g.shared(("shape", x.name), lambda: g("Shape", x.name)), g.constant(axis))


def _reshape(g: Graph, x: Operand, *sizes: Operand) -> str:
    shape = [operand.value.known for operand in sizes]
    if [dim for dim in shape if dim != 1] == [dim for dim in x.shape if dim != 1]:
        squeezed, added = ([axis for axis, dim in enumerate(side) if dim == 1] for side in (x.shape, shape))
        name = g.with_axes("Squeeze", x.name, squeezed, 13) if squeezed else x.name
        return g.with_axes("Unsqueeze", name, added, 13) if added else name
    # Before opset 14, a size of 0 always stands for the input's size there.
    is_own = [axis < len(x.shape) and dim == x.shape[axis] for axis, dim in enumerate(shape)]
    doubtful = [axis for axis, size in enumerate(sizes) if not size.is_at_least(1)]
    if all(is_own[axis] for axis in doubtful):
        return g("Reshape", x.name, g.vector([0 if axis in doubtful else s.size for axis, s in enumerate(sizes)]))
    if len(doubtful) == 1:
        return g("Reshape", x.name, g.vector([-1 if axis in doubtful else s.size for axis, s in enumerate(sizes)]))
    wanted = _sizes(g, sizes)
    if g.opset >= 14:
        return g("Reshape", x.name, wanted, allowzero=1)
    # An empty tensor is given -1 for its first 0 and 1 for the others, which a slice then cuts.
    is_zero = g("Equal", wanted, g.constant(0))
    is_first = g("Equal", g.constant(range(len(sizes))), g("ArgMax", g("Cast", is_zero, to=CODE_OF_DTYPE[F32])))
    loose = g("Where", is_zero, g("Where", is_first, g.constant(-1), g.constant(1)), wanted)
    return g("Slice", g("Reshape", x.name, loose), g.constant([0] * len(sizes)), wanted)


def _slice_end(g: Graph, start: Operand, count: Operand, step: Operand) -> int | str:
    lowest = np.iinfo(np.int64).min  # going backwards, an end of -1 would count from the far end
    if isinstance(start.size, int) and isinstance(count.size, int) and isinstance(step.size, int):
        stop = start.size + count.size * step.size
        return lowest if stop < 0 and count.size else stop
    length = count.name if step.size == 1 else g("Mul", count.name, step.name)
    end = length if start.size == 0 else g("Add", start.name, length)
    if step.is_at_least(1):
        return end
    is_past = g("And", g("Less", end, g.constant(0)), g("Greater", count.name, g.constant(0)))
    return g("Where", is_past, g.constant(lowest), end)


def _slice(g: Graph, x: Operand, *bounds: Operand, axes: Sequence[int]) -> str:
    ends = g.vector([_slice_end(g, *bounds[at : at + 3]) for at in range(0, len(bounds), 3)])
    return g("Slice", x.name, _sizes(g, bounds[::3]), ends, g.constant(axes), _sizes(g, bounds[2::3]))


def _pad(g: Graph, x: Operand, value: Operand, *amounts: Operand, axes: Sequence[int]) -> str:
    sides = [dict(zip(axes, amounts[side::2], strict=True)) for side in (0, 1)]
    pads = [side[axis].size if axis in side else 0 for side in sides for axis in range(len(x.shape))]
    return g("Pad", x.name, g.vector(pads), value.name)


_REDUCTIONS = {"add": ("add", 16), "multiply": ("mul", 16), "minimum": ("min", 18), "maximum": ("max", 18)}


def _scatter(g: Graph, x: Operand, updates: Operand, index: Operand, *, axis: int, mode: str) -> str:
    """ONNX Runtime applies the updates of ScatterElements in order, and not those of ScatterND."""
    attrs = {}
    if mode != "set":
        attrs["reduction"], since = _REDUCTIONS[mode]
        g.require(since, f"a scatter in the mode {mode!r}")
    indices = index.name
    if others := [other for other in range(len(x.shape)) if other != axis]:
        indices = g("Expand", g.with_axes("Unsqueeze", indices, others, 13), g("Shape", updates.name))
    return g("ScatterElements", x.name, indices, updates.name, axis=axis, **attrs)


def _argsort(g: Graph, x: Operand, *, axis: int) -> str:
    count = g.vector([_dim(g, x, axis=axis)])
    return str(g.add("TopK", [x.name, count], [g.name("sorted"), g.name(g.hint)], axis=axis, largest=0).output[1])


def _reduction(op_type: str, since: int) -> Writer:
    return lambda g, x, *, axes: g.with_axes(op_type, x.name, axes, since, keepdims=0)


def _convolution(op_type: str) -> Writer:
    return lambda g, *operands, groups, **attrs: g(op_type, *(x.name for x in operands), group=groups, **attrs)


def _pool(op_type: str, **fixed: Any) -> Writer:
    def write(g: Graph, x: Operand, *, window: Any, dilations: Any, **attrs: Any) -> str:
        spread = {"dilations": dilations} if max(dilations) > 1 else {}
        return g(op_type, x.name, kernel_shape=window, **spread, **fixed, **attrs)

    return write


def _random_below(g: Graph, limit: Operand) -> str:
    drawn = g("Reshape", g("RandomUniform", shape=[1], dtype=CODE_OF_DTYPE[F64]), g.vector([]))
    size = g("Max", g("Cast", limit.name, to=CODE_OF_DTYPE[F64]), g.constant(0, F64))
    return g("Cast", g("Mul", drawn, size), to=CODE_OF_DTYPE[I64])


def _list_set(g: Graph, items: Operand, index: Operand, item: Operand) -> str:
    at = g("Mod", index.name, g("SequenceLength", items.name))
    return g("SequenceErase", g("SequenceInsert", items.name, item.name, at), g("Add", at, g.constant(1)))


WRITERS: dict[str, Writer] = {
    **{name: _direct(op_type) for name, op_type in _DIRECT.items()},
    **{f"bitwise_{name}": _direct(f"Bitwise{name.capitalize()}", 18) for name in ("and", "or", "xor")},
    "constant": lambda g, *, value: g.constant(value, value.dtype),
    "stop_gradient": lambda g, x: x.name,
    "with_gradient": lambda g, result, *sources, formula: result.name,
    "ensure_shape": lambda g, x, *sizes: x.name,
    "cast": lambda g, x, *, dtype: g("Cast", x.name, to=CODE_OF_DTYPE[np.dtype(dtype)]),
    "dim": _dim,
    "iota": lambda g, count: g("Range", g.constant(0), count.name, g.constant(1)),
    "random_below": _random_below,
    "minimum": _extreme("Min"),
    "maximum": _extreme("Max"),
    "floor_divide": _floor_divide,
    "fmod": _direct("Mod", fmod=1),
    "reshape": _reshape,
    "broadcast_to": lambda g, x, *sizes: g("Expand", x.name, _sizes(g, sizes)),
    "transpose": lambda g, x, *, perm: g("Transpose", x.name, perm=perm) if perm else x.name,
    "slice": _slice,
    "concatenate": _direct("Concat"),
    "pad": _pad,
    "gather": _direct("Gather"),
    "scatter": _scatter,
    "nonzero": lambda g, mask: g.with_axes("Squeeze", g("NonZero", mask.name), [0], 13),
    "reduce_sum": _reduction("ReduceSum", 13),
    "reduce_prod": _reduction("ReduceProd", 18),
    "reduce_max": _reduction("ReduceMax", 18),
    "reduce_min": _reduction("ReduceMin", 18),
    "argmax": _direct("ArgMax", keepdims=0),
    "argmin": _direct("ArgMin", keepdims=0),
    "cumsum": lambda g, x, *, axis: g("CumSum", x.name, g.constant(axis)),
    "argsort": _argsort,
    "conv": _convolution("Conv"),
    "conv_transpose": _convolution("ConvTranspose"),
    "onnx.ConvInteger": _convolution("ConvInteger"),
    "onnx.MatMulInteger": _direct("MatMulInteger"),
    "onnx.QuantizeLinear": _direct("QuantizeLinear"),
    "max_pool": _pool("MaxPool"),
    "avg_pool": _pool("AveragePool", count_include_pad=1),
    "softmax": _direct("Softmax"),
    "layer_norm": _direct("LayerNormalization"),
    "list_new": lambda g, *, dtype, rank: g("SequenceEmpty", dtype=CODE_OF_DTYPE[np.dtype(dtype)]),
    "list_set": _list_set,
    "list_stack": lambda g, items, *sizes: g("ConcatFromSequence", items.name, axis=0, new_axis=1),
    "list_concat": lambda g, items, *sizes, axis: g("ConcatFromSequence", items.name, axis=axis),
}
