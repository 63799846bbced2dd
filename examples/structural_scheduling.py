"""A schedule that no table of durations could hold, solved through the structural encodings.

Three renders share one machine and an energy budget. A render's duration depends on its clock
speed, a continuous choice, and on its start time, because the machine heats up. The start is not
known until the schedule is, so the network itself goes into the solver, once for each job.
The log is generated.
"""

import numpy as np
import pandas as pd
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from eml.scheduling import Range, schedule

rng = np.random.default_rng(0)
log = pd.DataFrame(
    rng.uniform([2, 1, 0], [12, 3, 40], (600, 3)), columns=["frames", "ghz", "minute"]
)
minutes = log["frames"] / log["ghz"] ** 0.7 * (1 + log["minute"] / 40) + 1
network = MLPRegressor(
    hidden_layer_sizes=(8,), solver="lbfgs", tol=1e-3, max_iter=2000, random_state=0
)
model = make_pipeline(StandardScaler(), network).fit(log, minutes)

jobs = pd.DataFrame({"job": list("ABC"), "frames": [9, 4, 11], "weight": [3, 1, 1]})
result = schedule(
    jobs,
    model,
    choose={"ghz": Range(1.0, 3.0)},
    derive={"minute": "start"},
    budget={"ghz": 40},
    solver="milp",
    time_limit=30,
)
print(result)
print(f"{result.gain:.1%} better than the best schedule found with one speed for all")
print(result.table.assign(predicted=model.predict(result.inputs[log.columns])))
