"""A finished schedule, in the user's own names and units."""

import heapq
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from eml.files.times import UNITS
from eml.predictors.arrays import Floats, Ints
from eml.scheduling.execution import carried_out, first_free, running_order
from eml.scheduling.machines import AT_ONCE
from eml.scheduling.problem import Problem
from eml.scheduling.running_order import RunningOrder
from eml.scheduling.timeline import Timeline
from eml.scheduling.units import Unit
from eml.scheduling.validate import violations


@dataclass(frozen=True)
class Expected:
    """What the model's errors make of a plan whose order is kept. Each range holds 80%."""

    low: float  # of the objective
    median: float
    high: float
    gain_low: float | None = None  # None without a baseline
    gain_high: float | None = None
    chance_of_gain: float | None = None  # a tie counts half
    chance_of_deadlines: float | None = None  # that all are met; None if there are none

    @property
    def gain_is_noise(self) -> bool:
        """Whether the plan differs from its baseline, and may well do no better."""
        if self.gain_low is None or self.gain_high is None:
            return False
        return self.gain_low <= 0 and self.gain_low < self.gain_high


@dataclass(frozen=True, eq=False, repr=False)
class Schedule:
    """`table` has a row a job, in the jobs' order: job, machine, start, end and each choice.

    If the jobs were given with dates, `starts_at` and `ends_at` follow.

    Durations are the predictions rounded up to a multiple of `resolution`. `objective`, `bound`
    and `status` ("optimal" or "feasible") speak of the problem with those durations.
    """

    problem: Problem
    table: pd.DataFrame
    status: str
    objective: float
    bound: float
    resolution: float
    seconds: float
    interrupted: bool = False
    baseline: tuple[str, float] | None = None  # a plainer way to decide, and its objective
    notes: tuple[str, ...] = ()
    uncertainty: dict[str, Any] = field(default_factory=dict)  # the policy, and what it measured
    front: tuple["Schedule", ...] = ()  # plans that trade `traded` off, the best in the first first
    traded: tuple[str, ...] = ()
    moved: int | None = None  # jobs that changed machine or start since the earlier plan
    baseline_table: pd.DataFrame | None = None  # the baseline's own plan
    expected: Expected | None = None  # if the model's errors are known

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline(self.problem, self.table, self.resolution)

    @cached_property
    def running_order(self) -> RunningOrder:
        if self.uncertainty.get("execution") == "first-free":
            return first_free(self.timeline, self.table["turn"].to_numpy())
        return running_order(self.timeline)

    @cached_property
    def baseline_timeline(self) -> Timeline | None:
        if self.baseline is None or self.baseline_table is None:
            return None
        return Timeline(self.problem, self.baseline_table, self.resolution)

    @property
    def measures(self) -> dict[str, float]:
        """Every term of an objective that the problem can have, such as makespan and cost."""
        return self.timeline.measures

    @property
    def front_table(self) -> pd.DataFrame:
        """A row for each plan of `front`, numbered from 1."""
        values = {name: [plan.measures[name] for plan in self.front] for name in self.traded}
        return pd.DataFrame({"plan": range(1, len(self.front) + 1), **values})

    @property
    def gap(self) -> float:
        """How far the objective may be above the optimum, as a fraction of the objective."""
        return (self.objective - self.bound) / abs(self.objective) if self.objective else 0.0

    @property
    def gain(self) -> float | None:
        """The fraction of the baseline's objective that this schedule saves."""
        if self.baseline is None:
            return None
        gain = 1 - self.objective / self.baseline[1] if self.baseline[1] else 0.0
        return gain if abs(gain) > 1e-12 else 0.0

    @property
    def inputs(self) -> pd.DataFrame:
        """Each job's columns as scheduled: choices, machine attributes and what follows."""
        return self.timeline.inputs.drop(columns=AT_ONCE, errors="ignore")

    def violations(self, table: pd.DataFrame | None = None) -> list[str]:
        """The rules that this schedule, or an edited copy of its table, breaks."""
        return violations(self.problem, self.table if table is None else table, self.resolution)

    def carried_out(self, durations: ArrayLike) -> pd.DataFrame:
        """`job`, `start` and `end` if the plan's order is kept, but the jobs last `durations`."""
        return carried_out(self.timeline, self.running_order, durations)

    def summary(self) -> dict[str, Any]:
        name, objective = self.baseline or (None, None)
        calendar = self.problem.jobs.calendar
        return {
            "status": self.status,
            "objective": self.objective,
            "bound": self.bound,
            "seconds": round(self.seconds, 3),
            "gap": self.gap,
            "minimised": self.problem.objective,
            "jobs": len(self.table),
            "origin": calendar and calendar.origin.isoformat(),
            "unit": UNITS.get(self.problem.jobs.unit or ""),
            "now": self.problem.jobs.now,
            "measures": self.measures,
            "resolution": self.resolution,
            "rounding": f"durations and dates are rounded up to multiples of {self.resolution:g}",
            "choice_steps": {c.name: c.step for c in self.problem.choices if c.step},
            "baseline": name and {"name": name, "objective": objective, "gain": self.gain},
            "expected": self.expected and asdict(self.expected),
            "front": self.front_table.to_dict("records"),
            "moved": self.moved,
            "unused_columns": list(self.problem.unused),
            "uncertainty": self.uncertainty,
            "interrupted": self.interrupted,
            "notes": list(self.notes),
        }

    def __repr__(self) -> str:
        return (
            f"<Schedule of {len(self.table)} jobs: {self.status}, {self.problem.objective} "
            f"{self.objective:.7g}, bound {self.bound:.7g}>"
        )


def schedule_table(
    problem: Problem,
    tick: Unit,
    *,
    machine: Ints | None,
    mode: Ints,
    setting: Ints,
    start: Floats,
    end: Floats,
) -> pd.DataFrame:
    """A plan in the user's names. `mode` holds rows of `Problem.table`."""
    jobs = problem.jobs
    if problem.machines is None or machine is None:
        names: Any = lanes(start, end)
    else:
        names = [problem.machines.names[position] for position in machine.tolist()]
    start = np.where(jobs.running, jobs.started, start)
    kind = np.int64 if tick.step % 1 == 0 and not (start % 1).any() else float
    columns = {
        "job": jobs.table["job"],
        "machine": names,
        "start": start.astype(kind),
        "end": np.asarray(end).astype(kind),
        **{c.name: c.values[setting[:, k]] for k, c in enumerate(problem.choices)},
    }
    if problem.modes is not None:
        columns["mode"] = problem.modes.number[mode]
    if jobs.calendar is not None:
        columns |= {"starts_at": jobs.calendar.dates(start), "ends_at": jobs.calendar.dates(end)}
    return pd.DataFrame(columns)


def lanes(start: Floats, end: Floats) -> Ints:
    """As few lanes as are needed for no two jobs of one to overlap, numbered from 1."""
    lane, starts, ends = [0] * len(start), start.tolist(), end.tolist()
    busy: list[tuple[float, int]] = []
    idle: list[int] = []
    for job in np.lexsort((end, start)).tolist():
        while busy and busy[0][0] <= starts[job]:
            heapq.heappush(idle, heapq.heappop(busy)[1])
        lane[job] = heapq.heappop(idle) if idle else len(busy) + 1
        heapq.heappush(busy, (ends[job], lane[job]))
    return np.array(lane)
