"""Formulations of a tree ensemble, and what they share."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from eml.bounds.interval import Interval
from eml.bounds.leaves import reachable
from eml.encoders.cuts import cut, refuse_slivers
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder
from eml.encoders.signal import ColumnSignal, Site, quantize
from eml.encoders.trees.leaves import Leaves
from eml.encoders.trees.linear import SLIVER, linear_outputs, linear_trees
from eml.encoders.trees.thresholds import leaf_weights
from eml.predictors import Trees

# Returns one form for each tree and output: the level of the leaf that the tree reaches.
TreeEncoder = Callable[[Builder, Leaves], Forms]


@dataclass(frozen=True)
class MixingEncoder:
    """Marks a formulation whose own rows may tie the tested values to its leaves' binaries."""

    formulation: TreeEncoder

    def __call__(self, builder: Builder, leaves: Leaves) -> Forms:
        return self.formulation(builder, leaves)


def ensemble(
    builder: Builder, stage: Trees, signal: ColumnSignal, site: Site, formulation: TreeEncoder
) -> ColumnSignal:
    n_trees, k = len(stage.roots), stage.n_outputs
    box = Interval(*(end.reshape(-1, stage.n_inputs) for end in site.before))
    forest, size = reachable(stage, *box), len(site.allowed)
    node = forest.split_node
    entry = forest.split_tree // n_trees * stage.n_inputs + stage.feature[node]
    splits = entry, stage.threshold[node], stage.tie_left[node]
    mixed = stage.slopes is not None or isinstance(formulation, MixingEncoder)
    cuts = cut(builder, signal, site.before, *splits, mixed_rows=mixed)
    if (decided := cuts.asked < 0).any():
        forest, left = forest.without(decided, cuts.settled)
        cuts = replace(cuts, asked=cuts.asked[left], settled=cuts.settled[left])

    values = stage.value[forest.leaf_node]
    linear = linear_trees(stage, forest)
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
        return ColumnSignal(
            (formulation(builder, leaves) * unit).summed(target, size) + base, error
        )

    if (np.bincount(forest.leaf_tree)[linear] > 1).any():
        if builder.abilities.is_milp:
            refuse_slivers(site.before, entry, stage.threshold[node], SLIVER)
        weight = leaf_weights(builder, leaves, binary=True)
        steps = leaves.weighted(Forms.of(weight))
    else:
        weight, steps = np.zeros(0, np.int64), formulation(builder, leaves)
    sloped = linear_outputs(builder, stage, forest, weight, signal, box, allowed)
    total = (steps * unit + sloped.forms).summed(target, size) + base
    return ColumnSignal(total, error + np.bincount(target, sloped.error))
