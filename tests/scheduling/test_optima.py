"""Every solver against enumeration."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eml.anytime import Budget
from eml.scheduling import NoSchedule, build_problem, schedule
from eml.scheduling.bounds import subgradient
from eml.scheduling.core.kernels.compiled import GENERAL, PLAIN
from eml.scheduling.core.timing import timed
from eml.scheduling.local.annealing import GeneralAnnealer, GeneralWalk
from eml.scheduling.local.plain import PlainAnnealer, PlainWalk
from tests.scheduling.helpers import brute_force, network, random_jobs, sharing
from tests.scheduling.states import begun

OBJECTIVES = ["flow", "makespan", "tardiness"]


def moldable(seed, objective, budgeted):
    """Jobs that choose their nodes from a pool of 5, two at a time."""
    jobs, model, nodes = random_jobs(seed), sharing(), (1, 3, 4)
    lasts = [[float(model.predict([size, n])[0]) for n in nodes] for size in jobs["size"]]
    ways = [[(d, (n, 1), n * d) for n, d in zip(nodes, row, strict=True)] for row in lasts]
    budget = 1.5 * sum(min(way[2] for way in job) for job in ways) if budgeted else math.inf
    arguments = {"choose": {"nodes": nodes}, "capacity": {"nodes": 5}, "machines": 2}
    arguments |= {"budget": {"nodes": budget} if budgeted else None, "objective": objective}
    return (jobs, model), arguments, brute_force(jobs, ways, (5, 2), objective, budget)


def unrelated(seed, objective, budgeted):
    """Two machines of one kind and a third of another, with a price for each."""
    jobs, model = random_jobs(seed), network(["size", "speed"], seed)
    machines = pd.DataFrame({"machine": ["a", "b", "c"], "speed": [1, 3, 1], "price": [1, 2, 1]})
    lasts = [model.predict([[size, 1], [size, 3]]) for size in jobs["size"]]
    ways = [[(slow, (1, 0), slow), (fast, (0, 1), 2 * fast)] for slow, fast in lasts]
    budget = 1.2 * sum(min(way[2] for way in job) for job in ways) if budgeted else math.inf
    arguments = {"machines": machines, "objective": objective}
    arguments["budget"] = {"price": budget} if budgeted else None
    return (jobs, model), arguments, brute_force(jobs, ways, (2, 1), objective, budget)


cases = st.tuples(
    st.sampled_from([moldable, unrelated]),
    st.integers(0, 10_000),
    st.sampled_from(OBJECTIVES),
    st.booleans(),
).map(lambda case: case[0](*case[1:]))


@pytest.mark.parametrize(("solver", "examples"), [("auto", 40), ("cpsat", 15), ("milp", 8)])
def test_each_solver_proves_the_true_optimum(solver, examples):
    @settings(max_examples=examples)
    @given(cases)
    def check(case):
        tables, arguments, optimum = case
        result = schedule(*tables, **arguments, solver=solver, time_limit=300, threads=1)
        assert result.status == "optimal"
        assert result.objective == pytest.approx(optimum)
        assert optimum * (1 - 1e-4) <= result.bound <= result.objective

    check()


@given(cases)
def test_bounds_hold_before_any_exact_search(case):
    tables, arguments, optimum = case
    state = begun(build_problem(*tables, **arguments))
    if not state.instance.makespan:
        subgradient.bound(state, Budget().within(60))
    assert state.instance.value(state.best.bound) <= optimum + 1e-9
    assert state.instance.value(state.best.value) >= optimum - 1e-9


def annealed(state, kernel, moves):
    annealer = PlainAnnealer(state, state.instance)
    walk = PlainWalk(annealer, kernel, np.random.default_rng(0))
    walk.step(moves, 8 * annealer.hot)
    return walk.record, timed(annealer.instance, walk.plan().modes, walk.best.order)


@given(cases)
def test_annealing_reaches_the_optimum_and_scores_it_rightly(case):
    tables, arguments, optimum = case
    state = begun(build_problem(*tables, **arguments))
    record, plan = annealed(state, PLAIN.wait().anneal, 20_000)
    assert record == pytest.approx(state.instance.cost(plan))
    assert state.instance.value(record) == pytest.approx(optimum)


def test_the_interpreted_kernels_do_what_the_compiled_ones_do():
    problem = build_problem(
        random_jobs(3, 12), sharing(), choose={"nodes": [1, 2, 4]}, capacity={"nodes": 6}
    )
    slow, fast = (
        annealed(begun(problem), k.anneal, 300) for k in (PLAIN.interpreted, PLAIN.wait())
    )
    assert slow[0] == pytest.approx(fast[0])
    assert slow[1].start.tolist() == fast[1].start.tolist()
    starts = []
    for kernels in (GENERAL.interpreted, GENERAL.wait()):
        annealer = GeneralAnnealer(state := begun(problem), state.instance)
        walk = GeneralWalk(annealer, kernels.anneal, np.random.default_rng(0))
        walk.step(100, annealer.hot)
        starts.append(walk.current.start.tolist())
    assert starts[0] == starts[1]


def test_the_milp_and_cpsat_agree_on_two_capacities():
    jobs = random_jobs(5, 5).assign(
        duration=[3, 5, 2, 4, 6], cpu=[2, 1, 3, 2, 1], ram=[0.5, 1.5, 0, 1, 1]
    )
    ways = [[(job.duration, (job.cpu, job.ram), 0)] for job in jobs.itertuples()]
    for solver in ("auto", "cpsat", "milp"):
        result = schedule(jobs, capacity={"cpu": 4, "ram": 2}, solver=solver, time_limit=300)
        assert result.status == "optimal"
        assert result.objective == pytest.approx(brute_force(jobs, ways, (4, 2), "flow"))


@pytest.mark.parametrize("solver", ["auto", "cpsat", "milp"])
@pytest.mark.parametrize(
    ("needs", "limit", "makespan"),
    [
        ([2**33] * 2, 2**34, 60),
        ([2**33 + 1, 2**33 - 1], 2**34, 60),
        ([1 / 3] * 3, 1, 60),
        ([1 / 7] * 7, 1, 60),
        ([0.1, 0.2], 0.3, 60),
        ([1 / 3, 1 / 3, 1 / 3 + 1e-5], 1, 120),
    ],
)
def test_jobs_that_exactly_fill_a_capacity_run_together(solver, needs, limit, makespan):
    jobs = pd.DataFrame({"job": range(len(needs)), "duration": 60, "mem": needs})
    result = schedule(
        jobs, capacity={"mem": limit}, objective="makespan", solver=solver, time_limit=60
    )
    assert (result.status, result.objective) == ("optimal", makespan)


def test_one_byte_too_many_does_not_fit():
    jobs = pd.DataFrame({"job": [1, 2], "duration": 60, "mem": [2**33, 2**33 + 1]})
    result = schedule(jobs, capacity={"mem": 2**34}, objective="makespan", time_limit=60)
    assert (result.status, result.objective) == ("optimal", 120)


@pytest.mark.parametrize("need", [2**33 + 1, 1 / 3])
def test_a_budget_or_a_total_can_be_met_exactly(need):
    jobs = pd.DataFrame({"job": [1, 2, 3], "duration": 60, "mem": need})
    assert schedule(jobs, budget={"mem": 180 * need}, total={"mem": 3 * need}).objective == 360
    with pytest.raises(NoSchedule):
        schedule(jobs, budget={"mem": 180 * need * (1 - 1e-7)})


def test_a_job_of_no_length_does_not_wait_for_capacity():
    jobs = pd.DataFrame({"job": list("abc"), "duration": [0, 0, 9], "release": [4, 6, 2]})
    jobs = jobs.assign(gpu=[0, 2, 2], after=["c", "", ""])
    result = schedule(jobs, capacity={"gpu": 2}, time_limit=60)
    assert (result.status, result.objective) == ("optimal", 16)
