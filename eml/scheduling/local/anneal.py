"""Drive the annealing kernel: cool over a span of seconds, in short calls that can be stopped."""

import time

import numpy as np

from eml.predictors.arrays import Floats, Ints
from eml.scheduling.bounds.work import Prices
from eml.scheduling.core import kernels
from eml.scheduling.core.instance import Instance, Plan
from eml.scheduling.core.kernels import Guide, Solution
from eml.scheduling.core.session import Session
from eml.scheduling.core.shop import empty_floor, sampled_surface, shop_of, solution_of
from eml.scheduling.core.timing import timed
from eml.scheduling.local.compiled import Annealer

_CALL_SECONDS = 0.01
_WINDOW = 20  # jobs, typically
_LONG = 80  # jobs; a longer order is also annealed a window at a time
_MOVES_A_PAIR = 100  # moves for each pair of jobs that a cooling from full heat needs


class LocalSearch:
    """Annealing over the order of jobs and their modes. Several threads may `run` at once."""

    def __init__(self, instance: Instance, prices: Prices, plan: Plan) -> None:
        work = prices.of_modes(instance)
        by_price = np.lexsort((instance.modes.duration, work, instance.modes.job))
        self.instance, self.prices = instance.with_modes(instance.modes.take(by_price)), prices
        self.shop = shop_of(self.instance)
        self.surface = sampled_surface(self.instance, plan)
        self.guide = _guide(instance, prices, work[by_price])
        self.hot, self.cold = _temperatures(instance, plan, instance.least(work))

    def run(self, session: Session, annealer: Annealer, seconds: float, seed: int) -> None:
        """Start from the session's best plan, and offer the session the best one found."""
        instance, until = self.instance, time.monotonic() + seconds
        walk = Walk(self, session, annealer, np.random.default_rng([session.seed, seed]))
        long = instance.n_jobs > _LONG and not (instance.makespan or instance.problem.derived)
        windowed = long and annealer is not kernels.anneal
        walk.cool(seconds * (0.5 if windowed else 1.0))
        while windowed and walk.record < np.inf and session.left and time.monotonic() < until:
            walk.rework_window()
        if walk.record < session.cost or (walk.record < np.inf and instance.problem.derived):
            session.offer(timed(instance, instance.modes.take(walk.best.mode), walk.best.order))


