"""Each tree as a table over discretised inputs, with one tuple a path.

A value's cell is the number of the tree's cuts below it. A tuple gives the first and last cell
that the path admits for each value, and the leaf's level, so the table is as small as the tree.
"""

import numpy as np

from eml.bounds.interval import Interval
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder, Table
from eml.encoders.trees.cells import Cells
from eml.encoders.trees.leaves import Leaves


def table(builder: Builder, leaves: Leaves) -> Forms:
    cells = Cells.of(builder, leaves)
    levels, forms = leaves.level_columns(builder)
    span = Interval.up_to(cells.n_cuts)
    first = builder.columns(
        "first_cell", span, lambda at: cells.pick(cells.first, leaves.reached(at))
    )
    last = builder.columns("last_cell", span, lambda at: cells.pick(cells.last, leaves.reached(at)))
    builder.rows("from_first_cell", Forms.of(cells.column) - Forms.of(first), lower=0)
    builder.rows("to_last_cell", Forms.of(cells.column) - Forms.of(last), upper=0)
    for tree, own, slots, starts, ends in cells.by_tree():
        varies = levels[tree] >= 0
        columns = np.concatenate([first[slots], last[slots], levels[tree, varies]])
        tuples = np.hstack([starts, ends, leaves.levels[own][:, varies]])
        builder.structured.append(Table(columns, tuples))
    return forms
