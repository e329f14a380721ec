"""Rewrites complex tensors as real ones, for formats that have none."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence

from pirx.errors import UnsupportedError
from pirx.ir import Block, Operation, Program, TensorType, Value
from pirx.ir.types import Type, as_pairs, is_complex, part_dtype
from pirx.ops.composites.arguments import pick, xp
from pirx.ops.tensor import Tensor, building
from pirx.passes.dead_code import eliminate_dead_code
from pirx.passes.rebuild import Rebuilder


def split_complex(program: Program) -> Program:
    """`program` with no complex value. A complex input, output or parameter gains a last axis: real, imaginary.

    It may call no Python.
    """
    if not any(is_complex(value.type) for value in program.global_block().values()):
        return program
    splitter = _Splitter(program)
    result = splitter.run()
    with building(splitter.builder):
        result.outputs = [splitter.joined(value) for value in program.outputs]
    return eliminate_dead_code(result)


def _require_tensor(type_: Type) -> TensorType:
    if not isinstance(type_, TensorType):
        raise UnsupportedError("a list of complex arrays cannot be exported as an input or a result: stack it")
    return type_


class _Splitter(Rebuilder):
    """`mapping` has the real part of a complex value. Each op that takes one only moves it, or takes it apart."""

    def __init__(self, source: Program) -> None:
        super().__init__(source)
        self.imaginary: dict[Value, Value] = {}
        self.builder.program.parameters = {
            name: as_pairs(array) if array.dtype.kind == "c" else array for name, array in source.parameters.items()
        }

    def input_type(self, value: Value) -> Type:
        if not is_complex(value.type):
            return value.type
        type_ = _require_tensor(value.type)
        return TensorType(part_dtype(type_.dtype), (*type_.shape, 2))

    def begin(self) -> None:
        for value in self.source.inputs:
            if is_complex(value.type):
                self._assign([value], _unstacked(self.mapping[value]))

    def joined(self, value: Value) -> Value:
        if not is_complex(value.type):
            return self.mapping[value]
        _require_tensor(value.type)
        return xp.stack([Tensor(part) for part in self._parts([value])], -1).value

    def _parts(self, values: Iterable[Value]) -> list[Value]:
        tables = self.mapping, self.imaginary
        return [table[value] for value in values for table in tables[: 1 + is_complex(value.type)]]

    def _assign(self, values: Sequence[Value], parts: Iterable[Value]) -> list[Value]:
        remaining = iter(parts)
        for value in values:
            self.mapping[value] = next(remaining)
            if is_complex(value.type):
                self.imaginary[value] = next(remaining)
        return [self.mapping[value] for value in values]

    def rewrite(self, op: Operation, operands: Sequence[Value]) -> Sequence[Value]:
        if not any(is_complex(value.type) for value in (*op.operands, *op.results)):
            return self.copy(op, operands)
        return self._assign(op.results, self._with_regions(op) if op.regions else self._primitive(op, operands))

    def _primitive(self, op: Operation, operands: Sequence[Value]) -> Iterable[Value]:
        builder = self.builder
        match op.name:
            case "complex" | "real":
                return operands
            case "imag":
                return [self.imaginary[op.operands[0]]]
            case "constant":
                return builder.constant(op.attrs["value"].real), builder.constant(op.attrs["value"].imag)
            case "parameter":
                return _unstacked(builder.parameter(op.attrs["name"], builder.program.parameters[op.attrs["name"]]))
        attrs = op.attrs | ({"dtype": part_dtype(op.attrs["dtype"])} if op.name == "list_new" else {})
        sides = operands, [self.imaginary.get(old, new) for old, new in zip(op.operands, operands, strict=True)]
        return [builder.emit(op.name, *side, **attrs) for side in sides[: 1 + is_complex(op.result().type)]]

    def _with_regions(self, op: Operation) -> Sequence[Value]:
        def fill(block: Block, args: Sequence[Value] = ()) -> list[Value]:
            self.copy_block(block, self._assign(block.args, args))
            return self._parts(block.yielded)

        condition, fills = self.mapping[op.operands[0]], [functools.partial(fill, block) for block in op.blocks()]
        if op.name == "if":
            return self.builder.build_if(condition, *fills).results
        return self.builder.build_while(condition, self._parts(op.operands[1:]), fills[0]).results


def _unstacked(pairs: Value) -> Iterator[Value]:
    return (pick(Tensor(pairs), part, pairs.tensor_type.rank - 1).value for part in (0, 1))
