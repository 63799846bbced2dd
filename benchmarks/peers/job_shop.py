"""PyJobShop on CP-SAT, given the same tables as `schedule`."""

from typing import Any

import numpy as np
import pandas as pd
from pyjobshop import Model

# With two workers CP-SAT did better without its LP, but for these classes.
_WITH_LP = ("job_shop", "unrelated")


def solve(kind: str, keywords: dict[str, Any], seconds: float, threads: int) -> float:
    """The objective, or NaN if it finds no schedule. Building the model is off its clock."""
    result = _model(**keywords).solve(
        time_limit=seconds,
        display=False,
        num_workers=threads,
        linearization_level=int(kind in _WITH_LP),
    )
    return result.objective if np.isfinite(result.objective) else np.nan


def _model(
    jobs: pd.DataFrame,
    objective: str,
    modes: pd.DataFrame | None = None,
    orders: str | None = None,
    capacity: dict[str, int] | None = None,
    total: dict[str, int] | None = None,
    machines: int | None = None,
) -> Model:
    model, tasks, last = Model(), {}, {}
    for row in jobs.to_dict("records"):
        own = None
        if objective != "makespan":
            own = model.add_job(weight=row["weight"], due_date=row.get("due"))
        task = tasks[row["job"]] = model.add_task(job=own)
        if orders:
            if row[orders] in last:
                model.add_end_before_start(last[row[orders]], task)
            last[row[orders]] = task
    for job, after in zip(jobs["job"], jobs.get("after", ()), strict=False):
        for earlier in filter(None, after.split(";")):
            model.add_end_before_start(tasks[earlier], tasks[job])
    resources = {name: model.add_renewable(most) for name, most in (capacity or {}).items()}
    resources |= {name: model.add_consumable(most) for name, most in (total or {}).items()}
    modes = jobs if modes is None else modes
    if machines == 1:
        modes = modes.assign(machine="only")
    named = {name: model.add_machine() for name in dict.fromkeys(modes.get("machine", ()))}
    for row in modes.to_dict("records"):
        if named:
            model.add_mode(tasks[row["job"]], named[row["machine"]], row["duration"])
        else:
            demands = [row[name] for name in resources]
            model.add_mode(tasks[row["job"]], list(resources.values()), row["duration"], demands)
    weight = {"makespan": "makespan", "flow": "total_flow_time", "tardiness": "total_tardiness"}
    model.set_objective(**{f"weight_{weight[objective]}": 1})
    return model
