"""Good schedules for hundreds of jobs on identical machines, by rounding the linear relaxation.

The relaxation shares a long job out between distant starts, and a sweep that takes the wrong one
finds out too late. So a dive anchors the most divided jobs, a few at a time, and solves again
before it sweeps. Most dives revise the best schedule, keeping its long jobs outside one stretch of
time. Each new schedule gives the best one those of its stretches that are better.
"""

import copy
import dataclasses
import itertools
import time
from functools import partial

import numpy as np

from eml.predictors.arrays import Floats
from eml.scheduling.bounds.ascent import Ascent
from eml.scheduling.bounds.pricing import Market
from eml.scheduling.bounds.relaxation import Blend, relax
from eml.scheduling.core.instance import Instance, Plan
from eml.scheduling.core.session import Session
from eml.scheduling.core.timing import timed
from eml.scheduling.identical.beam import Anchors, Beam

_FINE = 4  # times the cells of the ascent's grid, for the best bound
_ROUNDS = 8  # of adding arcs to the first relaxation, at most
_SETTLED = 3e-4  # of the relaxation's value: what further arcs could still gain
_WIDTHS = (30, 300)  # the second only if the first came close
_CLOSE = 0.2  # of the gap
_GENTLE = 0.3  # of an anchor's pull
_AFRESH = 4  # one dive in so many owes nothing to the best schedule
_PATIENCE = 0.025  # dives without gain, for each job; with few jobs, wide sweeps do more
_NO_TOLL = np.zeros(0)
_BATCHES = (0.004, 0.007, 0.012, 0.02)  # of the jobs, anchored at each step of a dive


def dive(session: Session, ascent: Ascent, until: float) -> None:
    """Dive on every thread while that pays. One of them first raises the bound on a finer grid."""
    assert session.plan is not None
    market = Market(session.instance, session.plan)
    price = market.carried_over(ascent.price, ascent.market)
    if (root := session.run([partial(_settled, session, market, price, until)])[0]) is None:
        return

    def work(seed: int) -> None:
        if seed == session.threads - 1 and session.plan is not None:
            fine = Market(session.instance, session.plan, _FINE if seed else _FINE / 2)
            halfway = (time.monotonic() + until) / 2
            if len(fine.grid) > len(market.grid):
                _settled(session, fine, fine.carried_over(root.price, market), halfway)
        Diver(session, market, root, seed).run(until)

    session.run([partial(work, seed) for seed in range(session.threads)])


def _settled(session: Session, market: Market, price: Floats, until: float) -> Blend | None:
    """Add arcs until the bound meets the relaxation. It is recomputed over every arc, so valid."""
    blend = Blend.empty(price)
    for _ in range(_ROUNDS):
        if not session.left or (solved := relax(market, blend, until)) is None:
            return None
        blend, bound = solved, market.evaluate(solved.price, _NO_TOLL)[0]
        session.raise_bound(bound * (1 - 1e-10))
        if bound >= (1 - _SETTLED) * (blend.share @ market.lateness[blend.job, blend.corner]):
            break
    return blend


