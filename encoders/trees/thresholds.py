"""Shared thresholds: leaf weights that the threshold binaries force to 0 or 1.

In each tree the weights add up to 1. For each of its cuts, the leaves wholly right of the cut weigh
at most z, and those wholly left of it at most 1 - z. Counting every such leaf of the tree, not only
those below one node, gives a tighter relaxation with fewer rows. That is quadratic in a tree's
leaves, so in a very large ensemble a leaf stands only in the rows of its own nearest cuts.
"""

import numpy as np

from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder
from eml.encoders.sides import on_side
from eml.encoders.trees.leaves import Leaves
from eml.predictors.arrays import Ints, spans

_DENSE_TERMS = 5_000_000


def thresholds(builder: Builder, leaves: Leaves) -> Forms:
    # Solvers with no LP reason on Booleans. SCIP, which may also follow Pyomo, can lose the
    # optimum in its probing if the weights are continuous.
    binary = not builder.abilities.is_milp or bool(builder.abilities.bound_tolerance)
    return leaves.weighted(Forms.of(leaf_weights(builder, leaves, binary)))


def leaf_weights(builder: Builder, leaves: Leaves, binary: bool) -> Ints:
    weight = leaves.weights(builder, binary)
    behind_cuts(builder, leaves, weight, leaves.binary)
    return weight


def behind_cuts(builder: Builder, leaves: Leaves, weight: Ints, binary: Ints) -> None:
    """Leaves on one side of a cut get no weight while its binary picks the other side."""
    entry, n_cuts = leaves.cuts.entry, max(len(leaves.cuts.entry), 1)
    block = (2 * leaves.tree[leaves.leaf] + leaves.right) * n_cuts
    keys, own = np.unique(block + leaves.cut, return_inverse=True)
    # A leaf right of a cut is right of all lower cuts on that value too, and so on the left.
    lowest = np.searchsorted(keys, block + np.searchsorted(entry, entry)[leaves.cut])
    beyond = np.searchsorted(keys, block + np.searchsorted(entry, entry, "right")[leaves.cut])
    first = np.where(leaves.right, lowest, own)
    counts = np.where(leaves.right, own + 1, beyond) - first
    if counts.sum() > max(_DENSE_TERMS, 8 * len(counts)):
        first, counts = own, np.ones_like(own)
    row, column = spans(first, counts), np.repeat(weight[leaves.leaf], counts)
    behind = Forms(row, column, np.ones(len(row)), np.zeros(len(keys)))
    side, cut = np.divmod(keys, n_cuts)
    builder.rows("leaves_behind_cut", behind - on_side(binary[cut], (side & 1) == 1), upper=0)
