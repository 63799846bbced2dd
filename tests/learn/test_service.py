"""Service-time models against queueing theory, simulation and hand-made logs."""

import subprocess
import sys
from io import StringIO

import highspy
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

import eml
from benchmarks.service_times import TRIP, ZONES, bursty_queue, mm1_queue
from eml import EmlError
from eml.cli import build_app
from eml.files.model import load_model, save_model
from eml.learn import service
from eml.learn.service.scoring import crps, ks_distance
from eml.scheduling import schedule

TIMES = ("arrival", "departure")


def desk(rows=1500, seed=0):
    """A stay is 600 s over the agents, twice that for a repair, give or take 10%."""
    rng = np.random.default_rng(seed)
    log = pd.DataFrame(
        {"agents": rng.integers(1, 7, rows), "topic": rng.choice(["007", "fix"], rows)}
    )
    stay = 600 / log["agents"] * (1 + (log["topic"] == "fix")) * rng.lognormal(0, 0.1, rows)
    arrival = pd.Timestamp("2026-03-27") + pd.to_timedelta(rng.integers(1, 400, rows).cumsum(), "s")
    return log.assign(arrival=arrival, departure=arrival + pd.to_timedelta(stay.round(), "s"))


def stays(log):
    return (log["departure"] - log["arrival"]).dt.total_seconds().to_numpy()


def run(words):
    return CliRunner().invoke(build_app(), f"queue {words}", catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def desk_model():
    return service.fit(desk(), *TIMES, "agents,topic", "gan")


@pytest.fixture(scope="module")
def bursty_model():
    return service.fit(bursty_queue(5000, 0), *TIMES, kind="gan")


def test_scores_match_their_definitions():
    rng = np.random.default_rng(0)
    actual, samples = rng.integers(0, 9, 30) * 1.0, rng.integers(2, 12, (30, 7)) * 1.0
    steps = np.arange(12)
    squares = ((samples[..., None] <= steps).mean(axis=1) - (actual[:, None] <= steps)) ** 2
    assert crps(actual, samples) == pytest.approx(squares.sum(axis=1).mean())
    assert ks_distance(actual, samples) == pytest.approx(stats.ks_2samp(actual, samples.ravel())[0])


def test_the_gan_has_under_a_third_of_resamplings_crps_on_a_bursty_queue(bursty_model):
    errors = bursty_model.score(bursty_queue(3000, 1)).table["crps"]
    assert errors["gan"] < errors["resampling"] / 3


def test_generated_arrivals_come_in_bursts_like_the_logs(bursty_model):
    def shape(log):
        gaps = np.diff(log["arrival"])
        return gaps.mean(), np.corrcoef(np.log(gaps[1:] + 0.01), np.log(gaps[:-1] + 0.01))[0, 1]

    generated = bursty_model.generate_arrivals(5000)
    assert generated["arrival"].iloc[0] >= bursty_model.recent[-1]
    assert shape(generated) == pytest.approx(shape(bursty_queue(5000, 0)), rel=0.3)


def test_mm1_agrees_with_theory():
    model = service.fit(mm1_queue(10_000, 0, load=0.5), *TIMES, kind="gan")
    for kind in ("gan", "forest"):
        times = model.sample(mm1_queue(10_000, 1, load=0.5), 4, kind=kind).ravel()
        assert times.mean() == pytest.approx(2, rel=0.1)
        assert stats.kstest(times, stats.expon(scale=2).cdf)[0] < 0.04
    gaps = np.diff(model.generate_arrivals(4000)["arrival"])
    assert stats.kstest(gaps, stats.expon(scale=2).cdf)[0] < 0.04


def test_zones_of_taxi_trips_beat_resampling(data_dir):
    log = pd.read_parquet(data_dir / "queues" / "taxi.parquet").sort_values(TRIP[0]).tail(20_000)
    model = service.fit(log.head(16_000), *TRIP, ZONES, "forest")
    assert model.context.covariates.categories == ZONES
    errors = model.score(log.tail(4000)).table["crps"]
    assert errors["forest"] < 0.88 * errors["resampling"]


def test_a_sample_depends_on_earlier_arrivals_alone(bursty_model):
    log = bursty_queue(400, 2)
    inputs = bursty_model.inputs(log).drop(columns="noise")
    for part in (log.head(150)[["arrival"]], log.sample(frac=1, random_state=0)):
        found = bursty_model.inputs(part).drop(columns="noise")
        pd.testing.assert_frame_equal(found, inputs.loc[part.index])


def test_later_arrivals_continue_the_logs_history(bursty_model):
    log = bursty_queue(5000, 0)
    later = pd.DataFrame({"arrival": log["arrival"].iloc[-1] + np.arange(1.0, 4.0)})
    expected = bursty_model.inputs(pd.concat([log, later])).tail(3).drop(columns="noise")
    pd.testing.assert_frame_equal(bursty_model.inputs(later).drop(columns="noise"), expected)


def test_training_is_seeded_and_leaves_torch_alone():
    import torch

    state, said = torch.random.get_rng_state(), []
    first, second = (
        service.fit(desk(60), *TIMES, kind="gan", progress=said.append).sample(desk(5), 3)
        for _ in range(2)
    )
    np.testing.assert_array_equal(first, second)
    assert torch.equal(state, torch.random.get_rng_state())
    assert any("GAN, step" in line for line in said)


def test_the_generator_is_a_relu_network_that_draws_what_the_model_does(desk_model):
    inputs, generator = desk_model.inputs(desk(200, 1)), desk_model.generator
    curves = {int(c) for stage in generator.stages for c in getattr(stage, "curves", ())}
    assert curves == {eml.predictors.Curve.IDENTITY, eml.predictors.Curve.RELU}
    drawn = desk_model.samplers["gan"].draw(inputs, stats.norm.cdf(inputs[["noise"]]))
    np.testing.assert_allclose(generator.predict(inputs), drawn[:, 0], rtol=1e-9)


def test_staffing_under_a_chance_constraint(desk_model):
    """Four agents finish a repair in about 300 s, and three in about 400 s."""
    repairs = desk(10, 1).assign(topic="fix").drop(columns="agents")
    highs = highspy.Highs()
    highs.silent()
    agents, late = highs.addIntegral(1, 6), highs.addBinaries(10)
    inputs = desk_model.inputs(repairs, decided=["agents"]).assign(agents=[agents] * 10)
    embedding = eml.embed(highs, desk_model.generator, inputs)
    for seconds, is_late in zip(embedding.outputs[:, 0], late, strict=True):
        highs.addConstr(seconds <= 370 + 2000 * is_late)
    highs.addConstr(highs.qsum(late) <= 2)
    highs.minimize(agents)
    assert round(highs.val(agents)) == 4
    assert embedding.check().ok


def test_samples_serve_as_the_schedulers_scenarios(desk_model):
    """On one machine, the least mean flow time runs jobs in order of their mean duration."""
    jobs = desk(4, 1).assign(job=list("abcd"), agents=[2, 6, 1, 3], topic="fix")
    for scenarios in (desk_model.sample(jobs, 30), desk_model.scenarios(jobs, 30)):
        plan = schedule(jobs[["job"]], scenarios=scenarios, objective="flow")
        assert plan.table.sort_values("start")["job"].tolist() == list("bdac")


def test_a_saved_model_samples_the_same_without_torch(desk_model, tmp_path):
    desk_model.save(model := tmp_path / "desk.eml")
    calls = desk(40, 1).assign(topic="007").sample(frac=1, random_state=0)
    calls.drop(columns="departure").to_csv(tmp_path / "calls.csv", index=False)
    script = "import sys; sys.modules['torch'] = None; from eml.cli import main; main()"
    words = ["queue", "sample", model, tmp_path / "calls.csv", "--samples", "9"]
    done = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True)
    samples = pd.read_csv(StringIO(done.stdout))
    assert list(samples) == [f"sample_{k}" for k in range(1, 10)]
    np.testing.assert_allclose(samples, desk_model.sample(calls, 9), atol=1e-6)
    np.testing.assert_allclose(samples.median(axis=1), 600 / calls["agents"], rtol=0.25)
    assert eml.read(model).feature_names == desk_model.generator.feature_names


