"""Good schedules for hundreds of jobs on identical machines, by rounding the linear relaxation.

The relaxation shares a long job out between distant starts, and a sweep that takes the wrong one
finds out too late. So a dive anchors the most divided jobs, a few at a time, and solves again
before it sweeps. Most dives revise the best schedule, keeping its long jobs outside one stretch of
time. Each new schedule gives the best one those of its stretches that are better.
"""

import copy
import itertools
from functools import partial

import numpy as np

from eml.anytime import Budget, run_all
from eml.predictors.arrays import Floats
from eml.scheduling.bounds.lagrangian import TimeRelaxation
from eml.scheduling.core.best import BestPlan
from eml.scheduling.core.instance import Instance, Plan
from eml.scheduling.core.timing import timed
from eml.scheduling.identical.flow import FractionalPlan, relax
from eml.scheduling.identical.states import Anchors, DynamicProgram
from eml.scheduling.state import SearchState

_FIRST_WIDTH = 10
_FINE = 4  # times the cells of the subgradient method's grid, for the best bound
_ROUNDS = 8  # of adding arcs to the first relaxation, at most
_SETTLED = 3e-4  # of the relaxation's value: what further arcs could still gain
_WIDTHS = (30, 300)  # the second only if the first came close
_CLOSE = 0.2  # of the gap
_GENTLE = 0.3  # of an anchor's pull
_AFRESH = 4  # one dive in so many owes nothing to the best schedule
_PATIENCE = 0.025  # dives without gain, for each job; with few jobs, wide sweeps do more
_NO_BUDGETS = np.zeros(0)
_BATCHES = (0.004, 0.007, 0.012, 0.02)  # of the jobs, anchored at each step of a dive


def search(state: SearchState, budget: Budget) -> None:
    """Dive on every thread while that pays. One of them first raises the bound on a finer grid."""
    best, ascent = state.best, state.subgradient
    if ascent is None:
        return
    DynamicProgram(best, ascent.multipliers()).sweep(_FIRST_WIDTH, budget)
    relaxation = TimeRelaxation(state.instance, best.plan)
    price = relaxation.carried_over(ascent.price, ascent.relaxation)
    (root,) = run_all(
        [partial(_settled, best, relaxation, price, budget)], budget, poll=best.report
    )
    if root is None:
        return

    def work(seed: int) -> None:
        if seed == budget.threads - 1:
            fine = TimeRelaxation(state.instance, best.plan, _FINE if seed else _FINE / 2)
            if len(fine.grid) > len(relaxation.grid):
                _settled(best, fine, fine.carried_over(root.price, relaxation), budget.share(0.5))
        Diver(best, relaxation, root, budget, seed).run()

    run_all([partial(work, seed) for seed in range(budget.threads)], budget, poll=best.report)


def _settled(
    best: BestPlan, relaxation: TimeRelaxation, price: Floats, budget: Budget
) -> FractionalPlan | None:
    """Add arcs until the bound meets the relaxation. It is recomputed over every arc, so valid."""
    mix = FractionalPlan.empty(price)
    for _ in range(_ROUNDS):
        if not budget.left or (solved := relax(relaxation, mix, budget)) is None:
            return None
        mix, bound = solved, relaxation.evaluate(solved.price, _NO_BUDGETS)[0]
        best.raise_bound(bound * (1 - 1e-10))
        if bound >= (1 - _SETTLED) * (mix.share @ relaxation.own_cost[mix.job, mix.corner]):
            break
    return mix


