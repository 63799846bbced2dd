"""Uncertainty outputs against the frameworks' own leaves and members, and as limits in hosts."""

from functools import cache
from itertools import product
from math import ceil

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import (
    AdaBoostRegressor,
    BaggingRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import eml
from eml.embedding.uncertainty import leaf_statistics, member_share, probability_margin
from eml.files.model import SavedModel, save_model
from tests.embedding.solvers import SOLVERS

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

rng = np.random.default_rng(0)
X = rng.integers(0, 16, (300, 2)).astype(float)
Y = 5 + X[:, 0] + 3 * np.sin(X[:, 1] / 3) + rng.normal(size=300) * X[:, 0] / 8
GRADES = np.array(["low", "mid", "top"])[np.digitize(Y, [10, 16])]
GRID = np.array(list(product(range(16), repeat=2)), float)
SMALL = {"n_estimators": 5, "max_depth": 3, "random_state": 0}
QUIET = {"verbose": -1, "n_jobs": 1, **SMALL}
STRUCTURAL = {"cpsat": "table", "z3": "paths"}  # "auto" would tabulate so small a domain


@cache
def forest():
    return RandomForestRegressor(**SMALL).fit(X, Y)


def counted(leaves_of):
    """Spread and support on the grid, from a framework's own account of the leaves."""
    same = leaves_of(GRID)[:, None, :] == leaves_of(X)[None]  # (point, row, tree)
    support = same.sum(axis=1)
    mean = (same * Y[:, None]).sum(axis=1) / support
    variance = (same * (Y[:, None] - mean[:, None]) ** 2).sum(axis=1) / support
    return np.column_stack([np.sqrt(variance).mean(axis=1), support.mean(axis=1)])


def embedded(host, predictor, integer=(0, 1)):
    solver = SOLVERS[host]()
    x = solver.variables([0, 0], [15, 15], integer)
    return solver, x, eml.embed(solver.model, predictor, x, encoding=STRUCTURAL.get(host, "bigm"))


def require(solver, embedding, output, at_least):
    if embedding.integer_outputs is None:
        solver.add(embedding.outputs[output] >= at_least)
    else:
        solver.add(embedding.integer_outputs[output] >= ceil(at_least * embedding.scale))


@pytest.mark.parametrize(
    ("model", "leaves_of"),
    [
        (RandomForestRegressor(**SMALL), lambda m, x: m.apply(x)),
        (GradientBoostingRegressor(**SMALL), lambda m, x: m.apply(x)),
        (xgb.XGBRegressor(objective="reg:gamma", n_jobs=1, **SMALL), lambda m, x: m.apply(x)),
        (lgb.LGBMRegressor(linear_tree=True, **QUIET), lambda m, x: m.predict(x, pred_leaf=True)),
        (
            make_pipeline(StandardScaler(), RandomForestRegressor(**SMALL)),
            lambda m, x: m[1].apply(m[0].transform(x)),
        ),
        (
            TransformedTargetRegressor(
                RandomForestRegressor(**SMALL), func=np.log, inverse_func=np.exp
            ),
            lambda m, x: m.regressor_.apply(x),
        ),
    ],
)
def test_leaf_statistics_match_the_frameworks_leaves(model, leaves_of):
    model.fit(X, Y)
    expected = np.column_stack([model.predict(GRID), counted(lambda x: leaves_of(model, x))])
    assert leaf_statistics(model, X, Y).predict(GRID) == pytest.approx(expected, rel=1e-5, abs=1e-6)


def test_leaf_statistics_stand_beside_class_probabilities():
    model = GradientBoostingClassifier(**SMALL).fit(X, GRADES)
    statistics = counted(lambda x: model.apply(x).reshape(len(x), -1))
    found = leaf_statistics(model, X, Y, output="probability").predict(GRID)
    assert found == pytest.approx(np.hstack([model.predict_proba(GRID), statistics]), abs=1e-6)


def test_each_column_of_y_has_a_spread():
    spread, support = counted(forest().apply).T
    found = leaf_statistics(forest(), X, np.column_stack([Y, 1e6 - 3 * Y]), output=None)
    assert found.predict(GRID) == pytest.approx(np.column_stack([spread, 3 * spread, support]))


def test_a_leaf_without_rows_has_no_support_and_the_whole_spread():
    tree = DecisionTreeRegressor(max_depth=1).fit(X, X[:, 0] > 7)
    left = X[:, 0] <= 7
    found = leaf_statistics(tree, X[left], Y[left]).predict([[12, 0]])
    assert found[0] == pytest.approx([1, Y[left].std(), 0])


def test_a_median_of_trees_gives_its_statistics_alone():
    model = AdaBoostRegressor(n_estimators=4, random_state=0).fit(X, Y)
    with pytest.raises(eml.EmlError, match="output=None"):
        leaf_statistics(model, X, Y)
    leaves_of = lambda x: np.column_stack([tree.apply(x) for tree in model.estimators_])  # noqa: E731
    found = leaf_statistics(model, X, Y, output=None).predict(GRID)
    assert found == pytest.approx(counted(leaves_of), abs=1e-6)


@pytest.mark.parametrize("host", SOLVERS)
def test_a_limit_on_support_finds_the_enumerated_optimum_without_more_binaries(host):
    solver, _, embedding = embedded(host, leaf_statistics(forest(), X, Y))
    require(solver, embedding, 2, 40.1)
    supported = counted(forest().apply)[:, 1] >= 40.1
    best = forest().predict(GRID[supported]).max()
    assert best < forest().predict(GRID).max()
    assert solver.optimise(embedding.outputs[0], "max") == pytest.approx(best, abs=1e-3)
    assert embedding.check(solver.solver).ok
    assert embedding.summary().binaries == embedded(host, forest())[2].summary().binaries


def test_optimize_trades_the_prediction_against_its_spread():
    cautious = forest().predict(GRID) - 4 * counted(forest().apply)[:, 0]
    predictor = leaf_statistics(forest(), X, Y)
    result = eml.optimize(predictor, [0, 0], [15, 15], weights=[1, -4, 0])
    assert result.value == pytest.approx(cautious.max())


def test_check_still_asks_the_source_model():
    model = RandomForestRegressor(**SMALL).fit(X, Y)
    solver, _, embedding = embedded("highs", member_share(model, at_least=12))
    solver.optimise(embedding.outputs[0], "max")
    assert embedding.check().ok
    model.fit(X, -Y)
    assert not embedding.check().ok


def lightgbm_trees(model):
    each = (model.predict(GRID, start_iteration=t, num_iteration=1) for t in range(5))
    return np.column_stack(list(each))


@pytest.mark.parametrize(
    ("model", "each_member"),
    [
        (
            RandomForestRegressor(**SMALL),
            lambda m: np.column_stack([tree.predict(GRID) for tree in m]),
        ),
        (
            TransformedTargetRegressor(
                make_pipeline(StandardScaler(), RandomForestRegressor(**SMALL)),
                func=np.log,
                inverse_func=np.exp,
            ),
            lambda m: (
                np.exp(
                    [tree.predict(m.regressor_[0].transform(GRID)) for tree in m.regressor_[1]]
                ).T
            ),
        ),
        (
            lgb.LGBMRegressor(boosting_type="rf", subsample=0.6, subsample_freq=1, **QUIET),
            lightgbm_trees,
        ),
    ],
)
def test_the_share_of_a_forest_counts_its_trees(model, each_member):
    each = each_member(model.fit(X, Y))
    found = member_share(model, at_least=9, at_most=15).predict(GRID)
    assert found[:, 0] == pytest.approx(model.predict(GRID))
    assert found[:, 1] == pytest.approx(((each >= 9) & (each <= 15)).mean(axis=1))


def test_each_tree_of_an_xgboost_forest_predicts_the_target():
    model = xgb.XGBRFRegressor(subsample=1, colsample_bynode=1, n_jobs=1, **SMALL).fit(X, Y)
    found = member_share(model, at_least=12).predict(GRID)  # unsampled, its trees are all alike
    assert found[:, 1] == pytest.approx(1.0 * (model.predict(GRID) >= 12))


def test_a_tree_exactly_on_the_limit_meets_it():
    model = RandomForestRegressor(49, random_state=0).fit(X, np.round(Y))
    each = np.column_stack([tree.predict(GRID) for tree in model])
    for limit in range(4, 20):
        found = member_share(model, at_least=limit, at_most=limit).predict(GRID)
        assert found[:, 1] == pytest.approx((each == limit).mean(axis=1))


def test_the_members_of_a_classifier_predict_a_class_probability():
    model = RandomForestClassifier(**SMALL).fit(X, GRADES)
    each = np.column_stack([tree.predict_proba(GRID)[:, 1] for tree in model])
    found = member_share(model, at_least=0.5, label="mid").predict(GRID)
    assert found == pytest.approx(np.column_stack([each.mean(axis=1), (each >= 0.5).mean(axis=1)]))


@cache
def committee():
    network = MLPRegressor(hidden_layer_sizes=(3,), solver="lbfgs", max_iter=60, random_state=0)
    models = LinearRegression(), DecisionTreeRegressor(max_depth=3), network
    return [make_pipeline(StandardScaler(), model).fit(X, Y) for model in models]


@pytest.mark.parametrize("host", SOLVERS)
@pytest.mark.parametrize("members", [forest, committee])
def test_a_limit_on_the_share_finds_the_enumerated_optimum(host, members):
    each = np.column_stack([member.predict(GRID) for member in members()])
    solver, _, embedding = embedded(host, member_share(members(), at_least=14))
    require(solver, embedding, 1, 0.9)
    best = each[(each >= 14).all(axis=1)].mean(axis=1).min()
    assert solver.optimise(embedding.outputs[0], "min") == pytest.approx(best, abs=1e-3)
    assert embedding.check(solver.solver).ok


@pytest.mark.parametrize("host", ["highs", "scip", "gurobi", "z3"])
@pytest.mark.parametrize("limit", [11.3, 12.7, 14.1])
def test_members_that_the_solver_pushes_onto_the_limit_really_meet_it(host, limit):
    solver, x, embedding = embedded(host, member_share(committee(), at_least=limit), integer=())
    require(solver, embedding, 1, 0.9)
    solver.optimise(2 * x[0] + x[1], "min")
    least = min(member.predict([solver.read(x)])[0] for member in committee())
    assert least >= limit
    assert embedding.check(solver.solver).ok


def steps(count):
    """Members of which exactly k predict 0.5 or more at x = k."""
    line = np.arange(count + 1.0)[:, None]
    return [DecisionTreeRegressor().fit(line, line[:, 0] > k) for k in range(count)]


def as_forest(members):
    model = RandomForestRegressor(len(members)).fit([[0], [1]], [0, 1])
    model.estimators_ = members
    return model


def shares_equal(solver, embedding, k, count):
    if embedding.integer_outputs is None:
        solver.add(embedding.outputs[1] * count == k)
    else:
        solver.add(embedding.integer_outputs[1] == round(k / count * embedding.scale))


@pytest.mark.parametrize("host", STRUCTURAL)
@pytest.mark.parametrize("encoding", ["tabulate", "paths"])
@pytest.mark.parametrize("members", [list, as_forest])
@pytest.mark.parametrize(("k", "count"), [(8, 10), (7, 10), (2, 3)])
def test_a_share_is_an_exact_fraction(host, encoding, members, k, count):
    solver, share = SOLVERS[host](), member_share(members(steps(count)), at_least=0.5)
    x = solver.variable(0, count, integer=True)
    embedding = eml.embed(solver.model, share, [x], encoding=encoding)
    shares_equal(solver, embedding, k, count)
    assert solver.optimise(x, "min") == solver.optimise(x, "max") == k
    assert embedding.check(solver.solver).ok


def test_cpsat_keeps_shares_exact_through_a_replacement():
    solver = SOLVERS["cpsat"]()
    x = solver.variable(0, 10, integer=True)
    embedding = eml.embed(solver.model, member_share(steps(10), at_least=0.5), [x])
    shares_equal(solver, embedding, 8, 10)
    embedding.replace(member_share(steps(5), at_least=0.5))
    assert solver.optimise(x, "max") == 4
    assert embedding.check(solver.solver).ok
    with pytest.raises(eml.EmlError, match="shares of 3"):
        embedding.replace(member_share(steps(3), at_least=0.5))


@pytest.mark.parametrize(
    ("model", "missing"),
    [
        (lgb.LGBMRegressor(zero_as_missing=True, **QUIET), 0),
        (lgb.LGBMRegressor(linear_tree=True, **QUIET), np.nan),
        (xgb.XGBRegressor(missing=0, n_jobs=1, **SMALL), 0),
    ],
)
def test_a_leaf_that_is_cut_in_parts_is_counted_whole(model, missing, tmp_path):
    rows = np.where(np.random.default_rng(1).random(X.shape) < 0.3, missing, X - 7.5)
    model.fit(rows, Y)
    is_xgboost = isinstance(model, xgb.XGBRegressor)
    leaves = model.apply(rows) if is_xgboost else model.predict(rows, pred_leaf=True)
    support = (leaves[:, None] == leaves[None]).sum(axis=1).mean(axis=1)
    save_model(tmp_path / "model", SavedModel("plain", {"value": eml.read(model)}))
    for source in model, tmp_path / "model":
        assert leaf_statistics(source, rows, Y).predict(rows)[:, 2] == pytest.approx(support)


def test_listed_members_may_have_categories():
    table = pd.DataFrame({"size": X[:, 0], "grade": GRADES})
    members = [
        make_pipeline(
            make_column_transformer((OneHotEncoder(), ["grade"]), remainder="passthrough"), last
        ).fit(table, Y)
        for last in (LinearRegression(), DecisionTreeRegressor(max_depth=3))
    ]
    each = np.column_stack([member.predict(table) for member in members])
    expected = np.column_stack([each.mean(axis=1), (each <= 13).mean(axis=1)])
    assert member_share(members, at_most=13).predict(table) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "target", "label", "exact"),
    [
        (LogisticRegression(), Y > 12, True, True),
        (LogisticRegression(), Y > 12, False, True),
        (xgb.XGBClassifier(n_jobs=1, **SMALL), Y > 12, 1, True),
        (RandomForestClassifier(**SMALL), GRADES, "mid", True),
        (LogisticRegression(), GRADES, "mid", False),
    ],
)
def test_a_probability_margin_admits_just_the_likely_points(model, target, label, exact):
    model.fit(X, target)
    likely = model.predict_proba(GRID)[:, list(model.classes_).index(label)] >= 0.7
    margin = probability_margin(model, label, 0.7)
    assert np.array_equal(margin.predict(GRID) >= 0, likely)
    solver, x, embedding = embedded("highs", margin)
    solver.add(embedding.outputs[0] >= 0)
    for sense, best in (("min", np.min), ("max", np.max)):
        assert solver.optimise(3 * x[0] + x[1], sense) == pytest.approx(best(GRID[likely] @ [3, 1]))
        assert embedding.check().ok
    assert (embedding.error_bound == 0) == exact


