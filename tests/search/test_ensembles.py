"""The ensemble search against enumeration of every cell, and against linear programs."""

import itertools
import os
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, milp

from eml.anytime import frontier
from eml.predictors import Activation, Affine, Box, Curve, Impute, OneHot, Softmax, evaluate
from eml.search.bisection import last_where
from eml.search.ensembles import search_ensemble
from eml.search.ensembles.kernels import KERNELS
from eml.search.query import Query
from eml.testing.models import dense, trees

THRESHOLDS = np.arange(-6, 7) / 4


@pytest.fixture(params=["interpreted", "compiled"])
def form(request, monkeypatch):
    kernels = KERNELS.interpreted if request.param == "interpreted" else KERNELS.wait()
    monkeypatch.setattr(KERNELS, "pick", lambda *_: kernels)


@pytest.fixture
def compiled():
    KERNELS.wait()


def run_python(script):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.check_output(
        [sys.executable, "-c", script], env=environment, text=True, timeout=300
    )


def query_on(lower, upper, integer=False, rows=(), row_lower=(), row_upper=(), **options):
    box = Box(lower, upper, np.broadcast_to(integer, len(lower)))
    sides = np.reshape(rows, (-1, len(lower))), np.array(row_lower), np.array(row_upper)
    return Query(box, *sides, **{"allowed": {}, "relative_gap": 0.0} | options)


def grid(query):
    """A point in every cell that THRESHOLDS can make."""
    axes = []
    for j, (low, high) in enumerate(zip(query.box.lower, query.box.upper, strict=True)):
        if j in query.allowed:
            axes.append(query.allowed[j])
        elif query.box.integer[j]:
            axes.append(np.arange(low, high + 1))
        else:
            axes.append(np.unique(np.clip([*THRESHOLDS, high], low, high)))
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(axes))


def best_on_grid(stages, query):
    points = grid(query)
    sums = points @ query.rows.T
    points = points[((sums >= query.row_lower) & (sums <= query.row_upper)).all(axis=1)]
    return evaluate(stages, points).max(initial=-np.inf)


def assert_proves(stages, query, truth):
    result = search_ensemble(stages, query)
    if truth == -np.inf:
        assert (result.status, result.x) == ("infeasible", None)
        return result
    assert result.status == "optimal"
    assert result.value == evaluate(stages, result.x[None])[0, 0] == pytest.approx(truth, rel=1e-9)
    assert truth <= result.bound <= truth + 1e-8 * max(abs(truth), 1)
    box, sums = query.box, query.rows @ result.x
    assert ((box.lower <= result.x) & (result.x <= box.upper)).all()
    assert (result.x[box.integer] % 1 == 0).all()
    assert all(result.x[j] in values for j, values in query.allowed.items())
    assert ((query.row_lower - 1e-8 <= sums) & (sums <= query.row_upper + 1e-8)).all()
    return result


@pytest.mark.parametrize("seed", range(12))
def test_random_boxes(form, seed):
    rng = np.random.default_rng(seed)
    stages = [trees(rng, 3, 6, 3, n_outputs=2), dense(rng, 2, 1)]
    integer = rng.random(3) < 0.3
    ends = np.sort(rng.choice([-2, *THRESHOLDS, 2], (2, 3)), axis=0)  # often on a threshold
    query = query_on(*np.where(integer, [[-2], [2]], ends), integer)
    assert_proves(stages, query, best_on_grid(stages, query))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("threads", [1, 2])
def test_larger_ensembles(compiled, monkeypatch, seed, threads):
    monkeypatch.setattr("eml.search.diving.ALONE_SECONDS", 0.0)
    stages = [trees(np.random.default_rng(seed), 4, 30, 5)]
    query = query_on([-2] * 4, [2] * 4, threads=threads)
    assert assert_proves(stages, query, best_on_grid(stages, query)).nodes > 1


@pytest.mark.parametrize("seed", range(8))
def test_category_sets_and_allowed_values(form, seed):
    rng = np.random.default_rng(seed)
    codes = np.arange(7.0)
    one_hot = OneHot(3, [0, *[1] * 7, *[2] * 7], [np.nan, *codes, *codes])
    sets = np.zeros((9, 15))
    sets[0, 0] = 1
    sets[1:5, 1:8], sets[5:, 8:] = rng.integers(2, size=(2, 4, 7))
    forest = trees(rng, 9, 6, 3, thresholds=[0.25, 0.5, 0.75])
    stages = [Impute(np.zeros(3)), one_hot, Affine(sets, np.zeros(9)), forest]
    allowed = {0: np.array([-1.0, 0.5, 0.6]), 2: np.array([0.0, 1, 3, 6])} if seed % 2 else {}
    rows = {"rows": [0, 1, -1], "row_lower": [-1], "row_upper": [2]} if seed % 4 > 1 else {}
    query = query_on([-2, 0, 0], [2, 6, 6], [False, True, True], allowed=allowed, **rows)
    assert_proves(stages, query, best_on_grid(stages, query))


