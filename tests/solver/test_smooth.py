"""Bounds and optima of models with products and kernels, against dense sampling."""

from dataclasses import replace
from itertools import product

import highspy
import numpy as np
import pytest
from scipy.optimize import LinearConstraint

import eml
from eml.predictors import Activation, Affine, Curve, Predictor, evaluate
from eml.solver import partition
from eml.solver.blocks import decompose
from eml.solver.enclosure.forms import ERROR, FORMS, SLOPES, VALUE
from eml.solver.program import ModelRows
from eml.testing.models import trees
from tests.solver.smooth_models import MODELS, process

GRID = np.array(list(product(np.linspace(-2, 2, 81), repeat=2)))


def enclosure_of(predictor):
    """From a box to the predictor's form on it."""
    n = predictor.n_inputs
    rows = ModelRows(
        stages=predictor.whole_stages_for("value"),
        variable=np.arange(n)[None],
        coefficient=np.ones((1, n)),
        constant=np.zeros((1, n)),
        outputs=np.array([[n]]),
        precision=0.0,
    )
    toy = partition.toy_program(Affine([[1.0]], [0.0]))
    program = replace(
        toy,
        lower=np.append(np.full(n, -2.0), -np.inf),
        upper=np.append(np.full(n, 2.0), np.inf),
        integer=np.zeros(n + 1, bool),
        matrix=type(toy.matrix)((0, n + 1)),
        gains=np.eye(n + 1)[n],
        models=(rows,),
    )
    boxes = partition.Partition(program, decompose(program), partition.KERNELS.wait(), 1)
    return lambda lower, upper: boxes._enclose(0, lower, upper)[FORMS:]


@pytest.mark.parametrize("kind", MODELS)
def test_an_enclosure_holds_every_sample_and_closes_in(kernels, kind):
    rng = np.random.default_rng(1)
    predictor = MODELS[kind](rng, 3)
    enclose, errors = enclosure_of(predictor), {}
    shares = np.vstack([list(product([0, 0.5, 1], repeat=3)), rng.random((60, 3))])
    for size, _ in product([4.0, 1.0, 0.3, 0.1, 1e-2, 1e-3], range(8)):
        width = size * rng.choice([1.0, 1.0, 0.3, 0.0], 3)
        lower = rng.uniform(-2, 2 - width)
        form, x = enclose(lower, lower + width), lower + width * shares
        misses = np.abs(evaluate(predictor.stages, x)[:, 0] - form[VALUE] - x @ form[SLOPES:])
        assert misses.max() <= form[ERROR] + (1e-12 if width.any() else 1e-5)
        errors.setdefault(size, []).append(form[ERROR])
    assert np.median(errors[1e-3]) <= 1e-4


@pytest.mark.parametrize("kind", MODELS)
def test_the_optimum_is_proven_and_beats_a_grid(kernels, kind):
    predictor = MODELS[kind](np.random.default_rng(2), 2)
    sign = 1 if len(kind) % 2 else -1
    found = eml.optimize(predictor, -2, 2, "max" if sign > 0 else "min", gap=1e-3, time_limit=60)
    best = (sign * predictor.predict(GRID)).max()
    assert found.status == "optimal"
    assert sign * found.bound >= best - 1e-7
    assert sign * found.value >= best - 1e-3 * abs(best) - 1e-7


@pytest.mark.parametrize("kind", ["mean_rbf", "upper_matern_5", "polynomial", "times_trees"])
def test_limits_costs_rows_and_integers(own_search_only, kind):
    predictor = MODELS[kind](np.random.default_rng(3), 2)
    grid = GRID[(GRID[:, 1] % 1 == 0) & (GRID.sum(axis=1) <= 1)]
    values = predictor.predict(grid)
    level, rates = np.quantile(values, 0.7), np.array([1.0, 0.3])
    found = eml.optimize(
        predictor,
        -2,
        2,
        integer=[1],
        constraints=LinearConstraint([[1, 1]], ub=1),
        limits=(level, None),
        cost=rates,
        time_limit=60,
    )
    cheapest = (grid[values >= level] @ rates).min()
    assert found.status == "optimal"
    assert found.bound <= cheapest + 1e-7
    assert found.value <= cheapest + 1e-4 * abs(cheapest) + 1e-7
    assert predictor.predict(found.x)[0] >= level - 1e-6


@pytest.mark.parametrize("kind", ["upper_rbf", "times_network", "times_trees", "recurrent"])
def test_rows_that_share_a_budget(own_search_only, kind):
    predictor, host = MODELS[kind](np.random.default_rng(4), 2), highspy.Highs()
    host.silent()
    x, contexts = [host.addVariable(-2, 2) for _ in range(3)], [-1.0, 0.3, 1.5]
    rows = [[one, context] for one, context in zip(x, contexts, strict=True)]
    outputs = eml.embed(host, predictor, rows, encoding="whole").outputs
    host.addConstr(sum(x) <= -1)
    host.setObjective(sum(np.ravel(outputs)), highspy.ObjSense.kMaximize)
    solution = eml.solve(host, time_limit=60)
    line = np.linspace(-2, 2, 81)
    a, b, c = np.ix_(*(predictor.predict(np.column_stack([line, 0 * line + k])) for k in contexts))
    best = (a + b + c)[sum(np.ix_(line, line, line)) <= -1].max()
    assert solution.status == "optimal"
    assert solution.bound >= best - 1e-7
    assert solution.value >= best - 1e-4 * abs(best)


def test_a_gap_below_the_rounding_ends_the_search(kernels):
    model = process("rbf", 2, np.random.default_rng(5), count=80)
    found = eml.optimize(eml.mean_and_std(model), -2, 2, weights=[1, 2], gap=0)
    mean, std = model.predict(GRID, return_std=True)
    assert (mean + 2 * std).max() <= found.bound <= found.value + 1e-3


def test_a_narrow_kernel_can_feed_the_next_row(own_search_only):
    predictor, host = MODELS["mean_collapsed"](np.random.default_rng(6), 1), highspy.Highs()
    host.silent()
    first = eml.embed(host, predictor, [host.addVariable(-2, 2)], encoding="whole").outputs[0]
    square = Predictor.of(Activation([Curve.SQUARE]))
    second = eml.embed(host, square, [first], encoding="whole").outputs[0]
    host.setObjective(second, highspy.ObjSense.kMaximize)
    solution = eml.solve(host, time_limit=60, gap=1e-2)
    points = process("collapsed", 1, np.random.default_rng(6)).X_train_
    assert solution.status == "optimal"
    assert solution.bound >= (predictor.predict(points) ** 2).max() - 1e-7


@pytest.mark.parametrize("curve", [Curve.SQUARE, Curve.SILU])
def test_trees_are_split_where_a_curve_behind_them_turns(curve):
    """The chord across the turn is nearly level, so nothing pulls on the trees."""
    model = Predictor.of(trees(np.random.default_rng(16), 2, 4), Activation([curve]))
    near = {"reference": [1, 0], "distance": 1, "radius": 1.3}
    result = eml.optimize(model, -2, 2, "min", **near, time_limit=120)
    points = np.random.default_rng(0).uniform(-2, 2, (20_000, 2))
    values = model.predict(points[np.abs(points - [1, 0]).sum(axis=1) <= 1.3])
    assert result.status == "optimal"
    assert result.bound <= model.predict([result.x])[0] == result.value <= values.min()
