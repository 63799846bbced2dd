"""One ensemble's maximum under a query's rows, as a search with one score that has no limits."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from eml.anytime import Budget, Incumbent
from eml.bounds.interval import Interval
from eml.predictors import Box, Stage, evaluate
from eml.predictors.arrays import Bools, Floats
from eml.search.ensembles.limited import LimitedSearch
from eml.search.ensembles.node import CellNode
from eml.search.linear import maximise_linear
from eml.search.linear_part import LinearPart, origin_for, power_of_two
from eml.search.query import Query, Result


class ConstrainedSearch:
    """The root's ensemble may overestimate the stages, if both are constant on its cells."""

    def __init__(self, stages: Sequence[Stage], query: Query, root: CellNode, keep: Bools) -> None:
        self.stages, self.query, self.budget, box = stages, query, query.budget, query.box
        self.n_inputs, self.origin = len(box.lower), origin_for(Interval(box.lower, box.upper))
        self.unit = np.where(box.integer, 1.0, power_of_two(box.upper - box.lower))
        self.worth = float(power_of_two(np.abs(root.value).max(initial=0)))
        rounding = 1e-13 * (abs(root.offset) + self.worth * len(root.forest))
        self.best = Incumbent[Floats](
            maximise=True,
            relative_gap=query.relative_gap,
            absolute_gap=max(query.absolute_gap, rounding),
        )
        rows = query.rows * self.unit * (box.lower < box.upper)
        size, at_origin = power_of_two(np.abs(rows).max(axis=1)), query.rows @ self.origin
        self.part = LinearPart(
            lower=np.append((box.lower - self.origin) / self.unit, -np.inf),
            upper=np.append((box.upper - self.origin) / self.unit, np.inf),
            integer=np.append(box.integer, False),
            matrix=sparse.csr_array(np.pad(rows / size[:, None], ((0, 0), (0, 1)))),
            row_lower=(query.row_lower - at_origin) / size - 1e-15 * np.abs(at_origin / size),
            row_upper=(query.row_upper - at_origin) / size + 1e-15 * np.abs(at_origin / size),
            gains=np.eye(1, self.n_inputs + 1, self.n_inputs)[0],
            offset=root.offset / self.worth,
        )
        cells, flags = np.diff(root.cell_start), (0, len(root.cell_start) - 1 - self.n_inputs)
        origin = np.repeat(np.pad(self.origin, flags), cells)
        unit = np.repeat(np.pad(self.unit, flags, constant_values=1), cells)
        scaled = root._replace(
            low=(root.low - origin) / unit,
            high=(root.high - origin) / unit,
            value=root.value / self.worth,
            settled=np.zeros(1),
        )
        self.search = LimitedSearch(self, scaled, keep)

    def run(self, start: Floats | None = None) -> Result:
        if start is not None:
            self._keep(start)
        self.search.run(self.budget)
        best = self.best
        assert best.status != "unbounded"  # every leaf is finite
        return Result(best.point, best.value, best.bound, best.status, self.search.nodes)

    @property
    def incumbent(self) -> float:
        return self.best.value / self.worth

    @property
    def cutoff(self) -> float:
        target = -math.inf if self.query.target is None else self.query.target
        return max(self.best.cutoff, math.nextafter(target, -math.inf)) / self.worth

    def tighten(self, bound: float) -> None:
        self.best.tighten(bound * self.worth)

    def offer(self, z: Floats, cell: Interval, budget: Budget) -> float:
        lower, upper = self.origin + self.unit * np.array(cell)[:, : self.n_inputs]
        found = _centre(Box(lower, upper, self.query.box.integer), self.query)
        if found.x is None:
            return -np.inf if found.status == "infeasible" else np.inf
        return self._keep(found.x[: self.n_inputs]) / self.worth

    def _keep(self, x: Floats) -> float:
        value = float(evaluate(self.stages, x[None])[0, 0])
        self.best.offer(x, value)
        if self.query.is_reached_by(value):
            self.budget.stop()
        return value


def _centre(cell: Box, query: Query) -> Result:
    """The feasible point of a cell that is furthest from its continuous faces, and that margin."""
    n, width = len(cell.lower), np.where(cell.integer, 0.0, cell.upper - cell.lower)
    wide = np.flatnonzero(width)
    faces, unbounded = np.eye(n)[wide], np.full(len(wide), np.inf)
    margins = np.concatenate([np.zeros(len(query.rows)), -width[wide], width[wide]])
    with_margin = replace(
        query,
        box=Box(np.append(cell.lower, 0), np.append(cell.upper, 0.5), np.append(cell.integer, 0)),
        rows=np.column_stack([np.vstack([query.rows, faces, faces]), margins]),
        row_lower=np.concatenate([query.row_lower, cell.lower[wide], -unbounded]),
        row_upper=np.concatenate([query.row_upper, unbounded, cell.upper[wide]]),
        allowed={},
        relative_gap=1.0,
    )
    return maximise_linear(np.eye(n + 1)[n], with_margin)
