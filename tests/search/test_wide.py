"""The search for wide networks against a plain MILP, in NumPy and compiled."""

import time
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

import eml
from eml.anytime import Budget
from eml.predictors import Activation, Affine, Box, Curve, Predictor, evaluate
from eml.search.networks import search as few_inputs
from eml.search.query import Ball, Clause, Query, Question
from eml.search.wide import forest, relaxation, search, search_wide
from eml.search.wide.attack import climb
from eml.search.wide.problem import LayeredProblem, chain_of
from eml.search.wide.region import NeuronBounds

FREE = [Clause(np.zeros((0, 3)), np.zeros(0))]


@pytest.fixture(params=["numpy", "compiled"])
def form(request, monkeypatch):
    kernels = relaxation.KERNELS
    chosen = kernels.interpreted if request.param == "numpy" else kernels.wait()
    monkeypatch.setattr(kernels, "pick", lambda *_: chosen)
    monkeypatch.setattr(search, "FIRST_EFFORT", 1e6)  # so that small networks get every round


def network(rng, *widths, with_twins=False):
    stages = []
    for inputs, count in zip(widths, [*widths[1:], 3], strict=True):
        weights, bias = rng.normal(size=(count, inputs)), rng.normal(size=count)
        curves = np.full(count, Curve.RELU)
        if with_twins and count > 4:
            weights[:2], bias[:2] = [weights[2], -weights[2]], [bias[2], -bias[2]]
            curves[3] = Curve.IDENTITY
        stages += [Affine(weights, bias), Activation(curves)]
    return stages[:-1]


def query(count, rows=None, lower=-np.inf, upper=np.inf, **options):
    rows = np.zeros((0, count)) if rows is None else rows
    box = Box(-np.ones(count), np.ones(count), np.zeros(count, bool))
    return Query(box, rows, np.full(len(rows), lower), np.full(len(rows), upper), {}, **options)


def by_milp(question, clause, weights):
    """The maximum, by a big-M model that shares no code with eml. Forms end in their constant."""
    asked, n = question.query, len(question.query.box.lower)
    neurons = sum(s.n_inputs for s in question.stages if isinstance(s, Activation))
    unit = np.eye(2 * n + 2 * neurons + 1)
    forms, one, size, used = unit[:n], unit[-1], np.ones(n), 2 * n
    rows = [*(asked.rows @ forms - np.nan_to_num(asked.row_lower, neginf=-1e6)[:, None] * one)]
    rows += [*(np.nan_to_num(asked.row_upper, posinf=1e6)[:, None] * one - asked.rows @ forms)]
    if (ball := question.ball) is not None:
        moves = forms - ball.centre[:, None] * one
        rows += [*(unit[n : 2 * n] - moves), *(unit[n : 2 * n] + moves)]
        rows.append(ball.radius * one - ball.rates @ unit[n : 2 * n])
    binary = np.zeros(len(unit) - 1)
    for stage in question.stages:
        if isinstance(stage, Affine):
            forms = stage.weights @ forms + stage.bias[:, None] * one
            size = np.abs(stage.weights) @ size + np.abs(stage.bias)
            continue
        for i in np.flatnonzero(stage.curves):
            z, h, on = forms[i].copy(), unit[used], unit[used + 1]
            rows += [h - z, size[i] * on - h, z + size[i] * (one - on) - h]
            forms[i], binary[used + 1], used = h, 1, used + 2
    rows = np.array([*rows, *(clause.rows @ forms - clause.least[:, None] * one)])
    lower, upper = np.zeros(len(binary)), np.where(binary, 1, np.inf)
    lower[:n], upper[:n] = asked.box.lower, asked.box.upper
    stated = {"integrality": binary, "bounds": Bounds(lower, upper)}
    stated["constraints"] = LinearConstraint(rows[:, :-1], -rows[:, -1])
    # HiGHS now and then loses the optimum, with presolve or without, so the better point counts.
    found = [
        milp(-(weights @ forms)[:-1], **stated, options={"mip_rel_gap": 1e-9, "presolve": presolve})
        for presolve in (True, False)
    ]
    return max(-np.inf if one.x is None else (weights @ forms)[-1] - one.fun for one in found)


