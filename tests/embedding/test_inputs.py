"""Every way of handing inputs to `eml.embed`, compared with the source model's own predictions."""

from functools import cache

import highspy
import lightgbm as lgb
import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
import torch
import z3
from ortools.sat.python.cp_model import Domain
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer
from sklearn.tree import DecisionTreeRegressor

import eml
from tests.embedding.solvers import SOLVERS

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(rng.integers(0, 10, (200, 3)), columns=["size", "speed", "load"])
Y = TABLE.to_numpy() @ [100, 10, 1.0]  # so that a prediction spells out its inputs
DIGITS = eml.read(LinearRegression().fit(TABLE, Y))
UNNAMED = eml.read(LinearRegression().fit(TABLE.to_numpy(), Y))
DISKS = TABLE.assign(disk=rng.choice(["hdd", "nvme", "ssd"], 200))
DISK_Y = Y + DISKS["disk"].map({"hdd": 0, "nvme": 5000, "ssd": 2000})
MILP = "highs", "pyomo", "scip", "gurobi"


def maxima(solver, model, inputs, **options):
    """The outputs where their sum is largest, once the source model has confirmed them."""
    embedding = eml.embed(solver.model, model, inputs, **options)
    outputs = embedding.outputs
    assert solver.optimise(sum(outputs.ravel()), "max") is not None
    assert embedding.check(solver.solver).ok
    return solver.read(outputs.ravel()).reshape(outputs.shape)


def close(expected):
    return pytest.approx(np.array(expected, float), rel=1e-4, abs=1e-3)


@cache
def tree():
    return DecisionTreeRegressor(max_depth=4, random_state=0).fit(TABLE, Y)


ONE_ROW = {
    "list": lambda a, b: [a, 2, b],
    "array": lambda a, b: np.array([a, np.float32(2), b], object),
    "iterator": lambda a, b: iter((a, 2, b)),
    "values": lambda a, b: {"p": a, "q": 2, "r": b}.values(),
    "names": lambda a, b: {"load": b, "job": "ignored", "speed": 2, "size": a},
    "places": lambda a, b: {2: b, 0: a, 1: 2},
    "series": lambda a, b: pd.Series({"load": b, "speed": 2, "size": a}),
    "expressions": lambda a, b: [2 * a - 1, b - a, a + 2],
}
TWO_ROWS = {
    "lists": lambda a, b: [[a, 2, b], [b, 2, a]],
    "frame": lambda a, b: pd.DataFrame({"load": [b, a], "speed": 2, "size": [a, b]}),
    "records": lambda a, b: [{"load": b, "speed": 2, "size": a}, (b, 2, a)],
    "columns": lambda a, b: {"load": [b, a], "speed": 2, "size": np.array([a, b])},
    "repeated index": lambda a, b: {"size": [a, b], "speed": pd.Series(2, [7, 7]), "load": [b, a]},
    "keyed columns": lambda a, b: {"size": {"p": a, "q": b}, "speed": 2, "load": {"q": a, "p": b}},
    "keyed rows": lambda a, b: {
        "p": {"load": b, "speed": 2, "size": a},
        "q": {"size": b, "speed": 2, "load": a},
    },
}


@pytest.mark.parametrize("host", SOLVERS)
def test_containers(host):
    for ways, expected in ((ONE_ROW, [123]), (TWO_ROWS, [[123], [321]])):
        for name, way in ways.items():
            solver = SOLVERS[host]()
            a, b = solver.variables([0, 0], [1, 3], integer=(0, 1))
            solver.add(b == a + 2)
            assert maxima(solver, DIGITS, way(a, b)) == close(expected), name


def test_pyomo_indexed_variables_parameters_and_sub_blocks():
    solver = SOLVERS["pyomo"]()
    m, most = solver.model, {"load": 3, "size": 1, "speed": 2}
    m.row = pyo.Var(list(most), bounds=lambda _, name: (0, most[name]))
    m.grid = pyo.Var(["p", "q"], list(most), bounds=lambda _, job, name: (0, most[name]))
    m.turned = pyo.Var(list(most), [1, 2], bounds=lambda _, name, i: (0, i * most[name]))
    m.per_job = pyo.Var(["p", "q"], bounds=(0, 4))
    m.speed = pyo.Param(["q", "p"], initialize={"q": 6, "p": 5})
    m.twice = pyo.Expression(expr=2 * m.row["size"])
    m.busy = pyo.Param(initialize=7, mutable=True)
    assert maxima(solver, DIGITS, m.row) == close([123])
    assert maxima(solver, DIGITS, m.grid) == close([[123], [123]])
    assert maxima(solver, DIGITS, m.turned) == close([[123], [246]])
    assert maxima(solver, UNNAMED, m.grid["p", :]) == close([312])
    columns = {"size": m.per_job, "speed": m.speed, "load": m.busy}
    assert maxima(solver, DIGITS, columns) == close([[457], [467]])

    m.plant = pyo.Block([1, 2])
    embedding = eml.embed(m.plant[2], DIGITS, [m.twice, m.row["speed"], 0])
    assert embedding.outputs[0].parent_block().parent_block() is m.plant[2]
    assert solver.optimise(embedding.outputs[0], "max") == pytest.approx(220)
    assert embedding.check().ok