def test_a_damaged_file_is_refused(desk_model, tmp_path):
    desk_model.save(path := tmp_path / "desk.eml")
    saved = load_model(path)
    saved.metadata["history"]["paces"].pop()
    save_model(path, saved)
    with pytest.raises(EmlError, match="damaged"):
        service.load(path)


def test_a_messy_log(tmp_path, caplog):
    log = desk().assign(site="A", blank=np.nan)
    log.loc[::50, "agents"], log.loc[::70, "topic"] = np.nan, None
    log.loc[5:9, "departure"] = log["arrival"] - pd.Timedelta(hours=1)
    log.loc[20:21, "departure"], log.loc[30, "arrival"] = pd.NaT, pd.NaT
    log = pd.concat([log, log.tail(100)]).sample(frac=1, random_state=0)
    for name, zone in zip(TIMES, ("Europe/Berlin", "America/New_York"), strict=True):
        log[name] = log[name].dt.tz_localize("UTC").dt.tz_convert(zone)
    log.to_csv(tmp_path / "log.csv", index=False)
    model = service.fit(tmp_path / "log.csv", *TIMES, "agents,topic,site,blank", "forest")
    assert model.skipped == {"no arrival": 1, "no departure": 2, "departure before arrival": 5}
    assert "Skipped 5 of 1,600 rows: departure before arrival" in caplog.text
    assert model.left_out == {"site": "the same throughout", "blank": "empty"}
    fresh = desk(300, 1)
    assert np.median(np.abs(model.sample(fresh)[:, 0] / stays(fresh) - 1)) < 0.15
    assert (model.sample(fresh.assign(topic="new", agents=np.nan), 3) > 0).all()