def random_question(seed):
    rng = np.random.default_rng(seed)
    n = (9, 8, 3)[seed % 3]
    stages = network(rng, n, *((6, 5), (5, 3, 3))[seed % 2], with_twins=seed % 4 == 1)
    asked, ball, clauses = query(n), None, FREE
    if seed % 5 == 1:  # a knapsack, with costs of both signs and of none
        rows = rng.normal(size=(1, n)) * (np.arange(n) > 0)
        asked = query(n, rows, upper=-0.5 * np.abs(rows).sum())
    elif seed % 5 == 2:
        asked = query(n, rng.normal(size=(2, n)), 0.1, 0.1)
    elif seed % 5 > 2:
        ball = Ball(rng.uniform(-1.05, 1.05, n), rng.uniform(0.5, 2, n) * (np.arange(n) > 0), 1.5)
    if seed % 4 > 1:
        outputs = evaluate(stages, asked.box.sample(50, rng))
        rows = rng.normal(size=(3, 2, 3))
        clauses = [Clause(one, np.quantile(outputs @ one.T, 0.6, axis=0) + 0.01) for one in rows]
    return Question(stages, asked, rng.normal(size=3), clauses, ball)


def check(question):
    best = max(by_milp(question, clause, question.weights) for clause in question.clauses)
    result = search_wide(question)
    if best == -np.inf:
        assert result.status == "infeasible"
        assert search_wide(replace(question, weights=None)).status == "infeasible"
        return
    slack = 1e-5 * (1 + abs(best))  # the MILP's tolerance
    assert result.status == "optimal"
    assert best - 2e-4 * abs(best) - slack <= result.value <= best + slack
    assert result.bound >= best - slack
    for level, status in (best - 100 * slack, "optimal"), (best + 100 * slack, "infeasible"):
        high = Clause(question.weights[None], np.array([level]))
        clauses = [clause.joined(high) for clause in question.clauses]
        assert search_wide(replace(question, weights=None, clauses=clauses)).status == status


@pytest.mark.usefixtures("form")
@pytest.mark.parametrize("seed", range(12))
def test_optima_and_verdicts_agree_with_a_milp(seed):
    check(random_question(seed))


@pytest.mark.usefixtures("form")
def test_little_memory_gives_the_same_optimum(monkeypatch):
    question = Question(network(np.random.default_rng(0), 10, 30), query(10), np.ones(3), FREE)
    roomy = search_wide(question)
    monkeypatch.setattr(forest, "MOST_NODES", 100)
    tight = search_wide(question)
    assert tight.status == "optimal"
    assert tight.value == pytest.approx(roomy.value, rel=2e-4)


@pytest.mark.usefixtures("form")
@pytest.mark.parametrize("has_ball", [False, True])
@pytest.mark.parametrize("offset", [0.0, 1e5])
def test_a_bound_of_a_sparse_network_covers_rounding_at_its_maximiser(has_ball, offset):
    """With every ReLU active the bound is exact, so only the allowance keeps it above the truth."""
    rng, n = np.random.default_rng(0), 300
    first, second = (sparse.random_array((n, n), density=0.03, rng=rng) for _ in range(2))
    last = rng.normal(size=(64, n))
    stages = [Affine(first, np.full(n, 20 + offset)), Activation.of(Curve.RELU, n)]
    stages += [Affine(second, np.ones(n)), Activation.of(Curve.RELU, n), Affine(last, np.zeros(64))]
    assert stages[0].is_sparse
    asked, ball = query(n), Ball(np.zeros(n), np.ones(n), 3.0) if has_ball else None
    clauses = [Clause(row[None], np.zeros(1)) for row in np.eye(64)]
    problem = LayeredProblem(Question(stages, asked, None, clauses, ball), chain_of(stages, asked))
    neurons = NeuronBounds(problem.shares.whole(), problem.layers, Budget())
    assert neurons.tighten(2)
    relaxed = neurons.relaxations[-1]
    aims = relaxed.aims(neurons.layers[-1], np.arange(64), np.ones(64))
    bounds = relaxed.descend(aims, np.arange(64), None, 2).bound
    slopes = np.sort(np.abs(last @ second @ first))
    truth = evaluate(stages, np.zeros((1, n)))[0] + slopes[:, -3 if has_ball else 0 :].sum(axis=1)
    assert (bounds >= truth).all()
    assert (bounds <= truth + 0.2 + 0.01 * offset).all()


