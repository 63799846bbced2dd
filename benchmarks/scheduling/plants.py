"""Generated problems that use many rules at once, with learned models. Times are in minutes."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import GradientBoostingRegressor

_DAY, _STAGES, _FAMILIES = 1440, 5, 12


@cache
def _learned(context: str) -> GradientBoostingRegressor:
    """100 boosted trees of a job's size and heat, its machine's age, and one derived input."""
    rng = np.random.default_rng(0)
    size, heat, age, other = rng.uniform([5, 0, 0, 0], [90, 12, 10, 16], (3000, 4)).T
    effect = 0.02 * np.abs(heat - other) if context == "before" else 0.004 * heat * other
    log = pd.DataFrame({"size": size, "heat": heat, "age": age, context: other})
    return GradientBoostingRegressor(random_state=0).fit(log, size * (1 + 0.03 * age + effect))


def factory(count: int, seed: int, learned: bool = True) -> dict[str, Any]:
    """Orders of five operations, each on a few machines of its stage, in two shifts a day."""
    rng, per_stage = np.random.default_rng(seed), int(np.clip(count // 250, 2, 10))
    order, stage = np.divmod(np.arange(count), _STAGES)
    n_orders, names = order.max() + 1, np.arange(_STAGES * per_stage).reshape(_STAGES, -1)
    span = n_orders * 120 / per_stage  # about what the busiest stage needs
    release = rng.integers(0, int(0.6 * span), n_orders)
    due, family = (
        release + rng.integers(600, 3 * _DAY, n_orders),
        rng.integers(0, _FAMILIES, n_orders),
    )
    jobs = pd.DataFrame(
        {
            "job": [f"o{k}.{s}" for k, s in zip(order, stage, strict=True)],
            "order": order,
            "size" if learned else "duration": rng.integers(5, 90, count),
            "family": family[order],
            "release": release[order],
            "due": due[order],
            "weight": rng.integers(1, 4, n_orders)[order],
            "deadline": np.where(order % 10 == 0, due[order] + 2 * _DAY, np.inf),
            "lag": rng.choice([0, 0, 30], count) * (stage > 0),
            "eligible": [rng.permutation(names[s])[:3].tolist() for s in stage],
            "fitter": np.where(stage == 2, rng.integers(0, 2 * per_stage, count), np.nan),
            "power": rng.integers(1, 6, count),
        }
    )
    machines = pd.DataFrame({"machine": names.ravel(), "rate": rng.integers(1, 4, names.size)})
    pairs = [(one, other) for one in range(_FAMILIES) for other in range(_FAMILIES) if one != other]
    setup = pd.DataFrame(pairs, columns=["from", "to"])
    keywords = {
        "jobs": jobs,
        "machines": machines,
        "orders": "order",
        "setup": setup.assign(duration=rng.integers(5, 45, len(pairs))),
        "family": "family",
        "closed": pd.DataFrame({"start": [960], "end": [_DAY], "every": [_DAY]}),
        "resumable": True,
        "exclusive": "fitter",
        "capacity": {"power": 13 * per_stage},
        "budget": {"power": 400 * count},
        "cost": "rate",
        "objective": "tardiness+0.1*flow+setup+0.1*cost",
    }
    if not learned:
        return keywords
    return keywords | {
        "jobs": jobs.assign(heat=family[order]),
        "machines": machines.assign(age=rng.integers(0, 10, names.size)),
        "model": _learned("before"),
        "derive": {"before": "previous:heat"},
    }


def cluster(count: int, seed: int) -> dict[str, Any]:
    """A live queue on nodes of 16 cores, where jobs slow each other down."""
    rng, n_nodes = np.random.default_rng(seed), int(np.clip(count // 25, 2, 40))
    nodes = [f"n{k}" for k in range(n_nodes)]
    job, running = np.arange(count), np.arange(count) < n_nodes
    release = np.where(running, 0, rng.integers(0, 6 * count // n_nodes, count))
    jobs = pd.DataFrame(
        {
            "job": job,
            "size": rng.integers(5, 90, count),
            "heat": rng.integers(0, 12, count),
            "cores": rng.choice([1, 2, 4, 8], count),
            "memory": rng.integers(1, 24, count),
            "licences": (rng.random(count) < 0.1).astype(int),
            "release": release,
            "started": np.where(running, 0, np.nan),
            "machine": [*nodes, *[None] * (count - n_nodes)],
            "after": np.where(~running & (job % 10 == 5), job - 1, np.nan),
            "deadline": np.where(job % 20 == 19, release + 600, np.inf),
        }
    )
    machines = pd.DataFrame({"machine": nodes, "cores": 16, "memory": 64})
    return {
        "jobs": jobs,
        "model": _learned("load"),
        "machines": machines.assign(age=rng.choice([0, 5, 9], n_nodes)),
        "capacity": {"cores": None, "memory": None, "licences": n_nodes},
        "derive": {"load": "beside:cores"},
        "closed": pd.DataFrame({"machine": nodes[-1:], "start": [200], "end": [320]}),
        "now": 3,
    }


def cloud(count: int, seed: int) -> dict[str, Any]:
    """The least cost under deadlines, where faster modes cost more and nodes are limited."""
    rng = np.random.default_rng(seed)
    work, nodes = rng.integers(100, 1500, count), np.array([1, 2, 4, 8])
    modes = pd.DataFrame({"job": np.repeat(range(count), 4), "nodes": np.tile(nodes, count)})
    modes["duration"] = np.ceil(work[modes["job"]] / modes["nodes"] ** 0.75)
    deadline = work / 4 + rng.uniform(0.1, 1, count) * work.sum() * 1.15 / 32
    return {
        "jobs": pd.DataFrame({"job": range(count), "deadline": deadline.round()}),
        "modes": modes,
        "capacity": {"nodes": 32},
        "cost": "nodes",
        "objective": "cost",
    }


def just_in_time(count: int, seed: int) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    duration = rng.integers(1, 100, count)
    due = rng.integers(100, 100 + duration.sum() * 0.55, count)
    columns = {"duration": duration, "due": due, "weight": rng.integers(1, 6, count)}
    jobs = pd.DataFrame({"job": range(count), **columns})
    return {"jobs": jobs, "machines": 2, "objective": "earliness+2*tardiness"}
