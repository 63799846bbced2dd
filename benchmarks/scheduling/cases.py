"""One problem of each kind that the scheduler's algorithms are meant for.

A case gives the keywords of `schedule` for a seed. Those that read `data` use public instances;
the others are generated.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import flow_time
from benchmarks.scheduling import busy, plants, spark
from eml.predictors import Activation, Affine, Curve, Feature, Predictor
from eml.scheduling import Range

Case = Callable[[Path, int], dict[str, Any]]


def weighted_tardiness(data: Path, index: int) -> dict[str, Any]:
    """An instance of 100 jobs on one machine from the OR-Library (Beasley 1990), from 1."""
    numbers = np.array((data / "shops/tardiness/wt100.txt").read_text().split(), int)
    duration, weight, due = numbers.reshape(-1, 3, 100)[index - 1]
    jobs = pd.DataFrame({"job": range(100), "duration": duration, "weight": weight, "due": due})
    return {"jobs": jobs, "objective": "tardiness"}


def unrelated(data: Path, name: str) -> dict[str, Any]:
    """Weighted completion on unrelated machines (Luckydragon96/UPMSP-TWCT-Instances)."""
    table = pd.read_csv(data / "shops/unrelated" / name)
    modes = table.drop(columns="weight").melt("job", var_name="machine", value_name="duration")
    return {"jobs": table[["job", "weight"]], "modes": modes}


def _spark(count: int) -> Case:
    return lambda data, seed: {
        "jobs": spark.batch(data, count, seed),
        "model": spark.network(data),
        "choose": {"instance_count": spark.NODES},
        "capacity": {"instance_count": spark.POOL},
        "objective": "makespan",
    }


def _identical(count: int, machines: int) -> Case:
    return lambda _, seed: {"jobs": flow_time.instance(count, machines, seed), "machines": machines}


def _busy(count: int, machines: int | None, objective: str) -> Case:
    limit = {"machines": machines} if machines else {"capacity": {"nodes": 32}}
    return lambda _, seed: {
        "jobs": busy.busy_jobs(count, machines, seed),
        "objective": objective,
        **limit,
    }


def _network(names: list[str], seed: int) -> Predictor:
    """A random ReLU network that rises with each input."""
    rng = np.random.default_rng(seed)
    hidden = Affine(rng.uniform(0, 1, (8, len(names))), rng.uniform(-12, 2, 8))
    stages = hidden, Activation.of(Curve.RELU, 8), Affine(rng.uniform(0, 1, (1, 8)), [5.0])
    return Predictor(tuple(map(Feature, names)), stages)


def _unlike_machines(_: Path, seed: int) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    columns = {"size": rng.uniform(1, 40, 200), "weight": rng.integers(1, 6, 200)}
    return {
        "jobs": pd.DataFrame({"job": range(200), **columns}),
        "model": _network(["size", "age"], seed),
        "machines": pd.DataFrame({"age": [0, 2, 4, 7, 10, 15, 20]}),
    }


def _project(count: int) -> Case:
    def case(_: Path, seed: int) -> dict[str, Any]:
        rng = np.random.default_rng(seed)
        demands = {name: rng.integers(0, 10, count) for name in ("crew", "crane", "space")}
        after = [rng.integers(0, k, rng.integers(0, 3)).tolist() if k else [] for k in range(count)]
        columns = {"duration": rng.integers(1, 11, count), "after": after, **demands}
        jobs = pd.DataFrame({"job": range(count), **columns})
        return {"jobs": jobs, "capacity": dict.fromkeys(demands, 20), "objective": "makespan"}

    return case


def _wearing(count: int, machines: int) -> Case:
    def case(_: Path, seed: int) -> dict[str, Any]:
        rng = np.random.default_rng(seed)
        columns = {"size": rng.integers(1, 20, count), "weight": rng.integers(1, 6, count)}
        return {
            "jobs": pd.DataFrame({"job": range(count), **columns}),
            "model": _network(["size", "wear"], seed),
            "machines": machines,
            "derive": {"wear": "position"},
        }

    return case


def _heating(_: Path, seed: int) -> dict[str, Any]:
    """Each job chooses its clock speed under a budget, on a machine that heats up."""
    rng = np.random.default_rng(seed)
    hidden = Affine(rng.uniform([0.5, -6, 0.05], [1.5, -1, 0.3], (8, 3)), rng.uniform(-2, 6, 8))
    stages = hidden, Activation.of(Curve.RELU, 8), Affine(np.full((1, 8), 0.125), [1.0])
    return {
        "jobs": pd.DataFrame({"job": range(3), "size": rng.integers(4, 12, 3)}),
        "model": Predictor(tuple(map(Feature, ["size", "ghz", "minute"])), stages),
        "choose": {"ghz": Range(1.0, 3.0)},
        "derive": {"minute": "start"},
        "budget": {"ghz": 48},
    }


CASES: dict[str, Case] = {
    "8 Spark jobs, makespan": _spark(8),
    "30 Spark jobs, makespan": _spark(30),
    "30 jobs, 3 machines, flow": _identical(30, 3),
    "150 jobs, 6 machines, flow": _identical(150, 6),
    "410 jobs, 10 machines, flow": _identical(410, 10),
    "400 jobs, 10 machines, tardiness": _busy(400, 10, "tardiness"),
    "14 jobs, pool, flow": _busy(14, None, "flow"),
    "400 jobs, pool, tardiness": _busy(400, None, "tardiness"),
    "2,000 jobs, pool, flow": _busy(2000, None, "flow"),
    "200 jobs, 7 unlike machines, flow": _unlike_machines,
    "100 jobs, 1 machine, tardiness": lambda data, seed: weighted_tardiness(data, 41 + seed % 25),
    "project of 20 tasks": _project(20),
    "project of 100 tasks": _project(100),
    "60 jobs, durations by position": _wearing(60, 4),
    "3 jobs, a fine range and the start": _heating,
    "factory of 500 operations": lambda _, seed: plants.factory(500, seed),
    "cluster of 5,000 jobs": lambda _, seed: plants.cluster(5000, seed),
    "100 jobs, cost under deadlines": lambda _, seed: plants.cloud(100, seed - 100),
    "50 jobs, earliness and tardiness": lambda _, seed: plants.just_in_time(50, seed),
}
