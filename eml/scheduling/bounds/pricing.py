"""A lower bound on flow time and tardiness, from a price on each resource at each time.

Drop the capacities and charge for them instead. Each job then picks its mode and start alone, and
the sum of their costs, less the worth of all that was for sale, is a bound at any prices. At the
best prices it equals the linear relaxation of the time-indexed model. Prices are constant between
the points of a grid, so a job's cost is piecewise linear in its start and is least at a corner:
the bound is exact for any durations, and its cost does not grow with the horizon.
"""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from eml.predictors.arrays import Floats, Ints
from eml.scheduling.bounds.work import Prices
from eml.scheduling.core.instance import Instance, Plan, distinct
from eml.scheduling.core.session import Session
from eml.scheduling.core.shop import timed
from eml.scheduling.local.construct import dispatched

_CORNERS = 600_000  # candidate starts held at once
_MOST_CELLS = 600
_FRESHNESS = 0.07  # weight of the newest slope in the average
_PATIENCE = 15  # steps without gain before the step is halved


class _Moments(NamedTuple):
    """Times as cells of the grid, (modes, corners)."""

    cell: Ints
    fraction: Floats


class Tariff(NamedTuple):
    """Prices in the form that bounds a partial schedule."""

    grid: Floats
    accrued: Floats  # (resources, grid): the price of all of a resource up to each point
    least: Floats  # (modes, grid): the least that a mode costs if it starts there or later
    toll: Floats  # the price of a unit spent from each budget
    worth: float  # of all that is for sale

    @classmethod
    def flat(cls, instance: Instance, prices: Prices) -> "Tariff":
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


class Market:
    """The jobs' costs at every corner, ready to be priced."""

    def __init__(self, instance: Instance, plan: Plan, fineness: int = 1) -> None:
        modes, self.instance = instance.modes, instance
        cells = int(np.clip(_CORNERS / 2 / len(modes.job), 8, _MOST_CELLS))
        self.grid = _grid(plan, fineness * cells)
        self.width = np.diff(self.grid)
        duration, head = modes.duration[:, None], instance.heads[modes.job, None]
        reference = instance.reference[modes.job, None]
        on_time = np.minimum(reference - duration, self.grid[-1])
        corners = [np.tile(self.grid, (len(head), 1)), self.grid - duration, on_time]
        start = self.start = np.maximum(np.hstack(corners), head)
        weight = instance.problem.jobs.weight[modes.job, None]
        self.lateness = (
            weight * np.maximum(start + duration - reference, 0) + modes.penalty[:, None]
        )
        # Each mode sees one price curve: the resources' curves weighted by its shares.
        first, self.profile = distinct(modes.group, *modes.demand.T)
        self.profiles = instance.shares(modes.take(first))
        self.starts, self.ends = self._moments(start), self._moments(start + duration)
        self.spend = modes.spend / (instance.budget + 1e-9)

    def _moments(self, times: Floats) -> _Moments:
        place = np.interp(times, self.grid, np.arange(len(self.grid)))
        cell = place.astype(np.int64)
        return _Moments(cell + self.profile[:, None] * len(self.grid), place - cell)

    def opening_prices(self, plan: Plan, prices: Prices) -> Floats:
        """Delaying everything at time t delays each job then waiting or running: charge that."""
        instance, middle = self.instance, (self.grid[:-1] + self.grid[1:]) / 2
        weight = instance.problem.jobs.weight * (plan.end > instance.reference)
        queue = _mass_before(instance.heads, weight, middle) - _mass_before(
            plan.start, weight, middle
        )
        return np.outer(prices.time, np.maximum(queue, 0.0))

    def costs(self, price: Floats) -> Floats:
        """What each mode costs at each corner, but for tolls."""
        per_cell = np.pad(self.profiles @ (price * self.width), ((0, 0), (0, 1)))
        before = (np.cumsum(per_cell, axis=1) - per_cell).ravel()
        cost = self.lateness.copy()
        for sign, (cell, fraction) in ((np.add, self.ends), (np.subtract, self.starts)):
            sign(cost, before.take(cell) + fraction * per_cell.take(cell), out=cost)
        return cost

    def tariff(self, price: Floats, toll: Floats) -> Tariff:
        by_start = np.argsort(self.start, axis=1)
        start, cost = (np.take_along_axis(a, by_start, 1) for a in (self.start, self.costs(price)))
        later = np.minimum.accumulate(cost[:, ::-1], axis=1)[:, ::-1]
        least = [c[np.searchsorted(s, self.grid)] for s, c in zip(start, later, strict=True)]
        accrued = np.pad(np.cumsum(price * self.width, axis=1), ((0, 0), (1, 0)))
        worth = float(accrued[:, -1].sum() + toll.sum())
        tolled = np.array(least) + (self.spend @ toll)[:, None]
        return Tariff(self.grid, accrued, tolled, toll / (self.instance.budget + 1e-9), worth)

    def plans(self, price: Floats, toll: Floats) -> Iterator[Plan]:
        """Schedules that follow what the jobs would pick at these prices."""
        instance, cost = self.instance, self.costs(price)
        mode = instance.cheapest(cost.min(axis=1) + self.spend @ toll)
        modes, start = instance.modes.take(mode), self.start[mode, cost[mode].argmin(axis=1)]
        for wish in (start + modes.duration / 2, start):
            yield timed(instance, modes, dispatched(instance, modes, wish))
            yield timed(instance, modes, instance.in_turn(np.argsort(wish)))

    def evaluate(self, price: Floats, toll: Floats) -> tuple[float, Floats, Floats, Floats]:
        """The bound, the excess demand in each cell and on each budget, and each job's start."""
        cost = self.costs(price)
        corner = cost.argmin(axis=1)
        least = cost[np.arange(len(cost)), corner] + self.spend @ toll
        mode = self.instance.cheapest(least)
        bound = least[mode].sum() - (price @ self.width).sum() - toll.sum()
        change = np.zeros(len(self.profiles) * len(self.grid) + 1)
        for step, (cell, fraction) in ((1, self.starts), (-1, self.ends)):
            at, part = cell[mode, corner[mode]], fraction[mode, corner[mode]]
            np.add.at(change, at, step * (1 - part))
            np.add.at(change, at + 1, step * part)
        running = np.cumsum(change)[:-1].reshape(-1, len(self.grid))[:, :-1]
        excess, overspent = self.profiles.T @ running - 1, self.spend[mode].sum(axis=0) - 1
        return float(bound), excess, overspent, self.start[mode, corner[mode]]


