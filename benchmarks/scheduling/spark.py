"""Spark k-means jobs choose their node counts on a pool of 24, for the least makespan.

The runs are from Will, Bader and Thamsen 2020 (dos-group/c3o-experiments).
"""

import itertools
import logging
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyomo.environ as pyo
from joblib import Parallel, delayed
from sklearn.compose import TransformedTargetRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.datasets import cached
from benchmarks.harness import Limits
from benchmarks.peers import omlt
from eml import learn
from eml.files.tables import read_table
from eml.scheduling import Schedule, schedule

POOL, NODES = 24, (2, 4, 6, 8, 10, 12)
JOB = ["data_size_MB", "features", "observations", "k"]
PEER_SECONDS = 40


def runs(data: Path) -> pd.DataFrame:
    return read_table(data / "spark" / "c3o_kmeans.tsv")


def batch(data: Path, count: int, seed: int) -> pd.DataFrame:
    jobs = runs(data)[[*JOB, "machine_type"]].drop_duplicates()
    return jobs.sample(count, replace=True, random_state=seed).assign(job=range(count))


@cached
def network(data: Path) -> TransformedTargetRegressor:
    """A 2×32 ReLU network of the job and its node count, which OMLT can take too."""
    log = runs(data)
    net = make_pipeline(
        StandardScaler(), MLPRegressor(hidden_layer_sizes=(32, 32), max_iter=2000, random_state=0)
    )
    model = TransformedTargetRegressor(net, transformer=StandardScaler())
    return model.fit(log[[*JOB, "instance_count"]], log["gross_runtime"])


def models(data: Path) -> dict[str, Any]:
    return {"2×32 network": network(data), "eml fit": learn.fit(runs(data), "gross_runtime")}


def solved(jobs: pd.DataFrame, model: Any, nodes: Any = NODES, **settings: Any) -> Schedule:
    pool = {"choose": {"instance_count": nodes}, "capacity": {"instance_count": POOL}}
    return schedule(jobs, model, objective="makespan", **pool, **settings)


def proofs(data: Path, seeds: list[int]) -> pd.DataFrame:
    """8 jobs, beside the proven optimum for each fixed node count."""
    rows = []
    for (name, model), seed in itertools.product(models(data).items(), seeds):
        jobs = batch(data, 8, seed)
        result = solved(jobs, model, time_limit=5)
        fixed = min(solved(jobs, model, [nodes]).objective for nodes in NODES)
        rows.append((name, seed, result.status, result.seconds, result.objective, fixed))
    return pd.DataFrame(rows, columns=["model", "seed", "status", "seconds", "makespan", "fixed"])


def gaps(data: Path, seeds: list[int]) -> pd.DataFrame:
    """30 jobs for 10 s."""
    rows = []
    for (name, model), seed in itertools.product(models(data).items(), seeds):
        result = solved(batch(data, 30, seed), model, time_limit=10)
        above = f"{result.objective / result.bound - 1:.2%}"
        rows.append((name, seed, result.objective, result.bound, above, f"{result.gain:.1%}"))
    return pd.DataFrame(rows, columns=["model", "seed", "makespan", "bound", "above", "gain"])


def against_omlt(data: Path, seeds: list[int]) -> pd.DataFrame:
    """How soon eml matches the schedule that OMLT and HiGHS have at their time limit."""
    model, cases = network(data), itertools.product(seeds, (8, 30))
    rows = Parallel(2)(delayed(_race)(batch(data, count, seed), model) for seed, count in cases)
    columns = ["jobs", "OMLT", "OMLT bound", "matched in", "eml at 2 s", "eml bound"]
    return pd.DataFrame(rows, columns=columns)


def _race(jobs: pd.DataFrame, model: Any) -> tuple[float, ...]:
    """One thread each. The peer's clock starts once its model is built."""
    host = _omlt_model(jobs, model)
    peer = omlt.run(host, Limits(time.monotonic() + PEER_SECONDS, threads=1))
    seconds, result = _time_to_match(jobs, model, np.nan_to_num(peer.value, nan=np.inf))
    return len(jobs), peer.value, peer.bound, seconds, result.objective, result.bound


def _time_to_match(jobs: pd.DataFrame, model: Any, target: float) -> tuple[float, Schedule]:
    began, matches = time.monotonic(), []

    def watch(state: Any) -> None:
        if state.objective <= target * (1 + 1e-4):  # the peer's durations are not rounded up
            matches.append(time.monotonic() - began)

    result = solved(jobs, model, time_limit=PEER_SECONDS / 20, threads=1, progress=watch)
    watch(result)
    return min(matches, default=np.nan), result


def _omlt_model(jobs: pd.DataFrame, model: TransformedTargetRegressor) -> pyo.ConcreteModel:
    """A network a job, with nodes flowing from each job to those after it."""
    logging.getLogger("pyomo.core").setLevel(logging.ERROR)  # OMLT starts inputs out of bounds
    scaler, net = model.regressor_
    target, count = model.transformer_, len(jobs)
    horizon = model.predict(jobs[JOB].assign(instance_count=NODES[-1])).sum()
    host, pairs = pyo.ConcreteModel(), list(itertools.permutations(range(count), 2))
    host.half = pyo.Var(range(count), within=pyo.Integers, bounds=(NODES[0] // 2, NODES[-1] // 2))
    host.start, host.length = (pyo.Var(range(count), bounds=(0, horizon)) for _ in range(2))
    host.fresh = pyo.Var(range(count), bounds=(0, NODES[-1]))
    host.passed, host.before = (
        pyo.Var(pairs, bounds=(0, NODES[-1])),
        pyo.Var(pairs, within=pyo.Binary),
    )
    host.makespan, host.rules = pyo.Var(bounds=(0, horizon)), pyo.ConstraintList()
    for j, job in enumerate(jobs[JOB].to_numpy(float)):
        ends = ((np.append(job, n) - scaler.mean_) / scaler.scale_ for n in (NODES[0], NODES[-1]))
        block, nodes = omlt.add(host, net, *ends), 2 * host.half[j]
        others = [i for i in range(count) if i != j]
        host.rules.add(block.inputs[len(JOB)] == (nodes - scaler.mean_[-1]) / scaler.scale_[-1])
        host.rules.add(host.length[j] >= block.outputs[0] * target.scale_[0] + target.mean_[0])
        host.rules.add(host.makespan >= host.start[j] + host.length[j])
        host.rules.add(host.fresh[j] + sum(host.passed[i, j] for i in others) == nodes)
        host.rules.add(sum(host.passed[j, i] for i in others) <= nodes)
    for i, j in pairs:
        slack = horizon * (1 - host.before[i, j])
        host.rules.add(host.start[i] + host.length[i] <= host.start[j] + slack)
        host.rules.add(host.passed[i, j] <= NODES[-1] * host.before[i, j])
        host.rules.add(host.before[i, j] + host.before[j, i] <= 1)
    host.rules.add(sum(host.fresh.values()) <= POOL)
    host.objective = pyo.Objective(expr=host.makespan)
    return host
