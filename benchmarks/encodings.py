"""Each encoding on each host: seconds to a proven optimum, which is how the defaults are chosen."""

import argparse
import time
from typing import Any

import numpy as np
import pandas as pd

import eml
from benchmarks.coupled import Allocation, train
from benchmarks.summary import markdown
from eml.anytime import Budget
from eml.embedding.choice import RELU, TREES, available
from eml.hosts import host_for
from eml.hosts.host import Limits
from tests.embedding.solvers import SOLVERS
from tests.embedding.test_solve import set_objective

MODELS = {  # small enough for every solver, and for the size-limited Gurobi licence
    "relu": [("ridges", 1, 3, "network", (8, 8)), ("waves", 2, 4, "network", (10,))],
    "trees": [("ridges", 2, 4, "boosting", (15, 3)), ("waves", 1, 5, "forest", (6, 4))],
}


def seconds(host: str, encoding: str, problem: Allocation, limit: float) -> float:
    """The limit itself if no optimum is proven."""
    began, solver = time.perf_counter(), SOLVERS[host]()
    width = len(problem.budgets)
    rows = [solver.variables([-1] * width, [1] * width) for _ in problem.models]
    outputs: list[Any] = [
        eml.embed(solver.model, model, row, encoding=encoding).outputs[0]
        for model, row in zip(problem.models, rows, strict=True)
    ]
    firsts = [row[0] for row in rows]
    if host == "cpsat":  # its constraints are stated on the grid's steps
        solver.add(sum(solver.grids[id(x)][1] for x in firsts) <= len(rows) * solver.STEPS // 4)
    else:
        solver.add(sum(firsts[1:], firsts[0]) <= -len(rows) / 2)
    set_objective(host, solver.model, sum(outputs[1:], outputs[0]), "max")
    proven = host_for(solver.model).solve(Limits(Budget.of(limit, 1))).status == "optimal"
    return time.perf_counter() - began if proven else limit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[100])
    parser.add_argument("--hosts", nargs="+", default=[h for h in SOLVERS if h != "pyomo"])
    parser.add_argument("--time-limit", type=float, default=2)
    options = parser.parse_args()
    for kind, names in (("relu", RELU), ("trees", TREES)):
        problems = [train(*shape, seed) for shape in MODELS[kind] for seed in options.seeds]
        table: dict[str, dict[str, str]] = {}
        for host in options.hosts:
            for encoding in available(host_for(SOLVERS[host]().model)):
                if encoding in names and encoding != "vertices":
                    times = [seconds(host, encoding, p, options.time_limit) for p in problems]
                    mark = "> " if max(times) >= options.time_limit else ""
                    table.setdefault(host, {})[encoding] = (
                        f"{mark}{np.exp(np.log(times).mean()):.2f}"
                    )
        print(markdown(pd.DataFrame(table).fillna("").rename_axis(kind).reset_index()), flush=True)


if __name__ == "__main__":
    main()
