"""Plans stay where the model is known, and say what to expect."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from eml import learn
from eml.errors import UnsupportedError
from eml.scheduling import Range, schedule, solve
from eml.scheduling.generated import generated_jobs, generated_log
from tests.scheduling.oracle import OBJECTIVES, RULES, Case, go_together

QUICK = {"time_limit": 1, "threads": 1}


def fitted(log, noise=0.03, seed=0):
    log["runtime"] *= np.random.default_rng(seed).lognormal(0, noise, len(log))
    return learn.fit(log, "runtime", kind="forest")


def grid(**columns):
    return pd.MultiIndex.from_product(columns.values(), names=list(columns)).to_frame(index=False)


@pytest.fixture(scope="module")
def one_trial():
    """The type `new` ran suite a alone, a little faster. The log says nothing of it for others."""
    log = grid(suite=[*"abcdef"], type=["old", "new"], repeat=range(5))
    log = log[(log["type"] == "old") | (log["suite"] == "a")].drop(columns="repeat")
    log["runtime"] = log["suite"].map(dict(zip("abcdef", range(100, 112, 2), strict=True)))
    log["runtime"] *= np.where(log["type"] == "new", 0.9, 1.0)
    return fitted(log, noise=0.01)


@pytest.fixture(scope="module")
def cluster():
    return learn.fit(generated_log(200), "runtime", kind="forest")


def test_a_type_tried_on_one_job_goes_to_that_job_only(one_trial):
    jobs = pd.DataFrame({"job": [*"abcdef"], "suite": [*"abcdef"]})
    trusting = schedule(jobs, one_trial, choose=["type"], trust_model=True, **QUICK)
    assert (trusting.table["type"] == "new").sum() > 1
    result = schedule(jobs, one_trial, choose=["type"], **QUICK)
    assert result.table["type"].tolist() == ["new"] + 5 * ["old"]
    assert result.status == "feasible"
    assert result.bound <= trusting.objective < result.objective
    assert not result.violations()
    assert "--trust-model" in " ".join(result.notes)


def test_a_doubtful_way_that_is_needed_is_timed_as_predicted(one_trial):
    jobs = pd.DataFrame({"job": [*"bcde"], "suite": [*"bcde"]})
    machines = pd.DataFrame({"machine": ["m1", "m2"], "type": ["old", "new"]})
    result = schedule(jobs, one_trial, machines=machines, objective="makespan", **QUICK)
    lasts = result.table["end"] - result.table["start"]
    predicted = one_trial.predict(result.inputs)["duration"]
    assert lasts.to_numpy() == pytest.approx(predicted, abs=result.resolution)
    assert (result.table["machine"] == "m2").sum() == 2
    assert "less sure" in " ".join(result.notes)


def test_two_numbers_that_the_log_has_only_apart_are_in_doubt():
    log = grid(size=range(10, 101, 10), nodes=range(1, 11))
    log = log[(log["size"] / 10 - log["nodes"]).abs() <= 2]
    model = fitted(log.assign(runtime=50 + log["size"] / log["nodes"]))
    x = np.array([[100.0, 9.0], [100.0, 1.0]])
    assert not model.doubt_at(x).any()
    seen, unseen = model.uncertainty_at(x, ["nodes"])
    assert unseen > seen + 0.1


def test_choices_that_are_likelier_to_lose_give_way_to_the_baseline():
    """Side by side, two jobs are predicted to end sooner. But the later of two ends counts."""
    log = grid(suite=[*"abc"], nodes=[1, 2], repeat=range(8)).drop(columns="repeat")
    usual = {"a": (98, 50), "b": (98, 50), "c": (30, 5)}
    log["runtime"] = [usual[suite][nodes - 1] for suite, nodes in log.to_numpy()]
    log["runtime"] *= np.exp(np.tile([-0.3, -0.2, -0.1, 0, 0, 0.1, 0.2, 0.3], 6))
    model, jobs = fitted(log, noise=0), pd.DataFrame({"job": [*"abc"], "suite": [*"abc"]})
    pool = {"choose": ["nodes"], "capacity": {"nodes": 2}, "objective": "makespan", **QUICK}
    trusting = schedule(jobs, model, **pool, trust_model=True)
    assert trusting.gain > 0
    assert trusting.expected.gain_is_noise
    assert "within the noise" in " ".join(trusting.notes)
    result = schedule(jobs, model, **pool)
    assert result.table["nodes"].tolist() == [2, 2, 2]
    assert result.gain == 0
    assert result.status == "feasible"
    assert not result.violations()


def test_the_range_of_recurring_jobs_holds_four_times_in_five():
    rng, held = np.random.default_rng(0), []
    usual = pd.Series(rng.lognormal(3, 0.5, 30), [f"suite {k}" for k in range(30)])
    log = pd.DataFrame({"suite": np.tile(usual.index, 8), "runtime": np.tile(usual, 8)})
    model = fitted(log, noise=0.15)
    for _ in range(6):
        suites = usual.sample(10, random_state=rng)
        jobs = pd.DataFrame({"job": range(10), "suite": suites.index})
        result = schedule(jobs, model, machines=3, time_limit=0.1)
        real = suites.to_numpy()[:, None] * rng.lognormal(0, 0.15, (10, 300))
        flow = result.running_order.objective_on(real)
        held.append(((result.expected.low <= flow) & (flow <= result.expected.high)).mean())
    assert 0.7 <= np.mean(held) <= 0.9


def test_ones_own_model_has_a_range_only_beside_a_log():
    log = pd.DataFrame({"size": np.arange(1.0, 61)})
    log["runtime"] = 10 * log["size"] * np.tile([0.9, 1.0, 1.1], 20)
    model = LinearRegression(fit_intercept=False).fit(log[["size"]], log["runtime"])
    jobs = pd.DataFrame({"job": ["a"], "size": [10.0]})
    assert schedule(jobs, model, **QUICK).expected is None
    expected = schedule(jobs, model, history=log, **QUICK).expected
    assert (expected.low, expected.high) == pytest.approx((90, 110), rel=0.01)


@pytest.mark.parametrize(("seed", "rule"), list(enumerate(RULES)))
def test_a_plan_carried_out_as_planned_is_no_later_and_keeps_the_rules(seed, rule):
    objective = OBJECTIVES[seed % len(OBJECTIVES)]
    objective = objective if go_together([rule], objective) else "flow"
    case = Case(seed, (rule,), objective, count=3)
    if case.optimum == np.inf:
        return
    result = solve(case.problem, 0.05, threads=1, resolution=1)
    order = result.running_order
    lasts = (order.planned + order.elapsed)[:, None]
    planned = result.table[["end"]].to_numpy(float)
    assert order.objective(planned, lasts)[0] == pytest.approx(result.objective)
    run = result.carried_out(lasts[:, 0])
    assert (run["end"] <= result.table["end"] + 1e-9).all()
    assert not result.violations(result.table.assign(start=run["start"], end=run["end"]))


@pytest.mark.parametrize(("resumable", "ends"), [(False, [7, 24]), (True, [7, 21])])
def test_an_overrun_meets_a_closed_time(resumable, ends):
    jobs = pd.DataFrame({"job": ["a", "b"], "duration": [5, 4], "after": [None, "a"]})
    closed = pd.DataFrame({"start": [10], "end": [20]})
    result = schedule(jobs, closed=closed, resumable=resumable, **QUICK)
    assert result.carried_out([7, 4])["end"].tolist() == ends


def test_cvar_with_a_capacity_puts_the_erratic_job_last():
    jobs = pd.DataFrame({"job": ["erratic", "steady"], "gpus": [2, 2]})
    samples = np.array([[1.0] * 9 + [50.0], [10.0] * 10])
    settings = {"capacity": {"gpus": 3}, "scenarios": samples, **QUICK}
    mean, tail = (schedule(jobs, policy=name, **settings) for name in ("scenarios", "cvar"))
    assert mean.table["start"][0] == 0
    assert mean.uncertainty["mean"] == pytest.approx(21.8)
    assert tail.table["start"][1] == 0
    assert not tail.violations()
    assert (tail.uncertainty["cvar"], tail.uncertainty["point_cvar"]) == pytest.approx((70, 110))


@pytest.mark.parametrize("nodes", [None, Range(1, 16, 0.5)])
def test_scenarios_take_choices_and_shop_rules(cluster, nodes):
    result = schedule(
        generated_jobs(5).assign(order=[1, 1, 2, 2, 3]),
        cluster,
        choose={"nodes": nodes},
        capacity={"nodes": 16},
        orders="order",
        closed=pd.DataFrame({"start": [900], "end": [1000]}),
        policy="cvar",
        **QUICK,
    )
    assert not result.violations()
    assert result.expected.low < result.expected.high
    assert result.uncertainty["cvar"] <= result.uncertainty["point_cvar"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"policy": "balance", "choose": ["nodes"]}, "balance takes identical machines"),
        ({"scenarios": np.ones((3, 4)), "choose": ["nodes"]}, "depends on nodes"),
        ({"policy": "cvar", "derive": {"nodes": "position"}}, "derived input, such as 'nodes'"),
    ],
)
def test_what_a_policy_cannot_take_is_named(cluster, settings, message):
    with pytest.raises(UnsupportedError, match=message):
        schedule(generated_jobs(3), cluster, **settings)


def test_a_learned_changeover_of_zero_takes_no_time():
    log = grid(**{"from": [*"xyz"], "to": [*"xyz"], "repeat": range(4)}).drop(columns="repeat")
    model = fitted(log.assign(runtime=30.0 * (log["from"] != log["to"])))
    jobs = pd.DataFrame({"job": [*"abc"], "duration": 10, "colour": "x"})
    result = schedule(jobs, setup=model, family="colour", objective="makespan", **QUICK)
    assert result.objective == 30
    assert result.measures["setup"] == 0
