"""Jobs that recur, jobs that are new, jobs larger than a log's, and jobs that take no time."""

import highspy
import numpy as np
import pandas as pd
import pytest

import eml
from eml import learn
from eml.errors import EmlError
from eml.learn.forecasting.dataset import prepare
from eml.learn.forecasting.inputs import encoded

NAMES = ["lint", "unit", "docs", "smoke", "deploy", "backup", "index", "export", "audit", "train"]
TRUE = pd.Series(np.random.default_rng(0).lognormal(3, 1.3, len(NAMES)), NAMES)
KINDS = ["boosting", "network"]


def suites(runs, seed=0, noise=0.05):
    log = pd.DataFrame({"suite": np.tile(NAMES, runs)})
    wobble = np.random.default_rng(seed).lognormal(0, noise, len(log))
    return log.assign(runtime=log["suite"].map(TRUE) * wobble)


def sharded(runs, seed=0):
    """Each suite gains from shards in its own way, which no smooth model can tell."""
    grid = pd.MultiIndex.from_product([NAMES, [1, 2, 4, 8]], names=["suite", "shards"])
    log = grid.to_frame(index=False)
    quirks = np.random.default_rng(1).lognormal(0, 0.5, len(log))
    log["typical"] = log["suite"].map(TRUE) / log["shards"] * quirks
    log = pd.concat([log] * runs, ignore_index=True)
    wobble = np.random.default_rng(seed).lognormal(0, 0.05, len(log))
    return log.assign(runtime=log.pop("typical") * wobble)


def sized(sizes, seed=0):
    """One task grows in proportion, one with the square, and one not at all."""
    log = pd.MultiIndex.from_product([["copy", "join", "ping"], sizes], names=["task", "size"])
    log = log.to_frame(index=False)
    power = log["task"].map({"copy": 1, "join": 2, "ping": 0})
    wobble = np.random.default_rng(seed).lognormal(0, 0.03, len(log))
    return log.assign(runtime=10 * log["size"] ** power * wobble)


def wmape(forecast, actual):
    return np.abs(np.asarray(forecast) - np.asarray(actual)).sum() / np.sum(actual)


def optimum(predictor, job, name, low, high):
    host = highspy.Highs()
    host.silent()
    embedding = eml.embed(host, predictor, job | {name: host.addIntegral(low, high)})
    host.minimize(embedding.outputs[0])
    return host.getObjectiveValue()


@pytest.fixture(scope="module")
def model():
    return learn.fit(suites(8), kind="forest")


@pytest.fixture(scope="module", params=KINDS)
def grown(request):
    return learn.fit(sized(np.geomspace(1, 20, 25).round(2)), kind=request.param)


def test_a_recurring_job_is_forecast_and_scored_by_its_own_runs(model):
    later = suites(100, seed=1)
    forecast = model.predict(later, [0.1, 0.5, 0.9])
    by_name = later["suite"].map(suites(8).groupby("suite")["runtime"].median())
    for column in ("duration", "q50"):
        assert wmape(forecast[column], later["runtime"]) < 1.05 * wmape(by_name, later["runtime"])
    assert 0.7 < later["runtime"].between(forecast["q10"], forecast["q90"]).mean() < 0.9
    assert model.scores["wmape"] == pytest.approx(wmape(by_name, later["runtime"]), rel=0.4)
    assert model.scores["also"]["wmape"] > 0.5  # on a suite that it has not seen


@pytest.mark.parametrize("kind", KINDS)
def test_own_runs_are_part_of_what_is_embedded(kind, tmp_path):
    log, later = sharded(4), sharded(10, seed=1)
    learn.fit(log, kind=kind).save(tmp_path / "model")
    forecast, predictor = (
        learn.load(tmp_path / "model").predict(later),
        eml.read(tmp_path / "model"),
    )
    keys = ["suite", "shards"]
    median = later[keys].join(log.groupby(keys)["runtime"].median(), on=keys)["runtime"]
    assert np.abs(np.log(forecast["duration"] / median)).max() < 0.05
    assert (forecast["q75"] / forecast["q25"]).max() < 1.2
    np.testing.assert_array_equal(predictor.predict(later), forecast["duration"])
    least = predictor.predict(pd.DataFrame({"suite": "docs", "shards": range(1, 9)})).min()
    assert optimum(predictor, {"suite": "docs"}, "shards", 1, 8) == pytest.approx(least, rel=1e-5)


def test_steady_jobs_in_a_cluster_log_are_forecast_by_name():
    log = suites(8).rename(columns={"suite": "name"})
    log = log.assign(user="ci", submit=900 * np.arange(80), requested_time=3600)
    forecast = learn.fit(log, kind="forest").predict(log[:10].drop(columns=["runtime", "submit"]))
    assert np.abs(np.log(forecast["duration"] / TRUE.to_numpy())).max() < 0.08


def test_a_column_called_job_is_a_feature_if_its_names_recur():
    log = suites(4).rename(columns={"suite": "job"})
    assert prepare(log).choice.features == ["job"]
    log = suites(4).assign(job=[f"j{k // 4}" for k in range(40)])
    assert prepare(log).choice.features == ["suite"]