def test_gurobi_matrix_variables_and_tupledicts():
    solver = SOLVERS["gurobi"]()
    m, most = solver.model, np.array([[1, 2, 3], [4, 5, 6]])
    x = m.addMVar((2, 3), ub=most)
    assert maxima(solver, DIGITS, x) == close([[123], [456]])
    assert maxima(solver, DIGITS, x[1] + 1) == close([567])
    assert maxima(solver, DIGITS, [x[0, 2], 0, 2 * x[1, 0]]) == close([308])
    assert maxima(solver, DIGITS, {"size": x[:, 2], "speed": 0, "load": 0}) == close([[300], [600]])
    assert maxima(solver, DIGITS, m.addVars(2, 3, ub=most.ravel().tolist())) == close(
        [[123], [456]]
    )
    named = m.addVars(["p", "q"], ["load", "speed", "size"], ub=most.ravel().tolist())
    assert maxima(solver, DIGITS, named) == close([[321], [654]])


def test_scip_matrix_variables():
    solver = SOLVERS["scip"]()
    x = solver.model.addMatrixVar((2, 3), ub=np.array([[1, 2, 3], [4, 5, 6]]))
    assert maxima(solver, DIGITS, x) == close([[123], [456]])
    assert maxima(solver, DIGITS, x[1] + 1) == close([567])


def test_highs_arrays_and_dicts():
    solver = SOLVERS["highs"]()
    x = solver.model.addVariables(2, 3, ub=[1, 2, 3, 4, 5, 6], out_array=True)
    assert maxima(solver, DIGITS, x) == close([[123], [456]])
    assert maxima(solver, DIGITS, x[1] + 1) == close([567])
    named = solver.model.addVariables(["load", "speed", "size"], ub=[1, 2, 3])
    assert maxima(solver, DIGITS, named) == close([321])


def test_cp_sat_series_literals_and_domains_with_holes():
    solver = SOLVERS["cpsat"]()
    m = solver.model
    on, sparse = m.new_bool_var("on"), m.new_int_var_from_domain(Domain.from_values([1, 8]), "")
    m.add(sparse <= 7)
    assert maxima(solver, DIGITS, [~on, on, sparse]) == close([101])
    sizes = m.new_int_var_series("size", pd.Index(["p", "q"]), 0, pd.Series({"p": 1, "q": 2}))
    assert maxima(solver, DIGITS, {"size": sizes, "speed": 0, "load": 0}) == close([[100], [200]])


def test_a_z3_solver_proves_a_property_or_finds_a_counterexample():
    solver, x, fast = z3.Solver(), z3.Real("x"), z3.Bool("fast")
    solver.add(x >= 0, x <= 9)
    embedding = eml.embed(solver, tree(), [x, z3.If(fast, 9, 0), 5])
    highest = tree().predict(pd.DataFrame([[9, 9, 5]], columns=TABLE.columns))[0]
    assert solver.check(embedding.outputs[0] > highest + 1e-6) == z3.unsat
    assert solver.check(embedding.outputs[0] > highest - 1) == z3.sat
    assert embedding.check().ok


@cache
def with_disks():
    encode = make_column_transformer((OneHotEncoder(), ["disk"]), remainder="passthrough")
    return eml.read(make_pipeline(encode, LinearRegression()).fit(DISKS, DISK_Y))


@pytest.mark.parametrize("host", SOLVERS)
def test_text_categories_as_constants_and_as_variables(host):
    solver = SOLVERS[host]()
    size, disk = solver.variables([0, -3], [4, 9], integer=(1,))  # wider than the three codes
    rows = pd.DataFrame({"disk": ["ssd", disk], "size": [size] * 2, "speed": 0, "load": 1})
    assert maxima(solver, with_disks(), rows) == close([[2401], [5401]])
    assert solver.value(disk) == pytest.approx(1)
    typed = {"disk": pd.Categorical(["ssd", "hdd"]), "size": size, "speed": range(2), "load": 1}
    assert maxima(solver, with_disks(), typed) == close([[2401], [411]])


