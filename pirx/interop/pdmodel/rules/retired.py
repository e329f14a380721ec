"""The ops that Paddle 3 dropped, split, or gave another meaning."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from pirx.interop import regions
from pirx.interop.paddle.rules.common import dtype_of, numbers
from pirx.interop.paddle.rules.indexing import windows_of
from pirx.interop.pdmodel.rules.common import Call, forward, rule, successor
from pirx.interop.rules import choice, rules_of, scalar, sizes
from pirx.ir import TensorType
from pirx.ops import basic
from pirx.ops.composites import network, windows
from pirx.ops.composites.arguments import product, xp
from pirx.ops.composites.subscripts import FAR
from pirx.ops.control import TensorList
from pirx.ops.tensor import Tensor

_NO_VALUE = 1.77113e27
"""What Paddle's conversion of Python code fills a variable with, which a later branch or loop defines."""
_BOUNDS = "StartsTensor|StartsTensorList*|@starts EndsTensor|EndsTensorList*|@ends"
_ARITHMETIC = {"add": "add", "sub": "subtract", "mul": "multiply", "div": "divide", "pow": "elementwise_pow"}
_ARITHMETIC |= {"max": "maximum", "min": "minimum", "mod": "remainder", "floordiv": "floor_divide"}
_ARITHMETIC |= {name: name for name in ("fmax", "fmin", "heaviside")}

rules_of("pdmodel")("unassigned")(lambda: regions.Unassigned())


def _with(call: Call, **attrs: Any) -> Call:
    return dataclasses.replace(call, attrs={**call.attrs, **attrs})


@rule("select_input")
def _select_input(call: Call) -> Any:
    first, second = call.operand("X*")
    return regions.branch(call.operand("Mask") == 1, lambda: [second], lambda: [first])


def _register_binary(name: str, target: str) -> None:
    @rule(name)
    def lowered(call: Call) -> Any:
        """`axis` says at which axis of the larger operand the smaller one starts."""
        pair, axis = [call.operand("X"), call.operand("Y")], call.attrs.get("axis", -1)
        if axis >= 0:
            rank = max(x.ndim for x in pair)
            pair = [x if x.ndim == rank else basic.reshape(x, (*x.shape, *[1] * rank)[: rank - axis]) for x in pair]
        return successor(target)(*pair)


def _register_reduction(name: str) -> None:
    @rule(f"reduce_{name}")
    def lowered(call: Call) -> Any:
        if call.attrs.get("reduce_all"):
            call = _with(dataclasses.replace(call, slots={"X": call.slots["X"]}), dim=())
        return forward(call, name, "X @dim", "keepdim=keep_dim dtype=out_dtype", dtype=-1)


for _name, _target in _ARITHMETIC.items():
    _register_binary(f"elementwise_{_name}", _target)
for _name in ("equal", "not_equal", "less_than", "less_equal", "greater_than", "greater_equal"):
    _register_binary(_name, _name)
for _name in ("sum", "mean", "max", "min", "amax", "amin", "prod", "all", "any"):
    _register_reduction(_name)

rule("relu6")(lambda call: xp.clip(call.operand("X"), 0, call.attrs.get("threshold", 6)))
rule("swish")(lambda call: call.operand("X") * network.sigmoid(call.operand("X") * call.attrs.get("beta", 1)))
rule("tril_triu")(lambda call: forward(call, "tril" if call.attrs["lower"] else "triu", "X"))
rule("fill_zeros_like")(lambda call: basic.zeros_like(call.operand("X")))
rule("gather")(lambda call: forward(_with(call, axis=call.attrs.get("axis", 0)), "gather", "X Index Axis|@axis"))
rule("lookup_table")(lambda call: xp.squeeze(forward(call, "embedding", "Ids W", padding_idx=-1), -2))


@rule("hard_swish")
def _hard_swish(call: Call) -> Any:
    x, given = call.operand("X"), {"offset": 3, "threshold": 6, "scale": 6, **call.attrs}
    return x * xp.clip(x + given["offset"], 0, given["threshold"]) / given["scale"]


