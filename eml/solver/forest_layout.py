"""Lay the trees of several scores out on common cells, as the root of a search."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from eml.predictors import LEAF, Affine, Box, OneHot, Trees
from eml.predictors.arrays import Bools, Ints
from eml.search.ensembles.node import CellNode
from eml.search.ensembles.root import TooLarge, build_root
from eml.search.ensembles.splits import Splits, restate
from eml.search.links import scaling
from eml.search.query import Query
from eml.solver.joint import JointProgram, Score


def lay_out(joint: JointProgram) -> tuple[CellNode, Bools] | None:
    """The root and its allowed cells. None unless each score is a sum of plain trees."""
    part, n = joint.part, len(joint.inputs)
    box = Box(part.lower[:n], part.upper[:n], part.integer[:n])
    query = Query(box, np.zeros((1, n)), np.zeros(1), np.zeros(1), {})  # a row opens the cells
    forests = [found for score in joint.scores if (found := _forest(score, query))]
    if not forests or len(forests) < len(joint.scores):
        return None
    trees, splits = zip(*forests, strict=True)
    first_node = np.cumsum([0, *(len(some.feature) for some in trees)])
    first_flag = np.cumsum([0, *(len(some.flags) for some in splits)])
    plain = "feature", "threshold", "missing_left", "tie_left", "value"
    together = Trees(
        n_inputs=max(some.n_inputs for some in trees),
        base=np.zeros(1),
        **{name: _joined(trees, name, first_node) for name in ("roots", "left", "right")},
        **{name: _joined(trees, name) for name in plain},
    )
    shifts = [first * (some.variable >= n) for first, some in zip(first_flag, splits, strict=False)]
    restated = Splits(
        variable=_joined(splits, "variable", shifts),
        boundary=_joined(splits, "boundary"),
        low_goes_left=_joined(splits, "low_goes_left"),
        flags=[flag for some in splits for flag in some.flags],
    )
    try:
        root, keep = build_root(together, scaling(1.0), restated, query)
    except TooLarge:
        return None
    owners = np.repeat(np.arange(len(trees)), [len(some.roots) for some in trees])
    forest = np.pad(owners, (0, first_flag[-1])).astype(np.uint32)  # a flag's tree adds nothing
    return root._replace(forest=forest, settled=_joined(trees, "base")), keep


def _joined(parts: Sequence[Any], name: str, shifts: Any = None) -> Any:
    arrays = [getattr(part, name) for part in parts]
    return np.concatenate(arrays if shifts is None else list(map(np.add, arrays, shifts)))


def _forest(score: Score, query: Query) -> tuple[Trees, Splits] | None:
    trees, front = score.core[-1:], (score.front, *score.core[:-1])
    if not (trees and isinstance(own := trees[0], Trees) and own.slopes is None):
        return None
    if not all(isinstance(stage, Affine | OneHot) for stage in front):
        return None
    own = replace(own, value=own.value @ score.head.weights.T, base=score.head(own.base[None])[0])
    own = replace(own, roots=_adding_something(own))
    splits = restate(front, own, query)
    return None if splits is None or not len(own.roots) else (own, splits)


def _adding_something(trees: Trees) -> Ints:
    """The roots of the trees with a leaf that is not zero. Those of other classes have none."""
    adds = np.zeros(len(trees.roots), bool)
    nodes, tree = trees.roots, np.arange(len(trees.roots))
    while len(nodes):
        is_leaf = trees.feature[nodes] == LEAF
        adds[tree[is_leaf & (trees.value[nodes, 0] != 0)]] = True
        on = ~is_leaf & ~adds[tree]
        nodes, tree = np.append(trees.left[nodes[on]], trees.right[nodes[on]]), np.tile(tree[on], 2)
    return trees.roots[adds] if adds.any() else trees.roots[:1]
