"""Every primitive's samples, as programs with inputs."""

import zlib
from typing import NamedTuple

import numpy as np

from pirx.ir import Builder, dims, parse_type
from pirx.ir.types import TensorType, is_complex, part_dtype, shape_of, type_of
from pirx.ops.primitive import all_primitives

SIZES = (0, 1, 37)


class SampleCase(NamedTuple):
    id: str
    primitive: str
    program: object
    """It has no list and no complex tensor among its inputs and outputs."""
    inputs: object
    """`inputs(n, special=True)` gives the arrays for the size `n`."""


def random_array(rng, dtype, shape, special=True):
    """With `special`, about a third of the elements are NaN, infinities, zeros or the ends of the dtype's range."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind == "f":
        plain, odd = rng.uniform(-3, 3, shape), [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 0.5, 2.0]
    else:
        limits = np.iinfo(dtype)
        plain = rng.integers(max(limits.min, -9), 10, shape)
        odd = [limits.min, limits.max, 0, 1, max(limits.min, -1), limits.bits]
    chosen = np.array(odd, dtype)[rng.integers(len(odd), size=shape)]
    return np.where((rng.random(shape) < 0.3) & special, chosen, np.asarray(plain).astype(dtype))


def _build(definition, sample, sizes_are_inputs):
    builder = Builder()
    builder.add_input(parse_type("bool[n]"), "sizer")
    given = [None]

    def operand(item):
        if isinstance(item, list):
            first = parse_type(item[0])
            items = builder.emit("list_new", dtype=first.dtype, rank=first.rank)
            for part in item:
                items = builder.emit("list_append", items, operand(part))
            return items
        if isinstance(item, str) and is_complex(type_ := parse_type(item)):
            part = str(TensorType(part_dtype(type_.dtype), type_.shape))
            return builder.emit("complex", operand(part), operand(part))
        if isinstance(item, int) and not sizes_are_inputs:
            return builder.size(item)
        given.append(None if isinstance(item, str) else np.asarray(item))
        return builder.add_input(parse_type(item) if isinstance(item, str) else type_of(given[-1]), f"x{len(given)}")

    outputs = list(builder.create(definition.name, [operand(item) for item in sample.operands], sample.attrs).results)
    if outputs and not isinstance(outputs[0].type, TensorType):
        outputs = _unpack(builder, outputs[0], definition, sample)
    if outputs and is_complex(outputs[0].type):
        outputs = [builder.emit(part, outputs[0]) for part in ("real", "imag")]
    builder.program.outputs = outputs or [builder.size(0)]
    return builder.program, given


def _unpack(builder, items, definition, sample):
    count = len(sample.operands[0]) if sample.operands else 0
    count = sample.operands[1] if definition.name == "list_truncate" else count + (definition.name == "list_append")
    return [
        builder.emit("list_length", items),
        *(builder.emit("list_get", items, builder.size(i)) for i in range(count)),
    ]


def _case(definition, number, sample, sizes_are_inputs):
    name = f"{definition.name}-{number}{'-dynamic' * sizes_are_inputs}"
    program, given = _build(definition, sample, sizes_are_inputs)

    def inputs(n, special=True):
        rng = np.random.default_rng([zlib.crc32(name.encode()), n])
        return [
            random_array(rng, value.type.dtype, [dims.substitute(d, {"n": n}) for d in shape_of(value.type)], special)
            if array is None
            else array.copy()
            for value, array in zip(program.inputs, given, strict=True)
        ]

    return SampleCase(name, definition.name, program, inputs)


def sample_cases():
    """A sample with int operands comes twice: with them as constants, and as inputs."""
    return [
        _case(definition, number, sample, sizes_are_inputs)
        for definition in all_primitives()
        for number, sample in enumerate(definition.samples)
        for sizes_are_inputs in {False, any(isinstance(item, int) for item in sample.operands)}
    ]
