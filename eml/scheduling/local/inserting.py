"""First plans under any rules: the decoder takes the jobs in turn, and each picks its machine."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from eml.anytime import Budget
from eml.predictors.arrays import Bools, Ints
from eml.scheduling.core.decoding import Decoder, solution_of
from eml.scheduling.core.instance import Modes, Plan
from eml.scheduling.core.timing import running_first
from eml.scheduling.local.construct import ruled_orders
from eml.scheduling.local.guides import guide_of
from eml.scheduling.objectives import NEVER
from eml.scheduling.state import SearchState

_FIRST_LOOKAHEAD, _LONGEST_LOOKAHEAD = 12, 330  # jobs
_FAIRNESS = (0.05, 0.3, 0.01, 1.0)
_AVERSIONS = (3.0, 10.0, 1e4)
_PATIENCE = 30  # repairs that bring a valid plan no nearer
_INTERPRETED_SLOTS = 10_000  # modes that the jobs may try in all, until the decoder is compiled


class Recipe(NamedTuple):
    """How a plan is built. Each job takes the best of its `allowed` modes at its turn.

    With a lookahead, a job can go ahead of its turn. At a `fairness` of 1 it must gain as much time
    by that as the jobs that it passes usually take.
    """

    order: Ints
    allowed: Bools
    wait: Ints | None = None
    aversion: float = 1.0  # to time lost to changeovers and neighbours
    lookahead: int = 1
    fairness: float = 0.0


def search(state: SearchState, budget: Budget) -> None:
    """By priority rules; then the best of those lists again, with ever more jobs competing."""
    best, inserter = state.best, _inserter(state)
    best.consider_each(_ruled_plans(state), budget.share(0.4))
    if state.instance.rules & {"setup", "previous"} and budget.left:
        best.consider_each(
            map(inserter.plan, _averse(state, inserter.likeliest)), budget.share(0.5)
        )
    compete(state, budget)


def compete(state: SearchState, budget: Budget) -> None:
    """Go on with the lists in which ever more jobs compete, while the next fits in the time."""
    if (inserter := _inserter(state)).seconds:
        contest = state.kept(Contest, lambda: Contest(inserter))
        while contest.seconds < budget.left:
            state.best.consider(contest.next_plan())
            state.best.report()


def _averse(state: SearchState, recipe: Recipe) -> Iterator[Recipe]:
    """Jobs that wait longer for a machine that suits them; and each family in one run."""
    yield from (recipe._replace(aversion=aversion) for aversion in _AVERSIONS)
    if (setup := state.instance.problem.setup) is not None:
        order = recipe.order[np.argsort(setup.family[recipe.order], kind="stable")]
        for aversion in (1.0, _AVERSIONS[-1]):
            yield recipe._replace(order=state.instance.in_turn(order), aversion=aversion)


def repair(state: SearchState, budget: Budget) -> None:
    """Until a plan is valid: move each late job up the list, with all that it waits for."""
    instance, best, inserter = state.instance, state.best, _inserter(state)
    if not best.has_attempt:
        return
    plan, key, stalled = best.plan, best.plan.start.astype(float), 0
    while best.point is None and budget.left and stalled < _PATIENCE:
        late = np.maximum(plan.end - instance.deadline, 0)
        if not late.any():
            return
        ahead = instance.along_chains(late + (late > 0) * plan.modes.duration // 2, back=True)
        key = np.maximum(key - ahead * inserter.rng.uniform(1.0, 2.0), state.relaxed.heads)
        allowed = _alike(state.merged.modes, state.merged.modes.take(instance.locate(plan.modes)))
        allowed |= inserter.likeliest.allowed | (ahead > 0)[instance.modes.job]
        order, before = instance.in_turn(np.argsort(key, kind="stable")), best.nearest
        best.consider(plan := inserter.plan(Recipe(order, allowed)))
        stalled = stalled + 1 if best.nearest is before else 0
        best.report()


def from_earlier_plan(state: SearchState, budget: Budget) -> None:
    """The earlier plan as it was, as far as it holds; then with its gaps closed."""
    instance, hint, inserter = state.instance, state.instance.problem.hint, _inserter(state)
    assert hint is not None
    modes, job = instance.modes, instance.modes.job
    strays = ((hint.mode[job] >= 0) & (modes.entry != hint.mode[job])).astype(float)
    if instance.groups:
        group = (
            np.searchsorted(instance.first_machine, inserter.decoder.shop.tasks.preferred, "right")
            - 1
        )
        strays += (hint.machine[job] >= 0) & (modes.group != group[job])
    apart = np.abs(modes.setting - hint.setting[job]) * (hint.setting[job] >= 0)
    strays += 1 - 1 / (1 + apart.sum(axis=1))
    allowed, known = strays == instance.least(strays)[job], ~np.isnan(hint.start)
    start = instance.moments(np.where(known, hint.start, instance.problem.jobs.release))

    def plans() -> Iterator[Plan]:
        # New jobs fill what room is left, or else go in by their releases.
        orders = [np.lexsort((start, ~known)), np.argsort(start, kind="stable")]
        for order in orders[: 1 if known.all() else 2]:
            for wait in (start, None):
                yield inserter.plan(Recipe(instance.in_turn(order), allowed, wait))

    state.best.consider_each(plans(), budget)


def _ruled_plans(state: SearchState) -> Iterator[Plan]:
    instance, inserter, last = state.instance, _inserter(state), None
    waits = [None] if instance.is_regular else [_just_in_time(state), None]
    for picked, order in ruled_orders(state):
        alike = _alike(state.merged.modes, picked)
        # With the first rule's orders, the jobs are also left free to take any mode.
        last = last or picked
        masks = [np.ones(len(alike), bool)] * (picked is last and not alike.all()) + [alike]
        for allowed in masks:
            for wait in waits:
                yield inserter.plan(Recipe(order, allowed, wait))


def _alike(modes: Modes, picked: Modes) -> Bools:
    """The modes that differ from each job's picked one only in which of like machines they use."""
    same = (modes.entry == picked.entry[modes.job]) & (modes.group == picked.group[modes.job])
    return same & (modes.setting == picked.setting[modes.job]).all(axis=1)