@rule("round")
def _round(call: Call) -> Any:
    """Paddle 2 rounds a half away from zero."""
    x, even = call.operand("X"), forward(call, "round", "X")
    return basic.select(abs(x - even) == 0.5, x + xp.sign(x) / 2, even) if call.is_from_paddle_2 else even


def _register_closeness(name: str) -> None:
    @rule(name)
    def lowered(call: Call) -> Any:
        numbers = {
            key: float(call.attrs[key]) for key in ("rtol", "atol") if key in call.attrs
        }  # they are stored as text
        return forward(_with(call, **numbers), name, "Input Other Rtol|@rtol Atol|@atol")


_register_closeness("isclose")
_register_closeness("allclose")


@rule("pow")
def _power(call: Call) -> Any:
    if (exponent := call.operand("FactorTensor")) is None:
        return forward(call, "pow", "X", "y=factor")
    return call.operand("X") ** basic.cast(scalar(exponent), call.operand("X").dtype)


@rule("dropout")
def _dropout(call: Call) -> Any:
    return forward(call, "dropout", "X Seed @dropout_prob", "mode=dropout_implementation", mode="downgrade_in_infer")


def _is_placeholder(call: Call, values: Sequence[Any], shape: Sequence[Any]) -> bool:
    """Whether a constant only stands in for what a later branch or loop assigns, and is declared with that type."""
    declared = call.node.op.results[0].type
    is_retyped = not shape and isinstance(declared, TensorType) and declared.shape not in ((), (1,))
    return len(values) == 1 and (math.isclose(values[0], _NO_VALUE, rel_tol=1e-6) or (is_retyped and not values[0]))


@rule("fill_constant fill_constant_batch_size_like")
def _fill_constant(call: Call) -> Any:
    shape, dtype = sizes(call.operand("ShapeTensor|ShapeTensorList*|@shape")), dtype_of(call.dtype())
    if (like := call.operand("Input")) is not None:
        shape[call.attrs.get("output_dim_idx", 0)] = like.shape[call.attrs.get("input_dim_idx", 0)]
    if (given := call.operand("ValueTensor")) is not None:
        return basic.full(shape, scalar(given), dtype)
    text = call.attrs.get("str_value")  # `value` has only 32 bits
    value = (int if text.lstrip("-").isdigit() else float)(text) if text else call.attrs["value"]
    if _is_placeholder(call, [value], shape):
        return regions.Unassigned()
    return basic.broadcast_to(numbers(value, dtype), shape)


def _values(call: Call) -> Any:
    """Before Paddle 2.6, each dtype had an attribute of its own."""
    return next((items for name, items in call.attrs.items() if name.endswith("values") and items), ())


@rule("assign_value")
def _assign_value(call: Call) -> Any:
    if _is_placeholder(call, _values(call), call.attrs["shape"]):
        return regions.Unassigned()
    return forward(_with(call, values=_values(call)), "assign_value", "")


def _with_ends(call: Call, steps: str) -> Call:
    """In Paddle 2, an end of -1 lets a backward slice run to the start."""
    if not call.is_from_paddle_2:
        return call
    pairs = zip(sizes(call.operand(_BOUNDS.split()[1])), sizes(call.operand(steps)), strict=True)
    ends = [basic.as_size(basic.select((end == -1) & (step < 0), -FAR, end)) for end, step in pairs]
    return dataclasses.replace(call, slots={**call.slots, "EndsTensor": [], "EndsTensorList": ends})


@rule("set_value")
def _set_value(call: Call) -> Any:
    steps, absent = "StepsTensorList*|@steps", {"decrease_axes": (), "none_axes": ()}
    call = _with(_with_ends(call, steps), values=_values(call))
    if call.operand("ValueTensor") is None:
        return forward(call, "set_value", f"Input {_BOUNDS} {steps}", "", **absent)
    return forward(call, "set_value_with_tensor", f"Input ValueTensor {_BOUNDS} {steps}", "", **absent)


@rule("slice")
def _slice(call: Call) -> Any:
    if isinstance(call.operand("Input"), TensorList):
        choice("decrease_axis", call.attrs.get("decrease_axis"), (0,))
        call.operand(_BOUNDS.split()[1])  # one item is read, so the end says nothing
        return forward(call, "array_read", f"Input {_BOUNDS.split()[0]}")
    return forward(call, "slice", f"Input {_BOUNDS}", decrease_axis=())


