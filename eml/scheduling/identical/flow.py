"""The time-indexed model on identical machines, and its linear relaxation over a grid.

Machines flow through time, idly or along a job's arc. For the relaxation, HiGHS is given only the
arcs that are nearly a job's cheapest at the present prices, and its duals are the next prices. They
come from an interior point, since prices at a vertex are extreme, and mislead about other arcs.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from eml.anytime import Budget, LinearProgram
from eml.predictors.arrays import Floats, Ints
from eml.scheduling.bounds.lagrangian import TimeRelaxation
from eml.scheduling.core.instance import Instance, distinct

_ARCS = 16  # corners for each job, on average; some coincide
_HIRE = 30  # times the mean price, for a machine beyond those that there are
_OPTIONS: dict[str, str | float] = {
    "solver": "ipm",
    "run_crossover": "off",
    "presolve": "off",
    "ipm_optimality_tolerance": 1e-4,
}


class Arcs(NamedTuple):
    job: Ints
    start: Floats
    cost: Floats


class FractionalPlan(NamedTuple):
    """Prices, and the share of its job that each arc carries. Arcs are by job, then by start."""

    price: Floats
    job: Ints
    corner: Ints
    share: Floats

    @classmethod
    def empty(cls, price: Floats) -> "FractionalPlan":
        return cls(price, np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))

    def mean(self, values: Floats) -> Floats:
        """Of each job, given a value for each arc."""
        return np.bincount(self.job, self.share * values).astype(float)

    def quantile(self, values: Floats, level: float | Floats) -> Floats:
        """Of each job, given values that rise along its arcs."""
        return values[np.searchsorted(np.cumsum(self.share), np.arange(self.job[-1] + 1) + level)]


def relax(
    relaxation: TimeRelaxation, last: FractionalPlan, budget: Budget
) -> FractionalPlan | None:
    """Solve over the last arcs and those that the last prices favour. None if time ran out."""
    job, corner = _promising(relaxation, last)
    instance, machines = relaxation.instance, relaxation.instance.sizes[0]
    # Hiring more machines is dear, and only there to make any set of arcs feasible.
    hire = (last.price[0] + _HIRE * last.price.mean()) * relaxation.width / machines
    arcs = Arcs(job, relaxation.start[job, corner], relaxation.own_cost[job, corner])
    program = flow_model(instance, relaxation.grid, arcs, instance.modes.duration, hire)
    program.set_options(**_OPTIONS)
    program.solve_here(budget)
    solution = program.highs.getSolution()  # without crossover, HiGHS may not call it optimal
    if not (budget.left and solution.value_valid and solution.dual_valid):
        return None
    rent = np.maximum(np.diff(solution.row_dual[instance.n_jobs :], append=0.0), 0.0)
    share = np.maximum(solution.col_value[: len(job)], 1e-12)
    price = machines * rent[None] / relaxation.width
    return FractionalPlan(
        price=price, job=job, corner=corner, share=share / np.bincount(job, share)[job]
    )


def _promising(relaxation: TimeRelaxation, last: FractionalPlan) -> tuple[Ints, Ints]:
    """Errors in the prices add up along an arc, so a long job is allowed more excess."""
    excess, duration = relaxation.costs(last.price), relaxation.instance.modes.duration
    jobs, cheapest = np.arange(len(excess)), excess.argmin(axis=1)
    excess -= excess[jobs, cheapest, None]
    excess /= (duration + 3 * duration.mean() + 1)[:, None]
    excess[:, 1:][relaxation.start[:, 1:] == relaxation.start[:, :1]] = (
        np.inf
    )  # copies of the release
    most = min(_ARCS * len(jobs), excess.size - 1)
    wanted = excess < np.partition(excess.ravel(), most)[most]
    wanted[jobs, cheapest] = wanted[last.job, last.corner] = True
    job, corner = np.nonzero(wanted)
    first = distinct(job, relaxation.start[job, corner].astype(np.int64))[0]
    return job[first], corner[first]


def flow_model(
    instance: Instance, grid: Floats, arcs: Arcs, duration: Ints, hire: Floats | None = None
) -> LinearProgram:
    """A row for each job and cell. Columns for the arcs, then idle machines, then hired ones.

    An arc that begins or ends inside a cell holds its share of the cell.
    """
    n_jobs, n_cells, n_arcs = instance.n_jobs, len(grid) - 1, len(arcs.job)
    rows, values = [arcs.job], [np.ones(n_arcs)]
    for sign, times in ((1, arcs.start), (-1, arcs.start + duration[arcs.job])):
        part, cell = np.modf(np.interp(times, grid, np.arange(len(grid))))
        rows += [n_jobs + cell.astype(int), n_jobs + cell.astype(int) + 1]
        values += [sign * (1 - part), sign * part]
    places = np.concatenate(rows), np.tile(np.arange(n_arcs), len(rows))
    matrix = sparse.csc_array((np.concatenate(values), places), (n_jobs + n_cells + 2, n_arcs))[:-2]
    matrix.eliminate_zeros()
    idle = sparse.eye_array(n_jobs + n_cells, n_cells, k=-n_jobs)
    idle = idle - sparse.eye_array(n_jobs + n_cells, n_cells, k=-n_jobs - 1)
    supply = np.concatenate([np.ones(n_jobs), instance.sizes[:1], np.zeros(n_cells - 1)])
    program = LinearProgram()
    program.add_rows(supply, supply)
    program.add_columns(arcs.cost, matrix=matrix)
    program.add_columns(matrix=idle)
    if hire is not None:
        program.add_columns(hire, matrix=-idle)
    return program
