"""A batch of Spark sorts at least cost, under deadlines and a quota on each machine type.

python examples/cloud_batch.py FOLDER    # with c3o_sort.tsv (Will, Bader and Thamsen 2020)

The model never sees the sizes in the batch, and the plans are scored on their measured runtimes.
The prices, quotas and deadlines are made up.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from eml import learn
from eml.scheduling import schedule

JOB = ["data_size_MB", "line_length", "lines"]
TYPES = pd.DataFrame(
    {
        "machine_type": ["c4.2xlarge", "m4.2xlarge", "r4.2xlarge"],
        "price": [0.40, 0.40, 0.53],  # dollars a node and hour
        "instance_count": [12, 12, 16],  # the quota
    }
)


def batch(folder, count=18, seed=0, deadlines=(250, 500, 900)):
    """Jobs with deadlines, a model that has not seen them, and every way's real runtime."""
    log, rng = pd.read_csv(Path(folder, "c3o_sort.tsv"), sep="\t"), np.random.default_rng(seed)
    sizes = log[JOB].drop_duplicates().sort_values(JOB)
    unseen = sizes.iloc[1:-1].sample(2, random_state=seed)
    is_unseen = log.set_index(JOB).index.isin(unseen.set_index(JOB).index)
    jobs = unseen.sample(count, replace=True, random_state=seed).reset_index(drop=True)
    jobs = jobs.assign(job=range(1, count + 1), deadline=rng.choice(deadlines, count))
    real = log[is_unseen].groupby([*JOB, "machine_type", "instance_count"])["gross_runtime"]
    return jobs, learn.fit(log[~is_unseen], "gross_runtime"), real.median()


def plan(jobs, model, nodes=None, **settings):
    return schedule(
        jobs,
        model,
        machines=TYPES,
        capacity="instance_count",
        choose={"instance_count": nodes},
        cost="price*instance_count/3600",
        objective="cost",
        unit="s",
        **settings,
    )


def scored(result, real):
    """What the plan costs and how it ends, if its order is kept and the jobs take what they did."""
    rows = result.inputs
    seconds = real[rows.set_index(real.index.names).index].to_numpy()
    end = result.carried_out(seconds)["end"]
    return {
        "predicted cost": result.measures["cost"],
        "real cost": rows["price"] * rows["instance_count"] @ seconds / 3600,
        "predicted makespan": result.measures["makespan"],
        "real makespan": end.max(),
        "deadlines missed": int((end > rows["deadline"]).sum()),
    }


if __name__ == "__main__":
    jobs, model, real = batch(sys.argv[1])
    result = plan(jobs, model, front="cost,makespan", time_limit=20)
    print(pd.DataFrame(scored(point, real) for point in result.front).round(2))
