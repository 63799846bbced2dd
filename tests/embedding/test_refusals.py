"""Bad input gets a message that names it, and leaves the user's model as it was."""

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer
from sklearn.tree import DecisionTreeRegressor

import eml
from eml.predictors import Activation, Affine, Curve, Predictor
from tests.embedding.solvers import SOLVERS

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(rng.uniform(0, 9, (60, 4)), columns=["size", "speed", "load", "age"])
Y = TABLE.sum(axis=1)
LINEAR = eml.read(LinearRegression().fit(TABLE, Y))
TREE = eml.read(DecisionTreeRegressor(max_depth=3, random_state=0).fit(TABLE, Y))
NETWORK = Predictor.of(Affine([[1, -1]], [0]), Activation.of(Curve.RELU, 1))
SPLINES = make_pipeline(SplineTransformer(), LinearRegression()).fit(TABLE, Y)
DISKS = eml.read(
    make_pipeline(
        make_column_transformer((OneHotEncoder(), ["disk"]), remainder="passthrough"),
        LinearRegression(),
    ).fit(TABLE[["size"]].assign(disk=["hdd", "ssd"] * 30), Y)
)


def contents(host, model):
    """How many variables and constraints a host holds."""
    if host == "gurobi":
        model.update()
    return {
        "highs": lambda: (model.getNumCol(), model.getNumRow()),
        "pyomo": lambda: [part.name for part in model.component_data_objects()],
        "cpsat": lambda: str(model.proto),
        "z3": lambda: model.sexpr(),
        "scip": lambda: (model.getNVars(), model.getNConss()),
        "gurobi": lambda: (model.NumVars, model.NumConstrs, model.NumGenConstrs),
    }[host]()


def refusals(x, y):
    """(model, inputs, options, message), for real variables x and y."""
    row = [x, y, 1, 1]
    return [
        (LINEAR, [x, y, 1], {}, r"takes 4 inputs a row \(size, speed, load, age\).*\(3,\)"),
        (LINEAR, [[x, y], [1, 1]], {}, r"shape \(2, 2\)"),
        (LINEAR, [row, [x]], {}, "differ in length"),
        (LINEAR, [x, [y], 1, 1], {}, "takes 4 inputs"),
        (LINEAR, [], {}, "takes 4 inputs"),
        (LINEAR, {}, {}, "takes 4 inputs"),
        (LINEAR, x, {}, "takes 4 inputs"),
        (LINEAR, None, {}, "takes 4 inputs"),
        (LINEAR, TABLE[:0], {}, "takes 4 inputs"),
        (LINEAR, {"size": x, "speed": y, "age": 1}, {}, "'load' is missing"),
        (LINEAR, {"size": [x], "speed": [y, y], "load": 1, "age": 1}, {}, "differ in length"),
        (LINEAR, pd.concat([TABLE, TABLE[["age"]]], axis=1), {}, "'age' stands twice"),
        (LINEAR, [x, "fast", 1, 1], {}, "'speed' must be a number"),
        (LINEAR, [x, y, np.nan, 1], {}, "'load' is missing"),
        (LINEAR, [x, y, 1, np.inf], {}, "'age' is an infinite"),
        (LINEAR, [x, y, object(), 1], {}, "'load' is a object"),
        (LINEAR, row, {"output": "label"}, "Only a classifier"),
        (LINEAR, row, {"output": "proba"}, "must be one of"),
        (LINEAR, row, {"encoding": "big-m"}, "no encoding 'big-m'"),
        (LINEAR, row, {"tolerance": 0}, "positive"),
        (TREE, row, {"bounds": "tight"}, "tight"),
        (LINEAR, [x, y, 50, 1], {"trust": TABLE}, "'load' of row 0 lies outside"),
        (DISKS, [x, "tape"], {}, "never seen 'tape'.*hdd, ssd"),
        (DISKS, [x, y], {}, "'disk' is a category"),
        (SPLINES, row, {}, "SplineTransformer"),
        (KNeighborsRegressor().fit(TABLE, Y), row, {}, "KNeighborsRegressor"),
        (LinearRegression(), row, {}, "not fitted"),
        ("no such model.onnx", row, {}, "no such model"),
    ]


