"""Each tree as a decision diagram that reads one discretised value a layer, then names the leaf.

A state is the set of leaves that the values read so far still admit.
"""

import numpy as np

from eml.bounds.interval import Interval
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder, Diagram, Table
from eml.encoders.trees.cells import Cells
from eml.encoders.trees.leaves import Leaves
from eml.errors import UnsupportedError
from eml.predictors.arrays import Ints

MAX_ARCS = 200_000  # for one tree


def diagram(builder: Builder, leaves: Leaves) -> Forms:
    cells, first = Cells.of(builder, leaves), leaves.forest.first_leaves
    levels, forms = leaves.level_columns(builder)
    leaf = builder.columns(
        "leaf_number",
        Interval.up_to(cells.leaves_of_tree - 1),
        lambda at: np.flatnonzero(leaves.reached(at)) - first,
    )
    for tree, own, slots, starts, ends in cells.by_tree():
        arcs, final = _arcs(starts, ends)
        builder.structured.append(Diagram(np.append(cells.column[slots], leaf[tree]), arcs, final))
        varies = levels[tree] >= 0
        tuples = np.column_stack([np.arange(len(starts)), leaves.levels[own][:, varies]])
        builder.structured.append(Table(np.append(leaf[tree], levels[tree, varies]), tuples))
    return forms


def _arcs(first: Ints, last: Ints) -> tuple[list[tuple[int, int, int]], int]:
    arcs: list[tuple[int, int, int]] = []
    layer, n_states = {(1 << len(first)) - 1: 0}, 1  # leaves as bits, to the state's number
    for starts, ends in zip(first.T, last.T, strict=True):
        following: dict[int, int] = {}
        for cell in range(ends.max() + 1):
            admits = np.packbits((starts <= cell) & (cell <= ends), bitorder="little")
            admitted = int.from_bytes(admits.tobytes(), "little")
            for alive, state in layer.items():
                if left := alive & admitted:
                    arcs.append(
                        (state, cell, following.setdefault(left, n_states + len(following)))
                    )
            if len(arcs) > MAX_ARCS:
                raise UnsupportedError(
                    f'A tree\'s decision diagram has over {MAX_ARCS} arcs. Use encoding="table".'
                )
        layer, n_states = following, n_states + len(following)
    arcs += [(state, alive.bit_length() - 1, n_states) for alive, state in layer.items()]
    return arcs, n_states
