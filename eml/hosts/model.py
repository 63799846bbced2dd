"""The user's own part of a MILP, read back as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from eml.predictors.arrays import Bools, Floats

INFINITE = 1e20  # as solvers have it


@dataclass(frozen=True, eq=False, kw_only=True)
class HostModel:
    """Optimise cost @ z + offset with row_lower <= matrix @ z <= row_upper, within the bounds.

    It has the embeddings' inputs and outputs, but neither their rows nor their inner columns.
    Whatever else the model holds is left out and named in `unread`, so the rows always hold.
    """

    handles: list[Any]
    lower: Floats
    upper: Floats
    integer: Bools
    matrix: sparse.csr_array
    row_lower: Floats
    row_upper: Floats
    rows: list[Any]  # the host's own constraints, or their indices
    cost: Floats
    offset: float
    maximising: bool
    unread: tuple[str, ...]

    def without(self, inner: Bools) -> "HostModel":
        """Drop the embeddings' inner columns, and the user's rows that mention them."""
        touching = abs(self.matrix) @ inner.astype(float) > 0
        unread = self.unread
        if touching.any() or self.cost[inner].any():
            unread += ("a row or an objective on an embedding's inner variables",)
        columns, rows = np.flatnonzero(~inner), np.flatnonzero(~touching)
        return replace(
            self,
            handles=[self.handles[j] for j in columns.tolist()],
            lower=self.lower[columns],
            upper=self.upper[columns],
            integer=self.integer[columns],
            matrix=self.matrix[rows][:, columns],
            row_lower=self.row_lower[rows],
            row_upper=self.row_upper[rows],
            rows=[self.rows[i] for i in rows.tolist()],
            cost=self.cost[columns],
            unread=unread,
        )

    def objective(self, values: Floats) -> float:
        return float(self.cost @ values + self.offset)

    def violation(self, values: Floats) -> float:
        """The most by which a point misses a bound, a whole number or a row.

        A miss counts against the size of the terms in it, where that is above 1.
        """
        activity, size = self.matrix @ values, abs(self.matrix) @ np.abs(values)
        misses = (
            np.maximum(self.lower - values, values - self.upper) / np.maximum(np.abs(values), 1),
            np.abs(values - np.round(values))[self.integer],
            np.maximum(self.row_lower - activity, activity - self.row_upper) / np.maximum(size, 1),
        )
        return float(np.concatenate(misses).max(initial=0))


@dataclass
class RowCollector:
    """Gathers rows one at a time, for the hosts that hand out no arrays."""

    rows: list[Any] = field(default_factory=list)
    lower: list[float] = field(default_factory=list)
    upper: list[float] = field(default_factory=list)
    columns: list[int] = field(default_factory=list)
    coefficients: list[float] = field(default_factory=list)
    ends: list[int] = field(default_factory=lambda: [0])

    def add(
        self, row: Any, columns: list[int], values: Sequence[float], lower: float, upper: float
    ) -> None:
        self.rows.append(row)
        self.lower.append(lower)
        self.upper.append(upper)
        self.columns += columns
        self.coefficients += values
        self.ends.append(len(self.columns))

    def matrix(self, width: int) -> sparse.csr_array:
        parts = np.array(self.coefficients, float), np.array(self.columns, int), self.ends
        matrix = sparse.csr_array(parts, shape=(len(self.rows), width))
        matrix.sum_duplicates()
        return matrix


def with_infinities(ends: Any) -> Floats:
    ends = np.asarray(ends, float)
    return np.where(np.abs(ends) < INFINITE, ends, np.copysign(np.inf, ends))


def named(present: dict[str, Any]) -> tuple[str, ...]:
    return tuple(name for name, count in present.items() if count)
