import numpy as np
import pandas as pd
import pytest
from scipy.stats import triang

from eml import learn
from eml.errors import EmlError
from eml.scheduling import schedule
from eml.summary import Uncertainty, summarize
from eml.summary.generated import generated_programme
from eml.summary.risk import finish_delays

QUICK = {"model": "hmm", "transition_weight": 0}
CERTAIN = Uncertainty(spread=(1, 1, 1))
# A diamond: B and C follow A, and D follows both. C has 10 days of slack.
DIAMOND = pd.DataFrame(
    {
        "name": ["design", "build", "buy", "test"],
        "phase": list("ABCD"),
        "duration": [10, 30, 20, 5],
        "predecessors": ["", "1", "1", "2;3"],
        "cost": [100, 300, 200, 50],
    }
)


def test_delays_equal_the_longest_path():
    network = summarize(DIAMOND, **QUICK).network
    factors = np.random.default_rng(0).uniform(0.8, 2, (4, 500))
    a, c, b, d = factors * np.array([[10], [20], [30], [5]])
    assert network.phases["phase"].tolist() == list("ACBD")
    assert 45 + finish_delays(network, factors)[3] == pytest.approx(a + np.maximum(b, c) + d)


@pytest.mark.parametrize("linked", [False, True])
def test_no_uncertainty_gives_the_plans_own_finish_and_cost(linked):
    plan = generated_programme(2, 60)
    if linked:  # of every kind, with leads and lags, and both ways between phases
        kinds = ["FS", "SS+2d", "FF-3d", "SF", "FS-50%"]
        plan["predecessors"] = [""] + [f"{r // 2 + 1}{kinds[r % 5]}" for r in range(1, len(plan))]
    found = summarize(plan, unit="vehicle", uncertainty=CERTAIN, **QUICK)
    assert found.risk.p50 == found.risk.p80 == plan["finish"].max()
    assert found.phases["p80_finish"].equals(found.phases["finish"])
    assert found.risk.confidence(plan["finish"].max(), plan["cost"].sum()) == 1
    assert found.links["inferred"].all() != linked


def test_three_point_estimates_give_their_own_quantiles_and_joint_confidence():
    points = {"optimistic": [10, 30, 20, 2], "likely": [10, 30, 20, 5]}
    estimates = pd.DataFrame({"phase": list("ABCD"), **points, "pessimistic": [10, 30, 20, 22]})
    given = Uncertainty(estimates, cost_spread=(1, 1, 1), time_share=1)
    risk = summarize(DIAMOND, uncertainty=given, **QUICK).risk
    last = triang(3 / 20, loc=2, scale=20)
    assert [risk.p50, risk.p80] == pytest.approx(40 + last.ppf([0.5, 0.8]), abs=0.25)
    # The last phase costs 10 a day, so a budget of 680 allows it 8 days.
    assert risk.confidence(52, 680) == pytest.approx(last.cdf(8), abs=0.02)
    assert risk.confidence(46, 680) == pytest.approx(last.cdf(6), abs=0.02)


@pytest.mark.parametrize(("status", "finish"), [(None, 90), (40, 50), (45, 45)])
def test_only_work_after_the_status_date_stretches(status, finish):
    given = Uncertainty(spread=(2, 2, 2), status_date=status)
    assert summarize(DIAMOND, uncertainty=given, **QUICK).risk.p50 == pytest.approx(finish)


def test_overruns_are_learned_from_finished_units():
    done = pd.concat([DIAMOND.assign(unit=unit, start=0) for unit in "xy"])
    done = done.assign(actual_start=0, actual_finish=1.5 * done["duration"])
    assert summarize(DIAMOND, done, unit="unit", **QUICK).risk.p80 == pytest.approx(67.5)


def test_durations_from_a_fitted_model():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"phase": list("ABCD") * 30, "actual": rng.uniform(99, 101, 120)})
    given = Uncertainty(model=learn.fit(log, "actual", kind="forest"), runs=200)
    assert summarize(DIAMOND, uncertainty=given, **QUICK).risk.p50 == pytest.approx(300, abs=4)


def test_the_summary_is_a_jobs_table():
    jobs = summarize(DIAMOND, **QUICK).jobs
    assert jobs["after"].tolist() == ["", "A", "A", "B;C"]
    assert schedule(jobs, machines=4, objective="makespan").objective == 45


def test_undated_tasks_follow_their_dated_predecessors():
    plan = DIAMOND.assign(start=["2027-03-01", None, None, None])
    found = summarize(plan, uncertainty=CERTAIN, **QUICK)
    assert found.risk.p80 == pd.Timestamp("2027-03-01") + pd.Timedelta(days=45)


@pytest.mark.parametrize(
    ("text", "days"),
    [
        ("2 meses", 40),
        ("3 días", 3),
        ("1,5 Wochen", 7.5),
        ("240 mins", 0.5),
        ("36 eh", 1.5),
        ("3 workdays", 3),
        ("3wd", 3),
        ("3 Tg.", 3),
        ("3 dgn", 3),
        ("4 St.", 0.5),
        ("2 wks", 10),
    ],
)
def test_durations_and_lags_in_words(text, days):
    plan = DIAMOND.assign(
        duration=[text, "30", "20", "5"], predecessors=["", f"1+{text}", "1", "2"]
    )
    assert summarize(plan, **QUICK).risk.planned_finish == 35 + 2 * days


@pytest.mark.parametrize(("column", "cell"), [("duration", "2 Jahre"), ("predecessors", "1+2 yrs")])
def test_a_length_that_is_not_understood_is_refused(column, cell):
    plan = DIAMOND.astype({column: str})
    plan.loc[1, column] = cell
    with pytest.raises(EmlError, match=r"[Rr]ow 2"):
        summarize(plan, **QUICK)


def test_headings_at_the_projects_start_stretch_no_phase():
    plan = pd.DataFrame({"name": ["GROUND", "dig", "ROOF", "tiles", "QA"]})
    plan = plan.assign(start=[0, 0, 0, 7, 9], finish=[0, 7, 0, 9, 9], duration=[0, 7, 0, 2, 1])
    phases = summarize(plan, label="headings", **QUICK).phases
    assert phases[["phase", "start", "finish"]].to_numpy().tolist() == [
        ["GROUND", 0, 7],
        ["ROOF", 7, 9],
    ]


def test_bad_assumptions():
    with pytest.raises(EmlError, match="rising order"):
        Uncertainty(spread=(1, 0.9, 1.2))
    estimates = pd.DataFrame({"phase": ["E"], "optimistic": 1, "likely": 2, "pessimistic": 3})
    with pytest.raises(EmlError, match="'E', which the summary does not have"):
        summarize(DIAMOND, uncertainty=Uncertainty(estimates), **QUICK)
