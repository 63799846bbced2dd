"""Arrays of affine functions of a fragment's columns, as sparse triplets."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from eml.predictors.arrays import Floats, Ints, spans


@dataclass(frozen=True, eq=False)
class Forms:
    """Form i is offset[i] plus the terms whose `row` is i."""

    row: Ints
    column: Ints
    coefficient: Floats
    offset: Floats

    @classmethod
    def of(cls, columns: Ints) -> "Forms":
        count = len(columns)
        return cls(np.arange(count), columns, np.ones(count), np.zeros(count))

    @classmethod
    def constant(cls, values: ArrayLike) -> "Forms":
        none = np.zeros(0, np.int64)
        return cls(none, none, np.zeros(0), np.asarray(values, float).ravel())

    @classmethod
    def from_matrix(cls, matrix: sparse.csr_array, offset: Floats) -> "Forms":
        row = np.repeat(np.arange(len(offset)), np.diff(matrix.indptr))
        return cls(row, matrix.indices.astype(np.int64), matrix.data, offset)

    def __len__(self) -> int:
        return len(self.offset)

    def __add__(self, other: "Forms | NDArray[Any] | float") -> "Forms":
        if not isinstance(other, Forms):
            return Forms(self.row, self.column, self.coefficient, self.offset + other)
        return Forms(
            np.concatenate([self.row, other.row]),
            np.concatenate([self.column, other.column]),
            np.concatenate([self.coefficient, other.coefficient]),
            self.offset + other.offset,
        )

    def __sub__(self, other: "Forms | NDArray[Any] | float") -> "Forms":
        return self + other * -1.0

    def __mul__(self, factor: ArrayLike) -> "Forms":
        factors = np.broadcast_to(np.asarray(factor, float), len(self))
        offset = np.where(factors == 0, 0.0, self.offset) * factors
        kept = np.flatnonzero(factors[self.row])
        row = self.row[kept]
        return Forms(row, self.column[kept], self.coefficient[kept] * factors[row], offset)

    def __getitem__(self, index: Ints) -> "Forms":
        order, counts = np.argsort(self.row, kind="stable"), self.term_counts()
        terms = order[spans((np.cumsum(counts) - counts)[index], counts[index])]
        row = np.repeat(np.arange(len(index)), counts[index])
        return Forms(row, self.column[terms], self.coefficient[terms], self.offset[index])

    def summed(self, group: Ints, size: int) -> "Forms":
        """`size` forms, with form i added into form group[i]."""
        offset = np.bincount(group, self.offset, size).astype(float)
        return Forms(group[self.row], self.column, self.coefficient, offset)

    def replaced(self, index: Ints, by: "Forms") -> "Forms":
        kept = np.ones(len(self))
        kept[index] = 0
        return self * kept + by.summed(index, len(self))

    def term_counts(self) -> Ints:
        return np.bincount(self.row, minlength=len(self))

    def totals(self, terms: NDArray[Any]) -> Floats:
        """Add up one number a term within each form."""
        return np.bincount(self.row, terms, len(self)).astype(float)

    def at(self, values: Floats) -> Floats:
        return self.totals(self.coefficient * values[self.column]) + self.offset

    def matrix(self, n_columns: int) -> sparse.csr_array:
        """The terms, with those that share a column added up."""
        matrix = sparse.csr_array(
            (self.coefficient, (self.row, self.column)), shape=(len(self), n_columns)
        )
        matrix.eliminate_zeros()
        return matrix

    def listed(self) -> Iterator[tuple[list[int], list[float], float]]:
        """Each form's columns, coefficients and constant."""
        matrix = self.matrix(int(self.column.max(initial=0)) + 1)
        columns, coefficients = matrix.indices.tolist(), matrix.data.tolist()
        for (first, last), constant in zip(
            pairwise(matrix.indptr.tolist()), self.offset.tolist(), strict=True
        ):
            yield columns[first:last], coefficients[first:last], constant