@pytest.mark.usefixtures("form")
@pytest.mark.parametrize("seed", [0, 2])
def test_a_large_network_is_climbed_first_and_its_boxes_go_depth_first(monkeypatch, seed):
    monkeypatch.setattr(search, "QUICK_PASS", 0)
    monkeypatch.setattr(search, "KEPT_WEIGHTS", 0)
    monkeypatch.setattr(search, "BOX_EFFORT", 1)
    check(random_question(seed * 10))


@pytest.mark.usefixtures("form")
@pytest.mark.parametrize("has_ball", [False, True])
@pytest.mark.parametrize("passes", [(0, 1), (1, 8)])
def test_every_bound_of_a_sparse_network_holds_at_the_points_of_a_climb(has_ball, passes):
    rng, n, stages = np.random.default_rng(0), 600, []
    for _ in range(3):
        matrix = sparse.random_array((n, n), density=0.01, rng=rng, data_sampler=rng.normal)
        stages += [Affine(matrix, 2 * rng.normal(size=n)), Activation.of(Curve.RELU, n)]
    stages.append(Affine(rng.normal(size=(3, n)), np.zeros(3)))
    small = replace(query(n), box=Box(np.full(n, -0.3), np.full(n, 0.3), np.zeros(n, bool)))
    ball = Ball(np.zeros(n), np.ones(n), 2.0) if has_ball else None
    question = Question(stages, small, np.ones(3), FREE, ball)
    problem = LayeredProblem(question, chain_of(stages, small))
    neurons = NeuronBounds(problem.shares.whole(), problem.layers, Budget())
    at_centre = evaluate(stages, np.zeros((1, n))).sum()
    for steps in passes:
        with np.errstate(all="ignore"):
            assert neurons.tighten(steps, 3e7)
            relaxed = neurons.relaxations[-1]
            aims, first = relaxed.aims(neurons.layers[-1], np.arange(1), np.ones(1)), np.arange(1)
            starts = relaxed.inputs.best(rng.normal(size=(1, len(relaxed.inputs.unit))))
            points, values = climb(relaxed, aims, first, relaxed.root[None], starts, 10)
            reached = problem.value_at(problem.inputs_at(points[0]))
            assert values[0] == pytest.approx(reached, abs=0.01)  # so it is the same network
            assert relaxed.descend(aims, first, None, 20).bound[0] >= reached > at_centre
            neurons.weigh(np.ones(1))


def test_a_flat_optimum_and_a_gap_of_zero_are_proven():
    first, bend, last = network(np.random.default_rng(0), 12, 8)
    falling = Affine(-np.abs(last.weights), np.zeros(3))
    for head in falling, last:
        asked = query(12, relative_gap=0.0)
        assert (
            search_wide(Question([first, bend, head], asked, np.ones(3), FREE)).status == "optimal"
        )


def test_a_limit_on_the_objective_itself_ends_the_search():
    model = Predictor.of(*network(np.random.default_rng(0), 30, 60, 60))
    found = eml.optimize(model, -1, 1, weights=[2, 0, 0], limits={0: (None, 7)}, time_limit=60)
    assert found.status == "optimal"
    assert 13.99 < found.value <= 14 <= found.bound


