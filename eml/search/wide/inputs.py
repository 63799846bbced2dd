"""The search's inputs: shares in [0, 1], of which the tightest linear limit is a knapsack."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eml.predictors.arrays import Floats, Matrix, from_entries
from eml.search.query import Ball, Query
from eml.search.wide.layers import EPSILON, NeuronLayer

ROW_TOLERANCE = 1e-9  # of the most that one input moves a row


@dataclass(frozen=True)
class Shares:
    """A query's inputs as x = base + steps @ t, with row_lower <= rows @ t <= row_upper.

    In a ball, an input has one share for a rise from the centre and one for a fall. So the ball is
    one more row.
    """

    base: Floats
    steps: Matrix
    rows: Floats
    row_lower: Floats
    row_upper: Floats

    @classmethod
    def of(cls, query: Query, ball: Ball | None) -> "Shares":
        lower, upper = query.box.lower, query.box.upper
        base = (
            lower
            if ball is None
            else np.where(ball.rates > 0, np.clip(ball.centre, lower, upper), lower)
        )
        if ball is None and len(query.rows):  # start where the tightest row has the most room
            rows = np.vstack([query.rows, -query.rows])
            least = np.minimum(rows * lower, rows * upper).sum(axis=1)
            room = np.r_[query.row_upper, -query.row_lower] - least
            tightness = np.nan_to_num(room / (np.abs(rows) @ (upper - lower)), nan=np.inf)
            base = np.where(rows[tightness.argmin()] < 0, upper, lower)
        moves = np.r_[upper - base, lower - base]
        used = np.flatnonzero(moves)
        moves, source = moves[used], used % len(base)
        steps = from_entries(moves, source, np.arange(len(used)), (len(base), len(used)))
        rows, at_base = query.rows[:, source] * moves, query.rows @ base
        error = (len(base) + 4) * EPSILON * (np.abs(query.rows) @ np.maximum(-lower, upper))
        row_lower, row_upper = query.row_lower - at_base - error, query.row_upper - at_base + error
        if ball is not None:
            spent = ball.rates @ np.abs(np.where(ball.rates > 0, base - ball.centre, 0))
            room = ball.radius * (1 + (len(base) + 4) * EPSILON) - spent
            rows = np.vstack([rows, ball.rates[source] * np.abs(moves)])
            row_lower, row_upper = np.r_[row_lower, -np.inf], np.r_[row_upper, room]
        return cls(base=base, steps=steps, rows=rows, row_lower=row_lower, row_upper=row_upper)

    def meet_rows(self, shares: Floats) -> bool:
        sums, slack = self.rows @ shares, ROW_TOLERANCE * np.abs(self.rows).max(axis=1, initial=0)
        return bool(((sums >= self.row_lower - slack) & (sums <= self.row_upper + slack)).all())

    def whole(self) -> "ShareBox":
        count = self.rows.shape[1]
        box = ShareBox(
            origin=np.zeros(count), unit=np.ones(count), costs=np.zeros(count), capacity=np.inf
        )
        for costs, room in zip(
            [*self.rows, *-self.rows], [*self.row_upper, *-self.row_lower], strict=True
        ):
            tightness = box.capacity / box.costs.sum() if box.has_knapsack else 1.0
            if (costs >= 0).all() and 0 <= room < tightness * costs.sum():
                box = replace(box, costs=costs / costs.max(), capacity=room / costs.max())
        return box


@dataclass(frozen=True)
class ShareBox:
    """The shares origin + unit * u, for u in [0, 1] with costs @ u <= capacity."""

    origin: Floats
    unit: Floats
    costs: Floats
    capacity: float

    @property
    def has_knapsack(self) -> bool:
        return bool(self.costs.sum() > self.capacity)

    def bounded(self, layer: NeuronLayer) -> NeuronLayer:
        return layer.after(self.origin, self.origin + self.unit)

    def halves(self, share: int) -> list["ShareBox"]:
        """Those that hold a point. Halving is exact, for some fifty times."""
        chosen = np.arange(len(self.unit)) == share
        unit, costs = (
            np.where(chosen, self.unit / 2, self.unit),
            np.where(chosen, self.costs / 2, self.costs),
        )
        low = replace(self, unit=unit, costs=costs)
        left = self.capacity * (1 + 4 * EPSILON) - costs[share]
        return [low, replace(low, origin=self.origin + chosen * unit, capacity=left)][
            : 1 + (left >= 0)
        ]

    def best(self, gains: NDArray[Any]) -> NDArray[Any]:
        """For each row of gains, the u that maximises it."""
        wanted = (gains > 0).astype(gains.dtype)
        if not self.has_knapsack:
            return wanted
        costs = np.maximum(self.costs, 1e-30)
        order = np.argsort(-gains / costs, axis=1)
        filled = np.clip((self.capacity - np.cumsum(costs[order], axis=1)) / costs[order] + 1, 0, 1)
        np.put_along_axis(shares := np.empty_like(wanted), order, filled, axis=1)
        return shares * wanted
