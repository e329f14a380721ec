"""Collects the nodes and initializers of an ONNX model, under names that are all distinct."""

from __future__ import annotations

import itertools
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
from onnx import helper

from pirx.errors import UnsupportedError
from pirx.interop.onnx.dtypes import CODE_OF_DTYPE
from pirx.ir import ListType, TensorType, Type, dims
from pirx.ir.types import I64, Array


def value_info(name: str, type_: Type, keeps_symbols: bool = False) -> onnx.ValueInfoProto:
    if isinstance(type_, ListType):
        return helper.make_tensor_sequence_value_info(name, CODE_OF_DTYPE[type_.dtype], [None] * type_.rank)
    if not isinstance(type_, TensorType):
        raise UnsupportedError(f"ONNX has no type for {type_}")
    shape = [
        d if isinstance(d, int) else (dims.symbol_name(d) or str(d)) if keeps_symbols else None for d in type_.shape
    ]
    return helper.make_tensor_value_info(name, CODE_OF_DTYPE[type_.dtype], shape)


class Graph:
    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.nodes: list[onnx.NodeProto] = []
        """The nodes of the innermost open graph."""
        self.initializers: dict[str, Array] = {}
        self.hint = ""
        """What the next values are named after."""
        self._taken: set[str] = set()
        self._numbers = itertools.count(1)
        self._constants: dict[Hashable, str] = {}
        self._shared: ChainMap[Hashable, str] = ChainMap()

    def name(self, wanted: str) -> str:
        name = wanted
        while not name or name in self._taken:
            name = f"{wanted}_{next(self._numbers)}"
        self._taken.add(name)
        return name

    def initializer(self, wanted: str, array: Array) -> str:
        name = self.name(wanted)
        self.initializers[name] = array
        return name

    def constant(self, value: Any, dtype: Any = I64) -> str:
        array = np.asarray(value, dtype)
        key = (array.dtype, array.shape, array.tobytes() if array.size <= 64 else id(array))
        if key not in self._constants:
            self._constants[key] = self.initializer("constant", array)
        return self._constants[key]

    def require(self, opset: int, what: str) -> None:
        if self.opset < opset:
            raise UnsupportedError(f"{what} needs opset {opset} or later")

    def add(self, op_type: str, inputs: Sequence[str], outputs: Sequence[str], **attrs: Any) -> onnx.NodeProto:
        self.nodes.append(helper.make_node(op_type, inputs, outputs, name=f"{op_type}:{outputs[0]}", **attrs))
        return self.nodes[-1]

    def __call__(self, op_type: str, *inputs: str, **attrs: Any) -> str:
        return str(self.add(op_type, inputs, [self.name(self.hint)], **attrs).output[0])

    def shared(self, key: Hashable, make: Callable[[], str]) -> str:
        if key not in self._shared:
            self._shared[key] = make()
        return self._shared[key]

    def with_axes(self, op_type: str, x: str, axes: Sequence[int], since: int, **attrs: Any) -> str:
        """An op whose axes became an input in the opset `since`."""
        if self.opset >= since:
            return self(op_type, x, self.constant(axes), **attrs)
        return self(op_type, x, axes=list(axes), **attrs)

    def vector(self, scalars: Sequence[int | str]) -> str:
        """An int64 vector, from numbers and the names of scalars."""

        def item(scalar: int | str) -> str:
            if isinstance(scalar, int):
                return self.constant([scalar])
            return self.shared(("item", scalar), lambda: self.with_axes("Unsqueeze", scalar, [0], 13))

        if all(isinstance(scalar, int) for scalar in scalars):
            return self.constant(scalars)
        if len(scalars) == 1:
            return item(scalars[0])
        return self.shared(tuple(scalars), lambda: self("Concat", *map(item, scalars), axis=0))

    @contextmanager
    def subgraph(self) -> Iterator[list[onnx.NodeProto]]:
        outer = self.nodes, self._shared
        self.nodes, self._shared = [], self._shared.new_child()
        try:
            yield self.nodes
        finally:
            self.nodes, self._shared = outer


def _inputs(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _inputs(inner)


def prune(nodes: Sequence[onnx.NodeProto], needed: set[str]) -> list[onnx.NodeProto]:
    """The nodes that `needed` depends on, whose inputs are added to it. Checks, which have a doc string, stay."""
    kept = []
    for node in reversed(nodes):
        if node.doc_string or node.op_type in ("If", "Loop") or not needed.isdisjoint(node.output):
            needed.update(_inputs(node))
            kept.append(node)
    return kept[::-1]
