"""What eml.solve offers beside the optimum, and the edges of its own search."""

import highspy
import numpy as np
import pyomo.environ as pyo
import pytest

import eml
from eml.predictors import LEAF, Activation, Affine, Curve, Predictor, Trees
from eml.testing.models import layers, model
from tests.embedding.solvers import SOLVERS, Highs
from tests.embedding.test_solve import MILP, coupled, set_objective
from tests.solver.cases import Case

own = pytest.mark.usefixtures("own_search_only")


def step(threshold, inputs=1, feature=0):
    """1 above the threshold, else 0."""
    links = {"feature": [feature, LEAF, LEAF], "left": [1, 0, 0], "right": [2, 0, 0]}
    flags = {"missing_left": [True] * 3, "tie_left": [True] * 3}
    numbers = {"threshold": [threshold, 0, 0], "value": [[0], [0], [1]], "base": [0]}
    return Predictor.of(Trees(inputs, roots=[0], **links, **flags, **numbers))


def concave():
    """Slope 3 up to 1, then slope 1."""
    hidden = Affine([[1], [1]], [0, -1]), Activation.of(Curve.RELU, 2)
    return Predictor.of(*hidden, Affine([[3, -2]], [0]))


@own
@pytest.mark.parametrize("encoding", ["auto", "whole"])
@pytest.mark.parametrize("host", MILP)
def test_every_milp_host_gets_the_solution_and_the_price_of_its_row(host, encoding):
    solver = SOLVERS[host]()
    x = solver.variables([0] * 3, [4] * 3)
    outputs = eml.embed(solver.model, concave(), [[v] for v in x], encoding=encoding).outputs[:, 0]
    budget = (solver.model.addCons if host == "scip" else solver.add)(x[0] + x[1] + x[2] <= 3.5)
    set_objective(host, solver.model, -2 * outputs[0] - outputs[1] - outputs[2], "min")
    found = eml.solve(solver.model, gap=1e-7)
    assert (found.status, found.ok, found.value) == ("optimal", True, pytest.approx(-13))
    assert solver.read(x) == pytest.approx([1.5, 1, 1], abs=1e-5)
    assert solver.read(outputs) == pytest.approx([3.5, 3, 3], abs=1e-5)
    assert found.price(budget) == pytest.approx(-2, abs=1e-3)


@own
def test_highs_reports_the_objective_of_a_whole_embedding():
    case = Case("budgets", "relu", 2, integer=False, seed=1, encoding="whole")
    assert eml.solve(case.host).value == pytest.approx(case.host.getObjectiveValue())


def test_a_solver_cannot_take_a_whole_embeddings_outputs_for_free():
    solver, reference = Highs(), Highs()
    network = model("relu", 1)
    whole = eml.embed(solver.model, network, solver.variables([-1] * 3, [1] * 3), encoding="whole")
    plain = eml.embed(reference.model, network, reference.variables([-1] * 3, [1] * 3))
    expected = reference.optimise(plain.outputs[0], "max")
    assert solver.optimise(whole.outputs[0], "max") == pytest.approx(expected)


def test_whole_needs_a_milp_host():
    solver = SOLVERS["cpsat"]()
    with pytest.raises(eml.EmlError, match="cannot keep a model whole"):
        eml.embed(solver.model, concave(), solver.variables([0], [1]), encoding="whole")


def test_a_part_that_cannot_be_read_goes_to_the_hosts_solver():
    solver = SOLVERS["scip"]()
    x = solver.variables([0] * 2, [4] * 2)
    outputs = eml.embed(solver.model, concave(), [[v] for v in x], encoding="whole").outputs[:, 0]
    solver.add(x[0] * x[0] + x[1] * x[1] <= 8)
    set_objective("scip", solver.model, outputs[0] + outputs[1], "max")
    found = eml.solve(solver.model)
    assert (found.status, found.value) == ("optimal", pytest.approx(8, abs=1e-3))


@own
@pytest.mark.parametrize("inputs", [1, 6])
@pytest.mark.parametrize(("budget", "expected"), [(1.0, 1), (1.001, 2)])
def test_the_open_side_of_a_split_does_not_include_the_threshold(inputs, budget, expected):
    solver = Highs()
    x = solver.variables([0] * (inputs + 1), [1] * (inputs + 1))
    rows = [x[:-1], x[1:]] if inputs == 1 else [x[:-1]] * 2
    first = eml.embed(solver.model, step(0.5, inputs), rows[0], encoding="whole")
    second = eml.embed(
        solver.model, step(0.5, inputs, min(1, inputs - 1)), rows[1], encoding="whole"
    )
    solver.add(x[0] + x[1] <= budget)
    set_objective("highs", solver.model, first.outputs[0] + second.outputs[0], "max")
    found = eml.solve(solver.model, time_limit=60)
    assert (found.status, found.value) == ("optimal", pytest.approx(expected))


