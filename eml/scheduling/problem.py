"""A scheduling problem as plain data, in the user's own units. It knows no solver."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eml.errors import EmlError
from eml.predictors.arrays import Floats, Ints
from eml.scheduling.jobs import Jobs, numbers
from eml.scheduling.runtime import Runtime
from eml.scheduling.units import Unit

Objective = Literal["flow", "makespan", "tardiness"]
RESERVED = ("job", "machine", "start", "end")


@dataclass(frozen=True, eq=False)
class Machines:
    """Machines that each run one job at a time. Those of a kind look alike to the model."""

    names: tuple[Any, ...]
    kind: Ints  # (machines,), a row of `attributes`
    attributes: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Choice:
    """A column whose value the scheduler picks for every job.

    A choice with a `step` is an evenly spaced range, which a solver holds as one integer.
    """

    name: str
    values: NDArray[Any]
    step: float | None = None


@dataclass(frozen=True)
class Derived:
    """A model input that the schedule itself sets.

    `start` is the job's start time, `position` its place on its machine counted from 1, and
    `total` the sum of `attribute` over every job on its machine, itself included.
    """

    name: str
    quantity: Literal["start", "position", "total"]
    attribute: str | None = None


@dataclass(frozen=True, eq=False)
class Problem:
    """Jobs, what they run on, what may be chosen for them, and what to minimise."""

    jobs: Jobs
    runtime: Runtime | None = None  # without one, the jobs have a `duration` column
    machines: Machines | None = None  # None: as many as the capacities allow
    choices: tuple[Choice, ...] = ()
    derived: tuple[Derived, ...] = ()
    capacity: Mapping[str, float] = field(default_factory=dict)
    budget: Mapping[str, float] = field(default_factory=dict)
    objective: Objective = "flow"
    penalty: Callable[[pd.DataFrame], Floats] | None = None  # what each of `rows` adds to it
    planned: Callable[[pd.DataFrame], Floats] | None = None  # durations in place of the model's

    def __post_init__(self) -> None:
        self._check_objective()
        self._check_decisions()
        self._check_inputs()
        self._check_limits()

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
        moving = self.runtime.followers(self.decided, list(self.jobs.table.columns))
        needed = set(self.columns)
        for name in reversed(moving):
            if name in needed:
                needed |= set(self.runtime.follows[name].columns)
        return [name for name in moving if name in needed]

    @property
    def columns(self) -> list[str]:
        """The columns of `rows`."""
        needed = ["duration"] if self.runtime is None else self.runtime.features
        later = {derived.name for derived in self.derived}
        named = [*needed, *self.capacity, *self.budget, *(c.name for c in self.choices)]
        return [name for name in dict.fromkeys(named) if name not in later]

    def rows(self, job: Ints, kind: Ints, chosen: Mapping[str, NDArray[Any]]) -> pd.DataFrame:
        """What is known of each job once its kind of machine and its choices are set."""
        rows = self.jobs.table.iloc[job].reset_index(drop=True).assign(**chosen)
        if self.machines is not None:
            for name, column in self.machines.attributes.items():
                rows[name] = column.to_numpy()[kind]
        return rows if self.runtime is None else self.runtime.follow(rows, self.followers)

    def predict(self, rows: pd.DataFrame) -> Floats:
        """The duration of each row, before rounding."""
        if self.planned is not None:
            return self.planned(rows)
        if self.runtime is None:
            return rows["duration"].to_numpy(float)
        return self.runtime.predict(rows)

    def ticks(self, predicted: Floats | float, tick: Unit) -> Ints:
        """Durations rounded up. A predicted one lasts a tick at least, whatever the model says."""
        return np.maximum(tick.up(predicted), 0 if self.runtime is None else 1)

    def cost(self, end: Floats) -> float:
        """The objective for the given end times."""
        if self.objective == "makespan":
            return float(end.max())
        since = self.jobs.release if self.objective == "flow" else self.jobs.due
        return float(self.jobs.weight @ np.maximum(end - since, 0.0))

    def _check_objective(self) -> None:
        if self.objective not in get_args(Objective):
            known = ", ".join(get_args(Objective))
            raise EmlError(f"{self.objective!r} is not an objective. Use one of {known}.")
        if self.objective == "tardiness" and not np.isfinite(self.jobs.due).any():
            raise EmlError("Tardiness needs due dates. Add a `due` column to the jobs.")

    def _check_decisions(self) -> None:
        names = self.decided + [derived.name for derived in self.derived]
        if twice := [name for name in names if names.count(name) > 1]:
            raise EmlError(
                f"{twice[0]!r} is set twice. Let only one of a choice, the machines table and "
                "the schedule set it."
            )
        for choice in self.choices:
            if choice.name in RESERVED:
                raise EmlError(
                    f"{choice.name!r} is a column of the schedule and cannot be chosen. To pick a "
                    "machine, list the machines in a table."
                )
        self._check_choices_matter()
        for derived in self.derived:
            if self.runtime is None or derived.name not in self.runtime.features:
                raise EmlError(f"{derived.name!r} is not an input of the model, so drop its rule.")
            if derived.quantity != "start" and self.machines is None:
                raise EmlError(f"{derived.name!r} is counted on a machine. Give the machines.")
            if derived.attribute is not None:
                numbers(self.jobs.table, derived.attribute, least=0)

    def _check_choices_matter(self) -> None:
        inputs, follows = (
            (self.runtime.features, self.runtime.follows) if self.runtime else ([], {})
        )
        used = {
            *self.capacity,
            *self.budget,
            *(k for name in self.followers for k in follows[name]),
        }
        for choice in self.choices:
            if choice.name not in {*used, *inputs}:
                raise EmlError(
                    f"The model does not use {choice.name!r}, so choosing it would change nothing. "
                    f"Its inputs are: {', '.join(inputs[:30])}."
                )

    def _check_inputs(self) -> None:
        if self.runtime is None:
            if "duration" not in self.jobs.table:
                raise EmlError(
                    "The jobs have no `duration` column. Add one, or give a model (--model) or a "
                    "log to learn one from (--history)."
                )
            numbers(self.jobs.table, "duration", least=0)
        known = {*self.jobs.table.columns, *self.decided, *self.followers}
        if missing := [name for name in self.columns if name not in known]:
            if missing[0] == "x0":
                raise EmlError("The model's inputs have no names. List its columns (--features).")
            raise EmlError(
                f"Column {missing[0]!r} is missing. Add it to the jobs or to the machines table, "
                f"or let the scheduler pick it (--choose {missing[0]})."
            )
        if self.runtime is not None:
            given = [c for c in self.jobs.table if c not in {*self.decided, *self.followers}]
            self.runtime.check(self.jobs.table[[c for c in given if c in self.columns]])

    def _check_limits(self) -> None:
        if self.machines is None and not self.capacity:
            raise EmlError("Nothing limits the jobs. Give machines or a capacity.")
        for what, limits in (("capacity", self.capacity), ("budget", self.budget)):
            for name, limit in limits.items():
                if not 0 < limit < np.inf:
                    raise EmlError(f"The {what} of {name!r} is {limit:g}. Give a positive number.")
                if name not in self.columns:
                    raise EmlError(f"{name!r} is set by the schedule and cannot have a {what}.")
