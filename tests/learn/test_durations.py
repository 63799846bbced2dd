"""Duration models of tables of runs."""

import io
import subprocess
import sys
import warnings

import highspy
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import eml
from eml import learn
from eml.cli import build_app
from eml.errors import EmlError
from eml.learn.forecasting.comparison import importance
from eml.learn.forecasting.dataset import prepare
from eml.learn.forecasting.fitting import fit_dataset
from eml.learn.forecasting.learners import Examples
from eml.learn.forecasting.rivals import mean_forecast, missing, rivals
from eml.predictors import Feature
from eml.report.forecasts import leaderboard_page
from tests.learn.generated_logs import experiments, true_median

LOG, NEW = experiments(800), experiments(1500, seed=1)


@pytest.fixture(scope="module")
def model():
    return learn.fit(LOG)


@pytest.mark.parametrize("kind", ["forest", "boosting", "network"])
def test_each_kind_is_accurate_positive_and_embeds(kind, tmp_path):
    learn.fit(LOG[:200], kind=kind).save(tmp_path / "model")
    predictor = eml.read(tmp_path / "model")
    assert np.median(np.abs(predictor.predict(NEW) / true_median(NEW) - 1)) < 0.15
    extreme = predictor.predict(NEW[:4].assign(size=[-1e9, 0, 1e-9, 1e30]))
    assert ((extreme > 0) & np.isfinite(extreme)).all()
    host = highspy.Highs()
    host.silent()
    job = {"machine": "fast", "size": 50.0, "input": "cached"}
    embedding = eml.embed(host, predictor, {"nodes": host.addIntegral(1, 8), **job})
    host.minimize(embedding.outputs[0])
    least = predictor.predict(pd.DataFrame({"nodes": range(1, 9), **job})).min()
    assert host.getObjectiveValue() == pytest.approx(least, rel=1e-6)


def test_quartiles_hold_half_of_new_runs_whatever_their_noise(model):
    forecast = model.predict(NEW)
    inside = NEW["runtime"].between(forecast["q25"], forecast["q75"])
    assert inside.groupby(NEW["input"]).mean().between(0.38, 0.62).all()
    assert (np.diff(model.predict(NEW, np.linspace(0.01, 0.99, 30)).iloc[:, 1:]) >= 0).all()
    samples = model.sample(NEW[:50], 200)
    assert (samples <= forecast[["q75"]][:50].to_numpy()).mean() == pytest.approx(0.75, abs=0.02)


def test_held_out_error_is_what_new_runs_show(model):
    error = (model.predict(NEW)["duration"] - NEW["runtime"]).abs().sum() / NEW["runtime"].sum()
    assert model.scores["wmape"] == pytest.approx(error, rel=0.25)
    assert model.scores["wmape"] < model.scores["baseline_wmape"] / 3