@own
@pytest.mark.parametrize(
    ("offset", "width", "size"), [(1.7e9, 3600, 1), (0, 1e-7, 1e-6), (-5e6, 1e9, 1e8)]
)
@pytest.mark.parametrize("shape", ["limit", "budgets"])
@pytest.mark.parametrize("n", [2, 5])
def test_units_do_not_change_the_optimum(offset, width, size, shape, n):
    def optimum(offset, width, size):
        count, solver = 1 + (shape == "budgets" and n == 2), Highs()
        unscale = Affine(np.eye(n) / width, np.full(n, -offset / width))
        network = Predictor.of(
            unscale, *layers(np.random.default_rng(5), [n, 8, 1]), Affine([[size]], [0])
        )
        x = np.array([solver.variables([offset] * n, [offset + width] * n) for _ in range(count)])
        y = eml.embed(solver.model, network, x, encoding="whole").outputs[:, 0].sum()
        middle = network.predict(np.full((1, n), offset + width / 2))[0]
        if shape == "limit":
            solver.add(y >= middle)
        else:
            solver.add(x[:, 0].sum() <= count * (offset + 0.3 * width))
        goal = (n * offset - x.sum()) * (size / width) if shape == "limit" else y
        set_objective("highs", solver.model, goal + 10 * size, "max")
        found = eml.solve(solver.model, time_limit=60, gap=1e-6)
        assert (found.status, found.ok) == ("optimal", True)
        return found.value / size

    assert optimum(offset, width, size) == pytest.approx(optimum(0, 1, 1), rel=1e-5)


@own
@pytest.mark.parametrize("kind", ["relu", "trees"])
@pytest.mark.parametrize("n", [2, 5])
def test_a_limit_out_of_reach_is_proven_infeasible(kind, n):
    case = Case("two", kind, n, integer=False, seed=3, encoding="whole")
    second = case.host._eml_embeddings[1]
    case.host.addConstr(second.outputs[0] >= eml.solve(case.host).bound - 3 + 0.01)
    assert eml.solve(case.host, time_limit=60).status == "infeasible"


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("kind", ["relu", "trees"])
@pytest.mark.parametrize("n", [2, 5])
def test_an_unbounded_model_is_reported(kind, n):
    case = Case("limit", kind, n, integer=False, seed=3, encoding="whole")
    case.host.addConstr(case.host.addVariable(obj=1.0) >= case.x[0][0])
    assert eml.solve(case.host).status == "unbounded"


@own
@pytest.mark.parametrize("kind", ["relu", "trees"])
@pytest.mark.parametrize("trust", [{}, {"kind": "box"}, {"clusters": 2}, {"radius": 0.05}])
def test_trust_regions_agree_with_the_milp(kind, trust):
    data = np.random.default_rng(0).normal(0, 0.6, (25, 3))
    solver = Highs()
    x = solver.variables([-2] * 3, [2] * 3)
    embedding = eml.embed(solver.model, model(kind, 2), x, trust=eml.TrustRegion(data, **trust))
    objective = embedding.outputs[0] + 0.3 * x[0] + 5
    set_objective("highs", solver.model, objective, "max")
    found = eml.solve(solver.model, time_limit=60, gap=1e-5)
    assert found.status == "optimal"
    assert found.reports[0].distance <= trust.get("radius", 0) + 1e-6
    assert found.value == pytest.approx(solver.optimise(objective, "max"), abs=2e-4)


@own
def test_a_chain_through_equations_is_a_forward_pass():
    """Each state is the last one, plus a tenth of a prediction from it and a control."""
    network, host = Predictor.of(*layers(np.random.default_rng(1), [2, 6, 1])), pyo.ConcreteModel()
    host.state, host.control = pyo.Var(range(31)), pyo.Var(range(30), bounds=(-1, 1))
    host.rows = pyo.ConstraintList()
    host.state[0].fix(0.5)
    for t in range(30):
        rise = eml.embed(host, network, [host.state[t], host.control[t]], encoding="whole").outputs[
            0
        ]
        host.rows.add(host.state[t + 1] == host.state[t] + 0.1 * rise)
    host.last = pyo.Objective(expr=host.state[30], sense=pyo.maximize)
    found = eml.solve(host, time_limit=60, gap=1e-2)

    controls, greedy = np.linspace(-1, 1, 201), 0.5
    for _ in range(30):  # which is optimal, since a higher state leads to a higher one
        greedy += 0.1 * network.predict(np.column_stack([np.full(201, greedy), controls])).max()
    assert (found.status, found.ok) == ("optimal", True)
    assert found.bound >= greedy - 1e-9
    assert found.value == pytest.approx(greedy, rel=1e-2)


@own
def test_alternatives_are_distinct_and_can_be_loaded():
    case = Case("budgets", "relu", 2, integer=False, seed=4)
    found = eml.solve(case.host, solutions=4)
    values, points = [one.value for one in found.alternatives], []
    assert len(values) == 4
    assert values == sorted(values, reverse=True)
    assert values[0] == pytest.approx(found.value)
    for one in found.alternatives:
        assert one.load().ok
        points.append(case.host.vals([x for x, _ in case.x]))
        assert case.host.getObjectiveValue() == pytest.approx(one.value)
    assert min(np.abs(a - b).max() for i, a in enumerate(points) for b in points[:i]) > 0.04


