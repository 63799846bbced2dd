"""Drive the annealer for any rules and any objective."""

from typing import Any

import numpy as np

from eml.anytime import Budget, cooling
from eml.predictors.arrays import Ints
from eml.scheduling.core.decoding import Decoder, kernels_for, solution_of
from eml.scheduling.core.instance import Instance
from eml.scheduling.core.kernels import annealer as kernels
from eml.scheduling.core.kernels.annealer import BEST_COST, BEST_EXCESS, LATEST_EXCESS, Goal, Scope
from eml.scheduling.core.kernels.moves import DRAWS
from eml.scheduling.core.kernels.records import Guide, ListedPlan
from eml.scheduling.core.timing import running_first
from eml.scheduling.local import inserting, walks
from eml.scheduling.local.guides import guide_of, worth_of_time
from eml.scheduling.state import SearchState

_LONG = 120  # jobs; a longer order is also annealed a window at a time, and the more so the longer
_INTERPRETED_WINDOW = 8  # jobs
_MOST_WINDOWED = 3000  # jobs; compiling takes most of a default run, so even slow windows pay
_TURNS_A_WINDOW = 2  # jobs in a window for each that runs at a time, at least
_ON_LANES = (
    0.7  # of the price of a window's delay is put on the machines, the rest on its last jobs
)
_MOVES_A_PAIR = 10  # moves for each pair of jobs that a cooling from full heat needs
_WIDEST_WINDOW = 100  # jobs, typically
_PLACED_A_QUESTION = 2000  # jobs, at least, between calls of a model that is not compiled
_CHOOSING = 0.35  # of the moves let the moved job take its best mode
_DRAGGING = 0.25  # of the moves take a job's order or its batch along
_WAITING, _RARELY_WAITING = 0.2, 0.04  # of the moves hold jobs back: for earliness, or else
_WAITING_MAY_PAY = {"start", "beside"}
# Breaking a rule is priced ever higher while the walk breaks one, and ever lower while it does not.
_DEARER, _CHEAPER, _LEAST_OVERRUN, _MOST_OVERRUN = 1.4, 1.15, 0.3, 1e4


def search(state: SearchState, budget: Budget) -> None:
    own = kernels_for(state.instance)
    if own.is_compiling and state.instance.n_jobs > walks.MOST_INTERPRETED:
        inserting.compete(state, budget)  # interpreted, it gains far more in a second
    walks.run_walks(state, budget, own, GeneralAnnealer, _MOST_WINDOWED)


class GeneralAnnealer:
    def __init__(self, state: SearchState, instance: Instance) -> None:
        instance, work = walks.by_price(state, instance)
        self.best, self.instance, self.decoder = state.best, instance, Decoder(instance)
        self.hot, self.cold = walks.temperatures(instance, self.best.plan)
        self.guide = guide_of(state, instance, work, self.hot)
        if not instance.is_regular:  # gaps are then left on purpose, and are not to be filled
            self.decoder.shop = self.decoder.shop._replace(reach=1)
        self.worth = worth_of_time(instance, work, self.hot)
        self.lanes = len(self.decoder.shop.plant.calendar) * (not self.decoder.shop.plant.shared)
        rules, plan = instance.rules, self.best.plan
        at_once = (plan.end - plan.start).sum() / (plan.end.max() + 1)
        self.window = int(np.clip(_TURNS_A_WINDOW * at_once, walks.WINDOW, _WIDEST_WINDOW))
        waiting = _RARELY_WAITING * bool(rules & _WAITING_MAY_PAY)
        self.scope = self.decoder.whole_scope()._replace(
            choosing=_CHOOSING * ("modes" in rules and "machine_total" not in rules),
            dragging=_DRAGGING * bool(rules & {"after", "setup"}),
            waiting=waiting if instance.is_regular else _WAITING,
        )

    def walk(self, kernel: Any, budget: Budget, seed: int, start: float) -> None:
        n_jobs, walk = (
            self.instance.n_jobs,
            GeneralWalk(self, kernel, np.random.default_rng([budget.seed, seed])),
        )
        whole = n_jobs <= walks.MOST_INTERPRETED if walk.is_interpreted else min(_LONG / n_jobs, 1)
        whole = 1.0 if "machine_total" in self.instance.rules else float(whole)
        most = walks.MOST_MOVES_A_PAIR * n_jobs * len(self.instance.modes.job)
        for step in cooling(budget.share(whole), most, start):
            walk.cool(step.moves, step.temperature(self.hot, self.cold, _MOVES_A_PAIR * n_jobs**2))
        while whole < 1 and budget.left:
            walk.rework_window(budget)
        walk.offer(at_last=True)


