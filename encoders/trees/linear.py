"""Trees whose leaves are linear models: each takes the value of the model in the leaf reached."""

import numpy as np

from eml.bounds.interval import Interval
from eml.bounds.leaves import Forest, leaf_ranges
from eml.encoders.fragment import Builder
from eml.encoders.inputs import relative_weights, rescaled
from eml.encoders.signal import ColumnSignal
from eml.encoders.switch import switch
from eml.predictors import Trees
from eml.predictors.arrays import Bools, Ints

SLIVER = 2e-6  # of a range: splits within this are lost beside the big-M of a linear leaf


def linear_trees(stage: Trees, forest: Forest) -> Bools:
    """Which trees can reach a leaf that has slopes."""
    if stage.slopes is None:
        return np.zeros(len(forest.first_leaves), bool)
    sloped = np.count_nonzero(stage.slopes[forest.leaf_node], axis=(1, 2)) > 0
    return np.logical_or.reduceat(sloped, forest.first_leaves)


def linear_outputs(
    builder: Builder,
    stage: Trees,
    forest: Forest,
    weight: Ints,
    signal: ColumnSignal,
    box: Interval,
    allowed: float,
) -> ColumnSignal:
    """One value for each tree and output; zero for the trees that are not linear.

    `weight` has each leaf's binary. It is not read for a tree that has only one leaf.
    """
    k, first, linear = stage.n_outputs, forest.first_leaves, linear_trees(stage, forest)
    models = _leaf_models(builder, stage, forest, signal, box.flat(), linear)
    outputs = models[(first[:, None] * k + np.arange(k)).ravel()]
    branching = linear & (np.bincount(forest.leaf_tree) > 1)
    if not len(leaf := np.flatnonzero(branching[forest.leaf_tree])):
        return outputs
    slots, group = np.unique(forest.leaf_tree[leaf, None] * k + np.arange(k), return_inverse=True)
    least, most = leaf_ranges(stage, forest, *box)
    span = Interval(np.minimum.reduceat(least, first), np.maximum.reduceat(most, first))
    span = span.widened(1e-9 * span.magnitude).flat().at(slots)
    candidates = models[(leaf[:, None] * k + np.arange(k)).ravel()]
    chosen, allowance = np.repeat(weight[leaf], k), np.full(len(slots), allowed)
    switched = switch(builder, candidates, chosen, group.ravel(), span, allowance)
    return outputs.replaced(slots, switched)


def _leaf_models(
    builder: Builder,
    stage: Trees,
    forest: Forest,
    signal: ColumnSignal,
    span: Interval,
    linear: Bools,
) -> ColumnSignal:
    """The outputs of each reachable leaf's linear model; zero outside the `linear` trees."""
    assert stage.slopes is not None
    slopes = stage.slopes[forest.leaf_node].reshape(-1, stage.n_inputs)
    model, feature = np.nonzero(slopes)
    row = forest.leaf_tree[model // stage.n_outputs] // len(stage.roots)
    entry, slope = row * stage.n_inputs + feature, slopes[model, feature]
    steepest = np.zeros(len(signal.error))
    np.maximum.at(steepest, entry, np.where(slope == 1, 0.0, np.abs(slope)))  # 1 only hands on
    values = stage.value[forest.leaf_node] * linear[forest.leaf_tree, None]
    weights = relative_weights(steepest, np.append(stage.value[forest.leaf_node], stage.base))
    inputs = rescaled(builder, signal, span, steepest > 0, weights)[entry]
    return ColumnSignal(
        (inputs.forms * slope).summed(model, len(slopes)) + values.ravel(),
        np.bincount(model, inputs.error * np.abs(slope), len(slopes)).astype(float),
    )
