"""Models whose inputs cannot be tabulated: the schedule's own quantities, and fine ranges."""

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

from eml.predictors import Activation, Affine, Curve, Feature, Predictor
from eml.scheduling import Range, build_problem, schedule
from eml.scheduling.core.modes import tabulate
from tests.scheduling.helpers import linear, network, random_jobs, sequences

EXACT = ["cpsat", "milp"]


def best_over_sequences(jobs, machines, lasts):
    """The least total end time. `lasts(size, start, position, total)` gives a duration."""
    size, best = jobs["size"].tolist(), np.inf
    for lines in sequences(len(size), machines):
        flow = 0.0
        for line in lines:
            clock, total = 0.0, sum(size[job] for job in line)
            for position, job in enumerate(line, 1):
                clock += lasts(size[job], clock, position, total)
                flow += clock
        best = min(best, flow)
    return best


@pytest.mark.parametrize("solver", EXACT)
@pytest.mark.parametrize("rule", ["position", "total:size"])
def test_position_and_machine_totals_feed_the_model(solver, rule):
    jobs, model = random_jobs(1)[["job", "size"]], network(["size", "crowd"], seed=3)
    table = {(s, c): model.predict([s, c])[0] for s in range(6) for c in range(25)}
    optimum = best_over_sequences(
        jobs, 2, lambda s, _, p, t: table[s, p if rule == "position" else t]
    )
    result = schedule(
        jobs, model, machines=2, derive={"crowd": rule}, solver=solver, time_limit=300
    )
    assert result.status == "optimal"
    assert result.objective == pytest.approx(optimum, rel=1e-4)
    assert result.bound <= optimum + 1e-2


@pytest.mark.parametrize("solver", ["auto", *EXACT])
def test_jobs_that_slow_down_the_later_they_start(solver):
    jobs, model = (
        pd.DataFrame({"job": list("abc"), "size": [7, 2, 4]}),
        linear({"size": 1, "at": 0.3}, 0.5),
    )
    optimum = best_over_sequences(jobs, 1, lambda size, start, *_: size + 0.3 * start + 0.5)
    result = schedule(jobs, model, derive={"at": "start"}, solver=solver, time_limit=300)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(optimum, rel=1e-4)


@pytest.mark.parametrize("solver", EXACT)
def test_a_job_waits_out_the_rush_hour_if_that_ends_it_sooner(solver):
    hours = pd.DataFrame({"hour": np.arange(20.0)})
    model = DecisionTreeRegressor().fit(hours, np.where(hours["hour"] < 3, 30.0, 5.0))
    result = schedule(
        pd.DataFrame({"job": ["a"]}), model, derive={"hour": "start"}, solver=solver, time_limit=300
    )
    assert result.objective == pytest.approx(7.5, abs=0.01)


@pytest.mark.parametrize("solver", EXACT)
def test_two_continuous_choices_under_a_capacity_and_a_budget(solver):
    # 10 - 4 power + 3 |mix - 0.3|: both jobs run at once on half the power each, unless too dear.
    hidden = Affine([[1, 0], [0, 1], [0, -1]], [0, -0.3, 0.3])
    stages = hidden, Activation.of(Curve.RELU, 3), Affine([[-4, 3, 3]], [10])
    problem = {"jobs": pd.DataFrame({"job": ["a", "b"]}), "objective": "makespan"}
    problem["model"] = Predictor((Feature("power"), Feature("mix")), stages)
    problem["choose"] = {"power": Range(0.0, 1.0), "mix": Range(0.0, 1.0, 0.001)}
    problem["capacity"] = {"power": 1}
    assert not tabulate(build_problem(**problem)).tabulated
    free = schedule(**problem, solver=solver, time_limit=300)
    assert (free.status, free.objective) == ("optimal", pytest.approx(8, rel=1e-4))
    assert free.table["mix"].tolist() == [0.3, 0.3]
    thrifty = schedule(**problem, budget={"power": 4.51}, solver=solver, time_limit=300)
    assert thrifty.objective == pytest.approx(9, rel=1e-4)  # 2 jobs × 0.25 × 9 = 4.5


def test_many_jobs_get_the_models_own_durations_in_context():
    jobs = random_jobs(2, 60)
    model = linear({"size": 2, "at": 0.01, "place": 0.1, "load": 0.02}, 1)
    derive = {"at": "start", "place": "position", "load": "total:size"}
    result = schedule(jobs, model, machines=4, derive=derive, time_limit=0.5)
    table = result.table.assign(size=jobs["size"])
    machine = table.groupby("machine")
    expected = 1 + 2 * table["size"] + 0.01 * table["start"] + 0.1 * machine["start"].rank()
    expected += 0.02 * machine["size"].transform("sum")
    assert np.allclose(
        table["end"] - table["start"], expected, rtol=0, atol=1.01 * result.resolution
    )
    assert 0 <= result.bound <= result.objective
