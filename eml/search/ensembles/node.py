"""An ensemble on a part of its domain, in the form that the kernels work on.

The thresholds cut each variable into *cells*. A tree has one *slot* for each variable that it
tests, and the slot groups that variable's cells into *pieces*, between the tree's own thresholds.
A leaf is then a box: in each slot of its tree, an *entry* gives its first and last piece.

Every `*_start` array is an index: item i owns positions start[i] to start[i + 1].
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from eml.predictors.arrays import Bools, Floats

Index = NDArray[np.uint32]  # unsigned, which spares numba its check for negative indices
Pieces = NDArray[np.uint16]

NOTHING = -1e300  # the kernels' minus infinity


class CellNode(NamedTuple):
    offset: float  # the base value, plus the trees that are down to one leaf
    cell_start: Index  # of each variable
    low: Floats  # of each cell: its least value,
    high: Floats  # its greatest,
    touches: Bools  # and whether it follows the previous cell without a hole
    leaf_start: Index  # of each tree
    slot_start: Index  # of each tree
    value: Floats  # of each leaf
    variable: Index  # of each slot
    piece_start: Index  # of each slot
    entry_start: Index  # of each slot
    begin: Index  # of each piece: its first cell,
    end: Index  # the cell after its last,
    shift: Floats  # and the value that its tree has handed over to those cells
    first: Pieces  # of each entry, counted within the slot
    last: Pieces
    forest: Index  # of each tree, where several ensembles share the cells
    settled: Floats  # of each forest: its part of the offset

    @property
    def nbytes(self) -> int:
        return sum(getattr(field, "nbytes", 0) for field in self)
