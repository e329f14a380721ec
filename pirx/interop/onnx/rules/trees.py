"""Random forests and gradient-boosted trees."""

from __future__ import annotations

from typing import Any

import numpy as np

from pirx.errors import FileFormatError, UnsupportedError
from pirx.interop.forest import MODES, Forest
from pirx.interop.onnx.rules.common import rule
from pirx.interop.onnx.rules.scores import ML, TRANSFORMS, best, labels_of, samples, transformed
from pirx.interop.rules import choice
from pirx.ir.types import F32, F64, I64, Array
from pirx.ops.basic import cast
from pirx.ops.composites.arguments import pick, xp
from pirx.ops.tensor import Tensor

_AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")
_MEMBER = len(MODES)
_HINTS = "nodes_hitrates nodes_hitrates_as_tensor"


def _numbers(listed: Any, tensor: Any) -> Array:
    return np.array(listed if tensor is None else tensor, F64).ravel()


def _indices(listed: Any, count: int, what: str) -> Array:
    array = np.array(listed, I64)
    if ((array < 0) | (array >= count)).any():
        raise FileFormatError(f"{what} is out of range")
    return array


def _features(x: Tensor) -> Tensor:
    return samples(x, F64 if x.dtype == F64 else F32)


def _read_nodes(
    weighted_trees: Any,
    weighted_nodes: Any,
    *,
    nodes_treeids: Any,
    nodes_nodeids: Any,
    nodes_featureids: Any,
    nodes_modes: Any,
    nodes_truenodeids: Any,
    nodes_falsenodeids: Any,
    nodes_values: Any = (),
    nodes_values_as_tensor: Any = None,
    nodes_missing_value_tracks_true: Any = (),
) -> tuple[Forest, Array]:
    """The forest, and the position of each node that has a weight. Nodes are named by a tree and a number in it."""

    def keys(trees: Any, numbers: Any) -> Array:
        return np.asarray(_indices(trees, 2**31, "a tree's id") << 32 | _indices(numbers, 2**32, "a node's id"))

    own, trees = keys(nodes_treeids, nodes_nodeids), np.array(nodes_treeids, I64)
    order = np.argsort(own)

    def positions(wanted: Array) -> Array:
        found: Array = order[np.minimum(np.searchsorted(own, wanted, sorter=order), len(own) - 1)]
        if (own[found] != wanted).any():
            raise FileFormatError("a tree refers to a node that it does not have")
        return found

    codes = {mode: (*MODES, "LEAF").index(choice("nodes_modes", mode, *MODES, "LEAF")) for mode in set(nodes_modes)}
    modes = np.array([codes[mode] for mode in nodes_modes])
    is_leaf = modes == len(MODES)
    if_true, if_false = (
        positions(keys(trees, np.where(is_leaf, nodes_nodeids, side)))
        for side in (nodes_truenodeids, nodes_falsenodeids)
    )
    forest = Forest(
        np.unique(trees, return_index=True)[1],
        _indices(np.where(is_leaf, 0, nodes_featureids), 2**31, "a feature's index"),
        np.where(is_leaf, 0, modes),
        _numbers(nodes_values, nodes_values_as_tensor),
        if_true,
        if_false,
        np.array(nodes_missing_value_tracks_true or [0] * len(own), bool),
    )
    return forest, positions(keys(weighted_trees, weighted_nodes))


def _aggregated(forest: Forest, x: Tensor, nodes: Array, targets: Any, weights: Array, count: int, how: str) -> Tensor:
    combine = {"MIN": np.minimum, "MAX": np.maximum}.get(choice("aggregate_function", how, *_AGGREGATES), np.add)
    table = forest.weight_table(nodes, _indices(targets, count, "a target's index"), weights, count, combine)
    scores = forest.aggregate(_features(x), table, "SUM" if how == "AVERAGE" else how)
    return scores / len(forest.roots) if how == "AVERAGE" else scores


def _regression(scores: Tensor, transform: str) -> Tensor:
    choice("post_transform", transform if scores.dims[1] == 1 else "NONE", "NONE", "PROBIT")
    return transformed(scores, transform)


@rule(f"{ML}TreeEnsembleRegressor", _HINTS)
def _regressor(
    x: Tensor,
    *,
    n_targets: int,
    target_treeids: Any,
    target_nodeids: Any,
    target_ids: Any,
    target_weights: Any = (),
    target_weights_as_tensor: Any = None,
    base_values: Any = (),
    base_values_as_tensor: Any = None,
    aggregate_function: str = "SUM",
    post_transform: str = "NONE",
    **nodes: Any,
) -> Tensor:
    forest, weighted = _read_nodes(target_treeids, target_nodeids, **nodes)
    weights, base = _numbers(target_weights, target_weights_as_tensor), _numbers(base_values, base_values_as_tensor)
    scores = _aggregated(forest, x, weighted, target_ids, weights, n_targets, aggregate_function)
    return _regression(cast(scores + base.reshape(n_targets) if base.size else scores, F32), post_transform)


