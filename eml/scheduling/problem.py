"""A scheduling problem as plain data, in the user's own units. It knows no solver."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eml.errors import EmlError
from eml.predictors.arrays import Bools, Floats, Ints
from eml.scheduling.checks import check_problem
from eml.scheduling.jobs import Jobs, numbers
from eml.scheduling.machines import AT_ONCE, Machines
from eml.scheduling.objectives import TERMS
from eml.scheduling.rules import Changeovers, Closed, Hint, ModeTable
from eml.scheduling.runtime import Runtime
from eml.scheduling.units import Unit

RESERVED = ("job", "machine", "start", "end")
OWN = object()  # as `Derived.empty`: the first job of a machine follows one like itself
_FACTOR = r"(\d+\.?\d*|\.\d+)(e[-+]?\d+)?"
_TERM = re.compile(rf"(?:(?P<before>{_FACTOR})\*)?(?P<name>[a-z]+)(?:\*(?P<behind>{_FACTOR}))?")


class NoSchedule(EmlError):
    """No valid schedule was found. If `proven`, there is none."""

    def __init__(self, message: str, proven: bool = False) -> None:
        super().__init__(message)
        self.proven = proven


@dataclass(frozen=True, eq=False)
class Choice:
    """A column whose value the scheduler picks for every job that has none of its own.

    A choice with a `step` is an evenly spaced range, which a solver holds as one integer.
    """

    name: str
    values: NDArray[Any]
    step: float | None = None
    pinned: Ints | None = None  # by job: the position of its own value, or -1
    offered: Bools | None = None  # by value: False if only a job's own value put it there


@dataclass(frozen=True)
class Derived:
    """A model input that the schedule itself sets.

    `start` is the job's start time, `position` its place on its machine counted from 1, and
    `total` the sum of `attribute` over every job on its machine, itself included. `previous` is the
    `attribute` of the job before it on the machine. `beside` is the sum, or the label, of
    `attribute` over the other jobs that run on the machine at the same moment.
    """

    name: str
    quantity: Literal["start", "position", "total", "previous", "beside"]
    attribute: str | None = None
    empty: Any = 0.0  # the value where there is no job before it, or none beside it
    is_label: bool = False


def terms_of(objective: str) -> dict[str, float]:
    """The weight of each term in a sum such as "makespan+0.1*cost"."""
    terms: dict[str, float] = {}
    for part in re.split(r"(?<![\d.]e)\+", "".join(str(objective).lower().split())):
        if (term := _TERM.fullmatch(part)) is None or term["name"] not in TERMS:
            raise EmlError(
                f"{part or objective!r} is not an objective. Use one of {', '.join(TERMS)}, or a "
                "sum with positive weights, such as makespan+0.1*cost."
            )
        weight = float(term["before"] or 1) * float(term["behind"] or 1)
        if not 0 < weight < np.inf:
            raise EmlError(f"The weight in {part!r} is {weight:g}. Give a positive one.")
        terms[term["name"]] = terms.get(term["name"], 0.0) + weight
    return terms


@dataclass(frozen=True, eq=False)
class Problem:
    """Jobs, what they run on, what may be chosen for them, and what to minimise."""

    jobs: Jobs
    runtime: Runtime | None = None  # without one, the jobs or their modes have a `duration`
    machines: Machines | None = None  # None: as many as the capacities allow
    choices: tuple[Choice, ...] = ()
    derived: tuple[Derived, ...] = ()
    capacity: Mapping[str, float] = field(default_factory=dict)
    budget: Mapping[str, float] = field(default_factory=dict)
    objective: str = "flow"
    penalty: Callable[[pd.DataFrame], Floats] | None = None  # what each of `rows` adds to it
    planned: Callable[[pd.DataFrame], Floats] | None = None  # durations in place of the model's
    modes: ModeTable | None = None
    allowed: tuple[tuple[int, ...] | None, ...] | None = None  # each mode's machines; None for any
    closed: Closed | None = None
    resumable: bool = False
    setup: Changeovers | None = None
    total: Mapping[str, float] = field(default_factory=dict)
    exclusive: tuple[str, ...] = ()
    predicted: Mapping[str, Runtime] = field(default_factory=dict)  # further learned columns
    price: tuple[str | float, ...] = ()  # columns and numbers: their product is a cost rate
    limits: Mapping[str, float] = field(default_factory=dict)  # the most that a term may be
    remaining: Floats | None = None  # by job: how long a running one still lasts, else NaN
    hint: Hint | None = None
    constrain: Callable[[Any], object] | None = None  # adds the user's constraints to CP-SAT
    notes: tuple[str, ...] = ()  # how the input was taken
    unused: tuple[str, ...] = ()  # the jobs' columns that play no part

    def __post_init__(self) -> None:
        self._split_kinds()
        object.__setattr__(self, "objective", _objective_text(terms_of(self.objective)))
        check_problem(self)

    def _split_kinds(self) -> None:
        """Machines stay of one kind only if no rule tells them apart."""
        if (machines := self.machines) is None:
            return
        if self.allowed is not None:
            members: dict[int, list[int]] = {}
            for number, allowed in enumerate(set(self.allowed) - {None}):
                for machine in allowed or ():
                    members.setdefault(machine, []).append(number)
            label = np.zeros(len(machines.names), np.int64)
            label[list(members)] = pd.Series(map(tuple, members.values())).factorize()[0] + 1
            machines = machines.split(label)
        if self.closed is not None:
            machines = machines.split(self.closed.calendars(len(machines.names)))
        if self.setup is not None:
            machines = machines.split(self.setup.table_of)
        object.__setattr__(self, "machines", machines)
        for name in ("closed", "setup"):
            if (rule := getattr(self, name)) is not None:
                object.__setattr__(self, name, replace(rule, first=machines.first))

    @cached_property
    def terms(self) -> dict[str, float]:
        return terms_of(self.objective)

    @cached_property
    def rules(self) -> frozenset[str]:
        """What is in use. An algorithm takes only problems whose rules it has declared."""
        jobs, machines = self.jobs, self.machines
        counts_flow = "flow" in {*self.terms, *self.limits}
        in_use = {
            "after": len(jobs.precedences) > 0,
            "lags": jobs.lag.any(),
            "since": counts_flow and ((jobs.since != jobs.release) & (jobs.weight > 0)).any(),
            "deadline": np.isfinite(jobs.deadline).any(),
            "order_ends": jobs.has_open_orders and {*self.terms, *self.limits} & _ON_ENDS,
            "running": jobs.running.any(),
            "ways": self._is_restricted,
            "capacity": self.capacity,
            "budget": self.budget,
            "total": self.total,
            "shared": machines is not None and machines.capacity,
            "exclusive": self.exclusive,
            "closed": self.closed is not None,
            "resumable": self.resumable,
            "setup": self.setup is not None,
            "range": any(choice.step for choice in self.choices),
            "opaque": self.derived and self.runtime is not None and self.runtime.opaque,
            "limits": self.limits,
            "penalty": self.penalty is not None,
            "custom": self.constrain is not None,
        }
        derived = {"machine_total" if d.quantity == "total" else d.quantity for d in self.derived}
        return frozenset({name for name, used in in_use.items() if used} | derived)

    @property
    def _is_restricted(self) -> bool:
        machines = self.machines
        return bool(
            self.modes is not None
            or self.allowed is not None
            or any(choice.pinned is not None for choice in self.choices)
            or (machines is not None and (machines.capacity or machines.room or machines.labels))
            or any(name in self.table for name in self.followers)
        )

    @property
    def table(self) -> pd.DataFrame:
        """What the user gave of each mode. With no table of modes, each job has one."""
        return self.jobs.table if self.modes is None else self.modes.table

    @cached_property
    def first_mode(self) -> Ints:
        """Each job's first row of `table`, and then the number of rows."""
        jobs = np.arange(len(self.jobs) + 1)
        return jobs if self.modes is None else np.searchsorted(self.modes.job, jobs)

    @property
    def decided(self) -> list[str]:
        """The columns that a choice or a machine sets."""
        attributes = [] if self.machines is None else list(self.machines.attributes.columns)
        return [choice.name for choice in self.choices] + attributes

    @property
    def is_continuous(self) -> bool:
        """Whether a table of durations may not cover it, so that solvers need the model itself."""
        return bool(self.derived) or any(choice.step for choice in self.choices)

    @cached_property
    def followers(self) -> list[str]:
        """The columns that move with the decided ones, as they did in the log."""
        if self.runtime is None:
            return []
        varying = [*self.decided, *(() if self.modes is None else self.modes.columns)]
        moving = self.runtime.followers(varying, list(self.table.columns))
        moving = [name for name in moving if name not in self.predicted]
        moving = [name for name in moving if all(name != rule.name for rule in self.derived)]
        # A job's own value in such a column rules out the decisions that the log ties to others.
        needed = {*self.columns, *self.table.columns}
        for name in reversed(moving):
            if name in needed:
                needed |= set(self.runtime.follows[name].columns)
        return [name for name in moving if name in needed]

    @property
    def amounts(self) -> list[str]:
        """The columns that are added up or multiplied, and so must hold numbers."""
        own = () if self.machines is None else self.machines.capacity
        factors = [factor for factor in self.price if isinstance(factor, str)]
        return list(dict.fromkeys([*self.capacity, *self.budget, *own, *self.total, *factors]))

    @property
    def columns(self) -> list[str]:
        """The columns of `rows` that the problem uses."""
        named = [
            *(["duration"] if self.runtime is None else self.runtime.features),
            *self.amounts,
            *(choice.name for choice in self.choices),
            *self.exclusive,
            *(name for model in self.predicted.values() for name in model.features),
            *self.predicted,
            *(d.attribute for d in self.derived if d.attribute and d.quantity != "total"),
            *(["job"] if self.remaining is not None else []),
        ]
        later = {derived.name for derived in self.derived}
        return [name for name in dict.fromkeys(named) if name not in later]

    def rows(
        self, job: Ints, kind: Ints, chosen: Mapping[str, NDArray[Any]], mode: Ints | None = None
    ) -> pd.DataFrame:
        """What is known of each job once its mode, kind of machine and choices are set."""
        return self.with_predictions(self.given_rows(job, kind, chosen, mode))

    def given_rows(
        self, job: Ints, kind: Ints, chosen: Mapping[str, NDArray[Any]], mode: Ints | None = None
    ) -> pd.DataFrame:
        """`rows` before any model is asked. A job's own value always stands."""
        rows = self.table.iloc[self.first_mode[job] if mode is None else mode]
        rows = rows.reset_index(drop=True).assign(**chosen)
        if self.machines is not None:
            for name, column in self.machines.attributes.items():
                values = pd.Series(column.to_numpy()[kind])
                rows[name] = values if name == "machine" else _own_or(rows, str(name), values)
            if AT_ONCE in self.machines.capacity:
                rows[AT_ONCE] = 1
        if self.runtime is not None:
            for name in self.followers:
                rows[name] = _own_or(rows, name, self.runtime.following(name, rows))
        return rows

    def with_predictions(self, rows: pd.DataFrame) -> pd.DataFrame:
        for name, model in self.predicted.items():
            values = pd.Series(np.maximum(model.predict(rows), 0.0), rows.index)
            rows = rows.assign(**{name: _own_or(rows, name, values)})
        return rows

    def typical(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows with a plausible value of each input that the schedule will set."""
        jobs = self.jobs
        count = 1 if self.machines is None else min(len(self.machines.names), len(jobs))
        context: dict[str, Any] = {}
        for rule in self.derived:
            if rule.quantity == "start":
                context[rule.name] = jobs.release[jobs.index.get_indexer(rows["job"])]
            elif rule.quantity == "position":
                context[rule.name] = float((len(jobs) // count + 1) // 2)
            elif rule.quantity == "total":
                context[rule.name] = numbers(jobs.table, str(rule.attribute)).sum() / count
            elif rule.quantity == "previous":
                context[rule.name] = rows[rule.attribute]
            else:
                context[rule.name] = rule.empty
        return rows.assign(**context)

    def predict(self, rows: pd.DataFrame) -> Floats:
        """The duration of each row, before rounding. For a running job, what remains of it."""
        if self.planned is not None:
            duration = self.planned(rows)
        elif self.runtime is None:
            duration = rows["duration"].to_numpy(float)
        else:
            duration = self.runtime.predict(rows)
        if self.remaining is None:
            return duration
        remaining = self.remaining[self.jobs.index.get_indexer(rows["job"])]
        return np.where(np.isnan(remaining), duration, remaining)

    @property
    def has_no_milestones(self) -> bool:
        """Whether every job lasts a tick at least, so that jobs on a machine have one order."""
        return self.runtime is not None or self.setup is not None

    def ticks(self, predicted: Floats | float, tick: Unit) -> Ints:
        """Durations rounded up."""
        return np.maximum(tick.up(predicted), int(self.has_no_milestones))

    def cost_rate(self, rows: pd.DataFrame) -> Floats:
        """What each row costs for a unit of time worked."""
        rate = np.full(len(rows), float(bool(self.price)))
        for factor in self.price:
            rate *= numbers(rows, factor, least=0) if isinstance(factor, str) else factor
        return rate


_ON_ENDS = {name for name, term in TERMS.items() if term.by_end}


def _objective_text(terms: Mapping[str, float]) -> str:
    return "+".join(name if w == 1 else f"{w:.15g}*{name}" for name, w in terms.items())


def _own_or(rows: pd.DataFrame, name: str, values: pd.Series) -> pd.Series:
    if name not in rows or rows[name].isna().all():
        return values
    return rows[name].astype(object).where(rows[name].notna(), values).infer_objects()
