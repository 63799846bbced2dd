"""The node arrays of scikit-learn's decision trees, with their splits on categories."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from eml.errors import UnsupportedError
from eml.predictors import LEAF
from eml.predictors.arrays import Bools, Ints
from eml.readers.columns import Frame
from eml.readers.forests import CategorySet, SourceForest
from eml.readers.limits import MOST_NUMBERS, check_limit
from eml.readers.refusals import require_known
from eml.readers.signals import Signal
from eml.readers.thresholds import float32_boundary

_STATE_FIELDS = ("max_depth", "node_count", "nodes", "values")
_NODE_FIELDS = (
    "left_child right_child feature threshold impurity n_node_samples weighted_n_node_samples "
    "missing_go_to_left left_cat_bitset split_kind"
)
_NUMERIC, _BITSET, _HASHED = 0, 1, 2  # the values of `split_kind`, from version 1.10


class FittedTrees(NamedTuple):
    """Decision trees with their own leaf values, and the frame whose columns they test."""

    forest: SourceForest
    tree: Ints  # the tree that each node belongs to
    frame: Frame

    def signal(self, **changes: Any) -> Signal:
        """The sum of the trees, with some fields of the forest replaced."""
        return replace(self.forest, **changes).on(self.frame)


def end_to_end(records: Sequence[Any], known_fields: str) -> Any:
    """Concatenate node arrays, without NumPy comparing their types field by field."""
    require_known("node field", records[0].dtype.names, known_fields.split())
    return np.frombuffer(b"".join(part.tobytes() for part in records), records[0].dtype)


def read_trees(
    estimators: Sequence[Any], frame: Frame, ensemble: Any = None, columns: Any = None
) -> FittedTrees:
    """`columns` lists those that each tree was given, if it was not given all.

    Categories are encoded by the `ensemble` if it has an encoder, and else by each tree.
    """
    states = [estimator.tree_.__getstate__() for estimator in estimators]
    require_known("tree field", states[0], _STATE_FIELDS)
    nodes = end_to_end([state["nodes"] for state in states], _NODE_FIELDS)
    sizes = [state["node_count"] for state in states]
    tree = np.repeat(np.arange(len(sizes)), sizes)
    value = np.concatenate([state["values"] for state in states]).reshape(len(nodes), -1)
    is_split = nodes["left_child"] != LEAF
    by_category = np.zeros(len(nodes), bool)
    if "split_kind" in nodes.dtype.names:
        kinds = np.unique(nodes["split_kind"][is_split]).tolist()
        require_known("split kind", kinds, (_NUMERIC, _BITSET, _HASHED))
        by_category = is_split & (nodes["split_kind"] != _NUMERIC)
    nominal = np.where(by_category, 0.0, nodes["threshold"])
    boundary, splits = nominal.copy(), np.flatnonzero(is_split)
    boundary[splits] = float32_boundary(nominal[splits])
    forest = SourceForest.of(
        sizes,
        nodes["left_child"],
        nodes["right_child"],
        nodes["feature"]
        if columns is None
        else np.array(columns)[tree, nodes["feature"] * is_split],
        threshold=boundary,
        missing_left=nodes["missing_go_to_left"] != 0,
        tie_left=nominal <= boundary,
        value=value,
        base=np.zeros(value.shape[1]),
    )
    shared = _categories(ensemble)
    known = [shared or _categories(estimator) for estimator in estimators]
    if columns is not None:
        known = [
            {int(given[i]): labels for i, labels in own.items()}
            for own, given in zip(known, columns, strict=True)
        ]
    categorical = sorted({i for own in known for i in own})
    if not np.array_equal(by_category, np.isin(forest.feature, categorical)):
        raise UnsupportedError("its trees do not agree on which columns are categories")
    if not categorical:
        return FittedTrees(forest, tree, frame)
    sets, labels = np.full(len(nodes), None), {}
    for i in categorical:
        of_tree = [own.get(i, []) for own in known]
        labels[i] = sorted(set().union(*of_tree), key=lambda label: (label is None, label))
        splits = np.flatnonzero(forest.feature == i)
        sets[splits] = _category_sets(nodes[splits], tree[splits], of_tree, labels[i])
    return FittedTrees(replace(forest, sets=sets), tree, with_ordinal_codes(frame, labels))


def encoded_labels(encoder: Any) -> list[list[Any]]:
    """The labels of each column of a model's own OrdinalEncoder, whose NaN has no code."""
    return [[x for x in categories.tolist() if x == x] for categories in encoder.categories_]


def with_ordinal_codes(frame: Frame, labels: dict[int, list[Any]]) -> Frame:
    """Some columns as the positions of their labels. An unseen label counts as missing."""
    codes = {i: frame.category_codes(i, known, strict=False) for i, known in labels.items()}
    return frame.with_lookups({i: np.where(c < 0, np.nan, c) for i, c in codes.items()})


def _categories(model: Any) -> dict[int, list[Any]]:
    encoder = getattr(model, "_categorical_encoder", None)
    if encoder is None:
        return {}
    columns = np.flatnonzero(model.is_categorical_).tolist()
    return dict(zip(columns, encoded_labels(encoder), strict=True))


def _category_sets(splits: Any, tree: Ints, of_tree: list[list[Any]], labels: list[Any]) -> Any:
    """Each split as a set of places among `labels`, of which its tree may know only some."""
    check_limit(len(splits) * len(labels), MOST_NUMBERS, "category splits × categories")
    own_codes = [{label: code for code, label in enumerate(own)} for own in of_tree]
    codes = np.array([[own.get(label, -1) for label in labels] for own in own_codes], np.int32)
    go_left = np.packbits(_go_left(splits, codes[tree]), axis=1)
    distinct, which = np.unique(go_left.view(f"V{go_left.shape[1]}").ravel(), return_inverse=True)
    members = (np.flatnonzero(np.unpackbits(np.frombuffer(row, np.uint8))) for row in distinct)
    sets = (CategorySet(codes=places.tolist(), go_left=True) for places in members)
    return np.fromiter(sets, object, len(distinct))[which]


def _go_left(splits: Any, codes: Any) -> Bools:
    """Where each split sends each of its row of codes; -1 goes the way of a missing value."""
    words, code = splits["left_cat_bitset"], codes.astype(np.uint32)
    in_set = np.take_along_axis(words, code // 32 % words.shape[1], axis=1) >> code % 32
    hashed = _lowbias32(words[:, :1] ^ code)  # a random split keeps a seed in its first word
    bit = np.where(splits["split_kind"][:, None] == _HASHED, hashed, in_set) & 1
    return np.where(codes < 0, splits["missing_go_to_left"][:, None], bit) != 0


def _lowbias32(x: Any) -> Any:
    """Chris Wellons' integer hash, by which extra trees route categories."""
    for shift, factor in (16, 0x7FEB352D), (15, 0x846CA68B):
        x = (x ^ (x >> shift)) * np.uint32(factor)
    return x ^ (x >> 16)
