"""Drive the annealer for plain problems."""

from typing import Any

import numpy as np

from eml.anytime import Budget, cooling
from eml.predictors.arrays import Floats, Ints
from eml.scheduling.core.decoding import floats, ints, links_of, menu_of
from eml.scheduling.core.instance import Instance, Plan
from eml.scheduling.core.kernels import plain
from eml.scheduling.core.kernels.compiled import PLAIN
from eml.scheduling.core.kernels.moves import DRAWS
from eml.scheduling.core.kernels.plain import Busy, PlainGuide, PlainShop, PlainSolution
from eml.scheduling.local import walks
from eml.scheduling.state import SearchState

_MOVES_A_PAIR = 100  # moves for each pair of jobs that a cooling from full heat needs
_LONG = 80  # jobs; a longer order is also annealed a window at a time
_TIE_BREAK = 1e-3  # the price of a job ending later, beside what a tick adds to the objective


def search(state: SearchState, budget: Budget) -> None:
    walks.run_walks(state, budget, PLAIN, PlainAnnealer)


class PlainAnnealer:
    def __init__(self, state: SearchState, instance: Instance) -> None:
        self.best, self.prices = state.best, state.prices
        instance, work = walks.by_price(state, instance)
        self.instance, modes, weight = instance, instance.modes, instance.targets.weight
        self.shop = PlainShop(
            release=ints(instance.release),
            reference=ints(instance.reference),
            weight=weight,
            links=links_of(instance),
            menu=menu_of(instance),
            first_machine=ints(instance.first_machine),
            group=ints(modes.group),
            duration=ints(modes.duration),
            demand=ints(modes.demand),
            spend=floats(modes.spend),
            penalty=floats(modes.penalty),
            capacity=ints(instance.capacity),
            budget=floats(instance.budget),
            makespan=instance.makespan,
        )
        lane = self.prices.time / instance.sizes
        if instance.makespan:
            self.guide = PlainGuide(work, lane, _TIE_BREAK / instance.n_jobs)
        else:
            self.guide = PlainGuide(0.0 * work, 0.0 * lane, _TIE_BREAK * float(weight.mean()))
        self.hot, self.cold = walks.temperatures(instance, self.best.plan)

    def walk(self, kernel: Any, budget: Budget, seed: int, start: float) -> None:
        instance, walk = (
            self.instance,
            PlainWalk(self, kernel, np.random.default_rng([budget.seed, seed])),
        )
        windowed = instance.n_jobs > _LONG and not instance.makespan and kernel is not plain.anneal
        pairs = instance.n_jobs * len(instance.modes.job)
        needed, most = _MOVES_A_PAIR * instance.n_jobs**2, walks.MOST_MOVES_A_PAIR * pairs
        for step in cooling(budget.share(0.5 if windowed else 1.0), most, start):
            walk.step(step.moves, step.temperature(self.hot, self.cold, needed))
            walks.sort_by_start(walk.current.order, walk.current.start)
            if walk.record <= self.best.bound:
                break
        while windowed and self.best.bound < walk.record < np.inf and budget.left:
            walk.rework_window()
        if walk.record < self.best.value:
            self.best.consider(walk.plan())


class PlainWalk:
    """One thread's solutions."""

    def __init__(self, annealer: PlainAnnealer, kernel: Any, rng: np.random.Generator) -> None:
        self.annealer, self.kernel, self.rng = annealer, kernel, rng
        instance, plan = annealer.instance, annealer.best.plan
        order, mode = plan.order(instance.rank), instance.locate(plan.modes)
        self.current, self.trial, self.best, self.spare = (
            PlainSolution(ints(order), ints(mode), *np.zeros((3, len(order)), np.int64))
            for _ in range(4)
        )
        self.busy = Busy(
            free_at=np.zeros(instance.first_machine[-1], np.int64),
            used=np.zeros(len(instance.capacity), np.int64),
            running=np.zeros(instance.n_jobs, np.int64),
        )
        self.record = np.inf

    def plan(self) -> Plan:
        best = self.best
        modes = self.annealer.instance.modes.take(best.mode)
        return Plan(modes, best.machine.copy(), best.start.copy(), best.end.copy())

    def step(self, moves: int, temperature: float) -> None:
        """Anneal the whole order."""
        self.record = self.kernel(
            self.annealer.shop,
            self.annealer.guide,
            self.busy,
            self.current,
            self.trial,
            self.best,
            0,
            len(self.current.order),
            self.record,
            temperature,
            self.rng.random((moves + 1, DRAWS)),
        )

    def rework_window(self) -> None:
        """Anneal a stretch of the best order alone, so that a move costs the same at any size."""
        annealer, current = self.annealer, self.current
        for source, target in zip(self.best, current, strict=True):
            target[:] = source
        walks.sort_by_start(current.order, current.start)
        self.step(0, 0.0)
        window = walks.random_window(self.rng, 0, len(current.order), annealer.hot, annealer.cold)
        earlier = current.order[: window.low]
        clock = current.start[earlier[-1]] if window.low else 0
        kept = walks.still_felt(earlier, current.machine, current.end, clock)
        order = np.concatenate([kept, current.order[window.low : window.stop]])
        guide = annealer.guide._replace(lane=self._price_of_delay(current.order[window.stop :]))
        trial, spare = (own._replace(order=order.copy()) for own in (self.trial, self.spare))
        for temperature in window.temperatures:
            self.kernel(
                annealer.shop,
                guide,
                self.busy,
                current._replace(order=order),
                trial,
                spare,
                len(kept),
                len(kept) + window.high - window.low,
                -np.inf,
                temperature,
                self.rng.random((window.moves, DRAWS)),
            )
        current.order[window.low : window.stop] = order[len(kept) :]
        self.record = np.nextafter(self.record, np.inf)  # a tie is a fresh start too
        self.step(0, 0.0)

    def _price_of_delay(self, later: Ints) -> Floats:
        """A delay passes on to the later jobs, up to the first that does not have to wait."""
        instance, shop, current = self.annealer.instance, self.annealer.shop, self.current
        queue = later[: np.append(current.start[later] <= shop.release[later], True).argmax()]
        weight = shop.weight[queue] * (current.end[queue] > shop.reference[queue])
        if len(instance.capacity):
            return weight.sum() * self.annealer.prices.time / instance.sizes
        group = shop.group[current.mode[queue]]
        return np.bincount(group, weight, len(instance.groups)) / instance.sizes
