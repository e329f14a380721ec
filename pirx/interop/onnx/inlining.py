"""Bounds what inlining a model's local functions adds, before that is done."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import onnx
from onnx import AttributeProto, FunctionProto, NodeProto

from pirx.errors import LimitError
from pirx.ir.limits import MAX_EXPANSION, MAX_INLINED_OPS, MAX_NESTING, allowance

Cost: TypeAlias = Counter[str | None]
"""Under None a fixed amount, and under the name of an attribute of the function, how often that is copied."""


FunctionKey: TypeAlias = tuple[str, str, str]


def check_growth(model: onnx.ModelProto, file_bytes: int) -> None:
    if not model.functions:
        return
    if _Growth(model, _op_count).added(model.graph.node, 0)[None] > MAX_INLINED_OPS:
        raise LimitError(f"inlining its local functions would add more than {MAX_INLINED_OPS:,} ops")
    if _Growth(model, lambda part: part.ByteSize()).added(model.graph.node, 0)[None] > allowance(file_bytes):
        raise LimitError(f"inlining its local functions would add more than {MAX_EXPANSION}")


def _nodes_in(part: FunctionProto | AttributeProto) -> list[NodeProto]:
    graphs: Iterable[Any] = [part] if isinstance(part, FunctionProto) else [part.g, *part.graphs]
    return [node for graph in graphs for node in graph.node]


def _op_count(part: FunctionProto | AttributeProto) -> int:
    return sum(1 + sum(map(_op_count, node.attribute)) for node in _nodes_in(part))


def function_key(domain: str, name: str, overload: str) -> FunctionKey:
    return "" if domain == "ai.onnx" else domain, name, overload


class _Growth:
    """What inlining adds, by a `measure` of functions and attributes as they are written."""

    def __init__(self, model: onnx.ModelProto, measure: Callable[[FunctionProto | AttributeProto], int]) -> None:
        self.functions = {function_key(entry.domain, entry.name, entry.overload): entry for entry in model.functions}
        self.measure = measure
        self.costs: dict[FunctionKey, Cost] = {}

    def whole(self, part: FunctionProto | AttributeProto, depth: int) -> Cost:
        return self.inside(part, depth) + Counter({None: self.measure(part)})

    def inside(self, part: FunctionProto | AttributeProto, depth: int) -> Cost:
        if isinstance(part, AttributeProto) and part.ref_attr_name:
            return Counter({part.ref_attr_name: 1})
        nodes = _nodes_in(part)
        return self.added(nodes, depth + 1) if nodes else Counter()

    def added(self, nodes: Iterable[NodeProto], depth: int) -> Cost:
        if depth > MAX_NESTING:
            raise LimitError(f"its local functions call themselves, or nest more than {MAX_NESTING} deep")
        total: Cost = Counter()
        for node in nodes:
            key = function_key(node.domain, node.op_type, node.overload)
            if key not in self.functions:
                for attribute in node.attribute:
                    total.update(self.inside(attribute, depth))
                continue
            if key not in self.costs:
                self.costs[key] = self.whole(self.functions[key], depth)
            cost = self.costs[key]
            total[None] += cost[None]
            given = {entry.name: entry for entry in (*self.functions[key].attribute_proto, *node.attribute)}
            for name in cost.keys() & given.keys():
                total.update({part: size * cost[name] for part, size in self.whole(given[name], depth).items()})
        return total
