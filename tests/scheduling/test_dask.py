"""Independent runs go through joblib, so a Dask cluster takes them with no change to eml."""

import numpy as np
import pytest
from joblib import parallel_config
from sklearn.tree import DecisionTreeRegressor

from benchmarks import harness
from benchmarks.pool import generated_log
from eml.scheduling import replay

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    """One worker in a process of its own, so that all that it needs must be sent to it."""
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    loopback = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        distributed.LocalCluster(
            n_workers=1, scheduler_kwargs=loopback, worker_dashboard_address=None, **settings
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def tasks_run(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_a_replay_on_dask_gives_the_same_starts(client):
    log, before = generated_log(600, 64, seed=0), tasks_run(client)
    here = replay(log, capacity={"processors": 64}, threads=1)
    assert tasks_run(client) == before
    with parallel_config("dask"):
        there = replay(log, capacity={"processors": 64}, threads=2)
    assert tasks_run(client) > before
    assert there.starts.equals(here.starts)


def test_the_benchmark_harness_runs_on_dask(client):
    def instance(top):
        tree = DecisionTreeRegressor().fit([[0], [1], [2]], [0, top, 1])
        problem = harness.Problem(tree, np.zeros(1), np.full(1, 2.0))
        return harness.Instance(f"top {top}", "trees", lambda: problem)

    before = tasks_run(client)
    with parallel_config("dask"):
        records = harness.run(
            [instance(3), instance(5)], {"eml": harness.solve_with_eml}, 60, jobs=2
        )
    assert [(record["proven"], record["value"]) for record in records] == [(True, 3), (True, 5)]
    assert tasks_run(client) > before
