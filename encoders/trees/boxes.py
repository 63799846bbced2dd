"""Each leaf as a box: one binary a leaf, and two rows for each value that a tree tests.

    Σ_leaves start·w  <=  x  <=  Σ_leaves end·w

That is the convex hull of one tree, and several times smaller than shared thresholds. Trees would
then agree only through x, so a few cuts on each value, its landmarks, get a shared binary too.
"""

import numpy as np

from eml.encoders.cuts import CROWDED_ZOOM
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder, UnboundedError
from eml.encoders.sides import ordered_binaries
from eml.encoders.trees.leaves import Leaves
from eml.encoders.trees.thresholds import behind_cuts, thresholds
from eml.predictors.arrays import Ints

_LANDMARKS = 3  # on each value
_LEAST_TREES = 3  # that test a value, before it gets landmarks


def boxes(builder: Builder, leaves: Leaves) -> Forms:
    cuts, edges = leaves.cuts, leaves.cuts.edges
    if not np.isfinite(cuts.span).all():
        raise UnboundedError("split margins need finite bounds")
    if (cuts.zoom <= CROWDED_ZOOM).any():
        # A weight within tolerance of zero on a wide leaf would carry x across crowded cuts.
        return thresholds(builder, leaves)
    columns = leaves.weights(builder, binary=True)
    weight, n_values = Forms.of(columns), max(len(cuts.forms), 1)
    walls = (2 * leaves.tree[leaves.leaf] + leaves.right) * n_values + cuts.entry[leaves.cut]
    walls, row = np.unique(walls, return_inverse=True)
    side, value = np.divmod(walls, n_values)
    right = (side & 1) == 1
    end = np.where(right, edges.ends.lower[value], edges.ends.upper[value])
    edge = np.where(leaves.right, edges.right[leaves.cut], edges.left[leaves.cut])
    wall = (weight[leaves.leaf] * (edge - end[row])).summed(row, len(walls)) + end
    inside = (cuts.forms[value] - wall) * ((2.0 * right - 1) * edges.scale[value])
    builder.rows("in_leaf", inside, lower=0)
    shared = np.bincount(value[right], minlength=n_values) >= _LEAST_TREES
    landmarks = _landmarks(leaves, np.flatnonzero(shared))
    binary = np.full(len(cuts.entry), -1)
    binary[landmarks] = ordered_binaries(builder, cuts, landmarks)
    behind_cuts(builder, leaves.coarsened(landmarks), columns, binary)
    return leaves.weighted(weight)


def _landmarks(leaves: Leaves, values: Ints) -> Ints:
    """Cuts at even quantiles of the conditions on each of these values."""
    used = np.sort(leaves.cut)
    first, last = (np.searchsorted(leaves.cuts.entry[used], values, s) for s in ("left", "right"))
    shares = (np.arange(_LANDMARKS)[:, None] + 0.5) / _LANDMARKS
    return np.unique(used[first + (shares * (last - first)).astype(int)])
