"""CatBoost, live and from its files."""

import copy
import itertools
import json
import pickle
from functools import cache

import highspy
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler

import eml
from tests.readers.helpers import (
    around_thresholds,
    assert_close,
    assert_same,
    classes,
    kinds,
    mixed,
    numbers,
)

catboost = pytest.importorskip("catboost")
QUIET = {"logging_level": "Silent", "allow_writing_files": False, "thread_count": 1}
X, Y = numbers()
TABLE, TARGET = mixed()
TABLE["site"] = np.array(["north", "south"], object)[np.arange(len(TABLE)) % 2]
TARGET = TARGET + 6 * (TABLE.kind < "c") * ((TABLE.nodes > 4) ^ (TABLE.load > 0.5))
TARGET = TARGET + 3 * (TABLE.site == "north") * (TABLE.kind == "d")
CATEGORIES = ["nodes", "kind", "site"]


def regressor(**settings):
    return catboost.CatBoostRegressor(**{"iterations": 8, "depth": 3, **QUIET, **settings})


def classifier(**settings):
    return catboost.CatBoostClassifier(**{"iterations": 8, "depth": 3, **QUIET, **settings})


@cache
def with_combinations():
    settings = {"iterations": 40, "depth": 4, "max_ctr_complexity": 3, "cat_features": CATEGORIES}
    return regressor(model_size_reg=0, learning_rate=0.3, **settings).fit(TABLE, TARGET)


def saved(model, folder, kind, **options):
    model.save_model(str(folder / "model"), format=kind, **options)
    return folder / "model"


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"depth": 0},
        {"grow_policy": "Depthwise"},
        {"grow_policy": "Lossguide", "nan_mode": "Max"},
        {"nan_mode": "Max"},
        {"loss_function": "Poisson"},
        {"loss_function": "Tweedie:variance_power=1.5"},
        {"loss_function": "RMSEWithUncertainty"},
        {"loss_function": "MultiQuantile:alpha=0.1,0.9"},
        {"loss_function": "MultiRMSE"},
    ],
    ids=str,
)
def test_regressors(settings, tmp_path):
    gappy = np.where(np.random.default_rng(0).random(X.shape) < [0.2, 0.2, 0, 0], np.nan, X)
    y = Y + 2 * np.isnan(gappy[:, 0])
    y = np.column_stack([y, -y]) if settings.get("loss_function") == "MultiRMSE" else y
    model = regressor(**settings).fit(gappy, y)
    model.set_scale_and_bias(0.7, np.ravel(model.get_scale_and_bias()[1] or 0).tolist())
    rows = np.vstack([gappy, np.full((1, 4), np.nan)])
    for predictor in eml.read(model), eml.read(saved(model, tmp_path, "json")):
        if settings.get("depth") != 0:
            rows = np.vstack([rows, around_thresholds(predictor, X)])
        assert_close(predictor.predict(rows), model.predict(rows))


@pytest.mark.parametrize(
    ("loss", "count"),
    [("Logloss", 2), ("MultiClass", 2), ("MultiClass", 3), ("MultiClassOneVsAll", 3)],
)
def test_classifiers(loss, count, tmp_path):
    model = classifier(loss_function=loss).fit(X, np.array(list("abc"))[classes(Y, count)])
    if loss == "Logloss":
        model.set_probability_threshold(0.7)
    for source in model, saved(model, tmp_path, "json"):
        assert_same(eml.read(source), model, X)