class Diver:
    """One thread's dives."""

    def __init__(self, session: Session, market: Market, root: Blend, seed: int) -> None:
        self.session, self.market, self.root, self.seed = session, market, root, seed
        self.instance, self.rng = session.instance, np.random.default_rng([session.seed, seed])
        self.weight = float(self.instance.problem.jobs.weight.mean())

    def run(self, until: float) -> None:
        session, turn, gained = self.session, 0, 0
        if self.seed == 0:  # something to show, should no dive end in time
            self._sweep(self._loose(), self.root, _WIDTHS[:1], until)
        patience = _PATIENCE * self.instance.n_jobs
        while session.left and time.monotonic() < until and turn - gained < patience:
            before = session.cost
            if turn % _AFRESH:
                self._dive(self._kept(), _BATCHES[:3], until)
            else:
                self._dive(self._loose(), _BATCHES, until)
            turn += 1
            gained = turn if session.cost < before else gained

    def _loose(self) -> Anchors:
        return Anchors(*np.zeros((2, self.instance.n_jobs)))

    def _kept(self) -> Anchors:
        """The best schedule's long jobs, but for those in some stretch of time."""
        plan, duration = self.session.plan, self.instance.modes.duration
        assert plan is not None
        long = duration >= np.quantile(duration, self.rng.uniform(0.8, 0.95))
        centre = self.rng.choice(plan.start)
        away = np.maximum(plan.start - centre, centre - plan.end)
        kept = long & (away > np.quantile(away[long], self.rng.uniform(0.1, 0.5)))
        return Anchors(plan.start.astype(float), kept * self.weight)

    def _dive(self, anchors: Anchors, batches: tuple[float, ...], until: float) -> None:
        blend: Blend | None = self.root
        if anchors.pull.any():
            blend = relax(self._pulled(anchors), self.root, until)
        for batch in batches:
            if blend is None or not self.session.left:
                return
            self._anchor(anchors, blend, int(np.ceil(batch * self.instance.n_jobs)))
            blend = relax(self._pulled(anchors), blend, until)
        if blend is not None:
            self._sweep(anchors, blend, _WIDTHS, until)

    def _anchor(self, anchors: Anchors, blend: Blend, count: int) -> None:
        """Tie the most divided jobs to a start near their median."""
        start, n_jobs = self.market.start[blend.job, blend.corner], self.instance.n_jobs
        usual = blend.quantile(start, self.rng.uniform(0.35, 0.65, n_jobs))
        away = np.minimum(np.abs(start - usual[blend.job]), self.instance.modes.duration[blend.job])
        doubt = blend.mean(away) * self.rng.uniform(0.5, 1, n_jobs) * (anchors.pull == 0)
        tied = np.argsort(-doubt)[:count]
        anchors.start[tied], anchors.pull[tied] = usual[tied], self.weight

    def _pulled(self, anchors: Anchors) -> Market:
        market, tied = copy.copy(self.market), np.flatnonzero(anchors.pull)
        away = np.abs(market.start[tied] - anchors.start[tied, None])
        market.lateness = market.lateness.copy()
        market.lateness[tied] += anchors.pull[tied, None] * away
        return market

    def _sweep(self, anchors: Anchors, blend: Blend, widths: tuple[int, ...], until: float) -> None:
        """Pull every job toward its start in the relaxation, and the anchored ones harder."""
        start = blend.quantile(self.market.start[blend.job, blend.corner], 0.5)
        guide = Anchors(start, np.maximum(anchors.pull, _GENTLE * self.weight))
        tariff = self._pulled(guide).tariff((blend.price + self.root.price) / 2, _NO_TOLL)
        session = self.session
        for width in widths:
            aside = dataclasses.replace(session, plan=None, cost=np.inf, on_progress=lambda _: None)
            Beam(aside, tariff, guide).sweep(width, until)
            if aside.plan is None or session.plan is None:
                return
            session.offer(spliced(self.instance, (session.plan, aside.plan), until))
            if aside.cost - session.cost > _CLOSE * (session.cost - session.bound):
                return


def spliced(instance: Instance, plans: tuple[Plan, Plan], until: float) -> Plan:
    """The better of two plans, with each stretch of the other's order that improves it."""
    order, other = (plan.order(instance.rank) for plan in sorted(plans, key=instance.cost))
    # Cut wherever both orders have started the same jobs.
    reach = np.maximum.accumulate(np.argsort(order)[other])
    cuts = np.append(0, np.flatnonzero(reach == np.arange(len(order))) + 1)
    best = timed(instance, instance.modes, order)
    for low, high in itertools.pairwise(cuts.tolist()):
        if high - low > 1 and time.monotonic() < until:
            tried = np.concatenate([order[:low], other[low:high], order[high:]])
            if instance.cost(plan := timed(instance, instance.modes, tried)) < instance.cost(best):
                order, best = tried, plan
    return best