@rule(f"{ML}TreeEnsembleClassifier", _HINTS)
def _classifier(
    x: Tensor,
    *,
    class_treeids: Any,
    class_nodeids: Any,
    class_ids: Any,
    class_weights: Any = (),
    class_weights_as_tensor: Any = None,
    classlabels_int64s: Any = (),
    base_values: Any = (),
    base_values_as_tensor: Any = None,
    post_transform: str = "NONE",
    **nodes: Any,
) -> tuple[Tensor, Tensor]:
    (forest, weighted), labels = _read_nodes(class_treeids, class_nodeids, **nodes), labels_of(classlabels_int64s)
    weights, base = _numbers(class_weights, class_weights_as_tensor), _numbers(base_values, base_values_as_tensor)
    has_one_score = labels.size == 2 and set(class_ids) == {0}
    if labels.size == 2 and (base.size > 1 if has_one_score else base.size or len(set(class_ids)) == 1):
        raise UnsupportedError("the standard does not say what these scores and base values of two classes mean")
    count = 1 if has_one_score else int(labels.size)
    scores = _aggregated(forest, x, weighted, class_ids, weights, count, "SUM")
    scores = cast(scores + base.reshape(count) if base.size else scores, F32)
    if not has_one_score:
        return best(labels, scores), transformed(scores, post_transform)
    # The one score is the second class's: a probability if no weight is negative, and else a margin.
    is_probability = choice("post_transform", post_transform, "NONE", "LOGISTIC") == "NONE" and (weights >= 0).all()
    both = xp.concatenate([1 - scores if is_probability else -scores, scores], 1)
    return pick(labels, scores[:, 0] > (0.5 if is_probability else 0), 0), transformed(both, post_transform)


def _without_sets(columns: dict[str, Array], members: Any) -> dict[str, Array]:
    """A test of membership becomes a chain of tests of equality, in new nodes at the end."""
    sets = np.split(members, np.flatnonzero(np.isnan(members)) + 1)
    rows = {name: column.tolist() for name, column in columns.items()}
    for node, listed in zip(np.flatnonzero(columns["modes"] == _MEMBER), sets, strict=False):
        first, *rest = listed[~np.isnan(listed)].tolist() or [np.nan]
        rows["modes"][node], rows["thresholds"][node] = MODES.index("BRANCH_EQ"), first
        for member in rest:
            for column in rows.values():
                column.append(column[node])
            rows["thresholds"][-1], rows["if_false"][node] = member, len(rows["modes"]) - 1
    if _MEMBER in rows["modes"]:
        raise FileFormatError("a test of membership has no set")
    return {name: np.array(column, columns[name].dtype) for name, column in rows.items()}


@rule(f"{ML}TreeEnsemble", _HINTS)
def _ensemble(
    x: Tensor,
    *,
    n_targets: int,
    tree_roots: Any,
    nodes_featureids: Any,
    nodes_modes: Any,
    nodes_splits: Any,
    nodes_truenodeids: Any,
    nodes_trueleafs: Any,
    nodes_falsenodeids: Any,
    nodes_falseleafs: Any,
    leaf_targetids: Any,
    leaf_weights: Any,
    nodes_missing_value_tracks_true: Any = (),
    membership_values: Any = (),
    aggregate_function: int = 1,
    post_transform: int = 0,
) -> Tensor:
    inner = len(nodes_featureids)
    leaves = inner + np.arange(len(leaf_targetids))

    def children(numbers: Any, is_leaf: Any) -> Array:
        listed = _indices(np.add(numbers, inner * np.array(is_leaf, bool)), inner + len(leaves), "a child's index")
        return np.concatenate([listed, leaves])

    columns = {
        "features": _indices(nodes_featureids, 2**31, "a feature's index"),
        "modes": _indices(nodes_modes, _MEMBER + 1, "a node's mode"),
        "thresholds": np.array(nodes_splits, F64),
        "missing_is_true": np.array(nodes_missing_value_tracks_true or [0] * inner, bool),
    }
    columns = {name: np.pad(column, (0, len(leaves))) for name, column in columns.items()}
    columns["if_true"] = children(nodes_truenodeids, nodes_trueleafs)
    columns["if_false"] = children(nodes_falsenodeids, nodes_falseleafs)
    forest = Forest(_indices(tree_roots, inner, "a root"), **_without_sets(columns, np.array(membership_values, F64)))
    how = _AGGREGATES[choice("aggregate_function", aggregate_function, *range(len(_AGGREGATES)))]
    scores = _aggregated(forest, x, leaves, leaf_targetids, np.array(leaf_weights, F64), n_targets, how)
    transform = TRANSFORMS[choice("post_transform", post_transform, *range(len(TRANSFORMS)))]
    return cast(_regression(scores, transform), x.dtype)
