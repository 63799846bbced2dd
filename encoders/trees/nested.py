"""Each tree as the nested if-then-else that it is, for an SMT solver."""

import numpy as np

from eml.bounds.leaves import ROOT
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder, IfThenElse
from eml.encoders.trees.leaves import Leaves


def nested(builder: Builder, leaves: Leaves) -> Forms:
    forest = leaves.forest
    columns, forms = leaves.level_columns(builder)
    child = np.concatenate([np.arange(len(forest.split_parent)), ~np.arange(len(leaves))])
    parent = np.concatenate([forest.split_parent, forest.leaf_parent])
    tree = np.concatenate([forest.split_tree, forest.leaf_tree])
    branches, roots = np.empty(2 * len(forest.split_parent), np.int64), np.empty_like(columns[:, 0])
    branches[parent[parent != ROOT]] = child[parent != ROOT]
    roots[tree[parent == ROOT]] = child[parent == ROOT]
    condition = leaves.binary[leaves.cuts.asked]
    for outputs, levels in zip(columns.T, leaves.levels.T, strict=True):
        varies = outputs >= 0
        builder.structured.append(
            IfThenElse(outputs[varies], roots[varies], condition, branches.reshape(-1, 2), levels)
        )
    return forms
