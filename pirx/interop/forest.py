"""Ensembles of decision trees, as tables that every sample steps through together, one level at a time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pirx.errors import FileFormatError, LimitError
from pirx.ir.limits import MAX_EXPANSION, allowance
from pirx.ir.types import DTYPES, F64, I64, Array, DType
from pirx.ops import basic
from pirx.ops.basic import as_size, cast, select
from pirx.ops.composites.arguments import part, pick, smaller, xp
from pirx.ops.control import counted_loop
from pirx.ops.tensor import Tensor, apply, as_tensor

MODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ")
_LEQ, _LT, _GTE, _GT, _EQ, _NEQ = range(len(MODES))
_I32 = DTYPES["i32"]
_BATCH = 256  # samples: their features and positions stay in the cache


@dataclass(frozen=True)
class Forest:
    """Each array but `roots` has an entry for each node. A leaf is its own child on both sides."""

    roots: Array
    features: Array
    modes: Array
    """Positions in `MODES`."""
    thresholds: Array
    if_true: Array
    if_false: Array
    missing_is_true: Array

    def depth(self) -> int:
        is_leaf, level = self.if_true == np.arange(len(self.modes)), np.unique(self.roots)
        visits = depth = 0
        while (level := level[~is_leaf[level]]).size:
            visits, depth = visits + level.size, depth + 1
            if depth > len(is_leaf) or visits > 64 * len(is_leaf):
                raise FileFormatError("the nodes of a tree form a cycle")
            level = np.unique([self.if_true[level], self.if_false[level]])
        return depth

    def intervals(self, dtype: DType) -> tuple[Array, Array, Array]:
        """Each test as `low <= x <= high`, and the node's children for inside, outside and NaN."""
        with np.errstate(over="ignore"):
            nearest = self.thresholds.astype(dtype)
        floor = np.where(nearest > self.thresholds, np.nextafter(nearest, dtype.type(-np.inf)), nearest)
        ceiling = np.where(nearest < self.thresholds, np.nextafter(nearest, dtype.type(np.inf)), nearest)
        is_strict, is_point = np.isin(self.modes, (_LT, _GTE)), np.isin(self.modes, (_EQ, _NEQ))
        low = np.where(is_point, ceiling, np.where(is_strict & (ceiling == -np.inf), np.inf, -np.inf))
        high = np.where(is_strict, np.nextafter(ceiling, dtype.type(-np.inf)), floor)
        is_negated = np.isin(self.modes, (_GTE, _GT, _NEQ))
        # Nothing compares with a threshold of NaN, so that everything counts as inside.
        is_true = np.where(np.isnan(nearest), self.modes == _NEQ, ~is_negated)
        holds = is_true, is_negated, (self.modes == _NEQ) | self.missing_is_true
        children = np.stack([np.where(side, self.if_true, self.if_false) for side in holds], 1)
        return low.astype(dtype), high, children.astype(_I32).ravel()

    def weight_table(self, nodes: Any, targets: Any, weights: Array, count: int, combine: np.ufunc) -> Array:
        """`[nodes, count]`: the `weights` of each leaf, combined. It is NaN where there are none."""
        if len(self.modes) * count * F64.itemsize > allowance(64 * len(self.modes)):
            raise LimitError(f"the weights of {count:,} targets would become more than {MAX_EXPANSION}")
        table = np.full((len(self.modes), count), np.nan)
        table[nodes, targets] = 0 if combine is np.add else weights
        combine.at(table, (nodes, targets), weights)
        return table

    def evaluate(self, x: Tensor, width: int, collect: Callable[[Tensor], Tensor]) -> Tensor:
        """`collect` maps the leaves that are reached, `[trees, samples]`, to float64 `[samples, width]`."""
        low, high, children = map(as_tensor, self.intervals(x.dtype))
        features, depth, count = as_tensor(self.features.astype(_I32)), self.depth(), x.shape[0]
        needed = int(self.features.max(initial=-1)) + 1
        basic.require(x.shape[1] >= needed, f"the model reads {needed} features, but is given {{}}", x.shape[1])
        has_low = bool((np.asarray(low) != -np.inf).any())

        def of_batch(number: Tensor, results: Tensor) -> list[Tensor]:
            start = as_size(number * _BATCH)
            rows = part(x, 0, start, smaller(as_size(count - start), _BATCH))
            shape = len(self.roots), rows.shape[0]

            def descend(level: Tensor, nodes: Tensor) -> list[Tensor]:
                samples = basic.broadcast_to(basic.iota(shape[1]), shape)
                value = apply("gather", rows, samples, cast(pick(features, nodes, 0), I64), axis=0)
                is_outside = value > pick(high, nodes, 0)
                is_outside = is_outside | (value < pick(low, nodes, 0)) if has_low else is_outside
                return [pick(children, 3 * nodes + cast(is_outside, _I32) + 2 * cast(xp.isnan(value), _I32), 0)]

            (leaves,) = counted_loop(depth, [basic.broadcast_to(self.roots.astype(_I32)[:, None], shape)], descend)
            return [basic.put_window(results, collect(leaves), {0: (start, shape[1], 1)})]

        result: Tensor = counted_loop(-(-count // _BATCH), [basic.full((count, width), 0, F64)], of_batch)[0]
        return result

    def aggregate(self, x: Tensor, table: Array, how: str) -> Tensor:
        """The "SUM", "MIN" or "MAX" of the rows of `table` that each sample reaches. Of no weights, it is 0."""

        def extreme(leaves: Tensor) -> Tensor:
            worst = np.inf if how == "MIN" else -np.inf
            found = (xp.min if how == "MIN" else xp.max)(pick(as_tensor(np.nan_to_num(table, nan=worst)), leaves, 0), 0)
            return select(found == worst, 0, found)

        def total(leaves: Tensor) -> Tensor:
            is_set = ~np.isnan(table)
            weights = np.where(is_set, table, 0)
            if table.shape[1] == 1 or (owners := self._target_of_each_tree(is_set)) is None:
                return xp.sum(pick(as_tensor(weights), leaves, 0), 0)
            return xp.transpose(pick(as_tensor(weights.sum(1)), leaves, 0)) @ owners

        return self.evaluate(x, table.shape[1], total if how == "SUM" else extreme)

    def _target_of_each_tree(self, is_set: Array) -> Array | None:
        """`[trees, targets]`, if no tree has weights for more than one, as in boosting."""
        owners = np.zeros((len(self.roots), is_set.shape[1]), bool)
        trees, level = np.arange(len(self.roots)), self.roots
        while level.size:
            np.logical_or.at(owners, trees, is_set[level])
            inner = self.if_true[level] != level
            if (owners.sum(1) > 1).any():
                return None
            below = [
                np.tile(trees[inner], 2),
                np.concatenate([self.if_true[level[inner]], self.if_false[level[inner]]]),
            ]
            trees, level = np.unique(below, axis=1)
        return owners.astype(F64)