def _just_in_time(state: SearchState) -> Ints:
    instance = state.coarse
    duration, due = instance.least(instance.modes.duration), instance.targets.due_up
    end = instance.latest_ends(np.minimum(due, instance.deadline), duration)
    return np.where(instance.latest_ends(due, duration) < NEVER // 2, end - duration, 0)


def _inserter(state: SearchState) -> "Inserter":
    return state.kept(Inserter, lambda: Inserter(state))


class Inserter:
    def __init__(self, state: SearchState) -> None:
        instance = self.instance = state.instance
        self.decoder, change = Decoder(instance), float(instance.least(instance.mode_cost).mean())
        self.guide = guide_of(state, instance, state.prices.of_modes(state.merged), change or 1.0)
        self.rng, self._least = np.random.default_rng(0), (np.inf, np.inf)
        # Of the best recipe so far: itself, the seconds for each job of a lookahead, ticks a job.
        self.likeliest: Recipe
        self.seconds = self.pace = 0.0

    def plan(self, recipe: Recipe) -> Plan:
        instance, outlay = self.instance, np.where(recipe.allowed, self.guide.outlay, np.inf)
        slots = int(recipe.allowed.sum())
        if slots > _INTERPRETED_SLOTS and self.decoder.kernel_for(slots) is None:
            outlay[~self._few_of(outlay)] = np.inf
        running, began = instance.problem.jobs.running, time.monotonic()
        order = running_first(instance, recipe.order)
        wait = None if recipe.wait is None else recipe.wait * ~running
        guide = self.guide._replace(
            outlay=outlay,
            aversion=recipe.aversion,
            lookahead=recipe.lookahead,
            turn=np.where(running, -1e30, recipe.fairness * self.pace * np.argsort(order)),
        )
        plan = self.decoder.decoded(solution_of(order, instance.cheapest(outlay), wait), guide)
        if recipe.lookahead == 1 and (score := self.score(plan)) < self._least:
            self._least, self.likeliest = score, recipe
            self.seconds, self.pace = (time.monotonic() - began) / 3, plan.end.max() / len(order)
        return plan

    def score(self, plan: Plan) -> tuple[float, float]:
        return self.instance.excess(plan), self.instance.cost(plan)

    def _few_of(self, outlay: np.ndarray) -> Bools:
        """Each job's cheapest few modes, with ties broken at random."""
        job, first = self.instance.modes.job, self.instance.first_mode
        place = np.argsort(np.lexsort((self.rng.random(len(job)), outlay, job))) - first[job]
        return place < max(_INTERPRETED_SLOTS // self.instance.n_jobs, 2)


class Contest:
    """Each lookahead is thrice the last, and tries the two values of fairness that did best."""

    def __init__(self, inserter: Inserter) -> None:
        self.inserter, self.recipe = inserter, inserter.likeliest
        self._begin(_FIRST_LOOKAHEAD, list(_FAIRNESS))

    def _begin(self, lookahead: int, fairness: list[float]) -> None:
        self.recipe, self.untried = self.recipe._replace(lookahead=lookahead), fairness
        self.scores: dict[float, tuple[float, float]] = {}
        is_over = lookahead >= 2 * min(len(self.recipe.order), _LONGEST_LOOKAHEAD)
        self.seconds = np.inf if is_over else self.inserter.seconds * lookahead  # of the next plan

    def next_plan(self) -> Plan:
        began, fairness = time.monotonic(), self.untried.pop(0)
        plan = self.inserter.plan(self.recipe._replace(fairness=fairness))
        self.scores[fairness], self.seconds = self.inserter.score(plan), time.monotonic() - began
        if not self.untried:
            best_first = sorted(self.scores, key=self.scores.__getitem__)
            self._begin(3 * self.recipe.lookahead, best_first[:2])
        return plan