def test_raw_scores_of_other_models():
    first = regressor().fit(X, Y)
    ranker = catboost.CatBoostRanker(iterations=3, depth=2, **QUIET)
    plain = catboost.CatBoost({"iterations": 3, "loss_function": "Logloss", **QUIET})
    for model in (
        catboost.sum_models([first, first], [1, -3]),
        ranker.fit(X, Y / Y.max(), group_id=np.arange(len(X)) // 10),
        plain.fit(X, Y > 5),
    ):
        assert_close(eml.read(model).predict(X), model.predict(X))
    labels = classifier(loss_function="MultiLogloss").fit(X, (X > 0.5) * 1)
    assert ((eml.read(labels).predict(X) > 0) == labels.predict(X)).all()


def every_combination():
    labels = [
        [*sorted(set(TABLE[name])), new]
        for name, new in zip(CATEGORIES, [5, "z", "z"], strict=True)
    ]
    grid = pd.DataFrame(itertools.product(*labels, range(8)), columns=[*CATEGORIES, "row"])
    return grid.join(TABLE[["size", "load"]], on="row")[TABLE.columns]


def test_target_statistics_are_exact_for_every_combination(tmp_path):
    model, rows = with_combinations(), every_combination()
    statistics = json.loads(saved(model, tmp_path, "json").read_text())["features_info"]["ctrs"]
    parts = {e["combination_element"] for s in statistics for e in s["elements"][1:]}
    assert parts == {"cat_feature_value", "float_feature", "cat_feature_exact_value"}
    for source in model, saved(model, tmp_path, "cbm"):
        predictor = eml.read(source, categories=rows)
        assert predictor.prelude is None
        assert_close(predictor.predict(rows), model.predict(rows))
    assert_close(eml.read(model).predict(rows), model.predict(rows))  # labels as constants


@pytest.mark.parametrize(
    "settings",
    [
        {"one_hot_max_size": 10},
        {"grow_policy": "Depthwise"},
        {"simple_ctr": ["Buckets:TargetBorderCount=3", "Borders:TargetBorderCount=3"]},
        {"simple_ctr": ["BinarizedTargetMeanValue:TargetBorderCount=5"]},
        {"simple_ctr": ["Counter:Prior=0.3"]},
    ],
    ids=str,
)
def test_kinds_of_category_split(settings):
    model, rows = regressor(cat_features=CATEGORIES, **settings).fit(TABLE, TARGET), TABLE
    predictor = eml.read(model, categories=TABLE)
    assert kinds(predictor)[-1] == "Trees"
    assert_close(predictor.predict(rows), model.predict(rows))
    with pytest.raises(eml.EmlError, match="never seen 'z'"):
        predictor.predict(rows.assign(kind="z"))


def test_whole_numbers_and_saved_labels_need_no_list(tmp_path):
    table = TABLE.drop(columns="site")
    model = classifier(cat_features=["nodes", "kind"]).fit(table, classes(TARGET, 3))
    assert eml.read(model).features[2].labels == (2, 4, 8, 16)
    pool = catboost.Pool(table, cat_features=["nodes", "kind"])
    predictor = eml.read(saved(model, tmp_path, "json", pool=pool))
    assert predictor.features[3].labels == tuple("abcde")
    assert_same(predictor, model, pd.concat([table, table.assign(nodes=3, kind="z")]))


def test_the_best_labels_are_found_in_a_host():
    model, rows = with_combinations(), every_combination().iloc[::8]
    rows = rows[(rows.nodes != 5) & (rows.kind != "z") & (rows.site == "north")]
    predictor = eml.read(model, categories=TABLE)
    host = highspy.Highs()
    host.silent()
    chosen = {"nodes": host.addIntegral(2, 16), "kind": host.addIntegral(0, 4)}
    embedding = eml.embed(host, predictor, rows.iloc[0].to_dict() | chosen)
    host.maximize(embedding.outputs[0])
    assert host.getObjectiveValue() == pytest.approx(model.predict(rows).max())
    with pytest.raises(eml.EmlError, match="categories=X"):
        eml.embed(host, model, rows.iloc[0].to_dict() | chosen)


def test_too_many_combinations_are_computed_from_constants(monkeypatch):
    monkeypatch.setattr("eml.readers.catboost.categories.MOST_COMBINATIONS", 3)
    predictor = pickle.loads(pickle.dumps(eml.read(with_combinations(), categories=TABLE)))
    assert "max_ctr_complexity=1" in predictor.prelude.name
    assert_close(predictor.predict(TABLE), with_combinations().predict(TABLE))


def test_inside_scikit_learn():
    scaled = make_pipeline(StandardScaler(), classifier()).fit(X, Y > 5)
    assert kinds(eml.read(scaled)) == ["Trees"]
    assert_same(eml.read(scaled), scaled, X)
    vote = VotingRegressor([("a", regressor()), ("b", Ridge())]).fit(X, Y)
    assert_same(eml.read(vote), vote, X)
    columns = make_column_transformer(
        (StandardScaler(), ["size", "load"]),
        (OrdinalEncoder(dtype=int), ["site"]),
        remainder="passthrough",
    )
    last = classifier(cat_features=[2, 3, 4], max_ctr_complexity=2)
    pipeline = make_pipeline(columns, last).fit(TABLE, TARGET > 12)
    for categories in None, {"kind": list("edcba")}:
        assert_same(eml.read(pipeline, categories=categories), pipeline, TABLE)


@pytest.mark.parametrize(
    ("model", "categories", "message"),
    [
        (regressor, None, "not fitted"),
        (with_combinations, {"knid": ["a"]}, "lists 'knid'"),
        (with_combinations, {"kind": "abc"}, "as a list"),
        (with_combinations, TABLE[["kind"]], "'nodes' 0 times"),
        (lambda: Ridge().fit(X, Y), TABLE, "Only CatBoost"),
        (
            lambda: classifier(loss_function="MultiClass", classes_count=4).fit(X, classes(Y, 3)),
            None,
            "classes that its training data lacks",
        ),
    ],
)
def test_refusals(model, categories, message):
    with pytest.raises(eml.EmlError, match=message):
        eml.read(model(), categories=categories)


def test_damaged_and_unknown_parts(tmp_path):
    path = saved(with_combinations(), tmp_path, "json")
    original = json.loads(path.read_text())
    changes = {
        "damaged": [
            lambda d: d["oblivious_trees"][0]["splits"][0].update(split_index=10**6),
            lambda d: d["oblivious_trees"][0]["splits"][0].update(split_index=-1),
            lambda d: d["oblivious_trees"][1]["leaf_values"].pop(),
            lambda d: d["features_info"]["float_features"][0].update(flat_feature_index=9),
            lambda d: d["features_info"]["ctrs"][0].update(target_border_idx=99),
            lambda d: d["ctr_data"].popitem(),
        ],
        "does not know": [
            lambda d: d.update(leaf_slopes=[]),
            lambda d: d["oblivious_trees"][0]["splits"][0].update(split_type="Estimated"),
            lambda d: d["oblivious_trees"][0].update(shrink=2),
            lambda d: d["model_info"]["params"]["loss_function"].update(type="Gamma"),
        ],
    }
    for message, edits in changes.items():
        for edit in edits:
            edit(document := copy.deepcopy(original))
            path.write_text(json.dumps(document))
            with pytest.raises(eml.EmlError, match=message):
                eml.read(path)
    data = saved(with_combinations(), tmp_path, "cbm").read_bytes()
    for damaged in data[:200], data[:8] + bytes(len(data) - 8):
        path.write_bytes(damaged)
        with pytest.raises(eml.EmlError, match="damaged"):
            eml.read(path)


@pytest.mark.parametrize("text", ["007", "7.0", " 7", "+7", "7e0", "north"])
def test_text_is_not_taken_for_the_number_that_a_model_holds(text):
    rows = pd.DataFrame({"site": ["7", "007"] * 20, "load": np.arange(40.0)})
    model = regressor(cat_features=["site"]).fit(rows, 5.0 * (rows.site == "7"))
    predictor = eml.read(model)
    assert predictor.features[0].labels == (7,)
    assert_close(predictor.predict([["7", 1.0]]), model.predict([["7", 1.0]]))
    with pytest.raises(eml.EmlError, match="categories=X"):
        predictor.predict([[text, 1.0]])
    with pytest.raises(eml.EmlError, match="categories=X"):
        eml.optimize(model, [text, 0], [text, 1])
    with pytest.raises(eml.EmlError, match="categories=X"):
        eml.embed(host := highspy.Highs(), model, [text, host.addVariable(0, 1)])
    listed = eml.read(model, categories={"site": ["7", text]})
    assert_close(listed.predict([[text, 1.0]]), model.predict([[text, 1.0]]))
