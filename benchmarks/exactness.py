"""How often a MILP solver's raw solution is wrong where a point has no room for rounding."""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import eml
from benchmarks.summary import markdown
from tests.embedding.solvers import SOLVERS
from tests.embedding.test_exact_points import (
    boosted,
    categorical,
    generated,
    on_thresholds,
    zero_heavy,
)

HOSTS = "highs", "pyomo", "scip", "gurobi"
CASES = {
    "ordinary inputs": lambda rng: (boosted(*(data := generated(rng))), data[0]),
    "objective pushes on inputs": lambda rng: CASES["ordinary inputs"](rng),
    "30% zeros, both signs": lambda rng: zero_heavy(rng, signed=True),
    "30% zeros, no negatives": lambda rng: zero_heavy(rng, signed=False),
    "category, not rounded": categorical,
    "held on thresholds": lambda rng: (boosted(*(data := generated(rng, smallest=-2))), data[0]),
}


def verdicts(case: str, host: str, model: Any, X: np.ndarray, seed: int) -> Iterator[bool]:
    """For a minimum and a maximum: whether the claim is the prediction, and beats the data."""
    rng, solver = np.random.default_rng(seed), SOLVERS[host]()
    x = solver.variables(X.min(axis=0), X.max(axis=0), [0] if "category" in case else [])
    output = eml.embed(solver.model, model, x).outputs[0]
    push = rng.normal(size=len(x)) / np.ptp(X, axis=0) * ("pushes" in case)
    if "thresholds" in case:
        X = on_thresholds(model, X, rng)[None]
        for variable, value in zip(x, X[0], strict=True):
            solver.pin(variable, value)
    objective = output + sum(float(w) * v for w, v in zip(push, x, strict=True) if w)
    for sense, sign in (("min", -1), ("max", 1)):
        best = solver.optimise(objective, sense)
        if best is None:
            yield False
            continue
        # SCIP returns any value that an equation holds a rounding step off, so use the value held.
        point = X if "thresholds" in case else solver.read(x)[None]
        is_prediction = abs(solver.value(output) - model.predict(point)[0]) < 1e-5
        yield is_prediction and sign * best >= (sign * (model.predict(X) + X @ push)).max() - 1e-4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=1000)
    options = parser.parse_args()
    wrong = pd.DataFrame(0, list(CASES), HOSTS)
    for case, train in CASES.items():
        for seed in range(options.first_seed, options.first_seed + options.models):
            model, X = train(np.random.default_rng(seed))
            for host in HOSTS:
                wrong.loc[case, host] += sum(not ok for ok in verdicts(case, host, model, X, seed))
    print(markdown(wrong.rename_axis(f"wrong of {2 * options.models}").reset_index()))


if __name__ == "__main__":
    main()
