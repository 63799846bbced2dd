"""Formulations of a tree ensemble, and what they share."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from eml.bounds.interval import Interval
from eml.bounds.leaves import Forest, leaf_ranges, reachable
from eml.encoders.cuts import cut, refuse_slivers
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder
from eml.encoders.inputs import beside, rescaled
from eml.encoders.signal import Signal, Site, quantize
from eml.encoders.switch import switch
from eml.encoders.trees.leaves import Leaves
from eml.encoders.trees.thresholds import leaf_weights
from eml.predictors import Trees
from eml.predictors.arrays import Bools

# Returns one form for each tree and output: the level of the leaf that the tree reaches.
Formulation = Callable[[Builder, Leaves], Forms]

_SLIVER = 2e-6  # of a range: splits within this are lost beside the big-M of a linear leaf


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
    linear = _linear_trees(stage, forest)
    values = np.where(linear[forest.leaf_tree, None], 0.0, values)
    least = np.minimum.reduceat(values, forest.first_leaves)
    rises = values - least[forest.leaf_tree]
    allowed = site.allowed.min() / (n_trees + 1)
    levels, unit = quantize(builder, rises, allowed)
    leaves = Leaves.of(builder, forest, cuts, levels)
    target = (np.arange(len(least))[:, None] // n_trees * k + np.arange(k)).ravel()
    base = np.tile(stage.base, size // k)
    base += np.bincount(target, least.ravel())
    offset, offset_unit = quantize(builder, base, allowed)
    rounding = np.maximum.reduceat(np.abs(levels * unit - rises), forest.first_leaves)
    error = np.abs(offset * offset_unit - base)
    error += np.bincount(target, rounding.ravel())
    base = offset * offset_unit
    if not linear.any():
        return Signal((formulation(builder, leaves) * unit).summed(target, size) + base, error)

    models = _leaf_models(builder, stage, forest, signal, site.before, linear)
    alone = np.bincount(forest.leaf_tree)[forest.leaf_tree] == 1
    slot = (forest.leaf_tree[:, None] * k + np.arange(k)).ravel()
    parts = [(models[np.flatnonzero(np.repeat(alone, k))], slot[np.repeat(alone, k)])]
    if len(chosen := np.flatnonzero(linear[forest.leaf_tree] & ~alone)):
        if builder.abilities.is_milp:
            refuse_slivers(site.before, entry, stage.threshold[node], _SLIVER)
        weight = leaf_weights(builder, leaves, binary=True)
        steps = leaves.weighted(Forms.of(weight))
        entries = (chosen[:, None] * k + np.arange(k)).ravel()
        slots, group = np.unique(slot[entries], return_inverse=True)
        lowest, highest = leaf_ranges(stage, forest, *box)
        first = forest.first_leaves
        span = Interval(np.minimum.reduceat(lowest, first), np.maximum.reduceat(highest, first))
        span = span.rounded_outward(100 * span.magnitude).flat().at(slots)
        picks, allowance = np.repeat(weight[chosen], k), np.full(len(slots), allowed)
        parts.append((switch(builder, models[entries], picks, group, span, allowance), slots))
    else:
        steps = formulation(builder, leaves)
    total = (steps * unit).summed(target, size) + base
    for part, slots in parts:
        total += part.forms.summed(target[slots], size)
        error += np.bincount(target[slots], part.error, size)
    return Signal(total, error)


def _linear_trees(stage: Trees, forest: Forest) -> Bools:
    """Which trees can reach a leaf that has slopes."""
    if stage.slopes is None:
        return np.zeros(len(forest.first_leaves), bool)
    sloped = stage.slopes.any(axis=(1, 2))[forest.leaf_node]
    return np.logical_or.reduceat(sloped, forest.first_leaves)


def _leaf_models(
    builder: Builder, stage: Trees, forest: Forest, signal: Signal, span: Interval, linear: Bools
) -> Signal:
    """The outputs of each reachable leaf's linear model; zero outside the `linear` trees."""
    assert stage.slopes is not None
    slopes = stage.slopes[forest.leaf_node].reshape(-1, stage.n_inputs)
    model, feature = np.nonzero(slopes)
    row = forest.leaf_tree[model // stage.n_outputs] // len(stage.roots)
    entry, slope = row * stage.n_inputs + feature, slopes[model, feature]
    steepest = np.zeros(len(signal.error))
    np.maximum.at(steepest, entry, np.where(slope == 1, 0.0, np.abs(slope)))
    values = stage.value[forest.leaf_node] * linear[forest.leaf_tree, None]
    inputs = rescaled(builder, signal, span, steepest > 0, beside(steepest, values))[entry]
    return Signal(
        (inputs.forms * slope).summed(model, len(slopes)) + values.ravel(),
        np.bincount(model, inputs.error * np.abs(slope), len(slopes)).astype(float),
    )
