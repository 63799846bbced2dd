"""The tree operators: TreeEnsembleRegressor, TreeEnsembleClassifier and TreeEnsemble."""

from collections.abc import Callable
from typing import Any

import numpy as np

from eml.errors import UnsupportedError
from eml.predictors import LEAF
from eml.predictors.arrays import Floats, Ints
from eml.readers import links
from eml.readers.boosters import with_categories
from eml.readers.columns import Frame
from eml.readers.forests import CategorySet, SourceForest, spread_over
from eml.readers.limits import MOST_NUMBERS, check_limit
from eml.readers.onnx.nodes import Attributes
from eml.readers.onnx.operators import post_transformed, two_classes
from eml.readers.refusals import require_known
from eml.readers.signals import Signal
from eml.readers.thresholds import below, float32_boundary

# A node's test, numbered as TreeEnsemble does.
_LEQ, _LT, _GTE, _GT, _EQ, _NEQ, _MEMBER, _NONE = range(8)
_NAMES = ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER")
_MODES = {f"BRANCH_{name}": mode for mode, name in enumerate(_NAMES)} | {"LEAF": _NONE}


def _forest(
    a: Attributes, modes: Ints, branches: Ints, value: Floats, roots: Ints, doubles: bool
) -> SourceForest:
    """`branches` holds each node's child for a true and for a false test. Leaves may come last."""

    def per_node(name: str, kind: type) -> Any:
        given: Any = np.asarray(a.get(name, ()), kind)
        return np.pad(given, (0, len(modes) - len(given)))

    nominal = per_node("nodes_splits" if "nodes_splits" in a else "nodes_values", float)
    strict, true_is_right = np.isin(modes, (_LT, _GTE)), np.isin(modes, (_GTE, _GT, _NEQ))
    if doubles:
        threshold = np.where(strict, below(nominal), nominal)
    else:
        threshold = np.where(strict, float32_boundary(nominal, True), float32_boundary(nominal))
    missing_is_true = per_node("nodes_missing_value_tracks_true", bool) | (modes == _NEQ)
    left, right = np.where(modes == _NONE, LEAF, np.where(true_is_right, branches[::-1], branches))
    return SourceForest(
        roots=roots,
        base=np.zeros(value.shape[1]),
        feature=np.where(modes == _NONE, LEAF, per_node("nodes_featureids", int)),
        threshold=threshold,
        left=left,
        right=right,
        missing_left=missing_is_true != true_is_right,
        tie_left=~strict,
        value=value,
        sets=_category_sets(a, modes, nominal),
    ).ordered()


def _category_sets(a: Attributes, modes: Ints, nominal: Floats) -> Any:
    sets = np.full(len(modes), None)
    listed = np.asarray(a.get("membership_values", ()), float)
    members = iter(np.split(listed, np.flatnonzero(np.isnan(listed)) + 1))  # NaN ends each set
    for node in np.flatnonzero(np.isin(modes, (_EQ, _NEQ, _MEMBER))):
        codes = next(members)[:-1] if modes[node] == _MEMBER else nominal[[node]]
        if (codes % 1).any() or (codes < 0).any():
            raise UnsupportedError("it tests for equality with a number that is no category code")
        sets[node] = CategorySet(codes.astype(int).tolist(), go_left=True)
    return sets


def _sum(a: Attributes, forest: SourceForest, frame: Frame) -> Signal:
    how = a.get("aggregate_function", "SUM")
    if how not in ("SUM", 1, "AVERAGE", 0):
        raise UnsupportedError("it takes the least or the largest of its trees")
    total = forest.on(with_categories(frame, forest, {}))
    return total / len(forest.roots) if how in ("AVERAGE", 0) else total


def _listed_forest(
    a: Attributes, prefix: str, outputs: Any, width: int, doubles: bool
) -> SourceForest:
    """The older operators name each node by its tree and a number within the tree."""
    tree, number = np.array(a["nodes_treeids"]), np.array(a["nodes_nodeids"])
    keys = tree * (number.max() + 1) + number
    order = np.argsort(keys)

    def place(trees: Any, numbers: Any) -> Ints:
        wanted = np.multiply(trees, number.max() + 1) + numbers
        return order[np.minimum(np.searchsorted(keys, wanted, sorter=order), len(keys) - 1)]

    check_limit(len(tree) * width, MOST_NUMBERS, "nodes × outputs")
    value = np.zeros((len(tree), width))
    leaves = place(a[f"{prefix}_treeids"], a[f"{prefix}_nodeids"])
    np.add.at(value, (leaves, outputs), a[f"{prefix}_weights"])
    require_known("node mode", a["nodes_modes"], _MODES)
    modes = np.array([_MODES[mode] for mode in a["nodes_modes"]])
    branches = np.array([place(tree, a[f"nodes_{side}nodeids"]) for side in ("true", "false")])
    roots = np.setdiff1d(np.arange(len(tree)), branches[:, modes != _NONE])
    forest = _forest(a, modes, branches, value, roots, doubles)
    if len(forest.feature) != len(tree):  # the others lie on a cycle, where an evaluator would hang
        raise ValueError("its nodes do not form trees")
    return forest


def _regressor(a: Attributes, frame: Frame, doubles: bool) -> Signal:
    forest = _listed_forest(a, "target", a["target_ids"], a.get("n_targets", 1), doubles)
    return post_transformed(a, _sum(a, forest, frame) + a.get("base_values", 0.0))


def _classifier(a: Attributes, frame: Frame, doubles: bool) -> list[Signal | None]:
    """With two classes, leaves may hold the second one's score alone, under either number."""
    count = len(a.get("classlabels_int64s") or a["classlabels_strings"])
    outputs, base = np.array(a["class_ids"]), np.ravel(a.get("base_values", 0.0))
    if count != 2 or outputs.min() != outputs.max():
        forest = _listed_forest(a, "class", outputs, count, doubles)
        return [None, post_transformed(a, _sum(a, forest, frame) + base)]
    score = _sum(a, _listed_forest(a, "class", 0 * outputs, 1, doubles), frame) + base[-1]
    if a.get("post_transform", "NONE") == "NONE" and min(a["class_weights"]) >= 0:
        return [None, score.through(links.BOTH_CLASSES).reshape((1, 2))]
    return [None, two_classes(a, score)]


def _ensemble(a: Attributes, frame: Frame, doubles: bool) -> Signal:
    """Splits and leaves are listed apart. Each use of a leaf becomes a node after the splits."""
    require_known("node mode", np.unique(a["nodes_modes"]).tolist(), range(_NONE))
    splits = len(a["nodes_modes"])
    branches = np.array([a["nodes_truenodeids"], a["nodes_falsenodeids"]])
    to_leaf = np.array([a["nodes_trueleafs"], a["nodes_falseleafs"]], bool)
    leaves = branches[to_leaf]
    branches[to_leaf] = splits + np.arange(len(leaves))
    value = spread_over(a["n_targets"], np.array(a["leaf_targetids"]), a["leaf_weights"])[leaves]
    modes = np.append(a["nodes_modes"], np.full(len(leaves), _NONE))
    branches = np.pad(branches, ((0, 0), (0, len(leaves))))
    value = np.pad(value, ((splits, 0), (0, 0)))
    forest = _forest(a, modes, branches, value, np.array(a["tree_roots"]), doubles)
    return post_transformed(a, _sum(a, forest, frame))


TREES: dict[str, Callable[[Attributes, Frame, bool], Any]] = {
    "TreeEnsembleRegressor": _regressor,
    "TreeEnsembleClassifier": _classifier,
    "TreeEnsemble": _ensemble,
}
