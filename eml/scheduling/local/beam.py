"""A beam search on the Lagrangian prices, for jobs that share capacities or choose among modes.

Jobs start in order of time. At the prices of the lower bound, a partial schedule has lost what it
left idle, what its jobs paid above their cheapest start, and what the waiting ones must now pay
above theirs. Each step starts one more job and keeps the schedules that have lost least. So the
prices decide which jobs to put off, and the beam finds those that pack well together.
"""

from typing import NamedTuple

import numpy as np

from eml.anytime import Budget
from eml.predictors.arrays import Bools, Floats, Ints
from eml.scheduling.bounds.lagrangian import Multipliers
from eml.scheduling.bounds.prices import priced_shares
from eml.scheduling.core.best import BestPlan
from eml.scheduling.core.instance import Instance, distinct
from eml.scheduling.core.timing import timed
from eml.scheduling.local.widening import traced, widths
from eml.scheduling.objectives import NEVER
from eml.scheduling.state import SearchState

_NARROW, _WIDEST = 12, 1000  # drafts
_SECONDS_A_JOB = 4e-4  # that a narrow sweep takes
_REPRICINGS, _STEPS = 3, 150
_REPRICING, _CLIMBING = 0.5, 0.1  # of the time: for all repricings, and for the steps of one
_MOST_WITHHELD = 0.07  # of the resources, at each repricing
_CLOSE = 0.3  # of the gap: a wider beam would not make up more
_SHORTLIST = 8  # children that are compared for each one that is kept
_IN_PLAY = 32  # jobs that may start next
_REVIEW = 6  # steps between choices of those jobs


class Drafts(NamedTuple):
    """Partial schedules of equal length, a row each."""

    waiting: Bools  # (drafts, jobs)
    key: Ints  # a hash of `waiting`
    clock: Ints  # the latest start
    end: Ints  # (drafts, slots), rising: a slot for each running job, after one that is spare
    shape: Ints  # (drafts, slots): what that job holds
    cost: Floats  # of the jobs started, above the least that each could cost at the prices

    def take(self, rows: Ints) -> "Drafts":
        return Drafts._make(column[rows] for column in self)


def search(state: SearchState, budget: Budget) -> None:
    """Find by narrow sweeps which prices guide best, then widen the beam on those.

    No schedule packs as tightly as the bound supposes. So less and less of the resources is
    counted, until the relaxation costs about as much as the best schedule.
    """
    ascent, best, seconds = state.subgradient, state.best, budget.left
    if ascent is None or seconds < _SECONDS_A_JOB * state.instance.n_jobs:
        return
    trials: list[tuple[float, Beam]] = []
    repricing = budget.share(_REPRICING)
    for turn in range(_REPRICINGS + 1):
        if turn:
            shortfall = (best.value - ascent.value) / max(ascent.multipliers().worth, 1.0)
            ascent = ascent.with_usable(ascent.usable - min(shortfall, _MOST_WITHHELD))
            ascent.climb(state, budget.within(_CLIMBING * seconds), _STEPS)
        beam = Beam(state.instance, ascent.multipliers())
        trials.append((beam.sweep(best, _NARROW, budget), beam))
        if not repricing.left:
            break
    cost, beam = min(trials, key=lambda trial: trial[0])
    for width in widths(4 * _NARROW, _WIDEST, budget):
        if cost - best.value > _CLOSE * (best.value - best.bound):
            break
        cost = beam.sweep(best, width, budget)


