"""Branch and bound for a few jobs, over which job starts next and in which mode.

With prices on the resources, a partial schedule has already paid for all that it used or left
idle, and each waiting job must still pay for its cheapest mode. That sum bounds every completion,
and sees waste at once, which is what CP-SAT finds hardest in a tight packing. Thousands of nodes
are expanded at a time in NumPy, so nothing has to be compiled.
"""

from typing import NamedTuple

import numpy as np

from eml.anytime import Budget
from eml.predictors.arrays import Bools, Floats, Ints
from eml.scheduling.bounds.lagrangian import Multipliers
from eml.scheduling.bounds.prices import priced_shares
from eml.scheduling.core.best import BestPlan
from eml.scheduling.core.timing import timed
from eml.scheduling.objectives import NEVER
from eml.scheduling.state import SearchState

_CHILDREN_AT_ONCE = 60_000
WAITING = -1


class Nodes(NamedTuple):
    """Partial schedules of equal length, a row each. Jobs start in order of time, then of rank."""

    mode: Ints  # (nodes, jobs)
    end: Ints  # (nodes, jobs)
    clock: Ints  # the latest start
    rank: Ints  # of the job that started last
    cost: Floats  # the objective so far
    spent: Floats  # (nodes, budgets)
    bound: Floats

    def take(self, rows: Ints | Bools | slice) -> "Nodes":
        return Nodes._make(column[rows] for column in self)


def search(state: SearchState, budget: Budget) -> None:
    """A makespan has flat prices, which prune less of the tree."""

    def planted() -> OrderTree:
        if state.instance.makespan or state.subgradient is None:
            return OrderTree(state.best, Multipliers.flat(state.instance, state.prices))
        return OrderTree(state.best, state.subgradient.multipliers())

    if state.instance.makespan or state.subgradient is not None:
        state.kept(OrderTree, planted).explore(budget)


