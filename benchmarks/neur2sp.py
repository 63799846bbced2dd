"""Two-stage stochastic programs with a published network as each scenario's recourse."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.datasets import relu_network
from benchmarks.harness import Family, Instance, data_folder
from benchmarks.statement import Statement
from benchmarks.statement_solvers import SOLVERS, load_kernels

SCENARIOS = {"ip": (4, 9, 36, 121, 441, 1681, 10_000), "CFLP": (100, 500, 1000)}
PUBLISHED_LIMIT = 3 * 3600.0


def two_stage(path: Path, count: int, draw: int) -> Statement:
    """Minimise the first stage's cost, plus the mean of the network over the scenarios."""
    stored = np.load(path)
    network = relu_network([stored["W1"], stored["W2"]], [stored["b1"], stored["b2"]])
    problem = Statement(maximise=False)
    if path.name.startswith("ip"):
        grid = np.linspace(5, 15, round(count**0.5))
        scenarios = np.stack(np.meshgrid(grid, grid), axis=-1).reshape(-1, 2)
        x = problem.variables(2, 0.0, 5.0, cost=[-1.5, -4])
    else:
        costs, draws = stored["fixed_costs"], np.random.RandomState(count + draw)
        scenarios = np.array([draws.randint(5, 36, len(costs)) for _ in range(count)])
        x = problem.variables(len(costs), 0.0, 1.0, cost=costs, integer=True)
    variables = np.hstack([np.tile(x, (count, 1)), np.full(scenarios.shape, -1)])
    constants = np.hstack([np.zeros((count, len(x))), scenarios])
    problem.predict(network, variables, constants, cost=1 / count)
    return problem


def instances(seeds: Sequence[int], data: Path | None) -> list[Instance]:
    """A seed's last digit picks one of the ten published draws of a facility problem's demands."""
    folder, found = data_folder(data, "two_stage"), []
    results = folder / "published.csv"
    published = pd.read_csv(results, index_col=0).to_dict("index") if results.exists() else {}
    for path in sorted(folder.glob("*.npz")):
        kind = path.stem.split("_")[0]
        for count in SCENARIOS.get(kind, ()):
            name = f"{path.stem}_{count}"
            value = published.get(name, {}).get("published_surrogate_objective", np.inf)
            seconds = published.get(name, {}).get("published_gurobi_seconds", np.nan)
            found += [
                Instance(
                    name=name if kind == "ip" else f"{name}-t{draw}",
                    group=path.stem,
                    build=partial(two_stage, path, count, draw),
                    # A facility problem's published value is a mean over the draws.
                    best_known=value if kind == "ip" and np.isfinite(value) else np.nan,
                    time_limit=PUBLISHED_LIMIT,
                    published={"gurobi": np.inf if seconds >= PUBLISHED_LIMIT else seconds},
                )
                for draw in ([0] if kind == "ip" else sorted({seed % 10 for seed in seeds}))
            ]
    return found


FAMILY = Family(
    instances,
    SOLVERS,
    seeds=(101,),
    warm_up=load_kernels,
    source="Neur2SP: Dumouchelle, Patel, Khalil and Bodur 2022.",
    download=(
        "github.com/khalil-research/Neur2SP, data/ip/nn_p_*.pt and data/cflp/nn_p_*.pt; save their "
        "weights under two_stage/ as docs/benchmarks.md says"
    ),
)
