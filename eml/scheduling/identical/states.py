"""Dynamic programming for jobs of fixed duration on identical machines.

Jobs start in order, each on the first machine to come free, so all that matters of a partial
schedule is which jobs it holds, when its machines come free, and its cost. Prices on time bound
every completion. Each level keeps the states with the least bounds: a narrow sweep finds a good
schedule, and one that had room for every state is a proof. Nothing depends on the horizon.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eml.anytime import Budget
from eml.predictors.arrays import Bools, Floats, Ints
from eml.scheduling.bounds.lagrangian import Multipliers
from eml.scheduling.bounds.subgradient import Subgradient
from eml.scheduling.core.best import BestPlan
from eml.scheduling.core.timing import timed
from eml.scheduling.local.widening import traced, widths
from eml.scheduling.objectives import NEVER
from eml.scheduling.state import SearchState

_NARROW = 50  # states that the first sweep keeps at each level
_STEPS = 50  # of the subgradient method, between sweeps
_MOST_CELLS = 8_000_000  # states × jobs
_SHORTLIST = 4  # children that are built for each one that is kept
_RIVALS = 4  # states with the same jobs that each state is compared with


def search(state: SearchState, budget: Budget) -> None:
    """Ever wider sweeps, on ever better multipliers."""
    instance, ascent = state.instance, state.subgradient or Subgradient.opening(state)
    if ascent is None:
        return
    widest = _MOST_CELLS // (instance.n_jobs + 8 * int(instance.sizes[0]))
    for width in widths(_NARROW, widest, budget):
        ascent.climb(state, budget, steps=_STEPS + width // 10)
        DynamicProgram(state.best, ascent.multipliers()).sweep(width, budget)


class Anchors(NamedTuple):
    """A start for each job, and the cost of each tick away from it."""

    start: Floats
    pull: Floats


class States(NamedTuple):
    """Partial schedules of equal length, a row each."""

    done: Bools  # (states, jobs + 1); the last column is always true
    key: NDArray[np.int64]  # a hash of `done`
    free: Ints  # (states, machines), in rising order
    cost: Floats
    weight: Floats  # of the jobs still to start
    bound: Floats
    parent: Ints
    job: Ints

    def take(self, rows: Ints | Bools) -> "States":
        return States._make(column[rows] for column in self)


class DynamicProgram:
    """Jobs are numbered by release here, so that those in play form a short stretch.

    With `anchors`, which the multipliers must include, a sweep only looks for schedules.
    """

    def __init__(
        self, best: BestPlan, multipliers: Multipliers, anchors: Anchors | None = None
    ) -> None:
        instance = best.instance
        self.best, self.multipliers = best, multipliers
        jobs = self.jobs = np.argsort(instance.release, kind="stable")
        self.release, self.duration = instance.release[jobs], instance.modes.duration[jobs]
        self.weight, self.penalty = instance.problem.jobs.weight[jobs], instance.modes.penalty[jobs]
        self.anchors = anchors and Anchors(anchors.start[jobs], anchors.pull[jobs])
        self.least = np.ascontiguousarray(multipliers.least[jobs].T)
        self.unreleased = np.append(np.cumsum(self.least[0, ::-1])[::-1], 0.0)
        self.keys = np.random.default_rng(0).integers(1 << 62, size=len(jobs))
        # Of two jobs that could swap places at no cost, the one released first starts first.
        due = instance.reference[jobs] * ("tardiness" in instance.problem.terms)
        twins = pd.Series(range(len(jobs))).groupby([self.duration, self.weight, due])
        self.twin = twins.shift(fill_value=len(jobs)).to_numpy()

    def sweep(self, width: int, budget: Budget) -> None:
        """Offer the best schedule that this width finds, and raise the bound by what it lost."""
        best, instance, states = self.best, self.best.instance, self._root()
        self.lost, self.known, trail = best.value, 1, []
        for _ in self.jobs:
            if not budget.left:
                return
            states = self._children(states, width)
            if not len(states.key):
                break
            trail.append((states.parent, states.job))
            best.report()
        else:
            order = self.jobs[traced(trail, int(states.cost.argmin()))]
            best.consider(timed(instance, instance.modes, order))
        if self.anchors is None:
            best.raise_bound(self.lost)

    def _root(self) -> States:
        zero = np.zeros(1, np.int64)
        return States(
            done=np.arange(len(self.jobs) + 1)[None] == len(self.jobs),
            key=zero,
            free=np.zeros((1, self.best.instance.sizes[0]), np.int64),
            cost=np.zeros(1),
            weight=self.weight.sum() + zero,
            bound=np.zeros(1),
            parent=zero,
            job=zero,
        )

    def _next_starts(self, states: States) -> tuple[Ints, Bools, Ints, Ints]:
        """The jobs in play, which wait, their starts, and each state's earliest end of any."""
        while True:
            live = np.flatnonzero(~states.done[:, : self.known].all(axis=0))
            waiting = ~states.done[:, live]
            start = np.maximum(states.free[:, :1], self.release[live])
            end = np.where(waiting, start + self.duration[live], NEVER)
            filled = end.min(axis=1, keepdims=True, initial=NEVER)
            wanted = int(np.searchsorted(self.release, filled.max(), side="right"))
            if wanted <= self.known:
                return live, waiting, start, filled
            self.known = min(wanted, self.known + 8) if filled.max() == NEVER else wanted

    def _children(self, states: States, width: int) -> States:
        live, waiting, start, filled = self._next_starts(states)
        # Leave no gap that another job could fill.
        useful = (start < filled) | (start + self.duration[live] == filled)
        parent, column = np.nonzero(waiting & useful & states.done[:, self.twin[live]])
        job, begin = live[column], start[parent, column]
        end = begin + self.duration[job]
        late = self.best.instance.end_cost(self.jobs[job], end)
        cost = states.cost[parent] + late + self.penalty[job]
        if self.anchors is not None:
            cost += self.anchors.pull[job] * np.abs(begin - self.anchors.start[job])
        free = np.maximum(states.free[parent], begin[:, None])
        free[:, 0] = end
        paid = cost + self.multipliers.up_to(0, free).mean(axis=1) + self.unreleased[self.known]
        paid -= self.multipliers.worth + self.multipliers.noise

        owed = self._owed(states.free[:, 0], live) * waiting
        kept = self._promising(
            paid + owed.sum(axis=1)[parent] - owed[parent, column], _SHORTLIST * width
        )
        parent, job, free = parent[kept], job[kept], np.sort(free[kept], axis=1)
        done = states.done[parent]
        done[np.arange(len(job)), job] = True
        bound = paid[kept] + (self._owed(free[:, 0], live) * ~done[:, live]).sum(axis=1)
        key, weight = states.key[parent] ^ self.keys[job], states.weight[parent] - self.weight[job]
        children = States(
            done=done,
            key=key,
            free=free,
            cost=cost[kept],
            weight=weight,
            bound=bound,
            parent=parent,
            job=job,
        )
        rows = _undominated(children)
        return children.take(rows[self._promising(bound[rows], width)])

    def _owed(self, clock: Ints, live: Ints) -> Floats:
        """The least that each job in play can cost if it starts at the clock or later."""
        cell = np.searchsorted(self.multipliers.grid, clock, side="right") - 1
        first = cell.min(initial=len(self.least) - 1)
        return self.least[first : cell.max(initial=0) + 1, live][cell - first]

    def _promising(self, bound: Floats, most: int) -> Ints:
        """The rows that can beat the best schedule, or the best `most` of them."""
        rows = np.flatnonzero(bound < (np.inf if self.anchors else self.best.cutoff))
        if len(rows) <= most:
            return rows
        rows = rows[np.argpartition(bound[rows], most)]
        self.lost = min(self.lost, bound[rows[most]])
        return rows[:most]


def _undominated(states: States) -> Ints:
    """Drop a state if one with the same jobs is no dearer even after delaying all the rest."""
    rows = np.lexsort((states.bound, states.key))
    for lag in (0, *range(1, _RIVALS)):
        key, place = states.key[rows], np.arange(len(rows))
        ahead = np.maximum(place - lag, 0) if lag else np.searchsorted(key, key)
        place = np.flatnonzero((key[ahead] == key) & (ahead < place))
        if not len(place):
            break
        own, rival = rows[place], rows[ahead[place]]
        delay = (states.free[rival] - states.free[own]).max(axis=1, initial=0)
        beaten = states.cost[rival] + delay * states.weight[own] <= states.cost[own]
        rows = np.delete(rows, place[beaten])
    return rows