@pytest.mark.usefixtures("kernels")
def test_a_callback_hears_of_progress_and_can_stop_the_solve(capsys):
    rng, solver, heard = np.random.default_rng(0), Highs(), []
    x = solver.variables([-1] * 40, [1] * 40)
    deep = Predictor.of(*layers(rng, [40, 60, 60, 60, 1]))
    output = eml.embed(solver.model, deep, x, encoding="whole").outputs[0]
    set_objective("highs", solver.model, output + 0.1 * x[0], "max")

    def stop_at_a_point(now):
        heard.append(now)
        return np.isfinite(now.value)

    found = eml.solve(solver.model, callback=stop_at_a_point, progress=True)
    assert (found.status, found.ok) == ("feasible", True)
    assert heard[-1].value == found.value < found.bound < np.inf
    assert f"value {found.value:.6g}" in capsys.readouterr().err


def test_an_error_in_a_callback_reaches_the_caller():
    solver, objective = coupled("highs")
    set_objective("highs", solver.model, objective, "max")
    with pytest.raises(ZeroDivisionError):
        eml.solve(solver.model, callback=lambda _: 1 / 0)


@pytest.mark.parametrize("options", [{"solutions": 0}, {"solutions": 2.5}, {"callback": 3}])
def test_bad_options_are_refused(options):
    with pytest.raises(eml.EmlError, match=next(iter(options))):
        eml.solve(highspy.Highs(), **options)


@pytest.mark.parametrize("encoding", ["auto", "whole"])
@pytest.mark.parametrize("host", MILP)
@own
def test_a_point_just_past_a_split_reaches_the_host_unchanged(host, encoding):
    solver = SOLVERS[host]()
    x = solver.variables([0], [9])
    solver.add(eml.embed(solver.model, step(1.5), x, encoding=encoding).outputs[0] >= 1)
    set_objective(host, solver.model, x[0] + 1, "min")
    found = eml.solve(solver.model, gap=1e-6)
    assert (found.status, found.ok) == ("optimal", True)
    assert 1.5 < solver.read(x)[0] < 1.50001
    assert found.bound <= found.value


def test_a_model_whose_inputs_are_all_fixed_has_its_one_point():
    found = eml.optimize(concave(), [2], [2], cost=[1])
    assert (found.status, list(found.x)) == ("optimal", [2])
    host = Highs()
    output = eml.embed(host.model, concave(), [2.0], encoding="whole").outputs[0]
    set_objective("highs", host.model, output, "max")
    assert eml.solve(host.model).value == pytest.approx(4)


@own
def test_a_row_that_caps_the_objective_ends_the_search():
    network, host = Predictor.of(*layers(np.random.default_rng(0), [3, 40, 24, 1])), Highs()
    cap = float(np.median(network.predict(np.random.default_rng(0).uniform(size=(99, 3)))))
    x = host.variables([0] * 3, [1] * 3)
    output = eml.embed(host.model, network, x, encoding="whole").outputs[0]
    host.add(output <= cap)
    set_objective("highs", host.model, output, "max")
    found = eml.solve(host.model, time_limit=30, gap=1e-6)
    assert (found.status, found.value) == ("optimal", pytest.approx(cap))


@pytest.mark.parametrize("threads", [1, 2])
def test_chords_do_not_make_a_worse_point_pass_for_the_best(threads):
    scaled = Affine([[1.0]], [12.0]), Activation.of(Curve.EXP, 1)
    predictor, host = Predictor.of(*step(1.5).stages, *scaled), Highs()
    x, costs = host.variables([0] * 14, [9] * 14), np.linspace(1, 2, 14)
    outputs = eml.embed(host.model, predictor, [[v] for v in x]).outputs[:, 0]
    host.add(sum(outputs) >= np.exp(12) * (8.5 + 5.5 * np.e))
    set_objective("highs", host.model, sum(c * v for c, v in zip(costs, x, strict=True)), "min")
    found = eml.solve(host.model, threads=threads)
    assert (found.status, found.value) == ("optimal", pytest.approx(1.5 * costs[:6].sum(), 1e-3))
    assert found.bound == pytest.approx(found.value, rel=1e-4)


@pytest.mark.parametrize("is_equation", [False, True])
@pytest.mark.parametrize("top", [2.0, np.inf])
def test_a_row_that_only_bounds_an_input_has_its_price(is_equation, top):
    host = highspy.Highs()
    host.silent()
    x = [host.addVariable(-2, top), host.addVariable(-2, 2)]
    model = eml.from_weights(
        [[[2.0, 0.0], [1.0, 1.0]], [[1.0], [3.0]]], [[9.0, 0.0], [0.0]], "relu"
    )
    row = host.addConstr(2 * x[0] == 1 if is_equation else 2 * x[0] <= 1)
    host.setObjective(eml.embed(host, model, x).outputs[0], highspy.ObjSense.kMaximize)
    assert eml.solve(host).price(row) == pytest.approx(1.0)
