"""Right values at saturated links, offsets, loose bounds and tiny outputs."""

import io
from dataclasses import dataclass

import highspy
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import LinearConstraint
from sklearn.tree import DecisionTreeRegressor

import eml
from benchmarks import differential
from eml.bounds.sizes import term_sizes
from eml.embedding import fallback
from eml.encoders.trees import thresholds
from eml.predictors import Activation, Affine, Curve, Predictor, Trees
from eml.readers.layering import layer_from
from eml.readers.links import power, square
from eml.readers.signals import Node
from eml.testing.models import layers, model, trees
from tests.embedding.solvers import SOLVERS, Highs
from tests.embedding.test_scales import SHARES, Y, boosted, network

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

WITH_OPTIONS = ["highs", "scip", "gurobi"]
MILP = [*WITH_OPTIONS, "pyomo"]


def stump(threshold, left, right, slopes=None):
    return Trees(
        n_inputs=1,
        roots=[0],
        feature=[0, -1, -1],
        threshold=[threshold, 0, 0],
        left=[1, 0, 0],
        right=[2, 0, 0],
        missing_left=[True] * 3,
        tie_left=[True] * 3,
        value=[[0], [left], [right]],
        base=[0],
        slopes=slopes and np.reshape([0, *slopes], (3, 1, 1)),
    )


def of_signals(width, function):
    inputs = Node(width)
    return Predictor.of(*layer_from(inputs, function(inputs.output())))


def test_a_slice_of_the_differential_benchmark():
    results = differential.run(range(len(differential.MODELS)))
    assert len(results) > 150
    assert (
        results.query("verdict not in ('right', 'multiplied', 'refused')").to_dict("records") == []
    )
    assert (results["verdict"] == "refused").mean() < 0.05


@pytest.mark.parametrize(
    ("seed", "host"),
    [
        *[
            (seed, "gurobi")
            for seed in (10071, 10231, 10272, 10317, 50157, 60191, 70210, 105207, 200413, 201222)
        ],
        *[(seed, "highs") for seed in (10236, 10261, 50012, 60176, 100121, 100275, 101046)],
        *[(seed, "pyomo") for seed in (267, 10046, 10261, 20112, 101306, 102416, 201162)],
        *[(seed, "scip") for seed in (1364, 10190, 10302, 10326, 10369, 39057, 42230, 44540)],
        *[(seed, "scip") for seed in (50136, 60169, 100640, 301493, 401752, 70237)],
        *[(seed, "scip") for seed in (100580, 100594, 401714, 402109, 502403)],
        *[(seed, "gurobi") for seed in (401778, 501514, 503992)],
        *[(seed, "pyomo") for seed in (70182, 401066, 401756)],
    ],
)
def test_cases_that_a_solvers_defaults_get_wrong(monkeypatch, seed, host):
    monkeypatch.setattr(differential, "routes", lambda *_: [("own call", host)])
    assert set(differential.run([seed])["verdict"]) <= {"right", "multiplied"}


def test_scip_keeps_the_leaves_behind_category_splits(monkeypatch):
    embed = eml.embed
    monkeypatch.setattr(differential, "routes", lambda *_: [("own call", "scip")])
    monkeypatch.setattr(eml, "embed", lambda *given: embed(*given[:4], "thresholds"))
    assert set(differential.run([10190])["verdict"]) == {"right"}


@pytest.mark.parametrize(
    ("seed", "host"),
    [
        (41023, "highs"),
        *[(seed, "scip") for seed in (41106, 91026)],
        *[(seed, "pyomo") for seed in (43046, 91061)],
        *[(seed, "gurobi") for seed in (400008, 401718, 501795, 503415, 503968, 600862)],
    ],
)
def test_cases_with_one_free_input(monkeypatch, seed, host):
    monkeypatch.setattr(differential, "routes", lambda *_: [("own call", host)])
    assert set(differential.run([seed], one_free=True)["verdict"]) == {"right"}


@pytest.mark.parametrize("seed", [81019, 401321])
def test_tiny_outputs_with_one_free_input_in_pyomo(monkeypatch, seed):
    monkeypatch.setattr(differential, "routes", lambda *_: [("own call", "pyomo")])
    assert set(differential.run([seed], one_free=True)["verdict"]) == {"multiplied"}


@pytest.mark.parametrize("seed", [401066, 401756])
def test_the_scale_of_trees_beside_a_line_is_that_of_their_tiny_output(seed):
    case = differential.draw(seed)
    sizes = term_sizes(eml.read(case.model).stages, case.points)
    assert np.abs(case.values).max() <= sizes.max() < 100 * case.spread


