"""A finished schedule, in the user's own names and units."""

import heapq
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from eml.predictors.arrays import Ints
from eml.scheduling.core.instance import Instance, Plan
from eml.scheduling.problem import Problem
from eml.scheduling.validate import model_rows, violations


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

    @property
    def gap(self) -> float:
        """How far the objective may be above the optimum, as a fraction of the objective."""
        return (self.objective - self.bound) / abs(self.objective) if self.objective else 0.0

    @property
    def gain(self) -> float | None:
        """The fraction of the baseline's objective that this schedule saves."""
        if self.baseline is None:
            return None
        return 1 - self.objective / self.baseline[1] if self.baseline[1] else 0.0

    @property
    def inputs(self) -> pd.DataFrame:
        """Each job's columns as scheduled: choices, machine attributes and what follows."""
        return model_rows(self.problem, self.table)

    def violations(self, table: pd.DataFrame | None = None) -> list[str]:
        """The rules that this schedule, or an edited copy of its table, breaks."""
        return violations(self.problem, self.table if table is None else table, self.resolution)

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
            "unit": calendar and calendar.unit,
            "resolution": self.resolution,
            "rounding": f"durations and dates are rounded up to multiples of {self.resolution:g}",
            "choice_steps": {c.name: c.step for c in self.problem.choices if c.step},
            "baseline": name and {"name": name, "objective": objective, "gain": self.gain},
            "uncertainty": self.uncertainty,
            "interrupted": self.interrupted,
            "notes": list(self.notes),
        }

    def __repr__(self) -> str:
        return (
            f"<Schedule of {len(self.table)} jobs: {self.status}, {self.problem.objective} "
            f"{self.objective:.7g}, bound {self.bound:.7g}>"
        )


def table_of(instance: Instance, plan: Plan) -> pd.DataFrame:
    problem = instance.problem
    if problem.machines is None:
        machine: Any = _lanes(plan)
    else:
        machine = [problem.machines.names[m] for m in np.concatenate(instance.groups)[plan.machine]]
    kind = np.int64 if instance.tick.step % 1 == 0 else float
    table = pd.DataFrame(
        {
            "job": problem.jobs.table["job"],
            "machine": machine,
            "start": instance.time(plan.start).astype(kind),
            "end": instance.time(plan.end).astype(kind),
            **{c.name: c.values[plan.modes.setting[:, k]] for k, c in enumerate(problem.choices)},
        }
    )
    if (calendar := problem.jobs.calendar) is None:
        return table
    return table.assign(
        starts_at=calendar.dates(table["start"]), ends_at=calendar.dates(table["end"])
    )


def _lanes(plan: Plan) -> Ints:
    """With no limit on machines, number as few as are needed, from 1."""
    lane, end = np.zeros(len(plan.start), np.int64), plan.end
    busy: list[tuple[int, int]] = []
    idle: list[int] = []
    for job in np.lexsort((end, plan.start)).tolist():
        while busy and busy[0][0] <= plan.start[job]:
            heapq.heappush(idle, heapq.heappop(busy)[1])
        lane[job] = heapq.heappop(idle) if idle else len(busy) + 1
        heapq.heappush(busy, (end[job], lane[job]))
    return lane