@pytest.mark.parametrize("host", SOLVERS)
def test_missing_constants(host):
    holed = TABLE.astype(float).mask((TABLE > 6) & [False, True, False])
    rows = pd.DataFrame({"size": range(10), "speed": np.nan, "load": 2})
    for model in (
        HistGradientBoostingRegressor(max_iter=3),
        make_pipeline(SimpleImputer(add_indicator=True), LinearRegression()),
    ):
        solver, best = SOLVERS[host](), model.fit(holed, Y).predict(rows).max()
        size = solver.variable(0, 9)
        inputs = [[size, missing, 2] for missing in (np.nan, None, pd.NA)]
        assert maxima(solver, model, inputs) == close([[best]] * 3)


@pytest.mark.parametrize("host", SOLVERS)
def test_any_transformer_on_constant_columns(host):
    table = TABLE.assign(note=rng.choice(["big slow job", "small job"], 200))
    steps = make_column_transformer(
        (SplineTransformer(), ["speed"]), (CountVectorizer(), "note"), remainder="passthrough"
    )
    model = make_pipeline(steps, LinearRegression()).fit(table, Y + table["note"].str.len())
    solver, rows = SOLVERS[host](), table[:4]
    found = maxima(solver, model, rows.assign(size=solver.variables([0] * 4, [9] * 4)))
    assert found[:, 0] == close(model.predict(rows.assign(size=9)))


def test_lightgbm_columns_with_spaces():
    table = TABLE.rename(columns={"size": "job size"})
    model = lgb.LGBMRegressor(n_estimators=3, verbose=-1, n_jobs=1).fit(table, Y)
    rows = table[:2].assign(**{"job size": 9})
    for source in (model, model.booster_):
        solver = SOLVERS["highs"]()
        inputs = rows.assign(**{"job size": solver.variable(0, 9)})
        assert maxima(solver, source, inputs)[:, 0] == close(model.predict(rows))


@pytest.mark.parametrize(
    ("convolution", "image", "given", "outputs"),
    [
        (torch.nn.Conv2d, (1, 4, 4), (1, 4, 4), (2,)),
        (torch.nn.Conv2d, (1, 4, 4), (4, 4), (2,)),
        (torch.nn.Conv2d, (1, 4, 4), (16,), (2,)),
        (torch.nn.Conv2d, (1, 4, 4), (3, 16), (3, 2)),
        (torch.nn.Conv2d, (1, 4, 4), (3, 4, 4), (3, 2)),
        (torch.nn.Conv2d, (1, 4, 4), (1, 1, 4, 4), (1, 2)),
        (torch.nn.Conv2d, (2, 3, 5), (3, 2, 3, 5), (3, 2)),
        (torch.nn.Conv1d, (2, 6), (2, 6), (2,)),
        (torch.nn.Conv1d, (2, 6), (3, 2, 6), (3, 2)),
    ],
)
def test_images(convolution, image, given, outputs):
    torch.manual_seed(0)
    body = torch.nn.Sequential(convolution(image[0], 2, 2), torch.nn.ReLU(), torch.nn.Flatten())
    network = body.append(torch.nn.Linear(body(torch.zeros(1, *image)).shape[1], 2)).eval()
    solver, pixels = SOLVERS["highs"](), np.random.default_rng(0).random(given).astype(object)
    pixels.flat[5] = x = solver.variable(0, 1)
    found = maxima(solver, network, pixels)
    pixels.flat[5] = solver.value(x)
    expected = network(torch.tensor(pixels.astype(np.float32)).reshape(-1, *image))
    assert found == close(expected.detach().numpy().reshape(outputs))


def test_columns_for_a_module_that_does_not_state_its_size():
    solver, network = SOLVERS["highs"](), torch.nn.Linear(2, 1, bias=False)
    network.weight.data = torch.tensor([[10.0, 1.0]])
    columns = {"size": solver.variables([0] * 3, [1, 2, 3]), "speed": [4, 5, 6]}
    for inputs in (columns, pd.DataFrame(columns)):
        assert maxima(solver, network, inputs) == close([[14], [25], [36]])