def test_names_that_ran_once_or_twice_are_not_mere_identifiers():
    once = learn.fit(suites(1), kind="forest").predict(suites(1))
    np.testing.assert_allclose(once["duration"], suites(1)["runtime"], rtol=0.01)
    log = suites(2)[:18].assign(retry=[0, 0, 1] * 6)
    assert prepare(log).choice.features == ["suite", "retry"]


def test_a_new_name_is_pooled_with_wide_quantiles_and_a_note(model, caplog):
    jobs = pd.DataFrame({"suite": ["fuzz", "unit2", "unit"]})
    forecast = model.predict(jobs, [0.1, 0.9])
    assert "2 job(s) have a new 'suite', such as 'fuzz'" in caplog.text
    assert forecast["duration"][0] == pytest.approx(np.exp(np.log(TRUE).mean()), rel=0.1)
    assert TRUE.between(forecast["q10"][0], forecast["q90"][0]).mean() >= 0.7
    np.testing.assert_array_equal(model.predictor.predict(jobs), forecast["duration"])


@pytest.mark.parametrize("typed", ["Deploy", "depoly", "deplo", "de-ploy"])
def test_a_near_miss_of_a_name_is_an_error(model, typed):
    with pytest.raises(EmlError, match="Did you mean 'deploy'"):
        model.predict(pd.DataFrame({"suite": [typed]}))


def test_a_new_name_still_grows_with_its_size(grown):
    forecast = grown.predict(pd.DataFrame({"task": "fetch", "size": [1.5, 15, 150]}))
    assert (forecast["duration"].pct_change()[1:] > 1).all()


def test_durations_keep_growing_past_the_largest_size(grown):
    later = sized([30, 80, 200], seed=1)
    forecast = grown.predict(later)
    assert np.abs(np.log(forecast["duration"] / later["runtime"])).max() < 0.3
    widths = (forecast["q75"] / forecast["q25"]).to_numpy().reshape(3, 3)
    assert (np.diff(widths) > 0).all()
    planned = grown.at_quantile(0.9).predictor.predict(later)
    np.testing.assert_allclose(planned, grown.predict(later, [0.9])["q90"], rtol=0.2)
    least = grown.predictor.predict(pd.DataFrame({"task": "copy", "size": range(60, 66)})).min()
    assert optimum(grown.predictor, {"task": "copy"}, "size", 60, 65) == pytest.approx(least, 1e-5)


def test_a_label_seen_at_one_size_is_in_doubt_at_others():
    log = sized(np.arange(1.0, 21)).assign(machine="old")
    log = pd.concat([log, log[log["size"] == 2].assign(machine="new")])
    model = learn.fit(log, kind="forest")
    jobs = pd.DataFrame({"task": "copy", "size": [2, 18, 18], "machine": ["new", "new", "old"]})
    doubt = model.doubt_at(encoded(model.predictor.features, model.inputs(jobs)))
    assert doubt[1] > 0.25
    assert doubt[0] == doubt[2] == 0


@pytest.mark.parametrize(("kind", "repeats"), [("boosting", 1), ("network", 3)])
def test_a_change_that_takes_no_time_is_forecast_so(kind, repeats):
    pairs = pd.MultiIndex.from_product([list("ABCD")] * 2, names=["from", "to"]).to_frame(
        index=False
    )
    pairs["minutes"] = np.where(pairs["from"] == pairs["to"], 0, 30 + 2 * np.arange(16))
    model = learn.fit(pd.concat([pairs] * repeats), "minutes", kind=kind)
    assert model.skipped == {}
    np.testing.assert_allclose(model.predict(pairs)["duration"], pairs["minutes"], atol=0.1)


def test_a_zero_of_a_job_that_never_ran_is_skipped():
    log = suites(8)
    log.loc[[0, 1], "runtime"] = 0
    assert prepare(log).skipped == {"without a positive duration": 2}
    log["state"] = ["upstream_failed", *["success"] * 79]
    assert prepare(log).skipped == {"without a positive duration": 1}


def test_the_remaining_time_is_that_of_runs_that_lasted_so_long():
    model = learn.fit(suites(60, noise=0.5), kind="forest")
    job, typical = pd.DataFrame({"suite": ["unit"] * 4}), TRUE["unit"]
    elapsed = typical * np.array([0, 1, 1.5, 100])
    runs = typical * np.random.default_rng(0).lognormal(0, 0.5, 100_000)
    expected = [np.median(runs[runs > time]) - time for time in elapsed[:3]]
    remaining = model.remaining(job, elapsed)
    np.testing.assert_allclose(remaining[:3], expected, rtol=0.3)
    assert 0.05 * elapsed[3] < remaining[3] < elapsed[3]
    assert (model.remaining(job, elapsed, 0.9) > remaining).all()
    with pytest.raises(EmlError, match="0 or more"):
        model.remaining(job, -1)


def test_errors_of_like_jobs_do_not_cancel(grown):
    x = encoded(grown.predictor.features, pd.DataFrame({"task": ["copy"] * 30, "size": 60.0}))
    together, apart = grown.scenarios_at(x, 500), grown.sample_at(x, 500)
    np.testing.assert_allclose(*np.quantile([together, apart], [0.1, 0.9], axis=(1, 2)).T, rtol=0.1)
    assert together.sum(axis=0).std() > 3 * apart.sum(axis=0).std()
