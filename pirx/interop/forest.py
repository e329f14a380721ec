"""Ensembles of decision trees, as tables that a batch of samples steps through together."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pirx.errors import FileFormatError, LimitError
from pirx.ir.limits import MAX_EXPANSION, MAX_LISTED, allowance
from pirx.ir.types import DTYPES, F64, Array, DType
from pirx.locks import cached_property
from pirx.ops import basic
from pirx.ops.basic import as_size, cast, select
from pirx.ops.composites.arguments import part, pick, smaller, xp
from pirx.ops.composites.resampling import row_major
from pirx.ops.control import branch, counted_loop
from pirx.ops.tensor import Tensor, apply, as_tensor

MODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ")
_LEQ, _LT, _GTE, _GT, _EQ, _NEQ = range(len(MODES))
_I32 = DTYPES["i32"]
_BATCH = 512  # samples: their features and positions stay in the cache
_LEAST_SWEPT = 16  # samples: fewer do not fill a vector
_SWEPT_PER_LEVEL = 16  # tests in vectors that take as long as one step by lookups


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

    @cached_property
    def levels(self) -> list[Array]:
        """From the roots down, the `[2, count]` pairs of a tree and a node that a sample may be at."""
        levels, visits = [np.stack([np.arange(len(self.roots)), self.roots])], 0
        while (inner := levels[-1][:, self.if_true[levels[-1][1]] != levels[-1][1]]).size:
            visits += inner.shape[1]
            if len(levels) > min(len(self.modes), MAX_LISTED) or visits > 64 * len(self.modes):
                raise FileFormatError(f"the nodes of a tree form a cycle, or lie more than {MAX_LISTED:,} deep")
            keys = np.unique([inner[0] << 32 | side[inner[1]] for side in (self.if_true, self.if_false)])
            levels.append(np.stack([keys >> 32, keys & (2**32 - 1)]))
        return levels

    def sweep_order(self) -> tuple[Array, Array] | None:
        """The tests of each tree in turn, parents first, and where each tree's start. None if they are too many."""
        trees, nodes = np.concatenate(self.levels, 1)
        is_test = self.if_true[nodes] != nodes
        if is_test.sum() > _SWEPT_PER_LEVEL * len(self.levels) * len(self.roots) or not is_test.any():
            return None
        counts = np.bincount(trees[is_test], minlength=len(self.roots))
        return nodes[is_test][np.argsort(trees[is_test], kind="stable")], np.cumsum([0, *counts])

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
        return low.astype(dtype), high, children.astype(_I32)

    def weight_table(self, nodes: Any, targets: Any, weights: Array, count: int, combine: np.ufunc) -> Array:
        """`[nodes, count]`: the `weights` of each leaf, combined. It is NaN where there are none."""
        if len(self.modes) * count * F64.itemsize > allowance(64 * len(self.modes)):
            raise LimitError(f"the weights of {count:,} targets would become more than {MAX_EXPANSION}")
        table = np.full((len(self.modes), count), np.nan)
        table[nodes, targets] = 0 if combine is np.add else weights
        combine.at(table, (nodes, targets), weights)
        return table

    def leaves(self, rows: Tensor) -> Tensor:
        """The leaf that each of `rows` reaches in each tree, `[trees, samples]`."""
        low, high, children = self.intervals(rows.dtype)
        has_low, order = bool((low != -np.inf).any()), self.sweep_order()
        roots = basic.broadcast_to(self.roots.astype(_I32)[:, None], (len(self.roots), rows.shape[0]))

        def is_outside(value: Tensor, entry: Callable[[Array], Tensor]) -> Tensor:
            return (value > entry(high)) | (value < entry(low)) if has_low else value > entry(high)

        def descend(level: Tensor, nodes: Tensor) -> list[Tensor]:
            """Every sample takes one step, by lookups of its own."""

            def entry(table: Array) -> Tensor:
                return pick(as_tensor(table), nodes, 0)

            samples = basic.broadcast_to(basic.iota(rows.shape[0]), nodes.shape)
            value = apply("gather", rows, samples, entry(self.features), axis=0)
            side = cast(is_outside(value, entry), _I32) + 2 * cast(xp.isnan(value), _I32)
            return [pick(as_tensor(children.ravel()), 3 * nodes + side, 0)]

        def descended() -> list[Any]:
            return counted_loop(len(self.levels) - 1, [roots], descend)

        def swept() -> list[Any]:
            assert order is not None
            (tests, starts), (inside, outside, missing) = order, children.T
            columns = row_major(xp.transpose(rows))

            def of_tree(tree: Tensor, found: Tensor) -> list[Tensor]:
                first, stop = (pick(as_tensor(starts), tree + side, 0) for side in (0, 1))

                def sweep(done: Tensor, nodes: Tensor) -> list[Tensor]:
                    """Every sample takes one test, which vectorizes. Those that are at it move on."""

                    def entry(table: Array) -> Tensor:
                        return pick(as_tensor(table[tests]), first + done, 0)

                    value = pick(columns, entry(self.features), 0)
                    following = select(is_outside(value, entry), entry(outside), entry(inside))
                    following = select(xp.isnan(value), entry(missing), following)
                    return [select(nodes == entry(np.arange(len(low), dtype=_I32)), following, nodes)]

                (reached,) = counted_loop(stop - first, [pick(found, tree, 0)], sweep)
                return [apply("scatter", found, reached, tree, axis=0, mode="set")]

            return counted_loop(len(self.roots), [roots], of_tree)

        (found,) = descended() if order is None else branch(rows.shape[0] >= _LEAST_SWEPT, swept, descended)
        return basic.ensure_shape(found, roots.shape)

    def evaluate(self, x: Tensor, width: int, collect: Callable[[Tensor], Tensor]) -> Tensor:
        """`collect` maps the leaves that are reached to float64 `[samples, width]`."""
        count, needed = x.shape[0], int(self.features.max(initial=-1)) + 1
        basic.require(x.shape[1] >= needed, f"the model reads {needed} features, but is given {{}}", x.shape[1])

        def of_batch(number: Tensor, results: Tensor) -> list[Tensor]:
            start = as_size(number * _BATCH)
            rows = part(x, 0, start, smaller(as_size(count - start), _BATCH))
            return [basic.put_window(results, collect(self.leaves(rows)), {0: (start, rows.shape[0], 1)})]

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
        trees, nodes = np.concatenate(self.levels, 1)
        rows, targets = np.nonzero(is_set[nodes])
        owners = np.zeros((len(self.roots), is_set.shape[1]))
        owners[trees[rows], targets] = 1
        return owners if owners.sum(1).max() <= 1 else None
