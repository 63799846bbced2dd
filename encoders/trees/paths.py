"""Each path from a root to a leaf as a rule.

`paths` states one direction: if all conditions of a path hold, the tree has that leaf's value.
`rules` states both: a tree has a value (a class) if and only if one of the paths to it holds.
"""

import numpy as np

from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder
from eml.encoders.trees.leaves import Leaves
from eml.predictors.arrays import Ints


def paths(builder: Builder, leaves: Leaves) -> Forms:
    taken = _taken_if_conditions_hold(builder, leaves)
    columns, forms = leaves.level_columns(builder)
    leaf, output = np.nonzero(columns[leaves.tree] >= 0)
    level, column = leaves.levels[leaf, output], columns[leaves.tree[leaf], output]
    builder.rows("path_value", Forms.of(column), level, level, only_if=taken[leaf])
    return forms


def rules(builder: Builder, leaves: Leaves) -> Forms:
    taken = Forms.of(_taken_if_conditions_hold(builder, leaves))
    needs = taken[leaves.leaf] - leaves.holds(leaves.cut, leaves.right)
    builder.rows("path_needs_condition", needs, upper=0)
    _, sample, outcome = np.unique(
        np.column_stack([leaves.tree, leaves.levels]),
        axis=0,
        return_index=True,
        return_inverse=True,
    )
    any_path = taken.summed(outcome, len(sample))
    holds = Forms.of(builder.shares("tree_class", len(sample), any_path.at))
    builder.rows("class_iff_path", holds - any_path, 0, 0)
    builder.rows("one_class", holds.summed(leaves.tree[sample], leaves.n_trees), 1, 1)
    return leaves.weighted(holds.summed(sample, len(leaves)))


def _taken_if_conditions_hold(builder: Builder, leaves: Leaves) -> Ints:
    taken = builder.shares("path", len(leaves), leaves.reached)
    broken = leaves.holds(leaves.cut, ~leaves.right).summed(leaves.leaf, len(leaves))
    builder.rows("conditions_imply_path", Forms.of(taken) + broken, lower=1)
    return taken
