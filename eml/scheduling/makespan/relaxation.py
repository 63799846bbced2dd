"""The linear program that mixes each job's modes, under the chains, the work and the budgets.

Its value bounds the makespan. Its duals say what a mode is worth: a tick is dear in a job on a long
chain, and cheap in one with slack.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from eml.anytime import Budget, LinearProgram
from eml.predictors.arrays import Floats
from eml.scheduling.bounds.prices import priced_shares
from eml.scheduling.core.instance import Instance
from eml.scheduling.state import SearchState

_FAR_OVER = 1e6  # times a budget, which may be nearly 0


class ModePrices(NamedTuple):
    """In ticks of makespan."""

    time: Floats  # by mode: for lengthening the chains and holding the resources
    spend: Floats  # by budget: for a unit of it


def bound(state: SearchState, budget: Budget) -> None:
    instance = state.merged
    modes, n = instance.modes, instance.n_jobs
    longest = -instance.least(-modes.duration)
    horizon = float(instance.release.max() + longest.sum() + instance.lag.sum() + 1)
    unit = max(float(modes.duration.mean()), 1.0)
    rows, least = _rows(instance, unit)
    cost = np.zeros(rows.shape[1])
    cost[-1] = 1.0
    program = LinearProgram()
    program.add_columns(cost)
    program.add_rows(lower=least, matrix=rows)
    one_each = np.ones(len(modes.job)), (modes.job, np.arange(len(modes.job)))
    program.add_rows(1.0, 1.0, matrix=sparse.csr_array(one_each, shape=(n, rows.shape[1])))
    solution = program.solve(budget)
    if solution.status != "optimal" or solution.duals is None:
        return
    # The bound is summed from the duals, so it does not rest on the solver's tolerances.
    duals = np.maximum(solution.duals[: len(least)], 0.0)
    of_modes, of_times = np.split(cost - duals @ rows, [len(modes.job)])
    value = unit * (duals @ least + instance.least(of_modes).sum())
    value += horizon * np.minimum(of_times, 0.0).sum()
    state.raise_part("makespan", min(value * (1 - 1e-9), horizon))
    timing = len(duals) - len(instance.budget)  # the rows of the budgets come last
    prices = ModePrices(
        time=-unit * (duals[:timing] @ rows[:timing])[: len(modes.job)],
        spend=unit * duals[timing:] / instance.budget,
    )
    state.kept(ModePrices, lambda: prices)


def mode_prices(state: SearchState) -> ModePrices:
    """Those of the linear program if it was solved, and otherwise those of the work alone."""

    def of_work() -> ModePrices:
        return ModePrices(
            state.prices.holding(state.merged, state.merged.modes), state.prices.spend
        )

    return state.kept(ModePrices, of_work)


def _rows(instance: Instance, unit: float) -> tuple[sparse.csr_array, Floats]:
    """Rows and their lower limits, over each mode's share, each job's end, and the makespan."""
    modes, n = instance.modes, instance.n_jobs
    earlier, later = instance.problem.jobs.precedences.T
    duration = sparse.csr_array((modes.duration / unit, (modes.job, np.arange(len(modes.job)))))
    end, work = sparse.eye_array(n, format="csr"), priced_shares(instance, modes).T * modes.duration
    blocks = [
        [-duration, end, None],
        [-duration[later], end[later] - end[earlier], None],
        [None, -end, sparse.csr_array(np.ones((n, 1)))],
        [sparse.csr_array(-work / unit), None, sparse.csr_array(np.ones((len(work), 1)))],
        [sparse.csr_array(-np.minimum(modes.spend / instance.budget, _FAR_OVER).T), None, None],
    ]
    least = [instance.release / unit, instance.lag / unit, np.zeros(n + len(work))]
    least.append(-np.ones(len(instance.budget)))
    return sparse.block_array(blocks, format="csr"), np.concatenate(least)
