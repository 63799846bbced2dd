"""Find a fragment's rows in HiGHS again, after the user has deleted rows or columns.

HiGHS renumbers what follows a deletion, and tells nobody. But order is kept, so a fragment's rows
are still one run with the same coefficients, and that run gives its columns' new numbers.
"""

from typing import Any

import numpy as np
from scipy import sparse

from eml.encoders.fragment import Fragment
from eml.hosts.host import Placement
from eml.hosts.model import with_infinities
from eml.predictors.arrays import Floats

_SMALLEST = 1e-9  # HiGHS ignores smaller coefficients too, but prints a warning


class RowBlock:
    """The run of rows that holds one fragment."""

    def __init__(self, first: int, fragment: Fragment, columns: list[int]) -> None:
        self.first, self.count, self.fragment = first, len(fragment.row_lower), fragment
        self.lost = False
        self.settle(first, columns)

    @property
    def indices(self) -> Any:
        return np.arange(self.first, self.first + self.count, dtype=np.int32)

    def matrix(self, columns: list[int]) -> sparse.csr_array:
        """The rows as HiGHS stores them."""
        own, index = self.fragment.matrix, np.array(columns, np.int32)
        data = np.where(np.abs(own.data) > _SMALLEST, own.data, 0.0)
        shape = self.count, index.max(initial=0) + 1
        matrix = sparse.csr_array((data, index[own.indices], own.indptr.copy()), shape=shape)
        matrix.eliminate_zeros()
        matrix.sort_indices()
        return matrix

    def settle(self, first: int, columns: list[int]) -> None:
        """Note the last row and one with the last column: any earlier deletion moves either."""
        self.first, self.columns = first, np.array(columns, np.int64)
        matrix = self.matrix(columns)
        self._marks = {}
        if matrix.nnz:
            widest = int(np.searchsorted(matrix.indptr, matrix.indices.argmax(), "right")) - 1
            for row in (widest, self.count - 1):
                entries = matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]
                self._marks[first + row] = entries.tolist()

    def is_in_place(self, model: Any) -> bool:
        return self.first + self.count <= model.getNumRow() and all(
            sorted(model.getRowEntries(row)[1].tolist()) == columns
            for row, columns in self._marks.items()
            if columns
        )


def rows_at(model: Any, rows: Any) -> tuple[sparse.csr_array, Floats, Floats]:
    count, width = len(rows), model.getNumCol()
    if not count:
        return sparse.csr_array((0, width)), np.zeros(0), np.zeros(0)
    _, _, lower, upper, size = model.getRows(count, rows)
    _, starts, columns, values = model.getRowsEntries(count, rows)
    parts = values[:size], columns[:size], np.append(starts, size)
    matrix = sparse.csr_array(parts, shape=(count, width))
    matrix.sort_indices()
    return matrix, with_infinities(lower), with_infinities(upper)


def relocate(model: Any, placements: list[Placement]) -> None:
    """Renumber placements, given in their order, and mark as lost those no longer whole."""
    matrix, lower, upper = rows_at(model, np.arange(model.getNumRow(), dtype=np.int32))
    earliest = 0
    for placement in placements:
        block, fragment = placement.rows, placement.fragment
        own = block.matrix(placement.columns)
        starts = np.arange(earliest, min(block.first, len(lower) - block.count) + 1)
        starts = starts[matrix.indptr[starts + block.count] - matrix.indptr[starts] == own.nnz]
        sides = with_infinities(fragment.row_lower), with_infinities(fragment.row_upper)
        for first in starts.tolist():
            rows = slice(first, first + block.count)
            entries = slice(matrix.indptr[rows.start], matrix.indptr[rows.stop])
            if (
                np.array_equal(matrix.data[entries], own.data)
                and np.array_equal((lower[rows], upper[rows]), sides)
                and (matrix.indices[entries] <= own.indices).all()  # or it is a later twin
            ):
                moved = dict(
                    zip(own.indices.tolist(), matrix.indices[entries].tolist(), strict=True)
                )
                placement.columns[:] = _renumbered(placement.columns, moved)
                block.settle(first, placement.columns)
                earliest = rows.stop
                break
        else:
            block.lost = True


def _renumbered(columns: list[int], moved: dict[int, int]) -> list[int]:
    """A column that stands in no row moves as the next one above it does."""
    old = np.array(sorted(moved))
    nearest = old[np.minimum(np.searchsorted(old, columns), len(old) - 1)].tolist()
    return [column + moved[near] - near for column, near in zip(columns, nearest, strict=True)]
