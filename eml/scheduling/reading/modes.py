"""The table of modes: a row for each way to run a job."""

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files.columns import label_text, require_column
from eml.scheduling.jobs import Jobs, numbers
from eml.scheduling.machines import Machines
from eml.scheduling.precedences import rows_by_name
from eml.scheduling.reading.columns import JOB_COLUMNS
from eml.scheduling.reading.fleet import Allowed, allowed_in, common
from eml.scheduling.rules import ModeTable
from eml.scheduling.ways import MOST_WAYS, same_values

LABELS = ("job", "machine", "eligible", "mode")  # these say whose mode it is, and set nothing


def mode_table(jobs: Jobs, given: pd.DataFrame) -> tuple[ModeTable, pd.DataFrame]:
    """The modes joined with their jobs, and their own rows in the same order.

    A job with no row has one mode, which its own columns describe.
    """
    require_column(given, "job", "The table of modes")
    if not 0 < len(given) <= MOST_WAYS:
        raise EmlError(f"There are {len(given):,} modes. Give between 1 and {MOST_WAYS:,}.")
    columns = [str(name) for name in given.columns if name not in LABELS]
    for name in set(columns) & set(JOB_COLUMNS):
        raise EmlError(f"`{name}` is the same in all of a job's modes. Move it to the jobs table.")
    for row in np.flatnonzero(given["job"].isna()):
        raise EmlError(f"Row {row + 1} of the modes names no job. Fill it in, or remove the row.")
    owner = given["job"].map(lambda name: label_text(name).strip())
    job = owner.map(rows_by_name(jobs.table["job"]))
    for row in np.flatnonzero(job.isna()):
        raise EmlError(
            f"Row {row + 1} of the modes is for job {owner.iloc[row]}, which is not among the "
            "jobs. Correct the name, or remove the row."
        )
    listed = job.to_numpy(np.int64)
    every = np.append(listed, np.setdiff1d(np.arange(len(jobs)), listed))
    order = np.argsort(every, kind="stable")
    job = every[order]
    given = given.reset_index(drop=True).reindex(order).reset_index(drop=True)
    table = jobs.table.iloc[job].reset_index(drop=True)
    number = pd.Series(job).groupby(job).cumcount().to_numpy() + 1
    for name in columns:
        if name in table and table[name].notna().any():
            own, set_by_mode = table[name], given[name]
            for row in np.flatnonzero(
                own.notna() & set_by_mode.notna() & ~same_values(own, set_by_mode)
            ):
                raise EmlError(
                    f"Job {table['job'][row]} has {own[row]} as {name!r}, but its mode "
                    f"{number[row]} has {set_by_mode[row]}. Give it in one of the two tables."
                )
            table[name] = own.astype(object).where(own.notna(), set_by_mode).infer_objects()
        else:
            table[name] = given[name]
    modes = ModeTable(table=table, job=job, number=number, columns=tuple(columns))
    return modes, given.assign(job=table["job"])


def allowed_modes(
    jobs: Jobs, own: list[Allowed], modes: ModeTable, given: pd.DataFrame, machines: Machines | None
) -> tuple[ModeTable, list[Allowed]]:
    """The modes that each job's own `machine`, `eligible` and `mode` leave, and their machines."""
    allowed = [
        common(own[job], places)
        for job, places in zip(modes.job.tolist(), allowed_in(given, machines), strict=True)
    ]
    pinned = numbers(jobs.table, "mode", blank=np.nan)[modes.job]
    kept = np.array([places != () for places in allowed]) & ~(np.abs(modes.number - pinned) > 0)
    for job in np.setdiff1d(modes.job, modes.job[kept]):
        raise EmlError(
            f"Job {jobs.names[job]} has no mode that agrees with its own `machine`, `eligible` "
            "and `mode`. Correct those, or add a mode."
        )
    return kept_modes(modes, kept), [allowed[row] for row in np.flatnonzero(kept)]


def kept_modes(modes: ModeTable, kept: np.ndarray) -> ModeTable:
    return ModeTable(
        table=modes.table[kept].reset_index(drop=True),
        job=modes.job[kept],
        number=modes.number[kept],
        columns=modes.columns,
    )
