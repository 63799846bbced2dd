"""Generated logs whose true distributions are known."""

import numpy as np
import pandas as pd

SPEED = {"slow": 1.0, "medium": 1.5, "fast": 3.0}


def true_median(runs):
    return 20 * runs["size"] / runs["nodes"] ** 0.8 / runs["machine"].map(SPEED)


def experiments(count, seed=0, repeats=1):
    """Durations of a power law, with noise that `input` alone decides."""
    rng = np.random.default_rng(seed)
    runs = pd.DataFrame(
        {
            "nodes": rng.choice([1, 2, 4, 8], count),
            "machine": rng.choice(list(SPEED), count),
            "size": rng.uniform(5, 100, count).round(2),
            "input": rng.choice(["cached", "remote"], count),
        }
    )
    runs = runs.loc[runs.index.repeat(repeats)].reset_index(drop=True)
    noise = np.where(runs["input"] == "remote", 0.3, 0.03) * rng.normal(size=len(runs))
    return runs.assign(runtime=true_median(runs) * np.exp(noise))


def cluster(count, seed=0):
    """Users whose habit, the share of a request that they use, changes now and then."""
    rng = np.random.default_rng(seed)
    user, period = rng.integers(8, size=count), np.arange(count) // 250
    habit = rng.uniform(0.05, 0.8, (8, period.max() + 1))[user, period]
    requested = rng.choice([600, 1800, 3600], count)
    return pd.DataFrame(
        {
            "job": np.arange(count).astype(str),
            "submit": np.cumsum(rng.integers(0, 900, count)),
            "wait": rng.integers(0, 300, count),
            "runtime": np.ceil(requested * habit * rng.lognormal(0, 0.1, count)),
            "user": [f"u{number}" for number in user],
            "requested_time": requested,
            "requested_processors": rng.choice([1, 4], count),
            "state": "COMPLETED",
        }
    )
