"""Policies, quantiles and replay, against enumeration and known distributions."""

import itertools
import json
import sys

import numpy as np
import pandas as pd
import pytest

from eml import EmlError, learn
from eml.cli import main
from eml.scheduling import Range, replay, schedule
from eml.scheduling.uncertain.alma import generated_alma
from eml.scheduling.uncertain.kernels import KERNELS
from eml.scheduling.uncertain.policies import Policy
from eml.scheduling.uncertain.regret import flows, regret_table
from eml.scheduling.uncertain.windows import Log, Window
from tests.learn.generated_logs import cluster, experiments, true_median

JOBS = pd.DataFrame({"job": list("abcde"), "release": [0, 0, 1, 3, 4], "weight": [1, 2, 1, 3, 1]})
SAMPLES = np.random.default_rng(2).lognormal(1, [[1.5], [0.1], [1], [0.3], [0.8]], (5, 20)).round(1)


@pytest.fixture(scope="module", autouse=True)
def compiled():
    KERNELS.wait()


@pytest.fixture(scope="module")
def model():
    return learn.fit(experiments(1500), "runtime", kind="boosting")


def simulated(order, machine=None):
    """The weighted flow time of JOBS on two machines, in each scenario."""
    totals, release, weight = [], JOBS["release"].tolist(), JOBS["weight"].tolist()
    for duration in SAMPLES.T.tolist():
        free, total = [0, 0], 0
        for job in order:
            taken = free.index(min(free)) if machine is None else machine[job]
            free[taken] = max(free[taken], release[job]) + duration[job]
            total += weight[job] * (free[taken] - release[job])
        totals.append(total)
    return np.sort(totals)


@pytest.mark.parametrize(("policy", "worst"), [("scenarios", 20), ("cvar", 2)])
@pytest.mark.parametrize("execution", ["first-free", "pinned"])
def test_the_scenario_plan_is_the_best_of_all(policy, worst, execution):
    settings = {"policy": policy, "execution": execution, "time_limit": 60}
    result = schedule(JOBS, machines=2, scenarios=SAMPLES, **settings)
    pinned = execution == "pinned"
    machines = list(itertools.product([0], *[[0, 1]] * 4)) if pinned else [None]
    plans = itertools.product(itertools.permutations(range(5)), machines)
    best = min(simulated(*plan)[-worst:].mean() for plan in plans)
    own = (result.table["machine"] - 1).tolist() if pinned else None
    assert simulated(np.argsort(result.table["turn"]), own)[-worst:].mean() == pytest.approx(best)
    assert result.uncertainty["cvar" if policy == "cvar" else "mean"] == pytest.approx(best)
    point = schedule(JOBS.assign(duration=SAMPLES.mean(axis=1)), machines=2)
    assert result.bound == pytest.approx(point.objective)
    assert (result.status == "optimal") == (result.objective == pytest.approx(point.objective))


def test_scenarios_respect_precedences_and_match_a_table_by_name():
    table = pd.DataFrame(SAMPLES).add_prefix("sample_").assign(job=JOBS["job"])[::-1]
    jobs = JOBS.assign(after=[None, "a", None, "c", None])
    result = schedule(jobs, machines=2, scenarios=table, objective="makespan", time_limit=60)
    turn = result.table["turn"]
    assert turn[0] < turn[1]
    assert turn[2] < turn[3]
    assert np.allclose(result.table["end"] - result.table["start"], SAMPLES.mean(1), atol=1e-3)


@pytest.mark.parametrize(
    ("form", "lasts"), [("absolute", [10, 6]), ("exponential", [18, 5]), ("relative", [6, 4.5])]
)
def test_padding_lengthens_jobs_and_a_constant_penalty_changes_nothing(form, lasts):
    jobs = pd.DataFrame({"job": ["wild", "calm"], "duration": [2, 4], "iq": [4, 1]})
    padded = schedule(jobs, policy=f"pad-{form}", strength=2).table
    assert (padded["end"] - padded["start"]).tolist() == lasts
    assert padded["start"].tolist() == [lasts[1], 0]
    penalised = schedule(jobs, policy=f"penalty-{form}", strength=2, resolution=0.5)
    assert penalised.table["start"].tolist() == [0, 2]
    assert penalised.objective == 8 + sum(lasts) - 6