class Walk:
    """One thread's solutions."""

    def __init__(
        self, search: LocalSearch, session: Session, annealer: Annealer, rng: np.random.Generator
    ) -> None:
        assert session.plan is not None
        self.search, self.session, self.annealer, self.rng = search, session, annealer, rng
        instance = self.instance = search.instance
        began = session.plan.order(instance.rank), instance.locate(session.plan.modes)
        self.current, self.trial, self.best, self.spare = (solution_of(*began) for _ in range(4))
        self.floor, self.record = empty_floor(instance), np.inf

    def step(self, moves: int, temperature: float) -> None:
        """Anneal the whole order. The first move changes nothing, and only scores it."""
        search, draws = self.search, self.rng.random((moves, kernels.DRAWS))
        self.record = self.annealer(
            *(search.shop, search.surface, search.guide, self.floor),
            *(self.current, self.trial, self.best, 0, self.instance.n_jobs),
            *(self.record, float(temperature), draws),
        )

    def cool(self, seconds: float) -> None:
        hot, cold, session = self.search.hot, self.search.cold, self.session
        moves, start = 1, time.monotonic()
        while (progress := (time.monotonic() - start) / seconds) < 1 and session.left:
            # Stay cooler when there are too few moves to mend what heat would break.
            enough = moves / _CALL_SECONDS * seconds / (_MOVES_A_PAIR * self.instance.n_jobs**2)
            called = time.thread_time()
            self.step(moves, min(enough, 1.0) * hot * (cold / hot) ** progress)
            if self.record <= session.bound and self.instance.tabulated:
                break
            pace = _CALL_SECONDS / max(time.thread_time() - called, 1e-6)
            moves = max(4, int(moves * min(pace, 8)))
            _sort_by_start(self.current)

    def rework_window(self) -> None:
        """Anneal a stretch of the best order alone, so that a move costs the same at any size.

        A few jobs after the stretch are timed too, and a price stands in for the rest.
        """
        search, current, n_jobs = self.search, self.current, self.instance.n_jobs
        for source, target in zip(self.best, current, strict=True):
            target[:] = source
        _sort_by_start(current)
        self.step(1, 0.0)
        width = int(self.rng.integers(_WINDOW // 2, 2 * _WINDOW))
        low = int(np.clip(self.rng.integers(-width // 2, n_jobs - width // 2), 0, n_jobs - width))
        stop = min(low + width + width // 2, n_jobs)
        kept = self._still_felt(current.order[:low])
        order = np.concatenate([kept, current.order[low:stop]])
        guide = search.guide._replace(lane=self._price_of_delay(current.order[stop:]))
        stretch = current._replace(order=order)
        others = (solution._replace(order=order.copy()) for solution in (self.trial, self.spare))
        arrays = search.shop, search.surface, guide, self.floor, stretch, *others
        heat = 4 ** self.rng.uniform(-1.2, 0.7)  # which suits a stretch depends on its queue
        for temperature in np.geomspace(heat * search.hot / 2, search.cold / 2, 5).tolist():
            draws = self.rng.random((2 * width**2, kernels.DRAWS))
            self.annealer(*arrays, len(kept), len(kept) + width, -np.inf, temperature, draws)
        current.order[low:stop] = order[len(kept) :]
        self.record = np.nextafter(self.record, np.inf)  # a tie is a fresh start too
        self.step(1, 0.0)

    def _still_felt(self, earlier: Ints) -> Ints:
        """Of the jobs before a window, those that hold a resource or were last on a machine."""
        if not len(earlier):
            return earlier
        felt = self.current.end[earlier] >= self.current.start[earlier[-1]]
        from_last = np.unique(self.current.machine[earlier[::-1]], return_index=True)[1]
        felt[len(earlier) - 1 - from_last] = True
        return earlier[felt]

    def _price_of_delay(self, later: Ints) -> Floats:
        """A delay passes on to the later jobs, up to the first that does not have to wait."""
        instance, shop, current = self.instance, self.search.shop, self.current
        queue = later[: np.append(current.start[later] <= shop.release[later], True).argmax()]
        weight = shop.weight[queue] * (current.end[queue] > shop.reference[queue])
        if len(instance.capacity):
            return weight.sum() * self.search.prices.time / instance.sizes
        group = shop.group[current.mode[queue]]
        return np.bincount(group, weight, len(instance.groups)) / instance.sizes


def _sort_by_start(solution: Solution) -> None:
    """Jobs on different machines drift apart in the list; moves work best on neighbours."""
    solution.order[:] = solution.order[np.argsort(solution.start[solution.order], kind="stable")]


def _guide(instance: Instance, prices: Prices, work: Floats) -> Guide:
    if instance.makespan:
        return Guide(work, prices.time / instance.sizes, 1e-3 / instance.n_jobs)
    earliness = 1e-3 * instance.problem.jobs.weight.mean()
    return Guide(0.0 * work, 0.0 * prices.time, float(earliness))


def _temperatures(instance: Instance, plan: Plan, work: Floats) -> tuple[float, float]:
    """The first and last temperature, from what one typical job adds to the objective."""
    if instance.makespan:
        scale = max(work.mean(), plan.end.max() / instance.n_jobs / 2, 1.0)
        return 0.15 * scale, 0.02 * scale
    scale = max(np.median(plan.modes.duration), 1.0) * instance.problem.jobs.weight.mean()
    return 0.6 * scale, 0.02 * scale
