"""Drive the annealing kernel: cool over a span of seconds, in short calls that can be stopped."""

import time

import numpy as np

from eml.predictors.arrays import Floats
from eml.scheduling import kernels
from eml.scheduling.bounds import Prices
from eml.scheduling.compiled import Annealer
from eml.scheduling.instance import Instance, Plan
from eml.scheduling.kernels import Guide, Solution
from eml.scheduling.session import Session
from eml.scheduling.shop import empty_floor, sampled_surface, shop_of, solution_of, timed

_CALL_SECONDS = 0.01
_MOVES_A_PAIR = 100  # moves for each pair of jobs that a cooling from full heat needs


class LocalSearch:
    """Annealing over the order of jobs and their modes. Several threads may `run` at once."""

    def __init__(self, instance: Instance, prices: Prices, plan: Plan) -> None:
        work = prices.of_modes(instance, instance.shares)
        by_price = np.lexsort((instance.modes.duration, work, instance.modes.job))
        self.instance = instance.with_modes(instance.modes.take(by_price))
        self.shop = shop_of(self.instance)
        self.surface = sampled_surface(self.instance, plan)
        self.guide = _guide(instance, prices, work[by_price])
        self.hot, self.cold = _temperatures(instance, plan, instance.least(work))

    def run(self, session: Session, annealer: Annealer, seconds: float, seed: int) -> None:
        """Cool once, from the session's best plan, and offer the session the best one found."""
        assert session.plan is not None
        instance, rng = self.instance, np.random.default_rng([session.seed, seed])
        began = session.plan.order(instance.rank), instance.locate(session.plan.modes)
        current, trial, best = (solution_of(*began) for _ in range(3))
        arrays = self.shop, self.surface, self.guide, empty_floor(instance), current, trial, best
        record, moves, start = np.inf, 2, time.monotonic()
        hot = self.cold
        while (progress := (time.monotonic() - start) / seconds) < 1 and session.left:
            draws, called = rng.random((moves, kernels.DRAWS)), time.thread_time()
            temperature = float(hot * (self.cold / hot) ** progress) * self._chill(moves, seconds)
            record = annealer(*arrays, record, temperature, draws)
            if record <= session.bound and instance.tabulated:
                break
            pace = _CALL_SECONDS / max(time.thread_time() - called, 1e-6)
            moves, hot = max(8, int(moves * min(pace, 8))), self.hot
            self._sort_by_start(current)
        if record < session.cost or (record < np.inf and instance.problem.derived):
            session.offer(timed(instance, instance.modes.take(best.mode), best.order))

    def _chill(self, moves: int, seconds: float) -> float:
        """Stay cooler when there are too few moves to mend what heat would break."""
        expected = moves / _CALL_SECONDS * seconds
        return min(1.0, expected / (_MOVES_A_PAIR * self.instance.n_jobs**2))

    def _sort_by_start(self, solution: Solution) -> None:
        """Jobs on different machines drift apart in the list; moves work best on neighbours."""
        solution.order[:] = solution.order[
            np.argsort(solution.start[solution.order], kind="stable")
        ]


def _guide(instance: Instance, prices: Prices, work: Floats) -> Guide:
    units = np.concatenate([instance.capacity, np.diff(instance.first_machine)])
    if instance.makespan:
        return Guide(work, prices.time / units, 1e-3 / instance.n_jobs)
    earliness = 1e-3 * instance.problem.jobs.weight.mean()
    return Guide(0.0 * work, 0.0 * units, float(earliness))


def _temperatures(instance: Instance, plan: Plan, work: Floats) -> tuple[float, float]:
    """The first and last temperature, from what one typical job adds to the objective."""
    if instance.makespan:
        scale = max(work.mean(), plan.end.max() / instance.n_jobs / 2, 1.0)
        return 0.15 * scale, 0.02 * scale
    scale = max(np.median(plan.modes.duration), 1.0) * instance.problem.jobs.weight.mean()
    return 0.6 * scale, 0.02 * scale