def test_the_differential_benchmark_sees_wrong_answers():
    case, goal = differential.draw(0), differential.Goal(1)
    worst = case.points[case.values.argmin()]
    for answer, verdict in (
        (differential.Answer("optimal", worst, case.values.min()), "false proof"),
        (differential.Answer("optimal", worst, case.values.max()), "wrong claim"),
        (differential.Answer("infeasible"), "false proof"),
    ):
        assert differential.judge(case, goal, answer)[0] == verdict


@pytest.mark.parametrize("host", MILP)
def test_a_saturated_probability_is_feasible(host):
    for shift in np.arange(9, 28, 1.5):
        both = Affine([[-1], [1]], [1, 0])
        link = Predictor.of(Affine([[1]], [shift]), Activation.of(Curve.SIGMOID, 1), both)
        solver = SOLVERS[host]()
        embedding = eml.embed(solver.model, link, solver.variables([0], [2.5]))
        assert solver.optimise(embedding.outputs[1], "max") == pytest.approx(1, abs=2e-4)
        assert embedding.check().ok


@pytest.mark.parametrize("width", [100, 1e7])
@pytest.mark.parametrize("host", WITH_OPTIONS)
def test_the_users_own_call_finds_the_optimum_of_a_tiny_output(host, width):
    X = SHARES * width
    for fitted in boosted(X, Y * 1e-5), eml.read(network(X)).then(Affine([[1e-5]], [0])):
        solver = SOLVERS[host]()
        x = solver.variables([0] * 3, [width] * 3)
        embedding = eml.embed(solver.model, fitted, x)
        solver.add(sum(x) <= 1.5 * width)
        best = fitted.predict(X[SHARES.sum(axis=1) < 1.49]).max()
        assert solver.optimise(embedding.outputs[0], "max") >= best - 1e-9
        assert embedding.check().ok


def test_an_option_that_the_user_set_stays():
    tiny, solver = boosted(SHARES, Y * 1e-5), Highs()
    solver.model.setOptionValue("user_objective_scale", 3)
    eml.embed(solver.model, tiny, solver.variables([0] * 3, [1] * 3))
    assert solver.model.getOptionValue("user_objective_scale")[1] == 3


def test_pyomo_refuses_only_the_users_own_call_on_a_tiny_objective_or_row(tmp_path):
    tiny, solver = boosted(SHARES, Y * 1e-5), SOLVERS["pyomo"]()
    x, best = solver.variables([0] * 3, [1] * 3), tiny.predict(SHARES).max()
    output = eml.embed(solver.model, tiny, x).outputs[0]
    solver.add(output <= 0.5)  # tiny, but out of reach
    with pytest.raises(eml.EmlError, match=r"objective .* Multiply"):
        solver.optimise(output, "max")
    with pytest.raises(eml.EmlError, match=r"objective .* Multiply"):
        solver.model.clone().write(str(tmp_path / "copy.lp"))
    assert eml.solve(solver.model).value >= best - 1e-9
    solver.model.display(ostream=io.StringIO())
    solver.model.pprint(ostream=io.StringIO())
    assert solver.optimise(1e5 * output, "max") >= 1e5 * best - 1e-4
    solver.add(output >= 0.9 * best)
    with pytest.raises(eml.EmlError, match=r"constraint .* Multiply"):
        solver.optimise(x[0], "min")


def test_cpsat_refuses_only_the_users_own_call_on_a_tiny_objective():
    X = np.round(SHARES * 30)
    tiny, solver = boosted(X, Y * 1e-5), SOLVERS["cpsat"]()
    x, best = solver.variables([0] * 3, [30] * 3, range(3)), tiny.predict(X).max()
    output = eml.embed(solver.model, tiny, x).outputs[0]
    with pytest.warns(UserWarning, match="Multiply"):
        solver.model.maximize(output)
    assert solver.solver.solve(solver.model).name == "MODEL_INVALID"
    assert eml.solve(solver.model, threads=1).value >= best - 1e-9
    assert solver.optimise(1e5 * output, "max") >= 1e5 * best - 1e-3


@pytest.mark.parametrize("host", MILP)
def test_linear_leaves_on_a_timestamp(host):
    start, slopes = 1.7e9, [4e-10, -2e-5]
    leaves = stump(start + 40_000, 1 - slopes[0] * start, 3 - slopes[1] * start, slopes)
    solver = SOLVERS[host]()
    x = solver.variables([start], [start + 86_400])
    output = eml.embed(solver.model, Predictor.of(leaves), x).outputs[0]
    assert solver.optimise(output, "min") == pytest.approx(1, abs=1e-4)
    assert solver.optimise(output, "max") == pytest.approx(2.2, abs=1e-3)  # less a margin


