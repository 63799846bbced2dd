"""The general decoder on more jobs than brute force can take, with the validator as the judge."""

import numpy as np
import pandas as pd
import pytest

import eml
from benchmarks.scheduling.plants import cluster, factory
from eml.anytime import Budget
from eml.scheduling import NoSchedule, build_problem, schedule, solving
from eml.scheduling.core.decoding import Decoder
from eml.scheduling.core.kernels import predictions
from eml.scheduling.core.kernels.annealer import BEST_COST
from eml.scheduling.core.kernels.compiled import GENERAL, TABULATED
from eml.scheduling.core.modes import tabulate
from eml.scheduling.core.timing import timed
from eml.scheduling.generated import generated_factory
from eml.scheduling.local.annealing import GeneralAnnealer, GeneralWalk
from tests.scheduling.helpers import linear
from tests.scheduling.states import begun


def test_a_later_job_fills_a_gap_only_if_both_changeovers_fit():
    jobs = pd.DataFrame(
        {
            "job": list("abcd"),
            "duration": [2, 2, 3, 3],
            "release": [0, 8, 0, 0],
            "kind": list("xxyz"),
        }
    )
    setup = pd.DataFrame({"from": list("xyxz"), "to": list("yxzx"), "duration": [2, 2, 1, 2]})
    instance = tabulate(build_problem(jobs, setup=setup, family="kind"))
    assert timed(instance, instance.modes, np.arange(4)).start.tolist() == [0, 8, 12, 3]


@pytest.mark.parametrize("plant", [factory, cluster])
def test_moves_and_windows_keep_every_rule_and_score_rightly(plant):
    GENERAL.wait()
    state = begun(build_problem(**plant(70, 0)))
    annealer, first = GeneralAnnealer(state, state.instance), state.best.value
    walk = GeneralWalk(annealer, GENERAL.wait().anneal, np.random.default_rng(0))
    walk.cool(1500, annealer.cold)
    for _ in range(3):
        walk.rework_window(Budget())
    assert state.best.value < first
    assert walk.scores.records[BEST_COST] == pytest.approx(state.best.value)
    assert solving.checked(state.best, None, 0.0).violations() == []


@pytest.mark.parametrize("plant", [factory, cluster])
def test_the_first_plan_needs_no_compiled_kernel(plant, monkeypatch):
    GENERAL.wait(), TABULATED.wait()
    state = begun(build_problem(**plant(30, 1)))
    instance, plan = state.instance, state.best.plan
    compiled = timed(instance, plan.modes, plan.order(instance.rank))
    monkeypatch.setattr(Decoder, "kernel_for", lambda *_: None)
    assert (
        timed(instance, plan.modes, plan.order(instance.rank)).end.tolist() == compiled.end.tolist()
    )
    assert solving.solve(instance.problem, 0).violations() == []


def test_the_interpreter_leaves_the_model_to_numpy(monkeypatch):
    """Weight by weight, a large network would take seconds for a first plan."""
    monkeypatch.setattr(Decoder, "kernel_for", lambda *_: None)
    monkeypatch.setattr(predictions, "run_model", None)
    model = eml.from_weights([[[1, -1]], [0.5, 0]], [[0, 0], 4], names=["at"])
    problem = build_problem(pd.DataFrame({"job": range(3)}), model, derive={"at": "start"})
    assert solving.solve(problem, 0).table["end"].max() == pytest.approx(19)


def test_the_kernel_without_a_model_walks_as_the_general_one():
    orders = generated_factory(10, 0)
    jobs = orders["jobs"][["job", "order", "colour", "due", "lag"]].assign(minutes=range(20, 60))
    setup = orders["changeovers"].drop(columns="machine")
    rules = {"setup": setup, "family": "colour", "orders": "order"}
    problem = build_problem(jobs, machines=3, now="2027-01-04T06:00", **rules)
    annealer, ends = GeneralAnnealer(state := begun(problem), state.instance), []
    walks = [
        GeneralWalk(annealer, k.wait().anneal, np.random.default_rng(0))
        for k in (GENERAL, TABULATED)
    ]
    first = walks[0].current.end.tolist()
    for walk in walks:
        walk.step(500, annealer.hot)
        ends.append(walk.current.end.tolist())
    assert ends[0] == ends[1] != first


def test_the_search_sees_a_narrow_dip_in_the_model():
    """A grid of the model's values would miss that a job is quick only in 37th place."""
    from sklearn.tree import DecisionTreeRegressor

    log = pd.DataFrame([(big, k) for big in (0, 1) for k in range(60)], columns=["big", "place"])
    model = DecisionTreeRegressor().fit(
        log, np.where((log["big"] == 1) & (log["place"] != 37), 500, 1)
    )
    jobs = pd.DataFrame({"job": range(50), "big": [1] + [0] * 49})
    state = begun(build_problem(jobs, model, derive={"place": "position"}, objective="makespan"), 1)
    walk = GeneralWalk(
        GeneralAnnealer(state, state.instance), GENERAL.wait().anneal, np.random.default_rng(0)
    )
    walk.cool(30_000, 1.0)
    assert state.best.value == 50


def test_a_fine_range_is_refined_beyond_the_values_tabulated():
    from eml.predictors import Activation, Affine, Curve, Feature, Predictor
    from eml.scheduling import Range
    from eml.scheduling.local import annealing

    stages = (
        Affine([[1], [-1]], [-0.3333, 0.3333]),
        Activation.of(Curve.RELU, 2),
        Affine([[900, 900]], [1]),
    )
    choose = {"mix": Range(0.0, 1.0, 1e-5)}
    state = begun(
        build_problem(
            pd.DataFrame({"job": ["a"]}), Predictor((Feature("mix"),), stages), choose=choose
        )
    )
    GENERAL.wait()
    tabulated = state.best.value
    annealing.search(state, Budget().within(60))
    assert state.best.value < 0.8 * tabulated


def test_a_job_longer_than_any_shift_is_named():
    jobs = pd.DataFrame({"job": ["short", "long"], "duration": [3, 9]})
    closed = pd.DataFrame({"start": [8], "end": [24], "every": [24]})
    with pytest.raises(NoSchedule, match=r"long lasts 9.*more than 8.*--resumable") as failure:
        solving.solve(build_problem(jobs, closed=closed))
    assert failure.value.proven
    assert schedule(jobs, closed=closed, resumable=True, objective="makespan").objective == 28


def test_an_earlier_plan_that_cannot_be_beaten_comes_back_as_it_was():
    jobs = pd.DataFrame({"job": range(6), "size": [4, 4, 4, 2, 2, 2]})
    earlier = pd.DataFrame(
        {"job": range(6), "machine": [3, 1, 2, 2, 3, 1], "start": [0, 2, 0, 4, 4, 0]}
    )
    problem = build_problem(
        jobs, linear({"size": 1}), machines=3, objective="makespan", start=earlier
    )
    assert (
        solving.solve(problem, 60).table[list(earlier)].values.tolist() == earlier.values.tolist()
    )
