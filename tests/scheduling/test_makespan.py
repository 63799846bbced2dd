"""The searches and bounds for shops and projects, against brute force and the validator."""

import itertools
import math
from functools import partial

import numpy as np
import pandas as pd
import pytest

from eml.anytime import Budget
from eml.scheduling import build_problem, portfolio, solving
from eml.scheduling.core.best import BestPlan
from eml.scheduling.makespan import bounds, positions, relaxation
from eml.scheduling.makespan.compiled import PROJECTS, SHOPS
from eml.scheduling.makespan.population import Member
from eml.scheduling.makespan.projects import ProjectLandscape
from eml.scheduling.makespan.records import no_record
from eml.scheduling.makespan.shops import ShopLandscape
from eml.scheduling.objectives import NEVER
from eml.scheduling.state import SearchState
from tests.scheduling.oracle import Case
from tests.scheduling.states import begun

SHOP_RULES = [
    ("after", "ways"),
    ("orders", "modes"),
    ("lags", "modes", "milestones"),
    ("order_ends", "setup", "ways"),
    ("after", "position", "modes"),
    ("lags", "position", "opaque", "setup"),
    ("choice", "since"),
]
PROJECT_RULES = [
    ("after", "capacity"),
    ("lags", "capacity", "modes", "total"),
    ("orders", "exclusive", "ways"),
    ("after", "choice", "budget"),
    ("lags", "shared", "capacity", "milestones"),
]
SEARCHES = {"shop": (ShopLandscape, SHOPS), "project": (ProjectLandscape, PROJECTS)}


def walked(state, kind, walks, moves):
    """The checked objective of each walk from a random start."""
    make, kernels = SEARCHES[kind]
    instance, landscape, rng = state.instance, make(state), np.random.default_rng(0)
    walker, found = landscape.walker(kernels.wait(), 1), [math.inf]
    for _ in range(walks):
        order, record = (
            instance.in_turn(rng.permutation(instance.n_jobs)),
            no_record(instance.n_jobs),
        )
        walker.begin(order, landscape.modes_in(state.best.plan))
        for progress in (0.0, 0.5, 1.0):
            walker.advance(record, moves, progress)
        if record.makespan[0] < NEVER:
            best = BestPlan(instance)
            best.consider(landscape.plan_of(Member(record.makespan[0], record.mode, record.end)))
            if not instance.problem.derived or landscape.shop.duration.shape[1] > 2:
                assert best.value == record.makespan[0]
            found.append(solving.checked(best, None, 0.0).objective)
    return min(found)


def bound_of(state, function):
    alone = SearchState(BestPlan(state.instance))
    alone.best.value = 2 * state.best.value
    function(alone, Budget())
    return state.instance.value(alone.best.bound)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("kind", "rules"),
    [*(("shop", own) for own in SHOP_RULES), *(("project", own) for own in PROJECT_RULES)],
    ids=str,
)
def test_searches_and_bounds_against_brute_force(kind, rules, seed):
    case = Case(seed, rules, "makespan", count=3 if "choice" in rules else 4)
    state = begun(case.problem, resolution=1)
    assert walked(state, kind, walks=3, moves=3000) == case.optimum
    assert bound_of(state, bounds.by_bottlenecks) <= case.optimum
    if "position" not in rules:
        assert bound_of(state, relaxation.bound) <= case.optimum
    else:
        assert bound_of(state, bounds.by_positions) <= case.optimum


class Learning:
    feature_names_in_ = np.array(["base", "position"], object)

    def __init__(self, power):
        self.power = power

    def predict(self, rows):
        return np.ceil(rows["base"] * rows["position"] ** self.power).to_numpy()


def tangled(seed, n=60, least=1):
    """Jobs with forks, joins, lags and releases, and three modes each on five machines."""
    rng = np.random.default_rng(seed)
    after = [
        ";".join(f"j{k}" for k in {*rng.integers(0, job, rng.integers(3))}) if job else ""
        for job in range(n)
    ]
    jobs = pd.DataFrame({"job": [f"j{job}" for job in range(n)], "after": after})
    jobs["lag"] = rng.integers(0, 4, n) * (jobs["after"] != "")
    jobs["release"] = rng.integers(5, 40, n) * rng.integers(0, 2, n)
    modes = pd.DataFrame({"job": np.repeat(jobs["job"], 3).to_numpy()})
    modes["machine"] = [f"m{k}" for k in rng.integers(0, 5, 3 * n)]
    modes["duration"] = rng.integers(least, 20, 3 * n) * rng.integers(least, 2, 3 * n)
    return jobs, modes, rng


