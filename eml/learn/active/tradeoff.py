"""Accuracy against optimisation: what a larger model costs to solve, and what it truly gains."""

import time
from collections.abc import Sequence

import numpy as np
import pandas as pd

from eml.learn.active.designs import whole_number
from eml.learn.active.experiment import Experiment
from eml.learn.active.loop import System, check_system, succeeded
from eml.learn.active.runs import ERROR, Store, simulate


def accuracy_study(
    system: System,
    runs: int,
    sizes: Sequence[int] = (0, 2, 4, 8, 16),
    *,
    held_out: int | None = None,
    store: Store = None,
    n_jobs: int = 1,
    seed: int = 0,
) -> pd.DataFrame:
    """Fit a model of each size to one design of `runs`, decide on it once, and simulate that.

    Size 0 is a linear model. A row a size has the root mean squared `error` on `held_out` further
    runs (a quarter as many), the `seconds` to decide, the decision's `predicted` and `true`
    objective, and whether it is truly `feasible`.
    """
    check_system(system)
    sizes = [whole_number("A size", size, 0) for size in np.ravel(sizes).tolist()]
    held_out = max(2, whole_number("`runs`", runs, 2) // 4) if held_out is None else held_out
    design = system.design(whole_number("`held_out`", held_out, 2), seed + 1)
    training, testing = (
        succeeded(simulate(system.simulator, rows, store, n_jobs))
        for rows in (system.design(runs, seed), design)
    )
    rows = []
    for size in sizes:
        model = system.fit(training, size, None, None)
        expected = system.predict(model, testing)
        if isinstance(system, Experiment):  # the limited outputs have units of their own
            expected = expected[[system.objective]]
        errors = expected.to_numpy() - testing[expected.columns].to_numpy()
        began = time.perf_counter()
        decision = system.decide(model, None, seed)
        seconds = time.perf_counter() - began
        run = simulate(system.simulator, decision, store, n_jobs)
        true = violation = np.nan
        if run[ERROR].isna().all():
            (true,), (violation,) = system.judge(run)
        predicted = system.judge(system.predict(model, decision))[0][0]
        rows.append((size, np.sqrt(np.mean(errors**2)), seconds, predicted, true, violation == 0))
    return pd.DataFrame(rows, columns=["size", "error", "seconds", "predicted", "true", "feasible"])
