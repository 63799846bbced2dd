"""A problem in whole numbers, as every solver sees it, and the plans that solvers return."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eml.predictors.arrays import Floats, Ints
from eml.scheduling.problem import Problem
from eml.scheduling.units import Unit

NEVER = 1 << 60  # later than any time


class Modes(NamedTuple):
    """The ways to run each job, a row a way, sorted by job."""

    job: Ints
    group: Ints  # the group of interchangeable machines that it runs on
    setting: Ints  # (modes, choices): a position in each choice's values
    duration: Ints  # an estimate, where the schedule feeds the model
    demand: Ints  # (modes, capacities)
    rate: Ints  # (modes, budgets): spent each tick
    penalty: Ints  # added to the objective, for the mode's uncertainty

    def take(self, rows: NDArray[Any]) -> "Modes":
        return Modes(*(column[rows] for column in self))

    @property
    def spend(self) -> Floats:
        return self.rate * self.duration[:, None].astype(float)


def distinct(*columns: Ints) -> tuple[Ints, Ints]:
    """The first row with each combination of values, and each row's combination."""
    key = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        code, values = pd.factorize(column, sort=True)
        _, first, key = np.unique(key * len(values) + code, return_index=True, return_inverse=True)
    return first, key


class Plan(NamedTuple):
    """A row a job. `machine` counts through the groups in turn."""

    modes: Modes
    machine: Ints
    start: Ints

    @property
    def end(self) -> Ints:
        return self.start + self.modes.duration

    def order(self, rank: Ints) -> Ints:
        """The jobs by start. `rank` orders those that take no time."""
        return np.lexsort((rank, self.end, self.start))


@dataclass(frozen=True, eq=False)
class Instance:
    """Times are ticks since `origin`; amounts are steps of their own units."""

    problem: Problem
    modes: Modes
    groups: tuple[Ints, ...]  # the machines of each group; none if machines are unlimited
    tick: Unit
    origin: int
    capacity: Ints
    budget: Ints
    demand_units: tuple[Unit, ...]
    rate_units: tuple[Unit, ...]
    sampled: bool  # whether the modes hold only some values of the ranges

    @property
    def n_jobs(self) -> int:
        return len(self.problem.jobs)

    @property
    def tabulated(self) -> bool:
        """Whether the modes say all there is to know of the model."""
        return not (self.sampled or self.problem.derived)

    @property
    def makespan(self) -> bool:
        return self.problem.objective == "makespan"

    @cached_property
    def whole_costs(self) -> bool:
        return self.makespan or not (self.problem.jobs.weight % 1).any()

    @cached_property
    def release(self) -> Ints:
        return self.tick.up(self.problem.jobs.release) - self.origin

    @cached_property
    def reference(self) -> Ints:
        """The time past which a job's end costs its weight each tick."""
        if self.problem.objective != "tardiness":
            return self.release
        due = self.problem.jobs.due
        dated = due / self.tick.step < NEVER / 2
        return np.where(dated, self.tick.up(np.where(dated, due, 0)) - self.origin, NEVER)

    @cached_property
    def rank(self) -> Ints:
        """Each job's place in an order that respects the precedences."""
        return np.argsort(self.problem.jobs.topological)

    @cached_property
    def first_mode(self) -> Ints:
        return np.searchsorted(self.modes.job, np.arange(self.n_jobs + 1))

    @cached_property
    def first_machine(self) -> Ints:
        return np.cumsum([0, *map(len, self.groups)])

    @cached_property
    def sizes(self) -> Ints:
        """How much there is of each resource: the capacities, then the groups of machines."""
        return np.concatenate([self.capacity, np.diff(self.first_machine)])

    def needs(self, modes: Modes) -> Ints:
        """(modes, resources): what each mode holds while it runs."""
        return np.hstack([modes.demand, modes.group[:, None] == np.arange(len(self.groups))])

    def shares(self, modes: Modes) -> Floats:
        return self.needs(modes) / self.sizes

    @cached_property
    def heads(self) -> Ints:
        """The earliest start of each job, from releases and precedences."""
        jobs, shortest = self.problem.jobs, self.least(self.modes.duration).tolist()
        head = self.release.tolist()
        for job in jobs.topological.tolist():
            for earlier in jobs.after[job]:
                head[job] = max(head[job], head[earlier] + shortest[earlier])
        return np.array(head)

    def tails(self, duration: Ints) -> Ints:
        """The longest chain of jobs that waits for each job, given a duration a job."""
        jobs, length, tail = self.problem.jobs, duration.tolist(), [0] * self.n_jobs
        for job in jobs.topological[::-1].tolist():
            for earlier in jobs.after[job]:
                tail[earlier] = max(tail[earlier], tail[job] + length[job])
        return np.array(tail)

    def in_turn(self, order: Ints) -> Ints:
        """The order, with each job put back behind those that it waits for."""
        jobs, place = self.problem.jobs, np.argsort(order).tolist()
        for job in jobs.topological.tolist():
            place[job] = max([place[job], *(place[earlier] for earlier in jobs.after[job])])
        return np.lexsort((self.rank, place))

    def with_modes(self, modes: Modes, **changes: Any) -> "Instance":
        return replace(self, modes=modes, **changes)

    def modes_of(self, job: int) -> range:
        return range(self.first_mode[job], self.first_mode[job + 1])

    def least(self, values: NDArray[Any]) -> NDArray[Any]:
        """Each job's least value, given a value a mode."""
        return np.minimum.reduceat(values, self.first_mode[:-1])

    def cheapest(self, *keys: NDArray[Any]) -> Ints:
        """Each job's mode with the least first key; further keys break ties."""
        return np.lexsort((*keys[::-1], self.modes.job))[self.first_mode[:-1]]

    def locate(self, chosen: Modes) -> Ints:
        """The mode nearest to each job's given group and setting."""
        job = self.modes.job
        apart = np.abs(self.modes.setting - chosen.setting[job]).sum(axis=1)
        return self.cheapest(self.modes.group != chosen.group[job], apart)

    def rows(self, modes: Modes) -> pd.DataFrame:
        """The model's inputs for each mode, but for those that the schedule sets."""
        problem = self.problem
        chosen = {c.name: c.values[modes.setting[:, k]] for k, c in enumerate(problem.choices)}
        return problem.rows(modes.job, self.kinds[modes.group], chosen)

    @cached_property
    def kinds(self) -> Ints:
        """The kind of machine in each group."""
        machines = self.problem.machines
        return np.zeros(1, int) if machines is None else machines.kind[[g[0] for g in self.groups]]

    def time(self, ticks: Any) -> Floats:
        """A moment in the user's unit."""
        return self.tick.value(ticks + self.origin)

    def value(self, cost: float) -> float:
        """A cost in ticks as an objective in the user's unit."""
        return float(self.time(cost) if self.makespan else self.tick.value(cost))

    def objective(self, plan: Plan) -> float:
        """The objective in the user's unit, from the dates as given."""
        penalties = self.tick.value(plan.modes.penalty.sum())
        return self.problem.cost(self.time(plan.end)) + float(penalties)

    def cost(self, plan: Plan) -> float:
        """The objective in ticks; infinite for a plan that overspends."""
        if (plan.modes.spend.sum(axis=0) > self.budget).any():
            return np.inf
        if self.makespan:
            return float(plan.end.max())
        late = np.maximum(plan.end - self.reference, 0)
        return float(self.problem.jobs.weight @ late + plan.modes.penalty.sum())