@pytest.mark.parametrize("solver", ["auto", "cpsat", "milp"])
def test_a_penalty_steers_a_choice_that_moves_iq(model, solver):
    jobs = pd.DataFrame({"job": [1, 2], "size": [30, 60], "nodes": 2, "machine": "slow"})
    ways = [model.predict(jobs.assign(input=value)) for value in ("cached", "remote")]
    options = [[(w["duration"][j], (w["q75"] - w["q25"])[j]) for w in ways] for j in range(2)]
    best = min(
        2 * min(p, q) + max(p, q) + 3 * (u + v) for (p, u), (q, v) in itertools.product(*options)
    )
    settings = {"policy": "penalty-absolute", "strength": 3, "solver": solver, "time_limit": 60}
    result = schedule(jobs, model, choose="input", **settings)
    assert (result.status, result.objective) == ("optimal", pytest.approx(best, rel=1e-3))
    assert set(result.table["input"]) == {"cached"}


def test_balance_parts_the_uncertain_jobs():
    jobs = pd.DataFrame({"job": list("abcd"), "duration": [1, 2, 3, 4], "iq": [0, 0, 0, 0]})
    for wild in ([0, 2], [0, 3], [0, 1]):
        spread = jobs.assign(iq=9 * jobs.index.isin(wild))
        table = schedule(spread, machines=2, policy="balance", strength=1, time_limit=60).table
        assert table["machine"][wild].nunique() == 2


def test_deadlines_hold_with_the_stated_probability_while_nodes_are_chosen(model):
    jobs = pd.DataFrame({"job": [1, 2, 3], "size": [30, 50, 70], "input": "remote"})
    jobs, rng = jobs.assign(machine="slow"), np.random.default_rng(0)
    settings = {"choose": "nodes", "capacity": {"nodes": 12}, "objective": "makespan"}

    def chance(result):
        median = true_median(jobs.assign(nodes=result.table["nodes"])).to_numpy()
        slot = (result.table["end"] - result.table["start"]).to_numpy()
        return (median * rng.lognormal(0, 0.3, (4000, 3)) <= slot).all(axis=1).mean()

    assert chance(schedule(jobs, model, **settings)) < 0.3
    assert 0.76 < chance(schedule(jobs, model, probability=0.8, **settings)) < 0.97


