"""Prices on the resources that are the same at all times: the duals of a linear program."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from eml.anytime import LinearProgram
from eml.predictors.arrays import Bools, Floats, Ints
from eml.scheduling.core.instance import Instance, Modes

ROUNDINGS = 5  # of each demand, the true one included
_LARGEST_PROGRAM = 6000  # modes; beyond it a sample of the jobs sets the prices
_OVERSPENDING = 1e4  # its cost for each job, in mean durations


class WorkPrices(NamedTuple):
    """What it costs to hold all of a resource for a tick, and to spend a unit of a budget.

    `capacity` and `machines` sum to 1 together, so prices are in ticks. `capacity` has a row for
    the true demands, and may have more for roundings of them.
    """

    capacity: Floats  # (roundings, capacities)
    machines: Floats  # (groups,)
    spend: Floats
    mix: Floats | None = None  # (modes,): how much of each mode the relaxation runs

    @property
    def time(self) -> Floats:
        """The price of each resource."""
        return np.concatenate([self.capacity[0], self.machines])

    def holding(self, instance: Instance, modes: Modes) -> Floats:
        """The price of the resources that each mode holds, for as long as it runs."""
        rent = _rounded_shares(instance, modes, len(self.capacity)) @ self.capacity.ravel()
        if instance.groups:
            rent = rent + (self.machines / np.diff(instance.first_machine))[modes.group]
        return modes.duration * rent

    def of_modes(self, instance: Instance) -> Floats:
        return self.holding(instance, instance.modes) + instance.modes.spend @ self.spend


def spans(instance: Instance) -> Ints:
    """The least makespan of any schedule that uses each mode."""
    return (instance.heads + instance.tails)[instance.modes.job] + instance.modes.duration


def priced_shares(instance: Instance, modes: Modes) -> Floats:
    """What each mode holds of each resource, then of each rounded capacity that says more."""
    rounded = _rounded_shares(instance, modes, ROUNDINGS)
    true = np.tile(modes.demand / instance.capacity, ROUNDINGS)
    return np.hstack([instance.shares(modes), rounded[:, (rounded > 1.2 * true).any(axis=0)]])


def _rounded_shares(instance: Instance, modes: Modes, roundings: int) -> Floats:
    """Shares of the capacities, and roundings under which jobs that fit still sum to 1 or less.

    These are Fekete and Schepers' dual feasible functions. The first says that two jobs that each
    need over half of a capacity cannot overlap.
    """
    columns = [modes.demand / instance.capacity]
    for k in range(1, roundings):
        parts, rest = np.divmod((k + 1) * modes.demand, instance.capacity)
        columns.append(np.where(rest == 0, columns[0], parts / k))
    return np.hstack(columns)


def best_prices(instance: Instance, allowed: Bools, roundings: int = 1) -> WorkPrices:
    """The duals of: mix each job's allowed modes so that the busiest resource has least to do."""
    stride, n_groups = -(-allowed.sum() // _LARGEST_PROGRAM), len(instance.groups)
    used = np.flatnonzero(allowed & (instance.modes.job % stride == 0))
    modes, capacities = instance.modes.take(used), len(instance.capacity)
    shares = _rounded_shares(instance, modes, roundings)
    work = np.hstack([shares, instance.shares(modes)[:, capacities:]]) * modes.duration[:, None]
    time, spend, mix = np.zeros(work.shape[1]), np.zeros(len(instance.budget)), None
    if allowed.sum() == instance.n_jobs or len(time) + len(spend) == 1:
        time[work.sum(axis=0).argmax()] = 1.0
    elif stride == 1 or instance.n_jobs > 3 * n_groups * stride:
        least, scale = (
            instance.least(instance.modes.spend) + 1e-9 * instance.budget,
            max(modes.duration.mean(), 1.0),
        )
        limit = instance.budget * least[::stride].sum(axis=0) / least.sum(axis=0)
        taken, duals = _solve_mix(modes.job // stride, work / scale, modes.spend / limit)
        time, spend = duals[: len(time)], duals[len(time) :] * scale / limit
        mix = np.bincount(used, taken, len(allowed)).astype(float) if stride == 1 else None
    if not time.any():  # no work, or too small a sample: price all machines alike
        time[len(time) - n_groups :] = np.diff(instance.first_machine)
        time[0] += not n_groups
    on_capacity, on_machines = np.split(time / time.sum(), [shares.shape[1]])
    return WorkPrices(
        on_capacity.reshape(roundings, capacities), on_machines, spend / time.sum(), mix
    )


def _solve_mix(job: Ints, work: Floats, spend: Floats) -> tuple[Floats, Floats]:
    """Minimise T with work' x <= T, spend' x <= 1 and one mode a job. Overspending is dear."""
    (n_modes, n_times), n_limits = work.shape, work.shape[1] + spend.shape[1]
    is_time = np.arange(n_limits) < n_times
    program = LinearProgram()
    program.add_columns(np.append(np.zeros(n_modes), [1.0, _OVERSPENDING * (job.max() + 1)]))
    uses = np.vstack([np.hstack([work, np.minimum(spend, 1e6)]), -1.0 * is_time, -1.0 * ~is_time])
    program.add_rows(upper=1.0 * ~is_time, matrix=uses.T)
    program.add_rows(
        1.0, 1.0, matrix=sparse.csr_array((np.ones(n_modes), (job, np.arange(n_modes))))
    )
    solution = program.solve()
    if solution.x is None or solution.duals is None:
        return np.zeros(n_modes), np.zeros(n_limits)
    return solution.x[:n_modes], np.maximum(-solution.duals[:n_limits], 0.0)
