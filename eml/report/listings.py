"""The tables of a schedule's page: jobs, orders, machines and the critical path."""

import numpy as np
import pandas as pd

from eml.predictors.arrays import Floats
from eml.report.page import Page, number
from eml.report.quantities import Quantities
from eml.scheduling.critical import Step
from eml.scheduling.ways import as_text

_MOST_ROWS, _MOST_DETAILED = 500, 10_000


def _times(units: Quantities, name: str, times: Floats) -> dict[str, list[str]]:
    """A column of moments, blank where there is none."""
    text, known = np.full(len(times), "", object), np.isfinite(times)
    text[known] = units.moments(times[known])
    is_dated = units.schedule.problem.jobs.calendar is not None
    return {name if is_dated else _headed(units, name): text.tolist()} if known.any() else {}


def _headed(units: Quantities, name: str) -> str:
    return f"{name} ({units.unit})"


def _lengths(units: Quantities, name: str, lengths: Floats) -> dict[str, Floats]:
    """A column of lengths of time, blank where they are zero."""
    shown = np.where(lengths > 0, lengths * units.scale, np.nan)
    return {_headed(units, name): shown} if lengths.any() else {}


def job_details(units: Quantities) -> pd.DataFrame:
    """A row of text for each job in order of start, or for the first of very many."""
    schedule, problem = units.schedule, units.schedule.problem
    line, jobs = schedule.timeline, problem.jobs
    job = np.argsort(schedule.table["start"].to_numpy(), kind="stable")
    job = job if len(job) <= _MOST_DETAILED else job[:_MOST_ROWS]
    table, rows = schedule.table.iloc[job], line.rows.iloc[job]
    named = [jobs.orders, problem.setup and problem.setup.column, *problem.exclusive]
    chosen = [*(choice.name for choice in problem.choices), *problem.predicted, *problem.capacity]
    chosen += [name for name in problem.amounts if name in problem.table]
    columns = {
        "job": as_text(table["job"]),
        **{name: as_text(rows[name]) for name in named if name},
        **({} if problem.machines is None else {"machine": as_text(table["machine"])}),
        **_times(units, "start", table["start"].to_numpy(float)),
        **_times(units, "end", line.end[job]),
        **{name: rows[name] for name in chosen},
        **{name: table[name] for name in ("mode", "turn") if name in table},
        **_lengths(units, "changeover", line.changeover[job]),
        **_times(units, "due", jobs.due[job]),
        **_lengths(units, "late by", line.late_by[job]),
        **_times(units, "deadline", jobs.deadline[job]),
        **({"cost": line.cost[job]} if problem.price else {}),
    }
    return pd.DataFrame({name: _texts(pd.Series(cells)) for name, cells in columns.items()}, job)


def _texts(column: pd.Series) -> list[str]:
    code, values = pd.factorize(column)
    return np.array([*map(number, values.tolist()), ""], object)[code].tolist()


def add_jobs(page: Page, details: pd.DataFrame, caption: str) -> None:
    page.table("Jobs", details, f"In order of start. {caption}", limit=_MOST_ROWS)


def add_orders(page: Page, units: Quantities) -> None:
    line, jobs = units.schedule.timeline, units.schedule.problem.jobs
    if jobs.orders is None:
        return
    final, end = jobs.final, jobs.order_ends(line.end)[jobs.final]
    names = as_text(jobs.table[jobs.orders]).fillna(as_text(jobs.table["job"]))
    columns = {
        jobs.orders: names.to_numpy()[final],
        **_times(units, "ends", end),
        **_times(units, "due", jobs.due[final]),
        **_lengths(units, "late by", line.late_by[final]),
        **({"cost": np.bincount(jobs.order, line.cost)} if line.problem.price else {}),
    }
    table = pd.DataFrame(columns).iloc[np.lexsort((end, -line.late_by[final]))]
    page.table("Orders", table, "The late ones first.", half=True)


def add_machines(page: Page, units: Quantities) -> None:
    line, problem = units.schedule.timeline, units.schedule.problem
    if (machines := problem.machines) is None:
        return
    count = len(machines.names)
    opened = np.full(len(machines.first), line.start.min())
    hours = line.open_time(np.arange(len(opened)), opened, 0 * opened + line.end.max())

    def summed(values: Floats) -> Floats:
        return np.bincount(line.machine, values, count).astype(float)

    use, loads = {}, {"busy": summed(line.worked)} if not machines.capacity else {}
    for name, sizes in machines.capacity.items():
        load = summed(line.rows[name].to_numpy(float) * line.worked)
        loads[name] = load / np.maximum(sizes[machines.kind], 1e-300)
    for name, load in loads.items():
        use[f"{name} (%)"] = (100 * load / np.maximum(hours[machines.kind], 1e-300)).round()
    columns = {
        "machine": list(map(str, machines.names)),
        "jobs": np.bincount(line.machine, minlength=count),
        **use,
        **_lengths(units, "changeovers", summed(line.changeover)),
        **({"cost": summed(line.cost)} if problem.price else {}),
    }
    caption = "Shares are of the open time from the first start to the last end."
    page.table("Machines", pd.DataFrame(columns), caption, half=True)


def add_critical_path(page: Page, units: Quantities, path: list[Step]) -> None:
    table, job = units.schedule.table, [step.job for step in path]
    has_machines = units.schedule.problem.machines is not None
    columns = {
        **{
            name: as_text(table[name]).to_numpy()[job]
            for name in ["job", "machine"][: 1 + has_machines]
        },
        **_times(units, "start", table["start"].to_numpy(float)[job]),
        **_times(units, "end", table["end"].to_numpy(float)[job]),
        "waits for": [step.waits_for for step in path],
    }
    caption = "The chain that sets the last end. A delay in any of these jobs holds up the next."
    page.table("Critical path", pd.DataFrame(columns), caption)
