"""What each level of bound tightening buys as networks get deeper."""

import argparse
import time

import numpy as np
import pandas as pd

import eml
from benchmarks.coupled import train
from benchmarks.harness import Limits
from benchmarks.peers import highs
from benchmarks.summary import markdown

INPUTS, WIDTH = 4, 12
METHODS = "interval", "linear", "lagrangian", "lp", "milp"


def measure(network: object, method: str, limit: float) -> dict[str, float]:
    began = time.monotonic()
    bounds = eml.tighten(network, -1, 1, method, time_limit=limit)
    spent, host = time.monotonic() - began, highs.new_host()
    x = host.addVariables(INPUTS, lb=-1, ub=1)
    host.setObjective(eml.embed(host, network, x, encoding="bigm", bounds=bounds).outputs[0])
    host.setMaximize()
    outcome = highs.run(host, Limits(time.monotonic() + limit, 1))
    solved = time.monotonic() - began - spent
    true_range = eml.optimize(network, -1, 1).value - eml.optimize(network, -1, 1, "min").value
    return {
        "range / true range": (bounds.upper - bounds.lower)[0] / true_range,
        "unstable": sum(bounds.unstable),
        "tighten (s)": spent,
        "solve (s)": solved,
        "closed": outcome.proven,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[100, 101])
    parser.add_argument("--depths", type=int, nargs="+", default=[2, 4, 6])
    parser.add_argument("--time-limit", type=float, default=2)
    options = parser.parse_args()
    runs = pd.DataFrame(
        {"layers": depth, "method": method} | measure(network, method, options.time_limit)
        for depth in options.depths
        for seed in options.seeds
        for network in train("ridges", 1, INPUTS, "network", (WIDTH,) * depth, seed).models
        for method in METHODS
    )
    table = runs.groupby(["layers", "method"], sort=False).mean().round(2)
    table["closed"] = np.round(table["closed"] * len(options.seeds)).astype(int)
    print(markdown(table.reset_index()))


if __name__ == "__main__":
    main()
