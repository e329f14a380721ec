"""The weights that a package works out as it loads, because they are larger than what they come from.

Such are Winograd's filters, a matrix that is used in two layouts, and float16 or int8 that a kernel takes as float32.
The loader is an ordinary program, compiled beside the model.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import networkx as nx

from pirx.ir import Builder, Program, TensorType, Value
from pirx.native.codegen.weights import WeightPlan, laid_out, laid_out_size
from pirx.native.optimize.fixed import element_count
from pirx.ops import basic
from pirx.ops.tensor import Tensor, building

_MIN_SAVED_BYTES, _MIN_SAVED_SHARE = 1024, 0.05  # of the whole table. Less does not pay for the loader's code
_SMALL_BYTES = 64  # the alignment of each entry, so neither sharing nor saving this much counts


@dataclass(frozen=True)
class Derivation:
    entries: Sequence[int]
    """The entries of the table that the loader gives."""
    sources: Sequence[int]
    """The steps of the plan that it takes."""


class Steps:
    """A plan's steps, with their types."""

    def __init__(self, plan: WeightPlan) -> None:
        self.plan = plan
        builder = Builder()
        self._values: list[Value] = []
        for name, operands, attrs in plan.steps:
            self._values.append(builder.emit(name, *(self._values[step] for step in operands), **attrs))

    def _bytes(self, steps: Iterable[int]) -> int:
        return sum(element_count(self._values[step]) * self._values[step].tensor_type.dtype.itemsize for step in steps)

    def element_count(self, step: int) -> int:
        return element_count(self._values[step])

    def laid_out_bytes(self, step: int, layout: str) -> int:
        type_ = self._values[step].tensor_type
        return laid_out_size(type_, layout, self.plan.target) * type_.dtype.itemsize

    def entry_bytes(self, entry: int) -> int:
        return self.laid_out_bytes(*self.plan.entries[entry])

    def _sources(self, narrowest: bool) -> list[frozenset[int]]:
        """For each step, the steps to store so that the loader can compute it.

        They are its leaves, or with `narrowest` the smallest results on the way. Scalar constants go into the code.
        """
        found: list[frozenset[int]] = []
        for step, (name, operands, attrs) in enumerate(self.plan.steps):
            earlier = frozenset[int]().union(*(found[operand] for operand in operands))
            is_leaf = not operands and (name != "constant" or attrs["value"].size != 1)
            is_narrower = narrowest and self._bytes([step]) < self._bytes(earlier)
            found.append(frozenset([step]) if is_leaf or is_narrower else earlier)
        return found

    def derivation(self, is_portable: bool) -> Derivation:
        """What to leave to the loader. If `is_portable`, that includes all that depends on the target."""
        entries, cuts = self.plan.entries, (self._sources(narrowest=True), self._sources(narrowest=False))
        sharing: nx.Graph[int] = nx.empty_graph(len(entries))  # a leaf is the complement of its step
        for entry, (step, _) in enumerate(entries):
            sharing.add_edges_from((entry, ~leaf) for leaf in cuts[1][step] if self._bytes([leaf]) > _SMALL_BYTES)
        derived: set[int] = set()
        sources: set[int] = set()
        total = 0
        for component in nx.connected_components(sharing):
            group = [entry for entry in component if entry >= 0]
            cut = min(
                ({source for entry in group for source in cut[entries[entry][0]]} for cut in cuts), key=self._bytes
            )
            saved = sum(map(self.entry_bytes, group)) - self._bytes(cut)
            is_packed = any(entries[entry][1] != "plain" for entry in group)
            if saved > _SMALL_BYTES or (is_portable and is_packed):
                derived.update(entry for entry in group if entries[entry][1] != "plain" or entries[entry][0] not in cut)
                sources.update(cut)
                total += saved
        least = max(_MIN_SAVED_BYTES, _MIN_SAVED_SHARE * sum(map(self.entry_bytes, range(len(entries)))))
        return Derivation(sorted(derived), sorted(sources)) if is_portable or total > least else Derivation((), ())

    def _needed(self, steps: Iterable[int], given: Collection[int]) -> list[int]:
        needed = set(steps)
        for step in reversed(range(len(self.plan.steps))):
            if step in needed and step not in given:
                needed.update(self.plan.steps[step].operands)
        return sorted(needed.difference(given))

    def plan_of(self, entries: Sequence[tuple[int, str]]) -> WeightPlan:
        """A plan for `entries`, with only the steps that they need."""
        numbers = {step: number for number, step in enumerate(self._needed((step for step, _ in entries), ()))}
        kept = (self.plan.steps[step] for step in numbers)
        steps = [step._replace(operands=tuple(numbers[operand] for operand in step.operands)) for step in kept]
        return replace(self.plan, steps=steps, entries=[(numbers[step], layout) for step, layout in entries])

    def loader(self, derivation: Derivation) -> Program:
        """The program that computes the derived entries from the sources. Its inputs and outputs are vectors."""
        builder, values = Builder(), {}
        wanted = [self.plan.entries[entry] for entry in derivation.entries]
        with building(builder):
            for step in derivation.sources:
                type_ = self._values[step].tensor_type
                flat = builder.add_input(TensorType(type_.dtype, (type_.size,)), f"source{step}")
                values[step] = basic.reshape(Tensor(flat), type_.shape).value
            for step in self._needed((step for step, _ in wanted), set(derivation.sources)):
                name, operands, attrs = self.plan.steps[step]
                values[step] = builder.emit(name, *(values[operand] for operand in operands), **attrs)
            packed = [laid_out(Tensor(values[step]), layout, self.plan.target).value for step, layout in wanted]
        builder.program.outputs = packed
        return builder.program
