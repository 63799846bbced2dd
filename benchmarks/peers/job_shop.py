"""PyJobShop on CP-SAT, given the same tables as `schedule`."""

import numpy as np
import pandas as pd
from pyjobshop import Model, SolveStatus

from benchmarks.harness import Limits, Outcome
from benchmarks.shop_statement import precedences
from benchmarks.shops import Shop

# With two workers CP-SAT did better without its LP, but for these classes.
_WITH_LP = ("job_shop", "unrelated")


def solve(problem: Shop, limits: Limits) -> Outcome:
    if "derive" in problem.keywords:
        return Outcome(False, note="it has no durations that vary by position", refused=True)
    result = _model(**problem.keywords).solve(
        time_limit=limits.seconds,
        display=False,
        num_workers=limits.threads,
        linearization_level=int(problem.kind in _WITH_LP),
    )
    value = result.objective if np.isfinite(result.objective) else np.nan
    return Outcome(result.status == SolveStatus.OPTIMAL, value, result.lower_bound)


def _model(
    jobs: pd.DataFrame,
    objective: str,
    modes: pd.DataFrame | None = None,
    orders: str | None = None,
    capacity: dict[str, int] | None = None,
    total: dict[str, int] | None = None,
    machines: int | None = None,
) -> Model:
    model, tasks = Model(), {}
    for row in jobs.to_dict("records"):
        own = None
        if objective != "makespan":
            own = model.add_job(weight=row["weight"], due_date=row.get("due"))
        tasks[row["job"]] = model.add_task(job=own)
    for earlier, later in precedences(jobs, orders):
        model.add_end_before_start(model.tasks[earlier], model.tasks[later])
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
