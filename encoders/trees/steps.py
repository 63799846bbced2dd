"""A tree that tests one value is a step function of it, and needs no columns for its leaves.

The binaries z of a value's cuts are ordered, so the leaf between cuts a and b is reached where
z_a - z_b = 1. If all trees test the same value, that is the convex hull of the whole ensemble, and
the stages after it can be worked out on each step instead of being encoded.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder
from eml.encoders.trees.leaves import Leaves
from eml.encoders.trees.thresholds import thresholds
from eml.predictors import Stage, evaluate
from eml.predictors.arrays import Bools, Floats

_ROUNDING = 1e-13  # of the largest level: what is left of jumps that cancel


def steps(builder: Builder, leaves: Leaves) -> Forms:
    """Steps for the trees that test one value, and shared thresholds for the others."""
    if not len(leaves.cut):
        return leaves.weighted(Forms.constant(np.ones(len(leaves))))
    binary, plain = leaves.binary, leaves.tests_one_value
    # A path may contradict itself. Its condition on the left comes first, and is then no higher.
    empty = leaves.leaf[1:][(np.diff(leaves.leaf) == 0) & (np.diff(leaves.cut) >= 0)]
    stepped = plain[leaves.tree] & (np.bincount(empty, minlength=len(leaves)) == 0)
    own, k = np.flatnonzero(stepped[leaves.leaf]), leaves.levels.shape[1]
    leaf, right = leaves.leaf[own], leaves.right[own]
    leftmost = stepped & (np.bincount(leaf, right, len(leaves)) == 0)
    total = leaves.weighted(Forms(leaf, binary[leaves.cut[own]], 2.0 * right - 1, 1.0 * leftmost))
    if not plain.all():
        others = np.flatnonzero(np.repeat(~plain, k))
        total += thresholds(builder, _of_trees(leaves, ~plain)).summed(others, len(total))
    return total


def after_steps(stages: Sequence[Stage], scores: Forms, n_rows: int, n_columns: int) -> Forms:
    """Later stages, on scores that in each row of a batch jump at one value's ordered binaries."""
    k = len(scores) // n_rows
    keys, step = np.unique(scores.row // k * n_columns + scores.column, return_inverse=True)
    row, binary = np.divmod(keys, n_columns)
    jumps = np.zeros((len(keys), k))
    np.add.at(jumps, (step, scores.row % k), scores.coefficient)
    first = scores.offset.reshape(n_rows, k)
    ends = np.searchsorted(row, np.arange(1, n_rows))
    after = first[row] + np.vstack([np.cumsum(own, axis=0) for own in np.split(jumps, ends)])
    start, rises = evaluate(stages, first), evaluate(stages, after)
    opens = np.diff(row, prepend=-1) > 0
    rises = _without_rounding(rises - np.where(opens[:, None], start[row], np.roll(rises, 1, 0)))
    step, output = np.nonzero(rises)
    place = row[step] * start.shape[1] + output
    return Forms(place, binary[step], rises[step, output], start.ravel())


def _without_rounding(jumps: Floats) -> Floats:
    return np.where(np.abs(jumps) > _ROUNDING * np.abs(jumps).max(axis=0, initial=0), jumps, 0.0)


def _of_trees(leaves: Leaves, chosen: Bools) -> Leaves:
    """Only the leaves of some trees, on the same binaries."""
    kept = chosen[leaves.tree]
    conditions = kept[leaves.leaf]
    forest = leaves.forest._replace(leaf_tree=(np.cumsum(chosen) - 1)[leaves.tree[kept]])
    part = replace(
        leaves,
        forest=forest,
        levels=leaves.levels[kept],
        leaf=(np.cumsum(kept) - 1)[leaves.leaf[conditions]],
        cut=leaves.cut[conditions],
        right=leaves.right[conditions],
    )
    vars(part)["binary"] = leaves.binary
    return part