@pytest.mark.parametrize("upper", [1e9, np.inf])
@pytest.mark.parametrize("host", MILP)
def test_loose_bounds_give_way_to_the_users_rows(host, upper):
    fitted, solver = network(100 * SHARES), SOLVERS[host]()
    x = solver.variables([0] * 3, [upper] * 3)
    solver.add(sum(x) <= 150)
    embedding = eml.embed(solver.model, fitted, x)
    best = eml.optimize(fitted, 0, 150, "min", constraints=LinearConstraint([1] * 3, ub=150))
    assert solver.optimise(embedding.outputs[0], "min") == pytest.approx(best.value, abs=1e-3)
    assert embedding.check().error < 1e-5


def test_the_claim_holds_after_the_row_that_gave_the_bounds_is_relaxed_or_dropped():
    rising = Predictor.of(Affine([[0.1]], [-1]), Activation.of(Curve.RELU, 1))
    solver = Highs()
    x = solver.variables([0], [1e9])
    row = solver.add(x[0] <= 100)
    embedding = eml.embed(solver.model, rising, x)
    solver.model.changeRowBounds(row.index, 0, 500)
    assert solver.optimise(embedding.outputs[0], "max") == pytest.approx(49)
    solver.model.changeRowBounds(row.index, 0, np.inf)
    with pytest.raises(eml.EmlError, match="cannot follow"):
        solver.optimise(embedding.outputs[0], "max")


def test_bounds_that_no_tolerance_resolves_are_refused_with_the_remedy():
    for fitted, width in (network(100 * SHARES), 3), (Predictor.of(stump(50, 0, 1, [1, -1])), 1):
        solver = Highs()
        with pytest.raises(eml.EmlError, match="add the constraints that limit it"):
            eml.embed(solver.model, fitted, solver.variables([0] * width, [1e9] * width))


@pytest.mark.parametrize("host", MILP)
def test_loose_bounds_leave_a_narrow_margin_beside_a_lone_split(host):
    solver = SOLVERS[host]()
    x = solver.variables([0], [1e6])
    solver.add(eml.embed(solver.model, Predictor.of(stump(50, 0, 1)), x).outputs[0] >= 1)
    assert 50 < solver.optimise(1 * x[0], "min") < 50.02


@pytest.mark.parametrize("upper", [100, 1e7])
def test_the_check_is_as_strict_on_loose_bounds(upper):
    solver = SOLVERS["pyomo"]()
    x = solver.variables([0] * 3, [upper] * 3)
    embedding = eml.embed(solver.model, network(100 * SHARES), x)
    embedding.warm_start([20, 30, 40])
    assert embedding.check().ok
    embedding.outputs[0].value += 0.01
    assert not embedding.check().ok


@pytest.mark.parametrize("shape", [lambda v: 1 - v, lambda v: v / 3 + 0.3])
def test_z3_compares_the_users_own_expression_with_a_threshold(shape):
    for threshold in np.linspace(0.31, 0.62, 8):
        for sense, side in ("min", 1), ("max", 0):
            solver = SOLVERS["z3"]()
            entry = shape(solver.variable(0, 1))
            embedding = eml.embed(solver.model, Predictor.of(stump(threshold, 0, 1)), [entry])
            solver.add(embedding.outputs[0] == side)
            assert solver.optimise(entry, sense) == pytest.approx(threshold, abs=1e-15)
            assert embedding.check(solver.solver).ok


def test_the_fallbacks_bound_covers_the_sliver_beside_a_split():
    falling = Predictor.of(stump(0.5, 0, 501, [0, -1000]))  # its supremum is 1, just past 0.5
    found = eml.optimize(falling, 0, 1)
    assert found.status == "optimal"
    assert found.bound >= falling.predict([[0.5 + 1e-9]])[0]


@pytest.mark.parametrize("lie", ["optimal", "infeasible"])
def test_the_fallback_refutes_a_false_proof(monkeypatch, lie):
    predictor, run, calls = model("linear_leaves", 0), fallback.run, []
    truth = eml.optimize(predictor, -2, 2).value

    def lying_once(host, query):
        calls.append(run(host, query))
        false = fallback.Result(None, -np.inf, -1e9 if lie == "optimal" else -np.inf, lie)
        return false if len(calls) == 1 else calls[-1]

    monkeypatch.setattr(fallback, "run", lying_once)
    found = eml.optimize(predictor, -2, 2)
    assert len(calls) > 1
    assert (found.status, found.bound) == ("optimal", pytest.approx(truth, rel=2e-4))


