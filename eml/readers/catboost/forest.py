"""CatBoost's symmetric and non-symmetric trees as one forest."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from eml.errors import UnsupportedError
from eml.predictors import LEAF
from eml.predictors.arrays import Floats, Ints
from eml.readers.catboost.categories import columns_for
from eml.readers.catboost.format import CatBoostDocument, NumberSplit, StatisticSplit, check_known
from eml.readers.columns import Frame
from eml.readers.forests import SourceForest
from eml.readers.limits import MOST_NUMBERS, check_limit
from eml.readers.refusals import require
from eml.readers.signals import Signal
from eml.readers.thresholds import float32_boundary

MOST_CATBOOST_NODES = 1 << 23
_MISSING_BORDER = float(np.finfo(np.float32).max)  # ± this parts missing values from all numbers


class _Nodes(NamedTuple):
    """One tree. A node makes one case of one split; at a leaf, `split` and `left` are LEAF."""

    split: Ints
    case: Ints
    left: Ints  # the right child comes next
    value: Floats


class CatBoostForest:
    def __init__(self, document: CatBoostDocument) -> None:
        self._document, fields = document, document.fields
        scale, bias = fields.get("scale_and_bias", (1, 0))
        require(("trees" in fields) != ("oblivious_trees" in fields))
        self._count, self.outputs = 0, 0
        self._trees = [
            *map(self._symmetric, fields.get("oblivious_trees") or ()),
            *map(self._non_symmetric, fields.get("trees") or ()),
        ]
        require(self._trees)
        self._scale = float(scale)
        self._bias = np.broadcast_to(np.array(bias or 0, float), self.outputs)
        require(np.size(bias) in (0, self.outputs) or not self._bias.any())

    def on(self, frame: Frame) -> Signal:
        """The raw score: scale × the sum of the trees + bias."""
        split, case, left, value = map(np.concatenate, zip(*self._trees, strict=True))
        splits = self._document.splits
        feature, border = np.full(len(splits) + 1, LEAF), np.full(len(splits) + 1, 0.5)
        missing_left, on_labels = np.ones(len(splits) + 1, bool), {}
        for k in np.flatnonzero(np.bincount(split + 1)[1:]).tolist():
            if isinstance(used := splits[k], NumberSplit):
                feature[k], border[k], missing_left[k] = used
            else:
                on_labels[k] = used
        threshold = np.where(feature == LEAF, border, float32_boundary(border))
        threshold[np.abs(border) == _MISSING_BORDER] *= np.inf
        columns = list(frame.columns)
        tests = columns_for(self._document, list(on_labels.values()), frame)
        for k, cases in zip(on_labels, tests, strict=True):
            feature[k] = len(columns)
            columns += cases
        forest = SourceForest.of(
            [len(tree.left) for tree in self._trees],
            left,
            left + 1,
            feature[split] + case,
            threshold=threshold[split],
            missing_left=missing_left[split],
            tie_left=np.ones(len(split), bool),
            value=value * self._scale,
            base=self._bias,
        )
        return forest.on(replace(frame, columns=columns))

    def _conditions(self, index: int) -> tuple[int, ...]:
        split = self._document.splits[index]
        return split.statistic.counts.conditions if isinstance(split, StatisticSplit) else ()

    def _make_room(self, nodes: int, outputs: int) -> None:
        require(outputs > 0, self.outputs in (0, outputs))
        self._count, self.outputs = self._count + nodes, outputs
        check_limit(self._count, MOST_CATBOOST_NODES, "nodes")
        check_limit(self._count * outputs, MOST_NUMBERS, "nodes × outputs")

    def _symmetric(self, tree: dict[str, Any]) -> _Nodes:
        """Every node of a level makes the same split, and split i gives bit i of the leaf's index.

        The levels may come in any order, so a statistic's conditions are put above it.
        """
        check_known("tree field", tree)
        stated = [self._document.index_of(split) for split in tree["splits"] or ()]
        values = np.array(tree["leaf_values"], float).reshape(1 << len(stated), -1)
        require(len(tree.get("leaf_weights", values)) == len(values))
        levels = list(
            dict.fromkeys(k for index in stated for k in (*self._conditions(index), index))
        )
        depth = len(levels)
        self._make_room((2 << depth) - 1, values.shape[1])
        nodes = np.arange((2 << depth) - 1)

        def outcomes(of: Any, level: int) -> Ints:
            """For each node of a level, the outcomes of some splits above it, as bits."""
            shifts = np.array([level - 1 - levels.index(k) for k in of], np.int64)
            return (nodes[: 1 << level, None] >> shifts & 1) @ (1 << nodes[: len(of)])

        split, case = np.repeat([*levels, LEAF], 1 << nodes[: depth + 1]), np.zeros_like(nodes)
        for level, index in enumerate(levels):
            if conditions := self._conditions(index):
                case[(1 << level) - 1 : (2 << level) - 1] = outcomes(conditions, level)
        value = np.zeros((len(nodes), self.outputs))
        value[-(1 << depth) :] = values[outcomes(stated, depth)]
        left = np.where(split == LEAF, LEAF, 2 * nodes + 1)
        return _Nodes(split=split, case=case, left=left, value=value)

    def _non_symmetric(self, root: dict[str, Any]) -> _Nodes:
        nodes, rows, leaves = [root], [], []
        for node in nodes:  # which grows meanwhile
            check_known("node field", node)
            if "value" in node:
                require(node.keys() <= {"value", "weight"})
                rows.append((LEAF, LEAF))
                leaves.append(node["value"])
                continue
            rows.append((index := self._document.index_of(node["split"]), len(nodes)))
            nodes += node["left"], node["right"]
            if self._conditions(index):
                raise UnsupportedError("a non-symmetric tree combines a category with other splits")
        split, left = np.array(rows).T
        values = np.array(leaves, float).reshape(len(leaves), -1)
        self._make_room(len(nodes), values.shape[1])
        value = np.zeros((len(nodes), self.outputs))
        value[left == LEAF] = values
        return _Nodes(split=split, case=np.zeros_like(split), left=left, value=value)
