"""Feature selection against known answers, enumeration and scikit-learn."""

import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator
from typer.testing import CliRunner

from eml import EmlError, learn
from eml.cli import build_app
from eml.learn.selection import FeatureSelector, select
from eml.learn.selection.methods import METHODS
from eml.learn.splits import make_splits


def generated(rows=300, columns=8, seed=0):
    """Only f0, f2 and f5 matter, and f1 is a noisy copy of f0."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("f")
    x["f1"] = x["f0"] + 0.5 * x["f1"]
    return x, 2 * x["f0"] + 3 * x["f2"] + 4 * (x["f5"] > 0) + rng.normal(0, 0.2, rows)


def chosen(selector, *data, **more):
    return list(selector.fit(*data, **more).get_feature_names_out())


def test_passes_the_estimator_checks():
    check_estimator(FeatureSelector(n_jobs=1), on_skip=None)


@pytest.mark.parametrize("method", METHODS)
def test_each_method_finds_the_true_features_and_keeps_pins(method):
    x, y = generated()
    if method == "univariate":  # it cannot know that a copy adds nothing
        x = x.drop(columns="f1")
    assert chosen(FeatureSelector(keep=3, method=method), x, y) == ["f0", "f2", "f5"]
    pinned = FeatureSelector(keep=4, method=method, pinned=["f7"])
    assert chosen(pinned, x, y) == ["f0", "f2", "f5", "f7"]


@pytest.mark.parametrize("columns", [8, 70])
def test_the_default_size_drops_noise(columns):
    kept = set(chosen(FeatureSelector(), *generated(columns=columns)))
    assert kept - {"f1"} == {"f0", "f2", "f5"}


@pytest.mark.parametrize("method", ["backward", "forward"])
def test_sequential_methods_match_scikit_learn(method):
    x, y = generated(seed=1)
    shared = {"cv": KFold(3), "scoring": "r2"}
    theirs = SequentialFeatureSelector(
        LinearRegression(), n_features_to_select=5, direction=method, **shared
    )
    ours = FeatureSelector(LinearRegression(), keep=5, method=method, n_jobs=1, **shared)
    assert chosen(ours, x, y) == chosen(theirs, x, y)


def test_exhaustive_search_matches_enumeration():
    x, y = generated(columns=6, seed=2)
    model, shared = LinearRegression(), {"cv": KFold(3), "scoring": "r2"}
    pairs = [list(pair) for pair in combinations(x, 2)]
    best = max(pairs, key=lambda pair: cross_val_score(model, x[pair], y, **shared).mean())
    selector = FeatureSelector(model, keep=2, method="exhaustive", n_jobs=1, **shared)
    assert chosen(selector, x, y) == best


@pytest.mark.parametrize(("rows", "depth"), [(600, 3), (5000, 4)])
def test_the_default_model_errs_like_scikit_learns_boosting(rows, depth):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 20, (rows, 3)).astype(float)
    y = 1e6 + np.sin(x[:, 0]) * x[:, 1] + x[:, 2] + rng.normal(0, 3, rows)
    peer = GradientBoostingRegressor(
        n_estimators=50, learning_rate=0.2, max_depth=depth, min_samples_leaf=5
    )
    expected = root_mean_squared_error(y, cross_val_predict(peer, x, y, cv=KFold(3)))
    found = FeatureSelector(keep=3, cv=KFold(3)).fit(x, y).selection_.error
    assert found == pytest.approx(expected, rel=0.03)


def test_fast_search_agrees_with_exhaustive_search_on_public_data(data_dir):
    log = pd.read_csv(data_dir / "features" / "bnsl.csv")
    names = list(log.columns[1:87:9])
    fast, full = (
        select(log, "runtime__ilp-141", 4, method, features=names)
        for method in ("fast", "exhaustive")
    )
    assert fast.features == full.features
    assert fast.evaluations < full.evaluations / 2


def test_groups_are_connected_rather_than_pairwise():
    noise = np.random.default_rng(0).normal(size=(4, 2000))
    x = pd.DataFrame({"a": noise[0] + 0.6 * noise[1], "b": -noise[0]})
    x = x.assign(c=noise[0] + 0.6 * noise[2], d=noise[3], constant=1.0)
    assert abs(x["a"].corr(x["c"])) < 0.8
    found = FeatureSelector(keep=2, method="grouped").fit(x, x["c"] + x["d"]).selection_
    assert found.groups == [["a", "b", "c"], ["d"], ["constant"]]
    assert found.features == ["c", "d"]
    assert len(chosen(FeatureSelector(keep=4, method="grouped"), x, x["c"])) == 4


@pytest.mark.parametrize(
    ("estimator", "method"), [(None, "fast"), (LinearRegression(), "fast"), (None, "importance")]
)
def test_text_gaps_constants_and_identifiers(estimator, method):
    x, y = generated()
    host = np.random.default_rng(1).choice(["slow", "fast", None], len(x))
    x = x.assign(host=host, f3=7, f4=np.nan, f6=[f"id{k}" for k in range(len(x))])
    x.loc[::20, "f2"] = np.nan
    selector = FeatureSelector(estimator, keep=4, method=method, n_jobs=1)
    assert chosen(selector, x, y + 9 * (host == "slow")) == ["f0", "f2", "f5", "host"]
    assert selector.transform(x).shape == (len(x), 4)


def test_a_classifier_in_a_pipeline():
    x, _ = generated()
    labels = np.where(x["f2"] + x["f7"] > 0, "up", "down")
    selector = FeatureSelector(LogisticRegression(), keep=2, cv=2, n_jobs=1)
    assert make_pipeline(selector, LogisticRegression()).fit(x, labels).score(x, labels) > 0.95
    assert list(selector.get_feature_names_out()) == ["f2", "f7"]


@pytest.mark.parametrize("spanning", [False, True])
def test_splits_respect_time_and_groups_at_once(spanning):
    rng = np.random.default_rng(0)
    times = rng.integers(0, 100, 500)
    groups = rng.integers(0, 12, 500) if spanning else times // 4
    _, splits = make_splits(500, groups, times)
    assert len(splits) == 5
    for train, held in splits:
        assert times[train].max() < times[held].min()
        assert not set(groups[train]) & set(groups[held])


def test_a_feature_that_only_names_the_group_or_the_day_is_not_kept():
    rng = np.random.default_rng(0)
    batch = rng.permutation(np.repeat(np.arange(20), 25))
    log = pd.DataFrame({"batch": batch, "tag": rng.random(20)[batch], "size": rng.random(500)})
    log["y"] = 5 * np.cos(2.4 * batch) + 7 * log["size"]
    assert select(log.drop(columns="batch"), "y", 1).features == ["tag"]
    assert select(log, "y", 1, group="batch").features == ["size"]
    dated = log.assign(batch=pd.Timestamp("2026-01-01") + pd.to_timedelta(batch, "D"))
    assert select(dated, "y", 1).features == ["size"]


def test_a_signed_target_keeps_its_rows_and_a_skewed_one_takes_logarithms():
    x, y = generated()
    signed, skewed = (select(x.assign(y=values), "y", 3) for values in (y, np.exp(y)))
    assert (signed.rows, signed.target, skewed.target) == (300, "y", "log10(y)")
    assert signed.features == skewed.features == ["f0", "f2", "f5"]
    assert signed.error == pytest.approx(skewed.error * np.log(10), rel=0.02)


def test_the_result_is_the_same_on_any_number_of_cores():
    paths = [FeatureSelector(n_jobs=n).fit(*generated(columns=14)).selection_.path for n in (1, 3)]
    pd.testing.assert_frame_equal(*paths, check_exact=True)


@pytest.mark.parametrize(
    ("settings", "rows", "message"),
    [
        ({"method": "best"}, 50, "must be one of fast"),
        ({"keep": 0}, 50, "at least 1"),
        ({"keep": 1, "pinned": [0, 1]}, 50, "pin fewer"),
        ({"pinned": ["size"]}, 50, "no column 'size'"),
        ({"threshold": 80}, 50, "up to 1"),
        ({"method": "exhaustive"}, 50, "Name fewer features"),
        ({"method": "rfe", "estimator": KNeighborsRegressor()}, 50, "Use the method"),
        ({}, 3, "at least 5 rows"),
    ],
)
def test_refusals_say_what_to_do(settings, rows, message):
    with pytest.raises(EmlError, match=message):
        FeatureSelector(n_jobs=1, **settings).fit(*generated(rows, 20))


def test_the_command_prints_json_and_writes_a_page(tmp_path):
    x, y = generated()
    x.rename(columns={"f2": "<b>size</b>"}).assign(y=y).to_csv(tmp_path / "log.csv", index=False)
    words = f"select {tmp_path}/log.csv --target y --keep 4 --pin f7 --json --out {tmp_path}"
    result = json.loads(CliRunner().invoke(build_app(), words, catch_exceptions=False).stdout)
    assert result["features"] == ["f0", "<b>size</b>", "f5", "f7"]
    assert [step["size"] for step in result["path"]] == list(range(1, 9))
    assert [row["groups"] for row in result["thresholds"]] == [7, 7, 7, 7, 8, 8, 8]
    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;size" in page
    assert "<b>size" not in page


def test_fit_keeps_the_selected_features_only(tmp_path):
    x, y = generated()
    x.assign(duration=np.exp(y / 5)).to_csv(tmp_path / "log.csv", index=False)
    words = f"fit {tmp_path}/log.csv --kind boosting --select 4 --pin f7 --out {tmp_path}/model"
    said = CliRunner().invoke(build_app(), words, catch_exceptions=False).stdout
    assert "Left out, not selected: f1, f3, f4, f6" in said
    predicted = learn.load(tmp_path / "model").predict(x[["f0", "f2", "f5", "f7"]])["duration"]
    assert np.median(np.abs(predicted / np.exp(y / 5) - 1)) < 0.1


def test_a_shortlist_keeps_pins_and_what_matters_and_saves_work():
    x, y = generated(columns=60)
    found = FeatureSelector(keep=4, pinned=["f40"]).fit(x, y).selection_
    assert found.features == ["f0", "f2", "f5", "f40"]
    assert found.evaluations < 160  # one full backward round and one of exchanges take 115


def test_runtimes_that_are_not_positive_are_skipped_as_in_a_fit():
    x, y = generated()
    log = x.assign(runtime=np.exp(y).mask(x.index % 5 == 0, -1))
    found = select(log, keep=3)
    assert found.features == ["f0", "f2", "f5"]
    assert found.skipped == {"without a positive duration": 60}
