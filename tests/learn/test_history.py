"""Forecasts from a cluster's log, and the proof that no outcome leaks into them."""

import numpy as np
import pandas as pd
import pytest

from eml import learn
from eml.files.logs import read_log
from eml.learn.forecasting.dataset import prepare
from tests.learn.generated_logs import cluster

LOG = cluster(2000)
PAST, LATER = LOG[:1500], LOG[1500:]
END = LOG["submit"] + LOG["wait"] + LOG["runtime"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    learn.fit(PAST).save(path := tmp_path_factory.mktemp("cluster") / "model")
    return learn.load(path)


def rewritten(jobs, moment):
    """Every outcome that was unknown at a moment is changed, and stays unknown then."""
    rng, changed = np.random.default_rng(0), jobs.copy()
    unknown = END[jobs.index] >= moment
    count = unknown.sum()
    changed.loc[unknown, "runtime"] += rng.integers(1, 5000, count)
    changed.loc[unknown, "wait"] += rng.integers(0, 5000, count)
    changed.loc[unknown, "state"] = rng.choice(["CANCELLED", "FAILED", "RUNNING"], count)
    return changed


@pytest.mark.parametrize("job", [1500, 1617, 1999])
def test_no_outcome_reaches_a_forecast_made_before_it(model, job):
    moment = LOG["submit"][job]
    before = LATER["submit"] <= moment
    assert model.predict(rewritten(LATER, moment))[before].equals(model.predict(LATER)[before])


def test_no_outcome_reaches_the_features_that_are_learned_from():
    moment = LOG["submit"][700]
    changed = rewritten(PAST, moment).replace(
        {"state": {"CANCELLED": "FAILED", "RUNNING": "FAILED"}}
    )
    pd.testing.assert_frame_equal(prepare(changed).inputs[:701], prepare(PAST).inputs[:701])
    assert not {"wait", "state", "runtime"} & set(prepare(changed).inputs)


def test_a_forecast_at_a_time_uses_nothing_that_ended_after_it(model):
    moment = LOG["submit"][1700]
    forecast = model.predict(LATER, at=moment)
    assert model.predict(rewritten(LATER, moment), at=moment).equals(forecast)
    assert not forecast.equals(model.predict(LATER))
    assert model.predict(LATER, at=1e12).equals(model.predict(LATER))


def test_the_last_run_is_that_of_the_users_job_that_ended_last(model):
    inputs = model.inputs(LATER)
    for job in LATER.index[::25]:
        done = END[(LOG["user"] == LOG["user"][job]) & (LOG["submit"][job] > END)]
        last = inputs["history.user_last_run"][job] * LOG["requested_time"][job]
        assert last == pytest.approx(LOG["runtime"][done.idxmax()])


def test_history_is_the_same_from_wherever_it_comes(model):
    expected = model.predict(LATER)
    assert model.predict(LOG)[1500:].equals(expected)
    assert model.predict(LATER[::-1])[::-1].equals(expected)
    assert model.predict(LATER[250:], since=LOG).equals(expected[250:])
    assert model.predict(read_log(LATER)).equals(expected)


def test_history_beats_the_request_and_quartiles_hold(model):
    actual, forecast = LATER["runtime"], model.predict(LATER)
    assert (forecast["q50"] - actual).abs().sum() / actual.sum() < 0.2
    assert (forecast["duration"] - actual).abs().sum() / actual.sum() < 0.25
    assert 0.4 < actual.between(forecast["q25"], forecast["q75"]).mean() < 0.6


def test_new_users_and_jobs_without_times_get_forecasts(model):
    jobs = pd.DataFrame({"user": ["u1", "new", None], "requested_time": [600, 3600, None]})
    forecast = model.predict(jobs.assign(requested_processors=1))
    assert (forecast > 0).all(axis=None)
    assert forecast["q50"][0] < 600
    assert forecast["q50"][1] < 3600
    assert model.predict(LATER[:0]).empty


def test_cancelled_and_running_jobs_are_not_learned_from():
    log = PAST[:40].assign(state=["CANCELLED by 1", "RUNNING", "TIMEOUT", "FAILED"] * 10)
    data = prepare(log)
    assert data.skipped == {"cancelled": 10, "unfinished": 10}
    assert data.y.tolist() == log["runtime"][log.index % 4 > 1].tolist()


def test_kth(data_dir):
    log = read_log(data_dir / "jobs" / "KTH-SP2-1996.swf")
    past, later = log[: int(0.8 * len(log))], log[int(0.8 * len(log)) :]
    actual, forecast = later["runtime"], learn.fit(past).predict(later)
    assert (forecast["q50"] - actual).abs().sum() / actual.sum() <= 0.41
    assert 0.45 <= actual.between(forecast["q25"], forecast["q75"]).mean() <= 0.55


def test_a_new_partition_is_not_taken_for_the_fastest(caplog):
    log = PAST[:300].assign(partition=np.where(np.arange(300) % 6, "batch", "debug"))
    log["runtime"] = log["requested_time"] * np.where(log["partition"] == "debug", 0.01, 0.5)
    forecast = learn.fit(log).predict(LATER[:20].assign(partition="new"))
    assert (forecast["q50"] / LATER["requested_time"][:20]).median() == pytest.approx(0.5)
    assert "20 job(s) have a new 'partition'" in caplog.text


def test_runtimes_do_not_grow_with_requests_that_never_mattered():
    log = PAST[:300].assign(runtime=np.random.default_rng(0).uniform(50, 70, 300))
    forecast = learn.fit(log).predict(LATER[:20].assign(requested_time=360_000))
    assert (forecast["q25"] < 70).all()


def test_a_habit_is_the_mean_share_of_the_users_finished_jobs(model):
    done = LOG[(LOG["user"] == LOG["user"][1900]) & (LOG["submit"][1900] > END)]
    habit = (done["runtime"] / done["requested_time"]).mean()
    assert model.inputs(LATER)["history.user_habit"][1900] == pytest.approx(habit, abs=1e-5)


def test_a_missing_submission_time_costs_one_run_and_not_the_history():
    data = prepare(PAST.assign(submit=PAST["submit"].mask(PAST.index == 7)))
    assert data.skipped == {"without a submission time": 1}
    assert data.by_time
    assert data.memory is not None


def test_a_hurried_fit_takes_the_latest_runs_with_their_whole_history():
    pd.testing.assert_frame_equal(prepare(PAST, seconds=0).inputs, prepare(PAST).inputs[-1000:])


def test_freak_runs_and_requests_do_not_set_the_durations_of_other_jobs():
    log = PAST[:600].copy()
    log.loc[[100, 300], ["runtime", "requested_time"]] = [[1_000_000, 3600], [400_000, 10**8]]
    model, jobs = learn.fit(log), LOG[600:700]
    assert model.predict(jobs)["duration"].sum() == pytest.approx(jobs["runtime"].sum(), rel=0.2)
    unlimited = model.predict(jobs.assign(requested_time=10**9))
    assert unlimited["q75"].max() <= 2 * log["runtime"].max()
    assert unlimited["duration"].max() < 4 * log["runtime"].max()


def test_phillips(data_dir):
    scores = learn.fit(data_dir / "jobs" / "phillips.sacct").scores
    assert scores["wmape"] < 1.1 * scores["median_wmape"]