def test_the_margin_of_a_booster_checks_where_its_probability_rounds_to_one():
    data = xgb.DMatrix(X, Y > 12)
    settings = {"objective": "binary:logistic", "eta": 20, "max_depth": 2, "nthread": 1}
    booster = xgb.train(settings, data, 1)
    solver, _, embedding = embedded("highs", probability_margin(booster, 1, 0.9))
    assert solver.optimise(embedding.outputs[0], "max") > 20
    assert embedding.check().ok


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: member_share(GradientBoostingRegressor(**SMALL).fit(X, Y), 1), "boosting"),
        (lambda: member_share(xgb.XGBRegressor(n_jobs=1, **SMALL).fit(X, Y), 1), "boosting"),
        (lambda: member_share(lgb.LGBMRegressor(**QUIET).fit(X, Y), 1), "boosting"),
        (lambda: member_share(BaggingRegressor(LinearRegression()).fit(X, Y), 1), "list"),
        (lambda: member_share(forest()), "at_least"),
        (lambda: member_share(forest(), np.nan), "at_least"),
        (lambda: member_share([], 1), "at least one member"),
        (lambda: member_share([forest(), LinearRegression().fit(X[:, :1], Y)], 1), "same inputs"),
        (lambda: member_share(RandomForestClassifier(2).fit(X, GRADES), 0.5), "'low', 'mid'"),
        (lambda: leaf_statistics(LinearRegression().fit(X, Y), X, Y), "no trees"),
        (lambda: leaf_statistics(forest(), X, Y[1:]), "300 rows"),
        (lambda: leaf_statistics(forest(), X, GRADES), "must be numbers"),
        (lambda: probability_margin(forest(), 0, 0.5), "Only a classifier"),
        (lambda: probability_margin(LogisticRegression().fit(X, Y > 12), True, 80), "between"),
    ],
)
def test_refusals_name_the_cause(call, message):
    with pytest.raises(eml.EmlError, match=message):
        call()