@pytest.mark.parametrize("seed", range(6))
def test_scaled_inputs_keep_their_rounding(compiled, seed):
    rng = np.random.default_rng(seed)
    scaling = Affine(np.diag([0.1, -0.1, 0.7])[rng.permutation(3)], [0.2, -0.1, 0.3])
    stages = [scaling, trees(rng, 3, 8, 4, thresholds=np.arange(-9, 10) / 10)]
    query = query_on([-9] * 3, [9] * 3, True)
    assert_proves(stages, query, best_on_grid(stages, query))


@pytest.mark.parametrize("seed", range(10))
def test_integer_rows(compiled, seed):
    rng = np.random.default_rng(seed)
    stages = [trees(rng, 4, 10, 3, thresholds=np.arange(-3, 3) + 0.5)]
    rows, sums = rng.integers(-3, 4, (2, 4)), rng.integers(-9, 10, 2)
    query = query_on([-4] * 4, [4] * 4, True, rows, [sums[0], -np.inf], sums)
    assert_proves(stages, query, best_on_grid(stages, query))


@pytest.mark.parametrize("seed", range(8))
def test_continuous_rows_against_a_program_for_each_cell(compiled, seed):
    rng = np.random.default_rng(seed)
    cuts = np.array([-1, -0.4, 0.1, 0.5, 1])
    stages = [trees(rng, 3, 8, 3, thresholds=cuts[1:-1])]
    rows, sums = rng.normal(size=(2, 3)), rng.normal(size=2)
    query = query_on([-1] * 3, [1] * 3, False, rows, [sums[0], -np.inf], sums)
    sides = LinearConstraint(rows, query.row_lower, query.row_upper)
    cells = np.array(list(itertools.product(range(4), repeat=3)))
    values = evaluate(stages, cuts[cells + 1])[:, 0]
    feasible = (
        values[i]
        for i in np.argsort(-values)
        if milp(np.zeros(3), bounds=(cuts[cells[i]], cuts[cells[i] + 1]), constraints=sides).success
    )
    assert_proves(stages, query, next(feasible, -np.inf))


def test_parity_makes_a_row_infeasible(compiled):
    stages = [trees(np.random.default_rng(0), 2)]
    assert_proves(stages, query_on([-5, -5], [5, 5], True, [2, 4], [3], [3]), -np.inf)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_any_scale_of_values(compiled, scale):
    stages = [trees(np.random.default_rng(1), 3, 20, 4), Affine([[scale]], [0])]
    query = query_on([-2] * 3, [2] * 3, absolute_gap=0.0)
    truth = best_on_grid(stages, query)
    assert assert_proves(stages, query, truth).value / truth == pytest.approx(1)


@pytest.mark.parametrize("rows", [{}, {"rows": [1, 1, 1], "row_lower": [0.3], "row_upper": [9]}])
def test_the_point_is_well_inside_its_cell(compiled, rows):
    stages = [trees(np.random.default_rng(2), 3, 20, 4)]
    result = search_ensemble(stages, query_on([-2] * 3, [2] * 3, **rows))
    nearby = result.x + np.random.default_rng(0).uniform(-0.01, 0.01, (50, 3))
    assert (evaluate(stages, nearby) == result.value).all()


@pytest.fixture(scope="module")
def hard():
    stages = [trees(np.random.default_rng(3), 4, 40, 5)]
    query = query_on([-2] * 4, [2] * 4)
    return stages, query, best_on_grid(stages, query)


@pytest.mark.parametrize("steps", [0, 1, 2, 5])
def test_the_bound_holds_at_any_stop(hard, monkeypatch, steps):
    stages, query, truth = hard
    answers = iter([KERNELS.wait()] * steps)
    monkeypatch.setattr(KERNELS, "pick", lambda *_: next(answers, None))
    result = search_ensemble(stages, query)
    assert result.status == ("feasible" if steps else "unknown")
    assert result.value <= truth <= result.bound < np.inf


def test_a_past_deadline_still_gives_a_bound(hard):
    stages, query, truth = hard
    result = search_ensemble(stages, replace(query, deadline=time.monotonic()))
    assert result.nodes == 0
    assert truth <= result.bound < np.inf


