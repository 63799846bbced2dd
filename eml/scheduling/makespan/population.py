"""Short walks from blends of good schedules, on every thread.

Good schedules resemble each other, so a blend of two is a promising start. Members are held apart
by a distance that shrinks with the time left, so the search is wide at first and narrow at the end.
"""

import threading
import time
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple, Protocol

import numpy as np

from eml.anytime import Budget, Kernels, run_all
from eml.predictors.arrays import Floats, Ints
from eml.scheduling.core.instance import Plan
from eml.scheduling.core.rulesets import PLAIN
from eml.scheduling.local import annealing, plain
from eml.scheduling.makespan.records import Record, no_record
from eml.scheduling.objectives import NEVER
from eml.scheduling.state import SearchState

_WALKS_A_MEMBER = 10  # the time that there is sets the size of the population
_MOST_MEMBERS = 30
_FEWEST_WALKS = 10  # with time for fewer, each goes on from the best plan
_MOST_WALKS = 600  # with time for more, walks are made longer
_APART = 0.3  # the least distance between members at first, as a share of the usual one
_NOISE = 0.15  # of the makespan: how far jobs are displaced to make a new member
_SPLICES = 0.5  # of the blends
_COMPILING_SECONDS = 6.0
_CALL_SECONDS = 0.01  # of a kernel, which cannot be stopped


class Member(NamedTuple):
    makespan: int
    mode: Ints
    end: Ints


class Walker(Protocol):
    """One thread's local search."""

    def begin(self, order: Ints, mode: Ints) -> None: ...

    def advance(self, record: Record, moves: int, progress: float) -> None: ...


class Landscape(Protocol):
    """A problem as one kind of walker sees it."""

    moves_a_walk: int

    def walker(self, kernels: SimpleNamespace, seed: int) -> Walker: ...

    def modes_in(self, plan: Plan) -> Ints: ...

    def plan_of(self, member: Member) -> Plan: ...


def evolve(
    state: SearchState, budget: Budget, kernels: Kernels, make: Callable[[SearchState], Landscape]
) -> None:
    """A first run that is too short to wait for the compiler anneals instead."""
    best = state.best
    kernels.start_loading()
    population = state.kept(make, lambda: Population(state, make(state)))
    kernels.ready(budget, best.report)
    if kernels.is_compiling and best.budget.elapsed + best.budget.left < _COMPILING_SECONDS:
        (plain if state.instance.rules <= PLAIN else annealing).search(state, budget)
    elif (compiled := kernels.wait(budget, best.report)) and budget.left:
        population.begin_turn(budget)
        seeds = [next(state.seeds) for _ in range(budget.threads)]
        tasks = [partial(population.breed, compiled, budget, seed) for seed in seeds]
        run_all(tasks, budget, poll=best.report)


class Population:
    def __init__(self, state: SearchState, landscape: Landscape) -> None:
        self.best, self.instance, self.landscape = state.best, state.instance, landscape
        self.members: list[Member] = []
        self.lock = threading.Lock()
        self.speed = 100.0  # moves a second on one thread, as last measured
        self.seconds = self.spread = 0.0
        self.from_incumbent = False

    def begin_turn(self, budget: Budget) -> None:
        self.seconds = budget.left
        self.from_incumbent = all(self.best.value < member.makespan for member in self.members)

    def breed(self, kernels: SimpleNamespace, budget: Budget, seed: int) -> None:
        rng = np.random.default_rng([budget.seed, seed])
        walker = self.landscape.walker(kernels, int(rng.integers(NEVER)))
        while budget.left:
            with self.lock:
                self.from_incumbent |= self._walks_in(budget) < _FEWEST_WALKS
                end, mode = self._start(rng, self._size(budget))
            walker.begin(self.instance.in_turn(np.argsort(end, kind="stable")), mode)
            if (member := self._walk(walker, budget)).makespan < NEVER:
                if member.makespan < self.best.value:
                    self.best.consider(self.landscape.plan_of(member))
                with self.lock:
                    self._admit(member, self._size(budget), budget.left / self.seconds)

    def _walks_in(self, budget: Budget) -> float:
        return self.speed * self.seconds * budget.threads / (self.landscape.moves_a_walk)

    def _size(self, budget: Budget) -> int:
        return int(np.clip(self._walks_in(budget) / _WALKS_A_MEMBER, 2, _MOST_MEMBERS))

    def _start(self, rng: np.random.Generator, size: int) -> tuple[Floats, Ints]:
        """Times to order the jobs by, and their modes."""
        if self.from_incumbent or len(self.members) < size:
            plan, noise = self.best.plan, 0.0 if self.from_incumbent else _NOISE
            self.from_incumbent = False
            shift = rng.normal(0.0, noise * plan.end.max(), len(plan.end))
            return plan.end + shift, self.landscape.modes_in(plan)
        first, second = (self.members[k] for k in rng.permutation(len(self.members))[:2])
        return (_spliced if rng.random() < _SPLICES else _averaged)(first, second, rng)

    def _walk(self, walker: Walker, budget: Budget) -> Member:
        record, made, progress = no_record(self.instance.n_jobs), 0, 0.0
        longer = max(self._walks_in(budget) / _MOST_WALKS, 1.0)
        moves, seconds = longer * self.landscape.moves_a_walk, budget.left
        while progress < 1 and budget.left and record.makespan[0] > self.best.bound:
            count, began = int(min(self.speed * _CALL_SECONDS, moves / 8)) + 2, time.monotonic()
            walker.advance(record, count, progress)
            self.speed += 0.2 * (count / max(time.monotonic() - began, 1e-6) - self.speed)
            made += count
            progress = max(made / moves, 1 - budget.left / seconds)
        return Member(makespan=int(record.makespan[0]), mode=record.mode, end=record.end)

    def _admit(self, new: Member, size: int, share_left: float) -> None:
        """It takes the place of its nearest neighbour if that is too near, else of the worst."""
        members = self.members
        apart = np.array([np.abs(new.end - member.end).mean() for member in members])
        if len(members) < size:
            self.spread = float(apart.mean()) if members else 0.0
            members.append(new)
            return
        near = np.flatnonzero(apart <= _APART * share_left * self.spread)
        makespans = np.array([member.makespan for member in members])
        if new.makespan <= (makespans[near].min() if len(near) else makespans.max()):
            members[near[apart[near].argmin()] if len(near) else makespans.argmax()] = new


def _averaged(first: Member, second: Member, rng: np.random.Generator) -> tuple[Floats, Ints]:
    """A weighted mean of the times keeps every order on which the two agree."""
    share = rng.uniform(0.3, 0.7)
    mode = np.where(rng.random(len(first.mode)) < share, first.mode, second.mode)
    return share * first.end + (1 - share) * second.end, mode


def _spliced(first: Member, second: Member, rng: np.random.Generator) -> tuple[Floats, Ints]:
    """The first schedule, but with the jobs of one stretch of time as the second has them."""
    low, high = np.sort(rng.uniform(-0.2, 1.2, 2)) * first.makespan
    inside = (low < first.end) & (first.end <= high)
    times = low + (high - low) * second.end / second.makespan
    return np.where(inside, times, first.end), np.where(inside, second.mode, first.mode)
