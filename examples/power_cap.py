"""A power limit for each training job, so that four GPUs stay under a cap and finish soonest.

python examples/power_cap.py FOLDER    # with power_v100.csv (Zeus, You et al. 2023)

One model learns the time and another the power, neither from the batch's own configurations. The
plans are scored on the measured times and powers.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from eml import learn
from eml.scheduling import schedule
from eml.scheduling.validate import usage

JOB = ["dataset", "batch_size"]
GPUS, CAP = 4, 560  # watts


def batch(folder, count=16, seed=0):
    """Jobs of one epoch, two models that have not seen them, and what was measured."""
    runs = pd.read_csv(Path(folder, "power_v100.csv"))
    runs = runs[runs["dataset"].isin(["imagenet", "librispeech", "sentiment140", "squad"])]
    kinds = runs[JOB].drop_duplicates().sort_values(JOB)
    sizes = kinds.groupby("dataset")["batch_size"]
    inner = kinds[
        kinds["batch_size"].between(sizes.transform("min") + 1, sizes.transform("max") - 1)
    ]
    unseen = inner.groupby("dataset").sample(2, random_state=seed)
    is_unseen = runs.set_index(JOB).index.isin(unseen.set_index(JOB).index)
    jobs = unseen.sample(count, replace=True, random_state=seed).reset_index(drop=True)
    inputs, log = [*JOB, "power_limit"], runs[~is_unseen]
    models = [learn.fit(log, target, inputs) for target in ("time_per_epoch", "average_power")]
    return jobs.assign(job=range(1, count + 1)), *models, runs[is_unseen].set_index(inputs)


def plan(jobs, time_model, power_model, limits=None, **settings):
    return schedule(
        jobs,
        time_model,
        predict={"watts": power_model},
        choose={"power_limit": limits},
        machines=GPUS,
        capacity={"watts": CAP},
        objective="makespan",
        **settings,
    )


def scored(result, measured):
    real = measured.loc[result.inputs.set_index(measured.index.names).index]
    run = result.carried_out(real["time_per_epoch"])
    times, watts = usage(run["start"], run["end"], real["average_power"].to_numpy())
    return {
        "predicted makespan": result.objective,
        "real makespan": run["end"].max(),
        "peak watts": watts.max(),
        "time over the cap": np.diff(times) @ (watts[:-1] > CAP) / times[-1],
    }


if __name__ == "__main__":
    jobs, *models, measured = batch(sys.argv[1])
    for name, limits in {"chosen": None, "125 W for all": [125], "no limit": [250]}.items():
        print(name, pd.Series(scored(plan(jobs, *models, limits), measured)).round(2).to_dict())
