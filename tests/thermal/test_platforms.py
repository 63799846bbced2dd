"""Platforms of every kind of model, their folders, and bad input."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import AdaBoostRegressor, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer
from sklearn.tree import DecisionTreeClassifier
from typer.testing import CliRunner

from eml import EmlError
from eml.anytime import Budget, cooling
from eml.cli import build_app
from eml.predictors import Activation, Affine, Curve, Predictor
from eml.thermal import Layout, Platform, dispatch, evaluate, train_platform
from eml.thermal.annealing import KERNELS, MappingAnnealer
from eml.thermal.models import INPUTS, CoreModel
from eml.thermal.pairing import Pairing
from eml.thermal.problem import BestMapping, MappingProblem
from tests.thermal.helpers import LINE, inputs_of, jobs_table, model, models, samples, values_of

X, Y = samples(0)
NAMED = pd.DataFrame(X, columns=INPUTS)


@pytest.fixture
def folder(tmp_path):
    Platform(LINE, models("relu", LINE)).save(tmp_path / "chip")
    return tmp_path / "chip"


def test_the_command_writes_a_mapping_a_summary_and_a_page(folder, tmp_path):
    jobs = jobs_table(7, 0).assign(job=["007", "<b>x</b>", *"abcde"])
    jobs.to_csv(tmp_path / "jobs.csv", index=False)
    words = ["dispatch", tmp_path / "jobs.csv", "--platform", folder, "--out", tmp_path / "out"]
    ran = CliRunner().invoke(build_app(), [*map(str, words), "--time-limit", "300"])
    assert ran.exit_code == 0, ran.output
    mapping = pd.read_csv(tmp_path / "out" / "mapping.csv", dtype={"job": str})
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert (list(mapping.columns), list(mapping.job)) == (["job", "core"], list(jobs.job))
    assert sorted(mapping.core.value_counts()) == [2, 2, 3]
    value = values_of(jobs.cpi, [list(mapping.core)], LINE, models("relu", LINE), "worst")[0]
    assert summary["status"] == "optimal"
    assert summary["objective"] == summary["bound"] == pytest.approx(value)
    assert (tmp_path / "out" / "report.html").read_text().count('"type": "heatmap"') == 2


def test_a_mapping_is_improved_in_place_but_jobs_are_not_overwritten(folder, monkeypatch):
    monkeypatch.chdir(folder)
    jobs = jobs_table(6, 0)
    jobs.assign(core=[0, 0, 1, 1, 2, 2]).to_csv("mapping.csv", index=False)
    jobs.to_csv("jobs.csv", index=False)
    words = ["dispatch", "--platform", ".", "--out", ".", "--time-limit", "300"]
    with monkeypatch.context() as patch:
        patch.setattr("eml.thermal.dispatch", None)  # the search must not begin
        refused = CliRunner().invoke(build_app(), [*words, "mapping.csv"])
    assert "is an input" in str(refused.exception)
    ran = CliRunner().invoke(build_app(), [*words, "jobs.csv", "--start", "mapping.csv"])
    assert ran.exit_code == 0, ran.output
    summary = json.loads((folder / "summary.json").read_text())
    value = evaluate(jobs, folder, "mapping.csv")["efficiency"].min()
    assert summary["before"] < summary["objective"] == pytest.approx(value)


@pytest.mark.parametrize("names", [("CPU 1", "CPU 2", "CPU 1 2"), ((0, 0), (0, 1), (1, 1))])
def test_any_names_of_cores_survive_saving(names, tmp_path):
    neighbours = {names[c]: [names[d] for d in near] for c, near in LINE.items()}
    Platform(neighbours, model("relu", 0)).save(tmp_path)
    assert Platform.read(tmp_path).layout.neighbours == list(LINE.values())


@pytest.mark.parametrize("listed", ["0 2", "0, 2", "[0, 2]", "0|2", "['0', '2']", "0;2;"])
def test_a_folder_as_people_write_it(folder, listed):
    (folder / "models").mkdir()
    (folder / "model_1.eml").rename(folder / "models" / "mid core.eml")
    table = pd.read_csv(folder / "cores.csv", dtype=str)
    table.loc[1, ["model", "neighbours"]] = "models\\mid core.eml", listed
    table.to_csv(folder / "cores.csv", index=False)
    assert Platform.read(folder).layout.neighbours == list(LINE.values())


def test_the_public_platform(data_dir):
    data = data_dir / "thermal"
    jobs, platform = data / "jobs.csv", Platform.read(data / "platform")
    reference = evaluate(jobs, platform, data / "reference_mapping.csv")
    assert reference["efficiency"].min() == pytest.approx(0.7417, abs=5e-5)
    problem = MappingProblem.of(platform, pd.read_csv(jobs)["cpi"].to_numpy())
    assert (
        problem.scores(MappingAnnealer(problem).run_sweeps(problem.in_turn(), 3000, 0)).min()
        >= 0.799
    )
    best = BestMapping(problem, problem.in_turn())
    pairing = Pairing(best, np.random.default_rng(0))
    for step in cooling(Budget(), moves=200):
        for _ in range(step.moves):
            pairing.round(step)
    assert best.value >= 0.79


@pytest.mark.parametrize("objective", ["worst", "count"])
def test_the_search_reports_what_its_mapping_is_worth(objective):
    layout, jobs = Layout.grid(3, 4), jobs_table(40, 1)
    neighbours, predictors = dict(enumerate(layout.neighbours)), models("tanh", layout)
    KERNELS.wait()
    result = dispatch(jobs, Platform(layout, predictors), objective, threshold=0.8, time_limit=0.7)
    cores = list(result.mapping.core)
    assert result.objective == pytest.approx(
        values_of(jobs.cpi, [cores], neighbours, predictors, objective)[0]
    )
    assert result.before <= result.objective <= result.bound
    assert result.cores[list(INPUTS)].to_numpy() == pytest.approx(
        np.array(inputs_of(jobs.cpi, cores, neighbours))
    )
    assert set(result.cores["jobs"]) == {3, 4}


@pytest.mark.parametrize(
    "estimator",
    [AdaBoostRegressor(n_estimators=3), make_pipeline(SplineTransformer(), LinearRegression())],
)
def test_medians_and_the_users_own_steps_are_searched_too(estimator):
    layout, jobs, fitted = Layout.grid(2, 4), jobs_table(24, 2), estimator.fit(X, Y)
    result = dispatch(jobs, Platform(layout, fitted), time_limit=0.4)
    assert result.objective == pytest.approx(
        fitted.predict(result.cores[list(INPUTS)].to_numpy()).min()
    )
    assert result.before <= result.objective <= result.bound


def test_a_better_mapping_and_a_bound_stand_even_with_no_time():
    layout = Layout.grid(3, 4)
    result = dispatch(jobs_table(20, 1), Platform(layout, models("tanh", layout)), time_limit=0)
    assert result.before < result.objective <= result.bound < 1.2


def test_ctrl_c_returns_the_best_mapping_so_far():
    def interrupt(value, bound):
        raise KeyboardInterrupt

    layout = Layout.grid(3, 4)
    platform = Platform(layout, models("tanh", layout))
    result = dispatch(jobs_table(40, 1), platform, time_limit=np.inf, progress=interrupt)
    assert result.interrupted
    assert result.before < result.objective == result.cores["efficiency"].min()


def test_the_kernel_computes_what_the_models_do():
    n = len(Curve)
    first, last = Affine(np.full((n, 4), 0.1), np.zeros(n)), Affine(np.ones((1, n)), np.zeros(1))
    forest = RandomForestClassifier(5, max_depth=3, random_state=0).fit(X, Y > 0.9)
    sources = [Predictor.of(first, Activation(np.array(list(Curve))), last), model("boosting", 0)]
    sources += [forest, LinearRegression().fit(NAMED.iloc[:, [2, 0, 3, 1]], Y)]
    sources += [AdaBoostRegressor(n_estimators=3).fit(X, Y)]
    layout, cpi = Layout.grid(1, len(sources)), jobs_table(12, 0).cpi.to_numpy()
    problem = MappingProblem.of(Platform(layout, sources), cpi, "count")
    annealer, mapping = MappingAnnealer(problem), problem.in_turn()
    state = annealer.state_of(mapping)
    KERNELS.wait().anneal(annealer.chip, annealer.program, state, 0, 1.0, 1.0, 0)
    assert state.trial == pytest.approx(problem.scores(mapping))


def test_named_inputs_are_matched_by_name():
    shuffled = NAMED.iloc[:, [2, 0, 3, 1]]
    fitted = LinearRegression().fit(shuffled, Y)
    assert CoreModel.of(fitted).score(X) == pytest.approx(fitted.predict(shuffled))


@pytest.mark.parametrize("efficient", [False, True])
def test_a_classifier_that_saw_one_class(efficient):
    constant = DecisionTreeClassifier().fit(X, np.full(len(X), efficient))
    assert dispatch(jobs_table(6, 0), Platform(LINE, constant), "count").objective == 3 * efficient


@pytest.mark.parametrize("kind", ["tanh", "relu", "tree", LinearRegression()])
def test_a_trained_platform_fits_each_core_and_survives_saving(kind, tmp_path):
    rows = pd.concat(NAMED.assign(core=c, efficiency=0.6 + 0.1 * c + X[:, 0] / 40) for c in LINE)
    train_platform(rows, LINE, kind, threshold=0.8).save(tmp_path)
    jobs = pd.DataFrame({"job": range(3), "cpi": [2, 2, 2], "core": range(3)})
    cores = evaluate(jobs, tmp_path, jobs, threshold=0.8)
    assert list(cores["efficient"]) == [False, False, True]
    if kind != "tree":
        assert list(cores["efficiency"]) == pytest.approx([0.65, 0.75, 0.85], abs=2e-3)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0 2", "0 9", "Row 2 .* neighbour '9'"),
        ("0 2", "0 1", "Row 2 .* itself"),
        ("model_2.eml", "lost.onnx", "Row 3 .*lost.onnx"),
        ("model_2.eml", "", "Row 3 .* no model"),
        ("2,model_2", "1,model_2", "Row 3 repeats core 1"),
    ],
)
def test_a_bad_row_of_the_platform_is_named(folder, old, new, message):
    listing = folder / "cores.csv"
    listing.write_text(listing.read_text().replace(old, new))
    with pytest.raises(EmlError, match=message):
        Platform.read(folder)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (lambda: LinearRegression().fit(X[:, :3], Y), "takes 3 inputs"),
        (lambda: LinearRegression().fit(X, X[:, :2]), "2 outputs"),
        (lambda: LinearRegression().fit(NAMED.set_axis([*"abcd"], axis=1), Y), "are a, b, c, d"),
        (lambda: LogisticRegression().fit(X, np.where(Y > 0.9, "cool", "hot")), "cool, hot"),
        (lambda: model("classifier", 0), "objective `count`"),
    ],
)
def test_a_wrong_model_is_named_by_its_row(wrong, message):
    with pytest.raises(EmlError, match=f"Row 2 .*{message}"):
        dispatch(jobs_table(6, 0), Platform(LINE, [model("relu", 0), wrong(), model("relu", 0)]))


@pytest.mark.parametrize("cpi", [0, -1.5, "hot", None, np.inf])
def test_a_bad_cpi_is_named_by_its_row(folder, cpi):
    with pytest.raises(EmlError, match="Row 3 "):
        dispatch(pd.DataFrame({"job": [*"abcd"], "cpi": [1, 2, cpi, 3]}), folder)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objective": "best"}, "worst, count"),
        ({"time_limit": -1}, "0 or more"),
        ({"start": jobs_table(6, 0).assign(core=0)}, "core 0 6 jobs"),
        ({"start": jobs_table(6, 0).assign(core=7)}, "Row 1 of the mapping"),
        ({"start": jobs_table(5, 0).assign(core=0)}, "no core for job j5"),
    ],
)
def test_bad_options_are_named(folder, options, message):
    with pytest.raises(EmlError, match=message):
        dispatch(jobs_table(6, 0), folder, **options)
