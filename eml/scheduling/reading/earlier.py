"""An earlier plan as a place to start from."""

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files import times
from eml.files.columns import label_text, numbers, require_column, respell
from eml.files.tables import Source, read_table
from eml.predictors.arrays import Floats, Ints
from eml.scheduling.precedences import rows_by_name
from eml.scheduling.problem import Choice, Problem
from eml.scheduling.rules import Hint
from eml.scheduling.ways import as_text


def read_plan(source: Source, problem: Problem) -> Hint:
    """The jobs that are gone are passed over, as are machines and values that no longer exist."""
    names = ["job", "machine", "start", "starts_at", "mode", *(c.name for c in problem.choices)]
    table = respell(read_table(source, text=("job", "machine")), names)
    for name in ("job", "start"):
        require_column(table, name, "The earlier plan")
    job = table["job"].map(lambda name: label_text(name).strip())
    job = job.map(rows_by_name(problem.jobs.table["job"]))
    if job.isna().all():
        raise EmlError("The earlier plan has none of these jobs. Check --start, or leave it out.")
    for name in table["job"][job.notna() & job.duplicated()]:
        raise EmlError(f"The earlier plan has job {name} twice. Keep one row.")
    calendar = problem.jobs.calendar
    if calendar is not None and "starts_at" in table:
        start = _on_new_clock(
            numbers(table, "start"),
            calendar.count(times.instants(table, "starts_at")),
            1 / calendar.seconds,
        )
    else:
        start = numbers(table, "start")
    table = table.assign(start=start)[job.notna()].set_axis(job.dropna().astype(int))
    return hint_of(problem, table.reindex(range(len(problem.jobs))))


def _on_new_clock(start: Floats, by_date: Floats, second: float) -> Floats:
    """The dates are whole seconds. Unless they were edited, `start` has the fractions."""
    shifted = start + np.median(by_date - start) // second * second
    return min(
        (
            s
            for s in (start, shifted, shifted + second)
            if np.abs(s - by_date).max() < 0.51 * second
        ),
        key=lambda s: np.abs(s - by_date).max(),
        default=by_date,
    )


def hint_of(problem: Problem, table: pd.DataFrame) -> Hint:
    """From a plan's table with a row for each job in order, blank where it has none."""
    count = len(problem.jobs)
    machine, mode = np.full(count, -1), np.arange(count)
    if problem.machines is not None and "machine" in table:
        codes, names = pd.factorize(table["machine"])
        found = [problem.machines.find(name) for name in names]
        machine = np.array([*(own[0] if len(own) == 1 else -1 for own in found), -1])[codes]
    if (modes := problem.modes) is not None:
        number = pd.to_numeric(table["mode"], errors="coerce") if "mode" in table else 0 * mode
        known = pd.MultiIndex.from_arrays([modes.job, modes.number.astype(float)])
        mode = known.get_indexer(pd.MultiIndex.from_arrays([mode, np.asarray(number, float)]))
    setting = np.array([_positions(choice, table) for choice in problem.choices], np.int64)
    return Hint(
        machine=machine,
        mode=mode,
        setting=setting.reshape(len(problem.choices), count).T,
        start=table["start"].to_numpy(float),
    )


def _positions(choice: Choice, table: pd.DataFrame) -> Ints:
    if choice.name not in table:
        return np.full(len(table), -1)
    if choice.values.dtype.kind in "iuf":
        given = pd.to_numeric(table[choice.name], errors="coerce").astype(float)
        return pd.Index(choice.values.astype(float)).get_indexer(given)
    return pd.Index(as_text(pd.Series(choice.values))).get_indexer(as_text(table[choice.name]))