@pytest.mark.parametrize("host", SOLVERS)
def test_a_refusal_names_its_cause_and_leaves_the_host_untouched(host):
    solver = SOLVERS[host]()
    x, y = solver.variables([0, 0], [9, 9])
    before = contents(host, solver.model)
    for model, inputs, options, message in refusals(x, y):
        with pytest.raises(eml.EmlError, match=message):
            eml.embed(solver.model, model, inputs, **options)
        assert contents(host, solver.model) == before, message
    embedding = eml.embed(solver.model, LINEAR, [x, y, 1, 1])
    assert contents(host, solver.model) != before
    assert solver.optimise(embedding.outputs[0], "max") == pytest.approx(20, abs=1e-3)


@pytest.mark.parametrize("host", ["highs", "pyomo", "scip", "gurobi"])
@pytest.mark.parametrize(("model", "name"), [(NETWORK, "x0"), (TREE, "size")])
def test_an_unbounded_input_is_named(host, model, name):
    solver = SOLVERS[host]()
    x = solver.variables([-np.inf] * model.n_inputs, [np.inf] * model.n_inputs)
    before = contents(host, solver.model)
    with pytest.raises(eml.EmlError, match=f"'{name}'.*no finite bound"):
        eml.embed(solver.model, model, x)
    assert contents(host, solver.model) == before


@pytest.mark.parametrize("host", ["highs", "pyomo", "scip", "gurobi"])
def test_an_integer_variable_with_no_whole_value(host):
    solver = SOLVERS[host]()
    with pytest.raises(eml.EmlError, match="no value within its bounds"):
        eml.embed(solver.model, NETWORK, [solver.variable(0.2, 0.8, integer=True), 1])


@pytest.mark.parametrize("host", ["pyomo", "scip", "gurobi"])
def test_a_product_of_variables(host):
    solver = SOLVERS[host]()
    x, y = solver.variables([0, 0], [9, 9])
    with pytest.raises(eml.EmlError, match=r"'x1'.*not a constant or a linear"):
        eml.embed(solver.model, NETWORK, [x, x * y])


@pytest.mark.parametrize("host", SOLVERS)
def test_a_variable_of_another_model(host):
    solver = SOLVERS[host]()
    own = solver.variable(0, 9)
    for other in {host, "cpsat" if host == "highs" else "highs"} - {"z3"}:  # z3's are global
        stranger = SOLVERS[other]()
        x = stranger.variable(0, 9)
        # An expression of highspy holds only column numbers, whatever model they came from.
        for entry in [x] if other == host == "highs" else [x, 2 * x + 1]:
            with pytest.raises(eml.EmlError, match=r"of another|of this"):
                eml.embed(solver.model, NETWORK, [own, entry])


def test_something_that_is_no_host():
    with pytest.raises(eml.EmlError, match="first argument"):
        eml.embed(LINEAR, pyo.ConcreteModel(), [1, 1, 1, 1])


@pytest.mark.parametrize("host", SOLVERS)
def test_checking_early_starting_outside_and_writing_an_unknown_format(host, tmp_path):
    solver = SOLVERS[host]()
    embedding = eml.embed(solver.model, NETWORK, solver.variables([0, 0], [9, 9]))
    with pytest.raises(eml.EmlError, match="Solve it first"):
        embedding.check(solver.solver)
    with pytest.raises(eml.EmlError, match="outside the variables' bounds"):
        embedding.warm_start([1, 20])
    with pytest.raises(eml.EmlError, match="takes 2 inputs"):
        embedding.warm_start([1])
    with pytest.raises(eml.EmlError, match=r"\.mps|\.pb|\.smt2"):
        embedding.write(tmp_path / "model.docx")
    assert not list(tmp_path.iterdir())