def test_repeats_stay_on_one_side_of_a_split():
    log = experiments(40, repeats=5)
    _, splits = prepare(log).splits()
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(200))
    assert not any(set(train // 5) & set(test // 5) for train, test in splits)


def test_a_distilled_quantile_holds_with_its_probability(model, tmp_path):
    model.at_quantile(0.9).save(tmp_path / "model")
    planned, loaded = eml.read(tmp_path / "model").predict(NEW), learn.load(tmp_path / "model")
    assert (NEW["runtime"] <= planned).mean() == pytest.approx(0.9, abs=0.04)
    exact = model.predict(NEW, [0.9])["q90"]
    assert (
        (planned - exact).abs().sum() / exact.sum() < 2 * loaded.scores["distillation_error"] < 0.1
    )
    assert loaded.predict(NEW)["q50"].equals(model.predict(NEW)["q50"])


def test_the_spread_is_explained_by_another_feature_than_the_mean(model):
    shares = importance(model).set_index("feature")
    assert shares["relative_iq"].idxmax() == "input" == shares["duration"].idxmin()
    forecast = model.predict(NEW)
    iq = forecast["q75"] - forecast["q25"]
    assert (model.iq_predictor().predictor.predict(NEW) - iq).abs().sum() / iq.sum() < 0.1


def test_default_features_are_free_and_known_beforehand():
    log = LOG[:100].assign(
        jobid=range(100),
        remark=[f"run {number}" for number in range(100)],
        cluster="a",
        cores=lambda t: t["nodes"] * t["machine"].map({"slow": 4, "medium": 8, "fast": 8}),
        clock=lambda t: t["machine"].map({"slow": 2.0, "medium": 2.5, "fast": 3.0}),
        volume=lambda t: t["nodes"] * t["size"],
        runtime__rival=np.arange(100.0) % 7,
        status__rival=["ok", "timeout"] * 50,
        peak_rss=np.arange(100.0),
        minutes=lambda t: t["runtime"] / 60,
        billed=lambda t: 0.37 * t["runtime"],
        cpu_hours=lambda t: t["nodes"] * t["runtime"] / 3600,
        throughput=lambda t: t["size"] / t["runtime"],
        order_id=np.arange(100) * 37 % 101,
        timestamp=1.7e9 + np.arange(100) * 53 % 101,
    )
    choice = prepare(log).choice
    assert choice.features == ["nodes", "machine", "size", "input"]
    assert list(choice.follows["cores"]) == ["nodes", "machine", "cores"]
    named = prepare(log, features="Nodes, machine,cores").choice
    assert named.features == ["nodes", "machine", "cores"]
    assert "cores" in named.follows


def test_a_column_that_alone_gives_the_duration_is_kept_and_named(caplog):
    log = LOG[:100].assign(runtime=3 * LOG["size"])
    assert "size" in prepare(log).choice.features
    assert "'size' alone gives the duration" in caplog.text
    log = (
        LOG[:100].assign(runtime=LOG["size"] / LOG["nodes"]).rename(columns={"size": "work_hours"})
    )
    assert "work_hours" in prepare(log).choice.features


def test_a_hurried_fit_takes_fewer_runs_and_knows_every_label():
    log = pd.concat([NEW, NEW[:1].assign(machine="rare")])
    model = fit_dataset(prepare(log, seconds=0), seconds=0)
    assert (model.scores["runs"], model.skipped) == (1000, {"for lack of time": 501})
    assert model.kind == "boosting"  # the first to be tried
    assert "rare" in model.seen["machine"].values
    assert np.median(np.abs(model.predict(LOG)["duration"] / true_median(LOG) - 1)) < 0.15


def test_what_the_log_held_is_kept(model):
    assert model.seen["nodes"].values == (1, 2, 4, 8)
    assert model.seen["size"][:4] == (None, LOG["size"].min(), LOG["size"].max(), False)
    assert list(model.inputs(NEW.drop(columns="nodes"))) == ["machine", "size", "input"]


def test_a_tiny_log_with_gaps_and_labels_like_numbers(tmp_path):
    rows = "01,,10\n01,1,11\n01,2,10\n2,1,50\n2,,52\n2,2,49\n"
    (tmp_path / "log.csv").write_text("host,size,duration\n" + rows)
    (tmp_path / "jobs.csv").write_text("HOST,size\n2,\n")
    model = learn.fit(tmp_path / "log.csv")
    assert model.predict(tmp_path / "jobs.csv")["duration"][0] == pytest.approx(50, rel=0.15)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"machine": "new"}, "never seen 'new' as 'machine'"),
        ({"machine": 1}, "never seen '1' as 'machine'"),
        ({"machine": None}, "Row 1 of column 'machine' is empty"),
        ({"size": np.nan}, "Row 1 of column 'size' is empty"),
        ({"size": "big"}, "Row 1 of column 'size' is 'big'"),
    ],
)
def test_bad_jobs(model, change, message):
    with pytest.raises(EmlError, match=message):
        model.predict(NEW[:3].assign(**change))


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (LOG.rename(columns={"runtime": "y"}), {}, "--target"),
        (LOG, {"target": "runtimes"}, "Did you mean 'runtime'"),
        (LOG, {"features": ["runtime"]}, "the duration itself"),
        (LOG, {"kind": "tree"}, "--kind"),
        (LOG[:0], {}, "0 finished"),
        (LOG.assign(size=[np.inf, *LOG["size"][1:]]), {}, "Row 1 of column 'size' is 'inf'"),
        (LOG.assign(runtime=1e200), {}, "larger units"),
        (LOG[["runtime"]], {}, "no column that varies"),
        (LOG.assign(size=["4o", *LOG["size"][1:].astype(str)]), {}, "Row 1 of column 'size'"),
    ],
)
def test_bad_logs(log, options, message):
    with pytest.raises(EmlError, match=message):
        learn.fit(log, **options)


def test_the_commands(tmp_path):
    log, jobs, saved = (str(tmp_path / name) for name in ("log.csv", "jobs.csv", "model"))
    LOG[:100].assign(size=1.125).to_csv(log, index=False, sep=";")
    NEW[:3].assign(job=["007", "b", "a"]).drop(columns="runtime").to_csv(jobs, index=False)
    arguments = ["fit", log, "--kind", "forest", "--decimal", ".", "--out", saved]
    assert "baseline" in CliRunner().invoke(build_app(), arguments, catch_exceptions=False).stdout
    script = "import sys; sys.modules['sklearn'] = None; from eml.cli import main; main()"
    printed = subprocess.check_output([sys.executable, "-c", script, "predict", saved, jobs])
    table = pd.read_csv(io.BytesIO(printed), dtype={"job": str})
    assert list(table) == ["job", "duration", "q25", "q50", "q75"]
    assert table["job"].tolist() == ["007", "b", "a"]
    np.testing.assert_allclose(table.iloc[:, 1:], learn.load(saved).predict(jobs))


def test_a_leaderboard_needs_durations_that_vary():
    with pytest.raises(EmlError, match="does not vary"):
        learn.leaderboard(LOG.assign(runtime=5.0))


@pytest.mark.parametrize("transform", ["box-cox", "yeo-johnson"])
def test_power_transforms_survive_columns_that_are_nearly_constant(transform):
    x = np.column_stack([np.append(np.full(199, 108_000.0), 90_000), LOG["size"][:200]])
    taught = Examples((Feature("limit"), Feature("size")), x, 3 * x[:, 1])
    with warnings.catch_warnings(action="ignore"):
        forecast = mean_forecast(rivals(200)["elastic net"], transform, taught, x * [30, 1])
    assert np.median(np.abs(forecast / taught.y - 1)) < 0.05


def test_the_leaderboard_names_a_rival_that_is_not_installed(monkeypatch):
    monkeypatch.setitem(sys.modules, "quantile_forest", None)
    assert missing() == {"quantile forest": 'pip install ".[leaderboard]"'}


def test_leaderboard():
    board = learn.leaderboard(LOG[:150].rename(columns={"size": "<b>size"}))
    net = board.means[board.means["model"] == "elastic net"].set_index("transform")["wmape"]
    assert net["log"] < 0.7 * net["none"]  # the truth is linear in the logarithms
    assert board.means["model"].nunique() >= 7
    assert len(board.quantiles) == 4
    assert (board.calibration.diff()[1:] >= 0).all(axis=None)
    assert "<b>size" not in leaderboard_page(board)
