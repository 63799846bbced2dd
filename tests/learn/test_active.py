import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import LinearConstraint
from sklearn.tree import DecisionTreeRegressor

from eml import EmlError
from eml.learn import Experiment, accuracy_study, active_learning
from eml.learn.active.surrogates import fit_surrogate
from eml.predictors import Curve
from eml.report.learning import study_page

SPACE = {"x": (-2.0, 2.0), "y": (-2.0, 2.0)}


def hill(x, y):
    return {"height": 10 - (x - 1) ** 2 - (y - 0.5) ** 2, "effort": np.exp(x + y)}


def test_the_loop_ends_when_the_model_agrees_near_the_optimum():
    decision = active_learning(Experiment(hill, SPACE, "height"), 60, initial=10)
    assert decision.agreed
    assert len(decision.runs) < 60
    assert decision.value == hill(**decision.inputs)["height"] == pytest.approx(10, rel=0.01)
    assert decision.predicted == pytest.approx(decision.value, rel=0.01)


@pytest.mark.parametrize(
    "rule", [{"constraints": LinearConstraint([1, 1], ub=0)}, {"limits": {"effort": (None, 1)}}]
)
def test_the_decision_keeps_constraints_and_learned_limits(rule):
    decision = active_learning(Experiment(hill, SPACE, "height", **rule), 40)
    assert decision.feasible
    assert decision.inputs["x"] + decision.inputs["y"] <= 1e-6
    assert decision.value == pytest.approx(10 - 2 * 0.75**2, rel=0.02)


def test_limits_out_of_reach_are_reported():
    experiment = Experiment(hill, SPACE, "height", limits={"effort": (100, None)})
    decision = active_learning(experiment, 10)
    assert not decision.feasible
    assert len(decision.runs) <= 10


def test_whole_inputs_and_a_model_of_the_users_own():
    def train(X, y, size, weights):
        return DecisionTreeRegressor(max_depth=size, random_state=0).fit(X, y, weights)

    experiment = Experiment(hill, SPACE, "height", integer=["x", "y"], train=train)
    assert active_learning(experiment, 24, patience=24).value == 9.75


def test_failed_runs_do_not_stop_the_loop():
    experiment = Experiment(lambda x, y: hill(x, y) if x > -1 else 1 / 0, SPACE, "height")
    decision = active_learning(experiment, 30)
    assert decision.runs["error"].notna().any()
    assert decision.value > 9.8


def test_an_interrupted_loop_resumes_without_repeating_a_run(tmp_path):
    calls, stop_at = [], 9

    def counted(x, y):
        if len(calls) == stop_at:
            raise KeyboardInterrupt
        calls.append((x, y))
        return hill(x, y)

    experiment = Experiment(counted, SPACE, "height")
    with pytest.raises(KeyboardInterrupt):
        active_learning(experiment, 12, store=tmp_path / "runs.db")
    stop_at = None
    resumed = active_learning(experiment, 12, store=tmp_path / "runs.db")
    assert len(calls) == len(set(calls)) == len(resumed.runs)
    assert resumed.inputs == active_learning(Experiment(hill, SPACE, "height"), 12).inputs


def test_the_study_shows_a_network_beating_a_line():
    study = accuracy_study(Experiment(hill, SPACE, "height"), 60, (0, 8))
    line, network = study.itertuples()
    assert network.error < line.error / 3
    assert line.true == hill(2, 2)["height"] < network.true
    assert "Quality of the decision" in study_page(study).html()


def test_a_surrogate_recovers_a_small_network_from_any_scale():
    X = np.random.default_rng(0).uniform([0, 1e6], [1e-3, 2e6], (80, 2))
    y = 500 * np.tanh(X @ [2e3, -2e-6] + 2)
    first = fit_surrogate(X, y, 2, curve=Curve.TANH)
    for model in first, fit_surrogate(X, y, 2, start=first, curve=Curve.TANH):
        assert model.predict(X) == pytest.approx(y, abs=5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: active_learning(Experiment(hill, SPACE), 9), "Its outputs are: height, effort"),
        (lambda: active_learning(Experiment(lambda: 0, SPACE), 9), "3 of 3 runs failed"),
        (lambda: active_learning(Experiment(hill, SPACE), 9, initial=9), "leaves nothing"),
        (lambda: Experiment(hill, SPACE, constraints=LinearConstraint([1, 1], 9)), "Loosen"),
        (lambda: Experiment(hill, SPACE, limits={"effort": (2, 1)}), "limits of 'effort'"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(EmlError, match=message):
        make()


@pytest.mark.parametrize("name", ["epidemic_control", "energy_incentives", "traffic_lights"])
def test_an_example_beats_its_naive_policy(name, tmp_path):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))
    decision, naive = example["main"](tmp_path)
    assert decision.feasible
    assert decision.value < 0.9 * naive
    assert "Naive policy" in (tmp_path / f"{name}.html").read_text()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda line: active_learning(line.simulator, 9), "Pass Experiment"),
        (lambda line: active_learning(line, 9, seed=-1), "`seed`"),
        (lambda line: active_learning(line, 9, n_jobs=0), "`n_jobs`"),
        (lambda line: replace(line, limits={"value": ("low", 1)}), "limits of 'value'"),
        (
            lambda line: active_learning(replace(line, simulator=lambda x: None), 9),
            "'value' is None",
        ),
    ],
)
def test_a_wrong_call_is_explained(call, message):
    with pytest.raises(EmlError, match=message):
        call(Experiment(lambda x: x, {"x": (0, 1)}))


def test_the_studys_error_is_that_of_the_objective():
    def simulator(x):
        return {"value": 2 * x, "cost": 1e6 * x**2}

    experiment = Experiment(simulator, {"x": (0, 1)}, limits={"cost": (None, 5e5)})
    assert accuracy_study(experiment, 8, sizes=[0])["error"][0] == pytest.approx(0, abs=1e-9)
