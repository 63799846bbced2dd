"""Formulations of a tree ensemble, and what they share."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from eml.bounds.interval import Interval
from eml.bounds.leaves import Forest, leaf_ranges, reachable
from eml.encoders.cuts import cut
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder
from eml.encoders.signal import Signal, Site, quantize
from eml.encoders.switch import switch
from eml.encoders.trees.leaves import Leaves
from eml.encoders.trees.thresholds import leaf_weights
from eml.predictors import Trees
from eml.predictors.arrays import Ints

# Returns one form for each tree and output: the level of the leaf that the tree reaches.
Formulation = Callable[[Builder, Leaves], Forms]


def ensemble(
    builder: Builder, stage: Trees, signal: Signal, site: Site, formulation: Formulation
) -> Signal:
    n_trees, k = len(stage.roots), stage.n_outputs
    box = Interval(*(end.reshape(-1, stage.n_inputs) for end in site.before))
    forest, size = reachable(stage, *box), len(site.allowed)
    node = forest.split_node
    entry = forest.split_tree // n_trees * stage.n_inputs + stage.feature[node]
    cuts = cut(builder, signal, site.before, entry, stage.threshold[node], stage.tie_left[node])
    if (decided := cuts.asked < 0).any():
        forest, splits = forest.without(decided, cuts.settled)
        cuts = replace(cuts, asked=cuts.asked[splits], settled=cuts.settled[splits])

    values = stage.value[forest.leaf_node]
    least = np.minimum.reduceat(values, forest.first_leaves)
    rises = values - least[forest.leaf_tree]
    allowed = site.allowed.min() / (n_trees + 1)
    levels, unit = quantize(builder, rises, allowed)
    leaves = Leaves.of(builder, forest, cuts, levels)
    target = (np.arange(len(least))[:, None] // n_trees * k + np.arange(k)).ravel()
    base = np.tile(stage.base, size // k)
    if stage.slopes is not None:
        chosen = leaf_weights(builder, leaves, binary=True)
        trees = _linear_leaves(builder, stage, forest, chosen, signal, box, allowed)
        return Signal(
            trees.forms.summed(target, size) + base, np.bincount(target, trees.error).astype(float)
        )

    base += np.bincount(target, least.ravel())
    offset, offset_unit = quantize(builder, base, allowed)
    rounding = np.maximum.reduceat(np.abs(levels * unit - rises), forest.first_leaves)
    error = np.abs(offset * offset_unit - base)
    error += np.bincount(target, rounding.ravel())
    total = (formulation(builder, leaves) * unit).summed(target, size)
    return Signal(total + offset * offset_unit, error)


def _linear_leaves(
    builder: Builder,
    stage: Trees,
    forest: Forest,
    chosen: Ints,
    signal: Signal,
    box: Interval,
    allowed: float,
) -> Signal:
    """Each tree's outputs are the linear model of the leaf that it reaches."""
    assert stage.slopes is not None
    k, first = stage.n_outputs, forest.first_leaves
    slopes = stage.slopes[forest.leaf_node].reshape(-1, stage.n_inputs)
    model, feature = np.nonzero(slopes)
    inputs = signal[forest.leaf_tree[model // k] // len(stage.roots) * stage.n_inputs + feature]
    slope = slopes[model, feature]
    models = Signal(
        (inputs.forms * slope).summed(model, len(slopes)) + stage.value[forest.leaf_node].ravel(),
        np.bincount(model, inputs.error * np.abs(slope), len(slopes)).astype(float),
    )
    least, most = leaf_ranges(stage, forest, *box)
    span = Interval(np.minimum.reduceat(least, first), np.maximum.reduceat(most, first)).flat()
    span = span.widened(1e-9 * span.magnitude)
    group = (forest.leaf_tree[:, None] * k + np.arange(k)).ravel()
    allowance = np.full(len(span.lower), allowed)
    return switch(builder, models, np.repeat(chosen, k), group, span, allowance)
