"""Workflow tasks on seven unlike machines, planned on predictions and scored on real runtimes.

The runs are from Bader et al. 2022 (CRC-FONDA/Lotaru-traces). The 200 tasks of a batch ran on all
seven machines, and none of their runs is in the training log.
"""

from pathlib import Path

import pandas as pd

from eml import learn
from eml.files.tables import read_table
from eml.scheduling import schedule

TASK = ["Workflow", "Task", "WorkflowInputSize", "WorkflowInputUncompressed"]
SECONDS = 2


def against_blind(data: Path, seeds: list[int]) -> pd.DataFrame:
    log = read_table(data / "jobs" / "lotaru.csv")
    log = log.assign(seconds=log["Realtime"] / 1000)[[*TASK, "Machine", "seconds"]]
    everywhere = log.pivot_table("seconds", TASK, "Machine", "median").dropna()
    rows = []
    for seed in seeds:
        real = everywhere.sample(200, random_state=seed)
        training = log[~pd.MultiIndex.from_frame(log[TASK]).isin(real.index)]
        jobs = real.index.to_frame(index=False).assign(job=range(len(real)))
        machines, real = pd.DataFrame({"Machine": real.columns}), real.reset_index(drop=True)
        models = [learn.fit(training, "seconds", columns) for columns in ([*TASK, "Machine"], TASK)]
        for objective in ("makespan", "flow"):
            aware, blind = (
                schedule(jobs, model, machines=machines, objective=objective, time_limit=SECONDS)
                for model in models
            )
            plans = (aware.table, False), (blind.table, False), (blind.table, True)
            ends = (_carried_out(plan, real, first_free) for plan, first_free in plans)
            scores = [end.max() if objective == "makespan" else end.sum() for end in ends]
            savings = [f"{1 - scores[0] / other:.1%}" for other in scores[1:]]
            rows.append((seed, objective, aware.objective, f"{aware.gap:.2%}", *scores, *savings))
    columns = [
        "predicted",
        "gap",
        "real",
        "blind",
        "blind, first free",
        "saved",
        "saved, first free",
    ]
    return pd.DataFrame(rows, columns=["seed", "objective", *columns])


def _carried_out(plan: pd.DataFrame, real: pd.DataFrame, first_free: bool) -> pd.Series:
    """The real end times, on the planned machines or on whichever comes free first."""
    free_at, ends = pd.Series(0.0, real.columns), {}
    for job, planned in plan.sort_values("start", kind="stable")[["job", "machine"]].to_numpy():
        machine = free_at.idxmin() if first_free else planned
        free_at[machine] = ends[job] = free_at[machine] + real.loc[job, machine]
    return pd.Series(ends)
