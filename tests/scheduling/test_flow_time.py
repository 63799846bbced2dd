"""Known durations on identical machines, against enumeration and an independent MILP."""

import itertools

import numpy as np
import pandas as pd
import pytest

from benchmarks.flow_time import instance, limits_of, machine_indexed
from benchmarks.peers import highs
from eml.anytime import Budget
from eml.errors import UnsupportedError
from eml.scheduling import build_problem, schedule
from eml.scheduling.core.timing import timed
from eml.scheduling.identical import diving, states
from tests.scheduling.helpers import cost
from tests.scheduling.states import priced


def small(seed):
    rng = np.random.default_rng(seed)
    columns = {
        "duration": rng.integers(seed % 3 > 0, 5, 6) ** 2 * rng.choice([1, 3607]),
        "weight": rng.integers(0, 4, 6) / 2 if seed % 2 else np.ones(6),
    }
    dates = rng.integers(0, columns["duration"].sum() // 2 + 1, (2, 6))
    return pd.DataFrame({"job": range(6), "release": dates[0], "due": dates.sum(0), **columns})


def enumerated(jobs, machines, objective):
    release, duration, ends = jobs["release"].tolist(), jobs["duration"].tolist(), set()
    for order in itertools.permutations(range(len(jobs))):
        free, end = [0] * machines, [0] * len(jobs)
        for job in order:
            free.sort()
            free[0] = end[job] = max(free[0], release[job]) + duration[job]
        ends.add(tuple(end))
    return min(cost(jobs, end, objective) for end in ends)


def opened(jobs, machines, objective="flow", steps=0):
    state = priced(build_problem(jobs, machines=machines, objective=objective), steps)
    return state, state.best


@pytest.mark.parametrize("seed", range(24))
def test_a_narrow_sweep_bounds_the_optimum_and_a_wide_one_proves_it(seed):
    jobs, machines, objective = small(seed), 1 + seed % 4 // 2, ("flow", "tardiness")[seed % 5 > 2]
    best = enumerated(jobs, machines, objective)
    state, found = opened(jobs, machines, objective, steps=seed)
    states.DynamicProgram(found, state.subgradient.multipliers()).sweep(1, Budget())
    assert found.bound <= best <= found.value
    states.DynamicProgram(found, state.subgradient.multipliers()).sweep(1000, Budget())
    assert found.bound == pytest.approx(best) == found.value


@pytest.mark.parametrize("seed", range(3))
def test_both_solvers_prove_what_the_machine_indexed_model_does(seed):
    jobs = instance(12, 2, seed)
    jobs[["duration", "release"]] = -(-jobs[["duration", "release"]] // 4)
    best = highs.run(machine_indexed(jobs, 2), limits_of(100, 1)).value
    for solver in ("auto", "time-indexed"):
        result = schedule(jobs, machines=2, solver=solver, time_limit=100)
        assert (result.status, result.objective) == ("optimal", pytest.approx(best))


def test_seconds_over_months_are_proven_and_coarse_buckets_stay_valid(monkeypatch):
    monkeypatch.setattr("eml.scheduling.identical.timeindexed._MOST_ARCS", 300)
    jobs = instance(24, 2, 3, per_hour=36_000)
    assert jobs["release"].max() > 60 * 86400
    exact = schedule(jobs, machines=2, time_limit=100)
    coarse = schedule(jobs, machines=2, solver="time-indexed", time_limit=100)
    assert (exact.status, exact.resolution) == ("optimal", 1)
    assert coarse.bound <= exact.objective <= coarse.objective


def test_dives_leave_the_bound_valid():
    jobs = instance(24, 3, 5)
    best = schedule(jobs, machines=3, time_limit=100).objective
    state, found = opened(jobs, 3, steps=100)
    diving.search(state, Budget())
    states.search(state, found.budget)
    assert found.bound == best == found.value


@pytest.mark.parametrize("seed", range(12))
def test_dives_from_poor_prices_bracket_the_optimum(seed):
    jobs, machines, objective = small(seed), 1 + seed % 4 // 2, ("flow", "tardiness")[seed % 5 > 2]
    state, found = opened(jobs, machines, objective)
    diving.search(state, Budget())
    assert found.bound <= enumerated(jobs, machines, objective) <= found.value


def test_the_bound_reaches_the_machine_indexed_relaxation():
    jobs = instance(25, 2, 1)
    jobs[["duration", "release"]] = -(-jobs[["duration", "release"]] // 4)
    host = machine_indexed(jobs, 2)
    host.setOptionValue("solve_relaxation", True)
    host.run()
    state, found = opened(jobs, 2)
    first = found.bound
    diving.search(state, Budget())
    assert first < found.bound == pytest.approx(host.getObjectiveValue(), abs=1)


def test_splicing_takes_the_better_half_of_each_plan():
    jobs = pd.DataFrame({"job": range(4), "duration": [1, 5, 2, 9], "release": [0, 0, 20, 20]})
    jobs["weight"] = 1
    shop = opened(jobs, 1)[0].instance
    plans = tuple(timed(shop, shop.modes, np.array(o)) for o in ([0, 1, 3, 2], [1, 0, 2, 3]))
    assert shop.cost(diving.spliced(shop, plans, Budget())) == enumerated(jobs, 1, "flow")


def test_the_time_indexed_model_refuses_what_it_cannot_state():
    with pytest.raises(UnsupportedError, match="cannot take `makespan`"):
        schedule(small(1), objective="makespan", solver="time-indexed")
