"""A problem in whole numbers, as every algorithm sees it, and the plans that they return."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eml.predictors.arrays import Floats, Ints
from eml.scheduling.core.kernels.calendars import Calendars
from eml.scheduling.objectives import NEVER, TERMS, Targets
from eml.scheduling.problem import Problem
from eml.scheduling.units import FIT_TOLERANCE, Gauge, Unit


class Modes(NamedTuple):
    """The ways to run each job, a row a way, sorted by job. Totals count among the budgets."""

    job: Ints
    group: Ints  # the group of interchangeable machines that it runs on
    entry: Ints  # its row of `Problem.table`
    setting: Ints  # (modes, choices): a position in each choice's values
    duration: Ints  # without pauses; an estimate, where the schedule feeds the model
    demand: Ints  # (modes, capacities)
    room: Floats  # (modes, a machine's own capacities)
    held: Ints  # (modes, exclusive columns): the operator or tool, or -1
    rate: Floats  # (modes, budgets): spent each tick
    amount: Floats  # (modes, budgets): spent once
    price: Floats  # the cost of each tick
    penalty: Floats  # added to the objective, for the mode's uncertainty

    def take(self, rows: NDArray[Any]) -> "Modes":
        return Modes._make(column[rows] for column in self)

    @property
    def spend(self) -> Floats:
        return self.rate * self.duration[:, None] + self.amount

    @property
    def expense(self) -> Floats:
        return self.price * self.duration


def distinct(*columns: NDArray[Any]) -> tuple[Ints, Ints]:
    """The first row with each combination of values, and each row's combination."""
    key, count = np.zeros(len(columns[0]), np.int64), 1
    for column in columns:
        code, values = pd.factorize(column, sort=True)
        if count * len(values) >= NEVER:
            key, count = np.unique(key, return_inverse=True)[1], len(key)
        key, count = key * len(values) + code, count * len(values)
    _, first, key = np.unique(key, return_index=True, return_inverse=True)
    return first, key


class Plan(NamedTuple):
    """A row a job. `machine` counts through the groups in turn."""

    modes: Modes
    machine: Ints
    start: Ints
    end: Ints

    def order(self, rank: Ints) -> Ints:
        """The jobs by start. `rank` orders those that take no time."""
        return np.lexsort((rank, self.end, self.start))


class ClosedTimes(NamedTuple):
    calendars: Calendars
    of_kind: Ints
    horizon: int  # repeats are written out this far, so no job may end later

    def windows(self, kind: int) -> tuple[Ints, Ints]:
        first = self.calendars.first_window[self.of_kind[kind] :]
        own = slice(first[0] + 1, first[1])
        return self.calendars.closes[own], self.calendars.opens[own]


