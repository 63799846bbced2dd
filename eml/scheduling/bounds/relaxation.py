"""The linear relaxation of the time-indexed model on identical machines, over a market's grid.

Machines flow through the grid's points, idly or along a job's arc. HiGHS is given only the arcs
that are nearly a job's cheapest at the present prices, and its duals are the next prices. They come
from an interior point, since prices at a vertex are extreme, and mislead about the arcs left out.
"""

import time
from typing import NamedTuple

import highspy
import numpy as np
from scipy import sparse

from eml.predictors.arrays import Floats, Ints
from eml.scheduling.bounds.pricing import Market
from eml.scheduling.core.instance import distinct

_ARCS = 16  # corners for each job, on average; some coincide
_HIRE = 30  # times the mean price, for a machine beyond those that there are
_OPTIONS: dict[str, str | float] = {
    "solver": "ipm",
    "run_crossover": "off",
    "presolve": "off",
    "ipm_optimality_tolerance": 1e-4,
}


class Blend(NamedTuple):
    """Prices, and the share of its job that each arc carries. Arcs are by job, then by start."""

    price: Floats
    job: Ints
    corner: Ints
    share: Floats

    @classmethod
    def empty(cls, price: Floats) -> "Blend":
        return cls(price, np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))

    def mean(self, values: Floats) -> Floats:
        """Of each job, given a value for each arc."""
        return np.bincount(self.job, self.share * values).astype(float)

    def quantile(self, values: Floats, level: float | Floats) -> Floats:
        """Of each job, given values that rise along its arcs."""
        return values[np.searchsorted(np.cumsum(self.share), np.arange(self.job[-1] + 1) + level)]


def relax(market: Market, last: Blend, until: float) -> Blend | None:
    """Solve over the last arcs and those that the last prices favour. None if time ran out."""
    job, corner = _promising(market, last)
    host = _model(market, last.price, job, corner)
    host.setOptionValue("time_limit", max(until - time.monotonic(), 0.0))
    host.run()
    solution = host.getSolution()
    if time.monotonic() > until or not (solution.value_valid and solution.dual_valid):
        return None
    rent = np.maximum(np.diff(solution.row_dual[len(market.start) :], append=0.0), 0.0)
    share = np.maximum(solution.col_value[: len(job)], 1e-12)
    price = market.instance.sizes[0] * rent[None] / market.width
    return Blend(price, job, corner, share / np.bincount(job, share)[job])


def _promising(market: Market, last: Blend) -> tuple[Ints, Ints]:
    """Errors in the prices add up along an arc, so a long job is allowed more excess."""
    excess, duration = market.costs(last.price), market.instance.modes.duration
    jobs, cheapest = np.arange(len(excess)), excess.argmin(axis=1)
    excess -= excess[jobs, cheapest, None]
    excess /= (duration + 3 * duration.mean() + 1)[:, None]
    excess[:, 1:][market.start[:, 1:] == market.start[:, :1]] = np.inf  # copies of the release
    most = min(_ARCS * len(jobs), excess.size - 1)
    wanted = excess < np.partition(excess.ravel(), most)[most]
    wanted[jobs, cheapest] = wanted[last.job, last.corner] = True
    job, corner = np.nonzero(wanted)
    first = distinct(job, market.start[job, corner].astype(np.int64))[0]
    return job[first], corner[first]


def _model(market: Market, price: Floats, job: Ints, corner: Ints) -> highspy.Highs:
    """A row for each job and cell. Columns for the arcs, then idle machines, then hired ones.

    Hiring is dear, and only there to make any set of arcs feasible.
    """
    n_jobs, n_cells, machines = len(market.start), len(market.width), market.instance.sizes[0]
    rows, values = [job], [np.ones(len(job))]
    for sign, (cell, fraction) in ((1, market.starts), (-1, market.ends)):
        row, part = n_jobs + cell[job, corner], fraction[job, corner]
        rows += [row, row + 1]
        values += [sign * (1 - part), sign * part]
    places = np.concatenate(rows), np.tile(np.arange(len(job)), len(rows))
    arcs = sparse.csc_array((np.concatenate(values), places), (n_jobs + n_cells + 2, len(job)))
    idle = sparse.eye_array(n_jobs + n_cells, n_cells, k=-n_jobs)
    idle = idle - sparse.eye_array(n_jobs + n_cells, n_cells, k=-n_jobs - 1)
    matrix = sparse.hstack([arcs[:-2], idle, -idle], format="csc")
    matrix.eliminate_zeros()
    hire = (price[0] + _HIRE * price.mean()) * market.width / machines
    cost = np.concatenate([market.lateness[job, corner], np.zeros(n_cells), hire])
    supply = np.concatenate([np.ones(n_jobs), [machines], np.zeros(n_cells - 1)])

    host = highspy.Highs()
    host.silent()
    for option, value in _OPTIONS.items():
        host.setOptionValue(option, value)
    host.addRows(len(supply), supply, supply, 0, [], [], [])
    entries = matrix.nnz, matrix.indptr, matrix.indices, matrix.data
    host.addCols(len(cost), cost, 0 * cost, np.full(len(cost), np.inf), *entries)
    return host
