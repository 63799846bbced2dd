"""Priority rules and the beam on prices, against plain simulation and proven optima."""

import numpy as np
import pandas as pd
import pytest

from eml.anytime import Budget
from eml.scheduling import build_problem, schedule
from eml.scheduling.core.best import BestPlan
from eml.scheduling.core.modes import tabulate
from eml.scheduling.local import beam
from eml.scheduling.local.dispatching import Slack, dispatched
from eml.scheduling.solving import table_of
from eml.scheduling.validate import violations
from tests.scheduling.helpers import random_jobs, sharing
from tests.scheduling.states import priced


@pytest.mark.parametrize("seed", range(5))
def test_dispatching_with_slack_is_the_rule_of_apparent_tardiness_cost(seed):
    rng = np.random.default_rng(seed)
    duration, release = rng.integers(1, 30, 40), np.append(0, rng.integers(0, 300, 39))
    latest, worth = release + rng.uniform(0, 200, 40), rng.uniform(1, 5, 40) / duration
    now, waiting, expected = 0, set(range(40)), []
    while waiting:
        now = max(now, min(release[job] for job in waiting))
        index = worth * np.exp(-np.maximum(latest - now, 0) / 25)
        expected.append(max((job for job in waiting if release[job] <= now), key=index.__getitem__))
        waiting.remove(expected[-1])
        now += duration[expected[-1]]
    jobs = pd.DataFrame({"job": range(40), "duration": duration, "release": release})
    shop = tabulate(build_problem(jobs))
    assert dispatched(shop, shop.modes, -np.log(worth), Slack(latest, 1 / 25)).tolist() == expected


@pytest.mark.parametrize("seed", range(6))
def test_the_beam_comes_near_the_proven_optimum(seed):
    jobs = random_jobs(seed, 7).drop(columns="after")
    arguments = {"objective": ("flow", "tardiness")[seed % 2]}
    if seed < 4:
        arguments |= {"choose": {"nodes": [1, 3, 4]}, "capacity": {"nodes": 5}}
    else:
        arguments |= {"machines": pd.DataFrame({"nodes": [1, 4]})}
    best = schedule(jobs, sharing(), **arguments, time_limit=300)
    state = priced(build_problem(jobs, sharing(), **arguments))
    alone = BestPlan(state.instance)
    cost = beam.Beam(state.instance, state.subgradient.multipliers()).sweep(alone, 200, Budget())
    assert best.status == "optimal"
    assert best.objective <= cost <= 1.05 * best.objective
    assert violations(best.problem, table_of(alone.instance, alone.plan), best.resolution) == []


def test_on_a_busy_pool_the_beam_is_well_ahead_of_the_rules(monkeypatch):
    monkeypatch.setattr("eml.scheduling.local.beam._WIDEST", 48)
    rng = np.random.default_rng(0)
    duration, nodes = rng.integers(1, 30, 150) ** 2, rng.choice([1, 4, 8, 12, 24], 150)
    release = rng.integers(0, duration @ nodes // 32, 150)
    jobs = pd.DataFrame({"job": range(150), "duration": duration, "nodes": nodes})
    state = priced(build_problem(jobs.assign(release=release), capacity={"nodes": 32}))
    by_rules = state.best.value
    beam.search(state, Budget())
    assert state.best.bound <= state.best.value < 0.9 * by_rules


def test_the_bound_knows_that_jobs_over_half_the_pool_cannot_overlap():
    duration = np.arange(1, 21)
    jobs = pd.DataFrame({"job": range(20), "duration": duration, "nodes": 6})
    state = priced(build_problem(jobs, capacity={"nodes": 10}))
    assert 0.95 * duration.cumsum().sum() < state.best.bound <= duration.cumsum().sum()