class OrderTree:
    def __init__(self, best: BestPlan, multipliers: Multipliers) -> None:
        self.best, self.multipliers = best, multipliers
        instance = self.instance = best.instance
        modes = self.modes = instance.modes
        need, self.size = instance.needs(modes), instance.sizes
        self.needs, self.need_of = np.unique(need, axis=0, return_inverse=True)
        self.need = np.pad(need, ((0, 1), (0, 0)))  # WAITING picks this last row of zeros
        self.shares = np.pad(priced_shares(instance, modes), ((0, 1), (0, 0)))
        self.tail = instance.tails[modes.job]
        self.spend, self.first = modes.spend, instance.first_mode[:-1]
        none, zero = np.zeros((1, instance.n_jobs), np.int64), np.zeros(1, np.int64)
        spent, free = np.zeros((1, len(instance.budget))), np.zeros(1)
        self.stack = [
            Nodes(
                mode=none + WAITING,
                end=none,
                clock=zero,
                rank=zero - 1,
                cost=free,
                spent=spent,
                bound=free,
            )
        ]

    def explore(self, budget: Budget) -> None:
        """Go on depth first. An empty stack is a proof."""
        batch = max(1, _CHILDREN_AT_ONCE // len(self.modes.job))
        while self.stack and budget.left:
            nodes = self.stack.pop()
            if len(nodes.bound) > batch:
                self.stack.append(nodes.take(slice(batch, None)))
            nodes = nodes.take(np.flatnonzero(nodes.bound[:batch] < self.best.cutoff))
            if len(nodes.bound) and len((children := self._children(nodes)).bound):
                if (children.mode[0] == WAITING).any():
                    self.stack.append(children.take(np.argsort(children.bound)))
                else:
                    self._offer(children)
            self.best.report()
        self.best.raise_bound(
            min((nodes.bound.min() for nodes in self.stack), default=self.best.value)
        )

    def _offer(self, complete: Nodes) -> None:
        best = complete.cost.argmin()
        modes = self.modes.take(complete.mode[best])
        order = np.lexsort((self.instance.rank, complete.end[best] - modes.duration))
        self.best.consider(timed(self.instance, modes, order))

    def _children(self, nodes: Nodes) -> Nodes:
        instance, modes = self.instance, self.modes
        start, eligible = self._earliest_starts(nodes)
        end, waiting = start + modes.duration, nodes.mode == WAITING
        onward = self.multipliers.onward(start)
        if instance.makespan:
            onward = np.where(end + self.tail < self.best.cutoff, onward, np.inf)
        least = np.where(waiting, np.minimum.reduceat(onward, self.first, axis=1), 0.0)
        owed = least.sum(axis=1) + nodes.spent @ self.multipliers.on_spend - self.multipliers.worth
        if not instance.makespan:
            owed += nodes.cost
        alive = owed + self._paid(nodes.mode, nodes.end, nodes.clock) < self.best.cutoff

        # Leave no gap that some job could fill whatever its mode.
        filled = np.where(eligible, np.maximum.reduceat(end, self.first, axis=1), NEVER).min(axis=1)
        in_turn = (start > nodes.clock[:, None]) | (instance.rank[modes.job] > nodes.rank[:, None])
        useful = eligible[:, modes.job] & in_turn & (start < filled[:, None]) & (onward < np.inf)
        parent, mode = np.nonzero(useful & alive[:, None])

        job, rows = modes.job[mode], np.arange(len(mode))
        clock, finish = start[parent, mode], end[parent, mode]
        taken, ends = nodes.mode[parent], nodes.end[parent]
        taken[rows, job], ends[rows, job] = mode, finish
        bound = owed[parent] - least[parent, job] + self.spend[mode] @ self.multipliers.on_spend
        bound += self._paid(taken, ends, clock)
        if instance.makespan:
            cost = np.maximum(nodes.cost[parent], finish)
        else:
            late = instance.mode_cost[mode] + instance.end_cost(job, finish)
            cost, bound = nodes.cost[parent] + late, bound + late
        bound = np.maximum(np.maximum(bound - self.multipliers.noise, cost), nodes.bound[parent])
        spent = nodes.spent[parent] + self.spend[mode]
        children = Nodes(
            mode=taken,
            end=ends,
            clock=clock,
            rank=instance.rank[job],
            cost=cost,
            spent=spent,
            bound=bound,
        )
        return children.take((bound < self.best.cutoff) & (spent <= instance.budget).all(axis=1))

    def _earliest_starts(self, nodes: Nodes) -> tuple[Ints, Bools]:
        """When each mode could start next, and which jobs wait for no other."""
        rows = np.arange(len(nodes.clock))[:, None]
        by_end = np.argsort(nodes.end, axis=1)
        times = np.maximum(nodes.end[rows, by_end], nodes.clock[:, None])
        held = self.need[nodes.mode[rows, by_end]]
        still_held = np.cumsum(held[:, ::-1], axis=1)[:, ::-1] - held
        # Some job is waiting, so the first of `times` is the clock; the last frees everything.
        fits = (still_held[:, None] <= (self.size - self.needs)[None, :, None]).all(axis=3)
        room = times[rows, fits.argmax(axis=2)]
        ready, eligible = np.tile(self.instance.heads, (len(rows), 1)), nodes.mode == WAITING
        for earlier, later in self.instance.problem.jobs.precedences.tolist():
            ready[:, later] = np.maximum(ready[:, later], nodes.end[:, earlier])
            eligible[:, later] &= nodes.mode[:, earlier] != WAITING
        return np.maximum(room[:, self.need_of], ready[:, self.modes.job]), eligible

    def _paid(self, mode: Ints, end: Ints, clock: Ints) -> Floats:
        """The price of everything up to the clock, and of what running jobs hold beyond it."""
        paid = np.zeros(len(clock))
        for resource in self.multipliers.priced:
            so_far = self.multipliers.up_to(resource, clock)
            beyond = np.maximum(self.multipliers.up_to(resource, end) - so_far[:, None], 0.0)
            paid += so_far + np.einsum("ij,ij->i", self.shares[:, resource][mode], beyond)
        return paid