class GeneralWalk:
    """One thread's solutions."""

    def __init__(self, annealer: GeneralAnnealer, kernel: Any, rng: np.random.Generator) -> None:
        self.annealer, self.kernel, self.rng = annealer, kernel, rng
        self.is_interpreted = kernel is kernels.anneal
        self.decoder, instance, plan = annealer.decoder, annealer.instance, annealer.best.plan
        order, mode = (
            running_first(instance, plan.order(instance.rank)),
            instance.locate(plan.modes),
        )
        # A job that starts as no other ends may have been held back on purpose.
        wait = plan.start * (not instance.is_regular) * ~np.isin(plan.start, plan.end)
        self.current, self.trial, self.best, self.spare = (
            solution_of(order, mode, wait) for _ in range(4)
        )
        self.occupancy, self.scores = self.decoder.new_state()
        self.running, self.overrun = int(instance.problem.jobs.running.sum()), 1.0
        self.step(0, 0.0)

    def step(self, moves: int, temperature: float) -> None:
        """Anneal the whole order. Running jobs stay at its head."""
        scope = self.annealer.scope._replace(
            first_moved=min(self.running, len(self.best.order) - 1)
        )
        solutions = self.current, self.trial, self.best
        self._anneal(self.decoder.goal, self.annealer.guide, scope, solutions, moves, temperature)
        self.offer()

    def cool(self, moves: int, temperature: float) -> None:
        records, model = self.scores.records, self.decoder.shop.model
        if len(model.quantity) and not model.evaluates:  # asking costs as much for one as for many
            moves = max(moves, _PLACED_A_QUESTION // len(self.best.order))
        # Until a valid plan is found, it is the rules' price that is annealed.
        self.step(moves, temperature * (max(self.overrun, 1.0) if records[BEST_EXCESS] else 1.0))
        change = _DEARER if records[LATEST_EXCESS] else 1 / _CHEAPER
        self.overrun = min(max(self.overrun * change, _LEAST_OVERRUN), _MOST_OVERRUN)
        self._sort()

    def offer(self, at_last: bool = False) -> None:
        excess, cost = self.scores.records[[BEST_EXCESS, BEST_COST]]
        best = self.annealer.best
        if (excess == 0 and cost < best.value) or (at_last and 0 < excess < np.inf):
            best.consider(self.decoder.plan_of(self.best))

    def rework_window(self, budget: Budget) -> None:
        """Anneal a stretch of the best order alone, so that a move costs the same at any size."""
        annealer, current, records = self.annealer, self.current, self.scores.records
        for source, target in zip(self.best, current, strict=True):
            target[:] = source
        self._sort()
        first = min(self.running, len(current.order) - 1)
        width = _INTERPRETED_WINDOW if self.is_interpreted else annealer.window
        window = walks.random_window(
            self.rng, first, len(current.order), annealer.hot, annealer.cold, width
        )
        jobs = current.order[window.low : window.stop]
        clock = int(current.start[jobs].min())
        kept = walks.still_felt(current.order[: window.low], current.machine, current.end, clock)
        order = np.concatenate([kept, jobs])
        low, high = len(kept), len(kept) + window.high - window.low
        scope = annealer.scope._replace(low=low, first_moved=low, high=high, clock=clock)
        goal, guide = self._goal_of(order), self._guide_of(window)
        trial, spare = (own._replace(order=order.copy()) for own in (self.trial, self.spare))
        standing, self.overrun = records.copy(), _MOST_OVERRUN if not records[BEST_EXCESS] else 1.0
        records[BEST_EXCESS] = -np.inf  # no part of an order is a record
        solutions = current._replace(order=order), trial, spare
        for step in cooling(budget, window.moves):
            temperature = step.between(window.temperatures[0], window.temperatures[-1])
            self._anneal(goal, guide, scope, solutions, step.moves, temperature)
        jobs[:], records[:] = order[low:], standing
        records[BEST_COST] = np.nextafter(records[BEST_COST], np.inf)  # a tie is a fresh start too
        self.step(0, 0.0)

    def _anneal(
        self,
        goal: Goal,
        guide: Guide,
        scope: Scope,
        solutions: tuple[ListedPlan, ListedPlan, ListedPlan],
        moves: int,
        temperature: float,
    ) -> None:
        guide = guide._replace(overrun=guide.overrun * self.overrun)
        arrays = self.decoder.shop, goal, guide, scope, self.occupancy, self.scores, *solutions
        while True:
            given = *arrays, temperature, self.rng.random((moves + 1, DRAWS))
            self.kernel(*(map(self.decoder.interpretable, given) if self.is_interpreted else given))
            # The first decoding must be exact, whatever questions the moves leave.
            if not self.decoder.contexts.answer(self.occupancy.memo):
                return
            moves = 0

    def _sort(self) -> None:
        walks.sort_by_start(self.current.order[self.running :], self.current.start)

    def _goal_of(self, jobs: Ints) -> Goal:
        """The goal for these jobs alone, while the others spend as they do now."""
        goal, current = self.decoder.goal, self.current
        spent = goal.rate[current.mode] * current.work[:, None] + goal.amount[current.mode]
        budget = goal.budget - spent.sum(axis=0) + spent[jobs].sum(axis=0)
        return goal._replace(budget=budget, most=np.full(len(goal.most), np.inf))

    def _guide_of(self, window: walks.Stretch) -> Guide:
        """A delay of the last jobs passes on to later ones, up to one that need not wait."""
        annealer, current = self.annealer, self.current
        instance, guide = annealer.instance, annealer.guide
        later, last = current.order[window.stop :], current.order[window.high : window.stop]
        queue = later[: np.append(current.start[later] <= instance.release[later], True).argmax()]
        end = current.end[queue]
        stake = (instance.end_cost(queue, end + 1) - instance.end_cost(queue, end)).sum()
        stake = max(stake, annealer.worth[later].mean()) if len(later) else 0.0
        urgency, on_lanes = guide.urgency.copy(), _ON_LANES * bool(annealer.lanes)
        urgency[last] += (1 - on_lanes) * stake / max(len(last), 1)
        lane = np.full(annealer.lanes, on_lanes * stake / max(annealer.lanes, 1))
        return guide._replace(urgency=urgency, lane=lane)
