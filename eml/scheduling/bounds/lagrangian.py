"""The Lagrangian relaxation of the capacities, with a multiplier on each resource at each time.

Drop the capacities and charge for them instead. Each job then picks its mode and start alone, and
the sum of their costs, less the worth of all the capacity, is a bound at any prices. At the best
prices it equals the linear relaxation of the time-indexed model. Prices are constant between the
points of a grid, so a job's cost is piecewise linear in its start and is least at a corner: the
bound is exact for any durations, and its cost does not grow with the horizon.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from eml.predictors.arrays import Bools, Floats, Ints
from eml.scheduling.bounds.chains import end_cost, latest_ends
from eml.scheduling.bounds.prices import WorkPrices, priced_shares
from eml.scheduling.core.instance import Instance, Plan, distinct
from eml.scheduling.core.timing import timed
from eml.scheduling.local.dispatching import dispatched
from eml.scheduling.objectives import NEVER

_CORNERS = 600_000  # candidate starts held at once
_MOST_CELLS = 600
MOST_MODES = _CORNERS // 8


class _Moments(NamedTuple):
    """Times as cells of the grid, (modes, corners)."""

    cell: Ints
    fraction: Floats


class Multipliers(NamedTuple):
    """The prices in the form that bounds a partial schedule."""

    grid: Floats
    accrued: Floats  # (resources, grid): the price of all of a resource up to each point
    least: Floats  # (modes, grid): the least that a mode costs if it starts there or later
    on_spend: Floats  # the price of a unit spent from each budget
    worth: float  # of all the capacities and budgets

    @classmethod
    def flat(cls, instance: Instance, prices: WorkPrices) -> "Multipliers":
        """Prices that are the same at all times, so that what is paid bounds the makespan."""
        grid, work = np.array([0.0, 2.0**60]), prices.of_modes(instance)
        worth = float(prices.spend @ instance.budget)
        return cls(grid, np.outer(prices.time, grid), work[:, None], prices.spend, worth)

    @property
    def priced(self) -> list[int]:
        return np.flatnonzero(self.accrued[:, -1]).tolist()

    @property
    def noise(self) -> float:
        return 1e-12 * self.worth

    def up_to(self, resource: int, times: Ints) -> Floats:
        if self.least.shape[1] == 1:
            return times * (self.accrued[resource, 1] / self.grid[1])
        return np.interp(times, self.grid, self.accrued[resource])

    def onward(self, start: Ints) -> Floats:
        """The least cost of each mode, given its earliest start: (nodes, modes) in and out."""
        if self.least.shape[1] == 1:
            return np.broadcast_to(self.least[:, 0], start.shape)
        cell = np.searchsorted(self.grid, start, side="right") - 1
        return self.least[np.arange(len(self.least)), cell]


class TimeRelaxation:
    """The jobs' costs at every corner, ready to be priced."""

    def __init__(self, instance: Instance, plan: Plan, fineness: float = 1.0) -> None:
        modes, self.instance = instance.modes, instance
        cells = int(np.clip(_CORNERS / 2 / len(modes.job), 8, _MOST_CELLS))
        self.grid = _grid(instance, plan, max(int(fineness * cells), 8))
        self.width = np.diff(self.grid)
        duration, job = modes.duration[:, None], modes.job[:, None]
        start, allowed = self._corners()
        self.start = start
        cost = end_cost(instance, job, start + duration) + instance.mode_cost[:, None]
        self.own_cost = np.where(allowed, cost, np.inf)
        # Each mode sees one price curve: the resources' curves weighted by its shares.
        first, self.profile = distinct(modes.group, *modes.demand.T)
        self.profiles = priced_shares(instance, modes.take(first))
        self.starts, self.ends = self._moments(start), self._moments(start + duration)
        self.spend = modes.spend / instance.budget

    def _corners(self) -> tuple[Floats, Bools]:
        """(modes, corners): the starts at which a cost bends; and which modes can be in time."""
        instance, modes, grid = self.instance, self.instance.modes, self.grid
        duration, head = modes.duration[:, None], instance.heads[modes.job, None]
        corners = [np.tile(grid, (len(head), 1)), grid - duration]
        for due in (instance.targets.due, instance.targets.due_up)[: 2 - instance.is_regular]:
            corners.append(np.where(due < NEVER, due, 0)[modes.job, None] - duration)
        latest = latest_ends(instance)[modes.job, None] - duration
        if not instance.problem.resumable:  # a pause would end it later than its start says
            latest = np.where(instance.problem.jobs.running[modes.job, None], head, latest)
        return np.maximum(np.minimum(np.hstack(corners), latest), head), latest >= head

    def _moments(self, times: Floats) -> _Moments:
        place = np.interp(times, self.grid, np.arange(len(self.grid)))
        cell = place.astype(np.int64)
        return _Moments(cell + self.profile[:, None] * len(self.grid), place - cell)

    def opening_prices(self, plan: Plan, prices: WorkPrices) -> Floats:
        """Delaying everything at time t delays each job then waiting or running: charge that."""
        instance, middle = self.instance, (self.grid[:-1] + self.grid[1:]) / 2
        jobs = np.arange(instance.n_jobs)
        weight = np.maximum(
            instance.end_cost(jobs, plan.end) - instance.end_cost(jobs, plan.end - 1), 0
        )
        queue = _mass_before(instance.heads, weight, middle) - _mass_before(
            plan.start, weight, middle
        )
        rounded = self.profiles.shape[1] - len(prices.time)
        return np.outer(np.pad(prices.time, (0, rounded)), np.maximum(queue, 0.0))

    def carried_over(self, price: Floats, other: "TimeRelaxation") -> Floats:
        """Another relaxation's prices on this one's grid."""
        accrued = [np.interp(self.grid, other.grid, row) for row in other.accrued(price)]
        return np.diff(accrued) / self.width

    def accrued(self, price: Floats) -> Floats:
        return np.pad(np.cumsum(price * self.width, axis=1), ((0, 0), (1, 0)))

    def costs(self, price: Floats) -> Floats:
        """What each mode costs at each corner, but for the budgets."""
        per_cell = np.pad(self.profiles @ (price * self.width), ((0, 0), (0, 1)))
        before = (np.cumsum(per_cell, axis=1) - per_cell).ravel()
        cost = self.own_cost.copy()
        for sign, (cell, fraction) in ((np.add, self.ends), (np.subtract, self.starts)):
            sign(cost, before.take(cell) + fraction * per_cell.take(cell), out=cost)
        return cost

    def least_costs(self, price: Floats, on_spend: Floats) -> Floats:
        """What each mode costs at its best start."""
        return self.costs(price).min(axis=1) + self.spend @ on_spend

    def multipliers(self, price: Floats, on_spend: Floats) -> Multipliers:
        by_start = np.argsort(self.start, axis=1)
        start, cost = (np.take_along_axis(a, by_start, 1) for a in (self.start, self.costs(price)))
        later = np.minimum.accumulate(cost[:, ::-1], axis=1)[:, ::-1]
        least = [c[np.searchsorted(s[:-1], self.grid)] for s, c in zip(start, later, strict=True)]
        accrued = self.accrued(price)
        worth = float(accrued[:, -1].sum() + on_spend.sum())
        charged = np.array(least) + (self.spend @ on_spend)[:, None]
        return Multipliers(self.grid, accrued, charged, on_spend / self.instance.budget, worth)

    def plans(self, price: Floats, on_spend: Floats) -> Iterator[Plan]:
        """Schedules that follow what the jobs would pick at these prices."""
        instance, cost = self.instance, self.costs(price)
        mode = instance.cheapest(self.least_costs(price, on_spend))
        modes, start = instance.modes.take(mode), self.start[mode, cost[mode].argmin(axis=1)]
        for wish in (start + modes.duration / 2, start):
            yield timed(instance, modes, dispatched(instance, modes, wish))
            yield timed(instance, modes, instance.in_turn(np.argsort(wish)))

    def evaluate(
        self, price: Floats, on_spend: Floats, usable: float = 1.0
    ) -> tuple[float, Floats, Floats]:
        """The bound, and the excess demand in each cell and on each budget."""
        cost = self.costs(price)
        corner = cost.argmin(axis=1)
        least = cost[np.arange(len(cost)), corner] + self.spend @ on_spend
        mode = self.instance.cheapest(least)
        bound = least[mode].sum() - usable * (price @ self.width).sum() - on_spend.sum()
        change = np.zeros(len(self.profiles) * len(self.grid) + 1)
        for step, (cell, fraction) in ((1, self.starts), (-1, self.ends)):
            at, part = cell[mode, corner[mode]], fraction[mode, corner[mode]]
            np.add.at(change, at, step * (1 - part))
            np.add.at(change, at + 1, step * part)
        running = np.cumsum(change)[:-1].reshape(-1, len(self.grid))[:, :-1]
        excess, overspent = self.profiles.T @ running - usable, self.spend[mode].sum(axis=0) - 1
        return float(bound), excess, overspent


def _grid(instance: Instance, plan: Plan, cells: int) -> Floats:
    """Prices jump where jobs arrive, fall due and end. Takes some of those times, or adds more."""
    due = np.maximum(instance.heads + plan.modes.duration, instance.reference)
    ends = [due, instance.deadline, plan.end, [plan.end.max() + 1]]
    times = np.concatenate([[0], instance.heads, *ends])
    events = np.unique(times[times <= plan.end.max() + 1])
    gaps = len(events) - 1
    if cells < gaps:
        return events[np.linspace(0, gaps, cells + 1).round().astype(int)].astype(float)
    places = np.linspace(0, gaps, gaps * min(cells // gaps, 3) + 1)
    return np.unique(np.interp(places, np.arange(len(events)), events).round())


def _mass_before(times: Ints, mass: Floats, moments: Floats) -> Floats:
    order = np.argsort(times)
    return np.append(0.0, np.cumsum(mass[order]))[np.searchsorted(times[order], moments)]