@rule("strided_slice")
def _strided_slice(call: Call) -> Any:
    steps, dropped = "StridesTensor|StridesTensorList*|@strides", call.attrs.get("decrease_axis", ())
    bounds = map(_with_ends(call, steps).operand, f"{_BOUNDS} {steps}".split())
    x = call.operand("Input")
    return xp.squeeze(basic.take_window(x, windows_of(x, call.attrs["axes"], *[*bounds, dropped])), dropped)


@rule("unique", "Out Indices Index Counts")
def _unique(call: Call) -> Any:
    """Without `is_sorted` it is Paddle 1's op, whose results are in the order of first appearance."""
    choice("is_sorted", call.attrs.get("is_sorted", False), True)
    return forward(call, "unique", "X")


@rule("split")
def _split(call: Call) -> Any:
    if call.attrs.get("num"):
        return forward(call, "split_with_num", "X AxisTensor|@axis")
    return forward(call, "split", "X SectionsTensorList*|@sections AxisTensor|@axis")


@rule("repeat_interleave")
def _repeat(call: Call) -> Any:
    return xp.repeat(call.operand("X"), call.operand("RepeatsTensor|@Repeats"), call.attrs["dim"])


def _as_matrix(x: Tensor, axis: int) -> Tensor:
    return basic.reshape(x, (product(x.shape[:axis]), product(x.shape[axis:])))


rule("flatten flatten2")(lambda call: _as_matrix(call.operand("X"), call.attrs["axis"]))


@rule("mul")
def _flat_product(call: Call) -> Any:
    (x, left), (y, right) = ((call.operand(slot), call.attrs.get(f"{slot.lower()}_num_col_dims", 1)) for slot in "XY")
    return basic.reshape(_as_matrix(x, left) @ _as_matrix(y, right), (*x.shape[:left], *y.shape[right:]))


@rule("matmul")
def _scaled_product(call: Call) -> Any:
    result, alpha = (
        forward(call, "matmul", "X Y", "transpose_x=transpose_X transpose_y=transpose_Y"),
        call.attrs["alpha"],
    )
    return result if alpha == 1 else result * alpha


@rule("pad2d")
def _pad2d(call: Call) -> Any:
    top, bottom, left, right = sizes(call.operand("Paddings|@paddings"))
    first = 2 if choice("data_format", call.attrs.get("data_format", "NCHW"), "NCHW", "NHWC") == "NCHW" else 1
    mode = choice("mode", call.attrs["mode"], "constant", "reflect", "edge")
    amounts = {first: (top, bottom), first + 1: (left, right)}
    return windows.pad_or_crop(call.operand("X"), amounts, mode, call.attrs["pad_value"])


@rule("nearest_interp_v2 linear_interp_v2 bilinear_interp_v2 trilinear_interp_v2 bicubic_interp_v2")
def _interpolate(call: Call) -> Any:
    defaults = {"out_d": -1, "out_h": -1, "out_w": -1, "scale": (), "align_mode": 1, "data_format": "NCHW"}
    call = _with(call, from_corner=[call.attrs["interp_method"]]) if call.is_from_paddle_2 else call
    return forward(call, "bilinear_interp", "X OutSize SizeTensor* Scale", "data_format=data_layout", **defaults)


@rule("nearest_interp bilinear_interp")
def _first_interpolate(call: Call) -> Any:
    """The first version used its one scale only for the new size, and then worked from the sizes."""
    x, layout, scale = call.operand("X"), call.attrs.get("data_layout", "NCHW"), call.operand("Scale|@scale")
    wanted = call.operand("SizeTensor*|OutSize")
    if wanted is None and scale is not None and (scale.array is None or scale.array > 0):
        space = basic.cast(xp.array(x.shape[2:] if layout == "NCHW" else x.shape[1:3]), "float32")
        wanted = basic.cast(space * basic.cast(scalar(scale), "float32"), "int64")
    resize = dataclasses.replace(call, slots={"X": [x], "Sizes": [] if wanted is None else sizes(wanted)})
    return forward(
        _with(resize, scale=(), data_format=layout), "bilinear_interp", "X - Sizes* -", out_d=-1, align_mode=1
    )