@pytest.mark.parametrize("host", SOLVERS)
@pytest.mark.parametrize(("classes", "code"), [(["low", "mid", "top"], 1), ([-5, 10, 70], 10)])
def test_a_label_is_its_own_number_or_its_position(host, classes, code):
    labels = np.array(classes)[TABLE["size"] // 4]
    model = RandomForestClassifier(3, max_features=None, random_state=0).fit(TABLE, labels)
    solver = SOLVERS[host]()
    size = solver.variable(0, 9, integer=True)
    embedding = eml.embed(solver.model, model, [size, 1, 1], output="label")
    solver.add(embedding.outputs[0] == code)
    assert [solver.optimise(1 * size, sense) for sense in ("min", "max")] == close([4, 7])
    assert embedding.check(solver.solver).ok


@pytest.mark.parametrize("host", SOLVERS)
def test_fixed_variables_and_rows_of_constants(host):
    solver, rows = SOLVERS[host](), TABLE[:2]
    fixed = solver.variables(rows.iloc[0], rows.iloc[0], integer=(0,))
    assert maxima(solver, tree(), [fixed, rows.iloc[1]])[:, 0] == close(tree().predict(rows))
    assert maxima(solver, tree(), rows)[:, 0] == close(tree().predict(rows))


@pytest.mark.parametrize("host", [*MILP, "z3"])
def test_unbounded_inputs_where_no_bound_is_needed(host):
    solver = SOLVERS[host]()
    x, y, size = solver.variables([-np.inf, -np.inf, 0], [np.inf, np.inf, 9])
    solver.add(x + y <= 5)
    solver.add(x - y == 1)
    assert maxima(solver, DIGITS, [x, y, 0]) == close([320])
    stump = DecisionTreeRegressor(max_depth=1).fit(TABLE, Y)  # it reads only the size
    assert maxima(solver, stump, [size, x, y]) == close([stump.tree_.value.max()])


def stop_at_the_start(host, solver):
    """Let a solver do no more than take its start."""
    if host == "highs":
        solver.model.setOptionValue("presolve", "off")
        solver.model.setOptionValue("mip_max_nodes", 0)
        solver.model.run()
    elif host == "cpsat":
        solver.solver.parameters.fix_variables_to_their_hinted_value = True
        solver.solver.solve(solver.model)
    elif host in ("scip", "gurobi"):
        solver.model.setParam("limits/solutions" if host == "scip" else "SolutionLimit", 1)
        solver.model.optimize()


@pytest.mark.parametrize("host", [*MILP, "cpsat"])
def test_a_warm_start_by_name_is_a_whole_solution(host):
    encode = make_column_transformer((OneHotEncoder(), ["disk"]), remainder="passthrough")
    model = make_pipeline(encode, DecisionTreeRegressor(max_depth=5)).fit(DISKS, DISK_Y)
    solver, start = SOLVERS[host](), DISKS[:2]
    size, other, disk = solver.variables([0, 0, 0], [9, 9, 2], integer=(0, 1, 2))
    rows = start.assign(size=[size, other], disk=[disk, start["disk"][1]])
    embedding = eml.embed(solver.model, model, rows, encoding="paths")
    embedding.warm_start(start[start.columns[::-1]])
    stop_at_the_start(host, solver)
    report = embedding.check(solver.solver)
    assert report.inputs.tolist() == start.to_numpy().tolist()
    assert report.claimed[:, 0] == close(model.predict(start))


@pytest.mark.parametrize("host", SOLVERS)
def test_the_summary_tells_what_was_removed(host):
    solver = SOLVERS[host]()
    embedding = eml.embed(solver.model, tree(), [solver.variable(0, 9), 0, 0], encoding="paths")
    sizes = pd.DataFrame({"size": np.linspace(0, 9, 91), "speed": 0, "load": 0})
    removed = tree().get_n_leaves() - len(set(tree().apply(sizes)))
    assert f"{removed} of {tree().get_n_leaves()} removed" in str(embedding.summary())
    assert embedding.summary().upper == pytest.approx(tree().predict(sizes).max())


@pytest.mark.parametrize("host", MILP)
@pytest.mark.parametrize("ending", ["mps", "lp"])
def test_a_written_model_has_the_same_optimum_in_another_solver(host, ending, tmp_path):
    solver, path = SOLVERS[host](), tmp_path / f"model.{ending}"
    embedding = eml.embed(solver.model, tree(), solver.variables([0] * 3, [9] * 3))
    solver.optimise(-1 * embedding.outputs[0], "min")
    embedding.write(path)
    other = highspy.Highs()
    other.silent()
    other.readModel(str(path))
    other.run()
    assert -other.getObjectiveValue() == pytest.approx(tree().predict(TABLE).max())


def test_z3_and_cp_sat_write_their_own_formats(tmp_path):
    solver = SOLVERS["z3"]()
    embedding = eml.embed(solver.model, tree(), solver.variables([0] * 3, [9] * 3))
    solver.add(embedding.outputs[0] > 1000)
    embedding.write(tmp_path / "model.smt2")
    other = z3.Solver()
    other.from_file(str(tmp_path / "model.smt2"))
    assert other.check() == z3.unsat

    solver, other = SOLVERS["cpsat"](), SOLVERS["cpsat"]()
    embedding = eml.embed(solver.model, tree(), solver.variables([0] * 3, [9] * 3))
    solver.model.maximize(embedding.outputs[0])
    embedding.write(tmp_path / "model.pb.txt")
    other.model.proto.parse_text_format((tmp_path / "model.pb.txt").read_text())
    other.solver.solve(other.model)
    assert other.solver.objective_value == close(tree().predict(TABLE).max())
