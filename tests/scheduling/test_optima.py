"""Every solver against enumeration."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eml.scheduling import build_problem, schedule
from eml.scheduling.core import kernels
from eml.scheduling.core.modes import prune, tabulate
from eml.scheduling.core.session import Session
from eml.scheduling.core.shop import empty_floor, solution_of
from eml.scheduling.core.timing import timed
from eml.scheduling.local.anneal import LocalSearch
from eml.scheduling.local.compiled import KERNELS
from eml.scheduling.search import Search
from tests.scheduling.helpers import brute_force, network, random_jobs, sharing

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
    session = Session(prune(tabulate(build_problem(*tables, **arguments))), math.inf, 1)
    search = Search(session)
    search.begin()
    search.price(60)
    assert session.instance.value(session.bound) <= optimum + 1e-9
    assert session.instance.value(session.cost) >= optimum - 1e-9


def annealed(instance, annealer, moves):
    search = Search(session := Session(instance, math.inf, 1))
    search.begin()
    local, start = LocalSearch(instance, search.prices, session.plan), session.plan
    began = np.argsort(instance.rank), local.instance.locate(start.modes)
    solutions = [solution_of(*began) for _ in range(3)]
    draws = np.random.default_rng(0).random((moves, kernels.DRAWS))
    arrays = local.shop, local.surface, local.guide, empty_floor(instance), *solutions
    record, best = (
        annealer(*arrays, 0, instance.n_jobs, math.inf, float(8 * local.hot), draws),
        solutions[2],
    )
    return record, timed(instance, local.instance.modes.take(best.mode), best.order)


@given(cases)
def test_annealing_reaches_the_optimum_and_scores_it_rightly(case):
    tables, arguments, optimum = case
    instance = prune(tabulate(build_problem(*tables, **arguments)))
    record, plan = annealed(instance, KERNELS.compiled().anneal, 20_000)
    assert record == pytest.approx(instance.cost(plan))
    assert instance.value(record) == pytest.approx(optimum)


def test_the_interpreted_kernel_does_what_the_compiled_one_does():
    problem = build_problem(
        random_jobs(3, 12), sharing(), choose={"nodes": [1, 2, 4]}, capacity={"nodes": 6}
    )
    instance = tabulate(problem)
    slow, fast = (annealed(instance, f, 300) for f in (kernels.anneal, KERNELS.compiled().anneal))
    assert slow[0] == pytest.approx(fast[0])
    assert slow[1].start.tolist() == fast[1].start.tolist()


def test_the_milp_and_cpsat_agree_on_two_capacities():
    jobs = random_jobs(5, 5).assign(
        duration=[3, 5, 2, 4, 6], cpu=[2, 1, 3, 2, 1], ram=[0.5, 1.5, 0, 1, 1]
    )
    ways = [[(job.duration, (job.cpu, job.ram), 0)] for job in jobs.itertuples()]
    for solver in ("auto", "cpsat", "milp"):
        result = schedule(jobs, capacity={"cpu": 4, "ram": 2}, solver=solver, time_limit=300)
        assert result.status == "optimal"
        assert result.objective == pytest.approx(brute_force(jobs, ways, (4, 2), "flow"))