def _grid(plan: Plan, cells: int) -> Floats:
    """Points that are dense where jobs start and end."""
    events = np.unique(np.concatenate([[0], plan.start, plan.end, [plan.end.max() + 1]]))
    places = np.linspace(0, len(events) - 1, min(cells, 3 * len(events)) + 1)
    return np.unique(np.interp(places, np.arange(len(events)), events).round())


def _mass_before(times: Ints, mass: Floats, moments: Floats) -> Floats:
    order = np.argsort(times)
    return np.append(0.0, np.cumsum(mass[order]))[np.searchsorted(times[order], moments)]


class Ascent:
    """The volume algorithm: step from the best prices along an average of the slopes."""

    def __init__(self, market: Market, price: Floats, boldness: float = 0.3) -> None:
        self.market, self.price, self.boldness = market, price, boldness
        self.toll, self.stalled = np.zeros(len(market.instance.budget)), 0
        self.bound, self.excess, self.overspent, _ = market.evaluate(price, self.toll)

    @classmethod
    def opening(cls, session: Session, instance: Instance, prices: Prices) -> "Ascent | None":
        """An ascent from the session's plan, unless there is none or the modes are too many."""
        if session.plan is None or len(instance.modes.job) > _CORNERS / 8 or session.cost == np.inf:
            return None
        market = Market(instance, session.plan)
        return cls(market, market.opening_prices(session.plan, prices))

    def step(self, gap: float) -> Floats:
        """Try a step that would gain part of `gap`. Returns the starts that the jobs picked."""
        price, toll, horizon = self.price, self.toll, self.market.grid[-1]
        # A price at zero cannot fall, so its slope should not shorten the step.
        rise = np.where(price > 0, self.excess, np.maximum(self.excess, 0))
        toll_rise = np.where(toll > 0, self.overspent, np.maximum(self.overspent, 0)) * horizon
        steepness = (rise**2 @ self.market.width).sum() + toll_rise @ toll_rise / horizon
        step = self.boldness * gap / max(steepness, 1e-9)
        tried = np.maximum(price + step * rise, 0), np.maximum(toll + step * toll_rise, 0)
        bound, excess, overspent, starts = self.market.evaluate(*tried)
        self.excess += _FRESHNESS * (excess - self.excess)
        self.overspent += _FRESHNESS * (overspent - self.overspent)
        self.stalled += 1
        if bound > self.bound:
            self.bound, (self.price, self.toll), self.stalled = bound, tried, 0
            self.boldness = min(self.boldness * 1.2, 2.0)
        elif self.stalled % _PATIENCE == 0:
            self.boldness /= 2
        return starts

    def climb(self, session: Session, until: float, steps: float = np.inf) -> None:
        """Raise the session's bound until the steps become too small to matter."""
        while self.boldness > 1e-4 and steps > 0:
            session.raise_bound(self.bound * (1 - 1e-10))
            session.on_progress(session)
            if not session.left or time.monotonic() > until:
                break
            self.step(session.cost - self.bound)
            steps -= 1

    def tariff(self) -> Tariff:
        return self.market.tariff(self.price, self.toll)


def raise_by_prices(
    session: Session, instance: Instance, prices: Prices, seconds: float
) -> Tariff | None:
    until = time.monotonic() + seconds
    if (ascent := Ascent.opening(session, instance, prices)) is None:
        return None
    ascent.climb(session, until)
    for plan in ascent.market.plans(ascent.price, ascent.toll) if instance.tabulated else ():
        if session.left:
            session.offer(plan)
    return ascent.tariff()