@pytest.mark.parametrize("variant", ["milestones", "setup", "position", "short table", "alike"])
def test_long_walks_in_a_shop_stay_valid(variant, monkeypatch):
    jobs, modes, rng = tangled(1, least=int(variant != "milestones"))
    build = partial(build_problem, objective="makespan", modes=modes)
    if variant == "setup":
        pairs = pd.DataFrame(itertools.product("abc", "abc"), columns=["from", "to"])
        setup = pairs.assign(duration=rng.integers(0, 15, 9))
        problem = build(jobs.assign(hue=rng.choice([*"abc"], 60)), setup=setup, family="hue")
    elif variant == "alike":
        eligible = rng.choice(["a;b;c", "d;e"], 60)
        problem = build(jobs.assign(eligible=eligible, duration=modes["duration"]), modes=None)
    elif variant == "milestones":
        problem = build(jobs)
    else:
        monkeypatch.setattr(positions, "_MOST_ENTRIES", 1 if variant == "short table" else 10**6)
        modes = modes.rename(columns={"duration": "base"})
        problem = build(jobs, Learning(-0.3), modes=modes, derive={"position": "position"})
    state = begun(problem, resolution=1)
    assert walked(state, "shop", walks=4, moves=1000) <= state.instance.value(state.best.value)


@pytest.mark.parametrize("has_machines", [False, True])
def test_long_walks_in_a_project_stay_valid(has_machines):
    """Its capacities fill more than one word."""
    jobs, modes, rng = tangled(2, least=int(has_machines))
    capacity = dict.fromkeys(["r1", "r2", "r3", "r4", "r5"], 30_011)
    modes = modes.assign(**{name: rng.integers(0, 15_000, 180) for name in [*capacity, "cash"]})
    problem = build_problem(
        jobs.assign(tool=rng.choice(["saw", "drill", None, None, None], 60)),
        modes=modes if has_machines else modes.drop(columns="machine"),
        capacity=capacity,
        total={"cash": 330_000},
        exclusive="tool",
        objective="makespan",
    )
    state = begun(problem)
    assert len(ProjectLandscape(state).project.size) > 1
    assert walked(state, "project", walks=3, moves=3000) <= state.instance.value(state.best.value)


@pytest.mark.parametrize(("seed", "power"), [(0, -0.3), (1, -0.6), (2, 0.2)])
def test_the_bound_from_positions_is_valid_and_near(seed, power):
    base, curve = np.random.default_rng(seed).integers(40, 99, (7, 2)), Learning(power)
    modes = pd.DataFrame(itertools.product(range(7), "ab"), columns=["job", "machine"])
    problem = build_problem(
        pd.DataFrame({"job": range(7)}),
        curve,
        modes=modes.assign(base=base.ravel()),
        derive={"position": "position"},
        objective="makespan",
    )

    def least_load(sizes):
        orders = np.array([*itertools.permutations(sizes)])
        return np.ceil(orders * np.arange(1.0, len(sizes) + 1) ** power).sum(axis=1).min()

    optimum = min(
        max(least_load(base[np.equal(on, m), m]) for m in (0, 1))
        for on in itertools.product((0, 1), repeat=7)
    )
    share = bound_of(begun(problem, resolution=1), bounds.by_positions) / optimum
    assert (0.85 if power < 0 else 0.5) < share <= 1


@pytest.mark.parametrize(("cash", "makespan"), [(4, 1 + 1 + 5 + 5), (0, 4 * 5)])
def test_the_relaxation_sees_that_a_total_lengthens_a_chain(cash, makespan):
    """Only some of the four jobs in the chain can be quick, and the job beside it need not be."""
    jobs = pd.DataFrame({"job": [*"abcde"], "after": ["", *"abc", ""]})
    modes = pd.DataFrame({"job": [*"aabbccddee"], "duration": [1, 5] * 5, "cash": [2, 0] * 5})
    problem = build_problem(
        jobs, modes=modes, machines=2, total={"cash": cash}, objective="makespan"
    )
    state = begun(problem)
    assert bound_of(state, relaxation.bound) == makespan
    relaxation.bound(state, Budget())
    assert walked(state, "project", walks=2, moves=1000) == makespan


def test_a_bottleneck_counts_both_heads_and_tails():
    jobs = pd.DataFrame({"job": range(9), "order": np.repeat([1, 2, 3], 3)})
    jobs["machine"], jobs["duration"] = [*"axbcxdexf"], [2, 5, 3] * 3
    state = begun(build_problem(jobs, orders="order", objective="makespan"))
    assert bound_of(state, bounds.by_bottlenecks) == 2 + 15 + 3


@pytest.mark.parametrize(("name", "pooled"), [("tabu search", False), ("list annealing", True)])
def test_the_portfolio_runs_them_on_two_threads(name, pooled):
    jobs, modes, _ = tangled(3)
    rules = {"modes": modes}
    if pooled:
        rules = {"modes": modes.drop(columns="machine").assign(crew=2), "capacity": {"crew": 5}}
    problem = build_problem(jobs, objective="makespan", **rules)
    others = {row.name for row in (*portfolio.OPENING, *portfolio.ROUND)} - {name}
    SHOPS.wait(), PROJECTS.wait()
    first = solving.solve(problem, 0).objective
    assert solving.solve(problem, 1.0, threads=2, without=others).objective < first