def test_targets_and_gaps_end_the_search_early(compiled, hard):
    stages, query, truth = hard
    full = search_ensemble(stages, query)
    low, high, loose = (
        search_ensemble(stages, replace(query, **option))
        for option in ({"target": truth / 2}, {"target": truth * 1.5}, {"relative_gap": 0.5})
    )
    assert truth / 2 <= low.value <= truth <= low.bound
    assert truth <= high.bound < truth * 1.5
    assert truth <= loose.bound <= 1.5 * loose.value
    assert max(low.nodes, high.nodes, loose.nodes) < full.nodes


def test_depth_first_when_memory_is_short(compiled, hard, monkeypatch):
    monkeypatch.setattr(frontier, "MEMORY", 0)
    assert_proves(*hard)


@pytest.mark.skipif(os.name != "posix", reason="sends itself a POSIX signal")
def test_an_interrupt_ends_a_long_search_cleanly(compiled):
    script = """
import itertools, os, signal, numpy as np, eml
from eml.predictors import Predictor
from eml.search.ensembles.kernels import KERNELS
from eml.testing.models import trees
signal.signal(signal.SIGINT, signal.default_int_handler)
kernels, calls = KERNELS.wait(), itertools.count()
def pick(*_):
    if next(calls) == 3:
        os.kill(os.getpid(), signal.SIGINT)
    return kernels
KERNELS.pick = pick
try:
    eml.optimize(Predictor.of(trees(np.random.default_rng(0), 30, 300, 6)), -2, 2, threads=2)
except KeyboardInterrupt:
    print("interrupted")
"""
    assert run_python(script) == "interrupted\n"


def test_declines_what_it_cannot_take():
    rng, query = np.random.default_rng(0), query_on([-1] * 3, [1] * 3)
    assert search_ensemble([dense(rng, 3, 1)], query) is None
    assert search_ensemble([dense(rng, 3, 2), trees(rng, 2)], query) is None
    assert search_ensemble([trees(rng, 3, linear=True)], query) is None
    assert search_ensemble([trees(rng, 3), Activation.of(Curve.EXP, 1)], query) is None


def test_an_oblique_split_with_one_free_input(compiled):
    rng = np.random.default_rng(4)
    stages = [dense(rng, 3, 2), trees(rng, 2, 5)]
    query = query_on([0.3, -9, 1], [0.3, 9, 1], [False, True, False])
    assert_proves(stages, query, best_on_grid(stages, query))


def test_bisection_finds_the_last_float():
    edges = np.array([-3.5, -1e-300, 0.0, 0.1, 7.0, 9.0, -9.0])
    found = last_where(lambda x: x <= edges, np.full(7, -8.0), np.full(7, 8.0))
    assert found.tolist() == [*edges[:5], 8.0, -np.inf]


def test_a_small_job_never_imports_numba():
    script = """
import sys, numpy as np, eml
from eml.predictors import Predictor
from eml.testing.models import trees
model = Predictor.of(trees(np.random.default_rng(0), 3, 5))
print(eml.optimize(model, -2, 2).status, "numba" in sys.modules)
"""
    assert run_python(script) == "optimal False\n"


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("weight", [2, -3])
def test_one_probability_of_several(compiled, seed, weight):
    rng = np.random.default_rng(seed)
    scores = [trees(rng, 3, 12, 3, n_outputs=4), Affine(0.2 * np.eye(4), np.zeros(4))]
    stages = [*scores, Softmax(4), Affine([[-1, -1, weight, -1]], [3])]
    rows = {"rows": [1, 1, 1], "row_lower": [1], "row_upper": [2]} if seed % 2 else {}
    query = query_on([-2] * 3, [2] * 3, bool(rows), **rows)
    assert_proves(stages, query, best_on_grid(stages, query))
    assert search_ensemble([*scores, Softmax(4), Affine([[0, 1, 2, 0]], [0])], query) is None


def test_a_row_that_ends_on_thresholds_stays_on_their_closed_side(compiled):
    stumps = trees(np.random.default_rng(0), 2, 2, 1, thresholds=[0.5])
    both_high = replace(stumps, feature=[0, -1, -1, 1, -1, -1], value=[[0], [0], [1]] * 2, base=[0])
    assert_proves([both_high], query_on([0, 0], [1, 1], False, [1, 1], [-np.inf], [1]), 1)
    assert_proves([both_high], query_on([0, 0], [1, 1], False, np.eye(2), [0.5] * 2, [0.5] * 2), 0)