@dataclass(frozen=True, eq=False)
class Instance:
    """Times are ticks since `origin`, and costs are in `cost_unit`."""

    problem: Problem
    modes: Modes
    groups: tuple[Ints, ...]  # the machines of each group; none if machines are unlimited
    tick: Unit
    origin: int
    gauges: tuple[Gauge, ...]  # of the capacities
    budget: Floats
    closed: ClosedTimes | None
    changeover: Ints  # (tables, from, to)
    sampled: bool  # whether the modes hold only some values of the ranges

    @property
    def n_jobs(self) -> int:
        return len(self.problem.jobs)

    @property
    def tabulated(self) -> bool:
        """Whether the modes say all there is to know of the model."""
        return not (self.sampled or self.problem.derived)

    @cached_property
    def rules(self) -> frozenset[str]:
        """The problem's rules, and what else some algorithms cannot take."""
        problem = self.problem
        in_use = {
            "modes": len(self.modes.job) > self.n_jobs,
            "unlike_machines": len(self.groups) > 1,
            "like_machines_apart": len(self.groups) > len(set(self.kinds.tolist())),
            "no_machines": not self.groups,
            "milestones": not self.modes.duration.all(),
            "fine_range": self.sampled,
            "sum": len(problem.terms) > 1,
            "earlier_plan": problem.hint is not None,
            "opaque_start": {"opaque", "start"} <= problem.rules,
        }
        return problem.rules - {"ways", "range"} | {name for name in in_use if in_use[name]}

    @property
    def makespan(self) -> bool:
        return list(self.problem.terms) == ["makespan"]

    @property
    def is_regular(self) -> bool:
        """Whether the objective and its limits never gain from a later end."""
        return all(TERMS[name].is_regular for name in (*self.problem.terms, *self.problem.limits))

    @cached_property
    def coefficients(self) -> dict[str, float]:
        """Of each term of the objective. The least is 1."""
        unit, terms = cost_unit(self.problem, self.tick), self.problem.terms.items()
        return {name: float(f"{w * _step(name, self.tick) / unit:.14g}") for name, w in terms}

    @cached_property
    def limits(self) -> dict[str, float]:
        """The most that some terms may be."""
        return {
            name: (most + FIT_TOLERANCE * abs(most)) / _step(name, self.tick)
            - self.origin * (name == "makespan")
            for name, most in self.problem.limits.items()
        }

    @cached_property
    def whole_costs(self) -> bool:
        factors = {name: self.problem.jobs.weight for name in TERMS if TERMS[name].by_end}
        factors["cost"] = self.modes.price
        steps = [c * factors.get(name, np.ones(1)) for name, c in self.coefficients.items()]
        return not (np.concatenate([*steps, self.modes.penalty]) % 1).any()

    @cached_property
    def capacity(self) -> Ints:
        return np.array([gauge.size for gauge in self.gauges], np.int64)

    def moments(self, times: Floats, down: bool = False) -> Ints:
        """Times in the user's unit as ticks, by default rounded up."""
        known = np.abs(times) / self.tick.step < NEVER / 2
        steps = (self.tick.down if down else self.tick.up)(np.where(known, times, 0))
        return np.where(known, steps - self.origin, np.where(times < 0, -NEVER, NEVER))

    @cached_property
    def release(self) -> Ints:
        return self.moments(self.problem.jobs.release)

    @cached_property
    def deadline(self) -> Ints:
        horizon = NEVER if self.closed is None else self.closed.horizon
        return np.minimum(self.moments(self.problem.jobs.deadline, down=True), horizon)

    @cached_property
    def lag(self) -> Ints:
        return self.tick.up(self.problem.jobs.lag)

    @cached_property
    def targets(self) -> Targets:
        jobs = self.problem.jobs
        return Targets(
            weight=np.array(jobs.weight, float),
            since=self.moments(jobs.since, down=True),
            due=self.moments(jobs.due, down=True),
            due_up=self.moments(jobs.due),
        )

    @cached_property
    def reference(self) -> Ints:
        """The time past which a job's end begins to cost."""
        terms = self.problem.terms
        dated = "flow" not in terms and any(TERMS[name].uses_due_dates for name in terms)
        return self.targets.due if dated else self.targets.since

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
    def kinds(self) -> Ints:
        """The kind of machine in each group."""
        if (machines := self.problem.machines) is None or not self.groups:
            return np.zeros(1, np.int64)
        return machines.kind[[group[0] for group in self.groups]]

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
    def _links(self) -> tuple[list[int], list[int], Ints]:
        """The earlier and later job of each precedence, in turn by the later, and its number."""
        pairs = self.problem.jobs.precedences
        link = np.argsort(self.rank[pairs[:, 1]], kind="stable")
        return pairs[link, 0].tolist(), pairs[link, 1].tolist(), link

    def along_chains(self, least: NDArray[Any], length: Any = 0, back: bool = False) -> Any:
        """Raise each job's value to that of every job that it waits for, plus the link's length.

        With `back`, values pass from later jobs to earlier ones.
        """
        earlier, later, link = self._links
        value, lengths = least.tolist(), np.broadcast_to(length, link.shape)[link].tolist()
        links = (later[::-1], earlier[::-1], lengths[::-1]) if back else (earlier, later, lengths)
        for source, target, step in zip(*links, strict=True):
            if value[source] + step > value[target]:
                value[target] = value[source] + step
        return np.array(value, least.dtype)

    @cached_property
    def heads(self) -> Ints:
        """The earliest start of each job, from releases and precedences."""
        earlier = self.problem.jobs.precedences[:, 0]
        return self.along_chains(self.release, self.least(self.modes.duration)[earlier] + self.lag)

    @cached_property
    def tails(self) -> Ints:
        return self.tails_at(self.least(self.modes.duration))

    def tails_at(self, duration: Ints) -> Ints:
        """The longest chain of jobs that waits for each job, given a duration a job."""
        length = duration[self.problem.jobs.precedences[:, 1]] + self.lag
        return self.along_chains(np.zeros(self.n_jobs, np.int64), length, back=True)

    def latest_ends(self, limit: Ints, duration: Ints) -> Ints:
        """When each job must end, for it and all that wait for it to end by their `limit`."""
        length = duration[self.problem.jobs.precedences[:, 1]] + self.lag
        return -self.along_chains(-limit, length, back=True)

    def in_turn(self, order: Ints) -> Ints:
        """The order, with each job put back behind those that it waits for."""
        return np.lexsort((self.rank, self.along_chains(np.argsort(order))))

    def with_modes(self, modes: Modes, **changes: Any) -> "Instance":
        return replace(self, modes=modes, **changes)

    def modes_of(self, job: int) -> range:
        return range(self.first_mode[job], self.first_mode[job + 1])

    def least(self, values: NDArray[Any]) -> NDArray[Any]:
        """Each job's least value, given a value a mode."""
        return np.minimum.reduceat(values, self.first_mode[:-1])

    def cheapest(self, *keys: NDArray[Any]) -> Ints:
        """Each job's mode with the least first key; further keys break ties."""
        if len(self.modes.job) == self.n_jobs:
            return np.arange(self.n_jobs)
        return np.lexsort((*keys[::-1], self.modes.job))[self.first_mode[:-1]]

    def locate(self, chosen: Modes) -> Ints:
        """The mode nearest to each job's given one."""
        modes, job = self.modes, self.modes.job
        apart = np.abs(modes.setting - chosen.setting[job]).sum(axis=1)
        return self.cheapest(
            modes.group != chosen.group[job], modes.entry != chosen.entry[job], apart
        )

    def rows(self, modes: Modes) -> pd.DataFrame:
        """The model's inputs for each mode, but for those that the schedule sets."""
        problem = self.problem
        chosen = {c.name: c.values[modes.setting[:, k]] for k, c in enumerate(problem.choices)}
        return problem.rows(modes.job, self.kinds[modes.group], chosen, modes.entry)

    def time(self, ticks: Any) -> Floats:
        """A moment in the user's unit."""
        return self.tick.value(ticks + self.origin)

    def value(self, cost: float) -> float:
        """A cost as an objective in the user's unit."""
        offset = self.origin * self.coefficients.get("makespan", 0.0)
        return float(cost + offset) * cost_unit(self.problem, self.tick)

    def completions(self, end: Ints) -> Ints:
        """The end that counts for each job: that of its order."""
        if "order_ends" not in self.problem.rules:
            return end
        return self.problem.jobs.order_ends(end).astype(np.int64)

    def changeovers(self, plan: Plan) -> Ints:
        """The ticks between each job and the one before it on its machine."""
        if (setup := self.problem.setup) is None:
            return np.zeros(0, np.int64)
        order = np.lexsort((plan.start, plan.machine))
        machine, family = plan.machine[order], setup.family[order]
        table = setup.table_of[np.concatenate(self.groups)[machine[1:]]]
        return self.changeover[table, family[:-1], family[1:]] * (machine[1:] == machine[:-1])

    def end_cost(self, job: Any, end: Any) -> Floats:
        """What the terms that depend on a job's end alone charge for these ends."""
        cost = np.zeros(())
        for name, coefficient in self.coefficients.items():
            if by_end := TERMS[name].by_end:
                cost = cost + coefficient * by_end(self.targets, job, end)
        return cost if cost.ndim else np.zeros(np.shape(end))

    @cached_property
    def mode_cost(self) -> Floats:
        """What each mode adds to the objective, whenever it runs."""
        return self.modes.penalty + self.coefficients.get("cost", 0.0) * self.modes.expense

    def cost(self, plan: Plan) -> float:
        """The objective, whether or not the plan keeps the rules that `excess` measures."""
        terms = (c * TERMS[name].of_plan(self, plan) for name, c in self.coefficients.items())
        return sum(terms) + float(plan.modes.penalty.sum())

    def excess(self, plan: Plan) -> float:
        """How far a plan misses its deadlines, budgets and limits, as a sum of fractions."""
        moved = (plan.start - self.release)[self.problem.jobs.running].sum()
        late = (np.maximum(plan.end - self.deadline, 0).sum() + moved) / (plan.end.max() + 1)
        values = [TERMS[name].of_plan(self, plan) for name in self.limits]
        used = np.append(plan.modes.spend.sum(axis=0), values)
        over = np.maximum(used - np.append(self.budget, list(self.limits.values())), 0)
        return float(late + (over / (used + 1)).sum())


def cost_unit(problem: Problem, tick: Unit) -> float:
    """The least that one step of a term adds to the objective."""
    return min(weight * _step(name, tick) for name, weight in problem.terms.items())


def _step(term: str, tick: Unit) -> float:
    return 1.0 if TERMS[term].is_count else tick.step