@pytest.mark.parametrize(("day", "clock"), [("%Y-%m-%d", "%I:%M:%S %p"), ("%y%m%d", "%H:%M:%S")])
def test_times_of_day_beside_a_date(day, clock):
    log = desk()
    assert (log["arrival"].dt.day != log["departure"].dt.day).any()
    split = log.assign(date=log["arrival"].dt.strftime(day))
    split = split.assign(**{name: log[name].dt.strftime(clock) for name in TIMES})
    model, expected = (service.fit(table, *TIMES, kind="resampling") for table in (split, log))
    np.testing.assert_array_equal(model.recent, expected.recent)
    np.testing.assert_array_equal(model.sample(split, 2), expected.sample(log, 2))


def test_waits_of_zero_keep_their_share():
    rng = np.random.default_rng(0)
    arrival, wait = np.arange(2000.0) // 3, rng.exponential(30, 2000) * (rng.random(2000) < 0.6)
    log = pd.DataFrame({"arrival": arrival, "departure": arrival + wait})
    samples = service.fit(log, *TIMES, kind="gan").sample(log, 5)
    assert samples.min() == 0
    assert (samples == 0).mean() == pytest.approx(0.4, abs=0.05)


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [
        (20, TIMES, "20 usable row.*at least 50"),
        (99, TIMES[::-1], "Swap --arrival and --departure"),
        (99, ("arival", "departure"), "Did you mean 'arrival'"),
        (99, ("arrival", "agents"), "not a duration"),
        (99, (*TIMES, "departure"), "not known on arrival"),
        (99, (*TIMES, "", "vae"), "must be auto, gan"),
    ],
)
def test_refusals_say_what_to_do(rows, arguments, message):
    with pytest.raises(EmlError, match=message):
        service.fit(desk(rows), *arguments)


def test_bad_arrivals_are_refused(desk_model):
    with pytest.raises(EmlError, match="no column 'topic'"):
        desk_model.sample(desk(5).drop(columns="topic"))
    with pytest.raises(EmlError, match="Row 3 of column 'arrival' is empty"):
        desk_model.sample(desk(5).assign(arrival=lambda t: t["arrival"].mask(t.index == 2)))
    with pytest.raises(EmlError, match="at most"):
        desk_model.sample(desk(5), 10**9)


def test_the_default_learns_the_arrivals_but_trains_no_gan(tmp_path):
    service.fit(desk(100), *TIMES, "agents").save(tmp_path / "model")
    model = service.load(tmp_path / "model")
    assert len(model.generate_arrivals(5)) == 5
    assert model.kind == model.validation.table["crps"].idxmin()
    assert set(model.score(desk(60)).table.index) == {"forest", "lognormal", "resampling"}
    with pytest.raises(EmlError, match="--kind gan"):
        model.sample(desk(5), kind="gan")


def test_without_torch_the_default_works_and_the_gan_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    model = service.fit(desk(300), *TIMES, "agents")
    assert model.kind == "forest"
    with pytest.raises(EmlError, match=r"pip install .*torch"):
        model.generate_arrivals(5)
    with pytest.raises(EmlError, match=r"pip install .*torch"):
        service.fit(desk(300), *TIMES, kind="gan")


def test_the_commands(desk_model, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    desk().to_csv("log.csv", index=False)
    fit = "fit log.csv --arrival arrival --departure departure --features agents --kind forest"
    assert "The quantile forest wins" in run(f"{fit} --out forest.eml --report fit.html")
    assert "Real and generated times" in (tmp_path / "fit.html").read_text()
    assert "log-normal" in run("score forest.eml log.csv")
    assert "rows that the model learned from" in caplog.text
    with pytest.raises(EmlError, match="overwritten"):
        run(f"{fit} --out log.csv")
    desk_model.save("gan.eml")
    arrivals = pd.to_datetime(pd.read_csv(StringIO(run("arrivals gan.eml --count 7")))["arrival"])
    assert len(arrivals) == 7
    assert arrivals.min() >= desk()["arrival"].max()


@pytest.mark.parametrize("unit", ["ms", "ns"])
def test_finer_units_since_1970_give_seconds(tmp_path, unit):
    log = desk(200)
    ticks = log.assign(**{n: log[n].dt.as_unit(unit).astype("int64") for n in TIMES})
    ticks.to_csv(tmp_path / "log.csv", index=False)
    service.fit(tmp_path / "log.csv", *TIMES, "agents", "forest").save(tmp_path / "model")
    expected = service.fit(log, *TIMES, "agents", "forest").sample(log, 3)
    for arrivals in (ticks, tmp_path / "log.csv"):
        np.testing.assert_allclose(service.load(tmp_path / "model").sample(arrivals, 3), expected)


def test_a_feature_too_large_for_trees_is_refused():
    with pytest.raises(EmlError, match="larger units"):
        service.fit(desk(100).assign(agents=np.arange(100) * 1e300), *TIMES, "agents", "forest")
