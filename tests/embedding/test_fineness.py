"""Smooth models in a MILP: a size that can be solved, and an error bound that holds."""

import numpy as np
import pytest

import eml
from eml.bounds.interval import Interval
from eml.bounds.remainders import remainders
from eml.predictors import Activation, Affine, Curve, Predictor, Product, evaluate
from eml.testing.models import dense, layers
from tests.embedding.solvers import SOLVERS


def gated(rng, n_inputs):
    """Every kind of layer, with two outputs."""
    curves = [Curve.GELU, Curve.SILU, Curve.RELU, Curve.IDENTITY, Curve.SQUARE, Curve.SIGMOID]
    pairs = Product(6, [0, 1, 2, 3, 4], [5, 3, -1, 3, 0])
    return Predictor.of(
        dense(rng, n_inputs, 6), Activation(curves), pairs, *layers(rng, [5, 4, 2], Curve.TANH)
    )


@pytest.mark.parametrize("seed", range(4))
def test_bounds_hold_through_products_and_curves_that_fall(seed):
    rng = np.random.default_rng(seed)
    model, points = gated(rng, 3), rng.uniform(-1, 1, (3000, 3)) / 4**seed
    widths = []
    for method in ("interval", "linear", "lagrangian", "lp"):
        bounds, values = eml.tighten(model, -(4.0**-seed), 4.0**-seed, method), points
        for stage, span in zip(model.stages, bounds.spans[1:], strict=True):
            values = stage(values)
            assert ((span.lower <= values) & (values <= span.upper)).all()
        widths.append((bounds.upper - bounds.lower).sum())
    assert widths[1] < widths[0]
    assert seed < 3 or widths[1] < 1.1 * np.ptp(values, axis=0).sum()


@pytest.mark.parametrize("seed", range(3))
def test_a_chord_of_a_cell_strays_by_twice_its_remainder_at_most(seed):
    rng = np.random.default_rng(seed)
    stages, centres, half = gated(rng, 2).stages, rng.uniform(-2, 2, (4000, 2)), 0.3 / 5**seed
    bound = 2 * remainders(stages, centres, np.repeat(half * np.eye(2)[:, None], 4000, axis=1))
    corner = half * rng.choice([-1, 1], centres.shape)
    ends = Interval(evaluate(stages, centres - corner), evaluate(stages, centres + corner))
    strays = np.abs(sum(ends) / 2 - evaluate(stages, centres))
    assert (strays <= bound + 1e-12).all()
    assert (strays > 0.3 * bound).any()


def test_a_deep_network_on_two_inputs_is_solved_by_default():
    rng, solver = np.random.default_rng(0), SOLVERS["highs"](gap=1e-4)
    model = Predictor.of(*layers(rng, [2, 30, 30, 1], Curve.TANH))
    x = solver.variables([-2, -2], [2, 2])
    embedding = eml.embed(solver.model, model, x)
    solver.add(x[0] + 2 * x[1] == 0.3)
    along = np.linspace(-2, 2, 2001)
    seen = model.predict(np.column_stack([along, (0.3 - along) / 2]))
    assert embedding.summary().variables < 6000
    assert embedding.error_bound < 5e-3 * np.ptp(model.predict(rng.uniform(-2, 2, (500, 2))))
    found = solver.optimise(embedding.outputs[0], "max")
    assert found == pytest.approx(seen.max(), abs=embedding.error_bound + 1e-4)
    assert embedding.check().ok


def test_a_grid_pins_each_row_of_a_batch_and_takes_a_start():
    rng, solver = np.random.default_rng(1), SOLVERS["highs"]()
    model, point = gated(rng, 3), [0.31, 3e4, -0.4, 0.77]
    a, b, c, d = x = solver.variables([0, 0, -1, 0], [1, 1e5, 0, 1])
    embedding = eml.embed(
        solver.model, model, [[a, b * 1e-5, 0.5], [c, d, -1], [a, 0.2, 0]], tolerance=0.05
    )
    assert 0 < embedding.error_bound <= 0.05
    assert embedding.summary().binaries <= 30
    for variable, value in zip(x, point, strict=True):
        solver.pin(variable, value)
    for sense in ("min", "max"):
        solver.optimise(embedding.outputs.sum(), sense)
        assert embedding.check().ok
    embedding.warm_start(embedding.check().inputs)
    start = solver.model.getSolution().col_value
    solver.model.changeColsBounds(len(start), np.arange(len(start)), start, start)
    assert solver.optimise(embedding.outputs.sum(), "max") is not None


def test_a_long_chain_of_gates_keeps_to_a_tolerance():
    rng, stages = np.random.default_rng(0), []
    for _ in range(8):
        gates = Activation([Curve.SIGMOID, Curve.TANH] * 6)
        stages += [dense(rng, 6, 12), gates, Product(12, range(0, 12, 2), range(1, 12, 2))]
    solver, model = SOLVERS["highs"](), Predictor.of(*stages, dense(rng, 6, 1))
    embedding = eml.embed(solver.model, model, solver.variables([-1] * 6, [1] * 6), tolerance=1e-3)
    assert 1e-4 < embedding.error_bound <= 1e-3


def test_a_variance_is_bounded_away_from_zero():
    stages = dense(np.random.default_rng(0), 3, 12), Activation.of(Curve.SQUARE, 12)
    model = Predictor.of(*stages, Affine(np.ones((1, 12)), [1e-5]), Activation.of(Curve.RSQRT, 1))
    seen = model.predict(np.random.default_rng(0).uniform(-1, 1, (5000, 3))).max()
    assert seen <= eml.tighten(model, -1, 1, "linear").upper[0] <= 1.1 * seen


def test_a_tolerance_out_of_reach_names_the_way_out():
    solver, model = SOLVERS["highs"](), gated(np.random.default_rng(0), 3)
    with pytest.raises(eml.EmlError, match=r'Raise `tolerance`.*encoding="whole"'):
        eml.embed(solver.model, model, solver.variables([-1] * 3, [1] * 3), tolerance=1e-9)


def test_chords_keep_to_a_budget_unless_a_tolerance_is_given():
    model, sizes = Predictor.of(*layers(np.random.default_rng(0), [8, 20, 1], Curve.TANH)), []
    for tolerance in (None, 1e-4):
        solver = SOLVERS["highs"]()
        x = solver.variables([-1] * 8, [1] * 8)
        embedding = eml.embed(solver.model, model, x, tolerance=tolerance)
        assert embedding.error_bound <= (tolerance or 5e-3)
        sizes.append(embedding.summary().variables)
    assert sizes[0] < 1300 < sizes[1]