def test_a_quantile_over_a_range_is_distilled_and_says_its_error(model):
    jobs = pd.DataFrame({"job": [1], "nodes": 2, "input": "remote", "machine": "slow"})
    result = schedule(jobs, model, choose={"size": Range(40.0, 60.0)}, quantile=0.9)
    wanted = model.predict(jobs.assign(size=result.table["size"]), [0.9])["q90"][0]
    assert result.objective == pytest.approx(wanted, rel=0.15)
    assert any("distilled" in note for note in result.notes)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"policy": "bold"}, "not a policy"),
        ({"policy": "robust"}, "needs a model"),
        ({"policy": "pad-absolute"}, "interquartile"),
        ({"policy": "pad-absolute", "strength": -1}, "from 0"),
        ({"strength": 1}, "no strength"),
        ({"quantile": 0.9, "probability": 0.9}, "exclude"),
        ({"probability": 0.9999}, "no forecast resolves"),
        ({"scenarios": SAMPLES.T}, "a row for each"),
        ({"scenarios": -SAMPLES}, "Job a has"),
        ({"policy": "balance", "capacity": {"weight": 3}}, "identical machines"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(EmlError, match=message):
        schedule(JOBS.assign(duration=1), **settings)


def test_a_perfect_forecast_has_no_regret_and_first_come_has_its_own():
    release, actual = np.array([0.0, 1, 1]), np.array([10.0, 1, 2])
    window = Window("a", release, actual, actual, 0 * actual, actual[:, None], actual)
    found = flows(window, 1, "first-free", {n: Policy(n) for n in ("point", "cvar")}, 0)
    assert found["first-come"] == found["shortest-requested"] == 10 + 10 + 12
    assert found["point"] == found["cvar"] == found["oracle"] == 1 + 3 + 14


def test_intervals_pair_the_windows():
    point = np.random.default_rng(0).exponential(size=400)
    rows = regret_table(pd.DataFrame({"point": point, "half": point / 2})).set_index("policy")
    assert rows.loc["half", ["gain", "gain_ci_low", "gain_ci_high"]].tolist() == pytest.approx(
        [0.5] * 3
    )
    width = rows["ci_high"]["point"] - rows["ci_low"]["point"]
    assert width == pytest.approx(2 * 1.96 * point.std() / 20, rel=0.1)


def test_no_outcome_after_a_window_opens_reaches_its_forecasts():
    table, places = cluster(300), np.arange(200, 260).reshape(3, 20)
    log = Log.of(table, None, None)
    later = log.runs.index[log.runs["end"] >= log.runs["submit"].iloc[220]]
    changed = table.assign(runtime=table["runtime"] + 7 * table.index.isin(later))
    before, after = log.windows(places, 0), Log.of(changed, None, None).windows(places, 0)
    for name in ("duration", "iq", "samples"):
        assert np.array_equal(getattr(before[1], name), getattr(after[1], name))
    assert not np.array_equal(before[1].actual, after[1].actual)
    assert not np.array_equal(before[2].samples, after[2].samples)


def run(monkeypatch, command):
    monkeypatch.setattr(sys, "argv", ["eml", *command.split()])
    with pytest.raises(SystemExit) as stopped:
        main()
    assert not stopped.value.code


def test_the_commands_take_swf_with_no_flags(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    log = cluster(160)
    lines = [
        f"{k + 1} {j.submit // 3} {j.wait} {j.runtime:.0f} 1 -1 -1 1 3600 -1 1 {k % 3} 1"
        + " -1" * 5
        for k, j in enumerate(log.itertuples())
    ]
    (tmp_path / "log.swf").write_text("\n".join(lines[:150]))
    (tmp_path / "next.swf").write_text("\n".join(lines[150:]))
    run(monkeypatch, "replay log.swf --machines 2 --out past --windows 3")
    summary = json.loads((tmp_path / "past/summary.json").read_text())
    windows = pd.read_csv("past/windows.csv")
    assert len(summary["policies"]) == 10
    for name, row in summary["policies"].items():
        assert 0 <= row["mean"] == pytest.approx((windows[name] / windows["oracle"] - 1).mean())
    assert "Mean regret" in (tmp_path / "past/report.html").read_text()

    run(monkeypatch, "schedule next.swf --machines 2 --out plan")
    plan, submit = pd.read_csv("plan/schedule.csv"), log["submit"].to_numpy()[150:] // 3
    assert (plan["end"] - plan["start"]).tolist() == log["runtime"][150:].tolist()
    assert (plan["start"] >= submit - submit[0]).all()
    run(monkeypatch, "schedule next.swf --history log.swf --machines 2 --policy robust --out plan")
    assert sorted(pd.read_csv("plan/schedule.csv")["turn"]) == list(range(1, 11))


def test_an_undated_table_is_replayed_in_order_despite_a_new_category():
    log = experiments(60)
    log.loc[50:, "machine"] = "new"
    result = replay(log, 2, window=6, windows=3, features=["size", "machine"])
    assert "no submission times" in result.notes[0]
    assert (result.flows["oracle"] > 0).all()
    assert "shortest-requested" not in result.flows


def test_the_generated_alma_log_has_the_published_shape():
    log = generated_alma()
    hours = log["processing_time"] / 3600
    assert log.drop(columns=["job", "submit"]).shape == (410, 16)
    assert hours.median() == pytest.approx(9.2, abs=0.1)
    assert hours.mean() > 1.7 * hours.median()
    assert hours.max() > 150
