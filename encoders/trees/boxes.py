"""Each leaf as a box: one binary a leaf, and two rows for each value that a tree tests.

    Σ_leaves start·w  <=  x  <=  Σ_leaves end·w

That is the convex hull of one tree. Trees agree only through x, so the relaxation of an ensemble is
weaker than with shared thresholds, but the model is several times smaller.
"""

import numpy as np

from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder, UnboundedError
from eml.encoders.trees.leaves import Leaves
from eml.encoders.trees.thresholds import thresholds

_TICK = 2.0**-34  # of a value's range


def boxes(builder: Builder, leaves: Leaves) -> Forms:
    cuts = leaves.cuts
    if not np.isfinite(cuts.span).all():
        raise UnboundedError("split margins need finite bounds")
    if (cuts.zoom < 1).any():
        # A weight within tolerance of zero on a wide leaf would carry x across crowded cuts.
        return thresholds(builder, leaves)
    weight, edges = Forms.of(leaves.weights(builder, binary=True)), cuts.edges(builder.abilities)
    entry, n_values = cuts.entry[leaves.cut], max(len(cuts.forms), 1)
    keys, row = np.unique(
        (2 * leaves.tree[leaves.leaf] + leaves.right) * n_values + entry, return_inverse=True
    )
    side, value = np.divmod(keys, n_values)
    right = (side & 1) == 1
    end = np.where(right, edges.ends.lower[value], edges.ends.upper[value])
    edge = np.where(leaves.right, edges.right[leaves.cut], edges.left[leaves.cut])
    # Sums of multiples of one small power of two are exact, so a cell that is a single point is
    # far more often hit exactly. Ends round outward and edges inward, but such points stay.
    tick = np.where(right, _TICK, -_TICK) / edges.scale[value]
    is_point = (edge == cuts.span.lower[entry]) | (edge == cuts.span.upper[entry]) | (edge == 0)
    end = np.floor(end / tick) * tick
    edge = np.where(is_point, edge, np.ceil(edge / tick[row]) * tick[row])
    wall = (weight[leaves.leaf] * (edge - end[row])).summed(row, len(keys)) + end
    builder.rows(
        "in_leaf", (cuts.forms[value] - wall) * ((2.0 * right - 1) * edges.scale[value]), lower=0
    )
    return leaves.weighted(weight)