def test_the_nearest_point_is_where_a_ball_first_reaches_the_level():
    rng = np.random.default_rng(0)
    stages, ball = network(rng, 12, 6), Ball(rng.uniform(-1, 1, 12), rng.uniform(1, 2, 12), 2.0)
    question = Question(stages, query(12), np.eye(3)[0], FREE, ball)
    level = by_milp(question, FREE[0], question.weights)
    asked = {"reference": ball.centre, "distance": ball.rates}
    model = Predictor.of(*stages)
    nearest = eml.optimize(model, -1, 1, limits={0: (level, None)}, **asked)
    assert nearest.status == "optimal"
    assert nearest.nodes > 0
    assert nearest.cost == nearest.value == pytest.approx(2, rel=2e-4)
    assert nearest.bound <= 2 + 1e-5
    assert nearest.outputs[0] >= level
    assert eml.optimize(model, -1, 1, limits={0: (-1e3, None)}, **asked).value < 1e-12
    assert eml.optimize(model, -1, 1, limits={0: (1e3, None)}, **asked).status == "infeasible"


def test_a_deadline_leaves_a_valid_bound():
    rng = np.random.default_rng(0)
    stages = network(rng, 60, 60, 60)
    asked = query(60, deadline=time.monotonic() + 0.2, threads=2)
    result = search_wide(Question(stages, asked, np.ones(3), FREE))
    assert result.status == "feasible"
    assert result.bound > result.value == pytest.approx(evaluate(stages, result.x[None]).sum())


@pytest.mark.parametrize("curve", [Curve.TANH, Curve.SIGMOID, Curve.SOFTPLUS, Curve.EXP])
def test_smooth_neurons_agree_with_a_grid(curve):
    first, bend, second, _, last = network(np.random.default_rng(curve), 2, 4, 3)
    mixed = Activation(np.array([curve, curve, Curve.RELU]))
    stages = [first, bend, Affine(second.weights / 3, second.bias), mixed, last]
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 301)] * 2), axis=-1).reshape(-1, 2)
    for sign in 1, -1:
        question = Question(stages, query(2, relative_gap=1e-3), np.full(3, sign), FREE)
        result, best = search_wide(question, True), (sign * evaluate(stages, grid).sum(1)).max()
        assert result.status == "optimal"
        assert result.bound >= best
        assert result.value == pytest.approx(best, rel=0.01, abs=0.01)


def test_other_curves_and_whole_numbers_are_declined():
    first, bend, last = network(np.random.default_rng(0), 4, 5)
    question = Question([first, bend, last], query(4), np.ones(3), FREE)
    assert (
        search_wide(replace(question, stages=[first, Activation.of(Curve.TANH, 5), last])) is None
    )
    whole = replace(question.query, box=Box(np.zeros(4), np.ones(4), np.ones(4, bool)))
    assert search_wide(replace(question, query=whole)) is None


def test_a_cold_cache_does_not_hold_up_a_network_with_few_inputs(monkeypatch):
    class Compiling:
        is_loaded, is_compiling = False, True

        def ready(self, budget):
            return None

    monkeypatch.setattr(few_inputs, "KERNELS", Compiling())
    monkeypatch.setattr(few_inputs, "_NetworkSearch", None)
    stages = [*network(np.random.default_rng(0), 2, 50), Affine(np.ones((1, 3)), np.zeros(1))]
    assert few_inputs.search_network(stages, query(2)).status == "optimal"


def test_optimize_meets_conditions_by_the_prediction_of_a_source_that_rounds():
    stages = network(np.random.default_rng(1), 60, 6)
    rounding = Predictor.of(*stages)
    rounding = replace(rounding, original=lambda x, _: evaluate(stages, x.astype(float)) - 1e-5)
    ball = {"reference": 0, "distance": 1, "radius": 4}
    level = evaluate(stages, np.zeros((1, 60)))[0, 0]
    found = eml.optimize(rounding, -1, 1, weights=[-1, 0, 0], limits={0: (level, None)}, **ball)
    assert level <= found.outputs[0] <= level + 1e-3
    assert np.abs(found.x).sum() <= 4 + 1e-9
    assert found.bound >= -level
