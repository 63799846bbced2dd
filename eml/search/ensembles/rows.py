"""Linear side constraints: they narrow a node, put a price on its cells, and place its points."""

from dataclasses import replace

import numpy as np

from eml.predictors import Box
from eml.predictors.arrays import Bools, Floats
from eml.search.ensembles.node import CellNode
from eml.search.linear import into_box, maximise_linear
from eml.search.query import Query, Result

SOFTNESS = 0.12  # the share of the gap that the soft choice of cells may blur, over all inputs
STIFFNESS = 1.5  # caps the steps: about one gap of price moves an input across its range
ROUNDING = 1e-14


class SideRows:
    """A query's rows, over a node's variables: the inputs and then the flags."""

    def __init__(self, query: Query, variables: int) -> None:
        self.query, self.inputs = query, len(query.box.lower)
        self.matrix = np.pad(query.rows, ((0, 0), (0, variables - self.inputs)))
        self.integer = np.pad(query.box.integer, (0, variables - self.inputs))
        reach = np.maximum(np.abs(query.box.lower), np.abs(query.box.upper))
        self.rounding = ROUNDING * (np.abs(query.rows) @ reach)
        limits = np.concatenate([query.row_upper, -query.row_lower]) + np.tile(self.rounding, 2)
        self.at_most = np.vstack([self.matrix, -self.matrix])[np.isfinite(limits)]
        self.limits = limits[np.isfinite(limits)]

    def narrow(self, node: CellNode) -> Bools:
        """Trim the node's cells, in place, to what each row leaves. Returns those not empty."""
        low, high = _hull(node)
        size, rises, falls = np.abs(self.at_most), self.at_most > 0, self.at_most < 0
        for _ in range(3):
            slack = self._slack(low, high)
            if (slack < 0).any():
                return np.zeros(len(node.low), bool)
            room = np.divide(slack[:, None], size, out=np.full(size.shape, np.inf), where=size > 0)
            room = np.where(self.integer, np.floor(room), room)
            new_high = np.minimum(high, low + room.min(axis=0, where=rises, initial=np.inf))
            new_low = np.maximum(low, high - room.min(axis=0, where=falls, initial=np.inf))
            if (new_low == low).all() and (new_high == high).all():
                break
            low, high = new_low, new_high
        cells = np.diff(node.cell_start)
        np.maximum(node.low, np.repeat(low, cells), out=node.low)
        np.minimum(node.high, np.repeat(high, cells), out=node.high)
        return node.low <= node.high

    def bonus(self, node: CellNode, prices: Floats) -> Floats:
        """By cell, the most of `prices @ (limits - rows @ x)`, which is ≥ 0 if x is feasible."""
        cost = np.repeat(prices @ self.matrix, np.diff(node.cell_start))
        bonus = -np.minimum(cost * node.low, cost * node.high)
        limits = np.where(prices > 0, self.query.row_upper, self.query.row_lower)
        priced = prices != 0
        bonus[: node.cell_start[1]] += (
            prices[priced] @ limits[priced] + np.abs(prices) @ self.rounding
        )
        return bonus

    def reprice(self, node: CellNode, prices: Floats, cell_bound: Floats, gap: float) -> Floats:
        """One Newton step towards prices at which a soft choice of cells meets the rows."""
        starts, cells = node.cell_start[:-1], np.diff(node.cell_start)
        temperature = SOFTNESS * gap / self.inputs
        low, high = _hull(node)
        ends = np.stack([node.low, node.high]) - np.repeat(low, cells)
        paid = np.repeat(prices @ self.matrix, cells) * ends
        worth = cell_bound + paid.min(axis=0) - paid
        worth -= np.repeat(np.maximum.reduceat(cell_bound, starts), cells)
        chance = np.exp(worth / temperature)
        total, mean, square = (np.add.reduceat((chance * ends**k).sum(0), starts) for k in range(3))
        mean /= total
        response = np.maximum(
            (square / total - mean**2) / temperature, STIFFNESS * (high - low) ** 2 / gap
        )
        point, prices = low + mean, prices.copy()
        for i, row in enumerate(self.matrix):
            if (curvature := row**2 @ response) == 0:
                prices[i] = 0.0
                continue
            over = prices[i] + (row @ point - self.query.row_upper[i]) / curvature
            under = prices[i] + (row @ point - self.query.row_lower[i]) / curvature
            change = max(over, 0.0) + min(under, 0.0) - prices[i]
            prices[i] += change
            point -= change * response * row
        return prices

    def nearest(self, node: CellNode, low: Floats, high: Floats) -> Result:
        """A feasible point in the node's hull that strays least from the given cells."""
        query, n = self.query, self.inputs
        least, most = (ends[:n] for ends in _hull(node))
        low, high, none = low[:n], high[:n], np.zeros(n)
        box = Box(  # a point of the cells, a step up from it, and a step down
            np.concatenate([low, none, least - low]),
            np.concatenate([high, most - high, none]),
            np.tile(query.box.integer, 3),
        )
        cost = 1 / np.where(most > least, most - least, 1.0)
        found = maximise_linear(
            np.concatenate([none, -cost, cost]),
            replace(query, box=box, rows=np.tile(query.rows, 3), allowed={}, relative_gap=1.0),
        )
        if found.x is None:
            return found
        x = into_box(found.x.reshape(3, n).sum(axis=0), Box(least, most, query.box.integer))
        return replace(found, x=x)

    def centre(self, low: Floats, high: Floats) -> Result:
        """The feasible point of some cells that is furthest from their continuous faces."""
        query, n = self.query, self.inputs
        cells = Box(low[:n], high[:n], query.box.integer)
        if (
            self._slack(cells.lower, cells.upper) < 0
        ).any():  # stricter than the solver's tolerance
            return Result(None, -np.inf, -np.inf, "infeasible")
        width = np.where(cells.integer, 0.0, cells.upper - cells.lower)
        wide = np.flatnonzero(width)
        faces, unbounded = np.eye(n)[wide], np.full(len(wide), np.inf)
        with_margin = replace(
            query,
            box=Box(
                np.append(cells.lower, 0), np.append(cells.upper, 0.5), np.append(cells.integer, 0)
            ),
            rows=np.column_stack(
                [
                    np.vstack([query.rows, faces, faces]),
                    np.concatenate([np.zeros(len(query.rows)), -width[wide], width[wide]]),
                ]
            ),
            row_lower=np.concatenate([query.row_lower, cells.lower[wide], -unbounded]),
            row_upper=np.concatenate([query.row_upper, unbounded, cells.upper[wide]]),
            allowed={},
            relative_gap=1.0,
        )
        found = maximise_linear(np.eye(n + 1)[n], with_margin)
        return found if found.x is None else replace(found, x=found.x[:n])

    def _slack(self, low: Floats, high: Floats) -> Floats:
        """The most by which each row can hold in a box, of the inputs or of all variables."""
        at_most = self.at_most[:, : len(low)]
        return self.limits - np.where(at_most > 0, at_most * low, at_most * high).sum(axis=1)


def _hull(node: CellNode) -> tuple[Floats, Floats]:
    return node.low[node.cell_start[:-1]], node.high[node.cell_start[1:] - 1]