class Beam:
    def __init__(self, instance: Instance, multipliers: Multipliers) -> None:
        self.instance, self.multipliers, modes = instance, multipliers, instance.modes
        first, self.shape = distinct(modes.group, *modes.demand.T)
        self.needs = instance.needs(modes.take(first))
        self.shares = priced_shares(instance, modes.take(first))[:, multipliers.priced]
        least = instance.least(multipliers.least)
        self.extra = instance.mode_cost + modes.spend @ multipliers.on_spend - least[modes.job, 0]
        self.regret = least - least[:, :1]  # (jobs, grid)
        keys = np.random.default_rng(0).integers(1 << 62, size=instance.n_jobs + len(first))
        self.job_keys, self.shape_keys = np.split(keys, [instance.n_jobs])

    def sweep(self, best: BestPlan, width: int, budget: Budget) -> float:
        """Offer the best schedule that this many partial ones lead to, and return its cost."""
        instance, modes, trail = self.instance, self.instance.modes, []
        zero, spare = np.zeros(1, np.int64), np.zeros((1, 1), np.int64)
        waiting = np.ones((1, instance.n_jobs), bool)
        drafts = Drafts(
            waiting=waiting, key=zero, clock=zero, end=spare, shape=spare, cost=np.zeros(1)
        )
        running = np.flatnonzero(instance.problem.jobs.running)
        for mode in instance.locate(best.plan.modes)[running, None] if len(running) else ():
            drafts = self._running(drafts, mode)
            trail.append((zero, mode))
        for step in range(instance.n_jobs - len(running)):
            if not budget.left:
                return np.inf
            if step % _REVIEW == 0:
                in_play = self._in_play(drafts)
                best.report()
            drafts, parent, mode = self._extended(drafts, in_play, width)
            trail.append((parent, mode))
        started = traced(trail, int(drafts.cost.argmin()))
        best.consider(plan := timed(instance, modes.take(np.sort(started)), modes.job[started]))
        return instance.cost(plan)

    def _in_play(self, drafts: Drafts) -> Ints:
        """The modes of the jobs that only some drafts have started, and of the most pressing."""
        instance, modes = self.instance, self.instance.modes
        now, soon = drafts.clock[0], drafts.clock.max() + int(np.median(modes.duration))
        every, jobs = np.arange(len(modes.job)), np.arange(instance.n_jobs)
        start = np.maximum(instance.release[modes.job], now)
        cost_now = instance.least(self._own_cost(every, start) + self._rent(every, start))
        cost_later = self._owed(jobs, np.full(len(jobs), soon))
        pressure = (cost_later - cost_now) / (instance.least(modes.duration) + 1)
        untouched = drafts.waiting.all(axis=0)
        ranked = np.lexsort((-pressure, np.maximum(instance.release, soon), ~untouched))
        playing = np.array(drafts.waiting.any(axis=0) & ~untouched)
        playing[ranked[: min(_IN_PLAY, untouched.sum())]] = True
        return np.flatnonzero(playing[modes.job])

    def _extended(self, drafts: Drafts, modes: Ints, width: int) -> tuple[Drafts, Ints, Ints]:
        """The best drafts with one more job, and the parent and the mode that gave each."""
        job, duration = self.instance.modes.job[modes], self.instance.modes.duration[modes]
        jobs, first, place = np.unique(job, return_index=True, return_inverse=True)
        waiting = drafts.waiting[:, job]
        start = np.maximum(self._room(drafts, modes), self.instance.release[job])
        owed = self._owed(jobs, np.minimum.reduceat(start, first, axis=1)) * waiting[:, first]

        # Leave no gap that some job could fill whatever its mode.
        ends = np.maximum.reduceat(np.where(waiting, start + duration, NEVER), first, axis=1)
        parent, column = np.nonzero(waiting & (start <= ends.min(axis=1, keepdims=True)))
        mode, start = modes[column], start[parent, column]
        cost = drafts.cost[parent] + self._own_cost(mode, start)
        lost = cost + self._rent(mode, start) + self._paid(drafts, parent, start)
        lost += owed.sum(axis=1)[parent] - owed[parent, place[column]]

        best = np.argsort(lost)[: _SHORTLIST * width]
        parent, mode, start, cost = parent[best], mode[best], start[best], cost[best]
        key = drafts.key[parent] ^ self.job_keys[self.instance.modes.job[mode]]
        # Near copies would crowd the beam: keep one of those with the same jobs and shapes running.
        running = self.shape_keys[drafts.shape[parent]] * (drafts.end[parent] > start[:, None])
        likeness = key + self.shape_keys[self.shape[mode]] + running.sum(axis=1)
        kept = np.sort(np.unique(likeness, return_index=True)[1])[:width]
        parent, mode = parent[kept], mode[kept]
        children = drafts.take(parent)._replace(key=key[kept], clock=start[kept], cost=cost[kept])
        return self._running(children, mode), parent, mode

    def _running(self, drafts: Drafts, mode: Ints) -> Drafts:
        """Start a mode in each draft at its clock, and drop the slots that all have finished."""
        modes, rows = self.instance.modes, np.arange(len(mode))
        drafts.waiting[rows, modes.job[mode]] = False
        end = np.column_stack([drafts.end, drafts.clock + modes.duration[mode]])
        shape = np.column_stack([drafts.shape, self.shape[mode]])
        finished = (end <= drafts.clock[:, None]).sum(axis=1).min()
        slots = rows[:, None], np.argsort(end, axis=1)[:, finished - 1 :]
        return drafts._replace(end=end[slots], shape=shape[slots])

    def _room(self, drafts: Drafts, modes: Ints) -> Ints:
        """(drafts, modes): when there is first room for each mode."""
        shapes, shape = np.unique(self.shape[modes], return_inverse=True)
        held = self.needs[drafts.shape]
        free = self.instance.sizes - held.sum(axis=1, keepdims=True) + held.cumsum(axis=1)
        slot = (free[:, :, None] < self.needs[shapes]).any(axis=3).sum(axis=1)
        return np.maximum(np.take_along_axis(drafts.end, slot, 1), drafts.clock[:, None])[:, shape]

    def _own_cost(self, mode: Ints, start: Ints) -> Floats:
        modes = self.instance.modes
        return (
            self.instance.end_cost(modes.job[mode], start + modes.duration[mode]) + self.extra[mode]
        )

    def _rent(self, mode: Ints, start: Ints) -> Floats:
        price = self._up_to(start + self.instance.modes.duration[mode]) - self._up_to(start)
        return np.einsum("rm,mr->m", price, self.shares[self.shape[mode]])

    def _paid(self, drafts: Drafts, parent: Ints, clock: Ints) -> Floats:
        """The price of everything up to the clock, and of what running jobs hold beyond it."""
        so_far = self._up_to(clock)
        beyond = np.maximum(self._up_to(drafts.end)[:, parent] - so_far[:, :, None], 0.0)
        held = self.shares[drafts.shape][parent]
        return so_far.sum(axis=0) + np.einsum("rds,dsr->d", beyond, held)

    def _up_to(self, times: Ints) -> Floats:
        prices = [self.multipliers.up_to(resource, times) for resource in self.multipliers.priced]
        return np.reshape(prices, (-1, *times.shape))

    def _owed(self, jobs: Ints, start: Ints) -> Floats:
        """What each job must pay above its least, if it cannot start sooner."""
        grid = self.multipliers.grid
        cell = np.minimum(np.searchsorted(grid, start, side="right"), len(grid) - 1)
        low, high = self.regret[jobs, cell - 1], self.regret[jobs, cell]
        return low + (high - low) * (start - grid[cell - 1]) / (grid[cell] - grid[cell - 1])
