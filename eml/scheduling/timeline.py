"""What follows from a schedule's table: each job's inputs, neighbours, changeover and work."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from eml.predictors.arrays import Bools, Floats, Ints
from eml.scheduling.jobs import numbers
from eml.scheduling.problem import OWN, Derived, Problem
from eml.scheduling.rules import closed_before, merged, ranks
from eml.scheduling.units import Unit


def later(one: Any, other: Any) -> Bools:
    """Whether a time is later than another by more than the rounding of floats."""
    return np.asarray(one > other + 1e-12 * np.minimum(np.abs(one), np.abs(other)))


@dataclass(frozen=True, eq=False)
class Timeline:
    """`table` is in the jobs' order. Each array has an entry a job, unless it says otherwise."""

    problem: Problem
    table: pd.DataFrame
    resolution: float  # 0 takes times as they are

    def _up(self, times: Floats) -> Floats:
        step = Unit(self.resolution)
        return step.value(step.up(times)) if self.resolution else times

    @cached_property
    def start(self) -> Floats:
        """A running job counts from now, since its past is not the plan's."""
        jobs, start = self.problem.jobs, self.table["start"].to_numpy(float)
        return np.where(jobs.running, self._up(jobs.release), start)

    @cached_property
    def end(self) -> Floats:
        return self.table["end"].to_numpy(float)

    @cached_property
    def noise(self) -> Floats:
        """How far a difference of two times may be off, as floats."""
        repeats = 1 if self.problem.closed is None else 256
        return 4 * repeats * np.spacing(np.maximum(np.abs(self.start), np.abs(self.end)))

    @cached_property
    def machine(self) -> Ints:
        if (machines := self.problem.machines) is None:
            return pd.factorize(self.table["machine"])[0]
        return pd.Index(machines.names).get_indexer(self.table["machine"])

    @cached_property
    def on_machines(self) -> dict[Any, Ints]:
        """The jobs of each machine that has any."""
        return pd.Series(self.machine).groupby(self.machine).indices

    @cached_property
    def kind(self) -> Ints:
        machines = self.problem.machines
        return 0 * self.machine if machines is None else machines.kind[self.machine]

    @cached_property
    def mode(self) -> Ints:
        """A row of `Problem.table`."""
        job = np.arange(len(self.table))
        if (modes := self.problem.modes) is None:
            return job
        known = pd.MultiIndex.from_arrays([modes.job, modes.number])
        return known.get_indexer(pd.MultiIndex.from_arrays([job, self.table["mode"]]))

    @cached_property
    def rows(self) -> pd.DataFrame:
        chosen = {c.name: self.table[c.name].to_numpy() for c in self.problem.choices}
        return self.problem.rows(np.arange(len(self.table)), self.kind, chosen, self.mode)

    @cached_property
    def previous(self) -> Ints:
        """The job that starts before it on its machine, or -1."""
        order = np.lexsort((self.end, self.start, self.machine))
        previous = np.full(len(order), -1)
        follows = self.machine[order[1:]] == self.machine[order[:-1]]
        previous[order[1:][follows]] = order[:-1][follows]
        return previous

    @cached_property
    def inputs(self) -> pd.DataFrame:
        """`rows` with the inputs that the schedule sets. Neighbours are those at a job's start."""
        rows = self.rows.assign(**{rule.name: self._derived(rule) for rule in self.problem.derived})
        if "beside" in self.problem.rules:
            job, _, _, context = self._stretches
            first = np.unique(job, return_index=True)[1]
            for name, values in context.items():
                rows[name] = pd.Series(values[first], job[first]).reindex(
                    rows.index, fill_value=rows[name].iloc[0]
                )
        return rows

    def _derived(self, rule: Derived) -> Any:
        if rule.quantity == "start":
            return self.start
        if rule.quantity == "position":
            return pd.Series(self.start).groupby(self.machine).rank(method="first").astype(int)
        if rule.quantity == "total":
            amount = numbers(self.problem.jobs.table, str(rule.attribute))
            return np.bincount(self.machine, amount)[self.machine]
        if rule.quantity == "beside":
            return rule.empty
        own = self.rows[rule.attribute].to_numpy(object)
        first = own if rule.empty is OWN else rule.empty
        return pd.Series(np.where(self.previous < 0, first, own[self.previous])).infer_objects()

    @cached_property
    def _stretches(self) -> tuple[Ints, Floats, Floats, dict[str, Any]]:
        """Each job cut where its neighbours change: the job, start, end and what is beside it."""
        job, begin, end, stretch, taken = [], [], [], [], 0
        for own in self.on_machines.values():
            moments = np.unique([self.start[own], self.end[own]])
            first, last = np.searchsorted(moments, [self.start[own], self.end[own]])
            counts = np.maximum(last - first, 0)
            at = np.repeat(first, counts) + ranks(counts)
            job.append(np.repeat(own, counts))
            begin.append(moments[at])
            end.append(moments[at + 1])
            stretch.append(taken + at)
            taken += len(moments)
        jobs, shared = np.concatenate(job), np.concatenate(stretch)
        context = {
            rule.name: self._beside(rule, jobs, shared)
            for rule in self.problem.derived
            if rule.quantity == "beside"
        }
        return jobs, np.concatenate(begin), np.concatenate(end), context

    def _beside(self, rule: Derived, job: Ints, stretch: Ints) -> Any:
        if not rule.is_label:
            amount = numbers(self.rows, str(rule.attribute))[job]
            return np.bincount(stretch, amount)[stretch] - amount
        paired = np.bincount(stretch)[stretch] == 2
        other = np.where(paired, np.bincount(stretch, job)[stretch] - job, 0).astype(int)
        return np.where(paired, self.rows[rule.attribute].to_numpy(object)[other], rule.empty)

    @cached_property
    def progress(self) -> tuple[Floats, Floats]:
        """The share of its work that each job does beside its neighbours, and in its last step."""
        job, begin, end, context = self._stretches
        rows = self.inputs.iloc[job].assign(**context)
        pace = 1 / np.maximum(self.problem.predict(rows), self.resolution)
        worked = self.open_time(self.kind[job], begin, end, rounded=True)
        last_step = np.where(end == self.end[job], pace * self.resolution, 0.0)
        count = len(self.table)
        done, last = (np.bincount(job, share, count) for share in (pace * worked, last_step))
        return done.astype(float), last.astype(float)

    def closed_times(self, kind: int, rounded: bool = False) -> tuple[Floats, Floats]:
        """The starts and ends for a kind of machine. If `rounded`, outward to the resolution."""
        if self.problem.closed is None:
            return np.zeros(0), np.zeros(0)
        start, end = self.problem.closed.windows(kind, self.end.max())
        return merged(-self._up(-start), self._up(end)) if rounded else (start, end)

    def open_time(self, kind: Ints, begin: Floats, end: Floats, rounded: bool = False) -> Floats:
        """How much of each interval is not closed, on its kind of machine."""
        length = end - begin
        if self.problem.closed is None:
            return length
        for own_kind, own in pd.Series(kind).groupby(kind).indices.items():
            windows = self.closed_times(own_kind, rounded)
            length[own] -= closed_before(end[own], *windows) - closed_before(begin[own], *windows)
        return length

    @cached_property
    def worked(self) -> Floats:
        """The time from start to end, less any pauses."""
        if not self.problem.resumable:
            return self.end - self.start
        return self.open_time(self.kind, self.start, self.end, rounded=True)

    @cached_property
    def changeover(self) -> Floats:
        """How long the machine needs before each job."""
        if (setup := self.problem.setup) is None:
            return np.zeros(len(self.table))
        table = setup.table_of[self.machine]
        needed = setup.tables[table, setup.family[self.previous], setup.family]
        return np.where(self.previous < 0, 0.0, needed)

    @cached_property
    def cost(self) -> Floats:
        return self.problem.cost_rate(self.rows) * self.worked

    @cached_property
    def late_by(self) -> Floats:
        """How far past its due date each order ends, on the row that holds that date."""
        end, due = self.problem.jobs.order_ends(self.end), self.problem.jobs.due
        return np.where(later(end, due), end - due, 0.0)

    @cached_property
    def measures(self) -> dict[str, float]:
        """Each term of an objective that the problem can have."""
        problem, jobs = self.problem, self.problem.jobs
        end, dated = jobs.order_ends(self.end), np.isfinite(jobs.due)
        values = {"flow": jobs.weight @ np.maximum(end - jobs.since, 0), "makespan": end.max()}
        if dated.any():
            values["tardiness"] = jobs.weight @ self.late_by
            values["late"] = jobs.weight @ (self.late_by > 0)
            values["earliness"] = jobs.weight @ np.where(
                dated & later(jobs.due, end), jobs.due - end, 0
            )
        if problem.setup is not None:
            values["setup"] = self._up(self.changeover).sum()
        if problem.price:
            values["cost"] = self.cost.sum()
        return {name: float(value) for name, value in values.items()}
