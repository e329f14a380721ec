"""Puts a graph's nodes in an order that can run. The standard asks for one, but some tools write another."""

from __future__ import annotations

import heapq
from collections.abc import Sequence

from onnx import GraphProto, NodeProto

from pirx.errors import FileFormatError


def reads(node: NodeProto) -> set[str]:
    """Its inputs, and the outer values that its subgraphs use."""
    return set(node.input).union(*(_captured(entry.g) for entry in node.attribute if entry.HasField("g")))


def _captured(graph: GraphProto) -> set[str]:
    used = {entry.name for entry in graph.output}.union(*map(reads, graph.node))
    own = {entry.name for entry in graph.input} | {entry.name for entry in graph.initializer}
    return used - own - {name for node in graph.node for name in node.output}


def in_order(nodes: Sequence[NodeProto]) -> list[NodeProto]:
    """Each node after those that it reads, and otherwise as they were."""
    makers: dict[str, int] = {}
    waiting, readers = [0] * len(nodes), [list[int]() for _ in nodes]
    for index, node in enumerate(nodes):
        for name in filter(None, node.output):
            if makers.setdefault(name, index) != index:
                raise FileFormatError(f"two nodes of one graph define {name!r}")
    for index, node in enumerate(nodes):
        for maker in {makers[name] for name in reads(node) if name in makers}:
            waiting[index] += 1
            readers[maker].append(index)
    ready, ordered = [index for index, count in enumerate(waiting) if not count], []
    while ready:
        ordered.append(nodes[index := heapq.heappop(ready)])
        for reader in readers[index]:
            waiting[reader] -= 1
            if not waiting[reader]:
                heapq.heappush(ready, reader)
    if len(ordered) < len(nodes):
        stuck = next(node for node, count in zip(nodes, waiting, strict=True) if count)
        raise FileFormatError(f"its nodes form a cycle, which {stuck.op_type} {stuck.name!r} is in or follows")
    return ordered