def test_the_same_call_builds_the_same_model_with_valid_planes():
    deep, fragments = Predictor.of(*layers(np.random.default_rng(0), (5, 24, 24, 16, 1))), []
    for _ in range(2):
        solver = Highs()
        embedding = eml.embed(solver.model, deep, solver.variables([-2] * 5, [2] * 5))
        fragments.append(embedding.placement.fragment)
    one, other = fragments
    assert (one.matrix != other.matrix).nnz == 0
    assert np.array_equal(one.row_upper, other.row_upper)
    assert embedding.output_bounds.upper < eml.tighten(deep, -2, 2, "lp").upper
    assert dict(one.row_blocks)["enclosing_plane"] > 12
    for point in np.random.default_rng(0).uniform(-3, 3, (300, 5)).clip(-2, 2):
        sums = one.matrix @ one.complete(point)
        assert ((sums >= one.row_lower - 1e-8) & (sums <= one.row_upper + 1e-8)).all()


def test_splitting_narrows_an_ensemble_before_its_link_and_keeps_every_value():
    rng = np.random.default_rng(0)
    linked = Predictor.of(trees(rng, 3, count=30, depth=4), Activation.of(Curve.TANH, 1))
    solver = Highs()
    embedding = eml.embed(solver.model, linked, solver.variables([-2] * 3, [2] * 3))
    span = embedding._formulation.spans[1]
    values = linked.stages[0](np.indices([17] * 3).reshape(3, -1).T / 4 - 2)
    assert span.lower <= values.min() <= values.max() <= span.upper
    assert span.width < 1.2 * np.ptp(values)


def test_a_large_tree_takes_terms_in_proportion_to_its_leaves(monkeypatch):
    monkeypatch.setattr(thresholds, "_DENSE_TERMS", 0)
    X = np.random.default_rng(0).random((400, 2))
    tree, solver = DecisionTreeRegressor().fit(X, np.sin(9 * X).sum(axis=1)), Highs()
    x = solver.variables([0, 0], [1, 1])
    embedding = eml.embed(solver.model, tree, x, encoding="thresholds")
    assert solver.model.getNumNz() < 15 * tree.get_n_leaves()
    for variable, value in zip(x, X[0], strict=True):
        solver.pin(variable, value)
    for sense in "min", "max":
        assert solver.optimise(embedding.outputs[0], sense) == pytest.approx(tree.predict(X)[0])


def test_an_unknown_stage_is_refused():
    @dataclass(frozen=True)
    class Bell:
        n_inputs = n_outputs = 1

        def __call__(self, x):
            return np.exp(-(x**2))

    solver = Highs()
    with pytest.raises(eml.EmlError, match="Bell"):
        eml.embed(solver.model, Predictor.of(Bell()), solver.variables([-1], [2]))
    with pytest.raises(eml.EmlError, match="Bell"):
        eml.tighten(Predictor.of(Bell()), -1, 2)


def test_a_deep_smooth_network_with_one_free_input_is_a_polyline():
    deep = Predictor.of(*layers(np.random.default_rng(0), (12, *[60] * 5, 1), Curve.TANH))
    solver, line = Highs(), np.full((2001, 12), 0.3)
    x = solver.variable(-3, 3)
    embedding = eml.embed(solver.model, deep, [x, *line[0, 1:]], tolerance=1e-5)
    line[:, 0], fragment = np.linspace(-3, 3, len(line)), embedding.placement.fragment
    claims = [fragment.complete(at)[embedding.placement.outputs[0]] for at in line[::7, :1]]
    assert np.abs(claims - deep.predict(line[::7])).max() <= embedding.error_bound <= 1e-5
    best = deep.predict(line).max()
    assert solver.optimise(embedding.outputs[0], "max") == pytest.approx(best, abs=2e-5)


def test_the_root_of_a_mean_square_is_defined():
    rms = of_signals(2, lambda x: power(square(x + 0.2).linear(np.full((1, 2), 0.5)) + 1e-6, 0.5))
    assert eml.tighten(rms, -1, 1, "linear").lower == pytest.approx(1e-3)
    solver = Highs()
    embedding = eml.embed(solver.model, rms, solver.variables([-1] * 2, [1] * 2), tolerance=1e-3)
    assert solver.optimise(embedding.outputs[0], "min") == pytest.approx(1e-3, abs=1e-3)
    assert embedding.check().ok


def test_a_series_is_a_column_for_a_model_of_one_input():
    host = highspy.Highs()
    days = pd.Series([host.addVariable(0, 1), host.addVariable(0, 1), 0.9], ["mon", "tue", "wed"])
    assert eml.embed(host, Predictor.of(stump(0.5, 0, 1)), days).outputs.shape == (3, 1)
