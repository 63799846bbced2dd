"""Every method against enumeration from the problem's definition."""

import numpy as np
import pytest

from eml.anytime import Budget, cooling
from eml.thermal import Layout, Platform, dispatch
from eml.thermal.annealing import MappingAnnealer
from eml.thermal.bound import tighten_bound
from eml.thermal.enumeration import enumerate_all
from eml.thermal.exact import solve_exactly
from eml.thermal.pairing import Pairing
from eml.thermal.problem import BestMapping, MappingProblem
from tests.thermal.helpers import THRESHOLD, case, jobs_table, model, models, values_of

SHAPES = ["even", "uneven", "idle"]
GOALS = [("relu", "worst"), ("tanh", "worst"), ("boosting", "worst")]
GOALS += [("relu", "count"), ("classifier", "count")]
SLOW = {"milp": ["tanh"], "cpsat": ["tanh"], "smt": ["tanh", "relu"]}
everywhere = pytest.mark.parametrize(
    ("kind", "objective", "shape"), [(*goal, shape) for goal in GOALS for shape in SHAPES]
)


def poor_start(kind, objective, shape):
    """The worst of some mappings, and the optimum."""
    jobs, neighbours, predictors, optimum = case(kind, objective, shape)
    problem = MappingProblem.of(
        Platform(neighbours, predictors), jobs.cpi.to_numpy(), objective, THRESHOLD
    )
    rng = np.random.default_rng(0)
    starts = [BestMapping(problem, rng.permutation(problem.in_turn())) for _ in range(10)]
    return min(starts, key=lambda best: best.value), optimum


@everywhere
def test_dispatch_proves_the_optimum(kind, objective, shape):
    jobs, neighbours, predictors, optimum = case(kind, objective, shape)
    platform = Platform(neighbours, predictors)
    result = dispatch(jobs, platform, objective, threshold=THRESHOLD, time_limit=300)
    assert (result.status, result.objective) == ("optimal", pytest.approx(optimum))
    assert result.bound == pytest.approx(optimum)
    assert list(result.mapping.job) == list(jobs.job)
    if kind != "classifier":
        cores = [list(result.mapping.core)]
        assert values_of(jobs.cpi, cores, neighbours, predictors, objective) == pytest.approx(
            optimum
        )


@pytest.mark.parametrize(
    ("method", "kind", "objective", "shape"),
    [
        (method, kind, objective, shape)
        for method in ("milp", "cpsat", "smt")
        for kind, objective in GOALS
        for shape in SHAPES
        if kind not in SLOW[method] or (method, shape) == ("milp", "even")
    ],
)
def test_exact_models_prove_the_optimum(method, kind, objective, shape):
    best, optimum = poor_start(kind, objective, shape)
    solve_exactly(best, method, Budget())
    assert best.proven
    assert best.value == pytest.approx(optimum, abs=5e-5)
    assert best.bound >= optimum - 1e-9


@everywhere
def test_annealing_finds_the_optimum(kind, objective, shape):
    best, optimum = poor_start(kind, objective, shape)
    mapping = MappingAnnealer(best.problem).run_sweeps(best.mapping, 2000, 0)
    assert np.ptp(np.bincount(mapping)) <= 1
    assert BestMapping(best.problem, mapping).value == pytest.approx(optimum)


@everywhere
def test_annealing_in_numpy_comes_close_to_the_optimum(kind, objective, shape):
    best, optimum = poor_start(kind, objective, shape)
    pairing = Pairing(best, np.random.default_rng(0))
    for step in cooling(Budget(), moves=60):
        pairing.round(step)
        assert np.ptp(np.bincount(best.problem.mapping_of(pairing.slots))) <= 1
    assert optimum - 0.01 <= best.value <= optimum + 1e-9


@everywhere
def test_the_lagrangian_bound_is_valid(kind, objective, shape):
    best, optimum = poor_start(kind, objective, shape)
    tighten_bound(best, Budget.of(0.1, 1))
    assert best.bound >= optimum - 1e-9


@pytest.mark.parametrize("jobs", [8, 9])
@pytest.mark.parametrize("seed", range(2))
def test_the_lagrangian_bound_is_close(jobs, seed):
    layout = Layout.grid(1, 4)
    platform = Platform(layout, models("tanh", layout, 10 * seed))
    problem = MappingProblem.of(platform, jobs_table(jobs, seed).cpi.to_numpy())
    truth, best = BestMapping(problem, problem.in_turn()), BestMapping(problem, problem.in_turn())
    enumerate_all(truth, Budget())
    tighten_bound(best, Budget())
    assert truth.value - 1e-9 <= best.bound <= 1.05 * truth.value


@pytest.mark.parametrize("method", ["milp", "cpsat", "smt"])
def test_dispatch_takes_each_exact_method(method):
    jobs, neighbours, predictors, optimum = case("boosting", "worst", "even")
    result = dispatch(jobs, Platform(neighbours, predictors), method=method, time_limit=300)
    assert (result.status, result.objective) == ("optimal", pytest.approx(optimum))


def test_a_large_exact_model_is_solved_in_a_process_of_its_own():
    hot_or_cool = np.repeat([1.0, 9.0], 52)
    problem = MappingProblem.of(Platform({0: [1], 1: [0]}, model("boosting", 0)), hot_or_cool)
    splits = [np.roll(np.repeat([0, 1], 52), shift) for shift in range(53)]
    every = sorted((BestMapping(problem, split) for split in splits), key=lambda best: best.value)
    solve_exactly(best := every[0], "milp", Budget())
    assert best.proven
    assert best.value == pytest.approx(every[-1].value)
