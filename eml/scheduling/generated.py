"""A generated cluster, for the demo: how many nodes suit a job depends on the job.

Work divides over the nodes, but each node adds coordination, and a job whose data does not fit in
its nodes' memory spills to disk. Runtimes are in seconds.
"""

import numpy as np
import pandas as pd

POOL = 32
NODES = (1, 2, 4, 6, 8, 12, 16)
_NODE_MEMORY_GB = 16
# For each application: seconds of work a gigabyte, memory a gigabyte, and seconds lost a node.
_APPLICATIONS = {"sort": (14, 1.0, 4.0), "join": (20, 2.0, 7.0), "train": (38, 3.0, 1.5)}


def generated_jobs(count: int, seed: int = 1) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    application = rng.choice(list(_APPLICATIONS), count)
    return pd.DataFrame(
        {
            "job": [f"{name}-{k + 1}" for k, name in enumerate(application)],
            "application": application,
            "input_gb": np.exp(rng.uniform(np.log(4), np.log(80), count)).round(1),
        }
    )


def generated_log(count: int = 1500, seed: int = 0) -> pd.DataFrame:
    runs, rng = generated_jobs(count, seed).drop(columns="job"), np.random.default_rng([seed, 1])
    nodes, size = rng.choice(NODES, count), runs["input_gb"].to_numpy()
    work, memory, loss = np.array([_APPLICATIONS[name] for name in runs["application"]]).T
    spilled = np.maximum(1 - nodes * _NODE_MEMORY_GB / (memory * size), 0)
    runtime = 20 + work * size / nodes * (1 + 2.5 * spilled) + loss * nodes
    return runs.assign(nodes=nodes, runtime=(runtime * rng.lognormal(0, 0.05, count)).round(1))