class Diver:
    """One thread's dives."""

    def __init__(
        self,
        best: BestPlan,
        relaxation: TimeRelaxation,
        root: FractionalPlan,
        budget: Budget,
        seed: int,
    ) -> None:
        self.best, self.relaxation, self.root = best, relaxation, root
        self.budget, self.seed = budget, seed
        self.instance, self.rng = best.instance, np.random.default_rng([budget.seed, seed])
        self.weight = float(self.instance.problem.jobs.weight.mean())

    def run(self) -> None:
        turn, gained = 0, 0
        if self.seed == 0:  # something to show, should no dive end in time
            self._sweep(self._loose(), self.root, _WIDTHS[:1])
        while self.budget.left and turn - gained < _PATIENCE * self.instance.n_jobs:
            before = self.best.value
            if turn % _AFRESH:
                self._dive(self._kept(), _BATCHES[:3])
            else:
                self._dive(self._loose(), _BATCHES)
            turn += 1
            gained = turn if self.best.value < before else gained

    def _loose(self) -> Anchors:
        return Anchors(*np.zeros((2, self.instance.n_jobs)))

    def _kept(self) -> Anchors:
        """The best schedule's long jobs, but for those in some stretch of time."""
        plan, duration = self.best.plan, self.instance.modes.duration
        long = duration >= np.quantile(duration, self.rng.uniform(0.8, 0.95))
        centre = self.rng.choice(plan.start)
        away = np.maximum(plan.start - centre, centre - plan.end)
        kept = long & (away > np.quantile(away[long], self.rng.uniform(0.1, 0.5)))
        return Anchors(plan.start.astype(float), kept * self.weight)

    def _dive(self, anchors: Anchors, batches: tuple[float, ...]) -> None:
        mix: FractionalPlan | None = self.root
        if anchors.pull.any():
            mix = relax(self._pulled(anchors), self.root, self.budget)
        for batch in batches:
            if mix is None or not self.budget.left:
                return
            self._anchor(anchors, mix, int(np.ceil(batch * self.instance.n_jobs)))
            mix = relax(self._pulled(anchors), mix, self.budget)
        if mix is not None:
            self._sweep(anchors, mix, _WIDTHS)

    def _anchor(self, anchors: Anchors, mix: FractionalPlan, count: int) -> None:
        """Tie the most divided jobs to a start near their median."""
        start, n_jobs = self.relaxation.start[mix.job, mix.corner], self.instance.n_jobs
        usual = mix.quantile(start, self.rng.uniform(0.35, 0.65, n_jobs))
        away = np.minimum(np.abs(start - usual[mix.job]), self.instance.modes.duration[mix.job])
        doubt = mix.mean(away) * self.rng.uniform(0.5, 1, n_jobs) * (anchors.pull == 0)
        tied = np.argsort(-doubt)[:count]
        anchors.start[tied], anchors.pull[tied] = usual[tied], self.weight

    def _pulled(self, anchors: Anchors) -> TimeRelaxation:
        relaxation, tied = copy.copy(self.relaxation), np.flatnonzero(anchors.pull)
        away = np.abs(relaxation.start[tied] - anchors.start[tied, None])
        relaxation.own_cost = relaxation.own_cost.copy()
        relaxation.own_cost[tied] += anchors.pull[tied, None] * away
        return relaxation

    def _sweep(self, anchors: Anchors, mix: FractionalPlan, widths: tuple[int, ...]) -> None:
        """Pull every job toward its start in the relaxation, and the anchored ones harder."""
        start = mix.quantile(self.relaxation.start[mix.job, mix.corner], 0.5)
        guide = Anchors(start, np.maximum(anchors.pull, _GENTLE * self.weight))
        multipliers = self._pulled(guide).multipliers(
            (mix.price + self.root.price) / 2, _NO_BUDGETS
        )
        best = self.best
        for width in widths:
            DynamicProgram(swept := BestPlan(self.instance), multipliers, guide).sweep(
                width, self.budget
            )
            if swept.point is None:
                return
            best.consider(spliced(self.instance, (best.plan, swept.point), self.budget))
            if swept.value - best.value > _CLOSE * (best.value - best.bound):
                return


def spliced(instance: Instance, plans: tuple[Plan, Plan], budget: Budget) -> Plan:
    """The better of two plans, with each stretch of the other's order that improves it."""
    order, other = (plan.order(instance.rank) for plan in sorted(plans, key=instance.cost))
    # Cut wherever both orders have started the same jobs.
    reach = np.maximum.accumulate(np.argsort(order)[other])
    cuts = np.append(0, np.flatnonzero(reach == np.arange(len(order))) + 1)
    best = timed(instance, instance.modes, order)
    for low, high in itertools.pairwise(cuts.tolist()):
        if high - low > 1 and budget.left:
            tried = np.concatenate([order[:low], other[low:high], order[high:]])
            if instance.cost(plan := timed(instance, instance.modes, tried)) < instance.cost(best):
                order, best = tried, plan
    return best
