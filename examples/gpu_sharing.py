"""Training jobs that may share a GPU, two at a time, with a model of how they slow one another.

python examples/gpu_sharing.py FOLDER    # with Gavel's throughputs (Narayanan et al. 2020)

The model's log is generated from the measured throughputs of 70% of the pairs. The plans are scored
on the measured throughputs of all.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from eml import learn
from eml.scheduling import schedule

GPUS = pd.DataFrame({"machine": ["gpu0", "gpu1", "gpu2", "gpu3"], "slots": 2})
NO_ROOM = 0.1  # the pace that the log shows for a pair that does not fit in memory


def paces(folder, gpu="v100"):
    """The pace of each network beside each other, as a share of its pace alone."""
    alone, pairs = (pd.read_csv(Path(folder, f"throughput_{n}.csv")) for n in ("solo", "pairs"))
    alone = alone.query("gpu == @gpu and gpus == 1").set_index("job")["steps_per_s"]
    pairs = pairs.query("gpu == @gpu and gpus == 1 and other_gpus == 1")
    table = pairs.pivot_table("steps_per_s", "job", "other")
    return table.div(alone, axis=0).assign(none=1.0)


def model_of(pace, seed=0, runs=4000):
    rng, count = np.random.default_rng(seed), len(pace)
    seen = np.triu(rng.random((count, count)) < 0.7)
    network, beside = np.nonzero(np.column_stack([seen | seen.T, np.ones(count)]))
    odds = np.where(beside == count, 5.0, 1.0)  # a fifth of the runs are alone
    run = rng.choice(len(network), runs, p=odds / odds.sum())
    log = pd.DataFrame({"network": pace.index[network[run]], "beside": pace.columns[beside[run]]})
    log["alone"] = rng.integers(20, 121, runs)
    log["minutes"] = log["alone"] / np.maximum(pace.to_numpy()[network[run], beside[run]], NO_ROOM)
    return learn.fit(log, "minutes", ["network", "beside", "alone"])


def batch(pace, count=24, seed=0):
    """`alone` is the minutes that a job takes on a GPU of its own."""
    rng = np.random.default_rng([seed, 1])
    columns = {"network": rng.choice(pace.index, count), "alone": rng.integers(20, 121, count)}
    return pd.DataFrame({"job": range(1, count + 1), **columns})


def plans(jobs, model, **settings):
    solo = jobs.assign(duration=jobs["alone"], slots=1)
    return {
        "with the model": schedule(
            jobs, model, machines=GPUS[["machine"]], derive={"beside": "beside:network"}, **settings
        ),
        "blind to neighbours": schedule(solo, machines=GPUS, capacity="slots", **settings),
        "never sharing": schedule(solo, machines=GPUS[["machine"]], **settings),
    }


def real_ends(plan, jobs, pace):
    """Each job starts once those planned to end before it have, and it fits beside what runs."""
    network, left = jobs["network"], jobs["alone"].astype(float).to_dict()
    end = pd.Series(np.nan, jobs.index)
    for _, own in plan.sort_values("start", kind="stable").groupby("machine"):
        waiting, running, clock = list(own.index), [], 0.0
        while waiting or running:
            for job in list(waiting):
                ahead = own.index[own["end"] <= own["start"][job]]
                fits = all(pace.loc[network[job], network[other]] > 0 for other in running)
                if len(running) < 2 and fits and end[ahead].notna().all():
                    running.append(waiting.pop(waiting.index(job)))
            beside = [*network[running[::-1]]] if len(running) == 2 else ["none"]
            rate = {j: pace.loc[network[j], b] for j, b in zip(running, beside, strict=True)}
            step = min(left[job] / rate[job] for job in running)
            clock += step
            for job in rate:
                left[job] -= step * rate[job]
                if left[job] < 1e-9:
                    end[job] = clock
                    running.remove(job)
    return end


if __name__ == "__main__":
    pace = paces(sys.argv[1])
    jobs = batch(pace)
    for name, result in plans(jobs, model_of(pace), objective="makespan").items():
        real = real_ends(result.table, jobs, pace).max()
        print(f"{name}: planned {result.objective:.0f} minutes, really {real:.0f}")
